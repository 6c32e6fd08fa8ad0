/* The folds of one compute type. Each has a way for rows (inner is 1) and a way for columns. */
#include "cpu/kernels/rows.h"

enum { SHORT_ROW = 16, SHORT_ROWS_TOGETHER = 256, WIDE_ROW = 128, KEYS_AHEAD = 24 };

/* Neighbours along the folded axes that have one key. */
struct run {
    int64_t start, length;
    uint64_t group; /* at or above the fold's width for none */
};

static inline struct run run_at(const struct fold_call *call, int64_t start)
{
    const int64_t *keys = call->operands[1];
    int64_t end = start + 1;
    if (start == call->extents.length)
        return (struct run){start};
    while (end < call->extents.length && keys[end] == keys[start])
        end++;
    return (struct run){start, end - start, (uint64_t)keys[start] - (uint64_t)call->fold->first};
}

/* Whether the keys seem to come in long runs, as those of periods and regions do. */
static inline bool has_long_runs(const struct fold_call *call)
{
    enum { SAMPLES = 16 };
    const int64_t *keys = call->operands[1], step = call->extents.length / SAMPLES;
    int alike = 0;
    for (int i = 0; i < SAMPLES && step > SHORT_ROW; i++)
        alike += keys[i * step] == keys[i * step + 1] && keys[i * step] == keys[i * step + 7];
    return alike > SAMPLES * 3 / 4;
}

#define FOR_EACH_RUN(call)                                 \
    for (struct run run = run_at(call, 0); run.length > 0; \
         run = run_at(call, run.start + run.length))       \
        if (run.group < (uint64_t)(call)->fold->width)

/* A fold whose state is one `type` for each result. `of_row` reduces x[0 .. length). Loops over a
 * few elements are slow, so short rows are taken side by side, and few columns as many. */
#define SIMPLE_FOLD(name, type, identity, lift, combine, of_row)                                 \
    typedef type name##_state;                                                                   \
    static void name##_start(const struct fold_call *call)                                       \
    {                                                                                            \
        for (int64_t i = 0; i < call->results; i++)                                              \
            ((type *)call->state)[i] = identity;                                                 \
    }                                                                                            \
    static void name##_short_rows(name##_state *restrict state, const element *x, int64_t rows,  \
                                  int64_t length)                                                \
    {                                                                                            \
        for (int64_t first = 0; first < rows; first += SHORT_ROWS_TOGETHER)                      \
            for (int64_t at = 0; at < length; at++)                                              \
                for (int64_t i = first; i < min64(first + SHORT_ROWS_TOGETHER, rows); i++)       \
                    state[i] = combine(state[i], lift(x[i * length + at]));                      \
    }                                                                                            \
    static void name##_columns(name##_state *restrict state, const element *x, int64_t length,   \
                               int64_t inner)                                                    \
    {                                                                                            \
        for (int64_t at = 0; at < length; at++)                                                  \
            for (int64_t i = 0; i < inner; i++)                                                  \
                state[i] = combine(state[i], lift(x[at * inner + i]));                           \
    }                                                                                            \
    static void name##_few_columns(name##_state *state, const element *x, int64_t length,        \
                                   int64_t inner)                                                \
    {                                                                                            \
        const int64_t together = WIDE_ROW / inner, done = length - length % together;            \
        type wide[WIDE_ROW];                                                                     \
        name##_start(&(struct fold_call){.results = WIDE_ROW, .state = wide});                   \
        name##_columns(wide, x, done / together, together * inner);                              \
        for (int64_t i = 0; i < together * inner; i++)                                           \
            state[i % inner] = combine(state[i % inner], wide[i]);                               \
        name##_columns(state, x + done * inner, length - done, inner);                           \
    }                                                                                            \
    static void name##_add(const struct fold_call *call)                                         \
    {                                                                                            \
        const int64_t length = call->extents.length, inner = call->extents.inner;                \
        if (inner == 1 && length < SHORT_ROW) {                                                  \
            name##_short_rows(call->state, call->operands[0], call->results, length);            \
            return;                                                                              \
        }                                                                                        \
        FOR_EACH_ROW(call)                                                                       \
        {                                                                                        \
            name##_state *state = (type *)call->state + row * inner;                             \
            if (inner == 1)                                                                      \
                *state = combine(*state, of_row(x, length));                                     \
            else if (inner < SHORT_ROW && length >= WIDE_ROW)                                    \
                name##_few_columns(state, x, length, inner);                                     \
            else                                                                                 \
                name##_columns(state, x, length, inner);                                         \
        }                                                                                        \
    }                                                                                            \
    static inline void name##_scatter(name##_state *restrict state, const element *x,            \
                                      const struct fold_call *call)                              \
    {                                                                                            \
        const int64_t *keys = call->operands[1], length = call->extents.length;                  \
        const uint64_t first = (uint64_t)call->fold->first, width = (uint64_t)call->fold->width; \
        for (int64_t at = 0; at < length; at++) {                                                \
            const uint64_t group = (uint64_t)keys[at] - first,                                   \
                           coming = (uint64_t)keys[min64(at + KEYS_AHEAD, length - 1)] - first;  \
            __builtin_prefetch(state + (coming < width ? coming : 0));                           \
            if (group < width)                                                                   \
                state[group] = combine(state[group], lift(x[at]));                               \
        }                                                                                        \
    }                                                                                            \
    static inline void name##_by_key(const struct fold_call *call)                               \
    {                                                                                            \
        const int64_t inner = call->extents.inner;                                               \
        const bool scatters = inner == 1 && !has_long_runs(call);                                \
        FOR_EACH_ROW(call)                                                                       \
        {                                                                                        \
            name##_state *groups = (type *)call->state + row * call->fold->width * inner;        \
            if (scatters) {                                                                      \
                name##_scatter(groups, x, call);                                                 \
                continue;                                                                        \
            }                                                                                    \
            FOR_EACH_RUN(call)                                                                   \
            {                                                                                    \
                name##_state *state = groups + (int64_t)run.group * inner;                       \
                if (inner == 1)                                                                  \
                    *state = combine(*state, of_row(x + run.start, run.length));                 \
                else                                                                             \
                    name##_columns(state, x + run.start * inner, run.length, inner);             \
            }                                                                                    \
        }                                                                                        \
    }                                                                                            \
    static void name##_merge(const struct fold_call *call, const void *earlier)                  \
    {                                                                                            \
        for (int64_t i = 0; i < call->results; i++)                                              \
            ((type *)call->state)[i] =                                                           \
                combine(((const type *)earlier)[i], ((type *)call->state)[i]);                   \
    }

#define FINISH(name, from, to, expression)                  \
    static void name##_finish(const struct fold_call *call) \
    {                                                       \
        for (int64_t i = 0; i < call->results; i++) {       \
            const from x = ((const from *)call->state)[i];  \
            ((to *)call->out)[i] = (to)(expression);        \
        }                                                   \
    }

#if TYPE_IS_FLOAT
typedef element stored_total;
#else
typedef total stored_total;
#endif

#define PLUS(a, b) ((a) + (b))
#define TIMES(a, b) ((a) * (b))
#define SMALLER(a, b) ((a) < (b) || IS_NAN(a) ? (a) : (b))
#define LARGER(a, b) ((a) > (b) || IS_NAN(a) ? (a) : (b))

static inline total row_sum(const element *x, int64_t count)
{
    total sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < count; i++)
        sum += (total)x[i];
    return sum;
}

static inline total row_product(const element *x, int64_t count)
{
    total product = 1;
    for (int64_t i = 0; i < count; i++)
        product *= (total)x[i];
    return product;
}

SIMPLE_FOLD(sum, total, 0, (total), PLUS, row_sum)
SIMPLE_FOLD(prod, total, 1, (total), TIMES, row_product)
SIMPLE_FOLD(min, element, TYPE_HIGHEST, (element), SMALLER, row_min)
SIMPLE_FOLD(max, element, TYPE_LOWEST, (element), LARGER, row_max)
FINISH(total, total, stored_total, x)
FINISH(element, element, element, x)
#ifdef TYPE_i32
SIMPLE_FOLD(small_sum, element, 0, (element), PLUS, (element)row_sum)
#endif

#define SCAN(name, combine)                                                                     \
    static void name##_add(const struct fold_call *call)                                        \
    {                                                                                           \
        const int64_t length = call->extents.length, inner = call->extents.inner;               \
        FOR_EACH_ROW(call)                                                                      \
        {                                                                                       \
            total *restrict carry = (total *)call->state + row * inner, running = *carry;       \
            stored_total *restrict out = (stored_total *)call->out + row * length * inner;      \
            for (int64_t at = 0; at < length && inner == 1; at++)                               \
                out[at] = (stored_total)(running = combine(running, (total)x[at]));             \
            *carry = running;                                                                   \
            for (int64_t at = 0; at < length && inner > 1; at++)                                \
                for (int64_t i = 0; i < inner; i++)                                             \
                    out[at * inner + i] =                                                       \
                        (stored_total)(carry[i] = combine(carry[i], (total)x[at * inner + i])); \
        }                                                                                       \
    }

SCAN(cumsum, PLUS)
SCAN(cumprod, TIMES)

/* For argmin and argmax: NaN beats all, and ties go to the first. */
static inline bool is_more_extreme(struct candidate a, struct candidate b, bool greatest)
{
    if (!a.place || !b.place)
        return a.place;
    if (IS_NAN(a.value) || IS_NAN(b.value))
        return IS_NAN(a.value) && (!IS_NAN(b.value) || a.place < b.place);
    return a.value == b.value ? a.place < b.place : (a.value > b.value) == greatest;
}

enum { POSITION_COLUMNS = 1024 };

/* Each column's extreme is found in a lane of its own, before it meets the best so far. */
static inline void position_of_columns(const struct fold_extents *extents, struct candidate *best,
                                       const element *x, int64_t columns, bool greatest)
{
    element values[POSITION_COLUMNS];
    int32_t rows[POSITION_COLUMNS];
    for (int64_t i = 0; i < columns; i++) {
        values[i] = x[i];
        rows[i] = 0;
    }
    for (int32_t at = 1; at < extents->length; at++) {
        x += extents->inner;
#pragma omp simd
        for (int64_t i = 0; i < columns; i++) {
            const element next = x[i], value = values[i];
            const bool wins = !(greatest ? next <= value : next >= value) & !IS_NAN(value);
            values[i] = wins ? next : value;
            rows[i] = wins ? at : rows[i];
        }
    }
    for (int64_t i = 0; i < columns; i++) {
        const struct candidate next = {values[i], fold_position(extents, rows[i]) + 1};
        if (is_more_extreme(next, best[i], greatest))
            best[i] = next;
    }
}

static void position_add(const struct fold_call *call)
{
    const int64_t length = call->extents.length, inner = call->extents.inner;
    const bool greatest = call->fold->op == FOLD_ARGMAX;
    FOR_EACH_ROW(call)
    {
        struct candidate *best = (struct candidate *)call->state + row * inner;
        int64_t first = 0, end = length;
        if (inner >= VECTOR_LENGTH && length >= 4 && length <= INT32_MAX) {
            for (int64_t i = 0; i < inner; i += POSITION_COLUMNS)
                position_of_columns(&call->extents, best + i, x + i,
                                    min64(POSITION_COLUMNS, inner - i), greatest);
            continue;
        }
        if (inner == 1 && length >= SHORT_ROW) {
            const element extreme = greatest ? row_max(x, length) : row_min(x, length);
            if (!is_more_extreme((struct candidate){extreme, call->extents.first + 1}, *best,
                                 greatest))
                continue;
            while (x[first] != extreme && !IS_NAN(x[first]))
                first++;
            end = first + 1;
        }
        for (int64_t at = first; at < end; at++) {
            const int64_t place = fold_position(&call->extents, at) + 1;
            for (int64_t i = 0; i < inner; i++) {
                const struct candidate next = {x[at * inner + i], place};
                const bool loses = best[i].place && (greatest ? next.value < best[i].value
                                                              : next.value > best[i].value);
                if (!loses && is_more_extreme(next, best[i], greatest))
                    best[i] = next;
            }
        }
    }
}

static void position_merge(const struct fold_call *call, const void *earlier)
{
    struct candidate *best = call->state;
    for (int64_t i = 0; i < call->results; i++)
        if (is_more_extreme(((const struct candidate *)earlier)[i], best[i],
                            call->fold->op == FOLD_ARGMAX))
            best[i] = ((const struct candidate *)earlier)[i];
}

FINISH(position, struct candidate, int64_t, x.place - 1)

#if TYPE_IS_FLOAT

static inline double square(double x)
{
    return x * x;
}

static inline double row_squares(const element *x, int64_t count)
{
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < count; i++)
        sum += square(x[i]);
    return sum;
}

SIMPLE_FOLD(norm, double, 0, square, PLUS, row_squares)
FINISH(norm, double, element, sqrt(x))

static void mean_finish(const struct fold_call *call)
{
    const struct fold *fold = call->fold;
    const int64_t inner = fold->is_keyed ? call->extents.inner : call->results;
    for (int64_t first = 0; first < call->results; first += inner) {
        const double count =
            fold->is_keyed ? fold->sizes[first / inner % fold->width] : (double)fold->length;
        for (int64_t i = first; i < first + inner; i++)
            ((element *)call->out)[i] = (element)(((const double *)call->state)[i] / count);
    }
}

/* The moments lie in four planes, so that columns vectorise. */
static struct moments moments_at(const double *state, int64_t results, int64_t i)
{
    return (struct moments){state[i], state[results + i], state[2 * results + i],
                            state[3 * results + i]};
}

static void set_moments(double *state, int64_t results, int64_t i, struct moments moments)
{
    state[i] = moments.count;
    state[results + i] = moments.mean;
    state[2 * results + i] = moments.squares;
    state[3 * results + i] = moments.mean_rest;
}

/* The second pass also finds what rounding took from the mean. */
static inline struct moments row_moments(const element *x, int64_t length)
{
    const double count = (double)length, mean = row_sum(x, length) / count;
    double gaps = 0, squares = 0;
#pragma omp simd reduction(+ : gaps, squares)
    for (int64_t i = 0; i < length; i++) {
        gaps += x[i] - mean;
        squares += square(x[i] - mean);
    }
    const double rest = isfinite(squares) ? gaps / count : 0;
    return (struct moments){count, mean,
                            isfinite(squares) ? fmax(squares - gaps * rest, 0) : squares, rest};
}

/* Welford's update of `inner` columns by one row. Only the rest of each mean moves. */
static inline void add_to_columns(const double *restrict means, double *restrict squares,
                                  double *restrict rests, const element *x, int64_t inner,
                                  double count)
{
    const double share = 1 / count;
    for (int64_t i = 0; i < inner; i++) {
        const double value = x[i] - means[i], gap = value - rests[i];
        rests[i] += gap * share;
        squares[i] += gap * (value - rests[i]);
    }
}

static void spread_add(const struct fold_call *call)
{
    const int64_t length = call->extents.length, inner = call->extents.inner,
                  results = call->results;
    FOR_EACH_ROW(call)
    {
        double *state = (double *)call->state + row * inner;
        if (inner == 1) {
            set_moments(state, results, 0,
                        moments_join(moments_at(state, results, 0), row_moments(x, length)));
            continue;
        }
        for (int64_t i = 0; i < inner && state[0] == 0; i++)
            state[results + i] = x[i];
        for (int64_t at = 0; at < length; at++)
            add_to_columns(state + results, state + 2 * results, state + 3 * results,
                           x + at * inner, inner, state[0] + (double)at + 1);
        for (int64_t i = 0; i < inner; i++)
            state[i] += (double)length;
    }
}

/* Welford's update again, but each result counts for itself, as it may skip a NaN. */
static inline void add_to_counted(double *restrict counts, double *restrict means,
                                  double *restrict squares, double *restrict rests,
                                  const element *x, int64_t inner, bool skips_nan)
{
    for (int64_t i = 0; i < inner; i++) {
        const bool counts_it = !skips_nan || !isnan(x[i]);
        means[i] = counts[i] == 0 && counts_it ? x[i] : means[i];
        counts[i] += counts_it;
        const double value = counts_it ? x[i] - means[i] : rests[i], gap = value - rests[i];
        rests[i] += gap / (counts[i] > 1 ? counts[i] : 1);
        squares[i] += gap * (value - rests[i]);
    }
}

static void spread_by_key(const struct fold_call *call)
{
    const int64_t inner = call->extents.inner, results = call->results;
    FOR_EACH_ROW(call)
    {
        FOR_EACH_RUN(call)
        {
            double *state =
                (double *)call->state + (row * call->fold->width + (int64_t)run.group) * inner;
            for (int64_t at = run.start; at < run.start + run.length; at++)
                add_to_counted(state, state + results, state + 2 * results, state + 3 * results,
                               x + at * inner, inner, call->fold->skips_nan);
        }
    }
}

static void spread_merge(const struct fold_call *call, const void *earlier)
{
    for (int64_t i = 0; i < call->results; i++)
        set_moments(call->state, call->results, i,
                    moments_join(moments_at(earlier, call->results, i),
                                 moments_at(call->state, call->results, i)));
}

static void spread_finish(const struct fold_call *call)
{
    for (int64_t i = 0; i < call->results; i++) {
        const struct moments moments = moments_at(call->state, call->results, i);
        const double divisor = fmax(moments.count - call->fold->ddof, 0),
                     variance = call->fold->skips_nan && (divisor == 0 || moments.count == 0)
                                    ? NAN
                                    : moments.squares / divisor;
        ((element *)call->out)[i] =
            (element)(call->fold->op == FOLD_STD ? sqrt(variance) : variance);
    }
}

#endif

const struct fold_kernel FOR_TYPE(folds)[FOLD_COUNT] = {
    [FOLD_SUM] = {sum_start, sum_add, sum_merge, total_finish, sum_by_key},
    [FOLD_PROD] = {prod_start, prod_add, prod_merge, total_finish, prod_by_key},
    [FOLD_MIN] = {min_start, min_add, min_merge, element_finish, min_by_key},
    [FOLD_MAX] = {max_start, max_add, max_merge, element_finish, max_by_key},
    [FOLD_ARGMIN] = {NULL, position_add, position_merge, position_finish},
    [FOLD_ARGMAX] = {NULL, position_add, position_merge, position_finish},
    [FOLD_TOPK] = {NULL, FOR_TYPE(top_add), FOR_TYPE(top_merge), FOR_TYPE(top_finish)},
    [FOLD_ARGTOPK] = {NULL, FOR_TYPE(top_add), FOR_TYPE(top_merge), FOR_TYPE(top_finish)},
    [FOLD_CUMSUM] = {NULL, cumsum_add, NULL, NULL},
    [FOLD_CUMPROD] = {prod_start, cumprod_add, NULL, NULL},
#ifdef TYPE_i32
    [FOLD_SMALL_SUM] = {small_sum_start, small_sum_add, small_sum_merge, element_finish,
                        small_sum_by_key},
#elif TYPE_IS_FLOAT
    [FOLD_MEAN] = {sum_start, sum_add, sum_merge, mean_finish, sum_by_key},
    [FOLD_NORM] = {norm_start, norm_add, norm_merge, norm_finish, norm_by_key},
    [FOLD_VAR] = {NULL, spread_add, spread_merge, spread_finish, spread_by_key},
    [FOLD_STD] = {NULL, spread_add, spread_merge, spread_finish, spread_by_key},
#endif
};
