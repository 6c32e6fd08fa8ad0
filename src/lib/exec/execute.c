/* Runs a plan's passes. Each thread takes a task, loads its tiles, has the device compute them,
 * and writes the result in order. */
#include "exec/execute.h"

#include <stdlib.h>

#include "base/sizes.h"
#include "base/spool.h"
#include "exec/load.h"
#include "exec/prefetcher.h"

/* A worker's memory. It is kept from pass to pass, as fresh pages cost as much as a light pass. */
struct buffer {
    char *memory;
    int64_t bytes;
};

struct buffers {
    struct buffer *items;
    int count; /* one for each thread */
};

struct run {
    const struct pass *pass;
    struct execution *execution;
    struct device *device;
    void *prepared;
    struct pass_workers workers;
    struct prefetcher prefetcher;
    struct buffers *buffers;
    atomic_int buffers_taken;
    int64_t streamed_tiles;
    int64_t *step_gates; /* for each step */
    int64_t merge_gate, write_gate;
    char **merged;                 /* for each streamed step, the state of the splits so far */
    pthread_mutex_t progress_lock; /* and for the failure */
    int64_t failed_task;
    double fraction, fraction_per_tile;
};

/* One thread's place in the pass. */
struct cursor {
    struct run *run;
    struct pool *pool;
    struct worker *worker;
    int64_t *held; /* for each step, which tile its buffer holds, counted from 1 */
    int64_t task, result_tile, streamed_tile;
    struct tile tile;
    int64_t bytes;
    tnsr_error error;
};

static int64_t tile_key(const struct cursor *c, axis_set axes)
{
    const struct pass *pass = c->run->pass;
    int64_t key = 0;
    FOR_EACH_AXIS (axis, axes)
        key = key * ceil_div(pass->extent[axis], pass->tile[axis]) +
              c->tile.start[axis] / pass->tile[axis];
    return key + 1;
}

/* This tile's place in line, among the result tiles or among all tiles. */
static struct ticket ticket_at(struct cursor *c, int64_t *gate, bool among_results)
{
    return (struct ticket){
        c->pool, gate,
        among_results ? c->result_tile : c->result_tile * c->run->streamed_tiles + c->streamed_tile,
        c->task};
}

static tnsr_status load(struct cursor *c, const struct step *step)
{
    const struct store *store = step->access.store;
    const struct ticket ticket = ticket_at(c, &c->run->step_gates[step->index], step->late);
    if (store->access == STORE_FORWARD)
        TRY(ticket_wait(&ticket, &c->error));
    TRY(load_tile(step, &c->tile, c->worker->host + step->host_offset, c->run->workers.per_worker,
                  c->run->device->copy_plane, &c->error));
    if (store->access == STORE_FORWARD)
        ticket_pass(&ticket);
    c->bytes += step_host_bytes(step, c->tile.count);
    return TNSR_OK;
}

/* Where each tile of a scan is a task, only the scan itself waits for the tile before. */
static tnsr_status run_in_relay(struct cursor *c, const struct step *step)
{
    const struct ticket ticket = ticket_at(c, &c->run->step_gates[step->index], false);
    const int64_t bytes = step_state_bytes(step, c->tile.count);
    char *state = c->worker->host + step->state_offset, *carried = c->run->merged[step->index];
    TRY(ticket_wait(&ticket, &c->error));
    copy_bytes(state, carried, bytes);
    TRY(c->run->device->run(c->worker, step, &c->tile, c->streamed_tile ? CALL_NEXT : CALL_FIRST,
                            &c->error));
    copy_bytes(carried, state, bytes);
    ticket_pass(&ticket);
    return TNSR_OK;
}

static tnsr_status run_steps(struct cursor *c, bool late, bool first)
{
    const struct pass *pass = c->run->pass;
    for (int i = 0; i < pass->step_count; i++) {
        const struct step *step = pass->steps[i];
        const int64_t key = tile_key(c, step->depends);
        if (step->late != late || (key == c->held[i] && !step->streamed))
            continue;
        c->held[i] = key;
        if (step_loads_from_host(step))
            TRY(load(c, step));
        if (step->streamed && pass->scans && pass->splits > 1)
            TRY(run_in_relay(c, step));
        else
            TRY(c->run->device->run(c->worker, step, &c->tile,
                                    step->streamed && !first ? CALL_NEXT : CALL_FIRST, &c->error));
    }
    return TNSR_OK;
}

static tnsr_status fetch(struct cursor *c, int64_t offset, int64_t bytes, const char **at)
{
    struct device *device = c->run->device;
    *at = c->worker->host + (device->works_in_place ? offset : 0);
    return device->fetch(c->worker, offset, bytes, &c->error);
}

/* Writes the tile transposed, on the other side of the diagonal, a band of rows at a time. */
static tnsr_status write_mirrored(struct cursor *c, const char *values)
{
    enum { BAND_ROWS = 64 };
    const struct pass *pass = c->run->pass;
    const struct order *order = &pass->result->order;
    const int row = order->axes[order->rank - 2], column = order->axes[order->rank - 1],
              size = dtype_size(pass->result->dtype);
    const int64_t rows = c->tile.count[row], columns = c->tile.count[column],
                  matrices = tile_elements(c->tile.count, order->set & ~pass->mirrored);
    struct tile band = c->tile;
    char *turned = malloc((size_t)(matrices * min64(BAND_ROWS, columns) * rows * size));
    tnsr_status status = turned ? TNSR_OK : fail_memory(&c->error);
    band.start[column] = c->tile.start[row];
    band.count[column] = rows;
    for (int64_t done = 0; done < columns && status == TNSR_OK; done += BAND_ROWS) {
        struct strided walk = {0};
        band.start[row] = c->tile.start[column] + done;
        band.count[row] = min64(BAND_ROWS, columns - done);
        strided_add(&walk, matrices, band.count[row] * rows, rows * columns);
        strided_add(&walk, band.count[row], rows, 1);
        strided_add(&walk, rows, 1, columns);
        strided_copy(turned, values + done * size, &walk, size, c->run->device->copy_plane);
        const struct box box = access_box(&pass->sink, &band);
        status = pass->sink.store->write(pass->sink.store, &box, turned, NULL, &c->error);
    }
    free(turned);
    return status;
}

static tnsr_status write_step(struct cursor *c, const struct step *step, const struct access *sink,
                              const struct ticket *ticket)
{
    struct device *device = c->run->device;
    if (sink->is_resident) {
        TRY(device->keep(c->worker, step, sink, &c->tile, &c->error));
        return device->fetch(c->worker, 0, 0, &c->error);
    }
    const struct box box = access_box(sink, &c->tile);
    const char *values;
    TRY(fetch(c, step->offset, step_bytes(step, c->tile.count), &values));
    TRY(sink->store->write(sink->store, &box, values, ticket, &c->error));
    return pass_side_of_diagonal(c->run->pass, &c->tile) > 0 ? write_mirrored(c, values) : TNSR_OK;
}

static tnsr_status write_result(struct cursor *c)
{
    const struct pass *pass = c->run->pass;
    struct store *sink = pass->sink.store;

    const struct ticket ticket = ticket_at(c, &c->run->write_gate, !pass->scans);
    for (const struct side_output *side = pass->sides; side < pass->sides + pass->side_count;
         side++)
        TRY(write_step(c, side->step, &side->sink, NULL));
    TRY(write_step(c, pass->result, &pass->sink, &ticket));
    if (store_is_ordered(sink))
        ticket_pass(&ticket);
    return TNSR_OK;
}

/* Splits merge in their order, so the result does not depend on which thread was quicker. */
static tnsr_status merge_split(struct cursor *c, int64_t split)
{
    const struct pass *pass = c->run->pass;
    struct device *device = c->run->device;
    const struct ticket ticket = {c->pool, &c->run->merge_gate, c->task, c->task};
    TRY(ticket_wait(&ticket, &c->error));
    for (int i = 0; i < pass->step_count; i++) {
        const struct step *step = pass->steps[i];
        if (step->streamed && split > 0)
            TRY(device->merge(c->worker, step, &c->tile, c->run->merged[i], &c->error));
        if (!step->streamed || split == pass->splits - 1)
            continue;
        const int64_t bytes = step_state_bytes(step, c->tile.count);
        const char *state;
        TRY(fetch(c, step->state_offset, bytes, &state));
        copy_bytes(c->run->merged[i], state, bytes);
    }
    ticket_pass(&ticket);
    return TNSR_OK;
}

static tnsr_status report_progress(struct cursor *c)
{
    struct run *run = c->run;
    if (!run->execution->progress)
        return TNSR_OK;
    pthread_mutex_lock(&run->progress_lock);
    const tnsr_status status = run->execution->progress(
        run->execution->user, run->fraction += run->fraction_per_tile, c->bytes, &c->error);
    pthread_mutex_unlock(&run->progress_lock);
    c->bytes = 0;
    return status;
}

static tnsr_status run_task(struct cursor *c)
{
    const struct pass *pass = c->run->pass;
    struct device *device = c->run->device;
    const int64_t split = c->task % pass->splits, first = pass_split_start(pass, split),
                  end = pass_split_start(pass, split + 1);
    pass_place_tile(pass, &c->tile, pass->outer, c->result_tile = c->task / pass->splits);
    for (c->streamed_tile = first; c->streamed_tile < end; c->streamed_tile++) {
        if (c->pool->failed_task < c->task)
            return fail_data(&c->error, "an earlier tile failed");
        pass_place_tile(pass, &c->tile, pass->streamed, c->streamed_tile);
        prefetcher_ahead(&c->run->prefetcher, c->task, c->streamed_tile);
        if (pass_side_of_diagonal(c->run->pass, &c->tile) < 0) {
            TRY(report_progress(c));
            continue;
        }
        TRY(run_steps(c, false, c->streamed_tile == first));
        TRY(pass->streamed && !pass->scans ? device->fetch(c->worker, 0, 0, &c->error)
                                           : write_result(c));
        TRY(report_progress(c));
    }
    if (!pass->streamed || pass->scans || pass_side_of_diagonal(c->run->pass, &c->tile) < 0)
        return TNSR_OK;
    if (pass->splits > 1)
        TRY(merge_split(c, split));
    if (split < pass->splits - 1)
        return TNSR_OK;
    for (int i = 0; i < pass->step_count; i++)
        if (pass->steps[i]->streamed)
            TRY(device->run(c->worker, pass->steps[i], &c->tile, CALL_FINISH, &c->error));
    TRY(run_steps(c, true, true));
    return write_result(c);
}

static tnsr_status start_worker(struct cursor *c, struct arena *arena)
{
    const struct pass *pass = c->run->pass;
    c->tile = pass_full_tile(pass);
    c->held = ARENA_NEW(arena, int64_t, pass->step_count);
    TRY_ALLOC(c->held, &c->error);
    struct device *device = c->run->device;
    struct buffer *buffer = &c->run->buffers->items[c->run->buffers_taken++];
    if (device->works_in_place && !buffer->memory) {
        buffer->memory = bulk_alloc(buffer->bytes = pass->memory_bytes);
        TRY_ALLOC(buffer->memory, &c->error);
    }
    return device->open_worker(c->run->prepared, c->run->workers.per_worker, buffer->memory, arena,
                               &c->worker, &c->error);
}

/* The lowest task's counts, as in the pool. */
static void note_failed_check(struct cursor *c)
{
    struct run *run = c->run;
    c->error.status = TNSR_ERROR_CHECK;
    pthread_mutex_lock(&run->progress_lock);
    if (!run->execution->failure.site || c->task < run->failed_task) {
        run->execution->failure = failure_locate(c->worker, &c->tile, run->device);
        run->failed_task = c->task;
    }
    pthread_mutex_unlock(&run->progress_lock);
}

static void work(struct pool *pool, void *context)
{
    struct arena arena = {0};
    struct cursor cursor = {context, pool};
    while (pool_next(pool, &cursor.task)) {
        if ((!cursor.worker && start_worker(&cursor, &arena) != TNSR_OK) ||
            run_task(&cursor) != TNSR_OK) {
            if (cursor.worker && cursor.worker->failed.step)
                note_failed_check(&cursor);
            pool_fail(pool, cursor.task, &cursor.error);
            break;
        }
    }
    arena_free(&arena);
}

static void free_buffer(struct buffer *buffer)
{
    free(buffer->memory);
    *buffer = (struct buffer){0};
}

static void free_buffer_all(void *object)
{
    const struct buffers *buffers = object;
    for (int i = 0; i < buffers->count; i++)
        free_buffer(&buffers->items[i]);
}

/* Keeps the buffers that this pass's workers can use, as far as the allowance goes. */
static void fit_buffers(const struct run *run, int64_t allowance)
{
    for (int i = 0; i < run->buffers->count; i++) {
        struct buffer *buffer = &run->buffers->items[i];
        const int64_t surplus = buffer->bytes - run->pass->memory_bytes;
        if (i >= run->workers.count || surplus < 0 || surplus > allowance / run->workers.count)
            free_buffer(buffer);
    }
}

static tnsr_status run_pass(struct run *run, struct arena *arena, tnsr_error *error)
{
    const struct pass *pass = run->pass;
    run->streamed_tiles = pass_tiles(pass, pass->streamed);
    run->step_gates = ARENA_NEW(arena, int64_t, pass->step_count);
    TRY_ALLOC(run->step_gates, error);
    run->merged = ARENA_NEW(arena, char *, pass->step_count);
    TRY_ALLOC(run->merged, error);
    for (int i = 0; i < pass->step_count; i++) {
        const struct step *step = pass->steps[i];
        if (step->streamed && pass->splits > 1) {
            run->merged[i] = arena_alloc(arena, step_state_bytes(step, pass->tile), 1);
            TRY_ALLOC(run->merged[i], error);
        }
        if (step->kind != STEP_LOAD)
            continue;
        TRY(store_acquire(step->access.store, error));
        TRY(arena_defer(arena, store_release, step->access.store, error));
    }
    run->prefetcher = prefetcher_of(pass, run->workers.count);
    return pool_run(run->workers.count, pass_tiles(pass, pass->outer) * pass->splits, work, run,
                    error);
}

static tnsr_status provide_scratch(struct plan *plan, struct arena *arena, tnsr_error *error)
{
    struct spool *file;
    if (plan->in_memory.size > 0) {
        plan->in_memory.bytes.memory = bulk_alloc(plan->in_memory.size);
        TRY_ALLOC(plan->in_memory.bytes.memory, error);
        TRY(arena_defer(arena, free, plan->in_memory.bytes.memory, error));
    }
    if (plan->on_disk.size > 0) {
        TRY(spool_create(&file, arena, 0, error));
        TRY(spool_reserve(file, plan->on_disk.size, error));
        plan->on_disk.bytes.fd = file->bytes.fd;
    }
    return TNSR_OK;
}

static struct device *device_of(const struct pass *pass, const struct execution *execution)
{
    return pass->device == execution->device ? execution->device : execution->fallback;
}

static struct pass_workers workers_of(const struct plan *plan, int pass,
                                      const struct execution *execution)
{
    return plan_workers(plan, plan->passes[pass], execution->threads, execution->memory);
}

/* The device answers for every pass before any is run. */
static tnsr_status prepare_device(const struct plan *plan, const struct execution *execution,
                                  void **prepared, struct arena *arena, tnsr_error *error)
{
    struct device *device = execution->device;
    for (int i = 0; i < plan->pass_count; i++) {
        struct device *own = device_of(plan->passes[i], execution);
        TRY(own->prepare(own, plan->passes[i], arena, &prepared[i], error));
    }
    if (!device->reserve)
        return TNSR_OK;
    void **its_passes = ARENA_NEW(arena, void *, plan->pass_count);
    int *workers = ARENA_NEW(arena, int, plan->pass_count), count = 0;
    TRY_ALLOC(its_passes && workers, error);
    for (int i = 0; i < plan->pass_count; i++) {
        if (plan->passes[i]->device != device)
            continue;
        its_passes[count] = prepared[i];
        workers[count++] = workers_of(plan, i, execution).count;
    }
    return device->reserve(device,
                           &(struct device_needs){its_passes, workers, count, plan->on_device.size},
                           arena, error);
}

static tnsr_status run_passes(struct plan *plan, struct execution *execution, struct arena *arena,
                              tnsr_error *error)
{
    void **prepared = ARENA_NEW(arena, void *, plan->pass_count);
    struct buffers *buffers = ARENA_NEW(arena, struct buffers, 1);
    double total = 0, done = 0;
    TRY_ALLOC(prepared && buffers, error);
    buffers->items = ARENA_NEW(arena, struct buffer, execution->threads);
    TRY_ALLOC(buffers->items, error);
    buffers->count = execution->threads;
    TRY(arena_defer(arena, free_buffer_all, buffers, error));
    TRY(prepare_device(plan, execution, prepared, arena, error));
    for (int i = 0; i < plan->pass_count; i++)
        total += plan->passes[i]->nanoseconds;
    TRY(provide_scratch(plan, arena, error));
    execution->started = true;
    for (int i = 0; i < plan->pass_count; i++) {
        const struct pass *pass = plan->passes[i];
        struct run run = {.pass = pass,
                          .execution = execution,
                          .device = device_of(pass, execution),
                          .prepared = prepared[i],
                          .workers = workers_of(plan, i, execution),
                          .buffers = buffers,
                          .progress_lock = PTHREAD_MUTEX_INITIALIZER,
                          .fraction = done / total,
                          .fraction_per_tile =
                              pass->nanoseconds / total /
                              (double)pass_tiles(pass, pass->outer | pass->streamed)};
        struct arena scratch = {0};
        fit_buffers(&run, max64(0, plan_budget(plan, execution->memory) - run.workers.bytes));
        const tnsr_status status = run_pass(&run, &scratch, error);
        arena_free(&scratch);
        TRY(status);
        done += pass->nanoseconds;
    }
    return TNSR_OK;
}

tnsr_status execute_plan(struct plan *plan, struct execution *execution, tnsr_error *error)
{
    struct arena arena = {0};
    const tnsr_status status = run_passes(plan, execution, &arena, error);
    arena_free(&arena);
    return status;
}
