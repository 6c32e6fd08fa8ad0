/* Creating datasets. Each is made without a name, and gets its names once it is complete. */
#include <sys/file.h>

#include "base/sizes.h"
#include "base/spool.h"
#include "formats/formats.h"
#include "formats/hdf5/h5.h"
#include "store/chunked.h"
#include "tensor/packing.h"
#include "tensor/scalar.h"

/* Makes the groups above a path, or the group itself. HDF5's own way would stamp them with times.
 */
static tnsr_status make_groups(const struct h5_scope *scope, const struct h5_writer *w,
                               const char *name, bool including_last)
{
    char *path =
        arena_printf(scope->arena, "%s%s", name_without_slash(name), including_last ? "/" : "");
    TRY_ALLOC(path, scope->error);
    for (char *slash = strchr(path + (*path != '\0'), '/'); slash; slash = strchr(slash + 1, '/')) {
        H5O_info_t info;
        *slash = '\0';
        if (H5Lexists(w->file->id, path, H5P_DEFAULT) <= 0)
            TRY(h5_own(scope, H5Gcreate2(w->file->id, path, H5P_DEFAULT, w->groups, H5P_DEFAULT)));
        else if (H5Oget_info_by_name2(w->file->id, path, &info, H5O_INFO_BASIC, H5P_DEFAULT) < 0 ||
                 info.type != H5O_TYPE_GROUP)
            return fail_data(scope->error,
                             "%s: cannot write '%s': '%s' is not a group of this file",
                             scope->label, name, path);
        *slash = '/';
    }
    return TNSR_OK;
}

static tnsr_status untie(const struct h5_scope *scope, struct h5_writer *w, const char *name)
{
    const bool is_scale =
        H5Aexists_by_name(w->file->id, name, NETCDF_DIMENSION_ID, H5P_DEFAULT) > 0;
    hid_t id;
    TRY(h5_own(is_scale ? &(struct h5_scope){w->arena, scope->label, scope->error} : scope,
               id = H5Oopen(w->file->id, name, H5P_DEFAULT)));
    void **place =
        is_scale ? table_place(&w->replaced_scales, w->arena, name, strlen(name)) : &(void *){0};
    TRY_ALLOC(place, scope->error);
    *place = (void *)(intptr_t)id;
    return h5_leave_scales(scope, id, H5I_INVALID_HID);
}

static tnsr_status clear_name(const struct h5_scope *scope, struct h5_writer *w, const char *name,
                              bool remove)
{
    H5O_info_t info = {0};
    TRY(make_groups(scope, w, name, false));
    if (H5Oget_info_by_name2(w->file->id, name, &info, H5O_INFO_BASIC, H5P_DEFAULT) >= 0 &&
        info.type == H5O_TYPE_GROUP)
        return fail_data(scope->error, "%s: '%s' is a group, and a tensor never replaces one",
                         scope->label, name);
    if (!remove || H5Lexists(w->file->id, name, H5P_DEFAULT) <= 0)
        return TNSR_OK;
    if (w->is_netcdf && info.rc == 1)
        TRY(untie(scope, w, name));
    return h5_check(scope, H5Ldelete(w->file->id, name, H5P_DEFAULT));
}

/* `entry` is NULL for a group. */
static tnsr_status write_attributes(const struct h5_scope *scope, const struct h5_writer *w,
                                    hid_t object, const struct tensor_entry *entry,
                                    const struct attributes *attributes)
{
    for (const struct attribute *own = attributes->items;
         own < attributes->items + attributes->count; own++)
        if (attribute_carries_over(attributes, own))
            TRY(w->is_netcdf ? h5_netcdf_write_attribute(scope, object, entry, *own)
                             : h5_attribute_write(scope, object, own));
    return TNSR_OK;
}

/* Packed elements are a row of bytes, which is simply written anew. */
static bool keeps_dataset(const struct tensor_entry *entry)
{
    return entry->request->basis && !dtype_is_packed(entry->dtype);
}

/* What the user set goes in first, as the attribute that is there first stays. */
static tnsr_status edit_root(const struct h5_scope *scope, const struct writer *writer, hid_t root,
                             const struct attributes *attributes)
{
    for (int i = 0; i < writer->withdrawn.count; i++) {
        const char *name = writer->withdrawn.items[i];
        const struct attribute *own = attributes_find(attributes, name);
        if (*name && H5Aexists(root, name) > 0)
            TRY(h5_check(scope, H5Adelete(root, name)));
        if (own)
            TRY(write_attributes(scope, writer->state, root, NULL,
                                 &(struct attributes){(struct attribute *)own, 1}));
    }
    return TNSR_OK;
}

static tnsr_status prepare_names(const struct h5_scope *scope, const struct writer *writer)
{
    struct h5_writer *w = writer->state;
    /* A copy's old datasets go first, so that their space is used again. */
    for (int i = 0; writer->old && i < writer->count; i++)
        for (int name = 0;
             name <= writer->entries[i]->alias_count && !keeps_dataset(writer->entries[i]); name++)
            TRY(clear_name(scope, w, entry_name(writer->entries[i], name), !writer->in_place));
    for (const struct group *group = writer->groups; group < writer->groups + writer->group_count;
         group++) {
        hid_t id;
        TRY(make_groups(scope, w, group->name, true));
        TRY(h5_own(scope,
                   id = H5Gopen2(w->file->id, *group->name ? group->name : "/", H5P_DEFAULT)));
        if (!*name_without_slash(group->name))
            TRY(edit_root(scope, writer, id, &group->attributes));
        if (!group->origin)
            TRY(write_attributes(scope, w, id, NULL, &group->attributes));
    }
    return writer->origin ? h5_keep_named_types(scope, writer) : TNSR_OK;
}

static tnsr_status begin_locked(struct writer *writer, int fd, tnsr_error *error)
{
    struct h5_writer *w = writer->state;
    const struct h5_scope scope = {writer->arena, writer->file->path, error};
    TRY(h5_file_open(&w->file, writer->arena, fd, scope.label,
                     writer->old    ? H5_UPDATE
                     : w->is_netcdf ? H5_CREATE_NETCDF
                                    : H5_CREATE,
                     error));
    TRY(arena_child(&w->arena, writer->arena, error));
    w->file->is_dry_run = writer->file->is_dry_run;
    w->file->replaces = writer->file->exists ? &writer->file->old : NULL;
    TRY(h5_own(&scope, w->groups = H5Pcreate(H5P_GROUP_CREATE)));
    TRY(h5_check(&scope, H5Pset_obj_track_times(w->groups, false)));
    if (w->is_netcdf)
        TRY(h5_netcdf_track_order(&scope, w->groups, true));
    struct arena scratch = {0};
    const tnsr_status status =
        prepare_names(&(struct h5_scope){&scratch, scope.label, error}, writer);
    arena_free(&scratch);
    return status;
}

tnsr_status h5_begin(struct writer *writer, tnsr_error *error)
{
    struct h5_writer *w = writer->state = ARENA_NEW(writer->arena, struct h5_writer, 1);
    TRY_ALLOC(w, error);
    w->is_netcdf = format_needs_dimensions(writer->format) && !writer->entries[0]->request->basis;
    if (w->is_netcdf)
        TRY(H5_LOCKED(writer->file->path, h5_netcdf_check(writer, error)));
    struct input *old = writer->old ? writer->old->input : NULL;
    TRY(H5_LOCKED(writer->file->path, h5_check_writable(writer, error)));
    if (old && writer->in_place) {
        TRY(h5_lock_file(old->bytes.fd, LOCK_EX, old->path, &writer->old->options->timeout, error));
        return H5_LOCKED(writer->file->path, begin_locked(writer, old->bytes.fd, error));
    }
    if (old)
        TRY(bytes_copy(writer->bytes, 0, &old->bytes, 0, old->size, error));
    return H5_LOCKED(writer->file->path, begin_locked(writer, writer->bytes->fd, error));
}

static tnsr_status set_filter(const struct h5_scope *scope, hid_t creation, struct filter *filter,
                              int size, int64_t chunk_bytes)
{
    if (filter->id == FILTER_SHUFFLE)
        *filter = (struct filter){FILTER_SHUFFLE, filter->name, 1, {(unsigned)size}};
    if (filter->id == FILTER_BITSHUFFLE)
        filter->values[BITSHUFFLE_AT_SIZE] = (unsigned)size;
    if (filter->id == FILTER_BLOSC) {
        filter->values[BLOSC_AT_SIZE] = (unsigned)size;
        filter->values[BLOSC_AT_CHUNK] = (unsigned)chunk_bytes;
    }
    /* h5py's form: the filter's version, LZF's, and the size to decode into. */
    if (filter->id == FILTER_LZF)
        *filter = (struct filter){FILTER_LZF, filter->name, 3, {4, 0x0105, (unsigned)chunk_bytes}};
    return h5_check(scope, H5Pset_filter(creation, filter->id,
                                         filter->id == FILTER_FLETCHER32 ? H5Z_FLAG_MANDATORY
                                                                         : H5Z_FLAG_OPTIONAL,
                                         (size_t)filter->value_count, filter->values));
}

static tnsr_status set_chunks(const struct h5_scope *scope, hid_t creation,
                              const struct tensor_entry *entry, struct h5_dataset *dataset)
{
    const struct shape *shape = &dataset->shape;
    const int size = dtype_size(entry->dtype);
    int64_t *chunk = ARENA_NEW(scope->arena, int64_t, shape->rank);
    struct filter *filters = ARENA_NEW(scope->arena, struct filter, entry->storage.filter_count);
    TRY_ALLOC(chunk && filters, scope->error);
    chunked_choose(shape, size, chunk);
    for (int i = 0; entry->storage.chunk && !dtype_is_packed(entry->dtype) && i < shape->rank; i++)
        chunk[i] = entry->unlimited >> i & 1
                       ? entry->storage.chunk[i]
                       : min64(entry->storage.chunk[i], max64(shape->dims[i], 1));
    const int64_t chunk_bytes = dims_count(shape->rank, chunk) * size;
    if (chunk_bytes > UINT32_MAX - 64 * MIB)
        return fail_usage(scope->error, "%s: a chunk of shape %s is past HDF5's limit of 4 GiB",
                          scope->label, dims_format(shape->rank, chunk).text);
    hsize_t extents[TNSR_MAX_RANK];
    h5_dims(shape->rank, chunk, extents);
    TRY(h5_check(scope, H5Pset_chunk(creation, shape->rank, extents)));
    dataset->chunk = chunk;
    dataset->filters = filters;
    for (const struct filter *given = entry->storage.filters;
         given < entry->storage.filters + entry->storage.filter_count; given++) {
        /* These two belong to the old values: on new ones they could drop digits. */
        if (given->id == H5Z_FILTER_NBIT || given->id == H5Z_FILTER_SCALEOFFSET)
            continue;
        filters[dataset->filter_count] = *given;
        TRY(set_filter(scope, creation, &filters[dataset->filter_count++], size, chunk_bytes));
    }
    return TNSR_OK;
}

/* In a virtual dataset's names, % starts a pattern unless it is doubled. */
static const char *double_percents(struct arena *arena, const char *name)
{
    char *escaped = arena_alloc(arena, 2 * (int64_t)strlen(name) + 1, 1);
    for (char *to = escaped; to && *name; name++) {
        *to++ = *name;
        if (*name == '%')
            *to++ = '%';
    }
    return escaped;
}

static tnsr_status set_members(const struct h5_scope *scope, hid_t creation, hid_t space,
                               const struct tensor_entry *entry)
{
    hsize_t start[TNSR_MAX_RANK] = {0}, count[TNSR_MAX_RANK];
    for (const struct member *member = entry->request->members;
         member < entry->request->members + entry->request->member_count; member++) {
        if (ELEMENT_COUNT(&member->shape) == 0)
            continue;
        const char *path = double_percents(scope->arena, member->path),
                   *name = double_percents(scope->arena, member->name);
        hid_t source;
        TRY_ALLOC(path && name, scope->error);
        TRY(h5_create_space(scope, SHAPE_OF(&member->shape), &source));
        h5_dims(entry->shape.rank, entry->shape.dims, count);
        count[entry->request->member_axis] =
            member->shape.rank < entry->shape.rank
                ? 1
                : (hsize_t)member->shape.dims[entry->request->member_axis];
        TRY(h5_check(scope, H5Sselect_hyperslab(space, H5S_SELECT_SET, start, NULL, count, NULL)));
        TRY(h5_check(scope, H5Pset_virtual(creation, space, path, name, source)));
        start[entry->request->member_axis] += count[entry->request->member_axis];
    }
    return h5_check(scope, H5Sselect_all(space));
}

static tnsr_status create_dataset(const struct h5_scope *scope, struct h5_writer *w,
                                  const struct tensor_entry *entry)
{
    struct h5_dataset *dataset = &w->dataset;
    *dataset = (struct h5_dataset){.file = w->file,
                                   .type = {.dtype = entry->dtype, .plain = true},
                                   .shape = *SHAPE_OF(&entry->shape),
                                   .writes = true};
    if (dtype_is_packed(entry->dtype)) {
        dataset->type.dtype = TNSR_U8;
        dataset->shape =
            (struct shape){1, {dtype_packed_bytes(entry->dtype, ELEMENT_COUNT(&entry->shape))}};
    }
    hid_t creation, space;
    bool is_filled = false;
    TRY(h5_type_create(scope, entry->dtype, &dataset->type.memory));
    const uint32_t unlimited =
        dtype_is_packed(entry->dtype) || entry->request->members ? 0 : entry->unlimited;
    TRY(h5_create_growing_space(scope, &dataset->shape, unlimited, &space));
    TRY(h5_own(scope, creation = H5Pcreate(H5P_DATASET_CREATE)));
    TRY(h5_check(scope, H5Pset_obj_track_times(creation, false)));
    if (w->is_netcdf) {
        TRY(h5_netcdf_track_order(scope, creation, false));
        TRY(h5_netcdf_set_fill(scope, creation, dataset->type.memory, entry));
    } else if (entry->storage.absent_value && !entry->request->members &&
               h5_type_exists(entry->dtype) &&
               scalar_get(entry->dtype, entry->storage.absent_value, 0) != 0) {
        TRY(h5_check(
            scope, H5Pset_fill_value(creation, dataset->type.memory, entry->storage.absent_value)));
    }
    if (entry->request->members) {
        TRY(set_members(scope, creation, space, entry));
    } else if (unlimited || ((entry->storage.chunk || entry->storage.filter_count) &&
                             dataset->shape.rank > 0 && shape_count(&dataset->shape) > 0)) {
        TRY(set_chunks(scope, creation, entry, dataset));
    } else {
        TRY(h5_check(scope, H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY)));
        /* An integer's default fill value counts only where filling is on. */
        if (!w->is_netcdf || !entry->decoding.is_prefilled || dtype_is_float(entry->dtype) ||
            attributes_find(&entry->attributes, "_FillValue"))
            TRY(h5_check(scope, H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER)));
        else
            is_filled = true;
    }
    TRY(h5_own(scope, dataset->id = H5Dcreate_anon(w->file->id, dataset->type.memory, space,
                                                   creation, H5P_DEFAULT)));
    /* The values are written past libhdf5, whose buffered fill would land on them later. */
    return is_filled ? h5_check(scope, H5Dflush(dataset->id)) : TNSR_OK;
}

static tnsr_status create_locked(struct h5_writer *w, const struct tensor_entry *entry,
                                 struct store **store)
{
    const struct h5_scope *scope = &w->scope;
    if (keeps_dataset(entry))
        return h5_open_patch(w, entry, store);
    TRY(create_dataset(scope, w, entry));
    TRY(h5_dataset_store(scope, &w->dataset, store));
    if (!dtype_is_packed(entry->dtype))
        return h5_file_check(w->file, scope->error);
    struct flat_layout layout;
    if ((*store)->flat) {
        layout = flat_store_layout(*store);
    } else {
        w->bytes_store = *store;
        TRY(spool_create(&w->spool, scope->arena, MIB, scope->error));
        TRY(spool_reserve(w->spool, (*store)->shape.dims[0], scope->error));
        layout = (struct flat_layout){&w->spool->bytes};
    }
    layout.packed = layout.writes = true;
    return flat_store_open(store, scope->arena, layout, entry->dtype, SHAPE_OF(&entry->shape),
                           scope->error);
}

tnsr_status h5_create_store(struct writer *writer, int index, struct arena *arena,
                            struct store **store, tnsr_error *error)
{
    struct h5_writer *w = writer->state;
    w->scope = (struct h5_scope){arena, writer->file->path, error};
    w->bytes_store = NULL;
    return writer->entries[index]->request->is_copied
               ? TNSR_OK
               : H5_LOCKED(writer->file->path, create_locked(w, writer->entries[index], store));
}

static tnsr_status write_text(const struct h5_scope *scope, hid_t id, const char *name,
                              const char *text)
{
    return h5_attribute_write(scope, id, &(struct attribute){name, .texts = &text});
}

tnsr_status h5_write_shape(const struct h5_scope *scope, hid_t id, const struct tensor_entry *entry)
{
    return h5_attribute_write(scope, id,
                              &(struct attribute){ATTRIBUTE_SHAPE,
                                                  {1, (const int64_t[]){entry->shape.rank}},
                                                  .dtype = TNSR_I64,
                                                  .numbers = entry->shape.dims});
}

static tnsr_status write_own_attributes(const struct h5_scope *scope, hid_t id,
                                        const struct tensor_entry *entry)
{
    if (!h5_type_exists(entry->dtype)) {
        TRY(write_text(scope, id, ATTRIBUTE_DTYPE, dtype_name(entry->dtype)));
        TRY(write_text(scope, id, ATTRIBUTE_PACKING, packing_name(entry->dtype)));
        TRY(h5_write_shape(scope, id, entry));
    }
    if (entry->layout != layout_nd)
        TRY(write_text(scope, id, ATTRIBUTE_LAYOUT, entry->layout->name));
    if (entry->layout->blocked && entry->channels >= 0)
        TRY(h5_attribute_write(scope, id,
                               &(struct attribute){ATTRIBUTE_CHANNELS, .dtype = TNSR_I64,
                                                   .numbers = &entry->channels}));
    return TNSR_OK;
}

static tnsr_status finish_locked(const struct writer *writer, const struct tensor_entry *entry)
{
    struct h5_writer *w = writer->state;
    const struct h5_scope *scope = &w->scope;
    if (keeps_dataset(entry))
        return h5_file_check(w->file, scope->error);
    for (int i = 0; entry->request->is_copied && entry->request->origin && i <= entry->alias_count;
         i++)
        TRY(clear_name(scope, w, entry_name(entry, i), writer->in_place));
    if (entry->request->texts)
        TRY(h5_write_texts(scope, w->file->id, entry, w->is_netcdf, &w->dataset.id));
    else if (entry->request->records)
        TRY(h5_write_records(scope, w, entry, &w->dataset.id));
    else if (entry->request->is_copied)
        return h5_keep_entry(scope, writer, w->file->id, entry);
    /* Only a name shows a cycle, but in place it would be too late to refuse then. */
    if (entry->request->members && writer->in_place)
        TRY(h5_check_sources(scope, w->dataset.id, NULL));
    TRY(write_own_attributes(scope, w->dataset.id, entry));
    TRY(write_attributes(scope, w, w->dataset.id, entry, &entry->attributes));
    /* One that has an origin takes over that one's labels and scales. */
    if (!w->is_netcdf && !entry->request->origin)
        TRY(h5_write_labels(scope, w->dataset.id, entry));
    for (int i = 0; i <= entry->alias_count; i++) {
        TRY(clear_name(scope, w, entry_name(entry, i), writer->in_place));
        TRY(h5_check(scope, H5Olink(w->dataset.id, w->file->id, entry_name(entry, i), H5P_DEFAULT,
                                    H5P_DEFAULT)));
    }
    if (entry->request->members && !writer->in_place)
        TRY(h5_check_sources(scope, w->dataset.id, NULL));
    return h5_file_check(w->file, scope->error);
}

tnsr_status h5_finish_store(struct writer *writer, int index, tnsr_error *error)
{
    struct h5_writer *w = writer->state;
    if (w->bytes_store)
        TRY(h5_transfer_bytes(w->bytes_store, &w->spool->bytes, true, error));
    return H5_LOCKED(writer->file->path, finish_locked(writer, writer->entries[index]));
}

tnsr_status h5_end(struct writer *writer, tnsr_error *error)
{
    struct h5_writer *w = writer->state;
    if (writer->origin)
        TRY(H5_LOCKED(writer->origin->input->path, h5_keep_attributes(writer, w->file->id, error)));
    if (writer->origin && !writer->old && !w->is_netcdf)
        TRY(H5_LOCKED(w->file->path, h5_keep_soft_links(writer, w->file->id, error)));
    if (w->is_netcdf)
        TRY(H5_LOCKED(
            w->file->path,
            h5_netcdf_finish(&(struct h5_scope){w->arena, w->file->path, error}, writer)));
    arena_free(w->arena);
    return h5_file_close(w->file, error);
}
