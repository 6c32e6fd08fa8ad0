#include "engine/coordinates.h"

#include "base/sizes.h"
#include "base/spool.h"
#include "base/text.h"
#include "engine/choice.h"
#include "engine/companions.h"
#include "engine/coordinate_match.h"
#include "engine/decoding.h"
#include "engine/texts.h"
#include "expr/apply.h"
#include "expr/calendar.h"
#include "expr/cast.h"
#include "expr/indexing.h"
#include "expr/parse.h"

/* The coordinate of a result's axis. */
struct kept {
    struct tensor_entry entry;
    struct store *store;
};

struct finding {
    struct session *session;
    struct selection *selection;
    struct arena arena;
    struct table by_name; /* a name that is known to be absent has the finding itself */
};

static tnsr_status find_entry(struct finding *f, const char *name, struct tensor_entry **entry)
{
    const struct selection *selection = f->selection;
    TRY_ALLOC(name, f->session->error);
    name = name_without_slash(name);
    void **place = table_place(&f->by_name, &f->arena, name, strlen(name));
    TRY_ALLOC(place, f->session->error);
    /* One that is damaged is no coordinate, and must not keep the tensor from being read. */
    if (!*place && selection->ref.name && selection->file->format->is_container &&
        container_find(selection->file->container, name, (const struct tensor_entry **)place,
                       &(tnsr_error){0}) != TNSR_OK)
        *place = NULL;
    if (!*place || (*place != f && chooser_drops(f->session->chooser, name, *place)))
        *place = f;
    *entry = *place == f ? NULL : *place;
    return TNSR_OK;
}

/* In Zarr a coordinate grows first, and so may be longer than a tensor that is being appended to.
 */
static bool suits(struct pick user, int axis, const struct tensor_entry *found)
{
    const int64_t extent = user.entry->shape.dims[axis];
    const struct entry_axis *own = &user.entry->axes[axis];
    return !found->unsupported && found->shape.rank == 1 && !dtype_is_complex(found->dtype) &&
           pick_file((struct pick){user.selection, found}) == pick_file(user) &&
           (pick_file(user)->format->is_folder ? found->shape.dims[0] >= extent
                                               : found->shape.dims[0] == extent) &&
           (!found->axes || !found->axes->name || strcmp(found->axes->name, own->name) == 0 ||
            (own->dimension && !found->is_netcdf));
}

static bool labels_suit(struct pick user, int axis, const struct tensor_entry *found)
{
    return found->is_text && !found->is_fault && found != user.entry &&
           (found->shape.rank == 1 || (found->shape.rank == 2 && found->text_bytes == 1)) &&
           found->shape.dims[0] == user.entry->shape.dims[axis] &&
           entry_find_axis(found, user.entry->axes[axis].name) == 0 &&
           pick_file((struct pick){user.selection, found}) == pick_file(user);
}

/* It is the axis's scale, or the variable of its name in the nearest group that has one. */
static tnsr_status find_coordinate(struct finding *f, struct tensor_entry *user, int axis)
{
    const struct pick pick = {f->selection, user};
    const char *name = name_without_slash(user->name),
               *own = name_without_slash(pick_own_entry(pick)->name);
    struct entry_axis *named = &user->axes[axis];
    struct tensor_entry *found = NULL;
    /* In a folder, the file's name comes before all of its own. */
    const int top = (int)(strlen(name) - strlen(own));
    if (named->dimension)
        TRY(find_entry(
            f, arena_printf(&f->arena, "%.*s%s", top, name, name_without_slash(named->dimension)),
            &found));
    for (int end = (int)strlen(name); !named->dimension && !found && end >= top; end--)
        if (end == top || name[end - 1] == '/')
            TRY(find_entry(f, arena_printf(&f->arena, "%.*s%s", end, name, named->name), &found));
    named->coordinate = found && suits(pick, axis, found) ? found : NULL;
    named->labels = found && labels_suit(pick, axis, found) ? found : NULL;
    if (named->coordinate)
        found->is_coordinate = true;
    return TNSR_OK;
}

/* Marks what an entry names as its auxiliary coordinates, bounds or grid mapping. */
static tnsr_status mark_companions(struct finding *f, const char *user,
                                   const struct attributes *attributes)
{
    TRY_ALLOC(user, f->session->error);
    user = name_without_slash(user);
    for (const char *const *key = companion_attributes; *key; key++) {
        const char *at = attributes_text(attributes, *key);
        for (struct companion_name word; at && companion_next_name(&at, &word);) {
            struct tensor_entry *found = NULL;
            for (int end = (int)strlen(user); !found && end >= 0; end--)
                if (end == 0 || user[end - 1] == '/')
                    TRY(find_entry(
                        f, arena_printf(&f->arena, "%.*s%.*s", end, user, word.length, word.text),
                        &found));
            if (found && strcmp(name_without_slash(found->name), user) != 0)
                found->is_auxiliary = true;
        }
    }
    return TNSR_OK;
}

static tnsr_status mark_all_companions(struct finding *f)
{
    const struct selection *selection = f->selection;
    for (int i = 0; i < selection->count && selection->entries[i]->name; i++)
        TRY(mark_companions(f, selection->entries[i]->name, &selection->entries[i]->attributes));
    /* xarray lists there the coordinates that no variable has. */
    for (const struct group *group = selection->groups;
         group < selection->groups + selection->group_count; group++)
        TRY(mark_companions(f, location_child(&f->arena, group->name, ""), &group->attributes));
    return TNSR_OK;
}

static tnsr_status find_all(struct finding *f)
{
    struct session *session = f->session;
    struct selection *selection = f->selection;
    for (int i = 0; i < selection->count && selection->entries[i]->name; i++) {
        const char *name = name_without_slash(selection->entries[i]->name);
        void **place = table_place(&f->by_name, &f->arena, name, strlen(name));
        TRY_ALLOC(place, session->error);
        *place = selection->entries[i];
    }
    for (int i = 0; i < selection->count; i++) {
        struct tensor_entry *entry = selection->entries[i];
        for (int axis = 0; entry->axes && axis < entry->shape.rank; axis++) {
            const char *name = entry->axes[axis].name;
            void **place =
                name ? table_place(&selection->axis_names, &session->arena, name, strlen(name))
                     : &(void *){0};
            TRY_ALLOC(place, session->error);
            *place = entry;
            if (name && !selection->series && pick_own_entry((struct pick){selection, entry})->name)
                TRY(find_coordinate(f, entry, axis));
        }
    }
    return selection->count > 1 && !selection->series ? mark_all_companions(f) : TNSR_OK;
}

tnsr_status coordinates_find(struct session *session, struct selection *selection)
{
    struct finding f = {session, selection};
    bool has_names = false;
    selection->axis_names = (struct table){0};
    for (int i = 0; i < selection->count; i++)
        has_names |= selection->entries[i]->axes && selection->entries[i]->shape.rank > 0;
    session->has_named_axes |= has_names;
    const tnsr_status status = has_names ? find_all(&f) : TNSR_OK;
    arena_free(&f.arena);
    return status;
}

const char *coordinates_time_units(const struct tensor_entry *entry)
{
    const char *units = attributes_text(&entry->attributes, "units");
    return units && strstr(units, " since ") ? units : NULL;
}

bool coordinates_are_longitudes(const struct tensor_entry *entry, const char *axis)
{
    const char *units = attributes_text(&entry->attributes, "units"),
               *standard = attributes_text(&entry->attributes, "standard_name");
    const bool may_be_degrees = !units || text_starts_with(units, "deg");
    if (standard && strcmp(standard, "longitude") == 0)
        return may_be_degrees;
    if (units && text_starts_with(units, "degree") &&
        (text_ends_with(units, "east") || text_ends_with(units, "E")))
        return true;
    return may_be_degrees && (strcmp(axis, "lon") == 0 || strcmp(axis, "longitude") == 0);
}

struct values_of coordinates_of_entry(struct session *session, const struct selection *selection,
                                      const struct tensor_entry *entry)
{
    struct selection *plain = graph_alloc(&session->graph, 1, sizeof *plain);
    if (plain)
        *plain = (struct selection){.ref.file = selection->ref.file,
                                    .file = selection->file,
                                    .folder = selection->folder,
                                    .is_verbatim = true};
    if (plain && entry->is_text)
        return (struct values_of){entry, texts_digest(session, (struct pick){plain, entry})};
    return (struct values_of){
        entry, plain ? axes_rename(&session->graph,
                                   source_node(session, (struct pick){plain, entry}), NULL)
                     : NULL};
}

struct values_of coordinates_of_result(struct session *session, const struct tensor_entry *kept)
{
    struct store *store = ((const struct kept *)kept)->store;
    return (struct values_of){kept,
                              graph_source(&session->graph, store, store->dtype, &store->shape)};
}

struct node *coordinates_decoded(struct session *session, struct values_of values)
{
    if (!values.node || values.entry->is_text || !decoding_is_needed(values.entry))
        return values.node;
    return decoding_apply(&session->graph, values.entry, values.node,
                          values.entry->name ? values.entry->name : "a coordinate",
                          &(struct notifier){0});
}

const char *coordinates_unlike_units(const struct tensor_entry *a, const struct tensor_entry *b)
{
    const char *units[] = {attributes_text(&a->attributes, "units"),
                           attributes_text(&b->attributes, "units")};
    const char *calendars[] = {attributes_text(&a->attributes, "calendar"),
                               attributes_text(&b->attributes, "calendar")};
    struct time_units times[2];
    if (!units[0] || !units[1])
        return coordinates_time_units(a) || coordinates_time_units(b) ? "units" : NULL;
    if (time_units_parse(units[0], calendars[0], &times[0]) &&
        time_units_parse(units[1], calendars[1], &times[1])) {
        if (times[0].calendar != times[1].calendar)
            return "calendar";
        return times[0].unit == times[1].unit && times[0].epoch == times[1].epoch ? NULL : "units";
    }
    if (strcmp(units[0], units[1]) != 0)
        return "units";
    return strcmp(calendars[0] ? calendars[0] : "", calendars[1] ? calendars[1] : "") == 0
               ? NULL
               : "calendar";
}

tnsr_status coordinates_check_units(const struct tensor_entry *a, const struct tensor_entry *b,
                                    const char *name, tnsr_error *error)
{
    const char *unlike = coordinates_unlike_units(a, b);
    if (!unlike)
        return TNSR_OK;
    const char *one = attributes_text(&a->attributes, unlike),
               *other = attributes_text(&b->attributes, unlike);
    return with_hint(
        fail_data(
            error,
            "the coordinate '%s' cannot be joined, as its parts differ in their %s: '%s' and '%s'",
            name, unlike, one ? one : "", other ? other : ""),
        error, "--drop %s joins the values without it", name);
}

/* Equal numbers with other units are mostly one grid in two spellings, but never so for dates. */
static bool are_other_dates(const struct tensor_entry *a, const struct tensor_entry *b)
{
    return coordinates_time_units(a) && attributes_find(&b->attributes, "units") &&
           coordinates_unlike_units(a, b);
}

struct comparison {
    struct node *a, *b;
    bool is_equal;
};

static tnsr_status compare_nodes(struct session *session, void *context)
{
    struct comparison *c = context;
    TRY_NODE(session, c->a && c->b);
    return coordinate_values_agree(session, c->a, c->b, false, &c->is_equal);
}

tnsr_status coordinates_compare(struct session *session, struct values_of a, struct values_of b,
                                bool *are_equal)
{
    struct comparison c = {coordinates_decoded(session, a), coordinates_decoded(session, b)};
    TRY(session_consult(session, compare_nodes, &c));
    *are_equal = c.is_equal && !are_other_dates(a.entry, b.entry);
    return TNSR_OK;
}

tnsr_status coordinates_match_entries(struct session *session, struct pick first, struct pick later,
                                      struct arena *arena, struct coordinate_match *match)
{
    const struct coordinate_values sides[] = {
        {first.entry,
         coordinates_decoded(session, coordinates_of_entry(session, first.selection, first.entry))},
        {later.entry, coordinates_decoded(
                          session, coordinates_of_entry(session, later.selection, later.entry))}};
    TRY_NODE(session, sides[0].node && sides[1].node);
    return coordinate_match(session, sides,
                            first.entry->name + name_group_length(first.entry->name), arena, match);
}

static struct node *build_stretch(struct session *session, const struct stretch *stretch,
                                  bool decodes);

static struct node *build_scale(struct session *session, const struct scale *scale, bool decodes)
{
    struct graph *graph = &session->graph;
    if (scale->kind == SCALE_READ) {
        const struct values_of values =
            coordinates_of_entry(session, scale->selection, scale->entry);
        return decodes ? coordinates_decoded(session, values) : values.node;
    }
    if (scale->kind != SCALE_JOINED) {
        struct node *first = build_stretch(session, scale->parts, decodes);
        return scale->positions ? index_take(graph, first, scale->positions, 0) : first;
    }
    struct node **parts = graph_alloc(graph, scale->count, sizeof(struct node *));
    for (int i = 0; parts && i < scale->count; i++)
        if (!(parts[i] = build_stretch(session, &scale->parts[i], decodes)))
            return NULL;
    return parts ? parse_unary(graph, "concatenate(x)", graph_list(graph, scale->count, parts))
                 : NULL;
}

static struct node *build_stretch(struct session *session, const struct stretch *stretch,
                                  bool decodes)
{
    const int64_t stop = stretch->start + stretch->count * stretch->step;
    return view_slice(
        &session->graph, build_scale(session, stretch->scale, decodes),
        &(struct slice_item){SLICE_RANGE, true, stop >= 0, stretch->start, stop, stretch->step}, 1);
}

/* Whether the part of that number fits the first. */
struct trial {
    const struct scale *scale;
    int index;
    bool fits;
};

static tnsr_status try_shared_part(struct session *session, void *context)
{
    struct trial *trial = context;
    const struct stretch *first = trial->scale->parts, *own = first + trial->index;
    struct comparison c = {build_stretch(session, first, true), build_stretch(session, own, true)};
    TRY(compare_nodes(session, &c));
    trial->fits = c.is_equal && !are_other_dates(first->scale->entry, own->scale->entry);
    return TNSR_OK;
}

static tnsr_status settle(struct session *session, struct scale *scale, const char *name)
{
    if (scale->verdict != SCALE_UNTRIED)
        return TNSR_OK;
    bool is_alike = true;
    scale->verdict = SCALE_FALSE;
    for (struct trial trial = {scale, 0, true}; trial.index < scale->count; trial.index++) {
        struct scale *part = scale->parts[trial.index].scale;
        TRY(settle(session, part, name));
        if (part->verdict == SCALE_FALSE)
            return TNSR_OK;
        scale->entry = scale->parts->scale->entry;
        if (part->entry->is_text != scale->entry->is_text)
            return TNSR_OK;
        if (scale->kind == SCALE_SHARED && trial.index > 0) {
            TRY(session_consult(session, try_shared_part, &trial));
            if (!trial.fits)
                return TNSR_OK;
            continue;
        }
        TRY(coordinates_check_units(scale->entry, part->entry, name, session->error));
        is_alike &= part->verdict == SCALE_ALIKE_PARTS &&
                    part->entry->dtype == scale->entry->dtype &&
                    decoding_is_alike(scale->entry, part->entry);
    }
    scale->verdict = is_alike ? SCALE_ALIKE_PARTS : SCALE_UNLIKE_PARTS;
    return TNSR_OK;
}

struct node *coordinates_decode(struct session *session, const struct axis *axis)
{
    struct scale *scale = axis->coordinate.scale;
    if (scale && settle(session, scale, axis->name) != TNSR_OK)
        return NULL;
    if (scale && scale->verdict != SCALE_FALSE && scale->entry->is_text)
        return graph_fail(&session->graph,
                          "the coordinate of axis '%s' is of strings, and not of numbers",
                          axis->name);
    if (scale && scale->verdict != SCALE_FALSE)
        return build_stretch(session, &axis->coordinate, true);
    return graph_fail(&session->graph, "axis '%s' has no coordinate%s", axis->name,
                      scale || axis->has_lost_coordinate ? " that is still true" : "");
}

struct matching {
    const struct axis *axes[2];
    struct arena *arena;
    struct coordinate_match *match;
};

static tnsr_status match_stretches(struct session *session, void *context)
{
    const struct matching *m = context;
    struct coordinate_values sides[2];
    for (int i = 0; i < 2; i++) {
        const struct stretch *own = &m->axes[i]->coordinate;
        sides[i] = (struct coordinate_values){own->scale->entry, build_stretch(session, own, true)};
        TRY_NODE(session, sides[i].node);
    }
    return coordinate_match(session, sides, m->axes[0]->name, m->arena, m->match);
}

tnsr_status coordinates_match_axes(struct session *session, const struct axis *first,
                                   const struct axis *later, struct coordinate_match *match)
{
    const struct stretch *a = &first->coordinate, *b = &later->coordinate;
    TRY(settle(session, a->scale, first->name));
    TRY(settle(session, b->scale, later->name));
    *match = (struct coordinate_match){MATCH_UNKNOWN};
    if (a->scale->verdict == SCALE_FALSE || b->scale->verdict == SCALE_FALSE ||
        a->scale->entry->is_text != b->scale->entry->is_text)
        return TNSR_OK;

    /* The same two meet again in each operation, and for each tensor of a container. */
    const int64_t key[] = {(intptr_t)a->scale->entry, a->start, a->step, a->count,
                           (intptr_t)b->scale->entry, b->start, b->step, b->count};
    void **known = a->scale->kind == SCALE_READ && b->scale->kind == SCALE_READ
                       ? table_place(&session->coordinate_matches, &session->arena, key, sizeof key)
                       : &(void *){0};
    TRY_ALLOC(known, session->error);
    if (!*known) {
        TRY(session_consult(session, match_stretches,
                            &(struct matching){{first, later}, &session->arena, match}));
        TRY_ALLOC(*known = arena_copy(&session->arena, match, 1, sizeof *match), session->error);
    }
    *match = *(const struct coordinate_match *)*known;
    return TNSR_OK;
}

struct keeping {
    const struct stretch *stretch;
    struct kept *kept;
};

static tnsr_status keep_values(struct session *session, void *context)
{
    static const char *const stale[] = {"bounds", "climatology", "actual_range"};
    const struct keeping *k = context;
    const struct tensor_entry *model = k->stretch->scale->entry;
    struct tensor_entry *entry = &k->kept->entry;
    const bool decodes =
        settings_decode_cf(&session->settings) || k->stretch->scale->verdict == SCALE_UNLIKE_PARTS;
    struct node *node = build_stretch(session, k->stretch, decodes);
    struct spool *spool;
    TRY_NODE(session, node = node ? cast_to_dtype(&session->graph, node, node->dtype) : NULL);
    *entry = (struct tensor_entry){.dtype = node->dtype,
                                   .is_text = model->is_text,
                                   .default_fill = decodes ? NULL : model->default_fill,
                                   .layout = layout_nd,
                                   .channels = -1};
    entry->attributes = model->attributes;
    TRY_ALLOC(attributes_copy(&entry->attributes, &session->arena), session->error);
    if (decodes && decoding_is_needed(model))
        decoding_remove_attributes(model, &entry->attributes);
    for (int i = 0; i < COUNT_OF(stale); i++)
        attributes_remove(&entry->attributes, attributes_find(&entry->attributes, stale[i]));
    TRY(extents_keep(&entry->shape, &session->arena, SHAPE_OF(node), session->error));
    TRY(spool_create(&spool, &session->arena, session->settings.memory / 64, session->error));
    TRY(spool_reserve(spool, node_count(node) * dtype_size(node->held), session->error));
    TRY(flat_store_open(&k->kept->store, &session->arena, (struct flat_layout){&spool->bytes},
                        node->held, SHAPE_OF(node), session->error));
    return engine_run(session, node, k->kept->store);
}

static tnsr_status keep(struct session *session, const struct axis *axis, struct entry_axis *named)
{
    const struct stretch *stretch = &axis->coordinate;
    const int64_t key[] = {(intptr_t)stretch->scale->entry, stretch->start, stretch->step,
                           stretch->count};
    TRY(settle(session, stretch->scale, axis->name));
    if ((named->has_lost_coordinate = stretch->scale->verdict == SCALE_FALSE))
        return TNSR_OK;
    /* Strings go along by themselves, and are kept only to be compared with an old file's. */
    const bool is_text = stretch->scale->entry->is_text;
    if (is_text && !session->updates_output)
        return TNSR_OK;
    void **known = stretch->scale->kind == SCALE_READ
                       ? table_place(&session->kept_coordinates, &session->arena, key, sizeof key)
                       : &(void *){0};
    TRY_ALLOC(known, session->error);
    if (!*known) {
        TRY_ALLOC(*known = ARENA_NEW(&session->arena, struct kept, 1), session->error);
        TRY(session_consult(session, keep_values, &(struct keeping){stretch, *known}));
    }
    *(is_text ? &named->labels : &named->coordinate) = *known;
    return TNSR_OK;
}

tnsr_status coordinates_describe(struct session *session, const struct node *node, bool keeps,
                                 struct tensor_entry *entry)
{
    entry->axes = node->rank == 0 ? entry->axes : NULL;
    entry->unlimited = 0;
    for (int i = 0; i < node->rank; i++) {
        if (!axis_name(node, i))
            continue;
        if (!entry->axes)
            TRY_ALLOC(entry->axes = ARENA_NEW(&session->arena, struct entry_axis, node->rank),
                      session->error);
        const struct axis *axis = &node->axes[i];
        entry->axes[i] = (struct entry_axis){arena_printf(&session->arena, "%s", axis->name),
                                             .has_lost_coordinate = axis->has_lost_coordinate,
                                             .origin = axis->origin};
        TRY_ALLOC(entry->axes[i].name, session->error);
        entry->unlimited |= (uint32_t)axis->is_unlimited << i;
        if (keeps && axis->coordinate.scale)
            TRY(keep(session, axis, &entry->axes[i]));
    }
    return TNSR_OK;
}
