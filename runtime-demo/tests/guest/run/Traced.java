// Each case, named by the argument, gives a trace something to show.
public class Traced implements Runnable {
    static final Object LOCK = new Object();
    static volatile boolean done;
    static volatile int started;
    static String what;

    public void run() {
        started++;
        if (what.equals("name")) {
            Thread.currentThread().setName("</text><script>&\"\\\n\u001b[2J\uffff");
            System.gc();
        }
        while (what.equals("spin") && !done) {}
        while (what.equals("monitor")) synchronized (LOCK) { Thread.yield(); }
    }

    public static void main(String[] args) throws InterruptedException {
        what = args[0];
        if (what.equals("many")) {
            for (int i = 0; i < 1000; i++) Thread.startVirtualThread(new Traced()).join();
            return;
        }
        Thread worker = new Thread(new Traced());
        worker.setName("worker");
        worker.setDaemon(true);
        if (what.equals("monitor")) {
            synchronized (LOCK) {
                worker.start();
                System.out.println("ready");
                while (true) Thread.sleep(1000);
            }
        }
        worker.start();
        while (started == 0) Thread.yield();
        for (int i = 0; i < 3; i++) System.gc();
        done = true;
        worker.join();
    }
}
