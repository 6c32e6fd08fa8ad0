/* Rough times, in nanoseconds on one core. They only rank tiles, so their ratios are what counts.
 */
#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "plan/planner.h"
#include "store/gathered.h"

static const double READ_BYTE = 0.1, WRITE_CALL = 3000, WRITE_BYTE = 0.25;
/* Scattered runs land in small pages of the file cache, so their first bytes cost more. */
static const double SCATTERED_BYTE = 0.5, SCATTERED_SPAN = 64 * 1024;
static const double MEMORY_RUN = 10, MEMORY_BYTE = 0.05, PICKED_RUN = 0.7;
static const double CACHE_BYTES = 1 << 20, UNCACHED_BYTE = 0.2;
static const double STORED_IN_MEMORY_BYTE = 0.15, STORED_ON_DISK_BYTE = 0.5;
static const double CHUNK_CALL = 4000, CHUNK_BYTE = 2;
static const double STEP_CALL = 150, ELEMENT_OP = 0.1, PACKED_ELEMENT = 0.5;
static const double SUMMED_IN_REGISTERS =
    512; /* terms of a product, between visits to its result */

double cost_elements(const int64_t *tile, axis_set axes)
{
    double count = 1;
    FOR_EACH_AXIS (axis, axes)
        count *= (double)tile[axis];
    return count;
}

double cost_tiles(const struct pass *pass, const int64_t *tile, axis_set axes)
{
    double count = 1;
    FOR_EACH_AXIS (axis, axes)
        count *= (double)ceil_div(pass->extent[axis], tile[axis]);
    return count;
}

/* Tiles at the edges are smaller, so the mean tile is what work is in proportion to. */
static double mean_count(const struct pass *pass, const int64_t *tile, int axis)
{
    return axis < 0 ? 1 : (double)pass->extent[axis] / cost_tiles(pass, tile, AXIS(axis));
}

static double mean_elements(const struct pass *pass, const int64_t *tile, axis_set axes)
{
    return cost_elements(pass->extent, axes) / cost_tiles(pass, tile, axes);
}

/* Counts the chunks that a mean tile touches. With chunks of 100 rows, tiles of 200 touch two each;
 * tiles of 150 touch two as well, as every other cut falls inside a chunk. */
static double chunked_cost(const struct pass *pass, const struct access *access,
                           const int64_t *tile)
{
    double touched = 1, bytes = dtype_size(access->store->dtype);
    for (int i = 0; i < access->rank; i++) {
        const struct coordinate *at = &access->coordinates[i];
        const int64_t chunk = access->store->chunk[i];
        bytes *= (double)chunk;
        if (at->axis < 0)
            continue;
        const int64_t span = tile[at->axis] * llabs(at->step), edge = at->start + (at->step < 0);
        const double chunks =
            ceil((double)(pass->extent[at->axis] * llabs(at->step)) / (double)chunk);
        const double cuts = cost_tiles(pass, tile, AXIS(at->axis)) - 1;
        /* Each cut that does not fall between chunks makes one chunk count twice. */
        const bool strays =
            edge % chunk || access->store->off_grid || access_halo(access, at->axis);
        double aligned = 0;
        if (!strays && span % chunk == 0)
            aligned = cuts;
        else if (!strays && chunk % span == 0)
            aligned = chunks - 1;
        const double shared = fmax((double)access_halo(access, at->axis) / (double)chunk, 1);
        touched *= fmin((chunks + (cuts - aligned) * shared) / (cuts + 1),
                        mean_count(pass, tile, at->axis) + (double)access_halo(access, at->axis));
    }
    return touched * (CHUNK_CALL + bytes * (CHUNK_BYTE + access->store->cost.byte));
}

/* The box of a store that a mean tile is. */
struct mean_box {
    int rank;
    const int64_t *dims;
    double count[TNSR_MAX_RANK], step[TNSR_MAX_RANK];
};

/* Counts the runs, from the last axis outwards. Of an f32 file of [1000,1000], a box of [10,500]
 * is one read, as its gaps of 2,000 bytes are read too, but it is ten writes. */
static double runs_cost(const struct store *store, const struct mean_box *box, bool writes)
{
    const bool in_memory = store->access == STORE_MEMORY;
    double call;
    if (in_memory)
        call = MEMORY_RUN;
    else if (writes)
        call = WRITE_CALL;
    else
        call = store->cost.latency;
    double byte;
    if (in_memory)
        byte = MEMORY_BYTE;
    else if (writes)
        byte = WRITE_BYTE;
    else
        byte = READ_BYTE + store->cost.byte;
    const double allowed_gap = writes || in_memory ? 0 : (double)store->cost.gap;
    double stride = dtype_size(store->dtype), span = stride, runs = 1, picks = 1;
    bool joined = true, dense = true;
    for (int i = box->rank - 1; i >= 0; i--) {
        const double count = box->count[i], step = stride * box->step[i];
        joined &= count == 1 || step - span <= allowed_gap;
        dense &= count == 1 || step <= span;
        picks *= joined && !dense ? count : 1;
        span += joined ? (count - 1) * step : 0;
        runs *= joined ? 1 : count;
        stride *= (double)box->dims[i];
    }
    const bool scatters = writes && !in_memory && runs > 1;
    return runs * (call + span * byte + picks * PICKED_RUN +
                   (scatters ? fmin(span, SCATTERED_SPAN) * SCATTERED_BYTE : 0));
}

/* What a box of windows reads. Where they lie far apart, each is read by itself. */
static double spans_cost(const struct gathered_recipe *recipe, const struct mean_box *box)
{
    const struct store *table = recipe->table;
    struct mean_box span = {recipe->table_shape.rank, recipe->table_shape.dims};
    int64_t strides[TNSR_MAX_RANK];
    double pieces = 1;
    dims_strides(span.rank, span.dims, strides);
    for (int axis = 0; axis < span.rank; axis++)
        span.count[axis] = span.step[axis] = 1;
    for (int is_moving = 0; is_moving < 2; is_moving++) {
        for (int i = 0; i < box->rank; i++) {
            const struct axis_map *map = &recipe->gathering->maps[i];
            const int axis = __builtin_ctz(map->feeds);
            const double step = box->step[i] * (double)map->step / (double)map->divisor,
                         gap = (step - span.count[axis]) * (double)strides[axis] *
                               dtype_size(table->dtype);
            if (map->is_window == is_moving)
                continue;
            if (is_moving && gap > (double)table->cost.gap && !flat_store_memory(table))
                pieces *= box->count[i];
            else
                span.count[axis] += (box->count[i] - 1) * step;
        }
    }
    return pieces * runs_cost(table, &span, false);
}

/* Windows overlap, so they read less than they give, and the time goes into spreading it out. */
static double windows_cost(const struct gathered_recipe *recipe, const struct mean_box *box,
                           bool spreads)
{
    double elements = 1;
    for (int i = 0; i < box->rank; i++)
        elements *= box->count[i];
    if (!spreads)
        return spans_cost(recipe, box);
    const double bytes = elements * dtype_size(recipe->table->dtype);
    return spans_cost(recipe, box) + elements / box->count[box->rank - 1] * MEMORY_RUN +
           bytes * (bytes > CACHE_BYTES ? UNCACHED_BYTE : MEMORY_BYTE);
}

static double spreading_cost(const struct pass *pass, double elements)
{
    return elements * 2 * ELEMENT_OP * pass->device->work_factor;
}

static double access_cost(const struct pass *pass, const struct access *access, const int64_t *tile,
                          bool writes)
{
    if (access->store->access == STORE_CHUNKED)
        return chunked_cost(pass, access, tile);
    const struct gathered_recipe *recipe = gathered_store_recipe(access->store);
    struct mean_box box = {access->rank, access->dims};
    double elements = 1;
    for (int i = 0; i < access->rank; i++) {
        const struct coordinate *at = &access->coordinates[i];
        box.count[i] = mean_count(pass, tile, at->axis) + (double)access_halo(access, at->axis);
        box.step[i] = fabs((double)at->step);
        elements *= box.count[i];
    }
    if (recipe && access->is_resident)
        return spreading_cost(pass, elements);
    if (recipe && box.rank > recipe->table_shape.rank)
        return windows_cost(recipe, &box, !access->windows);
    return runs_cost(access->store, &box, writes) *
           (access->is_resident ? pass->device->work_factor : 1);
}

/* A step keeps its result until a tile that it depends on changes. Workers take tiles in turn, so
 * for the link, where it matters most, none is taken to be kept. */
static double executions(const struct pass *pass, const struct step *step, const int64_t *tile)
{
    const axis_set nests[] = {pass->outer, step->late ? 0 : pass->streamed};
    const bool repeats =
        step->streamed || (pass->device->own.tile_bytes && step_loads_from_host(step));
    double count = 1, so_far = 1;
    for (int i = 0; i < COUNT_OF(nests); i++) {
        FOR_EACH_AXIS (axis, nests[i]) {
            so_far *= cost_tiles(pass, tile, AXIS(axis));
            if (repeats || (step->depends & AXIS(axis) && tile[axis] < pass->extent[axis]))
                count = so_far;
        }
    }
    return count;
}

static double flop_factor(const struct device *device, const struct step *step)
{
    if (dtype_size(step->dtype) == 8)
        return device->wide_flop_factor;
    return dtype_size(step->args[0]->dtype) == 2 ? device->narrow_flop_factor : 1;
}

/* Windows are quick, so it shows whether their tile is still in the cache. */
static double gufunc_work(const struct pass *pass, const struct step *step, const int64_t *tile)
{
    const struct gufunc *gufunc = step->call->gufunc;
    const struct step *operand = step->args[0];
    const axis_set axes = operand->order.set & ~step->folded.set;
    const double calls = mean_elements(pass, tile, axes);
    if (!node_has_windows(step->call))
        return (calls + gufunc->abreast - 1) * gufunc->nanoseconds;
    double spanned = 1;
    FOR_EACH_AXIS (axis, axes)
        spanned *= mean_count(pass, tile, axis) + (double)step_extent(operand, axis, 0);
    const double bytes = spanned * dtype_size(operand->dtype);
    return (gufunc->numbers ? spanned : (3 * calls + spanned) / 4) * gufunc->nanoseconds +
           fmax(bytes - 0.75 * CACHE_BYTES, 0) * UNCACHED_BYTE;
}

static double work(const struct pass *pass, const struct step *step, const int64_t *tile)
{
    const double results = mean_elements(pass, tile, step->order.set);
    if (step->kind == STEP_LOAD)
        return access_cost(pass, &step->access, tile, false) +
               (step->turned ? results * ELEMENT_OP : 0);
    if (step->kind == STEP_GUFUNC)
        return gufunc_work(pass, step, tile);
    const struct device *device = pass->device;
    const double op = ELEMENT_OP * device->work_factor;
    if (step->kind == STEP_MAP)
        return results * step->program.count * op;
    const double operands = mean_elements(pass, tile, step->args[0]->order.set);
    /* A tile touches only its own groups, and all are visited once, at the end. */
    if (step->kind == STEP_FOLD && step->fold->is_keyed)
        return (FOLD_EFFORT * operands +
                10 * results / (step->streamed ? cost_tiles(pass, tile, pass->streamed) : 1)) *
               op;
    if (step->kind == STEP_FOLD)
        return (FOLD_EFFORT * operands + 10 * results) * op;
    const double depth = mean_elements(pass, tile, step->inner_axes),
                 flop = device->flop_nanoseconds * flop_factor(device, step);
    return results * (2 * depth * flop + fmax(depth / SUMMED_IN_REGISTERS, 1) * 4 * op) +
           (operands + mean_elements(pass, tile, step->args[1]->order.set)) * PACKED_ELEMENT *
               device->work_factor;
}

double cost_of_step(const struct pass *pass, const struct step *step, const int64_t *tile)
{
    return executions(pass, step, tile) * (STEP_CALL + work(pass, step, tile));
}

double cost_sent_bytes(const struct pass *pass, const struct step *step, const int64_t *tile)
{
    int64_t mean[MAX_AXES] = {0};
    if (!step_loads_from_host(step))
        return 0;
    if (!step->access.windows)
        return executions(pass, step, tile) * mean_elements(pass, tile, step->order.set) *
               dtype_size(step->dtype);
    for (int axis = 0; axis < pass->rank; axis++)
        mean[axis] = (int64_t)ceil(mean_count(pass, tile, axis));
    return executions(pass, step, tile) * (double)step_host_bytes(step, mean);
}

double cost_crossing_bytes(const struct pass *pass, const int64_t *tile)
{
    double bytes = pass->sink.is_resident ? 0 : dtype_size(pass->result->dtype);
    for (int i = 0; i < pass->side_count; i++)
        bytes += dtype_size(pass->sides[i].step->dtype);
    bytes *= cost_elements(pass->extent, pass->result->order.set);
    for (int i = 0; i < pass->step_count; i++)
        bytes += cost_sent_bytes(pass, pass->steps[i], tile);
    return bytes;
}

static double cost_of_all(const struct pass *pass, const int64_t *tile, bool with_host)
{
    const struct device *device = pass->device;
    double cost = cost_tiles(pass, tile, pass->outer | pass->streamed) * device->tile_nanoseconds;
    if (device->own.tile_bytes)
        cost += cost_crossing_bytes(pass, tile) * device->own.link_nanoseconds;
    if (with_host || pass->sink.is_resident)
        cost += cost_tiles(pass, tile, pass->result->order.set) *
                access_cost(pass, &pass->sink, tile, true);
    for (int i = 0; i < pass->step_count; i++) {
        const struct step *step = pass->steps[i];
        if (with_host || !step_loads_from_host(step))
            cost += cost_of_step(pass, step, tile);
        if (step_loads_span(step))
            cost += executions(pass, step, tile) *
                    spreading_cost(pass, mean_elements(pass, tile, step->order.set));
    }
    return cost;
}

double cost_of_pass(const struct pass *pass, const int64_t *tile)
{
    return cost_of_all(pass, tile, true);
}

double cost_on_device(const struct pass *pass, const int64_t *tile)
{
    return cost_of_all(pass, tile, false);
}

double cost_of_reading_byte(enum store_access access)
{
    if (access == STORE_CHUNKED)
        return CHUNK_BYTE;
    return access == STORE_MEMORY ? MEMORY_BYTE : READ_BYTE;
}

double cost_of_round_trip(const struct planner *planner, double bytes)
{
    enum { TILES_PER_START = 5 }; /* starting a pass takes as long as starting this many tiles */
    return TILES_PER_START * planner->request.device->tile_nanoseconds +
           bytes * (intermediate_suits_memory(planner, bytes) ? STORED_IN_MEMORY_BYTE
                                                              : STORED_ON_DISK_BYTE);
}

bool cost_scatters(const struct pass_builder *builder, const int64_t *counts, double boxes)
{
    static const double MEMORY_DETOUR_BYTE = 0.6, DISK_DETOUR_BYTE = 4, DETOUR = 2e6;
    const struct destination *to = &builder->to;
    double bytes = boxes * dtype_size(to->store->dtype), runs = boxes;
    bool is_joined = true;
    for (int k = to->dims.rank - 1; k >= 0; k--) {
        const int i = intermediate_axis(to->intermediate, k);
        bytes *= (double)counts[i];
        runs *= is_joined ? 1 : (double)counts[i];
        is_joined &= counts[i] == to->dims.dims[i];
    }
    const double byte =
        intermediate_suits_memory(builder->planner, bytes) ? MEMORY_DETOUR_BYTE : DISK_DETOUR_BYTE;
    return to->store->access == STORE_FILE && runs * WRITE_CALL > bytes * byte + DETOUR;
}

int64_t cost_blocks(const struct pass *pass, const int64_t *tile)
{
    int64_t blocks = 1;
    for (int i = 0; i < pass->step_count && pass->device->shares_products; i++)
        blocks = max64(blocks, product_blocks(pass->steps[i], tile));
    return blocks;
}

static double buffer_bytes(const struct step *step, const int64_t *tile)
{
    double bytes = dtype_size(step->dtype);
    FOR_EACH_AXIS (axis, step->order.set)
        bytes *= (double)step_extent(step, axis, tile[axis]);
    return bytes;
}

double cost_host_bytes(const struct pass *pass, const int64_t *tile)
{
    double loads = 0, result = pass->sink.is_resident ? 0 : buffer_bytes(pass->result, tile);
    for (int i = 0; i < pass->side_count; i++)
        result = fmax(result, buffer_bytes(pass->sides[i].step, tile));
    for (int i = 0; i < pass->step_count; i++) {
        const struct step *step = pass->steps[i];
        if (step_loads_from_host(step))
            loads += step->access.windows ? (double)step_host_bytes(step, tile)
                                          : buffer_bytes(step, tile);
    }
    return fmax(loads, result);
}

double cost_tile_bytes(const struct pass *pass, const int64_t *tile)
{
    double bytes = 0;
    for (int i = 0; i < pass->step_count; i++) {
        const struct step *step = pass->steps[i];
        bytes += buffer_bytes(step, tile);
        if (step_loads_span(step))
            bytes += (double)step_host_bytes(step, tile);
        if (step->kind == STEP_FOLD)
            bytes += cost_elements(tile, step->args[0]->order.set & ~step->folded.set) *
                     (double)fold_state_bytes(step->fold);
        if (step->kind == STEP_GUFUNC)
            bytes += step->call->gufunc->scratch_bytes;
    }
    return bytes;
}
