// Loops that fill arrays, of every length and alignment, and loops that only look as if they did.
public class Fills {
    static int shared = 7;
    static long hash;

    static void mix(long value) { hash = hash * 31 + value; }

    static int booleans(boolean[] a, int from, int to, boolean value) {
        int i;
        for (i = from; i < to; i++) a[i] = value;
        return i;
    }

    static void chars(char[] a, int from, int last, int value) {
        for (int i = from; i <= last; i++) a[i] = (char) value;
    }

    static void letters(char[] a, int from, int last, char value) {
        for (int i = from; i <= last; i++) a[i] = value;
    }

    static int ints(int[] a, int base, int count) {
        int at = -1;
        for (int i = 0; i < count; i++) { at = base + i; a[at] = shared * 3; }
        return at;
    }

    static void longs(long[][] rows, int row, int i, int to, long value) {
        while (i < to) { i++; rows[row][i] = value; }
    }

    static void doubles(double[] a, int to, double value) {
        for (int i = 0; i < to; i++) a[i] = value;
    }

    static void counting(int[] a, int to) { for (int i = 0; i < to; i++) a[i] = i; }
    static void striding(int[] a, int to) { for (int i = 0; i < to; i += 2) a[i] = -2; }
    static void falling(int[] a, int to) { for (int i = to - 1; i >= 0; i--) a[i] = -3; }
    static void both(int[] a, int[] b, int to) { for (int i = 0; i < to; i++) { a[i] = 4; b[i] = 5; } }
    static void some(int[] a, int to) { for (int i = 0; i < to; i++) if (i > 9) a[i] = 6; }

    static int carrying(int[] a, int to) {
        int value = 8, turns = 0;
        for (int i = 0; i < to; i++) { a[i] = value; value = 9; }
        for (int i = 0; i < to / 2; i++) { a[i + 1] = 10; turns += 2; }
        return turns;
    }

    static void mixAll(int[] a) { for (int i = 0; i < a.length; i++) mix(a[i]); }

    static void round(int size, int from, int to) {
        boolean[] z = new boolean[size];
        char[] c = new char[size];
        int[] n = new int[size];
        int[] m = new int[size];
        long[][] rows = { new long[size], new long[size] };
        double[] d = new double[size];
        shared++;
        try { mix(booleans(z, from, to, true)); } catch (ArrayIndexOutOfBoundsException e) { mix(1); }
        try { letters(c, from, to, '\u8123'); } catch (ArrayIndexOutOfBoundsException e) { mix(2); }
        try { chars(c, from + 3, to / 2, 0x1f456); } catch (ArrayIndexOutOfBoundsException e) { mix(3); }
        try { mix(ints(n, from, to - from)); } catch (ArrayIndexOutOfBoundsException e) { mix(4); }
        try { longs(rows, 1, from, to, -shared * 1000000007L); } catch (ArrayIndexOutOfBoundsException e) { mix(5); }
        try { doubles(d, to, -1.5); } catch (ArrayIndexOutOfBoundsException e) { mix(6); }
        for (int i = 0; i < size; i++) {
            mix((z[i] ? 1 : 0) + 2 * c[i] + 3L * n[i] + rows[0][i] + 5 * rows[1][i] + (long) (d[i] * 14));
        }
        if (size > 100 || to > size) return;
        counting(n, to); mixAll(n);
        striding(n, to); mixAll(n);
        falling(n, to / 2); mixAll(n);
        both(n, m, to); mixAll(n); mixAll(m);
        some(n, to); mixAll(n);
        mix(carrying(n, to)); mixAll(n);
    }

    public static void main(String[] args) {
        for (int to = 0; to < 100; to++) {
            for (int from = 0; from < 3; from++) round(100, from * 7 % 5, to);
        }
        System.out.println("short " + hash);
        round(70_001, 3, 69_998);
        System.out.println("long " + hash);
        round(100, 1, 150);
        round(100, -1, 99);
        System.out.println("out of bounds " + hash);
    }
}
