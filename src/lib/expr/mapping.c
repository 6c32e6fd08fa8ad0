/* Builds gathers whose positions follow from a rule, such as padding and windows. */
#include "expr/mapping.h"

#include <inttypes.h>

#include "base/sizes.h"
#include "expr/calls/function.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "expr/typing.h"
#include "expr/views.h"
#include "tensor/scalar.h"

/* A gather in the making. */
struct mapping {
    struct shape shape;
    struct axis_map maps[TNSR_MAX_RANK];
    uint64_t fill[2];
};

static struct mapping mapping_of(const struct node *x)
{
    struct mapping m = {.shape = node_shape(x)};
    for (int i = 0; i < x->rank; i++)
        m.maps[i] = axis_map_plain(i);
    return m;
}

static struct node *finish(struct graph *graph, struct node *x, struct mapping *m)
{
    return view_gather(graph, x, NULL, &m->shape,
                       (struct gathering){m->maps, {m->fill[0], m->fill[1]}});
}

/* An extent too large for any tensor stays so, without overflow. */
static int64_t capped(__int128 extent)
{
    return extent > INT64_MAX ? INT64_MAX : (int64_t)extent;
}

static void add_margins(struct mapping *m, int axis, enum edge edge, int64_t before, int64_t after)
{
    m->shape.dims[axis] = capped((__int128)m->shape.dims[axis] + before + after);
    m->maps[axis].start = -before;
    m->maps[axis].edge = before || after ? edge : EDGE_NEVER;
}

/* Spreads a number, a pair or a pair for each axis over [rank, 2]. */
static struct node *pairs_for_axes(struct graph *graph, const struct call *call, int index)
{
    struct node *given = graph_settle(graph, call->args[index]);
    graph->culprit = call->args[index];
    if (given && given->kind != NODE_CONSTANT)
        return graph_fail(graph, "pad: %s must be a number, a pair, or a pair for each axis",
                          call->parameters[index].name);
    return view_broadcast(graph, given, &(struct shape){2, {call->args[0]->rank, 2}});
}

/* Margins of one value share a gather. Later axes go over the corners, as in NumPy. */
static struct node *pad_with_values(struct graph *graph, struct node *x, const int64_t *widths,
                                    struct node *values)
{
    values = x->literal ? values : cast_for(graph, CAST_IN_EXPRESSION, values, x->dtype);
    values = cast_to_dtype(graph, values, x->stored_type);
    if (!values)
        return NULL;
    const int size = dtype_size(x->stored_type);
    struct mapping m = mapping_of(x);
    bool is_pending = false;
    for (int i = 0; x && i < 2 * x->rank; i++) {
        const char *value = (const char *)values->data + (int64_t)i * size;
        if (widths[i] == 0)
            continue;
        if (is_pending && memcmp(m.fill, value, (size_t)size) != 0) {
            x = finish(graph, x, &m);
            if (!x)
                return NULL;
            m = mapping_of(x);
        }
        copy_bytes(m.fill, value, size);
        m.shape.dims[i / 2] = capped((__int128)m.shape.dims[i / 2] + widths[i]);
        m.maps[i / 2].start -= i % 2 ? 0 : widths[i];
        m.maps[i / 2].edge = EDGE_FILL;
        is_pending = true;
    }
    return is_pending ? finish(graph, x, &m) : x;
}

struct node *build_pad(struct graph *graph, struct call *call)
{
    struct node *x = call->args[0];
    const int mode = (int)call->numbers[2];
    const struct node *given = pairs_for_axes(graph, call, 1);
    int64_t widths[2 * TNSR_MAX_RANK] = {0};
    if (!given)
        return NULL;
    if (!dtype_is_integer(given->dtype) || given->low < 0 || given->high > SHAPE_MAX_COUNT)
        return graph_fail(graph, "pad: the widths must be whole numbers, and not negative");
    for (int i = 0; i < 2 * x->rank; i++)
        widths[i] = (int64_t)scalar_get(given->stored_type, given->data, i);
    if (mode == EDGE_FILL)
        return pad_with_values(graph, x, widths, pairs_for_axes(graph, call, 3));
    struct mapping m = mapping_of(x);
    for (int64_t i = 0; i < x->rank; i++) {
        add_margins(&m, (int)i, (enum edge)mode, widths[2 * i], widths[2 * i + 1]);
        if (x->dims[i] == 0 && m.shape.dims[i] > 0)
            return graph_blame(graph, call->args[2],
                               "pad: axis %" PRId64 " is empty, so only a constant can extend it",
                               i);
    }
    return finish(graph, x, &m);
}

struct node *build_roll(struct graph *graph, struct call *call)
{
    const bool flattens = node_is_none(call->args[2]);
    struct node *x = flattens ? view_flatten(graph, call->args[0]) : call->args[0];
    const struct shape *shifts = &call->integers[1],
                       *axes = flattens ? &(struct shape){1} : &call->integers[2];
    if (!x)
        return NULL;
    if (shifts->rank != axes->rank && min64(shifts->rank, axes->rank) != 1)
        return graph_blame(graph, call->args[1], "roll: there are %d shifts for %d axes",
                           shifts->rank, axes->rank);
    struct mapping m = mapping_of(x);
    graph->culprit = call->args[2];
    for (int i = 0; i < max64(shifts->rank, axes->rank); i++) {
        const int axis = graph_axis(graph, axes->dims[axes->rank > 1 ? i : 0], x->rank);
        if (axis < 0)
            return NULL;
        const int64_t extent = max64(x->dims[axis], 1);
        m.maps[axis].start =
            (m.maps[axis].start - shifts->dims[shifts->rank > 1 ? i : 0] % extent) % extent;
        m.maps[axis].edge = EDGE_WRAP;
    }
    return view_reshape(graph, finish(graph, x, &m), SHAPE_OF(call->args[0]));
}

struct node *build_tile(struct graph *graph, struct call *call)
{
    struct node *x = call->args[0];
    const struct shape *counts = &call->integers[1];
    while (x && x->rank < counts->rank)
        x = view_new_axis(graph, x, 0);
    if (!x)
        return NULL;
    struct mapping m = mapping_of(x);
    graph->culprit = call->args[1];
    for (int i = 0, axis = x->rank - counts->rank; i < counts->rank; i++, axis++) {
        if (counts->dims[i] < 0)
            return graph_fail(graph, "tile: a count cannot be negative");
        m.shape.dims[axis] = capped((__int128)x->dims[axis] * counts->dims[i]);
        m.maps[axis].edge = EDGE_WRAP;
    }
    return finish(graph, x, &m);
}

struct node *build_repeat(struct graph *graph, struct call *call)
{
    const bool flattens = node_is_none(call->args[2]) || call->args[0]->rank == 0;
    struct node *x = flattens ? view_flatten(graph, call->args[0]) : call->args[0];
    const struct node *given = graph_settle(graph, call->args[1]);
    struct shape counts;
    const int axis = x && given ? call_axis(graph, call, 2, x->rank) : -1;
    if (axis < 0 || !graph_read_integers(graph, given, "repeats", &counts))
        return NULL;
    const int64_t count = counts.dims[0];
    graph->culprit = call->args[1];
    if (count < 0)
        return graph_fail(graph, "repeat: the count cannot be negative");
    struct mapping m = mapping_of(x);
    m.shape.dims[axis] = capped((__int128)x->dims[axis] * count);
    m.maps[axis].divisor = count;
    return finish(graph, x, &m);
}

struct node *mapping_diagonal(struct graph *graph, struct node *x, int rows, int columns,
                              int64_t offset)
{
    if (!x)
        return NULL;
    const int cut = offset < 0 ? rows : columns;
    const int64_t skipped = offset < 0 ? -max64(offset, -x->dims[cut]) : offset;
    if (offset)
        x = view_range(graph, x, cut, skipped, x->dims[cut]);
    if (offset && !x)
        return NULL;
    struct mapping m = {0};
    for (int i = 0; i < x->rank; i++) {
        m.maps[m.shape.rank] = axis_map_plain(i);
        m.shape.dims[m.shape.rank] = x->dims[i];
        m.shape.rank += i != rows && i != columns;
    }
    m.maps[m.shape.rank] = axis_map_plain(rows);
    m.maps[m.shape.rank].feeds |= 1U << columns;
    m.shape.dims[m.shape.rank++] = min64(x->dims[rows], x->dims[columns]);
    return finish(graph, x, &m);
}

struct node *build_diagonal(struct graph *graph, struct call *call)
{
    struct node *x = call->args[0];
    if (x->rank < 2)
        return graph_blame(graph, x, "diagonal: shape %s has fewer than two axes", SHAPE_TEXT(x));
    const int rows = call_axis(graph, call, 2, x->rank),
              columns = rows < 0 ? -1 : call_axis(graph, call, 3, x->rank);
    if (columns >= 0 && rows == columns)
        return graph_blame(graph, call->args[3], "axis %d is named twice", rows);
    return columns < 0 ? NULL
                       : mapping_diagonal(graph, x, rows, columns, call->integers[1].dims[0]);
}

/* A window's axes lie first in memory, so that the rows which kernels meet are long. But a wide one
 * along the last axis is a long row itself, and can be read as one. */
static bool is_row(const struct node *table, int axis, int64_t width)
{
    enum { SHORTEST_ROW = 64 };
    return axis == table->rank - 1 && width >= SHORTEST_ROW;
}

static bool add_window(struct graph *graph, struct mapping *m, int place, int axis, int64_t width)
{
    if (m->shape.rank == TNSR_MAX_RANK)
        return graph_fail(graph, "the rank is above the limit of %d", TNSR_MAX_RANK);
    for (int i = m->shape.rank++; i > place; i--) {
        m->maps[i] = m->maps[i - 1];
        m->shape.dims[i] = m->shape.dims[i - 1];
    }
    m->maps[place] = axis_map_plain(axis);
    m->maps[place].is_window = true;
    m->shape.dims[place] = width;
    return true;
}

struct node *build_windows(struct graph *graph, struct call *call)
{
    struct node *x = call->args[0];
    const struct shape *widths = &call->integers[1];
    const bool takes_all = node_is_none(call->args[2]);
    const int axis_count = takes_all ? x->rank : call->integers[2].rank;
    struct mapping m = mapping_of(x);
    struct shape from = {widths->rank}, to = {widths->rank};
    if (widths->rank != axis_count)
        return graph_blame(graph, call->args[1],
                           "sliding_window_view: window_shape has %d extents for %d axes",
                           widths->rank, axis_count);
    for (int i = 0; i < widths->rank; i++) {
        graph->culprit = call->args[2];
        const int axis = takes_all ? i : graph_axis(graph, call->integers[2].dims[i], x->rank);
        if (axis < 0)
            return NULL;
        if (widths->dims[i] < 0 || widths->dims[i] > m.shape.dims[i + axis])
            return graph_blame(graph, call->args[1],
                               "sliding_window_view: a window of %" PRId64
                               " does not fit axis %d of shape %s",
                               widths->dims[i], axis, SHAPE_TEXT(x));
        m.shape.dims[i + axis] -= widths->dims[i] - 1;
        from.dims[i] = widths->rank == 1 && is_row(x, axis, widths->dims[i]) ? x->rank : i;
        if (!add_window(graph, &m, (int)from.dims[i], axis, widths->dims[i]))
            return NULL;
        to.dims[i] = x->rank + i;
    }
    return view_move_axes(graph, finish(graph, x, &m), &from, &to);
}

/* A matrix's rows in blocks, on an axis of their own. Zeros fill the last block. */
struct node *build_blocks(struct graph *graph, struct call *call)
{
    struct node *x = call->args[0];
    const int axis = x->rank - 2;
    const int64_t rows = call->integers[1].dims[0], blocks = ceil_div(x->dims[axis], rows);
    struct mapping m = mapping_of(x);
    add_margins(&m, axis, EDGE_FILL, 0, blocks * rows - x->dims[axis]);
    x = finish(graph, x, &m);
    if (!x)
        return NULL;
    m = mapping_of(x);
    m.shape.dims[axis] = blocks;
    m.maps[axis].step = rows;
    return add_window(graph, &m, axis + 1, axis, rows) ? finish(graph, x, &m) : NULL;
}

enum resampling { LINEAR, CUBIC, NEAREST };

int64_t filtering_taps(const struct filtering *filtering, int64_t n)
{
    return ceil_div((filtering->is_cubic ? 4 : 2) * max64(n, filtering->size), filtering->size);
}

/* Element i of m has its centre at (i + 1/2) * n / m. The filter reaches one element to each side,
 * or two if it is cubic, and is stretched by n / m where the axis shrinks. Its weights are scaled
 * to sum to 1 over the elements that exist. */
static struct node *filter_axis(struct graph *graph, struct node *x, const struct filtering *f)
{
    const int axis = f->axis;
    const bool is_cubic = f->is_cubic;
    const int64_t n = x->dims[axis], size = f->size, stretch = max64(n, size),
                  reach = is_cubic ? 2 * stretch : stretch;
    const int64_t taps = filtering_taps(f, n), margin = ceil_div(reach, size);
    if (taps <= RESAMPLE_MOST_TAPS && size <= RESAMPLE_LONGEST_TAPPED && !x->literal)
        return filter_by_taps(graph, x, f);
    x = parse_unary(graph, "x * 1.0", x);
    if (!x)
        return NULL;
    struct mapping m = mapping_of(x);
    add_margins(&m, axis, EDGE_NEAREST, margin, margin + 1);
    x = finish(graph, x, &m);
    if (!x)
        return NULL;
    m = mapping_of(x);
    m.shape.dims[axis] = size;
    m.maps[axis].start = n + size - 2 * reach + 2 * size * margin;
    m.maps[axis].step = 2 * n;
    m.maps[axis].divisor = 2 * size;
    struct node *distance = FORMULA(
        graph,
        "i = arange(m); at = (i * (2 * n) + start) // (2 * m) - margin + arange(taps)[:, None];"
        "where((at >= 0) & (at < n), abs((2 * at + 1) * m - (2 * i + 1) * n) / (2 * stretch), 2)",
        {"m", graph_integer(graph, size)}, {"n", graph_integer(graph, n)},
        {"start", graph_integer(graph, m.maps[axis].start)},
        {"margin", graph_integer(graph, margin)}, {"taps", graph_integer(graph, taps)},
        {"stretch", graph_integer(graph, stretch)});
    struct node *weights = parse_unary(
        graph,
        is_cubic
            ? "where(x < 1, (1.5*x - 2.5)*x*x + 1, where(x < 2, ((2.5 - 0.5*x)*x - 4)*x + 2, 0))"
            : "maximum(1 - x, 0)",
        distance);
    const int place = is_row(x, axis, taps) ? x->rank : 0;
    if (!add_window(graph, &m, place, axis, taps))
        return NULL;
    struct shape lined_up = {m.shape.rank};
    for (int i = 0; i < lined_up.rank; i++)
        lined_up.dims[i] = 1;
    lined_up.dims[0] = taps;
    lined_up.dims[axis + 1] = size;
    return FORMULA(
        graph, "sum(where(w == 0, 0, x * w), 0)",
        {"x", view_move_axis(graph, finish(graph, x, &m), place, 0)},
        {"w", view_reshape(graph, parse_unary(graph, "x / sum(x, 0)", weights), &lined_up)});
}

static bool read_resampled_axes(struct graph *graph, struct call *call)
{
    const struct node *x = call->args[0];
    const int count = call->integers[1].rank;
    struct shape *axes = &call->integers[2];
    if (node_is_none(call->args[2]) && count < x->rank && x->dims[x->rank - 1] >= 2 &&
        x->dims[x->rank - 1] <= 4) {
        (void)graph_blame(graph, call->args[1],
                          "resample: the last axis of shape %s may hold a photograph's colours",
                          SHAPE_TEXT(x));
        for (; axes->rank < count; axes->rank++)
            axes->dims[axes->rank] = x->rank - 1 - count + axes->rank;
        error_hint(graph->error, "say which axes to resize: axes=%s", SHAPE_TEXT(axes));
        return false;
    }
    for (; node_is_none(call->args[2]) && axes->rank < min64(count, x->rank); axes->rank++)
        axes->dims[axes->rank] = max64(x->rank - count, 0) + axes->rank;
    if (axes->rank != count)
        return graph_blame(graph, call->args[1], "resample: size has %d extents for %d axes", count,
                           axes->rank);
    return node_is_none(call->args[2]) || call_axis_list(graph, call, 2, x->rank);
}

struct node *build_resample(struct graph *graph, struct call *call)
{
    struct node *x = call->args[0];
    const int method = (int)call->numbers[3];
    if (!read_resampled_axes(graph, call))
        return NULL;
    struct mapping m = mapping_of(x);
    struct node *floated = method == NEAREST ? x : parse_unary(graph, "x * 1.0", x);
    if (!floated)
        return NULL;
    struct filtering f = {.dtype = floated->dtype,
                          .is_cubic = method == CUBIC,
                          .is_finite = dtype_is_integer(x->dtype)};
    /* The first axis goes first: it is read in whole rows, and mostly leaves less to store. */
    for (int i = 0; x && i < call->integers[1].rank; i++) {
        const int axis = (int)call->integers[2].dims[i];
        const int64_t n = x->dims[axis], size = call->integers[1].dims[i];
        if (size < 1 || n < 1 || (__int128)size * n > SHAPE_MAX_COUNT)
            return graph_blame(graph, call->args[1],
                               "resample: axis %d of %" PRId64
                               " elements cannot become one of %" PRId64,
                               axis, n, size);
        m.shape.dims[axis] = size;
        m.maps[axis] = (struct axis_map){1U << axis, n, 2 * n, 2 * size, EDGE_NEVER};
        f.axis = axis;
        f.size = size;
        if (method != NEAREST && size != n)
            x = filter_axis(graph, x, &f);
    }
    x = x == call->args[0] ? floated : x;
    if (!x)
        return NULL;
    if (method == NEAREST)
        return finish(graph, x, &m);
    return x->literal ? x : graph_retype(graph, x, f.dtype);
}
