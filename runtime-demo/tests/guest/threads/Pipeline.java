// Strings pass through small buffers, by wait and notify, between both kinds of thread.
public class Pipeline implements Runnable {
    static class Buffer {
        final String[] items = new String[2];
        int first, count;

        synchronized void put(String item) throws InterruptedException {
            // Waiting must give up both holds, and take both back.
            synchronized (this) {
                while (count == items.length) wait();
            }
            items[(first + count++) % items.length] = item;
            notifyAll();
        }

        synchronized String take() throws InterruptedException {
            while (count == 0) wait();
            String item = items[first];
            first = (first + 1) % items.length;
            count--;
            notify();
            return item;
        }
    }

    static final int ITEMS = 120;
    final Buffer from, to;
    final char mark;

    Pipeline(Buffer from, Buffer to, int stage) {
        this.from = from;
        this.to = to;
        mark = (char) ('a' + stage);
    }

    String fetch(int depth, int item) throws InterruptedException {
        if (depth > 0) return fetch(depth - 1, item) + depth;
        if (item % 100 == 0) Thread.sleep(1);
        return from == null ? "#" + item : from.take();
    }

    public void run() {
        try {
            for (int item = 0; item < ITEMS; item++) to.put(fetch(item % 3, item) + mark);
        } catch (InterruptedException e) {
            throw new Error();
        }
    }

    public static void main(String[] args) throws InterruptedException {
        Buffer last = null;
        for (int stage = 0; stage < 7; stage++) {
            Pipeline task = new Pipeline(last, last = new Buffer(), stage);
            if (stage % 3 == 1) new Thread(task).start();
            else Thread.startVirtualThread(task);
        }
        int hash = 0;
        for (int item = 0; item < ITEMS; item++) {
            String text = last.take();
            hash = hash * 31 + text.hashCode();
            if (item % 100 == 2) System.out.println(text);
        }
        System.out.println(hash);
    }
}
