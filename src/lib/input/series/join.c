/* One pass over a series' files, which checks that their tensors fit, and describes the whole. */
#include "base/sizes.h"
#include "expr/axes/align.h"
#include "input/coordinate_match.h"
#include "input/coordinates.h"
#include "input/decoding.h"
#include "input/series/dimension.h"
#include "session/name_filter.h"

/* A variable while it is being joined. */
struct joining {
    struct variable *variable;
    bool is_hidden;     /* it was not asked for, but is the coordinate of one that was */
    bool may_be_equal;  /* so far it is, and then the first file's will serve */
    bool must_be_equal; /* it lacks netCDF's dimension */
    bool is_dropped;
    tnsr_dtype decoded;
    const char *axis;              /* that it is the coordinate of; NULL for any other */
    struct coordinate_span *spans; /* of one that is joined, in each file */
};

struct scan {
    struct series *series;
    struct session *session;
    struct series_file *first;
    const char *name, *dimension;
    bool is_netcdf, stacks;
    struct joining *items;
    int count;
    struct table by_name; /* an index + 1 */
    struct group *groups;
    const struct reordering **reorderings; /* for each file */
};

static const char *key_of(const struct tensor_entry *entry)
{
    return entry->name ? name_without_slash(entry->name) : "";
}

static struct joining *find_item(const struct scan *p, const char *key)
{
    const intptr_t place = (intptr_t)table_find(&p->by_name, key, strlen(key));
    return place ? &p->items[place - 1] : NULL;
}

static bool has_values(const struct tensor_entry *entry)
{
    return entry_is_tensor(entry) || entry->opaque_bytes;
}

static tnsr_status find_decoded_dtype(struct session *own, struct tensor_ref tensor,
                                      tnsr_dtype *dtype)
{
    const struct shape scalar = {0};
    const struct node *node = coordinates_decoded(
        own, (struct values_of){tensor.entry,
                                graph_source(&own->graph, NULL, tensor.entry->dtype, &scalar)});
    TRY_NODE(own, node);
    *dtype = node->dtype;
    return TNSR_OK;
}

static tnsr_status add_item(struct scan *p, const struct tensor_entry *first, bool is_hidden)
{
    struct series *series = p->series;
    struct arena *arena = &p->session->arena;
    if (!first || find_item(p, key_of(first)))
        return TNSR_OK;
    struct variable *v = ARENA_NEW(arena, struct variable, 1);
    void **place = table_place(&p->by_name, arena, key_of(first), strlen(key_of(first)));
    TRY_ALLOC(v && place && ARENA_GROW(arena, p->items, p->count) &&
                  ARENA_GROW(arena, series->variables, series->variable_count),
              p->session->error);
    const struct format *format =
        tensor_ref_file((struct tensor_ref){p->first->selection, first})->format;
    const bool goes_by_dimension = p->is_netcdf && !p->stacks;
    *v = (struct variable){
        .entry = *first,
        .first = first,
        .first_file = p->first,
        .reorderings = p->reorderings,
        .axis = goes_by_dimension ? entry_find_axis(first, p->dimension) : 0,
        .is_stacked = !goes_by_dimension &&
                      (p->stacks || first->shape.rank == 0 || (format->is_image && !first->field))};
    v->entry.location = series->variable_count;
    series->variables[series->variable_count++] = v;
    *place = (void *)(intptr_t)(p->count + 1);
    struct joining *item = &p->items[p->count++];
    *item =
        (struct joining){v, is_hidden, .may_be_equal = v->axis < 0, .must_be_equal = v->axis < 0};
    TRY_ALLOC(attributes_copy(&v->entry.attributes, arena), p->session->error);
    return find_decoded_dtype(&p->first->branch.session,
                              (struct tensor_ref){p->first->selection, first}, &item->decoded);
}

/* The coordinates of the axes that are not joined may be the same in every file. */
static tnsr_status add_items(struct scan *p)
{
    const struct selection *first = p->first->selection;
    for (int i = 0; i < first->count; i++)
        TRY(add_item(p, first->entries[i], false));
    for (int i = 0; i < first->count; i++) {
        for (int k = 0; first->entries[i]->axes && k < first->entries[i]->shape.rank; k++) {
            const struct entry_axis *axis = &first->entries[i]->axes[k];
            TRY(add_item(p, axis_coordinate(axis), true));
            if (axis_coordinate(axis))
                find_item(p, key_of(axis_coordinate(axis)))->axis = axis->name;
        }
    }
    for (int i = 0; i < first->count && !(p->is_netcdf && !p->stacks); i++) {
        const struct tensor_entry *user = first->entries[i];
        for (int k = !p->items[i].variable->is_stacked; user->axes && k < user->shape.rank; k++)
            if (axis_coordinate(&user->axes[k]) && axis_coordinate(&user->axes[k]) != user &&
                entry_is_tensor(user))
                find_item(p, key_of(axis_coordinate(&user->axes[k])))->may_be_equal = true;
    }
    /* So are the bounds of those, and the like. */
    for (int i = 0; i < first->count && !p->is_netcdf; i++) {
        const struct tensor_entry *entry = first->entries[i],
                                  *coordinate = entry->shape.rank && entry->axes
                                                    ? entry->axes->coordinate
                                                    : NULL;
        p->items[i].may_be_equal |=
            (entry->is_auxiliary || attributes_find(&entry->attributes, "grid_mapping_name")) &&
            (entry->shape.rank == 0 ||
             (coordinate && find_item(p, key_of(coordinate))->may_be_equal));
    }
    return TNSR_OK;
}

static bool have_same_parts(const struct names *a, const struct names *b)
{
    bool same = !a == !b && (!a || a->count == b->count);
    for (int i = 0; same && a && i < a->count; i++)
        same = strcmp(a->items[i], b->items[i]) == 0;
    return same;
}

static tnsr_status check_shape(const struct scan *p, const struct variable *v,
                               const struct tensor_entry *own, const char *label)
{
    const struct tensor_entry *first = v->first;
    const char *first_path = p->series->paths.items[0];
    bool fits = own->shape.rank == first->shape.rank;
    for (int i = 0; fits && i < own->shape.rank; i++) {
        const char *name = own->axes ? own->axes[i].name : NULL,
                   *wanted = first->axes ? first->axes[i].name : NULL;
        if (name && wanted && strcmp(name, wanted) != 0)
            return fail_data(p->session->error, "%s: its axis %d is '%s', but in %s it is '%s'",
                             label, i, name, first_path, wanted);
        fits = own->shape.dims[i] == first->shape.dims[i] || (i == v->axis && !v->is_stacked);
    }
    if (!fits)
        return fail_data(p->session->error, "%s: its shape %s does not fit %s, that of %s", label,
                         SHAPE_TEXT(&own->shape), SHAPE_TEXT(&first->shape), first_path);
    if (!have_same_parts(own->fields, first->fields))
        return with_hint(fail_data(p->session->error,
                                   "%s: its columns or fields are not those of %s", label,
                                   first_path),
                         p->session->error, "name those to take, as in '*.csv:a,b'");
    return TNSR_OK;
}

static tnsr_status check_values(const struct scan *p, struct joining *item,
                                struct series_file *file, const struct tensor_entry *own,
                                const char *label)
{
    struct variable *v = item->variable;
    const struct format *format = &p->series->format;
    const char *first_path = p->series->paths.items[0];
    const bool is_packed = decoding_cause(v->first) || decoding_cause(own);
    const bool decodes = is_packed && !settings_read_raw(p->session->settings);
    tnsr_dtype dtype = own->dtype;
    if (own->dtype == v->first->dtype && own->opaque_bytes == v->first->opaque_bytes &&
        decoding_is_alike(v->first, own))
        return TNSR_OK;
    if (decodes)
        TRY(find_decoded_dtype(&file->branch.session, (struct tensor_ref){file->selection, own},
                               &dtype));
    const tnsr_dtype wanted = decodes ? item->decoded : v->first->dtype;
    /* Their dtypes only follow from their values, or from what a writer thought best for each. */
    const bool may_widen =
        decodes || item->axis || entry_is_descriptive(v->first) || format_infers_dtypes(format);
    const bool widens =
        dtype != wanted && may_widen && !dtype_is_complex(dtype) && !dtype_is_complex(wanted);
    if ((dtype != wanted && !widens) || own->opaque_bytes != v->first->opaque_bytes)
        return with_hint(fail_data(p->session->error, "%s: it is %s, but that of %s %s", label,
                                   own->opaque_bytes ? "opaque bytes" : dtype_name(dtype),
                                   first_path,
                                   v->first->opaque_bytes ? "opaque bytes" : dtype_name(wanted)),
                         p->session->error, "tnsr concat --dtype joins them in one dtype");
    if (is_packed && !decodes)
        return with_hint(
            fail_data(p->session->error, "%s: it is packed differently from %s", label, first_path),
            p->session->error, "without --cf raw, the decoded values are joined");
    v->is_decoded_apart |= decodes;
    v->is_widened |= widens;
    return TNSR_OK;
}

/* The coordinate of an axis that is not joined must be the first file's, in some order. */
static tnsr_status check_coordinate(const struct scan *p, struct joining *item,
                                    struct series_file *file, const struct tensor_entry *own,
                                    int index)
{
    struct arena *arena = &p->session->arena;
    struct coordinate_match match;
    TRY(coordinates_match_entries(&file->branch.session,
                                  (struct tensor_ref){p->first->selection, item->variable->first},
                                  (struct tensor_ref){file->selection, own}, arena, &match));
    if (match.kind == MATCH_PERMUTED) {
        p->reorderings[index] = arena_copy(
            arena, &(struct reordering){p->reorderings[index], item->axis, match.positions}, 1,
            sizeof(struct reordering));
        TRY_ALLOC(p->reorderings[index], p->session->error);
    }
    if (match.kind == MATCH_EQUAL || match.kind == MATCH_PERMUTED)
        return TNSR_OK;
    item->may_be_equal = false;
    item->is_dropped =
        item->is_hidden || name_filter_leaves_out(p->session->name_filter, own->name, own);
    const bool meets_nothing = own->shape.rank == 1 && own->shape.dims[0] == 1;
    if (((match.kind == MATCH_OTHER_TIMES || meets_nothing) && !item->must_be_equal) ||
        name_filter_leaves_out(p->session->name_filter, own->name, own))
        return TNSR_OK;
    return with_hint(fail_data(p->session->error, "%s: its coordinate '%s' differs from that of %s",
                               p->series->paths.items[index], item->axis,
                               p->series->paths.items[0]),
                     p->session->error, "--drop %s joins the values by position", item->axis);
}

static tnsr_status check_equality(const struct scan *p, struct joining *item,
                                  struct series_file *file, const struct tensor_entry *own,
                                  int index)
{
    struct session *session = &file->branch.session;
    const struct variable *v = item->variable;
    bool is_reordered = false;
    for (const struct reordering *r = p->reorderings[index]; r; r = r->next)
        is_reordered |= entry_find_axis(own, r->axis) >= 0;
    /* The bounds of a reversed axis are swapped too, and its coordinate has been checked. */
    if (!entry_is_tensor(own) || (v->first->is_auxiliary && is_reordered))
        return TNSR_OK;
    struct node *first =
        coordinates_decoded(session, coordinates_of_entry(session, p->first->selection, v->first));
    struct node *node = series_reorder(
        &session->graph, v, index,
        coordinates_decoded(session, coordinates_of_entry(session, file->selection, own)));
    TRY_NODE(session, first && node);
    TRY(coordinate_values_agree(session, first, node,
                                v->first->is_auxiliary && !coordinates_time_units(own),
                                &item->may_be_equal));
    item->may_be_equal &= !coordinates_time_units(own) || !coordinates_unlike_units(v->first, own);
    if (item->may_be_equal || !item->must_be_equal)
        return TNSR_OK;
    return with_hint(
        fail_data(session->error, "%s:%s: it lacks the dimension '%s', but differs from that of %s",
                  p->series->paths.items[index], own->name, p->dimension,
                  p->series->paths.items[0]),
        session->error, "--stack-files joins along a new axis, and --drop leaves it out");
}

static tnsr_status note_extent(const struct scan *p, struct variable *v, int index, int64_t extent)
{
    if (!v->starts && extent != v->first->shape.dims[v->axis]) {
        int64_t *starts = ARENA_NEW(&p->session->arena, int64_t, p->series->paths.count + 1);
        TRY_ALLOC(starts, p->session->error);
        for (int i = 0; i <= index; i++)
            starts[i] = variable_start(v, i);
        v->starts = starts;
    }
    if (variable_start(v, index) + extent > SHAPE_MAX_COUNT)
        return fail_data(p->session->error, "%s: its size is past the limit", p->series->pattern);
    if (v->starts)
        v->starts[index + 1] = v->starts[index] + extent;
    return TNSR_OK;
}

static tnsr_status refuse_when_read(const struct scan *p, struct joining *item,
                                    const tnsr_error *cause)
{
    if (item && !item->variable->refusal) {
        item->variable->refusal = arena_copy(&p->session->arena, cause, 1, sizeof *cause);
        TRY_ALLOC(item->variable->refusal, p->session->error);
    }
    return TNSR_OK;
}

/* Times that count from other dates are rebased. The bounds of a coordinate are in its units. */
static tnsr_status check_units(const struct scan *p, struct joining *item,
                               const struct tensor_entry *own, const char *label, int index)
{
    const struct tensor_entry *first = item->variable->first;
    const char *name = key_of(first), *bounds_name = attributes_text(&first->attributes, "bounds");
    bounds_name = bounds_name ? bounds_name : attributes_text(&first->attributes, "climatology");
    tnsr_error cause = {0};
    if (!item->axis && !coordinates_time_units(first))
        return align_check_units(
            &(struct quantity){.label = p->series->paths.items[0],
                               .units = attributes_text(&first->attributes, "units")},
            &(struct quantity){.label = label,
                               .units = attributes_text(&own->attributes, "units"),
                               .is_encoded = true},
            p->session->error);
    if (!coordinates_unlike_units(first, own))
        return TNSR_OK;
    const char *key = arena_printf(&p->session->arena, "%.*s%s", name_group_length(name), name,
                                   bounds_name ? bounds_name : "");
    TRY_ALLOC(key, p->session->error);
    struct joining *bounds = bounds_name ? find_item(p, key) : NULL;
    if (coordinates_check_units(first, own, name, &cause) != TNSR_OK) {
        error_prefix(&cause, label);
        TRY(refuse_when_read(p, bounds, &cause));
        return refuse_when_read(p, item, &cause);
    }
    if (bounds && !coordinates_time_units(bounds->variable->first))
        TRY(series_note_units(p->series, bounds->variable, first, index, own));
    return series_note_units(p->series, item->variable, first, index, own);
}

static tnsr_status check_entry(const struct scan *p, struct joining *item, struct series_file *file,
                               const struct tensor_entry *own, int index)
{
    struct variable *v = item->variable;
    const struct tensor_ref tensor = {file->selection, own};
    if (!own)
        return fail_data(p->session->error, "%s: no tensor named '%s', which %s has",
                         p->series->paths.items[index], key_of(v->first),
                         p->series->paths.items[0]);
    const char *label = tensor_ref_label(tensor, &file->branch.session.arena);
    TRY_ALLOC(label, p->session->error);
    if (!has_values(own))
        return tensor_ref_refuse(tensor, p->session->error);
    if (item->may_be_equal)
        TRY((item->axis ? check_coordinate : check_equality)(p, item, file, own, index));
    if (item->must_be_equal || item->is_dropped)
        return TNSR_OK;
    TRY(check_shape(p, v, own, label));
    TRY(check_values(p, item, file, own, label));
    if (!item->may_be_equal)
        TRY(check_units(p, item, own, label, index));
    attributes_keep_common(&v->entry.attributes, &own->attributes);
    v->entry.attributes.may_hide_packing |= own->attributes.may_hide_packing;
    v->entry.layout = own->layout == v->entry.layout ? own->layout : layout_nd;
    return v->is_stacked ? TNSR_OK : note_extent(p, v, index, own->shape.dims[v->axis]);
}

static tnsr_status measure(const struct scan *p, struct joining *item, struct series_file *file,
                           const struct tensor_entry *own, int index)
{
    struct session *session = &file->branch.session;
    if (!item->axis || own->is_text || item->may_be_equal || item->variable->is_stacked ||
        item->variable->axis < 0 || item->is_dropped)
        return TNSR_OK;
    if (!item->spans) {
        item->spans =
            ARENA_NEW(p->session->graph.arena, struct coordinate_span, p->series->paths.count);
        TRY_ALLOC(item->spans, p->session->error);
    }
    return coordinate_measure(
        session,
        (struct coordinate_values){
            own, coordinates_decoded(session, coordinates_of_entry(session, file->selection, own))},
        item->axis, &item->spans[index]);
}

static tnsr_status take_entry(const struct scan *p, struct joining *item, struct series_file *file,
                              const struct tensor_entry *own, int index)
{
    const struct tensor_entry *first = item->variable->first;
    /* What is left out need not fit, unless it decides the order. */
    if (!item->axis && p->first->selection->count > 1 && !p->session->settings->keep_rest &&
        name_filter_leaves_out(p->session->name_filter, first->name, first)) {
        item->may_be_equal = true;
        return TNSR_OK;
    }
    if (!own && item->is_hidden)
        return with_hint(
            fail_data(p->session->error, "%s: it lacks the coordinate '%s', which %s has",
                      p->series->paths.items[index], item->axis, p->series->paths.items[0]),
            p->session->error, "--drop %s joins the values by position", item->axis);
    TRY(check_entry(p, item, file, own, index));
    return measure(p, item, file, own, index);
}

/* Strings are not joined. They are kept where all files have the same, and a coordinate of them
 * must be so. */
static tnsr_status take_texts(const struct scan *p, struct joining *item, struct series_file *file,
                              const struct tensor_entry *own, int index)
{
    struct session *session = &file->branch.session;
    struct variable *v = item->variable;
    item->may_be_equal &= v->first->is_text && own && own->is_text;
    if (item->may_be_equal && item->axis)
        return check_coordinate(p, item, file, own, index);
    if (!item->may_be_equal)
        return TNSR_OK;
    struct node *first = coordinates_of_entry(session, p->first->selection, v->first).node,
                *node = series_reorder(&session->graph, v, index,
                                       coordinates_of_entry(session, file->selection, own).node);
    TRY_NODE(session, first && node);
    return coordinate_values_agree(session, first, node, false, &item->may_be_equal);
}

static tnsr_status take_file(const struct scan *p, struct series_file *file, int index)
{
    struct series *series = p->series;
    TRY(series_file_open(file, series, index, p->name, true, p->session->error));
    struct selection *selection = file->selection;
    const struct tensor_entry **found =
        ARENA_NEW(&file->branch.session.arena, const struct tensor_entry *, p->count);
    TRY_ALLOC(found, p->session->error);
    TRY(coordinates_find(&file->branch.session, selection));
    series->seen[index] = selection->file->status;
    for (int i = 0; i < selection->count; i++) {
        const struct tensor_entry *own = selection->entries[i];
        const struct joining *item = find_item(p, key_of(own));
        if (!item && !own->unsupported.holds_nothing)
            return fail_data(p->session->error, "%s: it has '%s', which %s lacks",
                             series->paths.items[index],
                             own->name ? own->name : "an unnamed tensor", series->paths.items[0]);
        if (item)
            found[item - p->items] = own;
        for (int k = 0; own->axes && k < own->shape.rank; k++) {
            const struct tensor_entry *coordinate = axis_coordinate(&own->axes[k]);
            item = coordinate ? find_item(p, key_of(coordinate)) : NULL;
            if (item)
                found[item - p->items] = axis_coordinate(&own->axes[k]);
        }
    }
    /* The coordinates go first, as they say in which order the file has the rest. */
    for (int round = 0; round < 2; round++)
        for (int i = 0; i < p->count; i++)
            if ((p->items[i].axis ? 0 : 1) == round && !p->items[i].is_dropped)
                TRY((has_values(p->items[i].variable->first) ? take_entry : take_texts)(
                    p, &p->items[i], file, found[i], index));
    for (int i = 0; i < p->first->selection->group_count; i++)
        attributes_keep_common(&p->groups[i].attributes, i < selection->group_count
                                                             ? &selection->groups[i].attributes
                                                             : &(struct attributes){0});
    return TNSR_OK;
}

static tnsr_status describe_whole(const struct scan *p, struct joining *item)
{
    struct arena *arena = &p->session->arena;
    struct variable *v = item->variable;
    struct tensor_entry *entry = &v->entry;
    entry->is_record = false;
    entry->is_text &= item->may_be_equal;
    if (item->may_be_equal || !has_values(v->first)) {
        *v = (struct variable){*entry, v->first, p->first, .axis = -1,
                               .reorderings = p->reorderings};
        entry->attributes = v->first->attributes;
    }
    const int added = v->is_stacked, rank = v->first->shape.rank;
    struct shape shape = {rank + added}, chunk = {rank + added, {1}};
    if (shape.rank > TNSR_MAX_RANK)
        return fail_data(p->session->error, "%s: the rank is above the limit of %d",
                         p->series->pattern, TNSR_MAX_RANK);
    COPY_ITEMS(shape.dims + added, v->first->shape.dims, rank);
    if (v->axis >= 0)
        shape.dims[v->axis] = variable_start(v, p->series->paths.count);
    TRY(shape_check(&shape, TNSR_ERROR_DATA, p->session->error));
    TRY(extents_keep(&entry->shape, arena, &shape, p->session->error));
    if (entry->storage.chunk) {
        COPY_ITEMS(chunk.dims + added, v->first->storage.chunk, rank);
        entry->storage.chunk = arena_copy(arena, chunk.dims, chunk.rank, sizeof *chunk.dims);
        TRY_ALLOC(entry->storage.chunk, p->session->error);
    }
    if (entry->axes) {
        entry->axes = ARENA_NEW(arena, struct entry_axis, shape.rank);
        TRY_ALLOC(entry->axes, p->session->error);
        COPY_ITEMS(entry->axes + added, v->first->axes, rank);
    }
    if (v->is_decoded_apart) {
        decoding_remove_attributes(v->first, &entry->attributes);
        entry->dtype = item->decoded;
        if (decoding_marks_missing(v->first) && !p->session->settings->cf.is_given)
            TRY_ALLOC(decoding_mark_nan(&entry->attributes, arena, TNSR_F64), p->session->error);
        entry->decoding.default_fill = NULL;
    }
    if (v->is_widened) {
        entry->dtype = TNSR_F64;
        entry->decoding.default_fill = NULL;
    }
    entry->storage.absent_value = NULL;
    entry->layout = added || entry->layout->blocked ? layout_nd : entry->layout;
    entry->unlimited <<= added;
    entry->is_coordinate &= !added;
    entry->storage.fortran = entry->storage.is_padded = false;
    entry->storage.zarr_shard = NULL;
    entry->decoding.encoding = NULL;
    entry->decoding.tick = entry->decoding.counts_months = 0;
    return series_settle_times(p->series, v);
}

static void tie_coordinates(const struct scan *p, struct tensor_entry *entry)
{
    for (int i = 0; entry->axes && i < entry->shape.rank; i++) {
        struct entry_axis *axis = &entry->axes[i];
        const struct joining *item =
            axis->coordinate ? find_item(p, key_of(axis->coordinate)) : NULL;
        const struct tensor_entry *whole =
            item && !item->is_dropped ? &item->variable->entry : NULL;
        axis->coordinate =
            whole && whole->shape.rank == 1 && whole->shape.dims[0] == entry->shape.dims[i] ? whole
                                                                                            : NULL;
        item = axis->labels ? find_item(p, key_of(axis->labels)) : NULL;
        axis->labels =
            item && !item->is_dropped && item->may_be_equal ? &item->variable->entry : NULL;
    }
}

static tnsr_status take_first(struct scan *p)
{
    struct arena *arena = &p->session->arena;
    struct selection *selection = p->first->selection;
    TRY(coordinates_find(&p->first->branch.session, selection));
    p->series->seen[0] = selection->file->status;
    p->stacks = p->series->stacks;
    for (int i = 0; i < selection->count; i++)
        p->is_netcdf |= selection->entries[i]->shares_dimensions;
    if (p->is_netcdf && !p->stacks)
        TRY(series_find_dimension(p->series, selection, &p->dimension));
    p->stacks |= p->is_netcdf && !p->dimension && p->series->paths.count > 1;
    p->groups = arena_copy(arena, selection->groups, selection->group_count, sizeof *p->groups);
    TRY_ALLOC(p->groups, p->session->error);
    for (int i = 0; i < selection->group_count; i++)
        TRY_ALLOC(attributes_copy(&p->groups[i].attributes, arena), p->session->error);
    p->reorderings = ARENA_NEW(arena, const struct reordering *, p->series->paths.count);
    TRY_ALLOC(p->reorderings, p->session->error);
    TRY(add_items(p));
    for (int i = 0; i < p->count && p->series->paths.count > 1; i++)
        TRY(measure(p, &p->items[i], p->first, p->items[i].variable->first, 0));
    return TNSR_OK;
}

/* Each variable that is joined along the coordinate's axis gets its order. */
static tnsr_status put_in_order(const struct scan *p, const struct joining *coordinate)
{
    const struct variable *own = coordinate->variable;
    const int *order;
    if (own->refusal)
        return (*p->session->error = *own->refusal).status;
    TRY(series_find_order(p->series, coordinate->axis, coordinate->spans, &order));
    for (const struct joining *item = p->items; item < p->items + p->count; item++) {
        struct variable *v = item->variable;
        if (v == own || (v->axis >= 0 && !v->is_stacked && !item->may_be_equal && v->first->axes &&
                         v->first->axes[v->axis].coordinate == own->first))
            TRY(series_apply_order(p->series, v, order));
    }
    return TNSR_OK;
}

static void close_first(void *file)
{
    arena_free(&((struct series_file *)file)->branch.session.arena);
}

tnsr_status series_join(struct series *series, const char *name, struct container *container)
{
    struct session *session = series->session;
    struct scan p = {series, session, ARENA_NEW(&session->arena, struct series_file, 1), name};
    TRY_ALLOC(p.first, session->error);
    TRY(arena_defer(&session->arena, close_first, p.first, session->error));
    TRY(series_file_open(p.first, series, 0, name, true, session->error));
    if (p.first->selection->count == 0) {
        close_first(p.first);
        return TNSR_OK;
    }
    TRY(take_first(&p));
    for (int i = 1; i < series->paths.count; i++) {
        struct series_file file;
        const tnsr_status status = take_file(&p, &file, i);
        arena_free(&file.branch.session.arena);
        TRY(status);
    }
    for (int i = 0; i < p.count; i++)
        if (p.items[i].spans && !p.items[i].is_dropped)
            TRY(put_in_order(&p, &p.items[i]));
    for (int i = 0; i < p.count; i++)
        if (!p.items[i].is_dropped)
            TRY(describe_whole(&p, &p.items[i]));
    for (const struct joining *item = p.items; item < p.items + p.count; item++) {
        if (!item->is_dropped)
            tie_coordinates(&p, &item->variable->entry);
        if (item->is_dropped || item->is_hidden)
            continue;
        TRY_ALLOC(ARENA_GROW(&session->arena, container->entries, container->count),
                  session->error);
        container->entries[container->count++] = &item->variable->entry;
    }
    container->groups = p.groups;
    container->group_count = p.first->selection->group_count;
    return TNSR_OK;
}
