/* bincount and histogram. */
#include <math.h>

#include "base/sizes.h"
#include "expr/axes/axes.h"
#include "expr/calls/apply.h"
#include "expr/calls/function.h"
#include "expr/cast.h"
#include "expr/groups/bands.h"
#include "expr/parse.h"
#include "expr/views.h"
#include "tensor/scalar.h"

/* The most bins that one fold of a histogram counts. */
static int64_t most_even_bins(struct graph *graph)
{
    enum { LEAST = 4096, MOST = 1 << 24 };
    return min64(max64(graph->stager->memory(graph) / 128, LEAST), MOST);
}

static struct node *count_evenly(struct graph *graph, struct fold fold, struct node *x)
{
    struct node *counts = apply_report(graph, fold, TNSR_I64, &x, 1);
    if (counts && counts->kind == NODE_FOLD) {
        counts->literal = counts->floats_alone = false;
        counts = graph_finish(graph, counts);
    }
    return view_flatten(graph, counts);
}

static struct node *sum_band(struct graph *graph, const void *context,
                             struct node *const operands[2], struct node *axes)
{
    (void)context;
    return FORMULA(graph, "sum(x, axes)", {"x", operands[0]}, {"axes", axes});
}

/* It is a sum by key, of the weights or of ones. Values outside the bins are left out. */
struct node *apply_tally(struct graph *graph, struct node *x, struct node *weights, int64_t bins)
{
    enum { SUM_AND_RESULT_BYTES = 16 };
    const tnsr_dtype dtype = weights ? TNSR_F64 : TNSR_I64;
    struct node *codes =
        axes_strip(graph, view_flatten(graph, cast_to_compute_type(graph, x, TNSR_I64)));
    if (!codes)
        return NULL;
    struct node *terms =
        weights ? graph_retype(graph, cast_to_compute_type(graph, weights, dtype), dtype)
                : view_broadcast(graph, graph_scalar(graph, dtype, 1), SHAPE_OF(codes));
    if (!terms)
        return NULL;
    if (bins == 0)
        return view_zeros(graph, dtype, &(struct shape){1});
    const struct keyed keyed = {{terms}, codes, .key_axes = 1, .count = bins};
    return axes_strip(graph,
                      keyed_fold(graph, keyed, 0, bins, SUM_AND_RESULT_BYTES, sum_band, NULL));
}

struct node *build_tally(struct graph *graph, struct call *call)
{
    struct node *weights = node_is_none(call->args[1]) ? NULL : view_flatten(graph, call->args[1]);
    return apply_tally(graph, call->args[0], weights, call->integers[2].dims[0]);
}

bool apply_read_extremes(struct graph *graph, struct node *x, const char *name, long double *low,
                         long double *high, struct stats_report *report)
{
    *report = (struct stats_report){0};
    x = cast_decode(graph, x);
    if (!x || !graph->stager->read(
                  graph,
                  apply_report(graph, (struct fold){.op = FOLD_STATS, .width = sizeof *report},
                               TNSR_U8, &x, 1),
                  report, name))
        return false;
    *low = report->finite.count > 0 ? scalar_get(x->stored_type, &report->min, 0) : 0;
    *high = report->finite.count > 0 ? scalar_get(x->stored_type, &report->max, 0) : -1;
    return true;
}

/* The length of the result depends on the largest value, so x is read once now, and again when it
 * is counted. */
struct node *build_bincount(struct graph *graph, struct call *call)
{
    struct node *x = call->args[0], *weights = node_is_none(call->args[1]) ? NULL : call->args[1];
    const int64_t least = call->integers[2].dims[0];
    long double low, high;
    if (x->rank != 1 || (!dtype_is_integer(x->dtype) && node_count(x) > 0))
        return graph_blame(graph, x, "bincount: it counts a vector of integers, not %s of shape %s",
                           dtype_name(x->dtype), SHAPE_TEXT(x));
    if (weights && !shape_equal(SHAPE_OF(weights), SHAPE_OF(x)))
        return graph_blame(graph, weights, "bincount: the weights have shape %s, but x has %s",
                           SHAPE_TEXT(weights), SHAPE_TEXT(x));
    if (least < 0)
        return graph_blame(graph, call->args[2], "bincount: minlength cannot be negative");
    struct node *kept = graph->stager->keep(graph, x, false);
    if (kept && kept->low < 0)
        kept = cast_provided(graph, kept, parse_unary(graph, "x >= 0", kept),
                             "bincount: a value is negative");
    if (!apply_read_extremes(graph, kept, "bincount", &low, &high, &(struct stats_report){0}))
        return NULL;
    struct node *counts =
        apply_tally(graph, kept, weights, max64(least, (int64_t)fminl(high + 1, INT64_MAX)));
    return weights && !weights->literal && dtype_is_float(weights->dtype) &&
                   weights->dtype != TNSR_F64
               ? graph_retype(graph, counts, TNSR_F32)
               : counts;
}

static struct node *count_between(struct graph *graph, struct node *x, struct node *edges)
{
    edges = cast_provided(graph, edges, parse_unary(graph, "all(x[1:] >= x[:-1])", edges),
                          "histogram: the edges must rise");
    struct node *bin = FORMULA(
        graph,
        "where(isfinite(x), searchsorted(edges[:-1], x, 'right') * (x <= edges[-1]) - 1, -1)",
        {"x", x}, {"edges", edges});
    return bin ? apply_tally(graph, bin, NULL, edges->dims[0] - 1) : NULL;
}

static bool read_range(struct graph *graph, struct call *call, struct fold *fold)
{
    struct node *range = call->args[2];
    double given[2] = {0, 1};
    long double low, high;
    if (node_is_none(range)) {
        call->args[0] = graph->stager->keep(graph, call->args[0], false);
        if (!apply_read_extremes(graph, call->args[0], NULL, &low, &high,
                                 &(struct stats_report){0}))
            return false;
        given[0] = (double)low;
        given[1] = low > high ? 1 : (double)high;
    } else if (range->rank != 1 || range->dims[0] != 2) {
        return graph_blame(graph, range, "histogram: range must be a pair, [low, high]");
    } else if (!graph->stager->read(graph, cast_to_compute_type(graph, range, TNSR_F64), given,
                                    NULL)) {
        return false;
    }
    if (!isfinite(given[0]) || !isfinite(given[1]) || given[0] > given[1])
        return graph_blame(graph, range,
                           "histogram: range must be finite and rise, unlike [%g, %g]", given[0],
                           given[1]);
    fold->low = given[0] - (given[0] == given[1] ? 0.5 : 0);
    fold->high = given[1] + (given[0] == given[1] ? 0.5 : 0);
    return true;
}

/* Equal bins that are few enough are counted by one fold. Otherwise each value is looked up among
 * the edges. */
struct node *build_histogram(struct graph *graph, struct call *call)
{
    struct node *bins = call->args[1];
    struct fold fold = {.op = FOLD_HISTOGRAM};
    if (bins->rank == 1 && bins->dims[0] > 1)
        return count_between(graph, call->args[0], bins);
    if (bins->kind != NODE_CONSTANT || bins->rank != 0 || !dtype_is_integer(bins->dtype) ||
        bins->low < 1 || bins->high > SHAPE_MAX_COUNT)
        return graph_blame(graph, bins,
                           "histogram: bins must be a count of at least 1, or a vector of edges");
    if (!read_range(graph, call, &fold))
        return NULL;
    struct node *x = cast_decode(graph, call->args[0]);
    if (x)
        fold.width = (int64_t)bins->low;
    if (x && fold.width <= most_even_bins(graph))
        return count_evenly(graph, fold, x);
    struct node *edges =
        FORMULA(graph, "linspace(low, high, bins + 1)", {"low", graph_float(graph, fold.low)},
                {"high", graph_float(graph, fold.high)}, {"bins", bins});
    return x && edges ? count_between(graph, x, edges) : NULL;
}
