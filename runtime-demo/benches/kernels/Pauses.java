// Collects ten times beside something that could make a pause long. The argument says what.
public class Pauses implements Runnable {
    static class Node { Node next, spare; long hash; }

    static final Object LOCK = new Object();
    static final int WORDS = 25_000_000;
    static String load;
    static Node[] lists = new Node[1000];
    static long[] words;
    static int parked;

    static int park(int depth) throws InterruptedException {
        if (depth > 0) return park(depth - 1) + 1;
        synchronized (LOCK) {
            parked++;
            while (true) LOCK.wait();
        }
    }

    public void run() {
        try {
            if (load.equals("parked")) park(10);
        } catch (InterruptedException e) {}
        while (true) {
            if (load.equals("copy")) {
                System.arraycopy(words, 0, words, 1, WORDS - 1);
            } else {
                words = null;
                words = new long[WORDS];
            }
        }
    }

    public static void main(String[] args) throws InterruptedException {
        load = args[0];
        if (load.equals("hashes")) {
            for (int i = 0; i < 2_000_000; i++) {
                Node node = new Node();
                node.next = lists[i % 1000];
                node.hash = node.hashCode();
                lists[i % 1000] = node;
            }
        } else if (load.equals("parked")) {
            for (int i = 0; i < 100_000; i++) Thread.startVirtualThread(new Pauses());
            for (boolean all = false; !all; Thread.sleep(10)) synchronized (LOCK) { all = parked == 100_000; }
        } else {
            words = new long[WORDS];
            Thread worker = new Thread(new Pauses());
            worker.setDaemon(true);
            worker.start();
        }
        for (int i = 0; i < 10; i++) {
            Thread.sleep(30);
            System.gc();
        }
    }
}
