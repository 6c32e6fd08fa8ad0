/* What is between the brackets of x[...]: NumPy's items, and those that name their axis. */
#include <ctype.h>
#include <math.h>

#include "base/sizes.h"
#include "base/text.h"
#include "expr/axes/axes.h"
#include "expr/axes/lookup.h"
#include "expr/indexing.h"
#include "expr/syntax/parser.h"
#include "expr/values.h"
#include "tensor/scalar.h"

/* lat=3, lat=0:12, lat=[1, 5], lat=30..60, lat=near(30) or time=2007-03 */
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

/* Parses NAME=..., where the rest is positions as in any subscript, near(V), or a range of the
 * coordinate's values: A..B, A.. or ..B. */
static bool read_number(struct parser *p, const char *spot, const struct node *node,
                        struct lookup *lookup, struct lookup_value *value)
{
    if (!node)
        return false;
    lookup->has_fraction |= !dtype_is_integer(node->dtype);
    const bool is_real =
        node->kind == NODE_CONSTANT && node->rank == 0 && !dtype_is_complex(node->stored_type);
    value->number = is_real ? scalar_get(node->stored_type, node->data, 0) : NAN;
    if (isnan(value->number))
        return parser_blame(
            p, spot, graph_fail(p->graph, "a coordinate's value must be a number or a date"));
    return true;
}

/* Text in quotes, or what begins as 2007-03 does. */
static bool is_at_date(struct parser *p)
{
    static const char digits[] = "0123456789";
    const char *at = parser_here(p);
    return *at == '"' || *at == '\'' ||
           (strspn(at, digits) == 4 && at[4] == '-' && strspn(at + 5, digits) >= 1 &&
            strspn(at + 5, digits) <= 2);
}

static bool parse_date(struct parser *p, struct lookup_value *value)
{
    const char *spot = p->at, *end;
    bool is_date;
    if (isdigit((unsigned char)*spot)) {
        is_date = date_parse(&p->at, &value->date);
        value->text = arena_text(p->graph->arena, spot, p->at - spot);
        if (!value->text)
            return fail_memory(p->graph->error) == TNSR_OK;
    } else {
        end = value->text = parse_quoted(p);
        if (!end)
            return false;
        is_date = date_parse(&end, &value->date) && !*end;
    }
    if (is_date && *parser_here(p) && (strchr(",])", *p->at) || text_starts_with(p->at, "..")))
        return true;
    (void)graph_fail(p->graph, "expected a date, such as 2007-03, 2007-03-15 or 2007-03-15T06:30");
    error_hint(p->graph->error,
               "a range of dates is A..B; for a subtraction, put spaces round the -");
    return parser_blame(p, spot, NULL);
}

static bool parse_value(struct parser *p, struct lookup *lookup, struct lookup_value *value)
{
    const char *spot = parser_here(p);
    return is_at_date(p) ? parse_date(p, value)
                         : read_number(p, spot, parse_above(p, 0), lookup, value);
}

/* Parses NAME=..., where the rest is positions as in any subscript, near(V), a date, or a range of
 * the coordinate's values: A..B, A.. or ..B. */
static bool parse_named_item(struct parser *p, struct named_item *item)
{
    struct lookup *lookup = &item->values;
    *item = (struct named_item){.spot = parser_here(p), .values = {{-INFINITY}, {INFINITY}}};
    item->name = parse_name_length(p->at) ? parser_take_name(p) : parse_quoted(p);
    if (!item->name || !parser_expect(p, "="))
        return false;
    const char *spot = parser_here(p);
    item->is_by_value = true;
    if (parser_accept(p, "near(")) {
        lookup->is_nearest = true;
        return parse_value(p, lookup, &lookup->low) && parser_expect(p, ")");
    }
    if (is_at_date(p)) {
        if (!parse_date(p, &lookup->low))
            return false;
    } else if (!text_starts_with(spot, "..")) {
        if (!parse_positions(p, &item->positions))
            return false;
        item->is_by_value =
            item->positions.kind == SLICE_NODE && text_starts_with(parser_here(p), "..");
        if (!item->is_by_value)
            return true;
        if (!read_number(p, spot, item->positions.node, lookup, &lookup->low))
            return false;
    }
    if (!parser_accept(p, "..")) {
        lookup->high = lookup->low;
        return true;
    }
    return *parser_here(p) == ',' || *p->at == ']' || parse_value(p, lookup, &lookup->high);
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
    struct found_positions found; /* of a lookup, along the last item's axis */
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
    if (!item->is_by_value)
        return true;
    if (!lookup_positions(p->graph, &node->axes[axis], item->values, &out->found))
        return false;
    items[axis] = out->found.item;
    if (out->found.run_count)
        items[axis] =
            (struct slice_item){SLICE_NODE, .node = longitudes_positions(p->graph, &out->found)};
    return !out->found.run_count || items[axis].node;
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
    if (step.found.run_count && !value)
        return longitudes_take(p->graph, node, step.count - 1, &step.found);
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

/* The one named axis of what is shaped as x.time is, with extent 1 along the others; or -1. */
static int find_own_axis(const struct node *node)
{
    int own = -1;
    for (int i = 0; node_is_tensor(node) && node->rank > 1 && i < node->rank; i++) {
        if (axis_name(node, i) ? own >= 0 : node->dims[i] != 1)
            return -1;
        own = axis_name(node, i) ? i : own;
    }
    return own;
}

/* Makes such an item a vector, if it is a mask or runs along a time. `*name` gets a mask's axis. */
static bool flatten_item(struct graph *graph, const struct node *node, struct slice_item *item,
                         const char **name)
{
    struct node *own = item->kind == SLICE_NODE ? item->node : NULL;
    const int axis = own ? find_own_axis(own) : -1;
    /* x.lat[x.lat > 0] is NumPy's mask of all axes. */
    if (axis < 0 || (find_own_axis(node) == axis && shape_equal(SHAPE_OF(node), SHAPE_OF(own))))
        return true;
    if (own->dtype != TNSR_BOOL && !units_are_of_time(axis_quantity(&own->axes[axis]).units))
        return true;
    if (own->dtype == TNSR_BOOL && axes_have(node, axis_name(own, axis)))
        *name = axis_name(own, axis);
    item->node = view_squeeze(graph, own, ~(1U << axis));
    return item->node != NULL;
}

/* In x[x.time.month == 7] the mask selects along its own axis, so it becomes a named item. */
static bool name_masks(struct parser *p, const struct node *node, const struct subscript *given,
                       struct subscript *s)
{
    const char *unused;
    *s = *given;
    s->items = graph_alloc(p->graph, s->count, sizeof *s->items);
    s->named = graph_alloc(p->graph, s->named_count + s->count, sizeof *s->named);
    if (!s->items || !s->named)
        return false;
    COPY_ITEMS(s->items, given->items, given->items ? s->count : 0);
    COPY_ITEMS(s->named, given->named, given->named ? s->named_count : 0);
    for (int i = 0; i < given->named_count; i++)
        if (!s->named[i].is_by_value &&
            !flatten_item(p->graph, node, &s->named[i].positions, &unused))
            return false;
    for (int i = 0; i < s->count; i++) {
        const char *name = NULL;
        if (!flatten_item(p->graph, node, &s->items[i], &name))
            return false;
        if (name) {
            s->named[s->named_count++] =
                (struct named_item){name, s->spots[i], .positions = s->items[i]};
            s->items[i] = (struct slice_item){SLICE_RANGE, .step = 1};
        }
    }
    return true;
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
    struct subscript own;
    if (!node || !name_masks(p, node, s, &own))
        return NULL;
    for (int i = -1; node && i < own.named_count; i++)
        node = apply_step(p, node, &own, i, NULL);
    return node;
}

static struct node *assign_from(struct parser *p, struct node *node, const struct subscript *s,
                                const struct subscript *end, struct node *value);

/* Assigns through the steps of a subscript from `index` on, and then through the later ones. */
static struct node *assign_by_steps(struct parser *p, struct node *node, const struct subscript *s,
                                    int index, const struct subscript *later,
                                    const struct subscript *end, struct node *value)
{
    const bool is_last_step = index == s->named_count - 1;
    if (!is_last_step || later < end) {
        struct node *part = apply_step(p, node, s, index, NULL);
        if (!part)
            return NULL;
        value = is_last_step ? assign_from(p, part, later, end, value)
                             : assign_by_steps(p, part, s, index + 1, later, end, value);
    }
    return value ? apply_step(p, node, s, index, value) : NULL;
}

static struct node *assign_from(struct parser *p, struct node *node, const struct subscript *s,
                                const struct subscript *end, struct node *value)
{
    struct subscript own;
    return name_masks(p, node, s, &own) ? assign_by_steps(p, node, &own, -1, s + 1, end, value)
                                        : NULL;
}

struct node *subscript_assign(struct parser *p, struct node *node,
                              const struct subscript *subscripts, int count, struct node *value)
{
    node = graph_require_tensor(p->graph, node);
    value = node ? value_as_tensor(p->graph, value) : NULL;
    return value ? assign_from(p, node, subscripts, subscripts + count, value) : NULL;
}
