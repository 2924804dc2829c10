// Makes garbage beside much that stays as it is. The argument says what.
public class Beside implements Runnable {
    static final Object LOCK = new Object();
    static Object[] kept;
    static Object last;
    static int parked;

    public synchronized void run() {
        synchronized (LOCK) { parked++; }
        try {
            while (true) wait();
        } catch (InterruptedException impossible) {
        }
    }

    static void park(int count) {
        for (int i = 0; i < count; i++) {
            if (i % 20 == 0) new Thread(new Beside()).start();
            else Thread.startVirtualThread(new Beside());
        }
        for (boolean all = false; !all; Thread.yield()) synchronized (LOCK) { all = parked == count; }
    }

    public static void main(String[] args) {
        kept = new Object[args[0].equals("array") ? 1_000_000 : 100_000];
        if (args[0].equals("threads")) park(2000);
        if (args[0].equals("hashes")) for (int i = 0; i < kept.length; i++) (kept[i] = new Object()).hashCode();
        System.gc();
        for (int i = 0; i < 20_000; i++) {
            last = new long[500];
            if (i % 100 == 0) kept[i * 7919 % kept.length] = new Object();
        }
        System.exit(0);
    }
}
