/* --append: checks that results continue the tensors of the old file, and makes each a patch at its
 * end. */
#include <inttypes.h>

#include "base/sizes.h"
#include "expr/axes/align.h"
#include "expr/views.h"
#include "output/metadata/coordinates.h"
#include "output/metadata/dimensions.h"
#include "output/update/append_checks.h"
#include "output/update/patch.h"
#include "store/chunked.h"

static const struct tensor_entry *source_of(const struct result *result)
{
    return result->described_by.entry ? result->described_by.entry : &result->entry;
}

/* The axis that a whole file grows along: one that is unlimited, else a time, else the first of the
 * first data tensor. NULL where that has no name. */
static const char *find_growing_axis(const struct results *results)
{
    const char *best = NULL;
    int best_merit = 0;
    for (int i = 0; i < results->count; i++) {
        const struct tensor_entry *entry = &results->items[i]->entry,
                                  *source = source_of(results->items[i]);
        for (int k = 0; entry->axes && k < entry->shape.rank; k++) {
            const struct entry_axis *axis = &entry->axes[k];
            const int from = entry_find_axis(source, axis->name);
            int merit = k == 0 && !entry_is_descriptive(source) && !entry_names_its_axis(entry);
            merit += 2 * (axis->coordinate && coordinates_time_units(axis->coordinate));
            merit += 4 * (from >= 0 && source->shares_dimensions && source->unlimited >> from & 1);
            if (axis->name && merit > best_merit) {
                best = axis->name;
                best_merit = merit;
            }
        }
    }
    return best;
}

static bool grows(const struct tensor_entry *entry, const char *axis)
{
    return axis ? entry_find_axis(entry, axis) >= 0 : entry->shape.rank > 0;
}

tnsr_status append_check_results(struct session *session, const struct target *target,
                                 struct results *results)
{
    const char *axis = results->count > 1 ? find_growing_axis(results) : NULL;
    if (results->count == 1 && results->items[0]->entry.shape.rank == 0)
        return with_hint(
            fail_usage(session->error, "--append: the result is a scalar, which has no first axis"),
            session->error, "[None] gives it one");
    for (int i = 0; i < results->count; i++) {
        struct tensor_entry *entry = &results->items[i]->entry;
        if (!grows(entry, axis))
            continue;
        if (!results->items[i]->node || (axis && entry_find_axis(entry, axis) > 0))
            return with_hint(fail_data(session->error, "--append: '%s' cannot grow, as %s",
                                       name_without_slash(entry->name),
                                       results->items[i]->node ? "that axis is not its first"
                                                               : "it holds no numbers"),
                             session->error, "leave it out with --drop");
        entry->unlimited |= 1;
        if (!format_has_chunks(target->format) || entry->storage.chunk || entry->storage.zarr_shard)
            continue;
        int64_t *chunk = ARENA_NEW(&session->arena, int64_t, entry->shape.rank);
        entry->storage.chunk = chunk;
        TRY_ALLOC(chunk, session->error);
        chunked_choose_growing(SHAPE_OF(&entry->shape), dtype_size(entry->dtype), chunk);
    }
    return TNSR_OK;
}

static int64_t rows_of(const struct tensor_entry *old)
{
    return old->storage.is_padded ? old->storage.rows : old->shape.dims[0];
}

/* A coordinate that tnsr cannot read, such as one of strings, would fall behind. */
static tnsr_status check_no_coordinate(const struct patch *p, const struct tensor_entry *old)
{
    const char *path = old->axes->dimension
                           ? old->axes->dimension
                           : arena_printf(&p->session->arena, "%.*s%s",
                                          name_group_length(old->name), old->name, old->axes->name);
    const struct tensor_entry *found;
    TRY_ALLOC(path, p->session->error);
    TRY(container_find(p->container, path, &found, p->session->error));
    if (!found || entry_is_tensor(found) || found->unsupported.holds_nothing)
        return TNSR_OK;
    return fail_data(p->session->error, "%s: its coordinate '%s' cannot be extended: %s", p->label,
                     old->axes->name, found->unsupported.reason);
}

/* Lines the result up with the old tensor, which it must continue in its shape and axes, and gives
 * its values as that stores them. */
static tnsr_status fit(struct patch *p, struct result *result, const struct tensor_entry *old,
                       struct node **value)
{
    struct session *session = p->session;
    struct node *stored = source_node(session, (struct tensor_ref){p->old, old});
    TRY_NODE(session, stored);
    struct node *parts[] = {old->shape.rank ? view_range(&session->graph, stored, 0, 0, 0) : stored,
                            result->node},
                *empty = parts[0];
    TRY_NODE(session,
             empty && (old->shape.rank == 0 || align_join(&session->graph, parts, 2, 0, false)));
    TRY(patch_take_aligned(session, result, parts[1]));
    const struct extents shape = result->entry.shape;
    if (shape.rank != old->shape.rank ||
        memcmp(shape.dims + 1, old->shape.dims + 1,
               (size_t)(shape.rank - 1) * sizeof *shape.dims) != 0) {
        error_set(session->error, TNSR_ERROR_USAGE,
                  "%s: its shape is %s, to which %s cannot be appended", p->label,
                  SHAPE_TEXT(&old->shape), SHAPE_TEXT(&shape));
        if (shape.rank == old->shape.rank - 1)
            error_hint(session->error, "[None] makes the result one row, as in 'frame.npy[None]'");
        return TNSR_ERROR_USAGE;
    }
    *value = patch_store_like(p, old, result);
    TRY_NODE(session, *value);
    return patch_check_axes(p, &result->entry, empty, 1);
}

static const struct tensor_entry *first_coordinate(const struct tensor_entry *entry)
{
    return entry->axes ? entry->axes->coordinate : NULL;
}

/* `own` is the coordinate of the result's first axis, or NULL. */
static tnsr_status extend_axis(struct patch *p, struct results *patches,
                               const struct tensor_entry *old, const struct tensor_entry *own,
                               int64_t start)
{
    if (!old->name || !old->axes || !old->axes->name || entry_names_its_axis(old))
        return TNSR_OK;
    if (!old->axes->coordinate)
        return check_no_coordinate(p, old);
    if (!own)
        return fail_data(
            p->session->error,
            "%s: its axis '%s' has a coordinate, and the result has none to extend it with",
            p->label, old->axes->name);
    return append_extend_coordinate(p, patches, old, own, start);
}

static tnsr_status add_patch(struct session *session, struct results *patches,
                             struct result *result)
{
    TRY_ALLOC(ARENA_GROW(&session->arena, patches->items, patches->count), session->error);
    patches->items[patches->count++] = result;
    return TNSR_OK;
}

tnsr_status append_one(struct patch *p, struct results *results, const struct tensor_entry *old)
{
    struct result *result = results->items[0];
    struct results patches = {0};
    struct node *value;
    TRY(fit(p, result, old, &value));
    const struct tensor_entry *own = first_coordinate(&result->entry);
    TRY(append_check_neighbours(p->session, p->label, p->container, old, rows_of(old),
                                value->dims[0], own && coordinates_extras(own)->bounds));
    TRY(add_patch(p->session, &patches, result));
    TRY(extend_axis(p, &patches, old, own, rows_of(old)));
    *results = patches;
    return patch_make_at(p, result, old, value, rows_of(old));
}

/* A result of a whole file, and what the old file has in its place. */
struct pair {
    struct result *result;
    const struct tensor_entry *old;
    struct patch patch;
};

/* The axis's coordinate and bounds are extended from those that the data have. */
static bool describes_axis(const struct tensor_entry *old)
{
    const struct tensor_entry *coordinate = old->shape.rank ? first_coordinate(old) : NULL;
    const char *bounds = coordinate ? attributes_text(&coordinate->attributes, "bounds") : NULL;
    return entry_names_its_axis(old) ||
           (bounds && strcmp(old->name + name_group_length(old->name), bounds) == 0);
}

/* Whether the values are those that the old tensor has, from row `start` on. */
static tnsr_status has_values(const struct pair *pair, struct node *value, int64_t start, bool *has)
{
    static const struct tensor_entry as_stored;
    struct session *session = pair->patch.session;
    struct node *stored = coordinates_of_entry(session, pair->patch.old, pair->old).node;
    TRY_NODE(session, stored && value);
    if (start > 0)
        stored = view_range(&session->graph, stored, 0, start, stored->dims[0]);
    return coordinates_compare(session, (struct values_of){&as_stored, stored},
                               (struct values_of){&as_stored, axes_strip(&session->graph, value)},
                               has);
}

/* What lacks the axis is in the old file already, or it would be lost. */
static tnsr_status check_constant(const struct pair *pair)
{
    struct session *session = pair->patch.session;
    struct result *result = pair->result;
    bool is_equal = true;
    if (!result->node || describes_axis(pair->old) ||
        attributes_find(&pair->old->attributes, "grid_mapping_name"))
        return TNSR_OK;
    struct node *stored = source_node(session, (struct tensor_ref){pair->patch.old, pair->old});
    TRY_NODE(session, stored);
    TRY(patch_take_aligned(session, result, align_with(&session->graph, stored, result->node)));
    TRY(has_values(pair, patch_store_like(&pair->patch, pair->old, result), 0, &is_equal));
    if (is_equal)
        return TNSR_OK;
    return with_hint(fail_data(session->error,
                               "%s: it does not grow, but differs from the result's",
                               pair->patch.label),
                     session->error, "leave it out with --drop");
}

/* One that is ahead of the others was appended to by a run that was killed, if it has these rows.
 */
static tnsr_status append_pair(struct pair *pair, struct results *patches, int64_t start)
{
    struct patch *p = &pair->patch;
    struct node *value;
    bool is_done = false;
    TRY(fit(p, pair->result, pair->old, &value));
    if (rows_of(pair->old) == start) {
        TRY(add_patch(p->session, patches, pair->result));
        return patch_make_at(p, pair->result, pair->old, value, start);
    }
    TRY(has_values(pair, value, start, &is_done));
    return is_done ? TNSR_OK
                   : fail_data(p->session->error,
                               "%s: it has %" PRId64 " rows, but another variable has %" PRId64,
                               p->label, rows_of(pair->old), start);
}

/* Every variable along the axis must grow. */
static tnsr_status check_all_grow(const struct patch *p, const struct table *given,
                                  const char *axis)
{
    struct selection *all;
    TRY(dimensions_select_old(p->session, p->container, p->target->ref.name, &all));
    for (int i = 0; axis && i < all->count; i++) {
        const struct tensor_entry *old = all->entries[i];
        const char *name = name_without_slash(old->name);
        if (grows(old, axis) && !old->unsupported.holds_nothing && !describes_axis(old) &&
            !table_find(given, name, strlen(name)))
            return fail_data(p->session->error,
                             "%s: '%s' has the axis '%s' too, and would not grow",
                             p->target->ref.file, name, axis);
    }
    return TNSR_OK;
}

/* `*found` counts those that the old file has. */
static tnsr_status pair_up(const struct patch *p, const struct results *results, struct pair *pairs,
                           struct table *given, int *found)
{
    struct session *session = p->session;
    const char *lacking = NULL;
    for (int i = 0; i < results->count; i++) {
        const char *name = name_without_slash(results->items[i]->entry.name);
        void **place = table_place(given, &session->arena, name, strlen(name));
        TRY_ALLOC(place, session->error);
        *place = &pairs[i];
        pairs[i] = (struct pair){results->items[i], .patch = *p};
        if (results->items[i]->node)
            TRY(patch_find_old(&pairs[i].patch, name, &pairs[i].old));
        else
            TRY(container_find(p->container, name, &pairs[i].old, session->error));
        *found += pairs[i].old && !pairs[i].old->unsupported.holds_nothing;
        lacking = pairs[i].old ? lacking : name;
    }
    if (*found == 0 || !lacking)
        return TNSR_OK;
    return with_hint(
        fail_data(session->error, "%s: it has no '%s' to append to", p->target->ref.file, lacking),
        session->error, "leave that out with --drop");
}

static tnsr_status check_same_axis(const struct pair *lead, const struct tensor_entry *coordinate,
                                   int64_t count, const struct pair *pair)
{
    struct session *session = lead->patch.session;
    const struct tensor_entry *own = first_coordinate(&pair->result->entry);
    bool is_same = pair->result->entry.shape.dims[0] == count && !own == !coordinate;
    if (is_same && own != coordinate)
        TRY(coordinates_compare(session, coordinates_of_result(session, coordinate),
                                coordinates_of_result(session, own), &is_same));
    return is_same ? TNSR_OK
                   : fail_data(session->error, "%s and %s would grow by different steps",
                               lead->patch.label, pair->patch.label);
}

tnsr_status append_several(struct patch *p, struct results *results)
{
    struct session *session = p->session;
    const char *axis = find_growing_axis(results);
    struct pair *pairs = ARENA_NEW(&session->arena, struct pair, results->count),
                *end = pairs + results->count, *lead = NULL;
    struct results patches = {0};
    struct table given = {0};
    int found = 0;
    TRY_ALLOC(pairs, session->error);
    TRY(pair_up(p, results, pairs, &given, &found));
    if (found == 0)
        return TNSR_OK;
    TRY(check_all_grow(p, &given, axis));
    for (struct pair *pair = pairs; pair < end; pair++) {
        if (!grows(&pair->result->entry, axis))
            TRY(check_constant(pair));
        else if (!describes_axis(pair->old) && pair->old->shape.rank > 0 &&
                 (!lead || rows_of(pair->old) < rows_of(lead->old)))
            lead = pair;
    }
    if (!lead)
        return fail_data(session->error, "%s: no variable of it would grow", p->target->ref.file);

    const struct tensor_entry *coordinate = first_coordinate(&lead->result->entry);
    const int64_t start = rows_of(lead->old), count = lead->result->entry.shape.dims[0];
    if (first_coordinate(lead->old) && coordinate && !coordinates_extras(coordinate)->bounds &&
        attributes_find(&first_coordinate(lead->old)->attributes, "bounds"))
        return fail_data(session->error, "%s: its axis '%s' has bounds, and the result's has none",
                         lead->patch.label, lead->old->axes->name);
    for (struct pair *pair = pairs; pair < end; pair++) {
        if (!grows(&pair->result->entry, axis) || describes_axis(pair->old))
            continue;
        if (axis)
            TRY(check_same_axis(lead, coordinate, count, pair));
        TRY(append_pair(pair, &patches,
                        axis || !pair->old->shape.rank ? start : rows_of(pair->old)));
    }
    TRY(extend_axis(&lead->patch, &patches, lead->old, coordinate, start));
    p->in_place = lead->patch.in_place;
    *results = patches;
    return TNSR_OK;
}
