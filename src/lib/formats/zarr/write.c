/* Building new arrays, and the groups above them, in a hidden folder. */
#include <limits.h>
#include <unistd.h>

#include "base/outfolder.h"
#include "base/sizes.h"
#include "base/spool.h"
#include "base/text.h"
#include "formats/zarr/zarr.h"

struct array_writer {
    struct chunked_store chunked;
    const struct writer *writer;
    const struct tensor_entry *entry;
    struct zarr_array array;
    struct spool *ranges; /* of a sharded array: each chunk's offset and size, in C order */
};

static tnsr_status put_json(const struct writer *writer, const char *path, const char *name,
                            const cJSON *json, struct arena *arena, tnsr_error *error)
{
    const char *key = zarr_key(arena, path, name), *text;
    TRY_ALLOC(key, error);
    TRY(zarr_print_json(json, writer->file->path, arena, &text, error));
    return outfolder_append(((const struct zarr_writer *)writer->state)->folder, key, text,
                            (int64_t)strlen(text), NULL, error);
}

static tnsr_status put_node(const struct writer *writer, const char *path,
                            const struct tensor_entry *entry, const struct zarr_array *array,
                            const struct attributes *attributes, tnsr_error *error)
{
    const struct zarr_writer *w = writer->state;
    struct arena scratch = {0};
    struct zarr_node node;
    if (writer->file->is_dry_run)
        return TNSR_OK;
    tnsr_status status = zarr_compose(w->version, entry, array, attributes, &scratch, &node, error);
    if (status == TNSR_OK)
        status = put_json(writer, path, node.key, node.metadata, &scratch, error);
    if (status == TNSR_OK && w->version == 2 && node.attributes->child)
        status = put_json(writer, path, ZARR_V2_ATTRIBUTES, node.attributes, &scratch, error);
    arena_free(&scratch);
    return status;
}

static tnsr_status check_part(const struct writer *writer, const char *name, const char *part,
                              int depth, tnsr_error *error)
{
    const bool is_metadata = zarr_marks_node(part) || strcmp(part, ZARR_V2_ATTRIBUTES) == 0 ||
                             strcmp(part, ZARR_V2_CONSOLIDATED) == 0;
    if (depth > ZARR_MAX_DEPTH)
        return fail_data(error, "%s: its groups would nest deeper than the limit of %d",
                         writer->file->path, ZARR_MAX_DEPTH);
    if (part[strspn(part, ".")] && !is_metadata && strlen(part) <= NAME_MAX && text_is_utf8(part) &&
        !strchr(part, '\\') && !text_starts_with(part, ".tnsr-"))
        return TNSR_OK;
    return with_hint(
        fail_data(error, "%s: Zarr cannot hold the name '%s'", writer->file->path, name), error,
        "change it with --rename");
}

/* Notes the groups above a name and, given its attributes, the group of that name. */
static tnsr_status note_groups(const struct writer *writer, const char *name,
                               const struct attributes *attributes, tnsr_error *error)
{
    static const struct attributes none;
    struct zarr_writer *w = writer->state;
    char *path = arena_printf(writer->arena, "%s", name = name_without_slash(name));
    TRY_ALLOC(path, error);
    if (attributes && text_ends_with(path, "/"))
        path[strlen(path) - 1] = '\0';
    int depth = 0;
    for (char *part = path, *end = path; end; part = end ? end + 1 : NULL) {
        end = strchr(part, '/');
        if (end)
            *end = '\0';
        if (*path || !attributes)
            TRY(check_part(writer, name, part, ++depth, error));
        if (!end && !attributes)
            break;
        if (writer_replaces(writer, path))
            return fail_data(error, "%s: '%s' would be both a tensor and a group",
                             writer->file->path, path);
        void **place = table_place(&w->groups, writer->arena, path, strlen(path));
        TRY_ALLOC(place && (*place || names_add(&w->group_paths, writer->arena, path)), error);
        if (!end)
            *place = (void *)attributes;
        else if (!*place)
            *place = (void *)&none;
        if (end)
            *end = '/';
    }
    return TNSR_OK;
}

static tnsr_status plan_groups(const struct writer *writer, tnsr_error *error)
{
    static const struct attributes none;
    const struct zarr_writer *w = writer->state;
    TRY(note_groups(writer, "", &none, error));
    for (int i = 0; i < writer->group_count; i++)
        TRY(note_groups(writer, writer->groups[i].name, &writer->groups[i].attributes, error));
    for (int i = 0; i < writer->names.count; i++)
        TRY(note_groups(writer, writer->names.items[i], NULL, error));
    return writer_check_count(writer, writer->names.count + w->group_paths.count - 1, error);
}

/* Settles the version and whether the store is one array or a group, checks that it can hold the
 * entries, and writes the groups' metadata into a hidden folder. */
tnsr_status zarr_begin(struct writer *writer, tnsr_error *error)
{
    struct zarr_writer *w = writer->state = ARENA_NEW(writer->arena, struct zarr_writer, 1);
    const char *path = writer->file->path;
    const struct format *format = writer->old ? writer->old->format : writer->format;
    TRY_ALLOC(w, error);
    *w = (struct zarr_writer){.old.path = path,
                              .version = format_is_same(format, &format_zarr2) ? 2 : 3,
                              .is_array =
                                  writer->is_anonymous &&
                                  (writer->prefers_array ||
                                   !(writer->entries[0]->axes && writer->entries[0]->shape.rank)) &&
                                  !writer->entries[0]->alias_count};
    if (writer->old) {
        const char *spare = location_child(writer->arena, path, ZARR_SPARE);
        TRY_ALLOC(spare, error);
        unlink(spare);
    }
    if (writer->entries[0]->request->is_patch) {
        w->patches = ARENA_NEW(writer->arena, struct array_patch *, writer->count);
        TRY_ALLOC(w->patches, error);
        return TNSR_OK;
    }
    if (w->is_array && writer->withdrawn.count > writer->unset.count)
        return with_hint(fail_usage(error, "%s: a lone array has no group for --meta", path), error,
                         "name the array, as in FILE.zarr:NAME, or give --attr");
    if (!format->is_container)
        return fail_data(error, "%s: it is %s, so nothing can be added to it", path, format->title);
    if (writer->format == &format_zarr2 && w->version == 3)
        return fail_data(error, "%s: it is of version 3, and cannot take an array of version 2",
                         path);
    for (int i = 0; i < writer->count; i++) {
        const struct tensor_entry *entry = writer->entries[i];
        if (!entry->request->is_copied && !dtype_is_in_numpy(entry->dtype))
            return with_hint(fail_usage(error, "%s: Zarr cannot hold '%s', which is %s", path,
                                        entry->name, dtype_name(entry->dtype)),
                             error, "give another --dtype, or write .npz or .h5");
        if (entry->storage.zarr_shard && w->version == 2)
            return fail_usage(error, "%s: it is of version 2, which has no shards", path);
    }
    if (!w->is_array)
        TRY(plan_groups(writer, error));
    TRY(zarr_check_old(writer, error));
    if (!writer->file->is_dry_run)
        TRY(outfolder_stage(&w->folder, writer->arena, path, error));
    for (int i = 0; i < w->group_paths.count; i++) {
        const char *own = w->group_paths.items[i];
        TRY(put_node(writer, own, NULL, NULL, table_find(&w->groups, own, strlen(own)), error));
    }
    return TNSR_OK;
}

/* Zarr has no links, so an alias is a copy. */
static const char *path_of(const struct array_writer *a, int name)
{
    return ((const struct zarr_writer *)a->writer->state)->is_array
               ? ""
               : name_without_slash(entry_name(a->entry, name));
}

/* To the file that holds that element. */
static tnsr_status append(const struct array_writer *a, const int64_t *element, const void *data,
                          int64_t size, int64_t *offset, tnsr_error *error)
{
    struct arena scratch = {0};
    tnsr_status status = TNSR_OK;
    for (int i = 0; i <= a->entry->alias_count && status == TNSR_OK; i++) {
        const char *key = zarr_chunk_key(&a->array, path_of(a, i), element, &scratch);
        status = key ? outfolder_append(((const struct zarr_writer *)a->writer->state)->folder, key,
                                        data, size, offset, error)
                     : fail_memory(error);
    }
    arena_free(&scratch);
    return status;
}

/* Where in `ranges` the chunk that begins there is; -1 past the array's edge. */
static int64_t place_of_range(const struct zarr_array *array, const int64_t *start)
{
    int64_t place = 0;
    for (int i = 0; i < array->shape.rank; i++) {
        if (start[i] >= array->shape.dims[i])
            return -1;
        place = place * ceil_div(array->shape.dims[i], array->chunk.dims[i]) +
                start[i] / array->chunk.dims[i];
    }
    return place * ZARR_INDEX_ENTRY;
}

static tnsr_status commit(struct chunked_store *chunked, const struct box *chunk,
                          const struct coded_chunk *coded, tnsr_error *error)
{
    const struct array_writer *a = (const struct array_writer *)chunked;
    int64_t range[] = {0, coded->size};
    TRY(append(a, chunk->start, coded->data, coded->size, a->ranges ? &range[0] : NULL, error));
    if (!a->ranges)
        return TNSR_OK;
    TRY(spool_reserve(a->ranges, place_of_range(&a->array, chunk->start) + ZARR_INDEX_ENTRY,
                      error));
    return a->ranges->bytes.write(&a->ranges->bytes, place_of_range(&a->array, chunk->start), range,
                                  sizeof range, error);
}

/* The last codec that compresses, as one that every reader has. */
static void choose_codec(const struct tensor_entry *entry, struct zarr_array *array)
{
    for (const struct filter *own = entry->storage.filters;
         own < entry->storage.filters + entry->storage.filter_count; own++) {
        const bool is_gzip = own->id == FILTER_GZIP || own->id == FILTER_GZIP_FILE;
        if (own->id == FILTER_SHUFFLE || own->id == FILTER_CRC32C || own->id == FILTER_FLETCHER32)
            continue;
        if (is_gzip)
            array->filters[0] = codec_filter(codec_find(FILTER_GZIP_FILE),
                                             (int)min64(max64(filter_level(own), 0), 9));
        else if (own->id == FILTER_BLOSC || own->id == FILTER_ZSTD)
            array->filters[0] = *own;
        else
            array->filters[0] = codec_filter(codec_find(FILTER_ZSTD), 1);
        array->filter_count = 1;
    }
}

/* Sets the shapes of an array's chunks and of its files, which are the same unless it has Zarr
 * shards. What the entry leaves open is chosen to be about 1 MiB. */
static tnsr_status choose_grid(const struct tensor_entry *entry, const char *path,
                               struct zarr_array *array, tnsr_error *error)
{
    const int size = dtype_size(entry->dtype), rank = entry->shape.rank;
    array->chunk =
        shape_make(rank, entry->storage.chunk ? entry->storage.chunk : entry->shape.dims);
    array->file =
        shape_make(rank, entry->storage.zarr_shard ? entry->storage.zarr_shard : array->chunk.dims);
    if (!entry->storage.chunk && entry->storage.zarr_shard &&
        shape_check(&array->file, TNSR_ERROR_USAGE, NULL) == TNSR_OK)
        chunked_divide(&array->file, size, array->chunk.dims);
    else if (!entry->storage.chunk)
        chunked_choose(&array->shape, size, array->chunk.dims);
    array->is_sharded = entry->storage.zarr_shard && rank > 0;
    array->file = array->is_sharded ? array->file : array->chunk;
    if (shape_check(&array->file, TNSR_ERROR_USAGE, NULL) != TNSR_OK ||
        shape_check(&array->chunk, TNSR_ERROR_USAGE, NULL) != TNSR_OK ||
        shape_count(&array->chunk) * size > INT32_MAX - 64 * MIB ||
        shape_count(&array->file) > shape_count(&array->chunk) * ZARR_MOST_CHUNKS_IN_SHARD)
        return fail_usage(
            error,
            "%s: chunks of %s in files of %s are past the limit of 2 GiB, or of %d in a shard",
            path, SHAPE_TEXT(&array->chunk), SHAPE_TEXT(&array->file), ZARR_MOST_CHUNKS_IN_SHARD);
    for (int i = 0; i < rank; i++)
        if (array->chunk.dims[i] < 1 || array->file.dims[i] % array->chunk.dims[i])
            return fail_usage(error, "%s: shards of %s are no whole number of chunks of %s", path,
                              SHAPE_TEXT(&array->file), SHAPE_TEXT(&array->chunk));
    return TNSR_OK;
}

tnsr_status zarr_settle_chunk(struct tensor_entry *entry, const char *path, struct arena *arena,
                              tnsr_error *error)
{
    struct zarr_array array = {.shape = *SHAPE_OF(&entry->shape)};
    TRY(choose_grid(entry, path, &array, error));
    entry->storage.chunk = arena_copy(arena, array.chunk.dims, array.shape.rank, sizeof(int64_t));
    TRY_ALLOC(entry->storage.chunk, error);
    return TNSR_OK;
}

/* A member is an array of version 3, with this one's grid and codec, that holds the rows from
 * `first` on. Its files are the same in either version, but for their keys. */
static tnsr_status link_member(const struct array_writer *a, const struct member *member,
                               int64_t first, struct arena *scratch, tnsr_error *error)
{
    struct zarr_array own = a->array;
    const struct box whole = box_of_whole(member->shape.rank, member->shape.dims);
    struct box cell = box_first_cell(&whole, own.file.dims);
    own.separator = '/';
    own.keys_begin_with_c = true;
    do {
        struct box moved = cell;
        moved.start[0] += first;
        arena_free(scratch);
        const char *from = zarr_chunk_key(&own, member->name, cell.start, scratch);
        TRY_ALLOC(from, error);
        from = location_child(scratch, member->path, from);
        TRY_ALLOC(from, error);
        for (int i = 0; i <= a->entry->alias_count; i++) {
            const char *key = zarr_chunk_key(&a->array, path_of(a, i), moved.start, scratch);
            TRY_ALLOC(key, error);
            TRY(outfolder_link(((const struct zarr_writer *)a->writer->state)->folder, key, from,
                               error));
        }
    } while (box_next_cell(&whole, &cell));
    return TNSR_OK;
}

static tnsr_status link_members(const struct array_writer *a, tnsr_error *error)
{
    const struct member *members = a->entry->request->members;
    struct arena scratch = {0};
    tnsr_status status = TNSR_OK;
    for (int64_t i = 0, first = 0; i < a->entry->request->member_count && status == TNSR_OK;
         first += members[i++].shape.dims[0])
        status = link_member(a, &members[i], first, &scratch, error);
    arena_free(&scratch);
    return status;
}

static tnsr_status write_texts(struct array_writer *a, struct arena *arena, tnsr_error *error)
{
    const char *chunk;
    int64_t size;
    TRY(zarr_encode_texts(a->entry, &a->array, arena, &chunk, &size, error));
    for (int i = 0; i <= a->entry->alias_count; i++)
        TRY(put_node(a->writer, path_of(a, i), a->entry, &a->array, &a->entry->attributes, error));
    return a->writer->file->is_dry_run || shape_count(&a->array.shape) == 0
               ? TNSR_OK
               : append(a, (const int64_t[TNSR_MAX_RANK]){0}, chunk, size, NULL, error);
}

/* Their chunks are whole trailing axes, and so follow each other as the records do. */
static tnsr_status write_records(struct array_writer *a, struct arena *arena, tnsr_error *error)
{
    const struct records *records = a->entry->request->records;
    struct zarr_array *array = &a->array;
    array->chunk = array->shape;
    chunked_choose(&array->shape, (int)min64(records->record_bytes, MIB), array->chunk.dims);
    array->file = array->chunk;
    for (int i = 0; i <= a->entry->alias_count; i++)
        TRY(put_node(a->writer, path_of(a, i), a->entry, array, &a->entry->attributes, error));
    const struct box whole = box_of_whole(array->shape.rank, array->shape.dims);
    const int64_t size = shape_count(&array->chunk) * records->record_bytes;
    struct box cell = box_first_cell(&whole, array->chunk.dims);
    char *chunk = arena_alloc(arena, size, 1);
    int64_t offset = records->offset;
    TRY_ALLOC(chunk, error);
    for (bool more = box_count(&whole) > 0 && !a->writer->file->is_dry_run; more;
         more = box_next_cell(&whole, &cell)) {
        int64_t bytes = records->record_bytes;
        for (int i = 0; i < whole.rank; i++)
            bytes *= min64(array->chunk.dims[i], whole.count[i] - cell.start[i]);
        memset(chunk + bytes, 0, (size_t)(size - bytes));
        TRY(records->spool->bytes.read(&records->spool->bytes, offset, chunk, bytes, error));
        TRY(append(a, cell.start, chunk, size, NULL, error));
        offset += bytes;
    }
    return TNSR_OK;
}

tnsr_status zarr_create_store(struct writer *writer, int index, struct arena *arena,
                              struct store **store, tnsr_error *error)
{
    struct zarr_writer *w = writer->state;
    const struct tensor_entry *entry = writer->entries[index];
    if (entry->request->is_patch)
        return zarr_open_patch(writer, index, store, error);
    struct array_writer *a = w->present = ARENA_NEW(arena, struct array_writer, 1);
    TRY_ALLOC(a, error);
    struct zarr_array *array = &a->array;
    *a = (struct array_writer){.writer = writer,
                               .entry = entry,
                               .array = {.dtype = entry->dtype,
                                         .shape = *SHAPE_OF(&entry->shape),
                                         .separator = w->version == 3 ? '/' : '.',
                                         .keys_begin_with_c = w->version == 3}};
    if (entry->request->records)
        return write_records(a, arena, error);
    if (entry->request->is_copied)
        return entry->request->texts ? write_texts(a, arena, error)
                                     : zarr_copy_array(writer, entry, error);
    if (entry->storage.key_separator)
        array->separator = entry->storage.key_separator;
    choose_codec(entry, array);
    TRY(choose_grid(entry, writer->file->path, array, error));
    for (int i = 0; i < array->shape.rank; i++)
        array->order[i] = i;
    a->chunked = zarr_chunked_store(array, writer->file->path);
    a->chunked.store.write = chunked_write;
    a->chunked.commit = commit;
    a->chunked.commits_freely = !array->is_sharded;
    *store = &a->chunked.store;
    TRY(pipeline_prepare(&a->chunked.pipeline, writer->file->path, error));
    for (int i = 0; i <= entry->alias_count; i++)
        TRY(put_node(writer, path_of(a, i), entry, array, &entry->attributes, error));
    TRY(link_members(a, error));
    return array->is_sharded ? spool_create(&a->ranges, arena, MIB, error) : TNSR_OK;
}

static tnsr_status append_index(const struct array_writer *a, const struct box *shard,
                                struct coder *coder, tnsr_error *error)
{
    const int64_t size =
        shape_count(&a->array.file) / shape_count(&a->array.chunk) * ZARR_INDEX_ENTRY;
    struct box chunk = box_first_cell(shard, a->array.chunk.dims);
    coder->size = size;
    TRY_ALLOC(coder_reserve(coder, size), error);
    memset(coder->data, 0xff, (size_t)size);
    for (char *range = coder->data; range < coder->data + size;
         range += ZARR_INDEX_ENTRY, box_next_cell(shard, &chunk))
        if (place_of_range(&a->array, chunk.start) >= 0)
            TRY(a->ranges->bytes.read(&a->ranges->bytes, place_of_range(&a->array, chunk.start),
                                      range, ZARR_INDEX_ENTRY, error));
    TRY_ALLOC(!pipeline_encode(&(struct pipeline){&(struct filter){FILTER_CRC32C}, 1},
                               &(uint32_t){0}, coder),
              error);
    return append(a, shard->start, coder->data, coder->size, &(int64_t){0}, error);
}

tnsr_status zarr_finish_store(struct writer *writer, int index, tnsr_error *error)
{
    if (writer->entries[index]->request->is_patch || writer->entries[index]->request->is_copied)
        return TNSR_OK;
    const struct array_writer *a = ((const struct zarr_writer *)writer->state)->present;
    const struct box whole = box_of_whole(a->array.shape.rank, a->array.shape.dims);
    struct box shard = box_first_cell(&whole, a->array.file.dims);
    struct coder coder = {0};
    tnsr_status status = TNSR_OK;
    for (bool more = a->ranges && a->ranges->size > 0; more && status == TNSR_OK;
         more = box_next_cell(&whole, &shard))
        status = append_index(a, &shard, &coder, error);
    coder_free(&coder);
    return status;
}
