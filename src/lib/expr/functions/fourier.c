/* Types a Fourier transform along one axis. */
#include <inttypes.h>
#include <math.h>

#include "base/sizes.h"
#include "expr/calls/function.h"
#include "expr/cast.h"
#include "expr/gufunc.h"
#include "expr/parse.h"
#include "expr/typing.h"
#include "expr/views.h"

enum norm { NORM_BACKWARD, NORM_ORTHO, NORM_FORWARD };

static double scale_of(enum norm norm, bool is_inverse, int64_t n)
{
    if (norm == NORM_ORTHO)
        return 1 / sqrt((double)n);
    return is_inverse == (norm == NORM_BACKWARD) ? 1 / (double)n : 1;
}

/* Cuts the axis, or pads it with zeros. */
static struct node *with_length(struct graph *graph, struct node *x, int axis, int64_t length)
{
    if (length <= x->dims[axis])
        return length == x->dims[axis] ? x : view_range(graph, x, axis, 0, length);
    return FORMULA(graph, "pad(x, (arange(x.ndim)[:, None] == axis) * [0, more])", {"x", x},
                   {"axis", graph_integer(graph, axis)},
                   {"more", graph_integer(graph, length - x->dims[axis])});
}

/* Its parameters are x, n, axis and norm. */
struct node *build_fourier(struct graph *graph, struct call *call)
{
    enum { COPIES = 4 };
    struct node *x = call->args[0];
    const bool is_inverse = call->function->primitive & FOURIER_IS_INVERSE,
               is_real = call->function->primitive & FOURIER_IS_REAL;
    const bool takes_real = is_real && !is_inverse, gives_real = is_real && is_inverse;
    const int axis = call_axis(graph, call, 2, x->rank);
    if (axis < 0)
        return NULL;
    int64_t n = gives_real ? 2 * (x->dims[axis] - 1) : x->dims[axis];
    if (!node_is_none(call->args[1]))
        n = call->integers[1].dims[0];
    if (n < 1 || n > SHAPE_MAX_COUNT)
        return graph_blame(graph, call->args[1],
                           "%s: %" PRId64 " is not a number of points that it can take",
                           graph->caller, n);

    const bool is_double = typing_promote_to_float(x, x) == TNSR_F64;
    const tnsr_dtype part = typing_float_type(graph, is_double ? TNSR_F64 : TNSR_F32, x, x),
                     whole = part == TNSR_F64 ? TNSR_C128 : TNSR_C64,
                     complex_dtype = is_double ? TNSR_C128 : TNSR_C64;
    struct gufunc gufunc = {.op = GUFUNC_FFT,
                            .core_rank = 1,
                            .is_inverse = is_inverse,
                            .caller = graph->caller,
                            .scale = scale_of((enum norm)call->numbers[3], is_inverse, n)};
    if (is_real)
        gufunc.op = is_inverse ? GUFUNC_IRFFT : GUFUNC_RFFT;
    x = with_length(graph, x, axis, gives_real ? n / 2 + 1 : n);
    x = x ? gufunc_make_rows(graph, x, 1U << axis, (int64_t)COPIES * dtype_size(whole)) : NULL;
    x = takes_real ? cast_to_compute_type(graph, x, part) : cast_to_dtype(graph, x, whole);
    struct node *node =
        apply_gufunc(graph, gufunc, &(struct shape){1, {takes_real ? n / 2 + 1 : n}}, &x, 1);
    if (!node)
        return NULL;
    node_set_type(node, gives_real ? part : whole);
    node->dtype = gives_real ? dtype_part(complex_dtype) : complex_dtype;
    node->literal = call->args[0]->literal;
    node->floats_alone = false;
    return view_move_axis(graph, graph_finish(graph, node), node->rank - 1, axis);
}
