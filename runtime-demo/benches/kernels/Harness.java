// Runs a kernel's rounds for some milliseconds. Prints the first one's result, and on standard error
// the median nanoseconds of those in the second half of the time.
abstract class Harness {
    abstract long round(String kernel);

    void measure(String[] args) {
        long[] times = new long[100_000];
        long budget = Integer.parseInt(args[1]) * 1_000_000L, start = System.nanoTime();
        System.out.println(round(args[0]));
        int count = 0;
        do {
            long began = System.nanoTime();
            round(args[0]);
            long took = System.nanoTime() - began;
            if (began - start < budget / 2) count = 0;
            int at = count++;
            for (; at > 0 && times[at - 1] > took; at--) times[at] = times[at - 1];
            times[at] = took;
        } while (System.nanoTime() - start < budget && count < times.length);
        System.err.println(times[count / 2]);
    }
}
