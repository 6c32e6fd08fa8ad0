/* Writing a dataset of strings or records that another format held. */
#include "base/sizes.h"
#include "formats/hdf5/h5.h"

tnsr_status h5_write_texts(const struct h5_scope *scope, hid_t file,
                           const struct tensor_entry *entry, bool is_netcdf, hid_t *id)
{
    /* netCDF has single characters, and strings of any length. */
    const bool is_fixed = is_netcdf ? entry->text_bytes == 1 : entry->text_bytes > 0;
    const struct attribute texts = {.shape = entry->shape,
                                    .texts = (const char **)entry->request->texts,
                                    .fixed_length = is_fixed};
    hsize_t chunk[TNSR_MAX_RANK];
    hid_t type, space, creation;
    const void *data;
    TRY(h5_prepare_texts(scope, &texts, &type, &data));
    TRY(h5_create_growing_space(scope, SHAPE_OF(&entry->shape), entry->unlimited, &space));
    TRY(h5_own(scope, creation = H5Pcreate(H5P_DATASET_CREATE)));
    TRY(h5_check(scope, H5Pset_obj_track_times(creation, false)));
    if (is_netcdf)
        TRY(h5_netcdf_track_order(scope, creation, false));
    for (int i = 0; i < entry->shape.rank; i++)
        chunk[i] = (hsize_t)max64(entry->shape.dims[i], 1);
    if (entry->unlimited)
        TRY(h5_check(scope, H5Pset_chunk(creation, entry->shape.rank, chunk)));
    TRY(h5_own(scope, *id = H5Dcreate_anon(file, type, space, creation, H5P_DEFAULT)));
    return h5_check(scope, H5Dwrite(*id, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, data));
}

/* netCDF's text in a record is an array of characters. */
static tnsr_status create_field_type(const struct h5_scope *scope, const struct field *field,
                                     bool is_netcdf, hid_t *type)
{
    struct shape shape = field->shape;
    hsize_t dims[TNSR_MAX_RANK];
    if (field->kind) {
        if (is_netcdf && shape.rank < TNSR_MAX_RANK)
            shape.dims[shape.rank++] = field->size;
        TRY(h5_own(scope, *type = H5Tcopy(H5T_C_S1)));
        TRY(h5_check(scope,
                     H5Tset_size(*type, shape.rank > field->shape.rank ? 1 : (size_t)field->size)));
        TRY(h5_check(scope, H5Tset_strpad(*type, is_netcdf ? H5T_STR_NULLTERM : H5T_STR_NULLPAD)));
    } else {
        TRY(h5_type_create(scope, field->dtype, type));
    }
    h5_dims(shape.rank, shape.dims, dims);
    return shape.rank ? h5_own(scope, *type = H5Tarray_create2(*type, (unsigned)shape.rank, dims))
                      : TNSR_OK;
}

tnsr_status h5_write_records(const struct h5_scope *scope, struct h5_writer *w,
                             const struct tensor_entry *entry, hid_t *id)
{
    const struct records *records = entry->request->records;
    hid_t type, member, space, creation;
    TRY(h5_own(scope, type = H5Tcreate(H5T_COMPOUND, (size_t)records->record_bytes)));
    for (const struct field *field = records->fields.items;
         field < records->fields.items + records->fields.count; field++) {
        TRY(create_field_type(scope, field, w->is_netcdf, &member));
        TRY(h5_check(scope, H5Tinsert(type, field->name, (size_t)field->offset, member)));
    }
    TRY(h5_create_space(scope, SHAPE_OF(&entry->shape), &space));
    TRY(h5_own(scope, creation = H5Pcreate(H5P_DATASET_CREATE)));
    TRY(h5_check(scope, H5Pset_obj_track_times(creation, false)));
    TRY(h5_check(scope, H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY)));
    TRY(h5_check(scope, H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER)));
    if (w->is_netcdf) {
        TRY(h5_netcdf_track_order(scope, creation, false));
        TRY(h5_name_type(scope, w, type, entry->name));
    }
    TRY(h5_own(scope, *id = H5Dcreate_anon(w->file->id, type, space, creation, H5P_DEFAULT)));
    const int64_t bytes = ELEMENT_COUNT(&entry->shape) * records->record_bytes;
    if (bytes == 0 || w->file->is_dry_run)
        return TNSR_OK;
    /* As with tensors, the values go straight to their place in the file. */
    struct bytes file = bytes_of_file(w->file->fd, scope->label);
    return bytes_copy(&file, (int64_t)H5Dget_offset(*id), &records->spool->bytes, records->offset,
                      bytes, scope->error);
}
