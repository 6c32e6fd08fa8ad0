/* Builds the values of a coordinate from its recipe, and compares coordinates. */
#include "input/coordinates.h"

#include "base/sizes.h"
#include "base/spool.h"
#include "base/text.h"
#include "expr/axes/times.h"
#include "expr/calls/apply.h"
#include "expr/cast.h"
#include "expr/indexing.h"
#include "expr/parse.h"
#include "input/coordinate_match.h"
#include "input/decoding.h"
#include "input/texts.h"
#include "session/name_filter.h"

const char *coordinates_time_units(const struct tensor_entry *entry)
{
    const char *units = attributes_text(&entry->attributes, "units");
    return units_are_of_time(units) ? units : NULL;
}

bool coordinates_read_units(const struct tensor_entry *entry, struct time_units *units)
{
    return time_units_parse(attributes_text(&entry->attributes, "units"),
                            attributes_text(&entry->attributes, "calendar"), units);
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
        return (struct values_of){entry, texts_digest(session, (struct tensor_ref){plain, entry})};
    return (struct values_of){
        entry, plain ? axes_rename(&session->graph,
                                   source_node(session, (struct tensor_ref){plain, entry}), NULL)
                     : NULL};
}

struct node *coordinates_decoded(struct session *session, struct values_of values)
{
    /* A coordinate has no missing values, and nanoseconds need all of an i64. */
    if (!values.node || values.entry->is_text || entry_is_datetime64(values.entry) ||
        !decoding_is_needed(values.entry))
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
    if (coordinates_read_units(a, &times[0]) && coordinates_read_units(b, &times[1])) {
        if (!calendars_agree(times[0].calendar, times[1].calendar))
            return "calendar";
        return time_units_equal(&times[0], &times[1]) ? NULL : "units";
    }
    if (strcmp(units[0], units[1]) != 0)
        return "units";
    return strcmp(calendars[0] ? calendars[0] : "", calendars[1] ? calendars[1] : "") == 0
               ? NULL
               : "calendar";
}

bool coordinates_can_rebase(const struct tensor_entry *a, const struct tensor_entry *b)
{
    struct time_units one, other;
    return coordinates_read_units(a, &one) && coordinates_read_units(b, &other) &&
           calendars_agree(one.calendar, other.calendar);
}

tnsr_status coordinates_check_units(const struct tensor_entry *a, const struct tensor_entry *b,
                                    const char *name, tnsr_error *error)
{
    const char *unlike = coordinates_unlike_units(a, b);
    if (!unlike || coordinates_can_rebase(a, b))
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
    TRY(session_evaluate_now(session, compare_nodes, &c));
    *are_equal = c.is_equal && !are_other_dates(a.entry, b.entry);
    return TNSR_OK;
}

tnsr_status coordinates_match_entries(struct session *session, struct tensor_ref first,
                                      struct tensor_ref later, struct arena *arena,
                                      struct coordinate_match *match)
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

/* The entry that a stored coordinate names as its bounds, if that has two for each value. */
static tnsr_status find_stored_bounds(struct session *session, const struct scale *scale,
                                      const struct tensor_entry **bounds)
{
    const struct tensor_entry *entry = scale_entry(scale);
    const char *name = attributes_text(&entry->attributes, "bounds");
    *bounds = NULL;
    if (name && !name_filter_leaves_out(session->name_filter, name, entry))
        TRY(selection_find_beside(session, (struct tensor_ref){scale->owner, entry}, name, bounds));
    if (*bounds &&
        !(entry_is_tensor(*bounds) && (*bounds)->shape.rank == 2 &&
          (*bounds)->shape.dims[0] == entry->shape.dims[0] && (*bounds)->shape.dims[1] == 2))
        *bounds = NULL;
    return TNSR_OK;
}

/* The parts whose values the scale has: the others of a shared one are only equal to the first. */
static int count_used_parts(const struct scale *scale)
{
    return scale->kind == SCALE_SHARED ? 1 : scale->count;
}

tnsr_status coordinates_find_bounds(struct session *session, const struct scale *scale, bool *has,
                                    const struct tensor_entry **stored)
{
    *has = true;
    *stored = NULL;
    if (scale->kind == SCALE_READ) {
        TRY(find_stored_bounds(session, scale, stored));
        *has = *stored != NULL;
    }
    for (int i = count_used_parts(scale) - 1; i >= 0 && *has; i--)
        TRY(coordinates_find_bounds(session, scale->parts[i].scale, has, stored));
    if (scale->rule)
        *has = scale->rule->bounds && (*has || scale->rule->has_own_bounds);
    return TNSR_OK;
}

uint64_t coordinates_origin(const struct scale *scale)
{
    if (scale->kind == SCALE_READ)
        return scale->source;
    if (scale->rule && !scale->rule->keeps_positions)
        return 0;
    const uint64_t first = coordinates_origin(scale->parts->scale);
    for (int i = 1; i < count_used_parts(scale); i++)
        if (coordinates_origin(scale->parts[i].scale) != first)
            return 0;
    return first;
}

static struct node *build_stored(struct session *session, const struct scale *scale,
                                 enum coordinate_aspect aspect)
{
    const struct tensor_entry *entry = scale_entry(scale);
    if (aspect == COORDINATE_POSITIONS)
        return graph_index(&session->graph, entry->shape.dims[0]);
    if (aspect == COORDINATE_BOUNDS && find_stored_bounds(session, scale, &entry) != TNSR_OK)
        return NULL;
    if (!entry)
        return graph_fail(&session->graph, "the bounds of a coordinate are gone");
    const struct values_of values = coordinates_of_entry(session, scale->owner, entry);
    return aspect == COORDINATE_STORED ? values.node : coordinates_decoded(session, values);
}

static struct node *build_computed(struct session *session, const struct scale *scale,
                                   enum coordinate_aspect aspect)
{
    const bool wants_bounds = aspect == COORDINATE_BOUNDS;
    struct node *part = scale->operand;
    if (scale->count && !(wants_bounds && scale->rule->has_own_bounds))
        part = coordinates_build(session, scale->parts, aspect);
    if (aspect == COORDINATE_POSITIONS)
        return part;
    return FORMULA(&session->graph, wants_bounds ? scale->rule->bounds : scale->rule->values,
                   {"c", part}, {"n", scale->operand});
}

/* Times are rebased to the first part's units, and so are their bounds. */
static struct node *build_joined(struct session *session, const struct scale *scale,
                                 enum coordinate_aspect aspect)
{
    struct graph *graph = &session->graph;
    struct node **parts = graph_alloc(graph, scale->count, sizeof(struct node *));
    struct time_units *units = graph_alloc(graph, scale->count, sizeof *units);
    bool differ = false;
    if (!parts || !units)
        return NULL;
    for (int i = 0; i < scale->count; i++) {
        parts[i] = axes_strip(graph, coordinates_build(session, &scale->parts[i], aspect));
        if (!parts[i])
            return NULL;
        differ |= coordinates_read_units(scale_entry(scale->parts[i].scale), &units[i]) &&
                  !time_units_equal(&units[i], units);
    }
    if (differ && aspect != COORDINATE_POSITIONS &&
        !times_rebase_all(graph, parts, units, scale->count))
        return NULL;
    return parse_unary(graph, "concatenate(x)", graph_list(graph, scale->count, parts));
}

static struct node *build_scale(struct session *session, const struct scale *scale,
                                enum coordinate_aspect aspect)
{
    switch (scale->kind) {
    case SCALE_READ: return build_stored(session, scale, aspect);
    case SCALE_JOINED: return build_joined(session, scale, aspect);
    case SCALE_COMPUTED: return build_computed(session, scale, aspect);
    case SCALE_SHARED: return coordinates_build(session, scale->parts, aspect);
    default:
        return index_take(&session->graph, coordinates_build(session, scale->parts, aspect),
                          scale->operand, 0);
    }
}

struct node *coordinates_build(struct session *session, const struct stretch *stretch,
                               enum coordinate_aspect aspect)
{
    const int64_t stop = stretch->start + stretch->count * stretch->step;
    return view_slice(
        &session->graph, build_scale(session, stretch->scale, aspect),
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
    struct comparison c = {coordinates_build(session, first, COORDINATE_DECODED),
                           coordinates_build(session, own, COORDINATE_DECODED)};
    TRY(compare_nodes(session, &c));
    trial->fits =
        c.is_equal && !are_other_dates(scale_entry(first->scale), scale_entry(own->scale));
    return TNSR_OK;
}

tnsr_status coordinates_settle(struct session *session, struct scale *scale, const char *name)
{
    if (scale->verdict != SCALE_UNTRIED)
        return TNSR_OK;
    static const struct tensor_entry without_attributes;
    bool is_alike = scale->kind != SCALE_COMPUTED;
    scale->verdict = SCALE_FALSE;
    scale->stored = &without_attributes;
    for (struct trial trial = {scale, 0, true}; trial.index < scale->count; trial.index++) {
        struct scale *part = scale->parts[trial.index].scale;
        TRY(coordinates_settle(session, part, name));
        if (part->verdict == SCALE_FALSE)
            return TNSR_OK;
        scale->stored = scale_entry(scale->parts->scale);
        if (scale_entry(part)->is_text != scale_entry(scale)->is_text ||
            (scale_entry(part)->is_text && scale->rule))
            return TNSR_OK;
        if (scale->kind == SCALE_SHARED && trial.index > 0) {
            TRY(session_evaluate_now(session, try_shared_part, &trial));
            if (!trial.fits)
                return TNSR_OK;
            continue;
        }
        TRY(coordinates_check_units(scale_entry(scale), scale_entry(part), name, session->error));
        is_alike &= part->verdict == SCALE_ALIKE_PARTS &&
                    !coordinates_unlike_units(scale_entry(scale), scale_entry(part)) &&
                    scale_entry(part)->dtype == scale_entry(scale)->dtype &&
                    decoding_is_alike(scale_entry(scale), scale_entry(part));
    }
    scale->verdict = is_alike ? SCALE_ALIKE_PARTS : SCALE_UNLIKE_PARTS;
    return TNSR_OK;
}

struct node *coordinates_decode(struct session *session, const struct axis *axis)
{
    struct scale *scale = axis->coordinate.scale;
    if (scale && coordinates_settle(session, scale, axis->name) != TNSR_OK)
        return NULL;
    if (scale && scale->verdict != SCALE_FALSE && scale_entry(scale)->is_text)
        return graph_fail(&session->graph,
                          "the coordinate of axis '%s' is of strings, and not of numbers",
                          axis->name);
    if (scale && scale->verdict != SCALE_FALSE)
        return coordinates_build(session, &axis->coordinate, COORDINATE_DECODED);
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
        sides[i] = (struct coordinate_values){scale_entry(own->scale),
                                              coordinates_build(session, own, COORDINATE_DECODED)};
        TRY_NODE(session, sides[i].node);
    }
    return coordinate_match(session, sides, m->axes[0]->name, m->arena, m->match);
}

tnsr_status coordinates_match_axes(struct session *session, const struct axis *first,
                                   const struct axis *later, struct coordinate_match *match)
{
    const struct stretch *a = &first->coordinate, *b = &later->coordinate;
    TRY(coordinates_settle(session, a->scale, first->name));
    TRY(coordinates_settle(session, b->scale, later->name));
    *match = (struct coordinate_match){MATCH_UNKNOWN};
    if (a->scale->verdict == SCALE_FALSE || b->scale->verdict == SCALE_FALSE ||
        scale_entry(a->scale)->is_text != scale_entry(b->scale)->is_text)
        return TNSR_OK;

    /* The same two meet again in each operation, and for each tensor of a container. */
    const int64_t key[] = {(intptr_t)scale_entry(a->scale), a->start, a->step, a->count,
                           (intptr_t)scale_entry(b->scale), b->start, b->step, b->count};
    void **known =
        a->scale->kind == SCALE_READ && b->scale->kind == SCALE_READ
            ? table_place(&session->inputs->coordinate_matches, &session->arena, key, sizeof key)
            : &(void *){0};
    TRY_ALLOC(known, session->error);
    if (!*known) {
        TRY(session_evaluate_now(session, match_stretches,
                                 &(struct matching){{first, later}, &session->arena, match}));
        *known = arena_copy(&session->arena, match, 1, sizeof *match);
        TRY_ALLOC(*known, session->error);
    }
    *match = *(const struct coordinate_match *)*known;
    return TNSR_OK;
}
