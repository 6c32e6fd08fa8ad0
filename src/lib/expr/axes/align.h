/* Named axes meet by name and by coordinate. Operands are transposed and reordered here, so that
 * the rest of the graph can go by position. */
#ifndef TNSR_EXPR_AXES_ALIGN_H
#define TNSR_EXPR_AXES_ALIGN_H

#include "expr/graph.h"

/* Takes an axis at the positions of a coordinate_match. */
struct node *align_reorder(struct graph *graph, struct node *node, int axis,
                           const int64_t *positions);
/* Makes axis `index` of `*later` run as axis `at` of `first` does. */
bool align_axis(struct graph *graph, const struct node *first, int at, struct node **later,
                int index);
/* For what stands for the axes of `x` from `axis` on, as a mask does. */
struct node *align_to(struct graph *graph, const struct node *x, int axis, struct node *mask);
/* For what is to broadcast against `x`. */
struct node *align_with(struct graph *graph, struct node *x, struct node *other);
/* Turns and reorders `*later` where it has the first's axes in another order, and refuses nothing.
 */
bool align_finds_other_order(struct graph *graph, struct node *first, struct node **later,
                             bool *finds);
/* The one check for every join: the other axes must line up, and the parts mean the same, for which
 * times are rebased. With `stacks`, the axis is yet to be put in. */
bool align_join(struct graph *graph, struct node **parts, int count, int axis, bool stacks);
/* The part of that check which a series of files can make without nodes. Times that only need
 * rebasing pass. */
tnsr_status align_check_units(const struct quantity *first, const struct quantity *later,
                              tnsr_error *error);

#endif
