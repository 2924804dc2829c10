public class Object {
    public Object() {}

    public boolean equals(Object other) {
        return this == other;
    }

    public int hashCode() {
        return Vm.identityHash(this);
    }

    public String toString() {
        int hash = hashCode();
        char[] digits = new char[8];
        int first = 8;
        do {
            digits[--first] = "0123456789abcdef".charAt(hash & 15);
            hash >>>= 4;
        } while (hash != 0);
        return Vm.className(this) + "@" + String.copyOf(digits, first, 8 - first);
    }

    public final void wait() throws InterruptedException {
        Vm.beginWait(this);
        Vm.endWait(this);
    }

    public final void notify() {
        Vm.wake(this, false);
    }

    public final void notifyAll() {
        Vm.wake(this, true);
    }
}
