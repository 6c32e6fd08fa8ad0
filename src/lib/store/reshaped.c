/* Both shapes agree on C order, so the new one is read in stretches of that order, and a stretch
 * is a few boxes of the old one. */
#include "store/reshaped.h"

#include <assert.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "tensor/strided.h"

enum { SLAB_BYTES = 64 * 1024 };

struct reshaped {
    struct store store;
    struct store *base;
    struct shape stored_shape, spread;
    int64_t slab[TNSR_MAX_RANK]; /* the stretches that a scattered box is picked from */
};

static tnsr_status read_spread(const struct reshaped *r, const struct box *box, char *to,
                               tnsr_error *error)
{
    const int size = dtype_size(r->store.dtype);
    struct box stored_shape = *box;
    stored_shape.dims = r->stored_shape.dims;
    for (int i = 0; i < box->rank; i++) {
        stored_shape.start[i] = r->stored_shape.dims[i] == 1 ? 0 : box->start[i];
        stored_shape.count[i] = r->stored_shape.dims[i] == 1 ? 1 : box->count[i];
    }
    if (box_count(&stored_shape) == box_count(box))
        return r->base->read(r->base, &stored_shape, to, error);
    char *scratch = malloc((size_t)(box_count(&stored_shape) * size));
    TRY_ALLOC(scratch, error);
    int64_t to_strides[TNSR_MAX_RANK], from_strides[TNSR_MAX_RANK];
    dims_strides(box->rank, box->count, to_strides);
    dims_strides(box->rank, stored_shape.count, from_strides);
    struct strided walk = {0};
    for (int i = 0; i < box->rank; i++)
        strided_add(&walk, box->count[i], to_strides[i],
                    stored_shape.count[i] == 1 ? 0 : from_strides[i]);
    const tnsr_status status = r->base->read(r->base, &stored_shape, scratch, error);
    if (status == TNSR_OK)
        strided_copy(to, scratch, &walk, size, plane_copy);
    free(scratch);
    return status;
}

/* Each box is the largest that begins where the last one ended. Of shape [4,10], the 25 elements
 * from the 7th on are [0,7:10], [1:3,:] and [3,0:2]. */
static tnsr_status read_stretch(const struct reshaped *r, int64_t first, int64_t count, char *to,
                                tnsr_error *error)
{
    const int rank = r->spread.rank;
    int64_t strides[TNSR_MAX_RANK];
    dims_strides(rank, r->spread.dims, strides);
    while (count > 0) {
        struct box box = box_of_whole(rank, r->spread.dims);
        for (int i = 0, is_placed = false; i < rank && !is_placed; i++) {
            is_placed = first % strides[i] == 0 && count >= strides[i];
            box.start[i] = first / strides[i] % box.dims[i];
            box.count[i] = is_placed ? min64(count / strides[i], box.dims[i] - box.start[i]) : 1;
        }
        TRY(read_spread(r, &box, to, error));
        first += box_count(&box);
        count -= box_count(&box);
        to += box_count(&box) * dtype_size(r->store.dtype);
    }
    return TNSR_OK;
}

/* Widens a box to the stretch that holds it, and returns where that begins. */
static int64_t widen_to_stretch(struct box *box)
{
    const struct box whole = box_of_whole(box->rank, box->dims);
    for (int i = 0, is_inside = false; i < box->rank; is_inside |= box->count[i++] > 1) {
        box->count[i] = is_inside ? box->dims[i] : box_last(box, i) - box->start[i] + 1;
        box->start[i] = is_inside ? 0 : box->start[i];
        box->step[i] = 1;
    }
    return box_offset_of_run(&whole, box);
}

static tnsr_status reshaped_read(struct store *store, const struct box *box, void *to,
                                 tnsr_error *error)
{
    const struct reshaped *r = (struct reshaped *)store;
    const int size = dtype_size(store->dtype);
    struct box stretch = *box, slab = box_first_cell(box, r->slab);
    int64_t first = widen_to_stretch(&stretch);
    if (box_count(&stretch) == box_count(box))
        return read_stretch(r, first, box_count(box), to, error);
    char *scratch = malloc((size_t)(box_count(&slab) * size));
    TRY_ALLOC(scratch, error);
    tnsr_status status;
    do {
        box_intersect(box, &slab, &stretch);
        first = widen_to_stretch(&stretch);
        status = read_stretch(r, first, box_count(&stretch), scratch, error);
        box_copy_common(box, to, &stretch, scratch, size);
    } while (status == TNSR_OK && box_next_cell(box, &slab));
    free(scratch);
    return status;
}

static tnsr_status reshaped_acquire(struct store *store, tnsr_error *error)
{
    return store_acquire(((struct reshaped *)store)->base, error);
}

static void reshaped_release(struct store *store)
{
    store_release(((struct reshaped *)store)->base);
}

/* The elements of the shortest stretch that is made of whole chunks. */
static int64_t stretch_of_chunks(const struct store *store)
{
    const int rank = store->shape.rank;
    for (int i = 0; i < rank; i++)
        if (min64(store->chunk[i], store->shape.dims[i]) > 1)
            return min64(store->chunk[i], store->shape.dims[i]) *
                   dims_count(rank - 1 - i, store->shape.dims + i + 1);
    return 1;
}

tnsr_status reshaped_store_open(struct store **out, struct arena *arena, struct store *store,
                                const struct reshaping *reshaping, tnsr_error *error)
{
    assert(store->access != STORE_FORWARD && reshaping->spread.rank > 0);
    struct reshaped *r = ARENA_NEW(arena, struct reshaped, 1);
    TRY_ALLOC(r, error);
    *r = (struct reshaped){.store = {.read = reshaped_read,
                                     .acquire = reshaped_acquire,
                                     .release = reshaped_release,
                                     .dtype = store->dtype,
                                     .shape = reshaping->shape,
                                     .access = store->access,
                                     .cost = store->cost,
                                     .label = store->label},
                           .base = store,
                           .stored_shape =
                               shape_make(reshaping->spread.rank, reshaping->stored_shape),
                           .spread = reshaping->spread};
    const bool is_chunked = store->access == STORE_CHUNKED;
    const int64_t wanted =
        is_chunked ? stretch_of_chunks(store) : SLAB_BYTES / dtype_size(store->dtype);
    int64_t left = wanted;
    for (int i = reshaping->shape.rank - 1; i >= 0; i--) {
        r->slab[i] = min64(left, reshaping->shape.dims[i]);
        left = ceil_div(left, r->slab[i]);
    }
    r->store.chunk = is_chunked ? r->slab : NULL;
    r->store.off_grid = store->off_grid || dims_count(reshaping->shape.rank, r->slab) % wanted != 0;
    *out = &r->store;
    return TNSR_OK;
}
