// Tests that skip only an addition, and tests that skip a little more.
public class ConditionalSums {
    static int modular(int x, int step, int modulus) {
        x += step;
        if (x >= modulus) x -= modulus;
        return x;
    }

    static long sums(int[] values, long limit) {
        int count = 0, either = 0, both = 0, doubled = 1, kept = 0, after = 0;
        long wide = Long.MAX_VALUE - 5, falling = 0;
        for (int i = 0; i < values.length; i++) {
            int value = values[i];
            if (value < 0) count++;
            if (wide > limit) wide += value;
            if (value > 3) falling -= value * 3;
            if (value == 1 || value > 6) either += i;
            if (value > 1 && value < 6) both += value & 3;
            if (value != 2) doubled += doubled + 1;
            if (value > 4) { kept = value + 1; after += kept; }
            if (value > 5) { after *= 3; after += 1; }
            if (value != 0) count += 100 / value;
        }
        return ((((count * 31L + either) * 31 + both) * 31 + doubled) * 31 + kept) * 31 + after + wide + falling;
    }

    public static void main(String[] args) {
        int[] values = new int[40];
        long hash = 0;
        for (int round = 0, x = 0; round < 300; round++) {
            x = modular(x, round % 11, 13);
            values[round % 40] = x - 3;
            hash = hash * 31 + sums(values, round % 2 == 0 ? 0 : Long.MIN_VALUE);
            if (round % 100 == 99) System.out.println(hash);
        }
    }
}
