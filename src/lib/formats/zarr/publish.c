/* Putting new nodes in the place of old ones. */
#include <libgen.h>
#include <stdlib.h>

#include "base/outfolder.h"
#include "base/text.h"
#include "formats/zarr/zarr.h"

/* What an array's folder may hold below it: chunks, or folders of them. */
static bool is_chunk_key(const char *key, int rank, bool is_folder)
{
    int numbers = 0;
    const bool has_c = *key == 'c' && (!key[1] || key[1] == '.' || key[1] == '/');
    for (key += has_c ? 1 + (key[1] != '\0') : 0; *key; numbers++) {
        const size_t digits = strspn(key, "0123456789");
        if (digits == 0 ||
            (key[digits] && ((key[digits] != '.' && key[digits] != '/') || !key[digits + 1])))
            return false;
        key += digits + (key[digits] != '\0');
    }
    return is_folder || numbers == (rank == 0 && !has_c ? 1 : rank);
}

struct inspection {
    const struct zarr_store *store;
    tnsr_error *error;
};

/* `array` is the length of the path of the array that it is in, or -1; `rank` is that array's. */
static tnsr_status inspect(const struct inspection *in, const char *path, int depth, int64_t array,
                           int rank);

/* Fails unless all that is in a folder belongs to a Zarr store, as it is about to be deleted.
 * Within an array, `array` is where its chunks' keys begin in a path; outside one it is -1. */
static tnsr_status inspect_in(const struct inspection *in, const char *path, int depth,
                              int64_t array, int rank, struct arena *scratch)
{
    const char *folder = location_child(scratch, in->store->path, path);
    struct zarr_node node = {0};
    struct names names;
    TRY_ALLOC(folder, in->error);
    if (array < 0)
        TRY(zarr_read_node(in->store, path, scratch, &node, in->error));
    if (node.kind == ZARR_ARRAY) {
        array = (int64_t)strlen(path) + (*path != '\0');
        rank = cJSON_GetArraySize(json_member(node.metadata, "shape"));
    }
    TRY(location_of(folder)->list(folder, scratch, &names, in->error));
    for (const char **name = names.items; name < names.items + names.count; name++) {
        const char *key = zarr_key(scratch, path, *name),
                   *own = location_child(scratch, folder, *name);
        struct location_status status = {0};
        TRY_ALLOC(key && own, in->error);
        const bool is_folder = location_look(own, &status) && status.kind == LOCATION_FOLDER;
        const bool is_metadata =
            node.kind != ZARR_NONE &&
            (zarr_marks_node(*name) || strcmp(*name, ZARR_V2_ATTRIBUTES) == 0 ||
             strcmp(*name, ZARR_V2_CONSOLIDATED) == 0 || strcmp(*name, ZARR_SPARE) == 0 ||
             strcmp(*name, ZARR_STALE) == 0);
        if (depth > 2 * ZARR_MAX_DEPTH ||
            !((is_metadata && !is_folder) ||
              (array < 0 ? is_folder : is_chunk_key(key + array, rank, is_folder))))
            return with_hint(
                fail_data(
                    in->error,
                    "%s: it holds '%s', which is no part of a Zarr store, so it is not replaced",
                    in->store->path, key),
                in->error, "move that away, or name another folder");
        if (is_folder)
            TRY(inspect(in, key, depth + 1, array, rank));
    }
    return TNSR_OK;
}

static tnsr_status inspect(const struct inspection *in, const char *path, int depth, int64_t array,
                           int rank)
{
    struct arena scratch = {0};
    const tnsr_status status = inspect_in(in, path, depth, array, rank, &scratch);
    arena_free(&scratch);
    return status;
}

static tnsr_status check_place(const struct writer *writer, const char *path, bool is_group,
                               struct arena *scratch, tnsr_error *error)
{
    const struct zarr_store *old = &((const struct zarr_writer *)writer->state)->old;
    const char *folder = location_child(scratch, old->path, path);
    struct location_status status;
    struct zarr_node node;
    struct names children = {0};
    TRY_ALLOC(folder, error);
    if (!location_look(folder, &status))
        return TNSR_OK;
    if (status.kind != LOCATION_FOLDER)
        return fail_data(error, "%s: it is a file, where a Zarr store has a folder",
                         *path ? folder : old->path);
    if (!writer->old)
        return inspect(&(struct inspection){old, error}, path, 0, -1, 0);
    TRY(zarr_read_node(old, path, scratch, &node, error));
    if (node.kind == ZARR_NONE && !is_group)
        TRY(zarr_children(old, path, scratch, &children, error));
    if (is_group ? node.kind == ZARR_ARRAY : node.kind == ZARR_GROUP || children.count > 0)
        return fail_data(error,
                         is_group ? "%s: '%s' is an array, and no group"
                                  : "%s: '%s' is a group, and a tensor never replaces one",
                         old->path, path);
    return is_group ? TNSR_OK : inspect(&(struct inspection){old, error}, path, 0, -1, 0);
}

tnsr_status zarr_check_old(const struct writer *writer, tnsr_error *error)
{
    const struct names groups = ((const struct zarr_writer *)writer->state)->group_paths;
    tnsr_status status = TNSR_OK;
    for (int i = 0; i < (writer->old ? groups.count + writer->names.count : 1) && status == TNSR_OK;
         i++) {
        struct arena scratch = {0};
        const char *path;
        if (!writer->old)
            path = "";
        else if (i < groups.count)
            path = groups.items[i];
        else
            path = writer->names.items[i - groups.count];
        status = check_place(writer, path, i < groups.count, &scratch, error);
        arena_free(&scratch);
    }
    return status;
}

tnsr_status zarr_replace_json(const struct zarr_store *store, const char *key, const cJSON *json,
                              bool sync, struct arena *arena, tnsr_error *error)
{
    const char *path = key ? location_child(arena, store->path, key) : NULL, *text;
    struct outfile *file;
    TRY_ALLOC(path, error);
    TRY(zarr_print_json(json, path, arena, &text, error));
    TRY(outfile_open(&file, arena, path, NULL, error));
    file->spare = location_child(arena, store->path, ZARR_SPARE);
    TRY_ALLOC(file->spare, error);
    TRY(file->bytes.write(&file->bytes, 0, text, (int64_t)strlen(text), error));
    return outfile_publish(file, sync, NULL, error);
}

/* As in HDF5, what is there already wins. */
static tnsr_status extend_group(const struct writer *writer, const char *path, struct arena *arena,
                                tnsr_error *error)
{
    const struct zarr_writer *w = writer->state;
    const struct attributes *attributes = table_find(&w->groups, path, strlen(path));
    struct zarr_node node;
    TRY(zarr_read_node(&w->old, path, arena, &node, error));
    if (node.kind == ZARR_NONE)
        return outfolder_move(w->folder,
                              zarr_key(arena, path, w->version == 2 ? ZARR_V2_GROUP : ZARR_V3),
                              writer->sync, error);
    const struct names withdrawn = *path ? (struct names){0} : writer->withdrawn;
    if (attributes->count == 0 && withdrawn.count == 0)
        return TNSR_OK;
    cJSON *own = cJSON_IsObject(node.attributes) ? cJSON_Duplicate(node.attributes, true)
                                                 : cJSON_CreateObject();
    for (int i = 0; i < withdrawn.count; i++)
        cJSON_DeleteItemFromObjectCaseSensitive(own, withdrawn.items[i]);
    TRY_ALLOC(json_set(node.metadata, "attributes", own) && zarr_add_attributes(own, attributes),
              error);
    return node.version == 2
               ? zarr_replace_json(&w->old, zarr_key(arena, path, ZARR_V2_ATTRIBUTES), own,
                                   writer->sync, arena, error)
               : zarr_replace_json(&w->old, node.key, node.metadata, writer->sync, arena, error);
}

/* A new group goes in with all that is below it, which is then no longer there to be moved. */
static tnsr_status move_in(const struct writer *writer, const char *path, bool is_group,
                           tnsr_error *error)
{
    const struct zarr_writer *w = writer->state;
    struct arena scratch = {0};
    const char *folder = location_child(&scratch, w->old.path, path);
    tnsr_status status;
    if (!folder)
        status = fail_memory(error);
    else if (!outfolder_has(w->folder, path))
        status = TNSR_OK;
    else if (is_group && location_look(folder, &(struct location_status){0}))
        status = extend_group(writer, path, &scratch, error);
    else
        status = outfolder_move(w->folder, path, writer->sync, error);
    arena_free(&scratch);
    return status;
}

static tnsr_status move_all(struct writer *writer, struct names groups, tnsr_error *error)
{
    const struct zarr_writer *w = writer->state;
    TRY(zarr_withdraw_consolidated(writer, w->old.path, error));
    for (int i = 1; i < groups.count; i++)
        TRY(zarr_withdraw_consolidated(
            writer, location_child(writer->arena, w->old.path, groups.items[i]), error));
    if (!writer->old)
        TRY(outfolder_move(w->folder, "", writer->sync, error));
    for (int i = 0; i < groups.count; i++)
        TRY(move_in(writer, groups.items[i], true, error));
    for (int i = 0; writer->old && i < writer->names.count; i++)
        TRY(move_in(writer, writer->names.items[i], false, error));
    return TNSR_OK;
}

tnsr_status zarr_publish(struct writer *writer, tnsr_error *error)
{
    const struct zarr_writer *w = writer->state;
    const struct names groups = writer->old ? w->group_paths : (struct names){0};
    /* The work may have been long. */
    TRY(zarr_check_old(writer, error));
    const tnsr_status status = move_all(writer, groups, error);
    /* The old arrays make room, on a disk that is nearly full. */
    outfolder_clear(w->folder);
    tnsr_error *later = status == TNSR_OK ? error : &(tnsr_error){0};
    tnsr_status renewed = TNSR_OK;
    for (int i = groups.count - 1; i > 0 && renewed == TNSR_OK; i--)
        renewed = zarr_renew_consolidated(
            writer, location_child(writer->arena, w->old.path, groups.items[i]), later);
    if (renewed == TNSR_OK)
        renewed = zarr_renew_consolidated(writer, w->old.path, later);
    return status == TNSR_OK ? renewed : status;
}
