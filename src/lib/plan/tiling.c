/* Chooses a tile: from the smallest allowed, keep doubling whichever axis saves the most,
 * and then trade extent between axes while that saves more. */
#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "plan/planner.h"

/* Past this, a tile is held to cost as many times more. The link's speed is only a guess here, and
 * what crosses again is also read, or decoded, again. */
static const double BORNE_RESENDING = 1.15;

enum { BUFFER_ALIGNMENT = 256, ENOUGH_TASKS = 16, MOST_TASKS = 64 };
enum { EDGE = 64 }; /* extents that are not doublings are multiples of it, for whole vectors */

static const double TRIVIAL_NANOSECONDS = 1e6, SMALL_GAIN = 0.01, LARGE_GAIN = 0.1;

struct search {
    const struct pass_builder *builder;
    const struct pass *pass;
    unsigned respected;
    int64_t grain[MAX_AXES]; /* tiles aim to be multiples of it */
    int64_t smallest[MAX_AXES];
    double least_bytes; /* of that tile */
};

/* The forward-only accesses that are to be respected: the sink at index -1, and then the loads. */
static const struct access *forward_access(const struct search *s, int index)
{
    const struct step *step = index < 0 ? NULL : s->pass->steps[index];
    const struct access *access;
    if (!step)
        access = &s->pass->sink;
    else if (step->kind == STEP_LOAD)
        access = &step->access;
    else
        access = NULL;
    const bool respected = s->respected & (step ? RESPECT_SOURCES : RESPECT_SINK);
    return access && respected && access->store->access == STORE_FORWARD ? access : NULL;
}

/* Tiles may cut only those leading axes of a forward store that the loops take in its own order.
 * Loops (i, j) that read a pipe at (i, j) may cut both; at (j, i) they may cut only j, and at (j)
 * alone they may not cut i, or each i would read the pipe again. */
static axis_set uncuttable(const struct pass *pass, const struct access *access, bool late)
{
    axis_set whole = pass->outer | (late ? 0 : pass->streamed);
    for (int i = 0, previous = -1; i < access->rank; i++) {
        const struct coordinate *at = &access->coordinates[i];
        if (at->axis < 0)
            continue;
        const int nesting = at->axis + (pass->outer & AXIS(at->axis) ? 0 : MAX_AXES);
        if (at->step < 0 || nesting < previous)
            return whole | AXIS(at->axis);
        whole &= ~AXIS(at->axis);
        previous = nesting;
    }
    return whole;
}

/* A box of a forward store must be one stretch of it: after an axis above 1, all are whole. */
static void make_stretches(const struct search *s, int64_t *tile)
{
    for (bool changed = true; changed;) {
        changed = false;
        for (int index = -1; index < s->pass->step_count; index++) {
            const struct access *access = forward_access(s, index);
            bool inside = false;
            for (int i = 0; access && i < access->rank; i++) {
                const int axis = access->coordinates[i].axis;
                if (axis >= 0 && inside && tile[axis] != s->pass->extent[axis]) {
                    tile[axis] = s->pass->extent[axis];
                    changed = true;
                }
                inside |= axis >= 0 && tile[axis] > 1;
            }
        }
    }
}

static void note_grain(struct search *s, const struct access *access, int64_t *tile)
{
    const struct store *store = access->store;
    const int64_t *grain;
    if (store->access == STORE_CHUNKED)
        grain = store->chunk;
    else if (store->grain && shape_equal(&store->shape, SHAPE_OF(access)))
        grain = store->grain;
    else
        grain = NULL;
    tile = store->access == STORE_CHUNKED ? tile : NULL;
    for (int i = 0; grain && i < access->rank; i++) {
        const struct coordinate *at = &access->coordinates[i];
        if (at->axis < 0 || s->grain[at->axis] > 1)
            continue;
        s->grain[at->axis] = min64(ceil_div(grain[i], llabs(at->step)), s->pass->extent[at->axis]);
        if (tile)
            tile[at->axis] = s->grain[at->axis];
    }
}

/* A tile that cut small windows would send their span once for each piece. */
static axis_set window_axes(const struct pass *pass, const struct access *access)
{
    enum { LARGEST_WINDOW = 1 << 14 };
    const struct axis_map *maps = access->windows->maps;
    axis_set axes = 0;
    for (int i = 0; i < access->rank; i++) {
        for (int other = 0; other < i; other++) {
            const int a = access->coordinates[i].axis, b = access->coordinates[other].axis;
            if (a >= 0 && b >= 0 && maps[i].feeds == maps[other].feeds)
                axes |= AXIS(pass->extent[a] <= pass->extent[b] ? a : b);
        }
    }
    return cost_elements(pass->extent, axes) <= LARGEST_WINDOW ? axes : 0;
}

static void smallest_tile(struct search *s, int64_t *tile)
{
    const struct pass *pass = s->pass;
    for (int axis = 0; axis < MAX_AXES; axis++)
        s->grain[axis] = tile[axis] = 1;
    if (s->respected & RESPECT_SINK)
        note_grain(s, &pass->sink, tile);
    /* The copy of a chunked source into a spool is there to decode each chunk just once. */
    const bool copies_source = builder_only_copies(s->builder);
    axis_set whole = s->builder->whole;
    for (int index = -1; index < pass->step_count; index++) {
        if (index >= 0 && pass->steps[index]->kind == STEP_LOAD)
            note_grain(s, &pass->steps[index]->access, copies_source ? tile : NULL);
        if (index >= 0 && step_loads_span(pass->steps[index]))
            whole |= window_axes(pass, &pass->steps[index]->access);
        if (forward_access(s, index))
            whole |= uncuttable(pass, forward_access(s, index),
                                index < 0 ? !pass->scans : pass->steps[index]->late);
    }
    FOR_EACH_AXIS (axis, whole)
        tile[axis] = pass->extent[axis];
    make_stretches(s, tile);
}

/* How many times over such tiles send the input of windows, or a search's data. */
static double resending(const struct pass *pass, const int64_t *tile)
{
    double times = 1;
    for (int i = 0; i < pass->step_count; i++) {
        const struct step *step = pass->steps[i];
        if (step_loads_span(step))
            times = fmax(times, cost_sent_bytes(pass, step, tile) /
                                    cost_sent_bytes(pass, step, pass->extent));
        else if (step_ranks(step) && pass->device->own.tile_bytes)
            times = fmax(times, (1 + cost_crossing_bytes(pass, tile)) /
                                    (1 + cost_crossing_bytes(pass, pass->extent)));
    }
    return times;
}

/* The cost, plus what threads would lose by waiting for the last of too few tasks. */
static double rank_tile(const struct search *s, const int64_t *tile)
{
    const double tasks = cost_tiles(s->pass, tile, s->pass->outer) *
                         (double)cost_blocks(s->pass, tile) *
                         fmin(cost_tiles(s->pass, tile, s->pass->streamed), 1.5);
    return cost_of_pass(s->pass, tile) * (1 + 0.25 / tasks) *
           fmax(resending(s->pass, tile) / BORNE_RESENDING, 1);
}

int64_t tiling_share(const struct pass_builder *builder, int64_t parts)
{
    const struct device *device = builder->pass->device;
    const int64_t devices = builder->planner->plan->is_shared ? 2 : 1;
    return min64(builder->planner->request.memory / devices / parts / device->memory_copies,
                 device->largest_tile_bytes);
}

/* A tile's bytes, to hold against those shares. In a device's own memory, the largest tile that it
 * allows weighs as much as the largest share. */
static double weigh(const struct search *s, const int64_t *tile)
{
    const double bytes = cost_tile_bytes(s->pass, tile),
                 own = (double)s->pass->device->own.tile_bytes;
    return own > 0 ? fmax(cost_host_bytes(s->pass, tile),
                          bytes / own * (double)tiling_share(s->builder, 4))
                   : bytes;
}

/* Up to the size that suits the device a tile grows unless that leaves threads idle. Past that it
 * must earn its memory, and more so past the size at which sixteen threads still have work. */
static bool is_worth(const struct search *s, const int64_t *tile, double gain)
{
    const struct pass_builder *builder = s->builder;
    const double bytes = weigh(s, tile);
    /* Where even the smallest tile is large, as with a huge top-k, a little more is no burden. */
    if (gain > SMALL_GAIN && bytes <= 1.125 * s->least_bytes)
        return true;
    if (bytes > (double)tiling_share(builder, 4))
        return false;
    /* A card has few workers, and is full only with a large product. */
    if (s->pass->device->own.tile_bytes && gain > SMALL_GAIN / 4)
        return true;
    if (bytes / (double)cost_blocks(s->pass, tile) > (double)tiling_share(builder, 16))
        return gain > LARGE_GAIN;
    return gain >
           (bytes <= (double)s->pass->device->preferred_tile_bytes ? -SMALL_GAIN : SMALL_GAIN);
}

static bool can_halve(const struct search *s, const int64_t *tile, int axis)
{
    return tile[axis] % 2 == 0 && tile[axis] / 2 % s->grain[axis] == 0 &&
           tile[axis] / 2 >= s->smallest[axis];
}

struct move {
    double cost;
    int64_t tile[MAX_AXES];
};

/* Doubles one axis and, unless `halved` is -1, pays for it by halving another. */
static void consider(const struct search *s, const int64_t *tile, double current, int doubled,
                     int halved, struct move *best)
{
    const struct pass *pass = s->pass;
    struct move trial;
    if (tile[doubled] == pass->extent[doubled] ||
        (halved >= 0 && (halved == doubled || !can_halve(s, tile, halved))))
        return;
    COPY_ITEMS(trial.tile, tile, pass->rank);
    trial.tile[doubled] =
        min64(2 * tile[doubled],
              tile[doubled] < s->grain[doubled] ? s->grain[doubled] : pass->extent[doubled]);
    if (halved >= 0)
        trial.tile[halved] /= 2;
    make_stretches(s, trial.tile);
    trial.cost = rank_tile(s, trial.tile);
    const double gain = 1 - trial.cost / current;
    const bool is_free = halved >= 0 && weigh(s, trial.tile) <= weigh(s, tile);
    if (trial.cost < best->cost && (halved < 0 || gain > 0.002) &&
        (is_free || is_worth(s, trial.tile, gain)))
        *best = trial;
}

static bool improve(const struct search *s, int64_t *tile, bool by_trading)
{
    const double current = rank_tile(s, tile);
    struct move best = {.cost = INFINITY};
    for (int doubled = s->pass->rank - 1; doubled >= 0; doubled--)
        for (int halved = by_trading ? 0 : -1; halved < (by_trading ? s->pass->rank : 0); halved++)
            consider(s, tile, current, doubled, halved, &best);
    if (best.cost < INFINITY)
        COPY_ITEMS(tile, best.tile, s->pass->rank);
    return best.cost < INFINITY;
}

/* A tile that cannot double may still gain by taking what is left of the largest share. */
static void fill_share(const struct search *s, int64_t *tile)
{
    const struct pass *pass = s->pass;
    const double room = (double)tiling_share(s->builder, 4) / weigh(s, tile);
    for (int axis = 0; axis < pass->rank && room > 1 && room < 2; axis++) {
        int64_t trial[MAX_AXES];
        COPY_ITEMS(trial, tile, pass->rank);
        trial[axis] = min64((int64_t)((double)tile[axis] * room) / EDGE * EDGE, pass->extent[axis]);
        if (s->grain[axis] > 1 || trial[axis] <= tile[axis])
            continue;
        make_stretches(s, trial);
        if (is_worth(s, trial, 1 - rank_tile(s, trial) / rank_tile(s, tile))) {
            COPY_ITEMS(tile, trial, pass->rank);
            return;
        }
    }
}

/* Returns the rank of the tile that it ends with. */
static double descend(const struct search *s, int64_t *tile)
{
    while (improve(s, tile, false))
        continue;
    while (improve(s, tile, true))
        continue;
    fill_share(s, tile);
    return rank_tile(s, tile);
}

/* Whole rows make one long write, a gain that no step on the way to them shows. */
static void try_whole_rows(const struct search *s, int64_t *best, double best_rank)
{
    const struct pass *pass = s->pass;
    const struct order *order = &pass->result->order;
    const int last = order->rank ? order->axes[order->rank - 1] : -1;
    if (last < 0 || best[last] == pass->extent[last] || pass->sink.store->access != STORE_FILE)
        return;
    int64_t tile[MAX_AXES] = {0};
    COPY_ITEMS(tile, s->smallest, pass->rank);
    tile[last] = pass->extent[last];
    make_stretches(s, tile);
    const double gain = 1 - descend(s, tile) / best_rank;
    if (gain > 0 && is_worth(s, tile, gain))
        COPY_ITEMS(best, tile, pass->rank);
}

static bool is_symmetric_in(const struct step *step, axis_set axes)
{
    bool is = step->kind == STEP_MAP;
    if (!(step->order.set & axes) || step->kind == STEP_MATMUL)
        return !(step->order.set & axes) ||
               (step->is_symmetric && (step->row_axes | step->column_axes) == axes);
    for (int i = 0; is && i < step->arg_count; i++)
        is = is_symmetric_in(step->args[i], axes);
    return is;
}

/* The result's last two axes, if it is symmetric in them and its tiles may be written in any order.
 */
static axis_set mirrorable_axes(const struct search *s)
{
    const struct pass *pass = s->pass;
    const struct order *order = &pass->result->order;
    if (order->rank < 2 || pass->side_count || pass->scans || store_is_ordered(pass->sink.store) ||
        pass->sink.is_resident)
        return 0;
    const axis_set axes = AXIS(order->axes[order->rank - 2]) | AXIS(order->axes[order->rank - 1]);
    bool has_product = false;
    for (int i = 0; i < pass->step_count; i++) {
        if (forward_access(s, i))
            return 0;
        has_product |= pass->steps[i]->kind == STEP_MATMUL && (pass->steps[i]->order.set & axes);
    }
    return has_product && !(axes & s->builder->whole) && is_symmetric_in(pass->result, axes) ? axes
                                                                                             : 0;
}

/* Mirrored tiles must be square. The side is the longest that takes no more memory. */
static void make_square(const struct search *s, axis_set axes, int64_t *tile)
{
    const int row = axis_next(axes, 0), column = axis_next(axes, row + 1);
    const int64_t extent = s->pass->extent[row], least = min64(tile[row], tile[column]);
    const double bytes = weigh(s, tile);
    int64_t side = max64(tile[row], tile[column]);
    for (int64_t tiles = ceil_div(extent, side);; tiles += 1 + tiles / 16) {
        tile[row] = tile[column] = side =
            max64(least, min64(extent, round_up(ceil_div(extent, tiles), least < EDGE ? 1 : EDGE)));
        if (side == least || weigh(s, tile) <= bytes)
            return;
    }
}

struct tiling tiling_choose(const struct pass_builder *builder, unsigned respected)
{
    const struct pass *pass = builder->pass;
    struct search search = {.builder = builder, .pass = pass, .respected = respected};
    struct tiling tiling;
    smallest_tile(&search, search.smallest);
    search.least_bytes = weigh(&search, search.smallest);
    const bool is_trivial =
        weigh(&search, pass->extent) <=
            (double)min64(tiling_share(builder, 16), pass->device->preferred_tile_bytes) &&
        cost_of_pass(pass, pass->extent) < TRIVIAL_NANOSECONDS;
    COPY_ITEMS(tiling.tile, is_trivial ? pass->extent : search.smallest, MAX_AXES);
    try_whole_rows(&search, tiling.tile, descend(&search, tiling.tile));
    tiling.mirrored = mirrorable_axes(&search);
    if (tiling.mirrored)
        make_square(&search, tiling.mirrored, tiling.tile);
    /* The same number of tiles, but of even size. */
    for (int axis = 0; axis < pass->rank; axis++)
        if (search.grain[axis] == 1 && !(tiling.mirrored & AXIS(axis)))
            tiling.tile[axis] =
                min64(tiling.tile[axis],
                      round_up(ceil_div(pass->extent[axis],
                                        ceil_div(pass->extent[axis], tiling.tile[axis])),
                               EDGE));
    tiling.cost = cost_of_pass(pass, tiling.tile);
    tiling.fits = weigh(&search, tiling.tile) <= (double)tiling_share(builder, 4);
    return tiling;
}

/* With few result tiles, several tasks share each, for as long as merging them stays cheap. */
static int64_t choose_splits(const struct pass *pass)
{
    const int64_t results = pass_tiles(pass, pass->outer),
                  streamed = pass_tiles(pass, pass->streamed);
    double merge = 0, state_bytes = 0;
    bool reads_forward = false;
    for (int i = 0; i < pass->step_count; i++) {
        const struct step *step = pass->steps[i];
        /* Each split of a top-k has to find its own threshold. */
        const double byte = step_ranks(step) ? 4 : 0.4;
        merge += step->streamed ? 20000 + (double)step_state_bytes(step, pass->tile) * byte : 0;
        state_bytes += step->streamed ? (double)step_state_bytes(step, pass->tile) : 0;
        reads_forward |=
            step->kind == STEP_LOAD && !step->late && step->access.store->access == STORE_FORWARD;
    }
    /* The tiles of a scan are tasks where they would otherwise all wait for each other. */
    const bool relays = pass->scans && pass->device->works_in_place &&
                        (results == 1 || reads_forward || store_is_ordered(pass->sink.store));
    if ((pass->scans && !relays) || !pass->streamed ||
        (pass->mirrored && pass_tiles(pass, pass->mirrored) > 1))
        return 1;
    /* A merge takes the state across the link twice, which must add little to what crosses. */
    if (pass->device->own.tile_bytes)
        return (int64_t)fmin((double)min64(streamed, ceil_div(pass->device->most_workers, results)),
                             1 + cost_crossing_bytes(pass, pass->tile) /
                                     (100 * state_bytes * (double)results));
    /* A task would hold a pipe for all its tiles, and keep the other threads waiting. */
    if (reads_forward || relays)
        return merge * (double)(results * streamed) < pass->nanoseconds ? streamed : 1;
    /* Merging may take a tenth of the time to occupy sixteen cores, and far less beyond. */
    const double merges_per_result = pass->nanoseconds / (double)results / merge;
    const int64_t blocks = cost_blocks(pass, pass->tile), busy = results * blocks;
    const double wanted = fmax(fmin((double)ceil_div(ENOUGH_TASKS, busy), merges_per_result / 10),
                               fmin((double)ceil_div(MOST_TASKS, busy), merges_per_result / 200));
    /* A product in blocks has a large state, which is not worth doubling for a few more cores. */
    return busy >= ENOUGH_TASKS || (blocks > 1 && busy > ENOUGH_TASKS / 2)
               ? 1
               : max64(1, min64(streamed, (int64_t)wanted));
}

/* Results and states leave a device one at a time, after the loads have entered it. */
static void lay_out_host(struct pass *pass)
{
    int64_t loads = 0, leaving = (int64_t)cost_host_bytes(pass, pass->tile);
    for (int i = 0; i < pass->step_count; i++) {
        struct step *step = pass->steps[i];
        step->host_offset = pass->device->works_in_place ? step->offset : loads;
        if (step_loads_from_host(step))
            loads += round_up(step_host_bytes(step, pass->tile), BUFFER_ALIGNMENT);
        if (step->streamed && pass->splits > 1)
            leaving = max64(leaving, step_state_bytes(step, pass->tile));
    }
    pass->host_bytes = max64(loads, round_up(leaving, BUFFER_ALIGNMENT));
}

tnsr_status tiling_apply(const struct pass_builder *builder, const struct tiling *tiling)
{
    struct pass *pass = builder->pass;
    if (cost_tile_bytes(pass, tiling->tile) > 0x1p50 ||
        cost_tiles(pass, tiling->tile, pass->outer | pass->streamed) > 0x1p60)
        return fail_data(builder->planner->error, "the work is too large to plan");
    COPY_ITEMS(pass->tile, tiling->tile, pass->rank);
    pass->mirrored = tiling->mirrored;
    pass->nanoseconds = tiling->cost;

    pass->splits = choose_splits(pass);
    for (int i = 0; i < pass->step_count; i++) {
        struct step *step = pass->steps[i];
        step->state_offset = step->offset = pass->memory_bytes;
        pass->memory_bytes += round_up(step_bytes(step, pass->tile), BUFFER_ALIGNMENT);
        if (step_has_own_state(step)) {
            step->state_offset = pass->memory_bytes;
            pass->memory_bytes += round_up(step_state_bytes(step, pass->tile), BUFFER_ALIGNMENT);
        }
        if (step->kind == STEP_GUFUNC)
            pass->scratch_bytes += (int64_t)step->call->gufunc->scratch_bytes;
        if (step->kind == STEP_MATMUL)
            pass->matmul_flops += 2 * (double)tile_elements(pass->extent, step->order.set) *
                                  (double)tile_elements(pass->extent, step->inner_axes);
    }
    lay_out_host(pass);
    return TNSR_OK;
}
