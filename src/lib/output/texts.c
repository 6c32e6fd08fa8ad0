/* Reads an input's strings into a result, for a format that can write them. */
#include "output/texts.h"

#include "base/spool.h"
#include "container/decomposition.h"
#include "expr/cast.h"
#include "input/coordinates.h"
#include "input/texts.h"
#include "output/metadata/coordinates.h"
#include "output/target.h"
#include "session/run.h"

struct reading {
    struct tensor_ref tensor;
    struct node *positions;
    const char **texts;
};

static tnsr_status read_texts(struct session *session, void *context)
{
    const struct reading *r = context;
    struct arena *arena = session->graph.arena;

    int64_t *positions = ARENA_NEW(arena, int64_t, node_count(r->positions));
    struct decomposition d;
    TRY_ALLOC(positions, session->error);
    TRY(engine_to_memory(session, cast_to_dtype(&session->graph, r->positions, TNSR_I64),
                         positions));
    TRY(texts_open(session, r->tensor, &d));
    for (int64_t i = 0; i < node_count(r->positions); i++)
        TRY(texts_read(session, &d, positions[i], &session->arena, &r->texts[i]));
    return TNSR_OK;
}

tnsr_status texts_describe(struct session *session, struct tensor_ref tensor,
                           struct node *positions, struct result *result)
{
    enum { BYTES_FOR_EACH = 32 };
    TRY_NODE(session, positions);
    if (ELEMENT_COUNT(&tensor.entry->shape) > session_memory(session) / BYTES_FOR_EACH)
        return with_hint(fail_data(session->error,
                                   "%s:%s: it has more strings than --mem has room for",
                                   tensor.selection->file->label, tensor.entry->name),
                         session->error, "give a larger --mem, or leave it out with --drop");
    struct reading r = {tensor, positions,
                        ARENA_NEW(&session->arena, const char *, node_count(positions))};
    TRY_ALLOC(r.texts, session->error);
    TRY(session_evaluate_now(session, read_texts, &r));
    result->entry = (struct tensor_entry){.dtype = TNSR_U8,
                                          .attributes = tensor.entry->attributes,
                                          .layout = layout_nd,
                                          .text_bytes = tensor.entry->text_bytes};
    result->request = (struct write_request){.texts = r.texts, .is_copied = true};
    result->is_cast = true;
    TRY(coordinates_describe(session, positions, false, &result->entry));
    result->entry.unlimited =
        format_needs_dimensions(output_format(session)) ? result->entry.unlimited : 0;
    return extents_keep(&result->entry.shape, &session->arena, SHAPE_OF(positions), session->error);
}
