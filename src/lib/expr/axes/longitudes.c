/* Looks up longitudes, which go round: -20 is 340, and a box may cross the grid's seam. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "expr/axes/lookup.h"
#include "expr/cast.h"
#include "expr/indexing.h"

enum { TURN = 360 };

struct grid {
    const double *values;
    int64_t count;
    double tolerance; /* the rounding of its dtype */
};

/* The whole turns that bring a longitude to `west`, or less than a turn east of it. */
static double shift_from(const struct grid *grid, double west, double longitude)
{
    return TURN * ceil((west - grid->tolerance - longitude) / TURN);
}

/* Of two that are as near, the eastern wins; of two copies of one, that which is nearer as a
 * number. */
static int64_t find_nearest(const struct grid *grid, double wanted)
{
    int64_t best = 0;
    for (int64_t i = 1; i < grid->count; i++) {
        const double own = remainder(grid->values[i] - wanted, TURN),
                     other = remainder(grid->values[best] - wanted, TURN);
        if (own == other ? fabs(grid->values[i] - wanted) < fabs(grid->values[best] - wanted)
                         : fabs(own) < fabs(other) || (own == -other && own > 0))
            best = i;
    }
    return best;
}

struct meridian {
    double longitude, shift;
    int64_t position;
};

static int eastwards(const void *left, const void *right)
{
    const struct meridian *a = left, *b = right;
    return (a->longitude > b->longitude) - (a->longitude < b->longitude);
}

/* The grid's meridians in the box, from west to east. One that it has twice, as 0 and 360, counts
 * once. `*is_plain` says that each lies in the box under a number that the grid has for it. */
static int64_t list_box(const struct grid *grid, double west, double east, struct meridian *box,
                        bool *is_plain)
{
    int64_t found = 0, kept = 0, plain = 0;
    for (int64_t i = 0; i < grid->count; i++) {
        const double shift = shift_from(grid, west, grid->values[i]);
        if (grid->values[i] + shift <= east + grid->tolerance)
            box[found++] = (struct meridian){grid->values[i] + shift, shift, i};
    }
    qsort(box, (size_t)found, sizeof *box, eastwards);
    for (int64_t i = 0, counted = -1; i < found; i++) {
        const double own = grid->values[box[i].position];
        if (kept == 0 || box[i].longitude - box[kept - 1].longitude > grid->tolerance)
            box[kept++] = box[i];
        else if (fabs(box[i].shift) < fabs(box[kept - 1].shift))
            box[kept - 1] = box[i];
        if (own >= west - grid->tolerance && own <= east + grid->tolerance && counted < kept) {
            counted = kept;
            plain++;
        }
    }
    *is_plain = plain == kept;
    return kept;
}

/* False where the box would fall into more runs than a grid in any sound order gives. */
static bool find_runs(const struct meridian *box, int64_t count, bool rises,
                      struct found_positions *found)
{
    struct longitude_run *run = NULL;
    for (int64_t i = 0; i < count; i++) {
        const struct meridian *own = &box[rises ? i : count - 1 - i];
        if (!run || own->position != run->start + run->count || own->shift != (double)run->shift) {
            if (found->run_count == MOST_LONGITUDE_RUNS)
                return false;
            run = &found->runs[found->run_count++];
            *run = (struct longitude_run){own->position, 0, (int64_t)own->shift};
        }
        run->count++;
    }
    return true;
}

bool longitudes_look_up(struct graph *graph, struct node *values, const struct lookup *lookup,
                        struct found_positions *found, bool *is_cyclic)
{
    enum { FARTHEST = 1000000 };
    const int64_t count = values->dims[0];
    const double west = (double)lookup->low.number;
    double east = lookup->is_nearest ? west : (double)lookup->high.number, low = INFINITY,
           high = -INFINITY;
    double *numbers = graph_alloc(graph, count, sizeof *numbers);
    struct meridian *box = graph_alloc(graph, count, sizeof *box);
    int64_t rising = 0;
    if (!numbers || !box ||
        !graph->stager->read(graph, cast_to_compute_type(graph, values, TNSR_F64), numbers, NULL))
        return false;
    const struct grid grid = {numbers, count,
                              values->dtype == TNSR_F64 ? 1e-9 : (double)FLT_EPSILON * TURN / 2};
    for (int64_t i = 0; i < count; i++) {
        if (!(fabs(numbers[i]) < FARTHEST))
            return true;
        low = fmin(low, numbers[i]);
        high = fmax(high, numbers[i]);
        rising += i > 0 && numbers[i] > numbers[i - 1];
    }
    /* An open range has no seam, and what spans two turns is a track or no degrees. */
    if (fabs(west) > FARTHEST || fabs(east) > FARTHEST || high - low >= 2 * TURN - 2)
        return true;
    if (lookup->is_nearest) {
        found->item = (struct slice_item){SLICE_INDEX, .start = find_nearest(&grid, west)};
        return *is_cyclic = true;
    }

    const bool crosses = east < west, is_monotonic = rising == 0 || rising == count - 1;
    bool is_plain;
    east += crosses ? shift_from(&grid, west, east) : 0;
    const int64_t kept = list_box(&grid, west, east, box, &is_plain);
    *is_cyclic = kept > 0 && (crosses || !is_plain || !is_monotonic) &&
                 find_runs(box, kept, 2 * rising >= count - 1, found);
    if (!*is_cyclic)
        found->run_count = 0;
    return true;
}

static struct node *take_run(struct graph *graph, struct node *x, int axis,
                             const struct longitude_run *run)
{
    static const struct scale_rule shifted = {"_shifted(c, n)", "_shifted(c, n)",
                                              .keeps_positions = true};
    struct node *part = view_range(graph, x, axis, run->start, run->start + run->count);
    struct axis *axes;
    if (run->shift == 0)
        return part;
    part = axes_editable(graph, part, &axes);
    if (!part || !axis_compute_coordinate(graph, &axes[axis], &shifted,
                                          graph_integer(graph, run->shift), run->count))
        return NULL;
    if (axes[axis].coordinate.scale)
        axes[axis].coordinate.scale->is_shifted = true;
    return part;
}

struct node *longitudes_take(struct graph *graph, struct node *x, int axis,
                             const struct found_positions *found)
{
    struct node *parts[MOST_LONGITUDE_RUNS];
    struct axis *axes;
    if (found->run_count == 1)
        return take_run(graph, x, axis, found->runs);
    for (int i = 0; i < found->run_count; i++)
        parts[i] = take_run(graph, x, axis, &found->runs[i]);
    struct node *box =
        axes_editable(graph, view_concat(graph, found->run_count, parts, axis), &axes);
    if (!box)
        return NULL;
    for (int i = 0; i < box->rank; i++)
        axes[i].chunk = x->axes[i].chunk;
    /* The join gives the coordinate. The values are gathered, which decodes each chunk only once.
     */
    struct node *taken = axes_copy(
        index_take(graph, axes_strip(graph, x), longitudes_positions(graph, found), axis), box);
    if (taken)
        taken->quantity = x->quantity;
    return taken;
}

struct node *longitudes_positions(struct graph *graph, const struct found_positions *found)
{
    struct shape shape = {1};
    for (int i = 0; i < found->run_count; i++)
        shape.dims[0] += found->runs[i].count;
    int64_t *positions = graph_alloc(graph, shape.dims[0], sizeof *positions), *next = positions;
    for (int i = 0; positions && i < found->run_count; i++)
        for (int64_t k = 0; k < found->runs[i].count; k++)
            *next++ = found->runs[i].start + k;
    return graph_constant(graph, TNSR_I64, &shape, positions);
}
