/* The values of an expression that are no tensors: lists, tuples and dtypes. */
#ifndef TNSR_EXPR_VALUES_H
#define TNSR_EXPR_VALUES_H

#include "expr/graph.h"

enum { MOST_ITEMS = 1 << 16 };

/* A node that has items: the same one or, as in NumPy, a list of a tensor's rows. */
struct node *value_items(struct graph *graph, struct node *node);
/* The same node or, for a list, its items stacked. Fails for any other value. */
struct node *value_as_tensor(struct graph *graph, struct node *node);
/* Marks a new list as a tuple, and returns it. */
struct node *value_as_tuple(struct node *list);
/* Several results. `names` may be NULL, and must outlive the graph. */
struct node *value_results(struct graph *graph, int count, struct node *const *items,
                           const char *const *names);
/* A tuple of literals. */
struct node *value_of_shape(struct graph *graph, const struct shape *shape);
/* A literal in the dtype that it would be stored as. Any other tensor stays as it is. */
struct node *value_typed(struct graph *graph, struct node *node);

/* By tnsr's name, NumPy's or Python's. */
bool value_find_dtype(const char *name, tnsr_dtype *dtype);
/* From a dtype, or text that names one. */
struct node *value_as_dtype(struct graph *graph, struct node *node);

#endif
