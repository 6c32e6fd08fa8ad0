/* Carries the names and coordinates of axes from a node's operands to the node. */
#include "expr/axes/axes.h"

#include "base/sizes.h"
#include "base/table.h"
#include "base/text.h"
#include "expr/calls/function.h"
#include "expr/gufunc.h"
#include "expr/views.h"

/* Scales are followed by recursion. */
enum { DEEPEST_SCALE = 200, SEARCHED_LEVELS = 6 };

static bool stretch_equal(const struct stretch *a, const struct stretch *b)
{
    if (!a->scale || !b->scale)
        return a->scale == b->scale;
    return (a->scale == b->scale || (a->scale->kind == SCALE_READ && b->scale->kind == SCALE_READ &&
                                     a->scale->stored == b->scale->stored)) &&
           a->count == b->count && a->start == b->start && (a->step == b->step || a->count < 2);
}

static struct axis name_only(const struct axis *axis)
{
    return (struct axis){.name = axis->name,
                         .origin = {.source = axis->origin.source,
                                    .axis = axis->origin.axis,
                                    .variable = axis->origin.variable},
                         .is_unlimited = axis->is_unlimited,
                         .has_lost_name = axis->has_lost_name};
}

/* All but what describes its source's storage. */
static struct axis meaning_of(const struct axis *axis)
{
    struct axis meaning = name_only(axis);
    meaning.coordinate = axis->coordinate;
    meaning.origin = axis->origin;
    meaning.has_lost_coordinate = axis->has_lost_coordinate;
    return meaning;
}

static void lose_coordinate(struct axis *axis)
{
    axis->coordinate = (struct stretch){0};
    axis->has_lost_coordinate = axis->name != NULL;
}

/* Makes the coordinate a new scale of `extent` values. */
static bool derive(struct graph *graph, struct axis *axis, struct scale scale, int64_t extent)
{
    const struct scale *first = scale.count ? scale.parts->scale : &(struct scale){0};
    scale.source = first->source;
    scale.is_text = first->is_text;
    scale.is_longitude = first->is_longitude;
    scale.units = first->units;
    scale.calendar = first->calendar;
    for (int i = 0; i < scale.count; i++) {
        const struct scale *part = scale.parts[i].scale;
        scale.depth = (int)max64(scale.depth, part->depth + 1);
        scale.is_shifted |= part->is_shifted;
        if (part->source != first->source)
            scale.source = hash_bytes(scale.source, &part->source, sizeof part->source);
    }
    if (scale.depth > DEEPEST_SCALE) {
        lose_coordinate(axis);
        return true;
    }
    struct scale *own = graph_alloc(graph, 1, sizeof *own);
    if (own)
        *own = scale;
    axis->coordinate = (struct stretch){own, 0, 1, extent};
    return own != NULL;
}

bool axis_compute_coordinate(struct graph *graph, struct axis *axis, const struct scale_rule *rule,
                             struct node *operand, int64_t extent)
{
    struct stretch *part = graph_alloc(graph, 1, sizeof *part);
    if (!part || !operand)
        return false;
    *part = axis->coordinate;
    const struct scale model = {SCALE_COMPUTED, .count = part->scale != NULL, .parts = part,
                                .operand = operand, .rule = rule};
    if (!derive(graph, axis, model, extent))
        return false;
    /* It is no slice of its source any more, so it meets other coordinates by its values. */
    struct scale *scale = axis->coordinate.scale;
    const int64_t key[] = {(intptr_t)rule, part->start, part->step, part->count};
    if (scale)
        scale->source =
            hash_bytes(hash_bytes(scale->source, key, sizeof key), operand->data,
                       (size_t)(node_count(operand) * dtype_size(operand->stored_type)));
    origin_lose_place(&axis->origin);
    return true;
}

struct quantity axis_quantity(const struct axis *axis)
{
    const struct scale *scale = axis->coordinate.scale;
    return (struct quantity){.label = axis->name,
                             .name = axis->name,
                             .units = scale ? scale->units : NULL,
                             .calendar = scale ? scale->calendar : NULL};
}

static void meet_name(struct axis *axis, const struct axis *other)
{
    const char *name = other->name;
    if (axis->name && name &&
        axis_name_is_placeholder(name) != axis_name_is_placeholder(axis->name))
        name = axis->name = axis_name_is_placeholder(name) ? axis->name : name;
    axis->has_lost_name |=
        (axis->name && name && strcmp(axis->name, name) != 0) || other->has_lost_name;
    axis->has_lost_coordinate |= other->has_lost_coordinate || axis->has_lost_name;
    axis->is_unlimited |= other->is_unlimited;
    axis->name = axis->name ? axis->name : name;
    if (axis->has_lost_name)
        axis->name = NULL;
}

static void meet_origin(struct axis_origin *origin, const struct axis_origin *other)
{
    if (!origin->source)
        *origin = *other;
    else if (other->source && (origin_centre(origin) != origin_centre(other) ||
                               origin->step != other->step || origin->spacing != other->spacing))
        origin_lose_place(origin);
    origin->only_for_source |= other->only_for_source;
}

/* Whether the one is known to be true only where it equals the other. */
static bool implies(const struct stretch *one, const struct stretch *other, int levels)
{
    const struct scale *scale = one->scale;
    bool found = stretch_equal(one, other);
    for (int i = 0; scale->kind == SCALE_SHARED && i < min64(scale->count, 3) && !found; i++)
        found = one->count == scale->parts[i].count && one->step == 1 && levels > 0 &&
                implies(&scale->parts[i], other, levels - 1);
    return found;
}

/* The operands' axes, of which some may be NULL, become one: side by side, or end to end. */
static bool meet(struct graph *graph, struct axis *axis, const struct axis *const *all, int count,
                 enum scale_kind kind, int64_t extent)
{
    struct stretch *parts = NULL;
    int used = 0;
    *axis = (struct axis){
        .letter = axis->letter, .chunk = axis->chunk, .lone_column_of = axis->lone_column_of};
    for (int i = 0; i < count; i++) {
        const struct stretch *own = all[i] && all[i]->coordinate.scale ? &all[i]->coordinate : NULL;
        if (all[i]) {
            meet_name(axis, all[i]);
            meet_origin(&axis->origin, &all[i]->origin);
        }
        if (own && !parts)
            parts = graph_alloc(graph, count, sizeof *parts);
        if (own && !parts)
            return false;
        if (own && used == 1 && kind == SCALE_SHARED && implies(own, parts, SEARCHED_LEVELS))
            parts[0] = *own;
        else if (own &&
                 (used == 0 || kind == SCALE_JOINED || !implies(parts, own, SEARCHED_LEVELS)))
            parts[used++] = *own;
    }
    if (kind == SCALE_JOINED && count > 1)
        origin_lose_place(&axis->origin);
    if (axis->has_lost_coordinate || (kind == SCALE_JOINED && used > 0 && used < count))
        lose_coordinate(axis);
    else if (used == 1)
        axis->coordinate = parts[0];
    else if (used > 1)
        return derive(graph, axis, (struct scale){kind, .count = used, .parts = parts}, extent);
    return true;
}

/* The first `rank` axes of a node, from those of its operands that lie `after` their own. */
static bool inherit_broadcast(struct graph *graph, const struct node *node, int rank,
                              const int *after, struct axis *axes)
{
    for (int axis = 0; axis < rank; axis++) {
        const struct axis *spanning[3] = {0};
        for (int k = node->arg_count - 1; k >= 0; k--) {
            const struct node *arg = node->args[k];
            const int own = axis - rank + arg->rank - after[k];
            if (own >= 0 && arg->axes && arg->dims[own] == node->dims[axis])
                spanning[k] = &arg->axes[own];
            if (spanning[k] && node->kind == NODE_MAP)
                axes[axis] = *spanning[k];
        }
        if (!meet(graph, &axes[axis], spanning, node->arg_count, SCALE_SHARED, node->dims[axis]))
            return false;
    }
    return true;
}

static bool inherit_product(struct graph *graph, const struct node *node, struct axis *axes)
{
    const struct product_ranks ranks = node->ranks;
    const struct node *a = node->args[0], *b = node->args[1];
    const int batch = node->rank - ranks.rows - ranks.columns;
    for (int i = 0; a->axes && i < ranks.rows; i++)
        axes[batch + i] = meaning_of(&a->axes[a->rank - ranks.inner - ranks.rows + i]);
    for (int i = 1; b->axes && i <= ranks.columns; i++)
        axes[node->rank - i] = meaning_of(&b->axes[b->rank - i]);
    return inherit_broadcast(graph, node, batch,
                             (int[]){ranks.rows + ranks.inner, ranks.inner + ranks.columns}, axes);
}

static void inherit_view(const struct node *node, struct axis *axes)
{
    for (int i = 0; i < node->args[0]->rank; i++) {
        const struct coordinate at = node->view[i];
        if (at.axis < 0)
            continue;
        axes[at.axis] = node->args[0]->axes[i];
        struct stretch *own = &axes[at.axis].coordinate;
        own->count = node->dims[at.axis];
        own->start += own->count > 0 ? at.start * own->step : 0;
        own->step = own->count > 1 ? own->step * at.step : 1;
        struct axis_origin *origin = &axes[at.axis].origin;
        origin->start += own->count > 0 ? at.start * origin->step : 0;
        origin->centre += (double)at.start * origin->spacing;
        origin->spacing *= own->count > 1 ? (double)at.step : 1;
        origin->step = own->count > 1 ? origin->step * at.step : origin->step != 0;
    }
}

static void inherit_fold(const struct node *node, struct axis *axes)
{
    const struct fold_traits *traits = &fold_table[node->fold->op];
    for (int i = 0; node->args[0]->axes && i < node->rank; i++) {
        const struct axis *own = &node->args[0]->axes[i];
        if (!(node->folded >> i & 1) || traits->scans)
            axes[i] = meaning_of(own);
        else if (!traits->ranks)
            axes[i] = name_only(own);
    }
}

/* An axis that is sorted or transformed keeps its name. A matrix's axes keep nothing. */
static bool inherit_gufunc(struct graph *graph, const struct node *node, struct axis *axes)
{
    const struct gufunc *gufunc = node->gufunc;
    const struct node *x = node->args[0];
    const int batch = node->rank - gufunc->result_rank;
    if (gufunc->core_rank == 1 && x->axes) {
        axes[batch] = name_only(&x->axes[batch]);
        lose_coordinate(&axes[batch]);
    }
    return inherit_broadcast(graph, node, batch, (int[]){gufunc->core_rank, gufunc->core_rank},
                             axes);
}

static bool inherit_join(struct graph *graph, const struct node *node, struct axis *axes)
{
    const struct axis **all = graph_alloc(graph, node->arg_count, sizeof(struct axis *));
    for (int axis = 0; all && axis < node->rank; axis++) {
        for (int k = 0; k < node->arg_count; k++)
            all[k] = node->args[k]->axes ? &node->args[k]->axes[axis] : NULL;
        if (!meet(graph, &axes[axis], all, node->arg_count,
                  axis == node->concat_axis ? SCALE_JOINED : SCALE_SHARED, node->dims[axis]))
            return false;
    }
    return all != NULL;
}

static bool inherit_listed(struct graph *graph, const struct node *node, int index,
                           const struct axis *own, struct axis *axis)
{
    struct node *list = node->args[1];
    /* These two can be read again at little cost. */
    const bool is_at_hand =
        list->kind == NODE_CONSTANT || node->gathering->maps[index].kind == MAP_LISTED_RISING;
    if (axis_name(list, 0)) {
        *axis = meaning_of(list->axes);
        return true;
    }
    return !own || !own->coordinate.scale || !is_at_hand ||
           derive(
               graph, axis,
               (struct scale){SCALE_PICKED, .count = 1, .parts = &own->coordinate, .operand = list},
               node->dims[index]);
}

/* Of the axes that feed one of the table's, the one that moves the window stands for it. */
static bool inherit_gather(struct graph *graph, const struct node *node, struct axis *axes)
{
    const struct node *table = node->args[0];
    for (int i = 0; i < node->rank; i++) {
        const struct axis_map *map = &node->gathering->maps[i];
        if (__builtin_popcount(map->feeds) != 1 || map->is_window)
            continue;
        const int from = __builtin_ctz(map->feeds);
        const struct axis *own = table->axes ? &table->axes[from] : NULL;
        const bool is_plain = map->kind == MAP_COMPUTED && map->start == 0 && map->step == 1 &&
                              map->divisor == 1 && node->dims[i] == table->dims[from];
        if (own)
            axes[i] = is_plain ? meaning_of(own) : name_only(own);
        /* What is padded goes on along the same grid. */
        if (own && map->kind == MAP_COMPUTED && map->start <= 0 && map->step == 1 &&
            map->divisor == 1 && node->dims[i] > table->dims[from]) {
            axes[i].origin.spacing = origin_spacing(&own->origin);
            axes[i].origin.centre =
                origin_centre(&own->origin) + (double)map->start * axes[i].origin.spacing;
        }
        if (map->kind != MAP_COMPUTED && !inherit_listed(graph, node, i, own, &axes[i]))
            return false;
        if (!is_plain && !axes[i].coordinate.scale)
            lose_coordinate(&axes[i]);
    }
    return true;
}

bool axes_inherit(struct graph *graph, struct node *node)
{
    const struct node *knowing = NULL;
    bool is_alike = node->kind == NODE_MAP;
    for (int k = 0; k < node->arg_count; k++) {
        const struct node *arg = node->args[k];
        is_alike &= !arg->axes || (arg->rank == node->rank && node_count(arg) == node_count(node) &&
                                   node_count(arg) > 0 && (!knowing || knowing->axes == arg->axes));
        knowing = arg->axes ? arg : knowing;
    }
    if (!knowing || node->axes || node->kind == NODE_RESHAPE)
        return true;
    if (is_alike)
        return axes_copy(node, knowing);
    struct axis *axes = graph_alloc(graph, node->rank, sizeof *axes);
    node->axes = axes;
    if (!node->axes)
        return false;
    switch (node->kind) {
    case NODE_VIEW: inherit_view(node, axes); return true;
    case NODE_FOLD: inherit_fold(node, axes); return true;
    case NODE_MATMUL: return inherit_product(graph, node, axes);
    case NODE_GUFUNC: return inherit_gufunc(graph, node, axes);
    case NODE_CONCAT: return inherit_join(graph, node, axes);
    case NODE_GATHER: return inherit_gather(graph, node, axes);
    default: return inherit_broadcast(graph, node, node->rank, (int[3]){0}, axes);
    }
}

struct node *axes_copy(struct node *node, const struct node *from)
{
    if (node)
        node->axes = from->axes;
    return node;
}

/* A list of its own, with what it has so far. */
static struct axis *own_axes(struct graph *graph, struct node *node)
{
    struct axis *axes = graph_alloc(graph, node->rank, sizeof *axes);
    if (axes && node->axes)
        COPY_ITEMS(axes, node->axes, node->rank);
    node->axes = axes;
    return axes;
}

struct node *axes_after_reduction(struct graph *graph, struct node *node, const struct node *from,
                                  uint32_t reduced, bool keeps)
{
    if (!node || !from->axes)
        return node;
    node->axes = NULL;
    struct axis *axes = own_axes(graph, node);
    for (int i = from->rank - 1, to = node->rank; axes && i >= 0; i--)
        if (keeps || !(reduced >> i & 1))
            axes[--to] = (reduced >> i & 1 ? name_only : meaning_of)(&from->axes[i]);
    return axes ? node : NULL;
}

struct node *axes_after_reshape(struct graph *graph, struct node *node, const struct node *from)
{
    if (!node || !from->axes)
        return node;
    const int shorter = (int)min64(node->rank, from->rank);
    int front = 0, back = 0;
    while (front < shorter && node->dims[front] == from->dims[front])
        front++;
    if (front == node->rank && front == from->rank)
        return axes_copy(node, from);
    while (back < shorter && node->dims[node->rank - 1 - back] == from->dims[from->rank - 1 - back])
        back++;
    /* Where the two runs overlap, an axis of extent 1 could be either of two. */
    struct axis *axes = own_axes(graph, node);
    for (int i = 0; axes && i < min64(front, shorter - back); i++)
        axes[i] = axes[i].name ? axes[i] : meaning_of(&from->axes[i]);
    for (int i = 1; axes && i <= min64(back, shorter - front); i++)
        if (!axes[node->rank - i].name)
            axes[node->rank - i] = meaning_of(&from->axes[from->rank - i]);
    return axes ? node : NULL;
}

struct node *axes_rename(struct graph *graph, struct node *node, const char *const *names)
{
    struct node *copy = node ? graph_alloc(graph, 1, sizeof *copy) : NULL;
    if (!copy)
        return NULL;
    *copy = *node;
    struct axis *axes = own_axes(graph, copy);
    for (int i = 0; axes && i < node->rank; i++) {
        const char *name = names && *names[i] ? names[i] : NULL;
        if (!name || !axes[i].name || strcmp(name, axes[i].name) != 0)
            axes[i] = (struct axis){name, .letter = axes[i].letter, .chunk = axes[i].chunk};
    }
    return axes ? copy : NULL;
}

struct node *axes_editable(struct graph *graph, struct node *node, struct axis **axes)
{
    struct node *view = view_slice(graph, node, NULL, 0);
    return view && (*axes = own_axes(graph, view)) ? view : NULL;
}

struct node *axes_strip(struct graph *graph, struct node *node)
{
    struct node *view = view_slice(graph, node, NULL, 0);
    if (view) {
        view->axes = NULL;
        view->quantity = NULL;
    }
    return view;
}

struct node *axes_coordinate(struct graph *graph, const struct node *node, const char *name)
{
    const int axis = axes_find(graph, node, name);
    struct node *values = axis < 0 ? NULL : graph->coordinates->decode(graph, &node->axes[axis]);
    struct shape shape = {node->rank};
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = i == axis ? node->dims[i] : 1;
    values = view_reshape(graph, values, &shape);
    if (!values)
        return NULL;
    values->axes = NULL;
    struct axis *axes = own_axes(graph, values);
    struct quantity *quantity = graph_alloc(graph, 1, sizeof *quantity);
    if (!axes || !quantity)
        return NULL;
    axes[axis] = meaning_of(&node->axes[axis]);
    *quantity = axis_quantity(&axes[axis]);
    values->quantity = quantity;
    return values;
}
