/* Axes that an expression asks for by name. */
#include "base/sizes.h"
#include "base/text.h"
#include "expr/axes/axes.h"
#include "expr/calls/function.h"
#include "expr/views.h"

static bool is_named(const struct node *node, int axis, const char *name)
{
    return axis_name(node, axis) && strcmp(axis_name(node, axis), name) == 0;
}

bool axis_name_is_placeholder(const char *name)
{
    const char *last = strrchr(name, '_');
    if (!last || !last[1] || last[1 + strspn(last + 1, "0123456789")] || last - name < 3)
        return false;
    return strncmp(last - 3, "dim", 3) == 0 && (last - 3 == name || last[-4] == '_');
}

const char *axis_column(const struct axis *axis, int64_t position)
{
    const struct axis_origin *origin = &axis->origin;
    return origin->columns && origin->step
               ? origin->columns[origin->start + position * origin->step]
               : NULL;
}

bool axes_have(const struct node *node, const char *name)
{
    int axis = 0;
    while (axis < node->rank && !is_named(node, axis, name))
        axis++;
    return axis < node->rank;
}

int axes_find(struct graph *graph, const struct node *node, const char *name)
{
    char list[200] = "";
    int found = -1, count = 0, named = 0;
    for (int i = 0; i < node->rank; i++) {
        found = is_named(node, i, name) ? i : found;
        count += is_named(node, i, name);
        named += axis_name(node, i) != NULL;
        text_append(list, sizeof list, "%s%s", i ? ", " : "",
                    axis_name(node, i) ? axis_name(node, i) : "(unnamed)");
    }
    if (count == 1)
        return found;
    (void)graph_fail(graph, "%s named '%s'", count ? "several axes are" : "no axis is", name);
    if (named)
        error_hint(graph->error, "the axes are %s", list);
    else
        error_hint(graph->error,
                   "the axes of shape %s have no names; tnsr reshape --axes gives some",
                   SHAPE_TEXT(node));
    return -1;
}

struct node *axes_resolve(struct graph *graph, const struct node *node, struct node *axes)
{
    struct node *numbers[TNSR_MAX_RANK];
    if (axes && axes->kind == NODE_TEXT) {
        const int axis = axes_find(graph, node, axes->text);
        graph->culprit = axis < 0 ? axes : graph->culprit;
        return axis < 0 ? NULL : graph_integer(graph, axis);
    }
    if (!axes || axes->kind != NODE_LIST || axes->item_count > TNSR_MAX_RANK)
        return axes;
    for (int i = 0; i < axes->item_count; i++) {
        numbers[i] = axes_resolve(graph, node, axes->items[i]);
        if (!numbers[i]) {
            graph->culprit = axes;
            return NULL;
        }
    }
    return graph_list(graph, axes->item_count, numbers);
}

struct node *axes_parse(struct graph *graph, const char *text)
{
    struct node *items[TNSR_MAX_RANK];
    int count = 0;
    for (const char *at = text, *end = text; *end || count == 0; at = end + 1) {
        at += strspn(at, " ");
        end = strchrnul(at, ',');
        char *item = graph_alloc(graph, end - at + 1, 1);
        int64_t number;
        if (!item)
            return NULL;
        if (end == at || count == TNSR_MAX_RANK)
            return graph_fail(graph, "'%s' is not an axis or a list of them", text);
        copy_bytes(item, at, end - at);
        items[count] =
            text_to_int(item, &number) ? graph_integer(graph, number) : graph_text(graph, item);
        if (!items[count++])
            return NULL;
    }
    return count == 1 ? items[0] : graph_list(graph, count, items);
}

struct node *build_coordinate(struct graph *graph, struct call *call)
{
    graph->culprit = call->args[1];
    return axes_coordinate(graph, call->args[0], call->args[1]->text);
}
