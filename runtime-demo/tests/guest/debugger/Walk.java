public class Walk implements Runnable {
    static int count;

    interface Shape {
        int area();
    }

    static class Square implements Shape {
        int side;

        Square(int side) {
            this.side = side;
        }

        public int area() {
            mark();
            return side * side;
        }

        public String toString() {
            return "square " + area();
        }
    }

    // Too long to be inlined, so a breakpoint here leaves its callers compiled.
    static void mark() {
        for (int i = count; i < -1; i++) {
            System.out.print("" + i + i + i + i + i + i + i + i + i + i + i + i + i + i + i + i);
            System.out.print("" + i + i + i + i + i + i + i + i + i + i + i + i + i + i + i + i);
        }
    } // mark

    static int fib(int n) {
        if (n < 2) {
            mark();
            return n;
        }
        int a = fib(n - 1);
        return a + fib(n - 2);
    }

    static int risky(int n) {
        try {
            if (n % 3 == 0) {
                mark();
                throw new IllegalArgumentException("three");
            }
            return n == 1 ? 10 / (n - 1) : risky(n - 1);
        } finally {
            count++;
        }
    }

    static int nap(int n) {
        int sum = 0;
        for (int i = 0; i < n; i++) {
            Thread.yield();
            sum += new Square(i).area();
        }
        try {
            Thread.sleep(1);
        } catch (InterruptedException e) {
            return -1;
        }
        return sum;
    }

    static int busy(int n) {
        int sum = 0;
        for (int i = 0; i < n; i++) {
            sum += i;
        }
        return sum;
    }

    static synchronized void round(int n) {
        Shape shape = new Square(n);
        count += fib(n % 4 + 1) + shape.area();
        try {
            count += risky(n % 6);
        } catch (RuntimeException e) {
            count += ("" + shape).length();
        }
        count += nap(2);
        count += busy(600);
    }

    public void run() {
        int n = 0;
        while (n < 40) {
            round(n++);
        }
        n = 0; // warm
        while (true) {
            round(n);
            n++;
        }
    }

    public static void main(String[] args) throws InterruptedException {
        if (args.length == 0) {
            new Walk().run();
        }
        Thread.startVirtualThread(new Walk()).join();
    }
}
