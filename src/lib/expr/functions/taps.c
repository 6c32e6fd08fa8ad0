/* Resampling an axis of ordinary length, as a weighted sum of a few gathers. That is one fused map,
 * with weights worked out here, where the general form in mapping.c is a fold over windows. */
#include <math.h>

#include "base/sizes.h"
#include "expr/cast.h"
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
                      void *weights, tnsr_dtype dtype)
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
            scalar_set(dtype, weights, k * size + i, own[k] / sum);
        }
    }
}

struct node *filter_by_taps(struct graph *graph, struct node *x, const struct filtering *f)
{
    const int64_t taps = min64(filtering_taps(f, x->dims[f->axis]), x->dims[f->axis]);
    const tnsr_dtype weighed =
        graph->all_f64 || dtype_part(f->dtype) == TNSR_F64 ? TNSR_F64 : TNSR_F32;
    int64_t *positions = graph_alloc(graph, taps * f->size, sizeof *positions);
    char *weights = graph_alloc(graph, taps * f->size, (size_t)dtype_size(weighed));
    struct shape shape = node_shape(x), lined_up = {x->rank};
    struct axis_map maps[TNSR_MAX_RANK];
    struct node *sum = NULL;
    if (!positions || !weights)
        return NULL;
    find_taps(f, x->dims[f->axis], taps, positions, weights, weighed);
    for (int i = 0; i < x->rank; i++) {
        maps[i] = axis_map_plain(i);
        lined_up.dims[i] = 1;
    }
    maps[f->axis].kind = MAP_LISTED;
    shape.dims[f->axis] = taps * (lined_up.dims[f->axis] = f->size);
    /* The taps are slices of one gather, so that a table that must be stored is stored once. */
    struct node *list =
        graph_constant(graph, TNSR_I64, &(struct shape){1, {taps * f->size}}, positions);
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
