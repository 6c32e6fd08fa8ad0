/* libhdf5's lock, errors and identifiers. */
#include <errno.h>
#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/hdf5/h5.h"

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static int depth;
static fenv_t arithmetic; /* a plugin built with -ffast-math turns subnormals off as it is loaded */
static _Thread_local const char *present_file;
static H5E_auto2_t host_printer; /* a program that also uses HDF5 gets its printer back */
static void *host_printer_data;

const char *h5_present_file(void)
{
    return present_file;
}

void h5_enter(const char *label)
{
    /* Finding a chunk takes less time than a thread does to sleep and wake. */
    enum { SPINS = 2000 };
    bool is_held = false;
    for (int i = 0; i < SPINS && !is_held; i++)
        is_held = pthread_mutex_trylock(&lock) == 0;
    if (!is_held)
        pthread_mutex_lock(&lock);
    if (depth++ == 0) {
        present_file = label;
        fegetenv(&arithmetic);
        H5Eget_auto2(H5E_DEFAULT, &host_printer, &host_printer_data);
        H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    }
}

void h5_leave(void)
{
    if (--depth == 0) {
        H5Eclear2(H5E_DEFAULT);
        H5Eset_auto2(H5E_DEFAULT, host_printer, host_printer_data);
        present_file = NULL;
        fesetenv(&arithmetic);
    }
    pthread_mutex_unlock(&lock);
}

enum { REASON_BYTES = 400 };

static herr_t keep_innermost(unsigned position, const H5E_error2_t *entry, void *reason)
{
    if (position == 0 && entry->desc)
        snprintf(reason, REASON_BYTES, "%s", entry->desc);
    return 0;
}

/* libhdf5 has no code for this, so its words are all there is to go by. */
static bool names_later_version(const char *reason)
{
    return text_starts_with(reason, "bad version") ||
           text_starts_with(reason, "bad superblock version") ||
           text_starts_with(reason, "unknown datatype class");
}

bool h5_is_too_new(const tnsr_error *error)
{
    return strstr(error->message, NEEDS_NEWER_HDF5) != NULL;
}

tnsr_status h5_check(const struct h5_scope *scope, int64_t result)
{
    if (result >= 0)
        return TNSR_OK;
    char reason[REASON_BYTES] = "it gives no reason";
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, reason);
    if (names_later_version(reason))
        return fail_data(scope->error, "%s: it " NEEDS_NEWER_HDF5 " (%s); " GET_NEWER_HDF5,
                         scope->label, reason);
    return fail_data(scope->error, "%s: HDF5 reports: %s", scope->label, reason);
}

static void close_identifier(void *id)
{
    h5_enter("an HDF5 file");
    H5Idec_ref((hid_t)(intptr_t)id);
    h5_leave();
}

tnsr_status h5_own(const struct h5_scope *scope, hid_t id)
{
    TRY(h5_check(scope, id));
    return arena_defer(scope->arena, close_identifier, (void *)(intptr_t)id, scope->error);
}

void h5_dims(int rank, const int64_t *dims, hsize_t *out)
{
    for (int i = 0; i < rank; i++)
        out[i] = (hsize_t)dims[i];
}

tnsr_status h5_create_growing_space(const struct h5_scope *scope, const struct shape *shape,
                                    uint32_t unlimited, hid_t *space)
{
    hsize_t dims[TNSR_MAX_RANK], most[TNSR_MAX_RANK];
    h5_dims(shape->rank, shape->dims, dims);
    for (int i = 0; i < shape->rank; i++)
        most[i] = unlimited >> i & 1 || (unlimited && dims[i] == 0) ? H5S_UNLIMITED : dims[i];
    return h5_own(scope, *space = shape->rank ? H5Screate_simple(shape->rank, dims, most)
                                              : H5Screate(H5S_SCALAR));
}

tnsr_status h5_create_space(const struct h5_scope *scope, const struct shape *shape, hid_t *space)
{
    return h5_create_growing_space(scope, shape, 0, space);
}

bool h5_space_shape(hid_t space, struct shape *shape)
{
    hsize_t dims[H5S_MAX_RANK];
    struct shape found = {.rank = H5Sget_simple_extent_dims(space, dims, NULL)};
    for (int i = 0; i < found.rank; i++)
        found.dims[i] = (int64_t)dims[i];
    if (found.rank < 0 || H5Sget_simple_extent_type(space) == H5S_NULL ||
        shape_check(&found, TNSR_ERROR_DATA, NULL) != TNSR_OK)
        return false;
    *shape = found;
    return true;
}

tnsr_status h5_lock_file(int fd, int operation, const char *path,
                         const struct lock_timeout *timeout, tnsr_error *error)
{
    enum { USUAL_WAIT_SECONDS = 60 };
    const char *setting = getenv("HDF5_USE_FILE_LOCKING");
    if (setting && (strcasecmp(setting, "FALSE") == 0 || strcmp(setting, "0") == 0))
        return TNSR_OK;
    struct wait wait = {timeout, path, "another program", USUAL_WAIT_SECONDS};
    /* Any other failure means a file system without locks, where nobody holds one. */
    while (flock(fd, operation | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        TRY(wait_more(&wait, error));
    return TNSR_OK;
}

/* HDF5 may start after a user block of 512 bytes, or any power of two above. */
int64_t h5_find_superblock(struct bytes *bytes, int64_t end)
{
    char found[8];
    for (int64_t offset = 0; offset < end && bytes->read(bytes, offset, found, 8, NULL) == TNSR_OK;
         offset = max64(512, 2 * offset))
        if (memcmp(found, H5_SIGNATURE, 8) == 0)
            return offset;
    return -1;
}

/* libhdf5 has no call that tells them. They came with version 3 of the superblock. */
unsigned h5_read_marks(struct bytes *bytes)
{
    enum { VERSION = 8, MARKS = 11 };
    const int64_t offset = h5_find_superblock(bytes, INT64_MAX);
    unsigned char start[MARKS + 1];
    return offset >= 0 && bytes->read(bytes, offset, start, sizeof start, NULL) == TNSR_OK &&
                   start[VERSION] >= 3
               ? start[MARKS]
               : 0;
}
