public class Throwable {
    // The runtime makes exceptions too, and finds `message` and `trace` by name.
    private final String message;
    final long[] trace;
    Throwable cause;

    public Throwable() {
        this(null);
    }

    public Throwable(String message) {
        this.message = message;
        trace = Vm.captureTrace(this);
    }

    public String getMessage() {
        return message;
    }

    public String toString() {
        String text = getMessage();
        return text == null ? Vm.className(this) : Vm.className(this) + ": " + text;
    }
}

public class Exception extends Throwable {
    public Exception() {}
    public Exception(String message) { super(message); }
}

public class Error extends Throwable {
    public Error() {}
    public Error(String message) { super(message); }
}

public class RuntimeException extends Exception {
    public RuntimeException() {}
    public RuntimeException(String message) { super(message); }
}

public class InterruptedException extends Exception {
    public InterruptedException() {}
    public InterruptedException(String message) { super(message); }
}

public class ArithmeticException extends RuntimeException {
    public ArithmeticException() {}
    public ArithmeticException(String message) { super(message); }
}

public class NullPointerException extends RuntimeException {
    public NullPointerException() {}
    public NullPointerException(String message) { super(message); }
}

public class ArrayIndexOutOfBoundsException extends RuntimeException {
    public ArrayIndexOutOfBoundsException() {}
    public ArrayIndexOutOfBoundsException(String message) { super(message); }
}

public class StringIndexOutOfBoundsException extends RuntimeException {
    public StringIndexOutOfBoundsException() {}
    public StringIndexOutOfBoundsException(String message) { super(message); }
}

public class ArrayStoreException extends RuntimeException {
    public ArrayStoreException() {}
    public ArrayStoreException(String message) { super(message); }
}

public class NegativeArraySizeException extends RuntimeException {
    public NegativeArraySizeException() {}
    public NegativeArraySizeException(String message) { super(message); }
}

public class ClassCastException extends RuntimeException {
    public ClassCastException() {}
    public ClassCastException(String message) { super(message); }
}

public class IllegalArgumentException extends RuntimeException {
    public IllegalArgumentException() {}
    public IllegalArgumentException(String message) { super(message); }
}

public class IllegalStateException extends RuntimeException {
    public IllegalStateException() {}
    public IllegalStateException(String message) { super(message); }
}

public class IllegalMonitorStateException extends RuntimeException {
    public IllegalMonitorStateException() {}
    public IllegalMonitorStateException(String message) { super(message); }
}

public class IllegalThreadStateException extends IllegalArgumentException {
    public IllegalThreadStateException() {}
    public IllegalThreadStateException(String message) { super(message); }
}

public class NumberFormatException extends IllegalArgumentException {
    public NumberFormatException() {}
    public NumberFormatException(String message) { super(message); }
}

public class ExceptionInInitializerError extends Error {
    public ExceptionInInitializerError() {}
    public ExceptionInInitializerError(String message) { super(message); }
}

public class NoClassDefFoundError extends Error {
    public NoClassDefFoundError() {}
    public NoClassDefFoundError(String message) { super(message); }
}

public class AbstractMethodError extends Error {
    public AbstractMethodError() {}
    public AbstractMethodError(String message) { super(message); }
}

public class StackOverflowError extends Error {
    public StackOverflowError() {}
    public StackOverflowError(String message) { super(message); }
}

public class OutOfMemoryError extends Error {
    public OutOfMemoryError() {}
    public OutOfMemoryError(String message) { super(message); }
}
