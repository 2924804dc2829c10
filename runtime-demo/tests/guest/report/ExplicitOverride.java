public class ExplicitOverride {
    static class Animal {
        Animal child() { return new Animal(); }
    }

    static class Sheep extends Animal {
        Sheep child() { return new Sheep(); }
    }

    static void breed(Animal animal) {
        animal.child(); // => the method was installed by an explicit override
    }

    public static void main(String[] args) {
        Animal animal = new Sheep();
        animal.child(); // => the method was installed by an explicit override
        new Sheep().child(); // => direct
        breed(animal);
    }
}
