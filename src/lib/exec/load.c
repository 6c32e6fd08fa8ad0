/* A tile is read in pieces where threads share it, or where it is turned into another order: a
 * piece is then still in the cache when it is turned, and the tile is never held twice. */
#include "exec/load.h"

#include <stdlib.h>

#include "base/sizes.h"

/* A turned piece fills at least this much of each row of the buffer. */
enum { TURNED_ROW_BYTES = 256 };

/* The arrays are by axis of the store. */
struct loading {
    const struct step *step;
    struct box box;
    char *to;
    plane_copier *copier;
    int64_t piece[TNSR_MAX_RANK];
    int64_t phase[TNSR_MAX_RANK]; /* how far before the box the first piece would begin */
};

static int store_axis(const struct step *step, int position)
{
    int i = 0;
    while (step->access.coordinates[i].axis != step->order.axes[position])
        i++;
    return i;
}

/* Cuts the outer axes first, which keeps the runs in the store long. */
static void choose_piece(struct loading *l)
{
    const struct store *store = l->step->access.store;
    const int size = dtype_size(store->dtype);
    const int turned_axis = l->step->turned ? store_axis(l->step, l->step->order.rank - 1) : -1;
    int64_t bytes = dims_count(l->box.rank, l->box.count) * size;
    for (int i = 0; i < l->box.rank; i++) {
        const bool chunked = store->access == STORE_CHUNKED;
        int64_t grain;
        if (chunked)
            grain = store->chunk[i];
        else if (i == turned_axis)
            grain = TURNED_ROW_BYTES / size;
        else
            grain = 1;
        const int64_t slice_bytes = bytes / l->box.count[i];
        const int64_t wanted = max64(grain, LOAD_PIECE_BYTES / slice_bytes / grain * grain);
        const bool cuts = wanted < l->box.count[i] && !(chunked && l->box.step[i] > 1);
        l->piece[i] = cuts ? wanted : l->box.count[i];
        l->phase[i] = cuts && chunked ? l->box.start[i] % grain : 0;
        bytes = slice_bytes * l->piece[i];
    }
}

static int64_t pieces_along(const struct loading *l, int axis)
{
    return ceil_div(l->box.count[axis] + l->phase[axis], l->piece[axis]);
}

static void place_piece(const struct loading *l, const struct box *piece, const char *from)
{
    const int size = dtype_size(l->step->dtype);
    int64_t from_strides[TNSR_MAX_RANK], to_stride = dims_count(l->box.rank, l->box.count);
    dims_strides(piece->rank, piece->count, from_strides);
    struct strided walk = {0};
    char *to = l->to;
    for (int position = 0; position < l->step->order.rank; position++) {
        const int i = store_axis(l->step, position);
        const bool reverses = l->step->turned && l->step->access.coordinates[i].step < 0;
        const int64_t before = (piece->start[i] - l->box.start[i]) / l->box.step[i],
                      after = l->box.count[i] - before - piece->count[i];
        to_stride /= l->box.count[i];
        to += (reverses ? after : before) * to_stride * size;
        from += reverses ? (piece->count[i] - 1) * from_strides[i] * size : 0;
        strided_add(&walk, piece->count[i], to_stride,
                    reverses ? -from_strides[i] : from_strides[i]);
    }
    strided_copy(to, from, &walk, size, l->copier);
}

static tnsr_status load_piece(const struct loading *l, int64_t number, char *scratch,
                              tnsr_error *error)
{
    struct store *store = l->step->access.store;
    struct box piece = l->box;
    for (int i = piece.rank - 1; i >= 0; number /= pieces_along(l, i--)) {
        const int64_t first = number % pieces_along(l, i) * l->piece[i] - l->phase[i];
        piece.start[i] += max64(first, 0) * piece.step[i];
        piece.count[i] = min64(first + l->piece[i], l->box.count[i]) - max64(first, 0);
    }
    TRY(store->read(store, &piece, scratch, error));
    place_piece(l, &piece, scratch);
    return TNSR_OK;
}

static void load_pieces(struct pool *pool, void *context)
{
    const struct loading *l = context;
    /* Aligned by hand, as glibc's heap grows when aligned blocks come and go. */
    char *memory = malloc(
        (size_t)(dims_count(l->box.rank, l->piece) * dtype_size(l->step->dtype) + CACHE_LINE));
    char *scratch = memory ? first_cache_line(memory) : NULL;
    tnsr_error error = {0};
    for (int64_t number; pool_next(pool, &number);)
        if ((scratch ? load_piece(l, number, scratch, &error) : fail_memory(&error)) != TNSR_OK)
            pool_fail(pool, number, &error);
    free(memory);
}

tnsr_status load_tile(const struct step *step, const struct tile *tile, char *to, int readers,
                      plane_copier *copier, tnsr_error *error)
{
    struct store *store = step->access.store;
    struct loading l = {step, access_box(&step->access, tile), to, copier};
    int64_t pieces = 1;
    if (step->access.windows) {
        const struct box span = windows_span(step->access.windows, &l.box);
        return step->access.windows->table->read(step->access.windows->table, &span, to, error);
    }
    if (step->turned || (readers > 1 && load_is_shareable(step, tile->count))) {
        choose_piece(&l);
        for (int i = 0; i < l.box.rank; i++)
            pieces *= pieces_along(&l, i);
    }
    return step->turned || pieces > 1 ? pool_run(readers, pieces, load_pieces, &l, error)
                                      : store->read(store, &l.box, to, error);
}
