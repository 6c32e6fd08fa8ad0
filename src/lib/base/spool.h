/* Scratch space that ends with its arena: memory while it is small, else a nameless file. */
#ifndef TNSR_BASE_SPOOL_H
#define TNSR_BASE_SPOOL_H

#include "base/bytes.h"

struct spool {
    struct bytes bytes;
    int64_t size;
    int64_t capacity;
    int64_t memory_limit;
};

tnsr_status spool_create(struct spool **out, struct arena *arena, int64_t memory_limit,
                         tnsr_error *error);
/* Grows the spool, after which several threads may write below `size`. A spool with a memory
 * limit of 0 has a file descriptor from the first call on. */
tnsr_status spool_reserve(struct spool *spool, int64_t size, tnsr_error *error);
tnsr_status spool_append(struct spool *spool, const void *from, int64_t count, tnsr_error *error);

#endif
