/* Local files and the standard streams as kinds of location, and the matching of patterns. */
#include "io/location.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

#include "base/text.h"
#include "io/remote/remote.h"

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
                                   const struct lock_timeout *lock, tnsr_error *error)
{
    (void)lock;
    *file = ARENA_NEW(arena, struct outfile, 1);
    TRY_ALLOC(*file, error);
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
    tnsr_status status;
    if (!has_room)
        status = fail_memory(error);
    else if (errno)
        status = fail_errno(error, path);
    else
        status = TNSR_OK;
    closedir(folder);
    return status;
}

/* A step is a name of the pattern, with the slashes after it. glob would pass in silence over a
 * name that it may not look at. */
static tnsr_status match_step(const char *above, const char *step, struct arena *arena,
                              struct names *paths, tnsr_error *error)
{
    const char *pattern = arena_printf(arena, "%s%s", above, step);
    struct names names = {0};
    struct stat found;
    TRY_ALLOC(pattern, error);
    if (!strpbrk(step, "*?")) {
        if (lstat(pattern, &found) == 0)
            return names_add(paths, arena, pattern) ? TNSR_OK : fail_memory(error);
        return errno == ENOENT || errno == ENOTDIR ? TNSR_OK : fail_errno(error, pattern);
    }
    const char *own = arena_text(arena, step, (int64_t)strcspn(step, "/"));
    TRY_ALLOC(own, error);
    TRY(local_list(*above ? above : ".", arena, &names, error));
    for (int i = 0; i < names.count; i++) {
        if (fnmatch(own, names.items[i], FNM_PERIOD | FNM_NOESCAPE) != 0)
            continue;
        const char *path = arena_printf(arena, "%s%s%s", above, names.items[i], step + strlen(own));
        TRY_ALLOC(path, error);
        if (!step[strlen(own)] || stat(path, &found) == 0)
            TRY_ALLOC(names_add(paths, arena, path), error);
        else if (errno != ENOTDIR)
            return fail_errno(error, path);
    }
    return TNSR_OK;
}

tnsr_status location_match(const char *pattern, struct arena *arena, struct names *paths,
                           tnsr_error *error)
{
    *paths = (struct names){(const char *[]){""}, 1};
    while (*pattern) {
        const size_t name = strcspn(pattern, "/"), length = name + strspn(pattern + name, "/");
        const char *step = arena_text(arena, pattern, (int64_t)length);
        const struct names above = *paths;
        TRY_ALLOC(step, error);
        *paths = (struct names){0};
        for (int i = 0; i < above.count; i++)
            TRY(match_step(above.items[i], step, arena, paths, error));
        pattern += length;
    }
    return TNSR_OK;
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

bool path_leaves_folder(const char *path)
{
    return !*path || *path == '/' || strcmp(path, "..") == 0 || text_starts_with(path, "../") ||
           text_ends_with(path, "/..") || strstr(path, "/../");
}
