/* Adds the coordinates, bounds and grid mappings that results name, cut as they were. */
#include "output/metadata/companions.h"

#include "base/sizes.h"
#include "base/text.h"
#include "container/companions.h"
#include "expr/indexing.h"
#include "output/collect.h"
#include "output/description.h"
#include "output/metadata/coordinates.h"
#include "output/texts.h"
#include "session/name_filter.h"

/* Whether a slice of its variable's axis gives that axis of the result. */
static bool is_slice(const struct result *result, int axis)
{
    const struct axis_origin *origin = &result->entry.axes[axis].origin;
    return origin->step &&
           (!origin->only_for_source || origin->source == source_digest(result->described_by));
}

static bool is_unmoved(const struct result *result, int axis)
{
    const struct entry_axis *own = &result->entry.axes[axis];
    const struct tensor_entry *variable = result->described_by.entry;
    const int from = entry_find_axis(variable, own->name);
    return from >= 0 && is_slice(result, axis) && own->origin.start == 0 && own->origin.step == 1 &&
           result->entry.shape.dims[axis] == variable->shape.dims[from];
}

bool companions_still_hold(const struct result *result)
{
    const struct tensor_entry *variable = result->described_by.entry, *entry = &result->entry;
    bool holds = shape_equal(SHAPE_OF(&entry->shape), SHAPE_OF(&variable->shape));
    for (int i = 0; holds && variable->axes && i < entry->shape.rank; i++) {
        const char *name = variable->axes[i].name, *own = entry->axes ? entry->axes[i].name : NULL;
        holds = !name || (own && strcmp(name, own) == 0 && is_unmoved(result, i));
    }
    return holds;
}

static tnsr_status note_moved_axes(struct session *session, struct result *result,
                                   struct table *moved)
{
    for (int i = 0; result->entry.axes && i < result->entry.shape.rank; i++) {
        struct entry_axis *axis = &result->entry.axes[i];
        if (entry_find_axis(result->described_by.entry, axis->name) < 0 || is_unmoved(result, i))
            continue;
        /* Nothing says what the axis is now, so it must not pass for the old one. */
        if (!is_slice(result, i) && !axis->coordinate) {
            axis->name = NULL;
            continue;
        }
        void **place = table_place(moved, &session->arena, axis->name, strlen(axis->name));
        TRY_ALLOC(place, session->error);
        *place = result;
    }
    return TNSR_OK;
}

tnsr_status companions_settle_rest(struct session *session, struct results *results)
{
    struct table moved = {0};
    int kept = 0;
    for (int i = 0; i < results->count; i++)
        if (!results->items[i]->is_rest && results->items[i]->described_by.entry)
            TRY(note_moved_axes(session, results->items[i], &moved));
    for (int i = 0; i < results->count; i++) {
        const struct tensor_entry *entry =
            results->items[i]->is_rest ? results->items[i]->described_by.entry : NULL;
        const struct result *mover = NULL;
        const char *name = NULL;
        for (int k = 0; entry && entry->axes && k < entry->shape.rank && !mover; k++) {
            name = entry->axes[k].name;
            if (name)
                mover = table_find(&moved, name, strlen(name));
        }
        const bool is_companion =
            mover && (entry_is_descriptive(entry) || entry_names_its_axis(entry));
        if (mover && !is_companion && format_has_labels(output_format(session)))
            return with_hint(fail_data(session->error,
                                       "--keep-rest: '%s' has the axis '%s' as it was, but '%s' "
                                       "has it cut or reordered",
                                       name_without_slash(entry->name), name, mover->entry.name),
                             session->error,
                             "treat both alike, or leave the first out with --drop");
        if (!is_companion)
            results->items[kept++] = results->items[i];
    }
    results->count = kept;
    return TNSR_OK;
}

struct adding {
    struct session *session;
    const struct target *target;
    struct results *results;
    struct container *old;
    struct table outcomes; /* by a name in the output: the adding itself if it is there, or else its
                              session */
};

static tnsr_status note(struct adding *a, const char *name, bool is_there)
{
    void **place = table_place(&a->outcomes, a->session->graph.arena, name, strlen(name));
    TRY_ALLOC(place, a->session->error);
    *place = is_there ? (void *)a : a->session;
    return TNSR_OK;
}

/* How a companion is cut as its variable was: a slice, and then lists along some axes. */
struct cutting {
    struct slice_item items[TNSR_MAX_RANK];
    struct store *lists[TNSR_MAX_RANK];
    bool is_whole;
};

/* The positions in its variable that the result's axis has, where no slice gives them; or NULL. */
static struct store *find_list(const struct result *user, int axis, int from)
{
    const struct tensor_entry *own = user->entry.axes[axis].coordinate,
                              *stored = user->described_by.entry->axes[from].coordinate;
    if (!own || !stored ||
        coordinates_extras(own)->origin !=
            source_digest((struct tensor_ref){user->described_by.selection, stored}))
        return NULL;
    return coordinates_extras(own)->positions;
}

/* False where the companion has an axis along which the result's positions are not known. An axis's
 * own coordinate follows only a slice, as the result has the values of any other. */
static bool find_cutting(const struct result *user, const struct tensor_entry *companion,
                         bool of_axis, struct cutting *cutting)
{
    cutting->is_whole = true;
    for (int k = 0; k < companion->shape.rank; k++) {
        const char *name = companion->axes ? companion->axes[k].name : NULL;
        const int from = entry_find_axis(user->described_by.entry, name),
                  axis = entry_find_axis(&user->entry, name);
        cutting->items[k] = (struct slice_item){SLICE_RANGE, .step = 1};
        cutting->lists[k] = NULL;
        if (name && from < 0)
            continue;
        if (axis < 0 || user->entry.axes[axis].has_lost_coordinate ||
            companion->shape.dims[k] < user->described_by.entry->shape.dims[from])
            return false;
        cutting->is_whole &= is_unmoved(user, axis);
        if (!is_slice(user, axis)) {
            cutting->lists[k] = of_axis ? NULL : find_list(user, axis, from);
            if (!cutting->lists[k])
                return false;
            continue;
        }
        const struct axis_origin *origin = &user->entry.axes[axis].origin;
        const int64_t stop = origin->start + user->entry.shape.dims[axis] * origin->step;
        cutting->items[k] =
            (struct slice_item){SLICE_RANGE, true, stop >= 0, origin->start, stop, origin->step};
    }
    return true;
}

/* An axis that a list picks from is given the user's coordinate later, by its name. */
static struct node *cut(struct graph *graph, struct node *node, const struct cutting *cutting)
{
    node = node ? view_slice(graph, node, cutting->items, node->rank) : NULL;
    for (int k = 0; node && k < node->rank; k++) {
        struct store *list = cutting->lists[k];
        struct axis *axes;
        if (!list)
            continue;
        node = axes_editable(
            graph, index_take(graph, node, graph_source(graph, list, list->dtype, &list->shape), k),
            &axes);
        if (node)
            axes[k] = (struct axis){axes[k].name, .is_unlimited = axes[k].is_unlimited};
    }
    return node;
}

static tnsr_status add_result(struct adding *a, struct tensor_ref tensor,
                              const struct cutting *cutting, const char *name)
{
    struct session *session = a->session;
    struct selection *plain = tensor.selection =
        arena_copy(session->graph.arena, tensor.selection, 1, sizeof *plain);
    struct result *result;
    TRY_ALLOC(plain, session->error);
    plain->ref.slice = NULL;
    tensor.is_copy = source_fits_output(session, tensor);
    struct node *node =
        cut(&session->graph,
            (!entry_is_tensor(tensor.entry) ? source_positions : source_node)(session, tensor),
            cutting);
    TRY_NODE(session, node);
    TRY(collect_result(session, a->results, &result));
    if (!entry_is_tensor(tensor.entry)) {
        TRY(texts_describe(session, tensor, node, result));
    } else {
        TRY(source_describe(session, tensor, node, &result->entry));
        result->entry.storage.chunk = result->entry.storage.zarr_shard = NULL;
        result->entry.storage.filter_count = 0;
        result->node = node;
        result->keeps_dtype = result->is_cast = true;
        TRY(result_finish(session, result));
    }
    result->entry.name = name;
    result->described_by = tensor;
    return TNSR_OK;
}

static bool can_be_written(const struct adding *a, const struct tensor_entry *entry)
{
    return !name_filter_leaves_out(a->session->name_filter, entry->name, entry) &&
           (entry_is_tensor(entry) || (entry->is_text && a->target->format->can.holds_texts));
}

/* `*is_untrue` says that the source has it, but the output will not. */
static tnsr_status bring(struct adding *a, const struct result *user, const char *name,
                         bool of_axis, bool *is_untrue)
{
    struct session *session = a->session;
    const char *own = user->entry.name, *path = name;
    const struct tensor_entry *found, *old = NULL;
    struct cutting cutting;
    *is_untrue = false;
    for (int end = 0; end <= name_group_length(own); end++) {
        if (end > 0 && own[end - 1] != '/')
            continue;
        path = arena_printf(session->graph.arena, "%.*s%s", end, own, name);
        TRY_ALLOC(path, session->error);
        if (table_find(&a->outcomes, path, strlen(path)) == a)
            return TNSR_OK;
    }
    if (table_find(&a->outcomes, path, strlen(path)))
        return TNSR_OK;
    TRY(selection_find_beside(session, user->described_by, name, &found));
    if (!found || (of_axis && entry_find_axis(found, name) != 0))
        return note(a, path, false);

    const bool follows =
        find_cutting(user, found, of_axis && format_has_dimensions(a->target->format), &cutting) &&
        (found->shape.rank > 0 || !user->is_join ||
         attributes_find(&found->attributes, "grid_mapping_name"));
    if (a->old)
        TRY(container_find(a->old, path, &old, session->error));
    if (old && !old->unsupported.holds_nothing) {
        const bool is_own = identity_equal(tensor_ref_file(user->described_by)->status.identity,
                                           a->old->input->status.identity);
        if (is_own && follows && !cutting.is_whole && !of_axis)
            return with_hint(
                fail_data(
                    session->error,
                    "%s: '%s' has its axes cut or reordered, so '%s' would no longer be true of it",
                    a->target->ref.file, own, path),
                session->error, "write to another file or group");
        *is_untrue = is_own && !follows;
        return TNSR_OK;
    }
    *is_untrue = !follows || !can_be_written(a, found);
    if (*is_untrue)
        return TNSR_OK;
    TRY(add_result(a, (struct tensor_ref){user->described_by.selection, found}, &cutting, path));
    return note(a, path, true);
}

/* The attribute is left with the names that are still true. */
static tnsr_status bring_named(struct adding *a, struct result *user, const char *key)
{
    struct arena *arena = &a->session->arena;
    struct attributes *attributes = &user->entry.attributes;
    const char *at = attributes_text(attributes, key), *kept = "";
    bool has_changed = false;
    for (struct companion_name word; at && companion_next_name(&at, &word);) {
        const char *name = arena_text(arena, word.text, word.length);
        bool is_untrue;
        TRY_ALLOC(name, a->session->error);
        const char *renamed = name;
        TRY(name_filter_rename(a->session->name_filter, arena, &renamed, a->session->error));
        /* A whole file's is there already, under its new name. */
        if (strcmp(renamed, name) != 0 && table_find(&a->outcomes, renamed, strlen(renamed)) == a) {
            name = renamed;
            has_changed = true;
        }
        TRY(bring(a, user, name, false, &is_untrue));
        has_changed |= is_untrue;
        if (!is_untrue) {
            kept = arena_printf(arena, "%s%s%s%s", kept, *kept ? " " : "", name,
                                *at == ':' ? ":" : "");
            TRY_ALLOC(kept, a->session->error);
        }
    }
    if (!has_changed)
        return TNSR_OK;
    struct attribute attribute = *attributes_find(attributes, key);
    TRY_ALLOC(attributes_copy(attributes, arena), a->session->error);
    attribute.texts = arena_copy(arena, (const void *)&kept, 1, sizeof *attribute.texts);
    TRY_ALLOC(attribute.texts, a->session->error);
    attributes_remove(attributes, attributes_find(attributes, key));
    TRY_ALLOC(!*kept || attributes_add(attributes, arena, &attribute), a->session->error);
    return TNSR_OK;
}

static tnsr_status bring_all(struct adding *a, struct result *user)
{
    const struct tensor_entry *variable = user->described_by.entry;
    for (int i = 0; variable->axes && i < variable->shape.rank; i++) {
        const struct entry_axis *axis = &variable->axes[i];
        /* A format that has dimensions gets a plain coordinate from the result's own axis. */
        const bool is_plain = axis->coordinate && format_has_dimensions(a->target->format) &&
                              !attributes_find(&axis->coordinate->attributes, "bounds") &&
                              !attributes_find(&axis->coordinate->attributes, "climatology");
        const char *renamed = axis->name;
        if (axis_coordinate(axis))
            TRY(name_filter_rename(a->session->name_filter, &a->session->arena, &renamed,
                                   a->session->error));
        /* A whole file's is there already, under its new name. */
        if (renamed != axis->name && table_find(&a->outcomes, renamed, strlen(renamed)) == a)
            continue;
        if (!is_plain && entry_find_axis(&user->entry, axis->name) >= 0)
            TRY(bring(a, user, axis->name, true, &(bool){false}));
    }
    for (const char *const *key = companion_attributes; *key; key++)
        TRY(bring_named(a, user, *key));
    return TNSR_OK;
}

tnsr_status companions_add(struct session *session, const struct target *target,
                           struct results *results, struct container *old)
{
    struct adding a = {session, target, results, old};
    struct result **given = results->items;
    const int count = results->count;
    if (!session->inputs->has_named_axes || !target->format->is_container ||
        !(format_has_dimensions(target->format) || results->is_each ||
          session->settings->keep_rest))
        return TNSR_OK;
    /* The list may be the caller's, which cannot grow. */
    results->count = 0;
    for (int i = 0; i < count; i++) {
        TRY_ALLOC(ARENA_GROW(&session->arena, results->items, results->count), session->error);
        results->items[results->count++] = given[i];
        TRY(note(&a, given[i]->entry.name, true));
    }
    for (int i = 0; i < results->count; i++)
        if (results->items[i]->described_by.entry && !results->items[i]->is_rest)
            TRY(bring_all(&a, results->items[i]));
    return TNSR_OK;
}
