/* Computing results into a writer's stores. */
#ifndef TNSR_ENGINE_COMPUTE_H
#define TNSR_ENGINE_COMPUTE_H

#include "engine/save.h"

/* How many results, from this one on, are computed together. */
static inline int result_company(const struct result *first)
{
    return first->work ? first->work->count : 1;
}

/* Computes such a company in the present scope. The first goes to `sink` if that is given, and
 * the others to a spool. */
tnsr_status compute_together(struct session *session, struct result *const *results,
                             struct store *sink, int64_t spool_memory, struct store ***stores);
/* Gives each of the writer's entries its store in turn, fills it and finishes it. */
tnsr_status compute_results(struct session *session, struct writer *writer,
                            const struct results *results);

#endif
