#include "store/location.h"
#include "base/text.h"
#include "store/remote/remote.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <unistd.h>

static struct location_status status_of(const struct stat *found)
{
    return (struct location_status){.kind = S_ISREG(found->st_mode)   ? LOCATION_FILE
                                            : S_ISDIR(found->st_mode) ? LOCATION_FOLDER
                                            : S_ISCHR(found->st_mode) ? LOCATION_DEVICE
                                                                      : LOCATION_PIPE,
                                    .identity = {found->st_dev, found->st_ino},
                                    .size = found->st_size,
                                    .version = (uint64_t)found->st_mtim.tv_sec * 1000000000 +
                                               (uint64_t)found->st_mtim.tv_nsec};
}

tnsr_status location_adopt(int fd, const char *label, struct bytes *bytes,
                           struct location_status *status, tnsr_error *error)
{
    struct stat found;
    if (fstat(fd, &found) != 0)
        return fail_errno(error, label);
    *status = status_of(&found);
    /* A shell may hand over a file of which another program has read the start. */
    const bool seeks = status->kind == LOCATION_FILE && lseek(fd, 0, SEEK_CUR) == 0;
    *bytes = seeks ? bytes_of_file(fd, label) : bytes_of_pipe(fd, label);
    return TNSR_OK;
}

bool location_is_replaced(const struct location_status *status, const struct outfile *file)
{
    return file->exists && identity_equal(status->identity, status_of(&file->old).identity);
}

bool location_is_absent(const char *path)
{
    return (errno == ENOENT || errno == ENOTDIR) && lstat(path, &(struct stat){0}) != 0;
}

static bool standard_claims(const char *path)
{
    return strcmp(path, "-") == 0;
}

static bool standard_look(const char *path, struct location_status *status)
{
    (void)path;
    struct stat found;
    /* It is there even if it is closed, or a folder: opening it then says what is wrong. */
    *status = fstat(STDIN_FILENO, &found) == 0 ? status_of(&found) : (struct location_status){0};
    status->kind = LOCATION_PIPE;
    return true;
}

static tnsr_status standard_open(const char *path, struct arena *arena, struct bytes *bytes,
                                 struct location_status *status, tnsr_error *error)
{
    (void)path;
    (void)arena;
    if (isatty(STDIN_FILENO))
        return fail_usage(error, "standard input is a terminal; pipe a tensor in, or name a file");
    return location_adopt(STDIN_FILENO, "standard input", bytes, status, error);
}

static tnsr_status standard_create(struct outfile **file, struct arena *arena, const char *path,
                                   const struct patience *lock, tnsr_error *error)
{
    (void)lock;
    TRY_ALLOC(*file = ARENA_NEW(arena, struct outfile, 1), error);
    **file = (struct outfile){
        .bytes = bytes_of_pipe(STDOUT_FILENO, "standard output"), .path = path, .old_fd = -1};
    return TNSR_OK;
}

static bool local_look(const char *path, struct location_status *status)
{
    struct stat found;
    if (stat(path, &found) != 0)
        return false;
    *status = status_of(&found);
    return true;
}

static tnsr_status local_open(const char *path, struct arena *arena, struct bytes *bytes,
                              struct location_status *status, tnsr_error *error)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(error, path);
    TRY(fd_close_with(arena, fd, error));
    return location_adopt(fd, path, bytes, status, error);
}

static tnsr_status local_list(const char *path, struct arena *arena, struct names *names,
                              tnsr_error *error)
{
    DIR *folder = opendir(path);
    bool has_room = true;
    if (!folder)
        return fail_errno(error, path);
    *names = (struct names){0};
    for (const struct dirent *item; has_room && (errno = 0, item = readdir(folder));)
        if (strcmp(item->d_name, ".") != 0 && strcmp(item->d_name, "..") != 0)
            has_room = ARENA_GROW(arena, names->items, names->count) &&
                       (names->items[names->count++] =
                            arena_text(arena, item->d_name, (int64_t)strlen(item->d_name)));
    const tnsr_status status = !has_room ? fail_memory(error)
                               : errno   ? fail_errno(error, path)
                                         : TNSR_OK;
    closedir(folder);
    return status;
}

/* A folder that cannot be read may hold matches. */
static int stops_matching(const char *path, int failure)
{
    (void)path;
    return failure != ENOENT && failure != ENOTDIR;
}

tnsr_status location_match(const char *pattern, struct arena *arena, struct names *paths,
                           tnsr_error *error)
{
    glob_t found;
    const int outcome = glob(pattern, GLOB_NOSORT | GLOB_NOESCAPE, stops_matching, &found);
    *paths = (struct names){outcome == 0 ? ARENA_NEW(arena, const char *, (int64_t)found.gl_pathc)
                                         : NULL};
    bool has_room = outcome == 0 ? paths->items != NULL : outcome != GLOB_NOSPACE;
    for (; outcome == 0 && has_room && (size_t)paths->count < found.gl_pathc; paths->count++)
        has_room =
            (paths->items[paths->count] = arena_printf(arena, "%s", found.gl_pathv[paths->count]));
    globfree(&found);
    TRY_ALLOC(has_room, error);
    return outcome == GLOB_ABORTED
               ? fail_data(error, "%s: a folder on its way cannot be read", pattern)
               : TNSR_OK;
}

const char *location_child(struct arena *arena, const char *folder, const char *name)
{
    return arena_printf(arena, "%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/", name);
}

static const struct location standard = {.claims = standard_claims,
                                         .look = standard_look,
                                         .open = standard_open,
                                         .create = standard_create,
                                         .is_standard = true},
                             local = {.look = local_look,
                                      .open = local_open,
                                      .create = outfile_open,
                                      .publish = outfile_publish,
                                      .list = local_list};

/* The last takes whatever the others leave. */
static const struct location *const locations[] = {&standard, &location_of_web,
                                                   &location_of_buckets, &local};

const struct location *location_of(const char *path)
{
    const struct location *const *location = locations;
    while ((*location)->claims && !(*location)->claims(path))
        location++;
    return *location;
}
