/* tnsr reshape: changes a tensor's shape, the order or names of its axes, or its layout. */
#include "command.h"
#include "expr/axes/axes.h"
#include "expr/cast.h"
#include "expr/views.h"
#include "output/description.h"
#include "output/target.h"

struct layout_change {
    const struct layout *from, *to; /* NULL where they were not given */
};

struct flags {
    struct layout_change layout;
    struct given_integer channels;
    struct given_shape shape;
    const char *permute, *axes;
    bool transpose, squeeze, resize;
    const struct layout *relabel;
};

static tnsr_status parse_layout(const struct option *option, const char *text, void *layout,
                                tnsr_error *error)
{
    (void)option;
    return layout_parse(text, layout, error);
}

static tnsr_status parse_layout_change(const struct option *option, const char *text, void *field,
                                       tnsr_error *error)
{
    struct layout_change *change = field;
    const char *colon = strchr(text, ':');
    char name[64] = "";
    text_append(name, sizeof name, "%.*s", (int)strcspn(text, ":"), text);
    if (colon)
        TRY(layout_parse(name, &change->from, error));
    return parse_layout(option, colon ? colon + 1 : text, &change->to, error);
}

/* Padding must be the zero of the dtype that is stored. */
static struct node *ready_to_pad(struct session *session, struct node *node)
{
    const struct given_dtype dtype = session->settings->dtype;
    return cast_to_dtype(&session->graph, node, dtype.is_given ? dtype.value : node->dtype);
}

static tnsr_status change_layout(struct session *session, struct layout_change change,
                                 struct result *result)
{
    struct tensor_entry *entry = &result->entry;
    const struct layout *from = change.from ? change.from : entry->layout;
    if (from == layout_nd)
        return with_hint(fail_usage(session->error, "--layout: the input has no layout label"),
                         session->error, "say what it is now: --layout FROM:%s", change.to->name);
    if (change.to->blocked)
        result->node = ready_to_pad(session, result->node);
    result->node = view_layout(&session->graph, result->node, from, change.to, &entry->channels);
    TRY_NODE(session, result->node);
    entry->layout = change.to;
    return TNSR_OK;
}

static tnsr_status read_order(struct session *session, const char *text, const struct node *node,
                              struct shape *order)
{
    struct graph *graph = &session->graph;
    if (shape_parse("--permute", text, order, NULL) == TNSR_OK)
        return TNSR_OK;
    const struct node *axes = axes_resolve(graph, node, axes_parse(graph, text));
    if (axes && graph_read_integers(graph, axes, "an axis", order))
        return TNSR_OK;
    error_prefix(session->error, "--permute");
    return session_failure(session);
}

static void hint_at_resizing(const struct shape *from, const struct shape *to, tnsr_error *error)
{
    struct shape axes = {0}, size = {0};
    for (int i = 0; i < to->rank && i < from->rank; i++) {
        if (to->dims[i] > 0 && to->dims[i] != from->dims[i]) {
            axes.dims[axes.rank++] = i;
            size.dims[size.rank++] = to->dims[i];
        }
    }
    if (from->rank > 1 && to->rank > 1 && axes.rank > 0)
        error_hint(error, "to resize an image: tnsr run-op -e 'resample(x, %s, axes=%s)' x=FILE",
                   SHAPE_TEXT(&size), SHAPE_TEXT(&axes));
    else if (shape_check(to, TNSR_ERROR_USAGE, NULL) == TNSR_OK)
        error_hint(error, "--resize cuts the elements short, or pads them with zeros");
}

static tnsr_status change_shape(struct session *session, const struct flags *flags,
                                struct result *result)
{
    struct graph *graph = &session->graph;
    const struct shape before = node_shape(result->node);
    const bool reorders = flags->permute || flags->transpose;
    struct node *node = result->node;
    struct shape order;
    if (flags->permute)
        TRY(read_order(session, flags->permute, node, &order));
    if (reorders)
        node = view_permute(graph, node, flags->permute ? &order : NULL);
    if (flags->squeeze)
        node = view_squeeze(graph, node, ~0U);
    TRY_NODE(session, node);
    if (flags->resize) {
        node = view_resize(graph, ready_to_pad(session, node), &flags->shape.value);
    } else if (flags->shape.is_given) {
        node = view_reshape(graph, node, &flags->shape.value);
        if (!node)
            hint_at_resizing(&before, &flags->shape.value, session->error);
    }
    result->node = node;
    TRY_NODE(session, result->node);
    if (reorders || !shape_equal(&before, SHAPE_OF(node)))
        result->entry.layout = layout_nd;
    return TNSR_OK;
}

static tnsr_status relabel(struct session *session, const struct layout *layout,
                           struct result *result)
{
    return layout_check_stored(result->entry.layout = layout, SHAPE_OF(result->node),
                               session->error);
}

static tnsr_status name_axes(struct session *session, const char *text, struct result *result)
{
    const char *names[TNSR_MAX_RANK + 1];
    char *rest = arena_printf(&session->arena, "%s", text);
    int count = 0;
    TRY_ALLOC(rest, session->error);
    for (rest = *text || result->node->rank ? rest : NULL; rest && count <= TNSR_MAX_RANK;
         count++) {
        const char *name = names[count] = strsep(&rest, ",");
        name = names[count] += strspn(name, " ");
        if (*name && (names_find((struct names){names, count}, name) >= 0 || strchr(name, '/') ||
                      text_to_int(name, &(int64_t){0})))
            return fail_usage(session->error,
                              "--axes: '%s' stands twice, is a number, or has a slash in it", name);
    }
    if (count != result->node->rank)
        return fail_usage(session->error, "--axes: there are %d names for the axes of shape %s",
                          count, SHAPE_TEXT(result->node));
    result->node = axes_rename(&session->graph, result->node, names);
    TRY_NODE(session, result->node);
    return TNSR_OK;
}

static tnsr_status run(struct session *session, const void *own, struct words arguments)
{
    const struct flags *flags = own;
    if (flags->permute && flags->transpose)
        return fail_usage(session->error, "reshape: give --permute or --transpose, not both");
    if (flags->resize && !flags->shape.is_given)
        return fail_usage(session->error, "reshape: --resize needs --shape");
    struct result result = {0};
    result.node = source_stored_of_ref(session, arguments.items[0], &result.input);
    TRY_NODE(session, result.node);
    TRY(target_check(session));
    /* Padding is 0, which a packed value need not mean. */
    result.input.is_copy = source_can_be_copied(session, result.input) && !flags->resize &&
                           !(flags->layout.to && flags->layout.to->blocked);
    result.described_by = result.input;
    const struct node *original = result.node = source_decode(session, result.input, result.node);
    TRY_NODE(session, original);
    TRY(source_describe(session, result.input, original, &result.entry));
    if (flags->channels.is_given)
        result.entry.channels = flags->channels.value;
    if (flags->layout.to)
        TRY(change_layout(session, flags->layout, &result));
    TRY(change_shape(session, flags, &result));
    if (flags->relabel)
        TRY(relabel(session, flags->relabel, &result));
    if (result.node != original)
        result.entry.storage.chunk = NULL;
    if (flags->axes)
        TRY(name_axes(session, flags->axes, &result));
    return save_result(session, result);
}

static const struct option options[] = {
    {.name = "--layout",
     .value = "[FROM:]TO",
     FLAG(layout),
     .parse = parse_layout_change,
     .help = "convert between layouts, such as nhwc:nchw"},
    {.name = "--channels",
     .value = "C",
     FLAG(channels),
     .parse = option_integer,
     .high = INT64_MAX,
     .help = "the real channel count of a blocked input"},
    {.name = "--permute",
     .value = "AXES",
     FLAG(permute),
     .help = "reorder the axes, as in 0,2,1 or lat,lon,time"},
    {.name = "--transpose", FLAG(transpose), .help = "reverse the axes"},
    {.name = "--squeeze", FLAG(squeeze), .help = "drop the axes of extent 1"},
    {.name = "--shape",
     .value = "SHAPE",
     FLAG(shape),
     .parse = option_shape,
     .help = "the new shape; one extent may be -1"},
    {.name = "--resize",
     FLAG(resize),
     .help = "let --shape cut the elements, or pad them with zeros"},
    {.name = "--relabel",
     .value = "LAYOUT",
     FLAG(relabel),
     .parse = parse_layout,
     .help = "set the layout label, and move nothing"},
    {.name = "--axes",
     .value = "NAMES",
     FLAG(axes),
     .help = "name the result's axes, as in time,lat,lon"},
    {0},
};

const struct command command_reshape = {
    .name = "reshape",
    .summary = "change a tensor's shape, axis order or layout",
    .usage = "reshape REF [OPTION]... [-o REF]",
    .usual = "--shape --permute --transpose --squeeze --layout --axes --output --dtype",
    .examples = "tnsr reshape x.npy --shape 4,-1 -o y.npy\n"
                "tnsr reshape img.png --layout nchw --dtype f16 -o input.bin",
    .fewest = 1,
    .most = 1,
    .options = options,
    .flags_size = sizeof(struct flags),
    .shared = {writing_options, reading_options},
    .run = run,
};
