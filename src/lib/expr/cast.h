/* Changing how values are held: to a compute type for computing, or narrowed to a dtype. */
#ifndef TNSR_EXPR_CAST_H
#define TNSR_EXPR_CAST_H

#include "expr/graph.h"

/* Unchecked, and the node keeps its dtype. */
struct node *cast_to_compute_type(struct graph *graph, struct node *node, tnsr_dtype compute_type);
/* To the compute type that the node's own values need. */
struct node *cast_decode(struct graph *graph, struct node *node);
/* Narrows once, by the graph's overflow mode. */
struct node *cast_to_dtype(struct graph *graph, struct node *node, tnsr_dtype dtype);
/* The same values, which must lie within [low, high] when they are computed. */
struct node *cast_check(struct graph *graph, enum op check, struct node *node, long double low,
                        long double high, struct check_reason reason);
/* The same values, but the run fails with the complaint where the condition is false. */
struct node *cast_provided(struct graph *graph, struct node *node, struct node *condition,
                           const char *complaint);
/* For --check finite. The node's stored type is its dtype, and so is the result's. */
struct node *cast_require_finite(struct graph *graph, struct node *node);
/* cast_to_dtype, for something other than the storing of a result. */
struct node *cast_for(struct graph *graph, enum cast_origin origin, struct node *node,
                      tnsr_dtype dtype);
/* A cast that the user wrote. */
struct node *cast_as_written(struct graph *graph, struct node *node, tnsr_dtype dtype);
/* True where the operand of a check fails it. */
struct node *cast_failures(struct graph *graph, const struct node *check);

/* cast_to_dtype, but the run fails where an integer would be rounded. A line break in the
 * complaint begins a hint. */
struct node *cast_keeping_integers(struct graph *graph, struct node *node, tnsr_dtype dtype,
                                   const char *complaint);
/* A node of bools: where a float dtype holds the integers exactly. NULL on failure. */
struct node *cast_is_exact(struct graph *graph, struct node *integers, tnsr_dtype dtype);

/* For floats that are to go among integers: the run fails for a fraction. */
struct node *cast_require_whole(struct graph *graph, struct node *node);

#endif
