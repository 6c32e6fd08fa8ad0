/* Pushes the loop's coordinates down through the graph, so that views vanish into the loads. */

#include "base/sizes.h"
#include "expr/typing.h"
#include "plan/planner.h"

enum { MAX_VALUES = 20000 };

struct memo {
    struct memo *next;
    const struct node *node;
    const struct coordinate *at;
    struct value *value;
};

/* `on_top` says that no fold or product encloses the node. */
static struct value *lower(struct draft *d, struct node *node, const struct coordinate *at,
                           bool on_top);

void *draft_alloc(struct draft *draft, int64_t count, size_t size)
{
    void *memory = arena_alloc(draft->arena, count, size);
    if (!memory)
        (void)fail_memory(draft->planner->error);
    return memory;
}

static struct coordinate *new_coordinates(struct draft *d, int rank)
{
    struct coordinate *at = draft_alloc(d, rank, sizeof *at);
    for (int i = 0; at && i < rank; i++)
        at[i].axis = -1;
    return at;
}

static bool same_coordinates(const struct coordinate *a, const struct coordinate *b, int rank)
{
    for (int i = 0; i < rank; i++)
        if (a[i].axis != b[i].axis || a[i].start != b[i].start || a[i].step != b[i].step)
            return false;
    return true;
}

static struct coordinate whole_axis(int axis)
{
    return (struct coordinate){axis, 0, axis >= 0};
}

static struct order order_of(const struct coordinate *at, int rank, axis_set only)
{
    struct order order = {0};
    for (int i = 0; i < rank; i++)
        if (only & AXIS(at[i].axis))
            order_add(&order, at[i].axis);
    return order;
}

static bool same_order(const struct order *a, const struct order *b)
{
    return a->rank == b->rank && memcmp(a->axes, b->axes, (size_t)a->rank) == 0;
}

static struct value *new_value(struct draft *d, struct node *node, struct step step,
                               struct value *const *args, int count)
{
    if (d->value_count++ == MAX_VALUES) {
        (void)fail_usage(d->planner->error,
                         "the expression needs more than the limit of %d operations in one pass",
                         MAX_VALUES);
        return NULL;
    }
    struct value *value = draft_alloc(d, 1, sizeof *value);
    if (!value || !(value->step = draft_alloc(d, 1, sizeof step)))
        return NULL;
    *value->step = step;
    value->step->index = -1;
    value->node = node;
    value->kind = step.kind == STEP_MAP ? VALUE_OP : VALUE_STEP;
    value->next = d->values;
    value->arg_count = count;
    for (int i = 0; i < count; i++) {
        struct value *arg = value->args[i] = args[i];
        value->after = value->after ? value->after : arg->after;
        arg->needs_buffer |= step.kind != STEP_MAP;
    }
    return d->values = value;
}

/* The value as a buffer in exactly this order. */
static struct value *arrange(struct draft *d, struct value *value, const struct order *order)
{
    if (!value || (value->kind != VALUE_CONSTANT && !value->step->flipped &&
                   same_order(&value->step->order, order)))
        return value;
    return new_value(d, NULL, (struct step){STEP_MAP, .dtype = value->step->dtype, *order}, &value,
                     1);
}

static struct value *load(struct draft *d, struct node *node, struct access access)
{
    for (struct value *earlier = d->values; earlier; earlier = earlier->next) {
        const struct access *other = &earlier->step->access;
        if (earlier->step->kind == STEP_LOAD && other->store == access.store &&
            other->rank == access.rank &&
            memcmp(other->dims, access.dims, (size_t)access.rank * sizeof *access.dims) == 0 &&
            same_coordinates(other->coordinates, access.coordinates, access.rank))
            return earlier;
    }
    struct step step = {STEP_LOAD, .dtype = access.store->dtype,
                        order_of(access.coordinates, access.rank, ~(axis_set)0), .access = access};
    for (int i = 0; i < access.rank; i++)
        step.flipped |= access.coordinates[i].step < 0 ? AXIS(access.coordinates[i].axis) : 0;
    return new_value(d, node, step, NULL, 0);
}

static struct store *intermediate_store(struct draft *d, struct node *node,
                                        const struct coordinate *part, const struct shape *counts)
{
    struct intermediate *intermediate = planner_intermediate(d->planner, node, part, counts);
    if (!intermediate)
        return NULL;
    if (!ARENA_GROW(d->arena, d->needs, d->need_count)) {
        (void)fail_memory(d->planner->error);
        return NULL;
    }
    return (d->needs[d->need_count++] = intermediate)->store;
}

/* A store that has all the node's elements in C order. */
static struct store *flat_store_of(struct draft *d, struct node *node)
{
    struct store *store = NULL;
    const struct shape shape = node_shape(node);
    if (node->kind == NODE_CONSTANT) {
        memory_store_open(&store, d->arena, node->data, node->held, &shape, d->planner->error);
        return store;
    }
    if (node->kind == NODE_SOURCE && node->store->flat && !planner_is_apart(d->planner, node))
        return node->store;
    struct coordinate whole[TNSR_MAX_RANK];
    for (int i = 0; i < node->rank; i++)
        whole[i] = (struct coordinate){-1, 0, 1};
    return intermediate_store(d, node, whole, &shape);
}

/* `holder` is the node itself, or what it is a reshape of. */
static struct value *load_flat(struct draft *d, struct node *node, struct node *holder,
                               const struct coordinate *at)
{
    struct store *store = flat_store_of(d, holder);
    return store ? load(d, holder, (struct access){store, node->rank, node->dims, at}) : NULL;
}

/* Where a part can be made without the rest, only the part that this pass reads is made. */
static struct value *load_intermediate(struct draft *d, struct node *node,
                                       const struct coordinate *at)
{
    const bool separable = node->kind == NODE_MATMUL ||
                           (node->kind == NODE_SOURCE && node->store->access == STORE_CHUNKED) ||
                           (node->kind == NODE_FOLD && node->fold->op != FOLD_CUMSUM);
    if (!separable)
        return load_flat(d, node, node, at);
    struct coordinate part[TNSR_MAX_RANK], *within = new_coordinates(d, node->rank);
    struct shape counts = node_shape(node);
    for (int i = 0; within && i < node->rank; i++) {
        const bool is_width = node->kind == NODE_FOLD && node->folded >> i & 1;
        const int64_t last = at[i].axis < 0 ? 0 : d->pass->extent[at[i].axis] - 1,
                      step = at[i].step;
        part[i] = (struct coordinate){-1, is_width ? 0 : at[i].start + min64(step, 0) * last,
                                      is_width ? 1 : max64(1, max64(step, -step))};
        within[i] = is_width ? at[i]
                             : (struct coordinate){at[i].axis, step < 0 ? last : 0,
                                                   (step > 0) - (step < 0)};
        counts.dims[i] = is_width ? node->dims[i] : last + 1;
    }
    struct store *store = within ? intermediate_store(d, node, part, &counts) : NULL;
    return store ? load(d, node, (struct access){store, node->rank, store->shape.dims, within})
                 : NULL;
}

/* The coordinates of an operand that broadcasts against the first `rank` axes of its user. */
static struct coordinate *broadcast(struct draft *d, const struct node *arg, int arg_rank,
                                    const struct coordinate *at, int rank)
{
    struct coordinate *inner = new_coordinates(d, arg->rank);
    for (int i = 0; inner && i < arg_rank; i++)
        if (arg->dims[i] != 1)
            inner[i] = at[i + rank - arg_rank];
    return inner;
}

static struct value *lower_view(struct draft *d, struct node *node, const struct coordinate *at,
                                bool on_top)
{
    struct coordinate *inner = new_coordinates(d, node->args[0]->rank);
    for (int i = 0; inner && i < node->args[0]->rank; i++) {
        const struct coordinate view = node->view[i],
                                outer = view.axis < 0 ? whole_axis(-1) : at[view.axis];
        inner[i] = (struct coordinate){outer.axis, view.start + view.step * outer.start,
                                       view.step * outer.step};
    }
    return lower(d, node->args[0], inner, on_top);
}

static struct value *lower_map(struct draft *d, struct node *node, const struct coordinate *at,
                               bool on_top)
{
    struct value *args[3] = {0};
    axis_set axes = 0;
    for (int i = 0; i < node->arg_count; i++) {
        struct node *arg = node->args[i];
        if (!(args[i] = lower(d, arg, broadcast(d, arg, arg->rank, at, node->rank), on_top)))
            return NULL;
        axes |= args[i]->step->order.set;
    }
    for (struct value *earlier = d->values; earlier && !op_is_check(node->op);
         earlier = earlier->next)
        if (earlier->kind == VALUE_OP && earlier->node && earlier->node->op == node->op &&
            earlier->step->dtype == node->held && memcmp(earlier->args, args, sizeof args) == 0)
            return earlier;
    /* With one operand, its order is kept: a transposition is then left to whoever needs it. */
    const struct order order =
        node->arg_count == 1 ? args[0]->step->order : order_of(at, node->rank, axes);
    return new_value(d, node, (struct step){STEP_MAP, .dtype = node->held, order}, args,
                     node->arg_count);
}

static int new_axis(struct draft *d, int64_t extent)
{
    if (d->pass->rank == MAX_AXES)
        return -1;
    d->pass->extent[d->pass->rank] = extent;
    return d->pass->rank++;
}

/* The loop axes that a fold or a product consumes. */
struct consumed {
    int count;
    int64_t extents[TNSR_MAX_RANK];
    int axes[TNSR_MAX_RANK];
    bool streamed;
    axis_set forces;
};

static bool can_stream(const struct draft *d, const struct consumed *c, axis_set kept)
{
    if (c->count == 0 || d->pass->scans || kept != d->pass->outer)
        return false;
    for (int i = 0; i < d->streamed.rank; i++)
        if (d->streamed.rank != c->count || d->pass->extent[d->streamed.axes[i]] != c->extents[i])
            return false;
    return true;
}

/* On top, the axes are streamed. Otherwise they must be whole in the tile, and so must the axes
 * that the result is broadcast along, or each tile would compute it again. Those are reused where
 * the extents agree, which lets `x - mean(x, -1)` load x once. */
static bool place_axes(struct draft *d, struct consumed *c, axis_set kept, bool on_top,
                       bool may_reuse)
{
    c->streamed = on_top && can_stream(d, c, kept);
    c->forces = c->streamed ? 0 : d->pass->outer & ~kept;
    for (int i = d->streamed.rank; c->streamed && i < c->count; i++)
        order_add(&d->streamed, new_axis(d, c->extents[i]));
    axis_set taken = kept;
    for (int i = c->count - 1; i >= 0; i--) {
        c->axes[i] = c->streamed && i < d->streamed.rank ? d->streamed.axes[i] : -1;
        for (int axis = d->pass->rank - 1; axis >= 0 && may_reuse && c->axes[i] < 0; axis--)
            if (d->pass->extent[axis] == c->extents[i] && !(taken & AXIS(axis)))
                c->axes[i] = axis;
        if (c->axes[i] < 0 && (c->axes[i] = new_axis(d, c->extents[i])) < 0)
            return false;
        taken |= AXIS(c->axes[i]);
        c->forces |= c->streamed ? 0 : AXIS(c->axes[i]);
    }
    return true;
}

static struct value *misfit(struct draft *d, struct node *node)
{
    d->misfit = node;
    return NULL;
}

static struct value *finish_contraction(struct draft *d, struct node *node, struct step step,
                                        const struct consumed *c, struct value *const *args)
{
    for (int i = 0; i < node->arg_count; i++)
        if (!args[i])
            return NULL;
    step.streamed = c->streamed;
    struct value *value = new_value(d, node, step, args, node->arg_count);
    if (!value)
        return NULL;
    if (c->streamed && value->after)
        return misfit(d, value->after);
    value->forces = c->forces;
    value->after = c->streamed ? node : value->after;
    return value;
}

static bool covers_axis(const struct draft *d, struct coordinate at, int64_t extent)
{
    return extent == 1 ||
           (at.axis >= 0 && at.start == 0 && at.step == 1 && d->pass->extent[at.axis] == extent);
}

/* The operand's own order if the folded axes are adjacent in it, and else one where they are last.
 */
static struct order fold_operand_order(const struct node *node, const struct order *own,
                                       axis_set axes, const struct order *folded)
{
    const enum fold_op op = node->fold->op;
    struct order found = {0}, rearranged = {0};
    int first = own->rank;
    for (int i = 0; i < own->rank; i++) {
        const bool is_folded = folded->set & AXIS(own->axes[i]);
        first = is_folded && found.rank == 0 ? i : first;
        if (!is_folded || i == first + found.rank)
            order_add(is_folded ? &found : &rearranged, own->axes[i]);
    }
    const bool by_rows = op == FOLD_TOPK || op == FOLD_ARGTOPK;
    const bool by_position = op == FOLD_ARGMIN || op == FOLD_ARGMAX || op == FOLD_DIFF;
    if (own->set == axes && (by_position ? same_order(&found, folded) : found.set == folded->set) &&
        (!by_rows || first + found.rank == own->rank))
        return *own;
    for (int i = 0; i < folded->rank; i++)
        order_add(&rearranged, folded->axes[i]);
    return rearranged;
}

static struct value *lower_scan(struct draft *d, struct node *node, const struct coordinate *at,
                                bool on_top)
{
    const int dim = __builtin_ctz(node->folded), axis = at[dim].axis;
    const struct order natural = order_of(at, node->rank, ~(axis_set)0);
    if (!on_top || !covers_axis(d, at[dim], node->dims[dim]) || natural.set != d->pass->outer ||
        (d->streamed.rank > 0 && !(d->pass->scans && d->streamed.set == AXIS(axis))))
        return misfit(d, node);
    struct step step = {STEP_FOLD, .dtype = node->held, natural, .fold = node->fold};
    order_add(&step.folded, axis);
    d->pass->scans |= axis >= 0;
    d->streamed = d->pass->scans && axis >= 0 ? step.folded : d->streamed;
    struct value *arg = arrange(d, lower(d, node->args[0], at, false), &natural);
    step.streamed = axis >= 0;
    return arg ? new_value(d, node, step, &arg, 1) : NULL;
}

static struct value *lower_fold(struct draft *d, struct node *node, const struct coordinate *at,
                                bool on_top)
{
    const struct node *x = node->args[0];
    const struct coordinate width = node->fold->width > 1 ? at[node->rank - 1] : whole_axis(-1);
    struct consumed c = {0};
    for (int i = 0; i < x->rank; i++)
        if (node->folded >> i & 1 && x->dims[i] > 1)
            c.extents[c.count++] = x->dims[i];
    if (!covers_axis(d, width, node->fold->width) ||
        !place_axes(d, &c, order_of(at, node->rank, ~(axis_set)0).set, on_top, true))
        return misfit(d, node);
    d->always_whole |= AXIS(width.axis);
    struct step step = {STEP_FOLD, .dtype = node->held, .fold = node->fold};
    struct coordinate *inner = new_coordinates(d, x->rank);
    for (int i = 0; inner && i < x->rank; i++) {
        const bool folded = node->folded >> i & 1;
        inner[i] = !folded ? at[i] : whole_axis(x->dims[i] > 1 ? c.axes[step.folded.rank] : -1);
        order_add(&step.folded, folded ? inner[i].axis : -1);
    }
    struct value *args[3] = {lower(d, node->args[0], inner, false)};
    for (int i = 1; i < node->arg_count && args[i - 1]; i++)
        args[i] = lower(d, node->args[i], inner, false);
    if (!args[0])
        return NULL;
    const struct order *own = &args[0]->step->order,
                       order =
                           fold_operand_order(node, own, own->set | step.folded.set, &step.folded);
    for (int i = 0; i < node->arg_count; i++)
        args[i] = arrange(d, args[i], &order);
    for (int i = 0; i < order.rank; i++)
        order_add(&step.order, step.folded.set & AXIS(order.axes[i]) ? -1 : order.axes[i]);
    order_add(&step.order, width.axis);
    return finish_contraction(d, node, step, &c, args);
}

/* Kernels take either order of a matrix's two axes, so long as one of them is dense. */
static struct value *arrange_matrix(struct draft *d, struct value *value,
                                    const struct coordinate *at, int rank)
{
    const struct order *own = &value->step->order;
    const axis_set matrix = AXIS(at[rank - 2].axis) | AXIS(at[rank - 1].axis);
    const bool usable =
        (own->set & matrix) == matrix && (!matrix || matrix & AXIS(own->axes[own->rank - 1]));
    const struct order order = usable ? *own : order_of(at, rank, own->set | matrix);
    return arrange(d, value, &order);
}

static bool is_narrow_operand(const struct draft *d, const struct value *value)
{
    return value->kind == VALUE_OP && value->node && value->node->op == OP_CONVERT &&
           d->planner->device->narrow_products >> value->args[0]->step->dtype & 1;
}

static struct value *lower_matmul(struct draft *d, struct node *node, const struct coordinate *at,
                                  bool on_top)
{
    const int batch_rank = node->rank - 2;
    struct consumed c = {.extents = {node->args[0]->dims[node->args[0]->rank - 1]}, .axes = {-1}};
    c.count = c.extents[0] > 1;
    if (!place_axes(d, &c, order_of(at, node->rank, ~(axis_set)0).set, on_top, false))
        return misfit(d, node);
    struct value *args[3] = {0};
    struct coordinate *inner[2];
    for (int i = 0; i < 2; i++) {
        const int rank = node->args[i]->rank;
        if (!(inner[i] = broadcast(d, node->args[i], rank - 2, at, batch_rank)))
            return NULL;
        inner[i][rank - 2 + i] = at[batch_rank + i];
        inner[i][rank - 1 - i] = whole_axis(c.axes[0]);
        if (!(args[i] = lower(d, node->args[i], inner[i], false)))
            return NULL;
    }
    const bool narrow = is_narrow_operand(d, args[0]) && is_narrow_operand(d, args[1]) &&
                        args[0]->args[0]->step->dtype == args[1]->args[0]->step->dtype;
    const axis_set axes = args[0]->step->order.set | args[1]->step->order.set |
                          AXIS(at[batch_rank].axis) | AXIS(at[batch_rank + 1].axis);
    for (int i = 0; i < 2; i++)
        args[i] =
            arrange_matrix(d, narrow ? args[i]->args[0] : args[i], inner[i], node->args[i]->rank);
    const struct step step = {
        STEP_MATMUL,
        .dtype = node->held,
        order_of(at, node->rank, axes),
        .row_axis = at[batch_rank].axis,
        at[batch_rank + 1].axis,
        c.axes[0],
        (double)(typing_magnitude(node->args[0]) * typing_magnitude(node->args[1]))};
    return finish_contraction(d, node, step, &c, args);
}

static struct value *lower_constant(struct draft *d, struct node *node, const struct coordinate *at)
{
    if (node_count(node) > 1)
        return load_flat(d, node, node, at);
    struct value *value = new_value(d, NULL, (struct step){STEP_MAP, .dtype = node->held}, NULL, 0);
    if (value) {
        value->kind = VALUE_CONSTANT;
        value->constant = node->data;
    }
    return value;
}

static struct value *lower_node(struct draft *d, struct node *node, const struct coordinate *at,
                                bool on_top)
{
    if (node->kind == NODE_CONCAT || (node != d->target && planner_is_apart(d->planner, node)))
        return load_intermediate(d, node, at);
    switch (node->kind) {
    case NODE_SOURCE:
        return load(d, node, (struct access){node->store, node->rank, node->dims, at});
    case NODE_MAP: return lower_map(d, node, at, on_top);
    case NODE_VIEW: return lower_view(d, node, at, on_top);
    case NODE_RESHAPE: return load_flat(d, node, node->args[0], at);
    case NODE_FOLD:
        return (node->fold->op == FOLD_CUMSUM ? lower_scan : lower_fold)(d, node, at, on_top);
    case NODE_MATMUL: return lower_matmul(d, node, at, on_top);
    default: return lower_constant(d, node, at);
    }
}

static struct value *lower(struct draft *d, struct node *node, const struct coordinate *at,
                           bool on_top)
{
    if (!at)
        return NULL;
    struct memo **bucket = &d->memo[node->id % MEMO_BUCKETS];
    for (const struct memo *memo = *bucket; memo; memo = memo->next)
        if (memo->node == node && same_coordinates(memo->at, at, node->rank))
            return memo->value;
    struct value *value = lower_node(d, node, at, on_top);
    struct memo *memo = value ? draft_alloc(d, 1, sizeof *memo) : NULL;
    if (!memo)
        return NULL;
    *memo = (struct memo){*bucket, node, at, value};
    *bucket = memo;
    return value;
}

struct value *lower_root(struct draft *draft, struct node *node, const struct coordinate *at,
                         const struct order *order)
{
    struct value *root = arrange(draft, lower(draft, node, at, true), order);
    draft->pass->streamed = draft->streamed.set;
    draft->pass->outer &= ~draft->streamed.set;
    return root;
}
