/* Folds: work that combines the elements along some axes. */
#ifndef TNSR_EXPR_FOLD_H
#define TNSR_EXPR_FOLD_H

#include "tensor/dtype.h"

enum fold_op {
    FOLD_SUM,
    FOLD_SMALL_SUM, /* of i32 values whose bounds keep it within i32 */
    FOLD_MEAN,
    FOLD_NORM,
    FOLD_PROD,
    FOLD_VAR,
    FOLD_STD,
    FOLD_MIN,
    FOLD_MAX,
    FOLD_ARGMIN,
    FOLD_ARGMAX,
    FOLD_TOPK,
    FOLD_ARGTOPK,
    FOLD_CUMSUM,
    FOLD_CUMPROD,
    FOLD_STATS,
    FOLD_DIFF,
    FOLD_HISTOGRAM,
    FOLD_COUNT
};

struct fold {
    enum fold_op op;
    int64_t length; /* how many elements make one result */
    int64_t width; /* results for each: k, the groups, the bins, or the bytes of a report; else 1 */
    double ddof;
    double low, high; /* of a histogram */
    double atol, rtol;
    bool equal_nan;
    bool magnitudes; /* diff's operands are the magnitudes of complex numbers */

    /* A fold by key has a second operand, of i64, which varies only along folded axes. Each element
     * goes to the group of its key, or to none if that lies outside the `width` from `first` on. */
    bool is_keyed;
    bool skips_nan; /* of a variance */
    int group_axis; /* the folded axis whose place the groups take; other widths lie on the last */
    int64_t first;
    const double *sizes; /* of a mean: how many elements each group has */
};

static inline int fold_width_axis(const struct fold *fold, int rank)
{
    return fold->is_keyed ? fold->group_axis : rank - 1;
}

/* The mean is a sum of two, as rounding it would swamp a small spread about a large mean. */
struct moments {
    double count, mean, squares; /* squares: the sum of squared deviations */
    double mean_rest;
};

/* The state of FOLD_STATS, and its result. */
struct stats_report {
    struct moments finite;
    uint64_t min, max; /* the bits of a value of the compute type */
    int64_t nans, infinities, zeros;
};

struct mismatch {
    int64_t index;
    double got, want, distance;
};

/* The state of FOLD_DIFF, and its result. Its operands are got, want and, where subtracting
 * those would not give it exactly, their distance. */
struct diff_report {
    int64_t mismatches, nonfinite_mismatches;
    struct mismatch first, worst;
    double max_abs, max_rel;
    double pairs, distance_squares, got_squares, want_squares, dot; /* over finite pairs */
};

/* What its result is typed as: a wide sum, a float, one of the elements, or an index. */
enum fold_typing { FOLD_TOTALS, FOLD_AVERAGES, FOLD_PICKS, FOLD_LOCATES };

struct fold_traits {
    const char *name;
    enum fold_typing typing;
    int state_bytes;       /* for each unit of its width */
    bool scans;            /* it gives a result for each element */
    bool ranks;            /* it keeps the best `width` of the last axis, which must be dense */
    bool counts_positions; /* so it must meet the elements in C order */
    bool is_report;        /* its result is a struct or counts, for a command to print */
    bool needs_elements;   /* it has no value for none */
    double empty;          /* and this is its value otherwise */
};

extern const struct fold_traits fold_table[FOLD_COUNT];

/* Roughly how many additions an element costs a fold. */
enum { FOLD_EFFORT = 2 };

/* The state that one result needs while it is being folded. */
int64_t fold_state_bytes(const struct fold *fold);

/* The candidates that a top-k gathers before it picks the best of them. */
static inline int64_t fold_top_room(int64_t k)
{
    return k + k / 2 + 8;
}

#endif
