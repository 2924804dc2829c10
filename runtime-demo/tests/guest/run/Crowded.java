// "spinner" threads poll all the time, so no line of theirs can delay a stop. With the argument "copy",
// "copier" can, if the runtime does not poll in the middle of its work.
public class Crowded extends Thread {
    static long[] words = new long[24_000_000]; // Several milliseconds of copying, on any machine.
    static volatile long turns;
    boolean copies;

    static void shift() { System.arraycopy(words, 0, words, 1, words.length - 1); }

    public void run() {
        while (true) {
            if (copies) shift(); else turns++;
        }
    }

    static void start(String name) {
        Crowded thread = new Crowded();
        thread.copies = name.equals("copier");
        thread.setName(name);
        thread.setDaemon(true);
        thread.start();
    }

    public static void main(String[] args) throws InterruptedException {
        if (args[0].equals("copy")) start("copier"); else words = null;
        for (int i = 0; i < 3; i++) start("spinner");
        for (int i = 0; i < (words == null ? 40 : 12); i++) {
            Thread.sleep(20);
            System.gc();
        }
    }
}
