/* tnsr concat */
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "expr/cast.h"
#include "expr/views.h"
#include "run/save.h"

/* A virtual dataset names its sources from its own folder, so that they can move together. */
static tnsr_status relative_path(struct session *session, const char *output, const char *input,
                                 const char **path)
{
    char folder[PATH_MAX] = "", from[PATH_MAX + 1], to[PATH_MAX], climb[PATH_MAX] = "";
    text_append(folder, sizeof folder, "%s", output);
    if (!realpath(dirname(folder), from))
        return fail_errno(session->error, output);
    if (!realpath(input, to))
        return fail_errno(session->error, input);
    text_append(from, sizeof from, "%s", from[1] ? "/" : "");
    size_t shared = 0;
    for (size_t i = 0; from[i] && from[i] == to[i]; i++)
        shared = from[i] == '/' ? i + 1 : shared;
    for (const char *rest = from + shared; *rest; rest++)
        text_append(climb, sizeof climb, "%s", *rest == '/' ? "../" : "");
    TRY_ALLOC(*path = arena_printf(&session->arena, "%s%s", climb, to + shared), session->error);
    return TNSR_OK;
}

static tnsr_status make_member(struct session *session, const struct selection *selection,
                               const struct tensor_entry *entry, struct member *member)
{
    struct target target;
    struct stat output;
    TRY(save_find_target(session, &target));
    if (selection->container->format != &format_hdf5 || selection->is_stream ||
        strcmp(selection->ref.file, "-") == 0 || selection->ref.slice || selection->ref.spec ||
        dtype_is_packed(entry->dtype))
        return fail_usage(
            session->error,
            "%s: --virtual joins only whole datasets of HDF5 files, of 8 bits or more",
            selection->ref.file);
    /* libhdf5 would convert these numbers to the bytes that tnsr declares for their dtype. */
    if (dtype_is_float(entry->dtype) && dtype_bits(entry->dtype) == 8 &&
        !attributes_find(&entry->attributes, "tnsr_dtype"))
        return fail_usage(session->error, "%s: --virtual cannot join HDF5's own 8-bit floats",
                          selection->ref.file);
    *member = (struct member){".", selection->only_name, entry->shape};
    if (stat(target.ref.file, &output) != 0 || output.st_ino != selection->status.st_ino ||
        output.st_dev != selection->status.st_dev)
        return relative_path(session, target.ref.file, selection->ref.file, &member->path);
    if (!target.ref.name || entry_has_name(entry, target.ref.name))
        return fail_usage(session->error, "%s: a virtual dataset cannot replace its own source",
                          target.ref.file);
    return TNSR_OK;
}

static struct node *add_axis(struct graph *graph, struct node *node, int64_t axis)
{
    const int at = node->rank < TNSR_MAX_RANK ? graph_axis(graph, axis, node->rank + 1) : 0;
    struct slice_item items[TNSR_MAX_RANK + 1];
    for (int i = 0; i <= at; i++)
        items[i] = (struct slice_item){i < at ? SLICE_RANGE : SLICE_NEW_AXIS, .step = 1};
    return at < 0 ? NULL : view_slice(graph, node, items, at + 1);
}

static tnsr_status concat(struct session *session, void *context)
{
    const struct tool_list *refs = context;
    const struct tool_options *options = session->options;
    struct graph *graph = &session->graph;
    struct node **parts = ARENA_NEW(&session->arena, struct node *, refs->count);
    struct member *members =
        ARENA_NEW(&session->arena, struct member, options->virtual ? refs->count : 0);
    int64_t axis;
    TRY_ALLOC(parts && members, session->error);
    TRY(settings_parse_integer("--axis", options->axis ? options->axis : "0", -TNSR_MAX_RANK,
                               TNSR_MAX_RANK, &axis, session->error));
    if (options->virtual && (options->dtype || options->check || options->compress ||
                             options->chunks || session->settings.cf == CF_DECODE))
        return fail_usage(session->error, "--virtual copies nothing, so it cannot take --dtype, "
                                          "--check, --compress, --chunks or --cf decode");
    for (int i = 0; i < refs->count; i++) {
        struct selection *selection;
        const struct tensor_entry *entry;
        struct node *node = source_of_ref(session, refs->items[i], &selection, &entry);
        TRY_NODE(session, node);
        if (options->virtual)
            TRY(make_member(session, selection, entry, &members[i]));
        selection_close(selection);
        if (i > 0 && !options->dtype && node->dtype != parts[0]->dtype)
            return with_hint(fail_usage(session->error, "%s: it is %s, but %s is %s",
                                        refs->items[i], dtype_name(node->dtype), refs->items[0],
                                        dtype_name(parts[0]->dtype)),
                             session->error, "give the result's dtype with --dtype");
        const tnsr_dtype dtype = options->dtype ? session->settings.dtype : node->dtype;
        TRY_NODE(session, parts[i] = cast_to_dtype(
                              graph, options->stack ? add_axis(graph, node, axis) : node, dtype));
    }
    struct result result = result_of_node(view_concat(graph, refs->count, parts, axis));
    TRY_NODE(session, result.node);
    if (options->virtual) {
        result.entry = (struct tensor_entry){.dtype = result.node->dtype,
                                             .shape = node_shape(result.node),
                                             .layout = layout_nd,
                                             .members = members,
                                             .member_count = refs->count,
                                             .member_axis = result.node->concat_axis};
        result.node = NULL;
    }
    return save_result(session, result);
}

tnsr_status tool_concat(const struct tool_options *options, struct tool_list arguments,
                        tnsr_error *error)
{
    return session_run(options, concat, &arguments, error);
}
