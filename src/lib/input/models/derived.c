/* Builds the node of an entry that is a formula over others. */
#include <math.h>

#include "base/sizes.h"
#include "expr/parse.h"
#include "expr/views.h"
#include "input/models/model.h"

tnsr_status derived_check(struct tensor_ref tensor, tnsr_error *error)
{
    const struct derivation *derivation = tensor.entry->decoding.derivation;
    if (!derivation || !derivation->refusal || tensor.selection->is_rest)
        return TNSR_OK;
    return with_hint(fail_data(error, "%s:%s: %s", tensor.selection->file->label,
                               tensor.entry->name, derivation->refusal),
                     error, "--cf raw, or a tensor's NAME, gives the values as they are stored");
}

/* `file` is the row that each part of a pattern has for one model, or -1. */
static struct node *apply(struct graph *graph, const struct derivation *d,
                          struct node *const *parts, int64_t file)
{
    struct binding bindings[COUNT_OF(d->parts) + COUNT_OF(d->numbers)];
    int count = 0;
    for (int i = 0; i < COUNT_OF(d->parts) && d->parts[i].name; i++) {
        struct node *part = parts[i];
        if (file >= 0 && d->parts[i].tensor.entry)
            part = view_slice(graph, part, &(struct slice_item){SLICE_INDEX, .start = file}, 1);
        bindings[count++] = (struct binding){d->parts[i].name, part};
    }
    for (int i = 0; i < COUNT_OF(d->numbers) && d->numbers[i].name; i++) {
        const double value = d->numbers[i].value;
        bindings[count++] =
            (struct binding){d->numbers[i].name, value == trunc(value) ? graph_integer(graph, value)
                                                                       : graph_float(graph, value)};
    }
    return parse_formula(graph, d->formula, bindings, count);
}

static struct node *apply_to_files(struct graph *graph, const struct derivation *d,
                                   struct node *const *parts, int count)
{
    struct node **rows = graph_alloc(graph, count, sizeof(struct node *));
    for (int i = 0; rows && i < count; i++) {
        rows[i] = view_new_axis(graph, apply(graph, d, parts, i), 0);
        if (!rows[i])
            return NULL;
    }
    return rows ? view_concat(graph, count, rows, 0) : NULL;
}

struct node *derived_build(struct session *session, struct tensor_ref tensor)
{
    struct graph *graph = &session->graph;
    const struct tensor_entry *entry = tensor.entry;
    const struct derivation *d = entry->decoding.derivation;
    struct node *parts[COUNT_OF(d->parts)] = {0};
    for (int i = 0; i < COUNT_OF(d->parts) && d->parts[i].name; i++) {
        parts[i] =
            d->parts[i].tensor.entry ? source_node(session, d->parts[i].tensor) : graph_none(graph);
        if (!parts[i])
            return NULL;
    }
    struct node *node = tensor.selection->series
                            ? apply_to_files(graph, d, parts, (int)entry->shape.dims[0])
                            : apply(graph, d, parts, -1);
    node = graph_retype(graph, node, entry->dtype);
    if (node)
        node->is_cast = false;
    else
        error_prefix(graph->error, entry->name);
    return node;
}
