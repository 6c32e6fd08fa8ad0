/* The table of the functions that users call, and the builders that its rows name. */
#ifndef TNSR_EXPR_FUNCTION_H
#define TNSR_EXPR_FUNCTION_H

#include "expr/graph.h"

enum { MAX_PARAMETERS = 5 };

enum parameter_type {
    PARAMETER_TENSOR,
    PARAMETER_INTEGERS, /* a whole number or a list of them: axes, a shape, a count */
    PARAMETER_INTEGER,
    PARAMETER_NUMBER,
    PARAMETER_TEXT,
    PARAMETER_TENSORS, /* a list of them */
    PARAMETER_REST,    /* all further arguments, which become such a list */
};

struct parameter {
    const char *name;
    enum parameter_type type;
    const char *fallback; /* an expression; NULL where it must be given */
    bool takes_none;
    bool takes_names; /* of the first argument's axes, in place of their numbers */
};

/* A function with an argument for each parameter, checked against its type. */
struct call {
    const struct function *function;
    int count;
    struct node *args[MAX_PARAMETERS];
    struct shape integers[MAX_PARAMETERS];
    double numbers[MAX_PARAMETERS];
};

typedef struct node *function_builder(struct graph *, struct call *);
/* Replaces the arguments by ones whose named axes line up. */
typedef bool function_aligner(struct graph *, struct call *);

struct function {
    const char *family, *name, *alias, *summary;
    struct parameter parameters[MAX_PARAMETERS];
    function_builder *build;
    function_aligner *align; /* NULL where no axes of two arguments meet */
    /* Expressions over the parameters. `largest` is the largest value of x's dtype. */
    const char *definition;
    const char *on_integers;
    const char *on_empty;
    const char *condition, *complaint; /* the run fails where the condition is false */
    const char *on_complex;            /* over a + bi and c + di, the first two operands */
    int primitive;                     /* the op or the fold that the builder uses */
    bool keeps_units;                  /* those of its first argument */
    bool passes_complex; /* without on_complex, its builder takes complex numbers as they are */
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

/* apply.c: an argument's axis, or its axes as bits, where None means all. */
int call_axis(struct graph *graph, const struct call *call, int index, int rank);
bool call_axes(struct graph *graph, const struct call *call, int index, int rank, uint32_t *axes);
/* Makes the integers of a list of axes positive, and fails if one is named twice. */
bool call_axis_list(struct graph *graph, struct call *call, int index, int rank);
/* Which of a NULL-ended list of words the argument is, or -1. */
int call_choice(struct graph *graph, const struct call *call, int index, const char *const *words);
/* Evaluates a formula over the call's parameters. */
struct node *call_formula(struct graph *graph, const struct call *call, const char *formula);

/* apply.c: by the row's definition. The result has the dtype that the definition gives, or x's, or
 * the float dtype that x promotes to. */
function_builder build_definition, build_definition_as_x, build_definition_in_floats;
function_builder build_clip, build_transpose, build_reshape;

/* elementwise.c. A selection picks one of its operands, so equal dtypes are not widened. */
function_builder build_arithmetic, build_selection, build_float, build_comparison, build_bitwise,
    build_shift, build_invert, build_where, build_part, build_complex;

/* contraction.c */
function_builder build_reduction, build_scan, build_top, build_matmul;

/* axes.c, making.c, shaping.c, mapping.c, indexing.c, bits.c and einsum.c */
function_builder build_coordinate;
function_builder build_arange, build_linspace, build_filled, build_eye;
function_builder build_concatenate, build_stack, build_flip, build_broadcast_to, build_squeeze,
    build_expand_dims, build_swapaxes, build_moveaxis;
function_builder build_pad, build_roll, build_tile, build_repeat, build_diagonal, build_windows,
    build_resample;
function_builder build_take, build_take_along_axis, build_flatnonzero, build_argwhere;
function_builder build_view, build_einsum;

enum { QUANTILE_SKIPS_NAN = 1, QUANTILE_IN_PERCENT = 2 };

/* order.c, counting.c and statistics.c */
function_builder build_sort, build_quantile, build_median, build_unique, build_searchsorted;
function_builder build_bincount, build_histogram;
function_builder build_average, build_diff, build_cov;

/* align.c */
function_aligner align_elementwise, align_weights, align_observations, align_indices, align_product,
    align_einsum, align_concatenation, align_stack;

#endif
