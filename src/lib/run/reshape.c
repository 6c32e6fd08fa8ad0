/* tnsr reshape */
#include "base/text.h"
#include "expr/cast.h"
#include "expr/views.h"
#include "run/save.h"

static tnsr_status change_layout(struct session *session, struct result *result)
{
    const char *text = session->options->layout, *colon = strchr(text, ':');
    struct tensor_entry *entry = &result->entry;
    const struct layout *from = entry->layout, *to;
    char name[64] = "";
    text_append(name, sizeof name, "%.*s", (int)strcspn(text, ":"), text);
    if (colon)
        TRY(layout_parse(name, &from, session->error));
    TRY(layout_parse(colon ? colon + 1 : text, &to, session->error));
    if (from == layout_nd)
        return with_hint(fail_usage(session->error, "--layout: the input has no layout label"),
                         session->error, "say what it is now: --layout FROM:%s", to->name);
    /* Padding must be the zero of the dtype that is stored. */
    if (to->blocked)
        result->node = cast_to_dtype(&session->graph, result->node,
                                     session->settings.has_dtype ? session->settings.dtype
                                                                 : result->node->dtype);
    TRY_NODE(session,
             result->node = view_layout(&session->graph, result->node, from, to, &entry->channels));
    entry->layout = to;
    return TNSR_OK;
}

static struct node *squeeze(struct graph *graph, struct node *node)
{
    struct shape shape = {0};
    for (int i = 0; node && i < node->rank; i++)
        if (node->dims[i] != 1)
            shape.dims[shape.rank++] = node->dims[i];
    return view_reshape(graph, node, &shape);
}

static tnsr_status change_shape(struct session *session, struct result *result)
{
    const struct tool_options *options = session->options;
    struct graph *graph = &session->graph;
    const struct shape before = node_shape(result->node);
    struct node *node = result->node;
    struct shape list;
    if (options->permute)
        TRY(shape_parse("--permute", options->permute, &list, session->error));
    if (options->permute || options->transpose)
        node = view_permute(graph, node, options->permute ? &list : NULL);
    if (options->squeeze)
        node = squeeze(graph, node);
    TRY_NODE(session, node);
    if (options->shape)
        TRY(shape_parse("--shape", options->shape, &list, session->error));
    if (options->resize)
        node = view_resize(
            graph,
            cast_to_dtype(graph, node,
                          session->settings.has_dtype ? session->settings.dtype : node->dtype),
            &list);
    else if (options->shape && !(node = view_reshape(graph, node, &list)))
        error_hint(session->error, "--resize lets the number of elements change");
    TRY_NODE(session, result->node = node);
    const struct shape after = node_shape(node);
    if (options->permute || options->transpose || !shape_equal(&before, &after))
        result->entry.layout = layout_nd;
    return TNSR_OK;
}

static tnsr_status relabel(struct session *session, struct result *result)
{
    const struct shape shape = node_shape(result->node);
    const int64_t channels = result->entry.channels;
    TRY(layout_parse(session->options->relabel, &result->entry.layout, session->error));
    TRY(layout_check_stored(result->entry.layout, &shape, session->error));
    if (result->entry.layout->blocked && channels >= 0 &&
        (channels + LAYOUT_BLOCK - 1) / LAYOUT_BLOCK != shape.dims[0])
        return fail_usage(session->error,
                          "--channels: that many do not fill the blocks of shape %s",
                          SHAPE_TEXT(&shape));
    return TNSR_OK;
}

static tnsr_status reshape(struct session *session, void *ref)
{
    const struct tool_options *options = session->options;
    struct selection *selection;
    const struct tensor_entry *entry;
    if (options->permute && options->transpose)
        return fail_usage(session->error, "reshape: give --permute or --transpose, not both");
    if (options->resize && !options->shape)
        return fail_usage(session->error, "reshape: --resize needs --shape");
    struct result result = {.node = source_of_ref(session, ref, &selection, &entry)};
    TRY_NODE(session, result.node);
    TRY(source_description(session, selection, entry, result.node, &result.entry));
    result.origin = selection->container->format;
    const struct node *original = result.node;
    if (options->channels)
        TRY(settings_parse_integer("--channels", options->channels, 0, INT64_MAX,
                                   &result.entry.channels, session->error));
    if (options->layout)
        TRY(change_layout(session, &result));
    TRY(change_shape(session, &result));
    if (options->relabel)
        TRY(relabel(session, &result));
    if (result.node != original)
        result.entry.chunk = NULL;
    return save_result(session, result);
}

tnsr_status tool_reshape(const struct tool_options *options, struct tool_list arguments,
                         tnsr_error *error)
{
    return session_run(options, reshape, (void *)arguments.items[0], error);
}
