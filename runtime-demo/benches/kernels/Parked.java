// The work of Steady, beside 100,000 virtual threads that each wait on their own monitor.
// HotSpot can unmount those from JDK 24 on.
public class Parked implements Runnable {
    static final Object LOCK = new Object();
    static int parked;

    synchronized int park(int depth) throws InterruptedException {
        if (depth > 0) return park(depth - 1) + 1;
        synchronized (LOCK) { parked++; }
        while (true) wait();
    }

    public void run() {
        try {
            park(10);
        } catch (InterruptedException e) {}
    }

    public static void main(String[] args) throws InterruptedException {
        for (int i = 0; i < 100_000; i++) Thread.startVirtualThread(new Parked());
        for (boolean all = false; !all; Thread.sleep(10)) synchronized (LOCK) { all = parked == 100_000; }
        Steady.allocate();
    }
}
