// Nested loops over small arrays: placing queens, and the game of life on a small torus.
// The optional argument is the number of rounds.
public class Boards {
    static final int SIDE = 12;

    public static void main(String[] args) {
        int scale = args.length > 0 ? Integer.parseInt(args[0]) : 100;
        long placings = 0, checksum = 0;
        for (int round = 0; round < scale; round++) {
            placings += queens(new int[9], 0);
            checksum = checksum * 31 + life(round);
        }
        System.out.println("placings " + placings);
        System.out.println("checksum " + checksum);
    }

    static int queens(int[] columns, int row) {
        if (row == columns.length) {
            return 1;
        }
        int count = 0;
        next:
        for (int column = 0; column < columns.length; column++) {
            for (int above = 0; above < row; above++) {
                int apart = columns[above] - column;
                if (apart == 0 || apart == row - above || apart == above - row) {
                    continue next;
                }
            }
            columns[row] = column;
            count += queens(columns, row + 1);
        }
        return count;
    }

    static long life(int seed) {
        int[][] cells = new int[SIDE][SIDE], following = new int[SIDE][SIDE];
        for (int i = 0; i < SIDE * SIDE; i++) {
            seed = seed * 1103515245 + 12345;
            cells[i / SIDE][i % SIDE] = seed >>> 31;
        }
        long alive = 0;
        for (int generation = 0; generation < 600; generation++) {
            for (int y = 0; y < SIDE; y++) {
                for (int x = 0; x < SIDE; x++) {
                    int around = -cells[y][x];
                    for (int dy = -1; dy <= 1; dy++) {
                        for (int dx = -1; dx <= 1; dx++) {
                            around += cells[(y + dy + SIDE) % SIDE][(x + dx + SIDE) % SIDE];
                        }
                    }
                    following[y][x] = (around | cells[y][x]) == 3 ? 1 : 0;
                    alive += following[y][x];
                }
            }
            int[][] spare = cells;
            cells = following;
            following = spare;
        }
        return alive;
    }
}
