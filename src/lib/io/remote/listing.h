/* The names in a folder of a bucket, which S3 gives a page at a time. */
#ifndef TNSR_IO_REMOTE_LISTING_H
#define TNSR_IO_REMOTE_LISTING_H

#include "io/remote/site.h"

struct page {
    struct listed_name {
        const char *name;
        int64_t size; /* -1 for a folder */
    } *items;
    int count;
    const char *token; /* for the next page; NULL on the last */
};

/* Takes the names that lie directly below the prefix. */
tnsr_status page_parse(struct page *page, const char *text, int size, const char *prefix,
                       const char *label, struct arena *arena, tnsr_error *error);
/* What it learns of each name spares a request when that is looked at. */
tnsr_status bucket_list(struct site *site, const char *path, struct arena *arena,
                        struct names *names, tnsr_error *error);

#endif
