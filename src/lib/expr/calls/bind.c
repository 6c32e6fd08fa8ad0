/* Gives each parameter of a function its argument, as Python does, and checks its type. */
#include "base/sizes.h"
#include "base/text.h"
#include "expr/axes/axes.h"
#include "expr/calls/apply.h"
#include "expr/calls/hints.h"
#include "expr/parse.h"
#include "expr/values.h"
#include "tensor/scalar.h"

static bool check_tensors(struct graph *graph, const struct parameter *parameter,
                          struct node **list)
{
    struct node *given = value_items(graph, *list);
    if (given && given->item_count == 0 && !parameter->fallback)
        return graph_blame(graph, *list, "expected a list of tensors, such as [a, b]");
    *list = given;
    for (int i = 0; given && i < given->item_count; i++) {
        struct node *tensor = value_as_tensor(graph, given->items[i]);
        /* The given list may have a name, and be used again. */
        if (tensor != given->items[i] && *list == given)
            *list = graph_items(graph, given->item_count, given->items);
        if (!tensor || !*list)
            return false;
        (*list)->items[i] = tensor;
    }
    return given != NULL;
}

static bool check_choice(struct graph *graph, struct call *call, int index)
{
    enum { MOST_CHOICES = 15 };
    const struct parameter *parameter = &call->parameters[index];
    char words[SIGNATURE_LENGTH] = "", *rest = words;
    const char *choices[MOST_CHOICES + 1] = {0};
    int choice = 0;
    text_append(words, sizeof words, "%s", parameter->choices);
    for (int i = 0; rest && i < MOST_CHOICES; i++)
        choices[i] = strsep(&rest, "|");
    if (text_choose(parameter->name, call->args[index]->text, choices, &choice, graph->error) !=
        TNSR_OK) {
        graph->culprit = call->args[index];
        return false;
    }
    call->numbers[index] = choice;
    return true;
}

/* Numbers that depend on the data, as in linspace(x.min(), x.max()), are computed now. */
static bool check_numbers(struct graph *graph, struct call *call, int index)
{
    const struct parameter *parameter = &call->parameters[index];
    struct node *given = call->args[index],
                *node = given->kind == NODE_LIST ? value_as_tensor(graph, given) : given;
    if (!node)
        return false;
    const bool is_single = node_is_tensor(node) && node->rank == 0;
    if (parameter->type == PARAMETER_NUMBER && (!is_single || dtype_is_complex(node->stored_type)))
        return graph_blame(graph, given, "%s must be a number", parameter->name);
    if (parameter->type == PARAMETER_INTEGER && (!is_single || !dtype_is_integer(node->dtype)))
        return graph_blame(graph, given, "%s must be a whole number", parameter->name);
    if (parameter->type == PARAMETER_NUMBER || (node->rank <= 1 && dtype_is_integer(node->dtype)))
        node = graph_settle(graph, node);
    call->args[index] = node;
    if (!node)
        return false;
    if (parameter->type != PARAMETER_NUMBER)
        return graph_read_integers(graph, node, parameter->name, &call->integers[index]);
    call->numbers[index] = (double)scalar_get(node->stored_type, node->data, 0);
    return true;
}

static bool check_type(struct graph *graph, struct call *call, int index)
{
    const struct parameter *parameter = &call->parameters[index];
    struct node **node = &call->args[index];
    if (node_is_none(*node) && parameter->takes_none)
        return true;
    if (parameter->takes_names) {
        const bool is_list = call->parameters->type == PARAMETER_TENSORS;
        *node = axes_resolve(graph, is_list ? call->args[0]->items[0] : call->args[0], *node);
        if (!*node)
            return false;
    }
    switch (parameter->type) {
    case PARAMETER_INTEGER:
    case PARAMETER_INTEGERS:
    case PARAMETER_NUMBER: return check_numbers(graph, call, index);
    case PARAMETER_TEXT:
    case PARAMETER_CHOICE:
        if ((*node)->kind != NODE_TEXT)
            return graph_blame(graph, *node, "%s must be a string in quotes", parameter->name);
        return parameter->type == PARAMETER_TEXT || check_choice(graph, call, index);
    case PARAMETER_DTYPE: *node = value_as_dtype(graph, *node); return *node != NULL;
    case PARAMETER_TENSORS: return check_tensors(graph, parameter, node);
    case PARAMETER_ANY: return true;
    default:
        if (node_is_none(*node))
            return graph_blame(graph, *node, "%s: '%s' cannot be None", call->function->name,
                               parameter->name);
        *node = value_as_tensor(graph, *node);
        return *node != NULL;
    }
}

/* The place of a parameter, or -1. NumPy has many names for the first two operands. */
static int find_parameter(const struct call *call, const char *keyword)
{
    static const char *const operands[] = {"a a1 x1 m A v z arr ary array arrays tup val input",
                                           "b a2 x2"};
    for (int i = 0; i < call->count; i++)
        if (strcmp(call->parameters[i].name, keyword) == 0 ||
            text_find_word(call->parameters[i].aliases, '/', keyword) >= 0)
            return i;
    for (int i = 0; i < min64(call->count, COUNT_OF(operands)); i++) {
        const struct parameter *parameter = &call->parameters[i];
        if (!parameter->fallback &&
            (parameter->type == PARAMETER_TENSOR || parameter->type == PARAMETER_TENSORS) &&
            text_find_word(operands[i], ' ', keyword) >= 0)
            return i;
    }
    return -1;
}

static bool give(struct graph *graph, struct call *call, struct node **slot, const char *name,
                 struct node *node)
{
    if (*slot)
        return graph_fail(graph, "%s was given '%s' twice", call->function->name, name);
    *slot = node;
    return node != NULL;
}

static bool bind_keyword(struct graph *graph, struct call *call, const char *keyword,
                         struct node *node)
{
    const int slot = find_parameter(call, keyword);
    if (slot >= 0)
        return give(graph, call, &call->args[slot], call->parameters[slot].name, node);
    /* NumPy's own defaults may be spelt out, as they must be before a later argument. */
    const bool is_false = node->kind == NODE_CONSTANT && node->rank == 0 &&
                          node->dtype == TNSR_BOOL && node->high == 0;
    if ((node_is_none(node) &&
         text_find_word("out output dtype order footprint", ' ', keyword) >= 0) ||
        (is_false && text_find_word("overwrite_input retstep returned full", ' ', keyword) >= 0))
        return true;
    if (call->function->casts != CASTS_NOTHING && strcmp(keyword, "dtype") == 0)
        return give(graph, call, &call->dtype, keyword, value_as_dtype(graph, node));

    if (call->function->groups && text_find_word("by every", ' ', keyword) >= 0)
        return node_is_none(node) ||
               give(graph, call, *keyword == 'b' ? &call->by : &call->every, keyword, node);

    struct nearest nearest = {.word = keyword};
    (void)graph_blame(graph, node, "%s has no parameter '%s'",
                      function_signature(call->function).text, keyword);
    for (int i = 0; i < call->count; i++)
        nearest_offer(&nearest, call->parameters[i].name);
    if (!hint_other_spelling(graph->error, keyword))
        nearest_hint(&nearest, graph->error);
    return false;
}

static bool fail_too_many(struct graph *graph, const struct call *call, int count)
{
    (void)graph_fail(graph, "%s was given %d arguments", function_signature(call->function).text,
                     count);
    hint_other_spelling(graph->error, call->function->name);
    return false;
}

static bool bind_in_numpy_order(struct graph *graph, struct call *call,
                                const struct argument *arguments, int count)
{
    char words[SIGNATURE_LENGTH] = "", *rest = words;
    text_append(words, sizeof words, "%s", call->function->positions);
    for (int i = 0; i < count; i++) {
        if (!rest)
            return fail_too_many(graph, call, count);
        if (!bind_keyword(graph, call, strsep(&rest, " "), arguments[i].node))
            return false;
    }
    return true;
}

/* A shape may be one list or several numbers, as in x.reshape(2, 3). */
static struct node *gather_rest(struct graph *graph, const struct parameter *parameter,
                                const struct argument *arguments, int count)
{
    if (count == 1 && parameter->type == PARAMETER_INTEGERS)
        return arguments->node;
    struct node **items = graph_alloc(graph, count, sizeof(struct node *));
    for (int i = 0; items && i < count; i++)
        items[i] = arguments[i].node;
    if (!items)
        return NULL;
    return (parameter->type == PARAMETER_INTEGERS ? graph_list : graph_items)(graph, count, items);
}

static bool bind_in_order(struct graph *graph, struct call *call, const struct argument *arguments,
                          int count)
{
    for (int i = 0; i < count; i++) {
        if (i == call->count)
            return fail_too_many(graph, call, count);
        if (call->parameters[i].takes_rest) {
            call->args[i] = gather_rest(graph, &call->parameters[i], arguments + i, count - i);
            return call->args[i] != NULL;
        }
        call->args[i] = arguments[i].node;
    }
    return true;
}

/* Without a prefix, that is where the arguments can mean nothing else, as in zeros(3, int). */
static bool has_numpy_order(const struct call *call, const struct argument *arguments, int count,
                            bool has_prefix)
{
    bool has = has_prefix || count > call->count;
    for (int i = 0; i < count; i++)
        has |= arguments[i].node->kind == NODE_DTYPE;
    for (int i = 0; i < call->count && !has_prefix; i++)
        has &= !call->parameters[i].takes_rest;
    return has && call->function->positions;
}

bool call_bind(struct graph *graph, struct call *call, const struct argument *arguments, int count,
               bool has_prefix)
{
    int positional = 0;
    for (int i = 0; i < count; i++)
        if (!arguments[i].node)
            return false;
    while (positional < count && !arguments[positional].keyword)
        positional++;
    if (!(has_numpy_order(call, arguments, positional, has_prefix)
              ? bind_in_numpy_order
              : bind_in_order)(graph, call, arguments, positional))
        return false;
    for (int i = positional; i < count; i++) {
        if (!arguments[i].keyword && i >= call->count)
            return fail_too_many(graph, call, count);
        if (!bind_keyword(graph, call,
                          arguments[i].keyword ? arguments[i].keyword : call->parameters[i].name,
                          arguments[i].node))
            return false;
    }
    for (int i = 0; i < call->count; i++) {
        const struct parameter *parameter = &call->parameters[i];
        if (!call->args[i] && !parameter->fallback)
            return graph_fail(graph, "%s needs '%s'", function_signature(call->function).text,
                              parameter->name);
        if (!call->args[i])
            call->args[i] = parse_formula(graph, parameter->fallback, NULL, 0);
        if (!call->args[i] || !check_type(graph, call, i))
            return false;
    }
    return true;
}
