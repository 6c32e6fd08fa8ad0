// Cooperative matrices of any shape, in plain GLSL, since lavapipe has only 8 x 8 x 8. An operand
// is a place in the panels. Each invocation of a subgroup has every LANES-th sum.
struct View { uint first, row, column; };
struct Total { SUM own[MOST_OWN]; };

#define gl_MatrixUseA View
#define gl_MatrixUseB View
#define gl_MatrixUseAccumulator Total
#define gl_CooperativeMatrixLayoutRowMajor true
#define gl_CooperativeMatrixLayoutColumnMajor false
#define coopMatLoad(matrix, from, at, stride, by_rows) load(matrix, at, stride, by_rows)
#define coopMatStore(matrix, to, at, stride, by_rows) store_in_##to(matrix, at, stride)
#define OWN(n) [[dont_unroll]] for (uint n = LANE, i = 0u; n < M * N; n += LANES, i++)

void load(out View view, uint at, uint stride, bool by_rows) { view = View(4u * at, by_rows ? 4u * stride : 1u, by_rows ? 1u : 4u * stride); }
void load(out Total total, uint at, uint stride, bool by_rows) { OWN(n) total.own[i] = sums[at + n / N * stride + n % N]; }
void store_in_sums(Total total, uint at, uint stride) { OWN(n) sums[at + n / N * stride + n % N] = total.own[i]; }
void clear(out Total total) { OWN(n) total.own[i] = SUM(0); }
void add(inout Total total, Total other) { OWN(n) total.own[i] += other.own[i]; }

void store_in_panels(Total total, uint at, uint stride)
{
#ifdef FLOATS
    OWN(n) panels[at + n / N * stride + n % N / 2u][n % 2u] = floatBitsToUint(total.own[i]);
#else
    OWN(n) panels[at + n / N * stride + n % N] = uint(total.own[i]);
#endif
}

SUM element(View view, uint row, uint column)
{
    const uint at = view.first + row * view.row + column * view.column;
#ifdef FLOATS
    return unpackHalf2x16(panels[at / 4u][at % 4u / 2u])[at % 2u];
#else
    return bitfieldExtract(SUM(panels[at / 4u]), int(at % 4u * 8u), 8);
#endif
}

Total coopMatMulAdd(View left, View right, Total total)
{
    OWN(n) ROLLED(k, K) total.own[i] += element(left, n / N, k) * element(right, k, n % N);
    return total;
}
