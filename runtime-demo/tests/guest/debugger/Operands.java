public class Operands {
    static String last() {
        return "last"; // inside
    }

    public static void main(String[] args) {
        int n = 7;
        String text = n + ":" + last();
        System.out.println(text + " " + n);
    }
}
