// Works for a while, 50 calls deep, then ends in the way that its argument names.
public class Endings {
    public static void main(String[] args) {
        long end = System.nanoTime() + 300_000_000L;
        long turns = 0;
        // Both, so that it is sampled however fast or busy the machine is.
        while (turns < 300 || System.nanoTime() < end) turns += größe(50);
        System.out.println("worked");
        if (args[0].equals("throw")) throw new IllegalStateException("as asked");
        if (args[0].equals("exit")) System.exit(7);
        while (args[0].equals("never")) größe(50);
    }

    static int größe(int depth) {
        return depth == 0 ? größe(1L, new int[1]) : größe(depth - 1);
    }

    static int größe(long x, int[] cell) {
        for (int i = 0; i < 50000; i++) x = x * x + i;
        cell[0] = (int) x;
        return 1;
    }
}
