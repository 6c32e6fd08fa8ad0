/* What is between the brackets of x[...]: NumPy's items, and those that name their axis. */
#include <math.h>

#include "base/sizes.h"
#include "base/text.h"
#include "expr/axes/axes.h"
#include "expr/axes/lookup.h"
#include "expr/indexing.h"
#include "expr/parser.h"
#include "tensor/scalar.h"

/* lat=3, lat=0:12, lat=[1, 5], lat=30..60 or lat=near(30) */
struct named_item {
    const char *name, *spot;
    bool is_by_value;
    struct slice_item positions;
    struct lookup values;
};

struct subscript {
    struct slice_item *items;
    const char **spots;
    int count;
    struct named_item *named;
    int named_count;
    bool has_comma;
};

/* One of start, stop and step, which may be left out, as None is. */
static bool parse_bound(struct parser *p, struct node **node)
{
    *node = NULL;
    return (*parser_here(p) && strchr(":,]", *p->at)) || (*node = parse_above(p, 0));
}

static bool read_bound(struct parser *p, const char *spot, const struct node *node, bool *present,
                       int64_t *value)
{
    struct shape list;
    *present = node && !node_is_none(node);
    if (!*present)
        return true;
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
    if (!item->name || (!parser_accept(p, "=") && !parser_unexpected(p, "'='")))
        return false;
    const char *spot = parser_here(p);
    if (!refuse_dates(p, item))
        return false;
    item->is_by_value = item->values.is_nearest = parser_accept(p, "near(");
    if (item->is_by_value)
        return read_value(p, spot, parse_above(p, 0), &item->values, &item->values.low) &&
               (parser_accept(p, ")") || parser_unexpected(p, "')'"));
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
    if (parser_at_assignment(p) || *parser_here(p) == '"' || *p->at == '\'') {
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

static struct node *apply_positional(struct parser *p, struct node *node, struct subscript *s)
{
    struct node *result = !s->has_comma && s->items->kind == SLICE_NODE && s->items->node->is_tuple
                              ? index_by_tuple(p->graph, node, s->items->node)
                              : index_apply(p->graph, node, s->items, s->count);
    for (int i = 0; !result && i < s->count; i++)
        if (s->items[i].node && s->items[i].node == p->graph->culprit)
            parser_blame(p, s->spots[i], NULL);
    return result;
}

/* Subscripts the axis of the item's name. A node that lacks it is left alone if the name is among
 * the spared ones, as it is for the other tensors of a container. */
static struct node *apply_named(struct parser *p, struct node *node, const struct subscript *s,
                                const struct named_item *item)
{
    struct slice_item items[TNSR_MAX_RANK];
    for (const struct named_item *earlier = s->named; earlier < item; earlier++)
        if (strcmp(earlier->name, item->name) == 0)
            return graph_fail(p->graph, "axis '%s' is named twice", item->name);
    if (p->spared && !axes_have(node, item->name) &&
        table_find(p->spared, item->name, strlen(item->name)))
        return node;
    const int axis = axes_find(p->graph, node, item->name);
    if (axis < 0)
        return NULL;
    for (int i = 0; i < axis; i++)
        items[i] = (struct slice_item){SLICE_RANGE, .step = 1};
    items[axis] = item->positions;
    if (item->is_by_value &&
        !lookup_positions(p->graph, &node->axes[axis], item->values, &items[axis]))
        return NULL;
    const struct node *given = item->is_by_value ? NULL : item->positions.node;
    struct node *result = index_apply(p->graph, node, items, axis + 1);
    if (!result && given && given->rank == 0)
        error_hint(p->graph->error,
                   "%s=N is a position; %s=near(N) and %s=A..B go by the coordinate", item->name,
                   item->name, item->name);
    return result;
}

/* Named items come after the others, each on its own, so that two lists pick rows and columns. */
struct node *parse_slice(struct parser *p, struct node *node)
{
    struct subscript s = {0};
    do {
        if (!parse_item(p, &s))
            return NULL;
        if (parser_accept(p, ","))
            s.has_comma = true;
        else if (*parser_here(p) != ']')
            return parser_unexpected(p, "',' or ']'");
    } while (!parser_accept(p, "]"));
    node = s.count ? apply_positional(p, node, &s) : node;
    for (int i = 0; node && i < s.named_count; i++)
        node = parser_blame(p, s.named[i].spot, apply_named(p, node, &s, &s.named[i]));
    return node;
}
