public class Late {
    static long[] words = new long[25_000_000];
    static volatile boolean isCopying;

    static void shift() {
        isCopying = true;
        System.arraycopy(words, 0, words, 1, words.length - 1);
    }

    public static void main(String[] args) {
        Thread.currentThread().setName("copier");
        while (true) shift();
    }
}
