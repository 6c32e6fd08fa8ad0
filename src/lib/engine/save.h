/* From results to the output that the settings name. */
#ifndef TNSR_ENGINE_SAVE_H
#define TNSR_ENGINE_SAVE_H

#include "engine/selection.h"

/* A tensor to be written. It has a node; or an input, from which a node is built only while it is
 * written, as there may be a million; or neither, if it is a virtual dataset. */
struct result {
    struct tensor_entry entry; /* its dtype and shape are set from the node */
    struct node *node;
    struct pick input; /* compression carries over from it, within a format */
    bool keeps_dtype;  /* --dtype does not apply to it */
};

struct results {
    struct result **items;
    int count;
    struct group *groups;
    int group_count;
};

/* A result with no name and no label. */
struct result result_of_node(struct node *node);
/* Its node with --dtype, --check and --shard applied, built in the present scope. */
struct node *result_build(struct session *session, const struct result *result);
/* Sets the entry's dtype and shape to those of such a node. */
tnsr_status result_describe(struct session *session, struct result *result,
                            const struct node *built);
/* Builds and describes it, and makes that its node. */
tnsr_status result_finish(struct session *session, struct result *result);

/* A result that has only an input must have been described. */
tnsr_status save_results(struct session *session, struct results *results);
tnsr_status save_result(struct session *session, struct result result);

/* Where results go. */
struct target {
    struct ref ref;
    const struct format *format;
};

tnsr_status save_find_target(struct session *session, struct target *target);
/* write.c: the results are described and named, and those that have a node are finished. */
tnsr_status write_results(struct session *session, const struct target *target,
                          struct results *results);

#endif
