/* Writes a file under no name, or a hidden one, and renames it into place when it is whole. */
#include "base/outfile.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/sizes.h"

enum { MAX_LINKS = 40, MAX_NAME_TRIES = 1000, USUAL_WAIT_SECONDS = 600 };

static _Atomic(const char *) pending_temporary, pending_lock;

void outfile_abandon(void)
{
    const char *paths[] = {pending_temporary, atomic_exchange(&pending_lock, NULL)};
    for (int i = 0; i < COUNT_OF(paths); i++)
        if (paths[i])
            unlink(paths[i]);
}

sigset_t outfile_block_signals(void)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &previous);
    return previous;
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

static bool has_name(int fd, const char *path, struct stat *status)
{
    struct stat named;
    return fstat(fd, status) == 0 && stat(path, &named) == 0 && named.st_ino == status->st_ino &&
           named.st_dev == status->st_dev;
}

static void remove_lock_file(void *object)
{
    const struct outfile *file = object;
    const sigset_t signals = outfile_block_signals();
    atomic_compare_exchange_strong(&pending_lock, &(const char *){file->lock_path}, NULL);
    unlink(file->lock_path);
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
}

static tnsr_status try_lock_file(struct outfile *file, struct arena *arena, const char *path,
                                 bool by_name, tnsr_error *error)
{
    const int fd =
        open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | (by_name ? O_EXCL : 0), 0600);
    if (fd < 0)
        return errno == EEXIST ? TNSR_OK : fail_errno(error, path);
    /* Its last holder may have removed it since it was opened. */
    if (!by_name && !(lock_try(fd) && has_name(fd, path, &(struct stat){0}))) {
        close(fd);
        return TNSR_OK;
    }
    fchmod(fd, file->exists ? file->old.st_mode & 0666 : 0644);
    pending_lock = file->lock_path = path;
    TRY(fd_close_with(arena, fd, error));
    return arena_defer(arena, remove_lock_file, file, error);
}

/* Leaves old_fd at -1 where there is no file, or another writer has it. */
static tnsr_status try_old_file(struct outfile *file, enum lock_method method, tnsr_error *error)
{
    const int fd =
        open(file->target, (file->is_folder ? O_RDONLY | O_DIRECTORY : O_RDWR) | O_CLOEXEC);
    file->exists = fd >= 0;
    if (!file->exists)
        return errno == ENOENT ? TNSR_OK : fail_errno(error, file->path);
    /* The writer before us may have renamed a new file into place. */
    if ((method != LOCK_ON_FILE ||
         (file->is_folder ? flock(fd, LOCK_EX | LOCK_NB) == 0 : lock_try(fd))) &&
        has_name(fd, file->target, &file->old))
        file->old_fd = fd;
    else
        close(fd);
    return TNSR_OK;
}

static tnsr_status lock_old_file(struct outfile *file, struct arena *arena,
                                 const struct lock_timeout *timeout, tnsr_error *error)
{
    const enum lock_method method = lock_choose_method(file->bytes.fd);
    const char *slash = strrchr(file->target, '/'),
               *lock_path = arena_printf(arena, "%s/.%.200s.tnsr-lock", file->folder,
                                         slash ? slash + 1 : file->target);
    struct wait wait = {timeout, file->path, "another writer", USUAL_WAIT_SECONDS};
    TRY_ALLOC(lock_path, error);
    for (struct stat seen = file->old, now;;) {
        const sigset_t signals = outfile_block_signals();
        /* A folder that is yet to be made cannot be locked itself. */
        const bool locks_itself = method == LOCK_ON_FILE && (file->exists || !file->is_folder);
        const tnsr_status status =
            locks_itself || file->lock_path
                ? TNSR_OK
                : try_lock_file(file, arena, lock_path, method == LOCK_BY_NAME, error);
        pthread_sigmask(SIG_SETMASK, &signals, NULL);
        TRY(status);
        if (method == LOCK_ON_FILE || file->lock_path)
            TRY(try_old_file(file, method, error));
        /* Its maker was killed, or has finished. */
        if (file->old_fd >= 0 && file->is_folder && !file->lock_path)
            unlink(lock_path);
        if (file->old_fd >= 0 || (!file->exists && (file->lock_path || !file->is_folder)))
            return TNSR_OK;
        /* A queue that moves may be of any length. */
        if (stat(file->target, &now) == 0 &&
            (now.st_ino != seen.st_ino || now.st_size != seen.st_size ||
             (file->is_folder && now.st_mtime != seen.st_mtime))) {
            seen = now;
            wait.waited = 0;
        }
        if (wait_more(&wait, error) == TNSR_OK)
            continue;
        if (method == LOCK_BY_NAME)
            error_hint(error, "if no tnsr is writing it, remove %s", lock_path);
        return TNSR_ERROR_DATA;
    }
}

int outfile_link(int fd, const char *path)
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
        if (file->spare && attempt == 0)
            snprintf(name, sizeof name, "%s", file->spare);
        const int result = fd >= 0 ? outfile_link(fd, name)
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

/* A nameless file cannot outlive the process, but naming it later needs /proc. */
int outfile_open_nameless(const char *folder)
{
    return access("/proc/self/fd", X_OK) == 0 ? open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666)
                                              : -1;
}

static tnsr_status create_temporary(struct outfile *file, struct arena *arena, tnsr_error *error)
{
    int fd = outfile_open_nameless(file->folder);
    if (fd < 0) {
        const sigset_t signals = outfile_block_signals();
        fd = take_temporary_name(file, -1);
        pthread_sigmask(SIG_SETMASK, &signals, NULL);
    }
    if (fd < 0)
        return fail_errno(error, file->path);
    file->bytes = bytes_of_file(fd, file->path);
    return fd_close_with(arena, fd, error);
}

static void take_owner_and_mode(const struct outfile *file)
{
    /* Only root may give a file away, but anyone may keep a group that they are in. */
    if (fchown(file->bytes.fd, file->old.st_uid, file->old.st_gid) != 0)
        (void)!fchown(file->bytes.fd, (uid_t)-1, file->old.st_gid);
    fchmod(file->bytes.fd, file->old.st_mode & 07777);
}

tnsr_status outfile_open(struct outfile **out, struct arena *arena, const char *path,
                         const struct lock_timeout *lock, tnsr_error *error)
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
    file->temporary = arena_alloc(arena, PATH_MAX, 1);
    TRY_ALLOC(file->temporary, error);
    TRY(arena_defer(arena, outfile_free, file, error));
    TRY(create_temporary(file, arena, error));
    if (lock && exists)
        TRY(lock_old_file(file, arena, lock, error));
    if (file->exists)
        take_owner_and_mode(file);
    return TNSR_OK;
}

tnsr_status outfile_find_folder(struct outfile *file, struct arena *arena, const char *path,
                                tnsr_error *error)
{
    char *target = arena_alloc(arena, max64(PATH_MAX, (int64_t)strlen(path) + 1), 1), *copy;
    TRY_ALLOC(target, error);
    *file = (struct outfile){.path = path, .target = target, .old_fd = -1, .is_folder = true};
    file->exists = realpath(path, target) && stat(target, &file->old) == 0;
    if (!file->exists && errno != ENOENT)
        return fail_errno(error, path);
    for (char *end = file->exists ? target : stpcpy(target, path);
         end > target + 1 && end[-1] == '/';)
        *--end = '\0';
    copy = arena_printf(arena, "%s", target);
    TRY_ALLOC(copy, error);
    file->folder = dirname(copy);
    return TNSR_OK;
}

tnsr_status outfile_claim_folder(struct outfile **out, struct arena *arena, const char *path,
                                 const struct lock_timeout *lock, tnsr_error *error)
{
    struct outfile *file = *out = ARENA_NEW(arena, struct outfile, 1);
    TRY_ALLOC(file, error);
    TRY(outfile_find_folder(file, arena, path, error));
    if (file->exists && access(file->target, W_OK) != 0)
        return fail_errno(error, path);
    file->temporary = arena_alloc(arena, PATH_MAX, 1);
    TRY_ALLOC(file->temporary, error);
    TRY(arena_defer(arena, outfile_free, file, error));
    TRY(create_temporary(file, arena, error));
    return lock_old_file(file, arena, lock, error);
}

tnsr_status outfile_open_dry(struct outfile **out, struct arena *arena, const char *path,
                             bool is_forward, tnsr_error *error)
{
    *out = ARENA_NEW(arena, struct outfile, 1);
    TRY_ALLOC(*out, error);
    const int fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(error, "/dev/null");
    **out = (struct outfile){.bytes = (is_forward ? bytes_of_pipe : bytes_of_file)(fd, path),
                             .path = path,
                             .old_fd = -1,
                             .is_dry_run = true};
    return fd_close_with(arena, fd, error);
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
                                              : outfile_link(file->bytes.fd, file->target);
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

tnsr_status outfile_sync_folder(const char *folder, tnsr_error *error)
{
    const int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return TNSR_OK;
    /* The output has landed. To fail for a full disk now would invite a retry that adds twice. */
    const tnsr_status status =
        fsync(fd) == 0 || errno == EINVAL || errno == ENOSPC || errno == EDQUOT
            ? TNSR_OK
            : fail_errno(error, folder);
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
    const sigset_t signals = outfile_block_signals();
    const int failure = move_into_place(file, collided == NULL) == 0 ? 0 : errno;
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
    if (failure == EEXIST && collided) {
        *collided = true;
        return TNSR_OK;
    }
    errno = failure;
    if (failure)
        return fail_errno(error, file->path);
    return sync ? outfile_sync_folder(file->folder, error) : TNSR_OK;
}
