/* Ordering works on keys: unsigned numbers of 4, 8 or 16 bytes that rise as their values do. NaN is
 * the largest. The low half of an argsort's key is the value's place, so no two are equal. */
#ifndef TNSR_CPU_KEYS_H
#define TNSR_CPU_KEYS_H

#include "expr/gufunc.h"
#include "tensor/dtype.h"

typedef unsigned __int128 any_key;

struct keying {
    tnsr_dtype compute_type;
    bool has_places;
};

/* A key's digit is (key - low) >> shift. */
struct digits {
    any_key low;
    int shift;
};

struct histogram {
    any_key least, greatest;
    int64_t tops;    /* the keys that are all ones */
    int64_t *counts; /* of each digit */
};

/* Bucket p holds fills[p] keys, from keys + p * stride on. */
enum { NO_BUCKET = UINT16_MAX };
struct buckets {
    const uint16_t *of_digit;
    void *keys;
    int32_t *fills, stride, capacity;
};

/* Rising ranks, and the keys that have them. */
struct ranks {
    int64_t count, *items;
    uint64_t *keys;
};

/* For keys of one size. `spare` has room for as many as are given. */
struct key_kernels {
    void (*encode)(struct keying, void *keys, const void *values, int64_t count, int64_t place,
                   int64_t place_step);
    /* To values or to i64 places, which may overwrite the keys. */
    void (*decode)(struct keying, void *values, const void *keys, int64_t count);
    void (*sort)(void *keys, void *spare, int64_t count);
    /* The least of the keys has the rank `first`. */
    void (*select)(void *keys, void *spare, int64_t count, int64_t first, struct ranks);
    void (*count)(struct histogram *, struct digits, const void *keys, int64_t count);
    /* Stops after the key that fills a bucket, which it names. Returns how many keys it took. */
    int64_t (*deal)(const struct buckets *, struct digits, const void *keys, int64_t count,
                    int *full);
};

static inline int key_bits(any_key key)
{
    if (key >> 64)
        return 128 - __builtin_clzll((uint64_t)(key >> 64));
    return key ? 64 - __builtin_clzll((uint64_t)key) : 0;
}

static inline struct ranks ranks_part(struct ranks ranks, int64_t first, int64_t end)
{
    return (struct ranks){end - first, ranks.items + first, ranks.keys + first};
}

/* quantile.c. How many of a row's keys count: none where a NaN makes the result NaN. */
static inline int64_t quantile_population(const struct gufunc *gufunc, tnsr_dtype compute_type,
                                          int64_t tops)
{
    if (!dtype_is_float(compute_type) || tops == 0)
        return gufunc->length;
    return gufunc->skips_nan ? gufunc->length - tops : 0;
}

/* Sets the ranks that its quantiles lie between. There must be room for two for each. */
void quantile_ranks(const struct gufunc *gufunc, int64_t population, struct ranks *ranks);
/* From those ranks' keys. */
void quantile_values(const struct gufunc *gufunc, tnsr_dtype compute_type, int64_t population,
                     struct ranks ranks, double *out);

#endif
