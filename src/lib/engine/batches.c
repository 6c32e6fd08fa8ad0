/* A large tensor takes all the threads. Small ones are computed side by side instead, a batch to a
 * thread, each with a session of its own. They wait in memory, and are written in turn. */
#include <stdlib.h>

#include "base/pool.h"
#include "base/sizes.h"
#include "engine/compute.h"
#include "expr/parse.h"

/* A result is small if it and its inputs are within about one tile. */
enum { SMALL_BYTES = 1 << 20, BATCH_RESULTS = 256, SESSION_MEMORY = 8 << 20 };

struct batches {
    struct computing *job;
    struct session model; /* a copy, which the progress does not change */
    int *starts;          /* and the end of the last */
    int count;
    int64_t gate;
};

struct batch {
    const struct computing *job;
    int index, end; /* of the results in hand */
    char *memory;
    int64_t used;
};

/* Results of one dtype follow each other with no gap. */
static char *take_room(struct batch *batch, int index)
{
    const struct tensor_entry *entry = &batch->job->results[index]->entry;
    const int64_t start = round_up(batch->used, dtype_size(entry->dtype));
    batch->used = start + entry_held_bytes(entry);
    return batch->memory + start;
}

static tnsr_status compute_company(struct session *session, void *context)
{
    struct batch *batch = context;
    struct store **stores =
        ARENA_NEW(session->graph.arena, struct store *, batch->end - batch->index);
    TRY_ALLOC(stores, session->error);
    compute_name_destination(session, batch->job, batch->index);
    for (int i = batch->index; i < batch->end; i++) {
        const struct tensor_entry *entry = &batch->job->results[i]->entry;
        TRY(memory_store_open(&stores[i - batch->index], session->graph.arena, take_room(batch, i),
                              entry->dtype, SHAPE_OF(&entry->shape), session->error));
    }
    return compute_into(session, batch->job->results + batch->index, stores);
}

static bool is_only_cast(const struct session *session, const struct result *result)
{
    return !result->work && !session->settings.shard.count &&
           source_is_as_stored(session, result->input);
}

/* Where the results end that get the same cast as this one, and nothing else. */
static int end_of_alike(const struct session *session, struct result *const *results, int first,
                        int limit)
{
    int end = first;
    while (end < limit && is_only_cast(session, results[end]) &&
           results[end]->is_rest == results[first]->is_rest &&
           results[end]->entry.dtype == results[first]->entry.dtype &&
           results[end]->input.entry->dtype == results[first]->input.entry->dtype)
        end++;
    return end;
}

/* They are cast as one vector, since a plan costs more than a tiny tensor does. */
static tnsr_status cast_together(struct session *session, void *context)
{
    struct batch *batch = context;
    struct result *const *results = batch->job->results;
    const tnsr_dtype dtype = results[batch->index]->input.entry->dtype;
    struct shape shape = {.rank = 1};
    struct store *store;
    for (int i = batch->index; i < batch->end; i++)
        shape.dims[0] += ELEMENT_COUNT(&results[i]->entry.shape);
    char *stored = arena_alloc(session->graph.arena, shape.dims[0], (size_t)dtype_size(dtype)),
         *at = stored;
    TRY_ALLOC(stored, session->error);
    for (int i = batch->index; i < batch->end; at += entry_held_bytes(results[i++]->input.entry))
        TRY(source_read_whole(session, results[i]->input, at));
    char *to = take_room(batch, batch->index);
    for (int i = batch->index + 1; i < batch->end; i++)
        take_room(batch, i);
    TRY(memory_store_open(&store, session->graph.arena, stored, dtype, &shape, session->error));
    return engine_to_memory(session,
                            result_narrow(session, results[batch->index],
                                          graph_source(&session->graph, store, dtype, &shape)),
                            to);
}

static tnsr_status compute_batch(struct session *own, struct batch *batch, int limit)
{
    /* After a failure they are taken singly, so that the error names the tensor. */
    for (bool singly = false; batch->index < limit; batch->index = batch->end) {
        const struct batch before = *batch;
        batch->end =
            singly ? batch->index : end_of_alike(own, batch->job->results, batch->index, limit);
        if (batch->end > batch->index + 1 &&
            !(singly = session_scope(own, cast_together, batch) != TNSR_OK))
            continue;
        *batch = before;
        batch->end = batch->index + result_company(batch->job->results[batch->index]);
        TRY(session_scope(own, compute_company, batch));
    }
    return TNSR_OK;
}

/* Results that follow each other both in memory and in the output take one write. */
struct small_run {
    const char *memory;
    int64_t offset, bytes;
};

static tnsr_status write_stretch(struct writer *writer, struct small_run s, tnsr_error *error)
{
    return s.bytes ? writer->bytes->write(writer->bytes, s.offset, s.memory, s.bytes, error)
                   : TNSR_OK;
}

static tnsr_status write_result(struct writer *writer, int index, const char *memory,
                                struct small_run *waiting, const struct turn *turn,
                                struct arena *arena, tnsr_error *error)
{
    const struct tensor_entry *entry = writer->entries[index];
    const struct box whole = box_of_whole(entry->shape.rank, entry->shape.dims);
    struct store *sink;
    TRY(writer->format->create_store(writer, index, arena, &sink, error));
    const int64_t offset =
        writer->format->finish_store ? -1 : flat_store_offset(sink, writer->bytes);
    if (offset != waiting->offset + waiting->bytes || memory != waiting->memory + waiting->bytes) {
        TRY(write_stretch(writer, *waiting, error));
        *waiting = (struct small_run){memory, max64(offset, 0), 0};
    }
    if (offset >= 0)
        waiting->bytes += entry_held_bytes(entry);
    else if (box_count(&whole) > 0)
        TRY(sink->write(sink, &whole, memory, turn, error));
    return compute_finish_store(writer, index, error);
}

static tnsr_status run_batch(const struct batches *batches, struct session *own, char *memory,
                             const struct turn *turn)
{
    const struct computing *job = batches->job;
    struct session *session = job->session;
    const int first = batches->starts[turn->task], end = batches->starts[turn->task + 1];
    struct batch batch = {.job = job, .index = first, .memory = memory};
    TRY(compute_batch(own, &batch, end));
    TRY(turn_wait(turn, own->error));
    batch.used = 0;
    struct small_run waiting = {memory};
    for (int i = first; i < end; i++) {
        struct arena arena = {0};
        const tnsr_status status =
            write_result(job->writer, i, take_room(&batch, i), &waiting, turn, &arena, own->error);
        arena_free(&arena);
        TRY(status);
    }
    TRY(write_stretch(job->writer, waiting, own->error));
    TRY(session_report_progress(session, session->progress_before += compute_share(job, first, end),
                                batch.used, own->error));
    turn_pass(turn);
    return TNSR_OK;
}

static void run_batches(struct pool *pool, void *context)
{
    struct batches *batches = context;
    tnsr_error error = {0};
    struct session own;
    char *memory = bulk_alloc(SMALL_BYTES +
                              (int64_t)dtype_size(TNSR_C128) * (BATCH_RESULTS + PARSE_MAX_RESULTS));
    session_branch(&own, &batches->model, min64(batches->model.settings.memory, SESSION_MEMORY),
                   &error);
    for (int64_t task; pool_next(pool, &task);)
        if ((memory ? run_batch(batches, &own, memory,
                                &(struct turn){pool, &batches->gate, task, task})
                    : fail_memory(&error)) != TNSR_OK)
            pool_fail(pool, task, &error);
    arena_free(&own.arena);
    free(memory);
}

/* Of the company that begins here, or -1 unless it is small and has yet to be built. */
static int64_t small_bytes(const struct computing *job, int index)
{
    const int64_t limit = min64(SMALL_BYTES, job->session->settings.memory / 8);
    const struct result *first = index < job->writer->count ? job->results[index] : NULL;
    if (!first || first->node || first->entry.is_copied || first->entry.members)
        return -1;
    const int64_t input_bytes =
        first->work ? first->work->input_bytes : entry_held_bytes(first->input.entry);
    int64_t bytes = 0;
    for (int i = 0; i < result_company(first) && bytes <= limit; i++)
        bytes += entry_held_bytes(&job->results[index + i]->entry);
    return max64(bytes, input_bytes) <= limit ? max64(bytes, input_bytes) : -1;
}

bool batches_begin_here(const struct computing *job)
{
    const struct session *session = job->session;
    return job->writer->count > 1 && !session->streams && !session->settings.explain &&
           session->settings.device.kind != DEVICE_VULKAN && small_bytes(job, job->index) >= 0;
}

static tnsr_status add_start(struct batches *batches, struct session *session, int start)
{
    TRY_ALLOC(ARENA_GROW(session->graph.arena, batches->starts, batches->count), session->error);
    batches->starts[batches->count++] = start;
    return TNSR_OK;
}

tnsr_status batches_write(struct session *session, void *context)
{
    const struct settings *settings = &session->settings;
    struct computing *job = context;
    struct batches batches = {.job = job, .model = *session};
    for (int64_t bytes, held = 0; (bytes = small_bytes(job, job->index)) >= 0; held += bytes) {
        if (batches.count == 0 || held + bytes > SMALL_BYTES ||
            job->index - batches.starts[batches.count - 1] >= BATCH_RESULTS) {
            TRY(add_start(&batches, session, job->index));
            held = 0;
        }
        job->index += result_company(job->results[job->index]);
    }
    TRY(add_start(&batches, session, job->index));
    /* One thread keeps the plans that -v prints apart. */
    const int64_t threads =
        settings->verbose ? 1
                          : min64(settings->threads.value,
                                  max64(settings->memory / (SESSION_MEMORY + 2 * SMALL_BYTES), 1));
    return pool_run((int)threads, batches.count - 1, run_batches, &batches, session->error);
}
