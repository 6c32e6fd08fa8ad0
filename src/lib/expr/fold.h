/* Folds: work that combines the elements along some axes. */
#ifndef TNSR_EXPR_FOLD_H
#define TNSR_EXPR_FOLD_H

#include "tensor/dtype.h"

/* clang-format off */
#define FOLDS(X) \
    X(SUM, sum) X(MEAN, mean) X(NORM, norm) X(PROD, prod) X(VAR, var) X(STD, std) X(MIN, min) \
    X(MAX, max) X(ARGMIN, argmin) X(ARGMAX, argmax) X(TOPK, topk) X(ARGTOPK, argtopk) \
    X(CUMSUM, cumsum) X(STATS, stats) X(DIFF, diff) X(HISTOGRAM, histogram)
/* clang-format on */

enum fold_op {
#define FOLD_ID(id, name) FOLD_##id,
    FOLDS(FOLD_ID) FOLD_COUNT
};

struct fold {
    enum fold_op op;
    int64_t length; /* how many elements make one result */
    int64_t width;  /* results for each: k, the bins, or the bytes of a report; else 1 */
    double ddof;
    double low, high; /* of a histogram */
    double atol, rtol;
    bool equal_nan;
    bool magnitudes; /* diff's operands are the magnitudes of complex numbers */
};

struct moments {
    double count, mean, squares; /* squares: the sum of squared deviations */
};

/* The state of FOLD_STATS, and its result. */
struct stats_report {
    struct moments finite;
    uint64_t min, max; /* the bits of a value of the lane */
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

const char *fold_name(enum fold_op op);
/* The state that one result needs while it is being folded. */
int64_t fold_state_bytes(const struct fold *fold);

#endif
