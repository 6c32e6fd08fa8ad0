/* Entries that are no tensors are compared field by field: numbers as tensors are, and all else
 * exactly. */
#include <math.h>
#include <string.h>

#include "analysis/compare.h"
#include "base/sizes.h"
#include "expr/axes/align.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "input/coordinates.h"
#include "input/decoding.h"
#include "input/models/model.h"
#include "tensor/strided.h"

enum { WINDOW_BYTES = 64 * 1024 };

static const struct tolerance same_bytes = {.equal_nan = true};

/* Reads a spool in rising order. */
struct window {
    struct spool *spool;
    int64_t start, size;
    char data[WINDOW_BYTES];
};

struct side {
    struct decomposition d;
    struct window items, heap;
    const struct field *field;
    struct shape shape; /* of all the field's items */
};

static tnsr_status look(struct window *w, int64_t offset, int64_t count, const char **data,
                        tnsr_error *error)
{
    if (offset < w->start || offset + count > w->start + w->size) {
        w->size = min64(WINDOW_BYTES, w->spool->size - (w->start = offset));
        TRY(w->spool->bytes.read(&w->spool->bytes, offset, w->data, w->size, error));
    }
    *data = w->data + (offset - w->start);
    return TNSR_OK;
}

static tnsr_status compare_item(struct side *sides, int64_t index, bool *same, tnsr_error *error)
{
    struct heap_span spans[2];
    const char *data[2];
    for (int i = 0; i < 2; i++) {
        TRY(look(&sides[i].items, sides[i].field->region + index * (int64_t)sizeof *spans,
                 sizeof *spans, &data[i], error));
        memcpy(&spans[i], data[i], sizeof *spans);
    }
    *same = spans[0].size == spans[1].size;
    for (int64_t done = 0; *same && done < spans[0].size; done += WINDOW_BYTES) {
        const int64_t size = min64(WINDOW_BYTES, spans[0].size - done);
        for (int i = 0; i < 2; i++)
            TRY(look(&sides[i].heap, spans[i].offset + done, size, &data[i], error));
        *same = memcmp(data[0], data[1], (size_t)size) == 0;
    }
    return TNSR_OK;
}

static tnsr_status compare_exactly(struct side *sides, struct comparison *c, tnsr_error *error)
{
    const struct shape *shape = &sides[0].shape;
    int64_t index[TNSR_MAX_RANK] = {0};
    *c = (struct comparison){
        .is_exact = true, .rank = shape->rank, .count = shape_count(shape), .difference.cosine = 1};
    for (int64_t i = 0; i < c->count; i++, index_advance(shape->rank, index, shape->dims)) {
        bool same;
        TRY(compare_item(sides, i, &same, error));
        if (!same && c->difference.mismatches++ == 0)
            COPY_ITEMS(c->difference.first.index, index, shape->rank);
    }
    c->difference.worst = c->difference.first;
    c->equal = c->difference.mismatches == 0;
    return TNSR_OK;
}

static struct node *numbers_of(struct session *session, struct side *side)
{
    struct store *store;
    if (flat_store_open(&store, session->graph.arena,
                        (struct flat_layout){&side->d.items->bytes, side->field->region},
                        side->field->dtype, &side->shape, session->error) != TNSR_OK)
        return NULL;
    return graph_source(&session->graph, store, store->dtype, &side->shape);
}

static tnsr_status compare_field(struct session *session, struct side *sides,
                                 const struct tolerance *tolerance, struct comparison *c)
{
    struct arena *arena = session->graph.arena;
    const char *kinds[2], *name = sides[0].field->name;
    for (int i = 0; i < 2; i++) {
        const struct field *field = sides[i].field;
        kinds[i] = field->kind ? field->kind : "numbers";
        sides[i].shape = sides[i].d.shape;
        for (int k = 0; k < field->shape.rank; k++)
            sides[i].shape.dims[sides[i].shape.rank++] = field->shape.dims[k];
    }
    const char *in = arena_printf(arena, "%s%s", *name ? " in field " : "", name);
    TRY_ALLOC(in, session->error);
    if (strcmp(kinds[0], kinds[1]) != 0)
        return compare_give_up(
            session, c, arena_printf(arena, "kinds differ%s: %s and %s", in, kinds[0], kinds[1]));
    if (!shape_equal(&sides[0].shape, &sides[1].shape))
        return compare_give_up(session, c,
                               arena_printf(arena, "shapes differ%s: %s and %s", in,
                                            SHAPE_TEXT(&sides[0].shape),
                                            SHAPE_TEXT(&sides[1].shape)));
    if (sides[0].field->kind)
        return compare_exactly(sides, c, session->error);
    return compare_nodes(session, numbers_of(session, &sides[0]), numbers_of(session, &sides[1]),
                         tolerance, c);
}

/* The places are those of the first field that differs, and the other figures the worst of any. */
static void join_field(struct comparison *whole, const struct comparison *part, const char *name)
{
    const struct comparison before = *whole;
    const struct difference *a = &before.difference, *b = &part->difference;
    if (before.count == 0 || (before.equal && !part->equal) ||
        (before.equal && !a->mismatches && b->mismatches)) {
        *whole = *part;
        whole->field = *name && b->mismatches ? name : NULL;
    }
    whole->equal = before.equal && part->equal;
    whole->count = before.count + part->count;
    whole->difference.mismatches = a->mismatches + b->mismatches;
    whole->difference.max_abs = fmax(a->max_abs, b->max_abs);
    whole->difference.max_rel = fmax(a->max_rel, b->max_rel);
    whole->difference.rmse = fmax(a->rmse, b->rmse);
    whole->difference.cosine = fmin(a->cosine, b->cosine);
}

static const struct field *find_field(const struct fields *fields, const char *name)
{
    for (int i = 0; i < fields->count; i++)
        if (strcmp(fields->items[i].name, name) == 0)
            return &fields->items[i];
    return NULL;
}

static tnsr_status compare_fields(struct session *session, struct side *sides,
                                  const struct tolerance *tolerance, struct comparison *c)
{
    for (int i = 0; i < 2; i++) {
        for (const struct field *own = sides[i].d.fields.items;
             own < sides[i].d.fields.items + sides[i].d.fields.count; own++)
            if (!find_field(&sides[1 - i].d.fields, own->name))
                return compare_give_up(session, c,
                                       *own->name ? arena_printf(session->graph.arena,
                                                                 "field %s is missing from %s",
                                                                 own->name, i ? "GOT" : "WANT")
                                                  : "only one of them is records");
    }
    *c = (struct comparison){.equal = true, .difference.cosine = 1};
    for (int i = 0; i < sides[0].d.fields.count && !c->reason; i++) {
        struct comparison part;
        sides[0].field = &sides[0].d.fields.items[i];
        sides[1].field = find_field(&sides[1].d.fields, sides[0].field->name);
        TRY(compare_field(session, sides, tolerance, &part));
        join_field(c, &part, sides[0].field->name);
        c->reason = part.reason;
    }
    return TNSR_OK;
}

static tnsr_status decompose(struct session *session, struct tensor_ref reference,
                             struct side *side)
{
    TRY(tensor_ref_decompose(session, reference, &side->d));
    side->items.spool = side->d.items;
    side->heap.spool = side->d.heap;
    return TNSR_OK;
}

/* Opaque bytes are the tensor that they are compared with only if they are all the same. */
static tnsr_status compare_with_tensor(struct session *session, struct tensor_ref *tensors,
                                       struct comparison *c)
{
    struct tensor_ref *odd = !entry_is_tensor(tensors[0].entry) ? &tensors[0] : &tensors[1];
    const struct tensor_entry *entry = odd->entry, *tensor = tensors[odd == tensors].entry;
    if (entry->opaque_bytes == dtype_size(tensor->dtype) && !entry->unsupported.is_fault) {
        TRY(tensor_ref_as_dtype(odd, tensor->dtype, session->graph.arena, session->error));
        TRY(compare_nodes(session, source_node(session, tensors[0]),
                          source_node(session, tensors[1]), &same_bytes, c));
        if (c->equal)
            return TNSR_OK;
    }
    return compare_give_up(
        session, c,
        arena_printf(session->graph.arena, "cannot be compared with a tensor in %s: %s",
                     odd == tensors ? "WANT" : "GOT", entry->unsupported.reason));
}

/* A missing value matches a missing one, though both decode to NaN. */
static tnsr_status compare_stored(struct session *session, const struct tensor_ref tensors[2],
                                  struct node *const stored[2], const struct tolerance *tolerance,
                                  struct comparison *comparison)
{
    struct graph *graph = &session->graph;
    struct node *nodes[2], *missing[2];
    bool may_both_miss = !tolerance->equal_nan;
    for (int i = 0; i < 2; i++) {
        /* An integer that was never written equals only another such. */
        nodes[i] = decoding_only_checks(tensors[i].entry)
                       ? stored[i]
                       : source_decode(session, tensors[i], stored[i]);
        TRY_NODE(session, nodes[i]);
        may_both_miss &=
            dtype_is_float(nodes[i]->dtype) && !settings_read_raw(session->settings) &&
            (decoding_marks_missing(tensors[i].entry) || tensors[i].entry->decoding.default_fill);
    }
    if (!may_both_miss || !shape_equal(SHAPE_OF(nodes[0]), SHAPE_OF(nodes[1])))
        return compare_nodes(session, nodes[0], nodes[1], tolerance, comparison);
    for (int i = 0; i < 2; i++)
        missing[i] = decoding_find_missing(graph, tensors[i].entry, stored[i]);
    struct node *both = FORMULA(graph, "a & b", {"a", missing[0]}, {"b", missing[1]});
    for (int i = 0; i < 2; i++)
        nodes[i] = FORMULA(graph, "where(both, 0, x)", {"both", both}, {"x", nodes[i]});
    return compare_nodes(session, nodes[0], nodes[1], tolerance, comparison);
}

/* The same numbers on axes that run otherwise are other fields. */
static tnsr_status compare_tensors(struct session *session, const struct tensor_ref tensors[2],
                                   const struct tolerance *tolerance, struct comparison *comparison)
{
    struct node *stored[2];
    bool has_other_order;
    for (int i = 0; i < 2; i++) {
        stored[i] = source_stored(session, tensors[i]);
        TRY_NODE(session, stored[i]);
    }
    /* A weight that no file holds is taken as it would be written in the other one's dtype. */
    for (int i = 0; i < 2; i++) {
        const struct tensor_entry *other = tensors[1 - i].entry;
        if (entry_is_derived(tensors[i].entry) && !entry_is_derived(other) &&
            dtype_is_plain_weight(other->dtype) && stored[i]->kind != NODE_SOURCE)
            TRY_NODE(session, stored[i] = cast_to_dtype(&session->graph, stored[i], other->dtype));
    }
    /* Their units are a part of their dtype, and not attributes that --attrs would compare. */
    if ((entry_is_datetime64(tensors[0].entry) || entry_is_datetime64(tensors[1].entry)) &&
        coordinates_unlike_units(tensors[0].entry, tensors[1].entry))
        return compare_give_up(session, comparison, "its dates are in other units");
    TRY(compare_stored(session, tensors, stored, tolerance, comparison));
    if (!comparison->equal)
        return TNSR_OK;
    TRY_NODE(session,
             align_finds_other_order(&session->graph, stored[0], &stored[1], &has_other_order));
    return has_other_order ? compare_stored(session, tensors, stored, tolerance, comparison)
                           : TNSR_OK;
}

tnsr_status compare_entries(struct session *session, struct tensor_ref got, struct tensor_ref want,
                            const struct tolerance *tolerance, struct comparison *comparison)
{
    struct tensor_ref tensors[] = {got, want};
    if (entry_is_tensor(got.entry) && entry_is_tensor(want.entry))
        return compare_tensors(session, tensors, tolerance, comparison);
    for (int i = 0; i < 2; i++)
        if (tensors[i].entry->unsupported.is_damaged ||
            (!entry_is_tensor(tensors[i].entry) &&
             (tensors[i].selection->ref.slice ||
              (tensors[i].entry->field && !tensor_ref_file(tensors[i])->format->has_columns) ||
              !tensor_ref_file(tensors[i])->format->decompose)))
            return tensor_ref_refuse(tensors[i], session->error);
    if (entry_is_tensor(got.entry) || entry_is_tensor(want.entry))
        return compare_with_tensor(session, tensors, comparison);
    struct side *sides = ARENA_NEW(session->graph.arena, struct side, 2);
    TRY_ALLOC(sides, session->error);
    TRY(decompose(session, got, &sides[0]));
    TRY(decompose(session, want, &sides[1]));
    const bool is_stored_only = sides[0].d.is_stored_only || sides[1].d.is_stored_only;
    TRY(compare_fields(session, sides, is_stored_only ? &same_bytes : tolerance, comparison));
    if (!is_stored_only || (comparison->equal && strcmp(got.entry->unsupported.reason,
                                                        want.entry->unsupported.reason) == 0))
        return TNSR_OK;
    return compare_give_up(
        session, comparison,
        arena_printf(session->graph.arena, "its stored bytes differ, and it cannot be compared: %s",
                     (sides[0].d.is_stored_only ? got : want).entry->unsupported.reason));
}
