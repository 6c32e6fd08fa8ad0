/* Goes through a writer's entries, and computes each result group into its stores. */
#include "output/compute.h"

#include "base/sizes.h"
#include "base/spool.h"
#include "expr/views.h"
#include "session/run.h"
#include "store/window.h"

tnsr_status compute_build(struct session *session, struct result *const *results,
                          struct node **nodes)
{
    const struct result *first = results[0];
    nodes[0] = first->node;
    if (nodes[0])
        return TNSR_OK;
    /* Its warnings were given when it was described. */
    const bool had_warned = session->notifier.has_warned;
    tnsr_status status = TNSR_OK;
    session->notifier.has_warned = true;
    if (first->builder)
        status = first->builder->build(session, first->builder, nodes);
    else
        nodes[0] = source_node(session, first->input);
    session->notifier.has_warned = had_warned;
    TRY(status);
    for (int i = 0; i < result_group_size(first); i++) {
        nodes[i] = result_narrow(session, results[i], nodes[i]);
        TRY_NODE(session, nodes[i]);
    }
    return TNSR_OK;
}

tnsr_status compute_into(struct session *session, struct result *const *results,
                         struct store **stores)
{
    struct node **nodes =
        ARENA_NEW(session->graph.arena, struct node *, result_group_size(results[0]));
    TRY_ALLOC(nodes, session->error);
    TRY(compute_build(session, results, nodes));
    for (int i = 0; i < result_group_size(results[0]) && results[i]->entry.storage.fortran; i++) {
        nodes[i] = view_permute(&session->graph, nodes[i], NULL);
        TRY_NODE(session, nodes[i]);
    }
    return engine_run_all(session, session->scope.options, nodes, stores,
                          result_group_size(results[0]));
}

tnsr_status compute_together(struct session *session, struct result *const *results,
                             struct store *sink, int64_t spool_memory, struct store ***stores)
{
    struct arena *arena = session->graph.arena;
    const int count = result_group_size(results[0]);
    struct spool *spool;
    int64_t bytes = CACHE_LINE;
    *stores = ARENA_NEW(arena, struct store *, count);
    TRY_ALLOC(*stores, session->error);
    (*stores)[0] = sink;
    for (int i = sink != NULL; i < count; i++)
        bytes += round_up(entry_bytes(&results[i]->entry), CACHE_LINE);
    TRY(spool_create(&spool, arena, spool_memory, session->error));
    TRY(spool_reserve(spool, bytes, session->error));
    for (int64_t i = sink != NULL, offset = 0; i < count;
         offset += round_up(entry_bytes(&results[i++]->entry), CACHE_LINE)) {
        const struct shape shape = entry_stored_shape(&results[i]->entry);
        TRY(flat_store_open(&(*stores)[i], arena, (struct flat_layout){&spool->bytes, offset},
                            results[i]->entry.dtype, &shape, session->error));
    }
    return compute_into(session, results, *stores);
}

void compute_name_destination(struct session *session, const struct computing *job, int index)
{
    const struct writer *writer = job->writer;
    const char *path = writer->file->path,
               *name = writer->format->is_container || writer->is_collection
                           ? writer->entries[index]->name
                           : NULL;
    if (job->results[index]->destination)
        session->scope.destination = *job->results[index]->destination;
    else
        session->scope.destination =
            (struct destination_name){location_of(path)->is_standard ? NULL : path, name};
}

tnsr_status compute_finish_store(struct writer *writer, int index, tnsr_error *error)
{
    return writer->format->finish_store && !writer->file->is_dry_run
               ? writer->format->finish_store(writer, index, error)
               : TNSR_OK;
}

static double weight_of(const struct result *result)
{
    return (double)(1 + max64(entry_bytes(&result->entry),
                              result->builder
                                  ? result->builder->input_bytes / result->builder->count
                                  : 0));
}

double compute_share(const struct computing *job, int first, int end)
{
    double bytes = 0;
    for (int i = first; i < end; i++)
        bytes += weight_of(job->results[i]);
    return bytes / job->total_bytes;
}

struct copy {
    struct computing *job;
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
    TRY(engine_run_all(session, session_on_cpu(session), &node, &sink, 1));
    return compute_finish_store(writer, copy->job->index, session->error);
}

static tnsr_status write_group(struct session *session, void *context)
{
    struct computing *job = context;
    struct writer *writer = job->writer;
    struct result *const *results = job->results + job->index;
    struct store *sink, **stores = NULL;
    struct arena *own;
    TRY(arena_child(&own, session->graph.arena, session->error));
    compute_name_destination(session, job, job->index);
    session->progress.share =
        compute_share(job, job->index, job->index + result_group_size(results[0]));
    TRY(writer->format->create_store(writer, job->index, own, &sink, session->error));
    if (results[0]->place)
        TRY(window_store_open(&sink, own, sink, results[0]->place, session->error));
    if (!results[0]->request.members && !results[0]->request.is_copied)
        TRY(compute_together(session, results, sink, session_memory(session) / 8, &stores));
    TRY(compute_finish_store(writer, job->index++, session->error));
    arena_free(own);
    session->progress.before += session->progress.share;
    session->progress.share = 0;
    for (int i = 1; stores && i < result_group_size(results[0]); i++, job->index++)
        TRY(session_scope(session, copy_result, &(struct copy){job, stores[i]}));
    return TNSR_OK;
}

tnsr_status compute_results(struct session *session, struct writer *writer,
                            const struct results *results)
{
    struct computing job = {.session = session, .writer = writer, .results = results->items};
    tnsr_status status = TNSR_OK;
    for (int i = 0; i < writer->count; i++)
        job.total_bytes += weight_of(results->items[i]);
    session->progress.before = 0;
    while (status == TNSR_OK && job.index < writer->count)
        status =
            session_scope(session, batches_begin_here(&job) ? batches_write : write_group, &job);

    return status;
}
