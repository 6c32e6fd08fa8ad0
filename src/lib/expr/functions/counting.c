/* bincount and histogram. */
#include <inttypes.h>
#include <math.h>

#include "base/sizes.h"
#include "expr/calls/apply.h"
#include "expr/calls/function.h"
#include "expr/cast.h"
#include "expr/indexing.h"
#include "expr/parse.h"
#include "tensor/scalar.h"

enum { LEAST_BAND = 4096, WIDEST_BAND = 1 << 24, FEW_BANDS = 4, MOST_BANDS = 1 << 16 };

/* The most bins that a tile counts at once. */
static int64_t band_width(struct graph *graph)
{
    return min64(max64(graph->stager->memory(graph) / 128, LEAST_BAND), WIDEST_BAND);
}

static struct node *counted(struct graph *graph, struct fold fold, struct node *const *args,
                            int count)
{
    struct node *counts = apply_report(graph, fold, count > 1 ? TNSR_F64 : TNSR_I64, args, count);
    if (counts && counts->kind == NODE_FOLD) {
        counts->literal = counts->floats_alone = false;
        counts = graph_finish(graph, counts);
    }
    return view_flatten(graph, counts);
}

/* With many bands, the values are sorted first, and each band reads only its own, from starts[i]
 * on. */
static bool sort_for_bands(struct graph *graph, struct node **args, int64_t width, int64_t bands,
                           int64_t *starts)
{
    if (args[1]) {
        struct node *order =
            graph->stager->keep(graph, parse_unary(graph, "argsort(x)", args[0]), false);
        args[0] = index_take(graph, args[0], order, 0);
        args[1] = graph->stager->keep(graph, index_take(graph, args[1], order, 0), true);
        if (!args[1])
            return false;
    }
    args[0] = graph->stager->keep(graph, args[1] ? args[0] : parse_unary(graph, "sort(x)", args[0]),
                                  args[1]);
    struct node *found =
        FORMULA(graph, "searchsorted(x, arange(bands + 1) * width)", {"x", args[0]},
                {"bands", graph_integer(graph, bands)}, {"width", graph_integer(graph, width)});
    return graph->stager->read(graph, cast_to_compute_type(graph, found, TNSR_I64), starts, NULL);
}

/* Values outside the bins are left out. */
struct node *apply_tally(struct graph *graph, struct node *x, struct node *weights, int64_t bins)
{
    const int64_t width = band_width(graph), bands = ceil_div(bins, width);
    struct node *args[] = {view_flatten(graph, cast_to_compute_type(graph, x, TNSR_I64)),
                           cast_to_compute_type(graph, weights, TNSR_F64)};
    if (!args[0] || (weights && !args[1]))
        return NULL;
    if (bands > MOST_BANDS)
        return graph_fail(graph,
                          "%" PRId64 " bins are more than the limit of %" PRId64 " for this --mem",
                          bins, width * MOST_BANDS);
    if (bins == 0)
        return view_zeros(graph, weights ? TNSR_F64 : TNSR_I64, &(struct shape){1});
    struct node **parts = graph_alloc(graph, bands, sizeof(struct node *));
    int64_t *starts = graph_alloc(graph, bands + 1, sizeof *starts);
    if (!parts || !starts ||
        (bands > FEW_BANDS && !sort_for_bands(graph, args, width, bands, starts)))
        return NULL;
    for (int64_t band = 0; band < bands; band++) {
        struct node *own[] = {args[0], args[1]};
        for (int i = 0; bands > FEW_BANDS && i < 2 && own[i]; i++)
            own[i] = view_range(graph, own[i], 0, starts[band], starts[band + 1]);
        parts[band] = counted(graph,
                              (struct fold){.op = FOLD_TALLY,
                                            .first = band * width,
                                            .width = min64(width, bins - band * width)},
                              own, weights ? 2 : 1);
    }
    return bands == 1 ? parts[0] : view_concat(graph, (int)bands, parts, 0);
}

struct node *build_tally(struct graph *graph, struct call *call)
{
    struct node *weights = node_is_none(call->args[1]) ? NULL : view_flatten(graph, call->args[1]);
    return apply_tally(graph, call->args[0], weights, call->integers[2].dims[0]);
}

/* The least and the greatest of the finite values; 0 and -1 where there are none. */
static bool read_extremes(struct graph *graph, struct node *x, const char *name, long double *low,
                          long double *high)
{
    struct stats_report report = {0};
    x = cast_decode(graph, x);
    if (!x || !graph->stager->read(
                  graph,
                  apply_report(graph, (struct fold){.op = FOLD_STATS, .width = sizeof report},
                               TNSR_U8, &x, 1),
                  &report, name))
        return false;
    *low = report.finite.count > 0 ? scalar_get(x->stored_type, &report.min, 0) : 0;
    *high = report.finite.count > 0 ? scalar_get(x->stored_type, &report.max, 0) : -1;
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
    if (!read_extremes(graph, kept, "bincount", &low, &high))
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
        if (!read_extremes(graph, call->args[0], NULL, &low, &high))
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
    if (x && fold.width <= band_width(graph))
        return counted(graph, fold, &x, 1);
    struct node *edges =
        FORMULA(graph, "linspace(low, high, bins + 1)", {"low", graph_float(graph, fold.low)},
                {"high", graph_float(graph, fold.high)}, {"bins", bins});
    return x && edges ? count_between(graph, x, edges) : NULL;
}
