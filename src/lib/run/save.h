/* From results to the output that the options name. */
#ifndef TNSR_RUN_SAVE_H
#define TNSR_RUN_SAVE_H

#include "run/session.h"

struct result {
    struct tensor_entry entry;   /* its dtype and shape are set from the node */
    struct node *node;           /* NULL for a virtual dataset */
    const struct format *origin; /* compression carries over only within a format */
    bool keeps_dtype;            /* --dtype does not apply to it */
};

struct results {
    struct result *items;
    int count;
    struct group *groups;
    int group_count;
};

/* A result with no name and no label. */
struct result result_of_node(struct node *node);
/* Applies --shard, --dtype and --check. */
tnsr_status result_finish(struct session *session, struct result *result);

tnsr_status save_results(struct session *session, struct results *results);
tnsr_status save_result(struct session *session, struct result result);

/* Where results go. */
struct target {
    struct ref ref;
    const struct format *format;
};

tnsr_status save_find_target(struct session *session, struct target *target);
/* write.c: the results are finished, and have their names. */
tnsr_status write_results(struct session *session, const struct target *target,
                          struct results *results);

/* show.c and picture.c */
tnsr_status show_values(struct session *session, struct node *node);
/* An hwc image of a matrix, coloured from its least finite value to its greatest. */
struct node *picture_of_matrix(struct session *session, struct node *matrix);
/* info.c. `low` and `high` may be NULL. */
tnsr_status compute_stats(struct session *session, struct node *node, struct tool_stats *stats,
                          double *low, double *high);

#endif
