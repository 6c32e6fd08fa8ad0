/* Calling a function of the op table on nodes. */
#ifndef TNSR_EXPR_APPLY_H
#define TNSR_EXPR_APPLY_H

#include "expr/calls/function.h"

struct argument {
    const char *keyword; /* NULL when given by position */
    struct node *node;
};

/* What a name stands for: a function, or a cast. */
struct callee {
    struct function function;
    bool has_prefix; /* so its arguments come in NumPy's order */
    bool is_cast;
    tnsr_dtype dtype;
};

/* Fails, with a hint, for an unknown name. `prefix` is NULL, or as function.h spells it. */
bool apply_find(struct graph *graph, const char *prefix, const char *name, struct callee *callee);
/* The same for a name that may begin with a prefix. */
bool apply_find_typed(struct graph *graph, const char *name, struct callee *callee);
struct node *apply_call(struct graph *graph, const struct callee *callee,
                        const struct argument *arguments, int count);
/* bind.c: gives each parameter its argument. The call has its function and parameters. */
bool call_bind(struct graph *graph, struct call *call, const struct argument *arguments, int count,
               bool has_prefix);

struct node *apply_function(struct graph *graph, const char *name, const struct argument *arguments,
                            int count);
/* `y` is ignored by a function of one operand. */
struct node *apply_operator(struct graph *graph, const char *name, struct node *x, struct node *y);
/* Gives two real operands the values that a comparison sees, and finds the type that it is made in.
 */
bool apply_comparable(struct graph *graph, struct node *args[2], tnsr_dtype *compute_type);

/* A fold of those axes, typed like its first operand, to be adjusted and then finished. */
struct node *apply_fold(struct graph *graph, struct fold fold, uint32_t folded,
                        struct node *const *args, int count);
/* moving.c: a fold that sums or picks over windows, as a gufunc whose cost does not grow with them.
 * Any other stays as it is. */
struct node *fold_as_moving(struct graph *graph, struct node *fold);
/* How often each whole number below `bins` occurs, or the sum of its weights, which may be NULL. */
struct node *apply_tally(struct graph *graph, struct node *x, struct node *weights, int64_t bins);
/* Reads the least and the greatest of the finite values, which are 0 and -1 where there are none.
 * `name` is as the stager's `read` takes it. */
bool apply_read_extremes(struct graph *graph, struct node *x, const char *name, long double *low,
                         long double *high, struct stats_report *report);
/* [batch][rows][inner] times [batch][inner][columns], where each may be any number of axes. */
struct node *apply_product(struct graph *graph, struct node *a, struct node *b,
                           struct product_ranks ranks);
/* A fold over every axis, of operands of one shape and compute type, into fold->width values of
 * the stored type. */
struct node *apply_report(struct graph *graph, struct fold fold, tnsr_dtype stored_type,
                          struct node *const *args, int count);

#endif
