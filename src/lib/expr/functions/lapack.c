/* The nodes of LAPACK's routines, from which tables/linalg.c makes NumPy's functions. They compute
 * in f64 or c128, and take each matrix whole. */
#include "base/sizes.h"
#include "expr/calls/function.h"
#include "expr/cast.h"
#include "expr/gufunc.h"
#include "expr/values.h"
#include "expr/views.h"

enum { MOST_RESULTS = 3 };

/* The shapes of one matrix's results. */
struct results {
    int count;
    struct shape shapes[MOST_RESULTS];
};

/* A call's second argument says whether vectors are wanted, and its third whether they are full;
 * or it is the right-hand side, or the columns of Q. */
static struct results results_of(const struct call *call)
{
    const struct node *a = call->args[0];
    const int64_t m = a->dims[a->rank - 2], n = a->dims[a->rank - 1], k = min64(m, n);
    const bool has_vectors = call->numbers[1] != 0, is_full = call->numbers[2] != 0;
    switch ((enum gufunc_op)call->function->primitive) {
    case GUFUNC_SOLVE: return (struct results){1, {{2, {n, call->args[1]->dims[a->rank - 1]}}}};
    case GUFUNC_SLOGDET: return (struct results){1, {{1, {2}}}};
    case GUFUNC_QR_Q: return (struct results){1, {{2, {m, call->integers[1].dims[0]}}}};
    case GUFUNC_QR_SIGNS: return (struct results){1, {{1, {n}}}};
    case GUFUNC_EIGH:
    case GUFUNC_EIG: return (struct results){has_vectors ? 2 : 1, {{1, {n}}, {2, {n, n}}}};
    case GUFUNC_SVD:
        return (struct results){has_vectors ? 3 : 1,
                                {{1, {k}}, {2, {m, is_full ? m : k}}, {2, {is_full ? n : k, n}}}};
    default: return (struct results){1, {{2, {k, n}}}};
    }
}

/* The results lie end to end in the last axis. */
static struct node *unpack(struct graph *graph, struct node *packed, const struct results *results)
{
    struct node *parts[MOST_RESULTS];
    const int batch = packed->rank - 1;
    if (batch + 2 > TNSR_MAX_RANK)
        return graph_fail(graph, "the rank is above the limit of %d", TNSR_MAX_RANK);
    for (int64_t i = 0, start = 0; i < results->count; i++) {
        const struct shape *own = &results->shapes[i];
        struct shape shape = shape_make(batch, packed->dims);
        COPY_ITEMS(shape.dims + batch, own->dims, own->rank);
        shape.rank += own->rank;
        parts[i] = view_reshape(
            graph, view_range(graph, packed, batch, start, start + shape_count(own)), &shape);
        start += shape_count(own);
    }
    return value_results(graph, results->count, parts, NULL);
}

struct node *build_lapack(struct graph *graph, struct call *call)
{
    const struct gufunc gufunc = {.op = (enum gufunc_op)call->function->primitive,
                                  .core_rank = 2,
                                  .is_full = call->numbers[2] != 0,
                                  .caller = graph->caller};
    const int count = gufunc.op == GUFUNC_SOLVE ? 2 : 1;
    const bool is_complex =
        dtype_is_complex(call->args[0]->dtype) || dtype_is_complex(call->args[count - 1]->dtype);
    const struct results results = results_of(call);
    struct shape core = results.count > 1 ? (struct shape){1} : results.shapes[0];
    struct node *operands[2];
    for (int i = 0; i < results.count && results.count > 1; i++) {
        if (shape_check(&results.shapes[i], TNSR_ERROR_USAGE, graph->error) != TNSR_OK)
            return NULL;
        core.dims[0] += shape_count(&results.shapes[i]);
    }
    for (int i = 0; i < count; i++)
        operands[i] = cast_to_dtype(graph, call->args[i], is_complex ? TNSR_C128 : TNSR_F64);
    struct node *node = apply_gufunc(graph, gufunc, &core, operands, count);
    if (!node)
        return NULL;
    node_set_type(node, is_complex || gufunc.op == GUFUNC_EIG ? TNSR_C128 : TNSR_F64);
    if (node_count(node) == 0 || node_count(operands[0]) == 0)
        node = view_zeros(graph, node->dtype, SHAPE_OF(node));
    else
        node = graph_finish(graph, node);
    return node && results.count > 1 ? unpack(graph, node, &results) : node;
}
