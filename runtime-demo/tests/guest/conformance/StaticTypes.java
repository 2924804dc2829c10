// What the compiler decides: constants, conversions, the type of `?:`, and which member a name means.
public class StaticTypes {
    static final int FORWARD = StaticTypes.LATER + 1;
    static final int LATER = 41;
    static final char LETTER = 98;
    static final double WIDE = 3;
    static String name = "outer";
    static int calls;

    public static void main(String[] args) throws InterruptedException {
        boolean yes = args.length == 0;
        System.out.println(FORWARD + " " + LETTER + " " + WIDE + " " + Ping.VALUE + " " + Pong.VALUE);
        final String constant = "a";
        final Object widened = "a";
        System.out.println((constant + "b" == "ab") + " " + (widened + "b" == "ab") + " " + ((String) "a" + 1 == "a1"));
        System.out.println(((true ? "a" : name) + "b" == "ab") + " " + ((true ? "a" : "c") + "b" == "ab"));

        int big = 0x1_0041;
        long far = -1L << 40;
        double real = 1e10;
        System.out.println((int) (char) big + " " + (long) (char) far + " " + (int) (char) real + " " + (double) (char) big);
        System.out.println((big << far + 33) + " " + (far << 23) + " " + (far << -1) + " " + (far >>> 68) + " " + ~far);
        System.out.println((big - Integer.MIN_VALUE) + " " + (far - Long.MIN_VALUE) + " " + (5 - big) + " " + (5 < big));
        double nan = real * 0 / 0;
        System.out.println((1 < nan) + " " + !(1 >= nan) + " " + (nan != nan) + " " + (yes ? nan <= nan : true));
        char[] letters = {65, 'a' + 1, LETTER};
        letters[0] -= 66;
        letters[1] /= 0.5;
        big += real;
        System.out.println((int) letters[0]++ + " " + (int) letters[0] + " " + (int) letters[1] + " " + big);
        for (long code : letters) System.out.print(code + ",");
        System.out.println(yes ? LETTER : FORWARD);

        (yes ? new Left() : new Right()).run();
        System.out.println((yes ? new Right() : new Left()).side + " " + pick(yes ? new Left() : new Right()));
        Runnable[] tasks = yes ? new Left[] {new Left()} : new Right[0];
        try {
            (yes ? (Left[]) tasks : new Right[0])[0] = new Right();
        } catch (ArrayStoreException e) {
            System.out.println("store refused");
        }

        System.out.println(none().SHARED + " " + calls);
        try {
            System.out.println(none().fixed);
        } catch (NullPointerException e) {
            System.out.println("instance constant of null " + calls);
        }
        try {
            none().secret();
        } catch (NullPointerException e) {
            System.out.println("private method of null " + calls);
        }

        Worker worker = new Worker();
        worker.start();
        worker.join();
        System.out.println(new Shadow(7).copy + " " + Hidden.call(1) + " " + Ordered.VALUE);
    }

    static int note(String text) {
        System.out.println("  " + text);
        return 1;
    }

    static Base none() { calls++; return null; }
    static String pick(Object o) { return "Object"; }
    static String pick(Runnable r) { return "Runnable"; }

    static class Ping { static final int VALUE = Pong.VALUE + 1; }
    static class Pong { static final int VALUE = Ping.VALUE + 10; }

    static class Base {
        static final int SHARED = 5;
        final int fixed = 6;
        String side = "base";
        private void secret() {}
    }

    static class Left extends Base implements Runnable { public void run() { note("left"); } }
    static class Right extends Base implements Runnable { public void run() { note("right"); } }

    static class Worker extends Thread {
        public void run() { note(name); }
    }

    static class Shadow {
        int value = 1;
        int copy = value;
        Shadow(int value) { copy += value * 10; }
    }

    interface Top { int A = note("Top"); default void top() {} }
    interface Middle extends Top { int B = note("Middle"); }
    interface Bottom extends Middle { int C = note("Bottom"); default void bottom() {} }
    static class Ordered implements Bottom { static final int VALUE = note("Ordered") + B; }
}

class Hidden {
    private static String call(int n) { return "private int"; }
    static String call(long n) { return "long"; }
}
