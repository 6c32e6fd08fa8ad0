/* A variable's companions (container/companions.h) go along with it, cut as it was, or not at all.
 */
#ifndef TNSR_OUTPUT_METADATA_COMPANIONS_H
#define TNSR_OUTPUT_METADATA_COMPANIONS_H

#include "output/result.h"
#include "output/target.h"

/* Whether the result has the axes of the variable that it is described by, all as they were. */
bool companions_still_hold(const struct result *result);
/* Under --keep-rest: takes out of the rest what a computed result has made untrue. */
tnsr_status companions_settle_rest(struct session *session, struct results *results);
/* Adds those that the results lack. `old` is the file being added to, or NULL. */
tnsr_status companions_add(struct session *session, const struct target *target,
                           struct results *results, struct container *old);

#endif
