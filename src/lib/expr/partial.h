/* Reductions over the first axis, computed in parts: each run of rows gives a state of a few
 * tensors, and the states of all the runs give the result. */
#ifndef TNSR_EXPR_PARTIAL_H
#define TNSR_EXPR_PARTIAL_H

#include "expr/calls/function.h"
#include "expr/parse.h"

struct grouped_call;

struct reduction {
    const struct node *result;
    const struct partial_recipe *recipe;
    struct node *x, *axis, *keepdims, *ddof;
    uint32_t axes;
    const struct grouped_call *grouped; /* NULL without by= and every= */
};

/* Groups that have no recipe are not merged: each run of the result's rows is its own state. */
static inline bool partial_goes_by_rows(const struct reduction *reduction)
{
    return !reduction->recipe;
}

/* Lets a function's result remember its call, if that is such a reduction. */
struct node *partial_note(struct graph *graph, const struct call *call, struct node *result);

/* The same for one of groups. With `is_small`, a state may hold them all. */
struct node *partial_note_groups(struct graph *graph, const struct grouped_call *grouped,
                                 struct node *result, bool is_small);

/* NULL unless the node is itself one. */
static inline const struct reduction *partial_of(const struct node *node)
{
    return node && node->reduction && node->reduction->result == node ? node->reduction : NULL;
}

/* The state of the rows [first, end), of which there must be some. Its tensors have one shape,
 * whose first extent is 1 unless it goes by rows, and their stored types are their dtypes. */
bool partial_state(struct graph *graph, const struct reduction *reduction, int64_t first,
                   int64_t end, struct bindings *state);
/* From the states, each joined along its first axis. The result may be in a wider dtype. */
struct node *partial_merge(struct graph *graph, const struct reduction *reduction,
                           struct bindings states);

#endif
