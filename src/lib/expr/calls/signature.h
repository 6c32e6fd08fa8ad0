/* A function's parameters, which its row spells much as Python would:
 *
 *     "x, axis:axes=None, lo/min/a_min=None, mode:full|same='full', *operands"
 *
 * That is a name, any other names for it, a type, and a default, which has no ", " in it. The types
 * are int, ints, number, axis, axes, text, dtype, tensors, any, and a choice of words; without one
 * it is a tensor. A ? after the type, or a default of None, lets it be None. A * takes the
 * remaining positions. */
#ifndef TNSR_EXPR_SIGNATURE_H
#define TNSR_EXPR_SIGNATURE_H

#include <stdbool.h>

enum { MAX_PARAMETERS = 8, SIGNATURE_LENGTH = 256 };

enum parameter_type {
    PARAMETER_TENSOR,
    PARAMETER_INTEGERS, /* a whole number or a list of them: axes, a shape, a count */
    PARAMETER_INTEGER,
    PARAMETER_NUMBER,
    PARAMETER_TEXT,
    PARAMETER_CHOICE,
    PARAMETER_DTYPE,
    PARAMETER_TENSORS, /* a list of them */
    PARAMETER_ANY,
};

struct parameter {
    const char *name;
    const char *aliases;  /* with / between; or NULL */
    const char *choices;  /* with | between */
    const char *fallback; /* an expression; NULL where it must be given */
    enum parameter_type type;
    bool takes_none;
    bool takes_names; /* of the first argument's axes, in place of their numbers */
    bool takes_rest;
};

/* Its parameters point into its text, so it must stay where it is. */
struct signature {
    int count;
    struct parameter parameters[MAX_PARAMETERS];
    char text[SIGNATURE_LENGTH];
};

struct function;

void signature_read(struct signature *signature, const struct function *function);

/* As users see it: "sum(x, axis=None, keepdims=false)". */
struct signature_text {
    char text[SIGNATURE_LENGTH];
};

struct signature_text function_signature(const struct function *function);

#endif
