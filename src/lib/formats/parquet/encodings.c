/* Parquet's encodings of levels and values. Every slice lies in a buffer, so a few bytes past its
 * end may be read, though they are never used. */
#include "base/sizes.h"
#include "formats/parquet/parquet.h"

static bool read_varint(struct slice *from, uint64_t *value)
{
    *value = 0;
    for (int shift = 0; shift < 64 && from->at < from->end; shift += 7) {
        *value |= (uint64_t)(*from->at & 0x7f) << shift;
        if (*from->at++ < 0x80)
            return true;
    }
    return false;
}

static uint64_t unzigzag(uint64_t value)
{
    return value >> 1 ^ -(value & 1);
}

/* Values are packed from the lowest bit up. */
static inline uint64_t unpack(const uint8_t *bytes, int64_t index, int bits)
{
    const int64_t bit = index * bits;
    uint64_t word;
    memcpy(&word, bytes + bit / 8, sizeof word);
    word >>= bit % 8;
    if (bit % 8 && bit % 8 + bits > 64)
        word |= (uint64_t)bytes[bit / 8 + 8] << (64 - bit % 8);
    return bits >= 64 ? word : word & ((UINT64_C(1) << bits) - 1);
}

/* The RLE encoding is runs of one value, and runs of packed ones. */
struct run {
    int64_t count;
    const uint8_t *packed; /* NULL for one value */
    uint32_t value;
};

static inline bool next_run(struct slice *from, int bits, int64_t left, struct run *run)
{
    uint64_t header;
    if (!read_varint(from, &header) || header >> 1 > UINT32_MAX)
        return false;
    const int64_t count = (int64_t)(header >> 1), room = from->end - from->at,
                  size = header & 1 ? count * bits : (bits + 7) / 8;
    *run = (struct run){min64(header & 1 ? 8 * count : count, left), header & 1 ? from->at : NULL};
    /* The last group need not be whole. */
    if (header & 1 ? ceil_div(run->count * bits, 8) > room : size > room)
        return false;
    if (!(header & 1))
        run->value = (uint32_t)unpack(from->at, 0, 8 * (int)size);
    from->at += min64(size, room);
    return true;
}

static int bits_for(int most)
{
    return 32 - __builtin_clz((unsigned)most);
}

bool decode_levels(struct slice from, int most, uint8_t *levels, int64_t count)
{
    const int bits = bits_for(most);
    for (struct run run; count > 0; count -= run.count, levels += run.count) {
        if (!next_run(&from, bits, count, &run))
            return false;
        if (!run.packed)
            memset(levels, (int)run.value, (size_t)run.count);
        for (int64_t i = 0; run.packed && i < run.count; i += 8) {
            const uint64_t group = unpack(run.packed, i / 8, 8 * bits);
            for (int k = 0; k < 8; k++) {
                levels[i + k] = (uint8_t)(group >> k * bits & ((1U << bits) - 1));
                run.value |= i + k < run.count && levels[i + k] > most ? UINT8_MAX : 0;
            }
        }
        if (run.value > (uint32_t)most)
            return false;
    }
    return true;
}

/* These are packed from the highest bit down. */
bool decode_old_levels(struct slice *from, int most, uint8_t *levels, int64_t count)
{
    const int bits = bits_for(most);
    if (ceil_div(count * bits, 8) > from->end - from->at)
        return false;
    for (int64_t i = 0, bit = 0; i < count; i++, bit += bits) {
        const unsigned pair = (unsigned)from->at[bit / 8] << 8 | from->at[bit / 8 + 1];
        levels[i] = (uint8_t)(pair >> (16 - bit % 8 - bits) & ((1U << bits) - 1));
        if (levels[i] > most)
            return false;
    }
    from->at += ceil_div(count * bits, 8);
    return true;
}

static inline __attribute__((always_inline)) bool look_up(struct run run, int bits,
                                                          const uint8_t *dictionary,
                                                          uint64_t dictionary_count, int64_t size,
                                                          uint8_t *to)
{
    for (int64_t i = 0; i < run.count; i++) {
        const uint64_t index = run.packed ? unpack(run.packed, i, bits & 63) : run.value;
        if (index >= dictionary_count)
            return false;
        memcpy(to + i * size, dictionary + index * (uint64_t)size, (size_t)size);
    }
    return true;
}

bool decode_indices(struct slice from, const uint8_t *dictionary, int64_t dictionary_count,
                    int size, uint8_t *to, int64_t count)
{
    const int bits = from.at < from.end ? *from.at++ : 0;
    const uint64_t most = (uint64_t)dictionary_count;
    bool is_sound = bits <= 32;
    for (struct run run = {0}; is_sound && count > 0; count -= run.count, to += run.count * size) {
        if (!next_run(&from, bits, count, &run))
            return false;
        switch (size) {
        case 1: is_sound = look_up(run, bits, dictionary, most, 1, to); break;
        case 2: is_sound = look_up(run, bits, dictionary, most, 2, to); break;
        case 4: is_sound = look_up(run, bits, dictionary, most, 4, to); break;
        default: is_sound = look_up(run, bits, dictionary, most, 8, to);
        }
    }
    return is_sound;
}

struct deltas {
    uint8_t *to;
    int size; /* of each value, which wraps round */
    int64_t done, count;
    uint64_t value;
};

static void put_value(struct deltas *d)
{
    if (d->size == 4)
        memcpy(d->to + 4 * d->done++, &d->value, 4);
    else
        memcpy(d->to + 8 * d->done++, &d->value, 8);
}

/* A block has a least difference, and parts that each pack what is added to that. */
static bool decode_block(struct slice *from, int64_t parts, int64_t per_part, struct deltas *d)
{
    uint64_t least;
    if (!read_varint(from, &least) || parts > from->end - from->at)
        return false;
    const uint8_t *widths = from->at;
    from->at += parts;
    for (int64_t part = 0; part < parts && d->done < d->count; part++) {
        const int bits = widths[part];
        const int64_t count = min64(per_part, d->count - d->done), room = from->end - from->at;
        if (bits > 64 || ceil_div(count * bits, 8) > room)
            return false;
        for (int64_t i = 0; i < count; i++) {
            d->value += unzigzag(least) + unpack(from->at, i, bits);
            put_value(d);
        }
        from->at += min64(per_part * bits / 8, room);
    }
    return true;
}

static bool decode_deltas(struct slice *from, int size, uint8_t *to, int64_t count)
{
    uint64_t block, parts, stated, first;
    if (!read_varint(from, &block) || !read_varint(from, &parts) || !read_varint(from, &stated) ||
        !read_varint(from, &first) || stated != (uint64_t)count || block > INT32_MAX ||
        parts == 0 || block / parts == 0 || block / parts % 8)
        return false;
    struct deltas d = {.size = size, .count = count, .value = unzigzag(first)};
    d.to = to;
    put_value(&d);
    while (d.done < count)
        if (!decode_block(from, (int64_t)parts, (int64_t)(block / parts), &d))
            return false;
    return true;
}

int physical_bytes(const struct column_type *type)
{
    static const int sizes[] = {1, 4, 8, 12, 4, 8, DECIMAL_BYTES};
    return type->physical == TYPE_FIXED_BYTES ? (int)type->length : sizes[type->physical];
}

/* The only bytes of varying length that are numbers are decimals, which are big-endian and signed.
 */
static void widen(uint8_t *to, int size, const uint8_t *from, int64_t length)
{
    memset(to, length > 0 && *from >= 0x80 ? 0xff : 0, (size_t)(size - length));
    copy_bytes(to + size - length, from, length);
}

static bool decode_plain_bytes(struct slice from, uint8_t *to, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        const int64_t length = (int64_t)unpack(from.at, 0, 32);
        if (length > DECIMAL_BYTES || 4 + length > from.end - from.at)
            return false;
        widen(to + i * DECIMAL_BYTES, DECIMAL_BYTES, from.at + 4, length);
        from.at += 4 + length;
    }
    return true;
}

/* Each value may begin with some bytes of the one before. `lengths` has room for two lists. */
static bool decode_delta_bytes(struct slice from, bool has_prefixes, int size, uint32_t *lengths,
                               uint8_t *to, int64_t count)
{
    uint32_t *prefixes = lengths + count;
    uint8_t value[DECIMAL_BYTES] = {0};
    if ((has_prefixes && !decode_deltas(&from, 4, (uint8_t *)prefixes, count)) ||
        !decode_deltas(&from, 4, (uint8_t *)lengths, count))
        return false;
    for (int64_t i = 0; i < count; i++) {
        const int64_t prefix = has_prefixes ? prefixes[i] : 0;
        if (prefix + lengths[i] > size || lengths[i] > from.end - from.at)
            return false;
        copy_bytes(value + prefix, from.at, lengths[i]);
        from.at += lengths[i];
        widen(to + i * size, size, value, prefix + lengths[i]);
    }
    return true;
}

static bool decode_truths(struct slice from, int encoding, uint8_t *to, int64_t count)
{
    if (encoding == ENCODING_RLE)
        return from.end - from.at >= 4 &&
               decode_levels((struct slice){from.at + 4, from.end}, 1, to, count);
    if (encoding != ENCODING_PLAIN || ceil_div(count, 8) > from.end - from.at)
        return false;
    for (int64_t i = 0; i < count; i++)
        to[i] = from.at[i / 8] >> i % 8 & 1;
    return true;
}

bool decode_values(struct slice from, int encoding, const struct column_type *type, int64_t count,
                   struct buffer *buffer, const uint8_t **values, bool *has_room)
{
    const int size = physical_bytes(type);
    const int64_t bytes = count * size, stored = from.end - from.at;
    const bool varies = type->physical == TYPE_BYTE_ARRAY,
               is_bytes = type->physical >= TYPE_BYTE_ARRAY;
    *values = from.at;
    if (count == 0 || (encoding == ENCODING_PLAIN && !varies && type->physical != TYPE_BOOLEAN))
        return bytes <= stored;
    if ((encoding == ENCODING_SPLIT && bytes != stored) ||
        (encoding == ENCODING_PLAIN && count / 8 > stored))
        return false;
    *has_room = buffer_reserve(buffer, round_up(bytes, 8) + (is_bytes ? 8 * count : 0));
    uint8_t *to = buffer->bytes;
    *values = to;
    if (!*has_room)
        return false;
    if (type->physical == TYPE_BOOLEAN)
        return decode_truths(from, encoding, to, count);
    switch (encoding) {
    case ENCODING_PLAIN: return decode_plain_bytes(from, to, count);
    case ENCODING_SPLIT:
        shuffle_bytes((char *)to, (const char *)from.at, count, size, false);
        return !varies;
    case ENCODING_DELTA:
        return (type->physical == TYPE_INT32 || type->physical == TYPE_INT64) &&
               decode_deltas(&from, size, to, count);
    case ENCODING_DELTA_LENGTHS:
    case ENCODING_DELTA_PREFIXES:
        return is_bytes && decode_delta_bytes(from, encoding == ENCODING_DELTA_PREFIXES, size,
                                              (uint32_t *)(to + round_up(bytes, 8)), to, count);
    default: return false;
    }
}
