// A tree of virtual threads, each joined from deep in its parent, while others race on a field.
public class Forks implements Runnable {
    static class Node {
        final Node left, right;
        final int hash = hashCode();

        Node(Node left, Node right) {
            this.left = left;
            this.right = right;
        }

        int count() {
            if (hash != hashCode()) throw new IllegalStateException("the identity hash changed");
            return left == null ? 1 : 1 + left.count() + right.count();
        }
    }

    static class Racer extends Thread {
        static Object shared = "";
        static volatile boolean stop;

        public void run() {
            for (int i = 0; i < 3000 && !stop; i++) {
                Object seen = shared;
                shared = seen instanceof String ? new long[i % 7] : (Object) ("" + ((long[]) seen).length);
            }
        }
    }

    final int depth;
    Node result;

    Forks(int depth) { this.depth = depth; }

    static Node build(int depth) throws InterruptedException {
        if (depth == 0) return new Node(null, null);
        Forks other = new Forks(depth - 1);
        Thread thread = Thread.startVirtualThread(other);
        Node left = build(depth - 1);
        thread.join();
        return new Node(left, other.result);
    }

    public void run() {
        try {
            result = build(depth);
        } catch (InterruptedException e) {
            throw new Error();
        }
    }

    public static void main(String[] args) throws InterruptedException {
        new Racer().start();
        new Racer().start();
        for (int depth = 2; depth <= 8; depth += 2) System.out.println(build(depth).count());
        Racer.stop = true;
    }
}
