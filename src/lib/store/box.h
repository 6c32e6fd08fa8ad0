/* Boxes: the parts of a tensor in which stores are read and written. */
#ifndef TNSR_STORE_BOX_H
#define TNSR_STORE_BOX_H

#include "tensor/shape.h"

/* Elements start + i * step on each axis, with positive steps. In memory they are dense,
 * in C order, little-endian and unpacked. */
struct box {
    int rank;
    const int64_t *dims; /* the store's shape, or any of the same count if the store is flat */
    int64_t start[TNSR_MAX_RANK], step[TNSR_MAX_RANK], count[TNSR_MAX_RANK];
};

static inline int64_t box_count(const struct box *box)
{
    return dims_count(box->rank, box->count);
}

static inline int64_t box_last(const struct box *box, int axis)
{
    return box->start[axis] + (box->count[axis] - 1) * box->step[axis];
}

struct box box_of_whole(int rank, const int64_t *dims);
bool box_equal(const struct box *a, const struct box *b);
/* The elements that are in both; false where there are none. */
bool box_intersect(const struct box *a, const struct box *b, struct box *common);
/* Copies those elements, of `size` bytes, from the one box's memory to the other's. */
void box_copy_common(const struct box *to_box, void *to, const struct box *from_box,
                     const void *from, int size);
/* Where a part of a box begins in the box's memory, if it is all in one piece there; else -1. */
int64_t box_offset_of_run(const struct box *box, const struct box *part);
/* Memory in which to read a part of a box: its own place if it is in one piece there, and else
 * scratch, or NULL when there is none. The second call puts it in its place, if `is_read`. */
char *box_begin_part(const struct box *box, char *memory, const struct box *part, int size);
void box_end_part(const struct box *box, char *memory, const struct box *part, int size,
                  char *begun, bool is_read);

/* The first cell of a grid that holds an element of the box, and the next. Cells at the far edges
 * reach past the shape. */
struct box box_first_cell(const struct box *box, const int64_t *grid);
bool box_next_cell(const struct box *box, struct box *cell);

#endif
