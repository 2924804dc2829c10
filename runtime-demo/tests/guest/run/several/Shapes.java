package shop.parts;

interface Shape {
    int area();

    default String describe() { return "area " + area(); }
}

class Square implements Shape {
    final int side;

    Square(int side) {
        if (side < 0) throw new IllegalArgumentException("side " + side);
        this.side = side;
    }

    public int area() { return side * side; }

    public static void main(String[] args) { System.out.println("the other main"); }
}
