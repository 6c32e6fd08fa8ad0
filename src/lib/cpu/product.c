/* Matrix products of one tile: by OpenBLAS where that pays, else by the built-in kernel. */
#include <stdlib.h>

#include "base/sizes.h"
#include "cpu/worker.h"

enum { SMALLEST_FOR_BLAS = 48, SHORTEST_EXACT_RUN = 64 };

/* A triangle is computed in strips. Narrow ones waste less of a small one. */
static int64_t strip_columns(int64_t side)
{
    return side > 1024 ? 128 : 64;
}

/* Integer products are exact in floats over short runs of the inner axis, and far faster. */
struct product_state {
    char *scratch; /* `scratch_bytes` for each thread */
    int64_t scratch_bytes;
    tnsr_dtype float_type;
    int64_t exact_run; /* 0 where floats are not used for integers */
    char *a, *b, *sums;
};

static tnsr_status allocate(char **memory, int64_t bytes, struct arena *arena, tnsr_error *error)
{
    *memory = arena_bulk(arena, bytes);
    return *memory ? TNSR_OK : fail_memory(error);
}

tnsr_status product_prepare(struct cpu_worker *worker, const struct step *step, struct arena *arena,
                            tnsr_error *error)
{
    struct product_state *state = worker->state[step->index] =
        ARENA_NEW(arena, struct product_state, 1);
    TRY_ALLOC(state, error);
    /* In one huge page, the packed panels spread evenly over the cache's sets. */
    const bool is_large = step_bytes(step->args[1], worker->base.pass->tile) >= MIB;
    state->scratch_bytes = is_large ? HUGE_PAGE_BYTES : PRODUCT_SCRATCH_BYTES;
    TRY(allocate(&state->scratch, worker->threads * state->scratch_bytes, arena, error));
    const int64_t *tile = worker->base.pass->tile;
    const double run = (step->dtype == TNSR_I32 ? 0x1p24 : 0x1p53) / (step->largest_term + 1);
    if (dtype_is_float(step->dtype) || step->dtype == TNSR_U64 || run < SHORTEST_EXACT_RUN ||
        min64(tile_elements(tile, step->row_axes), tile_elements(tile, step->column_axes)) <
            SMALLEST_FOR_BLAS)
        return TNSR_OK;
    state->float_type = step->dtype == TNSR_I32 ? TNSR_F32 : TNSR_F64;
    state->exact_run = (int64_t)run;
    TRY(allocate(&state->a, step_bytes(step->args[0], tile), arena, error));
    TRY(allocate(&state->b, step_bytes(step->args[1], tile), arena, error));
    return allocate(&state->sums,
                    tile_elements(tile, step->row_axes | step->column_axes) *
                        dtype_size(step->dtype),
                    arena, error);
}

/* With `from_compute_type` a float, the values are first made integers. */
static void accumulate(const struct cpu_worker *worker, tnsr_dtype compute_type, char *to,
                       tnsr_dtype from_compute_type, const char *from, int64_t count)
{
    enum { PIECE = 512 };
    const int size = dtype_size(compute_type);
    uint64_t converted[PIECE], sums[PIECE];
    for (int64_t done = 0; done < count; done += PIECE) {
        const int64_t piece = min64(PIECE, count - done);
        if (from_compute_type != compute_type)
            worker->kernels->conversion(OP_CONVERT, from_compute_type, compute_type)(
                converted, from + done * size, NULL, NULL, piece);
        worker->kernels->by_type[compute_type].maps[OP_ADD](
            sums, to + done * size,
            from_compute_type != compute_type ? (char *)converted : from + done * size, NULL,
            piece);
        copy_bytes(to + done * size, sums, piece * size);
    }
}

void product_add(const struct cpu_worker *worker, tnsr_dtype compute_type, void *to,
                 const void *from, int64_t count)
{
    accumulate(worker, compute_type, to, compute_type, from, count);
}

/* One matrix of a batch, or a block of it. */
struct product {
    const struct cpu_worker *worker;
    const struct product_state *state;
    tnsr_dtype compute_type;
    char *c;
    const char *a, *b;
    struct product_extents extents;
    bool adds;
    bool is_upper; /* the matrix is symmetric, and only its upper triangle need be computed */
    atomic_int scratches_taken;
};

static void multiply(const struct product *p, char *scratch)
{
    const struct product_extents *e = &p->extents;
    const bool large = min64(e->inner, min64(e->rows, e->columns)) >= SMALLEST_FOR_BLAS;
    if (p->worker->uses_blas && large && dtype_is_float(p->compute_type) &&
        blas_product(p->compute_type, p->c, p->a, p->b, e, p->adds))
        return;
    p->worker->kernels->by_type[p->compute_type].product(p->c, p->a, p->b, e, p->adds, scratch);
}

static struct product block_of(const struct product *whole, int64_t row, int64_t rows,
                               int64_t column, int64_t columns)
{
    const struct product_extents *e = &whole->extents;
    const int size = dtype_size(whole->compute_type);
    struct product block = {whole->worker,
                            whole->state,
                            whole->compute_type,
                            whole->c + (row * e->c_row + column) * size,
                            whole->a + row * e->a_row * size,
                            whole->b + column * e->b_column * size,
                            *e,
                            whole->adds};
    block.extents.columns = min64(columns, e->columns - column);
    block.extents.rows =
        min64(rows, (whole->is_upper ? column + block.extents.columns : e->rows) - row);
    return block;
}

/* The columns go from the right, so that a triangle's longest come first. */
static void multiply_blocks(struct pool *pool, void *context)
{
    struct product *whole = context;
    const int64_t across = ceil_div(whole->extents.columns, PRODUCT_BLOCK_COLUMNS),
                  width = whole->is_upper ? strip_columns(whole->extents.columns)
                                          : PRODUCT_BLOCK_COLUMNS;
    char *scratch = whole->state->scratch + whole->scratches_taken++ * whole->state->scratch_bytes;
    for (int64_t number; pool_next(pool, &number);) {
        const int64_t first = (across - 1 - number % across) * PRODUCT_BLOCK_COLUMNS;
        for (int64_t column = first; column < first + PRODUCT_BLOCK_COLUMNS; column += width) {
            const struct product block = block_of(whole, number / across * PRODUCT_BLOCK_ROWS,
                                                  PRODUCT_BLOCK_ROWS, column, width);
            if (block.extents.rows > 0 && block.extents.columns > 0)
                multiply(&block, scratch);
        }
    }
}

/* Fills in what multiply_blocks leaves out of a symmetric matrix. */
static void complete_triangle(const struct cpu_worker *worker, char *c, int64_t side, int size)
{
    const int64_t width = strip_columns(side);
    for (int64_t first = 0, below; (below = first + width) < side; first = below)
        worker->kernels->copy(c + (below * side + first) * size, c + (first * side + below) * size,
                              &(struct plane){side - below, width, side, 1, 1, side}, size);
}

static void multiply_as_floats(const struct product *p)
{
    const struct product_state *state = p->state;
    const struct product_extents *e = &p->extents;
    const int size = dtype_size(p->compute_type);
    struct product run = {p->worker, state, state->float_type, state->sums, .extents = *e};
    if (!p->adds)
        zero_bytes(p->c, e->rows * e->columns * size);
    for (int64_t done = 0; done < e->inner; done += state->exact_run) {
        run.a = p->a + done * e->a_inner * size;
        run.b = p->b + done * e->b_inner * size;
        run.extents.inner = min64(state->exact_run, e->inner - done);
        multiply(&run, state->scratch);
        accumulate(p->worker, p->compute_type, p->c, state->float_type, state->sums,
                   e->rows * e->columns);
    }
}

/* A tile on the diagonal of a symmetric product is symmetric itself. */
static bool is_triangle(const struct step *step, const struct tile *tile)
{
    const int row = axis_next(step->row_axes, 0), column = axis_next(step->column_axes, 0);
    return step->is_symmetric && step->streamed && dtype_is_float(step->dtype) &&
           tile->start[row] == tile->start[column] && tile->count[row] == tile->count[column];
}

void product_finish(const struct cpu_worker *worker, const struct step *step,
                    const struct tile *tile)
{
    const int64_t side = tile_elements(tile->count, step->row_axes), size = dtype_size(step->dtype);
    for (int64_t done = 0; is_triangle(step, tile) && done < step_bytes(step, tile->count);
         done += side * side * size)
        complete_triangle(worker, worker->base.host + step->offset + done, side, (int)size);
}

void product_run(struct cpu_worker *worker, const struct step *step, const struct tile *tile,
                 bool first)
{
    const struct product_state *state = worker->state[step->index];
    const struct product_extents extents = step_product_extents(step, worker->base.pass, tile);
    const int size = dtype_size(step->dtype);
    const char *a = worker->base.host + step->args[0]->offset,
               *b = worker->base.host + step->args[1]->offset;
    if (state->exact_run) {
        map_kernel *to_float =
            worker->kernels->conversion(OP_CONVERT, step->dtype, state->float_type);
        to_float(state->a, a, NULL, NULL, tile_elements(tile->count, step->args[0]->order.set));
        to_float(state->b, b, NULL, NULL, tile_elements(tile->count, step->args[1]->order.set));
        a = state->a;
        b = state->b;
    }
    const struct strided *batch = &extents.batch;
    const int64_t blocks = product_blocks(step, tile->count);
    int64_t index[MAX_AXES] = {0};
    struct product p = {worker,
                        state,
                        step->dtype,
                        worker->base.host + step->offset,
                        .extents = extents,
                        !first,
                        is_triangle(step, tile)};
    do {
        p.a = a + index_offset(batch->rank, index, batch->to) * size;
        p.b = b + index_offset(batch->rank, index, batch->from) * size;
        p.scratches_taken = 0;
        if (state->exact_run)
            multiply_as_floats(&p);
        else if (blocks > 1 ||
                 p.is_upper) /* even on one thread, as OpenBLAS's rounding may follow the shape */
            (void)pool_run(worker->threads,
                           ceil_div(extents.rows, PRODUCT_BLOCK_ROWS) *
                               ceil_div(extents.columns, PRODUCT_BLOCK_COLUMNS),
                           multiply_blocks, &p, NULL);
        else
            multiply(&p, state->scratch);
        p.c += extents.rows * extents.columns * size;
    } while (index_advance(batch->rank, index, batch->count));
}
