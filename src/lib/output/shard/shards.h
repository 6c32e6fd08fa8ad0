/* Shards that make one output. Each describes the whole of it, as the command would alone, and so
 * comes to the same division of the work. It writes its own part, and the last then saves the
 * results as usual, but with their values read from the parts. */
#ifndef TNSR_OUTPUT_SHARD_SHARDS_H
#define TNSR_OUTPUT_SHARD_SHARDS_H

#include "base/shard_parts.h"
#include "base/sizes.h"
#include "formats/formats.h"
#include "output/save.h"

/* In the place of save_prepared. */
tnsr_status shards_save(struct session *session, const struct target *target,
                        struct results *results);

/* The rest is what the files of this job share. */

/* Shard K has the rows from cut_start(K) to cut_start(K + 1). */
struct cut {
    int64_t rows, grain;
    int64_t first_shard, shard_count; /* those that have any */
};

static inline int64_t cut_start(const struct cut *cut, int64_t shard)
{
    const int64_t own = min64(max64(shard - cut->first_shard, 0), cut->shard_count);
    return min64(cut->rows, cut->grain * start_of_part(ceil_div(cut->rows, cut->grain),
                                                       cut->shard_count, own));
}

/* A tensor that lies in the parts: a result's values, or one of a reduction's states. */
struct slot {
    const char *name; /* of a state, or of an array in a part's store */
    tnsr_dtype dtype;
    struct extents shape;
    struct cut cut;
    int64_t offset; /* of a shard's rows in its file */
};

struct share {
    struct result *result;
    const struct reduction *reduction; /* NULL unless it is the input's rows that are shared */
    struct cut input;
    struct slot *slots;
    int slot_count;   /* 0 for what is left to the last shard */
    bool is_in_store; /* as finished chunks, and not in the file */
};

struct division {
    struct session *session;
    const struct target *target;
    struct share *shares; /* one for each result */
    int count;
    struct shard_parts parts;
};

static inline int64_t slot_row_bytes(const struct slot *slot)
{
    return ELEMENT_COUNT(&slot->shape) / slot->cut.rows * dtype_size(slot->dtype);
}

/* The store that has a shard's finished chunks, beside its file. NULL when out of memory. */
static inline const char *shard_store_path(const struct division *d, int64_t shard)
{
    return shard_parts_path(&d->parts, shard, format_of_members->extensions, &d->session->arena);
}

/* division.c */
tnsr_status shards_divide(struct division *division, const struct results *results);
/* digest.c: what shards must agree in. It is the same on any machine that shares the files.
 */
tnsr_status shards_digest(struct division *division);
/* join.c: makes the results read the parts. */
tnsr_status shards_join(const struct division *division);

#endif
