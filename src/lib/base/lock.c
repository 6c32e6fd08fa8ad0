/* Takes file locks, finds out which kind a file system has, and waits for them. */
#include "base/lock.h"

#include <fcntl.h>
#include <math.h>
#include <sys/file.h>
#include <time.h>

static const double QUIET_SECONDS = 2, SHORTEST_PAUSE = 0.001, LONGEST_PAUSE = 0.05;

tnsr_status wait_more(struct wait *wait, tnsr_error *error)
{
    const double limit = wait->timeout->seconds >= 0 ? wait->timeout->seconds : wait->usual_seconds;
    if (wait->waited >= limit)
        return with_hint(fail_data(error, "%s: still locked by %s after waiting %g s", wait->path,
                                   wait->holder, limit),
                         error, "let it finish, or wait longer with --lock-timeout SECONDS");
    if (wait->waited >= QUIET_SECONDS && !wait->has_said) {
        notify(wait->timeout->notifier, "%s: locked by %s; waiting up to %g s", wait->path,
               wait->holder, limit);
        wait->has_said = true;
    }
    const double pause = fmin(SHORTEST_PAUSE + wait->waited / 8, LONGEST_PAUSE);
    nanosleep(&(struct timespec){.tv_nsec = (long)(pause * 1e9)}, NULL);
    wait->waited += pause;
    return TNSR_OK;
}

bool lock_try(int fd)
{
    return fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0;
}

bool lock_is_held(int fd)
{
    struct flock found = {.l_type = F_RDLCK};
    return fcntl(fd, F_OFD_GETLK, &found) == 0 && found.l_type != F_UNLCK;
}

enum lock_method lock_choose_method(int fd)
{
    if (!lock_try(fd))
        return LOCK_BY_NAME;
    fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    struct flock found = {.l_type = F_WRLCK};
    const bool kinds_meet = flock(fd, LOCK_EX | LOCK_NB) == 0 && fcntl(fd, F_GETLK, &found) == 0 &&
                            found.l_type != F_UNLCK;
    flock(fd, LOCK_UN);
    return kinds_meet ? LOCK_BESIDE : LOCK_ON_FILE;
}
