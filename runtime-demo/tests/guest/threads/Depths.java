// Threads park, throw and overflow far down their stacks, with a monitor and an object in each frame.
public class Depths implements Runnable {
    static class Bottom extends RuntimeException {}

    static class Level {
        final int depth;

        Level(int depth) { this.depth = depth; }

        synchronized long descend(int last, boolean fails) {
            if (depth == last) {
                Thread.yield();
                if (fails) throw new Bottom();
                return 0;
            }
            long sum = depth;
            try {
                sum += new Level(depth + 1).descend(last, fails);
            } catch (Bottom e) {
                if (depth % 100 != 7) throw e;
                Thread.yield();
            } finally {
                notify();
            }
            return sum;
        }
    }

    long result;

    // Many live values make its frames large, so that few of them fill the stack.
    static long endless(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, Object k) {
        return endless(b, c, d, e, f, g, h, i, j, a, k) + a + b + c + d + e + f + g + h + i + j + k.hashCode();
    }

    public void run() {
        for (int turn = 0; turn < 6; turn++) result += new Level(0).descend(300 + turn * 50, turn % 2 == 0);
    }

    public static void main(String[] args) throws InterruptedException {
        Depths[] tasks = {new Depths(), new Depths(), new Depths(), new Depths()};
        Thread[] threads = new Thread[tasks.length];
        (threads[0] = new Thread(tasks[0])).start();
        for (int i = 1; i < tasks.length; i++) threads[i] = Thread.startVirtualThread(tasks[i]);
        try {
            endless(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, tasks);
        } catch (StackOverflowError e) {
            System.out.println("overflow");
        }
        for (int i = 0; i < tasks.length; i++) {
            threads[i].join();
            System.out.println(tasks[i].result);
        }
    }
}
