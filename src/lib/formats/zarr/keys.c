/* Getting a store's values, and its nodes' metadata. */
#include <limits.h>
#include <stdio.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/zarr/zarr.h"
#include "formats/zip.h"

static const char *const node_marks[] = {ZARR_V3, ZARR_V2_ARRAY, ZARR_V2_GROUP, NULL};

void zarr_prefetch_node(const struct zarr_store *store, const char *path)
{
    static const char *const names[] = {ZARR_V3, ZARR_V2_ARRAY, ZARR_V2_GROUP, ZARR_V2_ATTRIBUTES};
    struct arena scratch = {0};
    for (int i = store->version == 2; !store->archive && location_is_remote(store->path) &&
                                      i < (store->version == 3 ? 1 : COUNT_OF(names));
         i++) {
        const char *key = path ? zarr_key(&scratch, path, names[i]) : NULL;
        location_prefetch(key ? location_child(&scratch, store->path, key) : NULL, 0);
    }
    arena_free(&scratch);
}

/* The first that a node has, or -1. A bucket that cannot be listed refuses whatever it lacks. */
static int find_mark(const struct zarr_store *store, const char *node)
{
    char child[PATH_MAX];
    struct location_status status;
    zarr_prefetch_node(store, node);
    for (int mark = store->version == 2; node_marks[mark] && (store->version != 3 || !mark); mark++)
        if (snprintf(child, sizeof child, "%s/%s%s%s", store->path, node, *node ? "/" : "",
                     node_marks[mark]) < PATH_MAX &&
            location_look(child, &status) && !status.is_refused)
            return mark;
    return -1;
}

bool zarr_is_folder(const char *path)
{
    return find_mark(&(struct zarr_store){path}, "") >= 0;
}

bool zarr_marks_node(const char *key)
{
    return names_find((struct names){(const char **)node_marks, 3},
                      strrchr(key, '/') ? strrchr(key, '/') + 1 : key) >= 0;
}

const char *zarr_key(struct arena *arena, const char *node, const char *name)
{
    return *node ? location_child(arena, node, name) : name;
}

/* Notes each folder above a node's metadata among the names of its own parent. */
static tnsr_status note_folders(struct zarr_store *store, const char *key, struct arena *arena,
                                tnsr_error *error)
{
    struct names *parent = table_find(&store->folders, "", 0);
    int depth = 0;
    for (const char *start = key, *slash;
         (slash = strchr(start, '/')) && slash > start && depth++ <= ZARR_MAX_DEPTH;
         start = slash + 1) {
        void **own = table_place(&store->folders, arena, key, (size_t)(slash - key));
        TRY_ALLOC(own, error);
        if (!*own) {
            *own = ARENA_NEW(arena, struct names, 1);
            const char *child = arena_text(arena, start, slash - start);
            TRY_ALLOC(*own && child && ARENA_GROW(arena, parent->items, parent->count), error);
            parent->items[parent->count++] = child;
        }
        parent = *own;
    }
    return TNSR_OK;
}

/* The root is the folder that all nodes are in, as a store is often zipped with its own. Of members
 * with one name the last counts, as that is how zarr-python changes a value. */
static tnsr_status index_archive(struct zarr_store *store, struct arena *arena, tnsr_error *error)
{
    struct zip_archive *archive = store->archive;
    const char *root = "";
    size_t length = SIZE_MAX;
    for (int64_t i = 0; i < archive->count; i++) {
        const char *name = zip_archive_name(archive, i);
        const size_t own = strrchr(name, '/') ? (size_t)(strrchr(name, '/') + 1 - name) : 0;
        if (!zarr_marks_node(name))
            continue;
        root = length == SIZE_MAX ? name : root;
        for (length = length == SIZE_MAX ? own : length;
             strncmp(name, root, length) != 0 || (length && root[length - 1] != '/');)
            length--;
    }
    void **top = table_place(&store->folders, arena, "", 0);
    TRY_ALLOC(top, error);
    *top = ARENA_NEW(arena, struct names, 1);
    TRY_ALLOC(*top, error);
    for (int64_t i = 0; i < archive->count && *root; i++) {
        const char *name = zip_archive_name(archive, i);
        if (strncmp(name, root, length) != 0)
            continue;
        void **place = table_place(&store->members, arena, name + length, strlen(name + length));
        TRY_ALLOC(place, error);
        *place = (void *)(intptr_t)(i + 1);
        if (zarr_marks_node(name))
            TRY(note_folders(store, name + length, arena, error));
    }
    return TNSR_OK;
}

tnsr_status zarr_store_open(struct zarr_store *store, struct input *input, tnsr_error *error)
{
    *store = (struct zarr_store){.path = input->path, .cost = input->bytes.cost};
    if (input->status.kind == LOCATION_FOLDER)
        return TNSR_OK;
    TRY(zip_archive_of_input(&store->archive, input, input->arena, error));
    return index_archive(store, input->arena, error);
}

tnsr_status zarr_take_names(struct zarr_store *store, const struct zarr_node *root,
                            struct arena *arena, tnsr_error *error)
{
    const cJSON *holder = json_member(root->metadata, ZARR_CONSOLIDATED);
    const char *path = location_child(arena, store->path, ZARR_V2_CONSOLIDATED);
    struct location_status status;
    TRY_ALLOC(path, error);
    store->version = root->version;
    if (root->kind == ZARR_GROUP && root->version == 2 && location_look(path, &status) &&
        !status.is_refused)
        TRY(zarr_read_json(store, ZARR_V2_CONSOLIDATED, arena, (cJSON **)&holder,
                           &(struct zarr_value){0}, error));
    const cJSON *all = json_member(holder, "metadata");
    if (!cJSON_IsObject(all))
        return TNSR_OK;
    void **top = table_place(&store->folders, arena, "", 0);
    TRY_ALLOC(top, error);
    *top = ARENA_NEW(arena, struct names, 1);
    TRY_ALLOC(*top, error);
    for (const cJSON *item = all->child; item; item = item->next) {
        const char *key =
            root->version == 2 ? item->string : zarr_key(arena, item->string, ZARR_V3);
        TRY_ALLOC(key, error);
        /* zarr-python 3 lists empty attributes for a node that has no such file. */
        if (cJSON_IsObject(item) && !item->child)
            continue;
        void **promised = table_place(&store->promised, arena, key, strlen(key));
        TRY_ALLOC(promised, error);
        *promised = store;
        if (zarr_marks_node(key) && !path_leaves_folder(key))
            TRY(note_folders(store, key, arena, error));
    }
    return TNSR_OK;
}

static int64_t stamp_of(const struct location_status *status)
{
    return (int64_t)((status->version + status->identity.object * 0x9e3779b97f4a7c15 +
                      (uint64_t)status->size)
                         << 1 |
                     1);
}

int64_t zarr_stamp(const struct zarr_store *store, const char *key, struct arena *arena)
{
    const char *path = store->archive ? NULL : location_child(arena, store->path, key);
    struct location_status status;
    if (store->archive)
        return (intptr_t)table_find(&store->members, key, strlen(key));
    if (path && location_look(path, &status))
        return stamp_of(&status);
    return 0;
}

static tnsr_status get_member(const struct zarr_store *store, const char *key, struct arena *arena,
                              struct zarr_value *value, tnsr_error *error)
{
    struct zip_member *member;
    value->stamp = zarr_stamp(store, key, arena);
    if (value->stamp == 0)
        return TNSR_OK;
    TRY(zip_member_open(&member, store->archive, value->stamp - 1, arena, error));
    value->bytes = &member->bytes;
    value->size = (int64_t)member->stat.size;
    return TNSR_OK;
}

tnsr_status zarr_get(const struct zarr_store *store, const char *key, struct arena *arena,
                     struct zarr_value *value, tnsr_error *error)
{
    struct location_status status;
    *value = (struct zarr_value){0};
    TRY_ALLOC(key, error);
    if (store->archive)
        return get_member(store, key, arena, value, error);
    const char *path = location_child(arena, store->path, key);
    TRY_ALLOC(path, error);
    if (!location_look(path, &status))
        return location_is_absent(path) ? TNSR_OK : fail_errno(error, path);
    if (status.kind != LOCATION_FILE)
        return fail_data(error, "%s: it is no file", path);
    value->bytes = ARENA_NEW(arena, struct bytes, 1);
    TRY_ALLOC(value->bytes, error);
    TRY(location_of(path)->open(path, arena, value->bytes, &status, error));
    value->size = status.size;
    value->stamp = stamp_of(&status);
    return TNSR_OK;
}

static bool is_promised(const struct zarr_store *store, const char *key)
{
    return key && table_find(&store->promised, key, strlen(key));
}

/* A bucket's own listing wins, as consolidated metadata may be stale. Any other server lists
 * nothing, and is not asked. */
static bool list_remote(const char *path, struct arena *arena, struct names *all)
{
    return text_starts_with(path, "s3://") &&
           location_of(path)->list(path, arena, all, &(tnsr_error){0}) == TNSR_OK;
}

tnsr_status zarr_check_absent(const struct zarr_store *store, const char *node, struct arena *arena,
                              tnsr_error *error)
{
    const char *folder = location_child(arena, store->path, node);
    struct names listed = {0};
    TRY_ALLOC(folder, error);
    if (store->archive || !*node || !location_is_remote(store->path))
        return TNSR_OK;
    const bool is_listed = list_remote(folder, arena, &listed);
    for (const char *const *mark = node_marks; *mark; mark++) {
        const char *key = zarr_key(arena, node, *mark),
                   *path = location_child(arena, folder, *mark);
        struct bytes bytes;
        TRY_ALLOC(key && path, error);
        if (is_listed ? names_find(listed, *mark) < 0 : !is_promised(store, key))
            continue;
        TRY(location_of(path)->open(path, arena, &bytes, &(struct location_status){0}, error));
        return fail_data(error, "%s: it is of another version than its store", path);
    }
    return TNSR_OK;
}

tnsr_status zarr_children(const struct zarr_store *store, const char *node, struct arena *arena,
                          struct names *names, tnsr_error *error)
{
    const struct names *listed = table_find(&store->folders, node, strlen(node));
    const char *path = *node ? location_child(arena, store->path, node) : store->path;
    struct location_status status;
    struct names all = {0};
    TRY_ALLOC(path, error);
    if (!store->archive && listed && list_remote(path, arena, &all))
        listed = NULL;
    else if (!store->archive && !listed &&
             (location_is_remote(path) ||
              (location_look(path, &status) && status.kind == LOCATION_FOLDER)))
        TRY(location_of(path)->list(path, arena, &all, error));
    *names = listed ? *listed : (struct names){0};
    for (int i = 0; !listed && i < all.count; i++) {
        const char *child = location_child(arena, path, all.items[i]);
        TRY_ALLOC(child, error);
        if (text_starts_with(all.items[i], ".tnsr-"))
            continue;
        const bool is_there = location_look(child, &status);
        if (!is_there && !location_is_remote(child) && !location_is_absent(child))
            return fail_errno(error, child);
        if (is_there && status.kind == LOCATION_FOLDER)
            TRY_ALLOC(names_add(names, arena, all.items[i]), error);
    }
    names_sort_naturally(*names);
    return TNSR_OK;
}

tnsr_status zarr_read_json(const struct zarr_store *store, const char *key, struct arena *arena,
                           cJSON **json, struct zarr_value *value, tnsr_error *error)
{
    struct arena scratch = {0};
    *json = NULL;
    tnsr_status status = zarr_get(store, key, &scratch, value, error);
    if (status == TNSR_OK && value->bytes)
        status = zarr_parse_json(value->bytes, value->size, &scratch, json, error);
    value->bytes = NULL;
    arena_free(&scratch);
    return *json ? json_own(arena, *json, error) : status;
}

static tnsr_status check_group(const struct zarr_node *node, tnsr_error *error)
{
    static const char *known[] = {"zarr_format", "node_type", "attributes", ZARR_CONSOLIDATED};
    for (const cJSON *item = node->metadata->child; item; item = item->next)
        if (names_find((struct names){known, COUNT_OF(known)}, item->string) < 0 &&
            !cJSON_IsFalse(json_member(item, "must_understand")))
            return fail_data(error,
                             "%s: the group needs the extension '%.100s', which tnsr does not know",
                             node->label, item->string);
    return TNSR_OK;
}

/* A bucket that may not be listed refuses whatever it lacks. */
static tnsr_status read_attributes(const struct zarr_store *store, const char *path,
                                   struct arena *arena, struct zarr_node *node, tnsr_error *error)
{
    const char *key = zarr_key(arena, path, ZARR_V2_ATTRIBUTES),
               *own = key ? location_child(arena, store->path, key) : NULL,
               *folder = location_child(arena, store->path, path);
    struct location_status status;
    TRY_ALLOC(own && folder, error);
    if (!store->archive && text_starts_with(own, "s3://") && location_look(own, &status) &&
        status.is_refused && !is_promised(store, key) &&
        !list_remote(folder, arena, &(struct names){0}))
        return TNSR_OK;
    TRY(zarr_read_json(store, key, arena, &node->attributes, &(struct zarr_value){0}, error));
    if (!node->attributes && is_promised(store, key) && !text_starts_with(own, "s3://"))
        return fail_data(error,
                         "%s: it is missing, though the store's consolidated metadata has it", own);
    return TNSR_OK;
}

/* Reads the metadata at a path, from the first of node_marks that is there. The node's kind is
 * ZARR_NONE where there is none. */
tnsr_status zarr_read_node(const struct zarr_store *store, const char *path, struct arena *arena,
                           struct zarr_node *node, tnsr_error *error)
{
    struct zarr_value value;
    long double version = 0;
    int mark = !store->archive && location_is_remote(store->path) ? find_mark(store, path) : 0;
    for (*node = (struct zarr_node){0}; mark >= 0 && node_marks[mark] && !node->metadata; mark++)
        TRY(zarr_read_json(store, node->key = zarr_key(arena, path, node_marks[mark]), arena,
                           &node->metadata, &value, error));
    if (!node->metadata)
        return TNSR_OK;
    node->label = location_child(arena, store->path, node->key);
    TRY_ALLOC(node->label, error);
    const char *type;
    if (mark == 1)
        type = json_member_text(node->metadata, "node_type");
    else if (mark == 2)
        type = "array";
    else
        type = "group";
    node->stamp = value.stamp;
    node->version = mark == 1 ? 3 : 2;
    if (strcmp(type, "array") == 0)
        node->kind = ZARR_ARRAY;
    else if (strcmp(type, "group") == 0)
        node->kind = ZARR_GROUP;
    else
        node->kind = ZARR_NONE;
    if (!json_read_number(json_member(node->metadata, "zarr_format"), &version) ||
        version != node->version || node->kind == ZARR_NONE)
        return fail_data(error,
                         "%s: damaged: it has no \"zarr_format\" of %d, or no known \"node_type\"",
                         node->label, node->version);
    node->attributes = json_member(node->metadata, "attributes");
    if (node->version == 2)
        return read_attributes(store, path, arena, node, error);
    return node->kind == ZARR_GROUP ? check_group(node, error) : TNSR_OK;
}
