// Added to every program, for the debugger to evaluate. It allocates, throws and fills dispatch
// slots, and touches nothing that the program can see.
class Probe {
    interface Term { int value(); }

    static class Zero implements Term {
        public int value() { return 0; }
    }

    static class Sum implements Term {
        final Term rest;
        final int[] last;

        Sum(Term rest, int last) {
            this.rest = rest;
            this.last = new int[] {last};
        }

        public synchronized int value() { return rest.value() + last[0]; }
    }

    static int triangle(int n) {
        Term term = new Zero();
        for (int i = 1; i <= n; i++) term = new Sum(term, i);
        try {
            return term.value() + 0 / (n & 3);
        } catch (ArithmeticException e) {
            return term.value();
        }
    }
}
