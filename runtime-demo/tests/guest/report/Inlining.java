public class Inlining {
    static class Box {
        int share(int parts) {
            return 12 / parts;
        }
    }

    static int ran(Box box, int parts) {
        return box.share(parts);
    }

    static int neverRan(Box box) {
        return box.share(2);
    }

    static int depth(int n) {
        return n == 0 ? 0 : 1 + depth(n - 1);
    }

    public static void main(String[] args) {
        if (args.length > 5) {
            neverRan(new Box());
        }
        depth(5);
        ran(new Box(), args.length);
    }
}
