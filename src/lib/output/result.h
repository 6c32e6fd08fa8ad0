/* Tensors that are to be written, or kept in memory. */
#ifndef TNSR_OUTPUT_RESULT_H
#define TNSR_OUTPUT_RESULT_H

#include "input/selection.h"

/* Makes the nodes of a result group: results that follow each other, and are computed in one plan.
 * It may be called from any thread, with a session of that thread's own. */
struct builder {
    tnsr_status (*build)(struct session *, const struct builder *, struct node **nodes);
    int count;
    int64_t input_bytes;
};

/* A tensor to be written. It has a node; or a builder or an input, from which a node is built only
 * while it is written, as there may be a million; or none of these, if its format makes it. */
struct result {
    struct tensor_entry entry; /* its dtype and shape are set from the node */
    struct write_request request;
    struct node *node;
    const struct builder *builder;
    struct node *unrounded;  /* its values, where its dtype is only a default */
    struct tensor_ref input; /* compression carries over from it, within a format */
    struct tensor_ref
        described_by;          /* the variable whose coordinates and the like go along with it */
    uint64_t measures;         /* the source_digest of the variable whose units it has, or 0 */
    const char *quantity_name; /* that one's name, or NULL */

    /* The picture whose rows and columns it has, in their order and direction, or 0. */
    uint64_t pixels_of;

    const char *const *header; /* the names that its source's header gives its columns, or NULL */

    const struct box *place;           /* of its node, where that is only a part of the tensor */
    const struct reduction *reduction; /* if it is one, and its nodes last; see expr/partial.h */
    const struct destination_name *destination; /* for messages, where it is only a part */
    const struct ggml_type *quantises_to; /* NULL unless its values are yet to become blocks */
    struct given_dtype dtype;             /* where --dtype is not given */
    bool keeps_dtype : 1;                 /* --dtype does not apply to it */
    bool is_cast : 1;                     /* its expression ends in one */
    bool is_in_place : 1;                 /* it has all axes of that picture, uncut */
    bool keeps_header : 1;                /* in a table */
    bool is_join : 1;     /* so what its first part's scalar coordinates say is not true of it */
    bool is_checked : 1;  /* --check has seen its values, or will see what is made of them */
    bool is_computed : 1; /* by an expression, so it has only the attributes that follow its data */
    bool is_unchanged : 1; /* it has the values of `input` */
    bool is_rest : 1;      /* it is written unchanged */
};

struct results {
    struct result **items;
    int count;
    struct group *groups;
    int group_count;
    bool is_collection;        /* they go by their names, even if there is only one */
    bool keeps_others;         /* the entries that are no tensors, where the output can hold them */
    bool is_final;             /* they make the output itself, and no shard's part of it */
    bool is_each;              /* shards share them out whole */
    struct input_file *origin; /* see struct writer */
    struct names absorbed;     /* likewise, where the caller knows them */
};

/* A result with no name and no label. */
struct result result_of_node(struct node *node);
/* For values whose dtype is only a default: the run fails if that would round an integer. */
struct node *result_in_default_dtype(struct session *session, struct node *unrounded);
/* Where the output's format lacks the node's dtype, as netCDF lacks bool. */
struct node *result_cast_for_format(struct session *session, struct node *node);
/* A node of it, with --dtype, --check, --shard and --quantize applied. */
struct node *result_narrow(struct session *session, const struct result *result, struct node *node);
/* Sets the entry's dtype and shape to those of such a node. */
tnsr_status result_describe(struct session *session, struct result *result,
                            const struct node *built);
/* Builds and describes it, and makes that its node. */
tnsr_status result_finish(struct session *session, struct result *result);

#endif
