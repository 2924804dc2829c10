// Does things for the first time with the stack all but full, and then looks for damage.
public class StackEnd implements Runnable {
    static int depth(int n) { return n == 0 ? 0 : depth(n - 1) + 1; }

    static class Deep { static int value = depth(40); }

    static class Derived extends Deep { static int more = depth(3) + value; }

    static final StringBuilder digits = new StringBuilder();
    static int appended;

    static void attempt(String what) {
        if (what == "print") System.out.println("printed");
        if (what == "initialize" && Derived.more != 43) System.exit(3);
        if (what == "append") {
            digits.append(12345L);
            appended++;
        }
    }

    // The deepest frame tries first, and each one that overflows leaves it to its caller.
    static void dive(String what) {
        try {
            dive(what);
        } catch (StackOverflowError overflow) {
            attempt(what);
        }
    }

    public void run() {
        try {
            System.out.println(Derived.more == 43 ? "whole" : "half made");
        } catch (NoClassDefFoundError failedForEveryone) {
            System.out.println("whole");
        }
    }

    public static void main(String[] args) throws InterruptedException {
        dive("print");
        try {
            dive("initialize");
        } catch (NoClassDefFoundError failed) {
        }
        new StackEnd().run();
        Thread other = new Thread(new StackEnd());
        other.start();
        other.join();
        dive("append");
        System.out.println(digits.toString() + " " + appended);
    }
}
