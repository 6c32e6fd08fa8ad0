#include "base/outfolder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/sizes.h"

enum { MOST_OPEN = 128, MAX_NAME_TRIES = 1000 };

struct made {
    const struct made *earlier;
    const char *path;
};

struct open_file {
    const char *name;
    int fd;
    bool has_name;
};

struct outfolder {
    struct arena *arena;
    const char *path, *target, *parent;
    const char *hidden; /* NULL until a file needs a name */
    bool sync, exists;
    mode_t mode;
    _Atomic(const struct made *) latest;
    struct open_file files[MOST_OPEN];
    int count;
};

static _Atomic(struct outfolder *) pending;

static void remove_made(struct outfolder *folder)
{
    for (const struct made *made = atomic_exchange(&folder->latest, NULL); made;
         made = made->earlier)
        if (unlink(made->path) != 0)
            rmdir(made->path);
}

void outfolder_abandon(void)
{
    struct outfolder *folder = pending;
    if (folder)
        remove_made(folder);
}

static void outfolder_free(void *object)
{
    struct outfolder *folder = object;
    for (int i = 0; i < folder->count; i++)
        close(folder->files[i].fd);
    remove_made(folder);
    atomic_compare_exchange_strong(&pending, &folder, NULL);
}

static tnsr_status check_empty(struct outfolder *folder, const struct stat *own, tnsr_error *error)
{
    struct stat parent, present;
    DIR *listing = opendir(folder->target);
    int count = 0;
    if (!listing)
        return fail_errno(error, folder->path);
    while (count < 3 && readdir(listing))
        count++;
    closedir(listing);
    if (count == 3)
        return with_hint(
            fail_data(error, "%s: it is not empty, and tnsr deletes no folder", folder->path),
            error, "remove it, or name another");
    if ((stat(folder->parent, &parent) == 0 && parent.st_dev != own->st_dev) ||
        (stat(".", &present) == 0 && present.st_dev == own->st_dev &&
         present.st_ino == own->st_ino))
        return with_hint(fail_data(error,
                                   "%s: it is the present folder or a mount point, so it cannot be "
                                   "made to appear whole",
                                   folder->path),
                         error, "name a new folder within it");
    folder->mode = own->st_mode & 07777;
    return TNSR_OK;
}

tnsr_status outfolder_open(struct outfolder **out, struct arena *arena, const char *path, bool sync,
                           tnsr_error *error)
{
    struct outfolder *folder = *out = ARENA_NEW(arena, struct outfolder, 1);
    char *target = arena_alloc(arena, max64(PATH_MAX, (int64_t)strlen(path) + 1), 1), *parent;
    struct stat own;
    TRY_ALLOC(folder && target, error);
    *folder = (struct outfolder){.arena = arena, .path = path, .target = target, .sync = sync};
    if (!(folder->exists = realpath(path, target) && stat(target, &own) == 0) && errno != ENOENT)
        return fail_errno(error, path);
    for (char *end = folder->exists ? target : stpcpy(target, path);
         end > target + 1 && end[-1] == '/';)
        *--end = '\0';
    TRY_ALLOC(parent = arena_printf(arena, "%s", target), error);
    folder->parent = dirname(parent);
    if (folder->exists)
        TRY(check_empty(folder, &own, error));
    if (access(folder->parent, W_OK | X_OK) != 0)
        return fail_errno(error, path);
    pending = folder;
    return arena_defer(arena, outfolder_free, folder, error);
}

/* It is noted first, so that a signal cannot come between. */
static const char *note_path(struct outfolder *folder, const char *path)
{
    const struct made *made =
        path ? arena_copy(folder->arena, &(struct made){folder->latest, path}, 1, sizeof *made)
             : NULL;
    if (made)
        folder->latest = made;
    return made ? path : NULL;
}

static tnsr_status make_hidden(struct outfolder *folder, tnsr_error *error)
{
    for (int attempt = 0; !folder->hidden; attempt++) {
        const char *path = note_path(folder, arena_printf(folder->arena, "%s/.tnsr-%d-%d.d",
                                                          folder->parent, getpid(), attempt));
        TRY_ALLOC(path, error);
        if (mkdir(path, 0777) == 0)
            folder->hidden = path;
        else
            folder->latest = NULL;
        if (!folder->hidden && (errno != EEXIST || attempt == MAX_NAME_TRIES))
            return fail_errno(error, folder->path);
    }
    return TNSR_OK;
}

/* Makes the folders above it too. */
static tnsr_status place_of(struct outfolder *folder, const char *name, const char **path,
                            tnsr_error *error)
{
    TRY(make_hidden(folder, error));
    for (const char *slash = name; (slash = strchr(slash + 1, '/'));) {
        char above[PATH_MAX];
        snprintf(above, sizeof above, "%s/%.*s", folder->hidden, (int)(slash - name), name);
        if (access(above, F_OK) == 0)
            continue;
        TRY_ALLOC(note_path(folder, arena_printf(folder->arena, "%s", above)), error);
        if (mkdir(above, 0777) != 0)
            return fail_data(error, "%s%s: %m", folder->path, name);
    }
    TRY_ALLOC(*path = note_path(folder, arena_printf(folder->arena, "%s/%s", folder->hidden, name)),
              error);
    return TNSR_OK;
}

/* Names and closes all but the last few. */
static tnsr_status settle_files(struct outfolder *folder, int kept, tnsr_error *error)
{
    while (folder->count > kept) {
        const struct open_file file = folder->files[0];
        const char *path = NULL;
        if (!file.has_name)
            TRY(place_of(folder, file.name, &path, error));
        if ((path && outfile_link(file.fd, path) != 0) || (folder->sync && fsync(file.fd) != 0))
            return fail_data(error, "%s%s: %m", folder->path, file.name);
        memmove(folder->files, folder->files + 1, (size_t)--folder->count * sizeof file);
        /* Network file systems report failed writes at a close. */
        if (close(file.fd) != 0)
            return fail_data(error, "%s%s: %m", folder->path, file.name);
    }
    return TNSR_OK;
}

tnsr_status outfolder_add(struct outfolder *folder, const char *name, struct outfile *file,
                          tnsr_error *error)
{
    const char *label = arena_printf(folder->arena, "%s%s", folder->path, name), *path = NULL;
    TRY_ALLOC(label, error);
    TRY(settle_files(folder, folder->hidden || folder->count == MOST_OPEN ? 1 : MOST_OPEN, error));
    int fd = folder->hidden ? -1 : outfile_open_nameless(folder->parent);
    if (fd < 0)
        TRY(place_of(folder, name, &path, error));
    if (path && (fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) < 0)
        return fail_errno(error, label);
    folder->files[folder->count++] =
        (struct open_file){label + strlen(folder->path), fd, path != NULL};
    *file = (struct outfile){.bytes = bytes_of_file(fd, label), .path = label, .old_fd = -1};
    return TNSR_OK;
}

tnsr_status outfolder_publish(struct outfolder *folder, tnsr_error *error)
{
    TRY(settle_files(folder, 0, error));
    TRY(make_hidden(folder, error));
    if (folder->exists)
        chmod(folder->hidden, folder->mode);
    for (const struct made *made = folder->latest; made && folder->sync; made = made->earlier)
        TRY(outfile_sync_folder(made->path, error));
    /* Afterwards the noted paths lead nowhere, so a signal does no harm. */
    if (rename(folder->hidden, folder->target) != 0)
        return fail_errno(error, folder->path);
    folder->latest = NULL;
    return folder->sync ? outfile_sync_folder(folder->parent, error) : TNSR_OK;
}
