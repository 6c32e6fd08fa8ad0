/* The numbers behind line plots, histograms and heat maps. The engine reduces each tensor to about
 * as many values as there are pixels, so a chart is small whatever it shows. */
#ifndef TNSR_ANALYSIS_CHARTS_CHART_H
#define TNSR_ANALYSIS_CHARTS_CHART_H

#include "expr/axes/calendar.h"
#include "session/session.h"

enum { CHART_MOST_SERIES = 20, CHART_MOST_BINS = 10000 };

/* What a direction of a chart measures, or its colours do. `from` is at the left or the bottom, and
 * may be the greater. */
struct chart_axis {
    const char *name, *units; /* either may be NULL */
    double from, to;
    bool is_log, is_whole, is_time;
    bool is_index;
    struct time_units time;
};

struct chart_point {
    double x, y; /* a NaN in either is a gap */
};

struct chart_series {
    const char *name;
    struct chart_point *points; /* of a line */
    int64_t *counts;            /* of a histogram, one for each bin */
    int count;
};

/* The cells of a heat map along one direction. Cell i lies between edges i and i + 1. */
struct chart_cells {
    int count;
    double *edges;
};

struct chart {
    enum chart_kind { CHART_LINES, CHART_HISTOGRAM, CHART_HEATMAP } kind;
    int series_count;
    const char *title; /* NULL for none */
    struct chart_axis x, y, colour;
    struct chart_series series[CHART_MOST_SERIES];

    struct chart_cells rows, columns;
    double *cells; /* row by row, each the mean of a block */

    struct {
        int64_t nans, infinities, outside, not_positive;
    } left_out;
    bool has_values;
    bool has_whole_bins; /* each bin is one integer, from x.from on */
    bool x_wanders;      /* and the points are so many that only each pixel's span is kept */
};

struct chart_request {
    struct words refs;
    const char *x; /* a REF, or NULL */
    int width, height;
    int bins;       /* 0 unless given */
    int usual_bins; /* integers that span fewer get a bin each */
    bool is_log;
};

/* Each fills a zeroed chart, whose parts last as long as the session. */
tnsr_status chart_lines(struct session *session, const struct chart_request *request,
                        struct chart *chart);
tnsr_status chart_histogram(struct session *session, const struct chart_request *request,
                            struct chart *chart);
/* A heat map takes two steps, since its shape decides how many pixels it gets. */
struct node *chart_open_matrix(struct session *session, const struct chart_request *request,
                               struct chart *chart);
tnsr_status chart_heatmap(struct session *session, struct node *matrix, int rows, int columns,
                          struct chart *chart);

/* Where a value lies, from 0 at `from` to 1 at `to`; and the other way round. */
double chart_place(const struct chart_axis *axis, double value);
double chart_value(const struct chart_axis *axis, double place);
/* The colour level of the cell at those places; NaN where it has none. */
double chart_level(const struct chart *chart, int row, int column);
int chart_find_cell(const struct chart_cells *cells, double value);

#endif
