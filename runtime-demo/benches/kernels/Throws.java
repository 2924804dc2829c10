// Exceptions. The arguments are a kernel and the milliseconds to run it for.
public class Throws extends Harness {
    static final RuntimeException MADE = new RuntimeException("made");
    static int[] ten = new int[10];
    static long finals;

    static int made(int i) { if ((i & 1) == 0) throw MADE; return i; }

    static int fresh(int i) { if ((i & 1) == 0) throw new IllegalStateException("x"); return i; }

    static int rare(int i) { if (i % 1000 == 0) throw MADE; return i; }

    static int deep(int d) { if (d == 0) throw new IllegalStateException("x"); return deep(d - 1) + 1; }

    static int tidy(int d) {
        try {
            if (d == 0) throw MADE;
            return tidy(d - 1) + 1;
        } finally {
            finals++;
        }
    }

    static long preallocated() {
        long s = 0;
        for (int i = 0; i < 200000; i++) try { s += made(i); } catch (RuntimeException e) { s++; }
        return s;
    }

    static long allocated() {
        long s = 0;
        for (int i = 0; i < 50000; i++) try { s += fresh(i); } catch (IllegalStateException e) { s++; }
        return s;
    }

    static long implicit() {
        long s = 0;
        for (int i = 0; i < 100000; i++) try { s += ten[i % 20]; } catch (ArrayIndexOutOfBoundsException e) { s++; }
        return s;
    }

    static long depth50() {
        long s = 0;
        for (int i = 0; i < 2000; i++) try { s += deep(50); } catch (IllegalStateException e) { s++; }
        return s;
    }

    static long finally50() {
        long s = 0;
        for (int i = 0; i < 2000; i++) try { s += tidy(50); } catch (RuntimeException e) { s++; }
        return s;
    }

    static long seldom() {
        long s = 0;
        for (int i = 0; i < 5000000; i++) try { s += rare(i); } catch (RuntimeException e) { s++; }
        return s;
    }

    long round(String kernel) {
        if (kernel.equals("preallocated")) return preallocated();
        if (kernel.equals("allocated")) return allocated();
        if (kernel.equals("implicit")) return implicit();
        if (kernel.equals("depth50")) return depth50();
        if (kernel.equals("seldom")) return seldom();
        return finally50();
    }

    public static void main(String[] args) {
        new Throws().measure(args);
    }
}
