/* Builds a folder out of sight, and moves it into place when it is whole. */
#include "base/outfolder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/sizes.h"
#include "base/text.h"

enum { MOST_OPEN = 128, MAX_NAME_TRIES = 1000 };

struct open_file {
    const char *name;
    int fd;
    bool has_name;
};

struct outfolder {
    struct arena *arena;
    const char *path, *target, *parent;
    bool is_locked; /* so the hidden folder has one name, under which the next writer finds it */
    _Atomic(const char *) hidden; /* NULL until a file needs a name */
    int lock_fd; /* on the folder that has taken the place of the locked one, or -1 */
    bool sync, exists;
    mode_t mode;
    struct open_file files[MOST_OPEN];
    int count;
};

static _Atomic(struct outfolder *) pending;

/* Calls `visit` for all that is in a folder and then for the folder, or just for a file. It follows
 * no link, and a signal handler may call it. False if a call was. */
static bool walk_tree(int parent, const char *name, bool (*visit)(int parent, const char *name))
{
    _Alignas(struct dirent64) char items[1024];
    const int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    bool went_well = true;
    for (long size; fd >= 0 && (size = syscall(SYS_getdents64, fd, items, sizeof items)) > 0;) {
        for (const char *at = items; at < items + size;
             at += *(const unsigned short *)(at + offsetof(struct dirent64, d_reclen))) {
            const char *own = at + offsetof(struct dirent64, d_name);
            if (strcmp(own, ".") != 0 && strcmp(own, "..") != 0)
                went_well &= walk_tree(fd, own, visit);
        }
    }
    if (fd >= 0)
        close(fd);
    return went_well && visit(parent, name);
}

static bool remove_item(int parent, const char *name)
{
    return unlinkat(parent, name, 0) == 0 || errno == ENOENT ||
           unlinkat(parent, name, AT_REMOVEDIR) == 0;
}

void folder_remove(const char *path)
{
    walk_tree(AT_FDCWD, path, remove_item);
}

static bool sync_item(int parent, const char *name)
{
    const int fd = openat(parent, name, O_RDONLY | O_CLOEXEC);
    const bool went_well = fd >= 0 && (fsync(fd) == 0 || errno == EINVAL);
    if (fd >= 0)
        close(fd);
    return went_well;
}

/* Under a signal, other threads may still be adding files. */
void outfolder_clear(struct outfolder *folder)
{
    enum { MOST_TRIES = 100 };
    const char *hidden = folder->hidden;
    for (int tries = 0; hidden && tries < MOST_TRIES && !walk_tree(AT_FDCWD, hidden, remove_item) &&
                        errno == ENOTEMPTY;)
        tries++;
}

void outfolder_abandon(void)
{
    struct outfolder *folder = pending;
    if (folder)
        outfolder_clear(folder);
}

static void outfolder_free(void *object)
{
    struct outfolder *folder = object;
    for (int i = 0; i < folder->count; i++)
        close(folder->files[i].fd);
    outfolder_clear(folder);
    atomic_compare_exchange_strong(&pending, &folder, NULL);
    if (folder->lock_fd >= 0)
        close(folder->lock_fd);
}

static tnsr_status check_empty(const struct outfolder *folder, tnsr_error *error)
{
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
            error, "remove it, or name another; --force replaces a checkpoint by a checkpoint");
    return TNSR_OK;
}

static tnsr_status check_movable(struct outfolder *folder, const struct stat *own,
                                 tnsr_error *error)
{
    struct stat parent, present;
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

static tnsr_status prepare(struct outfolder **out, struct arena *arena, const char *path,
                           tnsr_error *error)
{
    struct outfolder *folder = *out = ARENA_NEW(arena, struct outfolder, 1);
    struct outfile found;
    TRY_ALLOC(folder, error);
    TRY(outfile_find_folder(&found, arena, path, error));
    *folder = (struct outfolder){.arena = arena,
                                 .path = path,
                                 .target = found.target,
                                 .parent = found.folder,
                                 .lock_fd = -1,
                                 .exists = found.exists};
    if (folder->exists)
        TRY(check_movable(folder, &found.old, error));
    if (access(folder->parent, W_OK | X_OK) != 0)
        return fail_errno(error, path);
    pending = folder;
    return arena_defer(arena, outfolder_free, folder, error);
}

static const char *hidden_path(const struct outfolder *folder, int attempt)
{
    const char *slash = strrchr(folder->target, '/'), *name = slash ? slash + 1 : folder->target;
    return folder->is_locked && attempt == 0 && strlen(name) < NAME_MAX - 16
               ? arena_printf(folder->arena, "%s/.tnsr-%s.new", folder->parent, name)
               : arena_printf(folder->arena, "%s/.tnsr-%d-%d.d", folder->parent, getpid(), attempt);
}

tnsr_status outfolder_stage(struct outfolder **out, struct arena *arena, const char *path,
                            tnsr_error *error)
{
    TRY(prepare(out, arena, path, error));
    (*out)->is_locked = true;
    const char *left = hidden_path(*out, 0);
    TRY_ALLOC(left, error);
    folder_remove(left);
    return TNSR_OK;
}

tnsr_status outfolder_open(struct outfolder **out, struct arena *arena, const char *path, bool sync,
                           tnsr_error *error)
{
    TRY(prepare(out, arena, path, error));
    (*out)->sync = sync;
    return (*out)->exists ? check_empty(*out, error) : TNSR_OK;
}

static tnsr_status make_hidden(struct outfolder *folder, tnsr_error *error)
{
    for (int attempt = 0; !folder->hidden; attempt++) {
        const char *path = hidden_path(folder, attempt);
        TRY_ALLOC(path, error);
        const sigset_t signals = outfile_block_signals();
        const int failure = mkdir(path, 0777) == 0 ? 0 : errno;
        folder->hidden = failure ? NULL : path;
        pthread_sigmask(SIG_SETMASK, &signals, NULL);
        errno = failure;
        if (errno && (failure != EEXIST || attempt == MAX_NAME_TRIES))
            return fail_errno(error, folder->path);
    }
    return TNSR_OK;
}

static tnsr_status fail_within(const struct outfolder *folder, const char *name, tnsr_error *error)
{
    return fail_data(error, "%s%s%s: %m", folder->path,
                     !*name || text_ends_with(folder->path, "/") ? "" : "/", name);
}

static bool join_path(char path[PATH_MAX], const char *folder, const char *name)
{
    errno = ENAMETOOLONG;
    return snprintf(path, PATH_MAX, "%s%s%s", folder, *name ? "/" : "", name) < PATH_MAX;
}

/* Makes the folders above it too. */
static tnsr_status place_of(struct outfolder *folder, const char *name, char path[PATH_MAX],
                            tnsr_error *error)
{
    TRY(make_hidden(folder, error));
    if (!join_path(path, folder->hidden, name))
        return fail_within(folder, name, error);
    for (char *slash = path + strlen(folder->hidden); (slash = strchr(slash + 1, '/'));
         *slash = '/') {
        *slash = '\0';
        if (access(path, F_OK) != 0 && mkdir(path, 0777) != 0 && errno != EEXIST)
            return fail_within(folder, name, error);
    }
    return TNSR_OK;
}

/* Names and closes all but the last few. */
static tnsr_status settle_files(struct outfolder *folder, int kept, tnsr_error *error)
{
    while (folder->count > kept) {
        const struct open_file file = folder->files[0];
        char path[PATH_MAX];
        if (!file.has_name)
            TRY(place_of(folder, file.name, path, error));
        if (!file.has_name && outfile_link(file.fd, path) != 0)
            return fail_within(folder, file.name, error);
        memmove(folder->files, folder->files + 1, (size_t)--folder->count * sizeof file);
        /* Network file systems report failed writes at a close. */
        if (close(file.fd) != 0)
            return fail_within(folder, file.name, error);
    }
    return TNSR_OK;
}

tnsr_status outfolder_add(struct outfolder *folder, const char *name, struct outfile *file,
                          tnsr_error *error)
{
    const char *label = arena_printf(folder->arena, "%s%s", folder->path, name);
    char path[PATH_MAX] = "";
    TRY_ALLOC(label, error);
    TRY(settle_files(folder, folder->hidden || folder->count == MOST_OPEN ? 1 : MOST_OPEN, error));
    int fd = folder->hidden ? -1 : outfile_open_nameless(folder->parent);
    if (fd < 0)
        TRY(place_of(folder, name, path, error));
    if (*path)
        fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (*path && fd < 0)
        return fail_errno(error, label);
    folder->files[folder->count++] =
        (struct open_file){label + strlen(folder->path), fd, *path != '\0'};
    *file = (struct outfile){.bytes = bytes_of_file(fd, label), .path = label, .old_fd = -1};
    return TNSR_OK;
}

tnsr_status outfolder_append(struct outfolder *folder, const char *name, const void *data,
                             int64_t size, int64_t *offset, tnsr_error *error)
{
    char path[PATH_MAX];
    TRY(place_of(folder, name, path, error));
    struct bytes file = bytes_of_file(
        open(path, O_WRONLY | O_CREAT | O_CLOEXEC | (offset ? 0 : O_TRUNC), 0666), folder->path);
    if (file.fd < 0)
        return fail_within(folder, name, error);
    const int64_t end = lseek(file.fd, 0, SEEK_END);
    const tnsr_status status = file.write(&file, end, data, size, error);
    if (offset)
        *offset = end;
    return close(file.fd) == 0 || status != TNSR_OK ? status : fail_within(folder, name, error);
}

tnsr_status outfolder_link(struct outfolder *folder, const char *name, const char *from,
                           tnsr_error *error)
{
    char path[PATH_MAX];
    struct stat found;
    TRY(place_of(folder, name, path, error));
    if (link(from, path) == 0)
        return TNSR_OK;
    struct bytes old = bytes_of_file(open(from, O_RDONLY | O_CLOEXEC), from);
    if (old.fd < 0)
        return fail_errno(error, from);
    struct bytes new =
        bytes_of_file(open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666), folder->path);
    const tnsr_status status = new.fd < 0 || fstat(old.fd, &found) != 0
                                   ? fail_within(folder, name, error)
                                   : bytes_copy(&new, 0, &old, 0, found.st_size, error);
    close(old.fd);
    return close(new.fd) == 0 || status != TNSR_OK ? status : fail_within(folder, name, error);
}

tnsr_status outfolder_path(struct outfolder *folder, const char *name, const char **path,
                           tnsr_error *error)
{
    char *own = arena_alloc(folder->arena, PATH_MAX, 1);
    *path = own;
    TRY_ALLOC(*path, error);
    return place_of(folder, name, own, error);
}

bool outfolder_has(const struct outfolder *folder, const char *name)
{
    char path[PATH_MAX];
    return folder->hidden && join_path(path, folder->hidden, name) && access(path, F_OK) == 0;
}

/* Leaves the old one where the new one was. Where the file system cannot do that in one step, as
 * NFS cannot, neither is in place for a moment. */
static int exchange(const char *staged, const char *target, const char *hidden)
{
    char aside[PATH_MAX];
    if (syscall(SYS_renameat2, AT_FDCWD, staged, AT_FDCWD, target, RENAME_EXCHANGE) == 0)
        return 0;
    if ((errno != EINVAL && errno != ENOSYS) ||
        snprintf(aside, sizeof aside, "%s.old", hidden) >= PATH_MAX || rename(target, aside) != 0)
        return -1;
    if (rename(staged, target) == 0)
        return rename(aside, staged);
    const int failure = errno;
    rename(aside, target);
    errno = failure;
    return -1;
}

static tnsr_status move(struct outfolder *folder, const char *name, bool replaces, bool sync,
                        tnsr_error *error)
{
    char staged[PATH_MAX], target[PATH_MAX];
    TRY(make_hidden(folder, error));
    TRY_ALLOC(name, error);
    if (folder->exists && !*name)
        chmod(folder->hidden, folder->mode);
    if (!join_path(staged, folder->hidden, name) || !join_path(target, folder->target, name) ||
        (sync && !walk_tree(AT_FDCWD, staged, sync_item)))
        return fail_within(folder, name, error);
    /* The next writer would lock the new folder, and use the hidden name while this one clears it.
     */
    const bool moves_lock = folder->is_locked && !*name;
    if (moves_lock)
        folder->lock_fd = open(staged, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (moves_lock && folder->lock_fd >= 0)
        flock(folder->lock_fd, LOCK_EX | LOCK_NB);
    const sigset_t signals = outfile_block_signals();
    const bool is_taken = replaces && lstat(target, &(struct stat){0}) == 0;
    const int failure =
        (is_taken ? exchange(staged, target, folder->hidden) : rename(staged, target)) == 0 ? 0
                                                                                            : errno;
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
    errno = failure;
    if (errno)
        return fail_within(folder, name, error);
    return sync ? outfile_sync_folder(dirname(target), error) : TNSR_OK;
}

tnsr_status outfolder_move(struct outfolder *folder, const char *name, bool sync, tnsr_error *error)
{
    return move(folder, name, true, sync, error);
}

tnsr_status outfolder_publish(struct outfolder *folder, tnsr_error *error)
{
    TRY(settle_files(folder, 0, error));
    return move(folder, "", false, folder->sync, error);
}

static tnsr_status link_tree(struct outfolder *folder, const char *within, tnsr_error *error);

static tnsr_status link_item(struct outfolder *folder, const char *name, tnsr_error *error)
{
    char old[PATH_MAX], new[PATH_MAX];
    struct stat status;
    TRY_ALLOC(name, error);
    if (!join_path(old, folder->target, name) || !join_path(new, folder->hidden, name) ||
        lstat(old, &status) != 0)
        return fail_within(folder, name, error);
    if (!S_ISDIR(status.st_mode))
        return lstat(new, &status) == 0 ? TNSR_OK : outfolder_link(folder, name, old, error);
    if (mkdir(new, 0700) != 0 && errno != EEXIST)
        return fail_within(folder, name, error);
    TRY(link_tree(folder, name, error));
    return chmod(new, status.st_mode & 07777) == 0 ? TNSR_OK : fail_within(folder, name, error);
}

static tnsr_status link_tree(struct outfolder *folder, const char *within, tnsr_error *error)
{
    char path[PATH_MAX];
    DIR *listing = join_path(path, folder->target, within) ? opendir(path) : NULL;
    tnsr_status status = TNSR_OK;
    if (!listing)
        return fail_within(folder, within, error);
    for (const struct dirent *item; status == TNSR_OK && (item = readdir(listing));)
        if (strcmp(item->d_name, ".") != 0 && strcmp(item->d_name, "..") != 0)
            status = link_item(
                folder,
                arena_printf(folder->arena, "%s%s%s", within, *within ? "/" : "", item->d_name),
                error);
    closedir(listing);
    return status;
}

tnsr_status outfolder_replace(struct outfolder *folder, bool keeps_rest, bool sync,
                              tnsr_error *error)
{
    TRY(settle_files(folder, 0, error));
    TRY(make_hidden(folder, error));
    if (sync && !walk_tree(AT_FDCWD, folder->hidden, sync_item))
        return fail_within(folder, "", error);
    if (keeps_rest)
        TRY(link_tree(folder, "", error));
    if (keeps_rest && sync)
        TRY(outfile_sync_folder(folder->hidden, error));
    TRY(move(folder, "", true, false, error));
    return sync ? outfile_sync_folder(folder->parent, error) : TNSR_OK;
}
