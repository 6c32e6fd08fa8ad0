/* Builds a fold by key: in one pass where its state fits, and else band by band, so that each band
 * reads only its own elements. */
#include "expr/groups/bands.h"

#include <inttypes.h>

#include "base/sizes.h"
#include "expr/axes/axes.h"
#include "expr/cast.h"
#include "expr/indexing.h"
#include "expr/parse.h"
#include "expr/views.h"

/* Picking rows shorter than LONG_ROW from all over a file costs more than FEW_BANDS readings. */
enum { LEAST_BAND = 4096, FEW_BANDS = 16, MOST_BANDS = 1 << 16, LONG_ROW = 512, FAIR_READ = 8192 };

static int first_key_axis(const struct keyed *keyed)
{
    return __builtin_ctz(keyed->key_axes);
}

int keyed_axes_after(const struct keyed *keyed)
{
    int count = 0;
    for (int i = first_key_axis(keyed); i < keyed->operands[0]->rank; i++)
        count += !((keyed->key_axes | keyed->other_axes) >> i & 1);
    return count;
}

struct node *axes_of_bits(struct graph *graph, uint32_t bits)
{
    struct shape shape = {1};
    int64_t *axes = graph_alloc(graph, TNSR_MAX_RANK, sizeof *axes);
    for (int i = 0; axes && i < TNSR_MAX_RANK; i++)
        if (bits >> i & 1)
            axes[shape.dims[0]++] = i;
    return graph_constant(graph, TNSR_I64, &shape, axes);
}

struct node *keyed_axes(struct graph *graph, const struct keyed *keyed, int64_t first, int64_t end)
{
    const struct node *x = keyed->operands[0];
    struct shape shape = {x->rank};
    double repeats = 1;
    for (int i = 0; i < x->rank; i++) {
        shape.dims[i] = keyed->key_axes >> i & 1 ? x->dims[i] : 1;
        repeats *= keyed->other_axes >> i & 1 ? (double)x->dims[i] : 1;
    }
    struct node *axes = axes_of_bits(graph, keyed->key_axes | keyed->other_axes),
                *codes = view_reshape(graph, keyed->codes, &shape);
    struct keys *keys = graph_alloc(graph, 1, sizeof *keys);
    double *sizes = graph_alloc(graph, keyed->sizes ? end - first : 0, sizeof *sizes);
    if (!axes || !codes || !keys || !sizes)
        return NULL;
    for (int64_t i = first; keyed->sizes && i < end; i++)
        sizes[i - first] = (double)keyed->sizes[i] * repeats;
    *keys = (struct keys){codes, first_key_axis(keyed), first, end - first,
                          keyed->sizes ? sizes : NULL};
    axes->keys = keys;
    return axes;
}

static bool merge_key_axes(struct graph *graph, struct keyed *keyed)
{
    const struct node *x = keyed->operands[0];
    const int axis = first_key_axis(keyed);
    struct shape from = {0}, to = {0}, merged = {0};
    uint32_t others = 0;
    if (keyed->codes->rank == 1)
        return true;
    for (int i = 0; i < x->rank; i++) {
        const bool is_key = keyed->key_axes >> i & 1;
        if (is_key) {
            to.dims[to.rank++] = axis + from.rank;
            from.dims[from.rank++] = i;
        }
        others |= (keyed->other_axes >> i & 1) << merged.rank;
        if (!is_key || i == axis)
            merged.dims[merged.rank++] = is_key ? node_count(keyed->codes) : x->dims[i];
    }
    for (int i = 0; i < 2 && keyed->operands[i]; i++) {
        keyed->operands[i] =
            view_reshape(graph, view_move_axes(graph, keyed->operands[i], &from, &to), &merged);
        if (!keyed->operands[i])
            return false;
    }
    keyed->key_axes = 1U << axis;
    keyed->other_axes = others;
    keyed->codes = view_flatten(graph, keyed->codes);
    return keyed->codes != NULL;
}

struct node *keyed_order(struct graph *graph, struct keyed *keyed)
{
    if (!merge_key_axes(graph, keyed))
        return NULL;
    if (keyed->rises)
        return graph_index(graph, keyed->codes->dims[0]);
    return graph->stager->keep(graph, parse_unary(graph, "argsort(x)", keyed->codes), false);
}

/* The elements beside each key that a tile must hold: a chunk's, or a read of a fair length. */
static int64_t count_beside(const struct keyed *keyed)
{
    const struct node *x = keyed->operands[0];
    int64_t in_chunk = 1, in_row = 1;
    for (int i = 0; i < x->rank; i++) {
        if ((keyed->key_axes | keyed->other_axes) >> i & 1)
            continue;
        in_chunk *= x->axes ? max64(min64(x->axes[i].chunk, x->dims[i]), 1) : 1;
        in_row *= i > first_key_axis(keyed) ? max64(x->dims[i], 1) : 1;
    }
    return max64(in_chunk, min64(in_row, FAIR_READ));
}

/* Bands of long rows cost nothing but their passes, so they are kept small. Those of short rows in
 * no order each read all, so they take most of the memory. */
static int64_t band_width(struct graph *graph, const struct keyed *keyed, int bytes)
{
    const int64_t memory = graph->stager->memory(graph), beside = count_beside(keyed);
    if (beside >= LONG_ROW || keyed->rises)
        return max64(max64(memory / 32 / beside / bytes, LEAST_BAND / beside),
                     ceil_div(keyed->count, MOST_BANDS));
    return max64(memory / 4 * 3 / beside / bytes, LEAST_BAND / beside);
}

bool keyed_fits(struct graph *graph, const struct keyed *keyed, int bytes)
{
    return keyed->count <= band_width(graph, keyed, bytes);
}

/* Each band is to read only its own, so all are brought into the order of their codes. Only the
 * positions from `start` up to `end` of that order are taken. */
static bool take_in_order(struct graph *graph, struct keyed *keyed, struct node *order,
                          int64_t start, int64_t end)
{
    const int axis = first_key_axis(keyed);
    struct node *positions = view_range(graph, order, 0, start, end);
    for (int i = 0; i < 2 && keyed->operands[i]; i++) {
        struct node *x = keyed->operands[i];
        keyed->operands[i] = keyed->rises ? view_range(graph, x, axis, start, end)
                                          : index_take(graph, x, positions, axis);
        if (!keyed->operands[i])
            return false;
    }
    keyed->codes = keyed->rises ? view_range(graph, keyed->codes, 0, start, end)
                                : index_take(graph, keyed->codes, positions, 0);
    return keyed->codes != NULL;
}

/* Sorts the elements of the groups from `first` up to `end`, and finds where each band begins. */
static bool sort_for_bands(struct graph *graph, struct keyed *keyed, int64_t first, int64_t end,
                           int64_t width, int64_t *starts)
{
    const int64_t bands = ceil_div(end - first, width);
    struct node *order = keyed_order(graph, keyed);
    if (!order)
        return false;
    struct node *found = FORMULA(
        graph, "searchsorted(codes, minimum(first + arange(bands + 1) * width, end))",
        {"codes", keyed->rises ? keyed->codes : parse_unary(graph, "sort(x)", keyed->codes)},
        {"first", graph_integer(graph, first)}, {"end", graph_integer(graph, end)},
        {"bands", graph_integer(graph, bands)}, {"width", graph_integer(graph, width)});
    if (!graph_inspect(graph, cast_to_compute_type(graph, found, TNSR_I64), starts,
                       graph->caller) ||
        !take_in_order(graph, keyed, order, starts[0], starts[bands]))
        return false;
    for (int64_t band = bands; band >= 0; band--)
        starts[band] -= starts[0];
    keyed->rises = true;
    return true;
}

struct node *keyed_fold(struct graph *graph, struct keyed keyed, int64_t first, int64_t end,
                        int bytes, keyed_reducer *reduce, const void *context)
{
    const int64_t width = band_width(graph, &keyed, bytes), bands = ceil_div(end - first, width);
    const bool is_cheap_to_sort = keyed.rises || count_beside(&keyed) >= LONG_ROW,
               sorts = bands > FEW_BANDS || (is_cheap_to_sort && width < keyed.count) ||
                       (is_cheap_to_sort && end - first < keyed.count);
    if (bands > MOST_BANDS)
        return graph_fail(graph,
                          "%" PRId64 " groups or bins are more than the limit of %" PRId64
                          " for this --mem",
                          end - first, width * MOST_BANDS);
    struct node **parts = graph_alloc(graph, bands, sizeof(struct node *));
    int64_t *starts = graph_alloc(graph, bands + 1, sizeof *starts);
    if (!parts || !starts || (sorts && !sort_for_bands(graph, &keyed, first, end, width, starts)))
        return NULL;
    for (int64_t band = 0; band < bands; band++) {
        const int64_t own_first = first + band * width;
        struct keyed own = keyed;
        if (sorts && !take_in_order(graph, &own, own.codes, starts[band], starts[band + 1]))
            return NULL;
        struct node *axes = keyed_axes(graph, &own, own_first, min64(own_first + width, end));
        parts[band] = axes ? reduce(graph, context, own.operands, axes) : NULL;
        if (!parts[band])
            return NULL;
    }
    if (bands == 1)
        return parts[0];
    return FORMULA(graph, "concatenate(parts, axis)",
                   {"parts", graph_items(graph, (int)bands, parts)},
                   {"axis", graph_integer(graph, -1 - keyed_axes_after(&keyed))});
}
