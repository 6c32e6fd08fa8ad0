/* What netCDF-4 means beyond HDF5: fill values that no attribute names, variables that are shorter
 * than their unlimited dimension, and variables that have a dimension's name. */
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/hdf5/h5.h"
#include "formats/netcdf.h"
#include "store/join.h"

/* 0 unless the axis is unlimited. */
static int64_t unlimited_extent(hid_t id, int axis)
{
    hsize_t dims[H5S_MAX_RANK], most[H5S_MAX_RANK];
    const hid_t space = H5Dget_space(id);
    const int rank = H5Sget_simple_extent_dims(space, dims, most);
    H5Sclose(space);
    return axis >= 0 && axis < rank && most[axis] == H5S_UNLIMITED ? (int64_t)dims[axis] : 0;
}

/* An unlimited dimension is as long as the longest variable that has it. */
static tnsr_status measure_dimension(const struct h5_scope *scope, hid_t scale, int64_t *length)
{
    struct h5_ties users;
    *length = unlimited_extent(scale, 0);
    TRY(h5_read_users(scope, scale, &users));
    for (const struct h5_tie *tie = users.items; tie < users.items + users.count; tie++) {
        const hid_t variable = H5Rdereference2(scale, H5P_DEFAULT, H5R_OBJECT, &tie->object);
        *length = max64(*length, unlimited_extent(variable, tie->axis));
        H5Oclose(variable);
    }
    return TNSR_OK;
}

static tnsr_status find_length(const struct h5_scope *scope, struct h5_file *file, hid_t scale,
                               int64_t *length)
{
    H5O_info_t info;
    TRY(h5_check(scope, H5Oget_info2(scale, &info, H5O_INFO_BASIC)));
    const uint64_t key[] = {info.fileno, info.addr};
    void **known = table_place(&file->dimensions, file->arena, key, sizeof key);
    TRY_ALLOC(known, scope->error);
    if (!*known) {
        TRY(measure_dimension(scope, scale, length));
        *known = arena_copy(file->arena, length, 1, sizeof *length);
        TRY_ALLOC(*known, scope->error);
    }
    *length = *(const int64_t *)*known;
    return TNSR_OK;
}

tnsr_status h5_apply_netcdf(const struct h5_scope *scope, const struct container *container,
                            hid_t id, const hid_t *scales, struct tensor_entry *entry)
{
    hid_t creation;
    H5D_fill_value_t fill;
    struct shape shape = *SHAPE_OF(&entry->shape);
    entry->shares_dimensions = H5Aexists_by_name(id, "/", NETCDF_MARK, H5P_DEFAULT) > 0;
    for (int i = 0; i < shape.rank; i++)
        entry->shares_dimensions |= scales[i] >= 0 && H5Aexists(scales[i], NETCDF_DIMENSION_ID) > 0;
    /* In netCDF, _FillValue says that. */
    entry->storage.absent_value = entry->shares_dimensions ? NULL : entry->storage.absent_value;
    if (!entry->shares_dimensions || !entry_is_tensor(entry) || !netcdf_default_fill(entry->dtype))
        return TNSR_OK;
    TRY(h5_own(scope, creation = H5Dget_create_plist(id)));
    TRY(h5_check(scope, H5Pfill_value_defined(creation, &fill)));
    /* Bytes have so few values that one is taken for missing only where it was filled in. */
    entry->decoding.default_fill =
        dtype_size(entry->dtype) > 1 || fill == H5D_FILL_VALUE_USER_DEFINED
            ? netcdf_default_fill(entry->dtype)
            : NULL;
    H5D_fill_time_t when;
    TRY(h5_check(scope, H5Pget_fill_time(creation, &when)));
    entry->decoding.is_prefilled =
        fill == H5D_FILL_VALUE_USER_DEFINED && when != H5D_FILL_TIME_NEVER;
    for (int i = 0; i < shape.rank; i++) {
        int64_t length = 0;
        if (scales[i] >= 0 && (entry->unlimited >> i & 1 || unlimited_extent(scales[i], 0) > 0))
            TRY(find_length(scope, container->state, scales[i], &length));
        entry->storage.rows = i == 0 ? shape.dims[0] : entry->storage.rows;
        entry->storage.is_padded |= length > shape.dims[i];
        shape.dims[i] = max64(shape.dims[i], length);
    }
    entry->decoding.is_prefilled |= entry->storage.is_padded;
    TRY(shape_check(&shape, TNSR_ERROR_DATA, scope->error));
    return entry->storage.is_padded
               ? extents_keep(&entry->shape, container->arena, &shape, scope->error)
               : TNSR_OK;
}

tnsr_status h5_pad_store(const struct h5_scope *scope, const struct tensor_entry *entry,
                         struct store **store)
{
    const struct attribute *named = attributes_find(&entry->attributes, "_FillValue");
    struct join_recipe recipe = {.dtype = entry->dtype,
                                 .shape = *SHAPE_OF(&entry->shape),
                                 .fill = netcdf_default_fill(entry->dtype)};
    if (named && !named->texts && named->dtype == entry->dtype && ELEMENT_COUNT(&named->shape) == 1)
        recipe.fill = named->numbers;
    /* A join needs a part, so one element of fill stands in for an empty dataset. */
    if (shape_count(&(*store)->shape) == 0) {
        struct shape ones = {.rank = entry->shape.rank};
        for (int i = 0; i < ones.rank; i++)
            ones.dims[i] = 1;
        TRY(memory_store_open(store, scope->arena, recipe.fill, entry->dtype, &ones, scope->error));
    }
    const struct box stored = box_of_whole(entry->shape.rank, (*store)->shape.dims);
    TRY(join_add(&recipe, scope->arena, &stored, *store, &stored, scope->error));
    TRY(join_store_open(store, scope->arena, &recipe, scope->label, scope->error));
    return *store ? TNSR_OK
                  : fail_data(scope->error, "%s: its chunks do not fit its shape", scope->label);
}

const char *h5_netcdf_variable_of(hid_t file, struct arena *arena, const char *dimension)
{
    const char *own = strrchr(dimension, '/') + 1,
               *path = arena_printf(arena, "%.*s" NETCDF_NOT_COORDINATE "%s",
                                    (int)(own - dimension), dimension, own);
    return path && H5Lexists(file, path, H5P_DEFAULT) > 0 ? path : NULL;
}

bool h5_netcdf_lists_elsewhere(hid_t file, struct arena *arena, const char *path)
{
    const char *own = strrchr(path, '/') + 1;
    const char *dimension = text_starts_with(own, NETCDF_NOT_COORDINATE)
                                ? arena_printf(arena, "%.*s%s", (int)(own - path), path,
                                               own + strlen(NETCDF_NOT_COORDINATE))
                                : NULL;
    return dimension && H5Aexists_by_name(file, dimension, NETCDF_DIMENSION_ID, H5P_DEFAULT) > 0;
}
