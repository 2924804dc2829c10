public class Exits {
    static int[] make(int n) {
        if (n % 3 == 2) throw new IllegalStateException("no " + n); // throw
        return new int[] {n, n}; // made
    }

    static int[] relay(int n) {
        try {
            return make(n); // relay
        } finally {
            System.out.print("");
        }
    }

    static int twice(int n) {
        return n + n;
    }

    static long sum(int n) {
        long sum = 0; // sum
        for (int i = 0; i < n; i++) sum += i;
        return sum;
    }

    public static void main(String[] args) {
        long total = 0;
        for (int i = 0; i < 4; i++) {
            try {
                total += relay(i)[1];
            } catch (IllegalStateException e) {
                total += e.getMessage().length(); // caught
            }
        }
        for (int round = 0; round < 3; round++) {
            total += sum(200000); // round
            for (int i = 0; i < 3000; i++) total += twice(i);
        }
        System.out.println(total);
    }
}
