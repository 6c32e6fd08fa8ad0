/* Intersects boxes, copies between their memories, and steps through a grid. */
#include "store/box.h"

#include <stdlib.h>

#include "base/sizes.h"
#include "tensor/strided.h"

struct box box_of_whole(int rank, const int64_t *dims)
{
    struct box box = {.rank = rank, .dims = dims};
    for (int i = 0; i < rank; i++) {
        box.step[i] = 1;
        box.count[i] = dims[i];
    }
    return box;
}

bool box_equal(const struct box *a, const struct box *b)
{
    for (int i = 0; i < a->rank; i++)
        if (a->start[i] != b->start[i] || a->count[i] != b->count[i] ||
            (a->count[i] > 1 && a->step[i] != b->step[i]))
            return false;
    return true;
}

/* The common positions recur after the least common multiple of the steps, so only one such
 * period is searched, along the box whose step is longer. */
static bool intersect_axis(const struct box *a, const struct box *b, int i, struct box *common)
{
    const struct box *sparse = a->step[i] > b->step[i] ? a : b, *dense = sparse == a ? b : a;
    const int64_t step = sparse->step[i], last = min64(box_last(a, i), box_last(b, i)),
                  period = dense->step[i] / max64(gcd64(step, dense->step[i]), 1);
    int64_t at = sparse->start[i] + round_up(max64(dense->start[i] - sparse->start[i], 0), step);
    for (int64_t tried = 0; tried < period && at <= last; tried++, at += step) {
        if ((at - dense->start[i]) % dense->step[i] != 0)
            continue;
        common->start[i] = at;
        common->count[i] = (last - at) / step / period + 1;
        common->step[i] = common->count[i] > 1 ? step * period : 1;
        return true;
    }
    return false;
}

bool box_intersect(const struct box *a, const struct box *b, struct box *common)
{
    common->rank = a->rank;
    common->dims = a->dims;
    for (int i = 0; i < a->rank; i++)
        if (!intersect_axis(a, b, i, common))
            return false;
    return true;
}

/* Sets the strides of a part within a box's memory, and returns the offset of its first element. */
static int64_t locate(const struct box *box, const struct box *part, int64_t *strides)
{
    int64_t offset = 0;
    dims_strides(part->rank, box->count, strides);
    for (int i = 0; i < part->rank; i++) {
        offset += (part->start[i] - box->start[i]) / box->step[i] * strides[i];
        strides[i] *= part->step[i] / box->step[i];
    }
    return offset;
}

void box_copy_common(const struct box *to_box, void *to, const struct box *from_box,
                     const void *from, int size)
{
    struct box common;
    if (!box_intersect(to_box, from_box, &common))
        return;
    int64_t to_strides[TNSR_MAX_RANK], from_strides[TNSR_MAX_RANK];
    const int64_t to_offset = locate(to_box, &common, to_strides),
                  from_offset = locate(from_box, &common, from_strides);
    struct strided walk;
    walk.rank = 0;
    for (int i = 0; i < common.rank; i++)
        strided_add(&walk, common.count[i], to_strides[i], from_strides[i]);
    strided_copy((char *)to + to_offset * size, (const char *)from + from_offset * size, &walk,
                 size, plane_copy);
}

int64_t box_offset_of_run(const struct box *box, const struct box *part)
{
    int64_t strides[TNSR_MAX_RANK], dense = 1;
    const int64_t offset = locate(box, part, strides);
    for (int i = box->rank - 1; i >= 0; dense *= part->count[i--])
        if (part->count[i] > 1 && strides[i] != dense)
            return -1;
    return offset;
}

struct box box_first_cell(const struct box *box, const int64_t *grid)
{
    struct box cell = box_of_whole(box->rank, grid);
    cell.dims = box->dims;
    for (int i = 0; i < box->rank; i++)
        cell.start[i] = box->start[i] / grid[i] * grid[i];
    return cell;
}

bool box_next_cell(const struct box *box, struct box *cell)
{
    for (int i = box->rank - 1; i >= 0; i--) {
        const int64_t next =
            ceil_div(cell->start[i] + cell->count[i] - box->start[i], box->step[i]);
        const int64_t index = box->start[i] + (next < box->count[i] ? next * box->step[i] : 0);
        cell->start[i] = index / cell->count[i] * cell->count[i];
        if (next < box->count[i])
            return true;
    }
    return false;
}

char *box_begin_part(const struct box *box, char *memory, const struct box *part, int size)
{
    const int64_t offset = box_offset_of_run(box, part);
    return offset >= 0 ? memory + offset * size : malloc((size_t)(box_count(part) * size));
}

void box_end_part(const struct box *box, char *memory, const struct box *part, int size,
                  char *begun, bool is_read)
{
    if (box_offset_of_run(box, part) >= 0)
        return;
    if (is_read)
        box_copy_common(box, memory, part, begun, size);
    free(begun);
}
