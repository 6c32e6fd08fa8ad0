/* Remote files, and the spans of them that are requested, on their way or in memory. All of this
 * is used with the remote's lock held. */
#ifndef TNSR_IO_REMOTE_CACHE_H
#define TNSR_IO_REMOTE_CACHE_H

#include <pthread.h>
#include <sys/queue.h>

#include "base/spool.h"
#include "io/remote/client.h"

enum { FIRST_BYTES = 16 * 1024, LEAST_BYTES = 32 * 1024, GAP_BYTES = 64 * 1024, STREAMS = 32 };

struct object {
    const char *path; /* first, as objects are found by it */
    struct site *site;
    struct object *next_kept;
    bool is_piece; /* it is one of a store's many, and forgotten with its last span */
    bool is_asked, is_known, has_version;
    enum outcome outcome;
    tnsr_error *failure;
    int64_t size; /* -1 until an answer or a listing tells it */
    uint64_t version;
    char *shortcut;
    void *spans; /* a tree, by offset */
    struct span *head;
    int holders, unread_spans;
    struct arena arena;
    struct spool *copy; /* of all of it, where the server has no ranges */
    int64_t copied;
};

struct span {
    int64_t offset, size;
    struct object *object;
    TAILQ_ENTRY(span) link;
    enum { SPAN_WAITING, SPAN_RUNNING, SPAN_DONE, SPAN_FAILED } state;
    bool is_in_tree;
    bool looks_ahead; /* whoever first reads it may be going through the file in order */
    int readers;
    int64_t unread; /* of the bytes that it was requested */
    int64_t cost, arrival;
    char *data;
};

TAILQ_HEAD(spans, span);

/* Reads that have followed each other in one object. */
struct stream {
    const struct object *object;
    int64_t end, length, last_use;
};

struct remote {
    struct arena *arena;
    struct names headers, names;
    const char *origin; /* that the headers are for */
    struct client *client;
    pthread_mutex_t lock;
    pthread_cond_t moved;
    void *objects; /* a tree, by path */
    struct object *kept;
    struct spans waiting, unread, stale; /* each with its oldest first */
    int running;
    int64_t budget, held, largest_span;
    int64_t clock; /* it counts the bytes read, to tell how long a span has gone unread */
    struct stream streams[STREAMS];
    bool has_pieces;
    tnsr_error failure;
};

/* objects.c. The caller holds what it gets, until object_release. NULL when out of memory. */
struct object *object_find(struct site *site, const char *path, bool is_piece);
void object_release(struct object *object);
void objects_free(struct remote *remote);
/* Starts the first request, for that many of the first bytes or, if it is negative, of the last. */
void object_ask(struct object *object, int64_t count);
/* Waits for its outcome and, if it is present, its size. */
void object_await(struct object *object);
/* Gives the object's failure, which is the remote's too if `is_fatal`. */
tnsr_status object_fail(struct object *object, bool is_fatal, tnsr_error *error);
struct transfer transfer_of_span(struct span *span);

/* cache.c */
struct span *span_create(struct object *object, int64_t offset, int64_t size, int64_t unread);
/* Gives a first span the extent that its answer has shown. */
bool span_place(struct span *span, int64_t offset, int64_t size);
void span_charge(struct span *span, int64_t bytes);
void span_start(struct span *span);
void span_end(struct span *span, bool has_failed);
void span_consume(struct span *span, int64_t count);
/* Starts what there is room for. Unless it `flushes`, the last span stays open to grow. */
void cache_start_waiting(struct remote *remote, bool flushes);
void cache_prefetch(struct object *object, int64_t offset, int64_t count);
/* It lets go of the lock while it waits and copies. */
tnsr_status cache_read(struct object *object, int64_t offset, char *to, int64_t count,
                       tnsr_error *error);
void cache_free(struct remote *remote);

#endif
