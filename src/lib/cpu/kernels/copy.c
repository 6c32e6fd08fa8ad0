/* Copies of planes: broadcasts, reversals, interleaving and transposition. */
#include "cpu/kernels/isa.h"

/* Index lists that interleave two vectors of n elements, from element `at` of each. */
#define ZIP2(at, n) (at), (at) + (n)
#define ZIP4(at, n) ZIP2(at, n), ZIP2((at) + 1, n)
#define ZIP8(at, n) ZIP4(at, n), ZIP4((at) + 2, n)
#define ZIP16(at, n) ZIP8(at, n), ZIP8((at) + 4, n)

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (__typeof__(a)){__VA_ARGS__})
#endif

/* Interleaving the halves of a square, log2(n) times over, transposes it. */
#define SQUARE(name, type, n)                                                                      \
    enum { name##_side = (n) };                                                                    \
    static inline void name(char *to, int64_t to_stride, const char *from, int64_t from_stride)    \
    {                                                                                              \
        typedef type row __attribute__((vector_size((n) * sizeof(type))));                         \
        row rows[n], zipped[n];                                                                    \
        for (int i = 0; i < (n); i++)                                                              \
            memcpy(&rows[i], from + i * from_stride, sizeof(row));                                 \
        _Pragma("GCC unroll 4") for (int width = 1; width < (n); width *= 2)                       \
        {                                                                                          \
            for (int64_t i = 0; i < (n) / 2; i++) {                                                \
                zipped[2 * i] = SHUFFLE(rows[i], rows[i + (n) / 2], JOIN(ZIP, n)(0, n));           \
                zipped[2 * i + 1] = SHUFFLE(rows[i], rows[i + (n) / 2], JOIN(ZIP, n)((n) / 2, n)); \
            }                                                                                      \
            for (int i = 0; i < (n); i++)                                                          \
                rows[i] = zipped[i];                                                               \
        }                                                                                          \
        for (int i = 0; i < (n); i++)                                                              \
            memcpy(to + i * to_stride, &rows[i], sizeof(row));                                     \
    }

SQUARE(square_1, uint8_t, 16)
SQUARE(square_2, uint16_t, 8)
#if VECTOR_BYTES == 64
SQUARE(square_4, uint32_t, 16)
SQUARE(square_8, uint64_t, 8)
#else
SQUARE(square_4, uint32_t, 4)
SQUARE(square_8, uint64_t, 2)
#endif

#define INLINE static inline __attribute__((always_inline))

/* Its arguments are constants where it is used, so that the loop vectorises. */
INLINE void copy_strided(char *restrict to, const char *restrict from, struct plane p, int64_t size)
{
    for (int64_t row = 0; row < p.rows; row++)
        for (int64_t column = 0; column < p.columns; column++)
            memcpy(to + (row * p.to_row + column * p.to_column) * size,
                   from + (row * p.from_row + column * p.from_column) * size, (size_t)size);
}

static inline struct plane turned(struct plane p)
{
    return (struct plane){p.columns, p.rows, p.to_column, p.to_row, p.from_column, p.from_row};
}

INLINE void square_of_size(int64_t size, char *to, int64_t to_row, const char *from,
                           int64_t from_row)
{
    switch (size) {
    case 1: square_1(to, to_row, from, from_row); break;
    case 2: square_2(to, to_row, from, from_row); break;
    case 4: square_4(to, to_row, from, from_row); break;
    default: square_8(to, to_row, from, from_row);
    }
}

INLINE void transpose(char *to, const char *from, struct plane p, int64_t size)
{
    /* Each block touches few enough pages and cache lines to find them all again. */
    enum { BLOCK = 64 };
    int64_t side;
    if (size == 1)
        side = square_1_side;
    else if (size == 2)
        side = square_2_side;
    else if (size == 4)
        side = square_4_side;
    else
        side = square_8_side;
    const int64_t rows = p.rows / side * side, columns = p.columns / side * side;
    for (int64_t top = 0; top < rows; top += BLOCK)
        for (int64_t left = 0; left < columns; left += BLOCK)
            for (int64_t row = top; row < min64(top + BLOCK, rows); row += side)
                for (int64_t column = left; column < min64(left + BLOCK, columns); column += side)
                    square_of_size(size, to + (row * p.to_row + column) * size, p.to_row * size,
                                   from + (row + column * p.from_column) * size,
                                   p.from_column * size);
    const struct plane right = {rows, p.columns - columns, p.to_row, 1, 1, p.from_column};
    const struct plane bottom = {p.rows - rows, p.columns, p.to_row, 1, 1, p.from_column};
    plane_copy(to + columns * size, from + columns * p.from_column * size,
               (struct plane[]){turned(right)}, (int)size);
    plane_copy(to + rows * p.to_row * size, from + rows * size, &bottom, (int)size);
}

/* Splits or joins `n` interleaved channels, if that is what the plane does. */
INLINE bool copy_channels(char *to, const char *from, struct plane p, int64_t size, int64_t n)
{
    if (p.rows == n && p.from_column == n)
        copy_strided(to, from, (struct plane){n, p.columns, p.to_row, 1, 1, n}, size);
    else if (p.columns == n && p.to_row == n)
        copy_strided(to, from, (struct plane){p.rows, n, n, 1, 1, p.from_column}, size);
    else
        return false;
    return true;
}

INLINE void copy_sized(char *to, const char *from, struct plane p, int64_t size)
{
    enum { SHORT_ROW = 8 };
    const bool transposes = p.from_row == 1 && p.from_column > 1 && p.rows > 1;
    if (transposes && (copy_channels(to, from, p, size, 2) || copy_channels(to, from, p, size, 3) ||
                       copy_channels(to, from, p, size, 4)))
        return;
    if (transposes)
        transpose(to, from, p, size);
    else if (p.columns < SHORT_ROW && p.rows > p.columns)
        copy_strided(to, from, turned(p), size);
    else if (p.from_column == 0)
        copy_strided(to, from, (struct plane){p.rows, p.columns, p.to_row, 1, p.from_row, 0}, size);
    else if (p.from_column == -1)
        copy_strided(to, from, (struct plane){p.rows, p.columns, p.to_row, 1, p.from_row, -1},
                     size);
    else
        plane_copy(to, from, &p, (int)size);
}

void FOR_ISA(copy_plane)(void *to, const void *from, const struct plane *plane, int size)
{
    switch (plane->to_column == 1 ? size : 0) {
    case 1: copy_sized(to, from, *plane, 1); break;
    case 2: copy_sized(to, from, *plane, 2); break;
    case 4: copy_sized(to, from, *plane, 4); break;
    case 8: copy_sized(to, from, *plane, 8); break;
    default: plane_copy(to, from, plane, size);
    }
}
