/* Decides what is stored. Each shared node is visited once, after all its users, so all its uses
 * are known. It is then either computed inside each of them, which gives its operands their uses,
 * or stored by a new pass builder, which leaves its operands just one. */
#include <assert.h>
#include <math.h>

#include "base/sizes.h"
#include "plan/planner.h"

/* A use costs a step or an instruction however few its elements are. */
static const double USE_NANOSECONDS = 1000;

enum { MOST_USES = 256, MOST_SEPARATE_USES = 16 };
/* A shared node this shallow adds so little to a pass builder that even a full one takes it. */
enum { SHALLOW = 2 };

static bool is_contraction(const struct node *node)
{
    return node->kind == NODE_FOLD || node->kind == NODE_MATMUL || node->kind == NODE_GUFUNC;
}

/* How many elements the uses compute in all, and how many a pass builder that stored them would. */
struct demand {
    double used, covered;
};

static struct demand demand_of(const struct use *uses)
{
    const struct region region = region_of_uses(uses);
    struct demand demand = {.covered = (double)shape_count(&region.counts)};
    for (const struct use *use = uses; use; use = use->sibling)
        demand.used += use_elements(use);
    return demand;
}

/* Weighs the work that the uses repeat against a round trip. Work that is too cheap to decide it
 * is handed down as waste, and adds up along a chain.
 *
 * In x = x + relu(x @ w), repeated, each x is seen at (i, j) and at (i, k). Computing it twice
 * means a second product, so each x is stored. In k = k / sum(k, 0), repeated, a k has one more
 * use than the next, and each repeats only a division. After a few rounds those have cost as much
 * as a round trip, that k is stored, and the count starts again. */
static bool is_worth_storing(const struct planner *planner, struct shared_node *shared)
{
    if (shared->use_count == 1) {
        shared->waste = 0;
        return false;
    }
    const struct demand demand = demand_of(shared->uses);
    const double size = dtype_size(shared->node->stored_type),
                 repeated = fmax(demand.used - demand.covered, 0),
                 unneeded = fmax(demand.covered - demand.used, 0),
                 overhead = (shared->use_count - 1) * USE_NANOSECONDS;
    /* Storing a fold of a shared operand would leave that with as many uses as before. */
    const double ended = shared->alone_cost > 0 ? 0 : shared->waste;
    const double saved =
                     ended + overhead +
                     repeated * (shared->private_cost - size * cost_of_reading_byte(STORE_MEMORY)),
                 spent = cost_of_round_trip(planner, demand.covered * size) +
                         unneeded * shared->private_cost + demand.covered * shared->alone_cost;
    shared->waste += overhead + repeated * shared->own_cost;
    return saved > spent || shared->use_count > MOST_USES;
}

/* The chunks that reading such a region decodes. */
static double chunks_of_region(const struct store *store, const struct region *region)
{
    double chunks = 1;
    for (int i = 0; i < store->shape.rank; i++) {
        const int64_t first = region->part[i].start,
                      last = first + (region->counts.dims[i] - 1) * region->part[i].step;
        chunks *= (double)min64(last / store->chunk[i] - first / store->chunk[i] + 1,
                                region->counts.dims[i]);
    }
    return chunks;
}

static bool decodes_too_often(const struct shared_node *shared)
{
    double decoded = 0;
    for (const struct use *use = shared->uses; use; use = use->sibling) {
        struct use alone = *use;
        alone.sibling = NULL;
        const struct region region = region_of_uses(&alone);
        const double share =
            use->index_map.is_reshaped ? use_elements(use) / (double)node_count(shared->node) : 1;
        decoded += ceil(share * chunks_of_region(shared->store, &region));
    }
    const struct region all = region_of_uses(shared->uses);
    return decoded > MOST_DECODINGS * chunks_of_region(shared->store, &all);
}

static bool source_needs_copy(const struct shared_node *shared)
{
    const struct store *store = shared->store;
    for (const struct use *use = shared->uses; use; use = use->sibling)
        if (store->access == STORE_FORWARD
                ? use->index_map.spread || (use->index_map.is_reshaped && !store->flat)
                : use->index_map.spread && !store->flat)
            return true;
    return shared->use_count > 1 && (store->access == STORE_FORWARD ||
                                     (store->access == STORE_CHUNKED && decodes_too_often(shared)));
}

/* Whether each part of a concatenation can be written straight to the pass builder's destination.
 */
static bool takes_parts(const struct use *use)
{
    const struct store *store = use->builder->to.store;
    const struct node *node = use->shared->node;
    return use == use->builder->root && shape_count(&use->builder->to.counts) == node_count(node) &&
           (!store_is_ordered(store) ||
            (store->access == STORE_FORWARD && dims_count(node->concat_axis, node->dims) == 1));
}

/* Whether the use cannot be computed inside its pass builder, however cheap that would be. */
static bool is_blocked(const struct use *use)
{
    const struct node *node = use->shared->node;
    struct index_map_scratch scratch;
    if (node->kind == NODE_CONSTANT)
        return false;
    if (use->index_map.spread || placement_forbids(use))
        return true;
    if (node->kind == NODE_CONCAT)
        return !takes_parts(use);
    if (node->kind == NODE_VIEW || node->kind == NODE_RESHAPE)
        return !index_map_of_operand(node, &use->index_map, 0, &scratch);
    if (use != use->builder->root && (node->depth > SHALLOW || is_contraction(node)) &&
        builder_is_full(use->builder))
        return true;
    return is_contraction(node) && !contraction_fits(use);
}

/* Puts a pass builder for an operand where the pass builder of its user stood in line. */
static tnsr_status hand_down(struct pass_builder *builder, struct shared_node *operand,
                             const struct destination *to)
{
    struct pass_builder *heir;
    TRY(builder_open(&heir, builder->planner, operand, NULL, to));
    heir->next = builder->next;
    builder->next = heir;
    builder->root = NULL;
    return TNSR_OK;
}

/* Narrow parts side by side would be written a few bytes at a time, so they first go one after
 * another into an intermediate. */
static tnsr_status avoid_short_writes(struct pass_builder *builder, const struct node *node)
{
    struct shape mean_part = node_shape(node);
    struct pass_builder *copy;
    mean_part.dims[node->concat_axis] = ceil_div(node->dims[node->concat_axis], node->arg_count);
    if (!cost_scatters(builder, mean_part.dims, node->arg_count))
        return TNSR_OK;
    TRY(intermediate_divert(builder, ~(1U << node->concat_axis), &copy));
    copy->next = builder->next;
    builder->next = copy;
    return TNSR_OK;
}

static tnsr_status write_by_parts(const struct use *use)
{
    const struct node *node = use->shared->node;
    TRY(avoid_short_writes(use->builder, node));
    struct destination to = use->builder->to;
    to.start[node->concat_axis] += node->dims[node->concat_axis];
    for (int i = node->arg_count - 1; i >= 0; i--) {
        to.counts = node_shape(node->args[i]);
        to.start[node->concat_axis] -= to.counts.dims[node->concat_axis];
        if (shape_count(&to.counts) > 0)
            TRY(hand_down(use->builder, use->shared->args[i], &to));
    }
    return TNSR_OK;
}

/* A flat store can be written in the shape that its elements had before a last reshape. */
static bool is_last_reshape(const struct use *use)
{
    const struct destination *to = &use->builder->to;
    return use->shared->node->kind == NODE_RESHAPE && use == use->builder->root &&
           to->store->flat && !(to->intermediate && to->intermediate->order) &&
           shape_count(&to->dims) == node_count(use->shared->node) &&
           shape_equal(&to->dims, &to->counts);
}

static tnsr_status compute_inside(struct use *use)
{
    const struct shared_node *shared = use->shared;
    const struct node *node = shared->node;
    if (!shared->store && node->kind == NODE_CONCAT)
        return write_by_parts(use);
    if (is_last_reshape(use)) {
        struct destination to = use->builder->to;
        to.dims = to.counts = node_shape(node->args[0]);
        zero_bytes(to.start, sizeof to.start);
        return hand_down(use->builder, shared->args[0], &to);
    }
    TRY(builder_list(use));
    if (is_contraction(node))
        return contraction_place(use);
    for (int i = 0; !shared->store && i < node->arg_count; i++) {
        struct index_map_scratch scratch;
        index_map_of_operand(node, &use->index_map, i, &scratch);
        TRY(builder_use(&use->args[i], use->builder, shared->args[i], &scratch.index_map,
                        use->on_top));
    }
    return TNSR_OK;
}

static tnsr_status store_together(struct planner *planner, struct use *uses)
{
    struct pass_builder *writer;
    TRY(intermediate_of_uses(&writer, planner, uses));
    for (struct use *use = uses; use; use = use->sibling)
        TRY(builder_list(use));
    writer->next = planner->builders;
    planner->builders = writer;
    return compute_inside(writer->root);
}

/* The corners of a large product are stored one by one, and not with all that lies between. */
static tnsr_status store_uses(struct planner *planner, struct use *uses)
{
    const struct demand demand = demand_of(uses);
    bool are_apart = !uses->shared->store && uses->shared->use_count <= MOST_SEPARATE_USES;
    double covered_apart = 0;
    for (const struct use *use = uses; use && are_apart; use = use->sibling) {
        struct use alone = *use;
        alone.sibling = NULL;
        covered_apart += demand_of(&alone).covered;
    }
    if (!are_apart || 4 * covered_apart > demand.covered)
        return store_together(planner, uses);
    for (struct use *use = uses, *next; use; use = next) {
        next = use->sibling;
        use->sibling = NULL;
        TRY(store_together(planner, use));
    }
    return TNSR_OK;
}

static bool must_be_stored(struct planner *planner, struct shared_node *shared)
{
    if (shared->store)
        return source_needs_copy(shared) || upload_serves_several_passes(planner, shared);
    for (const struct use *use = shared->uses; use; use = use->sibling)
        if (is_blocked(use))
            return true;
    return (shared->node->kind == NODE_MAP || is_contraction(shared->node) ||
            shared->node->kind == NODE_CONCAT) &&
           is_worth_storing(planner, shared);
}

static tnsr_status place_uses(struct planner *planner, struct shared_node *shared)
{
    if (must_be_stored(planner, shared))
        return store_uses(planner, shared->uses);
    /* One use of a contraction may take the axes or the room that another needed. */
    struct use *crowded_out = NULL;
    for (struct use *use = shared->uses, *next; use; use = next) {
        next = use->sibling;
        if (shared->use_count > 1 && is_contraction(shared->node) && !contraction_fits(use)) {
            use->sibling = crowded_out;
            crowded_out = use;
        } else {
            TRY(compute_inside(use));
        }
    }
    for (int i = 0; i < shared->node->arg_count; i++)
        shared->args[i]->waste = fmax(shared->args[i]->waste, shared->waste);
    return crowded_out ? store_uses(planner, crowded_out) : TNSR_OK;
}

static tnsr_status settle(struct planner *planner, struct shared_node *shared)
{
    struct pass_builder *writers = NULL;
    if (shared->node->kind == NODE_CONCAT && !shared->store)
        TRY(joining_try(planner, shared));
    if (shared->node->kind == NODE_GATHER)
        TRY(gathering_open(planner, shared, &writers));
    TRY(place_uses(planner, shared));
    for (struct pass_builder *writer = writers; writer; writer = writers) {
        writers = writer->next;
        writer->next = planner->builders;
        planner->builders = writer;
    }
    return TNSR_OK;
}

tnsr_status sweep_nodes(struct planner *planner)
{
    for (int i = planner->root_count - 1; i >= 0; i--) {
        const struct shape shape = node_shape(planner->roots[i].node);
        struct pass_builder *later = planner->builders;
        TRY(builder_open(&planner->builders, planner, planner->root_nodes[i], NULL,
                         &(struct destination){
                             .store = planner->roots[i].sink, .dims = shape, .counts = shape}));
        planner->builders->next = later;
    }
    for (int i = planner->count - 1; i >= 0; i--)
        if (planner->nodes[i]->uses)
            TRY(settle(planner, planner->nodes[i]));
    return TNSR_OK;
}
