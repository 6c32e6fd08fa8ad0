/* The number rules: which dtype a result has, and which compute type computes it. */
#ifndef TNSR_EXPR_TYPING_H
#define TNSR_EXPR_TYPING_H

#include "expr/graph.h"

/* The dtype that two operands meet in; `widen` is for arithmetic, as opposed to selection. */
bool typing_promote(struct graph *graph, const struct node *a, const struct node *b, bool widen,
                    tnsr_dtype *dtype);
/* The float dtype that they meet in. */
tnsr_dtype typing_promote_to_float(const struct node *a, const struct node *b);
tnsr_dtype typing_float_type(const struct graph *graph, tnsr_dtype dtype, const struct node *a,
                             const struct node *b);

struct interval {
    long double low, high;
};

/* Bounds on an integer op's result, before any wrapping. */
struct interval typing_interval(enum op op, const struct node *a, const struct node *b);
/* The narrowest compute type that holds the operands and the result, whose bounds it then obeys. */
tnsr_dtype typing_integer_type(tnsr_dtype dtype, const struct node *a, const struct node *b,
                               struct interval *result);
long double typing_magnitude(const struct node *node);

#endif
