public class FullHeap implements Runnable {
    static FullHeap kept;
    FullHeap next;
    long[] payload = new long[6];

    static void fill(boolean keep) {
        for (FullHeap list = null; ; ) {
            FullHeap node = new FullHeap();
            node.next = list;
            list = node;
            if (keep) kept = list;
        }
    }

    public void run() {
        for (int kind = 0; kind < 4; kind++) {
            try {
                if (kind == 0) fill(false);
                if (kind == 1) payload = new long[Integer.MAX_VALUE];
                if (kind == 2) payload = (new long[4000][4000])[0];
                if (kind == 3) for (String text = "x"; ; ) text += text;
            } catch (OutOfMemoryError e) {
                System.out.println("full " + kind);
            }
        }
    }

    public static void main(String[] args) throws InterruptedException {
        new FullHeap().run();
        Thread.startVirtualThread(new FullHeap()).join();
        fill(args.length > 0);
    }
}
