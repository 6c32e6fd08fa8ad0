/* Reductions of one contiguous row, shared by the folds and the reports. The pragmas let these
 * loops, and no others, reorder their arithmetic. */
#ifndef TNSR_CPU_KERNELS_ROWS_H
#define TNSR_CPU_KERNELS_ROWS_H

#include "cpu/kernels/isa.h"

/* Runs the statement after it for each of a call's rows: `row` is its number, and `x` its start. */
#define FOR_EACH_ROW(call)                                                     \
    for (const element *x = (call)->operands[0], *once = x; once; once = NULL) \
        for (int64_t row = 0; row < (call)->extents.outer;                     \
             row++, x += (call)->extents.length * (call)->extents.inner)

static inline element row_min(const element *x, int64_t count)
{
    element least = TYPE_HIGHEST;
    int nans = 0;
#pragma omp simd reduction(min : least) reduction(| : nans)
    for (int64_t i = 0; i < count; i++) {
        least = x[i] < least ? x[i] : least;
        nans |= IS_NAN(x[i]);
    }
    return nans ? (element)(TYPE_IS_FLOAT ? NAN : 0) : least;
}

static inline element row_max(const element *x, int64_t count)
{
    element greatest = TYPE_LOWEST;
    int nans = 0;
#pragma omp simd reduction(max : greatest) reduction(| : nans)
    for (int64_t i = 0; i < count; i++) {
        greatest = x[i] > greatest ? x[i] : greatest;
        nans |= IS_NAN(x[i]);
    }
    return nans ? (element)(TYPE_IS_FLOAT ? NAN : 0) : greatest;
}

/* Chan's rule for joining two samples. */
static inline struct moments moments_join(struct moments a, struct moments b)
{
    if (a.count == 0 || b.count == 0)
        return a.count == 0 ? b : a;
    const double count = a.count + b.count, gap = (b.mean - a.mean) + (b.mean_rest - a.mean_rest);
    const double step = a.mean_rest + gap * (b.count / count), mean = a.mean + step;
    return (struct moments){count, mean,
                            a.squares + b.squares + gap * gap * (a.count * b.count / count),
                            isfinite(mean) ? step - (mean - a.mean) : 0};
}

/* A value and where it stands. `place` is its position plus one, so that zero bytes are "none". */
struct candidate {
    element value;
    int64_t place;
};

/* typed_top.c */
void FOR_TYPE(top_add)(const struct fold_call *call);
void FOR_TYPE(top_merge)(const struct fold_call *call, const void *earlier);
void FOR_TYPE(top_finish)(const struct fold_call *call);

#endif
