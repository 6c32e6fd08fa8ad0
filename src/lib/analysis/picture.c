/* Computes histograms, and shrinks and colours matrices for heat maps. */
#include "analysis/picture.h"

#include <math.h>

#include "base/sizes.h"
#include "base/text.h"
#include "expr/calls/apply.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "expr/views.h"
#include "input/selection.h"
#include "session/run.h"

/* Dark violet to yellow, brighter at every step, so that it reads in grey too. */
static const int heat_stops[][3] = {
    {60, 10, 90}, {55, 85, 145}, {30, 145, 140}, {100, 200, 95}, {250, 230, 40}};

enum { HEAT_SPANS = COUNT_OF(heat_stops) - 1 };

void picture_heat_colour(double level, int rgb[3])
{
    for (int channel = 0; channel < 3; channel++) {
        double value = heat_stops[0][channel];
        for (int i = 0; i < HEAT_SPANS; i++)
            value += fmin(fmax(level * HEAT_SPANS - i, 0), 1) *
                     (heat_stops[i + 1][channel] - heat_stops[i][channel]);
        rgb[channel] = (int)lrint(value);
    }
}

/* From the least finite value to the greatest, unless --range says otherwise. */
static tnsr_status find_range(struct session *session, struct node *node, struct stats *stats,
                              double *low, double *high)
{
    const struct value_range *range = &session->settings->range;
    struct graph *graph = &session->graph;
    double found[2] = {0};
    TRY(stats_compute(session, node, stats));
    *low = stats->has_finite ? (double)stats->min : 0;
    *high = stats->has_finite ? (double)stats->max : 0;
    if (!range->is_given || !stats->has_finite)
        return TNSR_OK;
    if (range->in_percent[0] || range->in_percent[1])
        TRY(engine_to_memory(
            session,
            FORMULA(graph, "f64(nanpercentile(where(isfinite(x), x, nan), [low, high]))",
                    {"x", node},
                    {"low", graph_float(graph, range->in_percent[0] ? range->ends[0] : 0)},
                    {"high", graph_float(graph, range->in_percent[1] ? range->ends[1] : 100)}),
            found));
    *low = range->in_percent[0] ? found[0] : range->ends[0];
    *high = range->in_percent[1] ? found[1] : range->ends[1];
    return *low <= *high
               ? TNSR_OK
               : fail_data(session->error, "--range: it would fall from %g to %g", *low, *high);
}

struct node *picture_of_matrix(struct session *session, struct node *matrix)
{
    struct graph *graph = &session->graph;
    struct stats stats;
    matrix = engine_spool(session, matrix);
    double low, high;
    if (find_range(session, matrix, &stats, &low, &high) != TNSR_OK)
        return NULL;
    /* The sum of ramps in picture_heat_colour, with NaN in black. */
    char formula[512] = "t = ((f64(x) / 2 - low) * scale)[:, :, None]; u8(where(t == t, round(0";
    for (int i = 0; i <= HEAT_SPANS; i++) {
        const int *to = heat_stops[i], *from = i ? heat_stops[i - 1] : (const int[3]){0};
        text_append(formula, sizeof formula, " + [%d, %d, %d]", to[0] - from[0], to[1] - from[1],
                    to[2] - from[2]);
        if (i > 0)
            text_append(formula, sizeof formula, " * clip(t - %d, 0, 1)", i - 1);
    }
    text_append(formula, sizeof formula, "), 0))");
    const struct binding bindings[] = {
        {"x", matrix},
        {"low", graph_float(graph, low / 2)},
        {"scale", graph_float(graph, high > low ? HEAT_SPANS / (high / 2 - low / 2) : 1)}};
    return parse_formula(graph, formula, bindings, COUNT_OF(bindings));
}

static tnsr_status open_for_drawing(struct session *session, const char *ref,
                                    struct picture *picture, struct node **node)
{
    struct tensor_ref tensor;
    *node = source_of_ref(session, ref, &tensor);
    TRY_NODE(session, *node);
    if (tensor.selection->file->is_stream) {
        *node = engine_spool(session, *node);
        TRY_NODE(session, *node);
    }
    if (dtype_is_complex((*node)->dtype))
        *node = parse_unary(&session->graph, "abs(x)", *node);
    return find_range(session, *node, &picture->stats, &picture->low, &picture->high);
}

tnsr_status picture_histogram(struct session *session, const char *ref, struct picture *picture)
{
    struct node *node;
    TRY(open_for_drawing(session, ref, picture, &node));
    const double span = picture->high - picture->low;
    const bool is_free = picture->rows == 0 && !session->settings->range.is_given;
    picture->whole_bins =
        span == 0 || (is_free && dtype_is_integer(node->dtype) && span < PICTURE_BINS);
    if (!picture->stats.has_finite)
        picture->rows = 0;
    else if (picture->whole_bins)
        picture->rows = (int)span + 1;
    else if (picture->rows)
        picture->rows = picture->rows;
    else
        picture->rows = PICTURE_BINS;
    if (picture->rows == 0)
        return TNSR_OK;
    const struct fold fold = {FOLD_HISTOGRAM, .width = picture->rows, .low = picture->low,
                              .high = picture->high};
    node = cast_decode(&session->graph, node);
    TRY(engine_to_memory(session, apply_report(&session->graph, fold, TNSR_I64, &node, 1),
                         picture->counts));
    picture->outside = node_count(node) - picture->stats.nans - picture->stats.infinities;
    for (int i = 0; i < picture->rows; i++)
        picture->outside -= picture->counts[i];
    return TNSR_OK;
}

/* Replaces an axis by the means of `count` bands of it. */
static struct node *shrink(struct graph *graph, struct node *matrix, int axis, int count)
{
    struct node *bands[PICTURE_MAP_SIDE];
    for (int i = 0; matrix && i < count; i++) {
        const int64_t extent = matrix->dims[axis], start = (int64_t)((__int128)extent * i / count),
                      stop = (int64_t)((__int128)extent * (i + 1) / count);
        const struct binding bindings[] = {
            {"x", view_range(graph, matrix, axis, start, max64(stop, start + 1))},
            {"axis", graph_integer(graph, axis)}};
        bands[i] = parse_formula(graph, "nanmean(where(isfinite(x), f64(x), nan), axis, true)",
                                 bindings, 2);
    }
    return matrix ? view_concat(graph, count, bands, axis) : NULL;
}

tnsr_status picture_heatmap(struct session *session, const char *ref, struct picture *picture)
{
    struct node *node;
    TRY(open_for_drawing(session, ref, picture, &node));
    struct shape shape = {0};
    for (int i = 0; i < node->rank; i++)
        if (node->dims[i] != 1 || node->rank == 2)
            shape.dims[shape.rank++] = node->dims[i];
    if (shape.rank > 2 || node_count(node) == 0)
        return with_hint(fail_usage(session->error, "--heatmap: it draws a matrix, not shape %s",
                                    SHAPE_TEXT(node)),
                         session->error, "slice one out: 'FILE[0]'");
    if (shape.rank < 2)
        shape = (struct shape){2, {1, node_count(node)}};
    /* Cells stay square, and a small matrix is magnified by a whole factor. */
    const double fit =
        fmin(picture->rows / (double)shape.dims[0], picture->columns / (double)shape.dims[1]);
    const double scale = fit >= 1 ? fmin(floor(fit), 4) : fit;
    picture->rows =
        (int)fmax(round((double)shape.dims[0] * scale), (double)min64(shape.dims[0], 8));
    picture->columns =
        (int)fmax(round((double)shape.dims[1] * scale), (double)min64(shape.dims[1], 8));
    if (session->settings->range.is_given)
        node = FORMULA(&session->graph, "where(isfinite(x), clip(f64(x), low, high), nan)",
                       {"x", node}, {"low", graph_float(&session->graph, picture->low)},
                       {"high", graph_float(&session->graph, picture->high)});
    node = shrink(&session->graph, view_reshape(&session->graph, node, &shape), 0, picture->rows);
    return engine_to_memory(session, shrink(&session->graph, node, 1, picture->columns),
                            picture->cells);
}
