public class Basics {
    static int total = 7;
    static int[] big = new int[100000];

    static class Point {
        int x;
        int y;
        String label = "a \"b\"\n";

        Point(int x, int y) {
            this.x = x;
            this.y = y;
        }

        int sum() {
            return x + y; // sum
        }
    }

    static int square(int n) {
        int result = n * n; // square
        return result; // squared
    }

    public static void main(String[] args) {
        Point p = new Point(3, 4); // first
        big[70000] = 5;
        // nothing

        for (int i = 0; i < 5; i++) {
            total += square(i); // loop
        }
        System.out.println(total + " " + p.sum()); // print
        if (args.length > 0) {
            try {
                throw new IllegalStateException(args[0]); // throw
            } finally {
                System.out.println("finally");
            }
        }
    }
}
