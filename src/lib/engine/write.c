/* Writes finished results so that the output is the old file or the complete new one. */
#include <sys/file.h>
#include <unistd.h>

#include "base/sizes.h"
#include "base/spool.h"
#include "engine/save.h"

struct job {
    struct session *session;
    const struct target *target;
    struct results *results;
    struct arena *arena;
    struct writer writer;
    bool is_own_input;
    int index;               /* of the result being written */
    struct input_file *held; /* so that it is not opened again for each of its tensors */
};

static tnsr_status open_container(struct job *job, int fd, struct container **container)
{
    struct session *session = job->session;
    struct input *input;
    const struct format *found;
    *container = NULL;
    TRY(input_adopt(&input, job->arena, fd, job->target->ref.file, &session->notifier,
                    session->error));
    TRY(format_of_signature(input, &found, session->error));
    if (found == job->target->format)
        return container_open(container, job->arena, input, found, &(struct spec){0},
                              &session->reading, session->error);
    if (input->size > 0 && job->target->ref.name)
        return fail_data(session->error, "%s: not %s, so nothing can be added to it", input->path,
                         job->target->format->title);
    return TNSR_OK;
}

/* An unnamed result takes the place of the file's only tensor, if that was an input. */
static const char *inherited_name(const struct job *job, struct tensor_entry *const *old, int count)
{
    for (const struct selection *s = job->session->selections; s && count == 1; s = s->next)
        if (location_is_replaced(&s->file->status, job->writer.file) && s->only_name &&
            entry_has_name(old[0], s->only_name))
            return name_without_slash(s->only_name);
    return "data";
}

static tnsr_status collect_entries(struct job *job, struct tensor_entry *const *old, int old_count)
{
    tnsr_error *error = job->session->error;
    struct writer *writer = &job->writer;
    const char **names = NULL;
    int count = 0;
    TRY_ALLOC(writer->entries = ARENA_NEW(job->arena, struct tensor_entry *, job->results->count),
              error);
    for (writer->count = 0; writer->count < job->results->count; writer->count++) {
        struct tensor_entry *entry = writer->entries[writer->count] =
            &job->results->items[writer->count]->entry;
        entry->name = entry->name ? entry->name : inherited_name(job, old, old_count);
        for (int i = 0; i <= entry->alias_count && writer->format->is_container; i++) {
            TRY_ALLOC(ARENA_GROW(job->arena, names, count), error);
            if (!*(names[count++] = entry_name(entry, i)))
                return fail_usage(error, "%s: a tensor's name cannot be empty", writer->file->path);
        }
    }
    const char *repeat = names_find_repeat(names, count);
    if (repeat)
        return with_hint(
            fail_usage(error, "%s: two tensors would be named '%s'", writer->file->path, repeat),
            error, "name each input: NAME=FILE");
    writer->names = (struct name_set){names, count};
    return TNSR_OK;
}

static tnsr_status refuse_loss(struct job *job, struct tensor_entry *const *old, int count)
{
    for (int i = 0; i < count; i++) {
        bool survives = old[i]->holds_nothing;
        for (int name = 0; name <= old[i]->alias_count; name++)
            survives |= writer_replaces(&job->writer, entry_name(old[i], name));
        if (!survives)
            return with_hint(fail_data(job->session->error,
                                       "%s: writing the whole file would destroy '%s'",
                                       job->writer.file->path, old[i]->name),
                             job->session->error, "add to it with -o FILE:NAME, or give --force");
    }
    return TNSR_OK;
}

static tnsr_status refuse_clobbering(struct job *job, struct container *old)
{
    for (int i = 0; i < job->writer.names.count; i++) {
        struct tensor_entry **found;
        int count;
        TRY(container_select(old, job->writer.names.sorted[i], &found, &count,
                             job->session->error));
        if (count > 0)
            return fail_data(job->session->error, "%s:%s: it exists, and --no-clobber was given",
                             job->writer.file->path, job->writer.names.sorted[i]);
    }
    return TNSR_OK;
}

/* Settles the names, and what becomes of a file that is already there. */
static tnsr_status inspect_old(struct job *job)
{
    const struct settings *settings = &job->session->settings;
    const struct outfile *file = job->writer.file;
    const bool updates = job->target->ref.name != NULL;
    struct container *old = NULL;
    struct tensor_entry **entries = NULL;
    int count = 0;
    if (file->exists && settings->no_clobber && !updates)
        return fail_data(job->session->error, "%s: it exists, and --no-clobber was given",
                         file->path);
    if (file->old_fd >= 0) {
        const tnsr_status status = open_container(job, file->old_fd, &old);
        if (status != TNSR_OK && (updates || !settings->force))
            return updates ? status
                           : with_hint(status, job->session->error,
                                       "give --force to replace it all the same");
        old = status == TNSR_OK ? old : NULL;
    }
    if (old && !updates)
        TRY(container_select(old, NULL, &entries, &count, job->session->error));
    TRY(collect_entries(job, entries, count));
    job->writer.old = updates ? old : NULL;
    job->writer.in_place = job->writer.old && settings->in_place;
    if (job->writer.old && settings->no_clobber)
        return refuse_clobbering(job, old);
    return settings->force ? TNSR_OK : refuse_loss(job, entries, count);
}

static void release_input(void *job)
{
    if (((struct job *)job)->held)
        input_file_release(((struct job *)job)->held);
}

static tnsr_status write_entry(struct session *session, void *context)
{
    struct job *job = context;
    struct writer *writer = &job->writer;
    const struct result *result = job->results->items[job->index];
    struct node *node = result->node;
    struct store *store;
    if (!node && result->input.entry) {
        TRY(input_file_hold(result->input.selection->file, session->error));
        release_input(job);
        job->held = result->input.selection->file;
        TRY_NODE(session, node = result_build(session, result));
    }
    TRY(writer->format->create_store(writer, job->index, session->graph.arena, &store,
                                     session->error));
    if (node)
        TRY(engine_run(session, node, store));
    return writer->format->finish_store
               ? writer->format->finish_store(writer, job->index, session->error)
               : TNSR_OK;
}

static tnsr_status write_entries(struct job *job)
{
    struct session *session = job->session;
    struct writer *writer = &job->writer;
    double total = 1;
    for (int i = 0; i < writer->count; i++)
        total += (double)ELEMENT_COUNT(&writer->entries[i]->shape);
    if (writer->format->begin)
        TRY(writer->format->begin(writer, session->error));
    session->progress_before = 0;
    TRY(arena_defer(job->arena, release_input, job, session->error));
    for (job->index = 0; job->index < writer->count; job->index++) {
        session->progress_share =
            (double)ELEMENT_COUNT(&writer->entries[job->index]->shape) / total;
        TRY(session_scope(session, write_entry, job));
        session->progress_before += session->progress_share;
    }
    TRY(session_finish_inputs(session));
    return writer->format->end ? writer->format->end(writer, session->error) : TNSR_OK;
}

/* Containers are written out of order, so one that is bound for a pipe is finished in a file first.
 */
static tnsr_status write_through_spool(struct job *job)
{
    tnsr_error *error = job->session->error;
    struct spool *spool;
    struct stat status;
    TRY(spool_create(&spool, job->arena, 0, error));
    TRY(spool_reserve(spool, 0, error));
    job->writer.bytes = &spool->bytes;
    TRY(write_entries(job));
    if (fstat(spool->bytes.fd, &status) != 0)
        return fail_errno(error, spool->bytes.label);
    return bytes_copy(&job->writer.file->bytes, 0, &spool->bytes, 0, status.st_size, error);
}

/* Another process made the file first. The finished tensors go into that one as an update. */
static tnsr_status retry_as_update(struct session *session, void *context)
{
    struct job *job = context;
    struct selection finished = {.ref.file = job->target->ref.file};
    struct container *container;
    TRY(open_container(job, job->writer.file->bytes.fd, &container));
    TRY(input_file_adopt(&finished.file, session, container));
    session->settings.cf = (struct given_integer){true, CF_RAW};
    for (int i = 0; i < job->results->count; i++) {
        struct result *result = job->results->items[i];
        TRY(container_select(container, result->entry.name, &finished.entries, &finished.count,
                             session->error));
        if (!result->entry.members)
            TRY_NODE(session, result->node = source_node(
                                  session, (struct pick){&finished, finished.entries[0]}));
    }
    return write_results(session, job->target, job->results);
}

/* An input that is updated in place is held from here on, as it could not be opened again. */
static tnsr_status hold_own_inputs(struct job *job)
{
    for (const struct selection *s = job->session->selections; s; s = s->next) {
        if (!location_is_replaced(&s->file->status, job->writer.file))
            continue;
        job->is_own_input = true;
        if (!job->writer.in_place)
            continue;
        TRY(input_file_hold_with(s->file, job->arena, job->session->error));
        /* Our own readers must not keep us waiting for the exclusive lock. */
        flock(s->file->container->input->bytes.fd, LOCK_UN);
    }
    return TNSR_OK;
}

static tnsr_status write_job(struct job *job)
{
    struct session *session = job->session;
    const struct settings *settings = &session->settings;
    const struct format *format = job->target->format;
    struct outfile *file;
    const struct location *location = location_of(job->target->ref.file);
    TRY(location->create(&file, job->arena, job->target->ref.file, format->is_container,
                         &session->notifier, session->error));
    job->writer = (struct writer){.format = format,
                                  .arena = job->arena,
                                  .file = file,
                                  .bytes = &file->bytes,
                                  .groups = job->results->groups,
                                  .group_count = job->results->group_count};
    TRY(inspect_old(job));
    TRY(hold_own_inputs(job));
    TRY(format->is_container && file->bytes.access == BYTES_FORWARD ? write_through_spool(job)
                                                                    : write_entries(job));
    if (job->writer.in_place)
        return fsync(file->old_fd) == 0 ? TNSR_OK : fail_errno(session->error, file->path);
    /* A sync is slow, and so is done unasked only where old data is at stake. */
    bool collided = false;
    if (location->publish)
        TRY(location->publish(file, settings->sync || job->writer.old || job->is_own_input,
                              format->is_container || settings->no_clobber ? &collided : NULL,
                              session->error));
    if (collided && !format->is_container)
        return fail_data(session->error, "%s: it exists, and --no-clobber was given", file->path);
    return collided ? session_scope(session, retry_as_update, job) : TNSR_OK;
}

tnsr_status write_results(struct session *session, const struct target *target,
                          struct results *results)
{
    struct arena arena = {0};
    struct job job = {.session = session, .target = target, .results = results, .arena = &arena};
    const tnsr_status status = write_job(&job);
    arena_free(&arena);
    return status;
}
