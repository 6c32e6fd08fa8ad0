/* Companions are the entries that say where a variable's values lie: its coordinates, auxiliary
 * coordinates, bounds and grid mapping. They go along with it, cut as it was, or not at all. */
#ifndef TNSR_ENGINE_COMPANIONS_H
#define TNSR_ENGINE_COMPANIONS_H

#include "engine/result.h"
#include "engine/target.h"

/* The attributes that name them. The list ends with NULL. */
extern const char *const companion_attributes[];

struct companion_name {
    const char *text;
    int length;
};

/* Takes the next name of such an attribute, if there is one. */
bool companion_next_name(const char **at, struct companion_name *name);

/* Whether the result has the axes of the variable that it is described by, all as they were. */
bool companions_still_hold(const struct result *result);
/* Under --keep-rest: takes out of the rest what a computed result has made untrue. */
tnsr_status companions_settle_rest(struct session *session, struct results *results);
/* Adds those that the results lack. `old` is the file being added to, or NULL. */
tnsr_status companions_add(struct session *session, const struct target *target,
                           struct results *results, struct container *old);

#endif
