/* What is refused before anything is written: a file that tnsr could not list, and an update that
 * would change what another program reads. */
#include <string.h>

#include "formats/hdf5/h5.h"

static tnsr_status check_depth(const struct writer *writer, const char *name, int own_levels,
                               tnsr_error *error)
{
    int levels = own_levels - 1;
    for (const char *at = name_without_slash(name); *at;
         at = name_without_slash(strchrnul(at, '/')))
        levels++;
    if (levels < H5_MAX_GROUP_DEPTH)
        return TNSR_OK;
    return fail_data(error, "%s: its groups would nest deeper than the limit of %d",
                     writer->file->path, H5_MAX_GROUP_DEPTH);
}

/* netCDF gives a variable that has lost its dimensions any others of the right lengths. */
static tnsr_status check_dimensions(const struct writer *writer, hid_t file, const char *name,
                                    tnsr_error *error)
{
    if (writer->force || (H5Aexists_by_name(file, name, "DIMENSION_LIST", H5P_DEFAULT) <= 0 &&
                          H5Aexists_by_name(file, name, "REFERENCE_LIST", H5P_DEFAULT) <= 0 &&
                          H5Aexists_by_name(file, name, "_Netcdf4Dimid", H5P_DEFAULT) <= 0))
        return TNSR_OK;
    return with_hint(
        fail_data(error,
                  "%s:%s: it is tied to the file's dimensions, and its replacement would not be",
                  writer->file->path, name),
        error, "give --to nc to keep the ties, or --force to lose them");
}

static herr_t count_link(hid_t group, const char *name, const H5L_info_t *info, void *count)
{
    (void)group;
    (void)name;
    (void)info;
    return ++*(int64_t *)count > CONTAINER_MAX_ENTRIES;
}

/* Listing is slow, so the file's size and then its links first show whether it could be full. */
static tnsr_status check_count(const struct writer *writer, hid_t file, tnsr_error *error)
{
    enum { LEAST_LINK_BYTES = 16 };
    struct container *old = writer->old;
    struct tensor_entry **entries;
    int64_t most = writer->count;
    int count;
    if (old && most + old->input->size / LEAST_LINK_BYTES > CONTAINER_MAX_ENTRIES)
        H5Lvisit(file, H5_INDEX_NAME, H5_ITER_NATIVE, count_link, &most);
    if (!old || most <= CONTAINER_MAX_ENTRIES)
        return writer_check_count(writer, writer->count, error);
    TRY(container_select(old, NULL, &entries, &count, error));
    most = writer->count;
    for (int i = 0; i < count; i++)
        most += entries[i]->alias_count > 0 || !writer_replaces(writer, entries[i]->name);
    return writer_check_count(writer, most, error);
}

tnsr_status h5_check_writable(const struct writer *writer, tnsr_error *error)
{
    const hid_t file =
        writer->old ? ((const struct h5_file *)writer->old->state)->id : H5I_INVALID_HID;
    for (int i = 0; i < writer->group_count; i++)
        TRY(check_depth(writer, writer->groups[i].name, 1, error));
    for (int i = 0; i < writer->names.count; i++) {
        TRY(check_depth(writer, writer->names.items[i], 0, error));
        if (writer->old && !format_needs_dimensions(writer->format) &&
            !writer->entries[0]->request->basis)
            TRY(check_dimensions(writer, file, writer->names.items[i], error));
    }
    return check_count(writer, file, error);
}
