#include "engine/texts.h"

#include "base/spool.h"
#include "engine/coordinates.h"
#include "expr/cast.h"
#include "store/dissection.h"

struct reading {
    struct pick pick;
    struct node *positions;
    const char **texts;
};

static tnsr_status dissect(struct session *session, struct pick pick, struct dissection *d)
{
    TRY(pick_dissect(session, pick, d));
    if (d->is_stored_only || d->fields.count != 1 ||
        !shape_equal(&d->shape, SHAPE_OF(&pick.entry->shape)))
        return with_hint(fail_data(session->error, "%s: its strings cannot be read", d->label),
                         session->error, "leave it out with --drop");
    return TNSR_OK;
}

static tnsr_status read_text(struct session *session, const struct dissection *d, int64_t position,
                             struct arena *arena, const char **text)
{
    struct heap_span span;
    TRY(d->items->bytes.read(&d->items->bytes,
                             d->fields.items->region + position * (int64_t)sizeof span, &span,
                             sizeof span, session->error));
    char *own = arena_alloc(arena, span.size + 1, 1);
    TRY_ALLOC(*text = own, session->error);
    return span.size
               ? d->heap->bytes.read(&d->heap->bytes, span.offset, own, span.size, session->error)
               : TNSR_OK;
}

static tnsr_status read_texts(struct session *session, void *context)
{
    const struct reading *r = context;
    struct arena *arena = session->graph.arena;

    int64_t *positions = ARENA_NEW(arena, int64_t, node_count(r->positions));
    struct dissection d;
    TRY_ALLOC(positions, session->error);
    TRY(engine_to_memory(session, cast_to_dtype(&session->graph, r->positions, TNSR_I64),
                         positions));
    TRY(dissect(session, r->pick, &d));
    for (int64_t i = 0; i < node_count(r->positions); i++)
        TRY(read_text(session, &d, positions[i], &session->arena, &r->texts[i]));
    return TNSR_OK;
}

tnsr_status texts_describe(struct session *session, struct pick pick, struct node *positions,
                           struct result *result)
{
    enum { BYTES_FOR_EACH = 32 };
    TRY_NODE(session, positions);
    if (ELEMENT_COUNT(&pick.entry->shape) > session->settings.memory / BYTES_FOR_EACH)
        return with_hint(fail_data(session->error,
                                   "%s:%s: it has more strings than --mem has room for",
                                   pick.selection->file->label, pick.entry->name),
                         session->error, "give a larger --mem, or leave it out with --drop");
    struct reading r = {pick, positions,
                        ARENA_NEW(&session->arena, const char *, node_count(positions))};
    TRY_ALLOC(r.texts, session->error);
    TRY(session_consult(session, read_texts, &r));
    result->entry = (struct tensor_entry){.dtype = TNSR_U8,
                                          .attributes = pick.entry->attributes,
                                          .layout = layout_nd,
                                          .texts = r.texts,
                                          .text_bytes = pick.entry->text_bytes,
                                          .is_copied = true};
    result->is_cast = true;
    TRY(coordinates_describe(session, positions, false, &result->entry));
    result->entry.unlimited =
        session->output_format->can.needs_dimensions ? result->entry.unlimited : 0;
    return extents_keep(&result->entry.shape, &session->arena, SHAPE_OF(positions), session->error);
}

/* The digests have 52 bits, so that f64 holds them. */
static tnsr_status digest_rows(struct session *session, struct pick pick, int64_t count,
                               int64_t width, int64_t *digests)
{
    struct dissection d;
    TRY(dissect(session, pick, &d));
    for (int64_t i = 0; i < count; i++) {
        const char *text;
        struct arena scratch = {0};
        tnsr_status status = TNSR_OK;
        uint64_t digest = 0;
        for (int64_t k = 0; k < width && status == TNSR_OK; k++) {
            status = read_text(session, &d, i * width + k, &scratch, &text);
            for (const char *at = status == TNSR_OK ? text : ""; *at; at++)
                digest = hash_bytes(digest, at, 1);
        }
        digests[i] = (int64_t)(digest >> 12);
        arena_free(&scratch);
        TRY(status);
    }
    return TNSR_OK;
}

struct node *texts_digest(struct session *session, struct pick pick)
{
    struct shape shape = *SHAPE_OF(&pick.entry->shape);
    const int64_t width =
        pick.entry->text_bytes == 1 && shape.rank > 1 ? shape.dims[--shape.rank] : 1;
    int64_t *digests = graph_alloc(&session->graph, shape_count(&shape), sizeof *digests);
    if (!digests || digest_rows(session, pick, shape_count(&shape), width, digests) != TNSR_OK)
        return NULL;
    return graph_constant(&session->graph, TNSR_I64, &shape, digests);
}
