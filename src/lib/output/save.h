/* From results to the output that the settings name. */
#ifndef TNSR_OUTPUT_SAVE_H
#define TNSR_OUTPUT_SAVE_H

#include "output/result.h"
#include "output/target.h"

/* A result that has only an input must have been described. */
tnsr_status save_results(struct session *session, struct results *results);
tnsr_status save_result(struct session *session, struct result result);

/* Gives each a node, where it has only a builder or an input. */
tnsr_status results_build_now(struct session *session, struct results *results);
/* The last step of save_results, which under `joint` waits for all the shards. */
tnsr_status save_prepared(struct session *session, const struct target *target,
                          struct results *results);

/* storage.c: their chunks, shards and filters, from the settings or else from their inputs. */
tnsr_status storage_choose(struct session *session, const struct target *target,
                           struct results *results);
/* write.c: the results are described and named, and those that have a node are finished. */
tnsr_status write_results(struct session *session, const struct target *target,
                          struct results *results);

#endif
