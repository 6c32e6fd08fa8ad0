/* The filters of numcodecs that store numbers in another form. They are only read. */
#include <math.h>

#include "base/sizes.h"
#include "codec/codec.h"
#include "tensor/scalar.h"

static double setting(const struct filter *filter, int place)
{
    double value;
    memcpy(&value, filter->values + place, sizeof value);
    return value;
}

/* Integers wrap round, and floats are rounded at each step, as NumPy's cumsum does. */
static void add_up(tnsr_dtype dtype, char *to, tnsr_dtype stored, const char *from, int64_t count)
{
    const int64_t size = dtype_size(dtype), stored_size = dtype_size(stored);
    const int unused = dtype_table[stored].kind == TNSR_KIND_INT ? 64 - dtype_bits(stored) : 0;
    uint64_t sum = 0;
    for (int64_t i = 0; dtype_is_integer(dtype) && i < count; i++) {
        uint64_t bits = 0;
        copy_bytes(&bits, from + i * stored_size, stored_size);
        sum += (uint64_t)((int64_t)(bits << unused) >> unused);
        copy_bytes(to + i * size, &sum, size);
    }
    for (int64_t i = 0; dtype_is_float(dtype) && i < count; i++)
        scalar_set(dtype, to, i,
                   (double)scalar_get(stored, from, i) +
                       (i ? (double)scalar_get(dtype, to, i - 1) : 0));
}

/* NumPy divides integers in f64, and floats in their own dtype. */
static bool unscale(const struct filter *filter, tnsr_dtype dtype, char *to, tnsr_dtype stored,
                    const char *from, int64_t count)
{
    const tnsr_dtype in = dtype_is_float(stored) ? stored : TNSR_F64;
    const double scale = (double)scalar_round(in, setting(filter, NUMERIC_AT_SCALE)),
                 offset = (double)scalar_round(in, setting(filter, NUMERIC_AT_OFFSET));
    for (int64_t i = 0; i < count; i++) {
        double value = (double)scalar_get(stored, from, i) / scale;
        value = in == TNSR_F64 ? value + offset
                               : (double)scalar_round(in, (double)scalar_round(in, value) + offset);
        if (dtype_is_integer(dtype) &&
            !(value > dtype_table[dtype].min - 1 && value < dtype_table[dtype].max + 1))
            return false;
        scalar_set(dtype, to, i, dtype_is_integer(dtype) ? trunc(value) : value);
    }
    return true;
}

int64_t numeric_decode(struct coder *c, const struct filter *filter, int element_bytes)
{
    (void)element_bytes;
    const tnsr_dtype dtype = (tnsr_dtype)filter->values[NUMERIC_AT_DTYPE],
                     stored = (tnsr_dtype)filter->values[NUMERIC_AT_STORED];
    const int64_t count = c->size / dtype_size(stored), size = count * dtype_size(dtype);
    if (c->size % dtype_size(stored) || size > c->capacity)
        return -1;
    if (filter->id == FILTER_DELTA)
        add_up(dtype, c->spare, stored, c->data, count);
    else if (filter->id == FILTER_FIXED_SCALE)
        return unscale(filter, dtype, c->spare, stored, c->data, count) ? size : -1;
    else if (dtype == stored)
        copy_bytes(c->spare, c->data, size);
    else
        for (int64_t i = 0; i < count; i++)
            scalar_set(dtype, c->spare, i, scalar_get(stored, c->data, i));
    return size;
}
