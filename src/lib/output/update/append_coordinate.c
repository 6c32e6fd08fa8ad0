/* Extends the coordinate of the axis that is appended along, and its bounds. */
#include "base/sizes.h"
#include "expr/axes/times.h"
#include "expr/cast.h"
#include "expr/views.h"
#include "input/decoding.h"
#include "output/collect.h"
#include "output/metadata/coordinates.h"
#include "output/metadata/dimensions.h"
#include "output/update/append_checks.h"
#include "output/update/patch.h"

/* What values are of that need no decoding. */
static const struct tensor_entry decoded;

/* The coordinate or its bounds. */
struct extension {
    const struct tensor_entry *old, *own;
    struct node *values; /* decoded, in the old units */
    struct node *stored; /* as the old one stores them, or in a wider dtype */
};

/* Whether another tensor has come further along the coordinate. If none has, what lies beyond was
 * left by an append that was killed. */
static tnsr_status is_led(const struct patch *p, const struct tensor_entry *old, int64_t start,
                          bool *is)
{
    const struct tensor_entry *coordinate = old->axes->coordinate;
    const char *bounds = attributes_text(&coordinate->attributes, "bounds");
    struct selection *all;
    TRY(dimensions_select_old(p->session, p->container, NULL, &all));
    *is = old->storage.is_padded;
    for (int k = 0; k < all->count; k++) {
        const struct tensor_entry *entry = all->entries[k];
        if (!entry->axes || entry->is_coordinate ||
            (bounds && strcmp(entry->name + name_group_length(entry->name), bounds) == 0))
            continue;
        for (int i = 0; i < entry->shape.rank; i++)
            *is |= entry->axes[i].coordinate && entry->shape.dims[i] > start &&
                   strcmp(entry->axes[i].coordinate->name, coordinate->name) == 0;
    }
    return TNSR_OK;
}

static tnsr_status fail_inexact(const struct patch *p, const struct tensor_entry *old)
{
    return with_hint(
        fail_data(p->session->error,
                  "%s: its coordinate '%s' is %s, which cannot hold the result's exactly", p->label,
                  name_without_slash(old->name), dtype_name(old->dtype)),
        p->session->error,
        "join the two into a new output, as in tnsr convert 'part*.nc' -o all.nc");
}

/* Times are rebased to the old units, and may widen the old dtype. A Zarr array's cannot change
 * without a moment at which it is damaged. `from` and `to` are NULL for what is no time. */
static tnsr_status prepare_values(const struct patch *p, struct extension *e,
                                  const struct time_units *from, const struct time_units *to)
{
    struct session *session = p->session;
    struct graph *graph = &session->graph;
    const struct values_of given = coordinates_of_result(session, e->own);
    const bool is_plain = !decoding_cause(e->old) || entry_is_datetime64(e->old);
    tnsr_dtype dtype = is_plain ? e->old->dtype : TNSR_F64;
    bool is_equal;
    e->values = coordinates_decoded(session, given);
    if (from) {
        TRY_NODE(session, times_widen(graph, e->values, from, to, &dtype));
        e->values = times_rebase(graph, e->values, from, to, dtype);
    }
    TRY_NODE(session, e->values);
    if (is_plain && dtype != e->old->dtype && format_is_folder(p->format))
        return fail_inexact(p, e->old);
    e->stored = is_plain ? cast_to_dtype(graph, e->values, dtype)
                         : decoding_invert(graph, e->old, e->values);
    TRY_NODE(session, e->stored);
    struct node *back =
        is_plain ? e->stored : coordinates_decoded(session, (struct values_of){e->old, e->stored});
    TRY(coordinates_compare(session, (struct values_of){&decoded, e->values},
                            (struct values_of){&decoded, back}, &is_equal));
    return is_equal ? TNSR_OK : fail_inexact(p, e->old);
}

/* Whether the old one has these values from `start` on already, as far as it goes. */
static tnsr_status compare_ahead(const struct patch *p, const struct extension *e, int64_t start,
                                 bool *is_equal, bool *has_all)
{
    struct session *session = p->session;
    const int64_t count = e->values->dims[0],
                  rows = e->old->storage.is_padded ? e->old->storage.rows : e->old->shape.dims[0],
                  known = max64(min64(rows - start, count), 0);
    struct node *earlier =
        coordinates_decoded(session, coordinates_of_entry(session, p->old, e->old));
    TRY_NODE(session, earlier);
    TRY(coordinates_compare(
        session,
        (struct values_of){&decoded, view_range(&session->graph, earlier, 0, start, start + known)},
        (struct values_of){&decoded, view_range(&session->graph, e->values, 0, 0, known)},
        is_equal));
    *has_all = *is_equal && known == count;
    return TNSR_OK;
}

static tnsr_status add_patch(struct patch *p, struct results *results, const struct extension *e,
                             int64_t start)
{
    struct result *result;
    TRY(collect_result(p->session, results, &result));
    TRY(patch_make_at(p, result, e->old, e->stored, start));
    result->entry.is_auxiliary = true;
    return TNSR_OK;
}

/* Where the old coordinate has bounds and the result's has none, the neighbours' check refuses. */
static tnsr_status extend_bounds(struct patch *p, struct results *results,
                                 const struct extension *coordinate, int64_t start)
{
    struct session *session = p->session;
    const char *name = attributes_text(&coordinate->old->attributes, "bounds");
    struct extension e = {.own = coordinates_extras(coordinate->own)->bounds};
    struct time_units from, to;
    bool is_equal, has_all;
    if (name && e.own)
        TRY(selection_find_beside(session, (struct tensor_ref){p->old, coordinate->old}, name,
                                  &e.old));
    if (!e.old)
        return TNSR_OK;
    if (!entry_is_tensor(e.old) || e.old->shape.rank != 2 || e.old->shape.dims[1] != 2)
        return fail_data(session->error, "%s: its bounds '%s' are not pairs", p->label, name);
    const bool is_time = coordinates_read_units(coordinate->own, &from) &&
                         coordinates_read_units(coordinate->old, &to);
    TRY(prepare_values(p, &e, is_time ? &from : NULL, &to));
    TRY(compare_ahead(p, &e, start, &is_equal, &has_all));
    return has_all ? TNSR_OK : add_patch(p, results, &e, start);
}

tnsr_status append_extend_coordinate(struct patch *p, struct results *results,
                                     const struct tensor_entry *old, const struct tensor_entry *own,
                                     int64_t start)
{
    struct session *session = p->session;
    struct extension e = {old->axes->coordinate, own};
    const char *name = old->axes->name, *unlike = coordinates_unlike_units(e.old, own);
    const bool is_time = coordinates_can_rebase(e.old, own);
    struct time_units from, to;
    bool is_equal, has_all, is_behind = false;
    if (unlike && (!is_time || attributes_find(&e.old->attributes, "climatology")))
        return fail_data(session->error,
                         "%s: its coordinate '%s' and the result's differ in their %s", p->label,
                         name, unlike);
    coordinates_read_units(own, &from);
    coordinates_read_units(e.old, &to);
    TRY(prepare_values(p, &e, is_time ? &from : NULL, &to));
    TRY(compare_ahead(p, &e, start, &is_equal, &has_all));
    if (!is_equal)
        TRY(is_led(p, old, start, &is_behind));
    if (is_behind)
        return fail_data(
            session->error,
            "%s: it is shorter than its coordinate '%s', whose next values are not the result's",
            p->label, name);
    if (!has_all)
        TRY(append_check_order(session, p->label, name,
                               coordinates_of_entry(session, p->old, e.old), start, e.values));
    TRY(extend_bounds(p, results, &e, start));
    return has_all ? TNSR_OK : add_patch(p, results, &e, start);
}
