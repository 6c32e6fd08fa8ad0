/* The formulas for a reduction's state over some rows, and for merging such states. */
#include "expr/partial.h"

#include "base/sizes.h"
#include "expr/cast.h"
#include "expr/groups/groups.h"
#include "expr/views.h"

enum { MOST_STATES = 4 };

/* `wide` is x in 64 bits, `total` the same unless it is an integer, `count` the elements that make
 * one result, and `pivot` one of them. `keep` is keepdims, which folds by key do without. */
struct partial_recipe {
    const char *name, *state, *merge;
    const char *state_of_groups; /* where it is another */
};

#define SAME(name, operand) \
    {name, "{'s': " name "(" operand ", axis, keep)}", name "(s, axis, keepdims)"}

/* A spread has n elements, whose mean is p + m and whose variance is v. The mean is a sum of two,
 * as rounding it would swamp a small spread about a large mean. */
#define SPREAD                                                                                \
    "d = wide - pivot; {'v': var(d, axis, true), 'm': mean(d, axis, true), 'p': pivot, 'n': " \
    "count}"
#define NAN_SPREAD                                                                           \
    "n = f64(sum(x == x, axis, true)); k = maximum(n, 1); p = nansum(wide, axis, true) / k;" \
    "d = where(x == x, wide - p, 0); m = sum(d, axis, true) / k;"                            \
    "{'v': maximum(sum(d * d, axis, true) / k - m * m, 0), 'm': m, 'p': p, 'n': n}"
/* A group may have no element in these rows. */
#define SPREAD_OF_GROUPS(counted, sum, var)                         \
    "n = f64(sum(" counted ", axis)); p = " sum "(wide, axis) / n;" \
    "{'v': where(n > 0, " var "(wide, axis), 0), 'm': n * 0, 'p': where(n > 0, p, 0), 'n': n}"
#define GROUPS SPREAD_OF_GROUPS("(x == x) | (x != x)", "sum", "var")
#define NAN_GROUPS SPREAD_OF_GROUPS("x == x", "nansum", "nanvar")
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
    {"nansum", "{'s': nansum(total, axis, keep)}", "sum(s, axis, keepdims)"},
    {"mean", "{'s': sum(wide, axis, keep)}", "sum(s, axis, keepdims) / count"},
    {"nanmean", "{'s': nansum(wide, axis, keep), 'n': sum(x == x, axis, keep)}",
     "sum(s, axis, keepdims) / sum(n, axis, keepdims)"},
    {"var", SPREAD, POOLED "squares / maximum(free, 0)", GROUPS},
    {"std", SPREAD, POOLED "sqrt(squares / maximum(free, 0))", GROUPS},
    {"nanvar", NAN_SPREAD, POOLED "where(free > 0, squares / free, nan)", NAN_GROUPS},
    {"nanstd", NAN_SPREAD, POOLED "where(free > 0, sqrt(squares / free), nan)", NAN_GROUPS},
};

static const struct partial_recipe *find_recipe(const struct function *function)
{
    for (int i = 0; i < COUNT_OF(recipes); i++)
        if (strcmp(recipes[i].name, function->name) == 0)
            return &recipes[i];
    return NULL;
}

static struct node *remember(struct graph *graph, struct node *result, struct reduction reduction)
{
    struct reduction *kept = graph_alloc(graph, 1, sizeof *kept);
    if (!kept)
        return NULL;
    *kept = reduction;
    result->reduction = kept;
    return result;
}

struct node *partial_note(struct graph *graph, const struct call *call, struct node *result)
{
    const struct partial_recipe *recipe = find_recipe(call->function);
    struct node *x = call->args[0];
    uint32_t axes;
    if (!result || !recipe || result == x || node_count(x) == 0 || call->args[1]->keys ||
        !call_axes(graph, call, 1, x->rank, &axes) || !(axes & 1))
        return result;
    return remember(graph, result,
                    (struct reduction){result, recipe, x, call->args[1], call->args[2],
                                       call->args[call->count - 1], axes});
}

/* Periods go by rows, as each shard then has a few of them, and not a state for all. */
struct node *partial_note_groups(struct graph *graph, const struct grouped_call *grouped,
                                 struct node *result, bool is_small)
{
    const struct call *call = &grouped->call;
    const struct keyed *keyed = &grouped->grouping.keyed;
    const uint32_t axes = keyed->key_axes | keyed->other_axes;
    if (!result || node_count(call->args[0]) == 0 || !(axes & 1))
        return result;
    const bool has_groups_first = keyed_axes_after(keyed) == result->rank - 1;
    const struct partial_recipe *recipe =
        is_small && !(keyed->rises && keyed->key_axes == 1) ? find_recipe(call->function) : NULL;
    if (!recipe && !has_groups_first)
        return result;
    return remember(graph, result,
                    (struct reduction){result, recipe, call->args[0], graph_integer(graph, 0),
                                       graph_bool(graph, false), call->args[call->count - 1], axes,
                                       grouped});
}

static struct node *count_of(struct graph *graph, const struct node *x, uint32_t axes)
{
    double count = 1;
    for (int i = 0; i < x->rank; i++)
        count *= axes >> i & 1 ? (double)x->dims[i] : 1;
    return graph_scalar(graph, TNSR_F64, count);
}

/* The axes by which a fold of those rows goes into all of the groups. */
static struct node *keyed_axes_of_rows(struct graph *graph, const struct reduction *r,
                                       struct node *rows, int64_t first, int64_t end)
{
    struct keyed keyed = r->grouped->grouping.keyed;
    keyed.operands[0] = rows;
    if (keyed.key_axes & 1)
        keyed.codes = view_range(graph, keyed.codes, 0, first, end);
    return keyed.codes ? keyed_axes(graph, &keyed, 0, keyed.count) : NULL;
}

static bool state_of_rows(struct graph *graph, const struct reduction *r, int64_t first,
                          int64_t end, struct bindings *state)
{
    const char *outer = graph->caller;
    graph->caller = r->grouped->call.function->name;
    graph->formula_depth++;
    struct node *rows = groups_rows(graph, r->grouped, first, end);
    graph->formula_depth--;
    graph->caller = outer;
    *state = (struct bindings){graph_alloc(graph, 1, sizeof *state->items), 1};
    if (!rows || !state->items)
        return false;
    *state->items = (struct binding){"s", cast_to_dtype(graph, rows, r->result->stored_type)};
    return state->items->node != NULL;
}

bool partial_state(struct graph *graph, const struct reduction *r, int64_t first, int64_t end,
                   struct bindings *state)
{
    if (partial_goes_by_rows(r))
        return state_of_rows(graph, r, first, end, state);
    struct node *x = view_range(graph, r->x, 0, first, end),
                *wide = parse_unary(graph, dtype_is_complex(r->x->dtype) ? "c128(x)" : "f64(x)", x),
                *pivot = wide;
    for (int i = 0; i < r->x->rank; i++)
        pivot = r->axes >> i & 1 ? view_range(graph, pivot, i, 0, 1) : pivot;
    if (!pivot)
        return false;
    struct shape shape = node_shape(pivot);
    if (r->grouped) {
        shape = (struct shape){r->result->rank + 1, {1}};
        COPY_ITEMS(shape.dims + 1, r->result->dims, r->result->rank);
    }
    const char *formula =
        r->grouped && r->recipe->state_of_groups ? r->recipe->state_of_groups : r->recipe->state;
    /* An f64 has digits to spare for the mean of narrower values, so their first row is read once.
     */
    const struct binding operands[] = {
        {"x", x},
        {"wide", wide},
        {"total", dtype_is_integer(x->dtype) ? x : wide},
        {"pivot", dtype_size(x->stored_type) < 8 ? graph_scalar(graph, TNSR_F64, 0) : pivot},
        {"count", count_of(graph, x, r->axes)},
        {"keep", graph_bool(graph, !r->grouped)},
        {"axis", r->grouped ? keyed_axes_of_rows(graph, r, x, first, end) : r->axis}};
    for (int i = 0; i < COUNT_OF(operands); i++)
        if (!operands[i].node)
            return false;
    if (!parse_results(graph, formula, operands, COUNT_OF(operands), state))
        return false;
    for (struct binding *item = state->items; item < state->items + state->count; item++) {
        item->node =
            view_broadcast(graph, graph_retype(graph, item->node, item->node->stored_type), &shape);
        if (!item->node)
            return false;
    }
    return true;
}

/* The elements that make one result, which differ from group to group. */
static struct node *count_for_merge(struct graph *graph, const struct reduction *r)
{
    if (!r->grouped)
        return count_of(graph, r->x, r->axes);
    const struct keyed *keyed = &r->grouped->grouping.keyed;
    struct shape shape = {1 + keyed_axes_after(keyed), {keyed->count}};
    for (int i = 1; i < shape.rank; i++)
        shape.dims[i] = 1;
    const struct node *axes = keyed_axes(graph, keyed, 0, keyed->count);
    return axes ? graph_constant(graph, TNSR_F64, &shape, axes->keys->sizes) : NULL;
}

struct node *partial_merge(struct graph *graph, const struct reduction *r, struct bindings states)
{
    enum { OTHERS = 4 };
    if (partial_goes_by_rows(r))
        return states.items->node;
    struct binding operands[OTHERS + MOST_STATES] = {{"axis", r->axis},
                                                     {"keepdims", r->keepdims},
                                                     {"ddof", r->ddof},
                                                     {"count", count_for_merge(graph, r)}};
    COPY_ITEMS(operands + OTHERS, states.items, states.count);
    return parse_formula(graph, r->recipe->merge, operands, OTHERS + states.count);
}
