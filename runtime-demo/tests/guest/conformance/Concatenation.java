// Every kind of operand, in short and long concatenations, while later operands change earlier ones.
public class Concatenation {
    static class Silent { public String toString() { return null; } }

    static String mixed(int n, long l, char c, String s, Object o) {
        return "" + n + l + c + s + o + (n > 0) + n / 4.0;
    }

    static String many(int n, String s) {
        return s + n++
            + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++
            + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++
            + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++
            + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++
            + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++
            + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++
            + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++
            + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++
            + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++
            + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++
            + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++
            + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++
            + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + s + n++ + '.';
    }

    public static void main(String[] args) {
        System.out.println(mixed(Integer.MIN_VALUE, Long.MIN_VALUE, 'c', null, null));
        System.out.println(mixed(0, Long.MAX_VALUE, '-', "", new Silent()));
        System.out.println(mixed(10, -9, '0', "longer than a short string", "x"));
        System.out.println(many(7, ","));

        int n = 9;
        char c = 'a';
        String s = "s";
        System.out.println(s + n + c + (s = "t") + n++ + c++ + s + (n *= -100) + c);
        s = s + s + n + s;
        s += s + 1;
        String none = null;
        none += none;
        System.out.println(s + " " + none);
        System.out.println((s + "" == s) + " " + (args.length + "").length());

        int hash = 0;
        for (int i = -3000; i < 3000; i++) hash = hash * 31 + (i + ":" + (long) i * i * i + c + s).hashCode();
        System.out.println(hash);
    }
}
