// Each method calls only the next, and is too large to inline, so a sample that lacks a frame shows it.
public class Ladder implements Runnable {
    long result;

    static long first(long x) {
        for (int i = 0; i < 3; i++) x = second(x ^ x >>> 7) * 3 + (x >>> 11 ^ x << 5) % 1009 + (x & i) - (x | 9) / 5 + (x >> 3 ^ i * x) + (x << 9 & x >> 2);
        return x;
    }

    static long second(long x) {
        for (int i = 0; i < 3; i++) x = third(x ^ x >>> 9) * 5 + (x >>> 13 ^ x << 3) % 1013 + (x & i) - (x | 5) / 7 + (x >> 5 ^ i * x) + (x << 7 & x >> 4);
        return x;
    }

    static long third(long x) {
        for (int i = 0; i < 3; i++) x = last(x ^ x >>> 5) * 7 + (x >>> 17 ^ x << 7) % 1019 + (x & i) - (x | 3) / 9 + (x >> 7 ^ i * x) + (x << 5 & x >> 6);
        return x;
    }

    static long last(long x) {
        for (int i = 0; i < 50; i++) x = (x ^ x >>> 3) * 9 + (x >>> 19 ^ x << 9) % 1021 + (x & i) - (x | 7) / 3 + (x >> 9 ^ i * x) + (x << 3 & x >> 8);
        return x;
    }

    public void run() {
        for (int round = 0; round < 4000; round++) result = first(result + round);
    }

    public static void main(String[] args) throws InterruptedException {
        Ladder ours = new Ladder(), theirs = new Ladder();
        theirs.result = 1;
        Thread other = new Thread(theirs);
        other.start();
        ours.run();
        other.join();
        System.out.println(ours.result + " " + theirs.result);
    }
}
