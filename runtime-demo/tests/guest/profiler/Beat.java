// Spends half of each beat in one method and half in another. A beat is 1/1234 of a second.
public class Beat {
    static final long LENGTH = 810_372;

    public static void main(String[] args) {
        System.out.println("under way");
        while (true) {
            first();
            second();
        }
    }

    static void first() {
        while (System.nanoTime() % LENGTH < LENGTH / 2) {}
    }

    static void second() {
        while (System.nanoTime() % LENGTH >= LENGTH / 2) {}
    }
}
