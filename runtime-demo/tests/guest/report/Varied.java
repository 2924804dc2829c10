// Many kinds of instruction in a small recording, for the fuzzer to change.
public class Varied {
    interface Shape { double area(int scale); }

    static class Disc implements Shape {
        static long made = 1;
        volatile double radius = 2;

        public double area(int scale) { return Math.sqrt(radius) * Math.pow(scale, 2); }

        synchronized Object name(char[] letters) { return letters[0] == 'a' ? "disc" : this; }
    }

    static double sum(Shape[] shapes) {
        double sum = 0;
        for (int i = 0; i < shapes.length; i++) {
            for (long j = 0; j < 2; j++) {
                sum += shapes[i].area(i) + (Disc.made << j);
            }
        }
        return sum;
    }

    static int sort(Object it, int key) {
        switch (key) {
            case 1: return it instanceof Disc ? 1 : 0;
            case 2: case 3: case 4: return (int) ((Shape) it).area(key);
            default:
                try {
                    return 7 / key;
                } catch (ArithmeticException error) {
                    return -1;
                }
        }
    }

    public static void main(String[] args) {
        Disc disc = new Disc();
        disc.name(new char[1]);
        sum(new Shape[] {disc});
        sort(disc, 2);
    }
}
