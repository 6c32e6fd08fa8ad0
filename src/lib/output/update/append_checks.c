/* Refuses an append that would put a coordinate out of order, or leave another variable behind. */
#include "output/update/append_checks.h"

#include "base/sizes.h"
#include "expr/views.h"
#include "input/coordinate_match.h"
#include "output/metadata/dimensions.h"

struct ordering {
    const char *label, *axis;
    struct values_of old;
    struct node *added;
};

static tnsr_status check_order(struct session *session, void *context)
{
    const struct ordering *o = context;
    struct coordinate_span old, added;
    TRY(coordinate_measure(
        session, (struct coordinate_values){o->old.entry, coordinates_decoded(session, o->old)},
        o->axis, &old));
    TRY(coordinate_measure(session, (struct coordinate_values){o->old.entry, o->added}, o->axis,
                           &added));
    /* A single time is the start of rising ones. */
    const bool falls = old.falls && !(old.is_time && old.rises);
    if ((!old.rises && !falls) || old.low > old.high || added.low > added.high ||
        (old.rises && added.rises && added.low > old.high) ||
        (falls && added.falls && added.high < old.low))
        return TNSR_OK;
    return with_hint(
        fail_data(
            session->error,
            "%s: its coordinate '%s' is in order, and the result's values repeat it or go back",
            o->label, o->axis),
        session->error,
        "append only the later steps, as in [%s=A..]; --region replaces steps, and tnsr concat "
        "joins in any order",
        o->axis);
}

tnsr_status append_check_order(struct session *session, const char *label, const char *axis,
                               struct values_of old, int64_t start, struct node *added)
{
    old.node = view_range(&session->graph, old.node, 0, 0, start);
    TRY_NODE(session, old.node);
    return session_evaluate_now(session, check_order, &(struct ordering){label, axis, old, added});
}

static bool bounds_coordinate(const struct tensor_entry *entry,
                              const struct tensor_entry *coordinate)
{
    const char *bounds = coordinate ? attributes_text(&coordinate->attributes, "bounds") : NULL;
    return bounds && strcmp(entry->name + name_group_length(entry->name), bounds) == 0;
}

/* In netCDF a variable that is left behind has missing values, which only bounds must not have.
 * xarray opens no Zarr store in which one name has two lengths. */
tnsr_status append_check_neighbours(struct session *session, const char *label,
                                    struct container *container, const struct tensor_entry *old,
                                    int64_t start, int64_t count, bool has_bounds)
{
    const struct tensor_entry *coordinate = old->axes ? old->axes->coordinate : NULL,
                              *behind = NULL;
    const bool is_store = format_is_folder(container->format);
    struct selection *all;
    if (!old->name || !old->axes || !old->axes->name || count == 0 ||
        !(is_store || (coordinate && attributes_find(&coordinate->attributes, "bounds"))))
        return TNSR_OK;
    TRY(dimensions_select_old(session, container, NULL, &all));
    const char *name = name_without_slash(old->name);
    for (int i = 0; i < all->count; i++) {
        const struct tensor_entry *other = all->entries[i];
        const char *own = name_without_slash(other->name);
        const int axis = entry_find_axis(other, old->axes->name), group = name_group_length(name);
        if (axis < 0 || entry_has_name(old, own) ||
            (has_bounds && bounds_coordinate(other, coordinate)) ||
            (coordinate && entry_has_name(coordinate, own)) || name_group_length(own) != group ||
            strncmp(own, name, (size_t)group) != 0)
            continue;
        const int64_t rows =
            other->storage.is_padded && axis == 0 ? other->storage.rows : other->shape.dims[axis];
        /* It is catching up with one that is ahead. */
        if (is_store && rows > start)
            return TNSR_OK;
        behind = rows < start + count && (is_store || bounds_coordinate(other, coordinate))
                     ? other
                     : behind;
    }
    if (!behind)
        return TNSR_OK;
    error_set(session->error, TNSR_ERROR_DATA,
              "%s: '%s' has the axis '%s' too, and would not grow with it", label,
              name_without_slash(behind->name), old->axes->name);
    if (is_store)
        error_hint(session->error,
                   "append a whole file, as in tnsr convert new.nc -o all.zarr --append");
    else
        error_hint(session->error, "append to '%s' first", name_without_slash(behind->name));
    return TNSR_ERROR_DATA;
}
