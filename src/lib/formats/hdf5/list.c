/* Walking a file's links to list its datasets, each once, whatever cycles the links form. */
#include <limits.h>
#include <search.h>

#include "base/sizes.h"
#include "formats/hdf5/h5.h"

struct visited {
    unsigned long file;
    haddr_t address;
    struct tensor_entry *entry; /* NULL for a group */
};

struct walk {
    struct container *container;
    hid_t file;
    struct arena arena;
    void *visited;      /* a search tree */
    const char **links; /* soft and external ones wait, so that a dataset keeps its real name */
    int link_count;
    bool follows_links;
    const char *group;
    int depth;
    tnsr_error *error;
    tnsr_status status;
};

static int compare_visited(const void *left, const void *right)
{
    const struct visited *a = left, *b = right;
    return a->file != b->file ? (a->file > b->file) - (a->file < b->file)
                              : (a->address > b->address) - (a->address < b->address);
}

static tnsr_status add_alias(struct walk *walk, struct tensor_entry *entry, const char *path)
{
    TRY_ALLOC(ARENA_GROW(walk->container->arena, entry->aliases, entry->alias_count), walk->error);
    entry->aliases[entry->alias_count++] = path;
    return TNSR_OK;
}

static tnsr_status list_unreadable(struct walk *walk, struct tensor_entry *entry,
                                   const tnsr_error *cause)
{
    const char *why =
        h5_is_too_new(cause) ? strstr(cause->message, "it " NEEDS_NEWER_HDF5) : cause->message;
    entry->unsupported.is_fault = entry->unsupported.is_damaged = true;
    entry->unsupported.reason = arena_printf(walk->container->arena, "%s", why);
    TRY_ALLOC(entry->unsupported.reason, walk->error);
    return TNSR_OK;
}

static tnsr_status list_broken_link(struct walk *walk, const char *path, const tnsr_error *cause)
{
    H5L_info_t info;
    char target[2 * PATH_MAX] = "";
    const char *file = NULL, *object = target;
    struct tensor_entry *entry;
    TRY(container_add(walk->container, path, &entry, walk->error));
    if (h5_is_too_new(cause) || H5Lget_info(walk->file, path, &info, H5P_DEFAULT) < 0 ||
        info.type == H5L_TYPE_HARD || info.u.val_size > sizeof target ||
        H5Lget_val(walk->file, path, target, sizeof target, H5P_DEFAULT) < 0 ||
        (info.type != H5L_TYPE_SOFT &&
         H5Lunpack_elink_val(target, info.u.val_size, NULL, &file, &object) < 0))
        return list_unreadable(walk, entry, cause);
    static const struct h5_entry broken_link = {.is_broken_link = true};
    entry->unsupported.is_native = true;
    entry->format_data = &broken_link;
    const char *refused = ((const struct h5_file *)walk->container->state)->refused_link;
    if (refused) {
        entry->unsupported.hint = FOLLOW_EXTERNAL;
        return entry_refuse(entry, walk->container->arena, walk->error,
                            "a link to %s, outside the file's own folder", file ? file : refused);
    }
    entry->unsupported.reason =
        arena_printf(walk->container->arena, "a link to %s%s%s, which is missing", file ? file : "",
                     file ? ":" : "", object);
    TRY_ALLOC(entry->unsupported.reason, walk->error);
    return TNSR_OK;
}

static tnsr_status visit(struct walk *walk, const char *path);

static tnsr_status follow_link(struct walk *walk, const char *name, const H5L_info_t *info)
{
    const char *path =
        arena_printf(walk->container->arena, "%s/%s", walk->group[1] ? walk->group : "", name);
    TRY_ALLOC(path, walk->error);
    if (info->type == H5L_TYPE_HARD)
        return visit(walk, path);
    walk->container->groups->has_types_or_links |= info->type == H5L_TYPE_SOFT;
    TRY_ALLOC(ARENA_GROW(&walk->arena, walk->links, walk->link_count), walk->error);
    walk->links[walk->link_count++] = path;
    return TNSR_OK;
}

static herr_t on_link(hid_t group, const char *name, const H5L_info_t *info, void *context)
{
    (void)group;
    struct walk *walk = context;
    return (walk->status = follow_link(walk, name, info)) != TNSR_OK;
}

static tnsr_status list_sparse_matrix(struct walk *walk, const struct group *group)
{
    struct tensor_entry *entry;
    TRY(container_add(walk->container, group->name, &entry, walk->error));
    entry->unsupported.reason = "a MATLAB sparse matrix";
    entry->unsupported.is_native = true;
    entry->attributes = group->attributes;
    entry->unsupported.hint =
        "save full(S) from MATLAB; or read its parts, as NAME/data, NAME/ir and NAME/jc";
    return TNSR_OK;
}

static tnsr_status visit_group(struct walk *walk, hid_t id, const char *path)
{
    const struct h5_scope scope = {NULL, walk->container->input->path, walk->error};
    if (walk->depth == H5_MAX_GROUP_DEPTH)
        return fail_data(walk->error, "%s: its groups nest deeper than the limit of %d",
                         scope.label, H5_MAX_GROUP_DEPTH);
    struct group group = {.name = path};
    TRY(h5_attributes_read(walk->container, id, path, &group.attributes, walk->error));
    if (attributes_find(&group.attributes, "MATLAB_sparse"))
        return list_sparse_matrix(walk, &group);
    TRY(container_add_group(walk->container, group, walk->error));
    const char *parent = walk->group;
    walk->group = path;
    walk->depth++;
    TRY(h5_check(&scope, H5Literate(id, H5_INDEX_NAME, H5_ITER_INC, NULL, on_link, walk)));
    walk->depth--;
    walk->group = parent;
    return walk->status;
}

static tnsr_status describe(const struct h5_scope *scope, const struct container *container,
                            hid_t id, struct tensor_entry *entry)
{
    const hid_t file = ((const struct h5_file *)container->state)->id;
    TRY(h5_attributes_read(container, id, entry->name, &entry->attributes, scope->error));
    TRY(h5_describe(scope, id, container->arena, &(struct h5_dataset){0}, entry));
    if (entry_is_tensor(entry))
        TRY(h5_apply_conventions(scope, id, container->arena, entry));
    const char *variable = entry->unsupported.holds_nothing && !entry->format_data
                               ? h5_netcdf_variable_of(file, container->arena, entry->name)
                               : NULL;
    if (!variable) {
        hid_t scales[TNSR_MAX_RANK];
        TRY(h5_name_axes(scope, container, id, entry, scales));
        return h5_apply_netcdf(scope, container, id, scales, entry);
    }
    const struct h5_entry *own = ARENA_COPY(container->arena, (struct h5_entry){variable});
    TRY_ALLOC(own, scope->error);
    *entry = (struct tensor_entry){
        .name = entry->name, .format_data = own, .layout = layout_nd, .channels = -1};
    TRY(h5_own(scope, id = H5Dopen2(file, variable, H5P_DEFAULT)));
    return describe(scope, container, id, entry);
}

static tnsr_status visit_object(struct walk *walk, const char *path, struct arena *scratch)
{
    /* One damaged dataset is listed as such, and does not hide the others. */
    tnsr_error cause;
    const struct h5_scope scope = {scratch, "damaged", &cause};
    hid_t id;
    H5O_info_t info, root;
    ((struct h5_file *)walk->container->state)->refused_link = NULL;
    id = H5Oopen(walk->file, path, H5P_DEFAULT);
    if (h5_own(&scope, id) != TNSR_OK ||
        h5_check(&scope, H5Oget_info2(id, &info, H5O_INFO_BASIC)) != TNSR_OK)
        return list_broken_link(walk, path, &cause);
    /* A linked file keeps its number only while it stays open. */
    const bool is_linked =
        H5Oget_info2(walk->file, &root, H5O_INFO_BASIC) >= 0 && root.fileno != info.fileno;
    if (info.type == H5O_TYPE_GROUP && is_linked && H5Iinc_ref(id) >= 0)
        TRY(h5_own(&(struct h5_scope){&walk->arena, path, walk->error}, id));
    struct visited *seen =
        arena_copy(&walk->arena, &(struct visited){info.fileno, info.addr}, 1, sizeof *seen);
    struct visited **first = seen ? tsearch(seen, &walk->visited, compare_visited) : NULL;
    TRY_ALLOC(first, walk->error);
    if (is_linked)
        walk->container->unlisted = "its links to other files";
    if (*first != seen && info.type == H5O_TYPE_GROUP && !walk->follows_links)
        walk->container->unlisted = "a second name of a group";
    if (info.type == H5O_TYPE_NAMED_DATATYPE && walk->container->group_count)
        walk->container->groups->has_types_or_links = true;
    if (*first != seen)
        return (*first)->entry ? add_alias(walk, (*first)->entry, path) : TNSR_OK;
    if (walk->depth > 0 && h5_netcdf_lists_elsewhere(walk->file, scratch, path))
        return TNSR_OK;
    if (info.type != H5O_TYPE_DATASET)
        return info.type == H5O_TYPE_GROUP ? visit_group(walk, id, path) : TNSR_OK;
    TRY(container_add(walk->container, path, &seen->entry, walk->error));
    if (describe(&scope, walk->container, id, seen->entry) != TNSR_OK)
        return list_unreadable(walk, seen->entry, &cause);
    seen->entry->storage.is_linked = is_linked;
    seen->entry->location = info.rc > 1 && walk->depth == 0 ? (int64_t)info.addr : 0;
    return TNSR_OK;
}

static tnsr_status visit(struct walk *walk, const char *path)
{
    struct arena scratch = {0};
    const tnsr_status status = visit_object(walk, path, &scratch);
    arena_free(&scratch);
    return status;
}

static herr_t on_possible_alias(hid_t group, const char *name, const H5L_info_t *info,
                                void *context)
{
    (void)group;
    struct walk *walk = context;
    struct tensor_entry *entry = walk->container->entries[0];
    if (info->type != H5L_TYPE_HARD || info->u.address != (haddr_t)entry->location ||
        entry_has_name(entry, name))
        return 0;
    const char *path = arena_printf(walk->container->arena, "/%s", name);
    return (walk->status = path ? add_alias(walk, entry, path) : fail_memory(walk->error)) !=
           TNSR_OK;
}

/* The path up to the first link that leads nowhere, or all of it; NULL if a link is absent. */
static const char *existing_path(hid_t file, char *path)
{
    for (char *end = path + 1; path[1]; end++) {
        const char next = *(end += strcspn(end, "/"));
        *end = '\0';
        if (H5Lexists(file, path, H5P_DEFAULT) <= 0)
            return NULL;
        if (!next || H5Oexists_by_name(file, path, H5P_DEFAULT) <= 0)
            break;
        *end = next;
    }
    return path;
}

static tnsr_status walk_from(struct walk *walk, const char *name)
{
    char *wanted =
        arena_printf(walk->container->arena, "/%s", name ? name_without_slash(name) : "");
    TRY_ALLOC(wanted, walk->error);
    for (size_t length = strlen(wanted); length > 1 && wanted[length - 1] == '/';)
        wanted[--length] = '\0';
    const char *path = existing_path(walk->file, wanted);
    const hid_t creation = name ? H5I_INVALID_HID : H5Fget_create_plist(walk->file);
    hsize_t user_block = 0;
    if (creation >= 0 && H5Pget_userblock(creation, &user_block) >= 0 && user_block > 0)
        walk->container->unlisted = "its user block, by which MATLAB knows its files";
    H5Pclose(creation);
    if (!path)
        return TNSR_OK;
    TRY(visit(walk, path));
    if (walk->container->count == 1 && walk->container->entries[0]->location)
        H5Lvisit(walk->file, H5_INDEX_NAME, H5_ITER_INC, on_possible_alias, walk);
    walk->depth++;
    walk->follows_links = true;
    for (int i = 0; i < walk->link_count; i++)
        TRY(visit(walk, walk->links[i]));
    return walk->status;
}

static void keep_node(void *node)
{
    (void)node;
}

tnsr_status h5_scan(struct container *container, const char *name, tnsr_error *error)
{
    const struct h5_file *file = container->state;
    struct walk walk = {container, file->id, .error = error};
    container->count = container->group_count = 0;
    const tnsr_status status = H5_LOCKED(file->path, walk_from(&walk, name));
    tdestroy(walk.visited, keep_node);
    arena_free(&walk.arena);
    TRY(h5_file_check(file, error));
    return status;
}

static tnsr_status read_root(const struct h5_scope *scope, struct container *container,
                             struct attributes *attributes)
{
    const hid_t id = H5Oopen(((const struct h5_file *)container->state)->id, "/", H5P_DEFAULT);
    TRY(h5_own(scope, id));
    return h5_attributes_read(container, id, "/", attributes, scope->error);
}

tnsr_status h5_read_root(struct container *container, struct attributes *attributes,
                         tnsr_error *error)
{
    const struct h5_file *file = container->state;
    struct arena scratch = {0};
    const struct h5_scope scope = {&scratch, container->input->path, error};
    const tnsr_status status = H5_LOCKED(file->path, read_root(&scope, container, attributes));
    arena_free(&scratch);
    TRY(h5_file_check(file, error));
    return status;
}
