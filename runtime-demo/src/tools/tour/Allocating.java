// The runtime gathers each exception's stack trace in memory from malloc, and then frees it.
public class Allocating {
    static Throwable last;

    public static void main(String[] args) {
        descend(20);
    }

    static void descend(int depth) {
        if (depth > 0) descend(depth - 1);
        while (true) last = new RuntimeException();
    }
}
