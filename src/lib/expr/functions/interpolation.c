/* interp_like: moves a tensor to another's coordinates, one axis after another. The neighbours and
 * their shares are worked out while the graph is built. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "expr/axes/axes.h"
#include "expr/axes/calendar.h"
#include "expr/calls/function.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "tensor/scalar.h"

enum { TURN = 360 };

struct point {
    long double value;
    int64_t position;
};

/* One axis's interpolation. Its lists have an item for each new value, and `pairs` two. */
struct taps {
    const struct axis *from, *to;
    bool is_nearest;
    int64_t *pairs;
    double *shares; /* of the second of each pair; NaN outside the grid */
    bool changes_nothing;
};

/* A coordinate's values, or its instants. `*epsilon` grows to its rounding. */
static struct point *read_points(struct graph *graph, const struct axis *axis,
                                 const struct time_units *units, double *epsilon)
{
    const int64_t count = axis->coordinate.count;
    struct node *values = cast_decode(graph, graph->coordinates->decode(graph, axis));
    uint64_t *numbers = graph_alloc(graph, count, sizeof *numbers);
    struct point *points = graph_alloc(graph, count + 1, sizeof *points); /* one more for a seam */
    instant when;
    if (!numbers || !points || !graph->stager->read(graph, values, numbers, NULL))
        return NULL;
    for (int64_t i = 0; i < count; i++) {
        points[i] = (struct point){scalar_get(values->stored_type, numbers, i), i};
        if (units)
            points[i].value =
                time_to_instant(units, points[i].value, &when) ? (long double)when : NAN;
    }
    if (!units && dtype_is_float(values->dtype))
        *epsilon = fmax(*epsilon, values->dtype == TNSR_F64 ? 4 * DBL_EPSILON : FLT_EPSILON);
    return points;
}

/* `*are_times` is false for what must have the same units. Degrees have many spellings. */
static bool match_units(struct graph *graph, const struct taps *t, struct time_units units[2],
                        bool *are_times)
{
    const struct quantity a = axis_quantity(t->from), b = axis_quantity(t->to);
    *are_times = time_units_parse(a.units, a.calendar, &units[0]) &&
                 time_units_parse(b.units, b.calendar, &units[1]);
    if (*are_times && !calendars_agree(units[0].calendar, units[1].calendar)) {
        (void)fail_data(graph->error,
                        "interp_like: '%s' has the calendar %s in one, and %s in the other", a.name,
                        calendar_name(units[0].calendar), calendar_name(units[1].calendar));
        return false;
    }
    const bool are_alike =
        a.units && b.units ? strcmp(a.units, b.units) == 0 || (text_starts_with(a.units, "deg") &&
                                                               text_starts_with(b.units, "deg"))
                           : !units_are_of_time(a.units) && !units_are_of_time(b.units);
    if (!*are_times && !are_alike)
        (void)fail_data(graph->error,
                        "interp_like: '%s' is in '%s' in one, and in '%s' in the other", a.name,
                        a.units ? a.units : "", b.units ? b.units : "");
    return *are_times || are_alike;
}

static int by_value(const void *left, const void *right)
{
    const struct point *a = left, *b = right;
    return (a->value > b->value) - (a->value < b->value);
}

/* Sorts the grid. Longitudes are first made to run on across a seam, and get their first once more,
 * a turn later, if they go all round. Returns the count, or -1. */
static int64_t prepare_grid(struct graph *graph, const struct axis *axis, struct point *grid)
{
    const bool is_cyclic = axis->coordinate.scale->is_longitude;
    int64_t count = axis->coordinate.count, rising = 0;
    long double widest = 0;
    bool is_sound = count > 0;
    for (int64_t i = 0; i < count; i++) {
        is_sound &= isfinite(grid[i].value);
        rising += i > 0 && grid[i].value > grid[i - 1].value;
    }
    for (int64_t i = 1; is_sound && is_cyclic && rising > 0 && rising < count - 1 && i < count; i++)
        grid[i].value -= TURN * roundl((grid[i].value - grid[i - 1].value) / TURN);
    if (is_sound)
        qsort(grid, (size_t)count, sizeof *grid, by_value);
    for (int64_t i = 1; is_sound && i < count; i++) {
        is_sound = grid[i].value > grid[i - 1].value;
        widest = fmaxl(widest, grid[i].value - grid[i - 1].value);
    }
    if (!is_sound) {
        (void)fail_data(graph->error,
                        "interp_like: the coordinate '%s' is empty, repeats a value or lacks one",
                        axis->name);
        return -1;
    }
    const long double seam = grid->value + TURN - grid[count - 1].value;
    if (is_cyclic && seam > 0 && seam < 1.01L * widest)
        grid[count++] = (struct point){grid->value + TURN, grid->position};
    return count;
}

/* A value that is within rounding of a point is that point, so a missing neighbour, or the grid's
 * edge, does not touch it. Half way, the nearest is the lower, as in SciPy. */
static void find_neighbours(struct taps *t, int64_t index, const struct point *grid, int64_t count,
                            long double value, long double tolerance)
{
    int64_t low = 0;
    for (int64_t high = count - 1; low < high;) {
        const int64_t middle = (low + high + 1) / 2;
        if (grid[middle].value - tolerance <= value)
            low = middle;
        else
            high = middle - 1;
    }
    const struct point *below = &grid[low], *above = &grid[min64(low + 1, count - 1)];
    double share = (double)((value - below->value) / (above->value - below->value));
    if (fabsl(value - below->value) <= tolerance)
        share = 0;
    else if (!(share > 0 && share < 1))
        share = NAN;
    else if (t->is_nearest)
        below = share > 0.5 ? above : below;
    t->shares[index] = t->is_nearest ? share * 0 : share;
    t->pairs[2 * index] = below->position;
    t->pairs[2 * index + 1] = t->shares[index] > 0 ? above->position : below->position;
    t->changes_nothing &= t->shares[index] == 0 && below->position == index;
}

static bool find_taps(struct graph *graph, void *context)
{
    struct taps *t = context;
    struct time_units units[2];
    double epsilon = 0;
    bool are_times;
    if (!match_units(graph, t, units, &are_times))
        return false;
    struct point *grid = read_points(graph, t->from, are_times ? &units[0] : NULL, &epsilon);
    const struct point *wanted =
        grid ? read_points(graph, t->to, are_times ? &units[1] : NULL, &epsilon) : NULL;
    const int64_t count = wanted ? prepare_grid(graph, t->from, grid) : -1;
    if (count < 0)
        return false;
    long double tolerance = epsilon * fmaxl(fabsl(grid->value), fabsl(grid[count - 1].value));
    for (int64_t i = 1; i < count; i++)
        tolerance = fminl(tolerance, (grid[i].value - grid[i - 1].value) / 64);
    t->changes_nothing = t->from->coordinate.count == t->to->coordinate.count;
    for (int64_t i = 0; i < t->to->coordinate.count; i++) {
        long double value = wanted[i].value;
        if (t->from->coordinate.scale->is_longitude &&
            (value < grid->value - tolerance || value > grid[count - 1].value + tolerance))
            value -= TURN * floorl((value - grid->value + tolerance) / TURN);
        find_neighbours(t, i, grid, count, value, tolerance);
    }
    return true;
}

static struct node *interpolate(struct graph *graph, struct node *x, int axis,
                                const struct axis *to, bool is_nearest)
{
    static const struct scale_rule same = {"c", "c"};
    const int64_t count = to->coordinate.count;
    struct taps t = {&x->axes[axis], to, is_nearest, graph_alloc(graph, 2 * count, sizeof *t.pairs),
                     graph_alloc(graph, count, sizeof *t.shares)};
    struct axis *axes;
    if (!t.pairs || !t.shares || !graph->stager->evaluate_now(graph, find_taps, &t))
        return NULL;
    struct node *moved = x;
    /* The shares count as literals, so they do not widen the result. */
    struct node *shares = graph_constant(graph, TNSR_F64, &(struct shape){1, {count}}, t.shares);
    if (shares)
        shares->literal = true;
    if (!t.changes_nothing)
        moved = FORMULA(
            graph,
            is_nearest ? "_nearest(x, pairs, shares, axis)" : "_between(x, pairs, shares, axis)",
            {"x", x}, {"shares", shares}, {"axis", graph_integer(graph, axis)},
            {"pairs", graph_constant(graph, TNSR_I64, &(struct shape){2, {count, 2}}, t.pairs)});
    moved = axes_editable(graph, moved, &axes);
    if (!moved)
        return NULL;
    COPY_ITEMS(axes, x->axes, x->rank);
    axes[axis] =
        (struct axis){to->name, to->coordinate, .is_unlimited = x->axes[axis].is_unlimited};
    return axis_compute_coordinate(graph, &axes[axis], &same, graph_integer(graph, 0), count)
               ? moved
               : NULL;
}

/* The axis of y that has the name of one of x, where both have a coordinate of numbers; or NULL. */
static const struct axis *find_shared(const struct node *x, int axis, const struct node *y)
{
    const struct scale *own = x->axes ? x->axes[axis].coordinate.scale : NULL;
    for (int i = 0; own && !own->is_text && y->axes && i < y->rank; i++)
        if (y->axes[i].coordinate.scale && strcmp(y->axes[i].name, x->axes[axis].name) == 0)
            return &y->axes[i];
    return NULL;
}

/* The axis that shrinks most goes first, as that leaves the others least to do. */
struct node *build_interp_like(struct graph *graph, struct call *call)
{
    const struct node *x = call->args[0], *y = call->args[1];
    struct node *moved = call_formula(graph, call, "_axes_like(_float(x), x)");
    uint32_t left = 0;
    for (int i = 0; i < x->rank; i++)
        left |= (uint32_t)(find_shared(x, i, y) != NULL) << i;
    if (!left) {
        (void)graph_fail(graph, "interp_like: the two have no coordinate of one name");
        error_hint(graph->error, "tnsr convert --rename gives a coordinate another name");
        return NULL;
    }
    while (moved && left) {
        int best = __builtin_ctz(left);
        double least = INFINITY;
        for (int i = 0; i < x->rank; i++) {
            const double growth = left >> i & 1 ? (double)find_shared(x, i, y)->coordinate.count /
                                                      (double)max64(x->dims[i], 1)
                                                : INFINITY;
            best = growth < least ? i : best;
            least = fmin(least, growth);
        }
        left &= ~(1U << best);
        moved = interpolate(graph, moved, best, find_shared(x, best, y), call->numbers[2] != 0);
    }
    return moved;
}
