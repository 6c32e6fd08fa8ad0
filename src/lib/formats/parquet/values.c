/* From a page's physical values to those of a tensor. */
#include <math.h>

#include "base/sizes.h"
#include "expr/axes/calendar.h"
#include "formats/parquet/parquet.h"
#include "store/converted.h"

enum { LARGEST_SCALE = 80, JULIAN_DAY_OF_1970 = 2440588, BATCH = 1024 };

bool column_dtype(const struct column_type *type, tnsr_dtype *dtype)
{
    static const tnsr_dtype plain[] = {TNSR_BOOL, TNSR_I32, TNSR_I64, TNSR_I64, TNSR_F32, TNSR_F64};
    const bool is_integer = type->physical == TYPE_INT32 || type->physical == TYPE_INT64,
               is_fixed = type->physical == TYPE_FIXED_BYTES;
    if (type->logical == LOGICAL_DECIMAL) {
        /* Whole ones are mostly identifiers, which f64 would round. */
        *dtype = type->scale ? TNSR_F64 : TNSR_I64;
        return type->scale >= 0 && type->scale <= LARGEST_SCALE &&
               (is_integer || type->physical == TYPE_BYTE_ARRAY ||
                (is_fixed && type->length > 0 && type->length <= DECIMAL_BYTES));
    }
    *dtype = TNSR_F16;
    if (type->physical >= TYPE_BYTE_ARRAY)
        return is_fixed && type->logical == LOGICAL_FLOAT16 && type->length == 2;
    *dtype = column_datetime64(type) ? TNSR_I64 : plain[type->physical];
    if (!is_integer || type->logical != LOGICAL_INTEGER)
        return true;
    return type->bits >= 8 && type->bits <= dtype_bits(*dtype) &&
           dtype_of_kind(type->is_unsigned ? TNSR_KIND_UINT : TNSR_KIND_INT, type->bits, dtype);
}

const char *column_datetime64(const struct column_type *type)
{
    static const char *const codes[] = {NULL, "M8[ms]", "M8[us]", "M8[ns]"};
    if (type->physical == TYPE_INT96)
        return codes[UNIT_NANOSECONDS];
    if (type->physical == TYPE_INT32 && type->logical == LOGICAL_DATE)
        return "M8[D]";
    return type->physical == TYPE_INT64 && type->logical == LOGICAL_TIMESTAMP && type->unit > 0 &&
                   type->unit < COUNT_OF(codes)
               ? codes[type->unit]
               : NULL;
}

static int64_t read_integer(const uint8_t *from, int size)
{
    int64_t wide;
    int32_t narrow;
    memcpy(size == 4 ? (void *)&narrow : (void *)&wide, from, size == 4 ? 4 : 8);
    return size == 4 ? narrow : wide;
}

static long double read_unscaled(const struct column_type *type, const uint8_t *from, int size)
{
    if (type->physical < TYPE_BYTE_ARRAY)
        return read_integer(from, size);
    long double value = (int8_t)*from;
    for (int i = 1; i < size; i++)
        value = value * 256 + from[i];
    return value;
}

static const char *convert_decimals(const struct column_type *type, const uint8_t *from, void *to,
                                    int64_t count)
{
    const int size = physical_bytes(type);
    long double power = 1;
    for (int i = 0; i < type->scale; i++)
        power *= 10;
    for (int64_t i = 0; i < count; i++) {
        const long double value = read_unscaled(type, from + i * size, size);
        /* Where both are exact as doubles, one division rounds once. */
        if (type->scale && fabsl(value) <= 0x1p53L && type->scale <= 22)
            ((double *)to)[i] = (double)value / (double)power;
        else if (type->scale)
            ((double *)to)[i] = (double)(value / power);
        else if (value >= INT64_MIN && value <= INT64_MAX)
            ((int64_t *)to)[i] = (int64_t)value;
        else
            return "a whole decimal does not fit i64";
    }
    return NULL;
}

/* Nanoseconds of the day, and then the Julian day. */
static const char *convert_old_times(const uint8_t *from, int64_t *to, int64_t count)
{
    for (int64_t i = 0; i < count; i++, from += 12) {
        const __int128 time = (__int128)(read_integer(from + 8, 4) - JULIAN_DAY_OF_1970) * DAY +
                              read_integer(from, 8);
        if (time <= INT64_MIN || time > INT64_MAX)
            return "a timestamp lies outside the years 1678 to 2262, which nanoseconds can count";
        to[i] = (int64_t)time;
    }
    return NULL;
}

/* Returns why it fails, or NULL. */
static const char *convert(const struct column_type *type, tnsr_dtype dtype, const uint8_t *from,
                           uint8_t *to, int64_t count)
{
    const int size = physical_bytes(type), to_size = dtype_size(dtype);
    if (type->logical == LOGICAL_DECIMAL)
        return convert_decimals(type, from, to, count);
    if (type->physical == TYPE_INT96)
        return convert_old_times(from, (int64_t *)to, count);
    for (int64_t i = 0; i < count; i++) {
        const int64_t value = read_integer(from + i * size, size);
        copy_bytes(to + i * to_size, &value, to_size);
    }
    return NULL;
}

tnsr_status page_decode(struct page *page, const struct bytes *bytes, const struct column *column,
                        int encoding, struct slice dictionary, const uint8_t **values,
                        tnsr_error *error)
{
    const struct column_type *type = &column->type;
    const int64_t count = page->present;
    bool has_room = true, is_sound;
    tnsr_dtype dtype;
    column_dtype(type, &dtype);
    const int size = dtype_size(dtype);
    const bool is_indexed = encoding == ENCODING_DICTIONARY || encoding == ENCODING_OLD_DICTIONARY;
    if (encoding > ENCODING_SPLIT)
        return page_fail(bytes, column, "a page has an encoding that tnsr does not read", error);
    if (is_indexed) {
        TRY_ALLOC(buffer_reserve(&page->values, count * size), error);
        *values = page->values.bytes;
        is_sound =
            decode_indices(page->encoded, dictionary.at, (dictionary.end - dictionary.at) / size,
                           size, page->values.bytes, count);
    } else {
        is_sound =
            decode_values(page->encoded, encoding, type, count, &page->physical, values, &has_room);
    }
    TRY_ALLOC(has_room, error);
    if (!is_sound)
        return page_fail(bytes, column, "damaged: a page's values cannot be read", error);
    if (is_indexed || (physical_bytes(type) == size && type->logical != LOGICAL_DECIMAL))
        return TNSR_OK;
    TRY_ALLOC(buffer_reserve(&page->values, count * size), error);
    const char *why = convert(type, dtype, *values, page->values.bytes, count);
    *values = page->values.bytes;
    return why ? page_fail(bytes, column, why, error) : TNSR_OK;
}

/* The values are in their places at the start, and move back to those of their slots. */
static inline __attribute__((always_inline)) void spread(uint8_t *values, const struct page *page,
                                                         int64_t slots, int level, int64_t size,
                                                         const void *missing)
{
    for (int64_t to = slots - 1, from = page->present - 1; to > from; to--)
        memcpy(values + to * size,
               page->definitions.bytes[to] == level ? values + from-- * size : missing,
               (size_t)size);
}

tnsr_status page_add_nulls(struct page *page, const struct bytes *bytes,
                           const struct tensor_entry *entry, int64_t slots, const uint8_t **values,
                           tnsr_error *error)
{
    const struct column_layout *layout = entry->format_data;
    const int size = dtype_size(entry->dtype), level = layout->column->max_definition;
    const bool is_date = entry->decoding.is_datetime64;
    if (page->present == slots && layout->value_dtype == entry->dtype)
        return TNSR_OK;
    if (!is_date && !dtype_is_float(entry->dtype))
        return page_fail(bytes, layout->column,
                         "damaged: it has nulls, but states that it has none", error);
    struct buffer *to = *values == page->values.bytes ? &page->physical : &page->values;
    TRY_ALLOC(buffer_reserve(to, slots * size), error);
    for (int64_t done = 0; done < page->present; done += BATCH) {
        const int64_t count = min64(BATCH, page->present - done),
                      own = dtype_size(layout->value_dtype);
        uint64_t aligned[BATCH];
        copy_bytes(aligned, *values + done * own, count * own);
        if (!numbers_convert(entry->dtype, to->bytes + done * size, 1, layout->value_dtype, aligned,
                             count))
            return with_hint(page_fail(bytes, layout->column,
                                       "its nulls make it f64, which would round an integer",
                                       error),
                             error, "fill or drop the nulls where the file is written");
    }
    *values = to->bytes;
    if (size == 2)
        spread(to->bytes, page, slots, level, 2, &(uint16_t){0x7e00});
    else if (size == 4)
        spread(to->bytes, page, slots, level, 4, &(float){NAN});
    else
        spread(to->bytes, page, slots, level, 8,
               is_date ? (void *)&(int64_t){NOT_A_TIME} : (void *)&(double){NAN});
    return TNSR_OK;
}
