/* Anything that holds a tensor's elements, read and written a box at a time. */
#ifndef TNSR_STORE_STORE_H
#define TNSR_STORE_STORE_H

#include "base/bytes.h"
#include "base/pool.h"
#include "tensor/shape.h"

/* Elements start + i * step on each axis, with positive steps. In memory they are dense,
 * in C order, little-endian and unpacked. */
struct box {
    int rank;
    const int64_t *dims; /* the store's shape, or any of the same count if the store is flat */
    int64_t start[TNSR_MAX_RANK], step[TNSR_MAX_RANK], count[TNSR_MAX_RANK];
};

enum store_access {
    STORE_MEMORY,
    STORE_FILE,
    STORE_FORWARD, /* boxes come in rising order, each after the last; written ones leave no gap */
    STORE_CHUNKED, /* touching a chunk costs all of it; written boxes are whole chunks */
};

/* A gap of this many bytes costs less to read than to skip. */
enum { STORE_GAP = 4096 };

struct store {
    tnsr_status (*read)(struct store *, const struct box *, void *to, tnsr_error *);
    /* A forward or chunked store waits for its turn before it commits what it has prepared. */
    tnsr_status (*write)(struct store *, const struct box *, const void *from, const struct turn *,
                         tnsr_error *);
    /* Optional, and called around each pass that reads the store. */
    tnsr_status (*wake)(struct store *, tnsr_error *);
    void (*sleep)(void *store);
    tnsr_dtype dtype;
    struct shape shape;
    enum store_access access;
    bool flat;
    int64_t chunk[TNSR_MAX_RANK];
    const char *label;
};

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
};

tnsr_status flat_store_open(struct store **out, struct arena *arena, struct flat_layout layout,
                            tnsr_dtype dtype, const struct shape *shape, tnsr_error *error);
struct flat_layout flat_store_layout(const struct store *store);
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
