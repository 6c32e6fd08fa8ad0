/* Reading an entry that is an array of strings. */
#ifndef TNSR_INPUT_TEXTS_H
#define TNSR_INPUT_TEXTS_H

#include "input/selection.h"

/* Takes it apart, in the scope's arena, or fails where it is not just strings. */
tnsr_status texts_open(struct session *session, struct tensor_ref tensor, struct decomposition *d);
tnsr_status texts_read(struct session *session, const struct decomposition *d, int64_t position,
                       struct arena *arena, const char **text);

/* The strings of a coordinate at some positions, which last as long as the session. */
tnsr_status texts_read_labels(struct session *session, struct tensor_ref tensor,
                              const int64_t *positions, int64_t count, const char **texts);

/* A digest of each string, by which they are compared as numbers are. A row of netCDF's characters
 * is one string. */
struct node *texts_digest(struct session *session, struct tensor_ref tensor);

#endif
