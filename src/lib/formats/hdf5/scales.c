/* Dimension scales and labels. libhdf5_hl writes a scale's whole list anew for each user, and looks
 * through the whole file for a scale's name, so the attributes are handled here. */
#include <limits.h>

#include "base/sizes.h"
#include "formats/hdf5/h5.h"

enum { MOST_TIES = 1 << 20 };

/* `*count` is -1 where there is none, or it is too long to be one. */
static tnsr_status open_list(const struct h5_scope *scope, hid_t object, const char *name,
                             hid_t *attribute, int *count)
{
    hid_t space;
    *count = -1;
    if (H5Aexists(object, name) <= 0)
        return TNSR_OK;
    TRY(h5_own(scope, *attribute = H5Aopen(object, name, H5P_DEFAULT)));
    TRY(h5_own(scope, space = H5Aget_space(*attribute)));
    const int64_t points = H5Sget_simple_extent_npoints(space);
    *count = points <= MOST_TIES ? (int)points : -1;
    return TNSR_OK;
}

static tnsr_status write_list(const struct h5_scope *scope, hid_t object, const char *name,
                              hid_t type, const void *items, int count)
{
    hid_t space;
    if (H5Aexists(object, name) > 0)
        TRY(h5_check(scope, H5Adelete(object, name)));
    if (count == 0)
        return TNSR_OK;
    TRY(h5_create_space(scope, &(struct shape){1, {count}}, &space));
    const hid_t attribute = H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    const tnsr_status status =
        h5_check(scope, attribute < 0 ? -1 : H5Awrite(attribute, type, items));
    H5Aclose(attribute);
    return status;
}

static tnsr_status create_user_type(const struct h5_scope *scope, hid_t *type)
{
    TRY(h5_own(scope, *type = H5Tcreate(H5T_COMPOUND, sizeof(struct h5_tie))));
    TRY(h5_check(scope,
                 H5Tinsert(*type, "dataset", offsetof(struct h5_tie, object), H5T_STD_REF_OBJ)));
    return h5_check(scope,
                    H5Tinsert(*type, "dimension", offsetof(struct h5_tie, axis), H5T_NATIVE_INT));
}

/* An attribute that is still open could not be replaced. */
static tnsr_status read_closed(const struct h5_scope *scope, hid_t object, struct h5_ties *ties,
                               tnsr_status (*read)(const struct h5_scope *, hid_t, struct arena *,
                                                   struct h5_ties *))
{
    struct arena scratch = {0};
    *ties = (struct h5_ties){0};
    const tnsr_status status =
        read(&(struct h5_scope){&scratch, scope->label, scope->error}, object, scope->arena, ties);
    arena_free(&scratch);
    return status;
}

static tnsr_status read_users(const struct h5_scope *scope, hid_t scale, struct arena *kept,
                              struct h5_ties *users)
{
    hid_t attribute, type;
    int count;
    TRY(open_list(scope, scale, ATTRIBUTE_USERS, &attribute, &count));
    if (count <= 0)
        return TNSR_OK;
    TRY(create_user_type(scope, &type));
    users->items = ARENA_NEW(kept, struct h5_tie, users->count = count);
    TRY_ALLOC(users->items, scope->error);
    return h5_check(scope, H5Aread(attribute, type, users->items));
}

static tnsr_status read_scales(const struct h5_scope *scope, hid_t user, struct arena *kept,
                               struct h5_ties *scales)
{
    hvl_t lists[TNSR_MAX_RANK];
    hid_t attribute, type;
    int rank;
    bool has_room = true;
    TRY(open_list(scope, user, ATTRIBUTE_SCALES, &attribute, &rank));
    if (rank <= 0 || rank > TNSR_MAX_RANK)
        return TNSR_OK;
    TRY(h5_own(scope, type = H5Tvlen_create(H5T_STD_REF_OBJ)));
    if (H5Aread(attribute, type, lists) < 0)
        return TNSR_OK;
    for (int i = 0; i < rank; H5free_memory(lists[i++].p)) {
        for (size_t k = 0; k < lists[i].len && has_room; k++) {
            has_room = ARENA_GROW(kept, scales->items, scales->count);
            if (has_room)
                scales->items[scales->count++] = (struct h5_tie){((hobj_ref_t *)lists[i].p)[k], i};
        }
    }
    return has_room ? TNSR_OK : fail_memory(scope->error);
}

tnsr_status h5_read_users(const struct h5_scope *scope, hid_t scale, struct h5_ties *users)
{
    return read_closed(scope, scale, users, read_users);
}

static tnsr_status h5_read_scales(const struct h5_scope *scope, hid_t user, struct h5_ties *scales)
{
    return read_closed(scope, user, scales, read_scales);
}

tnsr_status h5_write_users(const struct h5_scope *scope, hid_t scale, struct h5_ties users)
{
    hid_t type;
    TRY(create_user_type(scope, &type));
    return write_list(scope, scale, ATTRIBUTE_USERS, type, users.items, users.count);
}

tnsr_status h5_write_scales(const struct h5_scope *scope, hid_t user, struct h5_ties scales)
{
    hvl_t lists[TNSR_MAX_RANK] = {0};
    hobj_ref_t *references = ARENA_NEW(scope->arena, hobj_ref_t, scales.count);
    hid_t type, space;
    TRY_ALLOC(references, scope->error);
    for (int i = 0; i < scales.count; i++) {
        hvl_t *list = &lists[scales.items[i].axis];
        references[i] = scales.items[i].object;
        list->p = list->len++ ? list->p : &references[i];
    }
    TRY(h5_own(scope, type = H5Tvlen_create(H5T_STD_REF_OBJ)));
    TRY(h5_own(scope, space = H5Dget_space(user)));
    return write_list(scope, user, ATTRIBUTE_SCALES, type, lists,
                      scales.count ? H5Sget_simple_extent_ndims(space) : 0);
}

tnsr_status h5_refer(const struct h5_scope *scope, hid_t object, hobj_ref_t *reference)
{
    return h5_check(scope, H5Rcreate(reference, object, ".", H5R_OBJECT, H5I_INVALID_HID));
}

/* In the lists of all that it is tied to, the heir takes its place, or else nothing does. */
static tnsr_status retie(const struct h5_scope *scope, hid_t object, hid_t heir, bool is_scale)
{
    struct h5_ties own, theirs;
    hobj_ref_t old, new = 0;
    TRY((is_scale ? h5_read_users : h5_read_scales)(scope, object, &own));
    TRY(h5_refer(scope, object, &old));
    if (heir >= 0)
        TRY(h5_refer(scope, heir, &new));
    for (const struct h5_tie *tie = own.items; tie < own.items + own.count; tie++) {
        const hid_t other = H5Rdereference2(object, H5P_DEFAULT, H5R_OBJECT, &tie->object);
        int kept = 0;
        if (other < 0)
            continue;
        TRY(h5_own(scope, other));
        TRY((is_scale ? h5_read_scales : h5_read_users)(scope, other, &theirs));
        for (int i = 0; i < theirs.count; i++) {
            theirs.items[kept] = theirs.items[i];
            theirs.items[kept].object =
                theirs.items[i].object == old ? new : theirs.items[i].object;
            kept += theirs.items[kept].object != 0;
        }
        theirs.count = kept;
        TRY((is_scale ? h5_write_scales : h5_write_users)(scope, other, theirs));
    }
    return heir >= 0 ? (is_scale ? h5_write_users : h5_write_scales)(scope, heir, own) : TNSR_OK;
}

tnsr_status h5_leave_scales(const struct h5_scope *scope, hid_t user, hid_t heir)
{
    return retie(scope, user, heir, false);
}

tnsr_status h5_bequeath_users(const struct h5_scope *scope, hid_t scale, hid_t heir)
{
    return retie(scope, scale, heir, true);
}

struct indexing {
    struct h5_file *file;
    const char *group;
    unsigned long number; /* of the file that the group is in */
};

static herr_t index_link(hid_t group, const char *name, const H5L_info_t *info, void *context)
{
    (void)group;
    const struct indexing *in = context;
    const uint64_t key[] = {in->number, info->u.address};
    if (info->type != H5L_TYPE_HARD)
        return 0;
    void **path = table_place(&in->file->paths, in->file->arena, key, sizeof key);
    return path && (*path || (*path = arena_printf(in->file->arena, "%s%s", in->group, name))) ? 0
                                                                                               : -1;
}

/* A scale mostly lies beside its user, whose group is therefore listed, once. */
static tnsr_status find_path(const struct h5_scope *scope, struct h5_file *file, const char *user,
                             hid_t scale, const char **path)
{
    struct indexing in = {file, arena_text(scope->arena, user, name_group_length(user))};
    char found[PATH_MAX] = "";
    H5O_info_t info, group;
    TRY_ALLOC(in.group, scope->error);
    TRY(h5_check(scope, H5Oget_info2(scale, &info, H5O_INFO_BASIC)));
    const uint64_t key[] = {info.fileno, info.addr};
    void **known = table_place(&file->paths, file->arena, key, sizeof key);
    TRY_ALLOC(known, scope->error);
    if (!*known &&
        H5Oget_info_by_name2(file->id, in.group, &group, H5O_INFO_BASIC, H5P_DEFAULT) >= 0) {
        in.number = group.fileno;
        TRY(h5_check(scope, H5Literate_by_name(file->id, in.group, H5_INDEX_NAME, H5_ITER_NATIVE,
                                               NULL, index_link, &in, H5P_DEFAULT)));
    }
    if (!*known && H5Iget_name(scale, found, sizeof found) > 0) {
        *known = arena_printf(file->arena, "%s", found);
        TRY_ALLOC(*known, scope->error);
    }
    *path = *known;
    return TNSR_OK;
}

static tnsr_status open_scales(const struct h5_scope *scope, hid_t id,
                               const struct tensor_entry *entry, hid_t *scales)
{
    const char *class = attributes_text(&entry->attributes, "CLASS");
    const bool is_scale = class && strcmp(class, H5_SCALE_CLASS) == 0 &&
                          (entry->shape.rank == 1 || H5Aexists(id, NETCDF_DIMENSION_ID) > 0);
    struct h5_ties ties;
    for (int i = 0; i < entry->shape.rank; i++)
        scales[i] = i == 0 && is_scale ? id : H5I_INVALID_HID;
    TRY(h5_read_scales(scope, id, &ties));
    for (const struct h5_tie *tie = ties.items; tie < ties.items + ties.count; tie++) {
        if (tie->axis >= entry->shape.rank || scales[tie->axis] >= 0)
            continue;
        scales[tie->axis] = H5Rdereference2(id, H5P_DEFAULT, H5R_OBJECT, &tie->object);
        if (scales[tie->axis] >= 0)
            TRY(h5_own(scope, scales[tie->axis]));
    }
    return TNSR_OK;
}

tnsr_status h5_name_axes(const struct h5_scope *scope, const struct container *container, hid_t id,
                         struct tensor_entry *entry, hid_t *scales)
{
    const struct attribute *labels = attributes_find(&entry->attributes, ATTRIBUTE_LABELS);
    TRY(open_scales(scope, id, entry, scales));
    for (int i = 0; i < entry->shape.rank; i++) {
        const char *label = labels && labels->texts && i < ELEMENT_COUNT(&labels->shape)
                                ? labels->texts[i]
                                : "",
                   *path = scales[i] == id ? entry->name : NULL;
        if (scales[i] >= 0 && !path)
            TRY(find_path(scope, container->state, entry->name, scales[i], &path));
        if (!*label && !path)
            continue;
        if (!entry->axes) {
            entry->axes = ARENA_NEW(container->arena, struct entry_axis, entry->shape.rank);
            TRY_ALLOC(entry->axes, scope->error);
        }
        if (path) {
            entry->axes[i].dimension = path = arena_printf(container->arena, "%s", path);
            TRY_ALLOC(entry->axes[i].dimension, scope->error);
        }
        entry->axes[i].name = *label ? label : path + name_group_length(path);
    }
    return TNSR_OK;
}

tnsr_status h5_write_labels(const struct h5_scope *scope, hid_t id,
                            const struct tensor_entry *entry)
{
    const char *labels[TNSR_MAX_RANK];
    bool has_any = false;
    for (int i = 0; entry->axes && i < entry->shape.rank; i++) {
        labels[i] = entry->axes[i].name ? entry->axes[i].name : "";
        has_any |= *labels[i] != '\0';
    }
    return has_any
               ? h5_attribute_write(scope, id,
                                    &(struct attribute){ATTRIBUTE_LABELS,
                                                        {1, (const int64_t[]){entry->shape.rank}},
                                                        labels})
               : TNSR_OK;
}
