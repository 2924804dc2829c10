// Objects keep their hashes and their queues of waiters as they move, locked or not.
public class Identities implements Runnable {
    static class Cell { boolean isOpen; int count; }

    static final Cell shared = new Cell();
    final Cell own = new Cell();

    public void run() {
        synchronized (own) {
            try {
                while (!own.isOpen) own.wait();
            } catch (InterruptedException impossible) {
            }
        }
        for (int i = 0; i < 200; i++) {
            synchronized (shared) {
                synchronized (shared) {
                    shared.count += shared.hashCode() == shared.hashCode() ? 1 : 0;
                }
                if (i % 50 == 0) Thread.yield();
            }
        }
    }

    static Object make(int n) {
        switch (n % 5) {
            case 0: return new Object();
            case 1: return new int[n % 7];
            case 2: return new Object[] {new Cell(), null};
            case 3: return new Object[0];
            default: return new Cell();
        }
    }

    public static void main(String[] args) throws InterruptedException {
        Identities[] tasks = new Identities[40];
        Thread[] threads = new Thread[tasks.length];
        for (int i = 0; i < tasks.length; i++) {
            threads[i] = Thread.startVirtualThread(tasks[i] = new Identities());
        }
        Object[] objects = new Object[300];
        int[] hashes = new int[objects.length];
        int changed = 0, repeated = 0;
        for (int i = 0; i < objects.length; i++) {
            objects[i] = make(i);
            if (i % 3 == 0) System.gc();
            synchronized (objects[i - i % 2]) {
                hashes[i] = objects[i].hashCode();
            }
            for (int j = 0; j < i; j++) {
                if (objects[j].hashCode() != hashes[j] || hashes[j] < 0) changed++;
                if (hashes[j] == hashes[i]) repeated++;
            }
        }
        for (int i = 0; i < tasks.length; i++) {
            Cell own = tasks[i * 7 % tasks.length].own;
            synchronized (own) {
                own.hashCode();
                own.isOpen = true;
                own.notify();
            }
            if (i % 4 == 0) System.gc();
        }
        for (Thread thread : threads) thread.join();
        System.out.println(changed + " changed, few repeated: " + (repeated < 3) + ", " + shared.count);
    }
}
