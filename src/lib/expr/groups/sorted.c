/* Groups for a function that needs each one's elements together, as a median does. Groups of one
 * size are rows of one tensor, and n elements have fewer than sqrt(2 n) sizes. */
#include <stdlib.h>

#include "base/sizes.h"
#include "expr/groups/bands.h"
#include "expr/indexing.h"
#include "expr/parse.h"
#include "expr/views.h"

struct group {
    int64_t size, start; /* among the sorted codes */
    int64_t index;
};

static int by_size(const void *left, const void *right)
{
    const struct group *a = left, *b = right;
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

/* Codes of -1 come first when they are sorted. */
static struct group *list_by_size(struct graph *graph, const struct keyed *keyed, int64_t first,
                                  int64_t end)
{
    struct group *groups = graph_alloc(graph, end - first, sizeof *groups);
    int64_t start = node_count(keyed->codes);
    for (int64_t i = keyed->count - 1; groups && i >= first; i--) {
        start -= keyed->sizes[i];
        if (i < end)
            groups[i - first] = (struct group){keyed->sizes[i], start, i - first};
    }
    if (groups)
        qsort(groups, (size_t)(end - first), sizeof *groups, by_size);
    return groups;
}

static int64_t count_alike(const struct group *groups, int64_t left)
{
    int64_t count = 1;
    while (count < left && groups[count].size == groups->size)
        count++;
    return count;
}

/* The places among the sorted codes of these groups' elements, group after group. */
static struct node *list_places(struct graph *graph, const struct group *groups, int64_t count)
{
    struct node **parts = graph_alloc(graph, count, sizeof(struct node *));
    int64_t *starts = graph_alloc(graph, count, sizeof *starts);
    int part_count = 0;
    if (!parts || !starts)
        return NULL;
    for (int64_t i = 0; i < count; i++)
        starts[i] = groups[i].start;
    for (int64_t done = 0, alike; done < count; done += alike) {
        alike = count_alike(groups + done, count - done);
        parts[part_count++] = FORMULA(
            graph, "ravel(starts[:, None] + arange(size))",
            {"starts", graph_constant(graph, TNSR_I64, &(struct shape){1, {alike}}, starts + done)},
            {"size", graph_integer(graph, groups[done].size)});
    }
    return parse_unary(graph, "concatenate(x)", graph_items(graph, part_count, parts));
}

/* Reduces `count` groups of one size, which begin at that position along the axis. */
static struct node *reduce_alike(struct graph *graph, const struct keyed *keyed, struct node *x,
                                 int64_t start, int64_t count, int64_t size, keyed_reducer *reduce,
                                 const void *context)
{
    const int axis = __builtin_ctz(keyed->key_axes);
    const uint32_t before = keyed->other_axes & (keyed->key_axes - 1),
                   after = keyed->other_axes & ~before;
    struct shape shape = shape_make(axis, x->dims);
    shape.dims[shape.rank++] = count;
    shape.dims[shape.rank++] = size;
    for (int i = axis + 1; i < x->rank; i++)
        shape.dims[shape.rank++] = x->dims[i];
    struct node *rows = view_reshape(graph, view_range(graph, x, axis, start, start + count * size),
                                     &shape),
                *axes = axes_of_bits(graph, before | (keyed->key_axes | after) << 1);
    return rows && axes ? reduce(graph, context, (struct node *[]){rows, NULL}, axes) : NULL;
}

struct node *keyed_reduce_sorted(struct graph *graph, struct keyed keyed, int64_t first,
                                 int64_t end, keyed_reducer *reduce, const void *context)
{
    const int64_t count = end - first;
    if (keyed.operands[0]->rank == TNSR_MAX_RANK)
        return graph_fail(graph, "the rank is above the limit of %d", TNSR_MAX_RANK - 1);
    struct node *order = keyed_order(graph, &keyed), *x = keyed.operands[0];
    const struct group *groups = order ? list_by_size(graph, &keyed, first, end) : NULL;
    struct node **parts = graph_alloc(graph, count, sizeof(struct node *));
    int64_t *places = graph_alloc(graph, count, sizeof *places);
    if (!groups || !parts || !places)
        return NULL;
    const bool are_alike = count_alike(groups, count) == count,
               is_in_place = keyed.rises && are_alike;
    int64_t start = is_in_place ? groups->start : 0;
    if (!is_in_place) {
        struct node *positions = index_take(graph, order, list_places(graph, groups, count), 0);
        x = index_take(graph, x, graph->stager->keep(graph, positions, true),
                       __builtin_ctz(keyed.key_axes));
    }
    int part_count = 0;
    for (int64_t done = 0, alike; x && done < count; done += alike) {
        alike = count_alike(groups + done, count - done);
        parts[part_count] =
            reduce_alike(graph, &keyed, x, start, alike, groups[done].size, reduce, context);
        if (!parts[part_count++])
            return NULL;
        start += alike * groups[done].size;
    }
    if (!x || are_alike)
        return parts[0];
    for (int64_t i = 0; i < count; i++)
        places[groups[i].index] = i;
    return FORMULA(graph, "take(concatenate(parts, axis), places, axis)",
                   {"parts", graph_items(graph, part_count, parts)},
                   {"places", graph_constant(graph, TNSR_I64, &(struct shape){1, {count}}, places)},
                   {"axis", graph_integer(graph, -1 - keyed_axes_after(&keyed))});
}
