/* Gives each use of a pass builder its value, and each value the order of axes that its user needs.
 */
#include <assert.h>
#include <string.h>

#include "base/sizes.h"
#include "expr/typing.h"
#include "plan/planner.h"

static bool same_order(const struct order *a, const struct order *b)
{
    return a->rank == b->rank && memcmp(a->axes, b->axes, (size_t)a->rank) == 0;
}

struct value *value_create(struct pass_builder *builder, const struct node *node,
                           const struct step *step, struct value *const *args, int count)
{
    for (int i = 0; i < count; i++)
        if (!args[i])
            return NULL;
    struct value *value = ARENA_NEW(builder->planner->arena, struct value, 1);
    if (value)
        value->step = arena_copy(builder->planner->arena, step, 1, sizeof *step);
    if (!value || !value->step)
        return NULL;
    value->step->index = -1;
    value->node = node;
    value->kind = step->kind == STEP_MAP ? VALUE_OP : VALUE_STEP;
    value->arg_count = count;
    for (int i = 0; i < count; i++) {
        value->args[i] = args[i];
        args[i]->needs_buffer |= step->kind != STEP_MAP;
    }
    return value;
}

/* The value as a buffer in exactly this order. */
static struct value *arrange(struct pass_builder *d, struct value *value, const struct order *order)
{
    if (value->kind != VALUE_CONSTANT && !value->step->flipped &&
        same_order(&value->step->order, order))
        return value;
    return value_create(
        d, NULL, &(struct step){.kind = STEP_MAP, .dtype = value->step->dtype, .order = *order},
        &value, 1);
}

static struct value *lower_tee(const struct use *use)
{
    struct pass_builder *d = use->builder;
    struct pass *pass = d->pass;
    const struct order order = index_map_order(&use->index_map, ALL_AXES);
    struct value *side = arrange(d, use->args[1]->value, &order);
    if (!side || !ARENA_GROW(d->planner->arena, pass->sides, pass->side_count) ||
        !ARENA_GROW(d->planner->arena, d->side_values, pass->side_count))
        return NULL;
    side->needs_buffer = true;
    d->side_values[pass->side_count] = side;
    pass->sides[pass->side_count++] = (struct side_output){side->step,
                                                           {.store = use->shared->node->sink,
                                                            .rank = use->index_map.rank,
                                                            .dims = use->index_map.dims,
                                                            .coordinates = use->index_map.at}};
    return use->args[0]->value;
}

static struct value *lower_map(const struct use *use)
{
    const struct node *node = use->shared->node;
    struct value *args[3];
    axis_set axes = 0;
    for (int i = 0; i < node->arg_count; i++) {
        args[i] = use->args[i]->value;
        axes |= args[i]->step->order.set;
    }
    /* With one operand, its order is kept: a transposition is then left to whoever needs it. */
    const struct step step = {.kind = STEP_MAP,
                              .dtype = node->stored_type,
                              .order = node->arg_count == 1
                                           ? args[0]->step->order
                                           : index_map_order(&use->index_map, axes)};
    struct value *value = value_create(use->builder, node, &step, args, node->arg_count);
    if (value)
        value->index_map = &use->index_map;
    return value;
}

/* A kernel sees its operand as [outer][folded][inner]. Folding j, an operand in the order (i, j, k)
 * is thus taken as it is; folding i and k, it is copied into the order (j, i, k). */
static struct order fold_operand_order(const struct fold_traits *traits, const struct order *own,
                                       const struct order *folded)
{
    struct order found = {0}, rearranged = {0};
    int first = own->rank;
    for (int i = 0; i < own->rank; i++) {
        const bool is_folded = folded->set & AXIS(own->axes[i]);
        first = is_folded && found.rank == 0 ? i : first;
        if (!is_folded || i == first + found.rank)
            order_add(is_folded ? &found : &rearranged, own->axes[i]);
    }
    if ((traits->counts_positions ? same_order(&found, folded) : found.set == folded->set) &&
        (!traits->ranks || first + found.rank == own->rank))
        return *own;
    for (int i = 0; i < folded->rank; i++)
        order_add(&rearranged, folded->axes[i]);
    return rearranged;
}

/* The axes of an order that are among `only`. */
static struct order order_among(const struct order *order, axis_set only)
{
    struct order found = {0};
    for (int i = 0; i < order->rank; i++)
        order_add(&found, only & AXIS(order->axes[i]) ? order->axes[i] : -1);
    return found;
}

/* Keys lie along the folded axes alone, and the groups take those axes' place in the result. Any
 * other width comes last. */
static struct value *lower_fold(const struct use *use)
{
    const struct node *node = use->shared->node;
    const struct fold *fold = node->fold;
    const struct fold_traits *traits = &fold_table[fold->op];
    struct step step = {.kind = STEP_FOLD,
                        .dtype = node->stored_type,
                        .streamed = use->streamed,
                        .fold = fold,
                        .folded = use->consumed};
    const struct order order =
        traits->scans ? index_map_order(&use->index_map, ALL_AXES)
                      : fold_operand_order(traits, &use->args[0]->value->step->order, &step.folded);
    const struct order of_keys = order_among(&order, step.folded.set);
    const int width =
        fold->width > 1 ? use->index_map.at[fold_width_axis(fold, node->rank)].axis : -1;
    struct value *args[3];
    for (int i = 0; i < node->arg_count; i++)
        args[i] =
            arrange(use->builder, use->args[i]->value, fold->is_keyed && i ? &of_keys : &order);
    for (int i = 0; i < order.rank; i++) {
        if (traits->scans || !(step.folded.set & AXIS(order.axes[i])))
            order_add(&step.order, order.axes[i]);
        else if (fold->is_keyed && order.axes[i] == of_keys.axes[0])
            order_add(&step.order, width);
    }
    order_add(&step.order, step.order.set & AXIS(width) ? -1 : width);
    return value_create(use->builder, node, &step, args, node->arg_count);
}

static struct order order_of_axes(const struct coordinate *at, int count)
{
    return index_map_order(&(struct index_map){.rank = count, .at = at}, ALL_AXES);
}

static struct order core_order(const struct use *use, int core_rank)
{
    return order_of_axes(use->index_map.at + use->index_map.rank - core_rank, core_rank);
}

static void order_append(struct order *order, const struct order *more, axis_set only)
{
    for (int i = 0; i < more->rank; i++)
        order_add(order, only & AXIS(more->axes[i]) ? more->axes[i] : -1);
}

/* A kernel that takes columns spares its operand a transposition. */
static struct value *lower_on_columns(const struct use *use, struct step *step)
{
    const struct gufunc *gufunc = step->call->gufunc;
    const struct order result = core_order(use, gufunc->result_rank),
                       order = fold_operand_order(&(struct fold_traits){0},
                                                  &use->args[0]->value->step->order, &step->folded);
    struct value *operand = arrange(use->builder, use->args[0]->value, &order);
    for (int i = 0; i < order.rank; i++) {
        if (!(step->folded.set & AXIS(order.axes[i])))
            order_add(&step->order, order.axes[i]);
        else if (gufunc->keeps_place)
            order_append(&step->order, &result, ALL_AXES);
    }
    order_append(&step->order, &result, ~step->order.set);
    return value_create(use->builder, step->call, step, &operand, 1);
}

static struct value *lower_gufunc(const struct use *use)
{
    const struct node *node = use->shared->node;
    const struct gufunc *gufunc = node->gufunc;
    struct step step = {.kind = STEP_GUFUNC,
                        .dtype = node->stored_type,
                        .folded = core_order(use->args[0], gufunc->core_rank),
                        .call = node,
                        .at = use->index_map.at};
    struct value *args[2] = {use->args[0]->value};
    if (node_has_windows(node)) {
        step.order = index_map_order(&use->index_map, ALL_AXES);
        return value_create(use->builder, node, &step, args, 1);
    }
    if (gufunc->takes_columns)
        return lower_on_columns(use, &step);

    /* Calls are not repeated along an axis on which every operand is only broadcast. */
    const struct order all = order_of_axes(step.at, node->rank - gufunc->result_rank),
                       result = core_order(use, gufunc->result_rank);
    axis_set varying = 0;
    for (int i = 0; i < node->arg_count; i++)
        varying |= use->args[i]->value->step->order.set;
    order_append(&step.order, &all, varying);
    for (int i = 0; i < node->arg_count; i++) {
        const struct order core = core_order(use->args[i], gufunc->core_rank);
        struct order order = step.order;
        order_append(&order, &core, ALL_AXES);
        args[i] = arrange(use->builder, use->args[i]->value, &order);
    }
    order_append(&step.order, &result, ALL_AXES);
    return value_create(use->builder, node, &step, args, node->arg_count);
}

/* Whether the group's axes follow each other in the order. */
static bool is_together(const struct order *order, const struct order *group)
{
    return group->rank == 0 ||
           memmem(order->axes, (size_t)order->rank, group->axes, (size_t)group->rank);
}

/* Kernels take either order of a matrix's two sides, so long as one of them is dense. A side of
 * several axes must lie as if it were one. */
static struct value *arrange_matrix(struct pass_builder *d, struct value *value,
                                    const struct index_map *index_map, const struct order *outer,
                                    const struct order *inner)
{
    const struct order *own = &value->step->order;
    const axis_set matrix = outer->set | inner->set;
    const bool usable = is_together(own, outer) && is_together(own, inner) &&
                        (!matrix || matrix & AXIS(own->axes[own->rank - 1]));
    struct order order = index_map_order(index_map, own->set & ~matrix);
    /* Copying is quickest where the dense axis stays so. */
    const bool ends_outer = own->rank > 0 && outer->set & AXIS(own->axes[own->rank - 1]);
    const struct order *sides[] = {ends_outer ? inner : outer, ends_outer ? outer : inner};
    for (int i = 0; i < 2; i++)
        for (int k = 0; k < sides[i]->rank; k++)
            order_add(&order, sides[i]->axes[k]);
    return arrange(d, value, usable ? own : &order);
}

static bool is_narrow_operand(const struct pass_builder *d, const struct value *value)
{
    return value->kind == VALUE_OP && value->node && value->node->op == OP_CONVERT &&
           d->pass->device->narrow_products >> value->args[0]->step->dtype & 1;
}

static const struct use *behind_views(const struct use *use)
{
    while (!use_is_load(use) && use->shared->node->kind == NODE_VIEW)
        use = use->args[0];
    return use;
}

/* Whether the operands are the same elements, with the row's axis in place of the column's. */
static bool is_symmetric(const struct use *product, const struct order *rows,
                         const struct order *columns)
{
    const struct use *a = behind_views(product->args[0]), *b = behind_views(product->args[1]);
    const int64_t *extent = product->builder->pass->extent;
    bool is = rows->rank == 1 && columns->rank == 1 &&
              extent[rows->axes[0]] == extent[columns->axes[0]] && a->shared == b->shared &&
              !a->index_map.is_reshaped && !b->index_map.is_reshaped && !a->index_map.spread &&
              !b->index_map.spread;
    for (int i = 0; is && i < a->index_map.rank; i++) {
        const struct coordinate own = a->index_map.at[i], other = b->index_map.at[i];
        is = own.start == other.start && own.step == other.step &&
             other.axis == (own.axis == rows->axes[0] ? columns->axes[0] : own.axis);
    }
    return is;
}

static struct value *lower_product(const struct use *use)
{
    const struct node *node = use->shared->node;
    const struct coordinate *first_column = use->index_map.at + node->rank - node->ranks.columns;
    const struct order sides[] = {order_of_axes(first_column - node->ranks.rows, node->ranks.rows),
                                  order_of_axes(first_column, node->ranks.columns)};
    struct value *args[] = {use->args[0]->value, use->args[1]->value};
    const bool narrow = is_narrow_operand(use->builder, args[0]) &&
                        is_narrow_operand(use->builder, args[1]) &&
                        args[0]->args[0]->step->dtype == args[1]->args[0]->step->dtype;
    const axis_set axes =
        args[0]->step->order.set | args[1]->step->order.set | sides[0].set | sides[1].set;
    for (int i = 0; i < 2; i++)
        args[i] = arrange_matrix(use->builder, narrow ? args[i]->args[0] : args[i],
                                 &use->args[i]->index_map, &sides[i], &use->consumed);
    const struct step step = {.kind = STEP_MATMUL,
                              .dtype = node->stored_type,
                              .order = index_map_order(&use->index_map, axes),
                              .streamed = use->streamed,
                              .row_axes = sides[0].set,
                              .column_axes = sides[1].set,
                              .inner_axes = use->consumed.set,
                              .is_symmetric = is_symmetric(use, &sides[0], &sides[1]),
                              .largest_term = (double)(typing_magnitude(node->args[0]) *
                                                       typing_magnitude(node->args[1]))};
    return value_create(use->builder, node, &step, args, 2);
}

static struct value *lower_constant(const struct use *use)
{
    const struct node *node = use->shared->node;
    assert(node->kind == NODE_CONSTANT && node_count(node) == 1);
    struct value *value = value_create(
        use->builder, NULL, &(struct step){.kind = STEP_MAP, .dtype = node->stored_type}, NULL, 0);
    if (value) {
        value->kind = VALUE_CONSTANT;
        value->constant = node->data;
    }
    return value;
}

static struct value *lower_use(const struct use *use)
{
    switch (use->shared->node->kind) {
    case NODE_MAP: return use->shared->node->op == OP_TEE ? lower_tee(use) : lower_map(use);
    case NODE_VIEW:
    case NODE_RESHAPE: return use->args[0]->value;
    case NODE_FOLD: return lower_fold(use);
    case NODE_MATMUL: return lower_product(use);
    case NODE_GUFUNC: return lower_gufunc(use);
    default: return lower_constant(use);
    }
}

tnsr_status lower_pass(struct pass_builder *builder, struct value **root)
{
    TRY(lower_loads(builder));
    for (struct use *use = builder->uses; use; use = use->next) {
        if (!use_is_load(use)) {
            use->value = lower_use(use);
            TRY_ALLOC(use->value, builder->planner->error);
        }
    }
    const struct access *sink = &builder->pass->sink;
    const struct order order = order_of_axes(sink->coordinates, sink->rank);
    *root = arrange(builder, builder->root->value, &order);
    TRY_ALLOC(*root, builder->planner->error);
    return TNSR_OK;
}
