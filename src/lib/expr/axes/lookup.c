/* Turns a range of a coordinate's values, or the nearest one, into positions. */
#include "expr/axes/lookup.h"

#include <math.h>

#include "base/sizes.h"
#include "expr/axes/calendar.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "tensor/scalar.h"

struct search {
    const struct axis *axis;
    struct lookup lookup;
    struct slice_item *item;
};

/* How many values, or pairs of neighbours, are so. */
struct histogram {
    int64_t numbers, rising, falling, below, above;
};

/* So 0.1 finds the f32 that prints as 0.1. */
static long double rounded(tnsr_dtype dtype, long double bound)
{
    return dtype_is_float(dtype) && fabsl(bound) <= dtype_table[dtype].max
               ? scalar_round(dtype, bound)
               : bound;
}

static bool take_histogram(struct graph *graph, struct node *values, struct lookup lookup,
                           struct histogram *histogram)
{
    const bool is_whole = dtype_is_integer(values->dtype);
    struct node *counts = FORMULA(graph,
                                  "stack([sum(c == c), sum(c[1:] >= c[:-1]), sum(c[1:] <= c[:-1]), "
                                  "sum(c < low), sum(c > high)])",
                                  {"c", values},
                                  {"low", is_whole ? graph_integer(graph, ceill(lookup.low))
                                                   : graph_float(graph, (double)lookup.low)},
                                  {"high", is_whole ? graph_integer(graph, floorl(lookup.high))
                                                    : graph_float(graph, (double)lookup.high)});
    return graph->stager->read(graph, cast_to_compute_type(graph, counts, TNSR_I64), histogram,
                               NULL);
}

static bool read_value(struct graph *graph, struct node *values, int64_t position,
                       long double *value)
{
    uint64_t data;
    if (!graph->stager->read(graph, view_range(graph, values, 0, position, position + 1), &data,
                             NULL))
        return false;
    *value = scalar_get(values->stored_type, &data, 0);
    return true;
}

/* Of two that are as near, the larger wins, as in xarray. */
static bool find_nearest(struct graph *graph, struct node *values, const struct search *s,
                         int64_t below, bool rises)
{
    const int64_t last = values->dims[0] - 1, before = max64(below - 1, 0),
                  after = min64(below, last), lower = rises ? before : last - before,
                  upper = rises ? after : last - after;
    long double low, high;
    if (!read_value(graph, values, lower, &low) || !read_value(graph, values, upper, &high))
        return false;
    *s->item = (struct slice_item){
        SLICE_INDEX, .start = s->lookup.low - low < high - s->lookup.low ? lower : upper};
    return true;
}

static bool fail_empty(struct graph *graph, struct node *values, const struct search *s)
{
    char texts[2][SCALAR_TEXT];
    long double first, last;
    if (!read_value(graph, values, 0, &first) ||
        !read_value(graph, values, values->dims[0] - 1, &last))
        return false;
    return graph_fail(graph, "'%s' has no value from %.15Lg to %.15Lg: it runs from %s to %s",
                      s->axis->name, s->lookup.low, s->lookup.high,
                      scalar_format(texts[0], values->dtype, first),
                      scalar_format(texts[1], values->dtype, last));
}

/* time=2001..2003 is more likely meant as years than as days since an epoch. */
static bool check_years(struct graph *graph, struct node *values, const struct search *s)
{
    const struct scale *scale = s->axis->coordinate.scale;
    const long double bounds[] = {s->lookup.low,
                                  s->lookup.is_nearest ? s->lookup.low : s->lookup.high};
    struct time_units units;
    long double first, last, year = NAN;
    if (s->lookup.has_fraction || !scale->time_units ||
        !time_units_parse(scale->time_units, scale->calendar, &units))
        return true;
    if (!read_value(graph, values, 0, &first) ||
        !read_value(graph, values, values->dims[0] - 1, &last))
        return false;
    for (int i = 1; i >= 0; i--)
        if (bounds[i] >= 1000 && bounds[i] <= 9999 &&
            time_of_year(&units, (int)bounds[i]) <= fmaxl(first, last) &&
            time_of_year(&units, (int)bounds[i] + 1) > fminl(first, last))
            year = bounds[i];
    if (isnan(year))
        return true;
    (void)graph_fail(graph, "%.0Lf could be a year, but '%s' is looked up in %s", year,
                     s->axis->name, scale->time_units);
    error_hint(graph->error, "that year begins at %.1Lf; to mean the number itself, write %.1Lf",
               time_of_year(&units, (int)year), year);
    return false;
}

/* Whether the grid has the place under another number, 360 away. */
static bool check_longitudes(struct graph *graph, struct node *values, const struct search *s)
{
    const struct lookup lookup = s->lookup;
    uint8_t wraps;
    if (!s->axis->coordinate.scale->is_longitude || !isfinite(lookup.low) ||
        !(lookup.is_nearest || isfinite(lookup.high)))
        return true;
    const char *formula =
        lookup.is_nearest
            ? "d = abs(f64(c) - low); bool(min(abs((d + 180) % 360 - 180)) < min(d) - 1e-6)"
            : "x = f64(c); bool(high - low < 360) & (sum((x - low) % 360 <= high - low) > sum((x "
              ">= low) & (x <= high))) | "
              "bool(high - low >= 360) & any((x < low) | (x > high))";
    struct node *node =
        FORMULA(graph, formula, {"c", values}, {"low", graph_float(graph, (double)lookup.low)},
                {"high", graph_float(graph, (double)lookup.high)});
    long double first, last;
    if (!graph->stager->read(graph, cast_to_dtype(graph, node, TNSR_BOOL), &wraps, NULL))
        return false;
    if (!wraps)
        return true;
    if (!read_value(graph, values, 0, &first) ||
        !read_value(graph, values, values->dims[0] - 1, &last))
        return false;
    (void)graph_fail(
        graph,
        "the longitude '%s' runs from %.7Lg to %.7Lg, and a lookup does not go round the globe",
        s->axis->name, first, last);
    error_hint(graph->error,
               "add or subtract 360; for a box across the seam, join its halves, as in "
               "concat([x[%s=340..], x[%s=..20]], '%s')",
               s->axis->name, s->axis->name, s->axis->name);
    return false;
}

static bool search(struct graph *graph, void *context)
{
    struct search *s = context;
    struct node *values =
        graph->stager->keep(graph, graph->coordinates->decode(graph, s->axis), true);
    struct histogram histogram;
    if (!values)
        return false;
    const int64_t count = values->dims[0];
    const struct lookup lookup = {rounded(values->dtype, s->lookup.low),
                                  rounded(values->dtype, s->lookup.high)};
    if (count == 0)
        return graph_fail(graph, "'%s' has no value", s->axis->name);
    if (!take_histogram(graph, values, lookup, &histogram))
        return false;
    const bool rises = histogram.rising == count - 1;
    if (histogram.numbers < count || !(rises || histogram.falling == count - 1))
        return graph_fail(graph,
                          "the coordinate '%s' is not monotonic, so its values cannot be looked up",
                          s->axis->name);
    if (!check_years(graph, values, s) ||
        !check_longitudes(
            graph, values,
            &(struct search){s->axis, {lookup.low, lookup.high, s->lookup.is_nearest}}))
        return false;
    if (s->lookup.is_nearest) {
        s->lookup = lookup;
        return find_nearest(graph, values, s, histogram.below, rises);
    }
    *s->item = (struct slice_item){.kind = SLICE_RANGE,
                                   .has_start = true,
                                   .has_stop = true,
                                   .start = rises ? histogram.below : histogram.above,
                                   .stop = count - (rises ? histogram.above : histogram.below),
                                   .step = 1};
    return s->item->start < s->item->stop || fail_empty(graph, values, s);
}

bool lookup_positions(struct graph *graph, const struct axis *axis, struct lookup lookup,
                      struct slice_item *item)
{
    if (lookup.low <= lookup.high)
        return graph->stager->evaluate_now(graph, search, &(struct search){axis, lookup, item});
    (void)graph_fail(graph, "the range of '%s' starts at %.15Lg, above its end at %.15Lg",
                     axis->name, lookup.low, lookup.high);
    error_hint(graph->error, "give the smaller value first, whichever way the coordinate runs");
    return false;
}
