"""The operations that are more than a nest of loops, in C.

Each $name is replaced by a number or a type, so compilers know every loop's length. They then keep
an UNROLL loop's sums in registers, and take loops in vectors where the processor has them.
"""

HADAMARD = """
/* The Walsh-Hadamard transform of each row, in place. */
static void NAME(real *x)
{
    for (long half = 1; half < $n; half *= 2)
        for (long start = 0; start < $rows * $n; start += 2 * half)
            for (long i = start; i < start + half; i++) {
                real a = x[i], b = x[i + half];
                x[i] = a + b;
                x[i + half] = a - b;
            }
}
"""

# For w (k, n). Vectors take the first n16 columns, and each pass takes four of the first k4 rows.
TIMES_MATRIX = """
/* out += x w, row by row */
static void NAME(real *restrict out, const real *restrict x, const $weight *restrict w)
{
    for (long row = 0; row < $rows; row++, out += $n, x += $k) {
        for (long i = 0; i < $k4; i += 4)
            for (long j = 0; j < $n16; j++) {
                real sum = out[j];
                UNROLL for (long d = 0; d < 4; d++)
                    sum = MULTIPLY_ADD(x[i + d], (real)w[(i + d) * $n + j], sum);
                out[j] = sum;
            }
        for (long i = $k4; i < $k; i++)
            for (long j = 0; j < $n16; j++)
                out[j] = MULTIPLY_ADD(x[i], (real)w[i * $n + j], out[j]);
        for (long i = 0; i < $k; i++)
            for (long j = $n16; j < $n; j++)
                out[j] = MULTIPLY_ADD(x[i], (real)w[i * $n + j], out[j]);
    }
}
"""

# For w (n, k). A compiler may not reorder a sum, so the first k64 terms go into 16 separate ones.
TIMES_TRANSPOSE = """
/* out += x w', row by row */
static void NAME(real *restrict out, const real *restrict x, const $weight *restrict w)
{
    for (long row = 0; row < $rows; row++, out += $n, x += $k)
        for (long j = 0; j < $n; j++) {
            real sums[16] = {0};
            for (long start = 0; start < $k64; start += 64)
                for (long lane = 0; lane < 16; lane++) {
                    real sum = sums[lane];
                    const long i = start + lane;
                    UNROLL for (long d = 0; d < 64; d += 16)
                        sum = MULTIPLY_ADD(x[i + d], (real)w[j * $k + i + d], sum);
                    sums[lane] = sum;
                }
            for (long lane = 0; lane < ($k64 ? 16 : 0); lane++)
                out[j] += sums[lane];
            for (long i = $k64; i < $k; i++)
                out[j] = MULTIPLY_ADD(x[i], (real)w[j * $k + i], out[j]);
        }
}
"""

# A row of an image is (channels, pitch): a zero, the pixels, and room for a last tile of 8.
# The weights are (outputs, 3, inputs, 3). Whole numbers become floats in `room`, a tile at a time.
CONVOLUTION = """
/* Row y of a 3x3 convolution with zero padding. The input's last three rows lie in a ring. */
static void NAME(real *restrict out, const real *restrict ring, long y, const $weight *restrict w,
                 const real *restrict scales, const real *restrict bias, real *restrict room)
{
    for (long first = 0; first < $outputs; first += $tile, w += $tile * 9 * $inputs) {
        for (long o = 0; o < $tile; o++)
            for (long k = 0; k < 9 * $inputs; k++)
                room[o * 9 * $inputs + k] = scales[k] * (real)w[o * 9 * $inputs + k];
        for (long x = 0; x < $width; x += 8) {
            real sums[$tile][8];
            UNROLL for (long o = 0; o < $tile; o++)
                UNROLL for (long p = 0; p < 8; p++)
                    sums[o][p] = bias[first + o];
            for (long dy = y == 0; dy < 3 - (y == $height - 1); dy++) {
                const real *in = ring + (y + dy + 2) % 3 * $inputs * $pitch + x;
                const real *taps = room + dy * $inputs * 3;
                for (long i = 0; i < $inputs; i++, in += $pitch, taps += 3)
                    UNROLL for (long dx = 0; dx < 3; dx++)
                        UNROLL for (long o = 0; o < $tile; o++)
                            UNROLL for (long p = 0; p < 8; p++)
                                sums[o][p] = MULTIPLY_ADD(
                                    taps[o * 9 * $inputs + dx], in[p + dx], sums[o][p]);
            }
            UNROLL for (long o = 0; o < $tile; o++)
                UNROLL for (long p = 0; p < 8; p++)
                    out[(first + o) * $pitch + 1 + x + p] = sums[o][p];
        }
    }
    for (long o = 0; o < $outputs; o++)
        out[o * $pitch + 1 + $width] = 0;
    for (long i = 0; i < $relu * $outputs * $pitch; i++)
        out[i] = out[i] < 0 ? 0 : out[i];
}
"""

# Each layer trails the one before by a row, so it keeps only three rows of its output.
CONVOLUTION_STACK = """
static void NAME(real *out, const real *image, real *room, real *h0$parameters)
{
    for (long step = 0, y; step < $height + $depth; step++) {
        for (long x = 0; step < $height && x < $width; x++)
            for (long i = 0; i < $inputs; i++)
                h0[(step % 3 * $inputs + i) * $pitch + 1 + x] = *image++;$layers
        for (long x = 0; y >= 0 && x < $width; x++)
            for (long o = 0; o < $outputs; o++)
                *out++ = h$depth[o * $pitch + 1 + x];
    }
}
"""

# The largest term of each sum comes last, since EP subtracts d from the result's reciprocal.
SOLVE = """
/* For S = (G + diag(d))^-1: S r in out[0..n), and S's diagonal in out[n..2n). L and z are room. */
static void NAME(real *restrict out, real *restrict L, real *restrict z, const real *G,
                 const real *d, const real *r)
{
    const long n = $n;
    for (long i = 0; i < n; i++) /* G + diag(d) = L D L', with 1 / D on L's diagonal */
        for (long j = 0; j <= i; j++) {
            z[j] = G[i * n + j];
            for (long k = 0; k < j; k++)
                z[j] = MULTIPLY_ADD(-z[k], L[j * n + k], z[j]);
            L[i * n + j] = i == j ? 1 / (z[j] + d[i]) : z[j] * L[j * n + j];
        }
    for (long i = 0; i < n; i++) { /* L becomes its inverse U, and z = D^-1 U r */
        z[i] = 0;
        for (long j = 0; j < i; j++) {
            real sum = L[i * n + j];
            for (long k = j + 1; k < i; k++)
                sum = MULTIPLY_ADD(L[i * n + k], L[k * n + j], sum);
            L[i * n + j] = -sum;
            z[i] -= sum * r[j];
        }
        z[i] = (z[i] + r[i]) * L[i * n + i];
    }
    for (long j = 0; j < n; j++) { /* S = U' D^-1 U */
        real mean = 0, variance = 0;
        for (long i = j + 1; i < n; i++) {
            mean = MULTIPLY_ADD(L[i * n + j], z[i], mean);
            variance = MULTIPLY_ADD(L[i * n + j] * L[i * n + j], L[i * n + i], variance);
        }
        out[j] = mean + z[j];
        out[n + j] = variance + L[j * n + j];
    }
}
"""

GATHER = """
/* out[row][i] = x[row][places[i]] */
static void NAME(real *restrict out, const real *restrict x, const $index *places)
{
    for (long row = 0; row < $rows; row++)
        for (long i = 0; i < $count; i++)
            out[row * $count + i] = x[row * $n + places[i]];
}
"""

SCATTER = """
/* out[row][places[i]] += x[row][i] */
static void NAME(real *restrict out, const real *restrict x, const $index *places)
{
    for (long row = 0; row < $rows; row++)
        for (long i = 0; i < $count; i++)
            out[row * $n + places[i]] += x[row * $count + i];
}
"""
