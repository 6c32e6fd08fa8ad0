/* A file driver of tnsr's own, for two reasons. The stock one cannot open a nameless file or a URL.
 * And libhdf5 cannot close a file after a failed write, so this driver hides the failure from it,
 * writes nothing more, and reports the cause itself. */

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/hdf5/h5.h"

#if H5_VERSION_GE(1, 13, 0)
#include <H5FDdevelop.h>
#endif

struct handle {
    H5FD_t public;
    struct h5_file *file;
    struct bytes bytes;
    bool is_linked; /* another file, which libhdf5 asked for by name */
    bool writes;
    struct location_status status;
    struct arena arena;
    haddr_t allocated_end;
};

static void note_failure(struct h5_file *file)
{
    if (!file->failure)
        file->failure = errno;
}

/* A linked file is opened and closed again and again, and must be the same throughout. */
static void look_for_change(struct handle *handle)
{
    struct h5_file *file = handle->file;
    struct location_status now = handle->status;
    if (!file->container || !handle->is_linked)
        return;
    (void)location_adopt(handle->bytes.fd, file->path, &(struct bytes){0}, &now, NULL);
    void **first = table_place(&file->linked, file->arena, &now.identity, sizeof now.identity);
    const bool is_new = first && !*first;
    if (is_new)
        *first = arena_copy(file->arena, &now, 1, sizeof now);
    if (is_new && *first) {
        file->container->links_digest += location_digest(&now);
        if (h5_read_marks(&handle->bytes) & H5_MARK_APPENDER)
            ((struct location_status *)*first)->size = -1;
    }
    if (!first || !*first)
        file->failure = ENOMEM;
    else if (((struct location_status *)*first)->size >= 0 && !location_status_equal(*first, &now))
        file->container->link_has_changed = true;
}

static bool is_own_name(const struct h5_file *file, const char *name)
{
    struct stat status;
    return strcmp(name, file->name) == 0 ||
           (file->replaces && stat(name, &status) == 0 && status.st_ino == file->replaces->st_ino &&
            status.st_dev == file->replaces->st_dev);
}

static bool lies_below(const char *real, const char *path)
{
    char copy[PATH_MAX] = "", folder[PATH_MAX];
    text_append(copy, sizeof copy, "%s", path);
    return realpath(dirname(copy), folder) && text_starts_with(real, folder) &&
           (real[strlen(folder)] == '/' || !folder[1]);
}

/* A file from elsewhere could otherwise have any HDF5 file of its reader's copied into an output.
 */
static bool may_follow(struct h5_file *file, const char *name)
{
    char real[PATH_MAX], own[PATH_MAX];
    if (!file->container || file->container->options->follow_external || !realpath(name, real))
        return true;
    const bool is_inside =
        lies_below(real, file->path) || (realpath(file->path, own) && lies_below(real, own));
    file->refused_link = is_inside ? NULL : arena_printf(file->arena, "%s", name);
    return is_inside;
}

static bool open_local(struct handle *handle, const char *name)
{
    struct h5_file *file = handle->file;
    if (handle->is_linked && !may_follow(file, name))
        return false;
    const int fd = handle->is_linked ? open(name, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : file->fd;
    if (fd < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM))
        note_failure(file);
    handle->bytes = bytes_of_file(fd, file->path);
    return fd >= 0 && (!handle->is_linked || fd_close_with(&handle->arena, fd, NULL) == TNSR_OK) &&
           location_adopt(fd, file->path, &(struct bytes){0}, &handle->status, NULL) == TNSR_OK;
}

/* A remote file's links lead only to what is in its folder. */
static bool open_remote(struct handle *handle, const char *name)
{
    const char *own = handle->file->name;
    const size_t folder = (size_t)(strrchr(own, '/') + 1 - own);
    return (!handle->is_linked ||
            (strncmp(name, own, folder) == 0 && !path_leaves_folder(name + folder))) &&
           location_is_remote(name + 1) &&
           location_of(name + 1)->open(name + 1, &handle->arena, &handle->bytes, &handle->status,
                                       NULL) == TNSR_OK;
}

static H5FD_t *driver_open(const char *name, unsigned flags, hid_t access, haddr_t most)
{
    (void)most;
    struct h5_file *file = *(struct h5_file *const *)H5Pget_driver_info(access);
    const bool is_linked = !is_own_name(file, name), writes = flags & H5F_ACC_RDWR;
    struct handle *handle = is_linked && writes ? NULL : malloc(sizeof *handle);
    if (!handle)
        return NULL;
    *handle = (struct handle){.file = file, .is_linked = is_linked, writes};
    if ((file->name == file->path ? open_local : open_remote)(handle, name) &&
        handle->status.kind == LOCATION_FILE) {
        look_for_change(handle);
        return &handle->public;
    }
    arena_free(&handle->arena);
    free(handle);
    return NULL;
}

static herr_t driver_close(H5FD_t *public)
{
    struct handle *handle = (struct handle *)public;
    look_for_change(handle);
    arena_free(&handle->arena);
    free(handle);
    return 0;
}

#define COMPARE(field)        \
    if (a->field != b->field) \
    return a->field < b->field ? -1 : 1

/* Files opened through different h5_files stay apart, as each has its own descriptor. */
static int driver_compare(const H5FD_t *left, const H5FD_t *right)
{
    const struct handle *a = (const struct handle *)left, *b = (const struct handle *)right;
    COMPARE(file);
    COMPARE(status.identity.volume);
    COMPARE(status.identity.object);
    return 0;
}

static herr_t driver_query(const H5FD_t *public, unsigned long *features)
{
    (void)public;
    *features = H5FD_FEAT_AGGREGATE_METADATA | H5FD_FEAT_ACCUMULATE_METADATA |
                H5FD_FEAT_DATA_SIEVE | H5FD_FEAT_AGGREGATE_SMALLDATA | H5FD_FEAT_SUPPORTS_SWMR_IO;
    return 0;
}

static void *driver_settings(H5FD_t *public)
{
    struct h5_file **copy = malloc(sizeof(struct h5_file *));
    if (copy)
        *copy = ((struct handle *)public)->file;
    return copy;
}

static haddr_t driver_allocated_end(const H5FD_t *public, H5FD_mem_t type)
{
    (void)type;
    return ((const struct handle *)public)->allocated_end;
}

static herr_t driver_set_allocated_end(H5FD_t *public, H5FD_mem_t type, haddr_t end)
{
    (void)type;
    ((struct handle *)public)->allocated_end = end;
    return 0;
}

static haddr_t driver_end(const H5FD_t *public, H5FD_mem_t type)
{
    (void)type;
    return (haddr_t)((const struct handle *)public)->status.size;
}

static herr_t driver_bytes(H5FD_t *public, hid_t access, void **bytes)
{
    (void)access;
    *bytes = &((struct handle *)public)->bytes;
    return 0;
}

static struct h5_postponed_read *postponed;

void h5_postpone_read(struct h5_postponed_read *read)
{
    postponed = read;
}

static herr_t driver_read(H5FD_t *public, H5FD_mem_t type, hid_t transfer, haddr_t address,
                          size_t size, void *to)
{
    (void)type;
    (void)transfer;
    struct handle *handle = (struct handle *)public;
    if (handle->file->is_growing && address + size > (haddr_t)handle->status.size)
        (void)location_adopt(handle->bytes.fd, handle->bytes.label, &(struct bytes){0},
                             &handle->status, NULL);
    const int64_t present = max64(0, min64((int64_t)size, handle->status.size - (int64_t)address));
    zero_bytes((char *)to + present, (int64_t)size - present);
    if (postponed && postponed->to == to && !handle->writes) {
        *postponed = (struct h5_postponed_read){to, handle->bytes, (int64_t)address, present};
        return 0;
    }
    errno = EIO;
    if (handle->bytes.read(&handle->bytes, (int64_t)address, to, present, NULL) == TNSR_OK)
        return 0;
    note_failure(handle->file);
    return -1;
}

static herr_t driver_write(H5FD_t *public, H5FD_mem_t type, hid_t transfer, haddr_t address,
                           size_t size, const void *from)
{
    (void)type;
    (void)transfer;
    struct handle *handle = (struct handle *)public;
    if (handle->file->failure)
        return 0;
    if (handle->bytes.write(&handle->bytes, (int64_t)address, from, (int64_t)size, NULL) != TNSR_OK)
        note_failure(handle->file);
    else
        handle->status.size = max64(handle->status.size, (int64_t)(address + size));
    return 0;
}

static herr_t driver_truncate(H5FD_t *public, hid_t transfer, hbool_t closing)
{
    (void)transfer;
    (void)closing;
    struct handle *handle = (struct handle *)public;
    if (!handle->writes || handle->file->failure)
        return 0;
    if (ftruncate(handle->bytes.fd, (off_t)handle->allocated_end) != 0)
        note_failure(handle->file);
    handle->status.size = (int64_t)handle->allocated_end;
    return 0;
}

static const H5FD_class_t driver_class = {
#if H5_VERSION_GE(1, 13, 0)
    .version = H5FD_CLASS_VERSION,
    .value = 511, /* from the range that HDF5 leaves to applications */
#endif
    .name = "tnsr",
    .maxaddr = INT64_MAX,
    .fc_degree = H5F_CLOSE_WEAK,
    .fapl_size = sizeof(struct h5_file *),
    .fapl_get = driver_settings,
    .open = driver_open,
    .close = driver_close,
    .cmp = driver_compare,
    .query = driver_query,
    .get_eoa = driver_allocated_end,
    .set_eoa = driver_set_allocated_end,
    .get_eof = driver_end,
    .get_handle = driver_bytes,
    .read = driver_read,
    .write = driver_write,
    .truncate = driver_truncate,
    .fl_map = H5FD_FLMAP_DICHOTOMY};

tnsr_status h5_file_check(const struct h5_file *file, tnsr_error *error)
{
    errno = file->failure;
    return file->failure ? fail_errno(error, file->path) : TNSR_OK;
}

tnsr_status h5_file_close(struct h5_file *file, tnsr_error *error)
{
    if (file->id < 0)
        return TNSR_OK;
    const tnsr_status status = H5_LOCKED(
        file->path, h5_check(&(struct h5_scope){NULL, file->path, error}, H5Fclose(file->id)));
    file->id = H5I_INVALID_HID;
    TRY(h5_file_check(file, error));
    return status;
}

static void close_file(void *file)
{
    h5_file_close(file, NULL);
}

tnsr_status h5_file_open(struct h5_file **out, struct arena *arena, int fd, const char *path,
                         enum h5_mode mode, tnsr_error *error)
{
    static hid_t driver;
    const struct h5_scope scope = {arena, path, error};
    if (H5Iis_valid(driver) <= 0) {
        TRY(h5_check(&scope, driver = H5FDregister(&driver_class)));
        h5_filters_register();
    }
    struct h5_file *file = *out = ARENA_NEW(arena, struct h5_file, 1);
    TRY_ALLOC(file, error);
    *file = (struct h5_file){H5I_INVALID_HID, fd, path,
                             location_is_remote(path) ? arena_printf(arena, "/%s", path) : path,
                             .is_growing = mode == H5_READ_GROWING};
    TRY_ALLOC(file->name, error);
    TRY(arena_child(&file->arena, arena, error));
    hid_t access, creation;
    TRY(h5_own(&scope, access = H5Pcreate(H5P_FILE_ACCESS)));
    TRY(h5_check(&scope, H5Pset_driver(access, driver, &file)));
    if (mode == H5_CREATE || mode == H5_CREATE_NETCDF) {
        TRY(h5_own(&scope, creation = H5Pcreate(H5P_FILE_CREATE)));
        TRY(h5_check(&scope, H5Pset_obj_track_times(creation, false)));
        if (mode == H5_CREATE_NETCDF)
            TRY(h5_netcdf_track_order(&scope, creation, true));
        /* The format of HDF5 1.8 is the oldest that can hold an attribute above 64 KiB. */
        TRY(h5_check(&scope, H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V110)));
        file->id = H5Fcreate(path, H5F_ACC_TRUNC, creation, access);
    } else {
        const unsigned reading = file->is_growing ? H5F_ACC_SWMR_READ : H5F_ACC_RDONLY;
        file->id = H5Fopen(file->name, mode == H5_UPDATE ? H5F_ACC_RDWR : reading, access);
    }
    TRY(h5_check(&scope, file->id));
    return arena_defer(arena, close_file, file, error);
}

struct bytes h5_object_bytes(hid_t object)
{
    void *found = NULL;
    const hid_t file = H5Iget_file_id(object);
    const struct bytes bytes = H5Fget_vfd_handle(file, H5P_DEFAULT, &found) >= 0
                                   ? *(struct bytes *)found
                                   : bytes_of_file(-1, "an HDF5 file");
    H5Idec_ref(file);
    return bytes;
}
