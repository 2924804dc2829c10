// Each way to store a reference leaves a new object that only an old one refers to.
public class Generations {
    interface Valued { int value(); }

    static class Box implements Valued {
        final int value;
        Box plain;
        volatile Box shared;

        Box(int value) { this.value = value; }

        // Its argument is evaluated, and another object made, before it stores anything.
        Box(Box other, int value) {
            this.value = value;
            churn();
            plain = new Box(other.value);
        }

        public int value() { return value; }
    }

    static final class Leaf extends Box {
        Leaf(int value) { super(value); }
    }

    static final int WAYS = 11;
    static final Box holder = new Box(0);
    static final Leaf[] leaves = new Leaf[70];
    static final Box[] boxes = new Box[70];
    static final Valued[] valued = new Valued[70];
    static final Box[][] rows = new Box[70][];
    static Object last;

    static void churn() {
        for (int i = 0; i < 3; i++) last = new long[i];
    }

    static void store(int way, int at, int n) {
        switch (way) {
            case 0: holder.plain = new Box(n); break;
            case 1: holder.shared = new Box(n); break;
            case 2: leaves[at] = new Leaf(n); break;
            case 3: boxes[at] = new Box(n); break;
            case 4: valued[at] = new Box(n); break;
            case 5: rows[at] = new Leaf[1]; churn(); rows[at][0] = new Leaf(n); break;
            case 6: System.arraycopy(new Box[] {null, new Box(n)}, 0, boxes, at - 1, 2); break;
            case 7: System.arraycopy(new Object[] {new Box(n)}, 0, valued, at, 1); break;
            case 8:
                boxes[at - 1] = new Box(n);
                System.arraycopy(boxes, at - 1, boxes, at, 1);
                boxes[at - 1] = null;
                break;
            case 9:
                try {
                    System.arraycopy(new Object[] {new Box(n), "no box"}, 0, boxes, at, 2);
                } catch (ArrayStoreException expected) {
                }
                break;
            default: last = holder.plain = new Box(new Box(n), n);
        }
    }

    static Valued load(int way, int at) {
        switch (way) {
            case 0: return holder.plain;
            case 1: return holder.shared;
            case 2: return leaves[at];
            case 4: case 7: return valued[at];
            case 5: return rows[at][0];
            case 10: return holder.plain.plain;
            default: return boxes[at];
        }
    }

    public static void main(String[] args) {
        for (int way = 0; way < WAYS; way++) {
            int kept = 0;
            for (int n = 1; n <= 24; n++) {
                store(way, 1 + n * 29 % 68, n);
                for (int i = 0; i <= n % 3; i++) churn();
                if (load(way, 1 + n * 29 % 68).value() == n) kept++;
            }
            System.out.println("way " + way + " kept " + kept);
        }

        // It is too large ever to be young, and few of its pages are written.
        Box[] huge = new Box[300_000];
        int[] hashes = new int[40];
        int right = 0;
        for (int n = 0; n < hashes.length; n++) {
            huge[huge.length - 1 - n * 7687] = new Box(n);
            hashes[n - n % 2] = huge[huge.length - 1 - (n - n % 2) * 7687].hashCode();
            last = new long[20_000];
            if (n % 2 == 1) hashes[n] = huge[huge.length - 1 - n * 7687].hashCode();
        }
        for (int n = 0; n < hashes.length; n++) {
            Box box = huge[huge.length - 1 - n * 7687];
            if (box.value == n && box.hashCode() == hashes[n]) right++;
        }
        System.out.println("sparse " + right);
    }
}
