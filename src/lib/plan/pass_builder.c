/* A draft's loop, its uses, and how large it has grown. */
#include "base/sizes.h"
#include "plan/planner.h"

/* These bound a pass's open files, its programs, and the depth to which fusing recurses. */
enum { MOST_BUFFERS = 128, MOST_USES = 1024 };

tnsr_status draft_open(struct draft **out, struct planner *planner, struct term *term,
                       const struct coordinate *part, const struct destination *to)
{
    const int rank = to->counts.rank;
    struct draft *draft = *out = ARENA_NEW(planner->arena, struct draft, 1);
    struct pass *pass = ARENA_NEW(planner->arena, struct pass, 1);
    TRY_ALLOC(draft && pass, planner->error);
    *draft = (struct draft){.planner = planner, .pass = pass, .to = *to};
    struct coordinate at[TNSR_MAX_RANK];
    int64_t grain[TNSR_MAX_RANK];
    grain_of_store(to->store, &to->dims, grain);
    for (int i = 0; i < rank; i++) {
        const int axis = to->counts.dims[i] > 1 ? pass->rank++ : -1;
        at[i] = (struct coordinate){axis, part ? part[i].start : 0,
                                    axis < 0 ? 0
                                    : part   ? part[i].step
                                             : 1};
        if (axis < 0)
            continue;
        pass->extent[axis] = to->counts.dims[i];
        pass->outer |= AXIS(axis);
        draft->grain[axis] = min64(grain[i], pass->extent[axis]);
    }
    pass->device = placement_of(planner, term, to->intermediate);
    placement_note_access(draft, to->intermediate);
    TRY(draft_add_buffer(draft, pass->outer, term->node->held));
    const struct sight sight = sight_of_node(term->node, at);
    return draft_use(&draft->root, draft, term, &sight, true);
}

static tnsr_status add_use(struct use **out, struct draft *draft, struct term *term,
                           const struct sight *sight)
{
    struct planner *planner = draft->planner;
    struct use *use = *out = ARENA_NEW(planner->arena, struct use, 1);
    TRY_ALLOC(use, planner->error);
    *use = (struct use){
        .term = term, .draft = draft, .sight = *sight, .sibling = term->uses, .on_top = true};
    use->sight.at = arena_copy(planner->arena, sight->at, sight->rank, sizeof *sight->at);
    if (sight->is_reshaped)
        use->sight.dims = arena_copy(planner->arena, sight->dims, sight->rank, sizeof *sight->dims);
    TRY_ALLOC(use->sight.at && use->sight.dims, planner->error);
    term->uses = use;
    term->use_count++;
    draft->use_count++;
    return TNSR_OK;
}

tnsr_status draft_use(struct use **out, struct draft *draft, struct term *term,
                      const struct sight *sight, bool on_top)
{
    struct planner *planner = draft->planner;
    int64_t key[3 + 4 * TNSR_MAX_RANK], *end = key;
    *end++ = (intptr_t)draft;
    *end++ = (intptr_t)term;
    *end++ = (intptr_t)sight->spread;
    for (int i = 0; i < sight->rank; i++) {
        *end++ = sight->dims[i];
        *end++ = sight->at[i].axis;
        *end++ = sight->at[i].start;
        *end++ = sight->at[i].step;
    }
    void **place =
        table_place(&planner->uses, planner->arena, key, (size_t)(end - key) * sizeof *key);
    TRY_ALLOC(place, planner->error);
    if (!(*out = *place))
        TRY(add_use(out, draft, term, sight));
    *place = *out;
    (*out)->on_top &= on_top;
    return TNSR_OK;
}

tnsr_status draft_list(struct use *use)
{
    use->next = use->draft->uses;
    use->draft->uses = use;
    use->holds = !use->stored;
    for (int i = 0; use->holds && i < use->term->held_count; i++)
        use->term->held[i]->readers++;
    return use_is_load(use) ? draft_add_buffer(use->draft, sight_order(&use->sight, ALL_AXES).set,
                                               use->term->node->held)
                            : TNSR_OK;
}

struct use *draft_link_siblings(struct use *first)
{
    for (struct use *use = first; use; use = use->sibling)
        use->sibling = use->next && use->next->term == first->term ? use->next : NULL;
    return first;
}

tnsr_status draft_add_buffer(struct draft *draft, axis_set axes, tnsr_dtype dtype)
{
    TRY_ALLOC(ARENA_GROW(draft->planner->arena, draft->buffers, draft->buffer_count),
              draft->planner->error);
    draft->buffers[draft->buffer_count++] = (struct buffer_estimate){axes, dtype_size(dtype)};
    draft->least_bytes +=
        cost_elements(draft->pass->extent, axes & draft->whole) * dtype_size(dtype);
    return TNSR_OK;
}

double draft_bytes(const struct draft *draft, const int64_t *tile)
{
    double bytes = 0;
    for (int i = 0; i < draft->buffer_count; i++)
        bytes += cost_elements(tile, draft->buffers[i].axes) * draft->buffers[i].element_bytes;
    return bytes;
}

bool draft_is_full(const struct draft *draft)
{
    /* A few buffers may pass the limit: the work would need as many in any other draft. */
    enum { FEW_BUFFERS = 8 };
    return draft->buffer_count >= MOST_BUFFERS || draft->use_count >= MOST_USES ||
           (draft->buffer_count > FEW_BUFFERS &&
            draft->least_bytes > (double)tiling_share(draft, 4));
}

bool draft_only_copies(const struct draft *draft)
{
    return draft->to.intermediate && use_is_load(draft->root);
}
