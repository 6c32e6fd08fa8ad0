/* Where the parts of an output wait until all are there: .NAME.parts/PLACE-WORK/K, beside it. Parts
 * of different work never share a folder, so they cannot be joined by mistake. */
#ifndef TNSR_BASE_SHARD_PARTS_H
#define TNSR_BASE_SHARD_PARTS_H

#include "base/arena.h"

/* Set the first four fields. */
struct shard_parts {
    const char *output;
    uint64_t place; /* a digest of what in the output is made, as others may make other things */
    uint64_t work;  /* and of all that decides its values */
    int64_t count;
    const char *top, *folder;
    uint64_t folder_number;
};

/* Sets the paths, and touches nothing. */
tnsr_status shard_parts_locate(struct shard_parts *parts, struct arena *arena, tnsr_error *error);
/* Makes the folder, and removes those of other work for the same place. `lost` gets the numbers of
 * the other shards whose parts were in those, as "0, 2". */
struct lost_parts {
    bool has_any;
    char shards[200];
};
tnsr_status shard_parts_prepare(struct shard_parts *parts, int64_t index, struct arena *arena,
                                struct lost_parts *lost, tnsr_error *error);
/* Whether another process has removed the folder since. */
bool shard_parts_are_gone(const struct shard_parts *parts);
/* Whether other work for the same place has a folder. */
bool shard_parts_have_rival(const struct shard_parts *parts);
/* NULL when out of memory. */
const char *shard_parts_path(const struct shard_parts *parts, int64_t index, const char *ending,
                             struct arena *arena);
/* For the maker of part `index`: counts the parts and, if all are there and nobody else is joining
 * them, keeps others from that until the arena ends. */
tnsr_status shard_parts_claim(const struct shard_parts *parts, int64_t index, struct arena *arena,
                              int64_t *present, bool *is_claimed, tnsr_error *error);
void shard_parts_remove(const struct shard_parts *parts, struct arena *arena);

#endif
