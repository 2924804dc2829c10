// Threads race to initialize classes whose initializers park, allocate and fail.
public class Initializers implements Runnable {
    static int runs, firstFailures, laterFailures;
    static long total;

    static synchronized void countRun() { runs++; }

    static int[] slowly(int length) {
        countRun();
        int[] table = new int[length];
        try {
            Thread.sleep(2);
        } catch (InterruptedException e) {
            throw new Error();
        }
        for (int i = 0; i < length; i++) table[i] = i * i;
        Thread.yield();
        return table;
    }

    static class Base { static int[] table = slowly(3000); }

    static class Derived extends Base {
        static int[] more = slowly(table.length / 2);

        static int at(int i) { return more[i] + table[i]; }
    }

    static class Late { static int[] table = slowly(10); }

    static class Broken { static int value = slowly(1)[1]; }

    public void run() {
        long sum = 0;
        for (int i = 0; i < 1500; i++) sum += Derived.at(i) + (i > 1400 ? Late.table[i % 10] : 0);
        int first = 0, later = 0;
        try {
            sum += Broken.value;
        } catch (ExceptionInInitializerError e) {
            first++;
        } catch (NoClassDefFoundError e) {
            later++;
        }
        record(sum, first, later);
    }

    static synchronized void record(long sum, int first, int later) {
        total += sum;
        firstFailures += first;
        laterFailures += later;
    }

    public static void main(String[] args) throws InterruptedException {
        Thread[] threads = new Thread[12];
        for (int i = 0; i < threads.length; i++) {
            if (i % 3 == 2) (threads[i] = new Thread(new Initializers())).start();
            else threads[i] = Thread.startVirtualThread(new Initializers());
        }
        for (Thread thread : threads) thread.join();
        System.out.println(runs + " " + total + " " + firstFailures + " " + laterFailures);
    }
}
