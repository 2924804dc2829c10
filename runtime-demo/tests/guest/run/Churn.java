// A large cache stays live, which a full collection copies and a young one does not.
public class Churn {
    static class Node { Node next; long key, value; }

    static Node cache;
    static Object last;

    static void garbage() { for (int i = 0; i < 100; i++) last = new long[4000]; }

    public static void main(String[] args) {
        for (int i = 0; i < 100_000; i++) {
            Node node = new Node();
            node.next = cache;
            cache = node;
        }
        for (int i = 0; i < 40; i++) garbage();
        System.gc();
    }
}
