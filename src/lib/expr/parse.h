/* The expression language: Python's syntax, straight into graph nodes. */
#ifndef TNSR_EXPR_PARSE_H
#define TNSR_EXPR_PARSE_H

#include "base/table.h"
#include "expr/graph.h"

enum { PARSE_MAX_LENGTH = 1 << 20, PARSE_MAX_NESTING = 200, PARSE_MAX_RESULTS = 1024 };

struct binding {
    const char *name;
    struct node *node;
};

/* For what a user typed: a failure points at the spot. */
struct node *parse_expression(struct graph *graph, const char *text, const struct binding *bindings,
                              int count);
/* The same, but it may end in a dictionary or a tuple. The one result of any other has no name. */
struct bindings {
    struct binding *items;
    int count;
};
bool parse_results(struct graph *graph, const char *text, const struct binding *bindings, int count,
                   struct bindings *results);
/* The results that a value stands for. */
bool results_of_value(struct graph *graph, struct node *value, struct bindings *results);
/* Applies text such as "[0, ::2]" to a node. The text may name axes that the node lacks, if they
 * are among the `spared`, which may be NULL. */
struct node *parse_subscript(struct graph *graph, const char *text, struct node *node,
                             const struct table *spared);
/* For tnsr's own formulas. */
struct node *parse_formula(struct graph *graph, const char *text, const struct binding *bindings,
                           int count);
/* The same for a function's row, which says itself whether axes meet by name. It gives None if it
 * ends without a result. */
struct node *parse_definition(struct graph *graph, const char *text, const struct binding *bindings,
                              int count);
struct node *parse_unary(struct graph *graph, const char *formula, struct node *x);
/* FORMULA(graph, "x + y", {"x", one}, {"y", other}) */
#define FORMULA(graph, text, ...)                                     \
    parse_formula(graph, text, (const struct binding[]){__VA_ARGS__}, \
                  (int)(sizeof((const struct binding[]){__VA_ARGS__}) / sizeof(struct binding)))

/* The length of the name that starts the text; 0 where none does. */
int parse_name_length(const char *text);

#endif
