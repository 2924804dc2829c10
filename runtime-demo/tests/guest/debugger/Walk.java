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
            return side * side; // area
        }

        public String toString() {
            return "square " + area();
        }
    }

    static int fib(int n) {
        if (n < 2) {
            return n; // base
        }
        int a = fib(n - 1);
        return a + fib(n - 2);
    }

    static int risky(int n) {
        try {
            if (n % 3 == 0) {
                throw new IllegalArgumentException("three"); // throw
            }
            return n == 1 ? 10 / (n - 1) : risky(n - 1);
        } finally {
            count++;
        }
    }

    static int nap(int n) {
        int sum = 0;
        for (int i = 0; i < n; i++) {
            Thread.yield(); // yield
            sum += new Square(i).area();
        }
        try {
            Thread.sleep(0, 1000);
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
