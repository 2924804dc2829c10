// Threads come and go at monitors of every age, and wait there with objects that only they refer to.
public class Lodgers implements Runnable {
    static class Room { boolean isOpen; }

    static final int ROUNDS = 4;
    static Object last;
    volatile Room room;
    int sum;

    public void run() {
        for (int round = 1; round <= ROUNDS; round++) {
            Room own = new Room();
            int[] luggage = {round};
            synchronized (own) {
                room = own;
                try {
                    while (!own.isOpen) own.wait();
                } catch (InterruptedException impossible) {
                }
            }
            sum += luggage[0];
        }
    }

    public static void main(String[] args) throws InterruptedException {
        Lodgers[] lodgers = new Lodgers[23];
        Thread[] threads = new Thread[lodgers.length];
        for (int i = 0; i < lodgers.length; i++) {
            lodgers[i] = new Lodgers();
            threads[i] = i % 8 == 0 ? new Thread(lodgers[i]) : Thread.startVirtualThread(lodgers[i]);
            if (i % 8 == 0) threads[i].start();
        }
        for (int i = 0; i < ROUNDS * lodgers.length; i++) {
            Lodgers lodger = lodgers[i * (3 + i / lodgers.length) % lodgers.length];
            while (lodger.room == null) Thread.yield();
            if (i % 3 == 0) last = new long[40_000];
            Room room = lodger.room;
            synchronized (room) {
                lodger.room = null;
                room.isOpen = true;
                room.notify();
            }
        }
        int sum = 0;
        for (int i = 0; i < lodgers.length; i++) {
            threads[i].join();
            sum += lodgers[i].sum;
        }
        System.out.println(sum);
    }
}
