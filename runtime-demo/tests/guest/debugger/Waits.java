public class Waits {
    static final Object gate = new Object();
    static final Object spare = new Object();
    static final Object own = new Object();
    static volatile int waiting;
    static volatile boolean initializing;
    static boolean open;
    static int cleanups;

    static class Slow {
        static int value = begin();

        static int begin() {
            initializing = true;
            await(0);
            return 9;
        }
    }

    static void await(int depth) {
        int[] mine = {depth, 42};
        synchronized (gate) {
            waiting++;
            while (!open) { // woken
                try {
                    gate.wait(); // wait
                } catch (InterruptedException e) {
                    return;
                }
            }
        }
    }

    static class Waiter implements Runnable {
        int kind;

        Waiter(int kind) {
            this.kind = kind;
        }

        int nested(int depth) {
            if (depth == 0) {
                await(kind);
                return 0;
            }
            int below = nested(depth - 1); // nested
            return below + 1; // resumed
        }

        public void run() {
            if (kind == 2) {
                kind = Slow.value;
            } else {
                nested(3);
            }
        }
    }

    static int forever() {
        synchronized (spare) {
            try {
                while (true) {
                    try {
                        while (true) {}
                    } catch (Throwable t) {
                        cleanups++;
                    }
                }
            } finally {
                cleanups++;
            }
        }
    }

    static int waitOn(Object monitor) throws InterruptedException {
        synchronized (spare) {
            monitor.wait();
        }
        return 0;
    }

    static int churn(int n) {
        int[][] kept = new int[4][];
        for (int i = 0; i < n; i++) {
            kept[i & 3] = new int[100];
        }
        System.gc();
        return kept[0].length;
    }

    static int recurse(int n) {
        return recurse(n + 1) + 1;
    }

    static class Locker implements Runnable {
        public void run() {
            synchronized (spare) {
                System.out.println("locked " + cleanups);
            }
        }
    }

    public static void main(String[] args) throws InterruptedException {
        Thread platform = new Thread(new Waiter(0));
        platform.setName("platform");
        platform.start();
        Thread virtual = Thread.startVirtualThread(new Waiter(1));
        new Thread(new Waiter(2)).start();
        while (waiting < 3) {
            Thread.yield();
        }
        StringBuilder text = new StringBuilder("kept");
        synchronized (own) {
            waiting = 0; // ready
            own.notify();
        }
        while (waiting == 0) {
            Thread.yield();
        }
        synchronized (gate) {
            open = true;
            gate.notifyAll();
        }
        virtual.join();
        Thread locker = new Thread(new Locker());
        locker.start();
        locker.join();
        System.out.println(text);
    }
}
