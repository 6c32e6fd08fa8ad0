/* Gathers whose positions follow from a rule. */
#ifndef TNSR_EXPR_MAPPING_H
#define TNSR_EXPR_MAPPING_H

#include "expr/graph.h"

/* Diagonal `offset` of two axes, which becomes the last axis. */
struct node *mapping_diagonal(struct graph *graph, struct node *x, int rows, int columns,
                              int64_t offset);

enum { RESAMPLE_MOST_TAPS = 16, RESAMPLE_LONGEST_TAPPED = 8192 };

/* The resampling of one axis. */
struct filtering {
    int axis;
    int64_t size;
    tnsr_dtype dtype; /* of the result */
    bool is_cubic;
    bool is_finite; /* its values began as integers */
};

/* How many of the axis's n elements one result may depend on. */
int64_t filtering_taps(const struct filtering *filtering, int64_t n);
/* taps.c: within those two limits, for a node that is no literal. */
struct node *filter_by_taps(struct graph *graph, struct node *x, const struct filtering *filtering);

#endif
