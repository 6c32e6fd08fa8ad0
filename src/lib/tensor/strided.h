/* Walking and copying arrays whose elements lie at strides. */
#ifndef TNSR_TENSOR_STRIDED_H
#define TNSR_TENSOR_STRIDED_H

#include <stdbool.h>
#include <stdint.h>

/* A loop space has no axes of extent 1, and fewer than 2^64 points. */
enum { MAX_AXES = 64 };

/* Two arrays of the same extents, with strides in elements. */
struct strided {
    int rank;
    int64_t count[MAX_AXES];
    int64_t to[MAX_AXES], from[MAX_AXES];
};

/* Adds an innermost axis; it is dropped if its extent is 1, and merged where strides allow. */
void strided_add(struct strided *walk, int64_t count, int64_t to_stride, int64_t from_stride);
/* Steps a C-order index; false once it has wrapped round to zeros. */
bool index_advance(int rank, int64_t *index, const int64_t *count);
int64_t index_offset(int rank, const int64_t *index, const int64_t *strides);

/* Copies a plane of rows x columns elements of `size` bytes. */
struct plane {
    int64_t rows, columns;
    int64_t to_row, to_column, from_row, from_column;
};

typedef void plane_copier(void *to, const void *from, const struct plane *plane, int size);
plane_copier plane_copy;

/* `copier` is plane_copy, or a tuned one. */
void strided_copy(void *to, const void *from, const struct strided *walk, int size,
                  plane_copier *copier);

#endif
