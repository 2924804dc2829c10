// The main thread collects garbage for ever, while four others wait, each in its own way.
public class Waits {
    static final Object lock = new Object();
    static volatile boolean[] arrived = new boolean[4];

    static class Waiter implements Runnable {
        final int way;

        Waiter(int way) {
            this.way = way;
        }

        public void run() {
            try {
                if (way == 0) sleeps();
                if (way == 1) locks();
                if (way == 2) dozes();
                if (way == 3) unmounts();
            } catch (InterruptedException e) {
                System.out.println("interrupted");
            }
        }
    }

    static void sleeps() throws InterruptedException {
        arrived[0] = true;
        Thread.sleep(3_600_000);
    }

    static void locks() {
        arrived[1] = true;
        synchronized (lock) {}
    }

    static void dozes() throws InterruptedException {
        arrived[2] = true;
        while (true) Thread.sleep(1);
    }

    static void unmounts() throws InterruptedException {
        arrived[3] = true;
        Thread.sleep(3_600_000);
    }

    static void start(int way, String name) {
        Thread thread = new Thread(new Waiter(way));
        thread.setName(name);
        thread.start();
    }

    public static void main(String[] args) {
        synchronized (lock) {
            start(0, "sleeper");
            start(1, "<b>;\n\t");
            start(2, "dozer");
            Thread.startVirtualThread(new Waiter(3));
            for (int way = 0; way < 4; way++) while (!arrived[way]) Thread.yield();
            System.out.println("under way");
            while (true) System.gc();
        }
    }
}
