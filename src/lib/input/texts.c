/* Reads an entry's strings, and makes digests by which they can be compared. */
#include "input/texts.h"

tnsr_status texts_open(struct session *session, struct tensor_ref tensor, struct decomposition *d)
{
    TRY(tensor_ref_decompose(session, tensor, d));
    if (d->is_stored_only || d->fields.count != 1 ||
        !shape_equal(&d->shape, SHAPE_OF(&tensor.entry->shape)))
        return with_hint(fail_data(session->error, "%s: its strings cannot be read", d->label),
                         session->error, "leave it out with --drop");
    return TNSR_OK;
}

tnsr_status texts_read(struct session *session, const struct decomposition *d, int64_t position,
                       struct arena *arena, const char **text)
{
    struct heap_span span;
    TRY(d->items->bytes.read(&d->items->bytes,
                             d->fields.items->region + position * (int64_t)sizeof span, &span,
                             sizeof span, session->error));
    char *own = arena_alloc(arena, span.size + 1, 1);
    *text = own;
    TRY_ALLOC(*text, session->error);
    return span.size
               ? d->heap->bytes.read(&d->heap->bytes, span.offset, own, span.size, session->error)
               : TNSR_OK;
}

/* The digests have 52 bits, so that f64 holds them. */
static tnsr_status digest_rows(struct session *session, struct tensor_ref tensor, int64_t count,
                               int64_t width, int64_t *digests)
{
    struct decomposition d;
    TRY(texts_open(session, tensor, &d));
    for (int64_t i = 0; i < count; i++) {
        const char *text;
        struct arena scratch = {0};
        tnsr_status status = TNSR_OK;
        uint64_t digest = 0;
        for (int64_t k = 0; k < width && status == TNSR_OK; k++) {
            status = texts_read(session, &d, i * width + k, &scratch, &text);
            for (const char *at = status == TNSR_OK ? text : ""; *at; at++)
                digest = hash_bytes(digest, at, 1);
        }
        digests[i] = (int64_t)(digest >> 12);
        arena_free(&scratch);
        TRY(status);
    }
    return TNSR_OK;
}

tnsr_status texts_read_labels(struct session *session, struct tensor_ref tensor,
                              const int64_t *positions, int64_t count, const char **texts)
{
    const struct extents shape = tensor.entry->shape;
    const int64_t width = shape.rank > 1 ? shape.dims[1] : 1;
    struct decomposition d;
    TRY(texts_open(session, tensor, &d));
    for (int64_t i = 0; i < count; i++) {
        if (width == 1) {
            TRY(texts_read(session, &d, positions[i], &session->arena, &texts[i]));
            continue;
        }
        char *row = arena_alloc(&session->arena, width + 1, 1);
        const char *character = " ";
        texts[i] = row;
        TRY_ALLOC(row, session->error);
        for (int64_t k = 0; k < width && *character; k++) {
            TRY(texts_read(session, &d, positions[i] * width + k, session->graph.arena,
                           &character));
            row[k] = *character;
        }
    }
    return TNSR_OK;
}

struct node *texts_digest(struct session *session, struct tensor_ref tensor)
{
    struct shape shape = *SHAPE_OF(&tensor.entry->shape);
    const int64_t width =
        tensor.entry->text_bytes == 1 && shape.rank > 1 ? shape.dims[--shape.rank] : 1;
    int64_t *digests = graph_alloc(&session->graph, shape_count(&shape), sizeof *digests);
    if (!digests || digest_rows(session, tensor, shape_count(&shape), width, digests) != TNSR_OK)
        return NULL;
    return graph_constant(&session->graph, TNSR_I64, &shape, digests);
}
