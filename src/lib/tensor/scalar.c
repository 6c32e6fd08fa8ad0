#include "tensor/scalar.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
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

/* The most digits whose last is coarser than the dtype's step at this value. Up to that count, a
 * shorter form shows as trailing zeros; one more is nearly always enough. */
static int coarse_digits(tnsr_dtype dtype, double value)
{
    const int precision = dtype == TNSR_F64 ? DBL_MANT_DIG : dtype == TNSR_F32 ? FLT_MANT_DIG : 11;
    const int lowest = dtype == TNSR_F64 ? DBL_MIN_EXP : dtype == TNSR_F32 ? FLT_MIN_EXP : -13;
    const double step_exponent = fmax(logb(value) + 1, lowest) - precision;
    /* The margin keeps a value just below a power of ten from counting as that power. */
    return (int)fmax(floor(log10(fabs(value)) - 1e-9) - floor(step_exponent * (M_LN2 / M_LN10)), 1);
}

int scalar_shortest(char scientific[SCALAR_TEXT], tnsr_dtype dtype, double value)
{
    /* The coarsest formats would print 448 as 450, so they get the digits of an f32. */
    if (dtype != TNSR_F16 && dtype != TNSR_F64)
        dtype = TNSR_F32;
    int digits = coarse_digits(dtype, value);
    for (;; digits++) {
        text_from_double(scientific, SCALAR_TEXT, 'e', digits - 1, value);
        if (digits == DBL_DECIMAL_DIG ||
            scalar_round(dtype, text_to_double(scientific, NULL)) == value)
            break;
    }
    char *exponent = strchr(scientific, 'e'), *end = exponent;
    for (; digits > 1 && end[-1] == '0'; digits--)
        end--;
    end -= end[-1] == '.';
    memmove(end, exponent, strlen(exponent) + 1);
    return digits;
}

static void format_float(char *text, tnsr_dtype dtype, double value)
{
    char scientific[SCALAR_TEXT], digits[SCALAR_TEXT] = "";
    const int count = scalar_shortest(scientific, dtype, value);
    const long exponent = strtol(strchr(scientific, 'e') + 1, NULL, 10);
    if (exponent < -4 || exponent >= 16) {
        memcpy(text, scientific, SCALAR_TEXT);
        return;
    }
    if (scientific[0] == '-')
        *text++ = '-';
    for (int from = scientific[0] == '-', to = 0; to < count; from++)
        if (scientific[from] != '.')
            digits[to++] = scientific[from];
    for (int64_t place = max64(exponent, 0); place >= min64(exponent - count + 1, -1); place--) {
        const int64_t at = exponent - place;
        *text++ = (char)(at >= 0 && at < count ? digits[at] : '0');
        if (place == 0)
            *text++ = '.';
    }
    *text = '\0';
}

char *scalar_format(char text[SCALAR_TEXT], tnsr_dtype dtype, long double value)
{
    if (!isfinite(value))
        snprintf(text, SCALAR_TEXT, "%s", isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
    else if (dtype_is_float(dtype))
        format_float(text, dtype, (double)value);
    else if (value < 0)
        snprintf(text, SCALAR_TEXT, "%" PRId64, (int64_t)value);
    else
        snprintf(text, SCALAR_TEXT, "%" PRIu64, (uint64_t)value);
    return text;
}
