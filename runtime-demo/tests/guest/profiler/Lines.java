// One call does 80 percent of the work, and in each call one line does 75 percent.
public class Lines {
    public static void main(String[] args) {
        long x = 1;
        System.out.println("under way");
        while (true) {
            x = both(x, 4000);
            x = both(x, 1000);
        }
    }

    static long both(long x, int turns) {
        for (int i = 0; i < 3 * turns; i++) x = (x * x + i) * x ^ x >>> 29;
        for (int i = 0; i < turns; i++) x = (x * x + i) * x ^ x >>> 29;
        return x;
    }
}
