/* Datasets whose data lies in other files. libhdf5 reads a missing source as fill values, and
 * any file at all as external storage, so both are checked before it reads. */
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"
#include "formats/hdf5/h5.h"

enum { MAX_DEPTH = 16 };

static tnsr_status check_dataset(const struct h5_scope *scope, hid_t dataset,
                                 struct container *container, int depth);

static bool is_remote(const struct container *container)
{
    return container && location_is_remote(container->input->path);
}

static tnsr_status find_folder(const struct h5_scope *scope, hid_t dataset, const char **folder)
{
    char *path = arena_alloc(scope->arena, PATH_MAX, 1);
    TRY_ALLOC(path, scope->error);
    TRY(h5_check(scope, H5Fget_name(dataset, path, PATH_MAX)));
    *folder = dirname(path);
    return TNSR_OK;
}

static tnsr_status check_external(const struct h5_scope *scope, hid_t dataset, hid_t creation,
                                  struct container *container, int depth)
{
    const char *folder;
    char root[PATH_MAX], name[PATH_MAX], path[2 * PATH_MAX], real[PATH_MAX];
    TRY(find_folder(scope, dataset, &folder));
    hsize_t left = H5Dget_storage_size(dataset);
    for (int i = 0; i < H5Pget_external_count(creation); i++) {
        off_t offset;
        hsize_t size;
        struct stat status;
        TRY(h5_check(scope, H5Pget_external(creation, (unsigned)i, sizeof name - 1,
                                            memset(name, 0, sizeof name), &offset, &size)));
        /* libhdf5 would open it itself, as a local file. */
        if (is_remote(container))
            return fail_data(
                scope->error,
                "%s: its bytes lie in '%s', and a remote file's external storage is not read",
                scope->label, name);
        snprintf(path, sizeof path, "%s/%s", name[0] == '/' ? "" : folder, name);
        if (!realpath(folder, root) || !realpath(path, real) || stat(real, &status) != 0)
            return fail_data(scope->error, "%s: its external storage '%s' cannot be found: %m",
                             scope->label, name);
        /* The prefix that ties a relative name to the folder holds only for the dataset opened. */
        const bool redirected = name[0] != '/' && (depth > 0 || getenv("HDF5_EXTFILE_PREFIX"));
        const bool inside =
            text_starts_with(real, root) && (real[strlen(root)] == '/' || strlen(root) == 1);
        if ((!inside || redirected) && container && !container->options->follow_external)
            return with_hint(fail_data(scope->error,
                                       "%s: its bytes lie in '%s', outside the file's own folder",
                                       scope->label, name),
                             scope->error, FOLLOW_EXTERNAL);
        if (container)
            container->links_digest +=
                hash_bytes((uint64_t)status.st_size, &status.st_mtim, sizeof status.st_mtim);
        size = size < left ? size : left;
        left -= size;
        if (S_ISREG(status.st_mode) && (hsize_t)status.st_size < (hsize_t)offset + size)
            return fail_data(scope->error, "%s: its external storage '%s' is truncated",
                             scope->label, name);
    }
    return TNSR_OK;
}

/* Undoes "%%". False for a name with "%b", a pattern that matches any number of sources. */
static bool make_literal(char *name)
{
    char *to = name;
    for (const char *from = name; *from; *to++ = *from++)
        if (*from == '%' && from[1] && *++from == 'b')
            return false;
    *to = '\0';
    return true;
}

/* Looks where libhdf5 does, in its order. */
static const char *locate_source(struct arena *arena, const char *folder, const char *name)
{
    const bool is_url = location_is_remote(folder + 1);
    if (name[0] == '/' && !is_url && access(name, F_OK) == 0)
        return name;
    if (name[0] == '/')
        name = strrchr(name, '/') + 1;
    if (is_url)
        return location_child(arena, folder, name);
    const char *prefixes = getenv("HDF5_VDS_PREFIX");
    char *places = arena_printf(arena, "%s", prefixes ? prefixes : ""), *rest;
    for (const char *place = places ? strtok_r(places, ":", &rest) : NULL; place;
         place = strtok_r(NULL, ":", &rest)) {
        const bool from_origin = text_starts_with(place, "${ORIGIN}");
        const char *path = arena_printf(arena, "%s%s/%s", from_origin ? folder : "",
                                        place + (from_origin ? 9 : 0), name);
        if (path && access(path, F_OK) == 0)
            return path;
    }
    const char *beside = arena_printf(arena, "%s/%s", folder, name);
    return beside && access(beside, F_OK) == 0 ? beside : name;
}

tnsr_status h5_name_source(const struct h5_scope *scope, hid_t creation, size_t index,
                           struct h5_source *source)
{
    char file[PATH_MAX] = "", name[PATH_MAX] = "";
    TRY(h5_check(scope, H5Pget_virtual_filename(creation, index, file, sizeof file - 1)));
    TRY(h5_check(scope, H5Pget_virtual_dsetname(creation, index, name, sizeof name - 1)));
    *source = (struct h5_source){.is_pattern = !make_literal(file) || !make_literal(name)};
    source->file = arena_printf(scope->arena, "%s", file);
    TRY_ALLOC(source->file, scope->error);
    source->name = arena_printf(scope->arena, "%s", name);
    TRY_ALLOC(source->name, scope->error);
    return TNSR_OK;
}

tnsr_status h5_open_source(const struct h5_scope *scope, hid_t dataset,
                           const struct h5_source *source, hid_t *id)
{
    const char *folder;
    hid_t own_file, access, file;
    TRY(find_folder(scope, dataset, &folder));
    TRY(h5_own(scope, file = own_file = H5Iget_file_id(dataset)));
    TRY(h5_own(scope, access = H5Fget_access_plist(own_file)));
    const bool is_own = strcmp(source->file, ".") == 0;
    if (!is_own)
        file = H5Fopen(locate_source(scope->arena, folder, source->file), H5F_ACC_RDONLY, access);
    const bool has_file = is_own || h5_own(scope, file) == TNSR_OK;
    if (has_file)
        *id = H5Dopen2(file, source->name, H5P_DEFAULT);
    if (has_file && h5_own(scope, *id) == TNSR_OK)
        return TNSR_OK;
    return h5_is_too_new(scope->error)
               ? TNSR_ERROR_DATA
               : fail_data(scope->error, "%s: its virtual source %s:%s is missing or unreadable",
                           scope->label, source->file, source->name);
}

static tnsr_status check_mapping(const struct h5_scope *scope, hid_t dataset, hid_t creation,
                                 size_t index, struct container *container, int depth)
{
    struct h5_source source;
    hid_t id = H5I_INVALID_HID;
    TRY(h5_name_source(scope, creation, index, &source));
    if (source.is_pattern && is_remote(container))
        return fail_data(
            scope->error,
            "%s: its virtual sources are a pattern, which is not read in a remote file",
            scope->label);
    struct h5_file *file = container ? container->state : &(struct h5_file){0};
    file->refused_link = source.is_pattern && container && !container->options->follow_external &&
                                 path_leaves_folder(source.file)
                             ? source.file
                             : NULL;
    const tnsr_status status =
        source.is_pattern ? TNSR_OK : h5_open_source(scope, dataset, &source, &id);
    const bool is_refused = file->refused_link != NULL;
    file->refused_link = NULL;
    if (is_refused)
        return with_hint(fail_data(scope->error,
                                   "%s: its virtual source %s lies outside the file's own folder",
                                   scope->label, source.file),
                         scope->error, FOLLOW_EXTERNAL);
    if (status != TNSR_OK || source.is_pattern)
        return status;
    return check_dataset(scope, id, container, depth + 1);
}

static tnsr_status check_dataset(const struct h5_scope *scope, hid_t dataset,
                                 struct container *container, int depth)
{
    hid_t creation;
    size_t count = 0;
    if (depth > MAX_DEPTH)
        return fail_data(scope->error,
                         "%s: its virtual sources form a cycle, or nest deeper than %d",
                         scope->label, MAX_DEPTH);
    TRY(h5_own(scope, creation = H5Dget_create_plist(dataset)));
    if (H5Pget_external_count(creation) > 0)
        return check_external(scope, dataset, creation, container, depth);
    if (H5Pget_layout(creation) == H5D_VIRTUAL)
        TRY(h5_check(scope, H5Pget_virtual_count(creation, &count)));
    for (size_t i = 0; i < count; i++) {
        struct arena scratch = {0};
        const tnsr_status status =
            check_mapping(&(struct h5_scope){&scratch, scope->label, scope->error}, dataset,
                          creation, i, container, depth);
        arena_free(&scratch);
        TRY(status);
    }
    return TNSR_OK;
}

tnsr_status h5_check_sources(const struct h5_scope *scope, hid_t dataset,
                             struct container *container)
{
    return check_dataset(scope, dataset, container, 0);
}
