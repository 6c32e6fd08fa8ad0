/* Gives each axis of each result a dimension of the output, and adds the dimensions' coordinates.
 * */
#include "output/metadata/dimensions.h"

#include <inttypes.h>

#include "base/sizes.h"
#include "base/text.h"
#include "expr/cast.h"
#include "input/coordinates.h"
#include "output/collect.h"
#include "output/metadata/coordinates.h"
#include "session/name_filter.h"

/* Of a coordinate that may be appended to, in elements. */
enum { LEAST_GROWING_CHUNK = 512, LARGEST_GROWING_CHUNK = 1 << 16 };

struct dimension {
    const char *path;
    int64_t length;
    const char *user; /* the first, or NULL while it has none */
    const struct tensor_entry *coordinate;
    const struct tensor_entry *old_labels;
    bool is_old, has_old_coordinate;
    bool has_variable; /* the file has its coordinate, or the results do */
    bool is_unlimited;
    struct dimension *next;
};

struct settling {
    struct session *session;
    const struct target *target;
    struct results *results;
    struct selection *old;
    struct table dimensions; /* by their paths, and by those that their users would give them */
    struct table written, others; /* the results' entries, and those of the old file that stay */
    struct dimension *first, **end;
    int next_unnamed;
};

tnsr_status dimensions_select_old(struct session *session, struct container *old, const char *name,
                                  struct selection **out)
{
    struct selection *selection = *out = ARENA_NEW(old->arena, struct selection, 1);
    TRY_ALLOC(selection, session->error);
    selection->ref = (struct ref){old->input->path, name};
    selection->is_verbatim = true;
    TRY(input_file_adopt(&selection->file, session, old));
    TRY(container_select(old, name, &selection->entries, &selection->count, session->error));
    return coordinates_find(session, selection);
}

static void *find(const struct table *table, const char *path)
{
    return table_find(table, name_without_slash(path), strlen(name_without_slash(path)));
}

static tnsr_status put(struct settling *s, struct table *table, const char *path, const void *value)
{
    void **place = path ? table_place(table, &s->session->arena, name_without_slash(path),
                                      strlen(name_without_slash(path)))
                        : NULL;
    TRY_ALLOC(place, s->session->error);
    *place = (void *)value;
    return TNSR_OK;
}

/* That name, in the group that the first `length` bytes of the entry's name are. */
static const char *path_beside(struct settling *s, const struct tensor_entry *entry, int length,
                               const char *name)
{
    return arena_printf(&s->session->arena, "%.*s%s", length, entry->name, name);
}

static tnsr_status add_dimension(struct settling *s, const char *path, int64_t length,
                                 struct dimension **out)
{
    struct dimension *d = *out = ARENA_NEW(&s->session->arena, struct dimension, 1);
    TRY_ALLOC(d, s->session->error);
    *d = (struct dimension){name_without_slash(path), length};
    *s->end = d;
    s->end = &d->next;
    return put(s, &s->dimensions, path, d);
}

static tnsr_status note_old_axis(struct settling *s, const struct tensor_entry *entry, int index)
{
    const struct entry_axis *axis = &entry->axes[index];
    const char *near = path_beside(s, entry, name_group_length(entry->name), axis->name);
    const char *path = axis->dimension;
    if (!path)
        path = axis->coordinate ? axis->coordinate->name : near;
    TRY_ALLOC(near, s->session->error);
    struct dimension *d = find(&s->dimensions, path);
    if (!d)
        TRY(add_dimension(s, path, 0, &d));
    d->length = max64(d->length, entry->shape.dims[index]);
    d->user = d->user || entry->unsupported.holds_nothing ? d->user : entry->name;
    d->coordinate = axis->coordinate ? axis->coordinate : d->coordinate;
    d->old_labels = axis->labels ? axis->labels : d->old_labels;
    d->has_old_coordinate = d->coordinate != NULL;
    d->has_variable |=
        d->coordinate || (entry_names_its_axis(entry) && !entry->unsupported.holds_nothing);
    d->is_unlimited |= entry->unlimited >> index & 1;
    d->is_old = true;
    return put(s, &s->dimensions, near, d);
}

static tnsr_status note_old(struct settling *s, struct container *old)
{
    TRY(dimensions_select_old(s->session, old, NULL, &s->old));
    for (int i = 0; i < s->old->count; i++) {
        const struct tensor_entry *entry = s->old->entries[i];
        if (!entry->name || find(&s->written, entry->name))
            continue;
        TRY(put(s, &s->others, entry->name, entry));
        for (int k = 0; entry->axes && k < entry->shape.rank; k++)
            if (entry->axes[k].name)
                TRY(note_old_axis(s, entry, k));
    }
    return TNSR_OK;
}

struct comparison {
    const struct selection *old; /* NULL where the other is a result's too */
    const struct tensor_entry *own, *other;
    bool is_equal;
};

static tnsr_status compare(struct session *session, void *context)
{
    struct comparison *c = context;
    return coordinates_compare(session, coordinates_of_result(session, c->own),
                               c->old ? coordinates_of_entry(session, c->old, c->other)
                                      : coordinates_of_result(session, c->other),
                               &c->is_equal);
}

/* Whether an axis can be that dimension: it has the same length and, if both have a coordinate or
 * labels, the same ones. An axis that has lost its coordinate fits no dimension that has one. */
static tnsr_status fits(struct settling *s, const struct dimension *d,
                        const struct tensor_entry *entry, int index, bool *does)
{
    const struct entry_axis *axis = &entry->axes[index];
    struct comparison c = {d->has_old_coordinate ? s->old : NULL, axis->coordinate, d->coordinate,
                           true};
    *does = d->length == entry->shape.dims[index] &&
            !(axis->has_lost_coordinate && d->has_variable) &&
            !(c.own && d->is_old && d->has_variable && !c.other);
    if (axis->labels && d->old_labels)
        c = (struct comparison){s->old, axis->labels, d->old_labels, true};
    if (*does && c.own && c.other && c.own != c.other)
        TRY(session_evaluate_now(s->session, compare, &c));
    *does &= c.is_equal;
    return TNSR_OK;
}

static tnsr_status refuse(const struct settling *s, const struct dimension *d,
                          const struct tensor_entry *entry, int index)
{
    tnsr_error *error = s->session->error;
    const char *path = s->target->ref.file,
               *user = d->user ? name_without_slash(d->user) : "the file";
    if (d->length == entry->shape.dims[index])
        error_set(error, TNSR_ERROR_DATA,
                  "%s: '%s' has the axis '%s' with another coordinate than %s has", path,
                  entry->name, entry->axes[index].name, user);
    else
        error_set(error, TNSR_ERROR_DATA,
                  "%s: '%s' has the axis '%s' with length %" PRId64 ", but %s has it with %" PRId64,
                  path, entry->name, entry->axes[index].name, entry->shape.dims[index], user,
                  d->length);
    error_hint(error,
               "write to another file or group, or rename the axis with tnsr reshape --axes");
    return TNSR_ERROR_DATA;
}

static tnsr_status join(struct settling *s, struct dimension *d, struct tensor_entry *entry,
                        int index, const char *near)
{
    struct entry_axis *axis = &entry->axes[index];
    axis->dimension = d->path;
    d->user = d->user ? d->user : entry->name;
    d->coordinate = d->coordinate ? d->coordinate : axis->coordinate;
    d->has_variable |= entry_names_its_axis(entry) || d->coordinate;
    d->is_unlimited |= !d->is_old && entry->unlimited >> index & 1;
    return put(s, &s->dimensions, near, d);
}

/* A group above may have the dimension. If that one does not fit, a nearer one hides it. */
static tnsr_status place_axis(struct settling *s, struct tensor_entry *entry, int index)
{
    struct entry_axis *axis = &entry->axes[index];
    const int group = name_group_length(entry->name);
    const char *near = path_beside(s, entry, group, axis->name);
    struct dimension *d = NULL;
    bool does_fit = false;
    TRY_ALLOC(near, s->session->error);
    if (strchr(axis->name, '/') || !text_is_utf8(axis->name) || strcmp(axis->name, ".") == 0)
        return with_hint(fail_data(s->session->error, "%s: %s cannot name an axis '%s'",
                                   s->target->ref.file, s->target->of_files->title, axis->name),
                         s->session->error, "rename it with tnsr reshape --axes");
    for (int end = group; !d && end >= (entry_names_its_axis(entry) ? group : 0); end--) {
        const char *path =
            end == 0 || entry->name[end - 1] == '/' ? path_beside(s, entry, end, axis->name) : "";
        TRY_ALLOC(path, s->session->error);
        d = find(&s->dimensions, path);
    }
    if (d)
        TRY(fits(s, d, entry, index, &does_fit));
    if (does_fit)
        return join(s, d, entry, index, near);
    /* It is the same axis no longer, though nothing says what it is now. */
    if (d && axis->has_lost_coordinate && !d->is_old) {
        axis->name = NULL;
        return TNSR_OK;
    }
    if (d && d == find(&s->dimensions, near))
        return refuse(s, d, entry, index);
    if (find(&s->others, near))
        return fail_data(s->session->error,
                         "%s: it has a tensor '%s', which is no coordinate of such an axis",
                         s->target->ref.file, near);
    TRY(add_dimension(s, near, entry->shape.dims[index], &d));
    return join(s, d, entry, index, near);
}

/* A dimension that the last run of the same command left is free too. */
static tnsr_status name_axis(struct settling *s, struct tensor_entry *entry, int index)
{
    const int group = name_group_length(entry->name);
    const struct dimension *own = find(&s->dimensions, entry->name);
    if (own && entry->shape.rank == 1 && !entry->axes->has_lost_coordinate) {
        entry->axes->name = entry->name + group;
        return place_axis(s, entry, index);
    }
    for (;; s->next_unnamed++) {
        const char *name = arena_printf(&s->session->arena, "dim_%d", s->next_unnamed),
                   *path = name ? path_beside(s, entry, group, name) : NULL;
        TRY_ALLOC(path, s->session->error);
        const struct dimension *d = find(&s->dimensions, path), *above = find(&s->dimensions, name);
        if (d ? !d->user && d->length == entry->shape.dims[index]
              : !above && !find(&s->written, path) && !find(&s->others, path)) {
            entry->axes[index] = (struct entry_axis){name};
            return place_axis(s, entry, index);
        }
    }
}

/* A list of its own, in which only a copy may have one name twice. */
static tnsr_status prepare_axes(struct settling *s, struct result *result)
{
    struct tensor_entry *entry = &result->entry;
    struct entry_axis *axes = ARENA_NEW(&s->session->arena, struct entry_axis, entry->shape.rank);
    TRY_ALLOC(axes, s->session->error);
    for (int i = 0; entry->axes && i < entry->shape.rank; i++) {
        axes[i] = entry->axes[i];
        axes[i].dimension = NULL;
        for (int k = 0; k < i && axes[i].name; k++)
            if (axes[k].name && strcmp(axes[k].name, axes[i].name) == 0 &&
                (!(result->input.entry || result->request.is_copied) ||
                 axes[k].coordinate != axes[i].coordinate ||
                 entry->shape.dims[k] != entry->shape.dims[i]))
                axes[i] = (struct entry_axis){0};
    }
    entry->axes = axes;
    return TNSR_OK;
}

/* Those that say most go first: the coordinates, what has one, what has a name, and the rest. */
static tnsr_status place_axes(struct settling *s, struct result *const *items, int count)
{
    enum { COORDINATE, WITH_COORDINATE, NAMED, UNNAMED };
    for (int round = COORDINATE; round <= UNNAMED; round++) {
        for (struct result *const *result = items; result < items + count; result++) {
            struct tensor_entry *entry = &(*result)->entry;
            for (int i = 0; i < entry->shape.rank; i++) {
                const struct entry_axis *axis = &entry->axes[i];
                int own;
                if (!axis->name)
                    own = UNNAMED;
                else if (entry_names_its_axis(entry))
                    own = COORDINATE;
                else if (axis->coordinate)
                    own = WITH_COORDINATE;
                else
                    own = NAMED;
                if (own == round)
                    TRY((round == UNNAMED ? name_axis : place_axis)(s, entry, i));
            }
        }
    }
    for (struct result *const *result = items; result < items + count; result++) {
        struct tensor_entry *entry = &(*result)->entry;
        for (int i = 0; i < entry->shape.rank && format_needs_dimensions(s->target->of_files);
             i++) {
            const struct dimension *d = find(&s->dimensions, entry->axes[i].dimension);
            /* To netCDF, a length of 0 means that. */
            entry->unlimited |= (uint32_t)(d->is_unlimited || d->length == 0) << i;
        }
    }
    return TNSR_OK;
}

/* Adds the values of a coordinate, or of its bounds, as a result. */
static tnsr_status add_kept(struct settling *s, const struct tensor_entry *kept, const char *path,
                            struct result **out)
{
    struct session *session = s->session;
    TRY(collect_result(session, s->results, out));
    struct result *result = *out;
    result->entry = *kept;
    result->entry.name = path;
    result->is_cast = true;
    result->entry.axes = ARENA_NEW(&session->arena, struct entry_axis, kept->shape.rank);
    TRY_ALLOC(result->entry.axes, session->error);
    result->node = result_cast_for_format(session, coordinates_of_result(session, kept).node);
    result->entry.dtype = format_stored_dtype(s->target->of_files, result->entry.dtype);
    if (session->settings->check.is_given)
        result->node = cast_require_finite(&session->graph, result->node);
    TRY_NODE(session, result->node);
    return TNSR_OK;
}

/* Makes the dimension the entry's first axis. */
static tnsr_status lay_along(struct settling *s, const struct dimension *d,
                             struct tensor_entry *entry)
{
    *entry->axes = (struct entry_axis){d->path + name_group_length(d->path), d->path};
    entry->unlimited = d->is_unlimited;
    if (!d->is_unlimited)
        return TNSR_OK;
    int64_t *chunk =
        arena_copy(&s->session->arena, entry->shape.dims, entry->shape.rank, sizeof *chunk);
    TRY_ALLOC(chunk, s->session->error);
    *chunk = min64(max64(d->length, LEAST_GROWING_CHUNK), LARGEST_GROWING_CHUNK);
    entry->storage.chunk = chunk;
    return TNSR_OK;
}

/* They stay behind where their name, or that of their second axis, is taken by something else. */
static tnsr_status add_bounds(struct settling *s, const struct dimension *d,
                              struct tensor_entry *coordinate)
{
    struct session *session = s->session;
    const struct coordinate_extras *extras = coordinates_extras(d->coordinate);
    const int group = name_group_length(d->path);
    const char *name = extras->bounds->name
                           ? extras->bounds->name
                           : arena_printf(&session->arena, "%s_bnds", d->path + group),
               *path = name ? path_beside(s, coordinate, group, name) : NULL,
               *edges = path_beside(s, coordinate, group, extras->bounds_axis);
    struct result *result;
    TRY_ALLOC(path && edges, session->error);
    const struct dimension *taken = find(&s->dimensions, edges);
    if (find(&s->written, path) || find(&s->others, path) || (taken && taken->length != 2) ||
        name_filter_leaves_out(session->name_filter, path, extras->bounds))
        return TNSR_OK;
    TRY(add_kept(s, extras->bounds, path, &result));
    TRY(lay_along(s, d, &result->entry));
    result->entry.axes[1].name = extras->bounds_axis;
    result->entry.is_auxiliary = true;
    TRY(place_axis(s, &result->entry, 1));
    TRY_ALLOC(attributes_copy(&coordinate->attributes, &session->arena) &&
                  attributes_set_text(&coordinate->attributes, &session->arena, "bounds", name),
              session->error);
    return put(s, &s->written, path, &result->entry);
}

static tnsr_status add_coordinate(struct settling *s, const struct dimension *d)
{
    struct session *session = s->session;
    const struct tensor_entry *taken = find(&s->written, d->path);
    struct name_match match = {0};
    struct result *result;
    if (taken && !entry_names_its_axis(taken) && (d->is_old || d->coordinate))
        return fail_data(session->error,
                         "%s: '%s' is the name of an axis, and the tensor is no coordinate of it",
                         s->target->ref.file, d->path);
    if (taken || !d->coordinate || d->has_old_coordinate)
        return TNSR_OK;
    name_filter_match(session->name_filter, d->path, d->coordinate, &match);
    if (match.is_excluded)
        return TNSR_OK;
    TRY(add_kept(s, d->coordinate, d->path, &result));
    TRY(lay_along(s, d, &result->entry));
    return coordinates_extras(d->coordinate)->bounds ? add_bounds(s, d, &result->entry) : TNSR_OK;
}

/* In HDF5, a label makes the nearest dataset of its name the axis's coordinate. So a label is
 * dropped where the old file has such a dataset with other values than the result's coordinate. */
static tnsr_status drop_false_labels(struct settling *s, struct container *old,
                                     struct tensor_entry *entry)
{
    struct session *session = s->session;
    for (int i = 0; entry->axes && i < entry->shape.rank; i++) {
        struct entry_axis *axis = &entry->axes[i];
        struct selection *found = NULL;
        for (int end = name_group_length(entry->name);
             (axis->coordinate || axis->has_lost_coordinate) && !(found && found->count) &&
             end >= 0;
             end--) {
            const char *path = path_beside(s, entry, end, axis->name);
            TRY_ALLOC(path, session->error);
            if ((end == 0 || entry->name[end - 1] == '/') && !find(&s->written, path))
                TRY(dimensions_select_old(session, old, path, &found));
        }
        struct comparison c = {found, axis->coordinate,
                               found && found->count == 1 ? found->entries[0] : NULL};
        if (!c.other || !entry_is_tensor(c.other) || c.other->shape.rank != 1 ||
            c.other->shape.dims[0] != entry->shape.dims[i])
            continue;
        if (c.own)
            TRY(session_evaluate_now(session, compare, &c));
        axis->name = c.is_equal ? axis->name : NULL;
    }
    return TNSR_OK;
}

/* Each tensor of a folder has a file to itself. */
static tnsr_status settle_apart(struct settling *s, struct result *result)
{
    s->dimensions = (struct table){0};
    s->next_unnamed = 0;
    TRY(prepare_axes(s, result));
    return place_axes(s, &result, 1);
}

tnsr_status dimensions_settle(struct session *session, const struct target *target,
                              struct results *results, struct container *old)
{
    const bool has_dimensions = format_has_dimensions(target->of_files);
    struct settling s = {session, target, results, .end = &s.first};
    struct result **given = results->items;
    const int count = results->count;
    bool has_names = format_needs_dimensions(target->of_files);
    for (int i = 0; i < count; i++)
        has_names |=
            given[i]->entry.axes || (session->inputs->has_named_axes && (old || target->ref.name));
    if (!has_names || !(has_dimensions || (format_has_labels(target->of_files) && old)))
        return TNSR_OK;
    for (int i = 0; i < count; i++)
        TRY(target->ref.is_folder ? settle_apart(&s, given[i])
                                  : put(&s, &s.written, given[i]->entry.name, &given[i]->entry));
    for (int i = 0; i < count && !has_dimensions; i++)
        TRY(drop_false_labels(&s, old, &given[i]->entry));
    if (target->ref.is_folder || !has_dimensions)
        return TNSR_OK;
    if (old)
        TRY(note_old(&s, old));
    /* The list may be the caller's, which cannot grow. */
    results->count = 0;
    for (int i = 0; i < count; i++) {
        TRY(prepare_axes(&s, given[i]));
        TRY_ALLOC(ARENA_GROW(&session->arena, results->items, results->count), session->error);
        results->items[results->count++] = given[i];
    }
    TRY(place_axes(&s, given, count));
    for (const struct dimension *d = s.first; d; d = d->next)
        TRY(add_coordinate(&s, d));
    return TNSR_OK;
}
