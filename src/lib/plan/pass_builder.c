/* A pass builder's loop, its uses, and how large it has grown. */
#include "base/sizes.h"
#include "plan/planner.h"

/* These bound a pass's open files, its programs, and the depth to which fusing recurses. */
enum { MOST_BUFFERS = 128, MOST_USES = 1024 };

tnsr_status builder_open(struct pass_builder **out, struct planner *planner,
                         struct shared_node *shared, const struct coordinate *part,
                         const struct destination *to)
{
    const int rank = to->counts.rank;
    struct pass_builder *builder = *out = ARENA_NEW(planner->arena, struct pass_builder, 1);
    struct pass *pass = ARENA_NEW(planner->arena, struct pass, 1);
    TRY_ALLOC(builder && pass, planner->error);
    *builder = (struct pass_builder){.planner = planner, .pass = pass, .to = *to};
    struct coordinate at[TNSR_MAX_RANK];
    int64_t grain[TNSR_MAX_RANK];
    grain_of_store(to->store, &to->dims, grain);
    for (int i = 0; i < rank; i++) {
        const int axis = to->counts.dims[i] > 1 ? pass->rank++ : -1;
        const int64_t step = part ? part[i].step : 1;
        at[i] = (struct coordinate){axis, part ? part[i].start : 0, axis < 0 ? 0 : step};
        if (axis < 0)
            continue;
        pass->extent[axis] = to->counts.dims[i];
        pass->outer |= AXIS(axis);
        builder->grain[axis] = min64(grain[i], pass->extent[axis]);
    }
    pass->device = placement_of(planner, shared, to->intermediate);
    placement_note_access(builder, to->intermediate);
    TRY(builder_add_buffer(builder, pass->outer, shared->node->stored_type));
    const struct index_map index_map = index_map_of_node(shared->node, at);
    return builder_use(&builder->root, builder, shared, &index_map, true);
}

static tnsr_status add_use(struct use **out, struct pass_builder *builder,
                           struct shared_node *shared, const struct index_map *index_map)
{
    struct planner *planner = builder->planner;
    struct use *use = *out = ARENA_NEW(planner->arena, struct use, 1);
    TRY_ALLOC(use, planner->error);
    *use = (struct use){.shared = shared,
                        .builder = builder,
                        .index_map = *index_map,
                        .sibling = shared->uses,
                        .on_top = true};
    use->index_map.at =
        arena_copy(planner->arena, index_map->at, index_map->rank, sizeof *index_map->at);
    if (index_map->is_reshaped)
        use->index_map.dims =
            arena_copy(planner->arena, index_map->dims, index_map->rank, sizeof *index_map->dims);
    TRY_ALLOC(use->index_map.at && use->index_map.dims, planner->error);
    shared->uses = use;
    shared->use_count++;
    builder->use_count++;
    return TNSR_OK;
}

tnsr_status builder_use(struct use **out, struct pass_builder *builder, struct shared_node *shared,
                        const struct index_map *index_map, bool on_top)
{
    struct planner *planner = builder->planner;
    int64_t key[4 + 4 * TNSR_MAX_RANK], *end = key;
    *end++ = (intptr_t)builder;
    *end++ = (intptr_t)shared;
    *end++ = (intptr_t)index_map->spread;
    *end++ = (intptr_t)index_map->halo;
    for (int i = 0; i < index_map->rank; i++) {
        *end++ = index_map->dims[i];
        *end++ = index_map->at[i].axis;
        *end++ = index_map->at[i].start;
        *end++ = index_map->at[i].step;
    }
    void **place =
        table_place(&planner->uses, planner->arena, key, (size_t)(end - key) * sizeof *key);
    TRY_ALLOC(place, planner->error);
    *out = *place;
    if (!*out)
        TRY(add_use(out, builder, shared, index_map));
    *place = *out;
    (*out)->on_top &= on_top;
    return TNSR_OK;
}

tnsr_status builder_list(struct use *use)
{
    use->next = use->builder->uses;
    use->builder->uses = use;
    use->holds = !use->stored;
    for (int i = 0; use->holds && i < use->shared->kept_count; i++)
        use->shared->kept[i]->readers++;
    return use_is_load(use)
               ? builder_add_buffer(use->builder, index_map_order(&use->index_map, ALL_AXES).set,
                                    use->shared->node->stored_type)
               : TNSR_OK;
}

struct use *builder_link_siblings(struct use *first)
{
    for (struct use *use = first; use; use = use->sibling)
        use->sibling = use->next && use->next->shared == first->shared ? use->next : NULL;
    return first;
}

tnsr_status builder_add_buffer(struct pass_builder *builder, axis_set axes, tnsr_dtype dtype)
{
    TRY_ALLOC(ARENA_GROW(builder->planner->arena, builder->buffers, builder->buffer_count),
              builder->planner->error);
    builder->buffers[builder->buffer_count++] = (struct buffer_estimate){axes, dtype_size(dtype)};
    builder->least_bytes +=
        cost_elements(builder->pass->extent, axes & builder->whole) * dtype_size(dtype);
    return TNSR_OK;
}

double builder_bytes(const struct pass_builder *builder, const int64_t *tile)
{
    double bytes = 0;
    for (int i = 0; i < builder->buffer_count; i++)
        bytes += cost_elements(tile, builder->buffers[i].axes) * builder->buffers[i].element_bytes;
    return bytes;
}

bool builder_is_full(const struct pass_builder *builder)
{
    /* A few buffers may pass the limit: the work would need as many in any other pass builder. */
    enum { FEW_BUFFERS = 8 };
    return builder->buffer_count >= MOST_BUFFERS || builder->use_count >= MOST_USES ||
           (builder->buffer_count > FEW_BUFFERS &&
            builder->least_bytes > (double)tiling_share(builder, 4));
}

bool builder_only_copies(const struct pass_builder *builder)
{
    return builder->to.intermediate && use_is_load(builder->root);
}
