/* A dataset's elements are read and written by tnsr's own stores wherever they can be: as bytes in
 * the file, or as raw chunks. libhdf5, which is serial, does the rest. */
#include <fcntl.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "formats/hdf5/h5.h"
#include "store/chunked.h"
#include "tensor/packing.h"

struct dataset_store {
    struct chunked_store chunked;
    struct h5_dataset dataset;
    bool is_sparse; /* it has been found to have chunks that were never written */
};

tnsr_status h5_select_box(const struct h5_scope *scope, hid_t dataset, int rank,
                          const struct box *box, hid_t *in_file, hid_t *in_memory)
{
    const struct shape counts = shape_make(rank, box->count);
    hsize_t start[TNSR_MAX_RANK], step[TNSR_MAX_RANK], count[TNSR_MAX_RANK];
    h5_dims(rank, box->start, start);
    h5_dims(rank, box->step, step);
    h5_dims(rank, box->count, count);
    TRY(h5_own(scope, *in_file = H5Dget_space(dataset)));
    if (rank > 0)
        TRY(h5_check(scope,
                     H5Sselect_hyperslab(*in_file, H5S_SELECT_SET, start, step, count, NULL)));
    return h5_create_space(scope, &counts, in_memory);
}

static tnsr_status transfer_locked(const struct h5_scope *scope, const struct h5_dataset *dataset,
                                   const struct box *box, void *data)
{
    hid_t in_file, in_memory;
    TRY(h5_select_box(scope, dataset->id, box->rank - dataset->type.array.rank, box, &in_file,
                      &in_memory));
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
        zero_bytes(data, box_count(box) * dtype_size(d->dataset.type.dtype));
    struct arena scratch = {0};
    const tnsr_status status =
        H5_LOCKED(d->chunked.store.label,
                  transfer_locked(&(struct h5_scope){&scratch, d->chunked.store.label, error},
                                  &d->dataset, box, data));
    arena_free(&scratch);
    return status;
}

/* libhdf5 takes the steps of the dataset's own axes, but not those of an array type's. */
static tnsr_status read_arrays(const struct dataset_store *d, const struct box *box, void *to,
                               tnsr_error *error)
{
    const int size = dtype_size(d->dataset.type.dtype);
    struct box whole_arrays = *box;
    for (int i = box->rank - d->dataset.type.array.rank; i < box->rank; i++) {
        whole_arrays.start[i] = 0;
        whole_arrays.step[i] = 1;
        whole_arrays.count[i] = d->dataset.shape.dims[i];
    }
    char *data = bulk_alloc(box_count(&whole_arrays) * size);
    TRY_ALLOC(data, error);
    const tnsr_status status = library_transfer(d, &whole_arrays, data, error);
    if (status == TNSR_OK)
        box_copy_common(box, to, &whole_arrays, data, size);
    free(data);
    return status;
}

static tnsr_status library_read(struct store *store, const struct box *box, void *to,
                                tnsr_error *error)
{
    const struct dataset_store *d = (struct dataset_store *)store;
    TRY((d->dataset.type.array.rank ? read_arrays : library_transfer)(d, box, to, error));
    if (d->dataset.type.big_endian)
        packing_swap_bytes(store->dtype, to, box_count(box));
    return TNSR_OK;
}

static tnsr_status library_write(struct store *store, const struct box *box, const void *from,
                                 const struct ticket *ticket, tnsr_error *error)
{
    if (ticket)
        TRY(ticket_wait(ticket, error));
    return library_transfer((struct dataset_store *)store, box, (void *)from, error);
}

/* Old indexes have no checksums, and one wrong bit in a key hides a chunk but still counts it. */
static tnsr_status check_absence(struct dataset_store *d, const struct box *chunk,
                                 tnsr_error *error)
{
    const hid_t space = H5Dget_space(d->dataset.id);
    hsize_t stored = 0, grid = 1;
    H5Dget_num_chunks(d->dataset.id, space, &stored);
    H5Sclose(space);
    for (int i = 0; i < chunk->rank; i++)
        grid *= (hsize_t)ceil_div(d->dataset.shape.dims[i], d->dataset.chunk[i]);
    d->is_sparse = stored != grid || d->dataset.file->is_growing;
    if (d->is_sparse)
        return TNSR_OK;
    return fail_data(error, "%s: its index of chunks is damaged: the chunk at %s cannot be found",
                     d->chunked.store.label, dims_format(chunk->rank, chunk->start).text);
}

static herr_t locate_chunk(hid_t id, const hsize_t *offset, uint32_t *skipped, struct coder *coder,
                           struct h5_postponed_read *read)
{
    read->to = coder->data;
    h5_postpone_read(read);
    const herr_t outcome = H5Dread_chunk(id, H5P_DEFAULT, offset, skipped, coder->data);
    h5_postpone_read(NULL);
    return outcome;
}

static tnsr_status fetch_locked(struct dataset_store *d, const struct box *chunk,
                                struct coder *coder, uint32_t *skipped,
                                struct h5_postponed_read *read, tnsr_error *error)
{
    hsize_t size = 0, offset[TNSR_MAX_RANK + 1] = {0};
    h5_dims(chunk->rank, chunk->start, offset);
    if (H5Dget_chunk_storage_size(d->dataset.id, offset, &size) < 0 || size == 0)
        return d->is_sparse ? TNSR_OK : check_absence(d, chunk, error);
    TRY(chunked_reserve(&d->chunked, coder, size, error));
    return h5_check(&(struct h5_scope){NULL, d->chunked.store.label, error},
                    locate_chunk(d->dataset.id, offset, skipped, coder, read));
}

static tnsr_status fetch_chunk(struct chunked_store *chunked, const struct box *chunk,
                               struct coder *coder, uint32_t *skipped, tnsr_error *error)
{
    struct h5_postponed_read read = {0};
    TRY(H5_LOCKED(chunked->store.label, fetch_locked((struct dataset_store *)chunked, chunk, coder,
                                                     skipped, &read, error)));
    return read.from.read ? read.from.read(&read.from, read.offset, read.to, read.size, error)
                          : TNSR_OK;
}

/* libhdf5 tells a chunk's place quickly only by reading it, so the driver is made to stop short. */
static void prefetch_chunk(struct chunked_store *chunked, const struct box *chunk,
                           enum prefetch_step what)
{
    const hid_t id = ((struct dataset_store *)chunked)->dataset.id;
    hsize_t offset[TNSR_MAX_RANK + 1] = {0};
    struct h5_postponed_read read = {0};
    struct coder coder = {0};
    hsize_t size = 0;
    if (what != PREFETCH_ELEMENTS)
        return;
    h5_dims(chunk->rank, chunk->start, offset);
    h5_enter(chunked->store.label);
    if (H5Dget_chunk_storage_size(id, offset, &size) >= 0 && size > 0 &&
        chunked_reserve(chunked, &coder, size, NULL) == TNSR_OK)
        (void)locate_chunk(id, offset, &(uint32_t){0}, &coder, &read);
    h5_leave();
    coder_free(&coder);
    bytes_prefetch(&read.from, read.offset, read.size);
}

static tnsr_status read_fill_values(struct chunked_store *chunked, const struct box *part, void *to,
                                    tnsr_error *error)
{
    return library_transfer((struct dataset_store *)chunked, part, to, error);
}

static tnsr_status commit_chunk(struct chunked_store *chunked, const struct box *chunk,
                                const struct coded_chunk *coded, tnsr_error *error)
{
    const struct h5_dataset *dataset = &((struct dataset_store *)chunked)->dataset;
    hsize_t offset[TNSR_MAX_RANK + 1] = {0};
    h5_dims(chunk->rank, chunk->start, offset);
    TRY(H5_LOCKED(chunked->store.label,
                  h5_check(&(struct h5_scope){NULL, chunked->store.label, error},
                           H5Dwrite_chunk(dataset->id, H5P_DEFAULT, coded->skipped, offset,
                                          (size_t)coded->size, coded->data))));
    return h5_file_check(dataset->file, error);
}

/* The offset of a contiguous dataset's bytes, or -1. An unallocated one may claim a false one. */
static int64_t contiguous_offset(const struct h5_dataset *dataset, hid_t creation, int64_t bytes)
{
    if (!(dataset->type.plain || dataset->type.record_bytes) ||
        H5Pget_layout(creation) != H5D_CONTIGUOUS || H5Pget_external_count(creation) != 0 ||
        bytes == 0 || H5Dget_storage_size(dataset->id) != (hsize_t)bytes)
        return -1;
    const haddr_t offset = H5Dget_offset(dataset->id);
    return offset > (haddr_t)(INT64_MAX - bytes) ? -1 : (int64_t)offset;
}

/* What the file has for each element of its dataspace. */
static int64_t stored_bytes(const struct h5_type *type)
{
    return type->record_bytes ? type->record_bytes
                              : shape_count(&type->array) * dtype_size(type->dtype);
}

static const int64_t *field_strides(const struct h5_dataset *dataset, struct arena *arena)
{
    const int own_rank = dataset->shape.rank - dataset->type.array.rank;
    int64_t *strides = ARENA_NEW(arena, int64_t, dataset->shape.rank),
            stride = dtype_size(dataset->type.dtype);
    for (int i = dataset->shape.rank - 1; strides && i >= 0; stride *= dataset->shape.dims[i--])
        strides[i] = stride = i == own_rank - 1 ? dataset->type.record_bytes : stride;
    return strides;
}

static tnsr_status open_contiguous(const struct h5_scope *scope, const struct h5_dataset *dataset,
                                   int64_t offset, int64_t size, struct store **store)
{
    struct bytes *bytes = ARENA_NEW(scope->arena, struct bytes, 1);
    TRY_ALLOC(bytes, scope->error);
    *bytes = h5_object_bytes(dataset->id);
    bytes->label = scope->label;
    /* It is only an aid: writes into claimed space are quicker, and a lack of it shows then. */
    if (dataset->writes && !dataset->file->is_dry_run)
        fallocate(bytes->fd, FALLOC_FL_KEEP_SIZE, offset, size);
    struct flat_layout layout = {bytes, offset + dataset->type.field_offset,
                                 dataset->type.big_endian};
    if (dataset->type.record_bytes) {
        layout.strides = field_strides(dataset, scope->arena);
        TRY_ALLOC(layout.strides, scope->error);
    }
    return flat_store_open(store, scope->arena, layout, dataset->type.dtype, &dataset->shape,
                           scope->error);
}

tnsr_status h5_dataset_store(const struct h5_scope *scope, const struct h5_dataset *dataset,
                             struct store **store)
{
    const struct h5_type *type = &dataset->type;
    const int own_rank = dataset->shape.rank - type->array.rank;
    hid_t creation;
    TRY(h5_own(scope, creation = H5Dget_create_plist(dataset->id)));
    int64_t bytes;
    if (__builtin_mul_overflow(dims_count(own_rank, dataset->shape.dims), stored_bytes(type),
                               &bytes))
        bytes = 0;
    const int64_t offset = contiguous_offset(dataset, creation, bytes);
    if (offset >= 0)
        return open_contiguous(scope, dataset, offset, bytes, store);
    struct dataset_store *d = ARENA_NEW(scope->arena, struct dataset_store, 1);
    TRY_ALLOC(d, scope->error);
    struct chunked_store *chunked = &d->chunked;
    *store = &chunked->store;
    **store = (struct store){.read = library_read,
                             .write = library_write,
                             .dtype = dataset->type.dtype,
                             .shape = dataset->shape,
                             .access = STORE_FILE,
                             .cost = h5_object_bytes(dataset->id).cost,
                             .label = scope->label};
    d->dataset = *dataset;
    if (!dataset->chunk)
        return TNSR_OK;
    chunked->pipeline =
        (struct pipeline){.filters = dataset->filters,
                          .count = dataset->filter_count,
                          .element_bytes = (int)stored_bytes(type),
                          .chunk_bytes = dims_count(own_rank, dataset->chunk) * stored_bytes(type)};
    TRY(pipeline_prepare(&chunked->pipeline, scope->label, scope->error));
    /* libhdf5 reads part of a large unfiltered chunk without the rest. */
    if (!dataset->writes && dataset->filter_count == 0 && chunked->pipeline.chunk_bytes > 4 * MIB)
        return TNSR_OK;
    chunked->store.access = STORE_CHUNKED;
    chunked->store.chunk = dataset->chunk;
    unsigned options = 0;
    H5Pget_chunk_opts(creation, &options);
    /* Plans count only a field's own bytes, so each thread may hold only a small chunk of records.
     */
    const bool can_pick = type->record_bytes && chunked->pipeline.chunk_bytes <= 4 * MIB;
    if ((type->plain || can_pick) && type->array.rank == 0 && options == 0 &&
        pipeline_is_built_in(&chunked->pipeline)) {
        chunked->store.read = chunked_read;
        chunked->store.write = chunked_write;
        chunked->big_endian = dataset->type.big_endian;
        chunked->field_offset = type->field_offset;
        chunked->fetch = fetch_chunk;
        chunked->prefetch = prefetch_chunk;
        chunked->store.prefetch = chunked_prefetch;
        chunked->read_absent = read_fill_values;
        chunked->commit = commit_chunk;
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
