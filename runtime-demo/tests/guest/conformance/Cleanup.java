// Jumps through `finally` and `synchronized`, and variables that an exception leaves as they were.
public class Cleanup {
    static String log = "";
    static final Object LOCK = new Object();

    Cleanup(Cleanup previous, boolean fails) {
        log += previous == null ? " first" : " next";
        if (fails) throw new IllegalStateException();
    }

    public static void main(String[] args) {
        show(returnsOldValue() + " " + replacesReturn() + " " + cancelsReturn() + " " + swallows());
        for (int how = 0; how < 5; how++) {
            try {
                show("left with " + leave(how));
            } catch (RuntimeException e) {
                show("threw " + e.getMessage());
            }
            show("holds " + holdsLock());
        }
        try {
            notCaughtByItsOwnTry();
        } catch (Error e) {
            show(e.getMessage());
        }

        int x = 1;
        long y = 2;
        Object text = "text";
        Cleanup object = new Cleanup(null, false);
        Cleanup same = object;
        int[] array = {7};
        try { x = (x + 5) * 2 / (x - 1); } catch (ArithmeticException e) { log += " x" + x; }
        try { y = x > 0 ? y * 3 + array[x] : 0; } catch (RuntimeException e) { log += " y" + y; }
        try { object = new Cleanup(object, true); } catch (IllegalStateException e) { log += " kept"; }
        try { object = (Cleanup) text; } catch (ClassCastException e) { log += " " + (object == same); }
        try { array = new int[] {1, array[0] / (x - 1)}; } catch (ArithmeticException e) { log += " a"; }
        array = new int[] {array.length, array[0]};
        show(array[0] + " " + array[1]);

        for (int i = 0; i < 4; i++) {
            switch (i) {
                case 0:
                    long shared = 10;
                    log += " " + shared;
                case 1:
                    shared = i;
                    String word = "w" + shared;
                    log += " " + word;
                    continue;
                default:
                    log += " default";
                case 2:
                    word = "late";
                    log += " " + word;
            }
            log += ";";
        }
        show("switch");
    }

    static int returnsOldValue() {
        int x = 1;
        try { return x; } finally { x = 2; }
    }

    static int replacesReturn() {
        try { return 1; } finally { return 2; }
    }

    static int cancelsReturn() {
        out: try { return 1; } finally { break out; }
        return 3;
    }

    static int swallows() {
        int turns = 0;
        while (turns < 4) {
            try { throw new Error(); } finally { turns++; continue; }
        }
        return turns;
    }

    static double leave(int how) {
        double result = how;
        outer: for (int i = 0; i < 2; i++) {
            try {
                synchronized (LOCK) {
                    for (int j = 0; j < 2; j++) {
                        try {
                            long inner = 5;
                            if (how == 0) continue outer;
                            if (how == 1) break outer;
                            if (how == 2) return result + inner;
                            if (how == 3) throw new RuntimeException("three");
                            break;
                        } finally {
                            String inner = " in" + i + j;
                            log += inner + holdsLock();
                            result += 10;
                        }
                    }
                }
            } finally {
                for (int k = 0; k < 2; k++) {
                    try { if (k == 0) continue; } finally { log += " out" + k + holdsLock(); }
                }
            }
        }
        return result;
    }

    static void notCaughtByItsOwnTry() {
        try {
            try { return; } catch (Error e) { log += " wrong"; }
        } catch (Error e) {
            log += " wrong";
        } finally {
            log += " once";
            if (log != null) throw new Error("from finally");
        }
    }

    static boolean holdsLock() {
        try {
            LOCK.notify();
            return true;
        } catch (IllegalMonitorStateException e) {
            return false;
        }
    }

    static void show(String text) {
        System.out.println(text + " [" + log + " ]");
        log = "";
    }
}
