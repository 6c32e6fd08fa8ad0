/* Three ways to a dataset's elements, fastest first: its bytes in the file, its raw chunks coded
 * in parallel, or libhdf5's own serial reading and writing. */
#include <fcntl.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "store/hdf5/h5.h"
#include "tensor/packing.h"
#include "tensor/strided.h"

struct dataset_store {
    struct store store;
    struct h5_dataset dataset;
    struct h5_pipeline pipeline;
};

static tnsr_status select_box(const struct h5_scope *scope, const struct h5_dataset *dataset,
                              const struct box *box, hid_t *in_file, hid_t *in_memory)
{
    const int rank = box->rank - dataset->type.array.rank;
    const struct shape counts = shape_make(rank, box->count);
    hsize_t start[TNSR_MAX_RANK], step[TNSR_MAX_RANK], count[TNSR_MAX_RANK];
    h5_dims(rank, box->start, start);
    h5_dims(rank, box->step, step);
    h5_dims(rank, box->count, count);
    TRY(h5_own(scope, *in_file = H5Dget_space(dataset->id)));
    if (rank > 0)
        TRY(h5_check(scope,
                     H5Sselect_hyperslab(*in_file, H5S_SELECT_SET, start, step, count, NULL)));
    return h5_create_space(scope, &counts, in_memory);
}

static tnsr_status transfer_locked(const struct h5_scope *scope, const struct h5_dataset *dataset,
                                   const struct box *box, void *data)
{
    hid_t in_file, in_memory;
    TRY(select_box(scope, dataset, box, &in_file, &in_memory));
    const tnsr_status status = h5_check(
        scope,
        dataset->writes
            ? H5Dwrite(dataset->id, dataset->type.memory, in_memory, in_file, H5P_DEFAULT, data)
            : H5Dread(dataset->id, dataset->type.memory, in_memory, in_file, H5P_DEFAULT, data));
    TRY(h5_file_check(dataset->file, scope->error));
    return status;
}

/* The axes of an array type are always transferred whole. */
static tnsr_status library_transfer(const struct dataset_store *d, const struct box *box,
                                    void *data, tnsr_error *error)
{
    /* Where a dataset has no fill value, libhdf5 leaves unwritten parts as it found them. */
    if (!d->dataset.writes)
        zero_bytes(data, dims_count(box->rank, box->count) * dtype_size(d->store.dtype));
    struct arena scratch = {0};
    const tnsr_status status = H5_LOCKED(transfer_locked(
        &(struct h5_scope){&scratch, d->store.label, error}, &d->dataset, box, data));
    arena_free(&scratch);
    return status;
}

/* Copies what two boxes share, where the outer one has steps of 1. */
static void copy_overlap(const struct box *box, char *box_data, const struct box *outer,
                         char *outer_data, int size, bool into_box)
{
    int64_t box_strides[TNSR_MAX_RANK], outer_strides[TNSR_MAX_RANK];
    dims_strides(box->rank, box->count, box_strides);
    dims_strides(box->rank, outer->count, outer_strides);
    struct strided walk;
    walk.rank = 0;
    for (int i = 0; i < box->rank; i++) {
        const int64_t first = ceil_div(max64(outer->start[i] - box->start[i], 0), box->step[i]);
        const int64_t end =
            min64(box->count[i],
                  ceil_div(outer->start[i] + outer->count[i] - box->start[i], box->step[i]));
        const int64_t outer_stride = outer_strides[i] * box->step[i];
        box_data += first * box_strides[i] * size;
        outer_data +=
            (box->start[i] + first * box->step[i] - outer->start[i]) * outer_strides[i] * size;
        strided_add(&walk, end - first, into_box ? box_strides[i] : outer_stride,
                    into_box ? outer_stride : box_strides[i]);
    }
    strided_copy(into_box ? box_data : outer_data, into_box ? outer_data : box_data, &walk, size,
                 plane_copy);
}

/* Reads a box with steps of 1 through libhdf5, and keeps the part that `box` wants. */
static tnsr_status library_read_part(const struct dataset_store *d, const struct box *outer,
                                     const struct box *box, void *to, tnsr_error *error)
{
    const int size = dtype_size(d->store.dtype);
    char *data = bulk_alloc(dims_count(outer->rank, outer->count) * size);
    TRY_ALLOC(data, error);
    const tnsr_status status = library_transfer(d, outer, data, error);
    if (status == TNSR_OK)
        copy_overlap(box, to, outer, data, size, true);
    free(data);
    return status;
}

static void settle_byte_order(const struct dataset_store *d, const struct box *box, void *data)
{
    if (d->dataset.type.big_endian)
        packing_swap_bytes(d->store.dtype, data, dims_count(box->rank, box->count));
}

static tnsr_status library_read(struct store *store, const struct box *box, void *to,
                                tnsr_error *error)
{
    const struct dataset_store *d = (struct dataset_store *)store;
    if (d->dataset.type.array.rank == 0) {
        TRY(library_transfer(d, box, to, error));
    } else {
        struct box outer = *box, inner = *box;
        /* libhdf5 takes the steps of the dataset's own axes, which leaves those of the array's. */
        for (int i = 0; i < box->rank; i++) {
            if (i < box->rank - d->dataset.type.array.rank) {
                inner.step[i] = 1;
            } else {
                outer.start[i] = 0;
                outer.count[i] = store->shape.dims[i];
            }
        }
        TRY(library_read_part(d, &outer, &inner, to, error));
    }
    settle_byte_order(d, box, to);
    return TNSR_OK;
}

static tnsr_status library_write(struct store *store, const struct box *box, const void *from,
                                 const struct turn *turn, tnsr_error *error)
{
    if (turn)
        TRY(turn_wait(turn, error));
    return library_transfer((struct dataset_store *)store, box, (void *)from, error);
}

static int64_t chunk_start(const struct store *store, int axis, int64_t index)
{
    return index / store->chunk[axis] * store->chunk[axis];
}

static struct box first_chunk(const struct store *store, const struct box *box)
{
    struct box chunk = {.rank = box->rank};
    for (int i = 0; i < box->rank; i++) {
        chunk.start[i] = chunk_start(store, i, box->start[i]);
        chunk.step[i] = 1;
        chunk.count[i] = store->chunk[i];
    }
    return chunk;
}

/* Moves on to the next chunk that holds an element of the box. */
static bool next_chunk(const struct store *store, const struct box *box, struct box *chunk)
{
    for (int i = box->rank - 1; i >= 0; i--) {
        const int64_t next =
            ceil_div(chunk->start[i] + chunk->count[i] - box->start[i], box->step[i]);
        chunk->start[i] =
            chunk_start(store, i, box->start[i] + (next < box->count[i] ? next * box->step[i] : 0));
        if (next < box->count[i])
            return true;
    }
    return false;
}

/* Leaves coder->size at 0 for a chunk that libhdf5 will not hand over, as one never written. */
static tnsr_status fetch_chunk(const struct dataset_store *d, const struct box *chunk,
                               struct h5_coder *coder, uint32_t *skipped, tnsr_error *error)
{
    hsize_t offset[TNSR_MAX_RANK + 1] = {0}, size = 0;
    h5_dims(chunk->rank, chunk->start, offset);
    coder->size = 0;
    if (H5Dget_chunk_storage_size(d->dataset.id, offset, &size) < 0 || size == 0)
        return TNSR_OK;
    if (size > 2 * (hsize_t)d->pipeline.chunk_bytes + 4096)
        return fail_data(error, "%s: a chunk is damaged: it is far larger than its elements",
                         d->store.label);
    TRY_ALLOC(h5_coder_reserve(coder, max64((int64_t)size, d->pipeline.chunk_bytes)), error);
    coder->size = (int64_t)size;
    return h5_check(&(struct h5_scope){NULL, d->store.label, error},
                    H5Dread_chunk(d->dataset.id, H5P_DEFAULT, offset, skipped, coder->data));
}

static bool is_same_box(const struct box *a, const struct box *b)
{
    for (int i = 0; i < a->rank; i++)
        if (a->start[i] != b->start[i] || a->count[i] != b->count[i] ||
            (a->count[i] > 1 && a->step[i] != b->step[i]))
            return false;
    return true;
}

static tnsr_status read_chunk(const struct dataset_store *d, const struct box *chunk,
                              struct h5_coder *coder, const struct box *box, void *to,
                              tnsr_error *error)
{
    uint32_t skipped = 0;
    TRY(H5_LOCKED(fetch_chunk(d, chunk, coder, &skipped, error)));
    if (coder->size == 0) {
        struct box inside = *chunk;
        for (int i = 0; i < chunk->rank; i++) {
            inside.start[i] = max64(chunk->start[i], box->start[i]);
            inside.count[i] = min64(chunk->start[i] + chunk->count[i],
                                    box->start[i] + (box->count[i] - 1) * box->step[i] + 1) -
                              inside.start[i];
        }
        return library_read_part(d, &inside, box, to, error);
    }
    const bool is_whole = is_same_box(box, chunk);
    const char *failure = h5_decode(&d->pipeline, skipped, coder, is_whole ? to : NULL);
    if (failure)
        return fail_data(error, "%s: the chunk at %s cannot be read: %s", d->store.label,
                         dims_format(chunk->rank, chunk->start).text, failure);
    if (!is_whole)
        copy_overlap(box, to, chunk, coder->data, dtype_size(d->store.dtype), true);
    return TNSR_OK;
}

static tnsr_status chunked_read(struct store *store, const struct box *box, void *to,
                                tnsr_error *error)
{
    const struct dataset_store *d = (struct dataset_store *)store;
    struct h5_coder coder = {0};
    struct box chunk = first_chunk(store, box);
    tnsr_status status;
    do
        status = read_chunk(d, &chunk, &coder, box, to, error);
    while (status == TNSR_OK && next_chunk(store, box, &chunk));
    h5_coder_free(&coder);
    settle_byte_order(d, box, to);
    return status;
}

struct coded_chunk {
    struct coded_chunk *next;
    uint32_t skipped;
    int64_t size;
    char data[];
};

static tnsr_status encode_chunks(const struct dataset_store *d, const struct box *box,
                                 const void *from, struct h5_coder *coder,
                                 struct coded_chunk **list, tnsr_error *error)
{
    struct box chunk = first_chunk(&d->store, box);
    do {
        TRY_ALLOC(h5_coder_reserve(coder, coder->size = d->pipeline.chunk_bytes), error);
        for (int i = 0; i < box->rank; i++)
            if (chunk.start[i] + chunk.count[i] > d->store.shape.dims[i])
                zero_bytes(coder->data, coder->size);
        copy_overlap(box, (char *)from, &chunk, coder->data, dtype_size(d->store.dtype), false);
        uint32_t skipped;
        const char *failure = h5_encode(&d->pipeline, &skipped, coder);
        if (failure)
            return fail_data(error, "%s: %s", d->store.label, failure);
        TRY_ALLOC(*list = malloc(sizeof **list + (size_t)coder->size), error);
        **list = (struct coded_chunk){NULL, skipped, coder->size};
        copy_bytes((*list)->data, coder->data, coder->size);
        list = &(*list)->next;
    } while (next_chunk(&d->store, box, &chunk));
    return TNSR_OK;
}

static tnsr_status commit_chunks(const struct dataset_store *d, const struct box *box,
                                 const struct coded_chunk *coded, tnsr_error *error)
{
    for (struct box chunk = first_chunk(&d->store, box); coded;
         coded = coded->next, next_chunk(&d->store, box, &chunk)) {
        hsize_t offset[TNSR_MAX_RANK + 1] = {0};
        h5_dims(chunk.rank, chunk.start, offset);
        TRY(h5_check(&(struct h5_scope){NULL, d->store.label, error},
                     H5Dwrite_chunk(d->dataset.id, H5P_DEFAULT, coded->skipped, offset,
                                    (size_t)coded->size, coded->data)));
        TRY(h5_file_check(d->dataset.file, error));
    }
    return TNSR_OK;
}

static tnsr_status chunked_write(struct store *store, const struct box *box, const void *from,
                                 const struct turn *turn, tnsr_error *error)
{
    const struct dataset_store *d = (struct dataset_store *)store;
    struct h5_coder coder = {0};
    struct coded_chunk *list = NULL;
    tnsr_status status = encode_chunks(d, box, from, &coder, &list, error);
    h5_coder_free(&coder);
    if (status == TNSR_OK && turn)
        status = turn_wait(turn, error);
    if (status == TNSR_OK)
        status = H5_LOCKED(commit_chunks(d, box, list, error));
    for (struct coded_chunk *next; list; list = next) {
        next = list->next;
        free(list);
    }
    return status;
}

/* The offset of a contiguous dataset's bytes, or -1. An unallocated one may claim a false one. */
static int64_t contiguous_offset(const struct h5_dataset *dataset, hid_t creation, int64_t bytes)
{
    if (!dataset->type.plain || H5Pget_layout(creation) != H5D_CONTIGUOUS ||
        H5Pget_external_count(creation) != 0 || bytes == 0 ||
        H5Dget_storage_size(dataset->id) != (hsize_t)bytes)
        return -1;
    const haddr_t offset = H5Dget_offset(dataset->id);
    return offset > (haddr_t)(INT64_MAX - bytes) ? -1 : (int64_t)offset;
}

static tnsr_status open_contiguous(const struct h5_scope *scope, const struct h5_dataset *dataset,
                                   int64_t offset, int64_t size, struct store **store)
{
    struct bytes *bytes = ARENA_NEW(scope->arena, struct bytes, 1);
    TRY_ALLOC(bytes, scope->error);
    *bytes = bytes_of_file(h5_object_fd(dataset->id), scope->label);
    /* It is only an aid: writes into claimed space are quicker, and a lack of it shows then. */
    if (dataset->writes)
        fallocate(bytes->fd, FALLOC_FL_KEEP_SIZE, offset, size);
    return flat_store_open(store, scope->arena,
                           (struct flat_layout){bytes, offset, dataset->type.big_endian},
                           dataset->type.dtype, &dataset->shape, scope->error);
}

tnsr_status h5_dataset_store(const struct h5_scope *scope, const struct h5_dataset *dataset,
                             struct store **store)
{
    const int size = dtype_size(dataset->type.dtype);
    hid_t creation;
    TRY(h5_own(scope, creation = H5Dget_create_plist(dataset->id)));
    const int64_t bytes = shape_count(&dataset->shape) * size,
                  offset = contiguous_offset(dataset, creation, bytes);
    if (offset >= 0)
        return open_contiguous(scope, dataset, offset, bytes, store);
    struct dataset_store *d = ARENA_NEW(scope->arena, struct dataset_store, 1);
    TRY_ALLOC(d, scope->error);
    *store = &d->store;
    *d = (struct dataset_store){{library_read, library_write, .dtype = dataset->type.dtype,
                                 .shape = dataset->shape, .access = STORE_FILE,
                                 .label = scope->label},
                                *dataset};
    if (!dataset->chunk)
        return TNSR_OK;
    d->pipeline = (struct h5_pipeline){dataset->filters, dataset->filter_count, size,
                                       dims_count(dataset->shape.rank, dataset->chunk) * size};
    /* libhdf5 reads part of a large unfiltered chunk without the rest. */
    if (!dataset->writes && dataset->filter_count == 0 && d->pipeline.chunk_bytes > 4 * MIB)
        return TNSR_OK;
    d->store.access = STORE_CHUNKED;
    COPY_ITEMS(d->store.chunk, dataset->chunk, dataset->shape.rank);
    unsigned options = 0;
    H5Pget_chunk_opts(creation, &options);
    if (dataset->type.plain && dataset->type.array.rank == 0 && options == 0 &&
        h5_pipeline_is_built_in(&d->pipeline)) {
        d->store.read = chunked_read;
        d->store.write = chunked_write;
    }
    return TNSR_OK;
}

tnsr_status h5_transfer_bytes(struct store *store, struct bytes *spool, bool to_store,
                              tnsr_error *error)
{
    const int64_t total = store->shape.dims[0];
    const int64_t piece = store->access == STORE_CHUNKED ? round_up(MIB, store->chunk[0]) : MIB;
    char *buffer = malloc((size_t)piece);
    TRY_ALLOC(buffer, error);
    tnsr_status status = TNSR_OK;
    for (int64_t done = 0; done < total && status == TNSR_OK; done += piece) {
        const struct box box = {1, &total, {done}, {1}, {min64(piece, total - done)}};
        status = to_store ? spool->read(spool, done, buffer, box.count[0], error)
                          : store->read(store, &box, buffer, error);
        if (status == TNSR_OK)
            status = to_store ? store->write(store, &box, buffer, NULL, error)
                              : spool->write(spool, done, buffer, box.count[0], error);
    }
    free(buffer);
    return status;
}
