/* Resamples an axis: each result is a weighted sum of a few neighbouring elements, its taps. The
 * operand lies as [outer][length][inner], and the result as [outer][width][inner]. */
#include "cpu/kernels/isa.h"
#include "expr/mapping.h"

#if !TYPE_IS_FLOAT
const struct gufunc_kernel FOR_TYPE(resample) = {0};
#else

enum { ROWS_TOGETHER = 16, VECTORS_TOGETHER = 4, COLOURS = 3 };

typedef element pixel
    __attribute__((vector_size(4 * sizeof(element)), aligned(sizeof(element)), may_alias));

/* Those that weigh nothing are left out, so that a NaN there does not count. */
struct taps {
    int count;
    int64_t offsets[RESAMPLE_MOST_TAPS];
    element weights[RESAMPLE_MOST_TAPS];
};

static inline void find_taps(struct taps *taps, const struct gufunc *g, int64_t result,
                             int64_t inner)
{
    taps->count = 0;
    for (int64_t k = 0; k < g->table_count; k++) {
        const int64_t at = k * g->width + result;
        taps->offsets[taps->count] = ((const int64_t *)g->table)[at] * inner;
        taps->weights[taps->count] = (element)g->numbers[at];
        taps->count += g->numbers[at] != 0;
    }
}

/* `n` of that type, side by side. */
#define COMBINE(type, n, to, from, taps)                                                          \
    do {                                                                                          \
        type sums[n];                                                                             \
        for (int v = 0; v < (n); v++)                                                             \
            sums[v] = ((const type *)((from) + (taps)->offsets[0]))[v] * (taps)->weights[0];      \
        for (int k = 1; k < (taps)->count; k++)                                                   \
            for (int v = 0; v < (n); v++)                                                         \
                sums[v] += ((const type *)((from) + (taps)->offsets[k]))[v] * (taps)->weights[k]; \
        for (int v = 0; v < (n); v++)                                                             \
            ((type *)(to))[v] = sums[v];                                                          \
    } while (0)

static inline void combine_line(element *to, const element *from, const struct taps *taps,
                                int64_t inner)
{
    const int64_t together = (int64_t)VECTORS_TOGETHER * VECTOR_LENGTH;
    int64_t at = 0;
    for (; at + together <= inner; at += together)
        COMBINE(vector, VECTORS_TOGETHER, to + at, from + at, taps);
    for (; at + 4 <= inner; at += 4)
        COMBINE(pixel, 1, to + at, from + at, taps);
    for (; at < inner; at++)
        COMBINE(element, 1, to + at, from + at, taps);
}

static void run(struct gufunc_call *call)
{
    const struct gufunc *g = call->gufunc;
    const int64_t outer = call->extents.outer, inner = call->extents.inner;
    struct taps taps = {0};
    for (int64_t first = 0; first < outer; first += ROWS_TOGETHER) {
        const int64_t rows = min64(ROWS_TOGETHER, outer - first);
        for (int64_t i = 0; i < g->width; i++) {
            const element *from = (const element *)call->operands[0] + first * g->length * inner;
            element *to = (element *)call->out + (first * g->width + i) * inner;
            find_taps(&taps, g, i, inner);
            /* Three colours go as four, where the next pixel is there to be read and written over.
             */
            const bool is_padded = inner == COLOURS && i + 1 < g->width &&
                                   taps.offsets[taps.count - 1] < (g->length - 1) * inner;
            for (int64_t row = 0; row < rows;
                 row++, from += g->length * inner, to += g->width * inner) {
                if (is_padded)
                    COMBINE(pixel, 1, to, from, &taps);
                else
                    combine_line(to, from, &taps, inner);
            }
        }
    }
}

const struct gufunc_kernel FOR_TYPE(resample) = {.run = run};

#endif
