// Every thread is parked at once, twice, with live values in two frames.
public class ManyVirtual implements Runnable {
    static final int THREADS = 100000;
    static final Object gate = new Object(), counted = new Object();
    static int arrived, opened;
    static long total;
    final int id;

    ManyVirtual(int id) { this.id = id; }

    static void pass(int round) throws InterruptedException {
        synchronized (gate) {
            if (++arrived == round * THREADS) synchronized (counted) { counted.notify(); }
            while (opened < round) gate.wait();
        }
    }

    public void run() {
        int[] box = {id};
        try {
            for (int round = 1; round <= 2; round++) pass(round);
        } catch (InterruptedException e) {
            throw new Error();
        }
        synchronized (gate) { total += box[0]; }
    }

    // Under `--tier jit`, its first call waits for all that the compiler was asked for before.
    static synchronized void catchUp() {
        try { System.gc(); } finally { System.out.println("all parked"); }
    }

    public static void main(String[] args) throws InterruptedException {
        Thread[] threads = new Thread[THREADS];
        for (int i = 0; i < THREADS; i++) threads[i] = Thread.startVirtualThread(new ManyVirtual(i));
        for (int round = 1; round <= 2; round++) {
            synchronized (counted) { while (arrived < round * THREADS) counted.wait(); }
            if (round == 2) catchUp();
            synchronized (gate) {
                opened = round;
                gate.notifyAll();
            }
        }
        for (Thread thread : threads) thread.join();
        System.out.println(total);
    }
}
