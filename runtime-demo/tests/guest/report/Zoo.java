// The program of the fixtures, which are tied to its methods' tokens and to its lines.
// Its first argument picks the animal, and its second is the number of turns.
public class Zoo {
    interface Animal {
        int legs();

        default int eyes() { return 2; }
    }

    static class Cat implements Animal { public int legs() { return 4; } }

    static class Hen implements Animal { public int legs() { return 2; } }

    static int count(Animal animal) {
        return animal.legs();
    }

    static int total(Animal[] animals, int turns) {
        int total = 0;
        for (int turn = 0; turn < turns; turn++) {
            total += count(animals[turn % animals.length]);
        }
        return total;
    }

    static int greet() {
        Animal cat = new Cat();
        int legs = cat.legs();
        return legs + cat.eyes();
    }

    public static void main(String[] args) {
        Animal first = args[0].equals("cat") ? new Cat() : args[0].equals("hen") ? new Hen() : null;
        Animal[] animals = {first, first, first, first, new Hen()};
        System.out.println(greet() + total(animals, Integer.parseInt(args[1])));
    }
}
