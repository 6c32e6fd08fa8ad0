/* A device with memory of its own gets each source across a slow link. One that would cross
 * several times is copied to a resident intermediate instead, by a pass of its own. */
#include "base/sizes.h"
#include "plan/planner.h"

/* Repeats are borne up to this share of what has to cross, and below what a pass costs. */
static const double BORNE_SHARE = 0.02, BORNE_BYTES = 64 * 1024;

static int64_t bytes_of_region(const struct use *uses)
{
    const struct region region = region_of_uses(uses);
    return shape_count(&region.counts) * dtype_size(uses->shared->node->stored_type);
}

bool upload_serves_several_passes(struct planner *planner, const struct shared_node *shared)
{
    const int64_t room = planner->request.device->own.resident_bytes / 2 - planner->uploaded_bytes;
    bool is_shared = false;
    double used = 0;
    for (const struct use *use = shared->uses; use && room > 0; use = use->sibling) {
        if (use->index_map.spread || use->builder->pass->device != planner->request.device)
            return false;
        is_shared |= use->builder != shared->uses->builder;
        used += use_elements(use) * dtype_size(shared->node->stored_type);
    }
    const int64_t bytes = is_shared ? bytes_of_region(shared->uses) : INT64_MAX;
    if (bytes > room || used < (double)bytes * (1 + BORNE_SHARE) + BORNE_BYTES)
        return false;
    planner->uploaded_bytes += bytes;
    return true;
}

/* What a resident copy would save, for siblings in one pass builder. */
static double saved_bytes(struct use *uses, const int64_t *tile)
{
    const int64_t bytes = bytes_of_region(uses);
    struct planner *planner = uses->builder->planner;
    double sent = 0;
    for (const struct use *use = uses; use; use = use->sibling) {
        const struct use *first = uses;
        if (use->stored || use->index_map.spread)
            return 0;
        /* Those with a halo share a step. */
        while (use_load(first) != use_load(use))
            first = first->sibling;
        sent += first == use ? cost_sent_bytes(use->builder->pass, use_load(use), tile) : 0;
    }
    return intermediate_fits_device(planner, bytes) ? sent - (double)bytes : 0;
}

struct use *upload_most_repeated(struct pass_builder *builder, const int64_t *tile)
{
    if (!builder->pass->device->own.resident_bytes || use_is_load(builder->root))
        return NULL;
    struct use *best = NULL;
    double most = BORNE_BYTES + BORNE_SHARE * cost_crossing_bytes(builder->pass, tile);
    for (struct use *use = builder->uses, *previous = NULL; use; previous = use, use = use->next) {
        if (!use->shared->store || use->stored || (previous && previous->shared == use->shared))
            continue;
        const double saved = saved_bytes(builder_link_siblings(use), tile);
        best = saved > most ? use : best;
        most = saved > most ? saved : most;
    }
    return best;
}
