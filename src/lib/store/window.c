/* Moves each written box to its place in a larger store. */
#include "store/window.h"

#include <stdlib.h>

#include "base/sizes.h"
#include "tensor/packing.h"

struct window {
    struct store store;
    struct store *whole;
    struct box place;
};

static tnsr_status window_write(struct store *store, const struct box *box, const void *from,
                                const struct ticket *ticket, tnsr_error *error)
{
    const struct window *window = (const struct window *)store;
    const int64_t bytes = box_count(box) * dtype_size(store->dtype);
    struct box moved = window->place;
    for (int i = 0; i < box->rank; i++) {
        moved.start[i] += box->start[i] * moved.step[i];
        moved.step[i] *= box->step[i];
        moved.count[i] = box->count[i];
    }
    if (!store->takes_big_endian)
        return window->whole->write(window->whole, &moved, from, ticket, error);
    void *swapped = bulk_alloc(bytes);
    TRY_ALLOC(swapped, error);
    copy_bytes(swapped, from, bytes);
    packing_swap_bytes(store->dtype, swapped, box_count(box));
    const tnsr_status status = window->whole->write(window->whole, &moved, swapped, ticket, error);
    free(swapped);
    return status;
}

tnsr_status window_store_open(struct store **out, struct arena *arena, struct store *whole,
                              const struct box *place, tnsr_error *error)
{
    struct window *window = ARENA_NEW(arena, struct window, 1);
    TRY_ALLOC(window, error);
    *window = (struct window){*whole, whole, *place};
    window->store.write = window_write;
    window->store.shape = shape_make(place->rank, place->count);
    window->store.flat = false;
    *out = &window->store;
    return TNSR_OK;
}
