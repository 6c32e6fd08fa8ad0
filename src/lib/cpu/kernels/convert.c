/* Between compute types, and between a compute type and the dtypes that decode to it. */
#include "cpu/kernels/isa.h"
#include "tensor/minifloat.h"

#ifdef __F16C__
#include <immintrin.h>
#endif

/* X(dtype, name, C type, compute type's C type, x decoded, x encoded) */
#define SMALL_INTEGERS(X)                                        \
    X(TNSR_BOOL, bool, uint8_t, int32_t, x != 0, x)              \
    X(TNSR_I4, i4, uint8_t, int32_t, ((x & 15) ^ 8) - 8, x & 15) \
    X(TNSR_I8, i8, int8_t, int32_t, x, x)                        \
    X(TNSR_I16, i16, int16_t, int32_t, x, x)                     \
    X(TNSR_U1, u1, uint8_t, int32_t, x & 1, x & 1)               \
    X(TNSR_U2, u2, uint8_t, int32_t, x & 3, x & 3)               \
    X(TNSR_U3, u3, uint8_t, int32_t, x & 7, x & 7)               \
    X(TNSR_U4, u4, uint8_t, int32_t, x & 15, x & 15)             \
    X(TNSR_U6, u6, uint8_t, int32_t, x & 63, x & 63)             \
    X(TNSR_U8, u8, uint8_t, int32_t, x, x)                       \
    X(TNSR_U16, u16, uint16_t, int32_t, x, x)                    \
    X(TNSR_U32, u32, uint32_t, int64_t, x, x)

#define INTEGER_CODEC(dtype, name, stored, wide, decoded, encoded) \
    MAP_EACH(decode_##name, stored, wide, decoded) MAP_EACH(encode_##name, wide, stored, encoded)
#define FLOAT_CODEC(dtype, name, stored)                     \
    MAP_EACH(decode_##name, stored, float, name##_decode(x)) \
    MAP_EACH(encode_##name, float, stored, name##_encode(x))

SMALL_INTEGERS(INTEGER_CODEC)
MINIFLOATS(FLOAT_CODEC)

#ifdef __F16C__
MAP_KERNEL(decode_f16_in_hardware)
{
    const int64_t whole = count / 8 * 8;
    for (int64_t i = 0; i < whole; i += 8)
        _mm256_storeu_ps((float *)out + i, _mm256_cvtph_ps(_mm_loadu_si128(
                                               (const void *)((const uint16_t *)first + i))));
    return decode_f16((float *)out + whole, (const uint16_t *)first + whole, NULL, NULL,
                      count - whole);
}

MAP_KERNEL(encode_f16_in_hardware)
{
    const int64_t whole = count / 8 * 8;
    for (int64_t i = 0; i < whole; i += 8)
        _mm_storeu_si128(
            (void *)((uint16_t *)out + i),
            _mm256_cvtps_ph(_mm256_loadu_ps((const float *)first + i), _MM_FROUND_TO_NEAREST_INT));
    return encode_f16((uint16_t *)out + whole, (const float *)first + whole, NULL, NULL,
                      count - whole);
}
#endif

/* `end` is the first value above the integer's range, which a float can hold exactly. */
#define SATURATING(name, from, to, low, high, end) \
    MAP_EACH(name, from, to,                       \
             x >= (from)(end)  ? (high)            \
             : x > (from)(low) ? (to)x             \
             : isnan(x)        ? 0                 \
                               : (low))

#define CONVERSIONS_FROM_FLOAT(name, type)                                 \
    SATURATING(name##_to_i32, type, int32_t, INT32_MIN, INT32_MAX, 0x1p31) \
    SATURATING(name##_to_i64, type, int64_t, INT64_MIN, INT64_MAX, 0x1p63) \
    SATURATING(name##_to_u64, type, uint64_t, 0, UINT64_MAX, 0x1p64)       \
    MAP_EACH(name##_to_f32, type, float, x)                                \
    MAP_EACH(name##_to_f64, type, double, x)

#define CONVERSIONS_FROM_INTEGER(name, type)   \
    MAP_EACH(name##_to_i32, type, int32_t, x)  \
    MAP_EACH(name##_to_i64, type, int64_t, x)  \
    MAP_EACH(name##_to_u64, type, uint64_t, x) \
    MAP_EACH(name##_to_f32, type, float, x)    \
    MAP_EACH(name##_to_f64, type, double, x)

CONVERSIONS_FROM_INTEGER(i32, int32_t)
CONVERSIONS_FROM_INTEGER(i64, int64_t)
CONVERSIONS_FROM_INTEGER(u64, uint64_t)
CONVERSIONS_FROM_FLOAT(f32, float)
CONVERSIONS_FROM_FLOAT(f64, double)
MAP_EACH(round_to_odd, double, float, f32_round_to_odd(x))
MAP_EACH(round_upward, double, float, (float)x < x ? nextafterf((float)x, INFINITY) : (float)x)

#define CODEC_ROW(dtype, name, ...) [dtype] = {decode_##name, encode_##name},
#define TYPE_ROW(name)           \
    {[TNSR_I32] = name##_to_i32, \
     [TNSR_I64] = name##_to_i64, \
     [TNSR_U64] = name##_to_u64, \
     [TNSR_F32] = name##_to_f32, \
     [TNSR_F64] = name##_to_f64}

map_kernel *FOR_ISA(find_conversion)(enum op op, tnsr_dtype from, tnsr_dtype to)
{
    static map_kernel *const codecs[DTYPE_COUNT][2] = {SMALL_INTEGERS(CODEC_ROW)
                                                           MINIFLOATS(CODEC_ROW)};
    static map_kernel *const between_compute_types[TNSR_F64 + 1][TNSR_F64 + 1] = {
        [TNSR_I32] = TYPE_ROW(i32),
        [TNSR_I64] = TYPE_ROW(i64),
        [TNSR_U64] = TYPE_ROW(u64),
        [TNSR_F32] = TYPE_ROW(f32),
        [TNSR_F64] = TYPE_ROW(f64)};
    if (op != OP_CONVERT)
        return op == OP_CONVERT_UP ? round_upward : round_to_odd;
#ifdef __F16C__
    if (from == TNSR_F16 || to == TNSR_F16)
        return from == TNSR_F16 ? decode_f16_in_hardware : encode_f16_in_hardware;
#endif
    if (codecs[from][0])
        return codecs[from][0];
    if (codecs[to][1])
        return codecs[to][1];
    return between_compute_types[from][to];
}
