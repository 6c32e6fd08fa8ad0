/* Makes a gather a store, so that it is read inside a pass like any source. Its table and its list
 * are read where they lie, or computed as they are read, or else stored first. */
#include <math.h>

#include "base/sizes.h"
#include "plan/planner.h"
#include "store/gathered.h"

enum { DEEPEST_NESTING = 4, WIDE_OVERLAP = 32 };
/* Each read of a computed store is planned anew. */
static const double PLANNING_NANOSECONDS = 20000;

struct opening {
    struct planner *planner;
    struct shared_node *outermost; /* which holds the intermediates */
    struct pass_builder **writers;
    double share;    /* of its elements, that are needed */
    bool may_reside; /* only the device will read its table */
};

static tnsr_status open_gather(const struct opening *o, struct shared_node *shared, int depth);

/* The axis whose positions come from a list, or -1. */
static int listed_axis(const struct node *node)
{
    for (int i = 0; i < node->rank; i++)
        if (node->gathering->maps[i].kind != MAP_COMPUTED)
            return i;
    return -1;
}

/* The bytes of the gather that one chunk of the table gives, leaving one axis out. */
static double bytes_of_chunk(const struct node *node, const struct store *table, int left_out)
{
    double bytes = dtype_size(node->stored_type);
    for (int i = 0; i < node->rank; i++) {
        const struct axis_map *map = &node->gathering->maps[i];
        const int64_t chunk = table->chunk[__builtin_ctz(map->feeds)];
        if (i != left_out)
            bytes *= (double)(map->is_window ? node->dims[i] : min64(chunk, node->dims[i]));
    }
    return bytes;
}

/* Positions in no order are sorted a batch at a time, so each batch decodes a chunk once. */
static int64_t batch_of_list(const struct planner *planner, const struct node *node,
                             const struct store *table)
{
    const int axis = listed_axis(node);
    if (axis < 0 || table->access != STORE_CHUNKED)
        return 0;
    const double most = (double)planner->request.memory / 16 / bytes_of_chunk(node, table, axis);
    return min64((int64_t)fmin(most + 1, GATHERED_LONGEST_BATCH), node->dims[axis]);
}

/* Roughly how often the whole gather decodes each chunk of its table. */
static double count_decodings(const struct planner *planner, const struct node *node,
                              const struct store *table)
{
    /* A tile of less than two chunks a side would decode those at its edges again and again. */
    const double room = (double)planner->request.memory / 16 / bytes_of_chunk(node, table, -1);
    double times = 1;
    for (int i = 0; i < node->rank; i++) {
        const struct axis_map *map = &node->gathering->maps[i];
        const int fed = __builtin_ctz(map->feeds);
        const double extent = (double)table->shape.dims[fed], chunk = (double)table->chunk[fed],
                     chunks = ceil(extent / chunk), count = (double)node->dims[i];
        if (map->kind == MAP_LISTED)
            times *=
                fmin(count / chunks, ceil(count / (double)batch_of_list(planner, node, table)));
        else if (map->is_window)
            times *= room < 4 ? INFINITY : 1 + count / chunk / 2;
        else if (map->divisor > 1)
            times *= (double)map->divisor;
        else if (map->edge != EDGE_NEVER && map->edge != EDGE_FILL && count > extent)
            times *= 1 + (2 + (count - extent) / chunk) / chunks; /* each margin is a read */
    }
    return times;
}

/* Whether the gather is quicker from a copy of its table than from this store. */
static bool needs_copy(const struct opening *o, const struct node *node, const struct store *table,
                       bool is_computed)
{
    const int axis = listed_axis(node);
    const double bytes = (double)node_count(node->args[0]) * dtype_size(node->stored_type),
                 picks = axis < 0 ? 0 : (double)node->dims[axis] * o->share;
    if (table->access == STORE_CHUNKED)
        return o->share * count_decodings(o->planner, node, table) > MOST_DECODINGS &&
               (axis >= 0 ||
                o->share * (double)node_count(node) * dtype_size(node->stored_type) > bytes / 8);
    if (axis < 0 || node->gathering->maps[axis].kind == MAP_LISTED_RISING ||
        flat_store_memory(table) || node->args[0]->kind == NODE_CONSTANT)
        return false;
    return picks * (is_computed ? PLANNING_NANOSECONDS : fmax(table->cost.latency, 200)) >
               cost_of_round_trip(o->planner, bytes) + bytes * table->cost.byte &&
           (is_computed || 2 * bytes <= (double)o->planner->request.memory);
}

static tnsr_status store_operand(const struct opening *o, struct shared_node *operand,
                                 struct store **out)
{
    struct planner *planner = o->planner;
    struct shared_node *holder = o->outermost;
    struct region region = {.counts = node_shape(operand->node)};
    struct destination to;
    struct pass_builder *writer;
    for (int i = 0; i < region.counts.rank; i++)
        region.part[i] = (struct coordinate){i, 0, 1};
    TRY(intermediate_open(&to, planner, operand->node->stored_type, &region));
    to.intermediate->is_used_by_host = !o->may_reside;
    TRY(builder_open(&writer, planner, operand, NULL, &to));
    TRY_ALLOC(ARENA_GROW(planner->arena, holder->kept, holder->kept_count), planner->error);
    holder->kept[holder->kept_count++] = to.intermediate;

    writer->next = *o->writers;
    *o->writers = writer;
    *out = to.store;
    return TNSR_OK;
}

/* Each tile's span would then repeat much of its neighbours'. */
static bool has_wide_overlap(const struct opening *o, const struct node *node)
{
    return o->share * (double)node_count(node) >= WIDE_OVERLAP * (double)node_count(node->args[0]);
}

/* Gives a gather's table or list a store that can be read at any position. It is read where it
 * lies, or computed as it is read; if that would be too slow, it is stored first. */
static tnsr_status open_operand(const struct opening *o, struct shared_node *shared, int index,
                                int depth, struct store **out)
{
    struct shared_node *operand = shared->args[index];
    const enum node_kind kind = operand->node->kind;
    if (o->may_reside && (!operand->store || has_wide_overlap(o, shared->node)))
        return store_operand(o, operand, out);
    if (kind == NODE_CONCAT && !operand->store)
        TRY(joining_try(o->planner, operand));
    if (kind == NODE_GATHER && operand->users == 1 && depth < DEEPEST_NESTING &&
        shared->node->arg_count == 1)
        TRY(open_gather(o, operand, depth + 1));
    const struct store *unshaped = kind == NODE_RESHAPE ? operand->args[0]->store : NULL;
    const bool is_computed =
        !(*out = unshaped && unshaped->flat ? operand->args[0]->store : operand->store);
    if (is_computed)
        TRY(joining_open_computed(out, o->planner, &shared->args[index]));
    if (*out && (*out)->access != STORE_FORWARD &&
        (kind == NODE_GATHER || !(index == 0 ? needs_copy(o, shared->node, *out, is_computed)
                                             : (*out)->access == STORE_CHUNKED)))
        return TNSR_OK;
    return store_operand(o, operand, out);
}

static tnsr_status open_gather(const struct opening *o, struct shared_node *shared, int depth)
{
    const struct node *node = shared->node;
    struct gathered_recipe recipe = {.gathering = node->gathering,
                                     .table_shape = node_shape(node->args[0]),
                                     .shape = node_shape(node)};
    TRY(open_operand(o, shared, 0, depth, &recipe.table));
    if (node->arg_count > 1)
        TRY(open_operand(o, shared, 1, depth, &recipe.list));
    recipe.batch = batch_of_list(o->planner, node, recipe.table);
    return gathered_store_open(&shared->store, o->planner->arena, &recipe, o->planner->error);
}

bool gathering_is_of_windows(const struct device *device, const struct node *node)
{
    bool is =
        device->spreads_windows && node->kind == NODE_GATHER && node->rank > node->args[0]->rank;
    for (int i = 0; is && i < node->rank; i++) {
        const struct axis_map *map = &node->gathering->maps[i];
        is = map->kind == MAP_COMPUTED && map->edge == EDGE_NEVER && map->divisor == 1 &&
             map->step > 0 && __builtin_popcount(map->feeds) == 1;
    }
    return is;
}

tnsr_status gathering_open(struct planner *planner, struct shared_node *shared,
                           struct pass_builder **writers)
{
    const struct device *device = planner->request.device;
    const struct node *table = shared->node->args[0];
    struct opening opening = {planner, shared, writers};
    opening.may_reside =
        gathering_is_of_windows(device, shared->node) &&
        node_count(table) <= device->own.resident_bytes / 4 / dtype_size(table->stored_type);
    for (const struct use *use = shared->uses; use; use = use->sibling) {
        opening.share += use_elements(use) / (double)node_count(shared->node);
        opening.may_reside &= use->builder->pass->device == device && !use->index_map.is_reshaped &&
                              !use->index_map.spread;
    }
    /* A few windows are not worth a copy of all the table. */
    opening.may_reside &=
        opening.share * (double)node_count(shared->node) >= (double)node_count(table) / 2;
    return open_gather(&opening, shared, 0);
}
