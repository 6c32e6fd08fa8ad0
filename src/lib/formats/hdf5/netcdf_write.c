/* What makes an HDF5 file netCDF-4: each axis is tied to a dimension, which is a scale with a
 * number. The engine has said which, and has seen that their lengths agree. */
#include <inttypes.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/hdf5/h5.h"
#include "formats/netcdf.h"
#include "tensor/scalar.h"

#define FILL "_FillValue"

/* An open dataset takes some 25 KiB, so a dimension is closed until its users are all known. */
struct dimension {
    struct dimension *next;
    const char *path;
    hobj_ref_t reference;
    struct h5_ties users;
};

struct tying {
    const struct h5_scope *scope;
    struct h5_writer *w;
    struct table by_path;
    struct dimension *dimensions;
};

bool h5_netcdf_reserves(const char *attribute)
{
    static const char *const names[] = {"CLASS",         "NAME",           ATTRIBUTE_SCALES,
                                        ATTRIBUTE_USERS, ATTRIBUTE_LABELS, NETCDF_MARK,
                                        "_nc3_strict"};
    return text_starts_with(attribute, "_Netcdf4") ||
           names_find((struct names){(const char **)names, COUNT_OF(names)}, attribute) >= 0;
}

static bool is_coordinate(const struct tensor_entry *entry)
{
    return entry->shape.rank == 1 && strcmp(entry->axes->dimension, entry->name) == 0;
}

/* -1 where it has none. */
static int read_number(hid_t object, const char *name)
{
    int number = -1;
    const hid_t id = H5Aopen_by_name(object, name, NETCDF_DIMENSION_ID, H5P_DEFAULT, H5P_DEFAULT),
                space = H5Aget_space(id);
    if (H5Sget_simple_extent_npoints(space) == 1)
        H5Aread(id, H5T_NATIVE_INT, &number);
    H5Sclose(space);
    H5Aclose(id);
    return number;
}

static herr_t pass_number(hid_t group, const char *name, const H5L_info_t *info, void *next)
{
    if (info->type == H5L_TYPE_HARD)
        *(int *)next =
            (int)min64(max64(*(int *)next, (int64_t)read_number(group, name) + 1), INT32_MAX / 2);
    return 0;
}

/* A variable that has a dimension's name, but is not its coordinate, is stored under another. */
tnsr_status h5_netcdf_check(const struct writer *writer, tnsr_error *error)
{
    struct table dimensions = {0};
    if (writer->old)
        H5Lvisit(((const struct h5_file *)writer->old->state)->id, H5_INDEX_NAME, H5_ITER_NATIVE,
                 pass_number, &((struct h5_writer *)writer->state)->next_dimension);
    for (struct tensor_entry **own = writer->entries; own < writer->entries + writer->count;
         own++) {
        const struct tensor_entry *entry = *own;
        if (!entry->request->is_copied && !netcdf_default_fill(entry->dtype))
            return with_hint(fail_usage(error, "%s: netCDF cannot hold '%s', which is %s",
                                        writer->file->path, entry->name, dtype_name(entry->dtype)),
                             error, "give another --dtype, or write .h5");
        for (int i = 0; i < entry->shape.rank; i++) {
            void **place = table_place(&dimensions, writer->arena, entry->axes[i].dimension,
                                       strlen(entry->axes[i].dimension));
            TRY_ALLOC(place, error);
            *place = *own;
        }
    }
    for (struct tensor_entry **own = writer->entries; own < writer->entries + writer->count;
         own++) {
        const char *name = (*own)->name;
        const int group = name_group_length(name);
        if (table_find(&dimensions, name, strlen(name)) && !is_coordinate(*own)) {
            (*own)->name = arena_printf(writer->arena, "%.*s" NETCDF_NOT_COORDINATE "%s", group,
                                        name, name + group);
            TRY_ALLOC((*own)->name, error);
        }
    }
    return TNSR_OK;
}

tnsr_status h5_netcdf_track_order(const struct h5_scope *scope, hid_t creation, bool is_group)
{
    const unsigned order = H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED;
    if (is_group)
        TRY(h5_check(scope, H5Pset_link_creation_order(creation, order)));
    return h5_check(scope, H5Pset_attr_creation_order(creation, order));
}

/* netCDF wants it in the variable's own dtype. False where that cannot hold it. */
static bool find_fill(const struct tensor_entry *entry, uint64_t *fill)
{
    long double value;
    if (!entry_find_fill(entry, &value))
        return false;
    scalar_set(entry->dtype, fill, 0, value);
    return true;
}

tnsr_status h5_netcdf_set_fill(const struct h5_scope *scope, hid_t creation, hid_t type,
                               const struct tensor_entry *entry)
{
    uint64_t fill;
    if (find_fill(entry, &fill))
        return h5_check(scope, H5Pset_fill_value(creation, type, &fill));
    /* A copy may hold values that were never written, and must say so as its source did. */
    return entry->decoding.is_prefilled
               ? h5_check(scope,
                          H5Pset_fill_value(creation, type, netcdf_default_fill(entry->dtype)))
               : TNSR_OK;
}

tnsr_status h5_netcdf_write_attribute(const struct h5_scope *scope, hid_t object,
                                      const struct tensor_entry *entry, struct attribute attribute)
{
    const int64_t count = ELEMENT_COUNT(&attribute.shape);
    const tnsr_dtype given = attribute.dtype;
    uint64_t fill;
    if (h5_netcdf_reserves(attribute.name) || (!attribute.texts && dtype_is_complex(given)))
        return TNSR_OK;
    /* One text is netCDF's char, which all its readers take. */
    attribute.fixed_length = count == 1;
    attribute.shape = (struct extents){!attribute.texts || count != 1, &count};
    if (entry && strcmp(attribute.name, FILL) == 0 &&
        !(entry->text_bytes == 1 && attribute.texts && count == 1 &&
          strlen(*attribute.texts) <= 1)) {
        if (!find_fill(entry, &fill))
            return TNSR_OK;
        attribute.dtype = entry->dtype;
        attribute.numbers = &fill;
    } else if (!attribute.texts && !netcdf_default_fill(given)) {
        attribute.dtype = dtype_is_float(given) ? TNSR_F32 : TNSR_I8;
        void *numbers = arena_alloc(scope->arena, count, sizeof(float));
        TRY_ALLOC(numbers, scope->error);
        for (int64_t i = 0; i < count; i++)
            scalar_set(attribute.dtype, numbers, i, scalar_get(given, attribute.numbers, i));
        attribute.numbers = numbers;
    }
    return h5_attribute_write(scope, object, &attribute);
}

/* libhdf5 knows a scale only by texts that end in a NUL. */
static tnsr_status write_mark(const struct h5_scope *scope, hid_t object, const char *name,
                              const char *text)
{
    hid_t type, space, id;
    TRY_ALLOC(text, scope->error);
    TRY(h5_own(scope, type = H5Tcopy(H5T_C_S1)));
    TRY(h5_check(scope, H5Tset_size(type, strlen(text) + 1)));
    TRY(h5_create_space(scope, &(struct shape){0}, &space));
    TRY(h5_own(scope, id = H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT)));
    return h5_check(scope, H5Awrite(id, type, text));
}

/* A dimension that has no coordinate is a dataset with no values. */
static tnsr_status create_empty(const struct tying *t, const struct h5_scope *scope,
                                const struct tensor_entry *user, int axis, hid_t *id)
{
    const uint32_t unlimited = user->unlimited >> axis & 1;
    hid_t space, creation;
    TRY(h5_create_growing_space(scope, &(struct shape){1, {user->shape.dims[axis]}}, unlimited,
                                &space));
    TRY(h5_own(scope, creation = H5Pcreate(H5P_DATASET_CREATE)));
    TRY(h5_check(scope, H5Pset_obj_track_times(creation, false)));
    TRY(h5_netcdf_track_order(scope, creation, false));
    if (unlimited)
        TRY(h5_check(scope, H5Pset_chunk(creation, 1, (hsize_t[]){1})));
    return h5_own(scope,
                  *id = H5Dcreate2(t->w->file->id, user->axes[axis].dimension, H5T_IEEE_F32BE,
                                   space, H5P_DEFAULT, creation, H5P_DEFAULT));
}

static tnsr_status open_dimension(struct tying *t, const struct h5_scope *scope,
                                  const struct tensor_entry *user, int axis, struct dimension *d)
{
    const char *path = d->path = user->axes[axis].dimension;
    hid_t id = H5I_INVALID_HID;
    const hid_t replaced = (hid_t)(intptr_t)table_find(&t->w->replaced_scales, path, strlen(path));
    const bool exists = H5Lexists(t->w->file->id, path, H5P_DEFAULT) > 0;
    TRY(exists ? h5_own(scope, id = H5Dopen2(t->w->file->id, path, H5P_DEFAULT))
               : create_empty(t, scope, user, axis, &id));
    TRY(h5_refer(scope, id, &d->reference));
    if (H5Aexists(id, "CLASS") <= 0) {
        const int32_t number = replaced ? read_number(replaced, ".") : t->w->next_dimension++;
        TRY(write_mark(scope, id, "CLASS", H5_SCALE_CLASS));
        TRY(write_mark(scope, id, "NAME",
                       exists ? user->axes[axis].name
                              : arena_printf(scope->arena, NETCDF_NO_VARIABLE ".%10" PRId64,
                                             user->shape.dims[axis])));
        TRY(h5_attribute_write(
            scope, id,
            &(struct attribute){NETCDF_DIMENSION_ID, .dtype = TNSR_I32, .numbers = &number}));
    }
    if (replaced)
        TRY(h5_bequeath_users(scope, replaced, id));
    struct h5_ties old;
    TRY(h5_read_users(scope, id, &old));
    for (int i = 0; i < old.count; i++) {
        TRY_ALLOC(ARENA_GROW(t->scope->arena, d->users.items, d->users.count), scope->error);
        d->users.items[d->users.count++] = old.items[i];
    }
    return TNSR_OK;
}

static tnsr_status find_dimension(struct tying *t, const struct h5_scope *scope,
                                  const struct tensor_entry *user, int axis, struct dimension **d)
{
    const char *path = user->axes[axis].dimension;
    void **place = table_place(&t->by_path, t->scope->arena, path, strlen(path));
    TRY_ALLOC(place, t->scope->error);
    *d = *place;
    if (*d)
        return TNSR_OK;
    *place = *d = ARENA_NEW(t->scope->arena, struct dimension, 1);
    TRY_ALLOC(*place, t->scope->error);
    (*d)->next = t->dimensions;
    t->dimensions = *d;
    return open_dimension(t, scope, user, axis, *d);
}

static tnsr_status tie(struct tying *t, const struct tensor_entry *entry,
                       const struct h5_scope *scope)
{
    struct h5_tie scales[TNSR_MAX_RANK];
    hobj_ref_t reference;
    hid_t id;
    TRY(h5_own(scope, id = H5Dopen2(t->w->file->id, entry->name, H5P_DEFAULT)));
    TRY(h5_refer(scope, id, &reference));
    for (int i = 0; i < entry->shape.rank; i++) {
        struct dimension *d;
        TRY(find_dimension(t, scope, entry, i, &d));
        if (is_coordinate(entry))
            return TNSR_OK;
        TRY_ALLOC(ARENA_GROW(t->scope->arena, d->users.items, d->users.count), scope->error);
        d->users.items[d->users.count++] = (struct h5_tie){reference, i};
        scales[i] = (struct h5_tie){d->reference, i};
    }
    return h5_write_scales(scope, id, (struct h5_ties){scales, entry->shape.rank});
}

static tnsr_status write_users(const struct h5_scope *scope, hid_t file, const struct dimension *d)
{
    hid_t id;
    TRY(h5_own(scope, id = H5Dopen2(file, d->path, H5P_DEFAULT)));
    return h5_write_users(scope, id, d->users);
}

tnsr_status h5_netcdf_finish(const struct h5_scope *scope, const struct writer *writer)
{
    struct tying t = {scope, writer->state};
    const hid_t file = t.w->file->id;
    if (!writer->old)
        TRY(write_mark(scope, file, NETCDF_MARK, "version=2,tnsr=" TNSR_VERSION));
    for (int i = 0; i < writer->count; i++) {
        struct arena scratch = {0};
        const tnsr_status status =
            writer->entries[i]->shape.rank > 0
                ? tie(&t, writer->entries[i],
                      &(struct h5_scope){&scratch, scope->label, scope->error})
                : TNSR_OK;
        arena_free(&scratch);
        TRY(status);
    }
    for (const struct dimension *d = t.dimensions; d; d = d->next) {
        struct arena scratch = {0};
        const tnsr_status status =
            write_users(&(struct h5_scope){&scratch, scope->label, scope->error}, file, d);
        arena_free(&scratch);
        TRY(status);
    }
    return h5_file_check(t.w->file, scope->error);
}
