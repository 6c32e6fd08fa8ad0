/* Matrix products. A long inner axis is cut into parts that run side by side where the results
 * alone would leave the device idle, and into dispatches that follow each other otherwise. */
#include "base/sizes.h"
#include "vulkan/steps.h"

enum {
    A_ALONG_INNER = 1,
    B_ALONG_INNER = 2,
    A_ALIGNED = 4,
    B_ALIGNED = 8,
    LANES_ADJACENT = 16,
    RESULTS_ALIGNED = 32
};
enum { MULTIPLY, ADD };

/* No invocation adds more terms than this. It bounds the rounding, keeps dispatches short, and
 * stays under the 65,535 loop turns after which lavapipe silently stops. */
enum { MOST_TILED_TERMS = 4096, MOST_DIRECT_TERMS = 512 };
enum { BUSY_GROUPS = 256, MOST_PARTS = 512, PART_GRAIN = 64 };

struct call {
    uint32_t a, b, c, zeros, rows, columns, batches, a_row, a_inner, b_inner, b_column;
    uint32_t inner_start, inner_end, part_length, parts, adds, arguments, batch_rank;
};

struct preparation {
    struct vulkan_device *device;
    const struct pass *pass;
    const struct step *step;
    struct prepared_step *prepared;
    struct product_extents e; /* of a full tile */
    int fragment_kind;        /* of its operands; -1 for those in the compute type's own type */
};

static int64_t patches_of(const struct prepared_step *prepared, const struct product_extents *e)
{
    return e->batches * ceil_div(e->rows, prepared->patch_rows) *
           ceil_div(e->columns, prepared->patch_columns);
}

/* Whether that many elements of these axes go into every tile's, those at the edges too. */
static bool divides_every_tile(const struct pass *pass, axis_set axes, int64_t count)
{
    int64_t common = 1;
    FOR_EACH_AXIS (axis, axes)
        common *= gcd64(pass->tile[axis], pass->extent[axis]);
    return common % count == 0;
}

/* Which way the operands lie, and whether their runs can be read that many elements at a time. */
static uint32_t layout_of(const struct preparation *p, int64_t count)
{
    const struct step *step = p->step;
    const bool a_along = p->e.a_inner == 1, b_along = p->e.b_inner == 1;
    return (a_along ? A_ALONG_INNER : 0U) | (b_along ? B_ALONG_INNER : 0U) |
           (divides_every_tile(p->pass, a_along ? step->inner_axes : step->row_axes, count)
                ? A_ALIGNED
                : 0U) |
           (divides_every_tile(p->pass, b_along ? step->inner_axes : step->column_axes, count)
                ? B_ALIGNED
                : 0U) |
           (divides_every_tile(p->pass, step->column_axes, 4) ? RESULTS_ALIGNED : 0U);
}

static tnsr_status prepare_cooperative(const struct preparation *p, tnsr_error *error)
{
    const struct capabilities *can = &p->device->gpu->can;
    const struct fragment fragment = can->fragments[p->fragment_kind];
    const struct tuning *tuning = &p->device->tuning;
    const int64_t widest = tuning->patch ? tuning->patch : WIDEST_PATCH;
    const uint32_t height = (uint32_t)min64(8L * fragment.m, max64(widest, 2L * fragment.m)),
                   width = (uint32_t)min64(8L * fragment.n, max64(widest, 2L * fragment.n)),
                   size =
                       tuning->subgroup ? (uint32_t)tuning->subgroup : can->subgroups.subgroupSize;
    if (tuning->subgroup &&
        (size < can->properties13.minSubgroupSize || size > can->properties13.maxSubgroupSize))
        return fail_device(error, "TNSR_VULKAN: %s has subgroups of %u to %u", p->device->card.name,
                           can->properties13.minSubgroupSize, can->properties13.maxSubgroupSize);
    /* Narrow subgroups have too few registers for a quarter of the sums. */
    const uint32_t subgroups = size <= 32 && width >= 4 * fragment.n ? 8 : 4,
                   invocations = subgroups * size;
    const uint32_t constants[] = {layout_of(p, 16 / dtype_size(p->step->args[0]->dtype)),
                                  fragment.m,
                                  fragment.n,
                                  fragment.k,
                                  invocations,
                                  subgroups,
                                  invocations,
                                  height,
                                  width};
    struct kernel_source source = module_for_cooperative(p->fragment_kind);
    source.subgroup_size = size;
    p->device->used_cooperative_matrices = true;
    *p->prepared = (struct prepared_step){.patch_rows = height,
                                          .patch_columns = width,
                                          .patches_per_group = 1,
                                          .longest_part = MOST_TILED_TERMS};
    return step_pipeline(p->device, source, constants, COUNT_OF(constants),
                         &p->prepared->pipelines[MULTIPLY], error);
}

static tnsr_status prepare_tiled(const struct preparation *p, tnsr_error *error)
{
    const bool is_large = min64(p->e.rows, p->e.columns) >= 256 &&
                          dtype_size(p->step->dtype) == 4 && p->device->tuning.patch != 64;
    const uint32_t own = is_large ? 8 : 4, both = A_ALIGNED | B_ALIGNED;
    const uint32_t layout = layout_of(p, 4), unrolled = p->device->tunes_kernels ? 16 : 1;
    const uint32_t constants[] = {((layout & both) == both ? both : 0) | (layout & RESULTS_ALIGNED),
                                  (uint32_t)(p->fragment_kind + 1), own, unrolled};
    *p->prepared = (struct prepared_step){.patch_rows = (int64_t)16 * own,
                                          .patch_columns = (int64_t)16 * own,
                                          .patches_per_group = 1,
                                          .longest_part = MOST_TILED_TERMS};
    return step_pipeline(p->device, module_for_product(p->step->dtype, true), constants,
                         COUNT_OF(constants), &p->prepared->pipelines[MULTIPLY], error);
}

/* Neighbours follow the larger operand's runs: 32 of them, where it has that many patches or steps.
 */
static tnsr_status prepare_direct(const struct preparation *p, tnsr_error *error)
{
    struct prepared_step *prepared = p->prepared;
    const bool are_adjacent = (p->e.rows >= p->e.columns ? p->e.a_inner : p->e.b_inner) == 1;
    *prepared = (struct prepared_step){.patch_rows = p->e.rows > 1 ? 4 : 1,
                                       .patch_columns = p->e.columns > 1 ? 4 : 1};
    int64_t lanes = are_adjacent ? 32 : 4;
    while (lanes < GROUP_SIZE && GROUP_SIZE / lanes > patches_of(prepared, &p->e))
        lanes *= 2;
    while (lanes > 1 && (p->e.inner <= PART_GRAIN || 8 * lanes > p->e.inner))
        lanes /= 2;
    prepared->patches_per_group = GROUP_SIZE / lanes;
    prepared->longest_part = MOST_DIRECT_TERMS * lanes;
    const uint32_t constants[] = {layout_of(p, 4) | (are_adjacent ? LANES_ADJACENT : 0U),
                                  (uint32_t)(p->fragment_kind + 1), (uint32_t)prepared->patch_rows,
                                  (uint32_t)prepared->patch_columns, (uint32_t)lanes};
    return step_pipeline(p->device, module_for_product(p->step->dtype, false), constants,
                         COUNT_OF(constants), &prepared->pipelines[MULTIPLY], error);
}

static tnsr_status prepare_multiplier(const struct preparation *p, tnsr_error *error)
{
    static const feature_set needed[FRAGMENT_KINDS] = {
        FEATURE(COOPERATIVE_F16), FEATURE(COOPERATIVE_BF16), FEATURE(COOPERATIVE_I8),
        FEATURE(COOPERATIVE_I8)};
    const feature_set features = p->device->card.features;
    const int kind = p->fragment_kind;
    if (min64(p->e.rows, p->e.columns) <= 16 || max64(p->e.rows, p->e.columns) <= 32)
        return prepare_direct(p, error);
    if (kind >= 0 && features & needed[kind] && p->device->gpu->can.fragments[kind].m)
        return prepare_cooperative(p, error);
    return features & FEATURE(TILED) ? prepare_tiled(p, error) : prepare_direct(p, error);
}

tnsr_status vulkan_product_prepare(struct vulkan_device *device, const struct pass *pass,
                                   const struct step *step, struct prepared_step *prepared,
                                   tnsr_error *error)
{
    const tnsr_dtype operands = step->args[0]->dtype;
    const struct tile full = pass_full_tile(pass);
    static const int fragment_kinds[DTYPE_COUNT] = {[TNSR_F16] = FRAGMENT_F16,
                                                    [TNSR_BF16] = FRAGMENT_BF16,
                                                    [TNSR_I8] = FRAGMENT_I8,
                                                    [TNSR_U8] = FRAGMENT_U8};
    const struct preparation p = {device,
                                  pass,
                                  step,
                                  prepared,
                                  step_product_extents(step, pass, &full),
                                  operands == step->dtype ? -1 : fragment_kinds[operands]};
    TRY(prepare_multiplier(&p, error));
    const int64_t groups = ceil_div(patches_of(prepared, &p.e), prepared->patches_per_group),
                  useful = p.e.inner / (prepared->longest_part / 8),
                  affordable = pass->memory_bytes / step_bytes(step, pass->tile);
    prepared->parts =
        max64(1, min64(min64(useful, BUSY_GROUPS / groups), min64(MOST_PARTS, affordable)));
    prepared->parameter_words = (int64_t)3 * step->order.rank + 1;
    if (prepared->parts == 1 && pass->splits == 1)
        return TNSR_OK;
    static const uint32_t adds_parts[] = {0, 0, 1, 1, 1, true};
    prepared->scratch_bytes = prepared->parts * step_bytes(step, pass->tile);
    return step_pipeline(device, module_for_product(step->dtype, false), adds_parts,
                         COUNT_OF(adds_parts), &prepared->pipelines[ADD], error);
}

static void add_parts(struct vulkan_worker *worker, const struct step *step,
                      const struct tile *tile, uint32_t parts, bool adds)
{
    const int64_t results = tile_elements(tile->count, step->order.set);
    const struct call call = {.a = word_offset(worker->prepared->scratch_offset),
                              .c = word_offset(step->offset),
                              .rows = 1,
                              .columns = 1,
                              .batches = (uint32_t)results,
                              .parts = parts,
                              .adds = adds};
    step_dispatch(worker, worker->prepared->steps[step->index].pipelines[ADD], worker->set, &call,
                  sizeof call, ceil_div(results, GROUP_SIZE));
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
    const int64_t length =
        min64(prepared->longest_part, round_up(ceil_div(e.inner, prepared->parts), PART_GRAIN));
    const bool splits = prepared->parts > 1;
    struct call call = {word_offset(step->args[0]->offset),
                        word_offset(step->args[1]->offset),
                        word_offset(splits ? worker->prepared->scratch_offset : step->offset),
                        word_offset(worker->prepared->failure_offset + ZEROS_OFFSET),
                        (uint32_t)e.rows,
                        (uint32_t)e.columns,
                        (uint32_t)e.batches,
                        (uint32_t)e.a_row,
                        (uint32_t)e.a_inner,
                        (uint32_t)e.b_inner,
                        (uint32_t)e.b_column,
                        .part_length = (uint32_t)length,
                        .arguments = send_batches(worker, step, &e.batch),
                        (uint32_t)e.batch.rank};
    for (; call.inner_start < e.inner; call.inner_start = call.inner_end, first = false) {
        call.inner_end = (uint32_t)min64(e.inner, call.inner_start + prepared->parts * length);
        call.parts = (uint32_t)ceil_div(call.inner_end - call.inner_start, length);
        call.adds = !first && !splits;
        step_dispatch(worker, prepared->pipelines[MULTIPLY], worker->set, &call, sizeof call,
                      ceil_div(call.parts * patches_of(prepared, &e), prepared->patches_per_group));
        if (splits)
            add_parts(worker, step, tile, call.parts, !first);
    }
}
