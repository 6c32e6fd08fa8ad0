#include "expr/lookup.h"

#include <math.h>

#include "base/sizes.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "tensor/scalar.h"

struct search {
    const struct axis *axis;
    struct lookup lookup;
    struct slice_item *item;
};

/* How many values, or pairs of neighbours, are so. */
struct census {
    int64_t numbers, rising, falling, below, above;
};

/* So 0.1 finds the f32 that prints as 0.1. */
static long double rounded(tnsr_dtype dtype, long double bound)
{
    return dtype_is_float(dtype) && fabsl(bound) <= dtype_table[dtype].max
               ? scalar_round(dtype, bound)
               : bound;
}

static bool take_census(struct graph *graph, struct node *values, struct lookup lookup,
                        struct census *census)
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
    return graph->stager->read(graph, cast_to_lane(graph, counts, TNSR_I64), census, NULL);
}

static bool read_value(struct graph *graph, struct node *values, int64_t position,
                       long double *value)
{
    uint64_t data;
    if (!graph->stager->read(graph, view_range(graph, values, 0, position, position + 1), &data,
                             NULL))
        return false;
    *value = scalar_get(values->held, &data, 0);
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

static bool search(struct graph *graph, void *context)
{
    struct search *s = context;
    struct node *values =
        graph->stager->keep(graph, graph->stager->coordinate(graph, s->axis), true);
    struct census census;
    if (!values)
        return false;
    const int64_t count = values->dims[0];
    const struct lookup lookup = {rounded(values->dtype, s->lookup.low),
                                  rounded(values->dtype, s->lookup.high)};
    if (count == 0)
        return graph_fail(graph, "'%s' has no value", s->axis->name);
    if (!take_census(graph, values, lookup, &census))
        return false;
    const bool rises = census.rising == count - 1;
    if (census.numbers < count || !(rises || census.falling == count - 1))
        return graph_fail(graph,
                          "the coordinate '%s' is not monotonic, so its values cannot be looked up",
                          s->axis->name);
    if (s->lookup.is_nearest) {
        s->lookup = lookup;
        return find_nearest(graph, values, s, census.below, rises);
    }
    *s->item = (struct slice_item){.kind = SLICE_RANGE,
                                   .has_start = true,
                                   .has_stop = true,
                                   .start = rises ? census.below : census.above,
                                   .stop = count - (rises ? census.above : census.below),
                                   .step = 1};
    return s->item->start < s->item->stop || fail_empty(graph, values, s);
}

bool lookup_positions(struct graph *graph, const struct axis *axis, struct lookup lookup,
                      struct slice_item *item)
{
    if (lookup.low <= lookup.high)
        return graph->stager->consult(graph, search, &(struct search){axis, lookup, item});
    (void)graph_fail(graph, "the range of '%s' starts at %.15Lg, above its end at %.15Lg",
                     axis->name, lookup.low, lookup.high);
    error_hint(graph->error, "give the smaller value first, whichever way the coordinate runs");
    return false;
}
