// Runs a generated program. With "virtual" it is on a virtual thread, so each yield unmounts it.
// With "crowded", other threads force collections at its polls and take turns on its carrier.
public class Launcher extends Thread {
    static volatile boolean done;

    public void run() {
        for (int i = 0; !done; i++) {
            if (Probe.triangle(i % 9) != i % 9 * (i % 9 + 1) / 2) throw new Error("wrong sum");
            if (i % 4 == 0) System.gc();
            try {
                Thread.sleep(1);
            } catch (InterruptedException e) {
                throw new Error();
            }
        }
    }

    public static void main(String[] args) throws InterruptedException {
        boolean virtual = false;
        for (String argument : args) {
            virtual |= argument.equals("virtual");
            if (argument.equals("crowded")) {
                new Launcher().start();
                Thread.startVirtualThread(new Launcher());
            }
        }
        if (virtual) Thread.startVirtualThread(new Generated()).join();
        else new Generated().run();
        done = true;
    }
}
