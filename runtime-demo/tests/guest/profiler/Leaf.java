// A loop does one chain of arithmetic itself, and three more in a method that has no loop, and so
// no poll. Each step needs the one before, so the leaf takes three quarters of the time.
public class Leaf {
    public static void main(String[] args) {
        long x = loop(1);
        System.out.println("under way");
        while (true) x = loop(x);
    }

    static long loop(long x) {
        for (int i = 0; i < 100000; i++) {
            x = leaf(x);
            x = (x * x + 7) * x ^ x >>> 29;
            x = (x * x + 7) * x ^ x >>> 29;
        }
        return x;
    }

    static long leaf(long x) {
        x = (x * x + 7) * x ^ x >>> 29;
        x = (x * x + 7) * x ^ x >>> 29;
        x = (x * x + 7) * x ^ x >>> 29;
        x = (x * x + 7) * x ^ x >>> 29;
        x = (x * x + 7) * x ^ x >>> 29;
        return (x * x + 7) * x ^ x >>> 29;
    }
}
