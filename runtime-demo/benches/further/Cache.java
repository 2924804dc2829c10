// Stores into old objects: a chained table whose entries are kept in order of use, and often replaced.
// The optional argument is the number of lookups, in thousands.
public class Cache {
    static final int CAPACITY = 50_000;

    final Entry[] buckets = new Entry[1 << 16];
    final Entry ring = new Entry(0);
    int size;

    public static void main(String[] args) {
        int scale = args.length > 0 ? Integer.parseInt(args[0]) : 8000;
        Cache cache = new Cache();
        long checksum = 0;
        for (int i = 0, random = 1; i < scale * 1000; i++) {
            random = random * 1103515245 + 12345;
            Entry entry = cache.find((random >>> 8) % (i % 4 == 0 ? 1_000_000 : 20_000));
            Tally before = entry.tally;
            entry.tally = new Tally(before == null ? i : before.sum + i);
            checksum = checksum * 31 + entry.tally.sum;
        }
        System.out.println("checksum " + checksum);
    }

    Entry find(int key) {
        int bucket = key & buckets.length - 1;
        Entry entry = buckets[bucket];
        while (entry != null && entry.key != key) {
            entry = entry.next;
        }
        if (entry == null) {
            if (++size > CAPACITY) {
                evict(ring.newer);
            }
            entry = new Entry(key);
            entry.next = buckets[bucket];
            buckets[bucket] = entry;
        }
        entry.unlink();
        entry.older = ring.older;
        entry.newer = ring;
        ring.older.newer = entry;
        ring.older = entry;
        return entry;
    }

    void evict(Entry entry) {
        int bucket = entry.key & buckets.length - 1;
        if (buckets[bucket] == entry) {
            buckets[bucket] = entry.next;
        } else {
            Entry before = buckets[bucket];
            while (before.next != entry) {
                before = before.next;
            }
            before.next = entry.next;
        }
        entry.unlink();
        size--;
    }

    static final class Entry {
        final int key;
        Entry next, older = this, newer = this;
        Tally tally;

        Entry(int key) {
            this.key = key;
        }

        void unlink() {
            older.newer = newer;
            newer.older = older;
        }
    }

    static final class Tally {
        final long sum;

        Tally(long sum) {
            this.sum = sum;
        }
    }
}
