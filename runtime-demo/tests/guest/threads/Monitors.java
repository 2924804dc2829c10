// Platform and virtual threads contend for monitors, and park and throw while they hold them.
public class Monitors implements Runnable {
    static class Account {
        long balance = 1000;
        int[] history = new int[1];

        synchronized void add(long amount) {
            balance += amount;
            history = new int[] {history[0] + 1};
        }
    }

    static final Account[] accounts = {new Account(), new Account(), new Account()};
    static int refused;
    final int id;

    Monitors(int id) { this.id = id; }

    static synchronized void refuse() {
        refused++;
        throw new IllegalStateException();
    }

    void transfer(int from, int to, int turn) {
        synchronized (accounts[Math.min(from, to)]) {
            synchronized (accounts[Math.max(from, to)]) {
                accounts[from].add(-id - turn % 5);
                long seen = accounts[to].balance;
                if (turn % 64 == id) Thread.yield();
                accounts[to].balance = seen;
                accounts[to].add(id + turn % 5);
                if (turn % 50 == 0) refuse();
            }
        }
    }

    public void run() {
        for (int turn = 0; turn < 1000; turn++) {
            try {
                transfer((turn + id) % 3, turn * id % 3, turn);
            } catch (IllegalStateException e) {
                // The monitors are free again.
            }
        }
    }

    public static void main(String[] args) throws InterruptedException {
        Thread[] threads = new Thread[8];
        for (int i = 0; i < threads.length; i++) {
            if (i < 3) (threads[i] = new Thread(new Monitors(i))).start();
            else threads[i] = Thread.startVirtualThread(new Monitors(i));
        }
        for (Thread thread : threads) thread.join();
        for (Account account : accounts) System.out.println(account.balance + " " + account.history[0]);
        System.out.println(refused);
        try {
            accounts.notify();
        } catch (IllegalMonitorStateException e) {
            System.out.println("not the owner");
        }
    }
}
