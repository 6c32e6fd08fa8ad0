/* The built-in matrix product: for integers, small or thin matrices, and where OpenBLAS is absent.
 * This file alone is compiled with fused multiply-adds. */
#include "cpu/kernels/isa.h"

/* A patch of results stays in registers, a panel of b in the L1 cache, and a block of panels in L2.
 */
enum {
    PATCH_ROWS = VECTOR_BYTES == 64 ? 8 : 6,
    PATCH_VECTORS = 2,
    PATCH_COLUMNS = PATCH_VECTORS * VECTOR_LENGTH,
    DEPTH = 256,
    BLOCK_COLUMNS = PRODUCT_SCRATCH_BYTES / DEPTH / sizeof(lane),
};

struct patch {
    wrapping *c;
    const wrapping *a, *b;
    int64_t rows, columns, depth, b_stride;
};

/* `vectors` is a constant where this is used. Rows past the edge repeat the last one. */
static inline __attribute__((always_inline)) void
multiply_patch(struct patch p, const struct product_extents *e, int vectors)
{
    vector sums[PATCH_ROWS][PATCH_VECTORS] = {{{0}}};
    const wrapping *rows[PATCH_ROWS];
    for (int i = 0; i < PATCH_ROWS; i++)
        rows[i] = p.a + min64(i, p.rows - 1) * e->a_row;
    for (int64_t k = 0, at = 0; k < p.depth; k++, at += e->a_inner, p.b += p.b_stride)
        for (int i = 0; i < PATCH_ROWS; i++)
            for (int v = 0; v < vectors; v++)
                sums[i][v] += rows[i][at] * ((const vector *)p.b)[v];
    for (int i = 0; i < PATCH_ROWS && i < p.rows; i++) {
        wrapping *c = p.c + i * e->columns;
        vector row[PATCH_VECTORS];
        for (int v = 0; v < vectors; v++)
            row[v] = sums[i][v];
        if (p.columns == (int64_t)vectors * VECTOR_LENGTH)
            for (int v = 0; v < vectors; v++)
                ((vector *)c)[v] += row[v];
        else
            for (int64_t j = 0; j < p.columns; j++)
                c[j] += ((wrapping *)row)[j];
    }
}

static void pack_panel(wrapping *panel, const wrapping *b, int64_t depth, int64_t columns,
                       const struct product_extents *e)
{
    if (columns < PATCH_COLUMNS)
        zero_bytes(panel, depth * PATCH_COLUMNS * (int64_t)sizeof *panel);
    FOR_ISA(copy_plane)
    (panel, b, &(struct plane){depth, columns, PATCH_COLUMNS, 1, e->b_inner, e->b_column},
     sizeof *panel);
}

static void multiply_block(wrapping *c, const wrapping *a, const wrapping *b, int64_t depth,
                           int64_t columns, const struct product_extents *e, wrapping *panels)
{
    /* A small b of whole vectors is read where it lies. */
    const bool packs =
        e->b_column != 1 || columns % VECTOR_LENGTH != 0 || e->b_inner > (int64_t)2 * PATCH_COLUMNS;
    for (int64_t j = 0; packs && j < columns; j += PATCH_COLUMNS)
        pack_panel(panels + j * depth, b + j * e->b_column, depth,
                   min64(PATCH_COLUMNS, columns - j), e);
    for (int64_t i = 0; i < e->rows; i += PATCH_ROWS) {
        for (int64_t j = 0; j < columns; j += PATCH_COLUMNS) {
            const struct patch patch = {c + i * e->columns + j,
                                        a + i * e->a_row,
                                        packs ? panels + j * depth : b + j,
                                        min64(PATCH_ROWS, e->rows - i),
                                        min64(PATCH_COLUMNS, columns - j),
                                        depth,
                                        packs ? PATCH_COLUMNS : e->b_inner};
            if (patch.columns <= VECTOR_LENGTH)
                multiply_patch(patch, e, 1);
            else
                multiply_patch(patch, e, PATCH_VECTORS);
        }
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
                         int64_t depth)
{
    for (int64_t k = 0; k < depth; k++)
        for (int64_t j = 0; j < count; j++)
            c[j] += weights[k * weight_stride] * rows[k * row_stride + j];
}

product_kernel FOR_LANE(product);

void FOR_LANE(product)(void *result, const void *left, const void *right,
                       const struct product_extents *e, void *scratch)
{
    wrapping *c = result;
    const wrapping *a = left, *b = right;
    if (min64(e->rows, e->columns) <= 2 && e->a_inner == 1 && e->b_inner == 1) {
        for (int64_t i = 0; i < e->rows; i++)
            for (int64_t j = 0; j < e->columns; j++)
                c[i * e->columns + j] += dot(a + i * e->a_row, b + j * e->b_column, e->inner);
    } else if (e->rows == 1 && e->b_column == 1) {
        add_weighted(c, e->columns, b, e->b_inner, a, e->a_inner, e->inner);
    } else if (e->columns == 1 && e->a_row == 1) {
        add_weighted(c, e->rows, a, e->a_inner, b, e->b_inner, e->inner);
    } else {
        for (int64_t j = 0; j < e->columns; j += BLOCK_COLUMNS)
            for (int64_t k = 0; k < e->inner; k += DEPTH)
                multiply_block(c + j, a + k * e->a_inner, b + k * e->b_inner + j * e->b_column,
                               min64(DEPTH, e->inner - k), min64(BLOCK_COLUMNS, e->columns - j), e,
                               scratch);
    }
}
