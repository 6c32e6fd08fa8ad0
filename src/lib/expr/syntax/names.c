/* Names in an expression: operands, constants, calls and attributes. */
#include <math.h>

#include "base/sizes.h"
#include "base/text.h"
#include "expr/axes/axes.h"
#include "expr/axes/times.h"
#include "expr/calls/apply.h"
#include "expr/calls/hints.h"
#include "expr/syntax/parser.h"
#include "expr/values.h"

static const struct {
    const char *name;
    double value;
    bool is_bool;
} constants[] = {{"nan", NAN},      {"inf", INFINITY},
                 {"pi", M_PI},      {"e", M_E},
                 {"true", 1, true}, {"false", 0, true},
                 {"True", 1, true}, {"False", 0, true},
                 {"NaN", NAN},      {"Infinity", INFINITY},
                 {"Inf", INFINITY}, {"euler_gamma", 0.5772156649015329}};

bool parser_define(struct parser *p, struct binding binding)
{
    void **place = table_place(&p->by_name, p->graph->arena, binding.name, strlen(binding.name));
    if (!place)
        (void)fail_memory(p->graph->error);
    if (!place || !parser_make_room(p, &p->names, p->name_count, sizeof *p->names))
        return false;
    if (!*place)
        p->names[p->name_count++] = binding.name;
    *place = binding.node;
    return true;
}

struct node *parser_find(const struct parser *p, const char *name)
{
    struct node *defined = table_find(&p->by_name, name, strlen(name));
    for (int i = p->given_count - 1; i >= 0 && !defined; i--)
        defined = strcmp(p->given[i].name, name) == 0 ? p->given[i].node : NULL;
    return defined;
}

static struct node *fail_unknown_name(struct parser *p, const char *prefix, const char *name)
{
    tnsr_error *error = p->graph->error;
    struct nearest nearest = {.word = name};
    for (int i = 0; !prefix && i < p->name_count; i++)
        nearest_offer(&nearest, p->names[i]);
    for (int i = 0; i < COUNT_OF(constants); i++)
        nearest_offer(&nearest, constants[i].name);
    (void)graph_fail(p->graph, "unknown name '%s%s'", prefix ? prefix : "", name);
    if ((prefix || *parser_here(p) == '.') && hint_other_spelling(error, name))
        return NULL;
    if (prefix && function_find(prefix, name) && *parser_here(p) == '.')
        error_hint(error, "a function has no methods, such as reduce or outer");
    else if (function_find(prefix, name) && (prefix || !nearest_hint(&nearest, error)))
        error_hint(error, "%s is a function: call it with (...)", name);
    else if (!function_find(prefix, name) && !nearest_hint(&nearest, error) && !prefix)
        error_hint(error, "give it as an operand: %s=FILE", name);
    return NULL;
}

/* A name is one that the expression has assigned, else an operand, else a constant or a dtype. */
static struct node *look_up(struct parser *p, const char *prefix, const char *name)
{
    struct node *defined = prefix ? NULL : parser_find(p, name);
    tnsr_dtype dtype;
    if (defined)
        return defined;
    if (strcmp(name, "None") == 0 || strcmp(name, "newaxis") == 0)
        return graph_none(p->graph);
    for (int i = 0; i < COUNT_OF(constants); i++)
        if (strcmp(constants[i].name, name) == 0)
            return constants[i].is_bool ? graph_bool(p->graph, constants[i].value != 0)
                                        : graph_float(p->graph, constants[i].value);
    return value_find_dtype(name, &dtype) ? graph_dtype(p->graph, dtype)
                                          : fail_unknown_name(p, prefix, name);
}

/* Each argument's place in the text is kept, so that an error can point at the one to blame. */
struct arguments {
    struct argument *items;
    const char **spots;
    int count;
};

static bool add_argument(struct parser *p, struct arguments *all, struct argument argument,
                         const char *spot)
{
    if (!argument.node || !parser_make_room(p, &all->items, all->count, sizeof argument) ||
        !parser_make_room(p, &all->spots, all->count, sizeof spot))
        return false;
    all->spots[all->count] = spot;
    all->items[all->count++] = argument;
    return true;
}

static bool parse_argument(struct parser *p, struct arguments *all)
{
    const char *spot = parser_here(p), *keyword = NULL;
    if (parser_accept(p, "*")) {
        const struct node *list = parser_blame(p, spot, value_items(p->graph, parse_above(p, 0)));
        for (int i = 0; list && i < list->item_count; i++)
            if (!add_argument(p, all, (struct argument){NULL, list->items[i]}, spot))
                return false;
        return list && parser_spend(p, list->item_count);
    }
    if (parser_at_keyword(p)) {
        keyword = parser_take_name(p);
        if (!keyword || !parser_expect(p, "="))
            return false;
    }
    return add_argument(p, all, (struct argument){keyword, parse_above(p, 0)}, spot);
}

/* max(a, b) of two numbers, of which the first has no axis for the second to name. */
static bool is_pythons_extreme(const char *name, const struct arguments *all)
{
    bool is = all->count == 2 && text_find_word("max min", ' ', name) >= 0;
    for (int i = 0; is && i < all->count; i++)
        is = !all->items[i].keyword && node_is_tensor(all->items[i].node) &&
             all->items[i].node->rank == 0;
    return is;
}

/* Parses the arguments after the "(". In x.f(...), the receiver x is the first. */
static struct node *parse_call(struct parser *p, const char *prefix, const char *name,
                               struct node *receiver)
{
    struct arguments all = {0};
    struct callee callee;
    if (!apply_find(p->graph, prefix, name, &callee) ||
        (receiver && !add_argument(p, &all, (struct argument){NULL, receiver}, NULL)))
        return NULL;
    while (!parser_accept(p, ")")) {
        if (!parse_argument(p, &all))
            return NULL;
        if (!parser_accept(p, ",") && *parser_here(p) != ')')
            return parser_unexpected(p, "',' or ')'");
    }
    if (!prefix && !p->is_formula && is_pythons_extreme(name, &all))
        return apply_function(p->graph, name[1] == 'a' ? "maximum" : "minimum", all.items,
                              all.count);
    struct node *result = apply_call(p->graph, &callee, all.items, all.count);
    for (int i = 0; !result && i < all.count; i++)
        if (all.items[i].node == p->graph->culprit)
            parser_blame(p, all.spots[i], NULL);
    return result;
}

struct node *parse_name(struct parser *p)
{
    const char *start = parser_here(p), *name = parser_take_name(p), *prefix = NULL;
    if (name && *p->at == '.' && !parser_find(p, name))
        prefix = function_take_prefix(&start);
    if (prefix) {
        p->at = start;
        name = parser_take_name(p);
    }
    if (!name)
        return NULL;
    if (prefix && text_find_word("r_ c_", ' ', name) >= 0 && parser_accept(p, "["))
        return apply_operator(p->graph, *name == 'r' ? "_rows" : "column_stack",
                              parse_bracketed(p, "]"), NULL);
    return parser_accept(p, "(") ? parse_call(p, prefix, name, NULL) : look_up(p, prefix, name);
}

static struct node *attribute_of_dtype(struct graph *graph, tnsr_dtype dtype, const char *name)
{
    static const char *const kinds[] = {"b", "i", "u", "f", "c"}; /* in the order of tnsr_kind */
    if (strcmp(name, "kind") == 0)
        return graph_text(graph, kinds[dtype_table[dtype].kind]);
    if (strcmp(name, "itemsize") == 0)
        return graph_integer(graph, dtype_size(dtype));
    return graph_fail(graph, "unknown attribute '%s': a dtype has kind and itemsize", name);
}

static struct node *attribute_of_results(struct graph *graph, const struct node *tuple,
                                         const char *name)
{
    char names[200] = "";
    for (int i = 0; i < tuple->item_count; i++) {
        if (strcmp(tuple->item_names[i], name) == 0)
            return tuple->items[i];
        text_append(names, sizeof names, "%s%s", i ? ", " : "", tuple->item_names[i]);
    }
    return graph_fail(graph, "unknown attribute '%s': the results are %s", name, names);
}

/* The name of an axis hides the attributes that come after it here. */
static struct node *attribute_of_tensor(struct graph *graph, struct node *node, const char *name)
{
    if (strcmp(name, "T") == 0)
        return view_permute(graph, node, NULL);
    if (strcmp(name, "real") == 0 || strcmp(name, "imag") == 0)
        return apply_operator(graph, name, node, NULL);
    if (strcmp(name, "shape") == 0)
        return value_of_shape(graph, SHAPE_OF(node));
    if (strcmp(name, "size") == 0 || strcmp(name, "ndim") == 0)
        return graph_integer(graph, *name == 's' ? node_count(node) : node->rank);
    if (axes_have(node, name))
        return axes_coordinate(graph, node, name);
    if (strcmp(name, "values") == 0)
        return axes_strip(graph, node);
    if (strcmp(name, "dtype") == 0)
        return graph_dtype(graph, node_dtype_alone(node));
    if (strcmp(name, "flat") == 0)
        return view_flatten(graph, node);
    if (strcmp(name, "mT") == 0)
        return apply_operator(graph, "matrix_transpose", node, NULL);
    if (strcmp(name, "itemsize") == 0)
        return graph_integer(graph, dtype_size(node_dtype_alone(node)));
    if (strcmp(name, "nbytes") == 0)
        return graph_integer(graph, dtype_packed_bytes(node_dtype_alone(node), node_count(node)));
    if (date_field_find(name) < FIELD_COUNT)
        return times_field(graph, node, date_field_find(name));
    const bool is_time = node->quantity && units_are_of_time(node->quantity->units);
    if (is_time && strcmp(name, "dt") == 0) /* as in xarray's x.time.dt.month */
        return node;
    (void)graph_fail(
        graph,
        "unknown attribute '%s': there are T, mT, real, imag, flat, shape, size, ndim, "
        "dtype, itemsize, nbytes, values and the names of its axes",
        name);
    if (is_time)
        error_hint(graph->error, "a time also has year, month, day, hour, minute, second, "
                                 "dayofyear, dayofweek, days_in_month and season");
    return NULL;
}

struct node *parse_attribute(struct parser *p, struct node *node)
{
    const char *name = parser_take_name(p);
    if (!name)
        return NULL;
    if (parser_accept(p, "("))
        return parse_call(p, METHOD_PREFIX, name, node);
    if (node->kind == NODE_DTYPE)
        return attribute_of_dtype(p->graph, node->named_dtype, name);
    if (node->kind == NODE_LIST && node->item_names)
        return attribute_of_results(p->graph, node, name);
    return graph_require_tensor(p->graph, node) ? attribute_of_tensor(p->graph, node, name) : NULL;
}
