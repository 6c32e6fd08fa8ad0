/* Taking over what tnsr has no model of from another HDF5 file: whole datasets, links, and
 * attributes of any type. References are made to point at the new objects. */
#include <limits.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/formats.h"
#include "formats/hdf5/h5.h"

struct keeping {
    const struct writer *writer;
    const char *label;
    hid_t from, to;
    struct table names; /* the new one of each old object, by its address */
    tnsr_error *error;
    tnsr_status status;

    /* The object in hand. */
    hid_t source, target;
    const char *name;
    const struct tensor_entry *entry; /* NULL for a group */
    bool has_lost;                    /* a reference, whose object is not in the new file */
};

static const char *old_name(const struct tensor_entry *entry)
{
    return h5_stored_name(entry->request->origin);
}

static hid_t origin_of(const struct writer *writer)
{
    return ((const struct h5_file *)writer->origin->state)->id;
}

static tnsr_status copy_link(const struct h5_scope *scope, hid_t from, hid_t to,
                             const struct tensor_entry *entry)
{
    H5L_info_t info;
    char value[2 * PATH_MAX];
    const char *file, *object;
    TRY(h5_check(scope, H5Lget_info(from, old_name(entry), &info, H5P_DEFAULT)));
    TRY(h5_check(scope, H5Lget_val(from, old_name(entry), value, sizeof value, H5P_DEFAULT)));
    if (info.type == H5L_TYPE_SOFT)
        return h5_check(scope, H5Lcreate_soft(value, to, entry->name, H5P_DEFAULT, H5P_DEFAULT));
    TRY(h5_check(scope, H5Lunpack_elink_val(value, info.u.val_size, NULL, &file, &object)));
    return h5_check(scope,
                    H5Lcreate_external(file, object, to, entry->name, H5P_DEFAULT, H5P_DEFAULT));
}

/* libhdf5's own copy loses references, and leaves a string's fill value pointing into the old file.
 */
static bool needs_rewriting(const struct tensor_entry *entry, hid_t object)
{
    const hid_t type =
        entry && entry->request->is_copied && !entry->request->origin->unsupported.is_fault
            ? H5Dget_type(object)
            : H5I_INVALID_HID;
    const bool needs = H5Tdetect_class(type, H5T_REFERENCE) > 0 ||
                       H5Tdetect_class(type, H5T_VLEN) > 0 || H5Tdetect_class(type, H5T_STRING) > 0;
    H5Tclose(type);
    return needs;
}

static tnsr_status create_like(const struct h5_scope *scope, hid_t source, hid_t to,
                               const char *name)
{
    hid_t stored, type, space, creation;
    TRY(h5_own(scope, stored = H5Dget_type(source)));
    TRY(h5_own(scope, type = H5Tcopy(stored)));
    TRY(h5_own(scope, space = H5Dget_space(source)));
    TRY(h5_own(scope, creation = H5Dget_create_plist(source)));
    TRY(h5_check(scope, H5Pset_obj_track_times(creation, false)));
    return h5_own(scope, H5Dcreate2(to, name, type, space, H5P_DEFAULT, creation, H5P_DEFAULT));
}

tnsr_status h5_keep_entry(const struct h5_scope *scope, const struct writer *writer, hid_t to,
                          const struct tensor_entry *entry)
{
    hid_t copying, source;
    if (h5_is_broken_link(entry->request->origin))
        return copy_link(scope, origin_of(writer), to, entry);
    TRY(h5_own(scope, source = H5Oopen(origin_of(writer), old_name(entry), H5P_DEFAULT)));
    if (format_needs_dimensions(writer->format) && H5Iget_type(source) == H5I_DATASET) {
        hid_t type;
        TRY(h5_own(scope, type = H5Dget_type(source)));
        TRY(h5_name_type(scope, writer->state, type, entry->name));
    }
    TRY(h5_own(scope, copying = H5Pcreate(H5P_OBJECT_COPY)));
    TRY(h5_check(scope, H5Pset_copy_object(copying, H5O_COPY_WITHOUT_ATTR_FLAG)));
    TRY(needs_rewriting(entry, source)
            ? create_like(scope, source, to, entry->name)
            : h5_check(scope, H5Ocopy(source, ".", to, entry->name, copying, H5P_DEFAULT)));
    for (int i = 0; i < entry->alias_count; i++)
        TRY(h5_check(scope, H5Lcreate_hard(to, entry->name, to, entry->aliases[i], H5P_DEFAULT,
                                           H5P_DEFAULT)));
    return TNSR_OK;
}

static void redirect(struct keeping *k, char *item, size_t size)
{
    const H5R_type_t kind = size == sizeof(hobj_ref_t) ? H5R_OBJECT : H5R_DATASET_REGION;
    union {
        hobj_ref_t object;
        hdset_reg_ref_t region;
    } old = {0}, new = {0};
    H5O_info_t info = {0};
    memcpy(&old, item, size <= sizeof old ? size : 0);
    const hid_t target =
        old.object ? H5Rdereference2(k->source, H5P_DEFAULT, kind, &old) : H5I_INVALID_HID;
    const hid_t space =
        target >= 0 && kind != H5R_OBJECT ? H5Rget_region(k->source, kind, &old) : H5I_INVALID_HID;
    H5Oget_info2(target, &info, H5O_INFO_BASIC);
    const char *name =
        table_find(&k->names, (uint64_t[]){info.fileno, info.addr}, 2 * sizeof(uint64_t));
    k->has_lost |= old.object && (!name || H5Rcreate(&new, k->to, name, kind, space) < 0);
    memcpy(item, &new, size <= sizeof new ? size : 0);
    H5Sclose(space);
    H5Oclose(target);
}

static void redirect_all(struct keeping *k, hid_t type, char *items, int64_t count)
{
    const H5T_class_t class = H5Tget_class(type);
    const size_t size = H5Tget_size(type);
    if (H5Tdetect_class(type, H5T_REFERENCE) <= 0)
        return;
    const hid_t base =
        class == H5T_ARRAY || class == H5T_VLEN ? H5Tget_super(type) : H5I_INVALID_HID;
    for (char *item = items; item < items + (size_t)count * size; item += size) {
        hvl_t list = {base >= 0 ? size / H5Tget_size(base) : 0, item};
        if (class == H5T_VLEN)
            memcpy(&list, item, sizeof list);
        if (class == H5T_REFERENCE)
            redirect(k, item, size);
        else if (base >= 0)
            redirect_all(k, base, list.p, (int64_t)list.len);
        for (unsigned i = 0; class == H5T_COMPOUND && (int)i < H5Tget_nmembers(type); i++) {
            const hid_t member = H5Tget_member_type(type, i);
            redirect_all(k, member, item + H5Tget_member_offset(type, i), 1);
            H5Tclose(member);
        }
    }
    H5Tclose(base);
}

/* Of an attribute. */
struct contents {
    hid_t type, space;
    char *data;
    int64_t count;
};

static void reclaim(void *object)
{
    const struct contents *contents = object;
    H5Dvlen_reclaim(contents->type, contents->space, H5P_DEFAULT, contents->data);
}

static tnsr_status read_redirected(const struct h5_scope *scope, struct keeping *k, hid_t id,
                                   struct contents **out)
{
    struct contents *c = *out = ARENA_NEW(scope->arena, struct contents, 1);
    hid_t stored;
    TRY_ALLOC(c, scope->error);
    TRY(h5_own(scope, stored = H5Aget_type(id)));
    TRY(h5_own(scope, c->type = H5Tcopy(stored)));
    TRY(h5_own(scope, c->space = H5Aget_space(id)));
    TRY(h5_check(scope, c->count = H5Sget_simple_extent_npoints(c->space)));
    c->data = arena_alloc(scope->arena, c->count + 1, H5Tget_size(c->type));
    TRY_ALLOC(c->data, scope->error);
    TRY(h5_check(scope, H5Aread(id, c->type, c->data)));
    TRY(arena_defer(scope->arena, reclaim, c, scope->error));
    k->has_lost = false;
    if (k->from != k->to)
        redirect_all(k, c->type, c->data, c->count);
    return TNSR_OK;
}

/* Of a tensor that was written anew, the plain attributes have been seen to. */
static bool is_wanted(const struct keeping *k, const char *name)
{
    if (k->from == k->to)
        return H5Aexists(k->target, name) <= 0;
    if (H5Aexists(k->target, name) > 0 ||
        (format_needs_dimensions(k->writer->format) && h5_netcdf_reserves(name)))
        return false;
    if (k->entry ? !k->entry->request->is_copied && names_find(k->writer->unset, name) >= 0
                 : strcmp(k->name, "/") == 0 && names_find(k->writer->withdrawn, name) >= 0)
        return false;
    if (!k->entry || k->entry->request->is_copied)
        return true;
    const struct attributes *plain = &k->entry->request->origin->attributes;
    const struct attribute *known = attributes_find(plain, name);
    return !text_starts_with(name, "tnsr_") && strcmp(name, "MATLAB_empty") != 0 &&
           !(known && attribute_carries_over(plain, known));
}

static tnsr_status copy_attribute(const struct h5_scope *scope, struct keeping *k, const char *name)
{
    struct contents *c;
    hid_t id;
    TRY(h5_own(scope, id = H5Aopen(k->source, name, H5P_DEFAULT)));
    TRY(read_redirected(scope, k, id, &c));
    if (k->has_lost) {
        notify(k->writer->notifier,
               "warning: %s:%s: its attribute %s is left out, as it refers to something that is",
               scope->label, k->name, name);
        return TNSR_OK;
    }
    TRY(h5_own(scope,
               id = H5Acreate2(k->target, name, c->type, c->space, H5P_DEFAULT, H5P_DEFAULT)));
    return h5_check(scope, H5Awrite(id, c->type, c->data));
}

static herr_t on_attribute(hid_t object, const char *name, const H5A_info_t *info, void *context)
{
    (void)object;
    (void)info;
    struct keeping *k = context;
    struct arena scratch = {0};
    if (is_wanted(k, name))
        k->status = copy_attribute(&(struct h5_scope){&scratch, k->label, k->error}, k, name);
    arena_free(&scratch);
    return k->status != TNSR_OK;
}

static tnsr_status copy_attributes(const struct h5_scope *scope, struct keeping *k)
{
    /* As in attributes.c: listing would crash on one that cannot be decoded. */
    TRY(h5_check(scope, H5Aexists(k->source, "tnsr_absent")));
    TRY(h5_check(scope, H5Aiterate2(k->source, H5_INDEX_NAME, H5_ITER_INC, NULL, on_attribute, k)));
    return k->status;
}

tnsr_status h5_copy_attributes(const struct h5_scope *scope, hid_t source, hid_t target)
{
    return copy_attributes(scope, &(struct keeping){.label = scope->label,
                                                    .error = scope->error,
                                                    .source = source,
                                                    .target = target});
}

static tnsr_status rewrite_slab(const struct h5_scope *scope, const struct h5_slab *slab,
                                void *context)
{
    struct keeping *k = context;
    redirect_all(k, slab->type, slab->data, slab->count);
    return h5_check(scope, H5Dwrite(k->target, slab->type, slab->in_memory, slab->in_file,
                                    H5P_DEFAULT, slab->data));
}

static tnsr_status complete(const struct h5_scope *scope, struct keeping *k, const char *old)
{
    TRY(h5_own(scope, k->source = H5Oopen(k->from, old, H5P_DEFAULT)));
    TRY(h5_own(scope, k->target = H5Oopen(k->to, k->name, H5P_DEFAULT)));
    TRY(copy_attributes(scope, k));
    if (!needs_rewriting(k->entry, k->source))
        return TNSR_OK;
    k->has_lost = false;
    TRY(h5_read_slabs(scope, k->source, rewrite_slab, k));
    if (k->has_lost)
        notify(k->writer->notifier,
               "warning: %s:%s: its references to what is left out are now null", scope->label,
               k->name);
    return TNSR_OK;
}

/* Object `index` among the entries and then the groups. Returns its old name, or NULL if it has
 * none. */
static const char *take_object(struct keeping *k, int index)
{
    const struct writer *writer = k->writer;
    k->entry = index < writer->count ? writer->entries[index] : NULL;
    k->name = k->entry ? k->entry->name : writer->groups[index - writer->count].name;
    k->name = *k->name ? k->name : "/";
    if (!k->entry)
        return writer->groups[index - writer->count].origin;
    return k->entry->request->origin && !h5_is_broken_link(k->entry->request->origin)
               ? old_name(k->entry)
               : NULL;
}

/* The listing has made a second name of it, or nothing where it leads to a group. */
static herr_t restore_soft_link(hid_t from, const char *name, const H5L_info_t *link, void *context)
{
    const hid_t to = *(const hid_t *)context;
    char value[PATH_MAX], path[2 * PATH_MAX] = "";
    H5O_info_t target, own;
    if (link->type != H5L_TYPE_SOFT || link->u.val_size > sizeof value ||
        H5Lget_val(from, name, value, sizeof value, H5P_DEFAULT) < 0)
        return 0;
    text_append(path, sizeof path, "%.*s%s", *value == '/' ? 0 : name_group_length(name), name,
                value);
    if (H5Oget_info_by_name2(to, path, &target, H5O_INFO_BASIC, H5P_DEFAULT) < 0)
        return 0;
    if (H5Oget_info_by_name2(to, name, &own, H5O_INFO_BASIC, H5P_DEFAULT) < 0) {
        if (target.type == H5O_TYPE_GROUP)
            H5Lcreate_soft(value, to, name, H5P_DEFAULT, H5P_DEFAULT);
        return 0;
    }
    if (own.addr != target.addr || own.type != H5O_TYPE_DATASET || own.rc < 2)
        return 0;
    return H5Ldelete(to, name, H5P_DEFAULT) < 0
               ? -1
               : H5Lcreate_soft(value, to, name, H5P_DEFAULT, H5P_DEFAULT);
}

tnsr_status h5_keep_soft_links(const struct writer *writer, hid_t to, tnsr_error *error)
{
    return h5_check(
        &(struct h5_scope){NULL, writer->file->path, error},
        H5Lvisit(origin_of(writer), H5_INDEX_NAME, H5_ITER_INC, restore_soft_link, &to));
}

tnsr_status h5_keep_attributes(const struct writer *writer, hid_t to, tnsr_error *error)
{
    struct keeping k = {.writer = writer,
                        .label = writer->file->path,
                        .from = origin_of(writer),
                        .to = to,
                        .error = error};
    for (int i = 0; i < writer->count + writer->group_count; i++) {
        const char *old = take_object(&k, i);
        H5O_info_t info;
        if (!old || H5Oget_info_by_name2(k.from, old, &info, H5O_INFO_BASIC, H5P_DEFAULT) < 0)
            continue;
        void **place = table_place(&k.names, writer->arena, (uint64_t[]){info.fileno, info.addr},
                                   2 * sizeof(uint64_t));
        TRY_ALLOC(place, error);
        *place = *place ? *place : (void *)k.name;
    }
    for (int i = 0; i < writer->count + writer->group_count; i++) {
        const char *old = take_object(&k, i);
        struct arena scratch = {0};
        const tnsr_status status =
            old ? complete(&(struct h5_scope){&scratch, writer->file->path, error}, &k, old)
                : TNSR_OK;
        arena_free(&scratch);
        TRY(status);
    }
    return TNSR_OK;
}
