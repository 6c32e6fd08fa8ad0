/* An output that appears whole or not at all. Devices and pipes are written to directly. */
#ifndef TNSR_BASE_OUTFILE_H
#define TNSR_BASE_OUTFILE_H

#include <signal.h>
#include <sys/stat.h>

#include "base/bytes.h"
#include "base/lock.h"

struct outfile {
    struct bytes bytes; /* BYTES_FORWARD for a device or a pipe */
    const char *path;   /* as the user wrote it */
    const char *target; /* with symbolic links followed */
    const char *folder;
    char *temporary;       /* NULL while the new file has no name */
    const char *spare;     /* optional: the name for that, which a lock keeps for this writer */
    int old_fd;            /* the locked file that is being replaced, or -1 */
    const char *lock_path; /* of the second file that stands for its lock, while that is held */
    bool exists, is_dry_run, is_folder;
    struct stat old;
};

/* With `lock`, writers of the same file wait for each other. */
tnsr_status outfile_open(struct outfile **out, struct arena *arena, const char *path,
                         const struct lock_timeout *lock, tnsr_error *error);
/* Sets the paths, `exists` and `old`, for an output that is a folder. */
tnsr_status outfile_find_folder(struct outfile *file, struct arena *arena, const char *path,
                                tnsr_error *error);
/* Only keeps other writers from a folder, which need not exist yet, and looks at what is there. */
tnsr_status outfile_claim_folder(struct outfile **out, struct arena *arena, const char *path,
                                 const struct lock_timeout *lock, tnsr_error *error);
/* One that takes writes as the path's would, and keeps none. */
tnsr_status outfile_open_dry(struct outfile **out, struct arena *arena, const char *path,
                             bool is_forward, tnsr_error *error);
/* Claims disk space, so that a full disk is found before the work and not after it. */
tnsr_status outfile_reserve(struct outfile *file, int64_t size, tnsr_error *error);
/* Gives the file its name. If `collided` is given and another process has made that name since
 * outfile_open, it is set and nothing is published. */
tnsr_status outfile_publish(struct outfile *file, bool sync, bool *collided, tnsr_error *error);
/* These two return -1, with errno set, where they fail. */
int outfile_open_nameless(const char *folder);
int outfile_link(int nameless_fd, const char *path);
/* Does nothing for a path that is no folder's. */
tnsr_status outfile_sync_folder(const char *folder, tnsr_error *error);
/* Returns the mask to go back to. */
sigset_t outfile_block_signals(void);
/* For a signal handler: removes the temporary file and the lock, where they need names. */
void outfile_abandon(void);

#endif
