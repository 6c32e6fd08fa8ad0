/* Finds loop axes for a fold, a product or a gufunc, and decides whether the pass can bear them. */
#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "plan/planner.h"

/* With fewer tiles than this, some threads would have none. */
enum { FEW_TILES = 8 };
enum { MOST_COLOURS = 4 };

/* The pass builder's loop as it would be with the contraction inside it. */
struct placing {
    int rank;
    int64_t extent[MAX_AXES], grain[MAX_AXES];
    struct order consumed;
    bool streamed;
    axis_set kept;      /* the result's axes */
    axis_set broadcast; /* other axes, along which every tile would compute it again */
    axis_set whole;
    struct coordinate at[3][TNSR_MAX_RANK]; /* of each operand */
    int64_t halo[MAX_AXES];                 /* of the operand of windows */
};

static struct coordinate whole_axis(int axis)
{
    return (struct coordinate){axis, 0, axis >= 0};
}

static bool covers_axis(const struct pass *pass, struct coordinate at, int64_t extent)
{
    return extent == 1 ||
           (at.axis >= 0 && at.start == 0 && at.step == 1 && pass->extent[at.axis] == extent);
}

static bool can_stream(const struct use *use, const struct shape *extents, axis_set kept)
{
    const struct pass_builder *d = use->builder;
    const struct node *node = use->shared->node;
    if (!use->on_top || node->kind == NODE_GUFUNC || extents->rank == 0 || d->pass->scans ||
        kept != d->pass->outer)
        return false;
    for (int i = 0; i < d->streamed.rank; i++)
        if (d->streamed.rank != extents->rank ||
            d->pass->extent[d->streamed.axes[i]] != extents->dims[i])
            return false;
    return true;
}

/* On top, the axes are streamed: sum(x, 0) walks down x, tile by tile. Otherwise they must be whole
 * in a tile, and so must the axes that the result is broadcast along. A fold takes those for its
 * own where the extents agree: in x - mean(x, 1) both then see x at (i, j), and load it once. */
static bool place_axes(const struct use *use, const struct shape *extents, bool may_reuse,
                       struct placing *p)
{
    const struct pass_builder *d = use->builder;
    int axes[TNSR_MAX_RANK];
    axis_set taken = p->kept;
    p->streamed = can_stream(use, extents, p->kept);
    for (int i = extents->rank - 1; i >= 0; i--) {
        axes[i] = p->streamed && d->streamed.rank ? d->streamed.axes[i] : -1;
        for (int axis = p->rank - 1; axis >= 0 && may_reuse && !p->streamed && axes[i] < 0; axis--)
            if (p->extent[axis] == extents->dims[i] && !(taken & AXIS(axis)))
                axes[i] = axis;
        taken |= AXIS(axes[i]);
    }
    for (int i = 0; i < extents->rank; i++) {
        if (axes[i] < 0 && p->rank == MAX_AXES)
            return false;
        if (axes[i] < 0) {
            axes[i] = p->rank++;
            p->extent[axes[i]] = extents->dims[i];
            p->grain[axes[i]] = 1;
        }
        order_add(&p->consumed, axes[i]);
    }
    if (!p->streamed) {
        p->broadcast =
            (d->pass->outer | (p->kept & d->streamed.set ? d->streamed.set : 0)) & ~p->kept;
        p->whole |= p->broadcast | p->consumed.set;
    }
    return true;
}

/* A scan's axis is both the result's and streamed, so a pass builder can have only one. */
static bool place_scan(const struct use *use, struct placing *p)
{
    const struct node *node = use->shared->node;
    const struct pass_builder *d = use->builder;
    const int dim = __builtin_ctz(node->folded), axis = use->index_map.at[dim].axis;
    order_add(&p->consumed, axis);
    p->streamed = axis >= 0;
    COPY_ITEMS(p->at[0], use->index_map.at, node->rank);
    return use->on_top && covers_axis(d->pass, use->index_map.at[dim], node->dims[dim]) &&
           p->kept == d->pass->outer &&
           (d->streamed.rank == 0 || (d->pass->scans && d->streamed.set == AXIS(axis)));
}

static bool place_fold(const struct use *use, struct placing *p)
{
    const struct node *node = use->shared->node, *x = node->args[0];
    const struct coordinate *at = use->index_map.at,
                            width = node->fold->width > 1
                                        ? at[fold_width_axis(node->fold, node->rank)]
                                        : whole_axis(-1);
    struct shape extents = {0};
    for (int i = 0; i < x->rank; i++)
        if (node->folded >> i & 1 && x->dims[i] > 1)
            extents.dims[extents.rank++] = x->dims[i];
    if (!covers_axis(use->builder->pass, width, node->fold->width) ||
        !place_axes(use, &extents, true, p))
        return false;
    p->whole |= AXIS(width.axis);
    for (int i = 0, next = 0; i < x->rank; i++) {
        p->at[0][i] = !(node->folded >> i & 1)
                          ? at[i]
                          : whole_axis(x->dims[i] > 1 ? p->consumed.axes[next++] : -1);
        p->at[1][i] = p->at[2][i] = p->at[0][i];
        if (node->fold->is_keyed && node->args[1]->dims[i] == 1)
            p->at[1][i] = whole_axis(-1);
    }
    return true;
}

static bool place_product(const struct use *use, struct placing *p)
{
    const struct node *node = use->shared->node, *a = node->args[0], *b = node->args[1];
    const struct product_ranks ranks = node->ranks;
    const struct coordinate *at = use->index_map.at;
    const int batch = node->rank - ranks.rows - ranks.columns;
    const int batches[] = {a->rank - ranks.rows - ranks.inner,
                           b->rank - ranks.inner - ranks.columns};
    struct shape depths = {0};
    for (int k = a->rank - ranks.inner; k < a->rank; k++)
        if (a->dims[k] > 1)
            depths.dims[depths.rank++] = a->dims[k];
    if (!place_axes(use, &depths, false, p))
        return false;
    for (int i = 0; i < 2; i++)
        for (int k = 0; k < batches[i]; k++)
            p->at[i][k] = node->args[i]->dims[k] == 1 ? whole_axis(-1) : at[k + batch - batches[i]];
    COPY_ITEMS(p->at[0] + batches[0], at + batch, ranks.rows);
    COPY_ITEMS(p->at[1] + b->rank - ranks.columns, at + batch + ranks.rows, ranks.columns);
    for (int k = 0, next = 0; k < ranks.inner; k++)
        p->at[0][a->rank - ranks.inner + k] = p->at[1][batches[1] + k] =
            whole_axis(b->dims[batches[1] + k] > 1 ? p->consumed.axes[next++] : -1);
    return true;
}

/* Each operand's core gets axes of its own, and the result's core must be whole too. */
static bool place_gufunc(const struct use *use, struct placing *p)
{
    const struct node *node = use->shared->node;
    const struct coordinate *at = use->index_map.at;
    const int batch = node->rank - node->gufunc->result_rank;
    struct shape extents = {0};
    for (int i = batch; i < node->rank; i++) {
        if (!covers_axis(use->builder->pass, at[i], node->dims[i]))
            return false;
        p->whole |= AXIS(at[i].axis);
    }
    /* A pixel's colours lie together, and are resampled together. */
    for (int i = 0; i < batch && node->gufunc->op == GUFUNC_RESAMPLE; i++)
        p->whole |= node->dims[i] <= MOST_COLOURS ? AXIS(at[i].axis) : 0;
    for (int arg = 0; arg < node->arg_count; arg++)
        for (int i = batch; i < node->args[arg]->rank; i++)
            if (node->args[arg]->dims[i] > 1)
                extents.dims[extents.rank++] = node->args[arg]->dims[i];
    if (!place_axes(use, &extents, true, p))
        return false;
    for (int arg = 0, next = 0; arg < node->arg_count; arg++) {
        COPY_ITEMS(p->at[arg], at, batch);
        for (int i = batch; i < node->args[arg]->rank; i++)
            p->at[arg][i] =
                whole_axis(node->args[arg]->dims[i] > 1 ? p->consumed.axes[next++] : -1);
    }
    return true;
}

/* The operand of windows has the result's axes, and a halo. Where only one position along an axis
 * is wanted, its window becomes a loop axis. */
static bool place_windows(const struct use *use, struct placing *p)
{
    const struct node *node = use->shared->node;
    const struct coordinate *at = use->index_map.at;
    struct shape extents = {0};
    for (int i = 0; i < node->rank; i++) {
        const int64_t window = node_window(node, i);
        if (at[i].axis >= 0 && (at[i].step < 0 || (window > 1 && at[i].step > 1)))
            return false;
        if (at[i].axis >= 0)
            p->halo[at[i].axis] = window - 1;
        else if (window > 1)
            extents.dims[extents.rank++] = window;
    }
    if (!place_axes(use, &extents, false, p))
        return false;
    for (int i = 0, next = 0; i < node->rank; i++) {
        p->at[0][i] = at[i];
        if (at[i].axis < 0 && node_window(node, i) > 1)
            p->at[0][i] = (struct coordinate){p->consumed.axes[next++], at[i].start, 1};
    }
    return true;
}

static bool place(const struct use *use, struct placing *p)
{
    const struct node *node = use->shared->node;
    if (node->kind == NODE_MATMUL)
        return place_product(use, p);
    if (node->kind == NODE_GUFUNC)
        return node_has_windows(node) ? place_windows(use, p) : place_gufunc(use, p);
    return fold_table[node->fold->op].scans ? place_scan(use, p) : place_fold(use, p);
}

static void widen_grain(struct placing *p, const struct shared_node *shared,
                        const struct coordinate *at)
{
    for (int i = 0; i < shared->node->rank; i++)
        if (at[i].axis >= 0)
            p->grain[at[i].axis] =
                max64(p->grain[at[i].axis],
                      min64(ceil_div(shared->grain[i], llabs(at[i].step)), p->extent[at[i].axis]));
}

/* Changes nothing but `p`, which starts zeroed. False where the loop has no axes for it. */
static bool try_placing(const struct use *use, struct placing *p)
{
    const struct pass_builder *d = use->builder;
    const struct node *node = use->shared->node;
    if (use->index_map.is_reshaped)
        return false;
    p->rank = d->pass->rank;
    COPY_ITEMS(p->extent, d->pass->extent, p->rank);
    COPY_ITEMS(p->grain, d->grain, p->rank);
    p->kept = index_map_order(&use->index_map, ALL_AXES).set;
    p->whole = d->whole;
    if (!place(use, p))
        return false;
    widen_grain(p, use->shared, use->index_map.at);
    if (node->kind != NODE_MATMUL)
        widen_grain(p, use->shared->args[0], p->at[0]);
    return true;
}

static axis_set operand_axes(const struct node *node, const struct placing *p, int operand)
{
    const struct index_map index_map = index_map_of_node(node->args[operand], p->at[operand]);
    return index_map_order(&index_map, ALL_AXES).set;
}

/* The pass builder's bytes with the contraction inside it, in a tile that has these axes whole and,
 * along the others, the grain or a single element. */
static double bytes_with(const struct use *use, const struct placing *p, axis_set whole,
                         bool at_grain)
{
    const struct node *node = use->shared->node;
    int64_t tile[MAX_AXES];
    for (int axis = 0; axis < p->rank; axis++) {
        if (whole & AXIS(axis))
            tile[axis] = p->extent[axis];
        else if (at_grain)
            tile[axis] = p->grain[axis];
        else
            tile[axis] = 1;
    }
    double bytes = builder_bytes(use->builder, tile) +
                   cost_elements(tile, p->kept) * dtype_size(node->stored_type);
    for (int i = 0; i < node->arg_count; i++)
        bytes +=
            cost_elements(tile, operand_axes(node, p, i)) * dtype_size(node->args[i]->stored_type);
    return bytes;
}

static double tiles_at_grain(const struct placing *p)
{
    double tiles = 1;
    for (int axis = 0; axis < p->rank; axis++)
        tiles *= p->whole & AXIS(axis) ? 1 : (double)ceil_div(p->extent[axis], p->grain[axis]);
    return tiles;
}

/* Storing a deep product adds little to its time, and frees it to take the tile that suits it. It
 * goes to disk for that only where it would otherwise cramp the pass builder's own axes. */
static bool is_better_alone(const struct use *use, const struct placing *p)
{
    const struct planner *planner = use->builder->planner;
    const double count = cost_elements(p->extent, p->kept),
                 bytes = count * dtype_size(use->shared->node->stored_type);
    return use->shared->node->kind == NODE_MATMUL &&
           count * use->shared->own_cost > 20 * cost_of_round_trip(planner, bytes) &&
           (p->broadcast || intermediate_suits_memory(planner, bytes));
}

/* With x of f32 [8192,8192], x - mean(x, 1) needs a row whole, which a read would bring anyway: it
 * fits. x - mean(x, 0) needs a column whole and, for reads of a fair length, all the columns: it
 * does not, so the mean is stored and x is read twice. */
bool contraction_fits(const struct use *use)
{
    const struct planner *planner = use->builder->planner;
    const double share = (double)tiling_share(use->builder, 4);
    struct placing p = {0};
    if (!try_placing(use, &p))
        return false;
    if (p.streamed || use == use->builder->root)
        return true;
    if (bytes_with(use, &p, p.whole, false) > share || is_better_alone(use, &p))
        return false;
    const double bytes = bytes_with(use, &p, p.whole, true);
    if (use->shared->node->kind != NODE_MATMUL &&
        bytes <= 2 * bytes_with(use, &p, use->builder->whole, true))
        return true;
    /* Tiles of half the grain are still quicker than a result on disk. */
    if (!intermediate_suits_memory(planner, cost_elements(p.extent, p.kept) *
                                                dtype_size(use->shared->node->stored_type)))
        return bytes <= 2 * share;
    return bytes <= (tiles_at_grain(&p) < FEW_TILES
                         ? fmin(share, 8 * (double)use->builder->pass->device->preferred_tile_bytes)
                         : share);
}

tnsr_status contraction_place(struct use *use)
{
    struct pass_builder *d = use->builder;
    const struct node *node = use->shared->node;
    struct placing p = {0};
    if (!try_placing(use, &p))
        return fail_data(d->planner->error,
                         "a fault in tnsr's planner: a fold or a product has no axes");
    d->pass->rank = p.rank;
    COPY_ITEMS(d->pass->extent, p.extent, p.rank);
    COPY_ITEMS(d->grain, p.grain, p.rank);
    d->whole = p.whole;
    d->streamed = p.streamed ? p.consumed : d->streamed;
    d->pass->scans |= p.streamed && node->kind == NODE_FOLD && fold_table[node->fold->op].scans;
    use->consumed = p.consumed;
    use->streamed = p.streamed;
    for (int axis = 0; axis < p.rank; axis++)
        p.extent[axis] = p.whole & AXIS(axis) ? p.extent[axis] : 1;
    d->least_bytes = builder_bytes(d, p.extent);
    TRY(builder_add_buffer(d, p.kept, node->stored_type));
    for (int i = 0; i < node->arg_count; i++) {
        struct index_map index_map = index_map_of_node(node->args[i], p.at[i]);
        if (node_has_windows(node)) {
            index_map.halo = arena_copy(d->planner->arena, p.halo, MAX_AXES, sizeof *p.halo);
            TRY_ALLOC(index_map.halo, d->planner->error);
        }
        TRY(builder_use(&use->args[i], d, use->shared->args[i], &index_map, false));
        if (!use->shared->args[i]->store)
            TRY(builder_add_buffer(d, operand_axes(node, &p, i), node->args[i]->stored_type));
    }
    return TNSR_OK;
}
