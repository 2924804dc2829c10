// A load or a check that is repeated sees whatever happened in between, and so does a turn of a short loop.
public class Repeats {
    static class Cell { int count; char letter; Cell next; }

    static int total;
    static Object last;

    static int aliased(int[] a, int[] b, Cell c, Cell d, int i) {
        int sum = a[i] + c.count + total + c.letter;
        b[i] += 2;
        d.count += 3;
        d.letter += 65535;
        total += 5;
        return sum * 31 + a[i] + c.count + total + c.letter;
    }

    static int copied(int[] a, int[] b) {
        int before = a[0];
        System.arraycopy(b, 1, a, 0, 2);
        return before * 31 + a[0];
    }

    static int moved(Cell cell, int n) {
        int before = cell.next.count;
        last = new int[n];
        cell.next.count++;
        return before * 31 + cell.next.count;
    }

    static int sometimes(int[] a, int[] b, int i) {
        int sum = a[0];
        if (i % 4 == 2 && i < 4) sum += a[i];
        else b[0]++;
        try {
            return sum + a[0] + a[i];
        } catch (ArrayIndexOutOfBoundsException e) {
            return -sum;
        }
    }

    static int carried(int[] a, int n) {
        int sum = a[0];
        while (n-- > 0) {
            sum = sum * 3 + a[0];
            a[n & 1] += n;
        }
        return sum;
    }

    // Its callee is too large to inline.
    static int called(int n) {
        int sum = irregular(n) + total;
        irregular(n + 1);
        return sum * 31 + total;
    }

    static int looped(int n) {
        int sum = total;
        while (n-- > 0) {
            sum = sum * 3 + total;
            total += n;
        }
        return sum;
    }

    // On some of the paths to each test, its flag is a constant.
    static int flagged(int[] a, int i) {
        boolean isLarge = i < a.length && a[i] > 2;
        int sum = isLarge ? a[i] : 7, mode = i % 3 == 0 ? 2 : i % 3 == 1 ? i : -1;
        if (mode > 1) sum += mode;
        for (int k = 0; k < i; k++) {
            boolean skips = k == 1 || k + i == 7;
            if (skips) continue;
            sum = sum * 3 + (isLarge ? k : mode);
        }
        return sum;
    }

    static int neighbours(int[][] grid, int y, int x) {
        int sum = 0;
        try {
            rows:
            for (int dy = -1; dy <= 1; dy++) {
                for (int dx = 1; dx >= -1; dx--) {
                    if (dy == 0 && dx == 0) continue;
                    if (grid[y + dy][x + dx] == 7) continue rows;
                    if (grid[y + dy][x + dx] == 13) break rows;
                    sum = sum * 3 + grid[y + dy][x + dx];
                }
            }
        } catch (ArrayIndexOutOfBoundsException e) {
            return -sum;
        }
        return sum;
    }

    static int irregular(int n) {
        int sum = 0, i = 0, limit = 4;
        for (int k = 2147483646; k > 0; k++) sum += k;
        for (int k = 0; k < limit; k++) if (k == n) limit--; else sum += k;
        for (int k = 0; k < 6; k++) if (k == n) k++; else sum = sum * 3 + k;
        while (i < 3) {
            if (n-- > 0) continue;
            sum = sum * 5 + i + n;
            i++;
        }
        total++;
        return sum;
    }

    public static void main(String[] args) {
        int[] a = {1, 2, 3, 4}, b = {5, 6, 7, 8};
        int[][] grid = new int[5][5];
        for (int i = 0; i < 25; i++) grid[i / 5][i % 5] = i;
        Cell c = new Cell(), d = c.next = new Cell();
        long[] sums = new long[10];
        for (int i = 0; i < 200; i++) {
            sums[0] += aliased(a, i % 2 == 0 ? a : b, c, i % 3 == 0 ? c : d, i & 3);
            sums[1] += copied(a, b);
            sums[2] += moved(c, i % 50 == 0 ? 300_000 : 1);
            sums[3] += sometimes(a, i % 3 == 0 ? a : b, i % 2 == 0 ? i & 3 : i % 7);
            sums[4] += carried(b, i % 5);
            sums[5] += neighbours(grid, i / 5 % 5, i % 5);
            sums[6] += irregular(i % 9);
            sums[7] += called(i % 9);
            sums[8] += looped(i % 23);
            sums[9] += flagged(a, i % 7);
        }
        for (long sum : sums) System.out.println(sum);
    }
}
