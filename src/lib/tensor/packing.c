/* Packs and unpacks elements of less than a byte, and swaps byte orders. */
#include "tensor/packing.h"

#include "base/sizes.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tnsr needs a little-endian machine");

/* Where a code lies in its group, read as one big-endian word. u3 and u6 keep their low bits
 * in the first two bytes and their top bits in the third. */
struct placement {
    int count, bytes, low_bits, top_bits;
    bool first_is_highest;
};

static inline struct placement placement_of(int bits)
{
    if (bits == 3 || bits == 6)
        return (struct placement){24 / bits, 3, bits * 2 / 3, bits / 3, true};
    return (struct placement){8 / bits, 1, bits, 0, bits == 1};
}

static inline int low_shift(struct placement p, int i)
{
    return p.first_is_highest ? 8 * p.bytes - (i + 1) * p.low_bits : i * p.low_bits;
}

static inline int top_shift(struct placement p, int i)
{
    return 8 - (i + 1) * p.top_bits;
}

static inline void unpack(struct placement p, uint8_t *codes, const uint8_t *packed, int64_t groups)
{
    for (; groups > 0; groups--) {
        uint32_t word = 0;
        for (int i = 0; i < p.bytes; i++)
            word = word << 8 | *packed++;
        for (int i = 0; i < p.count; i++)
            *codes++ =
                (uint8_t)((word >> low_shift(p, i) & ((1U << p.low_bits) - 1)) |
                          (word >> top_shift(p, i) & ((1U << p.top_bits) - 1)) << p.low_bits);
    }
}

static inline void pack(struct placement p, uint8_t *packed, const uint8_t *codes, int64_t groups)
{
    for (; groups > 0; groups--) {
        uint32_t word = 0;
        for (int i = 0; i < p.count; i++) {
            const uint32_t code = *codes++;
            word |= (code & ((1U << p.low_bits) - 1)) << low_shift(p, i) |
                    (code >> p.low_bits & ((1U << p.top_bits) - 1)) << top_shift(p, i);
        }
        for (int i = p.bytes - 1; i >= 0; i--)
            *packed++ = (uint8_t)(word >> 8 * i);
    }
}

/* The 4-bit dtypes are the common ones, and a constant width lets their loop vectorise. */
void packing_unpack(tnsr_dtype dtype, uint8_t *codes, const uint8_t *packed, int64_t groups)
{
    if (dtype_bits(dtype) == 4)
        unpack(placement_of(4), codes, packed, groups);
    else
        unpack(placement_of(dtype_bits(dtype)), codes, packed, groups);
}

void packing_pack(tnsr_dtype dtype, uint8_t *packed, const uint8_t *codes, int64_t groups)
{
    if (dtype_bits(dtype) == 4)
        pack(placement_of(4), packed, codes, groups);
    else
        pack(placement_of(dtype_bits(dtype)), packed, codes, groups);
}

const char *packing_name(tnsr_dtype dtype)
{
    if (!dtype_is_packed(dtype))
        return "none";
    const struct placement p = placement_of(dtype_bits(dtype));
    if (p.top_bits)
        return "split-planes";
    return p.first_is_highest ? "msb-first" : "lsb-first";
}

#define SWAP_EACH(type, swap)                                         \
    for (int64_t i = 0; i < count; i++) {                             \
        type word;                                                    \
        memcpy(&word, bytes + i * (int64_t)sizeof word, sizeof word); \
        word = swap(word);                                            \
        memcpy(bytes + i * (int64_t)sizeof word, &word, sizeof word); \
    }

void packing_swap_bytes(tnsr_dtype dtype, void *data, int64_t count)
{
    char *bytes = data;
    const int size = dtype_size(dtype_part(dtype));
    count *= dtype_size(dtype) / size;
    if (size == 2) {
        SWAP_EACH(uint16_t, __builtin_bswap16)
    } else if (size == 4) {
        SWAP_EACH(uint32_t, __builtin_bswap32)
    } else if (size == 8) {
        SWAP_EACH(uint64_t, __builtin_bswap64)
    }
}
