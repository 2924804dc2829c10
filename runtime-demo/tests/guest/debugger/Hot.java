public class Hot {
    static volatile boolean done;
    static volatile long turns;
    static long sink;

    static int leaf(int a, double half) {
        int twice = a * 2;
        return twice + (int) half; // leaf
    }

    static int middle(int a) {
        String name = "middle";
        long wide = a + 5000000000L;
        return leaf(a + 1, 0.5) + name.length(); // middle
    }

    static int other(int n) {
        return n < 2 ? n : other(n - 1) + other(n - 2);
    }

    static void spin() {
        int step = 1;
        for (int i = 0; !done; i += step) {
            sink += middle(i & 1023) + other(3); // spin
            turns++;
        }
        System.out.println(step);
    }

    static void oneLine() {
        long x = 1; // before
        for (int i = 0; i < 20000; i++) x = x * 31 + i; // one line
        sink += x; // after
    }

    public static void main(String[] args) {
        if (args.length == 0) {
            spin();
        }
        while (!done) {
            oneLine(); // call
            turns++; // called
        }
    }
}
