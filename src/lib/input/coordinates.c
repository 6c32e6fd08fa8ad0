/* Builds the values of a coordinate from its recipe, and compares coordinates. */
#include "input/coordinates.h"

#include "base/sizes.h"
#include "base/spool.h"
#include "base/text.h"
#include "expr/axes/calendar.h"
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
        return (struct values_of){entry, texts_digest(session, (struct tensor_ref){plain, entry})};
    return (struct values_of){
        entry, plain ? axes_rename(&session->graph,
                                   source_node(session, (struct tensor_ref){plain, entry}), NULL)
                     : NULL};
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

static struct node *build_scale(struct session *session, const struct scale *scale, bool decodes)
{
    struct graph *graph = &session->graph;
    if (scale->kind == SCALE_READ) {
        const struct values_of values =
            coordinates_of_entry(session, scale->owner, scale_entry(scale));
        return decodes ? coordinates_decoded(session, values) : values.node;
    }
    if (scale->kind != SCALE_JOINED) {
        struct node *first = coordinates_build(session, scale->parts, decodes);
        return scale->positions ? index_take(graph, first, scale->positions, 0) : first;
    }
    struct node **parts = graph_alloc(graph, scale->count, sizeof(struct node *));
    for (int i = 0; parts && i < scale->count; i++) {
        parts[i] = coordinates_build(session, &scale->parts[i], decodes);
        if (!parts[i])
            return NULL;
    }
    return parts ? parse_unary(graph, "concatenate(x)", graph_list(graph, scale->count, parts))
                 : NULL;
}

struct node *coordinates_build(struct session *session, const struct stretch *stretch, bool decodes)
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
    struct comparison c = {coordinates_build(session, first, true),
                           coordinates_build(session, own, true)};
    TRY(compare_nodes(session, &c));
    trial->fits =
        c.is_equal && !are_other_dates(scale_entry(first->scale), scale_entry(own->scale));
    return TNSR_OK;
}

tnsr_status coordinates_settle(struct session *session, struct scale *scale, const char *name)
{
    if (scale->verdict != SCALE_UNTRIED)
        return TNSR_OK;
    bool is_alike = true;
    scale->verdict = SCALE_FALSE;
    for (struct trial trial = {scale, 0, true}; trial.index < scale->count; trial.index++) {
        struct scale *part = scale->parts[trial.index].scale;
        TRY(coordinates_settle(session, part, name));
        if (part->verdict == SCALE_FALSE)
            return TNSR_OK;
        scale->stored = scale_entry(scale->parts->scale);
        if (scale_entry(part)->is_text != scale_entry(scale)->is_text)
            return TNSR_OK;
        if (scale->kind == SCALE_SHARED && trial.index > 0) {
            TRY(session_evaluate_now(session, try_shared_part, &trial));
            if (!trial.fits)
                return TNSR_OK;
            continue;
        }
        TRY(coordinates_check_units(scale_entry(scale), scale_entry(part), name, session->error));
        is_alike &= part->verdict == SCALE_ALIKE_PARTS &&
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
        return coordinates_build(session, &axis->coordinate, true);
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
                                              coordinates_build(session, own, true)};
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
