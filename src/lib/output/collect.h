/* Collecting the results that are taken from containers. They last as long as the session, and
 * their nodes are built again when they are written. */
#ifndef TNSR_OUTPUT_COLLECT_H
#define TNSR_OUTPUT_COLLECT_H

#include "expr/parse.h"
#include "output/save.h"

/* Adds an empty result. */
tnsr_status collect_result(struct session *session, struct results *results,
                           struct result **result);
/* Among several, a float --dtype changes only the floats. */
bool collect_spares(const struct session *session, const struct node *node);
/* Describes a result by a node. */
tnsr_status collect_describe(struct session *session, struct result *result, struct node *node,
                             bool is_one_of_many);
/* Adds a tensor of an input. */
tnsr_status collect_input(struct session *session, struct results *results, struct tensor_ref input,
                          bool is_one_of_many);
/* The same for one of a container, under its names, which get the prefix if there is one. */
tnsr_status collect_member(struct session *session, struct results *results,
                           struct tensor_ref input, const char *prefix);

/* For a whole container that is copied: lets the output take over from its file what tnsr has no
 * model of, if there is any such thing and the output can. */
tnsr_status collect_take_over(struct session *session, struct results *results,
                              const struct selection *selection);
/* Before whole containers are collected: sets the inputs' keepable_format. */
void collect_prepare(struct session *session);
/* For --keep-rest: gives the selection from which the rest is picked, and lets the output take
 * over from its file if it can. */
tnsr_status collect_open_rest(struct session *session, struct results *results,
                              const struct selection *selection, struct selection **rest);
/* Adds an entry of that, unchanged. One that the output cannot hold is skipped, with a warning. */
tnsr_status collect_rest(struct session *session, struct results *results, struct tensor_ref input,
                         const char *prefix);
/* Ties a result to what it was made from, if it has that shape and the output takes over from it.
 */
void collect_origin(const struct results *results, struct result *result, struct tensor_ref input);

/* Adds the attributes of the selection's groups; of a single tensor's, only the file's metadata. */
tnsr_status collect_groups(struct session *session, struct results *results,
                           const struct selection *selection, const char *prefix);
/* Saves what an expression gave: one tensor, or a dictionary's. */
tnsr_status collect_and_save(struct session *session, struct bindings outcome);
/* For parts whose dtypes only follow from their values, as a table's or a decoded one's do. */
tnsr_status collect_join_as_floats(struct session *session, struct node **parts, int count);
/* Readies the parts of a join. Those that agree in their dtype are cast together when they are
 * saved. */
tnsr_status collect_cast_parts(struct session *session, struct words refs, struct node **parts);

#endif
