// Takes one kind of memory until it is refused, and prints the error.
public class Greedy implements Runnable {
    static class Node { Node next; }

    static final Object NEVER = new Object();
    static volatile OutOfMemoryError refusal;
    static int depth, settled;
    static Node kept;

    static int waitAt(int depth) throws InterruptedException {
        if (depth > 0) return waitAt(depth - 1) + 1;
        synchronized (NEVER) {
            settled++;
            while (true) NEVER.wait();
        }
    }

    public void run() {
        try {
            waitAt(depth);
        } catch (OutOfMemoryError error) {
            refusal = error;
        } catch (InterruptedException impossible) {
        }
    }

    static void awaitSettled(int count) {
        while (refusal == null) {
            synchronized (NEVER) {
                if (settled == count) return;
            }
            Thread.yield();
        }
    }

    static void take(String kind) {
        for (int count = 1; refusal == null; count++) {
            if (kind.equals("frames")) {
                depth = 100_000;
                Thread.startVirtualThread(new Greedy());
                awaitSettled(count);
            } else if (kind.equals("threads")) {
                Thread thread = new Thread(new Greedy());
                thread.setDaemon(true);
                thread.start();
            } else {
                Node node = new Node();
                node.next = kept;
                kept = node;
                node.hashCode();
            }
        }
    }

    public static void main(String[] args) {
        try {
            take(args[0]);
        } catch (OutOfMemoryError error) {
            refusal = error;
        }
        kept = null;
        System.out.println(refusal.getMessage());
    }
}
