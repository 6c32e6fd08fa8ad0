/* The text of URLs. */
#ifndef TNSR_IO_REMOTE_URL_H
#define TNSR_IO_REMOTE_URL_H

#include "io/remote/remote.h"

/* None is NULL. */
struct url_parts {
    const char *scheme;    /* in small letters, with its :// */
    const char *authority; /* with its user and password; or a bucket */
    const char *path;
    const char *query; /* with its question mark */
    const char *rest;  /* of the REF: [:NAME][@SPEC][[SLICE]] */
};

tnsr_status url_split(const char *ref, extension_test *has_extension, struct arena *arena,
                      struct url_parts *parts, tnsr_error *error);

enum url_text {
    URL_AS_TYPED, /* it is encoded already, but for spaces and what is not ASCII */
    URL_PATH,
    URL_VALUE,
};

/* NULL when out of memory. */
const char *url_encode(struct arena *arena, const char *text, size_t length, enum url_text kind);

/* Reads a Content-Range. `*first` is -1 for one that has only the total. */
bool url_parse_range(const char *text, int64_t *first, int64_t *total);

#endif
