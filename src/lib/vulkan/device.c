/* The device interface on Vulkan. Each worker records a tile's commands and submits them at once;
 * with several workers, one's reads and transfers overlap another's kernels. */
#include <inttypes.h>

#include "base/sizes.h"
#include "vulkan/steps.h"
#include "vulkan/vulkan.h"

enum { PUSH_BYTES = 128, MOST_GROUPS = 65535, MOST_CONSTANTS = 4, ALIGNMENT = 256 };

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

void step_dispatch(struct vulkan_worker *worker, VkPipeline pipeline, const void *push,
                   size_t push_bytes, int64_t groups)
{
    const int64_t layers = ceil_div(groups, MOST_GROUPS);
    const uint32_t grid[3] = {(uint32_t)ceil_div(groups, layers), (uint32_t)layers, 1};
    commands_dispatch(worker->commands, worker->prepared->device->signature, pipeline, worker->set,
                      push, push_bytes, grid);
}

tnsr_status step_check_lanes(const struct vulkan_device *device, bool with_i64, bool with_f64,
                             tnsr_error *error)
{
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

static tnsr_status start_recording(struct vulkan_worker *worker, tnsr_error *error)
{
    if (!worker->recording)
        TRY(commands_begin(worker->commands, error));
    worker->recording = true;
    return TNSR_OK;
}

static void end_span(struct vulkan_worker *worker, bool is_transfer)
{
    if (worker->commands->stamp_count)
        worker->span_is_transfer[worker->commands->stamp_count - 1] = is_transfer;
    commands_stamp(worker->commands);
}

static tnsr_status vulkan_open_worker(void *context, int threads, char *memory, struct arena *arena,
                                      struct worker **out, tnsr_error *error)
{
    (void)threads;
    (void)memory;
    const struct prepared_pass *prepared = context;
    struct gpu *gpu = prepared->device->gpu;
    struct vulkan_worker *worker = ARENA_NEW(arena, struct vulkan_worker, 1);
    TRY_ALLOC(worker, error);
    worker->prepared = prepared;
    TRY_ALLOC(worker->parameters = ARENA_NEW(arena, uint32_t, prepared->most_parameter_words),
              error);
    TRY_ALLOC(worker->strides =
                  arena_alloc(arena, prepared->most_operands, sizeof *worker->strides),
              error);
    TRY(buffer_create(&worker->memory, gpu, arena, prepared->bytes, false, error));
    TRY(buffer_create(&worker->staging, gpu, arena, prepared->bytes, true, error));
    TRY(bindings_create(&worker->set, prepared->device->signature, arena,
                        (struct buffer *[]){worker->memory, worker->memory}, error));
    TRY(commands_create(&worker->commands, gpu, arena, error));
    TRY(start_recording(worker, error));
    commands_update(worker->commands, worker->memory, prepared->failure_offset,
                    (uint32_t[FAILURE_WORDS]){0}, sizeof(uint32_t[FAILURE_WORDS]));
    worker->base = (struct worker){prepared->pass, worker->staging->mapped};
    *out = &worker->base;
    return TNSR_OK;
}

static void transfer(struct vulkan_worker *worker, int64_t offset, int64_t bytes, bool to_device)
{
    commands_copy(worker->commands, to_device ? worker->memory : worker->staging, offset,
                  to_device ? worker->staging : worker->memory, offset, round_up(bytes, 4));
    end_span(worker, true);
}

static tnsr_status vulkan_run(struct worker *base, const struct step *step, const struct tile *tile,
                              enum phase phase, tnsr_error *error)
{
    struct vulkan_worker *worker = (struct vulkan_worker *)base;
    TRY(start_recording(worker, error));
    if (step->kind == STEP_LOAD) {
        transfer(worker, step->offset, step_bytes(step, tile->count), true);
        return TNSR_OK;
    }
    if (step->kind == STEP_MAP)
        vulkan_map_run(worker, step, tile);
    else if (step->kind == STEP_FOLD)
        vulkan_fold_run(worker, step, tile, phase);
    else if (phase != PHASE_FINISH)
        vulkan_product_run(worker, step, tile, phase == PHASE_FIRST);
    end_span(worker, false);
    return TNSR_OK;
}

static tnsr_status vulkan_fetch(struct worker *base, int64_t offset, int64_t bytes,
                                tnsr_error *error)
{
    struct vulkan_worker *worker = (struct vulkan_worker *)base;
    struct vulkan_device *device = worker->prepared->device;
    uint32_t failure[FAILURE_WORDS];
    TRY(start_recording(worker, error));
    if (bytes)
        transfer(worker, offset, bytes, false);
    transfer(worker, worker->prepared->failure_offset, sizeof failure, false);
    worker->recording = false;
    TRY(commands_end(worker->commands, error));
    TRY(commands_submit(worker->commands, error));
    TRY(commands_wait(worker->commands, error));
    double seconds;
    for (int span = 0; (seconds = commands_seconds(worker->commands, span)) >= 0; span++)
        *(worker->span_is_transfer[span] ? &device->transfer_nanoseconds
                                         : &device->kernel_nanoseconds) += (int64_t)(seconds * 1e9);
    memcpy(failure, base->host + worker->prepared->failure_offset, sizeof failure);
    if (!failure[0])
        return TNSR_OK;
    const struct step *step = base->pass->steps[failure[0] - 1];
    base->failed = (struct failed_element){step, step->program.code[failure[1]].site, failure[4],
                                           (uint64_t)failure[3] << 32 | failure[2]};
    return TNSR_ERROR_CHECK;
}

static tnsr_status vulkan_merge(struct worker *base, const struct step *step,
                                const struct tile *tile, const void *earlier, tnsr_error *error)
{
    struct vulkan_worker *worker = (struct vulkan_worker *)base;
    const int64_t scratch = worker->prepared->scratch_offset,
                  bytes = step_state_bytes(step, tile->count);
    TRY(start_recording(worker, error));
    copy_bytes(base->host + scratch, earlier, bytes);
    transfer(worker, scratch, bytes, true);
    (step->kind == STEP_FOLD ? vulkan_fold_merge : vulkan_product_merge)(worker, step, tile);
    end_span(worker, false);
    /* The next merge needs the same staging space. */
    return vulkan_fetch(base, 0, 0, error);
}

void vulkan_notify_times(const struct device *base, const struct notifier *notifier)
{
    const struct vulkan_device *device = (const struct vulkan_device *)base;
    if (device->gpu->has_timestamps)
        notify_verbose(notifier, "device time: kernels %.3f ms, transfers %.3f ms",
                       (double)device->kernel_nanoseconds / 1e6,
                       (double)device->transfer_nanoseconds / 1e6);
    if (device->used_cooperative_matrices)
        notify_verbose(notifier, "matmul used cooperative matrices");
}

tnsr_status vulkan_open(struct device **out, struct arena *arena, int index, bool hardware_only,
                        tnsr_error *error)
{
    struct vulkan_device *device = ARENA_NEW(arena, struct vulkan_device, 1);
    TRY_ALLOC(device, error);
    TRY(gpu_open(&device->gpu, arena, index, hardware_only, false, error));
    TRY(signature_create(&device->signature, device->gpu, arena, 2, PUSH_BYTES, error));
    const struct capabilities *can = &device->gpu->can;
    /* Scratch space can be as large again as the tile, and every worker has a tile of its own. */
    const int64_t largest =
        min64(min64(can->properties.limits.maxStorageBufferRange / 20 * INT64_C(9),
                    can->memory_bytes / 16),
              256 * MIB);
    device->arena = arena;
    device->base =
        (struct device){.name = device->gpu->name,
                        .preferred_tile_bytes = 64 * MIB,
                        .largest_tile_bytes = largest,
                        .tile_nanoseconds = 100000,
                        .flop_nanoseconds = 0.0005,
                        .most_workers = MAX_QUEUES,
                        .memory_copies = 2,
                        .gathers_freely = true,
                        .copy_plane = plane_copy,
                        .narrow_products = 1U << TNSR_F16 | 1U << TNSR_I8 | 1U << TNSR_U8,
                        .prepare = vulkan_prepare,
                        .open_worker = vulkan_open_worker,
                        .run = vulkan_run,
                        .merge = vulkan_merge,
                        .fetch = vulkan_fetch};
    *out = &device->base;
    return TNSR_OK;
}
