// Two threads deadlock, one waits for them, one for a notification, and main for a sign.
public class Deadlock extends Thread {
    static final Object LEFT = new Object(), RIGHT = new Object(), BELL = new Object();
    static volatile boolean hasLeft, hasRight, done;

    Deadlock(String name) {
        setName(name);
        setDaemon(true);
    }

    public void run() {
        if (getName().equals("ab")) {
            synchronized (LEFT) {
                hasLeft = true;
                while (!hasRight) Thread.yield();
                synchronized (RIGHT) { done = true; }
            }
        } else if (getName().equals("ba")) {
            synchronized (RIGHT) {
                hasRight = true;
                while (!hasLeft) Thread.yield();
                synchronized (LEFT) { done = true; }
            }
        } else {
            synchronized (BELL) {
                try { BELL.wait(); } catch (InterruptedException e) { return; }
            }
        }
    }

    static class Bystander implements Runnable {
        public void run() {
            while (!hasLeft) Thread.yield();
            synchronized (LEFT) { done = true; }
        }
    }

    public static void main(String[] args) throws InterruptedException {
        new Deadlock("ab").start();
        new Deadlock("ba").start();
        new Deadlock("listener\u001b[2J").start();
        Thread.startVirtualThread(new Bystander());
        System.out.println("started");
        while (!done) {
            Thread.sleep(1); // idle
        }
    }
}
