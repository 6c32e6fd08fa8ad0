/* by= and every=: a reduction for each group of elements. */
#ifndef TNSR_EXPR_GROUPS_GROUPS_H
#define TNSR_EXPR_GROUPS_GROUPS_H

#include "expr/axes/axes.h"
#include "expr/calls/function.h"
#include "expr/groups/bands.h"

/* A call's elements, in groups that each have some. */
struct grouping {
    struct keyed keyed;
    struct node *keys; /* a constant: each group's, rising */
    bool leaves_out;   /* some elements have no group */
    /* The result has a row for each of the keys from 0 up to this, with or without a group. It is 0
     * where it has one for each group. */
    int64_t period_count;
    struct axis axis; /* of those rows */
};

/* Builds a call that has either keyword. */
struct node *groups_reduce(struct graph *graph, struct call *call);

/* Such a call, which shards can divide. */
struct grouped_call {
    struct call call; /* with parameters and a function of its own */
    struct grouping grouping;
    int axis_index; /* among the parameters; keepdims is the next */
};

/* Some rows of its result, from just their elements. */
struct node *groups_rows(struct graph *graph, const struct grouped_call *grouped, int64_t first,
                         int64_t end);

/* keys.c: fits keys, or the name of a coordinate or its field, to the axes of the first operand.
 * The grouping has its operands, and as its other axes those that the call names. */
bool grouping_by(struct graph *graph, struct grouping *grouping, struct node *by);
/* Finds the distinct keys, which have just the key axes, and gives each element its group. */
bool grouping_find(struct graph *graph, struct grouping *grouping, struct node *keys);
/* periods.c */
bool grouping_every(struct graph *graph, struct grouping *grouping, struct node *every);

#endif
