/* Carrying an array of strings from one format to another. */
#ifndef TNSR_ENGINE_TEXTS_H
#define TNSR_ENGINE_TEXTS_H

#include "engine/result.h"

/* Makes the result the entry's strings at those flat positions, and reads them into memory. */
tnsr_status texts_describe(struct session *session, struct pick pick, struct node *positions,
                           struct result *result);

/* A digest of each string, by which they are compared as numbers are. A row of netCDF's characters
 * is one string. */
struct node *texts_digest(struct session *session, struct pick pick);

#endif
