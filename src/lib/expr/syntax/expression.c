/* Operators, by precedence, and the values that they join. */
#include <ctype.h>

#include "base/sizes.h"
#include "base/text.h"
#include "expr/calls/apply.h"
#include "expr/syntax/parser.h"
#include "expr/values.h"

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
    {">", "greater", 1},      {"is not ", NULL, 1},      {"is ", NULL, 1},
    {"in ", NULL, 1},
};

static struct node *parse_atom(struct parser *p)
{
    const char *start = parser_here(p);
    if (isdigit((unsigned char)start[*start == '.']))
        return parser_blame(p, start, parse_number(p));
    if (parser_accept(p, "(") || parser_accept(p, "["))
        return parser_blame(p, start, parse_bracketed(p, *start == '(' ? ")" : "]"));
    if (parser_accept(p, "{"))
        return parse_dictionary(p);
    if (*start == '"' || *start == '\'')
        return graph_text(p->graph, parse_quoted(p));
    if (!parse_name_length(start))
        return parser_unexpected(p, "a value");
    return parser_blame(p, start, parse_name(p));
}

struct node *parse_trailers(struct parser *p, struct node *node)
{
    while (node && node->kind != NODE_NONE && !text_starts_with(parser_here(p), "..") &&
           (parser_accept(p, "[") || parser_accept(p, "."))) {
        const char *start = p->at - 1;
        struct subscript subscript;
        if (*start == '.')
            node = parse_attribute(p, node);
        else
            node =
                parse_subscript_items(p, &subscript) ? subscript_take(p, node, &subscript) : NULL;
        parser_blame(p, start, node);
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

const char *parse_augmenting(struct parser *p)
{
    const struct infix *op = next_operator(p);
    if (!op || op->precedence == COMPARISON)
        return NULL;
    p->at += strlen(op->symbol);
    return op->function;
}

/* `is None`, == between text or dtypes, and `in` for text. */
static struct node *compare_values(struct graph *graph, const struct infix *op, struct node *a,
                                   struct node *b)
{
    const bool negates = op->symbol[0] == '!' || strcmp(op->symbol, "is not ") == 0;
    if (strcmp(op->symbol, "in ") == 0) {
        if (a->kind == NODE_TEXT && b->kind == NODE_TEXT)
            return graph_bool(graph, strstr(b->text, a->text) != NULL);
        return graph_fail(graph, "'in' takes only text; write isin(x, values)");
    }
    if (!op->function && !node_is_none(b))
        return graph_fail(graph, "'is' can test only for None");
    if ((a->kind == NODE_DTYPE || b->kind == NODE_DTYPE) && !node_is_none(b)) {
        a = value_as_dtype(graph, a);
        b = a ? value_as_dtype(graph, b) : NULL;
        return b ? graph_bool(graph, (a->named_dtype == b->named_dtype) != negates) : NULL;
    }
    return graph_bool(graph, (a->kind == b->kind &&
                              (node_is_none(a) || strcmp(a->text, b->text) == 0)) != negates);
}

static struct node *operate(struct parser *p, const struct infix *op, struct node *a,
                            struct node *b)
{
    struct graph *graph = p->graph;
    if (!b)
        return NULL;
    const bool is_equality = op->symbol[1] == '=' && strchr("=!", op->symbol[0]);
    /* A formula's parameter may be text or a number, and be compared with either. */
    const bool compares_text = p->is_formula ? a->kind == NODE_TEXT || b->kind == NODE_TEXT
                                             : a->kind == NODE_TEXT && b->kind == NODE_TEXT;
    if (!op->function ||
        (is_equality && (compares_text || a->kind == NODE_DTYPE || b->kind == NODE_DTYPE)))
        return compare_values(graph, op, a, b);
    /* Python would join or repeat these. */
    const bool is_plus = strcmp(op->symbol, "+") == 0;
    if (is_plus && a->is_tuple && b->is_tuple && !p->is_formula) {
        (void)graph_fail(graph, "+ would join two tuples in Python, and add them here");
        error_hint(graph->error, "write (*a, *b) to join them, or array(a) + b to add them");
        return NULL;
    }
    if ((is_plus || strcmp(op->symbol, "*") == 0) &&
        (!graph_require_tensor(graph, a) || !graph_require_tensor(graph, b)))
        return NULL;
    return apply_operator(graph, op->function, a, b);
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
        struct node *result = operate(p, op, compared ? compared : left, right);
        left = parser_blame(
            p, start, compared ? apply_operator(p->graph, "bitwise_and", left, result) : result);
        compared = op->precedence == COMPARISON ? right : NULL;
    }
    p->nesting--;
    return left;
}
