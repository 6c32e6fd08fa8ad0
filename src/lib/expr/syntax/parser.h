/* What the parts of the parser share. It descends recursively, and builds nodes as it goes. */
#ifndef TNSR_EXPR_SYNTAX_PARSER_H
#define TNSR_EXPR_SYNTAX_PARSER_H

#include "expr/parse.h"
#include "expr/views.h"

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
    int64_t repeated_bytes;     /* of the text that loops have read */
    bool is_formula;            /* it is tnsr's own */
    const struct table *spared; /* names of axes that a slice may give in vain, or NULL */
};

/* tokens.c. Skips blanks, which a line break is not. */
const char *parser_here(struct parser *p);
bool parser_accept(struct parser *p, const char *symbol);
/* The same for a whole word. */
bool parser_accept_word(struct parser *p, const char *word);
/* Fails, unless the symbol comes next. */
bool parser_expect(struct parser *p, const char *symbol);
/* Whether `name =` comes next. */
bool parser_at_keyword(struct parser *p);
char *parser_take_name(struct parser *p);
/* Returns the node. Where that is NULL, the failure is at the spot, unless it has one already. */
struct node *parser_blame(struct parser *p, const char *spot, struct node *node);
struct node *parser_unexpected(struct parser *p, const char *wanted);
bool parser_make_room(struct parser *p, void *array_pointer, int count, size_t size);
/* Counts text that is read again, or items that are copied, and fails past a limit. */
bool parser_spend(struct parser *p, int64_t bytes);
char *parse_quoted(struct parser *p);
struct node *parse_number(struct parser *p);
/* The closing quote of the text that begins here, or the end. */
const char *scan_quoted(const char *at);
/* The first of those characters outside brackets and quotes; or a closing bracket, or the end. */
const char *scan_until(const char *at, const char *stops);

/* lines.c: a copy of the same length, in which comments are blanks, as are the line breaks that end
 * no statement. */
char *lines_prepare(struct graph *graph, const char *text);

/* names.c */
bool parser_define(struct parser *p, struct binding binding);
/* NULL where it is neither assigned nor an operand. */
struct node *parser_find(const struct parser *p, const char *name);
/* A name or a call, with any prefix. */
struct node *parse_name(struct parser *p);
/* From after its dot. */
struct node *parse_attribute(struct parser *p, struct node *node);

/* expression.c: an expression whose operators all bind tighter than `precedence`. */
struct node *parse_above(struct parser *p, int precedence);
/* The subscripts and attributes that follow a value. */
struct node *parse_trailers(struct parser *p, struct node *node);
/* Takes the operator of `+=` and the like, and gives the name of its function; or NULL. */
const char *parse_augmenting(struct parser *p);

/* displays.c: lists, tuples and dictionaries, from after the opening bracket. */
struct node *parse_bracketed(struct parser *p, const char *closer);
struct node *parse_dictionary(struct parser *p);
/* An expression, or several with commas between. */
struct node *parse_sequence(struct parser *p);

/* The names before the = of an assignment, or after `for`. */
struct targets {
    const char **names;
    int count;
    bool unpacks;
};

bool parse_targets(struct parser *p, struct targets *targets);
bool parser_assign(struct parser *p, const struct targets *targets, struct node *value);
/* `NAMES in LIST`, from after `for`. It gives the list. */
struct node *parse_loop(struct parser *p, struct targets *targets);

/* subscript.c */
struct subscript {
    struct slice_item *items;
    const char **spots;
    struct named_item *named;
    int count, named_count;
};

/* From after its opening bracket. */
bool parse_subscript_items(struct parser *p, struct subscript *subscript);
struct node *subscript_take(struct parser *p, struct node *node, const struct subscript *subscript);
/* The node with a new value for the part that the subscripts take, one after another. */
struct node *subscript_assign(struct parser *p, struct node *node,
                              const struct subscript *subscripts, int count, struct node *value);

/* statements.c: the whole text. */
struct node *parse_statements(struct parser *p);

#endif
