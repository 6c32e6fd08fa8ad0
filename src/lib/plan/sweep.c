/* Decides what is stored. Each term is visited once, after all its users, so all its uses are
 * known. It is then either computed inside each of them, which gives its operands their uses, or
 * stored by a new draft, which leaves its operands just one. */
#include <assert.h>
#include <math.h>

#include "base/sizes.h"
#include "plan/planner.h"

/* A use costs a step or an instruction however few its elements are. */
static const double USE_NANOSECONDS = 1000;

enum { MOST_USES = 256, MOST_DECODINGS = 3, MOST_SEPARATE_USES = 16 };
/* A term this shallow adds so little to a draft that even a full one takes it. */
enum { SHALLOW = 2 };

static bool is_contraction(const struct node *node)
{
    return node->kind == NODE_FOLD || node->kind == NODE_MATMUL;
}

/* How many elements the uses compute in all, and how many a draft that stored them would. */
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
static bool is_worth_storing(const struct planner *planner, struct term *term)
{
    if (term->use_count == 1) {
        term->waste = 0;
        return false;
    }
    const struct demand demand = demand_of(term->uses);
    const double size = dtype_size(term->node->held),
                 repeated = fmax(demand.used - demand.covered, 0),
                 unneeded = fmax(demand.covered - demand.used, 0),
                 overhead = (term->use_count - 1) * USE_NANOSECONDS;
    /* Storing a fold of a shared operand would leave that with as many uses as before. */
    const double ended = term->alone_cost > 0 ? 0 : term->waste;
    const double saved =
                     ended + overhead +
                     repeated * (term->private_cost - size * cost_of_reading_byte(STORE_MEMORY)),
                 spent = cost_of_round_trip(planner, demand.covered * size) +
                         unneeded * term->private_cost + demand.covered * term->alone_cost;
    term->waste += overhead + repeated * term->own_cost;
    return saved > spent || term->use_count > MOST_USES;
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

/* Decoding twice or thrice is borne, as a copy may need far more disk than the source has. */
static bool decodes_too_often(const struct term *term)
{
    double decoded = 0;
    for (const struct use *use = term->uses; use; use = use->sibling) {
        struct use alone = *use;
        alone.sibling = NULL;
        const struct region region = region_of_uses(&alone);
        const double share =
            use->sight.is_reshaped ? use_elements(use) / (double)node_count(term->node) : 1;
        decoded += ceil(share * chunks_of_region(term->store, &region));
    }
    const struct region all = region_of_uses(term->uses);
    return decoded > MOST_DECODINGS * chunks_of_region(term->store, &all);
}

static bool source_needs_copy(const struct term *term)
{
    const struct store *store = term->store;
    for (const struct use *use = term->uses; use; use = use->sibling)
        if (store->access == STORE_FORWARD
                ? use->sight.spread || (use->sight.is_reshaped && !store->flat)
                : use->sight.spread && !store->flat)
            return true;
    return term->use_count > 1 && (store->access == STORE_FORWARD ||
                                   (store->access == STORE_CHUNKED && decodes_too_often(term)));
}

/* Whether each part of a concatenation can be written straight to the draft's destination. */
static bool takes_parts(const struct use *use)
{
    const struct store *store = use->draft->to.store;
    const struct node *node = use->term->node;
    return use == use->draft->root && shape_count(&use->draft->to.counts) == node_count(node) &&
           (!store_is_ordered(store) ||
            (store->access == STORE_FORWARD && dims_count(node->concat_axis, node->dims) == 1));
}

/* Whether the use cannot be computed inside its draft, however cheap that would be. */
static bool is_blocked(const struct use *use)
{
    const struct node *node = use->term->node;
    struct sight_room room;
    if (node->kind == NODE_CONSTANT)
        return false;
    if (use->sight.spread || placement_forbids(use))
        return true;
    if (node->kind == NODE_CONCAT)
        return !takes_parts(use);
    if (node->kind == NODE_VIEW || node->kind == NODE_RESHAPE)
        return !sight_of_operand(node, &use->sight, 0, &room);
    if (use != use->draft->root && (node->depth > SHALLOW || is_contraction(node)) &&
        draft_is_full(use->draft))
        return true;
    return is_contraction(node) && !contraction_fits(use);
}

/* Puts a draft for an operand where the draft of its user stood in line. */
static tnsr_status hand_down(struct draft *draft, struct term *operand,
                             const struct destination *to)
{
    struct draft *heir;
    TRY(draft_open(&heir, draft->planner, operand, NULL, to));
    heir->next = draft->next;
    draft->next = heir;
    draft->root = NULL;
    return TNSR_OK;
}

static tnsr_status write_by_parts(const struct use *use)
{
    const struct node *node = use->term->node;
    struct destination to = use->draft->to;
    to.start[node->concat_axis] += node->dims[node->concat_axis];
    for (int i = node->arg_count - 1; i >= 0; i--) {
        to.counts = node_shape(node->args[i]);
        to.start[node->concat_axis] -= to.counts.dims[node->concat_axis];
        if (shape_count(&to.counts) > 0)
            TRY(hand_down(use->draft, use->term->args[i], &to));
    }
    return TNSR_OK;
}

/* A flat store can be written in the shape that its elements had before a last reshape. */
static bool is_last_reshape(const struct use *use)
{
    const struct destination *to = &use->draft->to;
    return use->term->node->kind == NODE_RESHAPE && use == use->draft->root && to->store->flat &&
           shape_count(&to->dims) == node_count(use->term->node) &&
           shape_equal(&to->dims, &to->counts);
}

static tnsr_status compute_inside(struct use *use)
{
    const struct term *term = use->term;
    const struct node *node = term->node;
    if (!term->store && node->kind == NODE_CONCAT)
        return write_by_parts(use);
    if (is_last_reshape(use)) {
        struct destination to = use->draft->to;
        to.dims = to.counts = node_shape(node->args[0]);
        zero_bytes(to.start, sizeof to.start);
        return hand_down(use->draft, term->args[0], &to);
    }
    TRY(draft_list(use));
    if (is_contraction(node))
        return contraction_place(use);
    for (int i = 0; !term->store && i < node->arg_count; i++) {
        struct sight_room room;
        sight_of_operand(node, &use->sight, i, &room);
        TRY(draft_use(&use->args[i], use->draft, term->args[i], &room.sight, use->on_top));
    }
    return TNSR_OK;
}

static tnsr_status store_together(struct planner *planner, struct use *uses)
{
    struct draft *writer;
    TRY(intermediate_of_uses(&writer, planner, uses));
    for (struct use *use = uses; use; use = use->sibling)
        TRY(draft_list(use));
    writer->next = planner->drafts;
    planner->drafts = writer;
    return compute_inside(writer->root);
}

/* The corners of a large product are stored one by one, and not with all that lies between. */
static tnsr_status store_uses(struct planner *planner, struct use *uses)
{
    const struct demand demand = demand_of(uses);
    bool are_apart = !uses->term->store && uses->term->use_count <= MOST_SEPARATE_USES;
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

static bool must_be_stored(struct planner *planner, struct term *term)
{
    if (term->store)
        return source_needs_copy(term) || upload_serves_several_drafts(planner, term);
    for (const struct use *use = term->uses; use; use = use->sibling)
        if (is_blocked(use))
            return true;
    return (term->node->kind == NODE_MAP || is_contraction(term->node) ||
            term->node->kind == NODE_CONCAT) &&
           is_worth_storing(planner, term);
}

static tnsr_status place_uses(struct planner *planner, struct term *term)
{
    if (must_be_stored(planner, term))
        return store_uses(planner, term->uses);
    /* One use of a contraction may take the axes or the room that another needed. */
    struct use *crowded_out = NULL;
    for (struct use *use = term->uses, *next; use; use = next) {
        next = use->sibling;
        if (term->use_count > 1 && is_contraction(term->node) && !contraction_fits(use)) {
            use->sibling = crowded_out;
            crowded_out = use;
        } else {
            TRY(compute_inside(use));
        }
    }
    for (int i = 0; i < term->node->arg_count; i++)
        term->args[i]->waste = fmax(term->args[i]->waste, term->waste);
    return crowded_out ? store_uses(planner, crowded_out) : TNSR_OK;
}

static tnsr_status settle(struct planner *planner, struct term *term)
{
    struct draft *writers = NULL;
    if (term->node->kind == NODE_CONCAT && !term->store)
        TRY(joining_try(planner, term));
    if (term->node->kind == NODE_GATHER)
        TRY(gathering_open(planner, term, &writers));
    TRY(place_uses(planner, term));
    for (struct draft *writer = writers; writer; writer = writers) {
        writers = writer->next;
        writer->next = planner->drafts;
        planner->drafts = writer;
    }
    return TNSR_OK;
}

tnsr_status sweep_terms(struct planner *planner)
{
    for (int i = planner->root_count - 1; i >= 0; i--) {
        const struct shape shape = node_shape(planner->roots[i].node);
        struct draft *later = planner->drafts;
        TRY(draft_open(&planner->drafts, planner, planner->root_terms[i], NULL,
                       &(struct destination){
                           .store = planner->roots[i].sink, .dims = shape, .counts = shape}));
        planner->drafts->next = later;
    }
    for (int i = planner->term_count - 1; i >= 0; i--)
        if (planner->terms[i]->uses)
            TRY(settle(planner, planner->terms[i]));
    return TNSR_OK;
}
