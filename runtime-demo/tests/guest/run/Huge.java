// Repeats one piece of work on a long array, until a test ends it.
public class Huge {
    static volatile int rounds;

    public static void main(String[] args) {
        long[] words = new long[2_000_000];
        String text = "x";
        for (int i = 0; i < 22; i++) text += text;
        String same = text.substring(1) + "x";
        for (char work = args[0].charAt(0); ; rounds++) {
            if (work == 'n') words = new long[words.length];
            if (work == 'c') System.arraycopy(words, 0, words, 1, words.length - 1);
            if (work == 'e' && !text.equals(same)) return;
        }
    }
}
