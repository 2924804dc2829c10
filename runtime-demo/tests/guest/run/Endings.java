// The first argument picks a way for the program to end.
public class Endings extends Thread {
    static final Object never = new Object();
    static Thread main;
    final String role;

    Endings(String role) { this.role = role; }

    public void run() {
        try {
            if (role.equals("spin")) for (;;) {}
            if (role.equals("sleep")) Thread.sleep(Long.MAX_VALUE);
            if (role.equals("wait")) synchronized (never) { for (;;) never.wait(); }
            if (role.equals("exit")) System.exit(7);
            main.join();
            System.out.println("after main");
        } catch (InterruptedException e) {
            throw new Error();
        }
    }

    static void startBusyThreads(boolean daemon) {
        for (String role : new String[] {"spin", "sleep", "wait"}) {
            Thread thread = new Endings(role);
            thread.setDaemon(daemon);
            thread.start();
        }
        Thread.startVirtualThread(new Endings("wait"));
        Thread.startVirtualThread(new Endings("sleep"));
    }

    public static void main(String[] args) throws InterruptedException {
        main = Thread.currentThread();
        String how = args[0];
        if (how.equals("daemons")) {
            startBusyThreads(true);
        } else if (how.equals("outlived") || how.equals("throws")) {
            new Endings("outlive").start();
            if (how.equals("throws")) throw new Error();
        } else if (how.equals("virtual")) {
            startBusyThreads(false);
            Thread.startVirtualThread(new Endings("exit"));
        } else {
            startBusyThreads(false);
            try {
                System.exit(Integer.parseInt(how));
            } finally {
                System.out.println("finally");
            }
        }
    }
}
