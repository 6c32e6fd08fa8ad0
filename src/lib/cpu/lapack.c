/* Linear algebra by LAPACK, in f64 or c128, as NumPy's is. Each matrix is copied into Fortran's
 * order, and its results back. */
#include <complex.h>
#include <limits.h>
#include <math.h>

#include "base/sizes.h"
#include "cpu/worker.h"

/* Fortran takes everything by address, and then the length of each string. */
typedef const void *arg;
#define ARGS_5 arg, arg, arg, arg, arg
#define ARGS_10 ARGS_5, ARGS_5

/* Each pair is the real routine and the complex one. */
static struct {
    void (*getrf[2])(ARGS_5, arg);
    void (*gesv[2])(ARGS_5, arg, arg, arg);
    void (*potrf[2])(ARGS_5, size_t);
    void (*geqrf[2])(ARGS_5, arg, arg, arg);
    void (*orgqr[2])(ARGS_5, arg, arg, arg, arg);
    void (*signed_lu[2])(ARGS_5, arg);
    void (*dsyevd)(ARGS_10, arg, size_t, size_t);
    void (*zheevd)(ARGS_10, arg, arg, arg, size_t, size_t);
    void (*geev[2])(ARGS_10, arg, arg, arg, arg, size_t, size_t);
    void (*dgesdd)(ARGS_10, arg, arg, arg, arg, size_t);
    void (*zgesdd)(ARGS_10, ARGS_5, size_t);
} lapack;

static const char *const names[] = {"dgetrf_",
                                    "zgetrf_",
                                    "dgesv_",
                                    "zgesv_",
                                    "dpotrf_",
                                    "zpotrf_",
                                    "dgeqrf_",
                                    "zgeqrf_",
                                    "dorgqr_",
                                    "zungqr_",
                                    "dlaorhr_col_getrfnp_",
                                    "zlaunhr_col_getrfnp_",
                                    "dsyevd_",
                                    "zheevd_",
                                    "dgeev_",
                                    "zgeev_",
                                    "dgesdd_",
                                    "zgesdd_",
                                    NULL};

static const char NOT_FINITE[] = "holds NaN or an infinity", NO_CONVERGENCE[] = "did not converge";

/* A thread's workspace, and the call that it is making. */
struct solver {
    plane_copier *copy;
    bool is_complex, has_vectors;
    int size;    /* of an element */
    int m, n, k; /* the matrix's rows and columns, and the lesser */
    int work_count, real_work_count, integer_count, info;
    double *a, *results, *values, *work, *real_work;
    int *integers;
    const struct node *node;
    const double *matrix, *right; /* the operands, in C order */
    double *out;
};

/* Enough for any of the routines to work in blocks, by the formulas in their documentation. */
static int64_t work_count_of(const struct node *call)
{
    const int64_t block = 64;
    const struct node *a = call->args[0];
    const int64_t m = a->dims[a->rank - 2], n = a->dims[a->rank - 1], k = min64(m, n);
    const bool divides = call->gufunc->op >= GUFUNC_EIGH && call->gufunc->width > k;
    const int64_t longest = call->gufunc->is_full ? max64(m, n) : n;
    return (divides ? 5 * k * k : 0) + 3 * block * (longest + k) + max64(m, n) + 2 * block * block;
}

tnsr_status lapack_check(const struct node *call, tnsr_error *error)
{
    const struct gufunc *gufunc = call->gufunc;
    if (max64(gufunc->length, gufunc->width) > INT_MAX || work_count_of(call) > INT_MAX)
        return fail_data(error, "%s: shape %s is too large for LAPACK, which counts in 32 bits",
                         gufunc->caller, SHAPE_TEXT(call->args[0]));
    return blas_need(names, &lapack, gufunc->caller, error);
}

static void load(const struct solver *s, double *to, const double *from, int rows, int columns)
{
    s->copy(to, from, &(struct plane){columns, rows, rows, 1, 1, columns}, s->size);
}

/* Appends a matrix, whose columns lie `lead` apart, to the results. */
static void emit(struct solver *s, const double *from, int rows, int columns, int lead)
{
    s->copy(s->out, from, &(struct plane){rows, columns, columns, 1, 1, lead}, s->size);
    s->out += (int64_t)rows * columns * (s->size / 8);
}

static void emit_number(struct solver *s, double _Complex value)
{
    *s->out++ = creal(value);
    if (dtype_is_complex(s->node->stored_type))
        *s->out++ = cimag(value);
}

static double _Complex element_of(const struct solver *s, const double *x, int64_t index)
{
    return s->is_complex ? ((const double _Complex *)x)[index] : x[index];
}

/* Zeroes what lies below the diagonal of `a`, or above it. */
static void clear_triangle(const struct solver *s, bool below)
{
    for (int64_t column = 0; column < s->n; column++) {
        const int64_t first = below ? column + 1 : 0, end = below ? s->k : column;
        if (first < end)
            zero_bytes((char *)s->a + (column * s->m + first) * s->size, (end - first) * s->size);
    }
}

static bool is_finite(const struct solver *s)
{
    bool is = true;
    for (int64_t i = 0; i < (int64_t)s->m * s->n * (s->size / 8); i++)
        is &= isfinite(s->a[i]) != 0;
    return is;
}

static bool is_small(const struct solver *s)
{
    return s->n <= SMALL_MATRIX && !s->is_complex;
}

/* If either of these two does not, the operands are as they were. */
static bool solves_small(struct solver *s, int columns)
{
    if (!is_small(s) || columns > SMALL_MATRIX)
        return false;
    if (small_solve(s->n, s->a, s->integers, s->results, columns))
        return true;
    load(s, s->a, s->matrix, s->n, s->n);
    if (columns > 0)
        load(s, s->results, s->right, s->n, columns);
    return false;
}

static bool factors_small(struct solver *s)
{
    if (!is_small(s))
        return false;
    if (small_cholesky(s->n, s->a))
        return true;
    load(s, s->a, s->matrix, s->n, s->n);
    clear_triangle(s, false);
    return false;
}

static const char *solve(struct solver *s)
{
    const int columns = (int)s->node->dims[s->node->rank - 1];
    load(s, s->results, s->right, s->n, columns);
    if (!solves_small(s, columns))
        lapack.gesv[s->is_complex](&s->n, &columns, s->a, &s->n, s->integers, s->results, &s->n,
                                   &s->info);
    emit(s, s->results, s->n, columns, s->n);
    return s->info ? "is singular" : NULL;
}

static const char *slogdet(struct solver *s)
{
    double _Complex sign = 1;
    double logarithm = 0;
    if (!solves_small(s, 0))
        lapack.getrf[s->is_complex](&s->n, &s->n, s->a, &s->n, s->integers, &s->info);
    for (int i = 0; i < s->n && !s->info; i++) {
        const double _Complex pivot = element_of(s, s->a, (int64_t)i * s->n + i);
        sign *= s->is_complex ? pivot / cabs(pivot) : copysign(1, creal(pivot));
        sign = s->integers[i] == i + 1 ? sign : -sign;
        logarithm += log(s->is_complex ? cabs(pivot) : fabs(creal(pivot)));
    }
    emit_number(s, s->info ? 0 : sign);
    emit_number(s, s->info ? -INFINITY : logarithm);
    return NULL;
}

static const char *cholesky(struct solver *s)
{
    clear_triangle(s, false);
    if (!is_finite(s))
        return NOT_FINITE;
    if (!factors_small(s))
        lapack.potrf[s->is_complex]("L", &s->n, s->a, &s->n, &s->info, 1);
    emit(s, s->a, s->n, s->n, s->n);
    return s->info ? "is not positive definite" : NULL;
}

static const char *qr_r(struct solver *s)
{
    lapack.geqrf[s->is_complex](&s->m, &s->n, s->a, &s->m, s->values, s->work, &s->work_count,
                                &s->info);
    clear_triangle(s, true);
    emit(s, s->a, s->k, s->n, s->m);
    return NULL;
}

static const char *qr_q(struct solver *s)
{
    const int columns = (int)s->node->dims[s->node->rank - 1];
    lapack.geqrf[s->is_complex](&s->m, &s->n, s->a, &s->m, s->values, s->work, &s->work_count,
                                &s->info);
    copy_bytes(s->results, s->a, (int64_t)s->m * s->k * s->size);
    lapack.orgqr[s->is_complex](&s->m, &columns, &s->k, s->results, &s->m, s->values, s->work,
                                &s->work_count, &s->info);
    emit(s, s->results, s->m, columns, s->m);
    return NULL;
}

static const char *qr_signs(struct solver *s)
{
    lapack.signed_lu[s->is_complex](&s->n, &s->n, s->a, &s->n, s->values, &s->info);
    emit(s, s->values, 1, s->n, 1);
    return NULL;
}

static const char *eigh(struct solver *s)
{
    const char *job = s->has_vectors ? "V" : "N";
    clear_triangle(s, false);
    if (!is_finite(s))
        return NOT_FINITE;
    if (s->is_complex)
        lapack.zheevd(job, "L", &s->n, s->a, &s->n, s->values, s->work, &s->work_count,
                      s->real_work, &s->real_work_count, s->integers, &s->integer_count, &s->info,
                      1, 1);
    else
        lapack.dsyevd(job, "L", &s->n, s->a, &s->n, s->values, s->work, &s->work_count, s->integers,
                      &s->integer_count, &s->info, 1, 1);
    for (int i = 0; i < s->n; i++)
        emit_number(s, s->values[i]);
    if (s->has_vectors)
        emit(s, s->a, s->n, s->n, s->n);
    return s->info ? NO_CONVERGENCE : NULL;
}

/* The real routine gives a conjugate pair of vectors as their two parts, in neighbouring columns.
 */
static void emit_real_eigenvectors(struct solver *s, const double *imaginary)
{
    for (int64_t row = 0; row < s->n; row++) {
        for (int64_t column = 0; column < s->n; column++) {
            const double *x = s->results + column * s->n + row;
            if (imaginary[column] > 0)
                emit_number(s, __builtin_complex(*x, x[s->n]));
            else if (imaginary[column] < 0)
                emit_number(s, __builtin_complex(x[-s->n], -*x));
            else
                emit_number(s, *x);
        }
    }
}

static const char *eig(struct solver *s)
{
    const char *job = s->has_vectors ? "V" : "N";
    double *imaginary = s->values + s->n;
    if (!is_finite(s))
        return NOT_FINITE;
    if (s->is_complex)
        lapack.geev[1]("N", job, &s->n, s->a, &s->n, s->values, s->results, &s->n, s->results,
                       &s->n, s->work, &s->work_count, s->real_work, &s->info, 1, 1);
    else
        lapack.geev[0]("N", job, &s->n, s->a, &s->n, s->values, imaginary, s->results, &s->n,
                       s->results, &s->n, s->work, &s->work_count, &s->info, 1, 1);
    if (s->info)
        return NO_CONVERGENCE;
    for (int i = 0; i < s->n; i++)
        emit_number(s, s->is_complex ? element_of(s, s->values, i)
                                     : __builtin_complex(s->values[i], imaginary[i]));
    if (s->has_vectors && s->is_complex)
        emit(s, s->results, s->n, s->n, s->n);
    else if (s->has_vectors)
        emit_real_eigenvectors(s, imaginary);
    return NULL;
}

static const char *svd(struct solver *s)
{
    const bool is_full = s->node->gufunc->is_full;
    const int u_columns = is_full ? s->m : s->k, v_rows = is_full ? s->n : s->k;
    const char *job = is_full ? "A" : "S";
    double *u = s->results, *vh = u;
    if (!is_finite(s))
        return NOT_FINITE;
    if (s->has_vectors)
        vh += (int64_t)s->m * u_columns * (s->size / 8);
    else
        job = "N";
    if (s->is_complex)
        lapack.zgesdd(job, &s->m, &s->n, s->a, &s->m, s->values, u, &s->m, vh, &v_rows, s->work,
                      &s->work_count, s->real_work, s->integers, &s->info, 1);
    else
        lapack.dgesdd(job, &s->m, &s->n, s->a, &s->m, s->values, u, &s->m, vh, &v_rows, s->work,
                      &s->work_count, s->integers, &s->info, 1);
    for (int i = 0; i < s->k; i++)
        emit_number(s, s->values[i]);
    if (s->has_vectors) {
        emit(s, u, s->m, u_columns, s->m);
        emit(s, vh, v_rows, s->n, v_rows);
    }
    return s->info ? NO_CONVERGENCE : NULL;
}

static bool prepare(struct gufunc_call *call, struct arena *arena)
{
    const struct gufunc *gufunc = call->gufunc;
    const struct node *a = call->node->args[0];
    struct solver *s = call->state = ARENA_NEW(arena, struct solver, 1);
    if (!s)
        return false;
    *s = (struct solver){.copy = call->kernels->copy,
                         .is_complex = dtype_is_complex(a->stored_type),
                         .size = dtype_size(a->stored_type),
                         .m = (int)a->dims[a->rank - 2],
                         .n = (int)a->dims[a->rank - 1],
                         .work_count = (int)work_count_of(call->node),
                         .node = call->node};
    s->k = (int)min64(s->m, s->n);
    s->has_vectors = gufunc->width > s->k;
    s->real_work_count = s->work_count;
    s->integer_count = 8 * s->k + 3;
    s->a = arena_bulk(arena, gufunc->length * s->size);
    s->results = arena_bulk(arena, gufunc->width * s->size);
    s->work = arena_bulk(arena, (int64_t)s->work_count * s->size);
    /* zgesdd may want two real copies of the matrix. */
    s->real_work = arena_bulk(arena, s->is_complex ? 8 * (s->work_count + 2 * gufunc->length) : 8);
    s->values = ARENA_NEW(arena, double, 2 * (int64_t)s->k);
    s->integers = ARENA_NEW(arena, int, s->integer_count);
    return s->a && s->results && s->work && s->real_work && s->values && s->integers;
}

static void run(struct gufunc_call *call)
{
    static const char *(*const routines[GUFUNC_COUNT])(struct solver *) = {
        [GUFUNC_SOLVE] = solve, [GUFUNC_SLOGDET] = slogdet, [GUFUNC_CHOLESKY] = cholesky,
        [GUFUNC_QR_Q] = qr_q,   [GUFUNC_QR_R] = qr_r,       [GUFUNC_QR_SIGNS] = qr_signs,
        [GUFUNC_EIGH] = eigh,   [GUFUNC_EIG] = eig,         [GUFUNC_SVD] = svd};
    struct solver *s = call->state;
    const int64_t parts = s->size / 8;
    s->out = call->out;
    blas_enter();
    for (int64_t i = 0; i < call->results && !call->complaint; i++) {
        s->matrix = (const double *)call->operands[0] + i * call->gufunc->length * parts;
        s->info = 0;
        load(s, s->a, s->matrix, s->m, s->n);
        if (call->operands[1])
            s->right = (const double *)call->operands[1] + i * call->gufunc->width * parts;
        call->complaint = routines[call->gufunc->op](s);
        call->failed = i;
    }
    blas_leave();
}

const struct gufunc_kernel lapack_kernel = {prepare, run};
