/* Where bytes are kept, whatever their format. Nothing above this asks the file system about a
 * path that a user gave. */
#ifndef TNSR_IO_LOCATION_H
#define TNSR_IO_LOCATION_H

#include "base/names.h"
#include "base/outfile.h"
#include "base/table.h"

/* Equal for two paths to one thing. */
struct identity {
    uint64_t volume, object;
};

struct location_status {
    enum { LOCATION_FILE, LOCATION_FOLDER, LOCATION_PIPE, LOCATION_DEVICE } kind;
    struct identity identity;
    int64_t size;
    uint64_t version; /* it changes when the bytes do */
    bool is_refused;  /* its server will not say whether it is there */
};

/* A kind of place. The table in location.c gives a path to the first that claims it. */
struct location {
    bool (*claims)(const char *path);
    /* False, with errno set, where nothing is there. */
    bool (*look)(const char *path, struct location_status *);
    /* The bytes stay open until the arena ends, and are BYTES_FORWARD if they can be read only
     * once. */
    tnsr_status (*open)(const char *path, struct arena *, struct bytes *, struct location_status *,
                        tnsr_error *);
    /* Where opening takes long, this starts it, with that many of the first bytes or, if the count
     * is negative, of the last. It is 0 unless the file is one of a store's many chunks. */
    void (*prefetch)(const char *path, int64_t count);
    /* With `lock`, writers of one path wait for each other. NULL for URLs, as no output is one. */
    tnsr_status (*create)(struct outfile **, struct arena *, const char *path,
                          const struct lock_timeout *lock, tnsr_error *);
    /* As outfile_publish; NULL where bytes appear as they are written. */
    tnsr_status (*publish)(struct outfile *, bool sync, bool *collided, tnsr_error *);
    /* The names in a folder, in no order. NULL where there are no folders. */
    tnsr_status (*list)(const char *path, struct arena *, struct names *, tnsr_error *);
    bool is_standard; /* its path stands for standard input or output, and names nothing */
};

const struct location *location_of(const char *path);

static inline bool location_look(const char *path, struct location_status *status)
{
    return location_of(path)->look(path, status);
}

static inline bool location_is_remote(const char *path)
{
    return location_of(path)->prefetch != NULL;
}

static inline void location_prefetch(const char *path, int64_t count)
{
    if (path && location_is_remote(path))
        location_of(path)->prefetch(path, count);
}

/* After a look has failed: whether nothing is there, not even a link that leads nowhere. */
bool location_is_absent(const char *path);
/* The local paths that fit a pattern with * and ?, in no order. */
tnsr_status location_match(const char *pattern, struct arena *arena, struct names *paths,
                           tnsr_error *error);
/* FOLDER/NAME, with one slash between. NULL when out of memory. */
const char *location_child(struct arena *arena, const char *folder, const char *name);
/* `open`, for a local file that is open already. */
tnsr_status location_adopt(int fd, const char *label, struct bytes *bytes,
                           struct location_status *status, tnsr_error *error);
/* Whether publishing the output would replace that. */
bool location_is_replaced(const struct location_status *status, const struct outfile *file);

static inline bool identity_equal(struct identity a, struct identity b)
{
    return a.volume == b.volume && a.object == b.object;
}

/* The same on every machine that shares the file. */
static inline uint64_t location_digest(const struct location_status *status)
{
    return hash_bytes(status->version, &status->size, sizeof status->size);
}

static inline bool location_status_equal(const struct location_status *a,
                                         const struct location_status *b)
{
    return identity_equal(a->identity, b->identity) && a->size == b->size &&
           a->version == b->version;
}

/* For a path that a file gives, which should be one within its own folder. */
bool path_leaves_folder(const char *path);

#endif
