// A worker, platform or virtual, keeps a monitor until `isWanted`.
public class Holder implements Runnable {
    static volatile boolean isHeld;
    static volatile boolean isWanted;
    static volatile boolean isOver;
    static volatile int turns;

    static synchronized int size() {
        return 3;
    }

    static int askForSize() {
        isWanted = true;
        return size();
    }

    static synchronized void keep() {
        isHeld = true;
        while (!isWanted) {
            turns++; // keeping
            Thread.yield();
        }
        turns = -1; // letting go
    }

    public void run() {
        keep();
        isOver = true; // last
    }

    public static void main(String[] args) throws InterruptedException {
        Thread worker = new Thread(new Holder());
        worker.setName("worker");
        if (args.length > 0) {
            worker = Thread.startVirtualThread(new Holder());
        } else {
            worker.start();
        }
        while (!isHeld) Thread.yield();
        int size = 0; // held
        size = askForSize(); // ask
        spin(); // spin
        worker.join(); // join
        System.out.println(size); // print
    }

    static void spin() {
        while (!isOver) {}
    }
}
