/* Binds arguments to a function's parameters, and picks the builder or the definition. */
#include "expr/apply.h"

#include "base/sizes.h"
#include "base/text.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "expr/typing.h"
#include "expr/views.h"

struct call {
    const struct function *function;
    int count;
    int operand_count; /* the leading parameters that take tensors */
    char names[MAX_PARAMETERS][12], defaults[MAX_PARAMETERS][8];
    struct node *args[MAX_PARAMETERS];
};

static void read_parameters(struct call *call)
{
    for (const char *at = call->function->parameters; *at; call->count++) {
        const int64_t name_length = (int64_t)strcspn(at, "=,"), length = (int64_t)strcspn(at, ",");
        char *name = call->names[call->count];
        copy_bytes(name, at, name_length);
        copy_bytes(call->defaults[call->count], at + name_length + 1, length - name_length - 1);
        call->operand_count +=
            length == name_length && strcmp(name, "k") != 0 && strcmp(name, "shape") != 0;
        at += length;
        at += strspn(at, ", ");
    }
}

static int find_parameter(struct graph *graph, const struct call *call, const char *keyword)
{
    struct nearest nearest = {.word = keyword};
    for (int i = 0; i < call->count; i++) {
        if (strcmp(call->names[i], keyword) == 0)
            return i;
        nearest_offer(&nearest, call->names[i]);
    }
    (void)graph_fail(graph, "%s(%s) has no parameter '%s'", call->function->name,
                     call->function->parameters, keyword);
    nearest_hint(&nearest, graph->error);
    return -1;
}

static bool bind(struct graph *graph, struct call *call, const struct argument *arguments,
                 int count)
{
    const struct function *f = call->function;
    if (count > call->count)
        return graph_fail(graph, "%s(%s) was given %d arguments", f->name, f->parameters, count);
    for (int i = 0; i < count; i++) {
        const int slot =
            arguments[i].keyword ? find_parameter(graph, call, arguments[i].keyword) : i;
        if (slot < 0 || !arguments[i].node)
            return false;
        if (call->args[slot])
            return graph_fail(graph, "%s was given '%s' twice", f->name, call->names[slot]);
        call->args[slot] = arguments[i].node;
    }
    for (int i = 0; i < call->count; i++) {
        if (!call->args[i] && !call->defaults[i][0])
            return graph_fail(graph, "%s(%s) needs '%s'", f->name, f->parameters, call->names[i]);
        if (!call->args[i] && !(call->args[i] = parse_formula(graph, call->defaults[i], NULL, 0)))
            return false;
        const bool is_open_bound = i > 0 && strcmp(f->name, "clip") == 0;
        if (i < call->operand_count && call->args[i]->kind == NODE_NONE && !is_open_bound)
            return graph_fail(graph, "%s: '%s' cannot be None", f->name, call->names[i]);
    }
    return true;
}

static struct node *expand(struct graph *graph, const struct call *call, const char *formula,
                           const struct binding *extra, int extra_count)
{
    struct binding bindings[MAX_PARAMETERS + 4];
    for (int i = 0; i < call->count; i++)
        bindings[i] = (struct binding){call->names[i], call->args[i]};
    COPY_ITEMS(bindings + call->count, extra, extra_count);
    return parse_formula(graph, formula, bindings, call->count + extra_count);
}

static struct node *expand_complex(struct graph *graph, const struct call *call)
{
    struct node *x = call->args[0], *y = call->args[call->operand_count > 1];
    struct binding parts[] = {{"a", parse_unary(graph, "real(x)", x)},
                              {"b", parse_unary(graph, "imag(x)", x)},
                              {"c", parse_unary(graph, "real(x)", y)},
                              {"d", parse_unary(graph, "imag(x)", y)}};
    return expand(graph, call, call->function->on_complex, parts, COUNT_OF(parts));
}

static struct node *expand_definition(struct graph *graph, struct call *call)
{
    const struct function *f = call->function;
    struct node *x = call->args[0];
    if (f->rule == RULE_FLOAT) {
        const tnsr_dtype dtype = typing_promote_to_float(x, x);
        x = cast_to_lane(graph, x, typing_float_lane(graph, dtype, x, x));
        if (x && x->dtype != dtype)
            x = x->literal ? parse_unary(graph, "x * 1.0", x) : graph_retype(graph, x, dtype);
        if (!(call->args[0] = x) || node_count(x) == 0)
            return x;
    }
    /* An open bound of clip is x itself, which changes nothing. */
    for (int i = 1; i < call->operand_count; i++)
        if (call->args[i]->kind == NODE_NONE)
            call->args[i] = i == 1 ? x : apply_operator(graph, "maximum", x, call->args[1]);
    const struct binding largest = {"largest",
                                    graph_float(graph, (double)dtype_table[x->dtype].max)};
    struct node *result = expand(graph, call, f->definition, &largest, 1);
    return f->rule == RULE_AS_DEFINED || x->literal ? result
                                                    : graph_retype(graph, result, x->dtype);
}

static struct node *apply_shape(struct graph *graph, const struct call *call)
{
    struct shape list;
    if (call->function->rule == RULE_TRANSPOSE && call->args[1]->kind == NODE_NONE)
        return view_permute(graph, call->args[0], NULL);
    if (!graph_read_integers(graph, call->args[1], call->names[1], &list))
        return NULL;
    return call->function->rule == RULE_TRANSPOSE ? view_permute(graph, call->args[0], &list)
                                                  : view_reshape(graph, call->args[0], &list);
}

static struct node *dispatch(struct graph *graph, struct call *call)
{
    const struct function *f = call->function;
    bool any_complex = false;
    for (int i = 0; i < call->operand_count; i++)
        any_complex |= dtype_is_complex(call->args[i]->dtype);
    if (f->rule == RULE_TRANSPOSE || f->rule == RULE_RESHAPE)
        return apply_shape(graph, call);
    if (any_complex && f->on_complex)
        return expand_complex(graph, call);
    if (any_complex && f->rule != RULE_AS_DEFINED && f->rule != RULE_PART && f->rule != RULE_WHERE)
        return graph_fail(graph, "%s does not take complex numbers", f->name);
    if (f->on_integers && dtype_is_integer(call->args[0]->dtype))
        return expand(graph, call, f->on_integers, NULL, 0);
    if (f->definition)
        return expand_definition(graph, call);
    switch (f->rule) {
    case RULE_SUM:
    case RULE_AVERAGE:
    case RULE_EXTREME:
    case RULE_POSITION: return apply_fold(graph, f, call->args);
    case RULE_MATMUL: return apply_matmul(graph, call->args[0], call->args[1]);
    default: return apply_elementwise(graph, f, call->args, call->count);
    }
}

bool apply_knows(struct graph *graph, const char *name)
{
    tnsr_dtype dtype;
    if (function_find(name) || dtype_find(name, &dtype))
        return true;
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
    const struct function cast = {.name = name, .parameters = "x"};
    struct call call = {.function = dtype_find(name, &dtype) ? &cast : function_find(name)};
    read_parameters(&call);
    if (!bind(graph, &call, arguments, count))
        return NULL;
    return call.function == &cast ? cast_to_dtype(graph, call.args[0], dtype)
                                  : dispatch(graph, &call);
}

struct node *apply_operator(struct graph *graph, const char *name, struct node *x, struct node *y)
{
    const struct argument arguments[] = {{NULL, x}, {NULL, y}};
    return apply_function(graph, name, arguments,
                          strchr(function_find(name)->parameters, ',') ? 2 : 1);
}
