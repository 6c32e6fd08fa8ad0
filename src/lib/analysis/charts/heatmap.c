/* Shrinks a matrix to the cells of a heat map, and places them by its coordinates. */
#include <math.h>

#include "analysis/charts/subject.h"
#include "base/sizes.h"
#include "base/text.h"
#include "expr/parse.h"
#include "expr/views.h"
#include "input/coordinates.h"

static const struct scale *scale_of(const struct node *node, int axis)
{
    return node->axes ? node->axes[axis].coordinate.scale : NULL;
}

struct node *chart_open_matrix(struct session *session, const struct chart_request *request,
                               struct chart *chart)
{
    struct graph *graph = &session->graph;
    struct subject subject;
    uint32_t ones = 0;
    chart->kind = CHART_HEATMAP;
    if (subjects_open(session, request->refs, &subject, chart, &chart->colour) != TNSR_OK)
        return NULL;
    chart->colour.is_log = request->is_log;
    struct node *node = subject.node;
    for (int i = 0; node->rank != 2 && i < node->rank; i++)
        ones |= (uint32_t)(node->dims[i] == 1) << i;
    if (node->rank - __builtin_popcount(ones) > 2 || node_count(node) == 0) {
        (void)graph_fail(graph, "--heatmap: it draws a matrix, not shape %s", SHAPE_TEXT(node));
        error_hint(graph->error, "slice one out: 'FILE[0]'");
        return NULL;
    }
    node = view_squeeze(graph, node, ones);
    while (node && node->rank < 2)
        node = view_new_axis(graph, node, 0);
    /* Maps have longitude across. */
    return node && scale_of(node, 0) && scale_of(node, 0)->is_longitude
               ? view_permute(graph, node, NULL)
               : node;
}

/* By CF, depths say so, and pressures need not. */
static bool rises_downward(const struct scale *scale)
{
    const char *positive = attributes_text(&scale_entry(scale)->attributes, "positive");
    if (positive)
        return strcasecmp(positive, "down") == 0;
    return scale->units &&
           text_find_word("Pa hPa kPa mb mbar millibar millibars bar dbar", ' ', scale->units) >= 0;
}

/* The edges lie halfway between the coordinate's values. One that is in no order cannot place the
 * cells, so their indices do. */
static tnsr_status place_cells(struct session *session, const struct node *matrix, int index,
                               struct chart_cells *cells, struct chart_axis *axis)
{
    struct graph *graph = &session->graph;
    const int64_t extent = matrix->dims[index];
    struct node *positions;
    bool is_ordered = false;
    TRY(subject_axis(session, matrix, index, axis, &positions));
    if (positions)
        TRY(subject_is_monotonic(session, positions, &is_ordered));
    if (positions && !is_ordered) {
        *axis = (struct chart_axis){arena_printf(&session->arena, "index of %s", axis->name),
                                    .is_whole = true, .is_index = true};
        TRY_ALLOC(axis->name, session->error);
    }
    struct node *edges =
        FORMULA(graph, "f64(arange(count + 1)) * n / count - 0.5",
                {"n", graph_integer(graph, extent)}, {"count", graph_integer(graph, cells->count)});
    if (is_ordered)
        edges = FORMULA(graph,
                        extent == 1 ? "f64(c) + at"
                                    : "i = clip(i64(floor(at)), 0, len(c) - 2); a = f64(c[i]); "
                                      "a + (at - i) * (f64(c[i + 1]) - a)",
                        {"c", positions}, {"at", edges});
    TRY(subject_read(session, edges, &cells->edges));
    const double low = fmin(cells->edges[0], cells->edges[cells->count]),
                 high = fmax(cells->edges[0], cells->edges[cells->count]);
    const bool is_reversed = index == 0 && (axis->is_index || rises_downward(scale_of(matrix, 0)));
    axis->from = is_reversed ? high : low;
    axis->to = is_reversed ? low : high;
    return TNSR_OK;
}

/* Replaces an axis by the means of `count` bands of it. */
static struct node *shrink(struct graph *graph, struct node *matrix, int axis, int count)
{
    if (!matrix || matrix->dims[axis] == count)
        return matrix;
    struct node *bands = FORMULA(graph, "((arange(n) + 1) * count - 1) // n",
                                 {"n", graph_integer(graph, matrix->dims[axis])},
                                 {"count", graph_integer(graph, count)});
    return subject_fold_bins(graph, matrix, axis, bands, count, "nanmean(x, axes)");
}

/* Means span less than the values do, so the colours are spread over what is drawn. */
static void spread_colours(struct chart *chart, bool has_range)
{
    double low = NAN, high = NAN;
    for (int i = 0; i < chart->rows.count * chart->columns.count; i++) {
        if (chart->colour.is_log && chart->cells[i] <= 0) {
            chart->cells[i] = NAN;
            chart->left_out.not_positive++;
        }
        low = fmin(low, chart->cells[i]);
        high = fmax(high, chart->cells[i]);
    }
    chart->has_values = !isnan(low);
    if (!has_range || (chart->colour.is_log && chart->colour.from <= 0))
        chart->colour.from = low;
    if (!has_range)
        chart->colour.to = high;
}

tnsr_status chart_heatmap(struct session *session, struct node *matrix, int rows, int columns,
                          struct chart *chart)
{
    struct graph *graph = &session->graph;
    const bool has_range = session->settings->range.is_given && chart->has_values;
    chart->rows.count = (int)min64(rows, matrix->dims[0]);
    chart->columns.count = (int)min64(columns, matrix->dims[1]);
    TRY(place_cells(session, matrix, 0, &chart->rows, &chart->y));
    TRY(place_cells(session, matrix, 1, &chart->columns, &chart->x));
    matrix = FORMULA(graph,
                     has_range ? "where(isfinite(x), clip(f64(x), low, high), nan)"
                               : "where(isfinite(x), f64(x), nan)",
                     {"x", matrix}, {"low", graph_float(graph, chart->colour.from)},
                     {"high", graph_float(graph, chart->colour.to)});
    TRY(subject_read(
        session,
        shrink(graph, shrink(graph, matrix, 0, chart->rows.count), 1, chart->columns.count),
        &chart->cells));
    spread_colours(chart, has_range);
    return TNSR_OK;
}

int chart_find_cell(const struct chart_cells *cells, double value)
{
    const bool rises = cells->edges[cells->count] > cells->edges[0];
    int low = 0, high = cells->count - 1;
    while (low < high) {
        const int middle = (low + high + 1) / 2;
        if ((value >= cells->edges[middle]) == rises)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

double chart_level(const struct chart *chart, int row, int column)
{
    return chart_place(&chart->colour, chart->cells[row * chart->columns.count + column]);
}
