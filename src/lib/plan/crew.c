/* How many threads a pass can keep busy within the memory allowed. */
#include "base/sizes.h"
#include "plan/plan.h"

static int64_t chunk_bytes(const struct store *store)
{
    return store->access == STORE_CHUNKED
               ? dims_count(store->shape.rank, store->chunk) * dtype_size(store->dtype)
               : 0;
}

struct crew plan_crew(const struct plan *plan, const struct pass *pass, const struct device *device,
                      int threads, int64_t memory)
{
    /* Coding a chunk takes two buffers of its size, and a shared load one more, for its piece. */
    int64_t scratch = 2 * chunk_bytes(pass->sink.store), reader_bytes = 0, pieces = 1;
    for (int i = 0; i < pass->step_count; i++) {
        const struct step *step = pass->steps[i];
        if (step->kind != STEP_LOAD)
            continue;
        const int64_t chunk = chunk_bytes(step->access.store), bytes = step_bytes(step, pass->tile);
        scratch = max64(scratch, step->turned ? min64(bytes, LOAD_PIECE_BYTES) : 2 * chunk);
        const int64_t piece = max64(chunk, LOAD_PIECE_BYTES);
        reader_bytes = max64(reader_bytes, 2 * chunk + piece);
        pieces = max64(pieces, load_is_shareable(step, pass->tile) ? ceil_div(bytes, piece) : 1);
    }
    const int64_t budget = memory - memory / 8 - plan->spool_memory;
    const int64_t tile_bytes = pass->memory_bytes * device->memory_copies;
    const int64_t workers = max64(1, min64(min64(budget / (tile_bytes + scratch),
                                                 pass_tiles(pass, pass->outer) * pass->splits),
                                           min64(threads, device->most_workers)));
    const int64_t readers = min64(min64(pieces, threads / workers),
                                  (budget / workers - tile_bytes) / max64(reader_bytes, 1));
    if (readers > 1)
        scratch = max64(scratch, readers * reader_bytes);
    return (struct crew){(int)workers, (int)max64(1, readers), workers * (tile_bytes + scratch)};
}
