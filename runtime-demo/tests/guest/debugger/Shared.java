// Four threads, platform or virtual, run one loop.
public class Shared implements Runnable {
    static volatile int started;
    static volatile boolean done;
    long sum;

    static long mix(long x) {
        return x * 31 + 7;
    }

    public void run() {
        while (started < 4) Thread.yield();
        while (!done) {
            sum = mix(sum); // shared
            sum += 3; // second
            sum ^= 5;
        }
    }

    public static void main(String[] args) throws InterruptedException {
        Thread[] all = new Thread[4];
        for (int i = 0; i < 4; i++) {
            if (args.length > 0) {
                all[i] = Thread.startVirtualThread(new Shared());
            } else {
                (all[i] = new Thread(new Shared())).start();
            }
            started++;
        }
        for (int i = 0; i < 4; i++) all[i].join();
    }
}
