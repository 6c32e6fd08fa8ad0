/* Preloaded into tnsr to break the Nth system call that changes a file, or the Nth allocation.
 * FAULT_AT is N. FAULT is "full", "kill", "term", "interrupt" or "memory". With FAULT_NO_TMPFILE
 * the file system seems to lack nameless files, as NFS does. FAULT_LOCKS is "nfs", where flock is a
 * lock on all the bytes, or "none". The path in FAULT_PRESENT seems to exist. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_long calls;

static bool is_due(bool for_memory, const char *name)
{
    const char *fault = getenv("FAULT"), *at = getenv("FAULT_AT");
    if (!fault || !at || (strcmp(fault, "memory") == 0) != for_memory)
        return false;
    const long call = ++calls, due = strtol(at, NULL, 10);
    /* The test learns from standard output that the fault was reached, and where. */
    if (call == due && write(STDOUT_FILENO, name, strlen(name)) < 0)
        abort();
    static const int signals[128] = {['k'] = SIGKILL, ['t'] = SIGTERM, ['i'] = SIGINT};
    if (call == due && !for_memory && strcmp(fault, "full") != 0)
        kill(getpid(), signals[fault[0] & 127]);
    const bool fails = for_memory ? call == due : call >= due && strcmp(fault, "full") == 0;
    if (fails)
        errno = for_memory ? ENOMEM : ENOSPC;
    return fails;
}

#define BREAKABLE(type, name, parameters, arguments)                                               \
    type name parameters                                                                           \
    {                                                                                              \
        type(*real) parameters = dlsym(RTLD_NEXT, #name); /* NOLINT(bugprone-macro-parentheses) */ \
        return is_due(false, #name) ? -1 : real arguments;                                         \
    }

BREAKABLE(ssize_t, pwrite, (int fd, const void *from, size_t count, off_t at),
          (fd, from, count, at))
BREAKABLE(ssize_t, copy_file_range,
          (int in, off_t *from, int out, off_t *to, size_t count, unsigned flags),
          (in, from, out, to, count, flags))
BREAKABLE(int, fallocate, (int fd, int mode, off_t at, off_t count), (fd, mode, at, count))
BREAKABLE(int, ftruncate, (int fd, off_t size), (fd, size))
BREAKABLE(int, fsync, (int fd), (fd))
BREAKABLE(int, linkat, (int a, const char *from, int b, const char *to, int flags),
          (a, from, b, to, flags))
BREAKABLE(int, mkdir, (const char *path, mode_t mode), (path, mode))
BREAKABLE(int, rename, (const char *from, const char *to), (from, to))

int access_unless_present(const char *path, int mode) __asm__("access");
int access_unless_present(const char *path, int mode)
{
    const char *present = getenv("FAULT_PRESENT");
    return present && strcmp(path, present) == 0 ? 0 : faccessat(AT_FDCWD, path, mode, 0);
}

int open_unless_nameless(const char *path, int flags, mode_t mode) __asm__("open");
int open_unless_nameless(const char *path, int flags, mode_t mode)
{
    if ((flags & O_TMPFILE) != O_TMPFILE || !getenv("FAULT_NO_TMPFILE"))
        return openat(AT_FDCWD, path, flags, mode);
    errno = EOPNOTSUPP;
    return -1;
}

static bool locks_are(const char *kind)
{
    const char *locks = getenv("FAULT_LOCKS");
    return locks && strcmp(locks, kind) == 0;
}

int fcntl_unless_locking(int fd, int command, void *argument) __asm__("fcntl");
int fcntl_unless_locking(int fd, int command, void *argument)
{
    if (!locks_are("none") || (command != F_OFD_SETLK && command != F_OFD_SETLKW))
        return (int)syscall(SYS_fcntl, fd, command, argument);
    errno = ENOLCK;
    return -1;
}

int flock(int fd, int operation)
{
    if (!getenv("FAULT_LOCKS"))
        return (int)syscall(SYS_flock, fd, operation);
    struct flock range = {.l_type = F_RDLCK};
    if (!(operation & LOCK_SH))
        range.l_type = operation & LOCK_EX ? F_WRLCK : F_UNLCK;
    return fcntl_unless_locking(fd, operation & LOCK_NB ? F_OFD_SETLK : F_OFD_SETLKW, &range);
}

#define ALLOCATOR(name, real, parameters, arguments)        \
    void *real parameters;                                  \
    void *name parameters                                   \
    {                                                       \
        return is_due(true, #name) ? NULL : real arguments; \
    }

/* NOLINTBEGIN(bugprone-reserved-identifier): these are glibc's own entry points. */
ALLOCATOR(malloc, __libc_malloc, (size_t size), (size))
ALLOCATOR(calloc, __libc_calloc, (size_t count, size_t size), (count, size))
ALLOCATOR(realloc, __libc_realloc, (void *memory, size_t size), (memory, size))
ALLOCATOR(aligned_alloc, __libc_memalign, (size_t alignment, size_t size), (alignment, size))
/* NOLINTEND(bugprone-reserved-identifier) */
