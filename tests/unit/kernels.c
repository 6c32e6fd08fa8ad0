/* Each kernel at each instruction set, on odd lengths and edge values. The reference is the
 * plainest set run one element at a time, so that it takes no vector path. */
#include <math.h>

#include "base/sizes.h"
#include "cpu/kernels.h"
#include "tensor/scalar.h"
#undef fail /* cmocka has its own */

#include "checks.h"

enum { MOST = 1131, GUARD = 0x5a };

static const int64_t lengths[] = {1, 3, 15, 17, 63, 130, MOST};
static const tnsr_dtype compute_types[] = {TNSR_I32, TNSR_I64, TNSR_U64, TNSR_F32, TNSR_F64};
static const struct kernels *plain, *tested;
static uint64_t operands[3][2 * MOST], got[2 * MOST + 8], want[2 * MOST + 8];

static void fill(tnsr_dtype dtype, void *data, int64_t count, bool with_edges)
{
    static const double edges[] = {0,       -0.0, 1,        -1,        0.5,   2.5,  31,
                                   64,      89,   -105,     65520,     1e-40, 1e20, 0x1p31,
                                   -0x1p63, 3e38, INFINITY, -INFINITY, NAN};
    const struct dtype_traits *traits = &dtype_table[dtype];
    for (int64_t i = 0; i < count; i++) {
        long double value = with_edges && random() % 3 == 0
                                ? edges[random() % COUNT_OF(edges)]
                                : (double)(random() % 2001 - 1000) / 128;
        if (dtype_is_integer(dtype))
            value = fminl(fmaxl(truncl(value), traits->min), traits->max);
        scalar_set(dtype, data, i, value);
    }
}

static void compare(const char *what, tnsr_dtype dtype, int64_t count, double ulps)
{
    for (int64_t i = 0; i < count; i++) {
        const long double a = scalar_get(dtype, got, i), b = scalar_get(dtype, want, i);
        long double allowed = 0;
        if (dtype == TNSR_F32)
            allowed = fabsl(b) * 0x1p-23L + 0x1p-149L;
        else if (dtype == TNSR_F64)
            allowed = fabsl(b) * 0x1p-52L + 0x1p-1074L;
        if (!(a == b || (isnan(a) && isnan(b)) || (isfinite(b) && fabsl(a - b) <= ulps * allowed)))
            fail_msg("%s %s to %s, element %ld of %ld: %Lg, but not %Lg", tested->name, what,
                     dtype_name(dtype), (long)i, (long)count, a, b);
    }
    assert_int_equal(((uint8_t *)got)[count * dtype_size(dtype)], GUARD);
}

static void check_map(enum op op, tnsr_dtype from, tnsr_dtype to)
{
    map_kernel *reference = kernels_find_map(plain, op, from, to),
               *kernel = kernels_find_map(tested, op, from, to);
    for (int n = 0; reference && n < COUNT_OF(lengths); n++) {
        const tnsr_dtype first = op == OP_WHERE ? TNSR_I32 : from;
        const int64_t count = lengths[n], size = op_is_check(op) ? 0 : dtype_size(from);
        bool passes = true;
        for (int i = 0; i < 3; i++)
            fill(dtype_part(i ? from : first), operands[i], 2 * count, true);
        memset(got, GUARD, sizeof got);
        for (int64_t i = 0; i < count; i++)
            passes &= reference((char *)want + i * dtype_size(to),
                                (char *)operands[0] + i * dtype_size(first),
                                (char *)operands[1] + i * size, (char *)operands[2] + i * size, 1);
        assert_int_equal(kernel(got, operands[0], operands[1], operands[2], count), passes);
        if (!op_is_check(op))
            compare(op_name(op), dtype_part(to), count * (dtype_is_complex(to) ? 2 : 1),
                    op >= OP_CONVERT ? 0 : 7);
    }
}

TEST(maps)
{
    for (int i = 0; i < COUNT_OF(compute_types); i++) {
        const tnsr_dtype compute_type = compute_types[i];
        tnsr_dtype pair = compute_type;
        if (dtype_is_float(compute_type))
            pair = compute_type == TNSR_F32 ? TNSR_C64 : TNSR_C128;
        for (enum op op = 0; op < OP_CONVERT; op++) {
            const tnsr_dtype to = op >= OP_EQUAL && op <= OP_LESS_EQUAL ? TNSR_I32 : compute_type;
            check_map(op, op == OP_REAL || op == OP_IMAG ? pair : compute_type,
                      op == OP_COMPLEX ? pair : to);
        }
    }
}

TEST(conversions)
{
    for (tnsr_dtype dtype = 0; dtype < TNSR_C64; dtype++) {
        for (int i = 0; i < COUNT_OF(compute_types); i++) {
            if (dtype != compute_types[i] && (dtype_compute_type(dtype) == dtype ||
                                              dtype_compute_type(dtype) == compute_types[i])) {
                check_map(OP_CONVERT, dtype, compute_types[i]);
                check_map(OP_CONVERT, compute_types[i], dtype);
            }
        }
    }
    check_map(OP_CONVERT_TO_ODD, TNSR_F64, TNSR_F32);
    check_map(OP_CONVERT_UP, TNSR_F64, TNSR_F32);
}

static void run_fold(const struct kernels *kernels, tnsr_dtype compute_type,
                     const struct fold *fold, int64_t inner, int64_t piece, void *out)
{
    const struct fold_kernel *kernel = kernels_find_fold(kernels, fold->op, compute_type);
    static uint64_t fold_state[1024];
    struct fold_call call = {fold,
                             {1, piece, inner, 1, 0, {piece}, {1}},
                             inner,
                             memset(fold_state, 0, sizeof fold_state),
                             out};
    if (kernel->start)
        kernel->start(&call);
    for (; call.extents.first < fold->length; call.extents.first += piece) {
        for (int i = 0; i < 2; i++)
            call.operands[i] =
                (char *)operands[i] + call.extents.first * inner * dtype_size(compute_type);
        call.out =
            (char *)out +
            (kernel->finish ? 0 : call.extents.first * inner * (compute_type == TNSR_F32 ? 4 : 8));
        kernel->add(&call);
    }
    if (kernel->finish)
        kernel->finish(&call);
}

static void compare_reports(enum fold_op op)
{
    const struct stats_report *a = (void *)got, *b = (void *)want;
    const struct diff_report *c = (void *)got, *d = (void *)want;
    if (op == FOLD_STATS)
        assert_true(a->nans == b->nans && a->zeros == b->zeros && a->infinities == b->infinities &&
                    a->max == b->max &&
                    fabs(a->finite.squares - b->finite.squares) <= 1e-9 * b->finite.squares);
    else
        assert_true(c->mismatches == d->mismatches && c->first.index == d->first.index &&
                    c->worst.index == d->worst.index && c->max_abs == d->max_abs &&
                    c->max_rel == d->max_rel && fabs(c->dot - d->dot) <= 1e-9 * fabs(d->dot));
}

static void check_fold(tnsr_dtype compute_type, enum fold_op op, int64_t length, int64_t inner,
                       bool with_edges)
{
    const bool is_top = op == FOLD_TOPK || op == FOLD_ARGTOPK,
               is_report = op == FOLD_STATS || op == FOLD_DIFF;
    int64_t width = is_top || op == FOLD_HISTOGRAM ? min64(length, 3) : 1;
    if (is_report)
        width = op == FOLD_STATS ? sizeof(struct stats_report) : sizeof(struct diff_report);
    const struct fold fold = {op, length, width, .low = -9, .high = 9, .atol = 6};
    const bool adds = op <= FOLD_STD || fold_table[op].scans,
               counts = op == FOLD_ARGMIN || op == FOLD_ARGMAX || op == FOLD_ARGTOPK ||
                        op == FOLD_HISTOGRAM;
    /* NumPy judges the folds that order or go by key, under each instruction set. */
    if (!kernels_find_fold(plain, op, compute_type)->add || length * inner > MOST ||
        (inner > 1 && (is_top || op >= FOLD_STATS)))
        return;
    for (int i = 0; i < 2; i++)
        fill(compute_type, operands[i], length * inner, with_edges && !adds);
    memset(got, GUARD, sizeof got);
    run_fold(plain, compute_type, &fold, inner, 1, want);
    run_fold(tested, compute_type, &fold, inner, length, got);
    if (is_report)
        compare_reports(op);
    else
        compare(fold_table[op].name,
                counts || (adds && dtype_is_integer(compute_type) && op != FOLD_SMALL_SUM)
                    ? TNSR_I64
                    : compute_type,
                inner * (fold_table[op].scans ? length : width), adds ? 64 : 0);
}

TEST(folds)
{
    for (int i = 0; i < COUNT_OF(compute_types); i++)
        for (enum fold_op op = 0; op < FOLD_COUNT; op++)
            for (int n = 0; n < 6 * COUNT_OF(lengths); n++)
                check_fold(compute_types[i], op, lengths[n / 6], (int[]){1, 3, 17}[n % 3], n & 1);
}

/* Their products and sums are exact, in any order. */
static void fill_with_quarters(tnsr_dtype compute_type, void *data, int64_t count)
{
    fill(compute_type, data, count, false);
    for (int64_t i = 0; i < count; i++)
        scalar_set(compute_type, data, i, truncl(4 * scalar_get(compute_type, data, i)) / 4);
}

static void check_product(tnsr_dtype compute_type, const struct product_extents *e, bool adds)
{
    static char scratch[PRODUCT_SCRATCH_BYTES];
    fill_with_quarters(compute_type, operands[0], e->rows * e->inner);
    fill_with_quarters(compute_type, operands[1], e->inner * e->columns);
    for (int64_t i = 0; i < e->rows * e->columns; i++) {
        long double sum = adds ? 3 : 0;
        for (int64_t k = 0; k < e->inner; k++)
            sum +=
                scalar_get(compute_type, operands[0], i / e->columns * e->a_row + k * e->a_inner) *
                scalar_get(compute_type, operands[1],
                           k * e->b_inner + i % e->columns * e->b_column);
        scalar_set(compute_type, want, i, sum);
    }
    memset(got, GUARD, sizeof got);
    for (int64_t i = 0; adds && i < e->rows * e->columns; i++)
        scalar_set(compute_type, got, i, 3);
    tested->by_type[compute_type].product(got, operands[0], operands[1], e, adds, scratch);
    compare("product", compute_type, e->rows * e->columns, 0);
}

TEST(products)
{
    static const int64_t sizes[][3] = {{1, 1, 17},   {1, 35, 9},  {35, 1, 9},  {7, 16, 3},
                                       {13, 37, 15}, {3, 3, 257}, {3, 3, 530}, {50, 22, 5},
                                       {7, 48, 9},   {5, 300, 7}};
    for (int i = 0; i < COUNT_OF(compute_types); i++) {
        for (int n = 0; n < 8 * COUNT_OF(sizes); n++) {
            const int64_t rows = sizes[n / 8][0], columns = sizes[n / 8][1],
                          inner = sizes[n / 8][2];
            check_product(compute_types[i],
                          &(struct product_extents){rows, columns, inner, n & 1 ? 1 : inner,
                                                    n & 1 ? rows : 1, n & 2 ? 1 : columns,
                                                    n & 2 ? inner : 1, columns},
                          n & 4);
        }
    }
}

TEST(copies)
{
    static const int64_t sides[] = {1, 2, 3, 4, 17, 33};
    fill(TNSR_F64, operands[0], COUNT_OF(operands[0]), false);
    for (int size = 1; size <= 16; size *= 2) {
        for (int n = 0; n < 36; n++) {
            const int64_t rows = sides[n / 6], columns = sides[n % 6];
            const int64_t strides[][2] = {{columns, 1}, {1, rows}, {1, 0}, {0, 1}, {columns, -1}};
            for (int s = 0; s < COUNT_OF(strides); s++) {
                const struct plane plane = {rows, columns,       columns,
                                            1,    strides[s][0], strides[s][1]};
                const char *from =
                    (char *)operands[0] + (plane.from_column < 0 ? columns * size : 0);
                plane_copy(memset(want, GUARD, sizeof want), from, &plane, size);
                tested->copy(memset(got, GUARD, sizeof got), from, &plane, size);
                assert_memory_equal(got, want, sizeof got);
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(maps), cmocka_unit_test(conversions),
                                       cmocka_unit_test(folds), cmocka_unit_test(products),
                                       cmocka_unit_test(copies)};
    int failed = 0;
    plain = kernels_supported()[0];
    for (int i = 0; (tested = kernels_supported()[i]); i++)
        failed += cmocka_run_group_tests_name(tested->name, tests, NULL, NULL);
    return failed;
}
