/* What the three kinds of chart share: opening a tensor, and saying what it measures. */
#ifndef TNSR_ANALYSIS_CHARTS_SUBJECT_H
#define TNSR_ANALYSIS_CHARTS_SUBJECT_H

#include "analysis/charts/chart.h"
#include "analysis/stats.h"
#include "input/selection.h"

struct subject {
    const char *ref;
    const char *name; /* for a legend: the REF, less a file that all have */
    struct tensor_ref tensor;
    struct node *node; /* real numbers, which can be read again */
    struct chart_axis values;
    struct stats stats;
};

tnsr_status subject_open(struct session *session, const char *ref, struct subject *subject);
/* Opens them all and, in one reading of each, finds the range that they span together. It counts
 * what is not finite in the chart. */
tnsr_status subjects_open(struct session *session, struct words refs, struct subject *subjects,
                          struct chart *chart, struct chart_axis *values);
/* Describes the axis of a node. `*positions` gets its coordinate, or NULL if it has none of
 * numbers. */
tnsr_status subject_axis(struct session *session, const struct node *node, int index,
                         struct chart_axis *axis, struct node **positions);
/* Whether a vector only rises or only falls. */
tnsr_status subject_is_monotonic(struct session *session, struct node *vector, bool *is_monotonic);
/* Folds the elements along an axis into `count` bins, by a formula over x and axes. */
struct node *subject_fold_bins(struct graph *graph, struct node *node, int axis, struct node *bins,
                               int count, const char *formula);
/* Computes it, as f64, into the session's memory. */
tnsr_status subject_read(struct session *session, struct node *node, double **values);

#endif
