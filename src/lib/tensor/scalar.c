/* Reads, writes, rounds and prints one value of any dtype. */
#include "tensor/scalar.h"

#include <float.h>

#include "base/sizes.h"
#include "tensor/minifloat.h"

_Static_assert(LDBL_MANT_DIG >= 64, "a long double must hold every 64-bit integer");

union element {
    uint64_t bits;
    float f32;
    double f64;
};

long double scalar_get(tnsr_dtype dtype, const void *data, int64_t index)
{
    union element element = {0};
    copy_bytes(&element, (const char *)data + index * dtype_size(dtype), dtype_size(dtype));
    switch (dtype) {
#define DECODE(id, name, type) \
    case id: return name##_decode((type)element.bits);
        MINIFLOATS(DECODE)
    case TNSR_F32: return element.f32;
    case TNSR_F64: return element.f64;
    case TNSR_BOOL: return element.bits != 0;
    default: break;
    }
    const int unused = 64 - dtype_bits(dtype);
    if (dtype_table[dtype].kind == TNSR_KIND_INT)
        return (int64_t)(element.bits << unused) >> unused;
    return element.bits << unused >> unused;
}

void scalar_set(tnsr_dtype dtype, void *data, int64_t index, long double value)
{
    union element element = {0};
    switch (dtype) {
#define ENCODE(id, name, type) \
    case id: element.bits = name##_encode(f32_round_to_odd((double)value)); break;
        MINIFLOATS(ENCODE)
    case TNSR_F32: element.f32 = (float)value; break;
    case TNSR_F64: element.f64 = (double)value; break;
    default:
        element.bits = value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
        element.bits &= UINT64_MAX >> (64 - dtype_bits(dtype));
    }
    copy_bytes((char *)data + index * dtype_size(dtype), &element, dtype_size(dtype));
}

long double scalar_round(tnsr_dtype dtype, long double value)
{
    union element element;
    scalar_set(dtype, &element, 0, value);
    return scalar_get(dtype, &element, 0);
}

long double scalar_below(tnsr_dtype dtype, long double value)
{
    const long double nearest = scalar_round(dtype, value);
    if (nearest < value)
        return nearest;
    if (dtype == TNSR_F64)
        return nextafter((double)nearest, -INFINITY);
    if (dtype == TNSR_F32)
        return nextafterf((float)nearest, -INFINITY);
    long double best = dtype_table[dtype].min;
    for (uint32_t code = 0; code < 1U << dtype_bits(dtype); code++) {
        const long double candidate = scalar_get(dtype, &code, 0);
        if (candidate < value && candidate > best)
            best = candidate;
    }
    return best;
}
