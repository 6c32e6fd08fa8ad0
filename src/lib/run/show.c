/* The values that tnsr show prints. */
#include "base/sizes.h"
#include "expr/cast.h"
#include "expr/views.h"
#include "run/save.h"
#include "tensor/scalar.h"

/* NumPy's threshold for eliding. */
enum { MOST_IN_FULL = 1000, MOST_ELIDED_AXES = 8, WINDOW = 4096 };

struct window {
    struct tool_values values;
    struct store *store;
    int64_t first, count;
    char data[WINDOW * 16];
};

static tnsr_status read_value(const struct tool_values *values, int64_t index, long double parts[2],
                              tnsr_error *error)
{
    struct window *window = (struct window *)values;
    if (index < window->first || index >= window->first + window->count) {
        const int64_t total = shape_count(&window->store->shape);
        window->first = index;
        window->count = min64(WINDOW, total - index);
        TRY(window->store->read(window->store,
                                &(struct box){1, &total, {index}, {1}, {window->count}},
                                window->data, error));
    }
    const int count = dtype_is_complex(values->dtype) ? 2 : 1;
    for (int i = 0; i < count; i++)
        parts[i] = scalar_get(dtype_part(values->dtype), window->data,
                              (index - window->first) * count + i);
    return TNSR_OK;
}

/* The corners are sliced first and joined after, so that only they are read. */
static struct node *corners(struct graph *graph, struct node *node, int axis, int axes_left)
{
    while (node && axis < node->rank && node->dims[axis] <= INT64_C(2) * TOOL_EDGE)
        axis++;
    if (!node || axis == node->rank || axes_left == 0)
        return node;
    struct node *edges[] = {
        corners(graph, view_range(graph, node, axis, 0, TOOL_EDGE), axis + 1, axes_left - 1),
        corners(graph, view_range(graph, node, axis, -TOOL_EDGE, node->dims[axis]), axis + 1,
                axes_left - 1)};
    return view_concat(graph, 2, edges, axis);
}

tnsr_status show_values(struct session *session, struct node *node)
{
    TRY_NODE(session, node = node ? cast_to_dtype(&session->graph, node, node->dtype) : NULL);
    const bool elides = !session->options->all && node_count(node) > MOST_IN_FULL;
    const struct node *shown =
        engine_spool(session, elides ? corners(&session->graph, node, 0, MOST_ELIDED_AXES) : node);
    TRY_NODE(session, shown);
    TRY(session_finish_inputs(session));
    struct window *window = ARENA_NEW(&session->arena, struct window, 1);
    TRY_ALLOC(window, session->error);
    window->values =
        (struct tool_values){node->dtype, node->rank, node->dims, shown->dims, read_value};
    window->store = shown->store;
    return session->options->print_values(&window->values, session->error);
}

static tnsr_status show(struct session *session, void *ref)
{
    return show_values(session, source_of_ref(session, ref, NULL, NULL));
}

tnsr_status tool_show(const struct tool_options *options, struct tool_list arguments,
                      tnsr_error *error)
{
    return session_run(options, show, (void *)arguments.items[0], error);
}
