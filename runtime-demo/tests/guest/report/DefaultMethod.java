public class DefaultMethod {
    interface Shape {
        default int corners() { return 4; }
    }

    static class Square implements Shape {}

    static class Circle implements Shape {
        public int corners() { return 0; }
    }

    public static void main(String[] args) {
        Shape square = new Square();
        Shape circle = new Circle();
        square.corners(); // => the target is a default interface method
        circle.corners(); // => direct
    }
}
