/* The store of a tensor that is kept in coded chunks. A format says only where their bytes are;
 * they are coded here, on as many threads as call. */
#ifndef TNSR_STORE_CHUNKED_H
#define TNSR_STORE_CHUNKED_H

#include "codec/codec.h"
#include "store/store.h"

struct coded_chunk {
    struct coded_chunk *next;
    uint32_t skipped; /* as in pipeline_decode */
    int64_t size;
    char data[];
};

/* Encodes what the coder holds into a chunk that the caller frees. */
tnsr_status coded_chunk_make(struct coded_chunk **out, const struct pipeline *pipeline,
                             struct coder *coder, const char *label, tnsr_error *error);

struct chunked_store {
    struct store store;
    struct pipeline pipeline;
    bool big_endian;
    int64_t field_offset; /* where its elements lie in the pipeline's, which may be larger */
    bool commits_freely;  /* in any order, and on several threads at once */
    const int *order;     /* of the axes in a stored chunk, outermost first; NULL for C order */
    const void
        *fill; /* as stored, for what lies past the edge in a written chunk; NULL for zeros */
    /* Puts a chunk's stored bytes into the coder, or leaves its size at 0 where it has none. */
    tnsr_status (*fetch)(struct chunked_store *, const struct box *chunk, struct coder *,
                         uint32_t *skipped, tnsr_error *);
    /* Optional: as a store's, for a chunk that will be fetched. */
    void (*prefetch)(struct chunked_store *, const struct box *chunk, enum prefetch_step);
    /* Gives the elements of a part of such a chunk, in the stored byte order. */
    tnsr_status (*read_absent)(struct chunked_store *, const struct box *part, void *to,
                               tnsr_error *);
    /* Called for one chunk at a time, in order, unless it commits freely. */
    tnsr_status (*commit)(struct chunked_store *, const struct box *chunk,
                          const struct coded_chunk *, tnsr_error *);
};

/* The `read`, `prefetch` and `write` of its store. Without a turn, a write is committed at once. */
tnsr_status chunked_read(struct store *store, const struct box *box, void *to, tnsr_error *error);
void chunked_prefetch(struct store *store, const struct box *box, enum prefetch_step what);
tnsr_status chunked_write(struct store *store, const struct box *box, const void *from,
                          const struct ticket *ticket, tnsr_error *error);
/* For `fetch`: makes room for that many stored bytes, unless no sound chunk could have them. */
tnsr_status chunked_reserve(const struct chunked_store *chunked, struct coder *coder, uint64_t size,
                            tnsr_error *error);

/* The usual chunk for elements of that size: whole trailing axes, up to about 1 MiB. */
void chunked_choose(const struct shape *shape, int size, int64_t *chunk);
/* For a tensor that is appended to. Each append rewrites the last chunk, so few rows share one. */
void chunked_choose_growing(const struct shape *shape, int size, int64_t *chunk);
/* A part of about that size that goes into the whole evenly, and is one run of its C order. */
void chunked_divide(const struct shape *whole, int size, int64_t *part);

#endif
