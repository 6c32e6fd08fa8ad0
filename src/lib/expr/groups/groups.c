/* Calls a reduction on groups, and gives its result their axis, or spreads it over their elements.
 */
#include "expr/groups/groups.h"

#include <math.h>

#include "base/sizes.h"
#include "expr/indexing.h"
#include "expr/parse.h"
#include "expr/partial.h"
#include "expr/views.h"

/* The most that any function keeps for one result, with that result: a variance's moments. */
enum { STATE_BYTES = 40 };

static struct node *call_on_groups(struct graph *graph, const void *context,
                                   struct node *const operands[2], struct node *axes)
{
    const struct grouped_call *grouped = context;
    const int index = grouped->axis_index, keepdims = index + 1 + (operands[1] != NULL);
    struct call call = grouped->call;
    call.args[0] = operands[0];
    call.args[index] = axes;
    call.args[index + 1] = operands[1];
    call.args[keepdims] = graph_bool(graph, false);
    call.numbers[keepdims] = 0;
    if (!call.args[keepdims] || !graph_read_integers(graph, axes, "axis", &call.integers[index]))
        return NULL;
    return call_dispatch(graph, &call);
}

/* Without groups, the result has the dtype that one group of zeros would give. */
static struct node *reduce_nothing(struct graph *graph, const struct grouped_call *grouped)
{
    static const int64_t one = 1;
    struct keyed keyed = grouped->grouping.keyed;
    struct shape shape = node_shape(keyed.operands[0]), of_keys = {0};
    for (int i = 0; i < shape.rank; i++)
        if (keyed.key_axes >> i & 1)
            shape.dims[i] = of_keys.dims[of_keys.rank++] = 1;
    for (int i = 0; i < 2 && keyed.operands[i]; i++) {
        keyed.operands[i] =
            view_broadcast(graph, graph_scalar(graph, keyed.operands[i]->dtype, 1), &shape);
        if (!keyed.operands[i])
            return NULL;
    }
    keyed.codes = view_zeros(graph, TNSR_I64, &of_keys);
    keyed.count = 1;
    keyed.sizes = &one;
    if (!keyed.codes)
        return NULL;
    return grouped->call.function->groups == GROUPS_SORT
               ? keyed_reduce_sorted(graph, keyed, 0, 1, call_on_groups, grouped)
               : keyed_fold(graph, keyed, 0, 1, STATE_BYTES, call_on_groups, grouped);
}

/* It has one result at least, which is meaningless where there are no groups. */
static struct node *reduce_groups(struct graph *graph, const struct grouped_call *grouped,
                                  int64_t first, int64_t end)
{
    const struct keyed *keyed = &grouped->grouping.keyed;
    if (first == end)
        return reduce_nothing(graph, grouped);
    if (grouped->call.function->groups == GROUPS_SORT)
        return keyed_reduce_sorted(graph, *keyed, first, end, call_on_groups, grouped);
    return keyed_fold(graph, *keyed, first, end, STATE_BYTES, call_on_groups, grouped);
}

static int group_axis(const struct grouping *grouping, const struct node *result)
{
    return result->rank - 1 - keyed_axes_after(&grouping->keyed);
}

/* Takes the groups' results at codes, of which -1 stands for none. `what` names such a one. */
static struct node *take_or_miss(struct graph *graph, const struct grouped_call *grouped,
                                 struct node *results, struct node *codes, const char *what)
{
    const bool counts = grouped->call.function->groups == GROUPS_COUNT;
    if (!results || !codes)
        return NULL;
    if (!counts && !dtype_is_float(results->dtype) && !dtype_is_complex(results->dtype) &&
        !graph->all_f64) {
        (void)fail_data(graph->error, "%s: %s, which a result of %s has no NaN for", graph->caller,
                        what, dtype_name(results->dtype));
        error_hint(graph->error, "give --dtype f64, or in run-op -e compute on f64(x)");
        return NULL;
    }
    return FORMULA(graph,
                   "has = expand_dims(codes >= 0, arange(after) + codes.ndim)\n"
                   "where(has, take(results, maximum(codes, 0), -1 - after), missing)",
                   {"results", counts || !graph->all_f64
                                   ? results
                                   : parse_unary(graph, "_double(x)", results)},
                   {"codes", codes},
                   {"after", graph_integer(graph, keyed_axes_after(&grouped->grouping.keyed))},
                   {"missing", counts ? graph_integer(graph, 0) : graph_float(graph, NAN)});
}

struct node *groups_rows(struct graph *graph, const struct grouped_call *grouped, int64_t first,
                         int64_t end)
{
    const struct grouping *grouping = &grouped->grouping;
    const int64_t *keys = grouping->keys->data;
    int64_t first_group = first, end_group = end;
    if (grouping->period_count) {
        for (first_group = 0; first_group < grouping->keyed.count && keys[first_group] < first;)
            first_group++;
        for (end_group = first_group; end_group < grouping->keyed.count && keys[end_group] < end;)
            end_group++;
    }
    struct node *results = reduce_groups(graph, grouped, first_group, end_group);
    if (results && first == end)
        return view_range(graph, results, group_axis(grouping, results), 0, 0);
    if (!grouping->period_count || grouping->period_count == grouping->keyed.count)
        return results;

    int64_t *codes = graph_alloc(graph, end - first, sizeof *codes);
    for (int64_t row = first, group = first_group; codes && row < end; row++)
        codes[row - first] = group < end_group && keys[group] == row ? group++ - first_group : -1;
    return take_or_miss(graph, grouped, results,
                        graph_constant(graph, TNSR_I64, &(struct shape){1, {end - first}}, codes),
                        "a period is empty");
}

/* A view of the result with the axes of x, less the folded ones unless it `keeps` them. Quantiles
 * have axes of their own before those. */
static struct node *with_axes(struct graph *graph, const struct grouping *grouping,
                              struct node *result, bool keeps)
{
    const struct keyed *keyed = &grouping->keyed;
    const struct node *x = keyed->operands[0];
    struct axis *axes;
    result = axes_editable(graph, axes_strip(graph, result), &axes);
    for (int i = x->rank - 1, to = result ? result->rank : 0; result && i >= 0; i--) {
        if (!keeps && i == __builtin_ctz(keyed->key_axes)) {
            axes[--to] = grouping->axis;
        } else if (keeps || !((keyed->key_axes | keyed->other_axes) >> i & 1)) {
            axes[--to] = x->axes ? x->axes[i] : (struct axis){0};
            axes[to].chunk = 0;
            axes[to].letter = 0;
        }
    }
    return result;
}

/* Gives each element its group's result. */
static struct node *spread(struct graph *graph, const struct grouped_call *grouped)
{
    const struct grouping *grouping = &grouped->grouping;
    const struct keyed *keyed = &grouping->keyed;
    const struct node *x = keyed->operands[0];
    struct node *results = reduce_groups(graph, grouped, 0, keyed->count);
    if (!results)
        return NULL;
    const int axis = group_axis(grouping, results);
    struct node *taken = grouping->leaves_out
                             ? take_or_miss(graph, grouped, results, keyed->codes, "a key is NaN")
                             : index_take(graph, results, keyed->codes, axis);
    if (!taken)
        return NULL;
    /* A view puts the key axes back in their places, and repeats along the other folded ones. */
    const int front = taken->rank - (x->rank - __builtin_popcount(keyed->other_axes));
    if (front + x->rank > TNSR_MAX_RANK)
        return graph_fail(graph, "the rank is above the limit of %d", TNSR_MAX_RANK);
    struct coordinate at[TNSR_MAX_RANK];
    struct shape shape = shape_make(front, taken->dims);
    for (int i = 0; i < front; i++)
        at[i] = (struct coordinate){i, 0, 1};
    for (int i = 0, key = axis, plain = front; i < x->rank; i++) {
        shape.dims[shape.rank++] = x->dims[i];
        plain += plain == axis ? keyed->codes->rank : 0;
        if (!(keyed->other_axes >> i & 1))
            at[keyed->key_axes >> i & 1 ? key++ : plain++] = (struct coordinate){front + i, 0, 1};
    }
    return view_at(graph, taken, &shape, at);
}

/* A copy of the call that outlasts its caller's parameters. */
static struct grouped_call *keep_call(struct graph *graph, const struct call *call)
{
    struct grouped_call *grouped = graph_alloc(graph, 1, sizeof *grouped);
    struct function *function = graph_alloc(graph, 1, sizeof *function);
    struct signature *signature = graph_alloc(graph, 1, sizeof *signature);
    if (!grouped || !function || !signature)
        return NULL;
    *function = *call->function;
    signature_read(signature, function);
    grouped->call = *call;
    grouped->call.function = function;
    grouped->call.parameters = signature->parameters;
    while (strcmp(call->parameters[grouped->axis_index].name, "axis") != 0)
        grouped->axis_index++;
    return grouped;
}

struct node *groups_reduce(struct graph *graph, struct call *call)
{
    if (call->by && call->every)
        return graph_fail(graph, "%s: give by or every, not both", call->function->name);
    const bool is_average = call->function->build == build_average;
    if (is_average && node_is_none(call->args[2]))
        call->args[2] = graph_float(graph, 1);
    if (is_average && (!call->args[2] || !average_spread_weights(graph, call)))
        return NULL;
    struct grouped_call *grouped = keep_call(graph, call);
    if (!grouped)
        return NULL;
    struct grouping *grouping = &grouped->grouping;
    struct keyed *keyed = &grouping->keyed;
    const int index = grouped->axis_index;
    keyed->operands[0] = call->args[0];
    keyed->operands[1] = is_average ? call->args[2] : NULL;
    if (!node_is_none(call->args[index]) &&
        !call_axes(graph, call, index, call->args[0]->rank, &keyed->other_axes))
        return NULL;
    if (!(call->by ? grouping_by(graph, grouping, call->by)
                   : grouping_every(graph, grouping, call->every)))
        return NULL;
    if (call->numbers[index + 1 + is_average] != 0)
        return with_axes(graph, grouping, spread(graph, grouped), true);

    const int64_t rows = grouping->period_count ? grouping->period_count : keyed->count;
    struct node *result = with_axes(graph, grouping, groups_rows(graph, grouped, 0, rows), false);
    return partial_note_groups(graph, grouped, result,
                               keyed_fits(graph, keyed, STATE_BYTES) && rows == keyed->count);
}
