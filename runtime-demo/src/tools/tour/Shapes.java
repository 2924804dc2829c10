// Every call in `main` is on an object whose class the JIT can see.
public class Shapes {
    public static void main(String[] args) {
        Shape square = new Square();
        int total = square.area() + square.corners();

        Animal sheep = new Sheep();
        total += sheep.legs() + sheep.offspring().hashCode();

        Shape plugin = new Plugin();
        total += plugin.area();
        try {
            total += plugin.perimeter();
        } catch (AbstractMethodError expected) {
        }

        Object notAShape = new Sheep();
        try {
            total += ((Shape) notAShape).area();
        } catch (ClassCastException expected) {
        }
        System.out.println(total + square.perimeter());
    }
}

interface Shape {
    int area();

    int perimeter();

    default int corners() { return 4; }
}

class Square implements Shape {
    public int area() { return 9; }

    public int perimeter() { return 12; }
}

class Animal {
    int legs() { return 2; }

    Animal offspring() { return new Animal(); }
}

class Sheep extends Animal {
    int legs() { return 4; }

    Sheep offspring() { return new Sheep(); }
}
