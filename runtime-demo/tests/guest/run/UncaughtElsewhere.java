public class UncaughtElsewhere implements Runnable {
    static class Broken {
        static int value = Integer.parseInt("x");
    }

    public void run() {
        Thread.yield();
        throw new IllegalStateException("lost");
    }

    public static void main(String[] args) throws InterruptedException {
        Thread worker = new Thread(new UncaughtElsewhere());
        worker.setName("worker");
        worker.start();
        worker.join();
        Thread.startVirtualThread(new UncaughtElsewhere()).join();
        System.out.println("main goes on");
        if (args.length > 0) System.out.println(Broken.value);
    }
}
