/* What the parts of the CPU device share. */
#ifndef TNSR_CPU_WORKER_H
#define TNSR_CPU_WORKER_H

#include "cpu/kernels.h"
#include "device/device.h"

struct cpu_worker {
    struct worker base;
    const struct kernels *kernels;
    bool uses_blas;
    int threads;
    void **state;               /* for each step: what its *_prepare made */
    const struct step *drained; /* a map that its fold runs, a block at a time; or NULL */
};

tnsr_status map_prepare(struct cpu_worker *worker, const struct step *step, struct arena *arena,
                        tnsr_error *error);
/* Takes the next block of a map's result, which is then not kept. */
struct drain {
    void (*take)(struct drain *, const void *block, int64_t count);
};

/* `drain` may be NULL. */
tnsr_status map_run(struct cpu_worker *worker, const struct step *step, const struct tile *tile,
                    struct drain *drain);

tnsr_status product_prepare(struct cpu_worker *worker, const struct step *step, struct arena *arena,
                            tnsr_error *error);
void product_run(struct cpu_worker *worker, const struct step *step, const struct tile *tile,
                 bool first);
void product_finish(const struct cpu_worker *worker, const struct step *step,
                    const struct tile *tile);
/* Adds `count` values of the compute type to others. */
void product_add(const struct cpu_worker *worker, tnsr_dtype compute_type, void *to,
                 const void *from, int64_t count);

/* Before anything runs: fails where the pass's gufuncs lack a library, or the memory. */
tnsr_status gufunc_check(const struct pass *pass, tnsr_error *error);
tnsr_status gufunc_prepare(struct cpu_worker *worker, const struct step *step, struct arena *arena,
                           tnsr_error *error);
tnsr_status gufunc_run(struct cpu_worker *worker, const struct step *step, const struct tile *tile,
                       tnsr_error *error);
extern const struct gufunc_kernel windows_kernel, lapack_kernel, lookup_kernel;
/* Loads LAPACK, and fails if it cannot take a matrix of this size. */
tnsr_status lapack_check(const struct node *call, tnsr_error *error);

/* Fills `pointers` from OpenBLAS, or says why it cannot. Calls into it stand between the next two.
 */
tnsr_status blas_need(const char *const *names, void *pointers, const char *label,
                      tnsr_error *error);
void blas_enter(void);
void blas_leave(void);

/* Up to this order, these stand in for dgesv and dpotrf, and give up on a nearly singular matrix.
 * `a` gets the upper triangle of its LU, or its lower Cholesky factor. */
enum { SMALL_MATRIX = 8 };
bool small_solve(int64_t n, double *a, int *pivots, double *b, int64_t columns);
bool small_cholesky(int64_t n, double *a);

/* OpenBLAS's description of itself. NULL where it is missing, could not get its memory, or is no
 * faster than these kernels. */
const char *blas_load(const struct kernels *kernels);
/* False where the strides do not suit it. */
bool blas_product(tnsr_dtype compute_type, void *c, const void *a, const void *b,
                  const struct product_extents *extents, bool adds);

#endif
