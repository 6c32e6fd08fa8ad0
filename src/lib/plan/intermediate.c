/* What an intermediate holds, and where it lies for as long as it has readers. */
#include <assert.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "plan/planner.h"

/* A scan needs all that comes before an element, and a top-k all k. */
static bool is_indivisible(const struct node *node, int axis)
{
    return node->kind == NODE_CONCAT || (node->kind == NODE_FOLD && node->folded >> axis & 1) ||
           (node->kind == NODE_GUFUNC && axis >= node->rank - node->gufunc->result_rank);
}

/* For x[2:10:4] and x[4], the positions 2, 6 and 4 make start 2, step 2 and count 3. */
static int64_t cover_axis(const struct use *uses, int axis, struct coordinate *part)
{
    const int64_t origin = uses->index_map.at[axis].start;
    int64_t low = origin, high = origin, step = 0;
    for (const struct use *use = uses; use; use = use->sibling) {
        const struct coordinate at = use->index_map.at[axis];
        int64_t end =
            at.start + (at.axis < 0 ? 0 : (use->builder->pass->extent[at.axis] - 1) * at.step);
        if (use->index_map.halo && at.axis >= 0)
            end += use->index_map.halo[at.axis];
        low = min64(low, min64(at.start, end));
        high = max64(high, max64(at.start, end));
        step = gcd64(gcd64(step, llabs(at.step)), llabs(at.start - origin));
    }
    /* Windows are computed one after another, with no gaps. */
    if (node_has_windows(uses->shared->node) && node_window(uses->shared->node, axis) > 1)
        step = 1;
    *part = (struct coordinate){axis, low, max64(step, 1)};
    return (high - low) / part->step + 1;
}

struct region region_of_uses(const struct use *uses)
{
    const struct shared_node *shared = uses->shared;
    struct region region;
    bool is_reshaped = false;
    for (const struct use *use = uses; use; use = use->sibling)
        is_reshaped |= use->index_map.is_reshaped;
    region.counts = node_shape(shared->node);
    for (int i = 0; i < shared->node->rank; i++) {
        region.part[i] = (struct coordinate){i, 0, 1};
        if (!is_reshaped && (shared->store || !is_indivisible(shared->node, i)))
            region.counts.dims[i] = cover_axis(uses, i, &region.part[i]);
    }
    return region;
}

/* Two of these fit at once: one that is read while the next is written. */
bool intermediate_suits_memory(const struct planner *planner, double bytes)
{
    return 4 * bytes <=
           (double)max64(planner->request.memory, planner->request.device->own.resident_bytes);
}

tnsr_status intermediate_open(struct destination *out, struct planner *planner, tnsr_dtype dtype,
                              const struct region *region)
{
    struct plan *plan = planner->plan;
    struct intermediate *made = ARENA_NEW(planner->arena, struct intermediate, 1);
    TRY_ALLOC(made, planner->error);
    *made = (struct intermediate){
        .next = plan->intermediates,
        .part = arena_copy(planner->arena, region->part, region->counts.rank, sizeof *region->part),
        .bytes = round_up(shape_count(&region->counts) * dtype_size(dtype), CACHE_LINE)};
    TRY_ALLOC(made->part, planner->error);
    struct scratch *likely =
        intermediate_suits_memory(planner, (double)made->bytes) ? &plan->in_memory : &plan->on_disk;
    TRY(flat_store_open(&made->store, planner->arena, (struct flat_layout){.bytes = &likely->bytes},
                        dtype, &region->counts, planner->error));
    plan->intermediates = made;
    *out = (struct destination){.store = made->store,
                                .dims = region->counts,
                                .counts = region->counts,
                                .intermediate = made};
    return TNSR_OK;
}

tnsr_status intermediate_of_uses(struct pass_builder **writer, struct planner *planner,
                                 struct use *uses)
{
    const struct region region = region_of_uses(uses);
    struct destination to;
    TRY(intermediate_open(&to, planner, uses->shared->node->stored_type, &region));
    for (struct use *use = uses; use; use = use->sibling) {
        use->stored = to.intermediate;
        placement_note_access(use->builder, to.intermediate);
        to.intermediate->readers++;
        to.intermediate->is_used_by_host |= use->index_map.spread != NULL;
    }
    return builder_open(writer, planner, uses->shared, region.part, &to);
}

tnsr_status intermediate_divert(struct pass_builder *builder, uint32_t inner,
                                struct pass_builder **copy)
{
    struct planner *planner = builder->planner;
    const struct destination final = builder->to;
    struct region region = {.counts = final.counts};
    int64_t *order = ARENA_NEW(planner->arena, int64_t, final.counts.rank);
    TRY_ALLOC(order, planner->error);
    for (int i = 0; i < region.counts.rank; i++)
        region.part[i] = (struct coordinate){i, 0, 1};
    TRY(intermediate_open(&builder->to, planner, final.store->dtype, &region));
    struct intermediate *made = builder->to.intermediate;
    for (uint32_t is_inner = 0, k = 0; is_inner < 2; is_inner++) {
        for (int i = 0; i < final.counts.rank; i++) {
            if ((inner >> i & 1) != is_inner)
                continue;
            made->store->shape.dims[k] = final.counts.dims[i];
            order[k++] = i;
        }
    }
    made->order = order;
    TRY(builder_open(copy, planner, builder->root->shared, NULL, &final));
    placement_note_access(builder, made);
    placement_note_access(*copy, made);
    (*copy)->root->stored = made;
    made->readers++;
    return builder_list((*copy)->root);
}

/* The first gap that is large enough, and the link to what follows it. */
static int64_t find_gap(struct scratch *scratch, int64_t bytes, struct intermediate ***link)
{
    int64_t offset = 0;
    for (*link = &scratch->occupants; **link && (**link)->offset - offset < bytes;
         *link = &(**link)->next_occupant)
        offset = (**link)->offset + (**link)->bytes;
    return offset;
}

bool intermediate_fits_device(struct planner *planner, int64_t bytes)
{
    struct intermediate **link;
    bytes = round_up(bytes, CACHE_LINE);
    return bytes <= planner->request.device->own.resident_bytes -
                        find_gap(&planner->plan->on_device, bytes, &link);
}

/* Takes that gap, if it ends below the limit. */
static bool occupy(struct scratch *scratch, struct intermediate *intermediate, int64_t limit)
{
    struct intermediate **link;
    const int64_t offset = find_gap(scratch, intermediate->bytes, &link);
    if (intermediate->bytes > limit - offset)
        return false;
    intermediate->scratch = scratch;
    intermediate->offset = offset;
    intermediate->next_occupant = *link;
    *link = intermediate;
    scratch->size = max64(scratch->size, offset + intermediate->bytes);
    flat_store_move(intermediate->store,
                    (struct flat_layout){.bytes = &scratch->bytes, .offset = offset});
    return true;
}

tnsr_status intermediate_place(struct planner *planner, struct intermediate *intermediate)
{
    if (intermediate->scratch ||
        (!intermediate->is_used_by_host && occupy(&planner->plan->on_device, intermediate,
                                                  planner->request.device->own.resident_bytes)) ||
        occupy(&planner->plan->in_memory, intermediate, planner->request.memory / 2) ||
        occupy(&planner->plan->on_disk, intermediate, INT64_MAX))
        return TNSR_OK;
    return fail_data(planner->error, "the work is too large to plan");
}

void intermediate_note_residence(const struct planner *planner,
                                 const struct intermediate *intermediate, struct access *access)
{
    access->is_resident = intermediate && intermediate->scratch == &planner->plan->on_device;
    access->resident_offset = access->is_resident ? intermediate->offset : 0;
}

void intermediate_release(struct intermediate *intermediate)
{
    assert(intermediate->readers > 0 && intermediate->scratch);
    if (--intermediate->readers > 0)
        return;
    struct intermediate **link = &intermediate->scratch->occupants;
    while (*link != intermediate)
        link = &(*link)->next_occupant;
    *link = intermediate->next_occupant;
}
