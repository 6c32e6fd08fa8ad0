/* Binds arguments to a function's parameters, and picks the builder or the definition. */
#include "expr/apply.h"

#include "base/sizes.h"
#include "base/text.h"
#include "expr/axes/axes.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "expr/partial.h"
#include "expr/typing.h"
#include "expr/views.h"
#include "tensor/scalar.h"

static int find_parameter(struct graph *graph, const struct call *call, const char *keyword)
{
    struct nearest nearest = {.word = keyword};
    for (int i = 0; i < call->count; i++) {
        if (strcmp(call->function->parameters[i].name, keyword) == 0)
            return i;
        nearest_offer(&nearest, call->function->parameters[i].name);
    }
    (void)graph_fail(graph, "%s has no parameter '%s'", function_signature(call->function).text,
                     keyword);
    nearest_hint(&nearest, graph->error);
    return -1;
}

/* As in NumPy, a tensor stands for the list of its rows. */
static bool check_tensors(struct graph *graph, struct node **list)
{
    enum { MOST_ROWS = 1 << 16 };
    struct node *node = *list;
    if (node->kind != NODE_LIST && node->item_count == 0) {
        if (node->rank == 0 || node->dims[0] == 0 || node->dims[0] > MOST_ROWS)
            return graph_blame(graph, node, "expected a list of tensors, such as [a, b]");
        *list = graph_node(graph, NODE_LIST, &(struct shape){0}, 0, NULL);
        if (*list)
            (*list)->items = graph_alloc(graph, node->dims[0], sizeof(struct node *));
        if (!*list || !(*list)->items)
            return false;
        for (int i = 0; i < node->dims[0]; i++)
            (*list)->items[(*list)->item_count++] =
                view_slice(graph, node, &(struct slice_item){SLICE_INDEX, .start = i}, 1);
    }
    for (int i = 0; i < (*list)->item_count; i++)
        if (!graph_require_tensor(graph, (*list)->items[i]))
            return false;
    return true;
}

static bool check_type(struct graph *graph, struct call *call, int index)
{
    const struct parameter *parameter = &call->function->parameters[index];
    struct node *node = call->args[index];
    if (node_is_none(node) && parameter->takes_none)
        return true;
    if (parameter->takes_names) {
        const bool is_list = call->function->parameters->type == PARAMETER_TENSORS;
        node = axes_resolve(graph, is_list ? call->args[0]->items[0] : call->args[0], node);
        call->args[index] = node;
        if (!call->args[index])
            return false;
    }
    switch (parameter->type) {
    case PARAMETER_INTEGER:
        if (node->kind != NODE_CONSTANT || node->rank != 0 || !dtype_is_integer(node->dtype))
            return graph_blame(graph, node, "%s must be a whole number", parameter->name);
    /* fall through */
    case PARAMETER_INTEGERS:
        return graph_read_integers(graph, node, parameter->name, &call->integers[index]);
    case PARAMETER_NUMBER:
        if (node->kind != NODE_CONSTANT || node->rank != 0 || dtype_is_complex(node->stored_type))
            return graph_blame(graph, node, "%s must be a number", parameter->name);
        call->numbers[index] = (double)scalar_get(node->stored_type, node->data, 0);
        return true;
    case PARAMETER_TEXT:
        return node->kind == NODE_TEXT ||
               graph_blame(graph, node, "%s must be a string in quotes", parameter->name);
    case PARAMETER_TENSORS:
    case PARAMETER_REST: return check_tensors(graph, &call->args[index]);
    default:
        if (node_is_none(node))
            return graph_blame(graph, node, "%s: '%s' cannot be None", call->function->name,
                               parameter->name);
        return graph_require_tensor(graph, node);
    }
}

/* Makes the arguments for the last parameter and beyond one list. */
static bool bind_rest(struct graph *graph, struct call *call, const struct argument *arguments,
                      int *count)
{
    const int last = call->count - 1;
    struct node *list = call->args[last] =
        graph_node(graph, NODE_LIST, &(struct shape){0}, 0, NULL);
    if (list)
        list->items = graph_alloc(graph, *count, sizeof(struct node *));
    if (!list || !list->items)
        return false;
    for (int i = last; i < *count; i++) {
        if (arguments[i].keyword)
            return graph_blame(graph, arguments[i].node, "%s has no parameter '%s'",
                               function_signature(call->function).text, arguments[i].keyword);
        list->items[list->item_count++] = arguments[i].node;
    }
    *count = last;
    return true;
}

/* Gives each parameter its argument, as Python does: by position, then by keyword, then its
 * default. A last parameter may take all the remaining arguments as a list. */
static bool bind(struct graph *graph, struct call *call, const struct argument *arguments,
                 int count)
{
    const struct function *f = call->function;
    while (call->count < MAX_PARAMETERS && f->parameters[call->count].name)
        call->count++;
    if (call->count > 0 && count >= call->count &&
        f->parameters[call->count - 1].type == PARAMETER_REST &&
        !bind_rest(graph, call, arguments, &count))
        return false;
    if (count > call->count)
        return graph_fail(graph, "%s was given %d arguments", function_signature(f).text, count);
    for (int i = 0; i < count; i++) {
        const int slot =
            arguments[i].keyword ? find_parameter(graph, call, arguments[i].keyword) : i;
        if (slot < 0)
            graph->culprit = arguments[i].node;
        if (slot < 0 || !arguments[i].node)
            return false;
        if (call->args[slot])
            return graph_fail(graph, "%s was given '%s' twice", f->name, f->parameters[slot].name);
        call->args[slot] = arguments[i].node;
    }
    for (int i = 0; i < call->count; i++) {
        const struct parameter *parameter = &f->parameters[i];
        if (!call->args[i] && !parameter->fallback)
            return graph_fail(graph, "%s needs '%s'", function_signature(f).text, parameter->name);
        if (!call->args[i])
            call->args[i] = parse_formula(graph, parameter->fallback, NULL, 0);
        if (!call->args[i])
            return false;
        if (!check_type(graph, call, i))
            return false;
    }
    return true;
}

static struct node *expand(struct graph *graph, const struct call *call, const char *formula,
                           const struct binding *extra, int extra_count)
{
    struct binding bindings[MAX_PARAMETERS + 4];
    for (int i = 0; i < call->count; i++)
        bindings[i] = (struct binding){call->function->parameters[i].name, call->args[i]};
    COPY_ITEMS(bindings + call->count, extra, extra_count);
    return parse_formula(graph, formula, bindings, call->count + extra_count);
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

int call_choice(struct graph *graph, const struct call *call, int index, const char *const *words)
{
    int choice;
    if (text_choose(call->function->parameters[index].name, call->args[index]->text, words, &choice,
                    graph->error) == TNSR_OK)
        return choice;
    graph->culprit = call->args[index];
    return -1;
}

static struct node *expand_complex(struct graph *graph, const struct call *call)
{
    struct node
        *x = call->args[0],
        *y = call->args[call->count > 1 && call->function->parameters[1].type == PARAMETER_TENSOR];
    struct binding parts[] = {{"a", parse_unary(graph, "real(x)", x)},
                              {"b", parse_unary(graph, "imag(x)", x)},
                              {"c", parse_unary(graph, "real(x)", y)},
                              {"d", parse_unary(graph, "imag(x)", y)}};
    return expand(graph, call, call->function->on_complex, parts, COUNT_OF(parts));
}

struct node *build_definition(struct graph *graph, struct call *call)
{
    const struct binding largest = {
        "largest", graph_float(graph, (double)dtype_table[call->args[0]->dtype].max)};
    const struct function *f = call->function;
    struct node *result = expand(graph, call, f->definition, &largest, 1);
    return result && f->condition
               ? cast_provided(graph, result, call_formula(graph, call, f->condition), f->complaint)
               : result;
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

/* An open bound is x itself, which changes nothing. */
struct node *build_clip(struct graph *graph, struct call *call)
{
    struct node **args = call->args;
    if (args[1]->kind == NODE_NONE)
        args[1] = args[0];
    if (args[2]->kind == NODE_NONE)
        args[2] = apply_operator(graph, "maximum", args[0], args[1]);
    return build_definition(graph, call);
}

struct node *build_transpose(struct graph *graph, struct call *call)
{
    graph->culprit = call->args[1];
    return view_permute(graph, call->args[0],
                        node_is_none(call->args[1]) ? NULL : &call->integers[1]);
}

struct node *build_reshape(struct graph *graph, struct call *call)
{
    graph->culprit = call->args[1];
    return view_reshape(graph, call->args[0], &call->integers[1]);
}

static struct node *dispatch(struct graph *graph, struct call *call)
{
    const struct function *f = call->function;
    bool any_complex = false;
    for (int i = 0; i < call->count; i++)
        any_complex |= dtype_is_complex(call->args[i]->dtype);
    if (any_complex && f->on_complex)
        return expand_complex(graph, call);
    if (any_complex && !f->passes_complex)
        return graph_fail(graph, "%s does not take complex numbers", f->name);
    if (f->on_integers && dtype_is_integer(call->args[0]->dtype))
        return call_formula(graph, call, f->on_integers);
    if (f->on_empty && node_count(call->args[0]) == 0)
        return call_formula(graph, call, f->on_empty);
    struct node *result = f->build(graph, call);
    graph->culprit = result ? NULL : graph->culprit;
    return result;
}

bool apply_knows(struct graph *graph, const char *name)
{
    tnsr_dtype dtype;
    if (function_find(name) || dtype_find(name, &dtype))
        return true;
    if (function_is_lacking(name))
        return graph_fail(graph, "unknown function '%s': NumPy has it, but tnsr lacks it", name);
    struct nearest nearest = {.word = name};
    for (int i = 0; i < function_count; i++)
        nearest_offer(&nearest, function_table[i].name);
    for (int i = 0; i < DTYPE_COUNT; i++)
        nearest_offer(&nearest, dtype_name((tnsr_dtype)i));
    (void)graph_fail(graph, "unknown function '%s'", name);
    if (!nearest_hint(&nearest, graph->error))
        error_hint(graph->error, "tnsr run-op --list shows them all");
    return false;
}

/* A join measures what its parts do, if that is one thing. */
static const struct quantity *quantity_of(const struct node *x)
{
    if (x->kind != NODE_LIST)
        return x->quantity;
    const struct quantity *first = x->items[0]->quantity;
    for (int i = 1; first && i < x->item_count; i++) {
        const struct quantity *own = x->items[i]->quantity;
        if (!own || strcmp(own->units ? own->units : "", first->units ? first->units : "") != 0)
            return NULL;
    }
    return first;
}

static struct node *call_function(struct graph *graph, struct call *call)
{
    const struct function *f = call->function;
    const struct call given = *call;
    if (f->align && graph->formula_depth == 0 && !f->align(graph, call))
        return NULL;
    const struct quantity *quantity = f->keeps_units ? quantity_of(call->args[0]) : NULL;
    graph->formula_depth++;
    struct node *result = dispatch(graph, call);
    graph->formula_depth--;
    bool is_new = result != NULL;
    for (int i = 0; i < call->count; i++) {
        is_new &= result != call->args[i];
        /* A message points at what was written, and not at its aligned form. */
        graph->culprit = graph->culprit == call->args[i] ? given.args[i] : graph->culprit;
    }
    if (is_new)
        result->quantity = quantity;
    return partial_note(graph, call, result);
}

struct node *apply_function(struct graph *graph, const char *name, const struct argument *arguments,
                            int count)
{
    if (!apply_knows(graph, name))
        return NULL;
    tnsr_dtype dtype = TNSR_F32;
    const struct function cast = {.name = name, .parameters = {{.name = "x"}}};
    struct call call = {.function = dtype_find(name, &dtype) ? &cast : function_find(name)};
    if (!bind(graph, &call, arguments, count))
        return NULL;
    if (call.function != &cast)
        return call_function(graph, &call);
    struct node *narrowed = cast_for(graph, CAST_IN_EXPRESSION, call.args[0], dtype);
    if (narrowed)
        narrowed->is_cast = true;
    return narrowed;
}

struct node *apply_operator(struct graph *graph, const char *name, struct node *x, struct node *y)
{
    const struct argument arguments[] = {{NULL, x}, {NULL, y}};
    return apply_function(graph, name, arguments, function_find(name)->parameters[1].name ? 2 : 1);
}
