// Each round fails in the way that the argument names. A test counts the rounds, and ends them.
public class Failing {
    interface Op { int on(int x); }

    static class Add implements Op { public int on(int x) { return x + 1; } }
    static class Flip implements Op { public int on(int x) { return x ^ 5; } }

    static final RuntimeException MADE = new RuntimeException();
    static final Op[] OPS = {new Add(), new Flip()};
    static int[] none = new int[0];
    static int tidied;
    static volatile int phase, rounds;
    static volatile boolean stop;

    static int call(int x) { return OPS[phase].on(x); }

    static int deep(int depth) {
        try {
            if (depth == 0) throw MADE;
            return deep(depth - 1);
        } finally {
            tidied++;
        }
    }

    static int round(char kind, int x) {
        try {
            if (kind == 'g') return call(x) == x ? 1 : 0;
            if (kind == 't') throw new IllegalStateException();
            if (kind == 'b') return none[x] + 1;
            if (kind == 'z') return 1 + x / none.length;
            return deep(9) + 1;
        } catch (RuntimeException e) {
            return 0;
        }
    }

    public static void main(String[] args) {
        int wrong = 0;
        for (; !stop; rounds++) wrong += round(args[0].charAt(0), rounds);
        System.out.println(wrong + " " + (tidied == 0 || tidied == 10 * rounds));
    }
}
