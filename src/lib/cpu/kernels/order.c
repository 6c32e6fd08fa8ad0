/* The gufuncs that order: sort, argsort and quantiles of rows that lie whole in a tile. */
#include "cpu/kernels/isa.h"

enum { DIGIT_BITS = 11, FEW_KEYS = 24, AHEAD = 6 };

/* A sign bit is flipped, and with it all the bits of a negative float. -0 ties with 0 only where
 * the values need not come back. */
#define ORDINALS(bits, infinity, nan)                                                       \
    typedef uint##bits##_t bits_##bits __attribute__((may_alias));                          \
    static inline uint##bits##_t ordinal_##bits(struct keying keying, uint##bits##_t value) \
    {                                                                                       \
        const uint##bits##_t top = (uint##bits##_t)1 << ((bits) - 1);                       \
        if (keying.compute_type != TNSR_F##bits)                                            \
            return keying.compute_type == TNSR_U64 ? value : value ^ top;                   \
        value = value == (keying.has_places ? top : 0) ? 0 : value;                         \
        return (value & ~top) > (infinity) ? UINT##bits##_MAX                               \
               : value & top               ? ~value                                         \
                                           : value ^ top;                                                 \
    }                                                                                       \
    static inline uint##bits##_t value_##bits(struct keying keying, uint##bits##_t key)     \
    {                                                                                       \
        const uint##bits##_t top = (uint##bits##_t)1 << ((bits) - 1);                       \
        if (keying.compute_type != TNSR_F##bits)                                            \
            return keying.compute_type == TNSR_U64 ? key : key ^ top;                       \
        return key == UINT##bits##_MAX ? (nan) : key & top ? key ^ top : ~key;              \
    }

ORDINALS(32, UINT32_C(0x7f8) << 20, UINT32_C(0x7fc) << 20)
ORDINALS(64, UINT64_C(0x7ff) << 52, UINT64_C(0x7ff8) << 48)

#define KEY uint32_t
#define SIZED(name) name##_4
#include "cpu/kernels/keys_of_size.h"
#define KEY uint64_t
#define SIZED(name) name##_8
#include "cpu/kernels/keys_of_size.h"
#define KEY any_key
#define SIZED(name) name##_16
#include "cpu/kernels/keys_of_size.h"

const struct key_kernels FOR_ISA(keys)[] = {
    {encode_4, decode_4, sort_4, select_4, count_4, deal_4},
    {encode_8, decode_8, sort_8, select_8, count_8, deal_8},
    {encode_16, decode_16, sort_16, select_16, count_16, deal_16}};

struct rows {
    const struct gufunc_call *call;
    const struct key_kernels *kernels;
    struct keying keying;
    int size, out_size; /* of a value, and of a result */
    struct ranks ranks;
};

static int64_t start_of_row(const struct fold_extents *extents, int64_t row)
{
    return row / extents->inner * extents->length * extents->inner + row % extents->inner;
}

static void pick(void *to, const char *from, const int64_t *offsets, int64_t count, int size)
{
    for (int64_t i = 0; size == 4 && i < count; i++)
        ((bits_32 *)to)[i] = ((const bits_32 *)from)[offsets[i]];
    for (int64_t i = 0; size == 8 && i < count; i++)
        ((bits_64 *)to)[i] = ((const bits_64 *)from)[offsets[i]];
}

static uint64_t key_at(const void *keys, int size, int64_t index)
{
    return size == 4 ? ((const uint32_t *)keys)[index] : ((const uint64_t *)keys)[index];
}

static void quantiles_abreast(struct rows *r, int64_t first, int64_t count)
{
    const struct gufunc *gufunc = r->call->gufunc;
    const int64_t abreast = ORDER_ABREAST_BYTES / r->size;
    const uint64_t top = r->size == 4 ? UINT32_MAX : UINT64_MAX;
    for (int64_t i = 0, ranked = -1; i < count; i++) {
        int64_t tops = 0;
        while (tops < gufunc->length &&
               key_at(r->call->state, r->size, (gufunc->length - 1 - tops) * abreast + i) == top)
            tops++;
        const int64_t population = quantile_population(gufunc, r->keying.compute_type, tops);
        if (population != ranked)
            quantile_ranks(gufunc, ranked = population, &r->ranks);
        for (int64_t k = 0; k < r->ranks.count; k++)
            r->ranks.keys[k] = key_at(r->call->state, r->size, r->ranks.items[k] * abreast + i);
        quantile_values(gufunc, r->keying.compute_type, population, r->ranks,
                        (double *)r->call->out + (first + i) * gufunc->width);
    }
}

static void order_abreast(struct rows *r, int64_t first, int64_t count)
{
    const struct gufunc_call *call = r->call;
    const int64_t length = call->extents.length, inner = call->extents.inner;
    const bool lie_together = first % inner + count <= inner;
    int64_t starts[ORDER_ABREAST_BYTES / 4];
    uint64_t values[ORDER_ABREAST_BYTES / 4];
    for (int64_t i = 0; i < (lie_together ? 1 : count); i++)
        starts[i] = start_of_row(&call->extents, first + i);
    for (int64_t at = 0; at < length; at++) {
        const char *from = (const char *)call->operands[0] + at * inner * r->size;
        /* Each row is a stream of its own, and there are more than the processor follows. */
        for (int64_t line = 0; lie_together && at + AHEAD < length && line < count * r->size;
             line += CACHE_LINE)
            __builtin_prefetch(from + (starts[0] + AHEAD * inner) * r->size + line);
        if (!lie_together)
            pick(values, from, starts, count, r->size);
        r->kernels->encode(r->keying, (char *)call->state + at * ORDER_ABREAST_BYTES,
                           lie_together ? from + starts[0] * r->size : (const char *)values, count,
                           at, 0);
    }
    if (call->gufunc->key_bytes == 4)
        sort_abreast_4(call->state, length);
    else if (call->gufunc->key_bytes == 8)
        sort_abreast_8(call->state, length);
    else
        sort_abreast_16(call->state, length);
    if (call->gufunc->op == GUFUNC_QUANTILE) {
        quantiles_abreast(r, first, count);
        return;
    }
    const int64_t abreast = ORDER_ABREAST_BYTES / call->gufunc->key_bytes;
    r->kernels->decode(r->keying, call->state, call->state, length * abreast);
    FOR_ISA(copy_plane)((char *)call->out + first * length * r->out_size, call->state,
                        &(struct plane){count, length, length, 1, 1, abreast}, r->out_size);
}

static void order_row(struct rows *r, int64_t row)
{
    const struct gufunc_call *call = r->call;
    const struct gufunc *gufunc = call->gufunc;
    const int64_t length = call->extents.length, inner = call->extents.inner;
    const char *from =
        (const char *)call->operands[0] + start_of_row(&call->extents, row) * r->size;
    char *keys = call->state, *spare = keys + length * gufunc->key_bytes;
    if (inner > 1)
        FOR_ISA(copy_plane)(spare, from, &(struct plane){1, length, 0, 1, 0, inner}, r->size);
    r->kernels->encode(r->keying, keys, inner > 1 ? spare : from, length, 0, 1);
    if (gufunc->op != GUFUNC_QUANTILE) {
        r->kernels->sort(keys, spare, length);
        r->kernels->decode(r->keying, (char *)call->out + row * length * r->out_size, keys, length);
        return;
    }
    const struct histogram histogram =
        r->size == 4 ? survey_4(call->state, length) : survey_8(call->state, length);
    const int64_t population = quantile_population(gufunc, r->keying.compute_type, histogram.tops);
    quantile_ranks(gufunc, population, &r->ranks);
    if (population > 0)
        r->kernels->select(keys, spare, length, 0, r->ranks);
    quantile_values(gufunc, r->keying.compute_type, population, r->ranks,
                    (double *)call->out + row * gufunc->width);
}

static void order_rows(struct gufunc_call *call)
{
    const struct gufunc *gufunc = call->gufunc;
    const int64_t abreast = ORDER_ABREAST_BYTES / gufunc->key_bytes;
    int64_t *ranks = (int64_t *)((char *)call->state + order_key_scratch(gufunc));
    struct rows rows = {.call = call,
                        .kernels = &FOR_ISA(keys)[gufunc->key_bytes / 8],
                        .keying = {call->compute_type, gufunc->op == GUFUNC_ARGSORT},
                        .size = dtype_size(call->compute_type),
                        .out_size = gufunc->op == GUFUNC_SORT ? dtype_size(call->compute_type) : 8};
    if (gufunc->op == GUFUNC_QUANTILE)
        rows.ranks = (struct ranks){0, ranks, (uint64_t *)ranks + 2 * gufunc->width};
    const bool is_long = gufunc->length > ORDER_SHORT_ROW;
    for (int64_t row = 0; row < call->results; row += is_long ? 1 : abreast) {
        if (is_long)
            order_row(&rows, row);
        else
            order_abreast(&rows, row, min64(abreast, call->results - row));
    }
}

const struct gufunc_kernel FOR_ISA(order) = {.run = order_rows};
