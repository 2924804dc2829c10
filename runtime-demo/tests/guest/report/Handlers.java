// At each direct call, the interpreter also sees a class that the compiled code never does.
public class Handlers {
    static class A { int id() { return 1; } }

    static class B extends A { int id() { return 2; } }

    static int afterOwnHandler(int divisor) {
        A it = new A();
        try {
            divisor = 1 / divisor;
        } catch (ArithmeticException error) {
            it = new B();
            error.getMessage(); // => the site is on a path that is left to the interpreter
        }
        return it.id(); // => direct
    }

    static A make(int divisor) {
        try {
            divisor = 1 / divisor;
            return new A();
        } catch (ArithmeticException error) {
            return new B();
        }
    }

    static int afterInlinedHandler(int divisor) {
        return make(divisor).id(); // => direct
    }

    static int shared(A it) {
        return it.id(); // => guarded
    }

    public static void main(String[] args) {
        afterOwnHandler(0);
        afterOwnHandler(1);
        afterInlinedHandler(0);
        afterInlinedHandler(1);
        shared(new A());
        shared(new B());
    }
}
