#include "engine/selection.h"

static tnsr_status apply_spec(struct session *session, struct selection *selection)
{
    tnsr_error *error = session->error;
    const struct format *format = selection->file->format;
    const char *path = selection->file->label;
    struct spec spec;
    TRY(spec_parse(selection->ref.spec, &spec, error));
    if (format->takes_shape || (format->takes_dtype && !spec.has_shape))
        return TNSR_OK;
    const struct tensor_entry *entry = selection->count == 1 ? selection->entries[0] : NULL;
    if (!entry || !entry->opaque_bytes || spec.has_shape || !spec.has_dtype)
        return with_hint(
            fail_usage(error, "%s: it is %s, which has its own %s, so @%s is not needed", path,
                       format->title, format->takes_dtype ? "shape" : "dtype and shape",
                       selection->ref.spec),
            error, "--dtype converts values; --from raw reads a file's bytes as they are");
    if (entry->opaque_bytes != dtype_size(spec.dtype))
        return fail_usage(error, "%s: its elements have %d bytes, but %s has %d", path,
                          entry->opaque_bytes, dtype_name(spec.dtype), dtype_size(spec.dtype));
    TRY_ALLOC(selection->entries[0] = arena_copy(&session->arena, entry, 1, sizeof *entry), error);
    selection->entries[0]->dtype = spec.dtype;
    selection->entries[0]->unsupported = NULL;
    return TNSR_OK;
}

static tnsr_status find_entries(struct session *session, struct selection *selection,
                                const struct ref *readings, int count)
{
    struct container *container = selection->file->container;
    if (readings[count - 1].name && !container->format->is_container)
        return fail_usage(session->error, "%s: it is %s, whose one tensor has no name",
                          container->input->path, container->format->title);
    for (int i = container->format->is_container ? 0 : count - 1;
         i < count && selection->count == 0; i++) {
        selection->ref = readings[i];
        TRY(container_select(container, readings[i].name, &selection->entries, &selection->count,
                             session->error));
    }
    const char *name = selection->ref.name;
    if (selection->count == 0 && name && *name_without_slash(name))
        return container_fail_missing(container, name, session->error);
    selection->groups = container->groups;
    selection->group_count = container->group_count;
    /* Another REF to the same pipe may make the container list something else, or give another
     * SPEC. */
    if (selection->file->is_stream) {
        selection->entries = arena_copy(&session->arena, selection->entries, selection->count,
                                        sizeof(struct tensor_entry *));
        selection->groups = arena_copy(&session->arena, selection->groups, selection->group_count,
                                       sizeof(struct group));
        TRY_ALLOC(selection->entries && selection->groups, session->error);
    }

    selection->is_whole =
        container->format->is_container && !(name && selection->count == 1 &&
                                             (entry_has_name(selection->entries[0], name) ||
                                              strlen(selection->entries[0]->name) <= strlen(name)));
    return selection->ref.spec ? apply_spec(session, selection) : TNSR_OK;
}

tnsr_status session_select(struct session *session, const char *text, struct arena *holder,
                           struct selection **out)
{
    tnsr_error *error = session->error;
    const size_t file_length = ref_file_length(text);
    if (file_length == 0)
        return ref_fail_missing(text, error);
    struct ref readings[3];
    struct spec spec = {0};
    int count;
    TRY(ref_parse(text, file_length, &session->arena, readings, &count, error));
    const struct ref *plainest = &readings[count - 1];
    /* In a container, what looks like a bad SPEC may be part of a name. */
    if (plainest->spec &&
        spec_parse(plainest->spec, &spec, plainest->name ? NULL : error) != TNSR_OK &&
        !plainest->name)
        return TNSR_ERROR_USAGE;
    struct selection *selection = *out = ARENA_NEW(&session->arena, struct selection, 1);
    TRY_ALLOC(selection, error);
    TRY(input_file_open(&selection->file, session, plainest->file, &spec));
    TRY(arena_defer(holder, input_file_release, selection->file, error));
    selection->next = session->selections;
    session->selections = selection;
    return find_entries(session, selection, readings, count);
}

static tnsr_status fail_unsupported(const struct selection *selection,
                                    const struct tensor_entry *entry, tnsr_error *error)
{
    error_set(error, TNSR_ERROR_DATA, "%s%s%s: cannot be read as a tensor: %s",
              selection->file->label, entry->name ? ":" : "", entry->name ? entry->name : "",
              entry->unsupported);
    if (entry->opaque_bytes)
        error_hint(error, "say what the bytes are, as in FILE@bf16");
    return TNSR_ERROR_DATA;
}

tnsr_status selection_single(struct session *session, struct selection *selection,
                             struct pick *pick)
{
    const char *path = selection->file->label;
    const struct tensor_entry *entry = selection->count == 1 ? selection->entries[0] : NULL;
    int tensors = 0;
    for (int i = 0; i < selection->count; i++) {
        if (!selection->entries[i]->unsupported || selection->entries[i]->is_fault) {
            entry = selection->entries[i];
            tensors++;
        }
    }
    if (!entry || tensors > 1) {
        const tnsr_status status =
            entry ? fail_usage(session->error, "%s: it holds %d tensors; name one as FILE:NAME",
                               path, tensors)
                  : fail_data(session->error, "%s: it holds no tensor", path);
        entries_hint(selection->entries, selection->count, session->error);
        return status;
    }
    selection->only_name = entry->name;
    *pick = (struct pick){selection, entry};
    return entry->unsupported ? fail_unsupported(selection, entry, session->error) : TNSR_OK;
}

tnsr_status selection_skip(struct session *session, struct pick pick)
{
    if (pick.entry->is_fault || !pick.selection->is_whole)
        return fail_unsupported(pick.selection, pick.entry, session->error);
    if (!pick.entry->holds_nothing)
        notify(&session->notifier, "warning: %s:%s: skipped: %s", pick.selection->file->label,
               pick.entry->name, pick.entry->unsupported);
    return TNSR_OK;
}

tnsr_status session_split_name(struct session *session, const char *text, const char **name,
                               const char **operand)
{
    const char *equals = strchr(text, '=');
    *name = NULL;
    *operand = text;
    if (!equals || equals == text || ref_file_length(text) > 0)
        return TNSR_OK;
    *operand = equals + 1;
    TRY_ALLOC(*name = arena_text(&session->arena, text, equals - text), session->error);
    return TNSR_OK;
}
