/* Applies the user's edits to the attributes of the results and of their file. */
#include "output/metadata/edits.h"

#include "base/sizes.h"
#include "base/text.h"
#include "formats/formats.h"
#include "output/metadata/edit_values.h"

static tnsr_status parse_edit(struct write_job *job, const char *option, const char *text,
                              struct edit *edit)
{
    struct session *session = job->session;
    const struct format *format = job->target->of_files;
    TRY(edit_parse(option, text, &session->arena, edit, session->error));
    if (!attribute_carries_over(&(struct attributes){0}, &(struct attribute){edit->key}) ||
        (format->reserves_attribute && format->reserves_attribute(edit->key)))
        return fail_usage(session->error, "%s %s: %s keeps that name for itself", option, edit->key,
                          format->title);
    if (format->can.metadata == METADATA_OF_TEXT && edit->has_dtype)
        return fail_usage(session->error, "%s %s: the metadata of %s is only text", option,
                          edit->key, format->title);
    edit->is_narrow = format->can.metadata == METADATA_NARROW;
    /* By the conventions, a dimensionless quantity has the units "1", and not the number. */
    edit->is_text |= format->can.metadata == METADATA_OF_TEXT ||
                     (strcmp(edit->key, "units") == 0 && !edit->has_dtype);
    return TNSR_OK;
}

/* The attribute whose type an edit keeps. One that marks values has the tensor's own. */
static const struct attribute *find_model(const struct result *result, const char *key,
                                          struct attribute *scratch)
{
    const struct tensor_entry *source = result->described_by.entry;
    const struct attribute *own = attributes_find(&result->entry.attributes, key);
    *scratch = (struct attribute){key, .dtype = result->entry.dtype};
    if (text_find_word("_FillValue missing_value", ' ', key) >= 0)
        return scratch;
    return own || !source ? own : attributes_find(&source->attributes, key);
}

/* The data tensors; or, where only coordinates and their kin were chosen, those. */
static bool is_edited(const struct result *result, bool has_data)
{
    const struct tensor_entry *own = result->input.entry ? result->input.entry : &result->entry;
    return !result->is_rest && !(has_data && entry_is_descriptive(own));
}

static bool has_data(const struct results *results)
{
    bool has = false;
    for (int i = 0; i < results->count; i++)
        has |= is_edited(results->items[i], true);
    return has;
}

static tnsr_status unset(struct session *session, struct attributes *attributes)
{
    const struct words keys = session->settings->unset;
    TRY_ALLOC(attributes_copy(attributes, &session->arena), session->error);
    for (int i = 0; i < keys.count; i++)
        attributes_remove(attributes, attributes_find(attributes, keys.items[i]));
    return TNSR_OK;
}

static tnsr_status set(struct session *session, const struct edit *edit,
                       const struct attribute *model, struct attributes *attributes)
{
    struct attribute attribute;
    TRY(edit_to_attribute(edit, model, &session->arena, &attribute, session->error));
    TRY_ALLOC(attributes_set(attributes, &session->arena, &attribute), session->error);
    return TNSR_OK;
}

static tnsr_status edit_tensors(struct write_job *job)
{
    struct session *session = job->session;
    const struct words texts = session->settings->attributes;
    struct result **first = job->results->items, **end = first + job->results->count;
    const bool spares_descriptive = has_data(job->results);
    struct attribute scratch;
    struct edit edit;
    for (struct result **result = first; result < end; result++)
        if (is_edited(*result, spares_descriptive))
            TRY(unset(session, &(*result)->entry.attributes));
    for (int i = 0; i < texts.count; i++) {
        TRY(parse_edit(job, "--attr", texts.items[i], &edit));
        for (struct result **result = first; result < end; result++)
            if (is_edited(*result, spares_descriptive))
                TRY(set(session, &edit, find_model(*result, edit.key, &scratch),
                        &(*result)->entry.attributes));
    }
    return TNSR_OK;
}

/* Of the file that is being added to, if there is one. */
static tnsr_status read_old_root(const struct write_job *job, struct attributes *attributes)
{
    *attributes = (struct attributes){0};
    return job->writer.old ? container_read_root(job->writer.old, attributes, job->session->error)
                           : TNSR_OK;
}

static tnsr_status edit_file(struct write_job *job)
{
    struct session *session = job->session;
    struct results *results = job->results;
    const struct words texts = session->settings->metadata, keys = session->settings->unset;
    struct names *withdrawn = &job->writer.withdrawn;
    struct attributes old;
    struct edit edit;
    struct group *groups = ARENA_NEW(&session->arena, struct group, results->group_count + 1);
    TRY_ALLOC(groups, session->error);
    COPY_ITEMS(groups, results->groups, results->group_count);
    results->groups = groups;
    const struct group *found = groups_find_root(groups, results->group_count);
    struct group *root = &groups[found ? found - groups : results->group_count++];
    root->name = found ? root->name : "";
    TRY(read_old_root(job, &old));
    TRY(unset(session, &root->attributes));
    job->writer.unset = (struct names){keys.items, keys.count};
    for (int i = 0; i < keys.count; i++)
        TRY_ALLOC(names_add(withdrawn, &session->arena, keys.items[i]), session->error);
    for (int i = 0; i < texts.count; i++) {
        TRY(parse_edit(job, "--meta", texts.items[i], &edit));
        const struct attribute *model = attributes_find(&old, edit.key);
        TRY(set(session, &edit, model ? model : attributes_find(&root->attributes, edit.key),
                &root->attributes));
        TRY_ALLOC(names_add(withdrawn, &session->arena, edit.key), session->error);
    }
    return TNSR_OK;
}

tnsr_status edits_apply(struct write_job *job)
{
    const struct settings *settings = job->session->settings;
    if (settings->attributes.count || settings->unset.count)
        TRY(edit_tensors(job));
    return settings->metadata.count || settings->unset.count ? edit_file(job) : TNSR_OK;
}

static tnsr_status check_unchanged(struct write_job *job, const char *option, struct words texts,
                                   const struct attributes *old)
{
    struct session *session = job->session;
    const struct words keys = session->settings->unset;
    const char *changed = NULL;
    struct attribute attribute;
    struct edit edit;
    for (int i = 0; i < texts.count && !changed; i++) {
        TRY(parse_edit(job, option, texts.items[i], &edit));
        const struct attribute *own = attributes_find(old, edit.key);
        TRY(edit_to_attribute(&edit, own, &session->arena, &attribute, session->error));
        changed = own && attribute_equal(own, &attribute) ? NULL : edit.key;
    }
    for (int i = 0; i < keys.count && !changed; i++)
        changed = attributes_find(old, keys.items[i]) ? keys.items[i] : NULL;
    if (!changed)
        return TNSR_OK;
    return with_hint(fail_usage(session->error, "%s: --append and --region cannot change its '%s'",
                                job->target->ref.file, changed),
                     session->error, "change it with a tnsr convert of its own");
}

tnsr_status edits_check_patch(struct write_job *job)
{
    const struct settings *settings = job->session->settings;
    struct attributes old;
    if (!settings->attributes.count && !settings->metadata.count && !settings->unset.count)
        return TNSR_OK;
    const bool spares_descriptive = has_data(job->results);
    for (int i = 0; i < job->results->count; i++)
        if (is_edited(job->results->items[i], spares_descriptive))
            TRY(check_unchanged(job, "--attr", settings->attributes,
                                &job->results->items[i]->entry.attributes));
    TRY(read_old_root(job, &old));
    return check_unchanged(job, "--meta", settings->metadata, &old);
}
