/* Listing a store's arrays, and the format's rows in the table. */
#include "base/text.h"
#include "formats/zarr/zarr.h"
#include "formats/zip.h"

extern const struct format format_zarr_array, format_zarr2_array;

/* Adds an array's entry. One of strings, records or dates is listed as unsupported, with what is
 * needed to copy it. */
static tnsr_status list_array(struct container *container, const char *name,
                              const struct zarr_node *node, tnsr_error *error)
{
    struct arena *arena = container->arena;
    struct zarr_array array;
    struct tensor_entry *entry;
    TRY(zarr_describe(node, &array, error));
    TRY(container_add_tensor(container, name, array.dtype, &array.shape, &entry, error));
    entry->location = node->stamp;
    entry->format_data = ARENA_COPY(
        arena, (struct zarr_entry){zarr_folder_number(container->state, name ? name : "", arena)});
    TRY_ALLOC(entry->format_data, error);
    TRY(zarr_apply_conventions(node, &array, container->options->zero_fill_is_missing, arena, entry,
                               error));
    if (array.unsupported[0]) {
        TRY(entry_refuse(entry, arena, error, "%s", array.unsupported));
        entry->unsupported.is_fault = !array.holds_no_numbers;
        entry->is_record = array.other == ZARR_RECORDS;
        entry->is_text = array.other && !entry->is_record;
        entry->unsupported.is_native = !entry->is_text && !entry->is_record;
        entry->text_bytes = array.other == ZARR_BYTES ? (int)array.item_bytes : 0;
        return TNSR_OK;
    }
    entry->decoding.absent_is_missing = node->version == 2;
    if (array.separator == (node->version == 2 ? '/' : '.'))
        entry->storage.key_separator = array.separator;
    if (array.has_fill && !dtype_is_complex(array.dtype)) {
        entry->storage.absent_value = arena_copy(arena, array.fill, 1, sizeof array.fill);
        TRY_ALLOC(entry->storage.absent_value, error);
    }
    entry->storage.filter_count = array.filter_count;
    entry->storage.chunk = arena_copy(arena, array.chunk.dims, array.shape.rank, sizeof(int64_t));
    TRY_ALLOC(entry->storage.chunk, error);
    entry->storage.filters =
        arena_copy(arena, array.filters, array.filter_count, sizeof(struct filter));
    TRY_ALLOC(entry->storage.filters, error);
    if (array.is_sharded) {
        entry->storage.zarr_shard =
            arena_copy(arena, array.file.dims, array.shape.rank, sizeof(int64_t));
        TRY_ALLOC(entry->storage.zarr_shard, error);
    }
    return TNSR_OK;
}

/* OME-Zarr names the axes of an image's levels in the attributes of their group. */
static tnsr_status name_level(struct container *container, const char *path, struct arena *scratch,
                              tnsr_error *error)
{
    struct tensor_entry *entry = container->entries[container->count - 1];
    const char *own = path + name_group_length(path),
               *above = arena_text(scratch, path, own > path ? own - path - 1 : 0);
    struct zarr_node group;
    TRY_ALLOC(above, error);
    /* Levels are numbered, as 0 or s0, and other arrays are spared the look. */
    if (entry->axes || entry->shape.rank < 2 || strcspn(own, "0123456789") > 5 ||
        !strpbrk(own, "0123456789"))
        return TNSR_OK;
    TRY(zarr_read_node(container->state, above, scratch, &group, error));
    const cJSON *images = json_member(group.attributes, "multiscales"), *image, *level;
    images = images ? images : json_member(json_member(group.attributes, "ome"), "multiscales");
    cJSON_ArrayForEach(image, images) cJSON_ArrayForEach(
        level,
        json_member(image,
                    "datasets")) if (strcmp(json_member_text(level, "path"), own) ==
                                     0) return zarr_read_axis_names(json_member(image, "axes"),
                                                                    container->arena, entry, error);
    return TNSR_OK;
}

struct walk {
    struct container *container;
    int64_t folders;
    tnsr_error *error;
};

static tnsr_status visit(struct walk *walk, const char *path, int depth);

/* A folder without metadata is looked into too, as some programs write none for groups. */
static tnsr_status visit_in(struct walk *walk, const char *path, int depth, struct arena *scratch)
{
    struct container *container = walk->container;
    struct zarr_node node;
    struct names children;
    struct group group = {.name = *path ? arena_printf(container->arena, "%s", path) : "/"};
    TRY_ALLOC(group.name, walk->error);
    if (depth > ZARR_MAX_DEPTH || ++walk->folders > 2 * (int64_t)CONTAINER_MAX_ENTRIES)
        return fail_data(walk->error, "%s: it is past the limit of %d groups deep, or %d folders",
                         container->input->path, ZARR_MAX_DEPTH, 2 * CONTAINER_MAX_ENTRIES);
    TRY(zarr_read_node(container->state, path, scratch, &node, walk->error));
    if (node.kind == ZARR_ARRAY) {
        TRY(list_array(container, group.name, &node, walk->error));
        return name_level(container, path, scratch, walk->error);
    }
    if (node.kind == ZARR_NONE)
        TRY(zarr_check_absent(container->state, path, scratch, walk->error));
    TRY(zarr_read_attributes(node.attributes, container->arena, &group.attributes, walk->error));
    if (node.kind == ZARR_GROUP)
        TRY(container_add_group(container, group, walk->error));
    const bool is_bare = node.kind == ZARR_NONE;
    arena_free(scratch);
    if (zarr_children(container->state, path, scratch, &children, walk->error) != TNSR_OK) {
        if (!location_is_remote(container->input->path))
            return TNSR_ERROR_DATA;
        /* Without metadata, a remote folder that cannot be listed is as good as absent. */
        if (is_bare)
            return walk->error->status = TNSR_OK;
        return with_hint(
            fail_data(
                walk->error,
                "%s%s%s: the group has no consolidated metadata, and its server does not list it",
                container->input->path, *path ? ":" : "", path),
            walk->error, "name an array, as in URL:NAME");
    }
    for (int i = 0; i < children.count; i++)
        zarr_prefetch_node(container->state, zarr_key(scratch, path, children.items[i]));
    for (int i = 0; i < children.count; i++)
        TRY(visit(walk, zarr_key(scratch, path, children.items[i]), depth + 1));
    return TNSR_OK;
}

static tnsr_status visit(struct walk *walk, const char *path, int depth)
{
    struct arena scratch = {0};
    const tnsr_status status =
        path ? visit_in(walk, path, depth, &scratch) : fail_memory(walk->error);
    arena_free(&scratch);
    return status;
}

static tnsr_status zarr_scan(struct container *container, const char *name, tnsr_error *error)
{
    char *path = arena_printf(container->arena, "%s", name ? name_without_slash(name) : "");
    container->count = container->group_count = 0;
    TRY_ALLOC(path, error);
    while (text_ends_with(path, "/"))
        path[strlen(path) - 1] = '\0';
    return *path && path_leaves_folder(path)
               ? TNSR_OK
               : visit(&(struct walk){container, .error = error}, path, 0);
}

static tnsr_status zarr_read_root(struct container *container, struct attributes *attributes,
                                  tnsr_error *error)
{
    struct arena scratch = {0};
    struct zarr_node root;
    tnsr_status status = zarr_read_node(container->state, "", &scratch, &root, error);
    if (status == TNSR_OK)
        status = zarr_read_attributes(root.attributes, container->arena, attributes, error);
    arena_free(&scratch);
    return status;
}

static tnsr_status open_root(struct container *container, struct arena *scratch, tnsr_error *error)
{
    struct zarr_node root;
    TRY(zarr_read_node(container->state, "", scratch, &root, error));
    const bool is_array = root.kind == ZARR_ARRAY;
    if (container->input->status.kind == LOCATION_FOLDER &&
        location_is_remote(container->input->path))
        TRY(zarr_take_names(container->state, &root, container->input->arena, error));
    if (root.version == 2)
        container->format = is_array ? &format_zarr2_array : &format_zarr2;
    else if (is_array)
        container->format = &format_zarr_array;
    else
        container->format = &format_zarr;
    return is_array ? list_array(container, NULL, &root, error) : TNSR_OK;
}

static tnsr_status zarr_open(struct container *container, tnsr_error *error)
{
    struct arena scratch = {0};
    container->state = ARENA_NEW(container->input->arena, struct zarr_store, 1);
    TRY_ALLOC(container->state, error);
    TRY(zarr_store_open(container->state, container->input, error));
    /* Others may add to its folder. Each array watches its own metadata. */
    container->is_growing = container->input->status.kind == LOCATION_FOLDER;
    const tnsr_status status = open_root(container, &scratch, error);
    arena_free(&scratch);
    return status;
}

static tnsr_status zarr_probe(struct input *input, enum signature_match *signature,
                              tnsr_error *error)
{
    return zip_probe(input, zarr_marks_node, signature, error);
}

/* Version 3 has no fields that are arrays. */
static bool holds_scalar_field(const struct field *field)
{
    return field->shape.rank == 0;
}

static enum patching zarr_patching(struct container *container, const struct tensor_entry *entry,
                                   const struct shape *shape)
{
    (void)container;
    (void)entry;
    (void)shape;
    return PATCH_IN_PLACE;
}

#define ZARR_FORMAT(is_version_3)                                                              \
    .probe_folder = zarr_is_folder, .holds_field = (is_version_3) ? holds_scalar_field : NULL, \
    .probe = zarr_probe, .open = zarr_open, .open_store = zarr_open_store,                     \
    .decompose = zarr_decompose,                                                               \
    .can = {.codecs = {FILTER_ZSTD, FILTER_GZIP, FILTER_BLOSC},                                \
            .default_codec = FILTER_ZSTD,                                                      \
            .chunking = (is_version_3) ? CHUNKING_SHARDS : CHUNKING_CHUNKS,                    \
            .axes = AXES_SHARED,                                                               \
            .has_attributes = true,                                                            \
            .metadata = METADATA_TYPED,                                                        \
            .keeps_decoding = true,                                                            \
            .copies_others = true,                                                             \
            .holds_texts = true,                                                               \
            .holds_more = true}
#define ZARR_GROUP_FORMAT                                                                          \
    .title = "a Zarr store", .is_container = true, .scan = zarr_scan, .read_root = zarr_read_root, \
    .begin = zarr_begin, .create_store = zarr_create_store, .finish_store = zarr_finish_store,     \
    .end = zarr_end_patches, .patching = zarr_patching, .settle_chunk = zarr_settle_chunk,         \
    .publish = zarr_publish

const struct format format_zarr = {
    .name = "zarr", .extensions = ".zarr", ZARR_FORMAT(true), ZARR_GROUP_FORMAT};
const struct format format_zarr2 = {
    .name = "zarr2", .extensions = "", ZARR_FORMAT(false), ZARR_GROUP_FORMAT};
const struct format format_zarr_array = {
    .name = "zarr", .title = "a Zarr array", ZARR_FORMAT(true)};
const struct format format_zarr2_array = {
    .name = "zarr2", .title = "a Zarr array", ZARR_FORMAT(false)};
