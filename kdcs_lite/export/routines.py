"""The few primitives that are more than a nest of loops, in C. NAME is set by the program."""

HADAMARD = """
/* The Walsh-Hadamard transform of each row, in place. */
static void NAME(real *x, long rows, long n)
{
    for (long half = 1; half < n; half *= 2)
        for (long start = 0; start < rows * n; start += 2 * half)
            for (long i = start; i < start + half; i++) {
                real a = x[i], b = x[i + half];
                x[i] = a + b;
                x[i + half] = a - b;
            }
}
"""

# One row of a 3x3 convolution. WEIGHT is the weights' type.
CONVOLUTION = """
/* Row y of a 3x3 convolution with zero padding. The input holds `kept` rows, in a ring. */
static void NAME(real *restrict out, const real *in, long kept, long y, long height, long width,
                 long inputs, long outputs, const WEIGHT *w, const real *scale, const real *bias,
                 int relu)
{
    for (long x = 0; x < width; x++, out += outputs) {
        for (long o = 0; o < outputs; o++)
            out[o] = bias[o];
        for (long tap = 0; tap < 9; tap++) {
            long row = y + tap / 3 - 1, column = x + tap % 3 - 1;
            if (row < 0 || row >= height || column < 0 || column >= width)
                continue;
            const real *pixel = in + (row % kept * width + column) * inputs;
            for (long i = 0, k = tap * inputs; i < inputs; i++, k++) {
                real a = scale ? scale[k] * pixel[i] : pixel[i];
                if (a != 0)
                    for (long o = 0; o < outputs; o++)
                        out[o] += a * w[k * outputs + o];
            }
        }
        for (long o = 0; relu && o < outputs; o++)
            out[o] = out[o] < 0 ? 0 : out[o];
    }
}
"""

SOLVE = """
/* For S = (G + diag(d))^-1: S r in out[0..n), and S's diagonal in out[n..2n). L is work space. */
static void NAME(real *out, real *L, const real *G, const real *d, const real *r, long n)
{
    for (long i = 0; i < n; i++) /* Cholesky's factor */
        for (long j = 0; j <= i; j++) {
            real sum = G[i * n + j] + (i == j ? d[i] : 0);
            for (long k = 0; k < j; k++)
                sum -= L[i * n + k] * L[j * n + k];
            L[i * n + j] = i == j ? (real)sqrt((double)sum) : sum / L[j * n + j];
        }
    for (long i = 0; i < 2 * n; i++)
        out[i] = 0;
    for (long i = 0; i < n; i++) { /* L becomes its inverse U, and S = U' U. */
        real z = 0;
        for (long j = 0; j <= i; j++) {
            real sum = i == j;
            for (long k = j; k < i; k++)
                sum -= L[i * n + k] * L[k * n + j];
            L[i * n + j] = sum / L[i * n + i];
            z += L[i * n + j] * r[j];
        }
        for (long j = 0; j <= i; j++) {
            out[j] += L[i * n + j] * z;
            out[n + j] += L[i * n + j] * L[i * n + j];
        }
    }
}
"""

# INDEX is the type of the places.
GATHER = """
/* out[row][i] = x[row][places[i]] */
static void NAME(real *out, const real *x, const INDEX *places, long rows, long count, long n)
{
    for (long row = 0; row < rows; row++)
        for (long i = 0; i < count; i++)
            out[row * count + i] = x[row * n + places[i]];
}
"""

SCATTER = """
/* x[row][places[i]] += values[row][i] */
static void NAME(real *x, const real *values, const INDEX *places, long rows, long count, long n)
{
    for (long row = 0; row < rows; row++)
        for (long i = 0; i < count; i++)
            x[row * n + places[i]] += values[row * count + i];
}
"""
