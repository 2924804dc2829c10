// Ends as its argument says, while a daemon thread is busy making calls.
public class Endings {
    static volatile boolean isSpinning;

    static class Spinner implements Runnable {
        public void run() {
            while (true) {
                step();
            }
        }

        void step() { isSpinning = true; }
    }

    public static void main(String[] args) {
        Thread daemon = new Thread(new Spinner());
        daemon.setDaemon(true);
        daemon.start();
        while (!isSpinning) {
            Thread.yield();
        }
        System.out.println("the guest's own output");
        if (args[0].equals("exit")) {
            System.exit(7);
        } else if (args[0].equals("throw")) {
            throw new IllegalStateException("on purpose");
        }
    }
}
