/* Taking over an array that tnsr cannot read, such as one of records, from another store. */
#include "base/outfolder.h"
#include "formats/zarr/zarr.h"

struct copying {
    const struct zarr_store *from;
    struct outfolder *to;
    const char *old, *new;
};

static tnsr_status copy_in(const struct copying *c, const char *name, struct arena *scratch,
                           tnsr_error *error)
{
    struct zarr_value value;
    const char *key = name ? zarr_key(scratch, c->new, name) : NULL;
    TRY_ALLOC(key, error);
    TRY(zarr_get(c->from, zarr_key(scratch, c->old, name), scratch, &value, error));
    if (!value.bytes)
        return TNSR_OK;
    char *data = arena_alloc(scratch, value.size, 1);
    TRY_ALLOC(data, error);
    TRY(value.bytes->read(value.bytes, 0, data, value.size, error));
    return outfolder_append(c->to, key, data, value.size, NULL, error);
}

static tnsr_status copy_file(const struct copying *c, const char *name, tnsr_error *error)
{
    struct arena scratch = {0};
    const tnsr_status status = copy_in(c, name, &scratch, error);
    arena_free(&scratch);
    return status;
}

tnsr_status zarr_copy_array(const struct writer *writer, const struct tensor_entry *entry,
                            tnsr_error *error)
{
    const struct zarr_writer *w = writer->state;
    const struct copying c = {writer->origin->state, w->folder, entry->request->origin->name,
                              name_without_slash(entry->name)};
    struct zarr_node node;
    struct zarr_array array;
    TRY(zarr_read_node(c.from, c.old, writer->arena, &node, error));
    if (node.kind == ZARR_ARRAY)
        TRY(zarr_describe(&node, &array, error));
    if (node.kind != ZARR_ARRAY || node.version != w->version ||
        array.file.rank != array.shape.rank || array.hides_chunks)
        return with_hint(fail_data(error, "%s: '%s' cannot be copied into it: %s",
                                   writer->file->path, c.old,
                                   entry_is_tensor(entry->request->origin)
                                       ? "it holds dates"
                                       : entry->request->origin->unsupported.reason),
                         error, "leave it out with --drop");
    if (writer->file->is_dry_run)
        return TNSR_OK;
    TRY(copy_file(&c, node.version == 2 ? ZARR_V2_ARRAY : ZARR_V3, error));
    if (node.version == 2)
        TRY(copy_file(&c, ZARR_V2_ATTRIBUTES, error));
    const struct box whole = box_of_whole(array.shape.rank, array.shape.dims);
    struct box cell = box_first_cell(&whole, array.file.dims);
    for (bool more = box_count(&whole) > 0; more; more = box_next_cell(&whole, &cell))
        TRY(copy_file(&c, zarr_chunk_key(&array, "", cell.start, writer->arena), error));
    return TNSR_OK;
}
