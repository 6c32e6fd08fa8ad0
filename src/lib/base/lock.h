/* Waiting for a lock: never in silence, and never for ever. */
#ifndef TNSR_BASE_LOCK_H
#define TNSR_BASE_LOCK_H

#include "base/error.h"

struct lock_timeout {
    const struct notifier *notifier;
    double seconds; /* negative where each kind of lock is given its usual time */
};

/* Set the first four fields. */
struct wait {
    const struct lock_timeout *timeout;
    const char *path, *holder;
    double usual_seconds;
    double waited;
    bool has_said;
};

/* Pauses before the next try, or fails once the time is up. */
tnsr_status wait_more(struct wait *wait, tnsr_error *error);

/* The ways in which writers of one file can be kept apart. */
enum lock_method {
    LOCK_ON_FILE, /* by an open-file lock which, unlike flock, leaves HDF5's readers alone */
    LOCK_BESIDE,  /* by one on a second file, where the two kinds meet, as they do on NFS */
    LOCK_BY_NAME, /* by that file's existence, where there are no locks */
};

/* Tries the locks out on a file that nothing else has open. */
enum lock_method lock_choose_method(int fd);
/* Takes an open-file lock on all of a file. False, with errno set, where it cannot be had now. */
bool lock_try(int fd);
/* Whether someone has such a lock. */
bool lock_is_held(int fd);

#endif
