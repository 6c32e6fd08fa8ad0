/* Counts the values of several tensors in the same bins. */
#include <math.h>

#include "analysis/charts/subject.h"
#include "expr/calls/apply.h"
#include "expr/cast.h"
#include "session/run.h"

static tnsr_status count_values(struct session *session, const struct subject *subject, int bins,
                                struct chart *chart)
{
    struct chart_series *series = &chart->series[chart->series_count++];
    const struct fold fold = {FOLD_HISTOGRAM, .width = bins, .low = chart->x.from,
                              .high = chart->x.to};
    struct node *node = cast_decode(&session->graph, subject->node);
    *series = (struct chart_series){
        subject->name, .counts = ARENA_NEW(&session->arena, int64_t, bins), .count = bins};
    TRY_NODE(session, node);
    TRY_ALLOC(series->counts, session->error);
    TRY(engine_to_memory(session, apply_report(&session->graph, fold, TNSR_I64, &node, 1),
                         series->counts));
    chart->left_out.outside += node_count(node) - subject->stats.nans - subject->stats.infinities;
    for (int i = 0; i < bins; i++) {
        chart->left_out.outside -= series->counts[i];
        chart->y.to = fmax(chart->y.to, (double)series->counts[i]);
    }
    return TNSR_OK;
}

tnsr_status chart_histogram(struct session *session, const struct chart_request *request,
                            struct chart *chart)
{
    struct subject subjects[CHART_MOST_SERIES];
    chart->kind = CHART_HISTOGRAM;
    TRY(subjects_open(session, request->refs, subjects, chart, &chart->x));
    /* On a log scale, a bar of one count must still have a height. */
    chart->y = (struct chart_axis){"count", .from = request->is_log ? 0.5 : 0, .to = 1,
                                   .is_log = request->is_log, .is_whole = true};
    if (!chart->has_values)
        return TNSR_OK;
    const double span = chart->x.to - chart->x.from;
    const bool is_free = request->bins == 0 && !session->settings->range.is_given;
    int bins = request->bins ? request->bins : request->usual_bins;
    chart->has_whole_bins = span == 0 || (is_free && chart->x.is_whole && span < bins);
    if (chart->has_whole_bins)
        bins = (int)span + 1;
    for (int i = 0; i < request->refs.count; i++)
        TRY(count_values(session, &subjects[i], bins, chart));
    return TNSR_OK;
}
