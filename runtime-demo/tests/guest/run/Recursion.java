public class Recursion implements Runnable {
    static int entered, left;
    static final Object lock = new Object();

    static long sum(int n) { return n == 0 ? 0 : n + sum(n - 1); }

    static int endless(int n) { return endless(n + 1) + 1; }

    static void guarded() {
        synchronized (lock) {
            entered++;
            try {
                guarded();
            } finally {
                left++;
            }
        }
    }

    public String toString() { return "(" + this + ")"; }

    public void run() {
        System.out.println(sum(10000));
        for (int kind = 0; kind < 3; kind++) {
            try {
                if (kind == 0) endless(0);
                if (kind == 1) guarded();
                if (kind == 2) toString();
            } catch (StackOverflowError e) {
                System.out.println("overflow " + (entered == left));
            }
        }
    }

    public static void main(String[] args) throws InterruptedException {
        new Recursion().run();
        Thread.startVirtualThread(new Recursion()).join();
        endless(0);
    }
}
