/* The table of the functions that users call, and the builders that its rows name. */
#ifndef TNSR_EXPR_FUNCTION_H
#define TNSR_EXPR_FUNCTION_H

#include "expr/graph.h"

enum { MAX_PARAMETERS = 4 };

enum parameter_type {
    PARAMETER_TENSOR,
    PARAMETER_INTEGERS, /* a whole number or a list of them: axes, a shape, a count */
    PARAMETER_NUMBER,
};

struct parameter {
    const char *name;
    enum parameter_type type;
    const char *fallback; /* an expression; NULL where it must be given */
    bool takes_none;
};

/* A function with an argument for each parameter, checked against its type. */
struct call {
    const struct function *function;
    int count;
    int tensor_count; /* the leading parameters that take tensors */
    struct node *args[MAX_PARAMETERS];
    struct shape integers[MAX_PARAMETERS];
    double numbers[MAX_PARAMETERS];
};

typedef struct node *function_builder(struct graph *, struct call *);

struct function {
    const char *family, *name, *alias, *summary;
    struct parameter parameters[MAX_PARAMETERS];
    function_builder *build;
    /* Expressions over the parameters. `largest` is the largest value of x's dtype. */
    const char *definition;
    const char *on_integers;
    const char *on_complex; /* over a + bi and c + di, the first two operands */
    int primitive;          /* the op or the fold that the builder uses */
    bool passes_complex;    /* without on_complex, its builder takes complex numbers as they are */
};

extern const struct function function_table[];
extern const int function_count;

const struct function *function_find(const char *name);
/* Whether it is a function of NumPy's, which must not be taken for a misspelling of another. */
bool function_is_lacking(const char *name);

/* "sum(x, axis=None, keepdims=false)" */
struct signature_text {
    char text[128];
};

struct signature_text function_signature(const struct function *function);

/* apply.c: by the row's definition. The result has the dtype that the definition gives, or x's, or
 * the float dtype that x promotes to. */
function_builder build_definition, build_definition_as_x, build_definition_in_floats;
function_builder build_clip, build_transpose, build_reshape;

/* elementwise.c. A selection picks one of its operands, so equal dtypes are not widened. */
function_builder build_arithmetic, build_selection, build_float, build_comparison, build_bitwise,
    build_shift, build_invert, build_where, build_part, build_complex;

/* contraction.c */
function_builder build_reduction, build_scan, build_top, build_matmul;

#endif
