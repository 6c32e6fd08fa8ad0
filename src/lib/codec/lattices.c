/* Decodes ggml's encodings of three bits and fewer, in which a code stands for several values: a
 * point of a grid, or some ternary digits. Each block has 256 values. */
#include "codec/grids.h"
#include "codec/quantised.h"
#include "tensor/minifloat.h"

static inline uint32_t short_at(const uint8_t *at)
{
    return (uint32_t)(at[0] | at[1] << 8);
}

static inline uint32_t word_at(const uint8_t *at)
{
    return short_at(at) | short_at(at + 2) << 16;
}

/* Seven signs are stored, and the eighth makes the count of negative values even. */
static inline uint32_t with_parity(uint32_t bits)
{
    return (bits & 127) | (uint32_t)__builtin_parity(bits & 127) << 7;
}

static inline void put_eight(float *to, uint32_t point, uint32_t signs, float scale)
{
    static const float levels[4] = {8, 25, 43};
    for (int i = 0; i < 8; i++)
        to[i] = scale * levels[point >> 2 * i & 3] * (signs >> i & 1 ? -1.0F : 1.0F);
}

static inline void put_four(float *to, uint32_t point, uint32_t signs, float scale,
                            const float levels[8])
{
    for (int i = 0; i < 4; i++)
        to[i] = scale * levels[point >> 3 * i & 7] * (signs >> i & 1 ? -1.0F : 1.0F);
}

static inline uint32_t nibble(const uint8_t *bytes, int64_t index)
{
    return bytes[index / 2] >> index % 2 * 4 & 15;
}

/* The scale of a part of the block, from its four bits. */
static inline float part_scale(const uint8_t *block, uint32_t bits, float factor)
{
    return f16_decode(short_at(block)) * (0.5F + (float)bits) * factor;
}

void decode_iq2_xxs(const uint8_t *restrict block, float *restrict to)
{
    for (int64_t part = 0; part < 8; part++) {
        const uint8_t *codes = block + 2 + 8 * part;
        const uint32_t rest = word_at(codes + 4);
        for (int64_t i = 0; i < 4; i++)
            put_eight(to + 32 * part + 8 * i, grid_iq2_xxs[codes[i]], with_parity(rest >> 7 * i),
                      part_scale(block, rest >> 28, 0.25F));
    }
}

void decode_iq2_xs(const uint8_t *restrict block, float *restrict to)
{
    for (int64_t i = 0; i < 32; i++) {
        const uint32_t code = short_at(block + 2 + 2 * i);
        put_eight(to + 8 * i, grid_iq2_xs[code & 511], with_parity(code >> 9),
                  part_scale(block, nibble(block + 66, i / 2), 0.25F));
    }
}

void decode_iq2_s(const uint8_t *restrict block, float *restrict to)
{
    for (int64_t i = 0; i < 32; i++) {
        const int high = block[66 + i / 4] >> i % 4 * 2 & 3;
        put_eight(to + 8 * i, grid_iq2_s[block[2 + i] | high << 8], block[34 + i],
                  part_scale(block, nibble(block + 74, i / 2), 0.25F));
    }
}

void decode_iq3_xxs(const uint8_t *restrict block, float *restrict to)
{
    static const float levels[8] = {4, 12, 20, 28, 36, 44, 52, 62};
    for (int64_t i = 0; i < 64; i++) {
        const uint32_t rest = word_at(block + 66 + i / 8 * 4),
                       signs = with_parity(rest >> i % 8 / 2 * 7);
        put_four(to + 4 * i, grid_iq3_xxs[block[2 + i]], signs >> i % 2 * 4,
                 part_scale(block, rest >> 28, 0.5F), levels);
    }
}

void decode_iq3_s(const uint8_t *restrict block, float *restrict to)
{
    static const float levels[8] = {1, 3, 5, 7, 9, 11, 13, 15};
    for (int64_t i = 0; i < 64; i++) {
        const int high = block[66 + i / 8] >> i % 8 & 1;
        put_four(to + 4 * i, grid_iq3_s[block[2 + i] | high << 8], nibble(block + 74, i),
                 f16_decode(short_at(block)) * (float)(1 + 2 * nibble(block + 106, i / 8)), levels);
    }
}

/* Each value is -1, 0 or 1, and all eight are moved up or down by an eighth. */
static inline void put_shifted(float *to, uint32_t point, bool is_down, float scale)
{
    for (int i = 0; i < 8; i++)
        to[i] = scale * ((float)(point >> 2 * i & 3) - (is_down ? 1.125F : 0.875F));
}

void decode_iq1_s(const uint8_t *restrict block, float *restrict to)
{
    for (int64_t i = 0; i < 32; i++) {
        const uint32_t rest = short_at(block + 34 + i / 4 * 2);
        put_shifted(to + 8 * i, grid_iq1[block[2 + i] | (rest >> i % 4 * 3 & 7) << 8], rest >> 15,
                    f16_decode(short_at(block)) * (float)(2 * (rest >> 12 & 7) + 1));
    }
}

/* The block's own scale lies in the spare nibbles of the four words that hold those of its parts.
 */
void decode_iq1_m(const uint8_t *restrict block, float *restrict to)
{
    uint32_t half = 0;
    for (int64_t i = 0; i < 4; i++)
        half |= short_at(block + 48 + 2 * i) >> 12 << 4 * i;
    for (int64_t i = 0; i < 32; i++) {
        const uint32_t rest = nibble(block + 32, i),
                       bits = short_at(block + 48 + i / 8 * 2) >> i % 8 / 2 * 3 & 7;
        put_shifted(to + 8 * i, grid_iq1[block[i] | (rest & 7) << 8], rest >> 3,
                    f16_decode(half) * (float)(2 * bits + 1));
    }
}

/* A byte is a fraction whose first digits in base 3 are the values, `width` apart. */
static inline float *put_digits(float *to, const uint8_t *bytes, int width, int digits, float scale)
{
    for (int power = 1; digits > 0; digits--, power *= 3)
        for (int i = 0; i < width; i++)
            *to++ = scale * (float)(((bytes[i] * power & 255) * 3 >> 8) - 1);
    return to;
}

void decode_tq1_0(const uint8_t *restrict block, float *restrict to)
{
    const float scale = f16_decode(short_at(block + 52));
    to = put_digits(to, block, 32, 5, scale);
    to = put_digits(to, block + 32, 16, 5, scale);
    put_digits(to, block + 48, 4, 4, scale);
}

void decode_tq2_0(const uint8_t *restrict block, float *restrict to)
{
    const float scale = f16_decode(short_at(block + 64));
    for (int64_t run = 0; run < 8; run++)
        for (int64_t i = 0; i < 32; i++)
            to[32 * run + i] = scale * (float)((block[run / 4 * 32 + i] >> run % 4 * 2 & 3) - 1);
}
