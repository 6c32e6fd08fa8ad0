/* Moving sums, extremes and correlations. A tile is cut into blocks that the cache holds, and a
 * block is filtered along one axis after another. It keeps its strides meanwhile, so that each axis
 * is one flat loop; what that computes in the margins is never used.
 *
 * Where the rows of the first such axis are long, a block is one of them: rows pass through a ring,
 * so that the work stays in the nearest cache. */
#include "base/sizes.h"
#include "cpu/worker.h"
#include "tensor/scalar.h"

enum {
    ROW_BYTES = 4096,
    SHORTEST_RING_ROW = 64,
    BLOCK_BYTES = 256 * 1024,
    LEAST_ROW = 256,
    START_BYTES = 512,
    LINE_PAIR = 2 * CACHE_LINE,
    PIECE = 512
};

struct filter {
    tnsr_dtype type; /* that it works in */
    void (*slide)(const struct slide *);
    int rank; /* without the axes that have one element and no window */
    int axes[TNSR_MAX_RANK];
    int64_t windows[TNSR_MAX_RANK], block[TNSR_MAX_RANK];
    char *buffers[2 + SLIDE_SPARES], *weights;
    map_kernel *decode, *widen; /* either may be NULL */
    bool converts_in_sums;      /* as it does for f32, in place of `widen` */
    double divisor;
    int last_window; /* the last axis that has one */
    int first;       /* a block has the axes from this one on */
    char *ring; /* NULL, or a row for each place in the window of axis `first - 1`, and one more */
    int64_t buffer_bytes; /* of a row of the ring, too */
};

static int64_t block_elements(const struct filter *f)
{
    int64_t elements = 1;
    for (int i = f->first; i < f->rank; i++)
        elements *= f->block[i] + f->windows[i] - 1;
    return elements;
}

/* Halves the axis that is longest beside its window, and stops before margins outweigh results. */
static void choose_block(struct filter *f)
{
    while (block_elements(f) * dtype_size(f->type) >
           (f->first ? ROW_BYTES + ROW_BYTES / 4 : BLOCK_BYTES)) {
        int best = -1;
        double most = 1;
        for (int i = f->first; i < f->rank; i++) {
            const double room = (double)f->block[i] /
                                (double)max64(f->windows[i], i == f->rank - 1 ? LEAST_ROW / 4 : 1);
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
    f->converts_in_sums =
        adds && call->compute_type == TNSR_F32 && call->node->stored_type == TNSR_F32;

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
        f->last_window = window > 1 ? f->rank : f->last_window;
        f->axes[f->rank] = axis;
        f->windows[f->rank] = window;
        f->block[f->rank++] = call->counts[axis];
        f->divisor *= call->gufunc->op == GUFUNC_WINDOW_MEAN ? (double)window : 1;
        taps += window > 1 && call->gufunc->numbers ? window : 0;
    }
    int windowed = 0;
    while (f->windows[windowed] == 1)
        windowed++;
    if (!call->gufunc->numbers &&
        dims_count(f->rank - windowed - 1, f->block + windowed + 1) >= SHORTEST_RING_ROW)
        f->first = windowed + 1;
    for (int i = 0; i < f->first - 1; i++)
        f->block[i] = 1;
    choose_block(f);

    const int size = dtype_size(f->type);
    f->weights = arena_alloc(arena, taps, (size_t)size);
    for (int64_t i = 0; f->weights && i < taps; i++)
        scalar_set(f->type, f->weights, i, call->gufunc->numbers[i]);
    /* Pages that are never touched cost nothing. The odd lines keep buffers out of each other's
     * cache sets. */
    const int64_t bytes =
        round_up((2 * block_elements(f) + INT64_C(2) * SLIDE_SLACK) * size, 4096) +
        INT64_C(9) * CACHE_LINE;
    char *memory = arena_alloc(arena, COUNT_OF(f->buffers) + 1, (size_t)bytes);
    for (int i = 0; memory && i < COUNT_OF(f->buffers); i++)
        f->buffers[i] = first_cache_line(memory) + i * bytes;
    f->buffer_bytes = round_up(block_elements(f) * size, INT64_C(4) * CACHE_LINE) + CACHE_LINE;
    if (f->first)
        f->ring = arena_alloc(arena, f->windows[f->first - 1] + 2, (size_t)f->buffer_bytes);
    if (f->ring)
        f->ring = first_cache_line(f->ring);
    return memory && f->weights && (f->ring || !f->first);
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
            f->widen(to + done * dtype_size(f->type), decoded, NULL, NULL,
                     min64(PIECE, count - done));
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
    int64_t spans[TNSR_MAX_RANK], strides[TNSR_MAX_RANK]; /* with margins, as it lies in a buffer */
    int64_t elements;
    int run_axis; /* from this axis on, the block is one run in the operand, and in the result */
    int64_t index[TNSR_MAX_RANK]; /* 0, between walks over its rows */
};

static void load_block(const struct filter *f, const struct gufunc_call *call, struct block *b,
                       char *to, const char *from)
{
    const int first = f->first, outer = b->run_axis - first;
    do
        load_row(f, call,
                 to + index_offset(outer, b->index, b->strides + first) * dtype_size(f->type),
                 from + index_offset(outer, b->index, b->from_strides + first) *
                            dtype_size(call->compute_type),
                 b->spans[b->run_axis] * b->strides[b->run_axis]);
    while (index_advance(outer, b->index, b->spans + first));
}

/* Whether the slide along this axis can store the block's results itself. */
static bool narrows(const struct filter *f, const struct block *b, int axis)
{
    return f->converts_in_sums && b->run_axis == f->first && axis == f->last_window;
}

/* Filters what is in the first buffer along the block's own axes, and stores it. */
static void finish_block(const struct filter *f, const struct gufunc_call *call, struct block *b,
                         char *to)
{
    const int first = f->first, outer = b->run_axis - first, size = dtype_size(f->type);
    struct slide slide = {
        .to = f->buffers[0], .count = b->elements, .weights = f->weights, .scale = 1 / f->divisor};
    COPY_ITEMS((char **)slide.spares, f->buffers + 2, SLIDE_SPARES);
    for (int i = first; i < f->rank; i++) {
        if (f->windows[i] == 1)
            continue;
        slide.from = slide.to;
        slide.to = f->buffers[slide.from == f->buffers[0]];
        slide.stride = b->strides[i];
        slide.width = f->windows[i];
        slide.count -= (slide.width - 1) * slide.stride;
        slide.narrowed = narrows(f, b, i) ? (float *)to : NULL;
        f->slide(&slide);
        if (call->gufunc->numbers)
            slide.weights = (const char *)slide.weights + slide.width * size;
    }
    if (narrows(f, b, f->last_window))
        return;
    do
        store_row(f, call,
                  to + index_offset(outer, b->index, b->to_strides + first) *
                           dtype_size(call->node->stored_type),
                  (const char *)slide.to + index_offset(outer, b->index, b->strides + first) * size,
                  b->counts[b->run_axis] * b->strides[b->run_axis]);
    while (index_advance(outer, b->index, b->counts + first));
}

static char *ring_row(const struct filter *f, int64_t place)
{
    return f->ring + place * f->buffer_bytes;
}

static void combine_rows(const struct filter *f, struct slide *slide, char *to, void *const *rows,
                         int64_t count)
{
    slide->to = to;
    slide->terms = rows;
    slide->width = count;
    f->slide(slide);
    slide->widened = NULL;
}

/* Puts the window that ends with the ring's row at `place` into the first buffer, or `narrowed`. A
 * narrow one is all the rows. Otherwise, as in van Herk's method, each row that is left from the
 * last round has been combined with those after it, and the extra row is all of this round so far.
 * The newest row is always the first term, as it may be yet to come from `widened`. */
static void combine_ring(const struct filter *f, const struct block *b, int64_t place,
                         const float *widened, float *narrowed)
{
    const int64_t width = f->windows[f->first - 1];
    struct slide slide = {.count = b->elements, .widened = widened, .scale = 1 / f->divisor};
    void *rows[SLIDE_FEW_TERMS] = {ring_row(f, place), ring_row(f, width)};
    if (width <= SLIDE_FEW_TERMS) {
        for (int64_t k = 1; k < width; k++)
            rows[k] = ring_row(f, place + k < width ? place + k : place + k - width);
    } else if (place < width - 1) {
        combine_rows(f, &slide, rows[1], rows, place > 0 ? 2 : 1);
        rows[0] = ring_row(f, place + 1);
    } else {
        for (int64_t k = width - 2; k > 0; rows[0] = ring_row(f, k--)) {
            rows[1] = ring_row(f, k);
            combine_rows(f, &slide, rows[1], rows, 2);
        }
        rows[1] = ring_row(f, 0);
    }
    slide.narrowed = narrowed;
    combine_rows(f, &slide, f->buffers[0], rows, width <= SLIDE_FEW_TERMS ? width : 2);
}

static void filter_through_ring(const struct filter *f, const struct gufunc_call *call,
                                struct block *b)
{
    const int axis = f->first - 1, size = dtype_size(call->compute_type);
    const int64_t width = f->windows[axis], from_stride = b->from_strides[axis] * size,
                  to_stride = b->to_strides[axis] * dtype_size(call->node->stored_type);
    for (int64_t row = 0; row < b->spans[axis]; row++) {
        const char *from = b->from + row * from_stride;
        /* The processor would not guess where a row starts, but follows it from there. */
        for (int64_t at = 0; row + 2 < b->spans[axis] && at < START_BYTES; at += LINE_PAIR)
            __builtin_prefetch(from + 2 * from_stride + at, 0, 2);
        const bool widens = f->converts_in_sums && b->run_axis == f->first && row >= width - 1;
        if (!widens)
            load_block(f, call, b, ring_row(f, row % width), from);
        if (row < width - 1)
            continue;
        char *to = b->to + (row - width + 1) * to_stride;
        combine_ring(f, b, row % width, widens ? (const float *)from : NULL,
                     narrows(f, b, axis) ? (float *)to : NULL);
        finish_block(f, call, b, to);
    }
}

static void filter_block(const struct filter *f, const struct gufunc_call *call, struct block *b)
{
    for (int i = 0; i < f->rank; i++)
        b->spans[i] = b->counts[i] + f->windows[i] - 1;
    dims_strides(f->rank, b->spans, b->strides);
    b->elements = dims_count(f->rank - f->first, b->spans + f->first);
    /* Whole axes without a window, such as a pixel's colours, lengthen the run. */
    b->run_axis = f->rank - 1;
    while (b->run_axis > f->first &&
           b->to_strides[b->run_axis - 1] == b->strides[b->run_axis - 1] &&
           f->windows[b->run_axis] == 1)
        b->run_axis--;
    if (f->ring) {
        filter_through_ring(f, call, b);
    } else {
        load_block(f, call, b, f->buffers[0], b->from);
        finish_block(f, call, b, b->to);
    }
}

static void run(struct gufunc_call *call)
{
    const struct filter *f = call->state;
    int64_t counts[TNSR_MAX_RANK], spans[TNSR_MAX_RANK], blocks[TNSR_MAX_RANK],
        index[TNSR_MAX_RANK] = {0};
    struct block b = {0};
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
