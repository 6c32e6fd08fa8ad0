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
    int64_t results; /* outer * inner */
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
};

struct kernels {
    const char *name;
    struct typed_kernels by_type[DTYPE_COUNT];
    map_kernel *(*conversion)(enum op op, tnsr_dtype from, tnsr_dtype to);
    plane_copier *copy;
    const struct fold_kernel *order; /* for all the folds that order, in any compute type */
    const struct key_kernels *keys;  /* by their bytes / 8 */
    bool rivals_blas;                /* its products were measured to be as fast as OpenBLAS's */
};

/* The sets that this processor runs, plainest first, ended by NULL. */
const struct kernels *const *kernels_supported(void);
/* The best of them, or the one that TNSR_ISA names. */
tnsr_status kernels_select(const struct kernels **kernels, tnsr_error *error);
map_kernel *kernels_find_map(const struct kernels *kernels, enum op op, tnsr_dtype from,
                             tnsr_dtype to);
const struct fold_kernel *kernels_find_fold(const struct kernels *kernels, enum fold_op op,
                                            tnsr_dtype compute_type);

#endif
