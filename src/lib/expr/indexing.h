/* Subscripts that hold a tensor of indices or a mask. */
#ifndef TNSR_EXPR_INDEXING_H
#define TNSR_EXPR_INDEXING_H

#include "expr/views.h"

/* Any subscript. It settles what the items that are nodes mean, and changes them. */
struct node *index_apply(struct graph *graph, struct node *x, struct slice_item *items, int count);
/* assign.c: x with a new value for that part. */
struct node *index_assign(struct graph *graph, struct node *x, struct slice_item *items, int count,
                          struct node *value);

/* A subscript, parted into a slice and what its tensors then pick. */
struct picking {
    struct slice_item *slice; /* in which the axes that tensors pick from are whole */
    int slice_count;
    struct node *region;   /* what the slice gives, with those axes moved together */
    struct shape from, to; /* where they were, and are; there are none without tensors */
    struct node *mask;     /* if it is the only tensor; or else: */
    struct node *at;       /* the flat positions among those axes */
    bool goes_first;       /* the picked axes come first in the result */
};

bool index_part(struct graph *graph, struct node *x, struct slice_item *items, int count,
                struct picking *picking);
/* Indices of any shape take the axis's place. Negative ones count from the end. */
struct node *index_take(struct graph *graph, struct node *x, struct node *indices, int axis);
/* The elements of a vector where a mask is true. `name` is the function's that needs them. */
struct node *index_select(struct graph *graph, struct node *x, struct node *mask, const char *name);

#endif
