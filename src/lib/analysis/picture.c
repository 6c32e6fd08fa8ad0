/* Finds the values that a picture spans, and gives them their colours. */
#include "analysis/picture.h"

#include <math.h>

#include "base/sizes.h"
#include "base/text.h"
#include "expr/parse.h"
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

tnsr_status picture_find_range(struct session *session, struct node *node, struct stats *stats,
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
    if (picture_find_range(session, matrix, &stats, &low, &high) != TNSR_OK)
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
