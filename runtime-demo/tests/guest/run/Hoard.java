// Keeps all that it makes. With an argument, it then asks each for its hash, once it is old.
public class Hoard {
    public static void main(String[] args) {
        Object[] kept = new Object[args.length > 0 ? 800_000 : 10_000];
        for (int i = 0; i < kept.length; i++) kept[i] = args.length > 0 ? new Object() : new long[500];
        if (args.length == 0) return;
        System.gc();
        System.out.println("they fit");
        for (Object object : kept) object.hashCode();
        System.gc();
    }
}
