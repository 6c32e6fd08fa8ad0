/* A recursive-descent parser for expressions, which builds nodes as it goes. */
#include "expr/parse.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "expr/apply.h"
#include "expr/axes/axes.h"
#include "expr/parser.h"
#include "expr/views.h"

enum { COMPARISON = 1, UNARY = 8 };

/* Longer symbols stand before their prefixes. */
static const struct infix {
    const char *symbol, *function;
    int precedence;
} operators[] = {
    {"**", "power", 9},       {"//", "floor_divide", 7}, {"*", "multiply", 7},
    {"/", "divide", 7},       {"%", "mod", 7},           {"@", "matmul", 7},
    {"+", "add", 6},          {"-", "subtract", 6},      {"<<", "left_shift", 5},
    {">>", "right_shift", 5}, {"&", "bitwise_and", 4},   {"^", "bitwise_xor", 3},
    {"|", "bitwise_or", 2},   {"<=", "less_equal", 1},   {">=", "greater_equal", 1},
    {"==", "equal", 1},       {"!=", "not_equal", 1},    {"<", "less", 1},
    {">", "greater", 1},
};

static const struct {
    const char *name;
    double value;
    bool is_bool;
} constants[] = {
    {"nan", NAN, false}, {"inf", INFINITY, false},     {"pi", M_PI, false}, {"e", M_E, false},
    {"true", 1, true},   {"false", 0, true},           {"True", 1, true},   {"False", 0, true},
    {"NaN", NAN, false}, {"Infinity", INFINITY, false}};

int parse_name_length(const char *text)
{
    int length = 0;
    while (text[length] == '_' || (unsigned char)text[length] >= 0x80 ||
           isalpha((unsigned char)text[length]) ||
           (length > 0 && isdigit((unsigned char)text[length])))
        length++;
    return length;
}

const char *parser_here(struct parser *p)
{
    return p->at += strspn(p->at, " \t\r\n");
}

struct node *parser_blame(struct parser *p, const char *spot, struct node *node)
{
    if (!node && !p->spot)
        p->spot = spot;
    return node;
}

bool parser_accept(struct parser *p, const char *symbol)
{
    if (!text_starts_with(parser_here(p), symbol))
        return false;
    p->at += strlen(symbol);
    return true;
}

struct node *parser_unexpected(struct parser *p, const char *wanted)
{
    const char *at = parser_here(p);
    const int length = (int)max64(parse_name_length(at), 1);
    if (*at)
        (void)graph_fail(p->graph, "expected %s, but found '%.*s'", wanted, length, at);
    else
        (void)graph_fail(p->graph, "expected %s, but the text ends", wanted);
    if (text_starts_with(at, "and ") || text_starts_with(at, "or "))
        error_hint(p->graph->error, "use & and | on comparisons in parentheses");
    return parser_blame(p, at, NULL);
}

char *parser_take_name(struct parser *p)
{
    const int length = parse_name_length(parser_here(p));
    char *name =
        length ? graph_alloc(p->graph, length + 1, 1) : (char *)parser_unexpected(p, "a name");
    if (name)
        copy_bytes(name, p->at, length);
    p->at += length;
    return name;
}

bool parser_at_assignment(struct parser *p)
{
    const char *after = parser_here(p) + parse_name_length(parser_here(p));
    if (after == p->at)
        return false;
    after += strspn(after, " \t\r\n");
    return after[0] == '=' && after[1] != '=';
}

bool parser_make_room(struct parser *p, void *array_pointer, int count, size_t size)
{
    if (arena_grow(p->graph->arena, array_pointer, count, size))
        return true;
    (void)fail_memory(p->graph->error);
    return false;
}

char *parse_quoted(struct parser *p)
{
    const char quote = *parser_here(p);
    if (quote != '"' && quote != '\'')
        return (char *)parser_unexpected(p, "a name in quotes");
    const char *end = ++p->at;
    for (; *end && *end != quote; end++)
        end += *end == '\\' && end[1];
    char *key = graph_alloc(p->graph, end - p->at + 1, 1);
    for (char *to = key; key && p->at < end; *to++ = *p->at++)
        p->at += *p->at == '\\' && strchr("\\\"'", p->at[1]);
    if (key && !*end)
        return (char *)parser_unexpected(p, "the closing quote");
    p->at += key != NULL;
    return key;
}

static struct node *parse_number(struct parser *p)
{
    const char *start = p->at, *end;
    const double real = text_to_double(start, &end);
    /* The point in 30..60 is not the number's. */
    end -= end[-1] == '.' && *end == '.';
    const int letter = start[0] == '0' ? tolower((unsigned char)start[1]) : 0;
    int base;
    if (letter == 'x')
        base = 16;
    else if (letter == 'b')
        base = 2;
    else if (letter == 'o')
        base = 8;
    else
        base = 10;
    errno = 0;
    const unsigned long long whole =
        strtoull(start + (base == 2 || base == 8 ? 2 : 0), (char **)&p->at, base);
    const bool is_integer = p->at >= end && errno == 0;
    if (!is_integer)
        p->at = end;
    if (isinf(real))
        return graph_fail(p->graph, "the number is too large for f64");
    struct node *number = is_integer ? graph_integer(p->graph, whole) : graph_float(p->graph, real);
    if (*p->at != 'j')
        return number;
    p->at++;
    return apply_operator(p->graph, "complex", graph_float(p->graph, 0), number);
}

/* Parses the arguments after the "(". In x.f(...), the receiver x is the first. Each argument's
 * place in the text is kept, so that an error can point at the one to blame. */
static struct node *parse_call(struct parser *p, const char *name, struct node *receiver)
{
    struct argument *arguments = NULL;
    const char **spots = NULL;
    int count = 0;
    if (!apply_knows(p->graph, name))
        return NULL;
    for (; receiver || !parser_accept(p, ")"); receiver = NULL) {
        if (!parser_make_room(p, &arguments, count, sizeof *arguments) ||
            !parser_make_room(p, &spots, count, sizeof *spots))
            return NULL;
        spots[count] = receiver ? NULL : parser_here(p);
        struct argument *argument = &arguments[count++];
        argument->node = receiver;
        if (argument->node)
            continue;
        const bool has_keyword = parser_at_assignment(p);
        if (has_keyword)
            argument->keyword = parser_take_name(p);
        if (has_keyword && !(argument->keyword && parser_accept(p, "=")))
            return NULL;
        argument->node = parse_above(p, 0);
        if (!argument->node)
            return NULL;
        if (!parser_accept(p, ",") && *parser_here(p) != ')')
            return parser_unexpected(p, "',' or ')'");
    }
    struct node *result = apply_function(p->graph, name, arguments, count);
    for (int i = 0; !result && i < count; i++)
        if (arguments[i].node == p->graph->culprit)
            parser_blame(p, spots[i], NULL);
    return result;
}

/* A name is one that the expression has assigned, else an operand, else a constant such as pi. */
static struct node *look_up(struct parser *p, const char *name)
{
    struct nearest nearest = {.word = name};
    struct node *defined = table_find(&p->by_name, name, strlen(name));
    for (int i = p->given_count - 1; i >= 0 && !defined; i--)
        defined = strcmp(p->given[i].name, name) == 0 ? p->given[i].node : NULL;
    if (defined)
        return defined;
    if (strcmp(name, "None") == 0)
        return graph_node(p->graph, NODE_NONE, &(struct shape){0}, 0, NULL);
    for (int i = 0; i < COUNT_OF(constants); i++) {
        if (strcmp(constants[i].name, name) != 0)
            continue;
        struct node *node =
            graph_scalar(p->graph, constants[i].is_bool ? TNSR_BOOL : TNSR_F64, constants[i].value);
        if (node)
            node->literal = true;
        return node;
    }
    for (int i = 0; i < p->name_count; i++)
        nearest_offer(&nearest, p->names[i]);
    for (int i = 0; i < COUNT_OF(constants); i++)
        nearest_offer(&nearest, constants[i].name);
    (void)graph_fail(p->graph, "unknown name '%s'", name);
    if (!nearest_hint(&nearest, p->graph->error))
        error_hint(p->graph->error,
                   function_find(name) ? "%s is a function: call it with (...)"
                                       : "give it as an operand: %s=FILE",
                   name);
    return NULL;
}

/* A list, a tuple, or an expression in parentheses. */
static struct node *parse_bracketed(struct parser *p, const char *closer)
{
    struct node **items = NULL;
    int count = 0;
    bool has_comma = false;
    while (!parser_accept(p, closer)) {
        if (!parser_make_room(p, &items, count, sizeof(struct node *)))
            return NULL;
        items[count] = parse_above(p, 0);
        if (!items[count++])
            return NULL;
        if (parser_accept(p, ","))
            has_comma = true;
        else if (*parser_here(p) != *closer)
            return parser_unexpected(p, *closer == ')' ? "')'" : "',' or ']'");
    }
    if (*closer == ')' && count == 1 && !has_comma)
        return items[0];
    struct node *list = graph_list(p->graph, count, items);
    if (list)
        list->is_tuple = *closer == ')';
    return list;
}

static struct node *parse_atom(struct parser *p)
{
    const char *start = parser_here(p);
    if (isdigit((unsigned char)start[*start == '.']))
        return parser_blame(p, start, parse_number(p));
    if (parser_accept(p, "(") || parser_accept(p, "["))
        return parser_blame(p, start, parse_bracketed(p, *start == '(' ? ")" : "]"));
    if (*start == '"' || *start == '\'')
        return graph_text(p->graph, parse_quoted(p));
    if (!parse_name_length(start))
        return parser_unexpected(p, "a value");
    const char *name = parser_take_name(p);
    if (!name)
        return NULL;
    return parser_blame(p, start,
                        parser_accept(p, "(") ? parse_call(p, name, NULL) : look_up(p, name));
}

static struct node *shape_literal(struct graph *graph, const struct node *node)
{
    struct node *extents[TNSR_MAX_RANK];
    for (int i = 0; i < node->rank; i++) {
        extents[i] = graph_integer(graph, node->dims[i]);
        if (!extents[i])
            return NULL;
    }
    struct node *tuple = graph_list(graph, node->rank, extents);
    if (tuple) {
        tuple->is_tuple = true;
        tuple->dtype = tuple->stored_type = TNSR_I64;
    }
    return tuple;
}

static struct node *parse_attribute(struct parser *p, struct node *node)
{
    const char *name = parser_take_name(p);
    if (!name)
        return NULL;
    if (parser_accept(p, "("))
        return parse_call(p, name, node);
    if (strcmp(name, "T") == 0)
        return view_permute(p->graph, node, NULL);
    if (strcmp(name, "real") == 0 || strcmp(name, "imag") == 0)
        return apply_operator(p->graph, name, node, NULL);
    if (strcmp(name, "shape") == 0)
        return shape_literal(p->graph, node);
    if (strcmp(name, "size") == 0 || strcmp(name, "ndim") == 0)
        return graph_integer(p->graph, *name == 's' ? node_count(node) : node->rank);
    if (axes_have(node, name))
        return axes_coordinate(p->graph, node, name);
    if (strcmp(name, "values") == 0)
        return axes_strip(p->graph, node);
    return graph_fail(
        p->graph,
        "unknown attribute '%s': there are T, real, imag, shape, size, ndim, values and the "
        "names of its axes",
        name);
}

static struct node *parse_trailers(struct parser *p, struct node *node)
{
    while (node && node->kind != NODE_NONE && !text_starts_with(parser_here(p), "..") &&
           (parser_accept(p, "[") || parser_accept(p, "."))) {
        const char *start = p->at - 1;
        if (!parser_blame(p, start, graph_require_tensor(p->graph, node)))
            return NULL;
        node =
            parser_blame(p, start, *start == '[' ? parse_slice(p, node) : parse_attribute(p, node));
    }
    return node;
}

static struct node *parse_operand(struct parser *p)
{
    const char *start = parser_here(p);
    if (parser_accept(p, "+"))
        return parse_above(p, UNARY);
    if (!parser_accept(p, "-") && !parser_accept(p, "~"))
        return parse_trailers(p, parse_atom(p));
    struct node *operand = parse_above(p, UNARY);
    return parser_blame(
        p, start, apply_operator(p->graph, *start == '-' ? "negative" : "invert", operand, NULL));
}

static const struct infix *next_operator(struct parser *p)
{
    for (int i = 0; i < COUNT_OF(operators); i++)
        if (text_starts_with(parser_here(p), operators[i].symbol))
            return &operators[i];
    return NULL;
}

struct node *parse_above(struct parser *p, int precedence)
{
    if (++p->nesting > PARSE_MAX_NESTING)
        return parser_blame(
            p, parser_here(p),
            graph_fail(p->graph, "nesting deeper than %d is past the limit", PARSE_MAX_NESTING));
    struct node *left = parse_operand(p), *compared = NULL;
    for (const struct infix *op; left && (op = next_operator(p)) && op->precedence > precedence;) {
        const char *start = p->at;
        p->at += strlen(op->symbol);
        struct node *right = parse_above(p, (int)min64(op->precedence, UNARY));
        /* As in Python, a < b < c is (a < b) & (b < c). */
        struct node *result =
            apply_operator(p->graph, op->function, compared ? compared : left, right);
        left = parser_blame(
            p, start, compared ? apply_operator(p->graph, "bitwise_and", left, result) : result);
        compared = op->precedence == COMPARISON ? right : NULL;
    }
    p->nesting--;
    return left;
}

static bool define(struct parser *p, struct binding binding)
{
    void **place = table_place(&p->by_name, p->graph->arena, binding.name, strlen(binding.name));
    if (!place)
        (void)fail_memory(p->graph->error);
    if (!place || !parser_make_room(p, &p->names, p->name_count, sizeof *p->names))
        return false;
    p->names[p->name_count++] = binding.name;
    *place = binding.node;
    return true;
}

/* Returns its last value. */
static struct node *parse_dictionary(struct parser *p)
{
    struct bindings *results = p->results;
    struct binding item;
    if (!results)
        return parser_blame(
            p, p->at - 1,
            graph_fail(p->graph, "a dictionary gives several results, and only one is taken here"));
    do {
        const char *start = parser_here(p);
        item.name = parse_quoted(p);
        const bool has_key = item.name && (parser_accept(p, ":") || parser_unexpected(p, "':'"));
        item.node = has_key ? parse_above(p, 0) : NULL;
        if (!item.node)
            return NULL;
        for (int i = 0; i < results->count; i++)
            if (strcmp(results->items[i].name, item.name) == 0)
                return parser_blame(p, start,
                                    graph_fail(p->graph, "two results are named '%s'", item.name));
        if (!*item.name || item.node->kind == NODE_NONE)
            return parser_blame(p, start,
                                graph_fail(p->graph, "a result needs a name and a tensor"));
        if (!graph_require_tensor(p->graph, item.node))
            return parser_blame(p, start, NULL);
        if (results->count == PARSE_MAX_RESULTS)
            return parser_blame(
                p, start,
                graph_fail(p->graph, "more results than the limit of %d", PARSE_MAX_RESULTS));
        if (!parser_make_room(p, &results->items, results->count, sizeof item))
            return NULL;
        results->items[results->count++] = item;
        if (!parser_accept(p, ",") && *parser_here(p) != '}')
            return parser_unexpected(p, "',' or '}'");
    } while (!parser_accept(p, "}"));
    return item.node;
}

static struct node *parse_statements(struct parser *p)
{
    while (parser_at_assignment(p)) {
        struct binding binding = {.name = parser_take_name(p)};
        binding.node = binding.name && parser_accept(p, "=") ? parse_above(p, 0) : NULL;
        if (!binding.node)
            return NULL;
        if (!parser_accept(p, ";"))
            return parser_unexpected(p, "';' and then the result");
        if (!define(p, binding))
            return NULL;
    }
    struct node *result = parser_accept(p, "{") ? parse_dictionary(p) : parse_above(p, 0);
    if (result)
        parser_accept(p, ";");
    return result && *parser_here(p) ? parser_unexpected(p, "an operator") : result;
}

/* Puts the text, and a caret under the spot, before the error's own hint. */
static void point_at(tnsr_error *error, const char *text, const char *spot)
{
    enum { BEFORE = 60, AFTER = 30 };
    char excerpt[BEFORE + AFTER + 1] = "", hint[sizeof error->hint];
    const char *from = spot - min64(spot - text, BEFORE);
    int column = 0;
    for (int i = 0; i < BEFORE + AFTER && from[i]; i++) {
        excerpt[i] = (char)((unsigned char)from[i] < ' ' ? ' ' : from[i]);
        column += from + i < spot && (from[i] & 0xc0) != 0x80;
    }
    memcpy(hint, error->hint, sizeof hint);
    error->hint[0] = '\0';
    error_hint(error, "%s", excerpt);
    error_hint(error, "%*s^", column, "");
    if (hint[0])
        error_hint(error, "%s", hint);
}

static struct node *parse_typed(struct graph *graph, const char *text,
                                const struct binding *bindings, int count, struct bindings *results)
{
    struct parser p = {.graph = graph, .at = text, .results = results};
    if (strlen(text) > PARSE_MAX_LENGTH)
        return graph_fail(graph, "expression: longer than the limit of %d bytes", PARSE_MAX_LENGTH);
    for (int i = 0; i < count; i++)
        if (!define(&p, bindings[i]))
            return NULL;
    struct node *result = graph_require_tensor(graph, parse_statements(&p));
    if (!result && graph->error->status == TNSR_ERROR_USAGE) {
        error_prefix(graph->error, "expression");
        point_at(graph->error, text, p.spot ? p.spot : text);
    }
    return result;
}

struct node *parse_expression(struct graph *graph, const char *text, const struct binding *bindings,
                              int count)
{
    return parse_typed(graph, text, bindings, count, NULL);
}

bool parse_results(struct graph *graph, const char *text, const struct binding *bindings, int count,
                   struct bindings *results)
{
    *results = (struct bindings){0};
    struct node *last = parse_typed(graph, text, bindings, count, results);
    const bool is_single = last && results->count == 0;
    if (is_single)
        results->items = graph_alloc(graph, 1, sizeof *results->items);
    if (is_single && results->items)
        results->items[results->count++].node = last;
    return last && results->count > 0;
}

struct node *parse_subscript(struct graph *graph, const char *text, struct node *node,
                             const struct table *spared)
{
    struct parser p = {.graph = graph, .at = text, .spared = spared};
    node = parse_trailers(&p, node);
    return node && *parser_here(&p) ? parser_unexpected(&p, "the end of the slice") : node;
}

struct node *parse_formula(struct graph *graph, const char *text, const struct binding *bindings,
                           int count)
{
    for (int i = 0; i < count; i++)
        if (!bindings[i].node)
            return NULL;
    graph->formula_depth++;
    struct node *result = parse_statements(
        &(struct parser){.graph = graph, .at = text, .given = bindings, .given_count = count});
    graph->formula_depth--;
    return result;
}

struct node *parse_unary(struct graph *graph, const char *formula, struct node *x)
{
    return parse_formula(graph, formula, &(struct binding){"x", x}, 1);
}
