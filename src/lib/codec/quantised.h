/* ggml's block encodings, which read as f32. */
#ifndef TNSR_CODEC_QUANTISED_H
#define TNSR_CODEC_QUANTISED_H

#include "base/bytes.h"

typedef void block_decoder(const uint8_t *restrict block, float *restrict to);

/* The numbers that a GGUF file has for the encodings that tnsr writes. */
enum ggml_number {
    GGML_Q4_0 = 2,
    GGML_Q4_1 = 3,
    GGML_Q5_0 = 6,
    GGML_Q5_1 = 7,
    GGML_Q8_0 = 8,
    GGML_Q4_K = 12,
    GGML_Q5_K = 13,
    GGML_Q6_K = 14
};

struct ggml_type {
    const char *name;
    int values, bytes; /* of a block; 0 where they are not known */
    tnsr_dtype dtype;
    block_decoder
        *decode; /* NULL for plain numbers, whose block is one, and for what is not read */
    bool is_written;
    int file_type; /* general.file_type, of a model that is mostly of this type */
};

/* By its number in a GGUF file. The name is NULL for an unknown one. */
const struct ggml_type *ggml_type_find(int64_t number);
/* By its name, in any letter case; or, where that is NULL, the plain type of that dtype. NULL if
 * there is none. */
const struct ggml_type *ggml_type_of(const char *name, tnsr_dtype dtype);
int ggml_type_number(const struct ggml_type *type);
/* lattices.c */
block_decoder decode_iq1_s, decode_iq1_m, decode_iq2_xxs, decode_iq2_xs, decode_iq2_s,
    decode_iq3_xxs, decode_iq3_s, decode_tq1_0, decode_tq2_0;
/* The bytes of the decoded values of the blocks that begin at `offset`. The encoding is the name of
 * a type that has a decoder. */
tnsr_status quantised_open(struct bytes **out, struct arena *arena, const char *encoding,
                           struct bytes *blocks, int64_t offset, tnsr_error *error);

#endif
