public interface Runnable {
    public void run();
}

public class Thread implements Runnable {
    // The runtime makes the main thread's object, and finds `name`, `started` and `alive` by name.
    volatile String name;
    boolean started;
    boolean alive;
    private boolean daemon;
    private boolean virtual;
    private Runnable task;

    public Thread() {
        this(null);
    }

    public Thread(Runnable task) {
        this(task, "Thread-" + Vm.nextThreadNumber(), currentThread().daemon);
    }

    private Thread(Runnable task, String name, boolean daemon) {
        this.task = task;
        this.name = name;
        this.daemon = daemon;
    }

    public static native Thread currentThread();

    public static Thread startVirtualThread(Runnable task) {
        if (task == null) throw new NullPointerException();
        Thread thread = new Thread(task, "", true);
        thread.virtual = true;
        thread.start();
        return thread;
    }

    public static void sleep(long millis) throws InterruptedException {
        sleep(millis, 0);
    }

    public static void sleep(long millis, int nanos) throws InterruptedException {
        if (millis < 0) throw new IllegalArgumentException("timeout value is negative");
        if (nanos < 0 || nanos > 999999) throw new IllegalArgumentException("nanosecond timeout value out of range");
        if (millis == 0) Vm.giveWay();
        // A century is as good as longer, and does not overflow.
        Vm.sleepUntil(System.nanoTime() + Math.min(millis, 3_000_000_000_000L) * 1_000_000 + nanos);
    }

    public static void yield() {
        Vm.giveWay();
    }

    public void run() {
        if (task != null && (!virtual || currentThread() == this)) task.run();
    }

    public void start() {
        synchronized (this) {
            if (started) throw new IllegalThreadStateException();
            Vm.startThread(this, virtual, daemon);
            started = alive = true;
        }
    }

    public final void join() throws InterruptedException {
        synchronized (this) {
            while (alive) wait();
        }
    }

    public final String getName() {
        return name;
    }

    public final void setName(String name) {
        if (name == null) throw new NullPointerException("name cannot be null");
        this.name = name;
    }

    public final void setDaemon(boolean on) {
        if (virtual && !on) throw new IllegalArgumentException("'false' not legal for virtual threads");
        synchronized (this) {
            if (alive) throw new IllegalThreadStateException();
            daemon = on;
        }
    }
}
