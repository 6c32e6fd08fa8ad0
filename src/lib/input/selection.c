/* Opens what a REF names: a file, a folder or a pattern, and the entries within it. */
#include "input/selection.h"

#include <limits.h>

#include "base/sizes.h"
#include "base/text.h"
#include "input/coordinates.h"
#include "input/folder.h"
#include "input/series/series.h"
#include "input/walk.h"
#include "session/name_filter.h"

struct folder *selection_checkpoint(const struct selection *selection)
{
    const struct series *series = selection->series;
    struct folder *folder = series && series->variable_count
                                ? series->variables[0]->first_file->selection->folder
                                : selection->folder;
    return folder && folder->checkpoint.folder ? folder : NULL;
}

const char *tensor_ref_label(struct tensor_ref tensor, struct arena *arena)
{
    const char *file = tensor.selection->file->label;
    return tensor.entry->name ? arena_printf(arena, "%s:%s", file, tensor.entry->name) : file;
}

tnsr_status tensor_ref_as_dtype(struct tensor_ref *tensor, tnsr_dtype dtype, struct arena *arena,
                                tnsr_error *error)
{
    struct folder_entry *copy = ARENA_NEW(arena, struct folder_entry, 1);
    struct tensor_entry *own = arena_copy(arena, tensor_ref_own_entry(*tensor), 1, sizeof *own);
    TRY_ALLOC(copy && own, error);
    *copy = (struct folder_entry){*tensor->entry, own, tensor_ref_file(*tensor)};
    copy->entry.dtype = own->dtype = dtype;
    copy->entry.unsupported.reason = own->unsupported.reason = NULL;
    tensor->entry = &copy->entry;
    return TNSR_OK;
}

/* A raw or text file has had its SPEC applied as it was opened. In any other, a SPEC can only say
 * what opaque bytes are. */
static tnsr_status apply_spec(struct session *session, struct selection *selection)
{
    tnsr_error *error = session->error;
    const struct format *from = session->settings->from,
                        *format = selection->folder && from ? from : selection->file->format;
    const char *path = selection->file->label;
    struct spec spec;
    TRY(spec_parse(selection->ref.spec, &spec, error));
    if (spec.big_endian && format->spec != SPEC_GIVES_ALL)
        return fail_usage(error, "%s: it is %s, and only raw bytes can be given a byte order", path,
                          format->title);
    if (format->spec == SPEC_GIVES_ALL || (format->spec == SPEC_GIVES_DTYPE && !spec.has_shape))
        return TNSR_OK;
    const struct tensor_entry *entry = selection->count == 1 ? selection->entries[0] : NULL;
    if (!entry || !entry->opaque_bytes || spec.has_shape || !spec.has_dtype)
        return with_hint(
            fail_usage(error, "%s: it is %s, which has its own %s, so @%s is not needed", path,
                       format->title,
                       format->spec == SPEC_GIVES_DTYPE ? "shape" : "dtype and shape",
                       selection->ref.spec),
            error, "--dtype converts values; --from raw reads a file's bytes as they are");
    if (entry->opaque_bytes != dtype_size(spec.dtype))
        return fail_usage(error, "%s: its elements have %d bytes, but %s has %d", path,
                          entry->opaque_bytes, dtype_name(spec.dtype), dtype_size(spec.dtype));
    struct tensor_ref tensor = {selection, entry};
    TRY(tensor_ref_as_dtype(&tensor, spec.dtype, &session->arena, error));
    selection->entries[0] = (struct tensor_entry *)tensor.entry;
    return TNSR_OK;
}

static bool is_dropped(struct session *session, const struct selection *selection, const char *name,
                       const struct tensor_entry *entry)
{
    return name &&
           (name_filter_drops(session->name_filter, name, entry) ||
            name_filter_drops(session->name_filter, walk_relative_name(selection, name), entry));
}

tnsr_status selection_apply_drops(struct session *session, struct selection *selection)
{
    static const struct tensor_entry group = {.unsupported.reason = "a group"};
    if (session->settings->drops.count == 0)
        return TNSR_OK;
    struct tensor_entry **entries =
        ARENA_NEW(&session->arena, struct tensor_entry *, selection->count);
    struct group *groups = ARENA_NEW(&session->arena, struct group, selection->group_count);
    int count = 0, group_count = 0;
    TRY_ALLOC(entries && groups, session->error);
    for (int i = 0; i < selection->count; i++) {
        bool stays = true;
        for (int k = 0; k <= selection->entries[i]->alias_count; k++)
            stays &= !is_dropped(session, selection, entry_name(selection->entries[i], k),
                                 selection->entries[i]);
        if (stays)
            entries[count++] = selection->entries[i];
    }
    for (int i = 0; i < selection->group_count; i++) {
        const char *name = selection->groups[i].name,
                   *start = arena_printf(&session->arena, "%s/", name);
        TRY_ALLOC(start, session->error);
        if (!*name_without_slash(name) || !name_filter_drops(session->name_filter, start, &group))
            groups[group_count++] = selection->groups[i];
    }
    selection->entries = entries;
    selection->count = count;
    selection->groups = groups;
    selection->group_count = group_count;
    return TNSR_OK;
}

static tnsr_status find_entries(struct session *session, struct selection *selection,
                                const struct ref *readings, int count)
{
    struct container *container = selection->file->container;
    const bool takes_names = container->format->is_container ||
                             (container->format->find_field && readings[count - 1].name);
    if (readings[count - 1].name && !takes_names)
        return fail_usage(session->error, "%s: it is %s, whose one tensor has no name",
                          container->input->path, container->format->title);
    for (int i = takes_names ? 0 : count - 1; i < count && selection->count == 0; i++) {
        selection->ref = readings[i];
        TRY(container_select(container, readings[i].name, &selection->entries, &selection->count,
                             session->error));
    }
    const char *name = selection->ref.name;
    if (selection->count == 0 && name &&
        (*name_without_slash(name) || !container->format->is_container))
        return selection->series ? series_fail_missing(selection->series, name)
                                 : container_fail_missing(container, name, session->error);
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
    if (selection->is_whole)
        TRY(selection_apply_drops(session, selection));
    TRY(coordinates_find(session, selection));
    return selection->ref.spec ? apply_spec(session, selection) : TNSR_OK;
}

static tnsr_status open_file(struct session *session, struct selection *selection, const char *path,
                             const struct spec *spec)
{
    const struct inputs *inputs = session->inputs;
    const bool is_series =
        ref_pattern_length(path) > 0 && !location_look(path, &(struct location_status){0});
    struct folder *folder = NULL;

    if (!is_series)
        TRY(folder_open(&folder, &selection->file, session, path, spec));
    selection->folder = folder;
    if (inputs->hooks && !inputs->selections)
        TRY(inputs->hooks->follow_first(session, folder));
    if (is_series)
        return series_open(&selection->series, &selection->file, session, path, spec);
    return folder ? TNSR_OK : input_file_open(&selection->file, session, path, spec);
}

tnsr_status selection_open_in(struct session *session, const char *path, const struct spec *spec,
                              struct selection **selection)
{
    *selection = ARENA_NEW(&session->arena, struct selection, 1);
    TRY_ALLOC(*selection, session->error);
    (*selection)->ref.file = path;
    return open_file(session, *selection, path, spec);
}

tnsr_status selection_take_all(struct selection *selection, tnsr_error *error)
{
    selection->is_whole = selection->file->format->is_container;
    return container_select(selection->file->container, NULL, &selection->entries,
                            &selection->count, error);
}

/* Patterns mostly come several to a file, which is then listed once. */
static tnsr_status select_whole(struct session *session, struct selection *selection,
                                struct ref ref)
{
    ref.name = NULL;
    for (const struct selection *s = session->inputs->selections; s; s = s->next) {
        if (s->is_whole && !s->ref.name && !ref.spec && strcmp(s->ref.file, ref.file) == 0) {
            *selection = *s;
            selection->ref = ref;
            return TNSR_OK;
        }
    }
    TRY(open_file(session, selection, ref.file, &(struct spec){0}));
    selection->next = session->inputs->selections;
    session->inputs->selections = selection;
    if (!selection->file->format->is_container)
        return fail_usage(session->error, "%s: it is %s, whose one tensor has no name", ref.file,
                          selection->file->format->title);
    return find_entries(session, selection, &ref, 1);
}

static tnsr_status select_text(struct session *session, const char *text, struct arena *holder,
                               struct selection **out, const char **pattern)
{
    tnsr_error *error = session->error;
    const size_t file_length = ref_source_length(text);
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
    spec.follows_name = plainest->name != NULL;
    struct selection *selection = *out = ARENA_NEW(&session->arena, struct selection, 1);
    TRY_ALLOC(selection, error);
    if (pattern)
        *pattern = plainest->name && strstr(plainest->name, "{}")
                       ? name_without_slash(plainest->name)
                       : NULL;
    if (pattern && *pattern)
        return select_whole(session, selection, *plainest);
    TRY(open_file(session, selection, plainest->file, &spec));
    TRY(arena_defer(holder, input_file_release, selection->file, error));
    selection->next = session->inputs->selections;
    session->inputs->selections = selection;
    return find_entries(session, selection, readings, count);
}

tnsr_status selection_open(struct session *session, const char *text, struct arena *holder,
                           struct selection **selection)
{
    return select_text(session, text, holder, selection, NULL);
}

tnsr_status selection_open_pattern(struct session *session, const char *text,
                                   struct selection **selection, const char **pattern)
{
    return select_text(session, text, &session->arena, selection, pattern);
}

tnsr_status tensor_ref_refuse(struct tensor_ref tensor, tnsr_error *error)
{
    const struct selection *selection = tensor.selection;
    const struct tensor_entry *entry = tensor.entry;
    error_set(error, TNSR_ERROR_DATA, "%s%s%s: cannot be read as a tensor: %s",
              selection->file->label, entry->name ? ":" : "", entry->name ? entry->name : "",
              entry->unsupported.reason);
    static const char *const examples[] = {[1] = "u8", [2] = "bf16", [4] = "f32", [8] = "f64"};
    if (entry->opaque_bytes > 0 && entry->opaque_bytes < COUNT_OF(examples) &&
        examples[entry->opaque_bytes])
        error_hint(error, "say what the bytes are, as in FILE%s@%s", entry->name ? ":NAME" : "",
                   examples[entry->opaque_bytes]);
    if (entry->fields && !entry->unsupported.hint)
        names_hint(*entry->fields,
                   entry->name ? "name a field, as in FILE:NAME/FIELD: "
                               : "name a field, as in FILE:FIELD: ",
                   error);
    if (entry->unsupported.hint)
        error_hint(error, "%s", entry->unsupported.hint);
    return TNSR_ERROR_DATA;
}

/* One that cannot be listed counts as absent. */
tnsr_status selection_find_beside(struct session *session, struct tensor_ref user, const char *name,
                                  const struct tensor_entry **found)
{
    struct input_file *file = user.selection->file;
    const char *own = user.entry->name ? name_without_slash(user.entry->name) : NULL;
    *found = NULL;
    if (!own)
        return TNSR_OK;
    TRY(input_file_hold_with(file, session->graph.arena, session->error));
    for (int end = name_group_length(own); !*found && end >= 0; end--) {
        const char *path = end == 0 || own[end - 1] == '/'
                               ? arena_printf(session->graph.arena, "%.*s%s", end, own, name)
                               : "";
        TRY_ALLOC(path, session->error);
        if (*path && container_find(file->container, path, found, session->error) != TNSR_OK) {
            *found = NULL;
            *session->error = (tnsr_error){0};
        }
    }
    if (*found &&
        ((*found)->unsupported.holds_nothing ||
         tensor_ref_file((struct tensor_ref){user.selection, *found}) != tensor_ref_file(user)))
        *found = NULL;
    return TNSR_OK;
}

tnsr_status selection_single(struct session *session, struct selection *selection,
                             struct tensor_ref *tensor)
{
    const char *path = selection->file->label;
    const struct tensor_entry *entry = selection->count == 1 ? selection->entries[0] : NULL;
    int tensors = 0, others = 0;
    for (int i = 0; i < selection->count; i++) {
        const struct tensor_entry *own = selection->entries[i];
        if (!entry_is_tensor(own) && !own->unsupported.is_fault)
            continue;
        entry = entry_is_descriptive(own) && others ? entry : own;
        others += !entry_is_descriptive(own);
        tensors++;
    }
    if (!entry || (tensors > 1 && others != 1)) {
        const tnsr_status status =
            entry ? fail_usage(session->error, "%s: it holds %d tensors; name one as FILE:NAME",
                               path, tensors)
                  : fail_data(session->error, "%s: it holds no tensor", path);
        entries_hint(selection->entries, selection->count, session->error);
        return status;
    }
    selection->only_name = entry->name;
    *tensor = (struct tensor_ref){selection, entry};
    return !entry_is_tensor(entry) ? tensor_ref_refuse(*tensor, session->error) : TNSR_OK;
}

struct tensor_ref selection_chosen(struct selection *selection)
{
    for (int i = 0; i < selection->count && (selection->only_name || selection->count == 1); i++)
        if (selection->count == 1 || entry_has_name(selection->entries[i], selection->only_name))
            return (struct tensor_ref){selection, selection->entries[i]};
    return (struct tensor_ref){0};
}

tnsr_status selection_skip(struct session *session, struct tensor_ref tensor)
{
    if (tensor.entry->unsupported.is_fault || !tensor.selection->is_whole)
        return tensor_ref_refuse(tensor, session->error);
    if (!tensor.entry->unsupported.holds_nothing)
        notify(&session->notifier, "warning: %s:%s: skipped: %s%s", tensor.selection->file->label,
               tensor.entry->name, tensor.entry->unsupported.reason,
               tensor_ref_file(tensor)->format == session->inputs->keepable_format &&
                       !session->settings->keep_rest
                   ? "; --keep-rest keeps it"
                   : "");
    return TNSR_OK;
}

/* Whether the text, to the end of the file name that has its first =, is a folder's path. */
static bool begins_with_folder(const char *text, size_t name_length)
{
    char path[PATH_MAX] = "";
    text_append(path, sizeof path, "%.*s", (int)(name_length + strcspn(text + name_length, "/")),
                text);
    return ref_folder_length(path) > name_length;
}

tnsr_status operand_split_name(struct session *session, const char *text, const char **name,
                               const char **operand)
{
    const size_t length = ref_name_length(text);
    *name = NULL;
    *operand = text;
    if (length == 0)
        return TNSR_OK;
    *operand = text + length + 1;
    if (!source_is_literal(*operand) && ref_file_length(*operand) == 0 &&
        ref_folder_length(*operand) == 0 && begins_with_folder(text, length))
        return with_hint(fail_usage(session->error,
                                    "%s: it is read as NAME=REF, but there is such a folder", text),
                         session->error, "write ./%s", text);
    *name = arena_text(&session->arena, text, (int64_t)length);
    TRY_ALLOC(*name, session->error);
    return TNSR_OK;
}

tnsr_status tensor_ref_decompose(struct session *session, struct tensor_ref tensor,
                                 struct decomposition *d)
{
    struct arena *arena = session->graph.arena;
    struct input_file *file = tensor_ref_file(tensor);
    const char *label = tensor_ref_label(tensor, arena);
    TRY_ALLOC(label, session->error);
    TRY(input_file_hold_with(file, arena, session->error));
    TRY(decomposition_open(d, arena, label, session_memory(session) / 16, session->error));
    return file->format->decompose(file->container, tensor_ref_own_entry(tensor), d,
                                   session->error);
}
