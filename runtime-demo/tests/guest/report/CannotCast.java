public class CannotCast {
    interface Shape { int area(); }

    static class Rock {}

    public static void main(String[] args) {
        Object rock = new Rock();
        ((Shape) rock).area(); // => the class cannot be cast to the interface
    }
}
