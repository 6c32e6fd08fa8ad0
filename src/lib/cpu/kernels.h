/* The kernels of one instruction set. The files in kernels/ are compiled once for each set, and
 * those named typed_* once for each compute type too. */
#ifndef TNSR_CPU_KERNELS_H
#define TNSR_CPU_KERNELS_H

#include "cpu/keys.h"
#include "device/pass.h"

/* Contiguous operands of `count` elements. Only a check returns false. */
typedef bool map_kernel(void *restrict out, const void *restrict a, const void *restrict b,
                        const void *restrict c, int64_t count);

struct fold_call {
    const struct fold *fold;
    struct fold_extents extents;
    int64_t results; /* outer * inner; by key, those of all groups, as [outer][group][inner] */
    void *state, *out;
    const void *operands[3];
    tnsr_dtype compute_type;
};

/* State starts as zero bytes, unless there is a `start`. A scan's `add` writes its results. */
struct fold_kernel {
    void (*start)(const struct fold_call *);
    void (*add)(const struct fold_call *);
    void (*merge)(const struct fold_call *, const void *earlier);
    void (*finish)(const struct fold_call *);
    void (*add_by_key)(const struct fold_call *);
};

/* The calls of a gufunc in one tile. The first operand lies as [outer][core][inner]. */
struct gufunc_call {
    const struct node *node;
    const struct gufunc *gufunc;
    const struct kernels *kernels;
    struct fold_extents extents;
    int64_t results;               /* outer * inner */
    int64_t counts[TNSR_MAX_RANK]; /* of a kernel of windows: the result's extents */
    const void *operands[2];
    void *state, *out;
    tnsr_dtype compute_type; /* of the operands */
    const char *complaint;   /* a kernel that meets what it cannot compute says why, */
    int64_t failed;          /* and in which call */
};

struct gufunc_kernel {
    /* Makes a thread's `state`, given a full tile. Without it, that is the gufunc's scratch. */
    bool (*prepare)(struct gufunc_call *, struct arena *);
    void (*run)(struct gufunc_call *);
};

/* to[i] is made of from[i + k * stride], for each k below `width` and each i below `count`. All the
 * buffers have SLIDE_SLACK elements to spare, and a row of `stride` too. */
enum { SLIDE_SPARES = 4, SLIDE_SLACK = 512, SLIDE_FEW_TERMS = 7 };
struct slide {
    void *to;
    const void *from;
    void *spares[SLIDE_SPARES];
    int64_t count, stride, width;
    const void *weights;
    void *const *terms; /* if not NULL, term k is here, and `to` may be one of them */
    /* f32 is summed in f64. Either of these, if not NULL, spares a pass that only converts. */
    const float *widened; /* fills terms[0] */
    float *narrowed;      /* gets the sums times `scale`, and `to` is only scratch */
    double scale;
};

struct window_kernels {
    void (*sum)(const struct slide *), (*min)(const struct slide *), (*max)(const struct slide *),
        (*correlate)(const struct slide *);
    void (*divide)(void *to, const double *sums, int64_t count, double divisor);
};

enum { PRODUCT_SCRATCH_BYTES = (1024 + 200) * 1024 };

/* Puts a times b in c, or adds it to that. The batch is the caller's. */
typedef void product_kernel(void *c, const void *a, const void *b, const struct product_extents *,
                            bool adds, void *scratch);

struct typed_kernels {
    map_kernel *const *maps;           /* by op */
    const struct fold_kernel *folds;   /* by fold */
    const struct fold_kernel *reports; /* the same, for the folds that are reports */
    product_kernel *product;
    const struct window_kernels *windows;
    const struct gufunc_kernel *fourier, *resample;
};

struct kernels {
    const char *name;
    struct typed_kernels by_type[DTYPE_COUNT];
    map_kernel *(*conversion)(enum op op, tnsr_dtype from, tnsr_dtype to);
    plane_copier *copy;
    const struct gufunc_kernel *order; /* for all that order, in any compute type */
    const struct key_kernels *keys;    /* by their bytes / 8 */
    const struct gufunc_kernel *quantise;
    bool rivals_blas; /* its products were measured to be as fast as OpenBLAS's */
};

/* The sets that this processor runs, plainest first, ended by NULL. */
const struct kernels *const *kernels_supported(void);
/* The best of them, or the one that TNSR_ISA names. */
tnsr_status kernels_select(const struct kernels **kernels, tnsr_error *error);
map_kernel *kernels_find_map(const struct kernels *kernels, enum op op, tnsr_dtype from,
                             tnsr_dtype to);
/* complex.c: a transcendental function of complex numbers. */
map_kernel *complex_map(enum op op, tnsr_dtype dtype);
const struct fold_kernel *kernels_find_fold(const struct kernels *kernels, enum fold_op op,
                                            tnsr_dtype compute_type);

#endif
