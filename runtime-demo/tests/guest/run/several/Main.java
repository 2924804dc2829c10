package shop;

import shop.parts.Square;

public class Main {
    public static void main(String[] args) {
        Shape shape = new Square(3);
        System.out.println(shape.describe());
        for (String argument : args) System.out.println("[" + argument + "]");
        new Square(-1);
    }
}
