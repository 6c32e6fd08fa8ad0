/* Scalars as text. printf takes most of a microsecond for a float, so digits are found in long
 * double arithmetic, and printf decides only what is too close to call. */
#include <float.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "tensor/scalar.h"

enum { FARTHEST_POWER = 344 };

/* `count` digits, of which the first stands for that power of ten. */
struct decimal {
    uint64_t digits;
    int count, exponent;
};

static long double powers[2 * FARTHEST_POWER + 1];

/* strtold rounds each just once. */
static void find_powers(void)
{
    for (int i = 0; i < COUNT_OF(powers); i++) {
        char text[16];
        snprintf(text, sizeof text, "1e%d", i - FARTHEST_POWER);
        powers[i] = strtold(text, NULL);
    }
}

static long double power_of_ten(int exponent)
{
    return powers[exponent + FARTHEST_POWER];
}

/* The whole part of log10(2^exponent), for any exponent of a double. */
static int decimal_exponent(int exponent)
{
    return exponent * 78913 >> 18;
}

/* Rounds to the decimal's count of digits, and says whether that reads back as the same value. */
static bool round_by_printf(tnsr_dtype dtype, double size, struct decimal *d)
{
    char text[SCALAR_TEXT], *at = text;
    text_from_double(text, sizeof text, 'e', d->count - 1, size);
    for (d->digits = 0; *at != 'e'; at++)
        d->digits = *at == '.' ? d->digits : d->digits * 10 + (uint64_t)(*at - '0');
    d->exponent = (int)strtol(at + 1, NULL, 10);
    return d->count == DBL_DECIMAL_DIG || scalar_round(dtype, text_to_double(text, NULL)) == size;
}

/* The same, given how far below and above it the values lie that round to it. */
static bool round_quickly(tnsr_dtype dtype, double size, const long double reach[2],
                          struct decimal *d)
{
    const long double scale = power_of_ten(d->count - 1 - d->exponent), scaled = size * scale,
                      nearest = rintl(scaled), off = fabsl(nearest - scaled),
                      allowed = reach[nearest > scaled] * scale;
    /* A narrow float is read back by way of a double. */
    const long double doubt = scaled * (dtype == TNSR_F64 ? 0x1p-62L : 0x1p-50L);
    if (off > reach[1] * scale + doubt || (off > allowed + doubt && off < 0.5L - doubt))
        return false;
    if (off > allowed - doubt || off > 0.5L - doubt)
        return round_by_printf(dtype, size, d);
    const bool carries = nearest == power_of_ten(d->count);
    d->digits = (uint64_t)(int64_t)nearest;
    d->count += carries;
    d->exponent += carries;
    return true;
}

static struct decimal shortest(tnsr_dtype dtype, double size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (size == 0)
        return (struct decimal){.count = 1};
    pthread_once(&once, find_powers);
    /* The coarsest formats would print 448 as 450, so they get the digits of an f32. */
    dtype = dtype == TNSR_F16 || dtype == TNSR_F64 ? dtype : TNSR_F32;
    int precision;
    if (dtype == TNSR_F64)
        precision = DBL_MANT_DIG;
    else if (dtype == TNSR_F32)
        precision = FLT_MANT_DIG;
    else
        precision = 11;
    int lowest;
    if (dtype == TNSR_F64)
        lowest = DBL_MIN_EXP;
    else if (dtype == TNSR_F32)
        lowest = FLT_MIN_EXP;
    else
        lowest = -13;
    int binary;
    const bool is_first_of_binade = frexp(size, &binary) == 0.5 && binary > lowest;
    const int step = (int)max64(binary, lowest) - precision, below = decimal_exponent(binary - 1),
              exponent = below + (size >= power_of_ten(below + 1));
    const long double half_step = 0.5L * ldexp(1, step),
                      reach[] = {is_first_of_binade ? half_step / 2 : half_step, half_step};
    /* It starts with the most digits whose last is coarser than the step. Up to that count, a
     * shorter form shows as trailing zeros; one more is nearly always enough. */
    for (int count = (int)max64(exponent - decimal_exponent(step), 1);; count++) {
        struct decimal d = {.count = count, .exponent = exponent};
        if (!round_quickly(dtype, size, reach, &d))
            continue;
        for (; d.count > 1 && d.digits % 10 == 0; d.count--)
            d.digits /= 10;
        return d;
    }
}

/* With leading zeros up to that count. These return the end of the text, which they leave open. */
static char *put_digits(char *text, uint64_t digits, int count)
{
    char room[24], *first = room + sizeof room;
    for (; digits > 0 || count > 0; digits /= 10, count--)
        *--first = (char)('0' + digits % 10);
    return mempcpy(text, first, (size_t)(room + sizeof room - first));
}

static char *put_scientific(char *text, struct decimal d)
{
    put_digits(text + 1, d.digits, d.count);
    text[0] = text[1];
    text[1] = '.';
    text = stpcpy(text + d.count + (d.count > 1), d.exponent < 0 ? "e-" : "e+");
    return put_digits(text, (uint64_t)abs(d.exponent), 2);
}

static char *put_positional(char *text, struct decimal d)
{
    for (; d.count < d.exponent + 2; d.count++)
        d.digits *= 10;
    const int whole = (int)max64(d.exponent, 0) + 1;
    char *end = put_digits(text + 1, d.digits, whole + d.count - d.exponent - 1);
    for (int i = 0; i < whole; i++)
        text[i] = text[i + 1];
    text[whole] = '.';
    return end;
}

int scalar_shortest(char scientific[SCALAR_TEXT], tnsr_dtype dtype, double value)
{
    const struct decimal d = shortest(dtype, fabs(value));
    *scientific = '-';
    *put_scientific(scientific + (signbit(value) != 0), d) = '\0';
    return d.count;
}

char *scalar_format(char text[SCALAR_TEXT], tnsr_dtype dtype, long double value)
{
    char *after_sign =
        text + (signbit(value) && !isnan(value) && (value < 0 || dtype_is_float(dtype)));
    *text = '-';
    if (!isfinite(value)) {
        memcpy(after_sign, isnan(value) ? "nan" : "inf", sizeof "nan");
    } else if (!dtype_is_float(dtype)) {
        *put_digits(after_sign, (uint64_t)fabsl(value), 1) = '\0';
    } else {
        const struct decimal d = shortest(dtype, fabs((double)value));
        *(d.exponent < -4 || d.exponent >= 16 ? put_scientific : put_positional)(after_sign, d) =
            '\0';
    }
    return text;
}
