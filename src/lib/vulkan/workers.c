/* Each worker records a tile's commands and submits them at once. With several, on several queues,
 * one's reads and transfers overlap another's kernels. They and their memory serve a whole plan. */
#include "base/sizes.h"
#include "vulkan/steps.h"

/* A worker's staging memory ends in the record of a failure. */
static int64_t staging_bytes(const struct prepared_pass *prepared)
{
    return prepared->pass->host_bytes + ALIGNMENT;
}

/* One that can serve every pass that has more than `index` workers. */
static tnsr_status create_worker(struct vulkan_worker *worker, struct vulkan_device *device,
                                 const struct device_needs *needs, int index, struct arena *arena,
                                 tnsr_error *error)
{
    int64_t bytes = 0, words = 0, operands = 0;
    for (int i = 0; i < needs->pass_count; i++) {
        const struct prepared_pass *prepared = needs->prepared[i];
        bytes = max64(bytes, needs->workers[i] > index ? prepared->bytes : 0);
        words = max64(words, prepared->most_parameter_words);
        operands = max64(operands, prepared->most_operands);
    }
    if (bytes == 0)
        return TNSR_OK;
    TRY_ALLOC(worker->parameters = ARENA_NEW(arena, uint32_t, words), error);
    TRY_ALLOC(worker->strides = arena_alloc(arena, operands, sizeof *worker->strides), error);
    TRY_ALLOC(worker->page_sets = ARENA_NEW(arena, VkDescriptorSet, worker->resident->page_count),
              error);
    TRY(buffer_create(&worker->memory, device->gpu, arena, bytes, false, error));
    TRY(bindings_create(&worker->set, device->signature, arena,
                        (struct buffer *[]){worker->memory, worker->memory}, error));
    for (int64_t i = 0; i < worker->resident->page_count; i++)
        TRY(bindings_create(&worker->page_sets[i], device->signature, arena,
                            (struct buffer *[]){worker->memory, worker->resident->pages[i]},
                            error));
    return commands_create(&worker->commands, device->gpu, arena, error);
}

static tnsr_status vulkan_reserve(struct device *base, const struct device_needs *needs,
                                  struct arena *arena, tnsr_error *error)
{
    struct vulkan_device *device = (struct vulkan_device *)base;
    struct vulkan_worker *workers = ARENA_NEW(arena, struct vulkan_worker, MAX_QUEUES);
    struct resident_memory *resident = ARENA_NEW(arena, struct resident_memory, 1);
    struct buffer *staging;
    int64_t bytes = ALIGNMENT;
    TRY_ALLOC(workers && resident, error);
    for (int i = 0; i < needs->pass_count; i++) {
        struct prepared_pass *prepared = needs->prepared[i];
        prepared->workers = workers;
        bytes = max64(bytes, needs->workers[i] * staging_bytes(prepared));
    }
    TRY(vulkan_resident_create(resident, device, needs->resident_bytes, arena, error));
    TRY(buffer_create(&staging, device->gpu, arena, bytes, true, error));
    for (int i = 0; i < MAX_QUEUES; i++) {
        workers[i] = (struct vulkan_worker){.staging = staging, .resident = resident};
        TRY(create_worker(&workers[i], device, needs, i, arena, error));
    }
    return TNSR_OK;
}

static tnsr_status start_recording(struct vulkan_worker *worker, tnsr_error *error)
{
    if (!worker->recording)
        TRY(commands_begin(worker->commands, error));
    worker->recording = true;
    return TNSR_OK;
}

static void end_span(struct vulkan_worker *worker, enum span span)
{
    if (worker->commands->stamp_count)
        worker->spans[worker->commands->stamp_count - 1] = span;
    commands_stamp(worker->commands);
}

static tnsr_status vulkan_open_worker(void *context, int threads, char *memory, struct arena *arena,
                                      struct worker **out, tnsr_error *error)
{
    (void)threads;
    (void)memory;
    (void)arena;
    struct prepared_pass *prepared = context;
    const int index = prepared->workers_taken++;
    struct vulkan_worker *worker = &prepared->workers[index];
    worker->prepared = prepared;
    worker->base =
        (struct worker){prepared->pass, worker->staging->mapped + index * staging_bytes(prepared)};
    TRY(start_recording(worker, error));
    commands_update(worker->commands, worker->memory, prepared->failure_offset,
                    (char[ALIGNMENT]){0}, ALIGNMENT);
    *out = &worker->base;
    return TNSR_OK;
}

static void transfer(struct vulkan_worker *worker, int64_t offset, int64_t host_offset,
                     int64_t bytes, bool to_device)
{
    host_offset += worker->base.host - worker->staging->mapped;
    if (to_device)
        commands_copy(worker->commands, worker->memory, offset, worker->staging, host_offset,
                      round_up(bytes, 4));
    else
        commands_copy(worker->commands, worker->staging, host_offset, worker->memory, offset,
                      round_up(bytes, 4));
    end_span(worker, SPAN_TRANSFERS);
}

static tnsr_status vulkan_run(struct worker *base, const struct step *step, const struct tile *tile,
                              enum phase phase, tnsr_error *error)
{
    struct vulkan_worker *worker = (struct vulkan_worker *)base;
    TRY(start_recording(worker, error));
    if (step_loads_from_host(step)) {
        transfer(worker, step->offset, step->host_offset, step_bytes(step, tile->count), true);
        return TNSR_OK;
    }
    if (step->kind == STEP_LOAD)
        vulkan_resident_move(worker, step, &step->access, tile, false);
    else if (step->kind == STEP_MAP)
        vulkan_map_run(worker, step, tile);
    else if (step->kind == STEP_FOLD)
        vulkan_fold_run(worker, step, tile, phase);
    else if (phase != PHASE_FINISH)
        vulkan_product_run(worker, step, tile, phase == PHASE_FIRST);
    end_span(worker, (enum span)step->kind);
    return TNSR_OK;
}

static tnsr_status vulkan_keep(struct worker *base, const struct step *step,
                               const struct access *sink, const struct tile *tile,
                               tnsr_error *error)
{
    struct vulkan_worker *worker = (struct vulkan_worker *)base;
    TRY(start_recording(worker, error));
    vulkan_resident_move(worker, step, sink, tile, true);
    end_span(worker, SPAN_MOVES);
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
        transfer(worker, offset, 0, bytes, false);
    transfer(worker, worker->prepared->failure_offset, base->pass->host_bytes, sizeof failure,
             false);
    worker->recording = false;
    TRY(commands_end(worker->commands, error));
    TRY(commands_submit(worker->commands, error));
    TRY(commands_wait(worker->commands, error));
    double seconds;
    for (int span = 0; (seconds = commands_seconds(worker->commands, span)) >= 0; span++)
        device->nanoseconds[worker->spans[span]] += (int64_t)(seconds * 1e9);
    memcpy(failure, base->host + base->pass->host_bytes, sizeof failure);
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
    const int64_t bytes = step_state_bytes(step, tile->count);
    TRY(start_recording(worker, error));
    copy_bytes(base->host, earlier, bytes);
    transfer(worker, worker->prepared->scratch_offset, 0, bytes, true);
    (step->kind == STEP_FOLD ? vulkan_fold_merge : vulkan_product_merge)(worker, step, tile);
    end_span(worker, (enum span)step->kind);
    /* The next merge needs the same staging space. */
    return vulkan_fetch(base, 0, 0, error);
}

void vulkan_set_worker_functions(struct device *device)
{
    device->reserve = vulkan_reserve;
    device->open_worker = vulkan_open_worker;
    device->run = vulkan_run;
    device->keep = vulkan_keep;
    device->merge = vulkan_merge;
    device->fetch = vulkan_fetch;
}
