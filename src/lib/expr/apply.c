/* Binds arguments to a function's parameters, and picks the builder or the definition. */
#include "expr/apply.h"

#include "base/sizes.h"
#include "base/text.h"
#include "expr/cast.h"
#include "expr/parse.h"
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

static bool check_type(struct graph *graph, struct call *call, int index)
{
    const struct parameter *parameter = &call->function->parameters[index];
    const struct node *node = call->args[index];
    if (node->kind == NODE_NONE && parameter->takes_none)
        return true;
    switch (parameter->type) {
    case PARAMETER_INTEGERS:
        return graph_read_integers(graph, node, parameter->name, &call->integers[index]);
    case PARAMETER_NUMBER:
        if (node->kind != NODE_CONSTANT || node->rank != 0 || dtype_is_complex(node->held))
            return graph_fail(graph, "%s must be a number", parameter->name);
        call->numbers[index] = (double)scalar_get(node->held, node->data, 0);
        return true;
    default:
        if (node->kind == NODE_NONE)
            return graph_fail(graph, "%s: '%s' cannot be None", call->function->name,
                              parameter->name);
        return true;
    }
}

static bool bind(struct graph *graph, struct call *call, const struct argument *arguments,
                 int count)
{
    const struct function *f = call->function;
    for (; call->count < MAX_PARAMETERS && f->parameters[call->count].name; call->count++)
        call->tensor_count += f->parameters[call->count].type == PARAMETER_TENSOR;
    if (count > call->count)
        return graph_fail(graph, "%s was given %d arguments", function_signature(f).text, count);
    for (int i = 0; i < count; i++) {
        const int slot =
            arguments[i].keyword ? find_parameter(graph, call, arguments[i].keyword) : i;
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
        if (!call->args[i] && !(call->args[i] = parse_formula(graph, parameter->fallback, NULL, 0)))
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

static struct node *expand_complex(struct graph *graph, const struct call *call)
{
    struct node *x = call->args[0], *y = call->args[call->tensor_count > 1];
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
    return expand(graph, call, call->function->definition, &largest, 1);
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
    x = cast_to_lane(graph, x, typing_float_lane(graph, dtype, x, x));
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
    return view_permute(graph, call->args[0],
                        call->args[1]->kind == NODE_NONE ? NULL : &call->integers[1]);
}

struct node *build_reshape(struct graph *graph, struct call *call)
{
    return view_reshape(graph, call->args[0], &call->integers[1]);
}

static struct node *dispatch(struct graph *graph, struct call *call)
{
    const struct function *f = call->function;
    bool any_complex = false;
    for (int i = 0; i < call->tensor_count; i++)
        any_complex |= dtype_is_complex(call->args[i]->dtype);
    if (any_complex && f->on_complex)
        return expand_complex(graph, call);
    if (any_complex && !f->passes_complex)
        return graph_fail(graph, "%s does not take complex numbers", f->name);
    if (f->on_integers && dtype_is_integer(call->args[0]->dtype))
        return expand(graph, call, f->on_integers, NULL, 0);
    return f->build(graph, call);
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
        return dispatch(graph, &call);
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
