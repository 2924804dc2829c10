public class Generated implements Runnable {
    static long hash;
    static int ticks;

    static int theint;
    static long thelong;
    static double thedouble;
    static boolean theboolean;
    static char thechar;
    static String theString;
    static Node theNode;
    static Shape theShape;
    static Object theObject;
    static int[] theints;
    static long[] thelongs;
    static double[] thedoubles;
    static boolean[] thebooleans;
    static char[] thechars;
    static Node[] theNodes;
    static Shape[] theShapes;
    static int[][] theintss;

    static int[] wide, other, absent;
    static int[][] grid = new int[2][];
    static final int[][] WIDE = {new int[1100], new int[1101], new int[1099]};
    // It grows old, and only System.arraycopy stores into it.
    static final Node[] COPIED = new Node[8];

    static volatile int volatileint;
    static volatile long volatilelong;
    static volatile double volatiledouble;
    static volatile boolean volatileboolean;
    static volatile char volatilechar;
    static volatile Node volatileNode;

    interface Shape {
        // shape
    }

    interface Marked {}

    static abstract class Node implements Shape {
        int theint;
        long thelong;
        double thedouble;
        boolean theboolean;
        char thechar;
        Node theNode = this;
        int firstHash;
        volatile int volatileint;
        volatile long volatilelong;
        volatile double volatiledouble;
        volatile boolean volatileboolean;
        volatile char volatilechar;
        volatile Node volatileNode = this;

        Node(int n) {
            volatileint = theint = n;
            volatilelong = thelong = n * 0x9e3779b97f4a7c15L;
            volatiledouble = thedouble = n / 8.0;
            theboolean = n % 3 == 0;
            thechar = (char) (n * 77);
        }

        private int secret(int n) { return n * 3; }
    }

    static class F extends B implements Marked {
        F(int n) { super(n); }
    }

    static class Holder {
        static Holder one = new Holder();
        int[] wide;
    }

    static class Oops extends RuntimeException {
        final int code;

        Oops(int code) { this.code = code; }
    }

    static class Lazy0 { static int value = first(1); }
    static class Lazy1 extends Lazy0 { static int value = first(2); }
    static class Lazy2 { static int value = first(3) + Lazy1.value; }
    static class Lazy3 { static int value = first(4) / (ticks - ticks); }

    static int first(int id) {
        mix(id);
        Thread.yield();
        return new A(ticks).theint;
    }

    static void mix(long value) { hash = hash * 1000003 + (hash >>> 47) + value; }
    static void mix(boolean value) { mix(value ? 11 : 12); }
    static void mix(double value) { mix(value != value ? 13 : (long) (value * 4096) + (1 / value < 0 ? 1 : 0)); }

    static void mix(Object value) {
        if (value instanceof Node) mix(((Node) value).theint + ((Node) value).theNode.thelong);
        else if (value instanceof String) mix(value.hashCode());
        else if (value instanceof int[]) for (int element : (int[]) value) mix(element);
        else if (value instanceof long[]) for (long element : (long[]) value) mix(element);
        else if (value instanceof double[]) for (double element : (double[]) value) mix(element);
        else if (value instanceof boolean[]) for (boolean element : (boolean[]) value) mix(element);
        else if (value instanceof char[]) for (char element : (char[]) value) mix(element);
        else if (value instanceof Object[]) for (Object element : (Object[]) value) mix(element == null);
        else mix(value == null);
    }

    static void caught(Throwable e) {
        mix(e instanceof Oops ? ((Oops) e).code
            : e instanceof NullPointerException ? 1
            : e instanceof ArithmeticException ? 2
            : e instanceof ArrayIndexOutOfBoundsException ? 3
            : e instanceof ClassCastException ? 4
            : e instanceof ArrayStoreException ? 5
            : e instanceof ExceptionInInitializerError ? 6
            : e instanceof NoClassDefFoundError ? 7 : 8);
    }

    // Zero, whatever the hash is.
    static int rehash(Node node) {
        if (node.firstHash == 0) node.firstHash = node.hashCode();
        return node.hashCode() - node.firstHash;
    }

    // Undoes what a sweep has replaced.
    static void restore() {
        grid[0] = wide = WIDE[0];
        grid[1] = other = WIDE[1];
        Holder.one.wide = WIDE[2];
    }

    static String clip(String text) { return text.length() > 24 ? text.substring(text.length() - 9) : text; }

    static Node node(int n) {
        switch (n & 7) {
            case 0: return new B(n);
            case 1: return new C(n);
            case 2: return new D(n);
            case 3: return new E(n);
            case 4: return new F(n);
            default: return new A(n);
        }
    }

    // Clears away the nulls and NaNs of the last kernel.
    static void reset(int n) {
        volatileint = theint = n * 0x61c88647;
        volatilelong = thelong = n * 0x2545f4914f6cdd1dL;
        volatiledouble = thedouble = n + 0.375;
        theString = "s" + n;
        theObject = theShape = volatileNode = theNode = node(n);
        theints = new int[] {n, 1, -2, 3, 50, -600, 7000, theint};
        thelongs = new long[] {n, 1, -2, 3, 1L << 40, -600, 7000, thelong};
        thedoubles = new double[] {n, 1, -2, 0.5, 1e12, -0.0, 7000, thedouble};
        thebooleans = new boolean[8];
        thechars = new char[] {'a', 'b', 0, 65535, 'e', 'f', 'g', (char) n};
        theNodes = new Node[8];
        theShapes = new Shape[8];
        for (int i = 0; i < 8; i++) theShapes[i] = theNodes[i] = node(n + i * (n % 3));
        for (Node earlier : COPIED) mix(earlier);
        System.arraycopy(theNodes, 0, COPIED, 0, 8);
        theintss = new int[8][8];
        restore();
        for (int i = n % 5; i < 1099; i += 5) WIDE[i % 3][i] += i * n + 1;
    }

    public void run() {
        for (int round = 0; round < ROUNDS * KERNELS; round++) {
            reset(round);
            try {
                switch (round % KERNELS) {
                    // kernels
                }
            } catch (Throwable e) {
                caught(e);
            }
            mix(theint + thelong + thechar + volatileint + volatilelong + volatilechar);
            mix(thedouble + volatiledouble);
            Object[] state = {theString, theObject, theints, thelongs, thedoubles, thebooleans, thechars};
            for (Object part : state) mix(part == null || part instanceof Node ? "" : part);
            System.out.println(round + ": " + ticks + " " + hash);
        }
    }

    // members
}
