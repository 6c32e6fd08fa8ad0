/* The ways into the parser, and how its failures point at the text. */
#include "expr/parse.h"

#include "base/sizes.h"
#include "base/text.h"
#include "expr/syntax/parser.h"
#include "expr/values.h"

/* Puts the spot's line, and a caret under the spot, before the error's own hint. */
static void point_at(tnsr_error *error, const char *text, const char *spot)
{
    enum { BEFORE = 60, AFTER = 30 };
    char excerpt[BEFORE + AFTER + 1] = "", hint[sizeof error->hint], place[32] = "expression";
    const char *from = text;
    int line = 1, column = 0;
    for (const char *at = text; at < spot; at++) {
        line += *at == '\n' && at[1];
        from = *at == '\n' && at[1] ? at + 1 : from;
    }
    if (line > 1 || strchrnul(text, '\n')[strspn(strchrnul(text, '\n'), " \t\r\n")])
        text_append(place, sizeof place, ", line %d", line);
    error_prefix(error, place);
    from = spot - min64(spot - from, BEFORE);
    for (int i = 0; i < BEFORE + AFTER && from[i] && from[i] != '\n'; i++) {
        excerpt[i] = (char)((unsigned char)from[i] < ' ' ? ' ' : from[i]);
        column += from + i < spot && (from[i] & 0xc0) != 0x80;
    }
    memcpy(hint, error->hint, sizeof hint);
    error->hint[0] = '\0';
    error_hint(error, "%s", excerpt);
    error_hint(error, "%*s^", column, "");
    for (char *rest = hint; rest && *rest;)
        error_hint(error, "%s", strsep(&rest, "\n"));
}

bool results_of_value(struct graph *graph, struct node *value, struct bindings *results)
{
    const bool has_several = value && value->kind == NODE_LIST && value->is_tuple;
    const int count = has_several ? value->item_count : 1;
    if (count < 1 || count > PARSE_MAX_RESULTS)
        return graph_fail(graph, "there must be from 1 to %d results, and there are %d",
                          PARSE_MAX_RESULTS, count);
    *results =
        (struct bindings){value ? graph_alloc(graph, count, sizeof *results->items) : NULL, count};
    for (int i = 0; results->items && i < count; i++) {
        struct binding *item = &results->items[i];
        item->node = value_as_tensor(graph, has_several ? value->items[i] : value);
        if (!item->node)
            return false;
        if (has_several)
            item->name =
                value->item_names ? value->item_names[i] : arena_printf(graph->arena, "%d", i);
        if (has_several && !item->name)
            return fail_memory(graph->error) == TNSR_OK;
    }
    return results->items != NULL;
}

static bool parse_typed(struct graph *graph, const char *text, const struct binding *bindings,
                        int count, struct bindings *results, bool takes_several)
{
    if (strlen(text) > PARSE_MAX_LENGTH)
        return graph_fail(graph, "expression: longer than the limit of %d bytes", PARSE_MAX_LENGTH);
    const char *prepared = lines_prepare(graph, text);
    struct parser p = {.graph = graph, .at = prepared};
    for (int i = 0; i < count; i++)
        if (!parser_define(&p, bindings[i]))
            return false;
    graph->random.draws = 0;
    bool is_parsed = prepared && results_of_value(graph, parse_statements(&p), results);
    if (is_parsed && results->items->name && !takes_several)
        is_parsed = graph_fail(
            graph, "a dictionary or a tuple gives several results, and only one is taken here");
    if (!is_parsed && graph->error->status == TNSR_ERROR_USAGE)
        point_at(graph->error, text, p.spot ? text + (p.spot - prepared) : text);
    return is_parsed;
}

struct node *parse_expression(struct graph *graph, const char *text, const struct binding *bindings,
                              int count)
{
    struct bindings results;
    return parse_typed(graph, text, bindings, count, &results, false) ? results.items->node : NULL;
}

bool parse_results(struct graph *graph, const char *text, const struct binding *bindings, int count,
                   struct bindings *results)
{
    return parse_typed(graph, text, bindings, count, results, true);
}

struct node *parse_subscript(struct graph *graph, const char *text, struct node *node,
                             const struct table *spared)
{
    struct parser p = {.graph = graph, .at = lines_prepare(graph, text), .spared = spared};
    const struct randomness outer = graph->random;
    graph->random = (struct randomness){outer.seed};
    node = p.at ? graph_require_tensor(graph, parse_trailers(&p, node)) : NULL;
    graph->random = outer;
    return node && *parser_here(&p) ? parser_unexpected(&p, "the end of the slice") : node;
}

struct node *parse_definition(struct graph *graph, const char *text, const struct binding *bindings,
                              int count)
{
    for (int i = 0; i < count; i++)
        if (!bindings[i].node)
            return NULL;
    return parse_statements(&(struct parser){
        .graph = graph, .at = text, .given = bindings, .given_count = count, .is_formula = true});
}

struct node *parse_formula(struct graph *graph, const char *text, const struct binding *bindings,
                           int count)
{
    graph->formula_depth++;
    struct node *result = parse_definition(graph, text, bindings, count);
    graph->formula_depth--;
    return result;
}

struct node *parse_unary(struct graph *graph, const char *formula, struct node *x)
{
    return parse_formula(graph, formula, &(struct binding){"x", x}, 1);
}
