// The fault comes once the callees are hot and inlined.
public class Uncaught {
    interface Divider { int divide(int a, int b); }

    static class Exact implements Divider {
        public int divide(int a, int b) {
            return a / b;
        }
    }

    static int middle(Divider divider, int b) {
        return divider.divide(1000, b) + 1;
    }

    public static void main(String[] args) {
        Divider divider = new Exact();
        int sum = 0;
        try {
            for (int i = 200000; ; i--) {
                sum += middle(divider, i);
            }
        } finally {
            System.out.println(sum);
        }
    }
}
