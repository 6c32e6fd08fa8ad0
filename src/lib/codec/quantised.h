/* ggml's block encodings, which read as f32. */
#ifndef TNSR_CODEC_QUANTISED_H
#define TNSR_CODEC_QUANTISED_H

#include "base/bytes.h"

typedef void block_decoder(const uint8_t *restrict block, float *restrict to);

struct ggml_type {
    const char *name;
    int values, bytes; /* of a block; 0 where they are not known */
    tnsr_dtype dtype;
    block_decoder
        *decode; /* NULL for plain numbers, whose block is one, and for what is not read */
};

/* By its number in a GGUF file. The name is NULL for an unknown one. */
const struct ggml_type *ggml_type_find(int64_t number);
/* The bytes of the decoded values of the blocks that begin at `offset`. The encoding is the name of
 * a type that has a decoder. */
tnsr_status quantised_open(struct bytes **out, struct arena *arena, const char *encoding,
                           struct bytes *blocks, int64_t offset, tnsr_error *error);

#endif
