/* tnsr show: computes the values that will be seen, and has them printed or drawn. */
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "expr/cast.h"
#include "expr/views.h"
#include "plots/plots.h"
#include "session/run.h"
#include "tensor/scalar.h"

/* NumPy's threshold for eliding. */
enum { MOST_IN_FULL = 1000, MOST_ELIDED_AXES = 8, WINDOW = 4096 };

struct flags {
    bool all, plot, hist, heatmap, log;
    struct given_integer bins;
    struct given_shape size;
    const char *x, *title, *output;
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

/* A figure holds none of the values, so it may not take the place of a picture that it shows. */
static tnsr_status check_figure_path(const char *path, const struct flags *flags, struct words refs,
                                     tnsr_error *error)
{
    const char *extension = strrchr(path, '.');
    struct stat old, input;
    if (!extension || (strcasecmp(extension, ".png") != 0 && strcasecmp(extension, ".svg") != 0))
        return fail_usage(error, "%s: a figure's name ends in .png or .svg", path);
    for (int i = 0; i < refs.count + (flags->x != NULL) && stat(path, &old) == 0; i++) {
        const char *ref = i < refs.count ? refs.items[i] : flags->x;
        char file[PATH_MAX] = "";
        text_append(file, sizeof file, "%.*s", (int)ref_file_length(ref), ref);
        if ((*file ? stat(file, &input) : fstat(STDIN_FILENO, &input)) == 0 &&
            input.st_dev == old.st_dev && input.st_ino == old.st_ino)
            return with_hint(fail_data(error, "%s: the figure would destroy its own input", path),
                             error, "give it another name");
    }
    return TNSR_OK;
}

static tnsr_status read_size(const struct flags *flags, struct chart_request *request,
                             tnsr_error *error)
{
    const struct shape *size = &flags->size.value;
    const int narrowest = flags->output ? 240 : 24, lowest = flags->output ? 160 : 10,
              most = flags->output ? 8000 : 1000;
    if (!flags->size.is_given)
        return TNSR_OK;
    if (size->rank != 2 || size->dims[0] < narrowest || size->dims[1] < lowest ||
        max64(size->dims[0], size->dims[1]) > most)
        return fail_usage(error, "--size: it is WIDTHxHEIGHT in %s, from %dx%d to %dx%d",
                          flags->output ? "pixels" : "characters", narrowest, lowest, most, most);
    request->width = (int)size->dims[0];
    request->height = (int)size->dims[1];
    return TNSR_OK;
}

static tnsr_status draw(struct session *session, const struct flags *flags, struct words refs)
{
    const struct value_range *range = &session->settings->range;
    struct plot plot = {flags->plot ? CHART_LINES : CHART_HISTOGRAM,
                        {refs, flags->x, .bins = (int)flags->bins.value, .is_log = flags->log},
                        flags->title,
                        flags->output};
    plot.kind = flags->heatmap ? CHART_HEATMAP : plot.kind;
    TRY(read_size(flags, &plot.request, session->error));
    if (flags->log && !flags->hist && range->is_given && !range->in_percent[1] &&
        range->ends[1] <= 0)
        return fail_usage(session->error, "--range: with --log, it must end above 0");
    if (flags->x)
        TRY(inputs_register(session, &plot.request.x));
    if (!flags->output)
        return plot_in_terminal(session, plot);
    TRY(check_figure_path(flags->output, flags, refs, session->error));
    return plot_as_figure(session, plot);
}

static tnsr_status run(struct session *session, const void *own, struct words arguments)
{
    const struct flags *flags = own;
    tnsr_error *error = session->error;
    const bool draws = flags->plot || flags->hist || flags->heatmap;
    if (flags->plot + flags->hist + flags->heatmap + flags->all > 1)
        return fail_usage(error, "show: give just one of --all, --plot, --hist and --heatmap");
    if ((flags->bins.is_given && !flags->hist) || (flags->x && !flags->plot))
        return fail_usage(error, "show: --bins goes with --hist, and --x with --plot");
    if (!draws && (session->settings->range.is_given || flags->log || flags->title ||
                   flags->size.is_given || flags->output))
        return with_hint(fail_usage(error, "show: -o, --range, --log, --title and --size go with "
                                           "--plot, --hist or --heatmap"),
                         error, "to save the values or the bare picture: tnsr convert %s -o %s",
                         arguments.items[0], flags->output ? flags->output : "FILE");
    if (arguments.count > 1 && !flags->plot && !flags->hist)
        return with_hint(fail_usage(error, "show: unexpected argument '%s'", arguments.items[1]),
                         error, "only --plot and --hist take several tensors");
    if (draws)
        return draw(session, flags, arguments);
    return print_node(session, source_of_ref(session, arguments.items[0], NULL), flags->all);
}

static const struct option options[] = {
    {.name = "--all", FLAG(all), .help = "print every value"},
    {.name = "--plot", FLAG(plot), .help = "draw vectors, or a matrix's columns, as lines"},
    {.name = "--x",
     .value = "REF",
     FLAG(x),
     .help = "against these (default: coordinate or index)"},
    {.name = "--hist", FLAG(hist), .help = "draw a histogram of each"},
    {.name = "--bins",
     .value = "N",
     FLAG(bins),
     .parse = option_integer,
     .low = 1,
     .high = CHART_MOST_BINS,
     .help = "of the histogram (default: 20, or 50 in a figure)"},
    {.name = "--heatmap", FLAG(heatmap), .help = "draw a matrix in colours"},
    {.name = "--log", FLAG(log), .help = "put the values, counts or colours on a log scale"},
    {.name = "--title", .value = "TEXT", FLAG(title), .help = "the heading"},
    {.name = "--size",
     .value = "WxH",
     FLAG(size),
     .parse = option_shape,
     .help = "in characters, or a figure's pixels (1200x750)"},
    {.name = "--output",
     .short_name = "-o",
     .value = "FILE",
     FLAG(output),
     .help = "draw a figure, as .png or .svg"},
    {0},
};

const struct command command_show = {
    .name = "show",
    .summary = "print a tensor's values, or draw them",
    .usage = "show REF [--all]\n"
             "show REF... --plot | --hist | --heatmap [-o FIGURE]",
    .usual = "--all --plot --x --hist --heatmap --range --log --title --output",
    .examples = "tnsr show 'x.npy[:4,:4]'\n"
                "tnsr show log.csv:loss --x log.csv:step --plot --log\n"
                "tnsr show 'sst.nc:sst[0]' --heatmap -o map.png",
    .fewest = 1,
    .most = -1,
    .options = options,
    .flags_size = sizeof(struct flags),
    .shared = {picture_options, reading_options},
    .run = run,
};
