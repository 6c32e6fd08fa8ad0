/* A store that shows another's elements, broadcast if need be, under a new shape. */
#ifndef TNSR_STORE_RESHAPED_H
#define TNSR_STORE_RESHAPED_H

#include "store/store.h"

/* The store's elements are broadcast to `spread`, and those are seen as `shape`. It must not be a
 * forward store, and must be flat unless `spread` is its own shape. `stored_shape` is its shape
 * with as many axes as `spread`. */
struct reshaping {
    const int64_t *stored_shape;
    struct shape spread, shape;
};

tnsr_status reshaped_store_open(struct store **out, struct arena *arena, struct store *store,
                                const struct reshaping *reshaping, tnsr_error *error);

#endif
