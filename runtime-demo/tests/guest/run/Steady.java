// Nothing here throws, so compiled code should never need the interpreter.
public class Steady {
    interface Shape {}

    static class Square implements Shape {}

    public static void main(String[] args) {
        Shape[] shapes = new Shape[4];
        Object[][] rows = new Object[2][];
        int[] digits = {0, 1, 2, 3, 4, 5, 6, 7};
        long sum = 0;
        for (int i = 1; i <= 100; i++) {
            shapes[i & 3] = new Square();
            rows[i & 1] = shapes;
            System.arraycopy(digits, 1, digits, 2, i % 6);
            synchronized (rows) {
                sum += digits[i & 7] + 1000 / i + ("n" + i).length() + (long) Math.pow(i, 2) % 7;
            }
            if (rows[i & 1] instanceof Shape[]) sum++;
            for (int j = 0; j < i; j++) sum += j;
        }
        System.out.println(sum);
    }
}
