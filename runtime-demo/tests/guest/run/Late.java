// "copier" is late for every stop, unless the runtime polls in the middle of one long call.
public class Late extends Thread {
    static volatile boolean done;
    static boolean copies;
    static long[] words;

    static void shift() { System.arraycopy(words, 0, words, 1, words.length - 1); }

    static void fresh() { words = null; words = new long[12_000_000]; }

    public void run() {
        while (!done) {
            if (copies) shift(); else fresh();
        }
    }

    public static void main(String[] args) throws InterruptedException {
        copies = args[0].equals("copy");
        fresh();
        Late copier = new Late();
        copier.setName("copier");
        copier.start();
        for (int i = Integer.parseInt(args[1]); i > 0; i--) {
            Thread.sleep(30);
            System.gc();
        }
        done = true;
    }
}
