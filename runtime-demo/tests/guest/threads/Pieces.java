// Work on long arrays, which the runtime does in pieces, while another thread moves them.
public class Pieces extends Thread {
    static final int LENGTH = 300_001;
    static volatile boolean done;

    public void run() {
        try {
            while (!done) {
                System.gc();
                Thread.sleep(1);
            }
        } catch (InterruptedException e) {}
    }

    static int probe(int[] numbers) {
        int sum = 0;
        for (int i = 0; i < LENGTH; i += 4096) sum = sum * 31 + numbers[i] + 7 * numbers[i + 1];
        return sum + numbers[LENGTH - 1];
    }

    public static void main(String[] args) throws InterruptedException {
        Pieces collector = new Pieces();
        collector.start();
        int[] numbers = new int[LENGTH];
        for (int i = 0; i < LENGTH; i += 64) for (int j = i; j < i + 4 && j < LENGTH; j++) numbers[j] = j + 1;
        String text = "0123456789";
        for (int i = 0; i < 15; i++) text += text;

        for (int round = 0; round < 6; round++) {
            System.arraycopy(numbers, 0, numbers, 2, LENGTH - 2);
            int up = probe(numbers);
            System.arraycopy(numbers, 2, numbers, 0, LENGTH - 2);
            System.out.print(up + " " + probe(numbers) + " " + probe(new int[LENGTH]));

            Object[] mixed = new Object[LENGTH / 3];
            String[] strings = new String[mixed.length];
            mixed[5] = mixed[70_000] = mixed[90_000] = "kept" + round;
            mixed[80_000] = numbers;
            try {
                System.arraycopy(mixed, 0, strings, 0, mixed.length);
            } catch (ArrayStoreException e) {
                System.out.print(" " + strings[5] + " " + strings[70_000] + " " + strings[90_000]);
            }
            System.out.println(" " + (text + "a").equals(text + "a") + " " + (text + "a").equals(text + "b"));
        }
        done = true;
        collector.join();
    }
}
