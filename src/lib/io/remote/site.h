/* A URL that the user gave: where the requests for it and its neighbours go, and as whom. */
#ifndef TNSR_IO_REMOTE_SITE_H
#define TNSR_IO_REMOTE_SITE_H

#include "io/remote/url.h"

struct site {
    struct site *next;
    struct remote *remote;
    const char *name;                  /* without a password, a query or a last slash */
    size_t root_length, folder_length; /* of its parts before the path, and before the last slash */
    const char *secrets;               /* all that was left out of the name */
    const char *server;                /* SCHEME://HOST[:PORT], or NULL for one of Amazon's */
    const char *bucket;                /* NULL unless it is in S3 */
    const char *query, *user, *password, *token; /* each may be NULL */
    bool is_folder;
    /* The client's thread alone uses these. */
    char region[32];
    bool has_answered;
};

/* Makes it known to all threads, until site_forget. */
tnsr_status site_add(struct site **out, struct remote *remote, const struct url_parts *parts,
                     struct arena *arena, tnsr_error *error);
void site_forget(const struct remote *remote);
/* The one whose name is nearest to the path, or NULL. */
struct site *site_of(const char *path);
/* Whether the path stays within the site's folder. */
bool site_holds(const struct site *site, const char *path);
/* The URL of a path or, given a query, of the bucket's listing. NULL when out of memory. */
const char *site_address(const struct site *site, const char *path, const char *listing,
                         struct arena *arena);
/* SCHEME://HOST:PORT, or NULL for what is no URL. */
const char *url_origin(const char *url, struct arena *arena);

#endif
