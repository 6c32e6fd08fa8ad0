/* Subscripts that hold a tensor of indices or a mask. */
#ifndef TNSR_EXPR_INDEXING_H
#define TNSR_EXPR_INDEXING_H

#include "expr/views.h"

/* Any subscript. It settles what the items that are nodes mean, and changes them. */
struct node *index_apply(struct graph *graph, struct node *x, struct slice_item *items, int count);
struct node *index_by_tuple(struct graph *graph, struct node *x, const struct node *tuple);
/* Indices of any shape take the axis's place. Negative ones count from the end. */
struct node *index_take(struct graph *graph, struct node *x, struct node *indices, int axis);
/* The elements of a vector where a mask is true. `name` is the function's that needs them. */
struct node *index_select(struct graph *graph, struct node *x, struct node *mask, const char *name);

#endif
