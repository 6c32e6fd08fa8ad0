/* Writes finished results so that the output is the old file or the complete new one. */
#include <sys/stat.h>
#include <unistd.h>

#include "base/sizes.h"
#include "base/spool.h"
#include "codec/compressor.h"
#include "formats/checkpoint/side_files.h"
#include "formats/formats.h"
#include "output/compute.h"
#include "output/encodings.h"
#include "output/update/checkpoint.h"
#include "output/update/overwrite.h"

static tnsr_status write_entries(struct write_job *job)
{
    struct session *session = job->session;
    struct writer *writer = &job->writer;
    if (writer->format->begin)
        TRY(writer->format->begin(writer, session->error));
    TRY(compute_results(session, writer, job->results));
    TRY(inputs_finish(session));
    return writer->format->end && !writer->file->is_dry_run
               ? writer->format->end(writer, session->error)
               : TNSR_OK;
}

/* Containers are written out of order, so one that is bound for a pipe is finished in a file first.
 */
static tnsr_status write_through_spool(struct write_job *job)
{
    tnsr_error *error = job->session->error;
    struct spool *spool;
    struct stat status;
    TRY(spool_create(&spool, job->arena, 0, error));
    TRY(spool_reserve(spool, 0, error));
    job->writer.bytes = &spool->bytes;
    if (job->writer.file->bytes.access != BYTES_FORWARD)
        spool->bytes.label = job->writer.file->path;
    TRY(write_entries(job));
    if (job->writer.file->is_dry_run)
        return TNSR_OK;
    if (fstat(spool->bytes.fd, &status) != 0)
        return fail_errno(error, spool->bytes.label);
    return bytes_copy(&job->writer.file->bytes, 0, &spool->bytes, 0, status.st_size, error);
}

static tnsr_status begin_compressing(struct write_job *job)
{
    enum { THREAD_MEMORY = 8 << 20 };
    struct session *session = job->session;
    const struct compression *given = &session->settings->compression;
    const struct codec *codec = codec_find(job->target->compression);
    struct filter filter = codec_filter(codec, codec->usual_level);
    const int64_t threads = min64(session->scope.options.threads,
                                  max64(session_memory(session) / 2 / THREAD_MEMORY, 1));
    if (given->count && given->filters[given->count - 1].id == codec->id)
        filter = given->filters[given->count - 1];
    return compressor_begin(job->writer.bytes, &filter, (int)threads, job->arena, session->error);
}

static tnsr_status write_file(struct write_job *job)
{
    struct outfile *file = job->writer.file;
    const bool compresses = job->target->compression && !file->is_dry_run;
    if (compresses)
        TRY(begin_compressing(job));
    TRY(job->writer.format->seeks && (file->bytes.access == BYTES_FORWARD || file->is_dry_run)
            ? write_through_spool(job)
            : write_entries(job));
    return compresses ? compressor_end(&file->bytes, job->session->error) : TNSR_OK;
}

/* Another process made the file first. The finished tensors go into that one as an update. */
static tnsr_status retry_as_update(struct session *session, void *context)
{
    struct write_job *job = context;
    struct selection finished = {.ref.file = job->target->ref.file};
    struct container *container;
    TRY(overwrite_open(job, job->writer.file->bytes.fd, &container));
    if (!container)
        return fail_data(session->error, "%s: the new file cannot be read back",
                         job->target->ref.file);
    TRY(input_file_adopt(&finished.file, session, container));
    finished.is_verbatim = true;
    job->results->count = job->given_count;
    for (int i = 0; i < job->results->count; i++) {
        struct result *result = job->results->items[i];
        *result = job->given ? job->given[i] : *result;
        TRY(container_select(container, container->format->is_container ? result->entry.name : NULL,
                             &finished.entries, &finished.count, session->error));
        result->builder = NULL;
        if (!result->request.members && !result->request.is_copied) {
            struct tensor_ref written = {&finished, finished.entries[0]};
            if (result->request.encoding)
                TRY(encodings_as_blocks(session, &written));
            result->node = source_node(session, written);
            TRY_NODE(session, result->node);
        }
    }
    return write_results(session, job->target, job->results);
}

static bool replaces_checkpoint(const struct target *target)
{
    return target->force && !target->no_clobber && target->of_files == format_of_checkpoints;
}

static tnsr_status open_folder(struct write_job *job, struct outfile **file)
{
    struct session *session = job->session;
    const char *path = job->target->ref.file;
    struct outfile *lock = session->output->claimed;
    *file = ARENA_NEW(job->arena, struct outfile, 1);
    TRY_ALLOC(*file, session->error);
    **file = (struct outfile){.bytes = bytes_of_file(-1, path), .path = path, .old_fd = -1};
    if (!replaces_checkpoint(job->target))
        return outfolder_open(&job->folder.files, job->arena, path, job->target->sync,
                              session->error);
    if (!lock)
        TRY(target_claim_store(session, &lock, job->arena, path));
    if (lock->exists)
        TRY(side_files_are_all(path, job->arena, session->error));
    return outfolder_stage(&job->folder.files, job->arena, path, session->error);
}

static tnsr_status publish_folder(struct write_job *job)
{
    struct session *session = job->session;
    const char *path = job->target->ref.file;
    bool is_input = false;
    if (!replaces_checkpoint(job->target))
        return outfolder_publish(job->folder.files, session->error);
    /* Another program may have put something there meanwhile. */
    if (location_look(path, &(struct location_status){0}))
        TRY(side_files_are_all(path, job->arena, session->error));
    for (const struct selection *s = session->inputs->selections; s; s = s->next)
        is_input |= inputs_is_output(session, &s->file->status);
    return outfolder_replace(job->folder.files, false, job->target->sync || is_input,
                             session->error);
}

static tnsr_status open_staged(struct write_job *job, struct outfile **file)
{
    struct session *session = job->session;
    TRY(outfile_open(file, job->arena, job->target->staged, &session->inputs->reading.timeout,
                     session->error));
    (*file)->path = (*file)->bytes.label = job->target->ref.file;
    return TNSR_OK;
}

static tnsr_status open_output(struct write_job *job, struct outfile **file)
{
    struct session *session = job->session;
    const char *path = job->target->ref.file;
    const struct location *location = location_of(path);
    struct location_status status;
    if (session->settings->explain) {
        TRY(outfile_open_dry(file, job->arena, path,
                             location->is_standard || job->target->compression ||
                                 (!job->target->ref.is_folder && location_look(path, &status) &&
                                  status.kind != LOCATION_FILE),
                             session->error));
        (*file)->bytes.label = location->is_standard ? "standard output" : path;
        return TNSR_OK;
    }
    if (job->target->ref.is_folder)
        return open_folder(job, file);
    if (job->target->staged)
        return open_staged(job, file);
    *file = session->output->claimed;
    session->output->claimed = NULL;
    session->output->may_claim = false;
    if (!*file && format_is_folder(job->target->format))
        return target_claim_store(session, file, job->arena, path);
    return *file ? TNSR_OK
                 : location->create(file, job->arena, path,
                                    job->target->format->is_container || job->target->updates
                                        ? &session->inputs->reading.timeout
                                        : NULL,
                                    session->error);
}

static tnsr_status publish(struct write_job *job)
{
    struct session *session = job->session;
    const struct target *target = job->target;
    struct outfile *file = job->writer.file;
    const struct location *location = location_of(file->path);
    const bool can_update = (target->format->is_container && !target->compression) ||
                            (target->is_patch && session->settings->append && !target->no_clobber);
    struct location_status now;
    bool collided = false;
    /* Other programs do not heed tnsr's lock. */
    if (job->basis && location_look(file->path, &now) && !location_status_equal(&now, job->basis))
        return fail_data(session->error,
                         "%s: another program changed it meanwhile, so it is left as that made it",
                         file->path);
    /* A sync is slow, and so is done unasked only where old data is at stake. */
    job->writer.sync = target->sync || job->basis;
    if (job->folder.files)
        TRY(publish_folder(job));
    else if (format_is_folder(job->writer.format) || job->writer.is_split)
        TRY(job->writer.format->publish(&job->writer, session->error));
    else if (location->publish)
        TRY(location->publish(file, job->writer.sync,
                              can_update || target->no_clobber ? &collided : NULL, session->error));
    session->inputs->output_is_published = true;
    if (collided && !can_update)
        return fail_data(session->error, "%s: it exists, and --no-clobber was given", file->path);
    return collided ? session_scope(session, retry_as_update, job) : TNSR_OK;
}

static void prepare_folder(struct write_job *job)
{
    const struct settings *settings = job->session->settings;

    job->folder.format = job->target->of_files;
    job->folder.source = job->session->output->source;
    job->folder.max_file_size = settings->max_file_size ? settings->max_file_size : 5 * KIB * MIB;
    job->folder.settings =
        (struct names){settings->configuration.items, settings->configuration.count};
    job->writer.folder = &job->folder;
}

static bool is_input(const struct writer *writer, const struct location_status *status)
{
    const struct write_job *job = CONTAINER_OF(writer, const struct write_job, writer);
    for (const struct input_file *file = job->session->inputs->files; file; file = file->next)
        if (identity_equal(file->status.identity, status->identity))
            return true;
    return false;
}

static tnsr_status run_job(struct session *session, void *context)
{
    struct write_job *job = context;
    const struct format *format = job->target->format;
    struct outfile *file;
    TRY(open_output(job, &file));
    job->writer = (struct writer){.format = format,
                                  .arena = job->arena,
                                  .file = file,
                                  .bytes = &file->bytes,
                                  .force = job->target->force,
                                  .sync = job->target->sync,
                                  .is_collection = job->results->is_collection,
                                  .max_file_size = session->settings->max_file_size,
                                  .is_input = is_input,
                                  .timeout = &session->inputs->reading.timeout,
                                  .notifier = &session->notifier,
                                  .groups = job->results->groups,
                                  .group_count = job->results->group_count};
    if (job->target->ref.is_folder)
        prepare_folder(job);
    if (job->results->origin) {
        TRY(input_file_hold_with(job->results->origin, job->arena, session->error));
        job->writer.origin = job->results->origin->container;
    }
    TRY(overwrite_prepare(job));
    TRY(write_file(job));
    session->inputs->output_is_published |= job->writer.in_place;
    if (job->writer.in_place)
        return fsync(file->old_fd) == 0 ? TNSR_OK : fail_errno(session->error, file->path);
    return file->is_dry_run ? TNSR_OK : publish(job);
}

tnsr_status write_results(struct session *session, const struct target *target,
                          struct results *results)
{
    struct arena arena = {0};
    struct write_job job = {
        .session = session, .target = target, .results = results, .arena = &arena};
    if (target->ref.is_folder && target->updates)
        return checkpoint_update(session, target, results);
    /* Nodes that read the old file end before it is closed. */
    const tnsr_status status = session_scope(session, run_job, &job);
    arena_free(&arena);
    return status;
}
