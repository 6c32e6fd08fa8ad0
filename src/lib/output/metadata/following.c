/* Copies the attributes that stay true from the inputs to a computed result and its file. */
#include "output/metadata/following.h"

#include "base/sizes.h"
#include "expr/axes/calendar.h"
#include "input/decoding.h"
#include "input/inputs.h"
#include "output/target.h"

static tnsr_status copy_named(struct session *session, struct result *result,
                              const struct tensor_entry *from, const char *const *names)
{
    for (; *names; names++) {
        const struct attribute *attribute = attributes_find(&from->attributes, *names);
        TRY_ALLOC(!attribute ||
                      attributes_set(&result->entry.attributes, &session->arena, attribute),
                  session->error);
    }
    return TNSR_OK;
}

static tnsr_status follow_quantity(struct session *session, struct result *result,
                                   const struct quantity *quantity)
{
    static const char *const names[] = {"units", "calendar", "long_name", "standard_name", NULL};
    struct attributes *own = &result->entry.attributes;
    /* Under --cf raw, packed numbers are not in the units that are stated. */
    if (quantity->stored)
        return quantity->is_encoded && decoding_is_packed(quantity->stored)
                   ? TNSR_OK
                   : copy_named(session, result, quantity->stored, names);
    if (!units_are_of_time(quantity->units))
        return TNSR_OK;
    TRY_ALLOC(attributes_set_text(own, &session->arena, "units", quantity->units) &&
                  (!quantity->calendar ||
                   attributes_set_text(own, &session->arena, "calendar", quantity->calendar)),
              session->error);
    return TNSR_OK;
}

/* The variable that the node measures, or else the first from which it has a named axis. */
static const struct quantity *find_variable(const struct node *node)
{
    const struct quantity *found = node->quantity && node->quantity->stored ? node->quantity : NULL;
    for (int i = 0; !found && !node->quantity && i < node->rank; i++)
        found = axis_name(node, i) ? node->axes[i].origin.variable : NULL;
    return found;
}

tnsr_status follow_data(struct session *session, struct result *result, const struct node *built)
{
    static const char *const companions[] = {"coordinates", "grid_mapping", NULL};
    const struct quantity *quantity = built->quantity, *variable = find_variable(built);
    const struct tensor_entry *entry = variable ? variable->stored : NULL;
    const tnsr_dtype dtype = result->entry.dtype;
    if (quantity && *quantity->name) {
        result->quantity_name = arena_printf(&session->arena, "%s", quantity->name);
        TRY_ALLOC(result->quantity_name, session->error);
    }
    if (!output_format(session)->can.keeps_decoding)
        return TNSR_OK;
    TRY_ALLOC(attributes_copy(&result->entry.attributes, &session->arena), session->error);
    if (quantity)
        TRY(follow_quantity(session, result, quantity));
    if (!entry || !entry->axes)
        return TNSR_OK;
    /* Without this, CDO and NCO would take what is missing for values. */
    if (!session->settings->cf.is_given && decoding_marks_missing(entry) && dtype_is_float(dtype) &&
        dtype_table[dtype].has_nan)
        TRY_ALLOC(decoding_mark_nan(&result->entry.attributes, &session->arena, dtype),
                  session->error);
    /* A format without dimensions gets no companions, so it must not name any. */
    if (result->described_by.entry || !format_has_dimensions(session_target(session)->format))
        return TNSR_OK;
    result->described_by = (struct tensor_ref){variable->owner, entry};
    result->is_join = session->inputs->selections && session->inputs->selections->next;
    return copy_named(session, result, entry, companions);
}

tnsr_status follow_globals(struct session *session, struct results *results)
{
    const struct selection *first = session->inputs->selections;
    while (first && first->next)
        first = first->next;
    if (!first || results->group_count || first->axis_names.count == 0 ||
        !session_target(session)->format->can.keeps_decoding)
        return TNSR_OK;
    const struct group *listed = groups_find_root(first->groups, first->group_count);
    struct group *root = results->groups = ARENA_COPY(&session->arena, (struct group){""});
    TRY_ALLOC(root, session->error);
    if (listed) {
        root->attributes = listed->attributes;
    } else {
        TRY(input_file_hold_with(first->file, &session->arena, session->error));
        TRY(container_read_root(first->file->container, &root->attributes, session->error));
    }
    /* xarray lists there the coordinates that no variable has, and those stay behind. */
    TRY_ALLOC(attributes_copy(&root->attributes, &session->arena), session->error);
    attributes_remove(&root->attributes, attributes_find(&root->attributes, "coordinates"));
    results->group_count = root->attributes.count > 0;
    return TNSR_OK;
}
