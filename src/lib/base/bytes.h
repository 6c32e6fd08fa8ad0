/* A run of bytes to read or write: memory, a file, a pipe, or a member of an archive. */
#ifndef TNSR_BASE_BYTES_H
#define TNSR_BASE_BYTES_H

#include "base/arena.h"

enum bytes_access {
    BYTES_MEMORY,
    BYTES_FILE,
    BYTES_FORWARD, /* offsets may only rise, and one caller works at a time */
};

/* What a read costs. */
struct read_cost {
    double latency; /* in nanoseconds, before its first byte */
    int64_t gap;    /* this many bytes cost less to read than to skip */
    double byte;    /* the nanoseconds that each takes beyond a local one */
    int64_t ahead;  /* how many are worth prefetching; 0 where they are at hand */
};

#define COST_OF_MEMORY ((struct read_cost){.latency = 10, .gap = 4096})
#define COST_OF_FILE ((struct read_cost){.latency = 1200, .gap = 4096})

struct ticket;

struct bytes {
    tnsr_status (*read)(struct bytes *, int64_t offset, void *to, int64_t count, tnsr_error *);
    tnsr_status (*write)(struct bytes *, int64_t offset, const void *from, int64_t count,
                         tnsr_error *);
    /* Optional, for a forward run that codes what it is given: it does that first, and then waits
     * until its ticket is called. */
    tnsr_status (*write_in_order)(struct bytes *, int64_t offset, const void *from, int64_t count,
                                  const struct ticket *, tnsr_error *);
    /* Optional: they will be read soon. It does not wait for them. */
    void (*prefetch)(struct bytes *, int64_t offset, int64_t count);
    enum bytes_access access;
    struct read_cost cost;
    const char *label;
    char *memory;
    int fd;
    void *source;     /* where it has neither */
    int64_t position; /* of a forward run */
};

static inline void bytes_prefetch(struct bytes *bytes, int64_t offset, int64_t count)
{
    if (bytes->prefetch)
        bytes->prefetch(bytes, offset, count);
}

struct bytes bytes_of_memory(void *memory);
struct bytes bytes_of_file(int fd, const char *label);
/* For writing only. */
struct bytes bytes_of_pipe(int fd, const char *label);

tnsr_status bytes_copy(struct bytes *to, int64_t to_offset, struct bytes *from, int64_t from_offset,
                       int64_t count, tnsr_error *error);

/* Reads until `count` bytes or the end of the stream. Returns how many, or -1 with errno set. */
int64_t fd_read_fully(int fd, void *to, int64_t count);
tnsr_status fd_close_with(struct arena *arena, int fd, tnsr_error *error);

#endif
