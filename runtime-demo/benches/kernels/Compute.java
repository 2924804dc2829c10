// Calls, strings, loops and hashes. The arguments are a kernel and the milliseconds to run it for.
public class Compute extends Harness {
    interface Op { int on(int x); }

    static class A implements Op { public int on(int x) { return x + 1; } }
    static class B implements Op { public int on(int x) { return x ^ 5; } }
    static class C implements Op { public int on(int x) { return x * 3; } }
    static class D implements Op { public int on(int x) { return x - 7; } }
    static class E implements Op { public int on(int x) { return x >> 1; } }
    static class F implements Op { public int on(int x) { return ~x; } }

    static class V {
        final double x, y;

        V(double x, double y) { this.x = x; this.y = y; }

        V plus(V other) { return new V(x + other.x, y + other.y); }
    }

    static Op[] ops = new Op[1024];
    static Object[] keys = new Object[1024];
    static int[] p = new int[4096], q = new int[4096];
    static double[][] m = new double[200][200], r = new double[200][200];
    static String text = "";

    static void fill(int from, int kinds) {
        Op[] all = {new A(), new B(), new C(), new D(), new E(), new F()};
        for (int i = 0; i < ops.length; i++) ops[i] = all[from + i % kinds];
    }

    static long calls() {
        int s = 0;
        for (int j = 0; j < 2000; j++) for (Op op : ops) s = op.on(s);
        return s;
    }

    static long builder() {
        long s = 0;
        for (int j = 0; j < 200; j++) {
            StringBuilder b = new StringBuilder();
            for (int i = 0; i < 1000; i++) b.append("item ").append(i).append(',');
            s += b.toString().length();
        }
        return s;
    }

    static long concat() {
        long s = 0;
        for (int i = 0; i < 200000; i++) s += ("k" + i + ":" + (i & 7) + ";").hashCode();
        return s;
    }

    static long grow() {
        String s = "";
        for (int i = 0; i < 10000; i++) s += "ab";
        return s.length();
    }

    static long compare() {
        long s = 0;
        String u = text.substring(1), v = text.substring(1);
        for (int i = 0; i < 20000; i++) if ((i % 3 == 0 ? u : text.substring(1)).equals(v)) s++;
        return s;
    }

    static long vector() {
        int s = 0;
        for (int j = 0; j < 2000; j++) {
            for (int i = 0; i < p.length; i++) p[i] += q[i] + j;
            s += p[j];
        }
        return s;
    }

    static long matrix() {
        for (int n = 0; n < 2; n++) {
            for (int i = 0; i < 200; i++) {
                for (int k = 0; k < 200; k++) {
                    double x = m[i][k];
                    double[] to = r[i], from = m[k];
                    for (int j = 0; j < 200; j++) to[j] += x * from[j];
                }
            }
        }
        return 0;
    }

    static long temporaries() {
        double s = 0;
        for (int i = 0; i < 2000000; i++) s += new V(i, 1).plus(new V(2, i)).x;
        return (long) s;
    }

    static int down(int d) { return d == 0 ? 0 : down(d - 1) + (d & 3); }

    static long recursion() {
        long s = 0;
        for (int i = 0; i < 300; i++) s += down(9000);
        return s;
    }

    static int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }

    static long machine() {
        int s = 1;
        for (int i = 0; i < 3000000; i++) {
            switch (q[i & 4095] & 7) {
                case 0: s += 3; break;
                case 1: s ^= i; break;
                case 2: s *= 5; break;
                case 3: s -= i; break;
                case 4: s >>= 1; break;
                case 5: s |= 9; break;
                default: s++;
            }
        }
        return s;
    }

    static long maths() {
        double s = 0;
        for (int i = 0; i < 300000; i++) s += Math.sin(i * 0.001) + Math.pow(i, 2) + Math.floor(i * 0.3);
        return (long) (s / 1e9);
    }

    static long hashes() {
        long s = 0;
        for (int i = 0; i < 1000000; i++) s += keys[i & 1023].hashCode() != 0 ? 1 : 1;
        return s;
    }

    long round(String kernel) {
        if (kernel.equals("builder")) return builder();
        if (kernel.equals("concat")) return concat();
        if (kernel.equals("grow")) return grow();
        if (kernel.equals("compare")) return compare();
        if (kernel.equals("vector")) return vector();
        if (kernel.equals("matrix")) return matrix();
        if (kernel.equals("temporaries")) return temporaries();
        if (kernel.equals("recursion")) return recursion();
        if (kernel.equals("fib")) return fib(32);
        if (kernel.equals("switch")) return machine();
        if (kernel.equals("maths")) return maths();
        if (kernel.equals("hashes")) return hashes();
        return calls();
    }

    public static void main(String[] args) {
        for (int i = 0; i < 4096; i++) {
            q[i] = i * 7;
            keys[i & 1023] = new Object();
            if (i < 1000) text += "x";
        }
        fill(0, args[0].equals("mega") ? 6 : args[0].equals("two") ? 2 : 1);
        if (args[0].equals("phase")) {
            // The site is compiled for one class, and then sees only another.
            for (int i = 0; i < 100; i++) calls();
            fill(1, 1);
        }
        new Compute().measure(args);
    }
}
