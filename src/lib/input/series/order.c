/* The order of a series: of its files along the joined axis, and of each file's other axes. */
#include <stdlib.h>

#include "expr/axes/align.h"
#include "input/coordinate_match.h"
#include "input/series/series.h"

struct placed {
    long double key;
    int file;
};

static int by_key(const void *left, const void *right)
{
    const struct placed *a = left, *b = right;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->file - b->file;
}

/* Single levels that fall from name to name stay so. */
static bool falls_by_name(const struct coordinate_span *spans, int count)
{
    bool falls = !spans->is_time;
    for (int i = 1; i < count; i++)
        falls &= spans[i].high < spans[i - 1].low;
    return falls;
}

tnsr_status series_find_order(const struct series *series, const char *axis,
                              const struct coordinate_span *spans, const int **order)
{
    struct session *session = series->session;
    const int count = series->paths.count;
    bool rises = true, falls = true;
    for (int i = 0; i < count; i++) {
        rises &= spans[i].rises;
        falls &= spans[i].falls;
    }
    *order = NULL;
    /* Such a coordinate holds labels, as the numbers of stations are. */
    if (!rises && !falls && !spans->is_time)
        return TNSR_OK;
    falls &= !rises || falls_by_name(spans, count);

    struct placed *placed = ARENA_NEW(session->graph.arena, struct placed, count);
    int *files = ARENA_NEW(&session->arena, int, count);
    TRY_ALLOC(placed && files, session->error);
    for (int i = 0; i < count; i++)
        placed[i] = (struct placed){falls ? -spans[i].high : spans[i].low, i};
    qsort(placed, (size_t)count, sizeof *placed, by_key);
    for (int i = 0; i < count; i++) {
        const struct coordinate_span *own = &spans[files[i] = placed[i].file],
                                     *before = i ? &spans[files[i - 1]] : NULL;
        *order = files[i] != i ? files : *order;
        if (before && own->low <= before->high && own->high >= before->low)
            return with_hint(
                fail_data(session->error, "%s: its steps of '%s' repeat or overlap those of %s",
                          series->paths.items[files[i]], axis, series->paths.items[files[i - 1]]),
                session->error,
                "tnsr concat joins the slices that you give it; --drop %s joins all steps, in the "
                "order of the files' names",
                axis);
    }
    return TNSR_OK;
}

tnsr_status series_apply_order(const struct series *series, struct variable *variable,
                               const int *order)
{
    const int64_t *by_file = variable->starts;
    variable->order = order;
    if (!variable->order || !by_file)
        return TNSR_OK;
    variable->starts = ARENA_NEW(&series->session->arena, int64_t, series->paths.count + 1);
    TRY_ALLOC(variable->starts, series->session->error);
    for (int i = 0; i < series->paths.count; i++)
        variable->starts[i + 1] = variable->starts[i] + by_file[order[i] + 1] - by_file[order[i]];
    return TNSR_OK;
}

struct node *series_reorder(struct graph *graph, const struct variable *variable, int file,
                            struct node *node)
{
    for (const struct reordering *r = variable->reorderings[file]; node && r; r = r->next) {
        const int axis = entry_find_axis(variable->first, r->axis);
        if (axis >= 0 && (axis != variable->axis || variable->is_stacked) && node->rank > axis &&
            node->dims[axis] == variable->first->shape.dims[axis])
            node = align_reorder(graph, node, axis, r->positions);
    }
    return node;
}
