// Calls that .NET would leave virtual, and others that the whole program decides.
public class Sound {
    interface Shape {
        default int corners() { return 4; }

        int area();
    }

    interface Named { int id(); }

    static class Base implements Named {
        Base self() { return this; }

        public int id() { return 1; }
    }

    static class Square extends Base implements Shape {
        Square self() { return this; }

        public int area() { return 9; }
    }

    static class Tile extends Square {
        public int area() { return 1; }
    }

    static int inherited(Shape it) { return it.corners(); } // => direct
    static int oneBody(Named it) { return it.id(); } // => direct
    static Base covariant(Base it) { return it.self(); } // => guarded
    static int lopsided(Shape it) { return it.area(); } // => guarded

    public static void main(String[] args) {
        Base square = new Square();
        square.self(); // => direct
        for (int turn = 0; turn < 100; turn++) {
            Square it = turn < 95 ? new Square() : new Tile();
            inherited(it);
            oneBody(it);
            covariant(it);
            lopsided(it);
        }
    }
}
