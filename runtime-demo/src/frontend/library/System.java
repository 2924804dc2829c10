public final class System {
    public static final PrintStream out = new PrintStream(1);
    public static final PrintStream err = new PrintStream(2);

    private System() {}

    public static native long nanoTime();

    public static native long currentTimeMillis();

    public static native void arraycopy(Object from, int fromIndex, Object to, int toIndex, int count);

    public static native void gc();

    public static native void exit(int status);
}

// Programs cannot name this class, but they can call its public methods.
final class PrintStream {
    private final int stream;

    PrintStream(int stream) {
        this.stream = stream;
    }

    private void write(String text, boolean newline) {
        Vm.print(stream, text == null ? "null" : text, newline);
    }

    public void print(String text) { write(text, false); }
    public void print(Object value) { write(String.valueOf(value), false); }
    public void print(boolean value) { write(String.valueOf(value), false); }
    public void print(char value) { write(String.valueOf(value), false); }
    public void print(int value) { write(String.valueOf(value), false); }
    public void print(long value) { write(String.valueOf(value), false); }
    public void print(double value) { write(String.valueOf(value), false); }
    public void println(String text) { write(text, true); }
    public void println(Object value) { write(String.valueOf(value), true); }
    public void println(boolean value) { write(String.valueOf(value), true); }
    public void println(char value) { write(String.valueOf(value), true); }
    public void println(int value) { write(String.valueOf(value), true); }
    public void println(long value) { write(String.valueOf(value), true); }
    public void println(double value) { write(String.valueOf(value), true); }
    public void println() { write("", true); }
}
