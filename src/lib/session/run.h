/* Computing nodes into stores, and scratch to hold them. */
#ifndef TNSR_SESSION_RUN_H
#define TNSR_SESSION_RUN_H

#include "session/session.h"

/* Computes nodes into stores of their shapes and stored types. They share one plan, so that costly
 * work is done once. All sinks but the first must be flat files or memory. */
tnsr_status engine_run_all(struct session *session, struct run_options options,
                           struct node *const *nodes, struct store *const *sinks, int count);
/* These two have the scope's options. */
tnsr_status engine_run(struct session *session, struct node *node, struct store *sink);
tnsr_status engine_to_memory(struct session *session, struct node *node, void *data);

/* Scratch that lasts as long as the scope: memory, if it is within the limit and half of --mem is
 * left for tiles, or else a temporary file. */
tnsr_status engine_reserve(struct session *session, int64_t size, int64_t memory_limit,
                           struct bytes **bytes);
/* Such scratch for the node's values. */
tnsr_status engine_open_spool(struct session *session, const struct node *node,
                              int64_t memory_limit, struct store **store);
/* Computes it now, and gives a node that reads the result as often as needed. */
struct node *engine_spool(struct session *session, struct node *node);
struct evaluator engine_evaluator(struct device *cpu);

/* first_failure.c: threads meet failed checks in any order. This looks for an earlier one, if there
 * may be one and the inputs can be read again. */
void failure_find_first(struct session *session, struct check_failure *failure);

/* stage.c: for the graph of a session. */
extern const struct stager engine_stager;
struct session *session_of_graph(struct graph *graph);

#endif
