/* Calls a function: lines up its arguments, and picks the builder or the formula. */
#include "expr/calls/apply.h"

#include <math.h>

#include "base/sizes.h"
#include "base/text.h"
#include "expr/axes/calendar.h"
#include "expr/calls/hints.h"
#include "expr/cast.h"
#include "expr/groups/groups.h"
#include "expr/parse.h"
#include "expr/partial.h"
#include "expr/typing.h"
#include "expr/values.h"

/* The formula sees the parameters, dtype=, and four more names at most. */
static struct node *expand(struct graph *graph, const struct call *call, const char *formula,
                           const struct binding *extra, int extra_count)
{
    struct binding bindings[MAX_PARAMETERS + 5];
    int count = 0;
    if (call->function->casts != CASTS_NOTHING)
        bindings[count++] =
            (struct binding){"dtype", call->dtype ? call->dtype : graph_none(graph)};
    for (int i = 0; i < call->count; i++)
        bindings[count++] = (struct binding){call->parameters[i].name, call->args[i]};
    COPY_ITEMS(bindings + count, extra, extra_count);
    return parse_definition(graph, formula, bindings, count + extra_count);
}

struct node *call_formula(struct graph *graph, const struct call *call, const char *formula)
{
    return expand(graph, call, formula, NULL, 0);
}

int call_axis(struct graph *graph, const struct call *call, int index, int rank)
{
    const int axis = graph_axis(graph, call->integers[index].dims[0], rank);
    graph->culprit = axis < 0 ? call->args[index] : NULL;
    return axis;
}

bool call_axes(struct graph *graph, const struct call *call, int index, int rank, uint32_t *axes)
{
    const struct shape *list = &call->integers[index];
    *axes = node_is_none(call->args[index]) ? (uint32_t)((UINT64_C(1) << rank) - 1) : 0;
    for (int i = 0; i < list->rank; i++) {
        const int found = graph_axis(graph, list->dims[i], rank);
        if (found < 0) {
            graph->culprit = call->args[index];
            return false;
        }
        if (*axes >> found & 1)
            return graph_blame(graph, call->args[index], "axis %d is named twice", found);
        *axes |= 1U << found;
    }
    return true;
}

bool call_axis_list(struct graph *graph, struct call *call, int index, int rank)
{
    struct shape *list = &call->integers[index];
    if (!call_axes(graph, call, index, rank, &(uint32_t){0}))
        return false;
    for (int i = 0; i < list->rank; i++)
        list->dims[i] += list->dims[i] < 0 ? rank : 0;
    return true;
}

static struct node *expand_complex(struct graph *graph, const struct call *call)
{
    struct node *x = call->args[0],
                *y = call->args[call->count > 1 && call->parameters[1].type == PARAMETER_TENSOR &&
                                !call->parameters[1].fallback];
    struct binding parts[] = {{"a", parse_unary(graph, "real(x)", x)},
                              {"b", parse_unary(graph, "imag(x)", x)},
                              {"c", parse_unary(graph, "real(x)", y)},
                              {"d", parse_unary(graph, "imag(x)", y)}};
    return expand(graph, call, call->function->on_complex, parts, COUNT_OF(parts));
}

struct node *build_definition(struct graph *graph, struct call *call)
{
    return call_formula(graph, call, call->function->definition);
}

struct node *build_definition_as_x(struct graph *graph, struct call *call)
{
    const struct node *x = call->args[0];
    struct node *result = build_definition(graph, call);
    return x->literal ? result : graph_retype(graph, result, x->dtype);
}

struct node *build_definition_in_floats(struct graph *graph, struct call *call)
{
    struct node *x = call->args[0];
    const tnsr_dtype dtype = typing_promote_to_float(x, x);
    x = cast_to_compute_type(graph, x, typing_float_type(graph, dtype, x, x));
    if (x && x->dtype != dtype)
        x = x->literal ? parse_unary(graph, "x * 1.0", x) : graph_retype(graph, x, dtype);
    call->args[0] = x;
    return x && node_count(x) > 0 ? build_definition_as_x(graph, call) : x;
}

struct node *call_dispatch(struct graph *graph, struct call *call)
{
    const struct function *f = call->function;
    bool any_complex = false;
    if (f->cases) {
        struct node *result = call_formula(graph, call, f->cases);
        if (!result || !node_is_none(result))
            return result;
    }
    for (int i = 0; i < call->count; i++)
        any_complex |= dtype_is_complex(call->args[i]->dtype);
    if (any_complex && f->on_complex)
        return expand_complex(graph, call);
    if (any_complex && f->build && !f->passes_complex)
        return graph_fail(graph, "%s does not take complex numbers", graph->caller);
    if (f->on_integers && dtype_is_integer(call->args[0]->dtype))
        return call_formula(graph, call, f->on_integers);
    if (f->on_empty && node_count(call->args[0]) == 0)
        return call_formula(graph, call, f->on_empty);
    struct node *result = (f->build ? f->build : build_definition)(graph, call);
    graph->culprit = result ? NULL : graph->culprit;
    return result;
}

/* A join measures what its parts do, if that is one thing. Different variables have only their
 * units in common. */
static const struct quantity *quantity_of(struct graph *graph, const struct node *x)
{
    if (x->kind != NODE_LIST)
        return x->quantity;
    const struct quantity *first = x->item_count ? x->items[0]->quantity : NULL;
    bool is_one_variable = true;
    for (int i = 1; first && i < x->item_count; i++) {
        const struct quantity *own = x->items[i]->quantity;
        if (!own || strcmp(own->units ? own->units : "", first->units ? first->units : "") != 0)
            return NULL;
        is_one_variable &= strcmp(own->name, first->name) == 0;
    }
    if (is_one_variable)
        return first;
    struct quantity *common = arena_copy(graph->arena, first, 1, sizeof *first);
    if (common)
        common->stored = NULL;
    return common;
}

/* What the result measures. where(mask, x, nan) only leaves some of x out. */
static const struct quantity *quantity_after(struct graph *graph, const struct call *call)
{
    const struct function *f = call->function;
    for (int i = 1; f->build == build_where && i <= 2; i++) {
        const struct node *other = call->args[3 - i];
        if (other->kind == NODE_CONSTANT && other->rank == 0 && other->stored_type == TNSR_F64 &&
            isnan(*(const double *)other->data))
            return call->args[i]->quantity;
    }
    const struct quantity *quantity = f->keeps_units ? quantity_of(graph, call->args[0]) : NULL;
    return quantity && f->is_spread && units_are_of_time(quantity->units) ? NULL : quantity;
}

static bool is_argument(const struct call *call, const struct node *node)
{
    for (int i = 0; i < call->count; i++) {
        if (node == call->args[i])
            return true;
        for (int k = 0; k < call->args[i]->item_count; k++)
            if (node == call->args[i]->items[k])
                return true;
    }
    return false;
}

static struct node *call_function(struct graph *graph, struct call *call)
{
    const struct function *f = call->function;
    struct node *given[MAX_PARAMETERS] = {0};
    COPY_ITEMS(given, call->args, call->count);
    if (f->align && graph->formula_depth == 0 && !f->align(graph, call))
        return NULL;
    const struct quantity *quantity = quantity_after(graph, call);
    graph->formula_depth += !f->aligns_within;
    const bool has_groups = call->by || call->every;
    struct node *result = (has_groups ? groups_reduce : call_dispatch)(graph, call);
    graph->formula_depth -= !f->aligns_within;
    /* A message points at what was written, and not at its aligned form. */
    for (int i = 0; i < call->count; i++)
        graph->culprit = graph->culprit == call->args[i] ? given[i] : graph->culprit;
    if (result && !is_argument(call, result))
        result->quantity = quantity;
    return has_groups ? result : partial_note(graph, call, result);
}

static struct node *cast_for_call(struct graph *graph, const struct call *call, struct node *node)
{
    const tnsr_dtype dtype = call->dtype->named_dtype;
    if (node && call->function->casts == CASTS_SAME_KIND && dtype_is_integer(dtype) &&
        !dtype_is_integer(node->dtype))
        return graph_fail(graph, "%s cannot compute floats in %s; cast its result with astype",
                          call->function->name, dtype_name(dtype));
    return cast_as_written(graph, node, dtype);
}

static bool cast_operands(struct graph *graph, struct call *call)
{
    for (int i = 0; i < call->count; i++) {
        struct node **arg = &call->args[i];
        if (call->parameters[i].type == PARAMETER_TENSOR && !node_is_none(*arg))
            *arg = cast_for_call(graph, call, *arg);
        if (call->parameters[i].type == PARAMETER_TENSORS) {
            *arg = graph_items(graph, (*arg)->item_count, (*arg)->items);
            for (int k = 0; *arg && k < (*arg)->item_count; k++) {
                (*arg)->items[k] = cast_for_call(graph, call, (*arg)->items[k]);
                if (!(*arg)->items[k])
                    return false;
            }
        }
        if (!*arg)
            return false;
    }
    return true;
}

static struct node *bind_and_call(struct graph *graph, const struct callee *callee,
                                  const struct argument *arguments, int count)
{
    const struct function *function = &callee->function;
    struct signature signature;
    signature_read(&signature, function);
    struct call call = {function, signature.parameters, signature.count};
    if (!call_bind(graph, &call, arguments, count, callee->has_prefix))
        return NULL;
    if (callee->is_cast)
        return cast_as_written(graph, call.args[0], callee->dtype);
    if (call.dtype && function->casts != CASTS_RESULT && !cast_operands(graph, &call))
        return NULL;
    struct node *result = call_function(graph, &call);
    return call.dtype ? cast_for_call(graph, &call, result) : result;
}

bool apply_find(struct graph *graph, const char *prefix, const char *name, struct callee *callee)
{
    const struct function *function = function_find(prefix, name);
    const bool is_method = prefix && strcmp(prefix, METHOD_PREFIX) == 0;
    *callee = (struct callee){{name, "x"}, prefix && !is_method};
    if (function)
        callee->function = *function;
    else /* x.float() is PyTorch's, and gives f32. */
        callee->is_cast = (is_method ? dtype_find : value_find_dtype)(name, &callee->dtype);
    /* The helpers of formulas are not for users. */
    if ((function || callee->is_cast) &&
        (*name != '_' || graph->caller || graph->formula_depth > 0))
        return true;
    fail_unknown_function(graph->error, prefix, name);
    return false;
}

bool apply_find_typed(struct graph *graph, const char *name, struct callee *callee)
{
    const char *prefix = function_take_prefix(&name);
    return apply_find(graph, prefix, name, callee);
}

struct node *apply_call(struct graph *graph, const struct callee *callee,
                        const struct argument *arguments, int count)
{
    const char *outer = graph->caller;
    graph->caller = outer ? outer : callee->function.name;
    struct node *result = bind_and_call(graph, callee, arguments, count);
    graph->caller = outer;
    return result;
}

struct node *apply_function(struct graph *graph, const char *name, const struct argument *arguments,
                            int count)
{
    const struct function *function = function_find(NULL, name);
    if (!function)
        return graph_fail(graph, "unknown function '%s'", name);
    return apply_call(graph, &(struct callee){*function}, arguments, count);
}

struct node *apply_operator(struct graph *graph, const char *name, struct node *x, struct node *y)
{
    const struct argument arguments[] = {{NULL, x}, {NULL, y}};
    const struct function *function = function_find(NULL, name);
    if (!function)
        return graph_fail(graph, "unknown function '%s'", name);
    return apply_call(graph, &(struct callee){*function}, arguments,
                      strchr(function->parameters, ',') ? 2 : 1);
}
