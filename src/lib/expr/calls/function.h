/* The functions that users call: what a row of their tables is, and the builders that rows name. */
#ifndef TNSR_EXPR_FUNCTION_H
#define TNSR_EXPR_FUNCTION_H

#include "expr/calls/signature.h"
#include "expr/graph.h"

/* A function with an argument for each parameter, checked against its type. */
struct call {
    const struct function *function;
    const struct parameter *parameters;
    int count;
    struct node *args[MAX_PARAMETERS];
    struct shape integers[MAX_PARAMETERS];
    double numbers[MAX_PARAMETERS];  /* or which of its words a choice is */
    struct node *dtype, *by, *every; /* NULL unless that keyword was given */
};

typedef struct node *function_builder(struct graph *, struct call *);
/* Replaces the arguments by ones whose named axes line up. */
typedef bool function_aligner(struct graph *, struct call *);

/* What dtype= does. */
enum casting {
    CASTS_NOTHING, /* it is refused */
    CASTS_RESULT,
    CASTS_OPERANDS,  /* and then the result */
    CASTS_SAME_KIND, /* the same, but never floats to integers */
};

/* What by= and every= do. */
enum grouping_kind {
    GROUPS_REFUSED,
    GROUPS_FOLD,  /* it is made of folds, which then go by key */
    GROUPS_COUNT, /* the same, but an empty period gives 0 */
    GROUPS_SORT,  /* it needs each group's elements together */
};

/* A formula is written in the language of expressions, over the parameters. It may also have lines
 * that begin with `if`, `for`, `return` and `raise`, as in Python, and call the functions whose
 * names begin with _. */
struct function {
    const char *name;
    const char *parameters; /* see signature.h */
    const char *summary;    /* NULL for one that is not listed */
    const char *aliases;    /* with spaces between */
    const char *positions;  /* NumPy's parameters in order, where those are others */
    const char *cases;      /* a formula that runs first, and may return */
    const char *on_complex; /* over a + bi and c + di, the first two operands */
    const char *on_integers;
    const char *on_empty;
    const char *definition;
    function_builder *build; /* NULL where the definition is all */
    function_aligner *align; /* NULL where no axes of two arguments meet */
    int primitive;           /* the op, the fold or the gufunc that the builder uses */
    enum casting casts : 8;
    enum grouping_kind groups : 8;
    bool skips_nan;      /* for a builder that serves both forms */
    bool keeps_units;    /* those of its first argument */
    bool is_spread;      /* it keeps them only as differences do, which for times are no dates */
    bool passes_complex; /* without on_complex, its builder takes complex numbers as they are */
    bool aligns_within;  /* the calls in its formulas line up named axes, as a user's do */
};

struct family {
    const char *title;
    const char *prefix;          /* that reaches its functions, besides "np." */
    const struct function *rows; /* the last has no name */
};

/* Stands for the prefix in x.f(...). */
#define METHOD_PREFIX "ndarray."

/* It ends with NULL. */
extern const struct family *const function_families[];

/* Takes a prefix such as "numpy.linalg." off the text, and gives its usual spelling, or else NULL.
 */
const char *function_take_prefix(const char **text);
/* `prefix` may be NULL. A row whose name has the prefix comes before the bare one. */
const struct function *function_find(const char *prefix, const char *name);

/* apply.c: an argument's axis, or its axes as bits, where None means all. */
int call_axis(struct graph *graph, const struct call *call, int index, int rank);
bool call_axes(struct graph *graph, const struct call *call, int index, int rank, uint32_t *axes);
/* Makes the integers of a list of axes positive, and fails if one is named twice. */
bool call_axis_list(struct graph *graph, struct call *call, int index, int rank);
/* Builds a call whose arguments are bound and lined up. */
struct node *call_dispatch(struct graph *graph, struct call *call);
/* Evaluates a formula over the call's parameters. */
struct node *call_formula(struct graph *graph, const struct call *call, const char *formula);

/* apply.c: by the row's definition. The result has the dtype that the definition gives, or x's, or
 * the float dtype that x promotes to. */
function_builder build_definition, build_definition_as_x, build_definition_in_floats;

/* elementwise.c. A selection picks one of its operands, so equal dtypes are not widened. */
function_builder build_arithmetic, build_selection, build_float, build_comparison, build_bitwise,
    build_shift, build_invert, build_where, build_clip, build_part, build_complex;

/* contraction.c */
function_builder build_reduction, build_scan, build_top, build_matmul;

/* axes.c, making.c, shaping.c, mapping.c, indexing.c, bits.c and einsum.c */
function_builder build_coordinate;
function_builder build_arange, build_linspace, build_filled, build_eye, build_draw;
function_builder build_transpose, build_reshape, build_concatenate, build_stack, build_flip,
    build_broadcast_to, build_squeeze, build_expand_dims, build_swapaxes, build_moveaxis, build_cut,
    build_beside;
function_builder build_pad, build_roll, build_tile, build_repeat, build_diagonal, build_windows,
    build_blocks, build_resample;
function_builder build_take, build_take_along_axis, build_flatnonzero, build_argwhere;
function_builder build_view, build_einsum, build_contraction;

enum { DRAW_UNIT, DRAW_INTEGER, DRAW_UNSEEDED };
enum { QUANTILE_SKIPS_NAN = 1, QUANTILE_IN_PERCENT = 2 };
enum { FOURIER_IS_INVERSE = 1, FOURIER_IS_REAL = 2 };

/* order.c, counting.c, statistics.c, fourier.c, lapack.c and moving.c */
function_builder build_sort, build_quantile, build_median, build_unique, build_searchsorted;
function_builder build_bincount, build_histogram, build_tally;
function_builder build_average, build_diff, build_cov;
/* Gives the weights of an average the shape of x. */
bool average_spread_weights(struct graph *graph, struct call *call);
function_builder build_fourier, build_lapack, build_correlation;

/* grids.c and interpolation.c */
function_builder build_rolling, build_coarsen, build_interp_like;

/* typed.c: dtypes as values, and what formulas need of the graph. */
function_builder build_astype, build_typed, build_like, build_rounded, build_result_type,
    build_limits, build_length, build_tuple, build_axis, build_axes_like, build_keep, build_reused,
    build_now, build_provided, build_is_one_number, build_has_keys, build_is_for_vulkan;

/* align.c. For align_pair, the primitive says which two arguments meet, element by element. */
#define ARGUMENT_PAIR(first, later) ((first) * MAX_PARAMETERS + (later))
function_aligner align_elementwise, align_weights, align_observations, align_indices, align_product,
    align_contraction, align_rows, align_system, align_pair, align_einsum, align_concatenation,
    align_stack;

#endif
