/* The built-in matrix product. This file is compiled with fused multiply-adds. */
#include "cpu/kernels/isa.h"

/* A patch of results stays in registers, and a block of b is packed as panels of a patch's width.
 * Processors with AVX-512 hold that block in L2. Others hold a band of a there, and a few panels in
 * L1. a is copied only if it is transposed. */
enum {
    HAS_LARGE_CACHE = VECTOR_BYTES == 64,
    PATCH_ROWS = 6,
    PATCH_VECTORS = VECTOR_BYTES == 64 ? 4 : 2,
    PATCH_COLUMNS = PATCH_VECTORS * VECTOR_LENGTH,
    DEPTH = 2048 / sizeof(element),
    BAND_ROWS = HAS_LARGE_CACHE ? 48 : 24,
    BAND_STRIDE =
        DEPTH + CACHE_LINE / sizeof(element), /* which spreads its rows over the cache's sets */
    BLOCK_COLUMNS = HAS_LARGE_CACHE ? 256 : 512,
    HELD_ELEMENTS = HAS_LARGE_CACHE ? BLOCK_COLUMNS * DEPTH : (int)(16384 / sizeof(element)),
};
_Static_assert((BLOCK_COLUMNS * DEPTH + BAND_ROWS * BAND_STRIDE) * sizeof(element) <=
                   PRODUCT_SCRATCH_BYTES,
               "they fit");

struct patch {
    wrapping *c;
    const wrapping *a, *b;
    int64_t rows, columns, depth;
    int64_t c_stride, a_stride, b_stride;
    bool adds;
};

static inline void put_first(wrapping *c, vector sums, int64_t count, bool adds)
{
    if (count == VECTOR_LENGTH && adds)
        *(vector *)c += sums;
    else if (count == VECTOR_LENGTH)
        *(vector *)c = sums;
    else
        for (int64_t j = 0; j < count; j++)
            c[j] = adds ? c[j] + sums[j] : sums[j];
}

/* Loops over a patch are unrolled early, or the compiler keeps its sums in memory. */
#define FOR_UNROLLED(i, count) \
    _Pragma("GCC unroll 8") for (int i = 0; i < (count); i++) /* NOLINT */

/* `vectors` is a constant where this is used. Rows past the edge repeat the last one. */
static inline __attribute__((always_inline)) void multiply_patch(struct patch p, int vectors)
{
    vector sums[PATCH_ROWS][PATCH_VECTORS];
    const wrapping *rows[PATCH_ROWS];
    FOR_UNROLLED (i, PATCH_ROWS) {
        const int64_t row = min64(i, p.rows - 1);
        rows[i] = p.a + row * p.a_stride;
        FOR_UNROLLED (v, vectors) {
            sums[i][v] = (vector){0};
            __builtin_prefetch((vector *)(p.c + row * p.c_stride) + v, 1);
        }
    }
    for (int64_t k = 0; k < p.depth; k++, p.b += p.b_stride) {
        /* The rows of the patches below, a piece of each in turn. */
        if (HAS_LARGE_CACHE)
            __builtin_prefetch(p.a + (PATCH_ROWS + (k & 7)) * p.a_stride + (k & ~7), 0, 2);
        FOR_UNROLLED (i, PATCH_ROWS)
            FOR_UNROLLED (v, vectors)
                sums[i][v] += rows[i][k] * ((const vector *)p.b)[v];
    }
    FOR_UNROLLED (i, PATCH_ROWS) {
        wrapping *c = p.c + i * p.c_stride;
        if (i >= p.rows)
            break;
        FOR_UNROLLED (v, vectors - 1)
            put_first(c + v * (int64_t)VECTOR_LENGTH, sums[i][v], VECTOR_LENGTH, p.adds);
        put_first(c + (vectors - 1) * (int64_t)VECTOR_LENGTH, sums[i][vectors - 1],
                  p.columns - (vectors - 1) * (int64_t)VECTOR_LENGTH, p.adds);
    }
}

/* Of those columns. `band` is many patches, and its panels of b lie `panel_stride` apart. */
static void multiply_band(const struct patch *band, int64_t first, int64_t end,
                          int64_t panel_stride)
{
    for (int64_t i = 0; i < band->rows; i += PATCH_ROWS) {
        for (int64_t j = first; j < end; j += PATCH_COLUMNS) {
            struct patch patch = *band;
            patch.c += i * band->c_stride + j;
            patch.a += i * band->a_stride;
            patch.b += j / PATCH_COLUMNS * panel_stride;
            patch.rows = min64(PATCH_ROWS, band->rows - i);
            patch.columns = min64(PATCH_COLUMNS, band->columns - j);
            FOR_UNROLLED (v, PATCH_VECTORS)
                if (ceil_div(patch.columns, VECTOR_LENGTH) == v + 1)
                    multiply_patch(patch, v + 1);
        }
    }
}

static void copy_plane(wrapping *to, const wrapping *from, struct plane plane)
{
    FOR_ISA(copy_plane)(to, from, &plane, sizeof *to);
}

static void pack_panels(wrapping *panels, const wrapping *b, int64_t depth, int64_t columns,
                        const struct product_extents *e)
{
    enum { ROWS_AHEAD = 8 };
    /* Dense rows are dealt out one at a time, so that b is read in its own order. */
    const int64_t dealt = e->b_column == 1 ? columns - columns % PATCH_COLUMNS : 0;
    for (int64_t k = 0; k < depth; k++) {
        for (int64_t j = 0; j < dealt; j += PATCH_COLUMNS) {
            FOR_UNROLLED (v, PATCH_VECTORS) {
                const vector *from = (const vector *)(b + k * e->b_inner + j) + v;
                __builtin_prefetch((const wrapping *)from + ROWS_AHEAD * e->b_inner);
                ((vector *)(panels + j * depth + k * PATCH_COLUMNS))[v] = *from;
            }
        }
    }
    for (int64_t j = dealt; j < columns; j += PATCH_COLUMNS) {
        const int64_t width = min64(PATCH_COLUMNS, columns - j);
        if (width < PATCH_COLUMNS)
            zero_bytes(panels + j * depth, depth * PATCH_COLUMNS * (int64_t)sizeof *panels);
        copy_plane(panels + j * depth, b + j * e->b_column,
                   (struct plane){depth, width, PATCH_COLUMNS, 1, e->b_inner, e->b_column});
    }
}

static void multiply_block(wrapping *c, const wrapping *a, const wrapping *b, int64_t depth,
                           int64_t columns, const struct product_extents *e, bool adds,
                           wrapping *scratch)
{
    wrapping *panels = scratch, *copy_of_a = scratch + (int64_t)BLOCK_COLUMNS * DEPTH;
    /* A small b of whole vectors is read where it lies. */
    const bool packs =
        e->b_column != 1 || columns % VECTOR_LENGTH != 0 || e->b_inner > (int64_t)2 * PATCH_COLUMNS;
    const int64_t together = round_up(HELD_ELEMENTS / depth, PATCH_COLUMNS);
    const bool copies = e->a_inner != 1;
    if (packs)
        pack_panels(panels, b, depth, columns, e);
    for (int64_t i = 0; i < e->rows; i += BAND_ROWS) {
        const struct patch band = {c + i * e->c_row,
                                   copies ? copy_of_a : a + i * e->a_row,
                                   packs ? panels : b,
                                   min64(BAND_ROWS, e->rows - i),
                                   columns,
                                   depth,
                                   e->c_row,
                                   copies ? BAND_STRIDE : e->a_row,
                                   packs ? PATCH_COLUMNS : e->b_inner,
                                   adds};
        if (copies)
            copy_plane(copy_of_a, a + i * e->a_row,
                       (struct plane){band.rows, depth, BAND_STRIDE, 1, e->a_row, e->a_inner});
        for (int64_t j = 0; j < columns; j += together)
            multiply_band(&band, j, min64(j + together, columns),
                          PATCH_COLUMNS * (packs ? depth : 1));
    }
}

static wrapping dot(const wrapping *a, const wrapping *b, int64_t count)
{
    wrapping sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t k = 0; k < count; k++)
        sum += a[k] * b[k];
    return sum;
}

/* Adds up the rows of a matrix, each times its weight. */
static void add_weighted(wrapping *restrict c, int64_t count, const wrapping *rows,
                         int64_t row_stride, const wrapping *weights, int64_t weight_stride,
                         int64_t depth, bool adds)
{
    if (!adds)
        zero_bytes(c, count * (int64_t)sizeof *c);
    for (int64_t k = 0; k < depth; k++)
        for (int64_t j = 0; j < count; j++)
            c[j] += weights[k * weight_stride] * rows[k * row_stride + j];
}

product_kernel FOR_TYPE(product);

void FOR_TYPE(product)(void *result, const void *left, const void *right,
                       const struct product_extents *e, bool adds, void *scratch)
{
    wrapping *c = result;
    const wrapping *a = left, *b = right;
    if (min64(e->rows, e->columns) <= 2 && e->a_inner == 1 && e->b_inner == 1) {
        for (int64_t i = 0; i < e->rows; i++)
            for (int64_t j = 0; j < e->columns; j++)
                c[i * e->c_row + j] = (adds ? c[i * e->c_row + j] : 0) +
                                      dot(a + i * e->a_row, b + j * e->b_column, e->inner);
    } else if (e->rows == 1 && e->b_column == 1) {
        add_weighted(c, e->columns, b, e->b_inner, a, e->a_inner, e->inner, adds);
    } else if (e->c_row == 1 && e->a_row == 1) {
        add_weighted(c, e->rows, a, e->a_inner, b, e->b_inner, e->inner, adds);
    } else {
        for (int64_t j = 0; j < e->columns; j += BLOCK_COLUMNS)
            for (int64_t k = 0; k < e->inner; k += DEPTH)
                multiply_block(c + j, a + k * e->a_inner, b + k * e->b_inner + j * e->b_column,
                               min64(DEPTH, e->inner - k), min64(BLOCK_COLUMNS, e->columns - j), e,
                               adds || k > 0, scratch);
    }
}
