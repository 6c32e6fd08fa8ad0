/* Turns a result into a patch: the box of an old tensor that changes, filled out to whole chunks
 * with old values. */
#include "output/update/patch.h"

#include <sys/stat.h>

#include "base/sizes.h"
#include "base/text.h"
#include "expr/axes/align.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "expr/views.h"
#include "input/coordinates.h"
#include "input/decoding.h"
#include "output/metadata/coordinates.h"
#include "output/metadata/dimensions.h"
#include "session/run.h"

tnsr_status patch_check_result(struct session *session, const struct target *target,
                               struct results *results)
{
    const struct settings *settings = session->settings;
    const struct result *result = results->items[0];
    if (settings->append && settings->region)
        return fail_usage(session->error, "give --append or --region, not both");
    if (settings->append && results->count > 1 && target->format->is_container)
        return append_check_results(session, target, results);
    if (results->count > 1 || result->request.members || result->request.is_copied)
        return fail_usage(session->error, "%s: it takes the values of one tensor",
                          settings->append ? "--append" : "--region");
    results->is_collection = false;
    return settings->append ? append_check_results(session, target, results) : TNSR_OK;
}

struct node *patch_store_like(const struct patch *p, const struct tensor_entry *old,
                              const struct result *result)
{
    struct session *session = p->session;
    struct graph *graph = &session->graph;
    const struct settings *settings = session->settings;
    const struct tensor_entry *own = &result->entry;
    const bool is_alike = decoding_is_alike(old, own) && own->dtype == old->dtype;
    const bool is_stored = settings_read_raw(settings) || (decoding_cause(old) && is_alike);
    struct node *node = result->unrounded ? result->unrounded : result->node;
    if (settings->dtype.is_given && !result->unrounded && settings->dtype.value != old->dtype &&
        format_stored_dtype(p->format, settings->dtype.value) != old->dtype)
        return graph_fail(graph, "%s: it keeps its dtype, %s, so --dtype cannot be %s", p->label,
                          dtype_name(old->dtype), dtype_name(settings->dtype.value));
    if (is_stored && decoding_cause(own) && !decoding_is_alike(old, own)) {
        (void)fail_data(session->error, "%s: it is packed differently from the result", p->label);
        error_hint(session->error,
                   "without --cf raw, the decoded values are packed as it is packed");
        return NULL;
    }
    if (result->unrounded && settings->check.is_given)
        node = cast_require_finite(graph, cast_to_dtype(graph, node, node->dtype));
    if (!is_stored && decoding_is_needed(own) &&
        !(own->dtype == old->dtype && !decoding_cause(own) && old->decoding.is_prefilled &&
          own->decoding.is_prefilled && !decoding_marks_missing(old)))
        node = decoding_apply(graph, own, node, p->label, &(struct notifier){0});
    if (!is_stored && decoding_cause(old))
        return decoding_invert(graph, old, node);
    return cast_for(graph, CAST_OF_PATCH,
                    dtype_is_integer(old->dtype) ? cast_require_whole(graph, node) : node,
                    old->dtype);
}

tnsr_status patch_take_aligned(struct session *session, struct result *result, struct node *aligned)
{
    const bool has_changed = aligned != result->node;
    result->node = aligned;
    TRY_NODE(session, result->node);
    return has_changed ? result_describe(session, result, aligned) : TNSR_OK;
}

static struct node *take_box(struct graph *graph, struct node *node, const struct box *box)
{
    for (int i = 0; node && i < box->rank; i++)
        node = view_range(graph, node, i, box->start[i], box->start[i] + box->count[i]);
    return node;
}

/* Puts the old values between the new ones, so that the box has no steps. */
static struct node *fill_steps(struct graph *graph, struct node *old, struct node *value,
                               struct box *place)
{
    struct node *mask = NULL;
    for (int i = 0; value && i < place->rank; i++) {
        if (place->step[i] == 1)
            continue;
        struct node *step = graph_integer(graph, place->step[i]);
        struct shape lined_up = {place->rank};
        place->count[i] = (place->count[i] - 1) * place->step[i] + 1;
        place->step[i] = 1;
        for (int k = 0; k < lined_up.rank; k++)
            lined_up.dims[k] = k == i ? place->count[i] : 1;
        value = view_range(graph,
                           FORMULA(graph, "repeat(x, step, axis)", {"x", value}, {"step", step},
                                   {"axis", graph_integer(graph, i)}),
                           i, 0, place->count[i]);
        mask = FORMULA(graph, "earlier & (i % step == 0)",
                       {"earlier", mask ? mask : graph_scalar(graph, TNSR_BOOL, 1)},
                       {"i", view_reshape(graph, graph_index(graph, place->count[i]), &lined_up)},
                       {"step", step});
        value = mask ? value : NULL;
    }
    return mask ? cast_to_dtype(graph,
                                FORMULA(graph, "where(mask, x, old)", {"mask", mask}, {"x", value},
                                        {"old", take_box(graph, old, place)}),
                                old->dtype)
                : value;
}

/* Widens the box to the grid, with the old values as margins. */
static struct node *fill_margins(struct graph *graph, struct node *old, struct node *value,
                                 struct box *place, const int64_t *grid)
{
    for (int i = place->rank - 1; value && i >= 0; i--) {
        struct box before = *place, after = *place;
        struct node *parts[3];
        int count = 0;
        before.start[i] -= before.count[i] = place->start[i] % grid[i];
        after.start[i] += place->count[i];
        after.count[i] = min64(round_up(after.start[i], grid[i]), place->dims[i]) - after.start[i];
        if (before.count[i] > 0)
            parts[count++] = take_box(graph, old, &before);
        parts[count++] = value;
        if (after.count[i] > 0)
            parts[count++] = take_box(graph, old, &after);
        value = count > 1 ? view_concat(graph, count, parts, i) : value;
        place->start[i] = before.start[i];
        place->count[i] += before.count[i] + after.count[i];
    }
    return value;
}

/* A second hard link is a snapshot, as `cp -al` makes, and must not change. */
static enum patching choose_patching(const struct patch *p, const struct tensor_entry *old,
                                     const struct shape *shape)
{
    const enum patching how = p->format->patching(p->container, old, shape);
    struct stat status;
    const bool is_shared = !format_is_folder(p->format) &&
                           fstat(p->container->input->bytes.fd, &status) == 0 &&
                           status.st_nlink > 1;
    return how == PATCH_IN_PLACE && is_shared && !p->session->settings->in_place
               ? PATCH_BY_REWRITING
               : how;
}

tnsr_status patch_make(struct patch *p, struct result *result, const struct tensor_entry *old,
                       struct node *value, struct box place)
{
    struct session *session = p->session;
    struct graph *graph = &session->graph;
    struct tensor_entry *entry = &result->entry;
    const struct shape shape = shape_make(place.rank, place.dims);
    const bool widens = value && value->dtype != old->dtype;
    const enum patching how = widens ? PATCH_BY_REWRITING : choose_patching(p, old, &shape);
    int64_t whole[TNSR_MAX_RANK];
    value = axes_rename(graph, value, NULL);
    TRY_NODE(session, value);
    TRY(shape_check(&shape, TNSR_ERROR_USAGE, session->error));
    if (how == PATCH_BY_REWRITING && session->settings->in_place)
        return with_hint(fail_data(session->error,
                                   "%s: it has a fixed size or order, and must be rewritten, which "
                                   "--in-place cannot do",
                                   p->label),
                         session->error, "leave that option out, this once");
    p->in_place = how == PATCH_IN_PLACE || session->settings->in_place;
    const char *name = entry->name;
    *entry = *old;
    entry->storage.fortran = false; /* such a file is written anew, in C order */
    entry->name = old->name ? name_without_slash(old->name) : name;
    entry->dtype = value->dtype;
    const bool is_patch = how != PATCH_BY_REWRITING;
    result->request = (struct write_request){.basis = old, .is_patch = is_patch};
    entry->unlimited |= session->settings->append;
    TRY(extents_keep(&entry->shape, &session->arena, &shape, session->error));
    place.dims = entry->shape.dims;
    for (int i = 0; i < shape.rank; i++)
        whole[i] = max64(shape.dims[i], 1);
    const int64_t *grid = is_patch ? entry_file_grid(old) : whole;
    if (grid && (box_count(&place) > 0 || !is_patch)) {
        struct node *stored = coordinates_of_entry(session, p->old, old).node;
        if (widens)
            stored = cast_keeping_integers(graph, stored, entry->dtype,
                                           "an old time would be rounded as its dtype is widened");
        TRY_NODE(session, stored);
        value = fill_margins(graph, stored, fill_steps(graph, stored, value, &place), &place, grid);
    }
    /* Nothing is changed until all is known: the work may fail, or read what it changes. */
    if (p->in_place && (session->settings->region || how != PATCH_IN_PLACE))
        value = engine_spool(session, value);
    result->node = value;
    TRY_NODE(session, result->node);
    result->is_cast = true;
    result->place = arena_copy(&session->arena, &place, 1, sizeof place);
    TRY_ALLOC(result->place, session->error);
    return TNSR_OK;
}

tnsr_status patch_make_at(struct patch *p, struct result *result, const struct tensor_entry *old,
                          struct node *value, int64_t start)
{
    TRY_NODE(p->session, value);
    struct shape shape = node_shape(value);
    struct box place = box_of_whole(shape.rank, shape.dims);
    shape.dims[0] += place.start[0] = start;
    return patch_make(p, result, old, value, place);
}

tnsr_status patch_check_axes(const struct patch *p, const struct tensor_entry *entry,
                             const struct node *node, int first)
{
    struct session *session = p->session;
    struct tensor_entry old = {0};
    if (entry->axes)
        TRY(coordinates_describe(session, node, true, &old));
    for (int back = 1; old.axes && back <= min64(entry->shape.rank, node->rank); back++) {
        const int i = entry->shape.rank - back, k = node->rank - back;
        const struct entry_axis *own = &entry->axes[i], *other = &old.axes[k];
        bool is_equal = true;
        if (own->name && other->name && strcmp(own->name, other->name) != 0)
            return fail_data(session->error, "%s: it has the axis '%s' where the result has '%s'",
                             p->label, other->name, own->name);
        if (k >= first && own->coordinate && other->coordinate &&
            entry->shape.dims[i] == node->dims[k])
            TRY(coordinates_compare(session, coordinates_of_result(session, own->coordinate),
                                    coordinates_of_result(session, other->coordinate), &is_equal));
        if (!is_equal)
            return with_hint(
                fail_data(session->error,
                          "%s: it has the axis '%s' with another coordinate than the result has",
                          p->label, own->name),
                session->error, "tnsr reshape --axes takes names and coordinates off");
    }
    return TNSR_OK;
}

/* Where a view of the source lies in it. False for one that is no plain slice. */
static bool locate(const struct node *view, const struct node *source, struct box *place,
                   uint32_t *reversed)
{
    struct coordinate at[TNSR_MAX_RANK] = {0}, inner[TNSR_MAX_RANK] = {0};
    const struct node *node = view;
    for (int i = 0; i < view->rank; i++)
        at[i] = (struct coordinate){i, 0, 1};
    for (; node != source && node->kind == NODE_VIEW; node = node->args[0]) {
        for (int i = 0; i < node->args[0]->rank; i++) {
            const struct coordinate own = node->view[i],
                                    outer = own.axis < 0 ? (struct coordinate){-1} : at[own.axis];
            inner[i] = (struct coordinate){outer.axis, own.start + own.step * outer.start,
                                           own.step * outer.step};
        }
        COPY_ITEMS(at, inner, node->args[0]->rank);
    }
    for (int i = 0, previous = -1; node == source && i < source->rank;
         previous = (int)max64(previous, at[i++].axis)) {
        if (at[i].axis >= 0 && at[i].axis < previous)
            return false;
        place->count[i] = at[i].axis < 0 ? 1 : view->dims[at[i].axis];
        place->step[i] = place->count[i] > 1 ? max64(at[i].step, -at[i].step) : 1;
        place->start[i] =
            place->count[i] ? at[i].start + min64(at[i].step, 0) * (place->count[i] - 1) : 0;
        *reversed |= (uint32_t)(at[i].step < 0) << i;
    }
    return node == source;
}

static tnsr_status prepare_region(struct patch *p, struct result *result,
                                  const struct tensor_entry *old)
{
    struct session *session = p->session;
    struct graph *graph = &session->graph;
    const char *given = session->settings->region,
               *text = *given == '[' && text_ends_with(given, "]")
                           ? given
                           : arena_printf(graph->arena, "[%s]", given);
    struct node *source = source_node(session, (struct tensor_ref){p->old, old});
    struct box place = box_of_whole(old->shape.rank, old->shape.dims);
    struct slice_item flips[TNSR_MAX_RANK];
    uint32_t reversed = 0;
    TRY_ALLOC(text, session->error);
    TRY_NODE(session, source);
    const struct node *view = parse_subscript(graph, text, source, NULL);
    if (!view)
        error_prefix(session->error, "--region");
    TRY_NODE(session, view);
    if (!locate(view, source, &place, &reversed))
        return fail_usage(session->error,
                          "--region: '%s' is no plain slice, as it has a list or a mask", given);
    if (result->node->rank <= view->rank)
        TRY(patch_take_aligned(
            session, result, align_to(graph, view, view->rank - result->node->rank, result->node)));
    struct node *value = patch_store_like(p, old, result);
    /* As in NumPy, leading axes of extent 1 may be too many. */
    if (value && value->rank > view->rank)
        value =
            view_squeeze(graph, value, (uint32_t)((UINT64_C(1) << (value->rank - view->rank)) - 1));
    TRY_NODE(session, value);
    value = view_broadcast(graph, value, SHAPE_OF(view));
    if (!value)
        return fail_usage(session->error, "%s: the result's shape %s does not fit the region's, %s",
                          p->label, SHAPE_TEXT(&result->entry.shape), SHAPE_TEXT(view));
    TRY(patch_check_axes(p, &result->entry, view, 0));
    for (int i = 0; i < place.rank; i++)
        flips[i] = (struct slice_item){SLICE_RANGE, .step = reversed >> i & 1 ? -1 : 1};
    value = view_reshape(graph, value, (struct shape[]){shape_make(place.rank, place.count)});
    return patch_make(p, result, old, view_slice(graph, value, flips, place.rank), place);
}

tnsr_status patch_find_old(struct patch *p, const char *name, const struct tensor_entry **old)
{
    struct session *session = p->session;
    const struct target *target = p->target;
    struct tensor_ref tensor = {0};
    name = p->container->format->is_container ? name : NULL;
    if (target->ref.name && !name)
        return fail_data(session->error, "%s: it is %s, whose one tensor has no name",
                         target->ref.file, p->container->format->title);
    TRY(dimensions_select_old(session, p->container, name, &p->old));
    if (p->old->count == 0)
        return TNSR_OK;
    if (name && !entry_has_name(p->old->entries[0], name))
        return fail_data(session->error, "%s: '%s' is a group, and no tensor", target->ref.file,
                         name);
    TRY(selection_single(session, p->old, &tensor));
    p->label = tensor_ref_label(tensor, &session->arena);
    TRY_ALLOC(p->label, session->error);
    *old = tensor.entry;
    if (entry_has_ticks(tensor.entry))
        return with_hint(
            fail_data(session->error, "%s: its dates are in a unit that tnsr only reads", p->label),
            session->error, "tnsr convert writes them in one that can be changed");
    if (tensor.entry->storage.lies_elsewhere || tensor.entry->storage.is_linked ||
        tensor.entry->field)
        return with_hint(
            fail_data(session->error,
                      "%s: its values lie in other files or records, so it cannot be changed",
                      p->label),
            session->error, "for a link or a virtual dataset, name the file that holds them");
    return TNSR_OK;
}

tnsr_status patch_prepare(struct session *session, const struct target *target,
                          struct results *results, struct container *container, bool *in_place)
{
    struct patch p = {session, target, target->format, container};
    const struct tensor_entry *old = NULL;
    const char *name = results->items[0]->entry.name;
    if (results->count > 1) {
        TRY(container ? append_several(&p, results) : TNSR_OK);
        *in_place = p.in_place;
        return TNSR_OK;
    }
    /* Without a NAME, it is the one of the result's name, or else the file's only tensor. */
    if (container)
        TRY(patch_find_old(&p, name, &old));
    if (container && !old && !target->ref.name)
        TRY(patch_find_old(&p, NULL, &old));
    if (!old && session->settings->region)
        return container && name ? container_fail_missing(container, name, session->error)
                                 : fail_data(session->error,
                                             "%s: there is no such tensor, and --region makes none",
                                             target->ref.file);
    struct result *first = results->items[0];
    if (!old && first->unrounded) {
        first->node =
            result_narrow(session, first, result_in_default_dtype(session, first->unrounded));
        TRY_NODE(session, first->node);
    }
    if (!old)
        return TNSR_OK;
    results->group_count = 0;
    TRY(session->settings->region ? prepare_region(&p, results->items[0], old)
                                  : append_one(&p, results, old));
    *in_place = p.in_place;
    return TNSR_OK;
}
