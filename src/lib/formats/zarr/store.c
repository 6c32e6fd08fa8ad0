/* Finding an array's chunks: each in a file, or at the place in a shard that its index gives. */
#include "base/sizes.h"
#include "formats/zarr/zarr.h"
#include "tensor/packing.h"

enum { REMEMBERED_SHARDS = 509, LARGEST_PLAIN_READ = 4 << 20 };

struct array_store {
    struct chunked_store chunked;
    const struct zarr_store *keys;
    const char *path, *metadata_key;
    const struct tensor_entry *entry;
    atomic_int_fast64_t stamp;
    struct zarr_array array;
    atomic_int_fast64_t verified[REMEMBERED_SHARDS]; /* the stamps of shards whose index is sound */
};

int64_t zarr_place_in_file(const struct zarr_array *array, const struct box *chunk, int64_t *count)
{
    int64_t place = 0;
    *count = 1;
    for (const int *axis = array->index_order; axis < array->index_order + chunk->rank; axis++) {
        const int64_t cells = array->file.dims[*axis] / array->chunk.dims[*axis];
        place = place * cells + chunk->start[*axis] / array->chunk.dims[*axis] % cells;
        *count *= cells;
    }
    return place;
}

static tnsr_status verify_index(struct array_store *s, const struct zarr_value *shard,
                                int64_t start, int64_t size, tnsr_error *error)
{
    const struct pipeline checksum = {&(struct filter){FILTER_CRC32C}, 1, 1, size - 4};
    atomic_int_fast64_t *verified = &s->verified[(uint64_t)shard->stamp % REMEMBERED_SHARDS];
    struct coder coder = {0};
    if (!s->array.index_has_checksum || *verified == shard->stamp)
        return TNSR_OK;
    tnsr_status status = coder_reserve(&coder, coder.size = size)
                             ? shard->bytes->read(shard->bytes, start, coder.data, size, error)
                             : fail_memory(error);
    const char *failure = status == TNSR_OK ? pipeline_decode(&checksum, 0, &coder, NULL) : NULL;
    coder_free(&coder);
    if (failure)
        status =
            fail_data(error, "%s: the shard's index is damaged: %s", shard->bytes->label, failure);
    *verified = status == TNSR_OK ? shard->stamp : 0;
    return status;
}

static int64_t bytes_of_index(const struct zarr_array *array, int64_t count)
{
    return count * ZARR_INDEX_ENTRY + (array->index_has_checksum ? 4 : 0);
}

/* `range` is an offset and a size, which are both -1 for an absent chunk. */
static tnsr_status find_in_shard(struct array_store *s, const struct zarr_value *shard,
                                 int64_t place, int64_t count, int64_t range[2], tnsr_error *error)
{
    const int64_t size = bytes_of_index(&s->array, count),
                  start = s->array.index_leads ? 0 : shard->size - size;
    if (shard->size < size)
        return fail_data(error, "%s: truncated: the shard is smaller than its index",
                         shard->bytes->label);
    TRY(verify_index(s, shard, start, size, error));
    TRY(shard->bytes->read(shard->bytes, start + place * ZARR_INDEX_ENTRY, range, ZARR_INDEX_ENTRY,
                           error));
    if (s->array.index_is_big_endian)
        packing_swap_bytes(TNSR_I64, range, 2);
    if ((range[0] == -1 && range[1] == -1) ||
        (range[0] >= 0 && range[1] > 0 && range[1] <= shard->size - range[0]))
        return TNSR_OK;
    return fail_data(error, "%s: damaged or truncated: a chunk lies outside its shard",
                     shard->bytes->label);
}

int64_t zarr_folder_number(const struct zarr_store *store, const char *path, struct arena *arena)
{
    const char *folder = location_child(arena, store->path, path);
    struct location_status status;
    return folder && !location_is_remote(folder) && location_look(folder, &status)
               ? (int64_t)status.identity.object
               : 0;
}

static bool has_only_grown(const struct array_store *s, const struct zarr_array *now,
                           struct arena *scratch)
{
    const struct tensor_entry *listed = s->entry;
    bool is_alike = !now->unsupported[0] && now->dtype == listed->dtype &&
                    now->shape.rank == listed->shape.rank && now->shape.rank > 0 &&
                    now->shape.dims[0] > listed->shape.dims[0] &&
                    now->filter_count == listed->storage.filter_count &&
                    zarr_folder_number(s->keys, s->path, scratch) ==
                        ((const struct zarr_entry *)listed->format_data)->folder_number;
    for (int i = 0; is_alike && i < now->shape.rank; i++)
        is_alike = now->chunk.dims[i] == listed->storage.chunk[i] &&
                   (i == 0 || now->shape.dims[i] == listed->shape.dims[i]);
    return is_alike;
}

/* Where the array has been replaced, its chunks are another's, or only seem absent. */
static tnsr_status describe(struct array_store *s, struct zarr_node *node, struct zarr_array *array,
                            struct arena *scratch, tnsr_error *error)
{
    TRY(zarr_read_node(s->keys, s->path, scratch, node, error));
    if (node->kind == ZARR_ARRAY)
        TRY(zarr_describe(node, array, error));
    if (node->kind != ZARR_ARRAY ||
        (node->stamp != s->entry->location && !has_only_grown(s, array, scratch)))
        return fail_data(error, "%s: it changed while it was being read", s->chunked.store.label);
    s->stamp = node->stamp;
    array->shape = *SHAPE_OF(&s->entry->shape);
    return TNSR_OK;
}

/* The range's size is -1 for an absent chunk. */
static tnsr_status locate(struct array_store *s, const struct box *chunk, struct arena *scratch,
                          struct zarr_value *value, int64_t range[2], tnsr_error *error)
{
    const int64_t chunk_bytes = s->chunked.pipeline.chunk_bytes;
    int64_t count;
    const int64_t place = zarr_place_in_file(&s->array, chunk, &count);
    TRY(zarr_get(s->keys, zarr_chunk_key(&s->array, s->path, chunk->start, scratch), scratch, value,
                 error));
    if (zarr_stamp(s->keys, s->metadata_key, scratch) != s->stamp)
        TRY(describe(s, &(struct zarr_node){0}, &(struct zarr_array){0}, scratch, error));
    range[0] = place * chunk_bytes;
    if (!value->bytes)
        range[1] = -1;
    else if (count > 1)
        range[1] = chunk_bytes;
    else
        range[1] = value->size;
    if (value->bytes && s->array.is_sharded)
        return find_in_shard(s, value, place, count, range, error);
    if (value->bytes && (count > 1 ? value->size != count * chunk_bytes : value->size == 0))
        return fail_data(error, "%s: damaged or truncated: the chunk has the wrong size",
                         value->bytes->label);
    return TNSR_OK;
}

static tnsr_status fetch_in(struct array_store *s, const struct box *chunk, struct coder *coder,
                            struct arena *scratch, tnsr_error *error)
{
    struct zarr_value value;
    int64_t range[2];
    TRY(locate(s, chunk, scratch, &value, range, error));
    if (range[1] < 0)
        return TNSR_OK;
    TRY(chunked_reserve(&s->chunked, coder, (uint64_t)range[1], error));
    return value.bytes->read(value.bytes, range[0], coder->data, range[1], error);
}

/* A file that is one chunk is asked for whole, and any other by its index or its first byte. */
static void prefetch(struct chunked_store *chunked, const struct box *chunk,
                     enum prefetch_step what)
{
    struct array_store *s = (struct array_store *)chunked;
    const int64_t bytes = chunked->pipeline.chunk_bytes;
    struct arena scratch = {0};
    struct zarr_value value;
    int64_t count, range[2];
    zarr_place_in_file(&s->array, chunk, &count);
    const bool is_alone = count == 1 && !s->array.is_sharded;
    const char *key = zarr_chunk_key(&s->array, s->path, chunk->start, &scratch);
    int64_t asked;
    if (is_alone)
        asked = bytes + bytes / 64 + 256;
    else if (!s->array.is_sharded)
        asked = 1;
    else
        asked = bytes_of_index(&s->array, count) * (s->array.index_leads ? 1 : -1);
    if (key && is_alone == (what == PREFETCH_ELEMENTS))
        location_prefetch(location_child(&scratch, s->keys->path, key), asked);
    if (!is_alone && what == PREFETCH_ELEMENTS &&
        locate(s, chunk, &scratch, &value, range, &(tnsr_error){0}) == TNSR_OK && range[1] > 0)
        bytes_prefetch(value.bytes, range[0], range[1]);
    arena_free(&scratch);
}

static tnsr_status fetch(struct chunked_store *chunked, const struct box *chunk,
                         struct coder *coder, uint32_t *skipped, tnsr_error *error)
{
    struct arena scratch = {0};
    const tnsr_status status =
        fetch_in((struct array_store *)chunked, chunk, coder, &scratch, error);
    arena_free(&scratch);
    *skipped = 0;
    return status;
}

static tnsr_status read_fill(struct chunked_store *chunked, const struct box *part, void *to,
                             tnsr_error *error)
{
    (void)error;
    const int64_t size = dtype_size(chunked->store.dtype), bytes = box_count(part) * size;
    copy_bytes(to, ((const struct array_store *)chunked)->array.fill, size);
    for (int64_t done = size; done < bytes; done *= 2)
        copy_bytes((char *)to + done, to, min64(done, bytes - done));
    return TNSR_OK;
}

/* A large chunk that has no codec is read in parts, so that a slice or --mem need not take it all.
 */
static void divide_plain_chunk(struct zarr_array *array)
{
    struct shape stored = array->chunk, part;
    if (array->filter_count || array->is_sharded ||
        shape_count(&stored) * dtype_size(array->dtype) <= LARGEST_PLAIN_READ)
        return;
    for (int i = 0; i < stored.rank; i++)
        stored.dims[i] = array->chunk.dims[array->index_order[i] = array->order[i]];
    chunked_divide(&stored, dtype_size(array->dtype), part.dims);
    for (int i = 0; i < stored.rank; i++)
        array->chunk.dims[array->order[i]] = part.dims[i];
}

struct chunked_store zarr_chunked_store(struct zarr_array *array, const char *label)
{
    const int size = dtype_size(array->dtype);
    struct chunked_store chunked = {
        .store = {.dtype = array->dtype,
                  .shape = array->shape,
                  .access = STORE_CHUNKED,
                  .cost = COST_OF_FILE,
                  .chunk = array->chunk.dims,
                  .takes_big_endian = array->big_endian,
                  .label = label},
        .pipeline = {array->filters, array->filter_count, size, shape_count(&array->chunk) * size},
        .big_endian = array->big_endian,
        .fill = array->fill};
    for (int i = 0; i < array->shape.rank; i++)
        chunked.order = array->order[i] != i ? array->order : chunked.order;
    if (array->big_endian)
        packing_swap_bytes(array->dtype, array->fill, 1);
    return chunked;
}

tnsr_status zarr_open_store(struct container *container, const struct tensor_entry *entry,
                            struct arena *arena, struct store **store, tnsr_error *error)
{
    struct array_store *s = ARENA_NEW(arena, struct array_store, 1);
    struct arena scratch = {0};
    struct zarr_node node;
    TRY_ALLOC(s, error);
    s->chunked.store.label = container_label(container, entry, arena);
    TRY_ALLOC(s->chunked.store.label, error);
    s->keys = container->state;
    s->path = entry->name ? entry->name : "";
    s->entry = entry;
    const tnsr_status status = describe(s, &node, &s->array, &scratch, error);
    s->metadata_key = status == TNSR_OK ? arena_printf(arena, "%s", node.key) : "";
    arena_free(&scratch);
    TRY(status);
    TRY_ALLOC(s->metadata_key, error);
    divide_plain_chunk(&s->array);
    s->chunked = zarr_chunked_store(&s->array, s->chunked.store.label);
    s->chunked.store.read = chunked_read;
    s->chunked.fetch = fetch;
    s->chunked.prefetch = prefetch;
    s->chunked.store.prefetch = s->keys->archive ? NULL : chunked_prefetch;
    s->chunked.store.cost = s->keys->cost;
    s->chunked.read_absent = read_fill;
    *store = &s->chunked.store;
    return pipeline_prepare(&s->chunked.pipeline, (*store)->label, error);
}

static tnsr_status emit_value(const struct zarr_store *keys, const char *key, const char *own,
                              struct decomposition *d, tnsr_error *error)
{
    struct arena scratch = {0};
    struct zarr_value value;
    tnsr_status status = zarr_get(keys, key, &scratch, &value, error);
    if (status == TNSR_OK && value.bytes)
        status = decomposition_emit(d, own, (int64_t)strlen(own) + 1, error);
    if (status == TNSR_OK && value.bytes)
        status = decomposition_emit_range(d, value.bytes, 0, value.size, error);
    arena_free(&scratch);
    return status;
}

/* Its metadata, less the attributes, and then each file of chunks. */
tnsr_status zarr_decompose(struct container *container, const struct tensor_entry *entry,
                           struct decomposition *d, tnsr_error *error)
{
    const char *path = entry->name ? entry->name : "";
    struct zarr_node node;
    struct zarr_array array;
    TRY(zarr_read_node(container->state, path, d->arena, &node, error));
    if (node.kind != ZARR_ARRAY)
        return fail_data(error, "%s: it changed while it was being read", d->label);
    TRY(zarr_describe(&node, &array, error));
    bool is_understood = false;
    if (array.other == ZARR_RECORDS)
        TRY(zarr_decompose_records(container->state, path, &node, &array, d, &is_understood,
                                   error));
    if (is_understood)
        return TNSR_OK;
    if (array.other && array.other != ZARR_RECORDS)
        return zarr_decompose_texts(container->state, path, &node, &array, d, error);
    if (array.file.rank != array.shape.rank || array.hides_chunks ||
        shape_count(&array.shape) / shape_count(&array.file) > CONTAINER_MAX_ENTRIES)
        return fail_data(error, "%s: it cannot be compared: %s", d->label, array.unsupported);
    cJSON_DeleteItemFromObjectCaseSensitive(node.metadata, "attributes");
    char *text = cJSON_PrintUnformatted(node.metadata);
    TRY_ALLOC(text, error);
    TRY(arena_defer(d->arena, cJSON_free, text, error));
    TRY(decomposition_emit(d, text, (int64_t)strlen(text), error));
    const struct box whole = box_of_whole(array.shape.rank, array.shape.dims);
    struct box cell = box_first_cell(&whole, array.file.dims);
    for (bool more = box_count(&whole) > 0; more; more = box_next_cell(&whole, &cell)) {
        const char *key = zarr_chunk_key(&array, path, cell.start, d->arena);
        TRY_ALLOC(key, error);
        TRY(emit_value(container->state, key, key + strlen(path) + (*path != '\0'), d, error));
    }
    return decomposition_end_stored(d, error);
}
