/* Requests, which one thread runs side by side through libcurl. It follows redirects and tries
 * again, and what it hands on is just the bytes that were asked for. */
#ifndef TNSR_IO_REMOTE_CLIENT_H
#define TNSR_IO_REMOTE_CLIENT_H

#include "io/remote/site.h"

enum { CLIENT_CONNECTIONS = 64 };

struct answer {
    int64_t total;    /* the file's size, or -1 where the server does not say */
    uint64_t version; /* of its ETag or, without one, its date */
    bool is_whole;    /* the server ignores ranges */
};

enum outcome { OUTCOME_PRESENT, OUTCOME_FOLDER, OUTCOME_ABSENT, OUTCOME_REFUSED, OUTCOME_FAILED };

/* Its functions are called on the client's thread. */
struct transfer {
    void *owner;
    struct site *site;
    const char *path;
    const char *listing; /* the query, where it is the site's bucket that is asked */
    char **shortcut;     /* optional: keeps where redirects led, for the owner to free */
    /* What is still to come. A negative offset asks for that many of the last bytes, until the size
     * is known, and an end of INT64_MAX for all. */
    int64_t offset, end;
    /* Comes before the data of each try, and may widen what is asked for. */
    tnsr_status (*accept)(struct transfer *, const struct answer *, tnsr_error *);
    /* The bytes that begin at `offset`. */
    tnsr_status (*take)(struct transfer *, const char *data, int64_t size, tnsr_error *);
    void (*finish)(struct transfer *, enum outcome, const tnsr_error *);
};

struct client;

tnsr_status client_open(struct client **out, struct names headers, const struct notifier *notifier,
                        tnsr_error *error);
/* Transfers that are under way are dropped, and not finished. */
void client_close(struct client *client);
/* Any thread may call it. False when out of memory. */
bool client_start(struct client *client, const struct transfer *transfer);

#endif
