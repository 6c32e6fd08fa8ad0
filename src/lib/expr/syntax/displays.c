/* Lists, tuples, dictionaries and comprehensions, and the names that their items are given to. */
#include "base/sizes.h"
#include "expr/syntax/parser.h"
#include "expr/values.h"

struct items {
    struct node **nodes;
    int count;
    bool has_comma; /* or a star, so one item still makes a tuple */
};

static bool add_item(struct parser *p, struct items *items, struct node *node)
{
    if (!node || !parser_make_room(p, &items->nodes, items->count, sizeof(struct node *)))
        return false;
    items->nodes[items->count++] = node;
    return true;
}

static bool parse_item(struct parser *p, struct items *items)
{
    const char *spot = parser_here(p);
    if (!parser_accept(p, "*"))
        return add_item(p, items, parse_above(p, 0));
    const struct node *list = parser_blame(p, spot, value_items(p->graph, parse_above(p, 0)));
    items->has_comma = true;
    for (int i = 0; list && i < list->item_count; i++)
        if (!add_item(p, items, list->items[i]))
            return false;
    return list && parser_spend(p, list->item_count);
}

static struct node *finish_tuple(struct parser *p, const struct items *items)
{
    if (items->count == 1 && !items->has_comma)
        return items->nodes[0];
    return value_as_tuple(graph_list(p->graph, items->count, items->nodes));
}

/* Without brackets they are several results, which stay apart even if they are constants. */
struct node *parse_sequence(struct parser *p)
{
    struct items items = {0};
    do {
        if (!parse_item(p, &items))
            return NULL;
        if (!parser_accept(p, ","))
            break;
        items.has_comma = true;
    } while (!strchr(";\n", *parser_here(p)));
    return items.has_comma ? value_results(p->graph, items.count, items.nodes, NULL)
                           : items.nodes[0];
}

bool parse_targets(struct parser *p, struct targets *targets)
{
    const bool is_bracketed = parser_accept(p, "(");
    *targets = (struct targets){0};
    do {
        if (!parser_make_room(p, &targets->names, targets->count, sizeof *targets->names))
            return false;
        targets->names[targets->count] = parser_take_name(p);
        if (!targets->names[targets->count++])
            return false;
        if (!parser_accept(p, ","))
            break;
        targets->unpacks = true;
    } while (parse_name_length(parser_here(p)));
    return !is_bracketed || parser_expect(p, ")");
}

bool parser_assign(struct parser *p, const struct targets *targets, struct node *value)
{
    if (!targets->unpacks)
        return value && parser_define(p, (struct binding){targets->names[0], value});
    const struct node *list = value_items(p->graph, value);
    if (list && list->item_count != targets->count)
        return graph_fail(p->graph, "there are %d names for %d values", targets->count,
                          list->item_count);
    for (int i = 0; list && i < targets->count; i++)
        if (!parser_define(p, (struct binding){targets->names[i], list->items[i]}))
            return false;
    return list != NULL;
}

struct node *parse_loop(struct parser *p, struct targets *targets)
{
    if (!parse_targets(p, targets))
        return NULL;
    if (!parser_accept_word(p, "in"))
        return parser_unexpected(p, "'in'");
    const char *spot = parser_here(p);
    return parser_blame(p, spot, value_items(p->graph, parse_above(p, 0)));
}

/* The `for` that follows a list's first item, or NULL. */
static const char *find_for(const char *start)
{
    for (const char *at = scan_until(start, ",f"); *at == 'f'; at = scan_until(at + 1, ",f"))
        if (at > start && strchr(" )]", at[-1]) && strncmp(at, "for ", 4) == 0)
            return at;
    return NULL;
}

/* The item's text is read again for each value. The loop's names are as they were, afterwards. */
static struct node *parse_comprehension(struct parser *p, const char *loop)
{
    const char *item = p->at;
    struct targets targets;
    struct items items = {0};
    p->at = loop + strlen("for");
    const struct node *list = parse_loop(p, &targets);
    struct binding *outer = list ? graph_alloc(p->graph, targets.count, sizeof *outer) : NULL;
    if (!outer || !parser_expect(p, "]"))
        return NULL;
    const char *end = p->at;
    for (int i = 0; i < targets.count; i++)
        outer[i] = (struct binding){targets.names[i], parser_find(p, targets.names[i])};
    for (int i = 0; i < list->item_count; i++) {
        p->at = item;
        if (!parser_spend(p, end - item) || !parser_assign(p, &targets, list->items[i]) ||
            !add_item(p, &items, parse_above(p, 0)))
            return NULL;
        if (parser_here(p) != loop)
            return parser_unexpected(p, "'for'");
    }
    for (int i = 0; i < targets.count; i++)
        if (!parser_define(p, outer[i]))
            return NULL;
    p->at = end;
    return graph_list(p->graph, items.count, items.nodes);
}

struct node *parse_bracketed(struct parser *p, const char *closer)
{
    const char *loop = *closer == ']' ? find_for(parser_here(p)) : NULL;
    struct items items = {0};
    if (loop)
        return parse_comprehension(p, loop);
    while (!parser_accept(p, closer)) {
        if (!parse_item(p, &items))
            return NULL;
        if (parser_accept(p, ","))
            items.has_comma = true;
        else if (*parser_here(p) != *closer)
            return parser_unexpected(p, *closer == ')' ? "')'" : "',' or ']'");
    }
    return *closer == ')' ? finish_tuple(p, &items)
                          : graph_list(p->graph, items.count, items.nodes);
}

static struct node *parse_entry(struct parser *p, const char **names, int count)
{
    const char *start = parser_here(p), *name = names[count] = parse_quoted(p);
    struct node *node = name && parser_expect(p, ":") ? parse_above(p, 0) : NULL;
    if (!node)
        return NULL;
    for (int i = 0; i < count; i++)
        if (strcmp(names[i], name) == 0)
            return parser_blame(p, start, graph_fail(p->graph, "two results are named '%s'", name));
    if (!*name || node_is_none(node))
        return parser_blame(p, start, graph_fail(p->graph, "a result needs a name and a tensor"));
    if (count == PARSE_MAX_RESULTS)
        return parser_blame(
            p, start, graph_fail(p->graph, "more results than the limit of %d", PARSE_MAX_RESULTS));
    return parser_blame(p, start,
                        node->is_tuple ? graph_require_tensor(p->graph, node)
                                       : value_as_tensor(p->graph, node));
}

/* It is a tuple whose items have names. */
struct node *parse_dictionary(struct parser *p)
{
    struct items items = {0};
    const char **names = NULL;
    do {
        if (!parser_make_room(p, &names, items.count, sizeof *names) ||
            !add_item(p, &items, parse_entry(p, names, items.count)))
            return NULL;
        if (!parser_accept(p, ",") && *parser_here(p) != '}')
            return parser_unexpected(p, "',' or '}'");
    } while (!parser_accept(p, "}"));
    return value_results(p->graph, items.count, items.nodes, names);
}
