/* Codes of the floats under 32 bits, to and from f32. They round and overflow as ml_dtypes does,
 * and are inline and free of branches so that loops over them vectorise. */
#ifndef TNSR_TENSOR_MINIFLOAT_H
#define TNSR_TENSOR_MINIFLOAT_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#define F32_SIGN 0x80000000U
#define F32_INFINITY 0x7f800000U
#define F32_NAN 0x7fc00000U

static inline uint32_t f32_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float f32_of_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The code of a magnitude, rounded to nearest even, with no upper limit on the exponent. */
static inline uint32_t magnitude_code(uint32_t magnitude, uint32_t mantissa_bits, uint32_t bias)
{
    const uint32_t dropped = 23 - mantissa_bits;
    /* Adding this number leaves a subnormal's code in the low bits of the sum. */
    const uint32_t aligner = (128 - bias + dropped) << 23;
    const uint32_t subnormal = f32_bits(f32_of_bits(magnitude) + f32_of_bits(aligner)) - aligner;
    const uint32_t half = (1U << (dropped - 1)) - 1 + (magnitude >> dropped & 1);
    const uint32_t normal = (magnitude - ((127 - bias) << 23) + half) >> dropped;
    return magnitude < (128 - bias) << 23 ? subnormal : normal;
}

static inline uint32_t magnitude_bits(uint32_t code, uint32_t mantissa_bits, uint32_t bias)
{
    const float subnormal = (float)(int32_t)code * f32_of_bits((128 - bias - mantissa_bits) << 23);
    const uint32_t normal = (code << (23 - mantissa_bits)) + ((127 - bias) << 23);
    return code >> mantissa_bits ? normal : f32_bits(subnormal);
}

static inline uint32_t minifloat_encode(float value, uint32_t bits, uint32_t mantissa_bits,
                                        uint32_t bias, uint32_t overflow, uint32_t nan)
{
    const uint32_t magnitude = f32_bits(value) & ~F32_SIGN;
    const uint32_t code = magnitude_code(magnitude, mantissa_bits, bias);
    const uint32_t sign = f32_bits(value) >> 31 << (bits - 1);
    const uint32_t bounded = code < overflow ? code : overflow;
    return sign ^ (magnitude > F32_INFINITY ? nan : bounded);
}

static inline uint32_t f16_encode(float value)
{
    return minifloat_encode(value, 16, 10, 15, 0x7c00, 0x7e00 | (f32_bits(value) >> 13 & 0x3ff));
}

static inline float f16_decode(uint32_t code)
{
    const uint32_t magnitude = code & 0x7fff;
    const uint32_t special = (magnitude > 0x7c00 ? F32_NAN : F32_INFINITY) | magnitude << 13;
    return f32_of_bits((code & 0x8000) << 16 |
                       (magnitude >= 0x7c00 ? special : magnitude_bits(magnitude, 10, 15)));
}

static inline uint32_t bf16_encode(float value)
{
    const uint32_t bits = f32_bits(value);
    return (bits & ~F32_SIGN) > F32_INFINITY ? (bits >> 16 & 0x8000) | 0x7fc0
                                             : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static inline float bf16_decode(uint32_t code)
{
    return f32_of_bits(code << 16);
}

static inline uint32_t f8e4m3_encode(float value)
{
    return minifloat_encode(value, 8, 3, 7, 0x7f, 0x7f);
}

static inline float f8e4m3_decode(uint32_t code)
{
    const uint32_t magnitude = code & 0x7f;
    return f32_of_bits((code & 0x80) << 24 |
                       (magnitude == 0x7f ? F32_NAN : magnitude_bits(magnitude, 3, 7)));
}

static inline uint32_t f8e5m2_encode(float value)
{
    return minifloat_encode(value, 8, 2, 15, 0x7c, 0x7e);
}

static inline float f8e5m2_decode(uint32_t code)
{
    return f16_decode(code << 8);
}

static inline uint32_t f8e8m0_encode(float value)
{
    const uint32_t bits = f32_bits(value), half = 1U << 22;
    if (bits == 0 || bits >= F32_INFINITY)
        return 0xff;
    return bits <= half ? 0 : (bits + half) >> 23;
}

static inline float f8e8m0_decode(uint32_t code)
{
    const uint32_t power = code == 0 ? 1U << 22 : code << 23;
    return f32_of_bits(code == 0xff ? F32_NAN : power);
}

static inline uint32_t f4e2m1_encode(float value)
{
    return minifloat_encode(value, 4, 1, 1, 7, 8);
}

static inline float f4e2m1_decode(uint32_t code)
{
    return f32_of_bits((code & 8) << 28 | magnitude_bits(code & 7, 1, 1));
}

static inline uint32_t nf4_encode(float value)
{
    static const float thresholds[15] = {-0.84809643F, -0.6106329F,  -0.45999527F,  -0.33967942F,
                                         -0.2346074F,  -0.13791174F, -0.045525018F, 0.03979015F,
                                         0.120255254F, 0.20352125F,  0.29201376F,   0.38931254F,
                                         0.5016634F,   0.6427869F,   0.8614784F};
    uint32_t code = 0;
    for (int i = 0; i < 15; i++)
        code += value > thresholds[i];
    return code;
}

static inline float nf4_decode(uint32_t code)
{
    static const uint32_t values[16] = {0xbf800000, 0xbf3239b1, 0xbf066b30, 0xbeca32a0,
                                        0xbe91a24d, 0xbe3d353f, 0xbdba7871, 0,
                                        0x3da2faff, 0x3e24cae3, 0x3e7c04dd, 0x3ead033a,
                                        0x3ee1a4b8, 0x3f1007ab, 0x3f3913b3, 0x3f800000};
    return f32_of_bits(values[code & 15]);
}

/* X(dtype, prefix of its functions, type of its code) */
#define MINIFLOATS(X)               \
    X(TNSR_F16, f16, uint16_t)      \
    X(TNSR_BF16, bf16, uint16_t)    \
    X(TNSR_F8E4M3, f8e4m3, uint8_t) \
    X(TNSR_F8E5M2, f8e5m2, uint8_t) \
    X(TNSR_F8E8M0, f8e8m0, uint8_t) \
    X(TNSR_F4E2M1, f4e2m1, uint8_t) \
    X(TNSR_NF4, nf4, uint8_t)

/* Rounds to odd: a later rounding to fewer bits is then the only one that counts. */
static inline float f32_round_to_odd(double value)
{
    const float nearest = (float)value;
    const uint32_t toward_zero = f32_bits(nearest) - (fabs((double)nearest) > fabs(value));
    return f32_of_bits(toward_zero | ((double)nearest != value));
}

#endif
