/* Adds the coordinates, bounds and grid mappings that results name, cut as they were. */
#include "output/metadata/companions.h"

#include "base/sizes.h"
#include "base/text.h"
#include "container/companions.h"
#include "expr/views.h"
#include "output/collect.h"
#include "output/description.h"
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

/* It lies in the variable's group, or in one above. One that cannot be listed stays behind. */
static tnsr_status find_in_source(struct session *session, struct tensor_ref user, const char *name,
                                  const struct tensor_entry **found)
{
    struct input_file *file = user.selection->file;
    const char *own = user.entry->name ? name_without_slash(user.entry->name) : NULL;
    *found = NULL;
    if (!own)
        return TNSR_OK;
    TRY(input_file_hold_with(file, session->graph.arena, session->error));
    for (int end = name_group_length(own); !*found && end >= 0; end--) {
        const char *path = end == 0 || own[end - 1] == '/'
                               ? arena_printf(session->graph.arena, "%.*s%s", end, own, name)
                               : "";
        TRY_ALLOC(path, session->error);
        if (*path && container_find(file->container, path, found, session->error) != TNSR_OK) {
            *found = NULL;
            *session->error = (tnsr_error){0};
        }
    }
    if (*found &&
        ((*found)->unsupported.holds_nothing ||
         tensor_ref_file((struct tensor_ref){user.selection, *found}) != tensor_ref_file(user)))
        *found = NULL;
    return TNSR_OK;
}

/* False where the companion has an axis that the result has no slice of. */
static bool find_slice(const struct result *user, const struct tensor_entry *companion,
                       struct slice_item *items, bool *is_whole)
{
    *is_whole = true;
    for (int k = 0; k < companion->shape.rank; k++) {
        const char *name = companion->axes ? companion->axes[k].name : NULL;
        const int from = entry_find_axis(user->described_by.entry, name),
                  axis = entry_find_axis(&user->entry, name);
        items[k] = (struct slice_item){SLICE_RANGE, .step = 1};
        if (name && from < 0)
            continue;
        if (axis < 0 || !is_slice(user, axis) ||
            companion->shape.dims[k] < user->described_by.entry->shape.dims[from])
            return false;
        const struct axis_origin *origin = &user->entry.axes[axis].origin;
        const int64_t stop = origin->start + user->entry.shape.dims[axis] * origin->step;
        items[k] =
            (struct slice_item){SLICE_RANGE, true, stop >= 0, origin->start, stop, origin->step};
        *is_whole &= is_unmoved(user, axis);
    }
    return true;
}

static tnsr_status add_result(struct adding *a, struct tensor_ref tensor,
                              const struct slice_item *items, const char *name)
{
    struct session *session = a->session;
    struct selection *plain = tensor.selection =
        arena_copy(session->graph.arena, tensor.selection, 1, sizeof *plain);
    struct result *result;
    TRY_ALLOC(plain, session->error);
    plain->ref.slice = NULL;
    tensor.is_copy = source_fits_output(session, tensor);
    struct node *node = view_slice(
        &session->graph,
        (!entry_is_tensor(tensor.entry) ? source_positions : source_node)(session, tensor), items,
        tensor.entry->shape.rank);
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
    struct slice_item items[TNSR_MAX_RANK];
    bool is_whole;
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
    TRY(find_in_source(session, user->described_by, name, &found));
    if (!found || (of_axis && entry_find_axis(found, name) != 0))
        return note(a, path, false);

    const bool follows = find_slice(user, found, items, &is_whole) &&
                         (found->shape.rank > 0 || !user->is_join ||
                          attributes_find(&found->attributes, "grid_mapping_name"));
    if (a->old)
        TRY(container_find(a->old, path, &old, session->error));
    if (old && !old->unsupported.holds_nothing) {
        const bool is_own = identity_equal(tensor_ref_file(user->described_by)->status.identity,
                                           a->old->input->status.identity);
        if (is_own && follows && !is_whole && !of_axis)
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
    TRY(add_result(a, (struct tensor_ref){user->described_by.selection, found}, items, path));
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
