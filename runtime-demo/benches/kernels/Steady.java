// Allocates steadily beside much that stays, which the argument names. System.gc marks the start.
public class Steady {
    static class Node { Node next, spare; long value; }

    static long[] words;
    static Node[] nodes = new Node[1000];

    public static void main(String[] args) {
        if (args[0].equals("array")) words = new long[25_000_000];
        if (args[0].equals("references")) nodes = new Node[25_000_000];
        if (args[0].equals("hashes")) {
            for (int i = 0; i < 2_000_000; i++) {
                Node node = new Node();
                node.next = nodes[i % 1000];
                node.value = node.hashCode();
                nodes[i % 1000] = node;
            }
        }
        allocate();
    }

    // The last thousand objects are always live, and one in ten thousand is stored in something old.
    static void allocate() {
        System.gc();
        Node[] recent = new Node[1024];
        for (int i = 0; i < 100_000_000; i++) {
            Node node = recent[i & 1023] = new Node();
            if (i % 10_000 == 0) {
                int at = (int) (i * 7919L % 99_999_989 % nodes.length);
                if (nodes[at] == null) nodes[at] = node;
                else nodes[at].spare = node;
            }
        }
    }
}
