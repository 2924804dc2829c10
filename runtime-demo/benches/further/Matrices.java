// Arrays of arrays of doubles: products, and determinants by elimination.
// The optional argument is the number of rounds.
public class Matrices {
    static final int N = 100;

    public static void main(String[] args) {
        int scale = args.length > 0 ? Integer.parseInt(args[0]) : 250;
        long checksum = 0;
        for (int round = 0; round < scale; round++) {
            double[][] a = new double[N][N];
            for (int i = 0; i < N; i++) {
                for (int j = 0; j < N; j++) {
                    a[i][j] = (i == j ? 1 : 0) + (i * 7 + j * 13 + round) % 17 / 2000.0;
                }
            }
            checksum = checksum * 31 + (long) (determinant(multiply(a, transpose(a))) * 1e9);
        }
        System.out.println("checksum " + checksum);
    }

    static double[][] transpose(double[][] a) {
        double[][] turned = new double[a[0].length][a.length];
        for (int i = 0; i < a.length; i++) {
            for (int j = 0; j < turned.length; j++) {
                turned[j][i] = a[i][j];
            }
        }
        return turned;
    }

    static double[][] multiply(double[][] a, double[][] b) {
        double[][] product = new double[a.length][b[0].length];
        for (int i = 0; i < a.length; i++) {
            for (int j = 0; j < b[0].length; j++) {
                double sum = 0;
                for (int k = 0; k < b.length; k++) {
                    sum += a[i][k] * b[k][j];
                }
                product[i][j] = sum;
            }
        }
        return product;
    }

    static double determinant(double[][] a) {
        double result = 1;
        for (int k = 0; k < a.length; k++) {
            int pivot = k;
            for (int i = k + 1; i < a.length; i++) {
                if (Math.abs(a[i][k]) > Math.abs(a[pivot][k])) {
                    pivot = i;
                }
            }
            double[] row = a[pivot];
            a[pivot] = a[k];
            a[k] = row;
            result *= pivot == k ? row[k] : -row[k];
            for (int i = k + 1; i < a.length; i++) {
                double factor = a[i][k] / row[k];
                for (int j = k; j < row.length; j++) {
                    a[i][j] -= factor * row[j];
                }
            }
        }
        return result;
    }
}
