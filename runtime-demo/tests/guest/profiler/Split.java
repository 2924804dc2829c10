// Three methods do 60, 30 and 10 percent of the work.
public class Split {
    public static void main(String[] args) {
        long x = 1;
        System.out.println("under way");
        for (int round = 0; true; round = (round + 1) % 17) {
            // Rounds differ in length, so that they do not keep time with the sampler.
            int unit = 1000 + round * 100;
            x = ten(thirty(sixty(x, 6 * unit), 3 * unit), unit);
        }
    }

    static long sixty(long x, int turns) {
        for (int i = 0; i < turns; i++) x = (x * x + i) * x ^ x >>> 29;
        return x;
    }

    static long thirty(long x, int turns) {
        for (int i = 0; i < turns; i++) x = (x * x + i) * x ^ x >>> 29;
        return x;
    }

    static long ten(long x, int turns) {
        for (int i = 0; i < turns; i++) x = (x * x + i) * x ^ x >>> 29;
        return x;
    }
}
