// Spends its time in prologues and epilogues, and on the way to and from the host. `main` makes
// one call, which never returns.
public class Edges {
    public static void main(String[] args) {
        forever();
    }

    static void forever() {
        double x = first(1);
        System.out.println("under way");
        while (true) x = first(x);
    }

    static double first(double x) {
        return second(x) + second(x) % 3;
    }

    static double second(double x) {
        return third(third(x)) + Math.sin(0 * x);
    }

    static double third(double x) {
        return fourth(fourth(x));
    }

    static double fourth(double x) {
        return x;
    }
}
