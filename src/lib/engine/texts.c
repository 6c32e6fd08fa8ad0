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

static tnsr_status read_text(struct session *session, const struct dissection *d, int64_t position,
                             const char **text)
{
    struct heap_span span;
    TRY(d->items->bytes.read(&d->items->bytes,
                             d->fields.items->region + position * (int64_t)sizeof span, &span,
                             sizeof span, session->error));
    char *own = arena_alloc(&session->arena, span.size + 1, 1);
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
    TRY(pick_dissect(session, r->pick, &d));
    if (d.is_stored_only || d.fields.count != 1 ||
        !shape_equal(&d.shape, SHAPE_OF(&r->pick.entry->shape)))
        return with_hint(fail_data(session->error, "%s: its strings cannot be read", d.label),
                         session->error, "leave it out with --drop");
    for (int64_t i = 0; i < node_count(r->positions); i++)
        TRY(read_text(session, &d, positions[i], &r->texts[i]));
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
