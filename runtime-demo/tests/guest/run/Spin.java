// Loops, two frames deep, until the test sets `stop`. Then it checks its own arithmetic.
public class Spin {
    static volatile boolean stop;

    static long square(long n) { return n * n; }

    static boolean spin(long[] box) {
        long sum = 0, n = 0;
        double twice = 0;
        while (!stop) {
            sum += square(n + 1) - square(n);
            twice += 2;
            box[0] = ++n;
        }
        return sum == n * n && twice == 2 * n && box[0] == n;
    }

    public static void main(String[] args) {
        System.out.println(spin(new long[1]));
    }
}
