/* Each worker records a tile's commands and submits them at once. With several, on several queues,
 * one's reads and transfers overlap another's kernels. They and their memory serve a whole plan.
 * Where there is a transfer queue, a tile's loads go through it first, and its result afterwards.
 */

#include "base/clock.h"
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
    worker->parameters = ARENA_NEW(arena, uint32_t, words);
    TRY_ALLOC(worker->parameters, error);
    worker->strides = arena_alloc(arena, operands, sizeof *worker->strides);
    TRY_ALLOC(worker->strides, error);
    worker->page_sets = ARENA_NEW(arena, VkDescriptorSet, worker->resident->page_count);
    TRY_ALLOC(worker->page_sets, error);
    TRY(buffer_create(&worker->memory, device->gpu, arena, bytes, false, error));
    TRY(bindings_create(&worker->set, device->signature, arena,
                        (struct buffer *[]){worker->memory, worker->memory}, error));
    for (int64_t i = 0; i < worker->resident->page_count; i++)
        TRY(bindings_create(&worker->page_sets[i], device->signature, arena,
                            (struct buffer *[]){worker->memory, worker->resident->pages[i]},
                            error));
    if (device->card.features & FEATURE(TRANSFER_QUEUE)) {
        TRY(commands_create(&worker->uploads, device->gpu, QUEUE_UPLOADS, arena, error));
        TRY(commands_create(&worker->downloads, device->gpu, QUEUE_DOWNLOADS, arena, error));
    }
    return commands_create(&worker->commands, device->gpu, QUEUE_KERNELS, arena, error);
}

static tnsr_status vulkan_reserve(struct device *base, const struct device_needs *needs,
                                  struct arena *arena, tnsr_error *error)
{
    struct vulkan_device *device = (struct vulkan_device *)base;
    struct vulkan_worker *workers = ARENA_NEW(arena, struct vulkan_worker, base->most_workers);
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
    for (int i = 0; i < base->most_workers; i++) {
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

static int64_t in_staging(const struct vulkan_worker *worker, int64_t host_offset)
{
    return worker->base.host - worker->staging->mapped + host_offset;
}

/* No kernel that is queued touches its place, so it may go ahead of them all. */
static tnsr_status upload(struct vulkan_worker *worker, int64_t offset, int64_t host_offset,
                          int64_t bytes, tnsr_error *error)
{
    if (worker->uploads && !worker->is_uploading)
        TRY(commands_begin(worker->uploads, error));
    worker->is_uploading = worker->uploads != NULL;
    commands_copy(worker->uploads ? worker->uploads : worker->commands, worker->memory, offset,
                  worker->staging, in_staging(worker, host_offset), round_up(bytes, 4));
    if (!worker->uploads)
        end_span(worker, SPAN_TRANSFERS);
    return TNSR_OK;
}

static void download(struct vulkan_worker *worker, struct commands *commands, int64_t offset,
                     int64_t host_offset, int64_t bytes)
{
    commands_copy(commands, worker->staging, in_staging(worker, host_offset), worker->memory,
                  offset, round_up(bytes, 4));
}

/* Waiting for each submission orders it before the next, on whichever queue that is. A transfer
 * queue cannot reset timestamps, so the host's clock times it. */
static tnsr_status complete(struct vulkan_worker *worker, struct commands *commands,
                            tnsr_error *error)
{
    struct vulkan_device *device = worker->prepared->device;
    const double start = clock_seconds();
    TRY(commands_end(commands, error));
    TRY(commands_submit(commands, error));
    TRY(commands_wait(commands, error));
    if (commands->only_copies)
        device->nanoseconds[SPAN_TRANSFERS] += (int64_t)((clock_seconds() - start) * 1e9);
    double seconds;
    for (int span = 0; (seconds = commands_seconds(commands, span)) >= 0; span++)
        device->nanoseconds[worker->spans[span]] += (int64_t)(seconds * 1e9);
    return TNSR_OK;
}

static tnsr_status vulkan_run(struct worker *base, const struct step *step, const struct tile *tile,
                              enum step_call phase, tnsr_error *error)
{
    struct vulkan_worker *worker = (struct vulkan_worker *)base;
    TRY(start_recording(worker, error));
    if (step_loads_from_host(step)) {
        TRY(upload(worker, step->access.windows ? step->state_offset : step->offset,
                   step->host_offset, step_host_bytes(step, tile->count), error));
        if (!step->access.windows)
            return TNSR_OK;
        vulkan_windows_run(worker, step, tile);
    } else if (step->kind == STEP_LOAD) {
        vulkan_resident_move(worker, step, &step->access, tile, false);
    } else if (step->kind == STEP_MAP) {
        vulkan_map_run(worker, step, tile);
    } else if (step->kind == STEP_FOLD) {
        (step_ranks(step) ? vulkan_top_run : vulkan_fold_run)(worker, step, tile, phase);
    } else if (phase != CALL_FINISH) {
        vulkan_product_run(worker, step, tile, phase == CALL_FIRST);
    }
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
    uint32_t failure[FAILURE_WORDS];
    TRY(start_recording(worker, error));
    if (bytes && !worker->downloads)
        download(worker, worker->commands, offset, 0, bytes);
    download(worker, worker->commands, worker->prepared->failure_offset, base->pass->host_bytes,
             sizeof failure);
    end_span(worker, SPAN_TRANSFERS);
    if (worker->is_uploading)
        TRY(complete(worker, worker->uploads, error));
    worker->recording = worker->is_uploading = false;
    TRY(complete(worker, worker->commands, error));
    if (bytes && worker->downloads) {
        TRY(commands_begin(worker->downloads, error));
        download(worker, worker->downloads, offset, 0, bytes);
        TRY(complete(worker, worker->downloads, error));
    }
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
    TRY(upload(worker, worker->prepared->scratch_offset, 0, bytes, error));
    if (step->kind == STEP_MATMUL)
        vulkan_product_merge(worker, step, tile);
    else
        (step_ranks(step) ? vulkan_top_merge : vulkan_fold_merge)(worker, step, tile);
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
