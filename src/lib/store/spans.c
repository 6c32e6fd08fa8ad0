/* Cuts a box at a store's chunks, and picks its elements out of the spans that hold them. */
#include "store/spans.h"

#include <stdlib.h>

static struct box span_of(const struct store *store, const struct box *part, bool whole_rows)
{
    struct box span = box_of_whole(store->shape.rank, store->shape.dims);
    for (int i = 0; i < (whole_rows ? 1 : span.rank); i++) {
        span.start[i] = part->start[i];
        span.count[i] = box_last(part, i) + 1 - part->start[i];
    }
    return span;
}

tnsr_status spans_read(const struct store *store, const struct box *box, void *to, bool whole_rows,
                       span_reader *read, void *context, tnsr_error *error)
{
    const int size = dtype_size(store->dtype);
    struct box cell = box_first_cell(box, store->chunk), part;
    tnsr_status status = TNSR_OK;
    char *scratch = NULL;
    do {
        if (!box_intersect(box, &cell, &part))
            continue;
        const struct box span = span_of(store, &part, whole_rows);
        const int64_t offset =
            box_count(&span) == box_count(&part) ? box_offset_of_run(box, &part) : -1;
        if (offset < 0 && !scratch)
            scratch = malloc((size_t)(dims_count(store->shape.rank, store->chunk) * size));
        TRY_ALLOC(offset >= 0 || scratch, error);
        status = read(context, &span, offset < 0 ? scratch : (char *)to + offset * size, error);
        if (offset < 0 && status == TNSR_OK)
            box_copy_common(box, to, &span, scratch, size);
    } while (status == TNSR_OK && box_next_cell(box, &cell));
    free(scratch);
    return status;
}
