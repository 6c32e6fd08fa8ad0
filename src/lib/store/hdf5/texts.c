/* Writing a dataset of strings that another format held. */
#include "store/hdf5/h5.h"

#include "base/sizes.h"

tnsr_status h5_write_texts(const struct h5_scope *scope, hid_t file,
                           const struct tensor_entry *entry, bool is_netcdf, hid_t *id)
{
    /* netCDF has single characters, and strings of any length. */
    const bool is_fixed = is_netcdf ? entry->text_bytes == 1 : entry->text_bytes > 0;
    const struct attribute texts = {
        .shape = entry->shape, .texts = (const char **)entry->texts, .fixed_length = is_fixed};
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
