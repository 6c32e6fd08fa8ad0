/* Inputs that are URLs. Each is registered once, and from then on goes by a name that holds no
 * secret. Only such a name, or a path within its folder, starts a request. */
#ifndef TNSR_IO_REMOTE_REMOTE_H
#define TNSR_IO_REMOTE_REMOTE_H

#include "io/location.h"

/* One command's URLs, connections and cache. */
struct remote;

extern const struct location location_of_web, location_of_buckets;

/* The length of the "https://", "http://" or "s3://" that begins the text, or 0. */
size_t url_scheme_length(const char *text);

/* The cache keeps to about `memory` bytes. */
tnsr_status remote_open(struct remote **out, struct arena *arena, struct names headers,
                        int64_t memory, const struct notifier *notifier, tnsr_error *error);
/* Whether the first `length` bytes of a path end in a known extension, which ends a key. */
typedef bool extension_test(const char *path, size_t length);
/* Turns a REF that begins with a URL into one that begins with its name. */
tnsr_status remote_register(struct remote *remote, const char **ref, extension_test *has_extension,
                            tnsr_error *error);
/* Asks for the start of each that was registered. */
void remote_prefetch(const struct remote *remote);
/* The length of the name that begins a REF, or 0. */
size_t remote_name_length(const char *ref);
/* Fails as the first read did that failed, since a format may have taken that for damage. */
tnsr_status remote_check(struct remote *remote, tnsr_error *error);
/* A store's chunks are files of their own, so only its metadata shows that it was replaced while
 * they were read. This asks for that again, and then is remote_check. */
tnsr_status remote_confirm(struct remote *remote, tnsr_error *error);

#endif
