/* Changing a part of a dataset, or its length. One that cannot grow gets an heir that can, and that
 * is like it in all else. */
#include "base/sizes.h"
#include "formats/hdf5/h5.h"
#include "store/chunked.h"

enum patching h5_patching(struct container *container, const struct tensor_entry *entry,
                          const struct shape *shape)
{
    (void)container;
    const bool grows = entry->storage.is_padded || !shape_equal(shape, SHAPE_OF(&entry->shape));
    return dtype_is_packed(entry->dtype) || (grows && !(entry->unlimited & 1)) ? PATCH_BY_REWRITING
                                                                               : PATCH_IN_COPY;
}

struct renaming {
    haddr_t address;
    struct arena *arena;
    struct names found;
};

static herr_t note_link(hid_t group, const char *name, const H5L_info_t *info, void *context)
{
    (void)group;
    struct renaming *r = context;
    return info->type == H5L_TYPE_HARD && info->u.address == r->address &&
                   !names_add(&r->found, r->arena, name)
               ? -1
               : 0;
}

/* Soft links follow by themselves. */
static tnsr_status take_names(const struct h5_scope *scope, hid_t file, hid_t old, hid_t heir)
{
    H5O_info_t info;
    TRY(h5_check(scope, H5Oget_info2(old, &info, H5O_INFO_BASIC)));
    struct renaming r = {info.addr, scope->arena};
    TRY(h5_check(scope, H5Lvisit(file, H5_INDEX_NAME, H5_ITER_NATIVE, note_link, &r)));
    for (int i = 0; i < r.found.count; i++) {
        TRY(h5_check(scope, H5Ldelete(file, r.found.items[i], H5P_DEFAULT)));
        TRY(h5_check(scope, H5Olink(heir, file, r.found.items[i], H5P_DEFAULT, H5P_DEFAULT)));
    }
    return TNSR_OK;
}

/* `widened` is NULL, or the dtype that it has in place of the old one's. */
static tnsr_status make_heir(const struct h5_scope *scope, hid_t file, const struct shape *shape,
                             uint32_t unlimited, const tnsr_dtype *widened, hid_t *id)
{
    hid_t stored, type, creation, space, heir;
    int64_t chunk[TNSR_MAX_RANK];
    hsize_t extents[TNSR_MAX_RANK];
    TRY(h5_own(scope, stored = H5Dget_type(*id)));
    TRY(h5_own(scope, type = H5Tcommitted(stored) > 0 && H5Iinc_ref(stored) >= 0
                                 ? stored
                                 : H5Tcopy(stored)));
    if (widened)
        TRY(h5_type_create(scope, *widened, &type));
    TRY(h5_own(scope, creation = H5Dget_create_plist(*id)));
    TRY(h5_create_growing_space(scope, shape, unlimited | 1, &space));
    if (H5Pget_layout(creation) != H5D_CHUNKED) {
        chunked_choose_growing(shape, (int)H5Tget_size(type), chunk);
        h5_dims(shape->rank, chunk, extents);
        TRY(h5_check(scope, H5Pset_chunk(creation, shape->rank, extents)));
        TRY(h5_check(scope, H5Pset_fill_time(creation, H5D_FILL_TIME_IFSET)));
    } else if (widened) {
        /* HDF5 2 keeps the old element's size in the layout, until the chunk is set again. */
        TRY(h5_check(scope, H5Pget_chunk(creation, shape->rank, extents)));
        TRY(h5_check(scope, H5Pset_chunk(creation, shape->rank, extents)));
    }
    TRY(h5_check(scope, H5Pset_alloc_time(creation, H5D_ALLOC_TIME_INCR)));
    TRY(h5_check(scope, H5Pset_obj_track_times(creation, false)));
    TRY(h5_own(scope, heir = H5Dcreate_anon(file, type, space, creation, H5P_DEFAULT)));
    TRY(take_names(scope, file, *id, heir));
    TRY(h5_leave_scales(scope, *id, heir));
    TRY(h5_bequeath_users(scope, *id, heir));
    TRY(h5_copy_attributes(scope, *id, heir));
    *id = heir;
    return TNSR_OK;
}

/* An heir has none of the old values. */
static tnsr_status resize(const struct h5_scope *scope, hid_t file, const struct shape *shape,
                          const tnsr_dtype *widened, hid_t *id)
{
    hsize_t dims[H5S_MAX_RANK], most[H5S_MAX_RANK];
    hid_t space;
    uint32_t unlimited = 0;
    bool differs = false;
    TRY(h5_own(scope, space = H5Dget_space(*id)));
    if (H5Sget_simple_extent_dims(space, dims, most) != shape->rank)
        return fail_data(scope->error,
                         "%s: its elements are arrays, so it cannot be changed in part",
                         scope->label);
    for (int i = 0; i < shape->rank; i++) {
        unlimited |= (uint32_t)(most[i] == H5S_UNLIMITED) << i;
        differs |= dims[i] != (hsize_t)shape->dims[i];
    }
    h5_dims(shape->rank, shape->dims, dims);
    if (!differs)
        return TNSR_OK;
    if (unlimited & 1 && !widened)
        return h5_check(scope, H5Dset_extent(*id, dims));
    return make_heir(scope, file, shape, unlimited, widened, id);
}

/* A netCDF dimension that has no coordinate is a dataset with no values, which must grow too. */
static tnsr_status grow_dimension(const struct h5_scope *scope, hid_t file,
                                  const struct tensor_entry *entry)
{
    const char *path = entry->axes && entry->shape.rank ? entry->axes->dimension : NULL;
    struct shape shape;
    hid_t id, space;
    if (!path || !entry->shares_dimensions || entry->axes->coordinate ||
        entry->shape.dims[0] == entry->request->basis->shape.dims[0])
        return TNSR_OK;
    TRY(h5_own(scope, id = H5Dopen2(file, path, H5P_DEFAULT)));
    TRY(h5_own(scope, space = H5Dget_space(id)));
    if (H5Dget_storage_size(id) > 0 || !h5_space_shape(space, &shape) || shape.rank != 1)
        return TNSR_OK;
    return resize(scope, file, &(struct shape){1, {max64(shape.dims[0], entry->shape.dims[0])}},
                  NULL, &id);
}

tnsr_status h5_open_patch(struct h5_writer *w, const struct tensor_entry *entry,
                          struct store **store)
{
    const struct h5_scope *scope = &w->scope;
    hid_t id;
    TRY(h5_own(scope, id = H5Dopen2(w->file->id, h5_stored_name(entry), H5P_DEFAULT)));
    TRY(resize(scope, w->file->id, SHAPE_OF(&entry->shape),
               entry->dtype != entry->request->basis->dtype ? &entry->dtype : NULL, &id));
    TRY(grow_dimension(scope, w->file->id, entry));
    if (H5Aexists(id, ATTRIBUTE_SHAPE) > 0) {
        TRY(h5_check(scope, H5Adelete(id, ATTRIBUTE_SHAPE)));
        TRY(h5_write_shape(scope, id, entry));
    }
    w->dataset = (struct h5_dataset){.file = w->file, .writes = true};
    TRY(h5_describe(scope, id, scope->arena, &w->dataset,
                    &(struct tensor_entry){.layout = layout_nd}));
    /* libhdf5's own conversions between floats can be wrong. */
    if (w->dataset.type.array.rank || !(w->dataset.type.plain || dtype_is_integer(entry->dtype)))
        return fail_data(
            scope->error,
            "%s:%s: its type is none that tnsr writes, so it cannot be changed in part",
            scope->label, entry->name);
    w->dataset.type.dtype = entry->dtype;
    TRY(h5_dataset_store(scope, &w->dataset, store));
    (*store)->takes_big_endian = w->dataset.type.big_endian;
    return h5_file_check(w->file, scope->error);
}
