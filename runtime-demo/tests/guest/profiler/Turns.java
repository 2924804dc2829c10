// Two threads take turns. Nearly all of a turn is work, and the rest is the hand-over.
public class Turns implements Runnable {
    static final Object LOCK = new Object();
    static Turns last;
    static long sink;

    static void work() {
        long x = 1;
        for (int i = 0; i < 2000; i++) x = x * 31 + i;
        sink = x;
    }

    public void run() {
        try {
            while (true) {
                work();
                synchronized (LOCK) {
                    last = this;
                    LOCK.notifyAll();
                    while (last == this) LOCK.wait();
                }
            }
        } catch (InterruptedException e) {
            return;
        }
    }

    public static void main(String[] args) {
        System.out.println("started");
        new Thread(new Turns()).start();
        new Turns().run();
    }
}
