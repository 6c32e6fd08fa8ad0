/* A large tensor takes all the threads. Small ones are computed side by side instead, each thread
 * with a session of its own, and are then written in turn. */
#include "engine/compute.h"

#include "base/pool.h"
#include "base/sizes.h"
#include "base/spool.h"
#include "expr/parse.h"
#include <stdlib.h>

/* A result is small if it and its inputs are within about one tile. */
enum { SMALL_BYTES = 1 << 20, BATCH_RESULTS = 256, BATCH_MEMORY = 8 << 20 };

struct job {
    struct session *session;
    struct writer *writer;
    struct result *const *results;
    double total_bytes;
    int index; /* of the result being written */

    const struct session *model; /* a copy that the progress does not change */
    int *batch_starts;           /* and the end of the last */
    int batch_count;
    int64_t gate;
};

static tnsr_status build_nodes(struct session *session, struct result *const *results,
                               struct node **nodes)
{
    const struct result *first = results[0];
    if ((nodes[0] = first->node))
        return TNSR_OK;
    /* Its warnings were given when it was described. */
    const bool had_warned = session->notifier.has_warned;
    tnsr_status status = TNSR_OK;
    session->notifier.has_warned = true;
    if (first->work)
        status = first->work->build(session, first->work, nodes);
    else
        nodes[0] = source_node(session, first->input);
    session->notifier.has_warned = had_warned;
    TRY(status);
    for (int i = 0; i < result_company(first); i++)
        TRY_NODE(session, nodes[i] = result_narrow(session, results[i], nodes[i]));
    return TNSR_OK;
}

static int64_t bytes_of(const struct tensor_entry *entry)
{
    return ELEMENT_COUNT(&entry->shape) * dtype_size(entry->dtype);
}

static tnsr_status compute_into(struct session *session, struct result *const *results,
                                struct store **stores)
{
    struct node **nodes =
        ARENA_NEW(session->graph.arena, struct node *, result_company(results[0]));
    TRY_ALLOC(nodes, session->error);
    TRY(build_nodes(session, results, nodes));
    return engine_run_all(session, nodes, stores, result_company(results[0]));
}

tnsr_status compute_together(struct session *session, struct result *const *results,
                             struct store *sink, int64_t spool_memory, struct store ***stores)
{
    struct arena *arena = session->graph.arena;
    const int count = result_company(results[0]);
    struct spool *spool;
    int64_t bytes = CACHE_LINE;
    TRY_ALLOC(*stores = ARENA_NEW(arena, struct store *, count), session->error);
    (*stores)[0] = sink;
    for (int i = sink != NULL; i < count; i++)
        bytes += round_up(bytes_of(&results[i]->entry), CACHE_LINE);
    TRY(spool_create(&spool, arena, spool_memory, session->error));
    TRY(spool_reserve(spool, bytes, session->error));
    for (int64_t i = sink != NULL, offset = 0; i < count;
         offset += round_up(bytes_of(&results[i++]->entry), CACHE_LINE))
        TRY(flat_store_open(&(*stores)[i], arena, (struct flat_layout){&spool->bytes, offset},
                            results[i]->entry.dtype, SHAPE_OF(&results[i]->entry.shape),
                            session->error));
    return compute_into(session, results, *stores);
}

static void name_destination(struct session *session, const struct writer *writer, int index)
{
    const char *path = writer->file->path,
               *name = writer->format->is_container || writer->is_collection
                           ? writer->entries[index]->name
                           : NULL;
    session->destination =
        (struct destination_name){location_of(path)->is_standard ? NULL : path, name};
}

static tnsr_status finish_store(struct writer *writer, int index, tnsr_error *error)
{
    return writer->format->finish_store && !writer->file->is_rehearsal
               ? writer->format->finish_store(writer, index, error)
               : TNSR_OK;
}

static double weight_of(const struct result *result)
{
    return (double)(1 + max64(bytes_of(&result->entry),
                              result->work ? result->work->input_bytes / result->work->count : 0));
}

static double share_of(const struct job *job, int first, int end)
{
    double bytes = 0;
    for (int i = first; i < end; i++)
        bytes += weight_of(job->results[i]);
    return bytes / job->total_bytes;
}

struct copy {
    struct job *job;
    struct store *from;
};

static tnsr_status copy_result(struct session *session, void *context)
{
    const struct copy *copy = context;
    struct writer *writer = copy->job->writer;
    struct node *node =
        graph_source(&session->graph, copy->from, copy->from->dtype, &copy->from->shape);
    struct store *sink;
    TRY_NODE(session, node);
    TRY(writer->format->create_store(writer, copy->job->index, session->graph.arena, &sink,
                                     session->error));
    const struct device_choice device = session->settings.device;
    session->settings.device.kind = DEVICE_CPU;
    const tnsr_status status = engine_run(session, node, sink);
    session->settings.device = device;
    TRY(status);
    return finish_store(writer, copy->job->index, session->error);
}

static tnsr_status write_company(struct session *session, void *context)
{
    struct job *job = context;
    struct writer *writer = job->writer;
    struct result *const *results = job->results + job->index;
    struct store *sink, **stores = NULL;
    struct arena *own;
    TRY(arena_child(&own, session->graph.arena, session->error));
    name_destination(session, writer, job->index);
    session->progress_share = share_of(job, job->index, job->index + result_company(results[0]));
    TRY(writer->format->create_store(writer, job->index, own, &sink, session->error));
    if (!results[0]->entry.members && !results[0]->entry.is_copied)
        TRY(compute_together(session, results, sink, session->settings.memory / 8, &stores));
    TRY(finish_store(writer, job->index++, session->error));
    arena_free(own);
    session->progress_before += session->progress_share;
    session->progress_share = 0;
    for (int i = 1; stores && i < result_company(results[0]); i++, job->index++)
        TRY(session_scope(session, copy_result, &(struct copy){job, stores[i]}));
    return TNSR_OK;
}

/* Results that are computed on one thread, and wait in memory for their turn. */
struct batch {
    struct job *job;
    struct result *const *results; /* the company in hand */
    char *memory;
};

static tnsr_status compute_in_memory(struct session *session, void *context)
{
    struct batch *batch = context;
    const int count = result_company(batch->results[0]);
    struct store **stores = ARENA_NEW(session->graph.arena, struct store *, count);
    TRY_ALLOC(stores, session->error);
    name_destination(session, batch->job->writer, (int)(batch->results - batch->job->results));
    for (int i = 0; i < count; i++) {
        const struct tensor_entry *entry = &batch->results[i]->entry;
        TRY(memory_store_open(&stores[i], session->graph.arena, batch->memory, entry->dtype,
                              SHAPE_OF(&entry->shape), session->error));
        batch->memory += round_up(bytes_of(entry), 16);
    }
    return compute_into(session, batch->results, stores);
}

static tnsr_status write_from_memory(struct writer *writer, int index, const char *memory,
                                     const struct turn *turn, struct arena *arena,
                                     tnsr_error *error)
{
    const struct tensor_entry *entry = writer->entries[index];
    const struct box whole = box_of_whole(entry->shape.rank, entry->shape.dims);
    struct store *sink;
    TRY(writer->format->create_store(writer, index, arena, &sink, error));
    if (box_count(&whole) > 0)
        TRY(sink->write(sink, &whole, memory, turn, error));
    return finish_store(writer, index, error);
}

static tnsr_status run_batch(struct job *job, struct session *own, char *memory,
                             const struct turn *turn)
{
    struct session *session = job->session;
    const int first = job->batch_starts[turn->task], end = job->batch_starts[turn->task + 1];
    struct batch batch = {job, job->results + first, memory};
    for (; batch.results < job->results + end; batch.results += result_company(batch.results[0]))
        TRY(session_scope(own, compute_in_memory, &batch));
    TRY(turn_wait(turn, own->error));
    for (int i = first; i < end; memory += round_up(bytes_of(&job->results[i++]->entry), 16)) {
        struct arena arena = {0};
        const tnsr_status status =
            write_from_memory(job->writer, i, memory, turn, &arena, own->error);
        arena_free(&arena);
        TRY(status);
    }
    if (session->reporter.progress)
        session->reporter.progress(session->progress_before += share_of(job, first, end),
                                   session->bytes_moved +=
                                   (int64_t)(share_of(job, first, end) * job->total_bytes));
    turn_pass(turn);
    return TNSR_OK;
}

static void run_batches(struct pool *pool, void *context)
{
    struct job *job = context;
    tnsr_error error = {0};
    struct session own;
    char *memory = bulk_alloc(SMALL_BYTES + 16 * (BATCH_RESULTS + PARSE_MAX_RESULTS));
    session_branch(&own, job->model, min64(job->model->settings.memory, BATCH_MEMORY), &error);
    for (int64_t task; pool_next(pool, &task);)
        if ((memory ? run_batch(job, &own, memory, &(struct turn){pool, &job->gate, task, task})
                    : fail_memory(&error)) != TNSR_OK)
            pool_fail(pool, task, &error);
    arena_free(&own.arena);
    free(memory);
}

/* Of the company that begins here, or -1 unless it is small and has yet to be built. */
static int64_t small_bytes(const struct job *job, int index)
{
    const struct result *first = job->results[index];
    const int64_t limit = min64(SMALL_BYTES, job->session->settings.memory / 8);
    int64_t bytes = 0;
    if (first->node || first->entry.is_copied || first->entry.members)
        return -1;
    const int64_t input_bytes =
        first->work ? first->work->input_bytes : bytes_of(first->input.entry);
    for (int i = 0; i < result_company(first) && bytes <= limit; i++)
        bytes += bytes_of(&job->results[index + i]->entry);
    return max64(bytes, input_bytes) <= limit ? max64(bytes, input_bytes) : -1;
}

/* Cuts the small results that come next into batches. */
static void find_batches(struct job *job)
{
    const struct session *session = job->session;
    const bool may_branch = job->writer->count > 1 && !session->streams &&
                            !session->settings.explain &&
                            session->settings.device.kind != DEVICE_VULKAN;
    int end = job->index, count = 0;
    job->batch_count = 0;
    for (int64_t bytes, held = 0;
         may_branch && end < job->writer->count && (bytes = small_bytes(job, end)) >= 0;
         held += bytes) {
        if (job->batch_count == 0 || held + bytes > SMALL_BYTES || count >= BATCH_RESULTS) {
            job->batch_starts[job->batch_count++] = end;
            held = count = 0;
        }
        count += result_company(job->results[end]);
        end += result_company(job->results[end]);
    }
    job->batch_starts[job->batch_count] = end;
}

tnsr_status compute_results(struct session *session, struct writer *writer,
                            const struct results *results)
{
    const struct settings *settings = &session->settings;
    /* One thread keeps the plans that -v prints apart. */
    const int threads = settings->verbose
                            ? 1
                            : (int)min64(settings->threads.value,
                                         max64(settings->memory / (BATCH_MEMORY + SMALL_BYTES), 1));
    struct job job = {.session = session,
                      .writer = writer,
                      .results = results->items,
                      .batch_starts = ARENA_NEW(writer->arena, int, writer->count + 1)};
    tnsr_status status = job.batch_starts ? TNSR_OK : fail_memory(session->error);
    for (int i = 0; i < writer->count; i++)
        job.total_bytes += weight_of(results->items[i]);
    session->progress_before = 0;
    while (status == TNSR_OK && job.index < writer->count) {
        find_batches(&job);
        job.gate = 0;
        if (job.batch_count == 0) {
            status = session_scope(session, write_company, &job);
            continue;
        }
        const struct session model = *session;
        job.model = &model;
        status = pool_run(threads, job.batch_count, run_batches, &job, session->error);
        job.index = job.batch_starts[job.batch_count];
    }
    session->destination = (struct destination_name){0};
    return status;
}
