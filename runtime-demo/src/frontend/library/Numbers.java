public final class Integer {
    public static final int MAX_VALUE = 0x7fffffff;
    public static final int MIN_VALUE = 0x80000000;

    private Integer() {}

    public static int parseInt(String text) {
        return parseInt(text, 10);
    }

    public static int parseInt(String text, int radix) {
        if (text == null) throw new NumberFormatException("Cannot parse null string: null");
        if (radix < 2 || radix > 36) throw new NumberFormatException("radix " + radix + " out of range");
        int length = text.length();
        char sign = length > 1 ? text.charAt(0) : '0';
        long limit = sign == '-' ? -(long) MIN_VALUE : MAX_VALUE;
        long value = 0;
        if (length == 0) throw malformed(text, radix);
        for (int i = sign == '-' || sign == '+' ? 1 : 0; i < length; i++) {
            int digit = digit(text.charAt(i));
            value = value * radix + digit;
            if (digit < 0 || digit >= radix || value > limit) throw malformed(text, radix);
        }
        return (int) (sign == '-' ? -value : value);
    }

    private static int digit(char c) {
        if (c >= '0' && c <= '9') return c - '0';
        if (c >= 'a' && c <= 'z') return c - 'a' + 10;
        if (c >= 'A' && c <= 'Z') return c - 'A' + 10;
        return Vm.digit(c);
    }

    private static NumberFormatException malformed(String text, int radix) {
        String under = radix == 10 ? "" : " under radix " + radix;
        return new NumberFormatException("For input string: \"" + text + "\"" + under);
    }
}

public final class Long {
    public static final long MAX_VALUE = 0x7fffffffffffffffL;
    public static final long MIN_VALUE = 0x8000000000000000L;

    private Long() {}

    // How many characters `n` takes in decimal.
    static int width(long n) {
        long negative = n < 0 ? n : -n;
        int digits = 1;
        for (long bound = -10; digits < 19 && negative <= bound; bound *= 10) digits++;
        return n < 0 ? digits + 1 : digits;
    }

    // Writes `n` in decimal, so that it ends just before `end`. Returns where it starts.
    static int write(long n, char[] chars, int end) {
        long rest = n < 0 ? n : -n;
        do {
            long tens = rest / 10;
            chars[--end] = (char) ('0' + tens * 10 - rest);
            rest = tens;
        } while (rest != 0);
        if (n < 0) chars[--end] = '-';
        return end;
    }
}

public final class Math {
    public static final double PI = 3.141592653589793;

    private Math() {}

    public static native double sqrt(double a);

    public static native double floor(double a);

    public static native double sin(double a);

    public static native double cos(double a);

    public static native double pow(double a, double b);

    public static int abs(int a) {
        int sign = a >> 31;
        return (a ^ sign) - sign;
    }

    public static long abs(long a) {
        long sign = a >> 63;
        return (a ^ sign) - sign;
    }

    public static double abs(double a) {
        return a > 0 ? a : 0 - a;
    }

    public static int min(int a, int b) {
        long difference = (long) a - b;
        return b + (int) (difference & difference >> 63);
    }

    public static int max(int a, int b) {
        long difference = (long) a - b;
        return a - (int) (difference & difference >> 63);
    }

    public static long min(long a, long b) {
        return a < b ? a : b;
    }

    public static long max(long a, long b) {
        return a > b ? a : b;
    }

    public static double min(double a, double b) {
        return -max(-a, -b);
    }

    public static double max(double a, double b) {
        if (a > b) return a;
        if (a < b) return b;
        // The sum is NaN if either is, and of two zeros it is the greater.
        return a == b && a != 0 ? a : a + b;
    }
}
