/* Writes a node as to a pipe, whose other end is the hash function. */
#include "analysis/hash.h"

#include <inttypes.h>
#include <stdio.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "expr/cast.h"
#include "session/run.h"
#include "store/store.h"

static tnsr_status add_bytes(struct bytes *bytes, int64_t offset, const void *from, int64_t count,
                             tnsr_error *error)
{
    (void)error;
    XXH3_128bits_update(bytes->source, from, (size_t)count);
    bytes->position = offset + count;
    return TNSR_OK;
}

tnsr_status hash_compute(struct session *session, struct node *node, struct hash_text *hash)
{
    XXH3_state_t state;
    struct bytes bytes = {.write = add_bytes,
                          .access = BYTES_FORWARD,
                          .cost = COST_OF_MEMORY,
                          .label = "its hash",
                          .fd = -1,
                          .source = &state};
    struct store *sink;
    node = cast_to_dtype(&session->graph, node, node->dtype);
    TRY_NODE(session, node);
    XXH3_128bits_reset(&state);
    TRY(flat_store_open(&sink, session->graph.arena,
                        (struct flat_layout){&bytes, .packed = true, .writes = true},
                        node->stored_type, SHAPE_OF(node), session->error));
    TRY(engine_run(session, node, sink));
    const XXH128_hash_t sum = XXH3_128bits_digest(&state);
    snprintf(hash->text, sizeof hash->text, "%016" PRIx64 "%016" PRIx64, sum.high64, sum.low64);
    return TNSR_OK;
}
