/* Turns vectors, and the columns of matrices, into lines. A long one keeps the least and the
 * greatest value of each pixel, so that no spike is lost. */
#include <inttypes.h>
#include <math.h>

#include "analysis/charts/subject.h"
#include "base/sizes.h"
#include "base/text.h"
#include "expr/axes/times.h"
#include "expr/parse.h"
#include "expr/views.h"
#include "session/run.h"

/* A line whose x wanders is a curve, which is drawn point by point up to this many. */
enum { MOST_CURVE_POINTS = 100000 };

/* The lines of one REF. */
struct lines {
    const struct subject *subject;
    struct node *y; /* a column for each */
    struct node *x; /* NULL for the index */
    struct chart_axis axis;
};

static bool is_dated(const struct node *node, int axis)
{
    const struct scale *scale = node->axes ? node->axes[axis].coordinate.scale : NULL;
    return scale && units_are_of_time(scale->units);
}

static tnsr_status arrange_columns(struct session *session, struct lines *lines)
{
    struct graph *graph = &session->graph;
    struct node *node = lines->subject->node;
    for (int i = node->rank - 1; node && i >= 0 && node->rank > 2; i--)
        node = node->dims[i] == 1 ? view_squeeze(graph, node, 1U << i) : node;
    while (node && node->rank < 2)
        node = view_new_axis(graph, node, node->rank);
    TRY_NODE(session, node);
    const bool has_header = node->axes && axis_column(&node->axes[1], 0);
    if (node->rank == 2 && !has_header && !is_dated(node, 0) &&
        (is_dated(node, 1) || (node->dims[0] == 1 && node->dims[1] > 1)))
        node = view_permute(graph, node, NULL);
    TRY_NODE(session, lines->y = node);
    if (node->rank == 2 && node->dims[1] <= CHART_MOST_SERIES)
        return TNSR_OK;
    return with_hint(
        fail_usage(session->error, "%s: --plot draws a vector, or up to %d columns, not shape %s",
                   lines->subject->ref, CHART_MOST_SERIES, SHAPE_TEXT(lines->subject->node)),
        session->error, "slice some out, as in 'FILE[:, :4]', or draw a matrix with --heatmap");
}

static tnsr_status find_x(struct session *session, const struct subject *given, struct lines *lines)
{
    if (!given)
        return subject_axis(session, lines->y, 0, &lines->axis, &lines->x);
    const int64_t count = lines->y->dims[0];
    bool is_vector = given->node->rank == 0;
    for (int i = 0; i < given->node->rank; i++)
        is_vector |= given->node->dims[i] == count;
    if (!is_vector || node_count(given->node) != count)
        return fail_data(session->error, "--x %s: its shape is %s, but %s has %" PRId64 " points",
                         given->ref, SHAPE_TEXT(given->node), lines->subject->ref, count);
    lines->axis = given->values;
    lines->axis.name = given->values.name ? given->values.name : given->ref;
    lines->x = axes_strip(&session->graph, view_flatten(&session->graph, given->node));
    TRY_NODE(session, lines->x);
    return TNSR_OK;
}

/* Brings a later REF's x onto the chart's axis, or refuses one that measures something else. */
static tnsr_status share_axis(struct session *session, struct chart_axis *axis, struct lines *lines)
{
    struct graph *graph = &session->graph;
    const struct chart_axis *own = &lines->axis;
    const char *difference = NULL;
    if (own->is_index != axis->is_index)
        difference = "only one of them has a coordinate";
    else if (own->is_time != axis->is_time)
        difference = "only one of them has dates";
    else if (own->is_time && !calendars_agree(own->time.calendar, axis->time.calendar))
        difference = "their calendars differ";
    else if (own->units && axis->units && strcmp(own->units, axis->units) != 0)
        difference = "their coordinates' units differ";
    if (difference)
        return with_hint(fail_data(session->error, "%s: it cannot share the first REF's x axis: %s",
                                   lines->subject->ref, difference),
                         session->error, "give all the same one with --x REF");
    axis->is_whole &= own->is_whole;
    if (own->is_time && !time_units_equal(&own->time, &axis->time)) {
        lines->x = FORMULA(
            graph, "f64(x) * unit + epoch", {"x", lines->x},
            {"unit", graph_float(graph, (double)own->time.unit / (double)axis->time.unit)},
            {"epoch", graph_float(graph, (double)time_of_instant(&axis->time, own->time.epoch))});
        TRY_NODE(session, lines->x);
    }
    return TNSR_OK;
}

static tnsr_status widen_to(struct session *session, const struct lines *lines,
                            struct chart_axis *axis)
{
    struct stats stats = {.min = 0, .max = (long double)lines->y->dims[0] - 1};
    if (lines->x)
        TRY(stats_compute(session, lines->x, &stats));
    if (stats.min <= stats.max) {
        axis->from = fmin(axis->from, (double)stats.min);
        axis->to = fmax(axis->to, (double)stats.max);
    }
    return TNSR_OK;
}

/* A column goes by its header, else by its coordinate, else by its number. */
static tnsr_status name_column(struct session *session, const struct lines *lines, int column,
                               bool is_alone, const char **name)
{
    const char *header = lines->y->axes ? axis_column(&lines->y->axes[1], column) : NULL,
               *owner = is_alone ? "" : lines->subject->name, *blank = is_alone ? "" : " ";
    struct chart_axis axis;
    struct node *positions;
    double *values;
    TRY(subject_axis(session, lines->y, 1, &axis, &positions));
    if (lines->y->dims[1] == 1 && !(header && is_alone)) {
        *name = lines->subject->name;
    } else if (header) {
        *name = arena_printf(&session->arena, "%s%s%s", owner, blank, header);
    } else if (positions) {
        TRY(subject_read(session, positions, &values));
        *name = arena_printf(
            &session->arena, "%s%s%s=%s", owner, blank, axis.name ? axis.name : "",
            time_format(axis.is_time ? &axis.time : NULL, positions->dtype, values[column]).text);
    } else {
        *name = arena_printf(&session->arena, "%s%s%s %d", owner, blank,
                             axis.name ? axis.name : "column", column);
    }
    TRY_ALLOC(*name, session->error);
    return TNSR_OK;
}

static tnsr_status take_points(struct session *session, const struct lines *lines,
                               struct chart_series *series)
{
    const int count = (int)lines->y->dims[0], columns = (int)lines->y->dims[1];
    double *x, *y;
    TRY(subject_read(session, lines->x ? lines->x : graph_index(&session->graph, count), &x));
    TRY(subject_read(session, lines->y, &y));
    for (int k = 0; k < columns; k++) {
        series[k].points = ARENA_NEW(&session->arena, struct chart_point, series[k].count = count);
        TRY_ALLOC(series[k].points, session->error);
        for (int i = 0; i < count; i++)
            series[k].points[i] =
                (struct chart_point){isfinite(x[i]) ? x[i] : NAN,
                                     isfinite(y[i * columns + k]) ? y[i * columns + k] : NAN};
    }
    return TNSR_OK;
}

/* Of a pixel's two values, the one nearer to where the line stands comes first. */
static void add_span(struct chart_series *series, double x, double low, double high)
{
    const double last = series->count ? series->points[series->count - 1].y : NAN;
    const bool falls = fabs(high - last) < fabs(low - last);
    series->points[series->count++] = (struct chart_point){x, falls ? high : low};
    if (low != high)
        series->points[series->count++] = (struct chart_point){x, falls ? low : high};
}

/* A line passes over a pixel that has no point, and breaks at one whose points have no value. The
 * first has the folds' infinities, and the second the largest floats. */
static tnsr_status take_spans(struct session *session, const struct lines *lines,
                              const struct chart_axis *axis, int width, struct chart_series *series)
{
    struct graph *graph = &session->graph;
    const int columns = (int)lines->y->dims[1];
    double *lows, *highs;
    struct node *pixels =
        FORMULA(graph,
                lines->x ? "where(isfinite(x), round((f64(x) / 2 - low) * scale), -1)"
                         : "round(f64(x) * (scale / 2))",
                {"x", lines->x ? lines->x : graph_index(graph, lines->y->dims[0])},
                {"low", graph_float(graph, axis->from / 2)},
                {"scale", graph_float(graph, axis->to > axis->from
                                                 ? (width - 1) / (axis->to / 2 - axis->from / 2)
                                                 : 0)});
    TRY(subject_read(session,
                     subject_fold_bins(graph, lines->y, 0, pixels, width,
                                       "min(where(isfinite(x), f64(x), inf), axes)"),
                     &lows));
    TRY(subject_read(
        session,
        subject_fold_bins(graph, lines->y, 0, pixels, width,
                          "max(where(isfinite(x), f64(x), -1.7976931348623157e308), axes)"),
        &highs));
    for (int k = 0; k < columns; k++) {
        series[k].points = ARENA_NEW(&session->arena, struct chart_point, INT64_C(2) * width);
        TRY_ALLOC(series[k].points, session->error);
        for (int i = 0; i < width; i++) {
            const double low = lows[i * columns + k], high = highs[i * columns + k];
            if (isfinite(low))
                add_span(&series[k], chart_value(axis, (double)i / (width - 1)), low, high);
            else if (isfinite(high))
                series[k].points[series[k].count++] = (struct chart_point){NAN, NAN};
        }
    }
    return TNSR_OK;
}

/* A table that is drawn against one of its own columns does not show that column too. */
static bool is_column_of_x(const struct lines *lines, int column, const struct subject *x)
{
    const char *header = lines->y->axes ? axis_column(&lines->y->axes[1], column) : NULL;
    return x && header && x->tensor.entry->field && lines->y->dims[1] > 1 &&
           strcmp(header, x->tensor.entry->field) == 0 &&
           strcmp(x->tensor.selection->ref.file, lines->subject->tensor.selection->ref.file) == 0;
}

static tnsr_status add_lines(struct session *session, const struct chart_request *request,
                             struct lines *lines, const struct subject *x, struct chart *chart)
{
    struct chart_series series[CHART_MOST_SERIES] = {{0}};
    const int64_t count = lines->y->dims[0];
    bool is_monotonic = true;
    if (request->is_log) {
        double *dropped;
        TRY(subject_read(session,
                         parse_unary(&session->graph, "sum(isfinite(x) & (x <= 0))", lines->y),
                         &dropped));
        chart->left_out.not_positive += (int64_t)*dropped;
        lines->y = axes_copy(parse_unary(&session->graph, "where(x > 0, f64(x), nan)", lines->y),
                             lines->y);
        TRY_NODE(session, lines->y);
    }
    if (lines->x && count > INT64_C(2) * request->width)
        TRY(subject_is_monotonic(session, lines->x, &is_monotonic));
    const bool is_long = count > (is_monotonic ? 2 * request->width : MOST_CURVE_POINTS);
    chart->x_wanders |= is_long && !is_monotonic;
    TRY(is_long ? take_spans(session, lines, &chart->x, request->width, series)
                : take_points(session, lines, series));
    for (int k = 0; k < lines->y->dims[1]; k++) {
        if (is_column_of_x(lines, k, x))
            continue;
        if (chart->series_count == CHART_MOST_SERIES)
            return fail_usage(session->error, "--plot: it draws at most %d lines",
                              CHART_MOST_SERIES);
        TRY(name_column(session, lines, k, request->refs.count == 1, &series[k].name));
        chart->series[chart->series_count++] = series[k];
    }
    return TNSR_OK;
}

/* The values that are drawn set the range, unless --range does. */
static void fit_values(struct chart *chart, bool has_range)
{
    double low = NAN, high = NAN;
    for (const struct chart_series *s = chart->series; s < chart->series + chart->series_count; s++)
        for (const struct chart_point *p = s->points; p < s->points + s->count; p++) {
            low = isnan(p->x) ? low : fmin(low, p->y);
            high = isnan(p->x) ? high : fmax(high, p->y);
        }
    chart->has_values = !isnan(low);
    if (!has_range || (chart->y.is_log && chart->y.from <= 0))
        chart->y.from = low;
    if (!has_range)
        chart->y.to = high;
}

tnsr_status chart_lines(struct session *session, const struct chart_request *request,
                        struct chart *chart)
{
    struct subject subjects[CHART_MOST_SERIES], given;
    struct lines lines[CHART_MOST_SERIES] = {{0}};
    const struct subject *x = request->x ? &given : NULL;
    chart->kind = CHART_LINES;
    TRY(subjects_open(session, request->refs, subjects, chart, &chart->y));
    chart->y.is_log = request->is_log;
    if (x)
        TRY(subject_open(session, request->x, &given));
    for (int i = 0; i < request->refs.count; i++) {
        lines[i].subject = &subjects[i];
        TRY(arrange_columns(session, &lines[i]));
        TRY(find_x(session, x, &lines[i]));
        if (i == 0) {
            chart->x = lines[0].axis;
            chart->x.from = chart->x.to = NAN;
        }
        TRY(share_axis(session, &chart->x, &lines[i]));
        TRY(widen_to(session, &lines[i], &chart->x));
    }
    for (int i = 0; i < request->refs.count && !isnan(chart->x.from); i++)
        TRY(add_lines(session, request, &lines[i], x, chart));
    fit_values(chart, session->settings->range.is_given);
    return TNSR_OK;
}
