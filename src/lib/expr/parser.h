/* What the two halves of the parser share: parse.c, and subscript.c for what is in brackets. */
#ifndef TNSR_EXPR_PARSER_H
#define TNSR_EXPR_PARSER_H

#include "expr/parse.h"

struct parser {
    struct graph *graph;
    const char *at;
    const char *spot;            /* where the first failure was found */
    const struct binding *given; /* the few of a formula */
    int given_count;
    struct table by_name; /* the latest node of each name that a user gave or defined */
    const char **names;
    int name_count;
    int nesting;
    struct bindings *results;   /* NULL where no dictionary is taken */
    const struct table *spared; /* names of axes that a slice may give in vain, or NULL */
};

/* Skips blanks. */
const char *parser_here(struct parser *p);
bool parser_accept(struct parser *p, const char *symbol);
/* Whether `name =` comes next. */
bool parser_at_assignment(struct parser *p);
char *parser_take_name(struct parser *p);
/* Returns the node. Where that is NULL, the failure is at the spot, unless it has one already. */
struct node *parser_blame(struct parser *p, const char *spot, struct node *node);
struct node *parser_unexpected(struct parser *p, const char *wanted);
bool parser_make_room(struct parser *p, void *array_pointer, int count, size_t size);

char *parse_quoted(struct parser *p);
/* An expression whose operators all bind tighter than `precedence`. */
struct node *parse_above(struct parser *p, int precedence);
/* From after its opening bracket. */
struct node *parse_slice(struct parser *p, struct node *node);

#endif
