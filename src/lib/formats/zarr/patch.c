/* Changing an array that exists. Each file of chunks is made without a name, and takes its place
 * whole. Appended rows count from when the metadata, which comes last, gives the new shape. */
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/outfile.h"
#include "base/sizes.h"
#include "formats/zarr/zarr.h"
#include "tensor/packing.h"

/* A file that still lacks some of its chunks. */
struct pending {
    struct pending *next;
    struct arena arena;
    const char *path;
    struct outfile *file;
    int64_t lacking, size;
    int64_t *index, index_bytes; /* of a shard, without the checksum */
};

struct array_patch {
    struct chunked_store chunked;
    const struct writer *writer;
    const struct tensor_entry *entry;
    const char *path, *spare;
    struct zarr_node node;
    struct zarr_array array;
    struct pending *pending;
    struct names added;  /* the files that only appended rows are in */
    struct arena *arena; /* for the thread whose turn it is */
};

static void close_pending(struct pending **link)
{
    struct pending *own = *link;
    struct arena arena = own->arena;
    *link = own->next;
    arena_free(&arena);
}

static void take_back(void *object)
{
    struct array_patch *a = object;
    while (a->pending)
        close_pending(&a->pending);
    for (int i = 0; i < a->added.count; i++)
        unlink(a->added.items[i]);
}

static tnsr_status make_folders(char *path, size_t existing, tnsr_error *error)
{
    for (char *slash = path + existing; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (access(path, F_OK) != 0 && mkdir(path, 0777) != 0 && errno != EEXIST)
            return fail_errno(error, path);
    }
    return TNSR_OK;
}

static tnsr_status begin_file(const struct array_patch *a, struct pending *p,
                              const struct box *chunk, tnsr_error *error)
{
    const struct zarr_array *array = &a->array;
    int64_t count;
    zarr_place_in_file(array, chunk, &count);
    p->lacking = 1;
    for (int i = 0; i < chunk->rank; i++) {
        const int64_t start = chunk->start[i] - chunk->start[i] % array->file.dims[i];
        p->lacking *= ceil_div(min64(array->file.dims[i], array->shape.dims[i] - start),
                               array->chunk.dims[i]);
    }
    if (array->is_sharded) {
        p->index = arena_alloc(&p->arena, p->index_bytes = count * ZARR_INDEX_ENTRY, 1);
        TRY_ALLOC(p->index, error);
        memset(p->index, 0xff, (size_t)p->index_bytes);
        p->size = array->index_leads ? p->index_bytes + (array->index_has_checksum ? 4 : 0) : 0;
    }
    TRY(make_folders((char *)p->path, strlen(a->writer->file->path), error));
    TRY(outfile_open(&p->file, &p->arena, p->path, NULL, error));
    p->file->spare = a->spare;
    return TNSR_OK;
}

static tnsr_status write_index(const struct zarr_array *array, const struct pending *p,
                               struct coder *coder, tnsr_error *error)
{
    coder->size = p->index_bytes;
    TRY_ALLOC(coder_reserve(coder, coder->size), error);
    copy_bytes(coder->data, p->index, p->index_bytes);
    if (array->index_is_big_endian)
        packing_swap_bytes(TNSR_I64, coder->data, p->index_bytes / 8);
    TRY_ALLOC(!pipeline_encode(
                  &(struct pipeline){&(struct filter){FILTER_CRC32C}, array->index_has_checksum},
                  &(uint32_t){0}, coder),
              error);
    return p->file->bytes.write(&p->file->bytes, array->index_leads ? 0 : p->size, coder->data,
                                coder->size, error);
}

static tnsr_status finish_file(struct array_patch *a, const struct pending *p,
                               const struct box *chunk, tnsr_error *error)
{
    const bool is_added =
        chunk->rank > 0 && chunk->start[0] - chunk->start[0] % a->array.file.dims[0] >=
                               a->entry->request->basis->shape.dims[0];
    struct coder coder = {0};
    const tnsr_status status = p->index ? write_index(&a->array, p, &coder, error) : TNSR_OK;
    coder_free(&coder);
    TRY(status);
    if (is_added)
        TRY_ALLOC(names_add(&a->added, a->arena, p->path), error);
    /* A sync is slow, and so is done unasked only where old data is at stake. */
    return outfile_publish(p->file, a->writer->sync || !is_added, NULL, error);
}

/* The link to the chunk's file, in the list of those that are begun. */
static tnsr_status find_file(struct array_patch *a, const struct box *chunk, struct pending ***link,
                             tnsr_error *error)
{
    struct arena arena = {0};
    const char *key = zarr_chunk_key(&a->array, a->path, chunk->start, &arena),
               *path = key ? location_child(&arena, a->writer->file->path, key) : NULL;
    for (*link = &a->pending; path && **link && strcmp((**link)->path, path) != 0;)
        *link = &(**link)->next;
    struct pending *own = path && !**link ? ARENA_NEW(&arena, struct pending, 1) : NULL;
    if (!own) {
        arena_free(&arena);
        return path && **link ? TNSR_OK : fail_memory(error);
    }
    *(**link = own) = (struct pending){.arena = arena, .path = path};
    return begin_file(a, own, chunk, error);
}

static tnsr_status commit(struct chunked_store *chunked, const struct box *chunk,
                          const struct coded_chunk *coded, tnsr_error *error)
{
    struct array_patch *a = (struct array_patch *)chunked;
    struct pending **link;
    if (coded->skipped)
        return fail_data(error, "%s: its codec cannot take chunks of this size",
                         chunked->store.label);
    TRY(find_file(a, chunk, &link, error));
    struct pending *p = *link;
    TRY(p->file->bytes.write(&p->file->bytes, p->size, coded->data, coded->size, error));
    if (p->index)
        COPY_ITEMS(p->index + 2 * zarr_place_in_file(&a->array, chunk, &(int64_t){0}),
                   ((int64_t[]){p->size, coded->size}), 2);
    p->size += coded->size;
    if (--p->lacking > 0)
        return TNSR_OK;
    TRY(finish_file(a, p, chunk, error));
    close_pending(link);
    return TNSR_OK;
}

tnsr_status zarr_open_patch(struct writer *writer, int index, struct store **store,
                            tnsr_error *error)
{
    struct zarr_writer *w = writer->state;
    struct array_patch *a = w->patches[index] = ARENA_NEW(writer->arena, struct array_patch, 1);
    const struct tensor_entry *entry = writer->entries[index];
    TRY_ALLOC(a, error);
    *a = (struct array_patch){
        .writer = writer,
        .entry = entry,
        .path = entry->request->basis->name ? entry->request->basis->name : "",
        .spare = location_child(writer->arena, writer->file->path, ZARR_SPARE)};
    TRY_ALLOC(a->spare, error);
    TRY(arena_child(&a->arena, writer->arena, error));
    TRY(arena_defer(writer->arena, take_back, a, error));
    TRY(zarr_read_node(&w->old, a->path, writer->arena, &a->node, error));
    if (a->node.kind != ZARR_ARRAY || a->node.stamp != entry->request->basis->location)
        return fail_data(error, "%s: another program changed it meanwhile", writer->file->path);
    TRY(zarr_describe(&a->node, &a->array, error));
    for (int i = 0; i < a->array.filter_count; i++)
        if (!codec_find(a->array.filters[i].id)->encode)
            return with_hint(fail_data(error,
                                       "%s: tnsr reads the codec '%s', but does not write it",
                                       writer->file->path, a->array.filters[i].name),
                             error, "tnsr convert makes a copy that can be changed");
    a->array.shape = *SHAPE_OF(&entry->shape);
    a->chunked = zarr_chunked_store(&a->array, writer->file->path);
    a->chunked.store.write = chunked_write;
    a->chunked.commit = commit;
    *store = &a->chunked.store;
    return pipeline_prepare(&a->chunked.pipeline, writer->file->path, error);
}

/* The coordinate, which is the last, grows first: a tensor never has rows that it lacks. */
tnsr_status zarr_end_patches(struct writer *writer, tnsr_error *error)
{
    const struct zarr_writer *w = writer->state;
    if (!w->patches || !w->patches[0] ||
        shape_equal(&w->patches[0]->array.shape,
                    SHAPE_OF(&writer->entries[0]->request->basis->shape)))
        return TNSR_OK;
    for (int i = writer->count - 1; i >= 0; i--) {
        struct array_patch *a = w->patches[i];
        const tnsr_status status =
            json_set(a->node.metadata, "shape", cJSON_CreateRaw(SHAPE_TEXT(&a->array.shape)))
                ? zarr_replace_json(&w->old, a->node.key, a->node.metadata, true, writer->arena,
                                    error)
                : fail_memory(error);
        /* It may have failed only in the sync that follows. */
        if (zarr_stamp(&w->old, a->node.key, writer->arena) != a->node.stamp)
            a->added.count = 0;
        TRY(status);
    }
    return zarr_renew_consolidated(
        writer, location_child(writer->arena, w->old.path, w->patches[0]->path), error);
}
