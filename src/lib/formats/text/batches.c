/* Threads take turns to cut a batch off the text, turn it into numbers side by side, and take turns
 * again to add those to the spool. */
#include "base/sizes.h"
#include "formats/text/text.h"

struct batches {
    const struct batch_reader *reader;
    void *scan;
    struct text_source *source;
    struct cells *cells;
    const tnsr_dtype compute_type;
    bool has_failed; /* to fetch */
    atomic_bool starts_over;
    int64_t fetching, adding; /* gates */
};

static tnsr_status fetch(struct batches *all, struct text_batch *batch, struct spool *text,
                         tnsr_error *error)
{
    batch->source.line = all->source->line;
    text->size = 0;
    const tnsr_status status =
        all->has_failed || all->starts_over ? TNSR_OK : all->reader->fetch(all->scan, text, error);
    all->has_failed |= status != TNSR_OK;
    return status;
}

static tnsr_status convert(struct batches *all, struct text_batch *batch, struct spool *text,
                           tnsr_error *error)
{
    cells_start(&batch->cells, all->compute_type);
    TRY(spool_append(text, "", 1, error));
    batch->source.at = text->bytes.memory;
    batch->source.end = text->bytes.memory + text->size - 1;
    return all->reader->read(all->scan, batch, error);
}

/* A failure waits for its turn, as an earlier batch may yet start the scan over. What was fetched
 * before a failure is still read, as it may hold an earlier one. */
static tnsr_status run_batch(struct batches *all, struct text_batch *batch, struct spool *text,
                             struct pool *pool, int64_t task, tnsr_error *error)
{
    const struct ticket fetching = {pool, &all->fetching, task, task},
                        adding = {pool, &all->adding, task, task};
    tnsr_error failure = {0};
    TRY(ticket_wait(&fetching, error));
    tnsr_status status = fetch(all, batch, text, &failure);
    ticket_pass(&fetching);
    status = convert(all, batch, text, &failure) == TNSR_OK ? status : failure.status;
    TRY(ticket_wait(&adding, error));
    if (!all->starts_over && !batch->cells.start_over && status != TNSR_OK)
        return (*error = failure).status;
    if (!all->starts_over) {
        TRY(all->reader->add(all->scan, batch, error));
        TRY(cells_merge(all->cells, &batch->cells, error));
        all->starts_over = batch->cells.start_over;
    }
    ticket_pass(&adding);
    return TNSR_OK;
}

static tnsr_status open_batch(const struct batches *all, struct arena *arena,
                              struct text_batch **out, struct spool **text, tnsr_error *error)
{
    struct text_batch *batch = *out = arena_alloc(arena, 1, all->reader->batch_size);
    TRY_ALLOC(batch, error);
    batch->arena = arena;
    batch->source.path = all->source->path;
    batch->cells.line = &batch->line;
    TRY(spool_create(text, arena, INT64_MAX, error));
    TRY(spool_create(&batch->source.joined, arena, INT64_MAX, error));
    return spool_create(&batch->cells.spool, arena, 8 * (int64_t)TEXT_BATCH_BYTES, error);
}

static void run_batches(struct pool *pool, void *context)
{
    struct arena arena = {0};
    struct text_batch *batch;
    struct spool *text;
    tnsr_error error = {0};
    const tnsr_status opened = open_batch(context, &arena, &batch, &text, &error);
    for (int64_t task; pool_next(pool, &task);)
        if (opened != TNSR_OK || run_batch(context, batch, text, pool, task, &error) != TNSR_OK)
            pool_fail(pool, task, &error);
    arena_free(&arena);
}

tnsr_status text_read_batches(const struct batch_reader *reader, void *scan,
                              const struct read_options *options, struct text_source *source,
                              struct cells *cells, tnsr_error *error)
{
    return pool_run((int)max64(min64(options->threads, options->spool_memory / MIB), 1),
                    source->size / TEXT_BATCH_BYTES + 1, run_batches,
                    &(struct batches){reader, scan, source, cells, cells->compute_type}, error);
}
