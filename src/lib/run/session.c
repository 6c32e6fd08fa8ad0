#include "run/session.h"

#include <unistd.h>

#include "base/sizes.h"
#include "base/text.h"
#include "cpu/cpu.h"

static tnsr_status run_work(struct session *session, session_work *work, void *context)
{
    const struct settings *settings = &session->settings;
    TRY(settings_parse(&session->settings, session->options, session->error));
    TRY(cpu_open(&session->cpu, &session->arena, session->error));
    session->reading =
        (struct read_options){&session->notifier, settings->from, session->options->follow_external,
                              settings->memory / 16};
    session->graph =
        (struct graph){&session->arena, session->error, .overflow = settings->overflow,
                       .all_f64 = settings->has_dtype && dtype_part(settings->dtype) == TNSR_F64,
                       .evaluate = engine_evaluate_constant};
    TRY(work(session, context));
    return session_finish_inputs(session);
}

tnsr_status session_run(const struct tool_options *options, session_work *work, void *context,
                        tnsr_error *error)
{
    tnsr_error unseen;
    struct session session = {.options = options,
                              .notifier = {options->notify, options->verbose},
                              .error = error ? error : &unseen,
                              .progress_share = 1};
    session.error->status = TNSR_OK;
    const tnsr_status status = run_work(&session, work, context);
    arena_free(&session.arena);
    return status;
}

tnsr_status session_finish_inputs(struct session *session)
{
    for (const struct selection *selection = session->selections; selection;
         selection = selection->next)
        if (selection->is_stream)
            TRY(input_finish(selection->container->input, session->error));
    return TNSR_OK;
}

/* An earlier selection from the same pipe, which cannot be opened again. */
static const struct selection *find_stream(const struct session *session, const char *file)
{
    struct stat status;
    if ((strcmp(file, "-") == 0 ? fstat(STDIN_FILENO, &status) : stat(file, &status)) != 0)
        return NULL;
    for (const struct selection *s = session->selections; s; s = s->next)
        if (s->is_stream && s->status.st_ino == status.st_ino && s->status.st_dev == status.st_dev)
            return s;
    return NULL;
}

static tnsr_status open_file(struct session *session, struct selection *selection,
                             const struct ref *ref)
{
    tnsr_error *error = session->error;
    const struct selection *earlier = find_stream(session, ref->file);
    struct spec spec = {0};
    /* In a container, what looks like a bad SPEC may be part of a name. */
    if (ref->spec && spec_parse(ref->spec, &spec, ref->name ? NULL : error) != TNSR_OK &&
        !ref->name)
        return TNSR_ERROR_USAGE;
    if (earlier) {
        const struct spec *first = &earlier->container->spec;
        if (earlier->container->format->takes_dtype &&
            (first->dtype != spec.dtype || !shape_equal(&first->shape, &spec.shape)))
            return fail_usage(error, "%s: one pipe cannot be read with two SPECs", ref->file);
        selection->container = earlier->container;
    } else {
        struct input *input;
        const struct format *format;
        TRY(input_open(&input, selection->arena, ref->file, &session->notifier, error));
        TRY(format_detect(input, session->settings.from, &spec, &format, error));
        TRY(container_open(&selection->container, input, format, &spec, &session->reading, error));
    }
    selection->status = selection->container->input->status;
    selection->is_stream = selection->container->input->is_stream;
    return TNSR_OK;
}

static tnsr_status apply_spec(struct session *session, struct selection *selection)
{
    tnsr_error *error = session->error;
    const struct format *format = selection->container->format;
    const char *path = selection->container->input->path;
    struct spec spec;
    TRY(spec_parse(selection->ref.spec, &spec, error));
    if (format == &format_raw || (format->takes_dtype && !spec.has_shape))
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
    TRY_ALLOC(selection->entries[0] = arena_copy(selection->arena, entry, 1, sizeof *entry), error);
    selection->entries[0]->dtype = spec.dtype;
    selection->entries[0]->unsupported = NULL;
    return TNSR_OK;
}

static tnsr_status find_entries(struct session *session, struct selection *selection,
                                const struct ref *readings, int count)
{
    struct container *container = selection->container;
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
    /* Another REF to the same pipe may make the container list something else. */
    selection->entries = arena_copy(selection->arena, selection->entries, selection->count,
                                    sizeof(struct tensor_entry *));
    TRY_ALLOC(selection->entries, session->error);
    selection->is_whole =
        container->format->is_container && !(name && selection->count == 1 &&
                                             (entry_has_name(selection->entries[0], name) ||
                                              strlen(selection->entries[0]->name) <= strlen(name)));
    return selection->ref.spec ? apply_spec(session, selection) : TNSR_OK;
}

tnsr_status session_select(struct session *session, const char *text, struct selection **out)
{
    tnsr_error *error = session->error;
    const size_t file_length = ref_file_length(text);
    if (file_length == 0)
        return ref_fail_missing(text, error);
    struct ref readings[3];
    int count;
    struct selection *selection = *out = ARENA_NEW(&session->arena, struct selection, 1);
    TRY_ALLOC(selection, error);
    TRY(ref_parse(text, file_length, &session->arena, readings, &count, error));
    TRY(arena_child(&selection->arena, &session->arena, error));
    TRY(open_file(session, selection, &readings[count - 1]));
    selection->next = session->selections;
    session->selections = selection;
    return find_entries(session, selection, readings, count);
}

static tnsr_status fail_unsupported(const struct selection *selection,
                                    const struct tensor_entry *entry, tnsr_error *error)
{
    error_set(error, TNSR_ERROR_DATA, "%s%s%s: cannot be read as a tensor: %s",
              selection->container->input->path, entry->name ? ":" : "",
              entry->name ? entry->name : "", entry->unsupported);
    if (entry->opaque_bytes)
        error_hint(error, "say what the bytes are, as in FILE@bf16");
    return TNSR_ERROR_DATA;
}

tnsr_status selection_single(struct session *session, struct selection *selection,
                             const struct tensor_entry **entry)
{
    const char *path = selection->container->input->path;
    int tensors = 0;
    *entry = selection->count == 1 ? selection->entries[0] : NULL;
    for (int i = 0; i < selection->count; i++) {
        if (!selection->entries[i]->unsupported || selection->entries[i]->is_fault) {
            *entry = selection->entries[i];
            tensors++;
        }
    }
    if (!*entry || tensors > 1) {
        const tnsr_status status =
            *entry ? fail_usage(session->error, "%s: it holds %d tensors; name one as FILE:NAME",
                                path, tensors)
                   : fail_data(session->error, "%s: it holds no tensor", path);
        entries_hint(selection->entries, selection->count, session->error);
        return status;
    }
    if ((*entry)->name)
        TRY_ALLOC(selection->only_name = arena_printf(&session->arena, "%s", (*entry)->name),
                  session->error);
    return (*entry)->unsupported ? fail_unsupported(selection, *entry, session->error) : TNSR_OK;
}

tnsr_status selection_skip(struct session *session, const struct selection *selection,
                           const struct tensor_entry *entry)
{
    if (entry->is_fault || !selection->is_whole)
        return fail_unsupported(selection, entry, session->error);
    if (!entry->holds_nothing)
        notify(&session->notifier, "warning: %s:%s: skipped: %s", selection->container->input->path,
               entry->name, entry->unsupported);
    return TNSR_OK;
}

void selection_close(struct selection *selection)
{
    if (selection->is_stream)
        return;
    arena_free(selection->arena);
    selection->container = NULL;
    selection->entries = NULL;
}

const char *selection_relative_name(const struct selection *selection, const char *name)
{
    const char *group = selection->ref.name ? name_without_slash(selection->ref.name) : "";
    name = name_without_slash(name);
    return name_without_slash(
        text_starts_with(name, group) && name[strlen(group)] ? name + strlen(group) : name);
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
