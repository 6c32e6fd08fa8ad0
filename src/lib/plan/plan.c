/* Finishes the pass builders as passes. Only now, with a tile, does it show whether a store that
 * must be taken in order is in the way; a copy of it then goes through an intermediate. */
#include "base/sizes.h"
#include "plan/planner.h"

/* Below this, a detour through an intermediate cannot pay. */
static const double SLACK_NANOSECONDS = 2e6;

static tnsr_status finish_pass(struct pass_builder *builder);

static bool is_better(const struct pass_builder *d, const struct tiling *relaxed,
                      double detoured_bytes, const struct tiling *tiling)
{
    return (relaxed->fits && !tiling->fits) ||
           relaxed->cost + cost_of_round_trip(d->planner, detoured_bytes) + SLACK_NANOSECONDS <
               tiling->cost;
}

/* The load behind a use, if it reads such a store. */
static const struct step *load_of(const struct use *use, enum store_access access)
{
    return use_is_load(use) && use_load(use)->access.store->access == access ? use_load(use) : NULL;
}

/* Copies a source for all its uses in the pass builder. */
static tnsr_status copy_source(struct use *first)
{
    struct pass_builder *copy;
    TRY(intermediate_of_uses(&copy, first->builder->planner, builder_link_siblings(first)));
    TRY(builder_list(copy->root));
    return finish_pass(copy);
}

static double largest_forward_bytes(const struct pass_builder *d)
{
    int64_t largest = 0;
    for (const struct use *use = d->uses; use; use = use->next)
        if (load_of(use, STORE_FORWARD))
            largest = max64(largest, step_bytes(use->value->step, d->pass->extent));
    return (double)largest;
}

/* One copy often frees the tile. After a few, they are made in bulk, to bound the attempts. */
static tnsr_status copy_forward_sources(struct pass_builder *d, int attempt)
{
    const double largest = largest_forward_bytes(d);
    for (struct use *use = d->uses; use; use = use->next) {
        if (!load_of(use, STORE_FORWARD) || (double)step_bytes(use->value->step, d->pass->extent) <
                                                (attempt < 4 ? largest : largest / 2))
            continue;
        TRY(copy_source(use));
        if (attempt < 4)
            break;
    }
    return TNSR_OK;
}

/* Those are chunked sources that the tiles cut across, so that each chunk is decoded many times. */
static tnsr_status copy_thrashed_sources(struct pass_builder *d, const struct tiling *tiling,
                                         bool *copied)
{
    for (struct use *use = d->uses, *first = use; use; use = use->next) {
        first = use->shared == first->shared ? first : use;
        const struct step *load = use->stored ? NULL : load_of(use, STORE_CHUNKED);
        if (!load || cost_of_step(d->pass, load, tiling->tile) <=
                         2.5 * cost_of_step(d->pass, load, d->pass->extent) + SLACK_NANOSECONDS)
            continue;
        TRY(copy_source(first));
        *copied = true;
    }
    return TNSR_OK;
}

/* The result's axes that no tile may cut, with a bit for each. */
static uint32_t whole_axes(const struct pass_builder *d)
{
    uint32_t axes = 0;
    for (int i = 0; i < d->to.counts.rank; i++)
        axes |= d->whole & AXIS(d->root->index_map.at[i].axis) ? 1U << i : 0;
    return axes;
}

/* A tile holds only a few long columns that are sorted, and would write a few bytes of each row. */
static bool writes_short_runs(const struct pass_builder *d, const struct tiling *tiling)
{
    int64_t counts[TNSR_MAX_RANK];
    for (int i = 0; i < d->to.counts.rank; i++) {
        const int axis = d->root->index_map.at[i].axis;
        counts[i] = axis < 0 ? 1 : tiling->tile[axis];
    }
    return whole_axes(d) && !d->pass->side_count &&
           cost_scatters(d, counts, cost_tiles(d->pass, tiling->tile, d->pass->result->order.set));
}

/* A Fourier transform of columns would write a file in short runs, or else need huge tiles. */
static bool is_better_through_memory(struct pass_builder *d, const struct tiling *tiling)
{
    struct pass *pass = d->pass;
    const double bytes = cost_tile_bytes(pass, tiling->tile);
    bool transforms = false;
    for (int i = 0; i < pass->step_count; i++)
        transforms |= pass->steps[i]->kind == STEP_GUFUNC &&
                      gufunc_family(pass->steps[i]->call->gufunc) == FAMILY_FOURIER;
    if (!transforms || d->to.intermediate || d->to.store->access != STORE_FILE || d->root->stored ||
        bytes <= (double)tiling_share(d, 16) ||
        !intermediate_suits_memory(d->planner, (double)step_bytes(pass->result, pass->extent)))
        return false;
    struct store in_memory = *d->to.store;
    in_memory.access = STORE_MEMORY;
    pass->sink.store = &in_memory;
    const struct tiling other = tiling_choose(d, RESPECT_SOURCES);
    pass->sink.store = d->to.store;
    return 4 * cost_tile_bytes(pass, other.tile) <= bytes;
}

/* Piping in x for x.T, the tile would have to be all of x, so x is copied. Piping out a @ b, it
 * would be whole rows, and b would be read for every few of them, so the result is. */
static tnsr_status relieve(struct pass_builder *d, const struct tiling *tiling, int attempt,
                           struct pass_builder **copy, bool *changed)
{
    const double ideal = cost_of_pass(d->pass, d->pass->extent);
    struct use *repeated = upload_most_repeated(d, tiling->tile);
    *changed = repeated != NULL;
    if (*changed)
        return copy_source(repeated);
    *changed = is_better_through_memory(d, tiling);
    if (*changed)
        return intermediate_divert(d, 0, copy);
    *changed = !*copy && writes_short_runs(d, tiling);
    if (*changed)
        return intermediate_divert(d, whole_axes(d), copy);
    if ((tiling->fits && tiling->cost < 1.5 * ideal + SLACK_NANOSECONDS) ||
        builder_only_copies(d) || d->root->stored)
        return TNSR_OK;
    if (store_is_ordered(d->to.store)) {
        const struct tiling any_sink = tiling_choose(d, RESPECT_SOURCES);
        *changed =
            is_better(d, &any_sink, (double)step_bytes(d->pass->result, d->pass->extent), tiling);
        if (*changed)
            return intermediate_divert(d, d->pass->side_count ? 0 : whole_axes(d), copy);
    }
    if (largest_forward_bytes(d) > 0) {
        const struct tiling unbound = tiling_choose(d, 0);
        *changed = is_better(d, &unbound, largest_forward_bytes(d), tiling);
        if (*changed)
            return copy_forward_sources(d, attempt);
    }
    return copy_thrashed_sources(d, tiling, changed);
}

static tnsr_status build_steps(struct pass_builder *d)
{
    struct planner *planner = d->planner;
    struct pass *pass = d->pass;
    const struct destination *to = &d->to;
    struct coordinate *at = ARENA_NEW(planner->arena, struct coordinate, to->dims.rank);
    struct value *root;
    TRY_ALLOC(at, planner->error);
    for (int k = 0; k < to->dims.rank; k++) {
        const int i = intermediate_axis(to->intermediate, k), axis = d->root->index_map.at[i].axis;
        at[k] = (struct coordinate){axis, to->start[i], axis >= 0};
    }
    const bool is_permuted = to->intermediate && to->intermediate->order;
    if (to->intermediate)
        TRY(intermediate_place(planner, to->intermediate));
    pass->sink = (struct access){.store = to->store,
                                 .rank = to->dims.rank,
                                 .dims = is_permuted ? to->store->shape.dims : to->dims.dims,
                                 .coordinates = at};
    intermediate_note_residence(planner, to->intermediate, &pass->sink);
    pass->streamed = d->streamed.set;
    pass->outer &= ~d->streamed.set;
    pass->step_count = pass->side_count = 0;
    TRY(lower_pass(d, &root));
    return fuse_steps(d, root);
}

static void mark_needed(const struct step *step, bool *is_needed)
{
    for (int i = 0; i < step->arg_count; i++)
        is_needed[step->args[i]->index] = true;
}

/* Where a tile has all of x.T @ x, its operands are the same numbers, and are made once. */
static tnsr_status share_symmetric_operands(struct planner *planner, struct pass *pass,
                                            const int64_t *tile)
{
    bool shares = false;
    for (int i = 0; i < pass->step_count && pass->device->works_in_place; i++) {
        struct step *step = pass->steps[i];
        if (step->kind != STEP_MATMUL || !step->is_symmetric ||
            cost_tiles(pass, tile, step->row_axes | step->column_axes) > 1)
            continue;
        step->args[1] = step->args[0];
        shares = true;
    }
    if (!shares)
        return TNSR_OK;
    bool *is_needed = ARENA_NEW(planner->arena, bool, pass->step_count);
    int count = 0;
    TRY_ALLOC(is_needed, planner->error);
    is_needed[pass->result->index] = true;
    for (int i = 0; i < pass->side_count; i++)
        is_needed[pass->sides[i].step->index] = true;
    for (int i = pass->step_count - 1; i >= 0; i--)
        if (is_needed[i])
            mark_needed(pass->steps[i], is_needed);
    for (int i = 0; i < pass->step_count; i++) {
        pass->steps[i]->index = count;
        pass->steps[count] = pass->steps[i];
        count += is_needed[i];
    }
    pass->step_count = count;
    return TNSR_OK;
}

static tnsr_status finish_pass(struct pass_builder *builder)
{
    struct planner *planner = builder->planner;
    struct plan *plan = planner->plan;
    struct pass_builder *copy = NULL;
    struct tiling tiling;
    bool changed = true;
    for (int attempt = 0; changed; attempt++) {
        TRY(build_steps(builder));
        tiling = tiling_choose(builder, RESPECT_SINK | RESPECT_SOURCES);
        TRY(relieve(builder, &tiling, attempt, &copy, &changed));
    }
    TRY(share_symmetric_operands(planner, builder->pass, tiling.tile));
    TRY(tiling_apply(builder, &tiling));
    TRY_ALLOC(ARENA_GROW(planner->arena, plan->passes, plan->pass_count), planner->error);
    plan->passes[plan->pass_count++] = builder->pass;
    for (const struct use *use = builder->uses; use; use = use->next) {
        if (use->stored)
            intermediate_release(use->stored);
        for (int i = 0; use->holds && i < use->shared->kept_count; i++)
            intermediate_release(use->shared->kept[i]);
    }
    return copy ? finish_pass(copy) : TNSR_OK;
}

/* Roots of one shape become one, so that a pass that computes both does their shared work once. */
static tnsr_status add_root(struct planner *planner, struct plan_root root)
{
    struct plan_root *alike = planner->roots;
    while (alike < planner->roots + planner->root_count &&
           !shape_equal(SHAPE_OF(alike->node), SHAPE_OF(root.node)))
        alike++;
    if (alike == planner->roots + planner->root_count) {
        planner->roots[planner->root_count++] = root;
        return TNSR_OK;
    }
    struct node *pair[] = {(struct node *)alike->node, (struct node *)root.node};
    struct node *tee = graph_map(&(struct graph){.arena = planner->arena, .error = planner->error},
                                 OP_TEE, alike->node->stored_type, 2, pair);
    alike->node = tee;
    TRY_ALLOC(alike->node, planner->error);
    tee->sink = root.sink;
    return TNSR_OK;
}

tnsr_status plan_create(struct plan **plan, struct arena *arena, const struct plan_request *request,
                        tnsr_error *error)
{
    *plan = ARENA_NEW(arena, struct plan, 1);
    TRY_ALLOC(*plan, error);
    (*plan)->in_memory.bytes = bytes_of_memory(NULL);
    (*plan)->on_device.bytes = (*plan)->in_memory.bytes;
    (*plan)->on_device.bytes.label = "the device's memory";
    (*plan)->in_memory.bytes.label = "a spool in memory";
    (*plan)->on_disk.bytes = bytes_of_file(-1, "a temporary file (see TMPDIR)");
    struct planner planner = {.request = *request, .arena = arena, .plan = *plan, .error = error};
    planner.roots = ARENA_NEW(arena, struct plan_root, request->root_count);
    TRY_ALLOC(planner.roots, error);
    for (int i = 0; i < request->root_count; i++)
        if (node_count(request->roots[i].node) > 0)
            TRY(add_root(&planner, request->roots[i]));
    TRY(survey_graph(&planner));
    placement_survey(&planner);
    TRY(sweep_nodes(&planner));
    for (struct pass_builder *builder = planner.builders; builder; builder = builder->next)
        if (builder->root)
            TRY(finish_pass(builder));
    return plan_verify(*plan, error);
}
