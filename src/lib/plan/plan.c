/* Splits a graph into passes, by setting apart what one pass cannot do at a fair cost. */

#include "base/sizes.h"
#include "plan/planner.h"

/* Below this, a detour through a spool cannot pay. */
static const double SLACK_NANOSECONDS = 2e6;
static const double SPOOLED_BYTE_NANOSECONDS = 0.5;

/* Where a node's elements go: a box of a store. */
struct destination {
    struct store *store;
    struct shape dims;
    int64_t start[TNSR_MAX_RANK];
    const struct intermediate *intermediate; /* set where the node is that intermediate itself */
};

/* Several source nodes may stand for one store. */
static const void *identity(const struct node *node)
{
    return node->kind == NODE_SOURCE ? (const void *)node->store : node;
}

static bool is_listed(const struct planner *planner, const void *key)
{
    for (int i = 0; i < planner->apart_count; i++)
        if (planner->apart[i] == key)
            return true;
    return false;
}

bool planner_is_apart(const struct planner *planner, const struct node *node)
{
    return is_listed(planner, identity(node));
}

static tnsr_status set_apart(struct planner *planner, const void *key)
{
    if (is_listed(planner, key))
        return fail_usage(planner->error,
                          "the expression needs more than the limit of %d loop axes", MAX_AXES);
    TRY_ALLOC(ARENA_GROW(planner->arena, planner->apart, planner->apart_count), planner->error);
    planner->apart[planner->apart_count++] = key;
    return TNSR_OK;
}

static bool holds(const struct intermediate *made, const struct node *node,
                  const struct coordinate *part, const struct shape *counts)
{
    bool same = identity(made->node) == identity(node) && shape_equal(&made->store->shape, counts);
    for (int i = 0; same && i < node->rank; i++)
        same = made->part[i].start == part[i].start && made->part[i].step == part[i].step;
    return same;
}

static tnsr_status add_intermediate(struct planner *planner, struct node *node,
                                    const struct coordinate *part, const struct shape *counts)
{
    struct plan *plan = planner->plan;
    struct intermediate *made = ARENA_NEW(planner->arena, struct intermediate, 1);
    TRY_ALLOC(made, planner->error);
    *made = (struct intermediate){plan->intermediates, node,
                                  arena_copy(planner->arena, part, node->rank, sizeof *part),
                                  .bytes = shape_count(counts) * dtype_size(node->held)};
    TRY_ALLOC(made->part, planner->error);
    const bool in_memory = plan->spool_memory + made->bytes <= planner->memory / 4;
    TRY(spool_create(&made->spool, planner->arena, in_memory ? made->bytes + 1 : 0,
                     planner->error));
    TRY(flat_store_open(&made->store, planner->arena, (struct flat_layout){&made->spool->bytes},
                        node->held, counts, planner->error));
    made->store->access = in_memory ? STORE_MEMORY : STORE_FILE;
    made->store->label = in_memory ? "a spool in memory" : "a temporary file";
    plan->spool_memory += in_memory ? made->bytes : 0;
    plan->intermediates = made;
    return TNSR_OK;
}

struct intermediate *planner_intermediate(struct planner *planner, struct node *node,
                                          const struct coordinate *part, const struct shape *counts)
{
    for (struct intermediate *made = planner->plan->intermediates; made; made = made->next)
        if (holds(made, node, part, counts))
            return made;
    return add_intermediate(planner, node, part, counts) == TNSR_OK ? planner->plan->intermediates
                                                                    : NULL;
}

static double spool_cost(const struct node *node)
{
    return (double)node_count(node) * dtype_size(node->held) * SPOOLED_BYTE_NANOSECONDS;
}

static bool is_better(const struct tiling *relaxed, double detour, const struct tiling *tiling)
{
    return (relaxed->fits && !tiling->fits) ||
           relaxed->cost + detour + SLACK_NANOSECONDS < tiling->cost;
}

static struct node *largest_forward_source(const struct draft *d)
{
    struct node *largest = NULL;
    for (const struct value *v = d->values; v; v = v->next)
        if (v->step->kind == STEP_LOAD && v->step->access.store->access == STORE_FORWARD &&
            v->node != d->target && (!largest || node_count(v->node) > node_count(largest)))
            largest = v->node;
    return largest;
}

/* The fold or product that makes the tile largest. */
static struct node *most_demanding(const struct draft *d)
{
    struct node *worst = NULL;
    double most = 1;
    for (const struct value *v = d->values; v; v = v->next) {
        double demand = 1;
        FOR_EACH_AXIS (axis, v->forces)
            demand *= (double)d->pass->extent[axis];
        if (demand > most && v->node != d->target) {
            most = demand;
            worst = v->node;
        }
    }
    return worst;
}

/* A chunked source that the tiles cut across, so that its chunks are decoded many times. */
static struct node *thrashed_source(const struct draft *d, const struct tiling *tiling)
{
    for (const struct value *v = d->values; v; v = v->next) {
        if (v->step->kind != STEP_LOAD || v->step->access.store->access != STORE_CHUNKED ||
            v->node == d->target)
            continue;
        if (cost_of_step(d->pass, v->step, tiling->tile) >
            2.5 * cost_of_step(d->pass, v->step, d->pass->extent) + SLACK_NANOSECONDS)
            return v->node;
    }
    return NULL;
}

/* The node to set apart so that the pass fits in memory at a fair cost; NULL if it is fine as it
 * is. */
static struct node *find_burden(const struct draft *d, struct node *root,
                                const struct tiling *tiling)
{
    const double ideal = cost_of_pass(d->pass, d->planner->device, d->pass->extent);
    if (tiling->fits && tiling->cost < 1.5 * ideal + SLACK_NANOSECONDS)
        return NULL;
    const struct tiling unbound = tiling_choose(d, 0), any_sink = tiling_choose(d, RESPECT_SOURCES);
    struct node *source = largest_forward_source(d), *inner = most_demanding(d);
    if (inner &&
        (!unbound.fits || unbound.cost > 1.5 * ideal + spool_cost(inner) + SLACK_NANOSECONDS))
        return inner;
    const bool sink_binds =
        store_is_ordered(d->pass->sink.store) && !planner_is_apart(d->planner, root);
    if (sink_binds && is_better(&any_sink, spool_cost(root), tiling))
        return root;
    if (source && is_better(&unbound, spool_cost(source), tiling))
        return source;
    return thrashed_source(d, tiling);
}

static tnsr_status start_draft(struct draft *d, struct node *node, const struct destination *to,
                               struct value **root)
{
    const struct shape shape = to->intermediate ? to->dims : node_shape(node);
    struct pass *pass = d->pass = draft_alloc(d, 1, sizeof *pass);
    struct coordinate *at = draft_alloc(d, shape.rank, sizeof *at),
                      *stored = draft_alloc(d, shape.rank, sizeof *at);
    const int64_t *dims = arena_copy(d->arena, to->dims.dims, shape.rank, sizeof *dims);
    TRY_ALLOC(pass && at && stored && dims, d->planner->error);
    struct order order = {0};
    for (int i = 0; i < shape.rank; i++) {
        const int axis = shape.dims[i] > 1 ? pass->rank++ : -1;
        const struct coordinate part =
            to->intermediate ? to->intermediate->part[i] : (struct coordinate){-1, 0, 1};
        at[i] = (struct coordinate){axis, part.start, axis < 0 ? 0 : part.step};
        stored[i] = (struct coordinate){axis, to->start[i], axis >= 0};
        order_add(&order, axis);
        if (axis >= 0)
            pass->extent[axis] = shape.dims[i];
    }
    pass->outer = order.set;
    pass->flop_nanoseconds = d->planner->device->flop_nanoseconds;
    pass->sink = (struct access){to->store, shape.rank, dims, stored};
    *root = lower_root(d, node, at, &order);
    return *root || d->misfit ? TNSR_OK : d->planner->error->status;
}

/* Leaves d->misfit set where the pass must be drafted again without that node. */
static tnsr_status draft_pass(struct draft *d, struct node *node, const struct destination *to)
{
    struct value *root;
    TRY(start_draft(d, node, to, &root));
    if (!root)
        return TNSR_OK;
    TRY(fuse_steps(d, root));
    const struct tiling tiling = tiling_choose(d, RESPECT_SINK | RESPECT_SOURCES);
    d->misfit = find_burden(d, node, &tiling);
    return d->misfit ? TNSR_OK : tiling_apply(d, &tiling);
}

static tnsr_status plan_node(struct planner *planner, struct node *node,
                             const struct destination *to);

static tnsr_status plan_intermediate(struct planner *planner, struct intermediate *intermediate)
{
    if (intermediate->planned)
        return TNSR_OK;
    intermediate->planned = true;
    const struct destination to = {intermediate->store, intermediate->store->shape,
                                   .intermediate = intermediate};
    return plan_node(planner, intermediate->node, &to);
}

static tnsr_status plan_pass(struct planner *planner, struct node *node,
                             const struct destination *to)
{
    struct plan *plan = planner->plan;
    struct arena *arena;
    TRY(arena_child(&arena, planner->arena, planner->error));
    for (;; arena_free(arena)) {
        struct draft *d = ARENA_NEW(arena, struct draft, 1);
        TRY_ALLOC(d, planner->error);
        *d = (struct draft){planner, arena, .target = to->intermediate ? node : NULL};
        TRY(draft_pass(d, node, to));
        if (d->misfit) {
            TRY(set_apart(planner, identity(d->misfit)));
            continue;
        }
        for (int i = 0; i < d->need_count; i++)
            TRY(plan_intermediate(planner, d->needs[i]));
        TRY_ALLOC(ARENA_GROW(planner->arena, plan->passes, plan->pass_count), planner->error);
        plan->passes[plan->pass_count++] = d->pass;
        return TNSR_OK;
    }
}

/* Each part of a concatenation is a pass of its own, where the store takes them in that order. */
static bool takes_parts(const struct destination *to, const struct node *node)
{
    return !store_is_ordered(to->store) ||
           (to->store->access == STORE_FORWARD && dims_count(node->concat_axis, node->dims) == 1);
}

static tnsr_status plan_node(struct planner *planner, struct node *node,
                             const struct destination *to)
{
    if (node_count(node) == 0)
        return TNSR_OK;
    if (node->kind == NODE_RESHAPE && to->store->flat && node_count(node) == shape_count(&to->dims))
        return plan_node(planner, node->args[0],
                         &(struct destination){to->store, node_shape(node->args[0])});
    if (node->kind != NODE_CONCAT || !takes_parts(to, node))
        return plan_pass(planner, node, to);
    struct destination part = *to;
    part.intermediate = NULL;
    for (int i = 0; i < node->arg_count; i++) {
        TRY(plan_node(planner, node->args[i], &part));
        part.start[node->concat_axis] += node->args[i]->dims[node->concat_axis];
    }
    return TNSR_OK;
}

/* A forward-only store that more than one load reads; NULL if there is none. */
static tnsr_status find_reread(const struct planner *planner, const struct store **reread)
{
    const struct store **seen = NULL;
    int count = 0;
    *reread = NULL;
    for (int p = 0; p < planner->plan->pass_count; p++) {
        const struct pass *pass = planner->plan->passes[p];
        for (int s = 0; s < pass->step_count; s++) {
            if (pass->steps[s]->kind != STEP_LOAD ||
                pass->steps[s]->access.store->access != STORE_FORWARD)
                continue;
            TRY_ALLOC(ARENA_GROW(planner->arena, seen, count), planner->error);
            seen[count] = pass->steps[s]->access.store;
            for (int i = 0; i < count; i++)
                *reread = seen[i] == seen[count] ? seen[i] : *reread;
            count++;
        }
    }
    return TNSR_OK;
}

tnsr_status plan_create(struct plan *plan, struct arena *arena, struct node *root,
                        struct store *sink, const struct device *device, int64_t memory,
                        tnsr_error *error)
{
    struct planner planner = {arena, plan, device, memory, error};
    for (;;) {
        const struct store *reread;
        *plan = (struct plan){0};
        TRY(plan_node(&planner, root, &(struct destination){sink, node_shape(root)}));
        TRY(find_reread(&planner, &reread));
        if (!reread)
            return TNSR_OK;
        /* If it was set apart midway, the passes before that still read it directly. */
        if (!is_listed(&planner, reread))
            TRY(set_apart(&planner, reread));
    }
}
