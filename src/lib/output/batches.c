/* Packs small results that follow each other into batches, as a task costs more than a tiny tensor
 * does. Each batch is a row of bytes, which small_results.h computes, and a sink here unpacks into
 * the writer's stores. */
#include <stdlib.h>

#include "base/pool.h"
#include "base/sizes.h"
#include "expr/parse.h"
#include "output/compute.h"
#include "output/small_results.h"
#include "session/run.h"

/* A result is small if it and its inputs are within about one tile. */
enum { SMALL_BYTES = 1 << 20, BATCH_RESULTS = 256, THREAD_MEMORY = 10 << 20 };

struct batches {
    struct store sink;
    struct computing *job;
    int *starts; /* the first result of each, and the end of the last */
    int count;
};

struct batch {
    const struct computing *job;
    int index, end; /* of the results in hand */
    char *memory;
    int64_t used;
};

/* Results of one dtype follow each other with no gap. */
static char *take_place(struct batch *batch, int index)
{
    const struct tensor_entry *entry = &batch->job->results[index]->entry;
    const int64_t start = round_up(batch->used, dtype_size(entry->dtype));
    batch->used = start + entry_bytes(entry);
    return batch->memory + start;
}

static tnsr_status compute_group(struct session *session, void *context)
{
    struct batch *batch = context;
    struct store **stores =
        ARENA_NEW(session->graph.arena, struct store *, batch->end - batch->index);
    TRY_ALLOC(stores, session->error);
    compute_name_destination(session, batch->job, batch->index);
    for (int i = batch->index; i < batch->end; i++) {
        const struct tensor_entry *entry = &batch->job->results[i]->entry;
        const struct shape shape = entry_stored_shape(entry);
        TRY(memory_store_open(&stores[i - batch->index], session->graph.arena, take_place(batch, i),
                              entry->dtype, &shape, session->error));
    }
    return compute_into(session, batch->job->results + batch->index, stores);
}

static bool is_only_cast(const struct session *session, const struct result *result)
{
    return !result->builder && !result->quantises_to && !session->settings->shard.count &&
           !result->entry.storage.fortran && source_is_as_stored(session, result->input);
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
    for (int i = batch->index; i < batch->end; at += entry_bytes(results[i++]->input.entry))
        TRY(source_read_whole(session, results[i]->input, at));
    char *to = take_place(batch, batch->index);
    for (int i = batch->index + 1; i < batch->end; i++)
        take_place(batch, i);
    TRY(memory_store_open(&store, session->graph.arena, stored, dtype, &shape, session->error));
    return engine_to_memory(session,
                            result_narrow(session, results[batch->index],
                                          graph_source(&session->graph, store, dtype, &shape)),
                            to);
}

static tnsr_status compute_batch(struct session *own, const void *context, int64_t number,
                                 void *memory)
{
    const struct batches *batches = context;
    const int limit = batches->starts[number + 1];
    struct result *const *results = batches->job->results;
    struct batch batch = {.job = batches->job, .index = batches->starts[number], .memory = memory};

    /* After a failure they are taken singly, so that the error names the tensor. */
    for (bool singly = false; batch.index < limit; batch.index = batch.end) {
        const struct batch before = batch;
        batch.end = singly ? batch.index : end_of_alike(own, results, batch.index, limit);
        if (batch.end > batch.index + 1) {
            singly = session_scope(own, cast_together, &batch) != TNSR_OK;
            if (!singly)
                continue;
        }
        batch = before;
        batch.end = batch.index + result_group_size(results[batch.index]);
        TRY(session_scope(own, compute_group, &batch));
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
                                struct small_run *waiting, const struct ticket *ticket,
                                struct arena *arena, tnsr_error *error)
{
    const struct tensor_entry *entry = writer->entries[index];
    const struct shape shape = entry_stored_shape(entry);
    const struct box whole = box_of_whole(shape.rank, shape.dims);
    struct store *sink;
    TRY(writer->format->create_store(writer, index, arena, &sink, error));
    const int64_t offset =
        writer->format->finish_store ? -1 : flat_store_offset(sink, writer->bytes);
    if (offset != waiting->offset + waiting->bytes || memory != waiting->memory + waiting->bytes) {
        TRY(write_stretch(writer, *waiting, error));
        *waiting = (struct small_run){memory, max64(offset, 0), 0};
    }
    if (offset >= 0)
        waiting->bytes += entry_bytes(entry);
    else if (box_count(&whole) > 0)
        TRY(sink->write(sink, &whole, memory, ticket, error));
    return compute_finish_store(writer, index, error);
}

static tnsr_status write_batch(const struct batches *batches, int64_t number, const char *memory,
                               const struct ticket *ticket, tnsr_error *error)
{
    struct writer *writer = batches->job->writer;
    struct batch batch = {.job = batches->job, .memory = (char *)memory};
    struct small_run waiting = {memory};

    for (int i = batches->starts[number]; i < batches->starts[number + 1]; i++) {
        struct arena arena = {0};
        const tnsr_status status =
            write_result(writer, i, take_place(&batch, i), &waiting, ticket, &arena, error);
        arena_free(&arena);
        TRY(status);
    }
    return write_stretch(writer, waiting, error);
}

static tnsr_status write_batches(struct store *sink, const struct box *box, const void *from,
                                 const struct ticket *ticket, tnsr_error *error)
{
    TRY(ticket_wait(ticket, error));
    for (int64_t i = 0; i < box->count[0]; i++)
        TRY(write_batch((const struct batches *)sink, box->start[0] + i,
                        (const char *)from + i * box->count[1], ticket, error));
    return TNSR_OK;
}

static int64_t small_limit(const struct session *session)
{
    return min64(SMALL_BYTES, session_memory(session) / 8);
}

/* Of the result group that begins here, or -1 unless it is small and has yet to be built. */
static int64_t small_bytes(const struct computing *job, int index)
{
    const int64_t limit = small_limit(job->session);
    const struct result *first = index < job->writer->count ? job->results[index] : NULL;
    if (!first || first->node || first->request.is_copied || first->request.members)
        return -1;
    const int64_t input_bytes = result_input_bytes(first);
    int64_t bytes = 0;
    for (int i = 0; i < result_group_size(first) && bytes <= limit; i++)
        bytes += entry_bytes(&job->results[index + i]->entry);
    return max64(bytes, input_bytes) <= limit ? max64(bytes, input_bytes) : -1;
}

bool batches_begin_here(const struct computing *job)
{
    return job->writer->count > 1 && small_results_are_possible(job->session) &&
           small_bytes(job, job->index) >= 0;
}

static tnsr_status add_start(struct batches *batches, struct session *session, int start)
{
    TRY_ALLOC(ARENA_GROW(session->graph.arena, batches->starts, batches->count), session->error);
    batches->starts[batches->count++] = start;
    return TNSR_OK;
}

/* Takes the small results that come next. `*row_bytes` gets the room that the largest batch needs.
 */
static tnsr_status divide(struct batches *batches, struct session *session, int64_t *row_bytes)
{
    struct computing *job = batches->job;
    int64_t weight = 0, used = 0; /* of the present batch: with its inputs, and in its row */

    *row_bytes = CACHE_LINE;
    for (int64_t bytes = small_bytes(job, job->index); bytes >= 0;
         bytes = small_bytes(job, job->index)) {
        if (batches->count == 0 || weight + bytes > small_limit(session) ||
            job->index - batches->starts[batches->count - 1] >= BATCH_RESULTS) {
            TRY(add_start(batches, session, job->index));
            weight = used = 0;
        }
        weight += bytes;
        for (const int end = job->index + result_group_size(job->results[job->index]);
             job->index < end; job->index++) {
            const struct tensor_entry *entry = &job->results[job->index]->entry;
            used = round_up(used, dtype_size(entry->dtype)) + entry_bytes(entry);
        }
        *row_bytes = max64(*row_bytes, round_up(used, CACHE_LINE));
    }
    TRY(add_start(batches, session, job->index));
    batches->count--;
    return TNSR_OK;
}

tnsr_status batches_write(struct session *session, void *context)
{
    struct computing *job = context;
    struct batches batches = {.job = job};
    struct run_options options = session_on_cpu(session);
    const int first = job->index;
    int64_t row_bytes;

    TRY(divide(&batches, session, &row_bytes));
    const struct small_results small = {
        compute_batch,       &batches,
        batches.count,       TNSR_U8,
        {2, {1, row_bytes}}, (double)BATCH_RESULTS * SMALL_PLAN_NANOSECONDS};
    struct node *node = small_results_node(session, &small);
    TRY_NODE(session, node);
    batches.sink = (struct store){.write = write_batches,
                                  .dtype = TNSR_U8,
                                  .shape = node_shape(node),
                                  .access = STORE_CHUNKED,
                                  .cost = COST_OF_MEMORY,
                                  .chunk = small.shape.dims,
                                  .label = "the small results"};

    /* The plan is one of rows of bytes, which would tell a user nothing. */
    notify_verbose(&session->notifier, "%d small results are computed side by side, in %d batches",
                   job->index - first, batches.count);
    options.is_quiet = true;
    options.threads =
        (int)min64(options.threads, max64(session_memory(session) / THREAD_MEMORY, 1));
    session->progress.share = compute_share(job, first, job->index);
    TRY(engine_run_all(session, options, &node, (struct store *[]){&batches.sink}, 1));
    session->progress.before += session->progress.share;
    return TNSR_OK;
}
