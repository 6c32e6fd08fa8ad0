/* Moving sums, extremes and correlations. A tile is cut into blocks that the cache holds, and a block
 * is filtered along one axis after another. It keeps its strides meanwhile, so that each axis is one
 * flat loop; what that computes in the margins is never used. */
#include "base/sizes.h"
#include "cpu/worker.h"
#include "tensor/scalar.h"

enum { BLOCK_BYTES = 256 * 1024, LEAST_ROW = 256, PIECE = 512 };

struct filter {
    tnsr_dtype type; /* that it works in */
    void (*slide)(const struct slide *);
    int rank; /* without the axes that have one element and no window */
    int axes[TNSR_MAX_RANK];
    int64_t windows[TNSR_MAX_RANK], block[TNSR_MAX_RANK];
    char *buffers[2 + SLIDE_SPARES], *weights;
    map_kernel *decode, *widen; /* either may be NULL */
    double divisor;
};

static int64_t block_elements(const struct filter *f)
{
    int64_t elements = 1;
    for (int i = 0; i < f->rank; i++)
        elements *= f->block[i] + f->windows[i] - 1;
    return elements;
}

/* Halves the axis that is longest beside its window, and stops before margins outweigh results. */
static void choose_block(struct filter *f)
{
    while (block_elements(f) * dtype_size(f->type) > BLOCK_BYTES) {
        int best = -1;
        double most = 0;
        for (int i = 0; i < f->rank; i++) {
            const double room = (double)f->block[i] / (double)max64(f->windows[i], i == f->rank - 1 ? LEAST_ROW / 4 : 1);
            if (f->block[i] >= 4 * f->windows[i] - 2 && room > most) {
                most = room;
                best = i;
            }
        }
        if (best < 0)
            return;
        f->block[best] = ceil_div(f->block[best], 2);
    }
}

static void choose_kernels(struct filter *f, const struct gufunc_call *call)
{
    const enum gufunc_op op = call->gufunc->op;
    const tnsr_dtype decoded = dtype_compute_type(call->compute_type);
    const bool adds = op == GUFUNC_WINDOW_SUM || op == GUFUNC_WINDOW_MEAN;
    f->type = adds && dtype_is_float(call->node->stored_type) ? TNSR_F64 : call->node->stored_type;
    if (decoded != call->compute_type)
        f->decode = call->kernels->conversion(OP_CONVERT, call->compute_type, decoded);
    if (decoded != f->type)
        f->widen = call->kernels->conversion(OP_CONVERT, decoded, f->type);

    const struct window_kernels *kernels = call->kernels->by_type[f->type].windows;
    if (adds)
        f->slide = kernels->sum;
    else if (op == GUFUNC_CORRELATE)
        f->slide = kernels->correlate;
    else
        f->slide = op == GUFUNC_WINDOW_MIN ? kernels->min : kernels->max;
}

static bool prepare(struct gufunc_call *call, struct arena *arena)
{
    struct filter *f = call->state = ARENA_NEW(arena, struct filter, 1);
    int64_t taps = 0;
    if (!f)
        return false;
    choose_kernels(f, call);
    f->divisor = 1;
    for (int axis = 0; axis < call->node->rank; axis++) {
        const int64_t window = node_window(call->node, axis);
        if (window == 1 && call->counts[axis] == 1)
            continue;
        f->axes[f->rank] = axis;
        f->windows[f->rank] = window;
        f->block[f->rank++] = call->counts[axis];
        f->divisor *= call->gufunc->op == GUFUNC_WINDOW_MEAN ? (double)window : 1;
        taps += window > 1 && call->gufunc->numbers ? window : 0;
    }
    choose_block(f);

    const int size = dtype_size(f->type);
    f->weights = arena_alloc(arena, taps, (size_t)size);
    for (int64_t i = 0; f->weights && i < taps; i++)
        scalar_set(f->type, f->weights, i, call->gufunc->numbers[i]);
    /* Pages that are never touched cost nothing. The odd lines keep buffers out of each other's cache
     * sets. */
    const int64_t bytes = round_up((2 * block_elements(f) + 2 * SLIDE_SLACK) * size, 4096) + 9 * CACHE_LINE;
    char *memory = arena_alloc(arena, COUNT_OF(f->buffers) + 1, (size_t)bytes);
    for (int i = 0; memory && i < COUNT_OF(f->buffers); i++)
        f->buffers[i] = first_cache_line(memory) + i * bytes;
    return memory && f->weights;
}

static void load_row(const struct filter *f, const struct gufunc_call *call, char *to,
                     const char *from, int64_t count)
{
    const int size = dtype_size(call->compute_type);
    map_kernel *only = f->decode ? f->decode : f->widen;
    if (!only) {
        copy_bytes(to, from, count * size);
    } else if (!f->decode || !f->widen) {
        only(to, from, NULL, NULL, count);
    } else {
        for (int64_t done = 0; done < count; done += PIECE) {
            uint64_t decoded[PIECE];
            f->decode(decoded, from + done * size, NULL, NULL, min64(PIECE, count - done));
            f->widen(to + done * dtype_size(f->type), decoded, NULL, NULL, min64(PIECE, count - done));
        }
    }
}

static void store_row(const struct filter *f, const struct gufunc_call *call, char *to,
                      const char *from, int64_t count)
{
    const tnsr_dtype dtype = call->node->stored_type;
    if (dtype == f->type && f->divisor == 1)
        copy_bytes(to, from, count * dtype_size(dtype));
    else
        call->kernels->by_type[dtype].windows->divide(to, (const double *)from, count, f->divisor);
}

/* A block of the tile. The arrays are by axis of the filter, and strides are in elements. */
struct block {
    const char *from;
    char *to;
    int64_t counts[TNSR_MAX_RANK], from_strides[TNSR_MAX_RANK], to_strides[TNSR_MAX_RANK];
};

static void filter_block(const struct filter *f, const struct gufunc_call *call, const struct block *b)
{
    const int last = f->rank - 1, size = dtype_size(f->type);
    int64_t spans[TNSR_MAX_RANK], strides[TNSR_MAX_RANK], index[TNSR_MAX_RANK] = {0};
    for (int i = 0; i < f->rank; i++)
        spans[i] = b->counts[i] + f->windows[i] - 1;
    dims_strides(f->rank, spans, strides);
    do
        load_row(f, call, f->buffers[0] + index_offset(last, index, strides) * size,
                 b->from + index_offset(last, index, b->from_strides) * dtype_size(call->compute_type),
                 spans[last]);
    while (index_advance(last, index, spans));

    struct slide slide = {.to = f->buffers[0], .count = dims_count(f->rank, spans), .weights = f->weights};
    COPY_ITEMS((char **)slide.spares, f->buffers + 2, SLIDE_SPARES);
    for (int i = 0; i < f->rank; i++) {
        if (f->windows[i] == 1)
            continue;
        slide.from = slide.to;
        slide.to = f->buffers[slide.from == f->buffers[0]];
        slide.stride = strides[i];
        slide.width = f->windows[i];
        slide.count -= (slide.width - 1) * slide.stride;
        f->slide(&slide);
        if (call->gufunc->numbers)
            slide.weights = (const char *)slide.weights + slide.width * size;
    }
    do
        store_row(f, call,
                  b->to + index_offset(last, index, b->to_strides) * dtype_size(call->node->stored_type),
                  (const char *)slide.to + index_offset(last, index, strides) * size, b->counts[last]);
    while (index_advance(last, index, b->counts));
}

static void run(struct gufunc_call *call)
{
    const struct filter *f = call->state;
    int64_t counts[TNSR_MAX_RANK], spans[TNSR_MAX_RANK], blocks[TNSR_MAX_RANK], index[TNSR_MAX_RANK] = {0};
    struct block b;
    for (int i = 0; i < f->rank; i++) {
        counts[i] = call->counts[f->axes[i]];
        spans[i] = counts[i] + f->windows[i] - 1;
        blocks[i] = ceil_div(counts[i], f->block[i]);
    }
    dims_strides(f->rank, spans, b.from_strides);
    dims_strides(f->rank, counts, b.to_strides);
    do {
        b.from = call->operands[0];
        b.to = call->out;
        for (int i = 0; i < f->rank; i++) {
            const int64_t start = index[i] * f->block[i];
            b.counts[i] = min64(f->block[i], counts[i] - start);
            b.from += start * b.from_strides[i] * dtype_size(call->compute_type);
            b.to += start * b.to_strides[i] * dtype_size(call->node->stored_type);
        }
        filter_block(f, call, &b);
    } while (index_advance(f->rank, index, blocks));
}

const struct gufunc_kernel windows_kernel = {prepare, run};
