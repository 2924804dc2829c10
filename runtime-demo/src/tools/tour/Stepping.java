public class Stepping {
    static long sink;
    static long fastest = Long.MAX_VALUE;

    static long fib(int n) {
        return n < 2 ? n : fib(n - 1) + fib(n - 2);
    }

    static void round(int n) {
        long start = System.nanoTime();
        sink += fib(n); // The debugger steps over this line.
        fastest = Math.min(fastest, System.nanoTime() - start);
    }

    static void warmed() {
    }

    public static void main(String[] args) {
        int n = Integer.parseInt(args[0]);
        for (int i = 0; i < 20; i++) {
            round(n);
        }
        while (true) {
            warmed();
            round(n);
        }
    }
}
