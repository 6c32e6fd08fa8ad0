/* Calling a function of the op table on nodes. */
#ifndef TNSR_EXPR_APPLY_H
#define TNSR_EXPR_APPLY_H

#include "expr/function.h"

struct argument {
    const char *keyword; /* NULL when given by position */
    struct node *node;
};

/* `name` is a function's, or a dtype's for a cast. */
struct node *apply_function(struct graph *graph, const char *name, const struct argument *arguments,
                            int count);
/* Fails, with the nearest name, unless apply_function knows this one. */
bool apply_knows(struct graph *graph, const char *name);
/* `y` is ignored by a function of one operand. */
struct node *apply_operator(struct graph *graph, const char *name, struct node *x, struct node *y);

/* A fold of those axes, typed like its first operand, to be adjusted and then finished. */
struct node *apply_fold(struct graph *graph, struct fold fold, uint32_t folded,
                        struct node *const *args, int count);
/* [batch][rows][inner] times [batch][inner][columns], where each may be any number of axes. */
struct node *apply_product(struct graph *graph, struct node *a, struct node *b,
                           struct product_ranks ranks);
/* A fold over every axis, of operands of one shape and compute type, into fold->width values of
 * the stored type. */
struct node *apply_report(struct graph *graph, struct fold fold, tnsr_dtype stored_type,
                          struct node *const *args, int count);

#endif
