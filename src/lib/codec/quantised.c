/* Each value is a small code times a scale, and perhaps an offset. The arithmetic is in f32 and in
 * ggml's order, so that the values are the same to the bit. */
#include "codec/quantised.h"

#include <math.h>
#include <strings.h>

#include "base/sizes.h"
#include "tensor/minifloat.h"

enum { SMALL = 32, LARGE = 256 }; /* the values in a block */

static inline float half_at(const uint8_t *at)
{
    return f16_decode((uint32_t)(at[0] | at[1] << 8));
}

/* Adds a field of `bits` to each code, at bit `place`. Each run of `width` bytes has the fields of
 * `width` codes in its lowest bits, those of the next `width` above them, and so on. */
static inline void add_fields(uint8_t *restrict codes, int count, const uint8_t *restrict from,
                              int width, int bits, int place)
{
    for (int done = 0; done < count; from += width)
        for (int shift = 0; shift < 8; shift += bits, done += width)
            for (int i = 0; i < width; i++)
                codes[done + i] |= (uint8_t)((from[i] >> shift & ((1 << bits) - 1)) << place);
}

/* Spelt out in vectors, as compilers leave such short loops scalar. */
typedef uint8_t codes_16 __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint16_t shorts_16 __attribute__((vector_size(32)));
typedef int32_t integers_16 __attribute__((vector_size(64)));
typedef int32_t integers_4 __attribute__((vector_size(16), may_alias));
typedef float floats_4 __attribute__((vector_size(16), aligned(4), may_alias));

/* An offset of -0 changes nothing. */
static inline void scale_codes(float *restrict to, const uint8_t *restrict codes, int count,
                               int centre, float scale, float offset)
{
    for (int64_t i = 0; i < count; i += 16) {
        const integers_16 wide = __builtin_convertvector(
            __builtin_convertvector(*(const codes_16 *)(codes + i), shorts_16), integers_16);
        for (int k = 0; k < 4; k++)
            ((floats_4 *)(to + i))[k] =
                scale * __builtin_convertvector(((const integers_4 *)&wide)[k] - centre, floats_4) +
                offset;
    }
}

static inline void scale_centred(float *restrict to, const uint8_t *restrict codes, int count,
                                 float scale, int centre)
{
    scale_codes(to, codes, count, centre, scale, -0.0F);
}

static inline void scale_and_add(float *restrict to, const uint8_t *restrict codes, int count,
                                 float scale, float offset)
{
    scale_codes(to, codes, count, 0, scale, offset);
}

static inline void scale_levels(float *restrict to, const uint8_t *restrict from, float scale,
                                const int8_t levels[16])
{
    for (int i = 0; i < SMALL / 2; i++) {
        to[i] = scale * (float)levels[from[i] & 15];
        to[i + SMALL / 2] = scale * (float)levels[from[i] >> 4];
    }
}

/* A scale, perhaps an offset, perhaps a fifth bit for each code, and then four bits for each. */
static inline void decode_small(const uint8_t *restrict block, float *restrict to, int bits,
                                bool has_offset)
{
    const uint8_t *fields = block + (has_offset ? 4 : 2);
    uint8_t codes[SMALL] = {0};
    if (bits == 5)
        add_fields(codes, SMALL, fields, 1, 1, 4);
    add_fields(codes, SMALL, fields + (bits == 5 ? 4 : 0), 16, 4, 0);
    if (has_offset)
        scale_and_add(to, codes, SMALL, half_at(block), half_at(block + 2));
    else
        scale_centred(to, codes, SMALL, half_at(block), 1 << (bits - 1));
}

static void decode_q4_0(const uint8_t *restrict block, float *restrict to)
{
    decode_small(block, to, 4, false);
}

static void decode_q4_1(const uint8_t *restrict block, float *restrict to)
{
    decode_small(block, to, 4, true);
}

static void decode_q5_0(const uint8_t *restrict block, float *restrict to)
{
    decode_small(block, to, 5, false);
}

static void decode_q5_1(const uint8_t *restrict block, float *restrict to)
{
    decode_small(block, to, 5, true);
}

static void decode_q8_0(const uint8_t *restrict block, float *restrict to)
{
    const float scale = half_at(block);
    for (int i = 0; i < SMALL; i++)
        to[i] = scale * (float)(int8_t)block[2 + i];
}

static void decode_q2_k(const uint8_t *restrict block, float *restrict to)
{
    const float scale = half_at(block + 80), least = half_at(block + 82);
    uint8_t codes[LARGE] = {0};
    add_fields(codes, LARGE, block + 16, 32, 2, 0);
    for (int64_t i = 0; i < 16; i++)
        scale_and_add(to + 16 * i, codes + 16 * i, 16, scale * (float)(block[i] & 15),
                      -(least * (float)(block[i] >> 4)));
}

static void decode_q3_k(const uint8_t *restrict block, float *restrict to)
{
    const float scale = half_at(block + 108);
    uint8_t codes[LARGE] = {0}, scales[16] = {0};
    add_fields(codes, LARGE, block, 32, 1, 2);
    add_fields(codes, LARGE, block + 32, 32, 2, 0);
    add_fields(scales, 16, block + 96, 8, 4, 0);
    add_fields(scales, 16, block + 104, 4, 2, 4);
    for (int64_t i = 0; i < 16; i++)
        scale_centred(to + 16 * i, codes + 16 * i, 16, scale * (float)(scales[i] - 32), 4);
}

/* Eight scales and eight minimums of 6 bits share 12 bytes. The first four of each have a byte,
 * whose spare bits are the highest of the last four. */
static inline void decode_with_minimums(const uint8_t *restrict block, float *restrict to, int bits)
{
    const float scale = half_at(block), least = half_at(block + 2);
    const uint8_t *packed = block + 4;
    uint8_t codes[LARGE] = {0};
    if (bits == 5)
        add_fields(codes, LARGE, block + 16, 32, 1, 4);
    add_fields(codes, LARGE, block + (bits == 5 ? 48 : 16), 32, 4, 0);
    for (int64_t i = 0; i < 8; i++) {
        const int own_scale =
            i < 4 ? packed[i] & 63 : (packed[i + 4] & 15) | (packed[i - 4] >> 6) << 4;
        const int own_least =
            i < 4 ? packed[i + 4] & 63 : packed[i + 4] >> 4 | (packed[i] >> 6) << 4;
        scale_and_add(to + 32 * i, codes + 32 * i, 32, scale * (float)own_scale,
                      -(least * (float)own_least));
    }
}

static void decode_q4_k(const uint8_t *restrict block, float *restrict to)
{
    decode_with_minimums(block, to, 4);
}

static void decode_q5_k(const uint8_t *restrict block, float *restrict to)
{
    decode_with_minimums(block, to, 5);
}

static void decode_q6_k(const uint8_t *restrict block, float *restrict to)
{
    const float scale = half_at(block + 208);
    uint8_t codes[LARGE] = {0};
    add_fields(codes, LARGE, block, 64, 4, 0);
    add_fields(codes, LARGE, block + 128, 32, 2, 4);
    for (int64_t i = 0; i < 16; i++)
        scale_centred(to + 16 * i, codes + 16 * i, 16, scale * (float)(int8_t)block[192 + i], 32);
}

static const int8_t nonlinear_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                            1,    13,   25,  38,  53,  69,  89,  113};

static void decode_iq4_nl(const uint8_t *restrict block, float *restrict to)
{
    scale_levels(to, block + 2, half_at(block), nonlinear_levels);
}

static void decode_iq4_xs(const uint8_t *restrict block, float *restrict to)
{
    uint8_t scales[8] = {0};
    add_fields(scales, 8, block + 2, 1, 2, 4);
    add_fields(scales, 8, block + 4, 1, 4, 0);
    for (int64_t i = 0; i < 8; i++)
        scale_levels(to + 32 * i, block + 8 + 16 * i, half_at(block) * (float)(scales[i] - 32),
                     nonlinear_levels);
}

/* Twice f4e2m1, times half of f8e8m0. There is no -0, and no NaN. */
static void decode_mxfp4(const uint8_t *restrict block, float *restrict to)
{
    static const int8_t doubled[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
    scale_levels(to, block + 1, ldexpf(1, block[0] - 128), doubled);
}

static const struct ggml_type types[] = {
    [0] = {"F32", 1, 4, TNSR_F32, NULL, true, 0},
    [1] = {"F16", 1, 2, TNSR_F16, NULL, true, 1},
    [GGML_Q4_0] = {"Q4_0", SMALL, 18, TNSR_F32, decode_q4_0, true, 2},
    [GGML_Q4_1] = {"Q4_1", SMALL, 20, TNSR_F32, decode_q4_1, true, 3},
    [GGML_Q5_0] = {"Q5_0", SMALL, 22, TNSR_F32, decode_q5_0, true, 8},
    [GGML_Q5_1] = {"Q5_1", SMALL, 24, TNSR_F32, decode_q5_1, true, 9},
    [GGML_Q8_0] = {"Q8_0", SMALL, 34, TNSR_F32, decode_q8_0, true, 7},
    [9] = {"Q8_1"},
    [10] = {"Q2_K", LARGE, 84, TNSR_F32, decode_q2_k, false, 10},
    [11] = {"Q3_K", LARGE, 110, TNSR_F32, decode_q3_k, false, 12},
    [GGML_Q4_K] = {"Q4_K", LARGE, 144, TNSR_F32, decode_q4_k, true, 15},
    [GGML_Q5_K] = {"Q5_K", LARGE, 176, TNSR_F32, decode_q5_k, true, 17},
    [GGML_Q6_K] = {"Q6_K", LARGE, 210, TNSR_F32, decode_q6_k, true, 18},
    [15] = {"Q8_K", LARGE, 292},
    [16] = {"IQ2_XXS", LARGE, 66, TNSR_F32, decode_iq2_xxs, false, 19},
    [17] = {"IQ2_XS", LARGE, 74, TNSR_F32, decode_iq2_xs, false, 20},
    [18] = {"IQ3_XXS", LARGE, 98, TNSR_F32, decode_iq3_xxs, false, 23},
    [19] = {"IQ1_S", LARGE, 50, TNSR_F32, decode_iq1_s, false, 24},
    [20] = {"IQ4_NL", SMALL, 18, TNSR_F32, decode_iq4_nl, false, 25},
    [21] = {"IQ3_S", LARGE, 110, TNSR_F32, decode_iq3_s, false, 26},
    [22] = {"IQ2_S", LARGE, 82, TNSR_F32, decode_iq2_s, false, 29},
    [23] = {"IQ4_XS", LARGE, 136, TNSR_F32, decode_iq4_xs, false, 30},
    [24] = {"I8", 1, 1, TNSR_I8},
    [25] = {"I16", 1, 2, TNSR_I16},
    [26] = {"I32", 1, 4, TNSR_I32},
    [27] = {"I64", 1, 8, TNSR_I64},
    [28] = {"F64", 1, 8, TNSR_F64},
    [29] = {"IQ1_M", LARGE, 56, TNSR_F32, decode_iq1_m, false, 31},
    [30] = {"BF16", 1, 2, TNSR_BF16, NULL, true, 32},
    [34] = {"TQ1_0", LARGE, 54, TNSR_F32, decode_tq1_0, false, 36},
    [35] = {"TQ2_0", LARGE, 66, TNSR_F32, decode_tq2_0, false, 37},
    [39] = {"MXFP4", SMALL, 17, TNSR_F32, decode_mxfp4, false, 38},
    [40] = {"NVFP4", 64, 36},
};

const struct ggml_type *ggml_type_find(int64_t number)
{
    static const struct ggml_type unknown;
    return number >= 0 && number < COUNT_OF(types) ? &types[number] : &unknown;
}

const struct ggml_type *ggml_type_of(const char *name, tnsr_dtype dtype)
{
    for (const struct ggml_type *type = types; type < types + COUNT_OF(types); type++)
        if (name ? type->name && strcasecmp(type->name, name) == 0
                 : type->values == 1 && type->dtype == dtype)
            return type;
    return NULL;
}

int ggml_type_number(const struct ggml_type *type)
{
    return (int)(type - types);
}

struct quantised {
    struct bytes bytes;
    const struct ggml_type *type;
    struct bytes *blocks;
    int64_t offset;
};

static tnsr_status read_decoded(struct bytes *bytes, int64_t offset, void *to, int64_t count,
                                tnsr_error *error)
{
    const struct quantised *q = (const struct quantised *)bytes;
    const int64_t decoded = q->type->values * (int64_t)sizeof(float), end = offset + count;
    uint8_t blocks[32 * KIB];
    float part[LARGE];
    for (int64_t at = offset / decoded * decoded; at < end;) {
        const int64_t size =
            min64(ceil_div(end - at, decoded), (int64_t)sizeof blocks / q->type->bytes) *
            q->type->bytes;
        TRY(q->blocks->read(q->blocks, q->offset + at / decoded * q->type->bytes, blocks, size,
                            error));
        for (const uint8_t *block = blocks; block < blocks + size;
             block += q->type->bytes, at += decoded) {
            const int64_t first = max64(at, offset), taken = min64(at + decoded, end) - first;
            char *place = (char *)to + (first - offset);
            q->type->decode(block, taken == decoded ? (float *)place : part);
            if (taken < decoded)
                copy_bytes(place, (char *)part + (first - at), taken);
        }
    }
    return TNSR_OK;
}

static void prefetch_decoded(struct bytes *bytes, int64_t offset, int64_t count)
{
    const struct quantised *q = (const struct quantised *)bytes;
    const int64_t decoded = q->type->values * (int64_t)sizeof(float);
    bytes_prefetch(q->blocks, q->offset + offset / decoded * q->type->bytes,
                   ceil_div(offset % decoded + count, decoded) * q->type->bytes);
}

tnsr_status quantised_open(struct bytes **out, struct arena *arena, const char *encoding,
                           struct bytes *blocks, int64_t offset, tnsr_error *error)
{
    const struct ggml_type *type = ggml_type_of(encoding, TNSR_F32);
    struct quantised *q = ARENA_NEW(arena, struct quantised, 1);
    TRY_ALLOC(q, error);
    *q = (struct quantised){{.read = read_decoded,
                             .prefetch = prefetch_decoded,
                             .access = BYTES_FILE,
                             .cost = blocks->cost,
                             .label = blocks->label,
                             .fd = -1},
                            type,
                            blocks,
                            offset};
    *out = &q->bytes;
    return TNSR_OK;
}
