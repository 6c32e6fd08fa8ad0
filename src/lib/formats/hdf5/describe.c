/* What a dataset is: its storage, and the conventions of tnsr, netCDF-4 and MATLAB on top. */
#include "base/sizes.h"
#include "base/text.h"
#include "formats/hdf5/h5.h"
#include "tensor/packing.h"
#include "tensor/scalar.h"

static tnsr_status read_filters(const struct h5_scope *scope, hid_t creation, struct arena *kept,
                                struct tensor_entry *entry)
{
    TRY(h5_check(scope, entry->storage.filter_count = H5Pget_nfilters(creation)));
    struct filter *filters = ARENA_NEW(kept, struct filter, entry->storage.filter_count);
    entry->storage.filters = filters;
    TRY_ALLOC(entry->storage.filters, scope->error);
    for (int i = 0; i < entry->storage.filter_count; i++) {
        struct filter *filter = &filters[i];
        char name[64] = "";
        size_t count = FILTER_MAX_VALUES;
        TRY(h5_check(scope, filter->id = H5Pget_filter2(creation, (unsigned)i, NULL, &count,
                                                        filter->values, sizeof name, name, NULL)));
        filter->value_count = (int)min64((int64_t)count, FILTER_MAX_VALUES);
        const struct codec *codec = codec_find(filter->id);
        filter->name = codec ? codec->name : arena_printf(kept, "%s", name[0] ? name : "unnamed");
        TRY_ALLOC(filter->name, scope->error);
        if (!entry_is_tensor(entry) || H5Zfilter_avail(filter->id) > 0)
            continue;
        entry->unsupported.is_fault = true;
        entry->unsupported.reason = arena_printf(
            kept, "it needs HDF5 filter %d (%s), which is not installed", filter->id, filter->name);
        entry->unsupported.hint =
            codec && codec->package
                ? arena_printf(kept,
                               "install Debian's %s, or set HDF5_PLUGIN_PATH to a folder with the "
                               "plugin, such as that of Python's hdf5plugin",
                               codec->package)
                : "set HDF5_PLUGIN_PATH to a folder with the plugin, such as that of Python's "
                  "package hdf5plugin";
        TRY_ALLOC(!entry_is_tensor(entry) && entry->unsupported.hint, scope->error);
    }
    return TNSR_OK;
}

static tnsr_status read_fill_value(const struct h5_scope *scope, hid_t creation, struct arena *kept,
                                   const struct h5_dataset *dataset, struct tensor_entry *entry)
{
    const struct h5_type *type = &dataset->type;
    H5D_fill_value_t kind;
    if (!entry_is_tensor(entry) || entry->field || !type->plain || type->array.rank ||
        dtype_is_complex(type->dtype) || H5Pfill_value_defined(creation, &kind) < 0 ||
        kind != H5D_FILL_VALUE_USER_DEFINED)
        return TNSR_OK;
    void *fill = arena_alloc(kept, 1, H5Tget_size(type->memory));
    TRY_ALLOC(fill, scope->error);
    if (H5Pget_fill_value(creation, type->memory, fill) < 0)
        return TNSR_OK;
    if (type->big_endian)
        packing_swap_bytes(type->dtype, fill, 1);
    entry->storage.absent_value = fill;
    return TNSR_OK;
}

static tnsr_status read_storage(const struct h5_scope *scope, struct arena *kept,
                                const struct h5_dataset *dataset, struct tensor_entry *entry)
{
    hid_t creation;
    TRY(h5_own(scope, creation = H5Dget_create_plist(dataset->id)));
    entry->storage.lies_elsewhere =
        H5Pget_layout(creation) == H5D_VIRTUAL || H5Pget_external_count(creation) > 0;
    TRY(read_fill_value(scope, creation, kept, dataset, entry));
    if (H5Pget_layout(creation) != H5D_CHUNKED)
        return TNSR_OK;
    hsize_t extents[H5S_MAX_RANK];
    struct shape chunk = dataset->shape;
    const int rank = H5Pget_chunk(creation, H5S_MAX_RANK, extents);
    bool sound = rank == entry->shape.rank - dataset->type.array.rank;
    for (int i = 0; i < rank; i++)
        sound &= (chunk.dims[i] = (int64_t)extents[i]) > 0;
    if (!sound || shape_check(&chunk, TNSR_ERROR_DATA, NULL) != TNSR_OK ||
        shape_count(&chunk) > UINT32_MAX)
        return fail_data(scope->error, "%s: its chunks do not fit its shape", scope->label);
    entry->storage.chunk = arena_copy(kept, chunk.dims, chunk.rank, sizeof *chunk.dims);
    TRY_ALLOC(entry->storage.chunk, scope->error);
    return read_filters(scope, creation, kept, entry);
}

static bool attribute_extents(const struct attribute *attribute, struct shape *shape)
{
    if (!attribute || attribute->texts || !dtype_is_integer(attribute->dtype) ||
        ELEMENT_COUNT(&attribute->shape) > TNSR_MAX_RANK)
        return false;
    shape->rank = (int)ELEMENT_COUNT(&attribute->shape);
    for (int i = 0; i < shape->rank; i++) {
        const long double extent = scalar_get(attribute->dtype, attribute->numbers, i);
        shape->dims[i] = extent > INT64_MAX ? -1 : (int64_t)extent;
    }
    return shape_check(shape, TNSR_ERROR_DATA, NULL) == TNSR_OK;
}

/* Returns why the bytes are not what the attributes say, or NULL. */
static const char *apply_stored_dtype(struct tensor_entry *entry, const char *name,
                                      struct shape *shape)
{
    tnsr_dtype dtype;
    const char *packing = attributes_text(&entry->attributes, ATTRIBUTE_PACKING);
    if (!dtype_find(name, &dtype) || h5_type_exists(dtype))
        return "its " ATTRIBUTE_DTYPE " is unknown";
    if (!packing || strcmp(packing, packing_name(dtype)) != 0)
        return "its " ATTRIBUTE_PACKING " is unknown";
    if (entry->dtype != TNSR_U8 ||
        !attribute_extents(attributes_find(&entry->attributes, ATTRIBUTE_SHAPE), shape) ||
        (dtype_is_packed(dtype)
             ? entry->shape.rank != 1 ||
                   entry->shape.dims[0] != dtype_packed_bytes(dtype, shape_count(shape))
             : !shape_equal(shape, SHAPE_OF(&entry->shape))))
        return "its bytes do not fit its " ATTRIBUTE_SHAPE;
    entry->dtype = dtype;
    if (dtype_is_packed(dtype))
        entry->storage.chunk = NULL;
    return NULL;
}

static void apply_layout(struct tensor_entry *entry)
{
    const char *name = attributes_text(&entry->attributes, ATTRIBUTE_LAYOUT);
    const struct layout *layout;
    struct shape channels;
    if (!name || layout_parse(name, &layout, NULL) != TNSR_OK ||
        layout_check_stored(layout, SHAPE_OF(&entry->shape), NULL) != TNSR_OK)
        return;
    entry->layout = layout;
    const struct attribute *given =
        layout->blocked ? attributes_find(&entry->attributes, ATTRIBUTE_CHANNELS) : NULL;
    if (attribute_extents(given, &channels) && channels.rank == 1 &&
        layout_channels_fit(channels.dims[0], SHAPE_OF(&entry->shape)))
        entry->channels = channels.dims[0];
    else if (given)
        entry->has_false_channels = true;
}

/* MATLAB stores an empty array as the list of its extents. */
static tnsr_status apply_matlab_empty(const struct h5_scope *scope, hid_t id, struct arena *kept,
                                      const char *class, struct tensor_entry *entry)
{
    const char *name;
    if (strcmp(class, "double") == 0)
        name = "f64";
    else if (strcmp(class, "single") == 0)
        name = "f32";
    else if (strcmp(class, "logical") == 0)
        name = "u8";
    else if (strcmp(class, "char") == 0)
        name = "u16";
    else
        name = class;
    struct shape extents = {.rank = (int)min64(ELEMENT_COUNT(&entry->shape), INT32_MAX)};
    entry->unsupported.reason = "an empty MATLAB value that is not numeric";
    entry->unsupported.holds_nothing = true;
    if (!dtype_is_integer(entry->dtype) || !dtype_find(name, &entry->dtype) ||
        extents.rank > TNSR_MAX_RANK)
        return TNSR_OK;
    TRY(h5_check(scope,
                 H5Dread(id, H5T_NATIVE_INT64, H5S_ALL, H5S_ALL, H5P_DEFAULT, extents.dims)));
    if (shape_check(&extents, TNSR_ERROR_DATA, NULL) != TNSR_OK || shape_count(&extents) > 0)
        return TNSR_OK;
    *entry = (struct tensor_entry){.name = entry->name,
                                   .note = entry->note,
                                   .dtype = entry->dtype,
                                   .layout = layout_nd,
                                   .channels = -1,
                                   .attributes = entry->attributes};
    extents = shape_reversed(&extents);
    return extents_keep(&entry->shape, kept, &extents, scope->error);
}

tnsr_status h5_apply_conventions(const struct h5_scope *scope, hid_t id, struct arena *kept,
                                 struct tensor_entry *entry)
{
    const char *stored_dtype = attributes_text(&entry->attributes, ATTRIBUTE_DTYPE);
    const char *scale = attributes_text(&entry->attributes, "NAME"),
               *class = attributes_text(&entry->attributes, "MATLAB_class");
    if (scale && text_starts_with(scale, NETCDF_NO_VARIABLE)) {
        entry->unsupported.reason = "a netCDF dimension, which holds no values";
        entry->unsupported.holds_nothing = true;
    } else if (stored_dtype) {
        struct shape shape;
        entry->unsupported.reason = apply_stored_dtype(entry, stored_dtype, &shape);
        entry->unsupported.is_fault = entry->unsupported.reason != NULL;
        if (!entry->unsupported.is_fault)
            TRY(extents_keep(&entry->shape, kept, &shape, scope->error));
    } else if (class && attributes_find(&entry->attributes, "MATLAB_object_decode")) {
        entry->unsupported.reason =
            arena_printf(kept, "a MATLAB %s object, whose numbers are only handles", class);
        TRY_ALLOC(entry->unsupported.reason, scope->error);
        entry->unsupported.is_native = true;
        entry->unsupported.hint = "turn it into numbers in MATLAB, as posixtime or double does";
    } else if (class) {
        entry->note = "MATLAB shows the axes reversed";
        if (attributes_find(&entry->attributes, "MATLAB_empty"))
            return apply_matlab_empty(scope, id, kept, class, entry);
    }
    apply_layout(entry);
    return TNSR_OK;
}

tnsr_status h5_describe(const struct h5_scope *scope, hid_t id, struct arena *kept,
                        struct h5_dataset *dataset, struct tensor_entry *entry)
{
    hid_t stored, space;
    dataset->id = id;
    TRY(h5_own(scope, stored = H5Dget_type(id)));
    TRY(h5_own(scope, space = H5Dget_space(id)));
    TRY(entry->field ? h5_field_read(scope, stored, entry->field, &dataset->type)
                     : h5_type_read(scope, stored, &dataset->type));
    if (!entry->field)
        TRY(h5_list_fields(scope, stored, kept, entry));
    const struct shape *array = &dataset->type.array;
    entry->unsupported.reason = dataset->type.unsupported;
    entry->dtype = dataset->type.dtype;
    struct shape *shape = &dataset->shape;
    if (!h5_space_shape(space, shape) || shape->rank + array->rank > TNSR_MAX_RANK) {
        entry->unsupported.reason = H5Sget_simple_extent_type(space) == H5S_NULL
                                        ? "null dataspace (it has no shape)"
                                        : "its size or rank is past the limit";
        entry->unsupported.is_native = true;
        return TNSR_OK;
    }
    hsize_t most[H5S_MAX_RANK];
    for (int i = H5Sget_simple_extent_dims(space, NULL, most) - 1; i >= 0; i--)
        entry->unlimited |= (uint32_t)(most[i] == H5S_UNLIMITED) << i;
    COPY_ITEMS(shape->dims + shape->rank, array->dims, array->rank);
    shape->rank += array->rank;
    TRY(shape_check(shape, TNSR_ERROR_DATA, scope->error));
    TRY(extents_keep(&entry->shape, kept, shape, scope->error));
    entry->opaque_bytes = dataset->type.opaque_bytes;
    entry->is_record = !entry_is_tensor(entry) && entry->fields;
    entry->is_enum = dataset->type.is_enum && !entry->field;
    entry->is_text = !entry->field && H5Tget_class(stored) == H5T_STRING;
    entry->text_bytes = entry->is_text && H5Tis_variable_str(stored) <= 0
                            ? (int)min64((int64_t)H5Tget_size(stored), INT32_MAX)
                            : 0;
    entry->unsupported.is_native = H5Tis_variable_str(stored) > 0 ||
                                   H5Tdetect_class(stored, H5T_VLEN) > 0 ||
                                   H5Tdetect_class(stored, H5T_REFERENCE) > 0;
    TRY(read_storage(scope, kept, dataset, entry));
    dataset->chunk = entry->storage.chunk;
    dataset->filters = entry->storage.filters;
    dataset->filter_count = entry->storage.filter_count;
    return TNSR_OK;
}
