/* Reads and writes boxes a chunk at a time, through a pipeline of codecs. */
#include "store/chunked.h"

#include <stdlib.h>

#include "base/sizes.h"
#include "tensor/packing.h"
#include "tensor/strided.h"

tnsr_status chunked_reserve(const struct chunked_store *chunked, struct coder *coder, uint64_t size,
                            tnsr_error *error)
{
    if (coder->is_borrowed) {
        coder->size = (int64_t)size;
        return coder->size == chunked->pipeline.chunk_bytes
                   ? TNSR_OK
                   : fail_data(error, "%s: a chunk is damaged: it has the wrong size",
                               chunked->store.label);
    }
    if (size > 2 * (uint64_t)chunked->pipeline.chunk_bytes + 4096)
        return fail_data(error, "%s: a chunk is damaged: it is far larger than its elements",
                         chunked->store.label);
    TRY_ALLOC(coder_reserve(coder, max64((int64_t)size, chunked->pipeline.chunk_bytes)), error);
    coder->size = (int64_t)size;
    return TNSR_OK;
}

static void reorder(const struct chunked_store *chunked, const char *from, char *to, bool to_stored)
{
    const struct store *store = &chunked->store;
    int64_t stored[TNSR_MAX_RANK] = {0}, dense[TNSR_MAX_RANK], stride = 1;
    struct strided walk = {0};
    dims_strides(store->shape.rank, store->chunk, dense);
    for (int i = store->shape.rank - 1; i >= 0; stride *= store->chunk[chunked->order[i--]])
        stored[chunked->order[i]] = stride;
    for (int i = 0; i < store->shape.rank; i++)
        strided_add(&walk, store->chunk[i], (to_stored ? stored : dense)[i],
                    (to_stored ? dense : stored)[i]);
    strided_copy(to, from, &walk, dtype_size(store->dtype), plane_copy);
}

static void pick_field(const struct chunked_store *chunked, const char *records, char *to)
{
    const int64_t size = dtype_size(chunked->store.dtype), stride = chunked->pipeline.element_bytes,
                  unit = gcd64(size, stride);
    struct strided walk = {0};
    strided_add(&walk, chunked->pipeline.chunk_bytes / stride, size / unit, stride / unit);
    strided_add(&walk, size / unit, 1, 1);
    strided_copy(to, records + chunked->field_offset, &walk, (int)unit, plane_copy);
}

static tnsr_status read_chunk(struct chunked_store *chunked, const struct box *chunk,
                              struct coder *coder, const struct box *box, char *to,
                              tnsr_error *error)
{
    const int size = dtype_size(chunked->store.dtype);
    struct box wanted;
    uint32_t skipped = 0;
    box_intersect(box, chunk, &wanted);
    /* A chunk that is one run of the box is decoded in place, so that a huge one is held once less.
     * If it is not coded, it is read there. */
    const int64_t offset = box_equal(&wanted, chunk) ? box_offset_of_run(box, chunk) : -1;
    char *place = offset < 0 ? NULL : to + offset * size;
    const bool tensors = chunked->pipeline.element_bytes > size, moves = tensors || chunked->order;
    struct coder direct = {place, .is_borrowed = place && !moves && chunked->pipeline.count == 0};
    coder->size = 0;
    TRY(chunked->fetch(chunked, chunk, direct.is_borrowed ? &direct : coder, &skipped, error));
    if (direct.size > 0)
        return TNSR_OK;
    if (coder->size == 0) {
        TRY_ALLOC(coder_reserve(coder, box_count(&wanted) * size), error);
        TRY(chunked->read_absent(chunked, &wanted, coder->data, error));
        box_copy_common(box, to, &wanted, coder->data, size);
        return TNSR_OK;
    }
    const char *failure = pipeline_decode(&chunked->pipeline, skipped, coder, moves ? NULL : place);
    if (failure)
        return fail_data(error, "%s: the chunk at %s cannot be read: %s", chunked->store.label,
                         dims_format(chunk->rank, chunk->start).text, failure);
    if (tensors)
        pick_field(chunked, coder->data, place ? place : coder->spare);
    else if (chunked->order)
        reorder(chunked, coder->data, place ? place : coder->spare, false);
    if (!place)
        box_copy_common(box, to, chunk, moves ? coder->spare : coder->data, size);
    return TNSR_OK;
}

void chunked_prefetch(struct store *store, const struct box *box, enum prefetch_step what)
{
    struct chunked_store *chunked = (struct chunked_store *)store;
    struct box chunk = box_first_cell(box, store->chunk);
    do
        chunked->prefetch(chunked, &chunk, what);
    while (box_next_cell(box, &chunk));
}

tnsr_status chunked_read(struct store *store, const struct box *box, void *to, tnsr_error *error)
{
    struct chunked_store *chunked = (struct chunked_store *)store;
    struct coder coder = {0};
    struct box chunk = box_first_cell(box, store->chunk);
    tnsr_status status;
    store_prefetch(store, box, PREFETCH_PLACES);
    store_prefetch(store, box, PREFETCH_ELEMENTS);
    do
        status = read_chunk(chunked, &chunk, &coder, box, to, error);
    while (status == TNSR_OK && box_next_cell(box, &chunk));
    coder_free(&coder);
    if (chunked->big_endian)
        packing_swap_bytes(store->dtype, to, box_count(box));
    return status;
}

tnsr_status coded_chunk_make(struct coded_chunk **out, const struct pipeline *pipeline,
                             struct coder *coder, const char *label, tnsr_error *error)
{
    uint32_t skipped;
    const char *failure = pipeline_encode(pipeline, &skipped, coder);
    if (failure)
        return fail_data(error, "%s: %s", label, failure);
    *out = malloc(sizeof **out + (size_t)coder->size);
    TRY_ALLOC(*out, error);
    **out = (struct coded_chunk){.skipped = skipped, .size = coder->size};
    copy_bytes((*out)->data, coder->data, coder->size);
    return TNSR_OK;
}

static tnsr_status encode_chunks(const struct chunked_store *chunked, const struct box *box,
                                 const void *from, struct coder *coder, struct coded_chunk **list,
                                 tnsr_error *error)
{
    const struct store *store = &chunked->store;
    struct box chunk = box_first_cell(box, store->chunk);
    do {
        coder->size = chunked->pipeline.chunk_bytes;
        TRY_ALLOC(coder_reserve(coder, coder->size), error);
        char *dense = chunked->order ? coder->spare : coder->data;
        bool is_at_edge = false;
        for (int i = 0; i < box->rank; i++)
            is_at_edge |= box_last(&chunk, i) >= store->shape.dims[i];
        if (is_at_edge)
            plane_copy(dense, chunked->fill ? chunked->fill : (uint64_t[2]){0},
                       &(struct plane){.rows = 1, .columns = box_count(&chunk), .to_column = 1},
                       dtype_size(store->dtype));
        box_copy_common(&chunk, dense, box, from, dtype_size(store->dtype));
        if (chunked->order)
            reorder(chunked, dense, coder->data, true);
        TRY(coded_chunk_make(list, &chunked->pipeline, coder, store->label, error));
        list = &(*list)->next;
    } while (box_next_cell(box, &chunk));
    return TNSR_OK;
}

tnsr_status chunked_write(struct store *store, const struct box *box, const void *from,
                          const struct ticket *ticket, tnsr_error *error)
{
    struct chunked_store *chunked = (struct chunked_store *)store;
    struct coder coder = {0};
    struct coded_chunk *list = NULL;
    tnsr_status status = encode_chunks(chunked, box, from, &coder, &list, error);
    coder_free(&coder);
    if (status == TNSR_OK && ticket && !chunked->commits_freely)
        status = ticket_wait(ticket, error);
    struct box chunk = box_first_cell(box, store->chunk);
    for (struct coded_chunk *next; list; list = next, box_next_cell(box, &chunk)) {
        if (status == TNSR_OK)
            status = chunked->commit(chunked, &chunk, list, error);
        next = list->next;
        free(list);
    }
    return status;
}

void chunked_choose(const struct shape *shape, int size, int64_t *chunk)
{
    int64_t room = MIB / size;
    for (int i = shape->rank - 1; i >= 0; i--) {
        const int64_t extent = max64(shape->dims[i], 1);
        chunk[i] = ceil_div(extent, ceil_div(extent, max64(room, 1)));
        room = chunk[i] < extent ? 1 : room / chunk[i];
    }
}

void chunked_choose_growing(const struct shape *shape, int size, int64_t *chunk)
{
    enum { LEAST_BYTES = 64 << 10 };
    struct shape grown = *shape;
    const int64_t row_bytes = max64(dims_count(shape->rank - 1, shape->dims + 1), 1) * size;
    grown.dims[0] = max64(shape->dims[0], LEAST_BYTES / row_bytes);
    chunked_choose(&grown, size, chunk);
}

void chunked_divide(const struct shape *whole, int size, int64_t *part)
{
    int64_t room = 2 * MIB / size;
    for (int i = whole->rank - 1; i >= 0; i--) {
        part[i] = max64(min64(whole->dims[i], room), 1);
        while (part[i] > 1 && whole->dims[i] % part[i])
            part[i]--;
        room = part[i] < whole->dims[i] ? 1 : room / part[i];
    }
}
