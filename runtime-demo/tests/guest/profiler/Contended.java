// Four workers are slow because `audit` sleeps with the one lock. `compute` is innocent.
public class Contended extends Thread {
    static final Object LOG = new Object();
    long sum;

    static void audit() throws InterruptedException {
        synchronized (LOG) {
            Thread.sleep(2);
        }
    }

    long compute() {
        long a = sum;
        for (int i = 0; i < 1000; i++) {
            a = a * 31 + (a >>> 7) + i;
        }
        return a;
    }

    public void run() {
        try {
            for (int i = 0; i < 100; i++) {
                sum = compute();
                audit();
            }
        } catch (InterruptedException e) {
            return;
        }
    }

    public static void main(String[] args) {
        for (int i = 0; i < 4; i++) {
            new Contended().start();
        }
    }
}
