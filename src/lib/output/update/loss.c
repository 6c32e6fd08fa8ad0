/* Carries over what a new output can keep of the file that it replaces, and refuses what it would
 * lose. */
#include "output/update/loss.h"

#include "base/text.h"
#include "output/metadata/appearance.h"
#include "output/update/inherit.h"
#include "session/name_filter.h"

static bool is_replaced(const struct write_job *job, struct tensor_ref tensor)
{
    return tensor.selection && !tensor.selection->series &&
           location_is_replaced(&tensor_ref_file(tensor)->status, job->writer.file);
}

static bool replaces_an_input(const struct write_job *job)
{
    for (const struct input_file *file = job->session->inputs->files; file; file = file->next)
        if (location_is_replaced(&file->status, job->writer.file))
            return true;
    return false;
}

static bool takes_place_of(const struct write_job *job, const struct result *result,
                           struct tensor_ref input)
{
    if (!input.entry || !is_replaced(job, input))
        return false;
    const struct tensor_entry *own = tensor_ref_own_entry(input);
    return !job->target->format->is_container || !own->name ||
           entry_has_name(own, result->entry.name);
}

/* The input that the result takes the place of. Its entry is NULL where there is none. */
static struct tensor_ref find_predecessor(const struct write_job *job, const struct result *result)
{
    if (takes_place_of(job, result, result->described_by))
        return result->described_by;
    for (struct selection *s = job->results->is_each ? NULL : job->session->inputs->selections; s;
         s = s->next)
        if (takes_place_of(job, result, selection_chosen(s)))
            return selection_chosen(s);
    return (struct tensor_ref){0};
}

static tnsr_status keep_tags(struct write_job *job, struct result *result, struct tensor_ref from)
{
    struct input_file *file = tensor_ref_file(from);
    if (!appearance_keeps_tags(job->target, result, from))
        return TNSR_OK;
    TRY(input_file_hold_with(file, job->arena, job->session->error));
    job->writer.origin = file->container;
    result->request.origin = tensor_ref_own_entry(from);
    result->request.has_new_values = result->input.entry != from.entry ||
                                     result->entry.dtype != from.entry->dtype ||
                                     source_decodes(job->session, result->input);
    return TNSR_OK;
}

static tnsr_status keep_header(struct write_job *job, struct result *result, struct tensor_ref from)
{
    struct tensor_entry *entry = &result->entry;
    const bool is_column = entry->shape.rank == 1 && from.entry->shape.rank == 1 &&
                           (from.entry->field || from.entry->fields);
    if (!job->target->format->has_columns || !tensor_ref_file(from)->format->has_columns ||
        !(result->header || is_column))
        return TNSR_OK;
    struct names header = {(const char **)result->header,
                           result->header ? (int)entry->shape.dims[1] : 1};
    if (!result->header)
        header.items =
            from.entry->fields ? from.entry->fields->items : (const char **)&from.entry->field;
    entry->storage.has_commented_header = from.entry->storage.has_commented_header;
    entry->fields = arena_copy(job->arena, &header, 1, sizeof header);
    TRY_ALLOC(entry->fields, job->session->error);
    return TNSR_OK;
}

/* What comes down a pipe has no names, and takes those of the variable that it replaces. */
static tnsr_status keep_dimensions(struct write_job *job, struct result *result)
{
    const struct tensor_entry *old = NULL;
    if (result->entry.axes || !job->writer.old || !format_has_dimensions(job->target->format) ||
        job->target->force)
        return TNSR_OK;
    TRY(container_find(job->writer.old, result->entry.name, &old, job->session->error));
    return old ? inherit_axes(job->session, result, old) : TNSR_OK;
}

/* Gives a result what it can keep: of the input that it copies, or of the one whose place it takes
 * in the output. That is a picture's tags, a table's header, or a variable's attributes and
 * chunks. */
static tnsr_status keep_for(struct write_job *job, struct result *result, bool replaces_inputs)
{
    struct session *session = job->session;
    const struct tensor_ref old =
        replaces_inputs ? find_predecessor(job, result) : (struct tensor_ref){0};
    const bool is_copy = result->input.selection && !job->results->is_each;
    if (result->request.is_copied || result->request.members)
        return TNSR_OK;
    if (!old.entry)
        TRY(keep_dimensions(job, result));
    if (old.entry || is_copy)
        TRY(keep_tags(job, result, old.entry ? old : result->input));
    if (old.entry || (is_copy && result->keeps_header))
        TRY(keep_header(job, result, old.entry ? old : result->input));
    if (old.entry && !old.entry->shares_dimensions &&
        old.entry->shape.rank == result->entry.shape.rank)
        result->entry.unlimited |= old.entry->unlimited;
    if (!old.entry || result->is_rest || (is_copy && result->input.entry == old.entry))
        return TNSR_OK;
    if (!is_copy && !job->target->of_files->follow_header)
        TRY(inherit_attributes(session, result, old));
    return job->results->is_each || !format_has_chunks(job->target->format)
               ? TNSR_OK
               : inherit_storage(session, result, old);
}

static bool is_dropped(const struct write_job *job, const struct group *group)
{
    const char *start = arena_printf(job->arena, "%s/", group->name);
    return start && *name_without_slash(group->name) &&
           name_filter_drops(job->session->name_filter, start,
                             &(struct tensor_entry){.unsupported.reason = "a group"});
}

/* The old groups come last, so that what the results say of one wins. */
static tnsr_status keep_groups(struct write_job *job)
{
    struct session *session = job->session;
    struct results *results = job->results;
    const struct container *old = job->replaced;
    struct group *all =
        ARENA_NEW(&session->arena, struct group, results->group_count + old->group_count);
    TRY_ALLOC(all, session->error);
    for (int i = 0; i < results->group_count; i++)
        all[i] = results->groups[i];
    for (int i = 0; i < old->group_count; i++)
        if (!is_dropped(job, &old->groups[i]))
            all[results->group_count++] =
                (struct group){name_without_slash(old->groups[i].name), old->groups[i].attributes};
    return groups_merge(results->groups = all, &results->group_count, job->arena,
                        &(struct notifier){0}, session->error);
}

tnsr_status loss_prevent(struct write_job *job)
{
    const bool replaces_inputs = replaces_an_input(job);
    if (job->target->is_patch)
        return TNSR_OK;
    for (int i = 0; i < job->results->count; i++)
        TRY(keep_for(job, job->results->items[i], replaces_inputs));
    return replaces_inputs && job->replaced && !job->target->force ? keep_groups(job) : TNSR_OK;
}

static tnsr_status refuse(const struct write_job *job, const char *what, const char *name)
{
    tnsr_error *error = job->session->error;
    return with_hint(fail_data(error, "%s: writing over it would lose %s%s%s%s",
                               job->writer.file->path, what, name ? " '" : "",
                               name ? name_without_slash(name) : "", name ? "'" : ""),
                     error, "write to another file, or give --force");
}

static tnsr_status refuse_lost_entries(const struct write_job *job, struct tensor_entry *const *old,
                                       int count)
{
    for (int i = 0; i < count; i++) {
        bool survives =
            old[i]->unsupported.holds_nothing || (!old[i]->name && job->writer.count == 1);
        for (int k = 0; old[i]->name && k <= old[i]->alias_count; k++)
            survives |= writer_replaces(&job->writer, entry_name(old[i], k)) ||
                        name_filter_drops(job->session->name_filter, entry_name(old[i], k), old[i]);
        if (!survives)
            return with_hint(
                fail_data(job->session->error, "%s: writing the whole file would destroy '%s'",
                          job->writer.file->path, old[i]->name ? old[i]->name : "its array"),
                job->session->error, "add to it with -o FILE:NAME, or give --force");
    }
    return TNSR_OK;
}

/* What a file of one tensor has besides. */
static tnsr_status refuse_lost_parts(const struct write_job *job, struct tensor_ref read)
{
    struct input_file *file = tensor_ref_file(read);
    const struct tensor_entry *entry = tensor_ref_own_entry(read);
    const char *what = NULL;
    if (entry->field && !file->format->find_loss && !file->format->is_container)
        what = "its other fields";
    if (!what && file->format->find_loss) {
        TRY(input_file_hold_with(file, job->arena, job->session->error));
        TRY(file->format->find_loss(file->container, entry, job->writer.entries[0], &what,
                                    job->session->error));
    }
    return what ? refuse(job, what, NULL) : TNSR_OK;
}

/* Refuses what only a copy by the old file's own format would keep: the names of an enum,
 * attributes of other types, named types and links. */
static tnsr_status refuse_lost_attributes(const struct write_job *job)
{
    static const char what[] = "attributes that are neither text nor numbers, of";
    for (int i = 0; i < job->results->count; i++) {
        const struct result *result = job->results->items[i];
        const struct tensor_entry *old = find_predecessor(job, result).entry;
        if (old && old->is_enum && !result->request.is_copied)
            return refuse(job, "the names of the values of", old->name);
        if (old && old->attributes.is_partial && !result->request.origin)
            return refuse(job, what, old->name ? old->name : "");
    }
    for (int i = 0; job->replaced && !job->writer.origin && i < job->replaced->group_count; i++)
        if (job->replaced->groups[i].attributes.is_partial)
            return refuse(job, "attributes that are neither text nor numbers, of the group",
                          job->replaced->groups[i].name);
    if (job->replaced && !job->writer.origin && job->replaced->group_count &&
        job->replaced->groups->has_types_or_links)
        return refuse(job, "its named types or soft links", NULL);
    return job->replaced && job->replaced->unlisted ? refuse(job, job->replaced->unlisted, NULL)
                                                    : TNSR_OK;
}

tnsr_status loss_refuse(struct write_job *job, struct tensor_entry *const *old, int count)
{
    const struct session *session = job->session;
    if (job->target->force || job->target->is_patch)
        return TNSR_OK;
    if (session->inputs->omits_output && job->writer.file->exists && !job->target->updates)
        return with_hint(
            fail_data(
                session->error,
                "%s: it is left out of %s as it is the output, and writing over it would lose it",
                job->writer.file->path, session->inputs->omits_output),
            session->error, "write to a file that is none of those, or give --force");
    TRY(refuse_lost_entries(job, old, count));
    if (!replaces_an_input(job))
        return TNSR_OK;
    for (struct selection *s = job->target->updates ? NULL : session->inputs->selections; s;
         s = s->next) {
        const struct tensor_ref read = selection_chosen(s);
        const bool is_all_there =
            job->writer.is_collection && !s->ref.name && s->count <= job->writer.count;
        if (!job->replaced && !s->series && s->file->format->is_container &&
            location_is_replaced(&s->file->status, job->writer.file) && !is_all_there)
            return refuse(job, "its other tensors, or their names", NULL);
        if (read.entry && is_replaced(job, read))
            TRY(refuse_lost_parts(job, read));
    }
    return refuse_lost_attributes(job);
}
