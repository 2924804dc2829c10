// What the library and compiled code ask of the runtime. Programs cannot see this class.
final class Vm {
    // Writes to standard output (1) or standard error (2), as one piece.
    static native void print(int stream, String text, boolean newline);

    static native String formatDouble(double value);

    // Whether the characters of two strings, which never change, are the same.
    static native boolean sameChars(char[] a, char[] b);

    // The value of a decimal digit of any script, or -1.
    static native int digit(char c);

    // The name of an object's class, as Class.getName gives it.
    static native String className(Object object);

    static native int identityHash(Object object);

    // The current stack, less the constructors of `exception`.
    static native long[] captureTrace(Throwable exception);

    // One "\tat ..." line for each frame.
    static native String formatTrace(long[] trace);

    // Waits for any other thread that is initializing the class. True if this one must do it.
    static native boolean beginInitialization(int id);

    static native void endInitialization(int id, boolean succeeded);

    // Joins the monitor's wait set, and unlocks it.
    static native void beginWait(Object monitor);

    // Waits to be notified, and locks the monitor again.
    static native void endWait(Object monitor);

    static native void wake(Object monitor, boolean all);

    static native int nextThreadNumber();

    // Runs Vm.runThread(thread) on a new thread.
    static native void startThread(Thread thread, boolean virtual, boolean daemon);

    // Waits until System.nanoTime reaches the deadline.
    static native void sleepUntil(long deadline);

    static native void giveWay();

    // Makes the exit status 1.
    static native void mainFailed();

    // What a class's initializer throws, once it has been marked as failed.
    static Throwable initializationError(Throwable cause) {
        if (cause instanceof Error) return cause;
        Throwable error = new ExceptionInInitializerError();
        error.cause = cause;
        return error;
    }

    // For the lengths of `new T[a][b]`, which are all checked before anything is allocated.
    static void checkLength(int length) {
        if (length < 0) throw new NegativeArraySizeException(String.valueOf(length));
    }

    // The runtime makes this frame the bottom of every thread but the main one.
    static void runThread(Thread thread) {
        thread.run();
    }

    // The runtime calls this when a thread's bottom frame has gone, with what it threw or null.
    static void finishThread(Thread thread, Throwable uncaught, boolean main) {
        try {
            if (uncaught != null) {
                if (main) mainFailed();
                report(thread, uncaught);
            }
        } finally {
            synchronized (thread) {
                thread.alive = false;
                wake(thread, true);
            }
        }
    }

    private static void report(Thread thread, Throwable uncaught) {
        StringBuilder text = new StringBuilder("Exception in thread \"");
        text.append(thread.name).append("\" ");
        for (Throwable t = uncaught; t != null; t = t.cause) {
            if (t != uncaught) text.append("Caused by: ");
            text.append(t).append('\n');
            if (t.trace != null) text.append(formatTrace(t.trace));
        }
        print(2, text.toString(), false);
    }
}
