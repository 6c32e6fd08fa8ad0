/* tnsr show: computes the values that will be seen, and has them printed or drawn. */
#include "analysis/picture.h"
#include "command.h"
#include "expr/cast.h"
#include "expr/views.h"
#include "session/run.h"
#include "tensor/scalar.h"

/* NumPy's threshold for eliding. */
enum { MOST_IN_FULL = 1000, MOST_ELIDED_AXES = 8, WINDOW = 4096 };

struct flags {
    bool all, hist, heatmap;
    struct given_integer bins;
};

struct window {
    struct values values;
    struct store *store;
    int64_t first, count;
    char data[WINDOW * 16];
};

static tnsr_status read_value(const struct values *values, int64_t index, long double parts[2],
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
    while (node && axis < node->rank && node->dims[axis] <= INT64_C(2) * SHOWN_EDGE)
        axis++;
    if (!node || axis == node->rank || axes_left == 0)
        return node;
    struct node *edges[] = {
        corners(graph, view_range(graph, node, axis, 0, SHOWN_EDGE), axis + 1, axes_left - 1),
        corners(graph, view_range(graph, node, axis, -SHOWN_EDGE, node->dims[axis]), axis + 1,
                axes_left - 1)};
    return view_concat(graph, 2, edges, axis);
}

static tnsr_status print_node(struct session *session, struct node *node, bool in_full)
{
    node = node ? cast_to_dtype(&session->graph, node, node->dtype) : NULL;
    TRY_NODE(session, node);
    const bool elides = !in_full && node_count(node) > MOST_IN_FULL;
    const struct node *shown =
        engine_spool(session, elides ? corners(&session->graph, node, 0, MOST_ELIDED_AXES) : node);
    TRY_NODE(session, shown);
    TRY(inputs_finish(session));
    struct window *window = ARENA_NEW(&session->arena, struct window, 1);
    TRY_ALLOC(window, session->error);
    window->values = (struct values){.dtype = node->dtype,
                                     .rank = node->rank,
                                     .shape = node->dims,
                                     .shown = shown->dims,
                                     .read = read_value};
    window->store = shown->store;
    return print_values(&window->values, session->error);
}

tnsr_status show_values(struct session *session, struct node *node, const char *name)
{
    progress_clear();
    print_safely(stdout, name ? name : "");
    if (name)
        fputs(node->rank == 0 ? ": " : ":\n", stdout);
    return print_node(session, node, false);
}

static tnsr_status run(struct session *session, const void *own, struct words arguments)
{
    const struct flags *flags = own;
    if (flags->hist + flags->heatmap + flags->all > 1)
        return fail_usage(session->error, "show: give just one of --all, --hist and --heatmap");
    if ((flags->bins.is_given && !flags->hist) ||
        (session->settings->range.is_given && !flags->hist && !flags->heatmap))
        return fail_usage(session->error,
                          "show: --bins goes with --hist, and --range with that or --heatmap");
    if (flags->hist || flags->heatmap)
        return print_picture(session, arguments.items[0], flags->hist, (int)flags->bins.value);
    return print_node(session, source_of_ref(session, arguments.items[0], NULL), flags->all);
}

static const struct option options[] = {
    {.name = "--all", FLAG(all), .help = "print every value"},
    {.name = "--hist", FLAG(hist), .help = "draw a histogram"},
    {.name = "--bins",
     .value = "N",
     FLAG(bins),
     .parse = option_integer,
     .low = 1,
     .high = PICTURE_MOST_BINS,
     .help = "of the histogram (default: 20)"},
    {.name = "--heatmap", FLAG(heatmap), .help = "draw a matrix as a picture"},
    {0},
};

const struct command command_show = {
    .name = "show",
    .summary = "print a tensor's values, or draw them",
    .usage = "show REF [--all | --hist [--bins N] | --heatmap] [--range LO,HI]",
    .examples = "tnsr show 'x.npy[:4,:4]'\n"
                "tnsr show model.h5:/w --hist",
    .fewest = 1,
    .most = 1,
    .options = options,
    .flags_size = sizeof(struct flags),
    .shared = {picture_options, reading_options},
    .run = run,
};
