public class Evaluation {
    interface Shape {
        int area();
    }

    static class Square implements Shape {
        int side = 7;

        public int area() {
            return side * side;
        }
    }

    // The program never calls `area`, so the debugger's call is the first.
    static Shape shape = new Square();
    static long sink;

    static int fib(int n) {
        return n < 2 ? n : fib(n - 1) + fib(n - 2);
    }

    public static void main(String[] args) {
        while (true) {
            sink += fib(15);
        }
    }
}
