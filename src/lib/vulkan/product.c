/* Matrix products. A long inner axis is cut into parts that run side by side where the results
 * alone would leave the device idle, and into dispatches that follow each other otherwise. */
#include "base/sizes.h"
#include "vulkan/steps.h"

enum { TILED, THIN, ADD_PARTS };
enum { AS_LANE, FROM_F16, FROM_I8, FROM_U8 };
enum { MULTIPLY, ADD };

/* No invocation goes further along the inner axis than this. It keeps submissions short, and
 * stays under the 65,535 loop turns after which lavapipe silently stops. */
enum { PART_LENGTH = 512 };
enum { BUSY_INVOCATIONS = 64 * 1024, MOST_PARTS = 1024, SMALLEST_TILED = 16 };

struct call {
    uint32_t a, b, c, rows, columns, batches, a_row, a_inner, b_inner, b_column;
    uint32_t inner_start, inner_end, part_length, parts, adds, arguments, batch_rank;
};

static int64_t groups_per_part(const struct prepared_step *prepared, int64_t batches, int64_t rows,
                               int64_t columns)
{
    if (!prepared->block_rows)
        return ceil_div(batches * rows * columns, GROUP_SIZE);
    return batches * ceil_div(rows, prepared->block_rows) *
           ceil_div(columns, prepared->block_columns);
}

static tnsr_status prepare_cooperative(struct vulkan_device *device, int kind,
                                       struct prepared_step *prepared, tnsr_error *error)
{
    const struct fragment fragment = device->gpu->can.fragments[kind];
    const uint32_t constants[] = {4 * device->gpu->can.subgroups.subgroupSize, fragment.m,
                                  fragment.n, fragment.k};
    struct kernel_source source = module_for_cooperative(kind);
    source.needs_full_subgroups = device->used_cooperative_matrices = true;
    prepared->block_rows = (int64_t)8 * fragment.m;
    prepared->block_columns = (int64_t)8 * fragment.n;
    return step_pipeline(device, source, constants, COUNT_OF(constants),
                         &prepared->pipelines[MULTIPLY], error);
}

static tnsr_status prepare_multiplier(struct vulkan_device *device, const struct step *step,
                                      int64_t least_side, struct prepared_step *prepared,
                                      tnsr_error *error)
{
    const tnsr_dtype operands = step->args[0]->dtype;
    const uint32_t form = operands == step->dtype ? AS_LANE
                          : operands == TNSR_F16  ? FROM_F16
                          : operands == TNSR_I8   ? FROM_I8
                                                  : FROM_U8;
    const bool thin = least_side <= SMALLEST_TILED;
    if (!thin && form != AS_LANE && device->gpu->can.fragments[form - FROM_F16].m)
        return prepare_cooperative(device, (int)form - FROM_F16, prepared, error);
    const uint32_t patch = least_side >= 256 && dtype_size(step->dtype) == 4 ? 8 : 4;
    prepared->block_rows = thin ? 0 : 8 * patch;
    prepared->block_columns = thin ? 0 : 16 * patch;
    return step_pipeline(device, module_for_product(step->dtype),
                         (uint32_t[]){thin ? THIN : TILED, form, patch}, 3,
                         &prepared->pipelines[MULTIPLY], error);
}

tnsr_status vulkan_product_prepare(struct vulkan_device *device, const struct pass *pass,
                                   const struct step *step, struct prepared_step *prepared,
                                   tnsr_error *error)
{
    const int64_t rows = tile_elements(pass->tile, step->row_axes),
                  columns = tile_elements(pass->tile, step->column_axes);
    const int64_t results = tile_elements(pass->tile, step->order.set),
                  inner = tile_elements(pass->tile, step->inner_axes);
    TRY(prepare_multiplier(device, step, min64(rows, columns), prepared, error));
    const int64_t invocations =
        prepared->block_rows
            ? groups_per_part(prepared, results / rows / columns, rows, columns) * GROUP_SIZE
            : results;
    const int64_t useful = ceil_div(inner, prepared->block_rows ? PART_LENGTH : 32);
    const int64_t affordable = pass->memory_bytes / step_bytes(step, pass->tile);
    prepared->parts = max64(
        1, min64(min64(useful, BUSY_INVOCATIONS / invocations), min64(MOST_PARTS, affordable)));
    prepared->parameter_words = (int64_t)3 * step->order.rank + 1;
    if (prepared->parts == 1 && pass->splits == 1)
        return TNSR_OK;
    prepared->scratch_bytes = prepared->parts * step_bytes(step, pass->tile);
    return step_pipeline(device, module_for_product(step->dtype), (uint32_t[]){ADD_PARTS}, 1,
                         &prepared->pipelines[ADD], error);
}

static void add_parts(struct vulkan_worker *worker, const struct step *step,
                      const struct tile *tile, uint32_t parts, bool adds)
{
    const int64_t results = tile_elements(tile->count, step->order.set);
    const struct call call = {word_offset(worker->prepared->scratch_offset),
                              0,
                              word_offset(step->offset),
                              1,
                              1,
                              (uint32_t)results,
                              .parts = parts,
                              adds};
    step_dispatch(worker, worker->prepared->steps[step->index].pipelines[ADD], &call, sizeof call,
                  ceil_div(results, GROUP_SIZE));
}

void vulkan_product_merge(struct vulkan_worker *worker, const struct step *step,
                          const struct tile *tile)
{
    add_parts(worker, step, tile, 1, true);
}

static uint32_t send_batches(struct vulkan_worker *worker, const struct step *step,
                             const struct strided *batch)
{
    uint32_t *at = worker->parameters;
    for (int i = batch->rank - 1; i >= 0; i--) {
        *at++ = (uint32_t)batch->count[i];
        *at++ = (uint32_t)batch->to[i];
        *at++ = (uint32_t)batch->from[i];
    }
    return step_send_parameters(worker, step, at - worker->parameters);
}

void vulkan_product_run(struct vulkan_worker *worker, const struct step *step,
                        const struct tile *tile, bool first)
{
    const struct prepared_step *prepared = &worker->prepared->steps[step->index];
    const struct product_extents e = step_product_extents(step, worker->base.pass, tile);
    const bool splits = prepared->parts > 1;
    struct call call = {word_offset(step->args[0]->offset),
                        word_offset(step->args[1]->offset),
                        word_offset(splits ? worker->prepared->scratch_offset : step->offset),
                        (uint32_t)e.rows,
                        (uint32_t)e.columns,
                        (uint32_t)e.batches,
                        (uint32_t)e.a_row,
                        (uint32_t)e.a_inner,
                        (uint32_t)e.b_inner,
                        (uint32_t)e.b_column,
                        .part_length = PART_LENGTH,
                        .arguments = send_batches(worker, step, &e.batch),
                        (uint32_t)e.batch.rank};
    for (; call.inner_start < e.inner; call.inner_start = call.inner_end, first = false) {
        call.inner_end = (uint32_t)min64(e.inner, call.inner_start + prepared->parts * PART_LENGTH);
        call.parts = (uint32_t)(prepared->block_rows
                                    ? ceil_div(call.inner_end - call.inner_start, PART_LENGTH)
                                    : prepared->parts);
        call.adds = !first && !splits;
        const int64_t groups =
            prepared->block_rows
                ? call.parts * groups_per_part(prepared, e.batches, e.rows, e.columns)
                : groups_per_part(prepared, call.parts * e.batches, e.rows, e.columns);
        step_dispatch(worker, prepared->pipelines[MULTIPLY], &call, sizeof call, groups);
        if (splits)
            add_parts(worker, step, tile, call.parts, !first);
    }
}
