/* Gathers whose positions follow from a rule. */
#ifndef TNSR_EXPR_MAPPING_H
#define TNSR_EXPR_MAPPING_H

#include "expr/graph.h"

/* Diagonal `offset` of two axes, which becomes the last axis. */
struct node *mapping_diagonal(struct graph *graph, struct node *x, int rows, int columns,
                              int64_t offset);

#endif
