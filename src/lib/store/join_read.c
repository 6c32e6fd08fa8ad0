/* Reads a box from parts that lie side by side. Every kind of join is read through this. */
#include "store/join.h"

int join_first_reaching(const struct join_layout *layout, int64_t position)
{
    int low = 0;
    for (int high = layout->count; low < high;) {
        const int middle = low + (high - low) / 2;
        if (layout->reach(layout, middle) < position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool join_next_overlap(const struct join_layout *layout, const struct box *box,
                       struct join_overlap *overlap)
{
    const int axis = layout->axis;
    if (overlap->index < 0 && axis >= 0)
        overlap->index = join_first_reaching(layout, box->start[axis]) - 1;
    while (++overlap->index < layout->count) {
        layout->place(layout, overlap->index, &overlap->place);
        if (axis >= 0 && overlap->place.start[axis] > box_last(box, axis))
            return false;
        if (box_count(&overlap->place) > 0 && box_intersect(box, &overlap->place, &overlap->wanted))
            return true;
    }
    return false;
}

tnsr_status join_read(struct join_layout *layout, const struct box *box, int size, void *to,
                      tnsr_error *error)
{
    struct join_overlap overlap;
    for (overlap.index = -1; join_next_overlap(layout, box, &overlap);) {
        char *memory = box_begin_part(box, to, &overlap.wanted, size);
        TRY_ALLOC(memory, error);
        const tnsr_status status = layout->read(layout, &overlap, memory, error);
        box_end_part(box, to, &overlap.wanted, size, memory, status == TNSR_OK);
        TRY(status);
    }
    return TNSR_OK;
}
