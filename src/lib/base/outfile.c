#include "base/outfile.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <linux/magic.h>

#include "base/sizes.h"

enum { MAX_LINKS = 40, MAX_NAME_TRIES = 1000 };

static _Atomic(const char *) pending_temporary;

void outfile_abandon(void)
{
    const char *path = pending_temporary;
    if (path)
        unlink(path);
}

static void forget_temporary(struct outfile *file)
{
    const char *expected = file->temporary;
    atomic_compare_exchange_strong(&pending_temporary, &expected, NULL);
    file->temporary[0] = '\0';
}

static void outfile_free(void *object)
{
    struct outfile *file = object;
    if (file->temporary[0]) {
        unlink(file->temporary);
        forget_temporary(file);
    }
    if (file->old_fd >= 0)
        close(file->old_fd);
}

/* Follows links by hand, as the last may dangle. Stops in /proc, whose links (/dev/stdout is one)
 * stand for open descriptors and not for names to replace. */
static tnsr_status find_target(struct outfile *file, struct arena *arena, bool *is_descriptor,
                               tnsr_error *error)
{
    file->target = file->path;
    for (int links = 0; links < MAX_LINKS; links++) {
        char link[PATH_MAX], *copy = arena_printf(arena, "%s", file->target);
        TRY_ALLOC(copy, error);
        file->folder = dirname(copy);
        const ssize_t length = readlink(file->target, link, sizeof link - 1);
        struct statfs system;
        *is_descriptor =
            length >= 0 && statfs(file->folder, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
        if (length < 0 || *is_descriptor)
            return TNSR_OK;
        link[length] = '\0';
        file->target = link[0] == '/' ? arena_text(arena, link, length)
                                      : arena_printf(arena, "%s/%s", file->folder, link);
        TRY_ALLOC(file->target, error);
    }
    errno = ELOOP;
    return fail_errno(error, file->path);
}

/* An open-file lock keeps writers apart and, unlike flock, leaves HDF5's readers alone. */
static tnsr_status lock_old_file(struct outfile *file, const struct notifier *notifier,
                                 tnsr_error *error)
{
    for (;;) {
        file->old_fd = open(file->target, O_RDWR | O_CLOEXEC);
        file->exists = file->old_fd >= 0;
        if (!file->exists)
            return errno == ENOENT ? TNSR_OK : fail_errno(error, file->path);
        struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
        while (fcntl(file->old_fd, F_OFD_SETLKW, &lock) != 0) {
            if (errno == EINTR)
                continue;
            notify(notifier, "warning: %s: cannot be locked (%m), so no other writer may run now",
                   file->path);
            break;
        }
        /* The writer before us may have renamed a new file into place. */
        struct stat current;
        if (fstat(file->old_fd, &file->old) != 0)
            return fail_errno(error, file->path);
        if (stat(file->target, &current) == 0 && current.st_ino == file->old.st_ino &&
            current.st_dev == file->old.st_dev)
            return TNSR_OK;
        close(file->old_fd);
    }
}

static int link_descriptor(int fd, const char *path)
{
    char source[40];
    snprintf(source, sizeof source, "/proc/self/fd/%d", fd);
    return linkat(AT_FDCWD, source, AT_FDCWD, path, AT_SYMLINK_FOLLOW);
}

/* Names the nameless file `fd`, or makes a new one if that is -1. Returns its descriptor. */
static int take_temporary_name(struct outfile *file, int fd)
{
    for (int attempt = 0; attempt < MAX_NAME_TRIES; attempt++) {
        char name[PATH_MAX];
        snprintf(name, sizeof name, "%s/.tnsr-%d-%d", file->folder, getpid(), attempt);
        const int result = fd >= 0 ? link_descriptor(fd, name)
                                   : open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (result >= 0) {
            memcpy(file->temporary, name, sizeof name);
            pending_temporary = file->temporary;
            return fd >= 0 ? fd : result;
        }
        if (errno != EEXIST)
            break;
    }
    return -1;
}

static sigset_t block_signals(void)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &previous);
    return previous;
}

static tnsr_status create_temporary(struct outfile *file, struct arena *arena, tnsr_error *error)
{
    /* A nameless file cannot outlive the process, but naming it later needs /proc. */
    int fd = access("/proc/self/fd", X_OK) == 0
                 ? open(file->folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666)
                 : -1;
    if (fd < 0) {
        const sigset_t signals = block_signals();
        fd = take_temporary_name(file, -1);
        pthread_sigmask(SIG_SETMASK, &signals, NULL);
    }
    if (fd < 0)
        return fail_errno(error, file->path);
    file->bytes = bytes_of_file(fd, file->path);
    TRY(fd_close_with(arena, fd, error));
    if (file->exists) {
        /* Only root may give a file away, but anyone may keep a group that they are in. */
        if (fchown(fd, file->old.st_uid, file->old.st_gid) != 0)
            (void)!fchown(fd, (uid_t)-1, file->old.st_gid);
        fchmod(fd, file->old.st_mode & 07777);
    }
    return TNSR_OK;
}

tnsr_status outfile_open(struct outfile **out, struct arena *arena, const char *path, bool lock,
                         const struct notifier *notifier, tnsr_error *error)
{
    struct outfile *file = *out = ARENA_NEW(arena, struct outfile, 1);
    TRY_ALLOC(file, error);
    *file = (struct outfile){.path = path, .old_fd = -1};
    bool is_descriptor;
    TRY(find_target(file, arena, &is_descriptor, error));
    const bool exists = stat(file->target, &file->old) == 0;
    if (is_descriptor || (exists && !S_ISREG(file->old.st_mode))) {
        const int fd = open(file->target, O_WRONLY | O_CLOEXEC | (is_descriptor ? O_APPEND : 0));
        if (fd < 0)
            return fail_errno(error, path);
        file->bytes = bytes_of_pipe(fd, path);
        return fd_close_with(arena, fd, error);
    }
    file->exists = exists;
    if (exists && access(file->target, W_OK) != 0)
        return fail_errno(error, path);
    TRY_ALLOC(file->temporary = arena_alloc(arena, PATH_MAX, 1), error);
    TRY(arena_defer(arena, outfile_free, file, error));
    if (lock)
        TRY(lock_old_file(file, notifier, error));
    return create_temporary(file, arena, error);
}

tnsr_status outfile_reserve(struct outfile *file, int64_t size, tnsr_error *error)
{
    if (file->bytes.access == BYTES_FORWARD || size == 0 ||
        fallocate(file->bytes.fd, 0, 0, size) == 0)
        return TNSR_OK;
    const bool no_room = errno == ENOSPC || errno == EFBIG || errno == EDQUOT;
    return no_room ? fail_errno(error, file->path) : TNSR_OK;
}

/* Returns 0, or -1 with errno set: EEXIST where `replace` is false and the name is taken. */
static int move_into_place(struct outfile *file, bool replace)
{
    if (!file->exists) {
        const int linked = file->temporary[0] ? link(file->temporary, file->target)
                                              : link_descriptor(file->bytes.fd, file->target);
        if (linked == 0 || (errno == EEXIST && !replace))
            return linked;
    }
    if (!file->temporary[0] && take_temporary_name(file, file->bytes.fd) < 0)
        return -1;
    if (rename(file->temporary, file->target) != 0)
        return -1;
    forget_temporary(file);
    return 0;
}

static tnsr_status sync_folder(const struct outfile *file, tnsr_error *error)
{
    const int fd = open(file->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return TNSR_OK;
    const tnsr_status status =
        fsync(fd) == 0 || errno == EINVAL ? TNSR_OK : fail_errno(error, file->folder);
    close(fd);
    return status;
}

tnsr_status outfile_publish(struct outfile *file, bool sync, bool *collided, tnsr_error *error)
{
    if (file->bytes.access == BYTES_FORWARD)
        return TNSR_OK;
    /* Network file systems report failed writes at a close. */
    const int duplicate = dup(file->bytes.fd);
    if ((duplicate >= 0 && close(duplicate) != 0) || (sync && fsync(file->bytes.fd) != 0))
        return fail_errno(error, file->path);
    const sigset_t signals = block_signals();
    const int failure = move_into_place(file, collided == NULL) == 0 ? 0 : errno;
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
    if (failure == EEXIST && collided) {
        *collided = true;
        return TNSR_OK;
    }
    errno = failure;
    if (failure)
        return fail_errno(error, file->path);
    return sync ? sync_folder(file, error) : TNSR_OK;
}
