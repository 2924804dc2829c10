// A virtual thread spins, while the main thread and the other carriers wait.
public class Virtual {
    static volatile boolean done;

    static class Spinner implements Runnable {
        public void run() {
            System.out.println("under way");
            while (!done) {}
        }
    }

    public static void main(String[] args) throws InterruptedException {
        Thread.startVirtualThread(new Spinner()).join();
    }
}
