/* What is between the brackets of x[...]: NumPy's items, and those that name their axis. */
#include <math.h>

#include "base/sizes.h"
#include "base/text.h"
#include "expr/axes/axes.h"
#include "expr/axes/lookup.h"
#include "expr/indexing.h"
#include "expr/syntax/parser.h"
#include "expr/values.h"
#include "tensor/scalar.h"

/* lat=3, lat=0:12, lat=[1, 5], lat=30..60 or lat=near(30) */
struct named_item {
    const char *name, *spot;
    bool is_by_value;
    struct slice_item positions;
    struct lookup values;
};

/* One of start, stop and step, which may be left out, as None is. */
static bool parse_bound(struct parser *p, struct node **node)
{
    *node = NULL;
    return (*parser_here(p) && strchr(":,]", *p->at)) || (*node = parse_above(p, 0));
}

static bool read_bound(struct parser *p, const char *spot, struct node *node, bool *present,
                       int64_t *value)
{
    struct shape list;
    *present = node && !node_is_none(node);
    if (!*present)
        return true;
    if (node->rank == 0 && dtype_is_integer(node->dtype))
        node = graph_settle(p->graph, node);
    if (!node)
        return false;
    if (node->rank != 0 || node->dtype == TNSR_BOOL ||
        !graph_read_integers(p->graph, node, "", &list))
        return parser_blame(p, spot, graph_fail(p->graph, "an index must be a whole number"));
    *value = list.dims[0];
    return true;
}

static bool parse_next_bound(struct parser *p, bool *present, int64_t *value)
{
    const char *spot = parser_here(p);
    struct node *node;
    return parse_bound(p, &node) && read_bound(p, spot, node, present, value);
}

/* An item that is no range is left as a node, for index_apply to make sense of. */
static bool parse_positions(struct parser *p, struct slice_item *item)
{
    *item = (struct slice_item){.step = 1};
    const char *spot = parser_here(p);
    struct node *first;
    bool has_step;
    if (!*spot || *spot == ',' || *spot == ']')
        return parser_unexpected(p, "an index");
    if (!parse_bound(p, &first))
        return false;
    item->kind = parser_accept(p, ":") ? SLICE_RANGE : SLICE_NODE;
    item->node = first;
    return item->kind == SLICE_NODE ||
           (read_bound(p, spot, first, &item->has_start, &item->start) &&
            parse_next_bound(p, &item->has_stop, &item->stop) &&
            (!parser_accept(p, ":") || parse_next_bound(p, &has_step, &item->step)));
}

static bool read_value(struct parser *p, const char *spot, const struct node *node,
                       struct lookup *lookup, long double *value)
{
    if (!node)
        return false;
    lookup->has_fraction |= !dtype_is_integer(node->dtype);
    const bool is_real =
        node->kind == NODE_CONSTANT && node->rank == 0 && !dtype_is_complex(node->stored_type);
    *value = is_real ? scalar_get(node->stored_type, node->data, 0) : NAN;
    if (isnan(*value))
        return parser_blame(p, spot, graph_fail(p->graph, "a coordinate's value must be a number"));
    return true;
}

/* 2001-03-15 would otherwise be a subtraction. */
static bool refuse_dates(struct parser *p, const struct named_item *item)
{
    static const char digits[] = "0123456789";
    for (const char *at = p->at; *at && *at != ',' && *at != ']'; at++) {
        const bool starts_number = at == p->at || strchr(" ('\".:", at[-1]);
        if (!starts_number || strspn(at, digits) != 4 || at[4] != '-' ||
            strspn(at + 5, digits) < 1 || strspn(at + 5, digits) > 2)
            continue;
        (void)graph_fail(p->graph, "'%s' cannot be looked up by a date", item->name);
        error_hint(p->graph->error, "give numbers in its units, which tnsr info shows; for a "
                                    "subtraction, put spaces round the -");
        return parser_blame(p, at, NULL);
    }
    return true;
}

/* Parses NAME=..., where the rest is positions as in any subscript, near(V), or a range of the
 * coordinate's values: A..B, A.. or ..B. */
static bool parse_named_item(struct parser *p, struct named_item *item)
{
    *item = (struct named_item){.spot = parser_here(p), .values = {-INFINITY, INFINITY}};
    item->name = parse_name_length(p->at) ? parser_take_name(p) : parse_quoted(p);
    if (!item->name || !parser_expect(p, "="))
        return false;
    const char *spot = parser_here(p);
    if (!refuse_dates(p, item))
        return false;
    item->is_by_value = item->values.is_nearest = parser_accept(p, "near(");
    if (item->is_by_value)
        return read_value(p, spot, parse_above(p, 0), &item->values, &item->values.low) &&
               parser_expect(p, ")");
    const bool has_low = !text_starts_with(spot, "..");
    if (has_low && !parse_positions(p, &item->positions))
        return false;
    item->is_by_value = (!has_low || item->positions.kind == SLICE_NODE) && parser_accept(p, "..");
    if (!item->is_by_value)
        return true;
    if (has_low && !read_value(p, spot, item->positions.node, &item->values, &item->values.low))
        return false;
    spot = parser_here(p);
    return *spot == ',' || *spot == ']' ||
           read_value(p, spot, parse_above(p, 0), &item->values, &item->values.high);
}

static bool parse_item(struct parser *p, struct subscript *s)
{
    if (parser_at_keyword(p) || *parser_here(p) == '"' || *p->at == '\'') {
        if (s->named_count == TNSR_MAX_RANK)
            return graph_fail(p->graph, "more named axes than the limit of %d", TNSR_MAX_RANK);
        return parser_make_room(p, &s->named, s->named_count, sizeof *s->named) &&
               parse_named_item(p, &s->named[s->named_count++]);
    }
    if (!parser_make_room(p, &s->items, s->count, sizeof *s->items) ||
        !parser_make_room(p, &s->spots, s->count, sizeof *s->spots))
        return false;
    struct slice_item *item = &s->items[s->count];
    s->spots[s->count++] = parser_here(p);
    *item = (struct slice_item){SLICE_ELLIPSIS, .step = 1};
    return parser_accept(p, "...") || parse_positions(p, item);
}

/* A tuple as a whole subscript is an item for each axis. */
static bool spread_tuple(struct parser *p, struct subscript *s)
{
    const struct node *tuple = s->items->node;
    const char *spot = s->spots[0];
    s->count = tuple->item_count;
    s->items = graph_alloc(p->graph, s->count, sizeof *s->items);
    s->spots = graph_alloc(p->graph, s->count, sizeof *s->spots);
    for (int i = 0; s->items && s->spots && i < s->count; i++) {
        s->items[i] = (struct slice_item){SLICE_NODE, .node = tuple->items[i]};
        s->spots[i] = spot;
    }
    return s->items && s->spots;
}

bool parse_subscript_items(struct parser *p, struct subscript *s)
{
    bool has_comma = false;
    *s = (struct subscript){0};
    do {
        if (!parse_item(p, s))
            return false;
        if (parser_accept(p, ","))
            has_comma = true;
        else if (*parser_here(p) != ']')
            return parser_unexpected(p, "',' or ']'");
    } while (!parser_accept(p, "]"));
    return has_comma || s->count == 0 || s->items->kind != SLICE_NODE ||
           !s->items->node->is_tuple || spread_tuple(p, s);
}

/* A subscript is taken in steps: the items that go by position, and then each named one on its own,
 * so that two lists pick rows and columns. */
struct step_items {
    struct slice_item *items;
    int count;
};

/* There are no items for a node that lacks the axis, if its name is among the spared ones, as it is
 * for the other tensors of a container. */
static bool items_of_named(struct parser *p, const struct node *node, const struct subscript *s,
                           const struct named_item *item, struct step_items *out)
{
    *out = (struct step_items){0};
    for (const struct named_item *earlier = s->named; earlier < item; earlier++)
        if (strcmp(earlier->name, item->name) == 0)
            return graph_fail(p->graph, "axis '%s' is named twice", item->name);
    if (p->spared && !axes_have(node, item->name) &&
        table_find(p->spared, item->name, strlen(item->name)))
        return true;
    const int axis = axes_find(p->graph, node, item->name);
    struct slice_item *items = axis < 0 ? NULL : graph_alloc(p->graph, axis + 1, sizeof *items);
    if (!items)
        return false;
    for (int i = 0; i < axis; i++)
        items[i] = (struct slice_item){SLICE_RANGE, .step = 1};
    items[axis] = item->positions;
    *out = (struct step_items){items, axis + 1};
    return !item->is_by_value ||
           lookup_positions(p->graph, &node->axes[axis], item->values, &items[axis]);
}

/* Takes step `index`, which is -1 for the items that go by position; or assigns to it, given a
 * value. */
static struct node *apply_step(struct parser *p, struct node *node, const struct subscript *s,
                               int index, struct node *value)
{
    const struct named_item *item = index < 0 ? NULL : &s->named[index];
    struct step_items step = {s->items, s->count};
    if (item && !items_of_named(p, node, s, item, &step))
        return parser_blame(p, item->spot, NULL);
    if (step.count == 0 && !value)
        return node;
    struct node *result = value ? index_assign(p->graph, node, step.items, step.count, value)
                                : index_apply(p->graph, node, step.items, step.count);
    for (int i = 0; !result && !item && i < s->count; i++)
        if (s->items[i].node && s->items[i].node == p->graph->culprit)
            parser_blame(p, s->spots[i], NULL);
    if (result || !item)
        return result;
    if (!item->is_by_value && item->positions.node && item->positions.node->rank == 0)
        error_hint(p->graph->error,
                   "%s=N is a position; %s=near(N) and %s=A..B go by the coordinate", item->name,
                   item->name, item->name);
    return parser_blame(p, item->spot, NULL);
}

/* One item of a list, or a slice of them. */
static struct node *take_items(struct graph *graph, const struct node *list, struct slice_item item)
{
    const struct node *places =
        graph_settle(graph, index_apply(graph, graph_index(graph, list->item_count), &item, 1));
    struct node **items =
        places ? graph_alloc(graph, node_count(places), sizeof(struct node *)) : NULL;
    if (!items || places->kind != NODE_CONSTANT)
        return items ? graph_fail(graph, "a list can be sliced only up to %d items", MOST_ITEMS)
                     : NULL;
    for (int64_t i = 0; i < node_count(places); i++)
        items[i] = list->items[(int64_t)scalar_get(places->stored_type, places->data, i)];
    if (places->rank == 0)
        return items[0];
    struct node *part =
        (list->kind == NODE_LIST ? graph_items : graph_list)(graph, (int)places->dims[0], items);
    if (part && part->item_count == 0 && list->kind == NODE_CONSTANT)
        part->dtype = part->stored_type = list->dtype;
    return list->is_tuple ? value_as_tuple(part) : part;
}

struct node *subscript_take(struct parser *p, struct node *node, const struct subscript *s)
{
    const struct slice_item *only = s->count == 1 && s->named_count == 0 ? s->items : NULL;
    const bool is_range = only && only->kind == SLICE_RANGE,
               is_number = only && only->kind == SLICE_NODE && node_is_tensor(only->node) &&
                           only->node->rank == 0;
    if ((node->kind == NODE_LIST && (is_range || is_number)) ||
        (node->is_tuple && node->rank == 1 && is_range))
        return take_items(p->graph, node, *only);
    node = node->is_tuple ? graph_require_tensor(p->graph, node) : value_as_tensor(p->graph, node);
    for (int i = -1; node && i < s->named_count; i++)
        node = apply_step(p, node, s, i, NULL);
    return node;
}

static struct node *assign_from(struct parser *p, struct node *node, const struct subscript *s,
                                const struct subscript *end, int index, struct node *value)
{
    const bool is_last_step = index == s->named_count - 1;
    if (!is_last_step || s + 1 < end) {
        struct node *part = apply_step(p, node, s, index, NULL);
        value =
            part ? assign_from(p, part, s + is_last_step, end, is_last_step ? -1 : index + 1, value)
                 : NULL;
    }
    return value ? apply_step(p, node, s, index, value) : NULL;
}

struct node *subscript_assign(struct parser *p, struct node *node,
                              const struct subscript *subscripts, int count, struct node *value)
{
    node = graph_require_tensor(p->graph, node);
    value = node ? value_as_tensor(p->graph, value) : NULL;
    return value ? assign_from(p, node, subscripts, subscripts + count, -1, value) : NULL;
}
