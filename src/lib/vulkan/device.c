/* Vulkan as a device: what it offers the planner, and the pipelines and room that a pass needs. */
#include <inttypes.h>

#include "base/sizes.h"
#include "vulkan/spirv.h"
#include "vulkan/steps.h"
#include "vulkan/vulkan.h"

enum { PUSH_BYTES = 128, MOST_GROUPS = 65535, MOST_CONSTANTS = 9 };

struct cached_pipeline {
    struct cached_pipeline *next;
    struct kernel_source source;
    tnsr_constant constants[MOST_CONSTANTS];
    VkPipeline pipeline;
    bool keeps_subnormals;
};

static tnsr_status compile(struct vulkan_device *device, struct cached_pipeline *cached,
                           struct arena *scratch, tnsr_error *error)
{
    struct kernel_source source = cached->source;
    struct float_controls controls = device->gpu->can.float_controls;
    if (!cached->keeps_subnormals)
        controls.keep_subnormals = 0;
    TRY(spirv_edit(&source, &controls, scratch, error));
    return pipeline_create(&cached->pipeline, device->signature, device->arena, &source, error);
}

tnsr_status step_pipeline(struct vulkan_device *device, struct kernel_source source,
                          const uint32_t *constants, int count, VkPipeline *pipeline,
                          tnsr_error *error)
{
    struct cached_pipeline wanted = {device->pipelines, source}, *found = device->pipelines;
    wanted.keeps_subnormals = device->card.features & FEATURE(SUBNORMALS);
    for (int i = 0; i < count; i++)
        wanted.constants[i] = (tnsr_constant){(uint32_t)i, 4, constants[i]};
    while (found && !(found->source.bytes == source.bytes &&
                      found->keeps_subnormals == wanted.keeps_subnormals &&
                      memcmp(found->constants, wanted.constants, sizeof wanted.constants) == 0 &&
                      memcmp(found->source.code, source.code, source.bytes) == 0))
        found = found->next;
    if (!found) {
        found = arena_copy(device->arena, &wanted, 1, sizeof wanted);
        TRY_ALLOC(found, error);
        found->source.code = arena_copy(device->arena, source.code, 1, source.bytes);
        TRY_ALLOC(found->source.code, error);
        found->source.constants = found->constants;
        found->source.constant_count = count;
        struct arena scratch = {0};
        const tnsr_status status = compile(device, found, &scratch, error);
        arena_free(&scratch);
        TRY(status);
        device->pipelines = found;
    }
    *pipeline = found->pipeline;
    return TNSR_OK;
}

uint32_t step_send_parameters(struct vulkan_worker *worker, const struct step *step, int64_t count)
{
    const int64_t offset = worker->prepared->steps[step->index].parameter_offset;
    commands_update(worker->commands, worker->memory, offset, worker->parameters, 4 * count);
    return word_offset(offset);
}

void step_dispatch(struct vulkan_worker *worker, VkPipeline pipeline, VkDescriptorSet set,
                   const void *push, size_t push_bytes, int64_t groups)
{
    const int64_t layers = ceil_div(groups, MOST_GROUPS);
    const uint32_t grid[3] = {(uint32_t)ceil_div(groups, layers), (uint32_t)layers, 1};
    commands_dispatch(worker->commands, worker->prepared->device->signature, pipeline, set, push,
                      push_bytes, grid);
}

uint32_t step_compute_type_number(tnsr_dtype compute_type)
{
    static const uint32_t by_type[DTYPE_COUNT] = {
        [TNSR_I32] = 0, [TNSR_I64] = 1, [TNSR_U64] = 2, [TNSR_F32] = 3, [TNSR_F64] = 4};
    return by_type[compute_type];
}

static tnsr_status prepare_step(struct vulkan_device *device, const struct pass *pass,
                                const struct step *step, struct prepared_step *prepared,
                                tnsr_error *error)
{
    switch (step->kind) {
    case STEP_LOAD:
        return step_loads_span(step) ? vulkan_windows_prepare(device, prepared, error) : TNSR_OK;
    case STEP_MAP: return vulkan_map_prepare(device, pass, step, prepared, error);
    case STEP_FOLD:
        return (step_ranks(step) ? vulkan_top_prepare : vulkan_fold_prepare)(device, pass, step,
                                                                             prepared, error);
    default: return vulkan_product_prepare(device, pass, step, prepared, error);
    }
}

static tnsr_status vulkan_prepare(struct device *base, const struct pass *pass, struct arena *arena,
                                  void **out, tnsr_error *error)
{
    struct vulkan_device *device = (struct vulkan_device *)base;
    struct prepared_pass *prepared = *out = ARENA_NEW(arena, struct prepared_pass, 1);
    struct prepared_step *steps = ARENA_NEW(arena, struct prepared_step, pass->step_count);
    TRY_ALLOC(prepared && steps, error);
    *prepared = (struct prepared_pass){device, pass, steps, pass->memory_bytes, pass->memory_bytes};
    for (int i = 0; i < pass->step_count; i++) {
        const struct step *step = pass->steps[i];
        TRY(prepare_step(device, pass, step, &steps[i], error));
        prepared->failure_offset =
            max64(prepared->failure_offset,
                  round_up(pass->memory_bytes + steps[i].scratch_bytes, ALIGNMENT));
        prepared->most_parameter_words =
            max64(prepared->most_parameter_words, steps[i].parameter_words);
        prepared->most_operands = (int)max64(prepared->most_operands, step->arg_count);
    }
    prepared->bytes = prepared->failure_offset + ALIGNMENT;
    for (int i = 0; i < pass->step_count; i++) {
        steps[i].parameter_offset = prepared->bytes;
        prepared->bytes += 4 * steps[i].parameter_words;
    }
    if (prepared->bytes > device->gpu->can.properties.limits.maxStorageBufferRange)
        return fail_device(error,
                           "%s: the smallest tile needs %" PRId64
                           " bytes, which is more than one binding holds",
                           base->name, prepared->bytes);
    return TNSR_OK;
}

void vulkan_notify_times(const struct device *base, const struct notifier *notifier)
{
    const struct vulkan_device *device = (const struct vulkan_device *)base;
    double ms[SPAN_KINDS];
    for (int span = 0; span < SPAN_KINDS; span++)
        ms[span] = (double)device->nanoseconds[span] / 1e6;
    if (device->gpu->can.has_timestamps)
        notify_verbose(
            notifier,
            "device time: kernels %.3f ms, transfers %.3f ms; of the kernels, products %.3f ms, "
            "folds %.3f ms, maps %.3f ms, moves %.3f ms",
            ms[SPAN_PRODUCTS] + ms[SPAN_FOLDS] + ms[SPAN_MAPS] + ms[SPAN_MOVES], ms[SPAN_TRANSFERS],
            ms[SPAN_PRODUCTS], ms[SPAN_FOLDS], ms[SPAN_MAPS], ms[SPAN_MOVES]);
    if (device->used_cooperative_matrices)
        notify_verbose(notifier, "matmul used cooperative matrices");
}

double vulkan_seconds(const struct device *device, enum rate kind)
{
    enum span span;
    if (kind == RATE_LINK)
        span = SPAN_TRANSFERS;
    else if (kind == RATE_MEMORY)
        span = SPAN_MAPS;
    else
        span = SPAN_PRODUCTS;
    return (double)((const struct vulkan_device *)device)->nanoseconds[span] / 1e9;
}

/* Scratch space can be as large again as the tile, and every worker has a tile of its own. */
static int64_t largest_tile(const struct vulkan_device *device)
{
    const int64_t wanted = device->tuning.tile_mib ? device->tuning.tile_mib * MIB : 256 * MIB;
    return min64(min64(device->card.binding_bytes / 20 * 9, device->card.memory_bytes / 32),
                 wanted);
}

/* The tile does not follow what is free, so that other programs change a plan only where they must.
 */
static void give_own_memory(struct device *device, int64_t free_bytes)
{
    const int64_t spare =
        free_bytes - free_bytes / 16 - device->largest_tile_bytes * 2 * device->most_workers;
    if (spare <= 0)
        return;
    device->own = (struct own_memory){spare, device->largest_tile_bytes, .link_nanoseconds = 0.1};
    device->flop_nanoseconds = 0.0002;
    device->work_factor = 0.02;
}

/* What the planner is told. The speeds are a middling card's, and only rank tiles. */
static void describe(struct vulkan_device *device)
{
    const struct card *card = &device->card;
    device->base = (struct device){
        .name = card->name,
        .preferred_tile_bytes = 64 * MIB,
        .largest_tile_bytes = largest_tile(device),
        .tile_nanoseconds = 100000,
        .flop_nanoseconds = 0.0005,
        .wide_flop_factor = 32,
        .narrow_flop_factor = 1,
        .work_factor = 1,
        .most_workers = device->tuning.workers ? (int)device->tuning.workers : MAX_QUEUES,
        .memory_copies = 2,
        .gathers_freely = true,
        .spreads_windows = card->features & FEATURE(WINDOWS),
        .copy_plane = plane_copy,
        .narrow_products = 1U << TNSR_F16 | 1U << TNSR_BF16 | 1U << TNSR_I8 | 1U << TNSR_U8,
        .computes = vulkan_computes,
        .prepare = vulkan_prepare};
    vulkan_set_worker_functions(&device->base);
    /* Any other device's memory is the host's, which --mem bounds. */
    if (card->is_discrete || device->forced & FEATURE(RESIDENT))
        give_own_memory(&device->base, card->free_bytes);
    if (!(card->features & FEATURE(RESIDENT)))
        device->base.own.resident_bytes = 0;
}

struct device vulkan_at_rates(const struct device *device, const double rates[RATE_COUNT])
{
    /* An operation of the cost model takes a core 0.1 ns, and is taken to move one f32. */
    const double core_bytes_per_second = 4 / 0.1e-9;
    struct device timed = *device;
    timed.own.link_nanoseconds = 1e9 / rates[RATE_LINK];
    timed.work_factor = core_bytes_per_second / rates[RATE_MEMORY];
    timed.flop_nanoseconds = 1e9 / rates[RATE_F32];
    timed.narrow_flop_factor = rates[RATE_F32] / rates[RATE_F16];
    if (rates[RATE_F64] > 0)
        timed.wide_flop_factor = rates[RATE_F32] / rates[RATE_F64];
    return timed;
}

tnsr_status vulkan_imagine_card(struct device **out, struct arena *arena, const struct card *card,
                                tnsr_error *error)
{
    static const struct card typical = {.name = "a typical card",
                                        .is_discrete = true,
                                        .offered = ALL_FEATURES,
                                        .features = ALL_FEATURES,
                                        .memory_bytes = 16384 * MIB,
                                        .free_bytes = 16384 * MIB,
                                        .binding_bytes = UINT32_MAX};
    struct vulkan_device *device = ARENA_NEW(arena, struct vulkan_device, 1);
    TRY_ALLOC(device, error);
    device->card = card ? *card : typical;
    TRY(tuning_from_environment(&device->tuning, error));
    describe(device);
    *out = &device->base;
    return TNSR_OK;
}

void vulkan_use_features(struct device *base, feature_set features, feature_set forced)
{
    struct vulkan_device *device = (struct vulkan_device *)base;
    device->card.features = features & device->gpu->card.features;
    device->forced = forced;
    describe(device);
}

void vulkan_note_software(const struct device *device, const struct notifier *person)
{
    gpu_note_software(((const struct vulkan_device *)device)->gpu, person);
}

bool vulkan_give_up_residence(struct device *device)
{
    const bool had = device->own.tile_bytes > 0;
    device->own = (struct own_memory){0};
    return had;
}

tnsr_status vulkan_open(struct device **out, struct arena *arena, int index,
                        struct card_check card_check, tnsr_error *error)
{
    struct vulkan_device *device = ARENA_NEW(arena, struct vulkan_device, 1);
    TRY_ALLOC(device, error);
    TRY(gpu_choose(&device->gpu, arena, index, error));
    TRY(card_check.run(card_check.user, &device->gpu->card, error));
    TRY(gpu_open(device->gpu, arena, false, error));
    TRY(signature_create(&device->signature, device->gpu, arena, 2, PUSH_BYTES, error));
    device->arena = arena;
    device->card = device->gpu->card;
    device->tuning = device->gpu->tuning;
    device->tunes_kernels = !device->card.is_software;
    describe(device);
    *out = &device->base;
    return TNSR_OK;
}
