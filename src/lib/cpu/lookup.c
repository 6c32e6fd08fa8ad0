/* The gufuncs that only look up or move elements: take and searchsorted, whose table lies in
 * memory, and view. */
#include <math.h>

#include "base/sizes.h"
#include "cpu/worker.h"

/* Searches go side by side, so that their loads overlap. */
enum { ABREAST = 32 };

/* Where the table is sorted, NaN is last. It comes before nothing but a NaN, from the right. */
#define SEARCH(name, type, is_nan)                                                                \
    static inline __attribute__((always_inline)) void name##_some(                                \
        const type table[], int64_t length, const type values[], int64_t *out, int count,         \
        bool is_right)                                                                            \
    {                                                                                             \
        int64_t below[ABREAST] = {0};                                                             \
        for (int64_t left = length, half; left > 0; left -= half) {                               \
            half = max64(left / 2, 1);                                                            \
            for (int i = 0; i < count; i++) {                                                     \
                const type probe = table[below[i] + half - 1];                                    \
                below[i] += half & -(int64_t)(is_right ? probe <= values[i] : probe < values[i]); \
            }                                                                                     \
        }                                                                                         \
        COPY_ITEMS(out, below, count);                                                            \
    }                                                                                             \
    static void name(const struct gufunc_call *call)                                              \
    {                                                                                             \
        const struct gufunc *g = call->gufunc;                                                    \
        const type *table = g->table, *values = call->operands[0];                                \
        int64_t *out = call->out, numbers = 0;                                                    \
        for (int64_t left = g->table_count, half; left > 0; left -= half) {                       \
            half = max64(left / 2, 1);                                                            \
            numbers += is_nan(table[numbers + half - 1]) ? 0 : half;                              \
        }                                                                                         \
        for (int64_t at = 0; at < call->results; at += ABREAST) {                                 \
            const int count = (int)min64(ABREAST, call->results - at);                            \
            if (g->is_right)                                                                      \
                name##_some(table, g->table_count, values + at, out + at, count, true);           \
            else                                                                                  \
                name##_some(table, g->table_count, values + at, out + at, count, false);          \
            for (int64_t i = at; i < at + count; i++)                                             \
                if (is_nan(values[i]))                                                            \
                    out[i] = g->is_right ? g->table_count : numbers;                              \
        }                                                                                         \
    }
#define NEVER(value) false

SEARCH(search_i32, int32_t, NEVER)
SEARCH(search_i64, int64_t, NEVER)
SEARCH(search_u64, uint64_t, NEVER)
SEARCH(search_f32, float, isnan)
SEARCH(search_f64, double, isnan)

static void search(const struct gufunc_call *call)
{
    switch (call->compute_type) {
    case TNSR_I32: search_i32(call); break;
    case TNSR_I64: search_i64(call); break;
    case TNSR_U64: search_u64(call); break;
    case TNSR_F32: search_f32(call); break;
    default: search_f64(call);
    }
}

/* Positions have been checked, unless their bounds were known; an input that changes may break
 * those. */
static inline __attribute__((always_inline)) void take_sized(const struct gufunc_call *call,
                                                             size_t size)
{
    const uint64_t *at = call->operands[0], last = (uint64_t)call->gufunc->table_count - 1,
                   count = (uint64_t)call->results;
    const char *table = call->gufunc->table;
    char *out = call->out;
    for (uint64_t i = 0; i < count; i++)
        memcpy(out + i * size, table + (at[i] < last ? at[i] : last) * size, size);
}

static void take(const struct gufunc_call *call)
{
    switch (dtype_size(call->node->stored_type)) {
    case 1: take_sized(call, 1); break;
    case 2: take_sized(call, 2); break;
    case 4: take_sized(call, 4); break;
    case 8: take_sized(call, 8); break;
    default: take_sized(call, 16);
    }
}

static void look_up(struct gufunc_call *call)
{
    if (call->gufunc->op == GUFUNC_SEARCH)
        search(call);
    else if (call->gufunc->op == GUFUNC_TAKE)
        take(call);
    else
        copy_bytes(call->out, call->operands[0],
                   call->results * call->gufunc->length * dtype_size(call->compute_type));
}

const struct gufunc_kernel lookup_kernel = {.run = look_up};
