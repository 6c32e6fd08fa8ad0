/* Anything that holds a tensor's elements, read and written a box at a time. */
#ifndef TNSR_STORE_STORE_H
#define TNSR_STORE_STORE_H

#include "base/bytes.h"
#include "base/pool.h"
#include "store/box.h"

enum store_access {
    STORE_MEMORY,
    STORE_FILE,
    STORE_FORWARD, /* boxes come in rising order, each after the last; written ones leave no gap */
    STORE_CHUNKED, /* touching a chunk costs all of it; written boxes are whole chunks */
};

/* A slow store is told of a box twice before it is read. The first time it asks for whatever says
 * where the elements lie, so that the second time it seldom has to wait for that. */
enum prefetch_step { PREFETCH_PLACES, PREFETCH_ELEMENTS };

struct store {
    tnsr_status (*read)(struct store *, const struct box *, void *to, tnsr_error *);
    /* Optional, and called only where its cost has an `ahead`. Any fault is left to the read. */
    void (*prefetch)(struct store *, const struct box *, enum prefetch_step);
    /* A forward or chunked store waits for its ticket before it commits what it has prepared. */
    tnsr_status (*write)(struct store *, const struct box *, const void *from,
                         const struct ticket *, tnsr_error *);
    /* Optional. A store is read only between these two. Calls nest, and any thread may make
     * them.
     */
    tnsr_status (*acquire)(struct store *, tnsr_error *);
    void (*release)(struct store *);
    tnsr_dtype dtype;
    struct shape shape;
    enum store_access access;
    struct read_cost cost;
    const int64_t *chunk; /* of a chunked store: the grain of its reads and writes */
    const int64_t
        *grain;    /* optional, of a forward store: boxes that are multiples of it are quicker */
    bool off_grid; /* its chunks are of about that size, but begin elsewhere */
    bool flat;     /* it can be seen under any shape of the same count */
    bool takes_big_endian; /* as an old file may; only a window writes such a store */
    int64_t open_bytes;    /* the memory that it holds while it is acquired */
    const char *label;
    struct store *copy; /* of a forward store that has been read; plans take this in its place */
};

static inline bool store_prefetches(const struct store *store)
{
    return store->prefetch && store->cost.ahead > 0;
}

static inline void store_prefetch(struct store *store, const struct box *box,
                                  enum prefetch_step what)
{
    if (store_prefetches(store))
        store->prefetch(store, box, what);
}

static inline tnsr_status store_acquire(struct store *store, tnsr_error *error)
{
    return store->acquire ? store->acquire(store, error) : TNSR_OK;
}

static inline void store_release(void *object)
{
    struct store *store = object;
    if (store->release)
        store->release(store);
}

static inline int64_t store_chunk_bytes(const struct store *store)
{
    return store->access == STORE_CHUNKED
               ? dims_count(store->shape.rank, store->chunk) * dtype_size(store->dtype)
               : 0;
}

static inline bool store_is_ordered(const struct store *store)
{
    return store->access == STORE_FORWARD || store->access == STORE_CHUNKED;
}

/* Where a flat store's elements lie, one after another in C order. */
struct flat_layout {
    struct bytes *bytes;
    int64_t offset;
    bool big_endian;
    bool packed; /* sub-byte elements share bytes, and do not have one each */
    bool writes;
    /* To read elements that lie otherwise: for each axis, in bytes, and negative only in memory.
     * The store is then not `flat`. */
    const int64_t *strides;
};

tnsr_status flat_store_open(struct store **out, struct arena *arena, struct flat_layout layout,
                            tnsr_dtype dtype, const struct shape *shape, tnsr_error *error);
struct flat_layout flat_store_layout(const struct store *store);
/* Where any store's elements lie in memory just as a read would give them, or else NULL. */
const char *flat_store_memory(const struct store *store);
/* The offset at which they lie so in that file, or else -1. */
int64_t flat_store_offset(const struct store *store, const struct bytes *file);
/* For a store that is made before it is known where its elements will lie. */
void flat_store_move(struct store *store, struct flat_layout layout);
/* Unpacked memory, to read or write. */
tnsr_status memory_store_open(struct store **out, struct arena *arena, const void *memory,
                              tnsr_dtype dtype, const struct shape *shape, tnsr_error *error);

/* Stores that compute each element from its flat index alone, so that any part can be made. */
struct generator {
    enum { GENERATE_INDEX, GENERATE_UNIT, GENERATE_INTEGER } kind; /* i64, f64 in [0, 1), u64 */
    uint64_t seed, stream;
    uint64_t span; /* integers are at most this */
};

tnsr_status generator_store_open(struct store **out, struct arena *arena,
                                 struct generator generator, const struct shape *shape,
                                 tnsr_error *error);

#endif
