/* The formulas for a reduction's state over some rows, and for merging such states. */
#include "expr/partial.h"

#include "base/sizes.h"
#include "expr/cast.h"
#include "expr/views.h"

enum { MOST_STATES = 4 };

/* `wide` is x in 64 bits, `total` the same unless it is an integer, `count` the elements that make
 * one result, and `pivot` one of them. */
struct partial_recipe {
    const char *name, *state, *merge;
};

#define SAME(name, operand) \
    {name, "{'s': " name "(" operand ", axis, true)}", name "(s, axis, keepdims)"}

/* A spread has n elements, whose mean is p + m and whose variance is v. The mean is a sum of two,
 * as rounding it would swamp a small spread about a large mean. */
#define SPREAD                                                                                \
    "d = wide - pivot; {'v': var(d, axis, true), 'm': mean(d, axis, true), 'p': pivot, 'n': " \
    "count}"
#define NAN_SPREAD                                                                           \
    "n = f64(sum(x == x, axis, true)); k = maximum(n, 1); p = nansum(wide, axis, true) / k;" \
    "d = where(x == x, wide - p, 0); m = sum(d, axis, true) / k;"                            \
    "{'v': maximum(sum(d * d, axis, true) / k - m * m, 0), 'm': m, 'p': p, 'n': n}"
#define POOLED                                                                                 \
    "share = n / sum(n, axis, true); u = where(n > 0, p - sum(share * p, axis, true) + m, 0);" \
    "u = u - sum(share * u, axis, true); squares = sum(n * (v + u * u), axis, keepdims);"      \
    "free = sum(n, axis, keepdims) - ddof;"

static const struct partial_recipe recipes[] = {
    SAME("min", "x"),
    SAME("max", "x"),
    SAME("nanmin", "x"),
    SAME("nanmax", "x"),
    SAME("sum", "total"),
    {"nansum", "{'s': nansum(total, axis, true)}", "sum(s, axis, keepdims)"},
    {"mean", "{'s': sum(wide, axis, true)}", "sum(s, axis, keepdims) / count"},
    {"nanmean", "{'s': nansum(wide, axis, true), 'n': sum(x == x, axis, true)}",
     "sum(s, axis, keepdims) / sum(n, axis, keepdims)"},
    {"var", SPREAD, POOLED "squares / maximum(free, 0)"},
    {"std", SPREAD, POOLED "sqrt(squares / maximum(free, 0))"},
    {"nanvar", NAN_SPREAD, POOLED "where(free > 0, squares / free, nan)"},
    {"nanstd", NAN_SPREAD, POOLED "where(free > 0, sqrt(squares / free), nan)"},
};

struct node *partial_note(struct graph *graph, const struct call *call, struct node *result)
{
    const struct partial_recipe *recipe = recipes;
    struct node *x = call->args[0];
    uint32_t axes;
    while (recipe < recipes + COUNT_OF(recipes) && strcmp(recipe->name, call->function->name) != 0)
        recipe++;
    if (!result || recipe == recipes + COUNT_OF(recipes) || result == x || node_count(x) == 0 ||
        !call_axes(graph, call, 1, x->rank, &axes) || !(axes & 1))
        return result;
    const struct reduction own = {
        result, recipe, x, call->args[1], call->args[2], call->args[call->count - 1], axes};
    struct reduction *kept = graph_alloc(graph, 1, sizeof own);
    if (!kept)
        return NULL;
    *kept = own;
    result->reduction = kept;
    return result;
}

static struct node *count_of(struct graph *graph, const struct node *x, uint32_t axes)
{
    double count = 1;
    for (int i = 0; i < x->rank; i++)
        count *= axes >> i & 1 ? (double)x->dims[i] : 1;
    return graph_scalar(graph, TNSR_F64, count);
}

bool partial_state(struct graph *graph, const struct reduction *r, int64_t first, int64_t end,
                   struct bindings *state)
{
    struct node *x = view_range(graph, r->x, 0, first, end),
                *wide = parse_unary(graph, dtype_is_complex(r->x->dtype) ? "c128(x)" : "f64(x)", x),
                *pivot = wide;
    for (int i = 0; i < r->x->rank; i++)
        pivot = r->axes >> i & 1 ? view_range(graph, pivot, i, 0, 1) : pivot;
    if (!pivot)
        return false;
    const struct shape shape = node_shape(pivot);
    /* An f64 has digits to spare for the mean of narrower values, so their first row is read once.
     */
    const struct binding operands[] = {
        {"x", x},
        {"wide", wide},
        {"total", dtype_is_integer(x->dtype) ? x : wide},
        {"pivot", dtype_size(x->stored_type) < 8 ? graph_scalar(graph, TNSR_F64, 0) : pivot},
        {"count", count_of(graph, x, r->axes)},
        {"axis", r->axis}};
    if (!parse_results(graph, r->recipe->state, operands, COUNT_OF(operands), state))
        return false;
    for (struct binding *item = state->items; item < state->items + state->count; item++) {
        item->node =
            view_broadcast(graph, graph_retype(graph, item->node, item->node->stored_type), &shape);
        if (!item->node)
            return false;
    }
    return true;
}

struct node *partial_merge(struct graph *graph, const struct reduction *r, struct bindings states)
{
    enum { OTHERS = 4 };
    struct binding operands[OTHERS + MOST_STATES] = {{"axis", r->axis},
                                                     {"keepdims", r->keepdims},
                                                     {"ddof", r->ddof},
                                                     {"count", count_of(graph, r->x, r->axes)}};
    COPY_ITEMS(operands + OTHERS, states.items, states.count);
    return parse_formula(graph, r->recipe->merge, operands, OTHERS + states.count);
}
