/* Folds by key. Where the groups are too many for one tile's state, they are cut into bands. */
#ifndef TNSR_EXPR_GROUPS_BANDS_H
#define TNSR_EXPR_GROUPS_BANDS_H

#include "expr/graph.h"

/* What a list of axes carries, so that each fold along it goes by key. A function that is a formula
 * of folds thus needs to know nothing of groups. */
struct keys {
    struct node *codes; /* it broadcasts against the operand */
    int axis;           /* whose place the groups take */
    int64_t first, count;
    const double *sizes; /* the elements of each; NULL unless a mean may be taken */
};

/* Tensors whose elements are in groups. */
struct keyed {
    struct node *operands[2]; /* of one shape; the second may be NULL */
    struct node *codes;       /* each element's group, or -1. It has just the key axes. */
    uint32_t key_axes;
    uint32_t other_axes;  /* that are folded too */
    bool rises;           /* there is one key axis, along which the codes never fall */
    const int64_t *sizes; /* the codes that each group has; NULL where that is not known */
    int64_t count;
};

/* Reduces the operands along a list of axes. */
typedef struct node *keyed_reducer(struct graph *, const void *context,
                                   struct node *const operands[2], struct node *axes);

/* How many of the operands' axes follow the groups in a result. */
int keyed_axes_after(const struct keyed *keyed);
/* The list of axes for a fold of the groups from `first` up to `end`. */
struct node *keyed_axes(struct graph *graph, const struct keyed *keyed, int64_t first, int64_t end);
/* Makes the key axes one, and gives the positions along it in the order of their codes. */
struct node *keyed_order(struct graph *graph, struct keyed *keyed);
/* Whether all groups make one band, with that many bytes for each result. */
bool keyed_fits(struct graph *graph, const struct keyed *keyed, int bytes);
/* The results of the groups from `first` up to `end`, of which there must be some. */
struct node *keyed_fold(struct graph *graph, struct keyed keyed, int64_t first, int64_t end,
                        int bytes, keyed_reducer *reduce, const void *context);
/* sorted.c: the same, by a reducer that needs each group along an axis of its own. */
struct node *keyed_reduce_sorted(struct graph *graph, struct keyed keyed, int64_t first,
                                 int64_t end, keyed_reducer *reduce, const void *context);
/* The list of the axes that have their bit set. */
struct node *axes_of_bits(struct graph *graph, uint32_t bits);

#endif
