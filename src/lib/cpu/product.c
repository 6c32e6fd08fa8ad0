/* Matrix products of one tile: by OpenBLAS where that pays, else by the built-in kernel. */
#include <stdlib.h>

#include "base/sizes.h"
#include "cpu/worker.h"

enum { SMALLEST_FOR_BLAS = 48, SHORTEST_EXACT_RUN = 64 };

/* Integer products are exact in floats over short runs of the inner axis, and far faster. */
struct product_state {
    char *scratch;
    tnsr_dtype float_lane;
    int64_t exact_run; /* 0 where floats are not used for integers */
    char *a, *b, *sums;
};

static tnsr_status allocate(char **memory, int64_t bytes, struct arena *arena, tnsr_error *error)
{
    TRY_ALLOC(*memory = bulk_alloc(bytes), error);
    return arena_defer(arena, free, *memory, error);
}

tnsr_status product_prepare(struct cpu_worker *worker, const struct step *step, struct arena *arena,
                            tnsr_error *error)
{
    struct product_state *state = worker->state[step->index] =
        ARENA_NEW(arena, struct product_state, 1);
    TRY_ALLOC(state, error);
    /* In one huge page, the packed panels spread evenly over the cache's sets. */
    const bool is_large = step_bytes(step->args[1], worker->base.pass->tile) >= MIB;
    TRY(allocate(&state->scratch, is_large ? HUGE_PAGE_BYTES : PRODUCT_SCRATCH_BYTES, arena,
                 error));
    const int64_t *tile = worker->base.pass->tile;
    const double run = (step->dtype == TNSR_I32 ? 0x1p24 : 0x1p53) / (step->largest_term + 1);
    if (dtype_is_float(step->dtype) || step->dtype == TNSR_U64 || run < SHORTEST_EXACT_RUN ||
        min64(tile_elements(tile, AXIS(step->row_axis)),
              tile_elements(tile, AXIS(step->column_axis))) < SMALLEST_FOR_BLAS)
        return TNSR_OK;
    state->float_lane = step->dtype == TNSR_I32 ? TNSR_F32 : TNSR_F64;
    state->exact_run = (int64_t)run;
    TRY(allocate(&state->a, step_bytes(step->args[0], tile), arena, error));
    TRY(allocate(&state->b, step_bytes(step->args[1], tile), arena, error));
    return allocate(&state->sums,
                    tile[step->row_axis] * tile[step->column_axis] * dtype_size(step->dtype), arena,
                    error);
}

/* With `from_lane` a float, the values are first made integers. */
static void accumulate(const struct cpu_worker *worker, tnsr_dtype lane, char *to,
                       tnsr_dtype from_lane, const char *from, int64_t count)
{
    enum { PIECE = 512 };
    const int size = dtype_size(lane);
    uint64_t converted[PIECE], sums[PIECE];
    for (int64_t done = 0; done < count; done += PIECE) {
        const int64_t piece = min64(PIECE, count - done);
        if (from_lane != lane)
            worker->kernels->conversion(OP_CONVERT, from_lane, lane)(converted, from + done * size,
                                                                     NULL, NULL, piece);
        worker->kernels->lanes[lane].maps[OP_ADD](
            sums, to + done * size, from_lane != lane ? (char *)converted : from + done * size,
            NULL, piece);
        copy_bytes(to + done * size, sums, piece * size);
    }
}

void product_add(const struct cpu_worker *worker, tnsr_dtype lane, void *to, const void *from,
                 int64_t count)
{
    accumulate(worker, lane, to, lane, from, count);
}

static void multiply(const struct cpu_worker *worker, const struct product_state *state,
                     tnsr_dtype lane, char *c, const char *a, const char *b,
                     const struct product_extents *extents, bool adds)
{
    const bool large =
        min64(extents->inner, min64(extents->rows, extents->columns)) >= SMALLEST_FOR_BLAS;
    if (worker->uses_blas && large && dtype_is_float(lane) &&
        blas_product(lane, c, a, b, extents, adds))
        return;
    if (!adds)
        zero_bytes(c, extents->rows * extents->columns * dtype_size(lane));
    worker->kernels->lanes[lane].product(c, a, b, extents, state->scratch);
}

static void multiply_as_floats(const struct cpu_worker *worker, const struct product_state *state,
                               tnsr_dtype lane, char *c, const char *a, const char *b,
                               const struct product_extents *extents, bool adds)
{
    const int size = dtype_size(lane);
    struct product_extents run = *extents;
    if (!adds)
        zero_bytes(c, extents->rows * extents->columns * size);
    for (int64_t done = 0; done < extents->inner; done += state->exact_run) {
        run.inner = min64(state->exact_run, extents->inner - done);
        multiply(worker, state, state->float_lane, state->sums, a + done * run.a_inner * size,
                 b + done * run.b_inner * size, &run, false);
        accumulate(worker, lane, c, state->float_lane, state->sums, run.rows * run.columns);
    }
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
            worker->kernels->conversion(OP_CONVERT, step->dtype, state->float_lane);
        to_float(state->a, a, NULL, NULL, tile_elements(tile->count, step->args[0]->order.set));
        to_float(state->b, b, NULL, NULL, tile_elements(tile->count, step->args[1]->order.set));
        a = state->a;
        b = state->b;
    }
    const struct strided *batch = &extents.batch;
    int64_t index[MAX_AXES] = {0};
    char *c = worker->base.host + step->offset;
    do {
        (state->exact_run ? multiply_as_floats : multiply)(
            worker, state, step->dtype, c, a + index_offset(batch->rank, index, batch->to) * size,
            b + index_offset(batch->rank, index, batch->from) * size, &extents, !first);
        c += extents.rows * extents.columns * size;
    } while (index_advance(batch->rank, index, batch->count));
}
