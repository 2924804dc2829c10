// Recursive methods whose first test may end them: on either side, by throwing, and after changing
// their own parameters.
public class BaseCases {
    static class Tree {
        Tree left, right;
        int value;

        Tree(Tree left, Tree right, int value) {
            this.left = left;
            this.right = right;
            this.value = value;
        }

        int sum() { return left == null ? value : value + left.sum() + right.sum(); }
    }

    static int leaves;

    static Tree grow(int depth, int value) {
        if (depth == 0) return new Tree(null, null, value);
        return new Tree(grow(depth - 1, value + 1), grow(depth / 2, value * 3), value);
    }

    static int countDown(int n, int unused) {
        n--;
        if (n < 0) return n;
        return countDown(n, n) + countDown(n / 2, 0) + 3;
    }

    static void visit(int n) {
        if (n > 0) {
            visit(n - 1);
            visit(n - 2);
            return;
        }
        leaves++;
    }

    static int leftmost(Tree tree) {
        if (tree.value == 0) return 0;
        return leftmost(tree.left) + 1;
    }

    static int divide(int n, int by) {
        if (n == 0) return 100 / by;
        try {
            return divide(n - 1, by) + 1;
        } catch (ArithmeticException e) {
            return -n;
        }
    }

    static int fail(int n, int by) {
        if (n == 0) return 100 / by;
        return fail(n - 1, by) + 1;
    }

    public static void main(String[] args) {
        int hash = 0, thrown = 0;
        for (int i = 0; i < 400; i++) {
            Tree tree = grow(i % 9, i % 7 - 4);
            visit(i % 11);
            hash = hash * 31 + tree.sum() + countDown(i % 13, i) + divide(1 + i % 8, i % 3);
            try {
                hash += fail(i % 10, i % 3);
                hash += leftmost(tree);
            } catch (RuntimeException e) {
                thrown += e instanceof ArithmeticException ? 1 : 1000;
            }
        }
        System.out.println(hash + " " + leaves + " " + thrown);
    }
}
