/* OpenBLAS, opened on demand and run single-threaded inside tnsr's own threads. */
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/dynlib.h"
#include "base/sizes.h"
#include "cpu/worker.h"

enum { ROW_MAJOR = 101, AS_IS = 111, TRANSPOSED = 112 };

static struct {
    void (*sgemm)(int, int, int, int, int, int, float, const void *, int, const void *, int, float,
                  void *, int);
    void (*dgemm)(int, int, int, int, int, int, double, const void *, int, const void *, int,
                  double, void *, int);
    void (*set_threads)(int);
    const char *(*describe)(void);
} blas;

static const char *description;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool takes_turns;

static bool is_limited(int resource)
{
    struct rlimit limit;
    return getrlimit((unsigned)resource, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY;
}

static const char *chosen_library(void)
{
    const char *file = getenv("TNSR_BLAS");
    return file && *file ? file : NULL;
}

static const char *library(void)
{
    return chosen_library() ? chosen_library() : "libopenblas.so.0";
}

static bool has_memory_limit(void)
{
    return is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA);
}

static void load(void)
{
    static const char *const names[] = {"cblas_sgemm", "cblas_dgemm", "openblas_set_num_threads",
                                        "openblas_get_config", NULL};
    if (!dynlib_load(library(), names, &blas))
        return;
    blas.set_threads(1);
    /* On a processor newer than itself it falls back to SSE3, far behind the built-in kernel. */
    description = strstr(blas.describe(), "Prescott") ? NULL : blas.describe();
}

const char *blas_load(const struct kernels *kernels)
{
    /* OpenBLAS hangs when it cannot map its buffers, so products do without it wherever that can
     * happen. */
    if ((kernels->rivals_blas && !chosen_library()) || has_memory_limit())
        return NULL;
    pthread_once(&once, load);
    return description;
}

/* Under a limit, it gets one caller at a time, and only if there is room for that one's buffer and
 * for those of the threads that it starts. */
static bool has_room(void)
{
    const char *threads = getenv("OPENBLAS_NUM_THREADS");
    const size_t bytes =
        (size_t)(256 + 136 * (threads && strcmp(threads, "1") == 0 ? 1 : pool_default_threads())) *
        MIB;
    void *room = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return room != MAP_FAILED && munmap(room, bytes) == 0;
}

tnsr_status blas_need(const char *const *names, void *pointers, const char *label,
                      tnsr_error *error)
{
    static struct dynlib lapack = {.package = "libopenblas0"};
    tnsr_status status = TNSR_OK;
    pthread_mutex_lock(&lock);
    if (!lapack.is_loaded) {
        lapack = (struct dynlib){{library()}, lapack.package, names, pointers};
        takes_turns = has_memory_limit();
        if (takes_turns && !has_room())
            status = with_hint(
                fail_data(error, "%s: OpenBLAS would hang, as it has too little address space",
                          label),
                error, "raise ulimit -v and ulimit -d");
        else
            status = dynlib_need(&lapack, label, error);
    }
    pthread_mutex_unlock(&lock);
    if (status == TNSR_OK)
        pthread_once(&once, load);
    return status;
}

void blas_enter(void)
{
    if (takes_turns)
        pthread_mutex_lock(&lock);
}

void blas_leave(void)
{
    if (takes_turns)
        pthread_mutex_unlock(&lock);
}

bool blas_product(tnsr_dtype compute_type, void *c, const void *a, const void *b,
                  const struct product_extents *e, bool adds)
{
    const int64_t a_lead = e->a_inner == 1 ? e->a_row : e->a_inner,
                  b_lead = e->b_column == 1 ? e->b_inner : e->b_column;
    if (max64(max64(a_lead, b_lead), max64(e->inner, max64(e->rows, e->c_row))) > INT_MAX)
        return false;
    const int a_form = e->a_inner == 1 ? AS_IS : TRANSPOSED,
              b_form = e->b_column == 1 ? AS_IS : TRANSPOSED;
    const int m = (int)e->rows, n = (int)e->columns, k = (int)e->inner;
    if (compute_type == TNSR_F32)
        blas.sgemm(ROW_MAJOR, a_form, b_form, m, n, k, 1, a, (int)a_lead, b, (int)b_lead, adds, c,
                   (int)e->c_row);
    else
        blas.dgemm(ROW_MAJOR, a_form, b_form, m, n, k, 1, a, (int)a_lead, b, (int)b_lead, adds, c,
                   (int)e->c_row);
    return true;
}
