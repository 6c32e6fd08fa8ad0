/* The table of generalised ufuncs, their nodes, and what they cost. */
#include "expr/gufunc.h"

#include <math.h>

#include "base/sizes.h"
#include "expr/views.h"

const struct gufunc_traits gufunc_table[GUFUNC_COUNT] = {
    [GUFUNC_SORT] = {"sort", FAMILY_ORDER},
    [GUFUNC_ARGSORT] = {"argsort", FAMILY_ORDER},
    [GUFUNC_QUANTILE] = {"quantile", FAMILY_ORDER},
    [GUFUNC_FFT] = {"fft", FAMILY_FOURIER},
    [GUFUNC_RFFT] = {"rfft", FAMILY_FOURIER},
    [GUFUNC_IRFFT] = {"irfft", FAMILY_FOURIER},
    [GUFUNC_WINDOW_SUM] = {"moving sum", FAMILY_WINDOWS},
    [GUFUNC_WINDOW_MEAN] = {"moving mean", FAMILY_WINDOWS},
    [GUFUNC_WINDOW_MIN] = {"moving min", FAMILY_WINDOWS},
    [GUFUNC_WINDOW_MAX] = {"moving max", FAMILY_WINDOWS},
    [GUFUNC_CORRELATE] = {"correlate", FAMILY_WINDOWS},
    [GUFUNC_SOLVE] = {"solve", FAMILY_LAPACK},
    [GUFUNC_SLOGDET] = {"slogdet", FAMILY_LAPACK},
    [GUFUNC_CHOLESKY] = {"cholesky", FAMILY_LAPACK},
    [GUFUNC_QR_Q] = {"qr (Q)", FAMILY_LAPACK},
    [GUFUNC_QR_R] = {"qr (R)", FAMILY_LAPACK},
    [GUFUNC_QR_SIGNS] = {"qr (signs)", FAMILY_LAPACK},
    [GUFUNC_EIGH] = {"eigh", FAMILY_LAPACK},
    [GUFUNC_EIG] = {"eig", FAMILY_LAPACK},
    [GUFUNC_SVD] = {"svd", FAMILY_LAPACK},
    [GUFUNC_QUANTISE] = {"quantise", FAMILY_BLOCKS},
    [GUFUNC_TAKE] = {"take", FAMILY_LOOKUP},
    [GUFUNC_SEARCH] = {"searchsorted", FAMILY_LOOKUP},
    [GUFUNC_VIEW] = {"view", FAMILY_LOOKUP},
    [GUFUNC_RESAMPLE] = {"resample", FAMILY_RESAMPLE},
};

int order_key_bytes(enum gufunc_op op, tnsr_dtype compute_type, int64_t length)
{
    const int size = dtype_size(compute_type);
    if (op != GUFUNC_ARGSORT)
        return size;
    return size == 4 && length <= UINT32_MAX ? 8 : 16;
}

int64_t order_key_scratch(const struct gufunc *gufunc)
{
    return gufunc->length *
           (gufunc->length <= ORDER_SHORT_ROW ? ORDER_ABREAST_BYTES : 2 * gufunc->key_bytes);
}

static void price_order(struct gufunc *g, const struct node *node)
{
    g->key_bytes = order_key_bytes(g->op, node->args[0]->stored_type, g->length);
    g->takes_columns = true;
    g->nanoseconds = 2 * (double)g->length + (double)g->width;
    /* The keys, and then two ranks and their keys for each quantile. */
    g->scratch_bytes =
        (double)order_key_scratch(g) + (g->op == GUFUNC_QUANTILE ? 32 * (double)g->width : 0);
}

static void price_fourier(struct gufunc *g, const struct node *node)
{
    enum { WIDEST_VECTOR = 64, COPIES = 6 };
    const int size = dtype_size(dtype_part(node->args[0]->stored_type));
    const double n = (double)max64(g->length, g->width) / (g->op == GUFUNC_FFT ? 1 : 2);
    g->takes_columns = g->keeps_place = n <= FFT_SHORT_ROW;
    g->abreast = g->takes_columns ? WIDEST_VECTOR / size : 1;
    g->nanoseconds = n * (4 + log2(n + 1)) * size / 64;
    g->scratch_bytes = COPIES * n * size * g->abreast;
}

static void price_windows(struct gufunc *g, const struct node *node)
{
    enum { BLOCKS = 3, BLOCK_BYTES = 256 * 1024 };
    double smallest_block = sizeof(double);
    g->nanoseconds = 0.2;
    for (int axis = 0; axis < node->rank; axis++) {
        const double window = (double)node_window(node, axis);
        if (window > 1)
            g->nanoseconds += g->op == GUFUNC_CORRELATE ? window / 50 : 0.4;
        smallest_block *= fmin(2 * window - 1, (double)node->args[0]->dims[axis]);
    }
    /* Rows that pass through a ring are some hundreds of elements long. */
    if (!g->numbers && node_window(node, node->rank - 1) == 1)
        smallest_block *= (double)min64(node->dims[node->rank - 1], 128);
    g->scratch_bytes = BLOCKS * fmax(smallest_block, BLOCK_BYTES);
}

static void price_lapack(struct gufunc *g, const struct node *node)
{
    const struct node *a = node->args[0];
    const double side = (double)min64(a->dims[a->rank - 2], a->dims[a->rank - 1]),
                 elements = (double)g->length + (double)g->width;
    const bool iterates = g->op >= GUFUNC_EIGH;
    g->nanoseconds = 500 + elements * (2 + side * (iterates ? 0.5 : 0.1));
    g->scratch_bytes = (elements + (iterates && g->width > (int64_t)side ? 4 * side * side : 0)) *
                       dtype_size(a->stored_type);
}

static void price_blocks(struct gufunc *g, const struct node *node)
{
    (void)node;
    g->nanoseconds = 4 * (double)g->length;
    g->scratch_bytes = CACHE_LINE;
}

static void price_lookup(struct gufunc *g, const struct node *node)
{
    (void)node;
    g->nanoseconds =
        g->op == GUFUNC_SEARCH ? log2(2 * (double)g->table_count) : 0.3 * (double)g->length;
    g->scratch_bytes = CACHE_LINE;
}

static void price_resample(struct gufunc *g, const struct node *node)
{
    (void)node;
    g->takes_columns = g->keeps_place = true;
    g->abreast = 32;
    g->nanoseconds = 0.1 * (double)(g->width * g->table_count);
    g->scratch_bytes = CACHE_LINE;
}

struct node *apply_gufunc(struct graph *graph, struct gufunc gufunc, const struct shape *core,
                          struct node *const *args, int count)
{
    static void (*const price[FAMILY_COUNT])(struct gufunc *, const struct node *) = {
        price_order,  price_fourier, price_windows, price_lapack,
        price_blocks, price_lookup,  price_resample};
    const struct node *x = args[0];
    if (!x)
        return NULL;
    const bool has_windows = gufunc_family(&gufunc) == FAMILY_WINDOWS;
    struct shape shape = shape_make(has_windows ? 0 : x->rank - gufunc.core_rank, x->dims);
    if (shape.rank + core->rank > TNSR_MAX_RANK)
        return graph_fail(graph, "the rank is above the limit of %d", TNSR_MAX_RANK);
    COPY_ITEMS(shape.dims + shape.rank, core->dims, core->rank);
    shape.rank += core->rank;

    struct node *node = graph_node(graph, NODE_GUFUNC, &shape, count, args);
    struct gufunc *own = graph_alloc(graph, 1, sizeof *own);
    if (!node || !own)
        return NULL;
    *own = gufunc;
    own->result_rank = has_windows ? 0 : core->rank;
    own->length = dims_count(own->core_rank, x->dims + x->rank - own->core_rank);
    own->width = dims_count(own->result_rank, core->dims);
    own->abreast = 1;
    price[gufunc_family(own)](own, node);
    node->gufunc = own;
    return node;
}

struct node *gufunc_make_rows(struct graph *graph, struct node *x, uint32_t axes, int64_t bytes)
{
    enum { LEAST_RUN_BYTES = 1024 };
    struct shape from = {0}, to = {0};
    int64_t length = 1, inner = 1;
    for (int i = 0; i < x->rank; i++) {
        if (axes >> i & 1) {
            from.dims[from.rank++] = i;
            length *= x->dims[i];
        } else if (from.rank > 0) {
            inner *= x->dims[i];
        }
    }
    for (; to.rank < from.rank; to.rank++)
        to.dims[to.rank] = x->rank - from.rank + to.rank;

    x = view_move_axes(graph, x, &from, &to);
    if (!x || inner <= 1 || x->kind == NODE_CONSTANT ||
        length <= graph->stager->memory(graph) / 8 / min64(LEAST_RUN_BYTES, inner * bytes))
        return x;
    return graph->stager->keep(graph, x, true);
}
