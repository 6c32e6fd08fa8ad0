/* Windows along one axis, for one compute type. Nothing is ever subtracted, as it is from a running
 * sum, so a NaN or a huge value reaches only the windows that hold it. */
#include "cpu/kernels/isa.h"

/* Loops take this many elements at a time, and run on into the buffers' slack. */
enum {
    GROUP = 4 * VECTOR_LENGTH,
    TAP_VECTORS = 8,
    FEW_TERMS = SLIDE_FEW_TERMS,
    BASE = 4,
    LONG_STRIDE = 32
};
enum { MOST_TERMS = (BASE - 1) * (SLIDE_SPARES - 1) + FEW_TERMS, COLUMNS = 256 };

enum combination { SUM, LEAST, GREATEST };

/* `how` is a constant wherever these are used. */
#define INLINE static inline __attribute__((always_inline))

INLINE element combine(enum combination how, element a, element b)
{
    if (how == SUM)
        return (element)((wrapping)a + (wrapping)b);
    return (how == LEAST ? a < b : a > b) || IS_NAN(a) ? a : b;
}

INLINE vector combine_vectors(enum combination how, vector a, vector b)
{
    typedef element ordered __attribute__((vector_size(VECTOR_BYTES)));
    if (how == SUM)
        return a + b;
    const ordered x = (ordered)a, y = (ordered)b;
    __auto_type keeps = how == LEAST ? x < y : x > y;
#if TYPE_IS_FLOAT
    keeps |= x != x; /* NOLINT(misc-redundant-expression): it finds NaN */
#endif
    return (vector)(((__typeof__(keeps))x & keeps) | ((__typeof__(keeps))y & ~keeps));
}

INLINE void combine_terms(enum combination how, element *to, const element *const *terms,
                          int term_count, int64_t count)
{
    enum { VECTORS = GROUP / VECTOR_LENGTH };
    for (int64_t first = 0; first < count; first += GROUP) {
        vector group[VECTORS];
        for (int v = 0; v < VECTORS; v++)
            group[v] = ((const vector *)(terms[0] + first))[v];
        for (int k = 1; k < term_count; k++) {
            const element *term = terms[k] + first;
            for (int v = 0; v < VECTORS; v++)
                group[v] = combine_vectors(how, group[v], ((const vector *)term)[v]);
        }
        for (int v = 0; v < VECTORS; v++)
            ((vector *)(to + first))[v] = group[v];
    }
}

#ifdef TYPE_f64

/* With a constant number of terms, their addresses stay in registers. */
INLINE void sum_few(const struct slide *s, const double *const *terms, int term_count, bool widens,
                    bool narrows)
{
    const double *rows[FEW_TERMS], scale = s->scale;
    const float *widened = s->widened;
    double *first = (double *)terms[0], *to = s->to;
    float *narrowed = s->narrowed;
    const int64_t count = s->count;
    for (int k = 1; k < term_count; k++)
        rows[k] = terms[k];
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        double sum = widens ? first[i] = widened[i] : first[i];
        for (int k = 1; k < term_count; k++)
            sum += rows[k][i];
        if (narrows)
            narrowed[i] = (float)(sum * scale);
        else
            to[i] = sum;
    }
}

INLINE void sum_converting(const struct slide *s, const double *const *terms, int term_count)
{
    if (s->widened && s->narrowed)
        sum_few(s, terms, term_count, true, true);
    else if (s->widened)
        sum_few(s, terms, term_count, true, false);
    else if (s->narrowed)
        sum_few(s, terms, term_count, false, true);
    else
        sum_few(s, terms, term_count, false, false);
}

static void sum_terms(const struct slide *s, const double *const *terms, int term_count)
{
    const double *rest[FEW_TERMS] = {s->to};
    if (term_count > FEW_TERMS) {
        const int surplus = term_count - FEW_TERMS + 1;
        combine_terms(SUM, s->to, terms, surplus, s->count);
        COPY_ITEMS(rest + 1, terms + surplus, FEW_TERMS - 1);
        terms = rest;
    }
    switch (term_count) {
    case 1: sum_converting(s, terms, 1); break;
    case 2: sum_converting(s, terms, 2); break;
    case 3: sum_converting(s, terms, 3); break;
    case 4: sum_converting(s, terms, 4); break;
    case 5: sum_converting(s, terms, 5); break;
    case 6: sum_converting(s, terms, 6); break;
    default: sum_converting(s, terms, FEW_TERMS); break;
    }
}

#endif

INLINE void finish(enum combination how, const struct slide *s, const element *const *terms,
                   int term_count)
{
#ifdef TYPE_f64
    if (how == SUM) {
        sum_terms(s, terms, term_count);
        return;
    }
#endif
    combine_terms(how, s->to, terms, term_count, s->count);
}

/* The method of van Herk, and of Gil and Werman. Rows are taken `width` at a time. A window is then
 * the end of one such run and the start of the next, so it takes three operations at any width. */
INLINE void combine_runs(enum combination how, element *to, const element *from, int64_t rows,
                         int64_t stride, int64_t width, int64_t columns)
{
    element run[COLUMNS];
    for (int64_t first = 0; first < rows; first += width) {
        const int64_t last = first + width - 1;
        for (int64_t i = 0; i < columns; i++)
            to[last * stride + i] = run[i] = from[last * stride + i];
        for (int64_t row = last - 1; row >= first; row--)
#pragma omp simd
            for (int64_t i = 0; i < columns; i++)
                to[row * stride + i] = run[i] = combine(how, run[i], from[row * stride + i]);
        for (int64_t row = first + 1; row <= min64(last, rows - 1); row++) {
            const element *next = from + (row + width - 1) * stride;
            const bool starts = row == first + 1;
#pragma omp simd
            for (int64_t i = 0; i < columns; i++) {
                run[i] = starts ? next[i] : combine(how, run[i], next[i]);
                to[row * stride + i] = combine(how, to[row * stride + i], run[i]);
            }
        }
    }
}

/* Runs need a long stride to fill the vectors. A short one is lengthened by combining windows of 4,
 * then 16, then 64 elements, and the width is written in those: 31 is 7 fours and 3 ones. The
 * fours come first, so that their loads are aligned. */
INLINE void slide(enum combination how, const struct slide *s)
{
    const element *terms[MOST_TERMS], *level = s->from;
    int64_t stride = s->stride, left = s->width;
    int count = 0, spares = 0;
    if (s->terms) {
        finish(how, s, (const element *const *)s->terms, (int)s->width);
        return;
    }
    terms[0] = level;
    while (left > FEW_TERMS && stride < LONG_STRIDE) {
        for (; left % BASE; left--)
            terms[count++] = level + (left - 1) * stride;
        const element *parts[BASE] = {level, level + stride, level + 2 * stride,
                                      level + 3 * stride};
        element *next = s->spares[spares++];
        combine_terms(how, next, parts, BASE, s->count + (left - BASE) * stride);
        level = next;
        left /= BASE;
        stride *= BASE;
    }
    if (left <= FEW_TERMS) {
        for (int64_t k = 0; k < left; k++)
            terms[count++] = level + k * stride;
    } else {
        element *to = count > 0 ? s->spares[spares] : s->to;
        for (int64_t column = 0; column < stride; column += COLUMNS)
            combine_runs(how, to + column, level + column, ceil_div(s->count, stride), stride, left,
                         min64(COLUMNS, stride - column));
        if (count == 0 && !s->narrowed)
            return;
        terms[count++] = to;
    }
    finish(how, s, terms, count);
}

static void slide_sum(const struct slide *s)
{
    slide(SUM, s);
}

static void slide_min(const struct slide *s)
{
    slide(LEAST, s);
}

static void slide_max(const struct slide *s)
{
    slide(GREATEST, s);
}

#if TYPE_IS_FLOAT

static void correlate(const struct slide *s)
{
    const element *weights = s->weights;
    for (int64_t first = 0; first < s->count; first += (int64_t)TAP_VECTORS * VECTOR_LENGTH) {
        const element *from = (const element *)s->from + first;
        vector sums[TAP_VECTORS] = {{0}};
        for (int64_t k = 0; k < s->width; k++, from += s->stride)
            for (int v = 0; v < TAP_VECTORS; v++)
                sums[v] += weights[k] * ((const vector *)from)[v];
        for (int v = 0; v < TAP_VECTORS; v++)
            ((vector *)((element *)s->to + first))[v] = sums[v];
    }
}

/* For f32, the rounding of the reciprocal is far below the result's own. */
static void divide(void *to, const double *sums, int64_t count, double divisor)
{
    const double reciprocal = 1 / divisor;
    for (int64_t i = 0; i < count; i++)
        ((element *)to)[i] =
            (element)(sizeof(element) == 4 ? sums[i] * reciprocal : sums[i] / divisor);
}

const struct window_kernels FOR_TYPE(windows) = {slide_sum, slide_min, slide_max, correlate,
                                                 divide};
#else
const struct window_kernels FOR_TYPE(windows) = {slide_sum, slide_min, slide_max};
#endif
