// Of each hundred calls, A gets the share that the method is named for. No other class gets 20.
public class Thresholds {
    interface Face { int id(); }

    static abstract class Base implements Face { abstract int tag(); }

    static class A extends Base { public int id() { return 0; } int tag() { return 0; } }
    static class B extends Base { public int id() { return 1; } int tag() { return 1; } }
    static class C extends B {}
    static class D extends B {}
    static class E extends B {}

    static Base pick(int turn, int share) {
        Base[] others = {new B(), new C(), new D(), new E()};
        return turn < share ? new A() : others[turn % 4];
    }

    static int virtual30(Base it) { return it.tag(); } // => guarded
    static int virtual29(Base it) { return it.tag(); } // => no class is likely enough
    static int interface25(Face it) { return it.id(); } // => guarded
    static int interface24(Face it) { return it.id(); } // => no class is likely enough

    static int unreached(Face it) {
        return it == null ? 0 : it.id(); // => the site has no profile
    }

    public static void main(String[] args) {
        for (int turn = 0; turn < 100; turn++) {
            virtual30(pick(turn, 30));
            virtual29(pick(turn, 29));
            interface25(pick(turn, 25));
            interface24(pick(turn, 24));
        }
        unreached(null);
    }
}
