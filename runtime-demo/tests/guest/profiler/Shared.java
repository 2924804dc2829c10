// The same work, done once by one thread and once by 32 short ones.
public class Shared implements Runnable {
    static long sink;

    static void work() {
        long x = 1;
        for (int i = 0; i < 8000; i++) x = x * 31 + i;
        sink = x;
    }

    static void alone() {
        for (int i = 0; i < 32; i++) work();
    }

    public void run() {
        work();
    }

    public static void main(String[] args) throws InterruptedException {
        System.out.println("started");
        Thread[] threads = new Thread[32];
        while (true) {
            alone();
            for (int i = 0; i < 32; i++) threads[i] = new Thread(new Shared());
            for (int i = 0; i < 32; i++) threads[i].start();
            for (int i = 0; i < 32; i++) threads[i].join();
        }
    }
}
