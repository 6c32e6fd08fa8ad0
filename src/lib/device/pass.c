/* The arithmetic of passes: where a tile lies, and how large each step's buffer is. */
#include "device/pass.h"

#include <stdlib.h>

#include "base/sizes.h"

int64_t tile_elements(const int64_t *count, axis_set axes)
{
    int64_t elements = 1;
    FOR_EACH_AXIS (axis, axes)
        elements *= count[axis];
    return elements;
}

int64_t pass_tiles(const struct pass *pass, axis_set axes)
{
    int64_t tiles = 1;
    FOR_EACH_AXIS (axis, axes)
        tiles *= ceil_div(pass->extent[axis], pass->tile[axis]);
    return tiles;
}

struct box access_box(const struct access *access, const struct tile *tile)
{
    struct box box = {.rank = access->rank, .dims = access->dims};
    for (int i = 0; i < access->rank; i++) {
        const struct coordinate *at = &access->coordinates[i];
        box.count[i] = at->axis < 0 ? 1 : tile->count[at->axis] + access_halo(access, at->axis);
        box.step[i] = max64(1, llabs(at->step));
        box.start[i] =
            at->start + (at->axis < 0 ? 0
                                      : at->step * (tile->start[at->axis] +
                                                    (at->step < 0 ? box.count[i] - 1 : 0)));
    }
    return box;
}

struct box windows_span(const struct windows *windows, const struct box *box)
{
    struct box span = {.rank = windows->table_shape->rank, .dims = windows->table_shape->dims};
    for (int i = 0; i < box->rank; i++) {
        const struct axis_map *map = &windows->maps[i];
        const int axis = __builtin_ctz(map->feeds);
        const int64_t step = box->count[i] > 1 ? map->step * box->step[i] : 0;
        span.start[axis] += map->start + map->step * box->start[i];
        span.count[axis] += (box->count[i] - 1) * step;
        span.step[axis] = gcd64(span.step[axis], step);
    }
    for (int axis = 0; axis < span.rank; axis++) {
        span.step[axis] = max64(span.step[axis], 1);
        span.count[axis] = span.count[axis] / span.step[axis] + 1;
    }
    return span;
}

void windows_strides(const struct windows *windows, const struct box *box, int64_t *strides)
{
    const struct box span = windows_span(windows, box);
    int64_t in_span[TNSR_MAX_RANK];
    dims_strides(span.rank, span.count, in_span);
    for (int i = 0; i < box->rank; i++) {
        const int axis = __builtin_ctz(windows->maps[i].feeds);
        strides[i] = box->count[i] > 1
                         ? windows->maps[i].step * box->step[i] / span.step[axis] * in_span[axis]
                         : 0;
    }
}

/* Sets a stride for every loop axis, 0 where the step lacks it. Returns the origin's offset. */
static int64_t step_strides(const struct step *step, const struct pass *pass,
                            const struct tile *tile, int64_t *strides)
{
    int64_t stride = 1, origin = 0;
    zero_bytes(strides, pass->rank * (int64_t)sizeof *strides);
    for (int i = step->order.rank - 1; i >= 0; i--) {
        const int axis = step->order.axes[i];
        const bool flipped = step->flipped & AXIS(axis);
        strides[axis] = flipped ? -stride : stride;
        origin += flipped ? (tile->count[axis] - 1) * stride : 0;
        stride *= step_extent(step, axis, tile->count[axis]);
    }
    return origin;
}

struct tile pass_full_tile(const struct pass *pass)
{
    struct tile tile = {0};
    COPY_ITEMS(tile.count, pass->tile, pass->rank);
    return tile;
}

void pass_place_tile(const struct pass *pass, struct tile *tile, axis_set axes, int64_t number)
{
    for (int axis = pass->rank - 1; axis >= 0; axis--) {
        if (!(axes & AXIS(axis)))
            continue;
        const int64_t tiles = ceil_div(pass->extent[axis], pass->tile[axis]);
        tile->start[axis] = number % tiles * pass->tile[axis];
        tile->count[axis] = min64(pass->tile[axis], pass->extent[axis] - tile->start[axis]);
        number /= tiles;
    }
}

int64_t pass_split_start(const struct pass *pass, int64_t split)
{
    return start_of_part(pass_tiles(pass, pass->streamed), pass->splits, split);
}

int64_t pass_side_of_diagonal(const struct pass *pass, const struct tile *tile)
{
    const uint8_t *end = pass->result->order.axes + pass->result->order.rank;
    return pass->mirrored ? tile->start[end[-1]] - tile->start[end[-2]] : 0;
}

int64_t step_bytes(const struct step *step, const int64_t *count)
{
    int64_t bytes = dtype_size(step->dtype);
    FOR_EACH_AXIS (axis, step->order.set)
        bytes *= step_extent(step, axis, count[axis]);
    return bytes;
}

int64_t step_host_bytes(const struct step *step, const int64_t *count)
{
    if (!step->access.windows)
        return step_bytes(step, count);
    struct tile tile = {0};
    FOR_EACH_AXIS (axis, step->order.set)
        tile.count[axis] = count[axis];
    const struct box box = access_box(&step->access, &tile),
                     span = windows_span(step->access.windows, &box);
    return box_count(&span) * dtype_size(step->dtype);
}

bool load_is_shareable(const struct step *step, const int64_t *count)
{
    return step->access.store->access != STORE_FORWARD && !step->access.windows &&
           step_bytes(step, count) >= (int64_t)2 * LOAD_PIECE_BYTES;
}

int step_count_uses(const struct pass *pass, const struct step *used)
{
    int uses = pass->result == used;
    for (int i = 0; i < pass->side_count; i++)
        uses += pass->sides[i].step == used;
    for (int i = 0; i < pass->step_count; i++)
        for (int arg = 0; arg < pass->steps[i]->arg_count; arg++)
            uses += pass->steps[i]->args[arg] == used;
    return uses;
}

int64_t step_state_bytes(const struct step *step, const int64_t *count)
{
    if (step->kind == STEP_LOAD)
        return step_host_bytes(step, count);
    if (step->kind != STEP_FOLD)
        return step_bytes(step, count);
    return tile_elements(count, step->args[0]->order.set & ~step->folded.set) *
           fold_state_bytes(step->fold);
}

struct fold_extents step_fold_extents(const struct step *step, const struct pass *pass,
                                      const struct tile *tile)
{
    struct fold_extents extents = {.outer = 1, .length = 1, .inner = 1, .rank = step->folded.rank};
    const struct order *order = &step->args[0]->order;
    bool passed = false;
    for (int i = 0; i < order->rank; i++) {
        const bool folded = step->folded.set & AXIS(order->axes[i]);
        const int64_t count = tile->count[order->axes[i]];
        if (folded)
            extents.length *= count;
        else if (passed)
            extents.inner *= count;
        else
            extents.outer *= count;
        passed |= folded;
    }
    int64_t stride = 1;
    for (int i = step->folded.rank - 1; i >= 0; i--) {
        const int axis = step->folded.axes[i];
        extents.count[i] = tile->count[axis];
        extents.stride[i] = stride;
        extents.first += tile->start[axis] * stride;
        stride *= pass->extent[axis];
    }
    return extents;
}

/* The stride of the axes as one, which is their innermost's. */
static int64_t joint_stride(const struct step *step, const int64_t *strides, axis_set axes)
{
    for (int i = step->order.rank - 1; i >= 0; i--)
        if (axes & AXIS(step->order.axes[i]))
            return strides[step->order.axes[i]];
    return 1;
}

struct product_extents step_product_extents(const struct step *step, const struct pass *pass,
                                            const struct tile *tile)
{
    int64_t a[MAX_AXES], b[MAX_AXES];
    step_strides(step->args[0], pass, tile, a);
    step_strides(step->args[1], pass, tile, b);
    struct product_extents extents = {.rows = tile_elements(tile->count, step->row_axes),
                                      .columns = tile_elements(tile->count, step->column_axes),
                                      .inner = tile_elements(tile->count, step->inner_axes),
                                      .a_row = joint_stride(step->args[0], a, step->row_axes),
                                      .a_inner = joint_stride(step->args[0], a, step->inner_axes),
                                      .b_inner = joint_stride(step->args[1], b, step->inner_axes),
                                      .b_column = joint_stride(step->args[1], b, step->column_axes),
                                      .c_row = tile_elements(tile->count, step->column_axes),
                                      .batches = 1};
    if (step->is_symmetric && step->args[1] == step->args[0])
        extents.b_column = extents.a_row;
    for (int i = 0; i < step->order.rank; i++) {
        const int axis = step->order.axes[i];
        if ((step->row_axes | step->column_axes) & AXIS(axis))
            continue;
        strided_add(&extents.batch, tile->count[axis], a[axis], b[axis]);
        extents.batches *= tile->count[axis];
    }
    return extents;
}

int64_t product_blocks(const struct step *step, const int64_t *count)
{
    enum { DEEP = 256 };
    if (step->kind != STEP_MATMUL || !step->streamed || !dtype_is_float(step->dtype) ||
        tile_elements(count, step->inner_axes) < DEEP ||
        tile_elements(count, step->row_axes) < DEEP)
        return 1;
    return ceil_div(tile_elements(count, step->row_axes), PRODUCT_BLOCK_ROWS) *
           ceil_div(tile_elements(count, step->column_axes), PRODUCT_BLOCK_COLUMNS);
}

struct map_extents step_map_extents(const struct step *step, const struct pass *pass,
                                    const struct tile *tile, int64_t (*strides)[MAP_STRIDES])
{
    for (int arg = 0; arg < step->arg_count; arg++) {
        int64_t by_axis[MAX_AXES];
        strides[arg][0] = step_strides(step->args[arg], pass, tile, by_axis);
        for (int i = 0; i < step->order.rank; i++) {
            const int axis = step->order.axes[i];
            strides[arg][0] += step->shifts[arg] ? step->shifts[arg][axis] * by_axis[axis] : 0;
            strides[arg][1 + i] = by_axis[axis];
        }
    }
    struct map_extents extents = {0};
    for (int i = 0; i < step->order.rank; i++) {
        const int64_t count = tile->count[step->order.axes[i]];
        if (count == 1)
            continue;
        bool merges = extents.rank > 0;
        for (int arg = 0; arg < step->arg_count; arg++)
            merges &= strides[arg][extents.rank] == count * strides[arg][1 + i];
        extents.rank += !merges;
        extents.count[extents.rank - 1] = merges ? extents.count[extents.rank - 1] * count : count;
        for (int arg = 0; arg < step->arg_count; arg++)
            strides[arg][extents.rank] = strides[arg][1 + i];
    }
    if (extents.rank == 0) {
        extents.count[extents.rank++] = 1;
        for (int arg = 0; arg < step->arg_count; arg++)
            strides[arg][1] = 0;
    }
    return extents;
}
