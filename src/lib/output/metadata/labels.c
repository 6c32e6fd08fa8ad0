/* Finds what a table is to show for the positions along each axis of its results. */
#include "output/metadata/labels.h"

#include "output/metadata/coordinates.h"

void labels_leave_out_coordinates(struct results *results)
{
    int kept = 0;
    for (int i = 0; i < results->count; i++) {
        const struct tensor_entry *input = results->items[i]->input.entry;
        if (!input || !entry_is_descriptive(input))
            results->items[kept++] = results->items[i];
    }
    results->count = kept ? kept : results->count;
}

struct comparison {
    const struct tensor_entry *a, *b;
    bool is_equal;
};

static tnsr_status compare(struct session *session, void *context)
{
    struct comparison *c = context;
    return coordinates_compare(session, coordinates_of_result(session, c->a),
                               coordinates_of_result(session, c->b), &c->is_equal);
}

static tnsr_status check_grid(struct session *session, const struct tensor_entry *first,
                              const struct tensor_entry *other)
{
    struct comparison c = {.is_equal =
                               shape_equal(SHAPE_OF(&first->shape), SHAPE_OF(&other->shape)) &&
                               (!first->axes == !other->axes || first->shape.rank == 0)};
    for (int i = 0; c.is_equal && first->axes && i < first->shape.rank; i++) {
        const char *name = first->axes[i].name, *own = other->axes[i].name;
        c.a = axis_coordinate(&first->axes[i]);
        c.b = axis_coordinate(&other->axes[i]);
        c.is_equal = strcmp(name ? name : "", own ? own : "") == 0 && !c.a == !c.b;
        if (c.is_equal && c.a != c.b)
            TRY(session_evaluate_now(session, compare, &c));
    }
    if (c.is_equal)
        return TNSR_OK;
    return with_hint(fail_usage(session->error,
                                "--coords: '%s' and '%s' differ in their axes or coordinates, so "
                                "they make no table",
                                first->name, other->name),
                     session->error, "take one, as FILE:NAME does, or some, with --include");
}

static tnsr_status label_axis(struct session *session, const struct tensor_entry *entry, int index,
                              struct axis_labels *labels)
{
    const struct entry_axis *axis = entry->axes ? &entry->axes[index] : &(struct entry_axis){0};
    labels->name = axis->name ? axis->name : arena_printf(&session->arena, "dim_%d", index);
    TRY_ALLOC(labels->name, session->error);
    /* Positions under its name would pass for the coordinate. */
    if (axis->has_lost_coordinate)
        return with_hint(fail_data(session->error,
                                   "--coords: the axis '%s' has no coordinate that is still true",
                                   axis->name),
                         session->error, "in run-op -e, x.values has positions for its axes");
    if (axis->labels)
        labels->texts = coordinates_extras(axis->labels)->texts;
    if (!axis->coordinate)
        return TNSR_OK;
    labels->units = attributes_text(&axis->coordinate->attributes, "units");
    labels->calendar = attributes_text(&axis->coordinate->attributes, "calendar");
    struct node *values = coordinates_of_result(session, axis->coordinate).node;
    TRY_NODE(session, values);
    labels->numbers = values->store;
    return TNSR_OK;
}

tnsr_status labels_request(struct session *session, struct results *results)
{
    struct result *first = results->items[0];
    struct axis_labels *labels =
        ARENA_NEW(&session->arena, struct axis_labels, first->entry.shape.rank);
    TRY_ALLOC(labels, session->error);
    for (int i = 1; i < results->count; i++)
        TRY(check_grid(session, &first->entry, &results->items[i]->entry));
    for (int i = 0; i < first->entry.shape.rank; i++)
        TRY(label_axis(session, &first->entry, i, &labels[i]));
    first->request.labels = labels;
    if (!first->entry.name)
        first->entry.name = first->quantity_name ? first->quantity_name : "value";
    return TNSR_OK;
}
