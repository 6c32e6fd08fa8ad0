/* The gufuncs that only look up or move elements: take and searchsorted, whose table lies in
 * memory, and view. */
#include <math.h>

#include "base/sizes.h"
#include "cpu/worker.h"

/* Where a block of values lies between its first and last, as sorted ones do, only that part of the
 * table is searched. Few places are all tried. Among more, searches go side by side, so that their
 * loads overlap. */
enum { BLOCK = 512, FEW = 8, ABREAST = 32 };

#define INLINE static inline __attribute__((always_inline))
#define COMES_BEFORE(probe, value) (is_right ? (probe) <= (value) : (probe) < (value))

/* Where the table is sorted, NaN is last. It comes before nothing but a NaN, from the right. */
/* clang-format off */
#define SEARCH(name, type, is_nan)                                                            \
    INLINE void name##_halve(const type table[], int64_t first, int64_t length,               \
                             const type values[], int64_t *out, int count, bool is_right)     \
    {                                                                                         \
        for (int i = 0; i < count; i++)                                                       \
            out[i] = first;                                                                   \
        for (int64_t left = length, half; left > 0; left -= half) {                           \
            half = max64(left / 2, 1);                                                        \
            _Pragma("GCC unroll 4")                                                           \
            for (int i = 0; i < count; i++)                                                   \
                out[i] += half & -(int64_t)COMES_BEFORE(table[out[i] + half - 1], values[i]); \
        }                                                                                     \
    }                                                                                         \
    INLINE void name##_count(const type table[], int64_t first, int64_t length,               \
                             const type values[], int64_t *out, int count, bool is_right)     \
    {                                                                                         \
        int32_t before[BLOCK] = {0};                                                          \
        for (int64_t k = first; k < first + length; k++) {                                    \
            _Pragma("omp simd")                                                               \
            for (int i = 0; i < count; i++)                                                   \
                before[i] += COMES_BEFORE(table[k], values[i]);                               \
        }                                                                                     \
        for (int i = 0; i < count; i++)                                                       \
            out[i] = first + before[i];                                                       \
    }                                                                                         \
    INLINE void name##_block(const type table[], int64_t length, const type values[],         \
                             int64_t *out, int count, bool is_right)                          \
    {                                                                                         \
        const bool rises = values[0] < values[count - 1];                                     \
        const type bounds[] = {values[rises ? 0 : count - 1], values[rises ? count - 1 : 0]}; \
        int64_t ends[2] = {0, length};                                                        \
        int inside = 0;                                                                       \
        _Pragma("omp simd reduction(+ : inside)")                                             \
        for (int i = 0; i < count; i++)                                                       \
            inside += (values[i] >= bounds[0]) & (values[i] <= bounds[1]);                    \
        if (inside == count)                                                                  \
            name##_halve(table, 0, length, bounds, ends, 2, is_right);                        \
        length = ends[1] - ends[0];                                                           \
        if (length <= FEW)                                                                    \
            name##_count(table, ends[0], length, values, out, count, is_right);               \
        for (int at = 0; length > FEW && at < count; at += ABREAST)                           \
            name##_halve(table, ends[0], length, values + at, out + at,                       \
                         (int)min64(ABREAST, count - at), is_right);                          \
    }                                                                                         \
    static void name(const struct gufunc_call *call)                                          \
    {                                                                                         \
        const struct gufunc *g = call->gufunc;                                                \
        const type *table = g->table, *values = call->operands[0];                            \
        int64_t *out = call->out, numbers = 0;                                                \
        for (int64_t left = g->table_count, half; left > 0; left -= half) {                   \
            half = max64(left / 2, 1);                                                        \
            numbers += is_nan(table[numbers + half - 1]) ? 0 : half;                          \
        }                                                                                     \
        for (int64_t at = 0; at < call->results; at += BLOCK) {                               \
            const int count = (int)min64(BLOCK, call->results - at);                          \
            if (g->is_right)                                                                  \
                name##_block(table, g->table_count, values + at, out + at, count, true);      \
            else                                                                              \
                name##_block(table, g->table_count, values + at, out + at, count, false);     \
            for (int64_t i = at; i < at + count; i++)                                         \
                if (is_nan(values[i]))                                                        \
                    out[i] = g->is_right ? g->table_count : numbers;                          \
        }                                                                                     \
    }
/* clang-format on */
#define NEVER(value) false

SEARCH(search_i32, int32_t, NEVER)
SEARCH(search_i64, int64_t, NEVER)
SEARCH(search_u64, uint64_t, NEVER)
SEARCH(search_f32, float, isnan)
SEARCH(search_f64, double, isnan)

/* Integers that lie close together are not searched for, as each has its answer in a list. */
struct answers {
    int64_t low;
    uint64_t span;
    int64_t items[]; /* for low and each of `span` after it, and then for all above */
};

static int64_t integer_at(const struct gufunc_call *call, const void *integers, int64_t index)
{
    return call->compute_type == TNSR_I32 ? ((const int32_t *)integers)[index]
                                          : ((const int64_t *)integers)[index];
}

static bool prepare(struct gufunc_call *call, struct arena *arena)
{
    enum { WIDEST_SPAN = 1 << 16 };
    const struct gufunc *g = call->gufunc;
    const bool may_list = g->op == GUFUNC_SEARCH && g->table_count > 1 &&
                          (call->compute_type == TNSR_I32 || call->compute_type == TNSR_I64);
    const int64_t low = may_list ? integer_at(call, g->table, 0) : 0,
                  high = may_list ? integer_at(call, g->table, g->table_count - 1) : 0;
    const uint64_t whole = (uint64_t)high - (uint64_t)low,
                   span = low < high && whole < (uint64_t)min64(WIDEST_SPAN, call->results) ? whole
                                                                                            : 0;
    struct answers *a = call->state =
        arena_alloc(arena, 1, sizeof *a + (span + 2) * sizeof(int64_t));
    if (!a || span == 0)
        return a;
    a->low = low;
    a->span = span;
    for (int64_t offset = 0, before = 0; offset <= (int64_t)span; offset++) {
        while (before < g->table_count &&
               (integer_at(call, g->table, before) < low + offset ||
                (g->is_right && integer_at(call, g->table, before) == low + offset)))
            before++;
        a->items[offset] = before;
    }
    a->items[span + 1] = g->table_count;
    return true;
}

static void answer(const struct gufunc_call *call, const struct answers *a)
{
    const struct gufunc_call own = *call;
    const int64_t low = a->low;
    const uint64_t above = a->span + 1;
    int64_t *out = call->out;
    for (int64_t i = 0; i < own.results; i++) {
        const int64_t value = integer_at(&own, own.operands[0], i);
        const uint64_t offset = (uint64_t)value - (uint64_t)low,
                       place = offset < above ? offset : above;
        out[i] = a->items[place] & -(int64_t)(value >= low);
    }
}

static void search(const struct gufunc_call *call)
{
    const struct answers *answers = call->state;
    if (answers->span > 0) {
        answer(call, answers);
        return;
    }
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
INLINE void take_sized(const struct gufunc_call *call, size_t size)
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

const struct gufunc_kernel lookup_kernel = {prepare, look_up};
