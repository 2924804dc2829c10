public final class String {
    // The runtime makes strings too, and finds this field by its name.
    final char[] value;
    private int hash;

    // Up to this many characters, a loop is quicker than a call of the runtime.
    private static final int SHORT = 6;

    public String() {
        value = new char[0];
    }

    String(char[] value) {
        this.value = value;
    }

    static void copy(char[] from, int start, char[] to, int at, int count) {
        if (count > SHORT) System.arraycopy(from, start, to, at, count);
        else for (int i = 0; i < count; i++) to[at + i] = from[start + i];
    }

    static String copyOf(char[] chars, int start, int length) {
        char[] copy = new char[length];
        copy(chars, start, copy, 0, length);
        return new String(copy);
    }

    // A concatenation measures each operand, and then puts each before the one after it.
    private static int longer(int length, int extra) {
        if (length + extra < 0) throw new OutOfMemoryError("string too long");
        return length + extra;
    }

    static int measure(int length, String text) {
        return longer(length, (text == null ? "null" : text).value.length);
    }

    static int measure(int length, char c) {
        return longer(length, 1);
    }

    static int measure(int length, int n) {
        return longer(length, Long.width(n));
    }

    static int measure(int length, long n) {
        return longer(length, Long.width(n));
    }

    static char[] blank(int length) {
        return new char[length];
    }

    static int put(char[] chars, int end, String text) {
        char[] added = (text == null ? "null" : text).value;
        if (added.length == 1) return put(chars, end, added[0]);
        copy(added, 0, chars, end - added.length, added.length);
        return end - added.length;
    }

    static int put(char[] chars, int end, char c) {
        chars[end - 1] = c;
        return end - 1;
    }

    static int put(char[] chars, int end, int n) {
        return Long.write(n, chars, end);
    }

    static int put(char[] chars, int end, long n) {
        return Long.write(n, chars, end);
    }

    static String wrap(char[] chars) {
        return new String(chars);
    }

    public int length() {
        return value.length;
    }

    public char charAt(int index) {
        char[] chars = value;
        if (index < 0 || index >= chars.length) throw badIndex(index);
        return chars[index];
    }

    private StringIndexOutOfBoundsException badIndex(int index) {
        return new StringIndexOutOfBoundsException("Index " + index + " out of bounds for length " + length());
    }

    public boolean equals(Object other) {
        if (this == other) return true;
        if (!(other instanceof String)) return false;
        char[] ours = value;
        char[] theirs = ((String) other).value;
        if (ours.length != theirs.length) return false;
        if (ours.length > SHORT) return Vm.sameChars(ours, theirs);
        for (int i = 0; i < ours.length; i++) {
            if (ours[i] != theirs[i]) return false;
        }
        return true;
    }

    public int hashCode() {
        int h = hash;
        if (h == 0) {
            for (char c : value) h = h * 31 + c;
            hash = h;
        }
        return h;
    }

    public String toString() {
        return this;
    }

    public String substring(int begin) {
        return substring(begin, value.length);
    }

    public String substring(int begin, int end) {
        if (begin < 0 || begin > end || end > value.length) {
            throw new StringIndexOutOfBoundsException("begin " + begin + ", end " + end + ", length " + length());
        }
        if (end - begin == value.length) return this;
        return begin == end ? "" : copyOf(value, begin, end - begin);
    }

    public static String valueOf(Object object) {
        return object == null ? "null" : object.toString();
    }

    public static String valueOf(boolean b) {
        return b ? "true" : "false";
    }

    public static String valueOf(char c) {
        return new String(new char[] {c});
    }

    public static String valueOf(int n) {
        return valueOf((long) n);
    }

    public static String valueOf(long n) {
        char[] chars = new char[Long.width(n)];
        Long.write(n, chars, chars.length);
        return new String(chars);
    }

    public static String valueOf(double d) {
        return Vm.formatDouble(d);
    }
}

public final class StringBuilder {
    private char[] chars = new char[32];
    private int count;

    public StringBuilder() {}

    public StringBuilder(String text) {
        append(text.toString());
    }

    // Makes room for `extra` more characters, and returns where they start.
    private int makeRoom(int extra) {
        int start = count;
        if (extra > chars.length - start) grow(start + extra);
        return start;
    }

    private void grow(int needed) {
        if (needed < 0) throw new OutOfMemoryError("string too long");
        char[] larger = new char[Math.max(needed, chars.length * 2)];
        System.arraycopy(chars, 0, larger, 0, count);
        chars = larger;
    }

    public StringBuilder append(String text) {
        char[] added = (text == null ? "null" : text).value;
        int start = makeRoom(added.length);
        String.copy(added, 0, chars, start, added.length);
        count = start + added.length;
        return this;
    }

    public StringBuilder append(Object object) {
        return append(String.valueOf(object));
    }

    public StringBuilder append(boolean b) {
        return append(String.valueOf(b));
    }

    public StringBuilder append(char c) {
        int at = makeRoom(1);
        chars[at] = c;
        count = at + 1;
        return this;
    }

    public StringBuilder append(int n) {
        return append((long) n);
    }

    public StringBuilder append(long n) {
        int width = Long.width(n);
        int end = makeRoom(width) + width;
        Long.write(n, chars, end);
        count = end;
        return this;
    }

    public StringBuilder append(double d) {
        return append(Vm.formatDouble(d));
    }

    public int length() {
        return count;
    }

    public String toString() {
        return String.copyOf(chars, 0, count);
    }
}
