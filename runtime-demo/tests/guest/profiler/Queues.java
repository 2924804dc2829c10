// Waits that never end: three for a monitor whose holder computes and collects, and one for a
// monitor whose holder is unmounted. One more thread is in `wait`, which is no contention.
public class Queues implements Runnable {
    static final Object BUSY = new Object();
    static final Object BELL = new Object();
    static volatile int holders;

    static class Account {}

    final int role;
    final Object lock;

    Queues(int role, Object lock) {
        this.role = role;
        this.lock = lock;
    }

    static void churn() {
        holders++;
        while (true) {
            for (int i = 0; i < 100000; i++) {}
            System.gc();
        }
    }

    void hold() throws InterruptedException {
        synchronized (lock) {
            if (lock == BUSY) {
                churn();
            }
            holders++;
            Thread.sleep(1000000);
        }
    }

    void want() throws InterruptedException {
        synchronized (lock) {
            lock.wait();
        }
    }

    public void run() {
        try {
            if (role == 0) {
                hold();
            } else {
                want();
            }
        } catch (InterruptedException e) {
            return;
        }
    }

    public static void main(String[] args) throws InterruptedException {
        Object account = new Account();
        new Thread(new Queues(0, BUSY)).start();
        while (holders < 1) {
            Thread.yield();
        }
        Thread.startVirtualThread(new Queues(0, account));
        while (holders < 2) {
            Thread.yield();
        }
        new Thread(new Queues(1, BUSY)).start();
        new Thread(new Queues(1, BUSY)).start();
        Thread.startVirtualThread(new Queues(1, BUSY));
        new Thread(new Queues(1, account)).start();
        new Thread(new Queues(1, BELL)).start();
        System.out.println("started");
    }
}
