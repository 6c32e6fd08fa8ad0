/* Vulkan as a device: what it offers the planner, and the pipelines and room that a pass needs. */
#include <inttypes.h>

#include "base/sizes.h"
#include "vulkan/steps.h"
#include "vulkan/vulkan.h"

enum { PUSH_BYTES = 128, MOST_GROUPS = 65535, MOST_CONSTANTS = 9 };

struct cached_pipeline {
    struct cached_pipeline *next;
    struct kernel_source source;
    tnsr_constant constants[MOST_CONSTANTS];
    VkPipeline pipeline;
};

tnsr_status step_pipeline(struct vulkan_device *device, struct kernel_source source,
                          const uint32_t *constants, int count, VkPipeline *pipeline,
                          tnsr_error *error)
{
    struct cached_pipeline wanted = {device->pipelines, source}, *found = device->pipelines;
    for (int i = 0; i < count; i++)
        wanted.constants[i] = (tnsr_constant){(uint32_t)i, 4, constants[i]};
    while (found && !(found->source.bytes == source.bytes &&
                      memcmp(found->constants, wanted.constants, sizeof wanted.constants) == 0 &&
                      memcmp(found->source.code, source.code, source.bytes) == 0))
        found = found->next;
    if (!found) {
        TRY_ALLOC(found = arena_copy(device->arena, &wanted, 1, sizeof wanted), error);
        TRY_ALLOC(found->source.code = arena_copy(device->arena, source.code, 1, source.bytes),
                  error);
        found->source.constants = found->constants;
        found->source.constant_count = count;
        TRY(pipeline_create(&found->pipeline, device->signature, device->arena, &found->source,
                            error));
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

tnsr_status step_check_lanes(const struct vulkan_device *device, bool with_i64, bool with_f64,
                             tnsr_error *error)
{
    if (!device->gpu)
        return TNSR_OK;
    const VkPhysicalDeviceFeatures *features = &device->gpu->can.features.features;
    if (with_f64 && !features->shaderFloat64)
        return fail_device(error, "%s: this needs f64, and the device lacks shaderFloat64",
                           device->gpu->name);
    if (with_i64 && !features->shaderInt64)
        return fail_device(error,
                           "%s: this needs 64-bit integers, and the device lacks shaderInt64",
                           device->gpu->name);
    return TNSR_OK;
}

static tnsr_status check_step(const struct vulkan_device *device, const struct step *step,
                              tnsr_error *error)
{
    if (dtype_is_complex(step->dtype))
        return fail_device(error, "vulkan: complex numbers run only on the CPU");
    if (step->kind == STEP_FOLD && vulkan_fold_number(step->fold->op) < 0)
        return fail_device(error, "vulkan: %s runs only on the CPU",
                           fold_table[step->fold->op].name);
    if (step->kind == STEP_MAP)
        return vulkan_map_check(device, step, error);
    return step_check_lanes(
        device, step->kind == STEP_MATMUL && (step->dtype == TNSR_I64 || step->dtype == TNSR_U64),
        step->kind != STEP_LOAD && step->args[0]->dtype == TNSR_F64, error);
}

tnsr_status vulkan_check(const struct device *device, const struct pass *pass, tnsr_error *error)
{
    for (int i = 0; i < pass->step_count; i++) {
        const tnsr_status status =
            check_step((const struct vulkan_device *)device, pass->steps[i], error);
        if (status != TNSR_OK)
            return with_hint(status, error, "use --device cpu or --device auto");
    }
    return TNSR_OK;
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
        if (step->kind != STEP_LOAD)
            TRY((step->kind == STEP_MAP ? vulkan_map_prepare
                 : step->kind == STEP_FOLD
                     ? vulkan_fold_prepare
                     : vulkan_product_prepare)(device, pass, step, &steps[i], error));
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
    if (device->gpu->has_timestamps)
        notify_verbose(
            notifier,
            "device time: kernels %.3f ms, transfers %.3f ms; of the kernels, products %.3f ms, "
            "folds %.3f ms, maps %.3f ms, moves %.3f ms",
            ms[SPAN_PRODUCTS] + ms[SPAN_FOLDS] + ms[SPAN_MAPS] + ms[SPAN_MOVES], ms[SPAN_TRANSFERS],
            ms[SPAN_PRODUCTS], ms[SPAN_FOLDS], ms[SPAN_MAPS], ms[SPAN_MOVES]);
    if (device->used_cooperative_matrices)
        notify_verbose(notifier, "matmul used cooperative matrices");
}

/* The speeds are a middling card's, and have not been measured. They err against it. */
static struct device any_device(const char *name)
{
    return (struct device){.name = name,
                           .preferred_tile_bytes = 64 * MIB,
                           .tile_nanoseconds = 100000,
                           .flop_nanoseconds = 0.0005,
                           .wide_flop_factor = 32,
                           .work_factor = 1,
                           .most_workers = MAX_QUEUES,
                           .memory_copies = 2,
                           .gathers_freely = true,
                           .copy_plane = plane_copy,
                           .narrow_products =
                               1U << TNSR_F16 | 1U << TNSR_BF16 | 1U << TNSR_I8 | 1U << TNSR_U8,
                           .prepare = vulkan_prepare};
}

/* Scratch space can be as large again as the tile, and every worker has a tile of its own. */
static int64_t largest_tile(int64_t binding_bytes, int64_t memory_bytes)
{
    return min64(min64(binding_bytes / 20 * 9, memory_bytes / 32), 256 * MIB);
}

/* The tile does not follow what is free, so that other programs change a plan only where they must.
 */
static void give_own_memory(struct device *device, int64_t free_bytes)
{
    const int64_t spare =
        free_bytes - free_bytes / 16 - device->largest_tile_bytes * 2 * MAX_QUEUES;
    if (spare <= 0)
        return;
    device->own = (struct own_memory){spare, device->largest_tile_bytes, .link_nanoseconds = 0.1};
    device->flop_nanoseconds = 0.0002;
    device->work_factor = 0.02;
}

tnsr_status vulkan_imagine_card(struct device **out, struct arena *arena, tnsr_error *error)
{
    const int64_t memory_bytes = 16384 * MIB;
    struct vulkan_device *device = ARENA_NEW(arena, struct vulkan_device, 1);
    TRY_ALLOC(device, error);
    device->base = any_device("a typical card");
    device->base.largest_tile_bytes = largest_tile(UINT32_MAX, memory_bytes);
    give_own_memory(*out = &device->base, memory_bytes);
    return TNSR_OK;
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

tnsr_status vulkan_open(struct device **out, struct arena *arena, int index, tnsr_error *error)
{
    struct vulkan_device *device = ARENA_NEW(arena, struct vulkan_device, 1);
    TRY_ALLOC(device, error);
    TRY(gpu_open(&device->gpu, arena, index, false, error));
    TRY(signature_create(&device->signature, device->gpu, arena, 2, PUSH_BYTES, error));
    const struct capabilities *can = &device->gpu->can;
    device->arena = arena;
    device->base = any_device(device->gpu->name);
    device->base.largest_tile_bytes =
        largest_tile(can->properties.limits.maxStorageBufferRange, can->memory_bytes);
    device->tunes_kernels = can->properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU;
    vulkan_set_worker_functions(&device->base);
    /* Any other device's memory is the host's, which --mem bounds. */
    if (can->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU)
        give_own_memory(&device->base, can->free_bytes);
    *out = &device->base;
    return TNSR_OK;
}
