// For ever: threads of both kinds start, allocate, throw out of compiled code, unmount and exit.
public class Churn {
    interface Shape {
        int weigh(int depth);
    }

    static class Tree implements Shape {
        Shape left;
        Shape right;

        Tree(int depth) {
            left = depth == 0 ? new Tip() : new Tree(depth - 1);
            right = depth == 0 ? new Thorn() : new Tree(depth - 1);
        }

        public int weigh(int depth) {
            return left.weigh(depth + 1) + right.weigh(depth + 1);
        }
    }

    static class Tip implements Shape {
        public int weigh(int depth) {
            return new int[depth + 40].length;
        }
    }

    static class Thorn implements Shape {
        public int weigh(int depth) {
            return (int) (Math.cos(depth) % 2);
        }
    }

    static class Worker implements Runnable {
        static int total;

        public void run() {
            for (int turn = 0; turn < 30; turn++) {
                int weight = new Tree(5).weigh(0);
                try {
                    weight += descend(turn);
                } catch (ArithmeticException e) {
                    weight += ("caught " + turn).length();
                }
                add(weight);
            }
        }

        static int descend(int depth) {
            if (depth > 0) return descend(depth - 1) + 1;
            Thread.yield();
            return 1 / depth;
        }

        static synchronized void add(int weight) {
            total += weight;
        }
    }

    public static void main(String[] args) throws InterruptedException {
        System.out.println("under way");
        while (true) {
            Thread platform = new Thread(new Worker());
            platform.start();
            Thread virtual = Thread.startVirtualThread(new Worker());
            new Worker().run();
            platform.join();
            virtual.join();
            System.gc();
        }
    }
}
