/* Tells slow stores which boxes a worker will read a few tiles from now. */
#include "exec/prefetcher.h"

#include <math.h>

#include "base/sizes.h"

/* However small a chunk is, its request takes about this much memory. */
enum { MOST_DEPTH = 256, REQUEST_BYTES = 16 * 1024 };

struct place {
    int64_t task, streamed_tile;
};

static bool is_slow(const struct step *step)
{
    return step_loads_from_host(step) && store_prefetches(step->access.store);
}

static double fetched_bytes(const struct pass *pass, const struct step *step)
{
    const struct store *store = step->access.store;
    struct tile tile = {0};
    COPY_ITEMS(tile.count, pass->tile, pass->rank);
    const struct box box = access_box(&step->access, &tile);
    double chunks = 1;
    if (store->access != STORE_CHUNKED)
        return (double)max64(step_bytes(step, pass->tile), REQUEST_BYTES);
    for (int i = 0; i < box.rank; i++)
        chunks *=
            (double)min64(box.count[i], ceil_div(box.count[i] * box.step[i], store->chunk[i]));
    return chunks * (double)max64(store_chunk_bytes(store), REQUEST_BYTES);
}

struct prefetcher prefetcher_of(const struct pass *pass, int workers)
{
    double bytes = 0, ahead = 0;
    for (int i = 0; i < pass->step_count; i++) {
        if (is_slow(pass->steps[i])) {
            bytes += fetched_bytes(pass, pass->steps[i]);
            ahead = (double)pass->steps[i]->access.store->cost.ahead;
        }
    }
    return (struct prefetcher){
        pass, workers, ahead > 0 ? (int)fmax(1, fmin(ahead / workers / bytes, MOST_DEPTH)) : 0};
}

static bool advance(const struct prefetcher *prefetcher, struct place *place)
{
    const struct pass *pass = prefetcher->pass;
    if (++place->streamed_tile < pass_split_start(pass, place->task % pass->splits + 1))
        return true;
    place->task += prefetcher->workers;
    place->streamed_tile = pass_split_start(pass, place->task % pass->splits);
    return place->task < pass_tiles(pass, pass->outer) * pass->splits;
}

static struct tile tile_at(const struct pass *pass, struct place place)
{
    struct tile tile = {0};
    COPY_ITEMS(tile.count, pass->tile, pass->rank);
    pass_place_tile(pass, &tile, pass->outer, place.task / pass->splits);
    pass_place_tile(pass, &tile, pass->streamed, place.streamed_tile);
    return tile;
}

/* A load that the tile before had too is not read again. */
static void announce(const struct pass *pass, struct place place, const struct place *before,
                     enum prefetch_step what)
{
    const struct tile tile = tile_at(pass, place), last = before ? tile_at(pass, *before) : tile;
    if (pass_side_of_diagonal(pass, &tile) < 0)
        return;
    for (int i = 0; i < pass->step_count; i++) {
        const struct step *step = pass->steps[i];
        bool is_read = !before;
        FOR_EACH_AXIS (axis, step->depends)
            is_read |= tile.start[axis] != last.start[axis];
        if (step->late)
            is_read = place.streamed_tile == pass_tiles(pass, pass->streamed) - 1;
        if (!is_read || !is_slow(step))
            continue;
        const struct box box = access_box(&step->access, &tile);
        store_prefetch(step->access.store, &box, what);
    }
}

void prefetcher_ahead(const struct prefetcher *prefetcher, int64_t task, int64_t streamed_tile)
{
    for (enum prefetch_step what = 0; prefetcher->depth && what <= PREFETCH_ELEMENTS; what++) {
        const int depth = what == PREFETCH_PLACES ? 2 * prefetcher->depth : prefetcher->depth;
        const bool is_first =
            task < prefetcher->workers &&
            streamed_tile == pass_split_start(prefetcher->pass, task % prefetcher->pass->splits);
        struct place place = {task, streamed_tile}, before = place;
        for (int i = 0; i <= depth && (i == 0 || advance(prefetcher, &place)); i++, before = place)
            if (is_first || i == depth)
                announce(prefetcher->pass, place, i ? &before : NULL, what);
    }
}
