/* Generalised ufuncs, as NumPy calls them: kernels that need the last axes of their operands, the
 * core, all at once. Each position along the axes before those is a call of its own, so only they
 * are cut into tiles. Several results lie end to end in one core axis. */
#ifndef TNSR_EXPR_GUFUNC_H
#define TNSR_EXPR_GUFUNC_H

#include "expr/graph.h"

enum gufunc_op {
    GUFUNC_SORT,
    GUFUNC_ARGSORT,
    GUFUNC_QUANTILE,
    GUFUNC_FFT,
    GUFUNC_RFFT,
    GUFUNC_IRFFT,
    GUFUNC_WINDOW_SUM,
    GUFUNC_WINDOW_MEAN,
    GUFUNC_WINDOW_MIN,
    GUFUNC_WINDOW_MAX,
    GUFUNC_CORRELATE, /* with a vector of weights for each axis that has a window */
    GUFUNC_SOLVE,
    GUFUNC_SLOGDET, /* the sign, and the logarithm */
    GUFUNC_CHOLESKY,
    GUFUNC_QR_Q,
    GUFUNC_QR_R,
    GUFUNC_QR_SIGNS, /* from the top square of some Q: the signs that make it Householder's */
    GUFUNC_EIGH,     /* the values and, if there is room, the vectors */
    GUFUNC_EIG,
    GUFUNC_SVD,      /* the values and, if there is room, U and Vh */
    GUFUNC_QUANTISE, /* a row of f32, as the bytes of its blocks */
    GUFUNC_TAKE,     /* the table's element at a position */
    GUFUNC_SEARCH,   /* how many of a sorted table come before a value */
    GUFUNC_VIEW,     /* the same bytes */
    GUFUNC_RESAMPLE, /* the table and the numbers are positions and weights, as [tap][result] */
    GUFUNC_COUNT
};

/* A kernel of windows has no core: each result needs its neighbours, so its tiles overlap. */
enum gufunc_family {
    FAMILY_ORDER,
    FAMILY_FOURIER,
    FAMILY_WINDOWS,
    FAMILY_LAPACK,
    FAMILY_BLOCKS,
    FAMILY_LOOKUP,
    FAMILY_RESAMPLE,
    FAMILY_COUNT
};

struct gufunc_traits {
    const char *name;
    enum gufunc_family family;
};

extern const struct gufunc_traits gufunc_table[GUFUNC_COUNT];

/* Which rank a quantile takes, where its position lies between two. The names are NumPy's. */
enum quantile_method {
    QUANTILE_LINEAR,
    QUANTILE_LOWER,
    QUANTILE_HIGHER,
    QUANTILE_MIDPOINT,
    QUANTILE_NEAREST
};

struct gufunc {
    enum gufunc_op op;
    enum quantile_method method;
    int core_rank, result_rank; /* the core axes of each operand, and of the result */
    const double *numbers;      /* the fractions of quantiles, rising; or weights */
    const void *table;          /* in memory, which all the threads share */
    int64_t table_count;
    double scale; /* of a Fourier transform */
    int encoding; /* of blocks, by ggml's number */
    bool is_inverse, skips_nan;
    bool is_right;      /* equal elements come before the value that is searched for */
    bool is_full;       /* U and Vh are square */
    const char *caller; /* the function that a failure is blamed on */

    /* apply_gufunc fills in the rest. */
    int64_t length, width; /* the elements in the first operand's core, and in the result's */
    int key_bytes;         /* of a kernel that orders */
    int abreast;           /* so many calls take as long as one */
    bool keeps_place;      /* the result's core then lies where the operand's did, and not last */
    bool takes_columns;    /* its operand may lie as [outer][core][inner] */
    double nanoseconds;    /* roughly, for one call or, with windows, one element */
    double scratch_bytes;  /* roughly, for one thread */
};

/* Rows up to these lengths are taken side by side, each in a lane of the processor's vectors. */
enum { ORDER_SHORT_ROW = 512, ORDER_ABREAST_BYTES = 256, FFT_SHORT_ROW = 8192 };

/* Fewer are not worth a table in memory. */
enum { LEAST_LOOKUPS = 4096 };

static inline enum gufunc_family gufunc_family(const struct gufunc *gufunc)
{
    return gufunc_table[gufunc->op].family;
}

static inline bool node_has_windows(const struct node *node)
{
    return node->kind == NODE_GUFUNC && gufunc_family(node->gufunc) == FAMILY_WINDOWS;
}

static inline int64_t node_window(const struct node *node, int axis)
{
    return node->args[0]->dims[axis] - node->dims[axis] + 1;
}

/* The bytes of the keys that a kernel which orders needs, and of one such key. */
int64_t order_key_scratch(const struct gufunc *gufunc);
int order_key_bytes(enum gufunc_op op, tnsr_dtype compute_type, int64_t length);

/* A node typed like its first operand, to be adjusted and then finished. The operands agree in the
 * axes before their cores. `core` is the result's; with windows, it is its whole shape. */
struct node *apply_gufunc(struct graph *graph, struct gufunc gufunc, const struct shape *core,
                          struct node *const *args, int count);
/* Moves those axes to the end. Long columns are stored as rows, as a tile that had them whole would
 * be too narrow to read. A tile takes `bytes` for each element. */
struct node *gufunc_make_rows(struct graph *graph, struct node *x, uint32_t axes, int64_t bytes);

#endif
