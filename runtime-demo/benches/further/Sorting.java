// Stores into an old array: objects are shuffled and sorted again, and a few are replaced.
// The optional argument is the number of rounds.
public class Sorting {
    static int random;

    public static void main(String[] args) {
        int scale = args.length > 0 ? Integer.parseInt(args[0]) : 150;
        Item[] items = new Item[20_000], spare = new Item[items.length];
        long checksum = random = 1;
        for (int round = 0; round < scale; round++) {
            for (int i = 0; i < items.length; i++) {
                int other = below(i + 1);
                Item item = round == 0 || i % 8 == 0 ? new Item(below(1 << 20)) : items[i];
                items[i] = items[other];
                items[other] = item;
            }
            sort(items, spare, 0, items.length);
            checksum = checksum * 31 + items[round * 97 % items.length].key;
        }
        System.out.println("checksum " + checksum);
    }

    static int below(int limit) {
        random = random * 1103515245 + 12345;
        return (random >>> 8) % limit;
    }

    static void sort(Item[] items, Item[] spare, int from, int to) {
        if (to - from <= 16) {
            for (int i = from + 1; i < to; i++) {
                Item item = items[i];
                int at = i;
                for (; at > from && items[at - 1].key > item.key; at--) {
                    items[at] = items[at - 1];
                }
                items[at] = item;
            }
            return;
        }
        int middle = (from + to) >>> 1;
        sort(items, spare, from, middle);
        sort(items, spare, middle, to);
        System.arraycopy(items, from, spare, from, middle - from);
        for (int left = from, right = middle, at = from; left < middle; at++) {
            boolean takesRight = right < to && items[right].key < spare[left].key;
            items[at] = takesRight ? items[right++] : spare[left++];
        }
    }

    static final class Item {
        final int key;

        Item(int key) {
            this.key = key;
        }
    }
}
