/* A hash table from runs of bytes to pointers. A zeroed table is ready for use. */
#ifndef TNSR_BASE_TABLE_H
#define TNSR_BASE_TABLE_H

#include "base/arena.h"

struct table {
    struct table_item **buckets;
    int64_t count, capacity;
};

/* Goes on from an earlier hash, or from 0. It is no defence against a forger. */
uint64_t hash_bytes(uint64_t earlier, const void *data, size_t bytes);

/* NULL counts as an empty text. */
static inline uint64_t hash_text(uint64_t earlier, const char *text)
{
    return hash_bytes(earlier, text, text ? strlen(text) : 0);
}

/* NULL where the key is absent. */
void *table_find(const struct table *table, const void *key, size_t bytes);
/* Where the key's value is kept, which is NULL for a new key. The key is copied, and the place
 * stays valid as the table grows. Returns NULL when out of memory. */
void **table_place(struct table *table, struct arena *arena, const void *key, size_t bytes);

#endif
