/* Statements: assignments, the final expression, and the lines that only tnsr's formulas have. */
#include "base/sizes.h"
#include "expr/calls/apply.h"
#include "expr/cast.h"
#include "expr/syntax/parser.h"
#include "expr/values.h"
#include "tensor/scalar.h"

enum { MOST_SUBSCRIPTS = 8 };

/* What a statement leaves. With a result or a failure, no more statements run. */
struct outcome {
    bool stops;
    struct node *result;
};

static const struct outcome GOES_ON = {false}, FAILS = {true};

static struct outcome run_line(struct parser *p);

static bool is_at_assignment(struct parser *p)
{
    const char *start = parser_here(p), *mark = scan_until(start, "=;\n");
    if (*mark != '=' || mark == start || mark[1] == '=' ||
        !(parse_name_length(start) || *start == '('))
        return false;
    return !strchr("<>!", mark[-1]) || (mark - start > 1 && mark[-2] == mark[-1]);
}

/* As in NumPy, x += y keeps the dtype and the shape of x, unless x is one number. */
static struct node *augment(struct graph *graph, const char *function, struct node *old,
                            struct node *operand, bool is_part)
{
    struct node *value = apply_operator(graph, function, graph_require_tensor(graph, old), operand);
    if (!value || (old->rank == 0 && !is_part))
        return value;
    const tnsr_dtype dtype = node_dtype_alone(old);
    if (dtype_is_integer(dtype) && !dtype_is_integer(value->dtype)) {
        (void)graph_fail(graph, "%s gives floats, which %s cannot take in place", function,
                         dtype_name(dtype));
        error_hint(graph->error, "write it out, as in x = x / 2");
        return NULL;
    }
    if (!shape_equal(SHAPE_OF(value), SHAPE_OF(old)))
        return graph_fail(graph, "a result of shape %s cannot take the place of %s",
                          SHAPE_TEXT(value), SHAPE_TEXT(old));
    if (old->literal || value->dtype == dtype)
        return value;
    return cast_for(graph, CAST_IN_EXPRESSION, value, dtype);
}

/* NAME = ..., NAME += ..., or either with subscripts after the name. */
static struct node *parse_new_value(struct parser *p, const char *start, const char *name)
{
    struct subscript subscripts[MOST_SUBSCRIPTS];
    int count = 0;
    while (count < MOST_SUBSCRIPTS && parser_accept(p, "["))
        if (!parse_subscript_items(p, &subscripts[count++]))
            return NULL;
    const char *function = parse_augmenting(p);
    struct node *value = parser_expect(p, "=") ? parse_sequence(p) : NULL,
                *whole = parser_find(p, name);
    if (!value || (!function && count == 0))
        return value;
    if (!whole)
        return parser_blame(p, start, graph_fail(p->graph, "unknown name '%s'", name));
    if (function) {
        struct node *old = whole;
        for (int i = 0; old && i < count; i++)
            old = subscript_take(p, old, &subscripts[i]);
        value = augment(p->graph, function, old, value, count > 0);
    }
    return count && value ? subscript_assign(p, whole, subscripts, count, value) : value;
}

static bool run_assignment(struct parser *p)
{
    const char *start = parser_here(p);
    struct targets targets;
    struct node *value;
    if (!parse_targets(p, &targets))
        return false;
    if (targets.unpacks)
        value = parser_expect(p, "=") ? parse_sequence(p) : NULL;
    else
        value = parse_new_value(p, start, targets.names[0]);
    if (value && parser_assign(p, &targets, value))
        return true;
    return parser_blame(p, start, NULL);
}

/* A condition that depends on the data is computed now. It is false in a description or a dry run,
 * so no shape may depend on it. */
static struct outcome run_if(struct parser *p)
{
    struct node *condition = graph_require_tensor(p->graph, parse_above(p, 0));
    uint8_t holds = 0;
    if (!condition || !parser_expect(p, ":"))
        return FAILS;
    if (node_count(condition) != 1)
        return (struct outcome){true,
                                graph_fail(p->graph, "%s: expected one number, and not shape %s",
                                           p->graph->caller, SHAPE_TEXT(condition))};
    if (condition->kind == NODE_CONSTANT && !dtype_is_complex(condition->stored_type))
        holds = scalar_get(condition->stored_type, condition->data, 0) != 0;
    else if (!p->graph->stager->read(p->graph, cast_to_dtype(p->graph, condition, TNSR_BOOL),
                                     &holds, NULL))
        return FAILS;
    if (holds)
        return run_line(p);
    p->at = strchrnul(p->at, '\n');
    return GOES_ON;
}

static struct outcome run_for(struct parser *p)
{
    struct targets targets;
    const struct node *list = parse_loop(p, &targets);
    if (!list || !parser_expect(p, ":"))
        return FAILS;
    const char *body = p->at;
    for (int i = 0; i < list->item_count; i++) {
        p->at = body;
        const struct outcome outcome =
            parser_assign(p, &targets, list->items[i]) ? run_line(p) : FAILS;
        if (outcome.stops)
            return outcome;
    }
    p->at = strchrnul(body, '\n');
    return GOES_ON;
}

/* The imports that make no name mean anything else. */
static bool accept_import(struct parser *p)
{
    static const char *const lines[] = {"import numpy as np", "import numpy",
                                        "import scipy.ndimage", "from scipy import ndimage",
                                        "import scipy.fft"};
    for (int i = 0; i < COUNT_OF(lines); i++)
        if (parser_accept_word(p, lines[i]))
            return true;
    return false;
}

static struct outcome run_result(struct parser *p)
{
    const char *start = parser_here(p);
    struct node *result = parse_sequence(p);
    if (result && !strchr(";\n", *parser_here(p)))
        result = parser_unexpected(p, "an operator");
    if (result && !p->is_formula && p->at[strspn(p->at, "; \t\r\n")]) {
        result = parser_blame(
            p, start,
            graph_fail(p->graph, "this value is not used: only the last statement is the result"));
        error_hint(
            p->graph->error,
            "give it a name, as in x = x.sort(); a line that goes on needs brackets round it");
    }
    return (struct outcome){true, result};
}

static struct outcome run_statement(struct parser *p)
{
    if (p->is_formula) {
        if (parser_accept_word(p, "if"))
            return run_if(p);
        if (parser_accept_word(p, "for"))
            return run_for(p);
        if (parser_accept_word(p, "return"))
            return run_result(p);
        if (parser_accept_word(p, "raise")) {
            const char *complaint = parse_quoted(p);
            return (struct outcome){
                true,
                complaint ? graph_fail(p->graph, "%s: %s", p->graph->caller, complaint) : NULL};
        }
    } else if (accept_import(p)) {
        return GOES_ON;
    }
    if (!is_at_assignment(p))
        return run_result(p);
    return run_assignment(p) ? GOES_ON : FAILS;
}

/* As in Python, `if` and `for` govern the rest of their line. */
static struct outcome run_line(struct parser *p)
{
    struct outcome outcome;
    do
        outcome = run_statement(p);
    while (!outcome.stops && parser_accept(p, ";") && !strchr("\n", *parser_here(p)));
    return outcome;
}

struct node *parse_statements(struct parser *p)
{
    for (;;) {
        const struct outcome outcome = run_line(p);
        if (outcome.stops)
            return outcome.result;
        const bool has_break = parser_accept(p, "\n");
        if (p->is_formula && !*parser_here(p))
            return graph_none(p->graph);
        if (!has_break)
            return parser_unexpected(p, "';' and then the result");
    }
}
