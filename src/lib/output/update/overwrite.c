/* Opens the file that is already there, fits the results to it, and hands them to the writer. */
#include "output/update/overwrite.h"

#include <sys/file.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/formats.h"
#include "input/decoding.h"
#include "input/models/quantised.h"
#include "output/metadata/companions.h"
#include "output/metadata/dimensions.h"
#include "output/metadata/edits.h"
#include "output/metadata/following.h"
#include "output/metadata/renames.h"
#include "output/update/loss.h"
#include "output/update/patch.h"
#include "output/weights.h"

tnsr_status overwrite_open(struct write_job *job, int fd, struct container **container)
{
    struct session *session = job->session;
    struct input *input;
    struct format_match match;
    *container = NULL;
    /* A patch deals with what follows an array itself. */
    static const struct notifier silent;
    TRY(input_adopt(&input, job->arena, fd, job->target->ref.file,
                    job->target->is_patch ? &silent : &session->notifier, session->error));
    if (job->target->compression)
        TRY(format_decompress(&input, false, session->error));
    TRY(format_of_signature(input, &match, session->error));
    const struct format *found =
        format_is_folder(job->target->format) ? format_of_folder(input->path) : match.format;
    if (found == job->target->format || found == format_as_read(job->target->format) ||
        (found && format_is_folder(found) && format_is_folder(job->target->format)))
        return container_open(container, job->arena, input, found, &(struct spec){0},
                              &session->inputs->reading, session->error);
    if (input->size > 0 && job->target->updates)
        return fail_data(session->error, "%s: not %s, so nothing can be added to it", input->path,
                         job->target->format->title);
    return TNSR_OK;
}

/* An unnamed result takes the place of the file's only tensor, if that was an input. */
static const char *inherited_name(struct write_job *job)
{
    bool are_images = job->session->inputs->selections != NULL;
    for (const struct selection *s = job->session->inputs->selections; s; s = s->next) {
        if (location_is_replaced(&s->file->status, job->writer.file) && s->only_name &&
            job->replaced && !s->entries[0]->field)
            return name_without_slash(s->only_name);
        are_images &= s->file->format->is_image;
    }
    job->writer.is_anonymous = job->results->count == 1;
    job->writer.prefers_array = are_images;
    return "data";
}

/* It may change the results, and add to them. */
static tnsr_status fit_results(struct write_job *job)
{
    struct session *session = job->session;
    struct results *results = job->results;
    const bool may_collide =
        !job->writer.file->exists && (session->inputs->has_named_axes || job->target->is_patch ||
                                      format_needs_dimensions(job->target->of_files));
    job->given_count = results->count;
    job->given = ARENA_NEW(job->arena, struct result, may_collide ? results->count : 0);
    TRY_ALLOC(job->given, session->error);
    for (int i = 0; i < results->count; i++) {
        struct tensor_entry *entry = &results->items[i]->entry;
        entry->name = entry->name ? entry->name : inherited_name(job);
        if (may_collide)
            job->given[i] = *results->items[i];
    }
    job->given = may_collide ? job->given : NULL;
    if (job->target->is_patch && !job->writer.file->is_dry_run)
        TRY(patch_prepare(session, job->target, results, job->writer.old, &job->writer.in_place));
    if (results->items[0]->request.basis)
        return edits_check_patch(job);
    if (results->is_final && !job->writer.old)
        TRY(follow_globals(session, results));
    TRY(loss_prevent(job));
    if (results->is_final)
        TRY(edits_apply(job));
    TRY(companions_add(session, job->target, results, job->writer.old));
    TRY(renames_apply_to_axes(session, results, job->given_count));
    TRY(dimensions_settle(session, job->target, results, job->writer.old));
    job->writer.is_anonymous &= results->count == 1;
    return TNSR_OK;
}

static tnsr_status collect_entries(struct write_job *job)
{
    tnsr_error *error = job->session->error;
    struct writer *writer = &job->writer;
    int64_t most = 0;
    int count = 0;
    for (int i = 0; i < job->results->count; i++)
        most += 1 + job->results->items[i]->entry.alias_count;
    const char **names = ARENA_NEW(job->arena, const char *, most);
    writer->entries = ARENA_NEW(job->arena, struct tensor_entry *, job->results->count);
    TRY_ALLOC(names && writer->entries, error);
    for (writer->count = 0; writer->count < job->results->count; writer->count++) {
        struct result *result = job->results->items[writer->count];
        struct tensor_entry *entry = writer->entries[writer->count] = &result->entry;
        entry->request = &result->request;
        for (int i = 0;
             i <= (writer->format->is_container ? entry->alias_count : writer->is_collection - 1);
             i++) {
            names[count] = entry_name(entry, i);
            if (!*names[count++])
                return fail_usage(error, "%s: a tensor's name cannot be empty", writer->file->path);
        }
    }
    const char *repeat = names_find_repeat(names, count);
    if (repeat)
        return with_hint(
            fail_usage(error, "%s: two tensors would be named '%s'", writer->file->path, repeat),
            error,
            job->session->settings->renames.count ? "--rename must keep the names apart"
                                                  : "name each input: NAME=FILE");
    writer->names = (struct names){names, count};
    return TNSR_OK;
}

static tnsr_status refuse_clobbering(struct write_job *job, struct container *old)
{
    for (int i = 0; i < job->writer.names.count; i++) {
        struct tensor_entry **found;
        int count;
        TRY(container_select(old, job->writer.names.items[i], &found, &count, job->session->error));
        if (count > 0)
            return fail_data(job->session->error, "%s:%s: it exists, and --no-clobber was given",
                             job->writer.file->path, job->writer.names.items[i]);
    }
    return TNSR_OK;
}

/* Plain floats that take the place of a quantised weight take that of its scales too. */
static tnsr_status absorb_scales(struct write_job *job, struct container *old)
{
    struct session *session = job->session;
    struct selection all = {.ref.file = old->input->path, .is_whole = true};
    struct absorption absorption;
    bool replaces_codes = false;
    job->writer.absorbed = job->results->absorbed;
    for (int i = 0; i < job->results->count && !job->target->is_patch && !replaces_codes; i++) {
        const struct tensor_entry *own = &job->results->items[i]->entry, *found = NULL;
        if (dtype_is_plain_weight(own->dtype) && text_ends_with(own->name, "weight"))
            TRY(container_find(old, own->name, &found, session->error));
        replaces_codes = fp8_is_code(found);
    }
    if (!replaces_codes || job->writer.absorbed.count)
        return TNSR_OK;
    TRY(input_file_adopt(&all.file, session, old));
    TRY(container_select(old, NULL, &all.entries, &all.count, session->error));
    TRY(weights_find_absorbed(session, job->results, &all, &absorption));
    job->writer.absorbed = absorption.names;
    if (absorption.names.count && job->target->updates && format_has_chunks(old->format))
        return with_hint(fail_data(session->error,
                                   "%s: a quantised weight would be replaced, and its scale stay",
                                   old->input->path),
                         session->error, "convert --dtype dequantises the whole file");
    return TNSR_OK;
}

/* Settles the names, and what becomes of a file that is already there. */
static tnsr_status inspect_old(struct write_job *job)
{
    const struct target *target = job->target;
    const struct outfile *file = job->writer.file;
    const bool updates = target->updates;
    struct container *old = NULL;
    struct tensor_entry **entries = NULL;
    int count = 0;
    if (file->exists && target->no_clobber && !job->target->ref.name)
        return fail_data(job->session->error, "%s: it exists, and --no-clobber was given",
                         file->path);
    if (target->is_patch && file->bytes.access == BYTES_FORWARD && !file->is_dry_run)
        return fail_usage(job->session->error,
                          "%s: a pipe or a device cannot take --append or --region", file->path);
    if (file->old_fd >= 0 && (updates || job->target->format->is_container)) {
        const tnsr_status status = overwrite_open(job, file->old_fd, &old);
        if (status != TNSR_OK && updates)
            return status;
        if (status != TNSR_OK && !target->force)
            return with_hint(status, job->session->error,
                             "give --force to replace it all the same");
        old = status == TNSR_OK ? old : NULL;
    }
    if (old && old->format->check_overwrite)
        TRY(old->format->check_overwrite(old, updates, target->force, job->session->error));
    if (old && !updates)
        TRY(container_select(old, NULL, &entries, &count, job->session->error));
    *(updates ? &job->writer.old : &job->replaced) = old;
    job->basis = old && updates ? &old->input->status : NULL;
    job->writer.in_place =
        job->writer.old && target->in_place && !format_is_folder(job->target->format);
    TRY(fit_results(job));
    TRY(collect_entries(job));
    if (old)
        TRY(absorb_scales(job, old));
    if (old && updates && target->no_clobber)
        return refuse_clobbering(job, old);
    return loss_refuse(job, entries, count);
}

/* An input that is updated in place is held from here on, as it could not be opened again. */
static tnsr_status hold_own_inputs(struct write_job *job)
{
    for (struct input_file *file = job->session->inputs->files; file; file = file->next) {
        if (!location_is_replaced(&file->status, job->writer.file))
            continue;
        job->basis = job->basis ? job->basis : &file->status;
        if (!job->writer.in_place)
            continue;
        file->may_change = true;
        TRY(input_file_hold_with(file, job->arena, job->session->error));
        /* Our own readers must not keep us waiting for the exclusive lock. */
        flock(file->container->input->bytes.fd, LOCK_UN);
    }
    return TNSR_OK;
}

/* What the old file has in a result's place, if the file is updated or is an input. */
static tnsr_status find_replaced(struct write_job *job, const char *name,
                                 const struct tensor_entry **old)
{
    struct container *container = job->writer.old ? job->writer.old : job->replaced;
    *old = NULL;
    if (container && job->basis)
        return container_find(container, name, old, job->session->error);
    for (const struct selection *s = job->session->inputs->selections;
         s && job->basis && !job->writer.format->is_container; s = s->next)
        if (location_is_replaced(&s->file->status, job->writer.file) && s->count == 1)
            *old = s->entries[0];
    return TNSR_OK;
}

static tnsr_status warn_of_new_dtypes(struct write_job *job)
{
    enum { MOST_WARNINGS = 10 };
    const struct session *session = job->session;
    for (int i = 0, warned = 0; i < job->results->count && warned < MOST_WARNINGS; i++) {
        const struct result *result = job->results->items[i];
        const struct tensor_entry *old = NULL;
        if (!result->is_cast && !result->request.encoding && !session->settings->dtype.is_given)
            TRY(find_replaced(job, result->entry.name, &old));
        if (!old || !entry_is_tensor(old) || decoding_cause(old) ||
            old->dtype == result->entry.dtype || job->writer.format->spec == SPEC_GIVES_DTYPE)
            continue;
        notify(&session->notifier,
               "warning: %s%s%s: it was %s, and becomes %s; --dtype %s keeps it so",
               job->writer.file->path, old->name ? ":" : "", old->name ? old->name : "",
               dtype_name(old->dtype), dtype_name(result->entry.dtype), dtype_name(old->dtype));
        warned++;
    }
    return TNSR_OK;
}

tnsr_status overwrite_prepare(struct write_job *job)
{
    TRY(inspect_old(job));
    job->writer.groups = job->results->groups;
    job->writer.group_count = job->results->group_count;
    TRY(hold_own_inputs(job));
    return warn_of_new_dtypes(job);
}
