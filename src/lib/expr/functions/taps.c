/* Resampling an axis of ordinary length, with weights that are worked out here, where the general
 * form in mapping.c is a fold over windows. A kernel takes what a tile holds whole along that axis.
 * Anything else, and all on Vulkan, is one fused map over a few gathers. */
#include <math.h>

#include "base/sizes.h"
#include "expr/cast.h"
#include "expr/gufunc.h"
#include "expr/mapping.h"
#include "expr/parse.h"
#include "expr/views.h"
#include "tensor/scalar.h"

static double weigh(double x, bool is_cubic)
{
    if (!is_cubic)
        return fmax(1 - x, 0);
    if (x < 1)
        return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
}

/* Both arrays are [taps][size]. Near an edge the taps are moved inside, where some weigh nothing.
 */
static void find_taps(const struct filtering *f, int64_t n, int64_t taps, int64_t *positions,
                      double *weights)
{
    const int64_t size = f->size, stretch = max64(n, size),
                  reach = f->is_cubic ? 2 * stretch : stretch;
    for (int64_t i = 0; i < size; i++) {
        const int64_t centre = (2 * i + 1) * n,
                      first = min64(max64(centre + size - 2 * reach, 0) / (2 * size), n - taps);
        double own[RESAMPLE_MOST_TAPS], sum = 0;
        for (int64_t k = 0; k < taps; k++)
            sum += own[k] =
                weigh(fabs((double)((2 * (first + k) + 1) * size - centre)) / (double)(2 * stretch),
                      f->is_cubic);
        for (int64_t k = 0; k < taps; k++) {
            positions[k * size + i] = first + k;
            weights[k * size + i] = own[k] / sum;
        }
    }
}

static struct node *by_kernel(struct graph *graph, struct node *x, const struct filtering *f,
                              const struct gufunc *gufunc, tnsr_dtype weighed)
{
    const int last = x->rank - 1;
    x = cast_to_compute_type(graph, view_move_axis(graph, x, f->axis, last), weighed);
    struct node *node = apply_gufunc(graph, *gufunc, &(struct shape){1, {f->size}}, &x, 1);
    if (node)
        node_set_type(node, weighed);
    return view_move_axis(graph, graph_finish(graph, node), last, f->axis);
}

static struct node *by_gathers(struct graph *graph, struct node *x, const struct filtering *f,
                               const struct gufunc *gufunc, tnsr_dtype weighed)
{
    const int64_t taps = gufunc->table_count;
    char *weights = graph_alloc(graph, taps * f->size, (size_t)dtype_size(weighed));
    struct shape shape = node_shape(x), lined_up = {x->rank};
    struct axis_map maps[TNSR_MAX_RANK];
    struct node *sum = NULL;
    if (!weights)
        return NULL;
    for (int64_t i = 0; i < taps * f->size; i++)
        scalar_set(weighed, weights, i, gufunc->numbers[i]);
    for (int i = 0; i < x->rank; i++) {
        maps[i] = axis_map_plain(i);
        lined_up.dims[i] = 1;
    }
    maps[f->axis].kind = MAP_LISTED;
    shape.dims[f->axis] = taps * (lined_up.dims[f->axis] = f->size);
    /* The taps are slices of one gather, so that a table that must be stored is stored once. */
    struct node *list =
        graph_constant(graph, TNSR_I64, &(struct shape){1, {taps * f->size}}, gufunc->table);
    struct node *all = list ? view_gather(graph, x, list, &shape, (struct gathering){maps}) : NULL;
    if (!all)
        return NULL;
    for (int64_t k = 0; k < taps && (k == 0 || sum); k++) {
        struct node *taken = view_range(graph, all, f->axis, k * f->size, (k + 1) * f->size);
        struct node *term = FORMULA(
            graph, f->is_finite ? "x * w" : "where(w == 0, 0, x * w)",
            {"x", dtype_is_integer(x->dtype) ? cast_to_dtype(graph, taken, weighed) : taken},
            {"w", graph_constant(graph, weighed, &lined_up,
                                 weights + k * f->size * dtype_size(weighed))});
        sum = k == 0 ? term : FORMULA(graph, "a + b", {"a", sum}, {"b", term});
    }
    return sum;
}

struct node *filter_by_taps(struct graph *graph, struct node *x, const struct filtering *f)
{
    enum { RUN_ELEMENTS = 1024 };
    const int64_t length = x->dims[f->axis], taps = min64(filtering_taps(f, length), length),
                  inner = dims_count(x->rank - f->axis - 1, x->dims + f->axis + 1);
    const tnsr_dtype weighed =
        graph->all_f64 || dtype_part(f->dtype) == TNSR_F64 ? TNSR_F64 : TNSR_F32;
    int64_t *positions = graph_alloc(graph, taps * f->size, sizeof *positions);
    double *weights = graph_alloc(graph, taps * f->size, sizeof *weights);
    if (!positions || !weights)
        return NULL;
    find_taps(f, length, taps, positions, weights);
    const struct gufunc gufunc = {.op = GUFUNC_RESAMPLE,
                                  .core_rank = 1,
                                  .numbers = weights,
                                  .table = positions,
                                  .table_count = taps};
    const bool suits_kernel =
        !graph->is_for_vulkan && !dtype_is_complex(x->dtype) && node_count(x) > 0 &&
        max64(length, f->size) * min64(inner, RUN_ELEMENTS) * dtype_size(weighed) <=
            max64(graph->stager->memory(graph) / 32, 4 * MIB);
    return (suits_kernel ? by_kernel : by_gathers)(graph, x, f, &gufunc, weighed);
}
