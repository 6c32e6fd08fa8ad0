/* Copies between strided arrays, a plane at a time. */
#include "tensor/strided.h"

#include <stdlib.h>

#include "base/sizes.h"

void strided_add(struct strided *walk, int64_t count, int64_t to_stride, int64_t from_stride)
{
    if (count == 1)
        return;
    int axis = walk->rank - 1;
    if (axis >= 0 && walk->to[axis] == count * to_stride && walk->from[axis] == count * from_stride)
        count *= walk->count[axis];
    else
        axis = walk->rank++;
    walk->count[axis] = count;
    walk->to[axis] = to_stride;
    walk->from[axis] = from_stride;
}

bool index_advance(int rank, int64_t *index, const int64_t *count)
{
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (++index[axis] < count[axis])
            return true;
        index[axis] = 0;
    }
    return false;
}

int64_t index_offset(int rank, const int64_t *index, const int64_t *strides)
{
    int64_t offset = 0;
    for (int axis = 0; axis < rank; axis++)
        offset += index[axis] * strides[axis];
    return offset;
}

static inline void copy_row(char *to, const char *from, const struct plane *plane, int size)
{
    const int64_t to_step = plane->to_column * size, from_step = plane->from_column * size;
    for (int64_t left = plane->columns; left > 0; left--, to += to_step, from += from_step)
        memcpy(to, from, (size_t)size);
}

void plane_copy(void *to, const void *from, const struct plane *plane, int size)
{
    for (int64_t row = 0; row < plane->rows; row++) {
        char *to_row = (char *)to + row * plane->to_row * size;
        const char *from_row = (const char *)from + row * plane->from_row * size;
        if (plane->to_column == 1 && plane->from_column == 1) {
            copy_bytes(to_row, from_row, plane->columns * size);
            continue;
        }
        switch (size) { /* a constant size turns memcpy into one move */
        case 1: copy_row(to_row, from_row, plane, 1); break;
        case 2: copy_row(to_row, from_row, plane, 2); break;
        case 4: copy_row(to_row, from_row, plane, 4); break;
        case 8: copy_row(to_row, from_row, plane, 8); break;
        default: copy_row(to_row, from_row, plane, size);
        }
    }
}

/* The axis to pair with the innermost: the one along which the source is dense, if any is. */
static int row_axis(const struct strided *walk)
{
    for (int axis = 0; axis < walk->rank - 1; axis++)
        if (llabs(walk->from[axis]) == 1)
            return axis;
    return walk->rank - 2;
}

void strided_copy(void *to, const void *from, const struct strided *walk, int size,
                  plane_copier *copier)
{
    struct plane plane = {1, 1, 0, 1, 0, 1};
    const int last = walk->rank - 1, rows = row_axis(walk);
    if (last >= 0)
        plane = (struct plane){1, walk->count[last], 0, walk->to[last], 0, walk->from[last]};
    int64_t index[MAX_AXES], count[MAX_AXES];
    const int outer = last > 0 ? last : 0;
    for (int axis = 0; axis < outer; axis++) {
        index[axis] = 0;
        count[axis] = axis == rows ? 1 : walk->count[axis];
    }
    if (rows >= 0) {
        plane.rows = walk->count[rows];
        plane.to_row = walk->to[rows];
        plane.from_row = walk->from[rows];
    }
    do
        copier((char *)to + index_offset(outer, index, walk->to) * size,
               (const char *)from + index_offset(outer, index, walk->from) * size, &plane, size);
    while (index_advance(outer, index, count));
}
