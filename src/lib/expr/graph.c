/* Makes nodes, checks them against the limits, and folds constants. */
#include "expr/graph.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "base/sizes.h"
#include "expr/axes/axes.h"
#include "tensor/scalar.h"

enum { MAX_FOLDED_CONSTANT = 1 << 16 };

static const struct shape scalar_shape;

void *graph_alloc(struct graph *graph, int64_t count, size_t size)
{
    void *memory = arena_alloc(graph->arena, count, size);
    if (!memory)
        (void)fail_memory(graph->error);
    return memory;
}

void node_set_type(struct node *node, tnsr_dtype dtype)
{
    node->dtype = node->stored_type = dtype;
    node->low = dtype_table[dtype].min;
    node->high = dtype_table[dtype].max;
}

void node_type_like(struct node *node, const struct node *like)
{
    node->dtype = like->dtype;
    node->literal = like->literal;
    node->floats_alone = like->floats_alone;
    node->wide = like->wide;
    node->low = like->low;
    node->high = like->high;
}

struct node *graph_node(struct graph *graph, enum node_kind kind, const struct shape *shape,
                        int arg_count, struct node *const *args)
{
    int depth = 0;
    for (int i = 0; i < arg_count; i++) {
        if (!args[i])
            return NULL;
        depth = (int)max64(depth, args[i]->depth + 1);
    }
    if (shape_check(shape, TNSR_ERROR_USAGE, graph->error) != TNSR_OK)
        return NULL;
    struct node *node = graph_alloc(graph, 1, sizeof *node);
    int64_t *dims = graph_alloc(graph, shape->rank, sizeof *dims);
    struct node **operands = graph_alloc(graph, arg_count, sizeof(struct node *));
    if (!node || !dims || !operands)
        return NULL;
    COPY_ITEMS(dims, shape->dims, shape->rank);
    *node = (struct node){.kind = kind,
                          .depth = depth,
                          .rank = shape->rank,
                          .dims = dims,
                          .literal = arg_count > 0,
                          .arg_count = arg_count,
                          .args = operands};
    for (int i = arg_count - 1; i >= 0; i--) {
        operands[i] = args[i];
        node->literal &= args[i]->literal;
        node->wide |= args[i]->wide;
        node->dtype = args[i]->dtype;
        node->stored_type = args[i]->stored_type;
        node->low = args[i]->low;
        node->high = args[i]->high;
    }
    for (int i = 0; i < arg_count; i++)
        node->floats_alone |= node->literal && args[i]->floats_alone;
    if (kind == NODE_VIEW || kind == NODE_RESHAPE || kind == NODE_GATHER)
        node->quantity = operands[0]->quantity;
    return node;
}

struct node *graph_finish(struct graph *graph, struct node *node)
{
    if (node && !axes_inherit(graph, node))
        return NULL;
    if (node)
        node->floats_alone &= node->literal && node->dtype != TNSR_BOOL;
    if (!node || node_count(node) > MAX_FOLDED_CONSTANT)
        return node;
    for (int i = 0; i < node->arg_count; i++)
        if (node->args[i]->kind != NODE_CONSTANT)
            return node;
    void *data = graph_alloc(graph, node_count(node), (size_t)dtype_size(node->stored_type));
    if (!data || graph->evaluator.run(&graph->evaluator, node, data, graph->error) != TNSR_OK)
        return NULL;
    const struct shape shape = node_shape(node);
    struct node *constant = graph_constant(graph, node->stored_type, &shape, data);
    if (constant) {
        constant->dtype = node->dtype;
        constant->literal = node->literal;
        constant->floats_alone = node->floats_alone;
        constant->wide &= node->literal || node->wide;
    }
    return constant;
}

struct node *graph_source(struct graph *graph, struct store *store, tnsr_dtype dtype,
                          const struct shape *shape)
{
    struct node *node = graph_node(graph, NODE_SOURCE, shape, 0, NULL);
    if (node) {
        node_set_type(node, dtype);
        node->store = store;
    }
    return node;
}

struct node *graph_constant(struct graph *graph, tnsr_dtype dtype, const struct shape *shape,
                            const void *data)
{
    struct node *node = data ? graph_node(graph, NODE_CONSTANT, shape, 0, NULL) : NULL;
    if (!node)
        return NULL;
    node->dtype = node->stored_type = dtype;
    node->data = data;
    const int64_t count = shape_count(shape) * (dtype_is_complex(dtype) ? 2 : 1);
    for (int64_t i = 0; i < count; i++) {
        const long double value = scalar_get(dtype_part(dtype), data, i);
        if (!isfinite(value))
            continue;
        node->low = i && node->low < value ? node->low : value;
        node->high = i && node->high > value ? node->high : value;
        node->wide |= dtype_part(dtype) == TNSR_F64 && value != 0 &&
                      (fabsl(value) >= dtype_table[TNSR_F32].overflow || fabsl(value) < FLT_MIN);
    }
    return node;
}

struct node *graph_scalar(struct graph *graph, tnsr_dtype dtype, long double value)
{
    void *data = graph_alloc(graph, 1, sizeof(uint64_t));
    if (data)
        scalar_set(dtype, data, 0, value);
    return graph_constant(graph, dtype, &scalar_shape, data);
}

static struct node *as_literal(struct node *node)
{
    if (node)
        node->literal = true;
    return node;
}

static tnsr_dtype integer_literal_dtype(long double low, long double high)
{
    if (low >= INT64_MIN && high <= INT64_MAX)
        return TNSR_I64;
    return low >= 0 && high <= UINT64_MAX ? TNSR_U64 : TNSR_F64;
}

struct node *graph_integer(struct graph *graph, long double value)
{
    struct node *node = as_literal(graph_scalar(graph, integer_literal_dtype(value, value), value));
    if (node)
        node->whole = isfinite((double)value);
    if (node && node->whole)
        node->low = node->high = value;
    return node;
}

struct node *graph_float(struct graph *graph, double value)
{
    return as_literal(graph_scalar(graph, TNSR_F64, value));
}

static tnsr_dtype list_dtype(int count, struct node *const *items)
{
    bool all_bool = count > 0, all_integer = count > 0;
    long double low = 0, high = 0;
    for (int i = 0; i < count; i++) {
        if (dtype_is_complex(items[i]->dtype))
            return TNSR_C128;
        all_bool &= items[i]->dtype == TNSR_BOOL;
        all_integer &= dtype_is_integer(items[i]->dtype);
        low = fminl(low, items[i]->low);
        high = fmaxl(high, items[i]->high);
    }
    if (all_bool)
        return TNSR_BOOL;
    return all_integer ? integer_literal_dtype(low, high) : TNSR_F64;
}

/* The first item that keeps a list from being a constant, or the count. */
static int find_odd_item(int count, struct node *const *items)
{
    int i = 0;
    while (i < count && items[i]->kind == NODE_CONSTANT &&
           shape_equal(SHAPE_OF(items[i]), SHAPE_OF(items[0])))
        i++;
    return i;
}

static struct node *list_constant(struct graph *graph, int count, struct node *const *items)
{
    struct shape shape = {count ? items[0]->rank + 1 : 1, {count}};
    if (shape.rank > TNSR_MAX_RANK)
        return graph_fail(graph, "the rank is above the limit of %d", TNSR_MAX_RANK);
    if (count)
        COPY_ITEMS(shape.dims + 1, items[0]->dims, items[0]->rank);
    const tnsr_dtype dtype = list_dtype(count, items);
    void *data = graph_alloc(graph, shape_count(&shape), (size_t)dtype_size(dtype));
    const int parts = dtype_is_complex(dtype) ? 2 : 1;
    for (int64_t i = 0, at = 0; data && i < count; i++) {
        const int item_parts = dtype_is_complex(items[i]->stored_type) ? 2 : 1;
        for (int64_t j = 0; j < node_count(items[i]); j++, at += parts)
            for (int part = 0; part < item_parts; part++)
                scalar_set(dtype_part(dtype), data, at + part,
                           scalar_get(dtype_part(items[i]->stored_type), items[i]->data,
                                      j * item_parts + part));
    }
    return as_literal(graph_constant(graph, dtype, &shape, data));
}

struct node *graph_bool(struct graph *graph, bool value)
{
    return as_literal(graph_scalar(graph, TNSR_BOOL, value));
}

struct node *graph_none(struct graph *graph)
{
    return graph_node(graph, NODE_NONE, &scalar_shape, 0, NULL);
}

struct node *graph_dtype(struct graph *graph, tnsr_dtype dtype)
{
    struct node *node = graph_node(graph, NODE_DTYPE, &scalar_shape, 0, NULL);
    if (node)
        node->named_dtype = dtype;
    return node;
}

struct node *graph_items(struct graph *graph, int count, struct node *const *items)
{
    struct node *list = graph_node(graph, NODE_LIST, &scalar_shape, 0, NULL);
    if (list)
        list->items = graph_alloc(graph, count, sizeof(struct node *));
    if (!list || !list->items)
        return NULL;
    for (; list->item_count < count; list->item_count++) {
        if (!items[list->item_count])
            return NULL;
        list->items[list->item_count] = items[list->item_count];
    }
    return list;
}

struct node *graph_list(struct graph *graph, int count, struct node *const *items)
{
    struct node *list = graph_items(graph, count, items);
    if (!list || find_odd_item(count, items) < count)
        return list;
    struct node *constant = list_constant(graph, count, items);
    if (constant) {
        constant->items = list->items;
        constant->item_count = count;
    }
    return constant;
}

struct node *graph_text(struct graph *graph, const char *text)
{
    struct node *node = text ? graph_node(graph, NODE_TEXT, &scalar_shape, 0, NULL) : NULL;
    if (node)
        node->text = text;
    return node;
}

struct node *graph_index(struct graph *graph, int64_t count)
{
    struct node *node = graph_node(graph, NODE_INDEX, &(struct shape){1, {count}}, 0, NULL);
    if (node) {
        node->dtype = node->stored_type = TNSR_I64;
        node->high = (long double)max64(count - 1, 0);
    }
    return graph_finish(graph, as_literal(node));
}

struct node *graph_require_tensor(struct graph *graph, struct node *node)
{
    static const char *const kinds[] = {
        [NODE_NONE] = "None", [NODE_TEXT] = "a string", [NODE_DTYPE] = "a dtype"};
    if (!node || node_is_tensor(node))
        return node;
    if (node->kind != NODE_LIST)
        return graph_blame(graph, node, "%s is not a tensor", kinds[node->kind]);
    (void)graph_blame(graph, node, "a %s of %d is not a tensor", node->is_tuple ? "tuple" : "list",
                      node->item_count);
    error_hint(graph->error, "[0] takes the first, and stack(...) makes one tensor of them");
    return NULL;
}

struct node *graph_settle(struct graph *graph, struct node *node)
{
    if (!node || !node_is_tensor(node) || node->kind == NODE_CONSTANT ||
        node_count(node) > MAX_FOLDED_CONSTANT)
        return node;
    void *data = graph_alloc(graph, node_count(node), (size_t)dtype_size(node->stored_type));
    if (!data || !graph->stager->read(graph, node, data, graph->caller ? graph->caller : "a slice"))
        return NULL;
    struct node *constant = graph_constant(graph, node->stored_type, SHAPE_OF(node), data);
    if (constant) {
        constant->dtype = node->dtype;
        constant->literal = node->literal;
    }
    return constant;
}

bool graph_broadcast_shapes(struct graph *graph, struct shape *shape, int rank, const int64_t *dims)
{
    struct shape joined = {.rank = (int)max64(shape->rank, rank)};
    for (int back = 1; back <= joined.rank; back++) {
        const int64_t a = back <= shape->rank ? shape->dims[shape->rank - back] : 1;
        const int64_t b = back <= rank ? dims[rank - back] : 1;
        if (a != b && a != 1 && b != 1)
            return graph_fail(graph, "shapes %s and %s do not broadcast", SHAPE_TEXT(shape),
                              dims_format(rank, dims).text);
        joined.dims[joined.rank - back] = a == 1 ? b : a;
    }
    *shape = joined;
    return true;
}

struct node *graph_map(struct graph *graph, enum op op, tnsr_dtype stored_type, int arg_count,
                       struct node *const *args)
{
    struct shape shape = {0};
    for (int i = 0; i < arg_count; i++)
        if (!args[i] || !graph_broadcast_shapes(graph, &shape, args[i]->rank, args[i]->dims))
            return NULL;
    struct node *node = graph_node(graph, NODE_MAP, &shape, arg_count, args);
    if (node) {
        node->op = op;
        node->stored_type = stored_type;
    }
    return node;
}

struct node *graph_retype(struct graph *graph, struct node *node, tnsr_dtype dtype)
{
    if (!node || (node->dtype == dtype && !node->literal))
        return node;
    /* A view of a fold or a product keeps it one node, which is then computed once. */
    const struct shape shape = node_shape(node);
    struct node *same = graph_node(graph, NODE_VIEW, &shape, 1, &node);
    struct coordinate *view = graph_alloc(graph, node->rank, sizeof *view);
    if (!same || !view)
        return NULL;
    for (int i = 0; i < node->rank; i++)
        view[i] = (struct coordinate){i, 0, 1};
    same->view = view;
    same->axes = node->axes;
    if (node->kind == NODE_CONSTANT) {
        same->kind = NODE_CONSTANT;
        same->arg_count = 0;
        same->data = node->data;
    }
    same->dtype = dtype;
    same->literal = same->floats_alone = false;
    return same;
}

bool graph_read_integers(struct graph *graph, const struct node *node, const char *what,
                         struct shape *list)
{
    const int64_t count = node_count(node);
    if (node->kind != NODE_CONSTANT || node->rank > 1 || count > TNSR_MAX_RANK ||
        (count > 0 && (!dtype_is_integer(node->dtype) || node->high > INT64_MAX)))
        return graph_blame(graph, node, "%s must be a whole number, or a list of at most %d", what,
                           TNSR_MAX_RANK);
    list->rank = (int)count;
    for (int i = 0; i < list->rank; i++)
        list->dims[i] = (int64_t)scalar_get(node->stored_type, node->data, i);
    return true;
}

int graph_axis(struct graph *graph, int64_t axis, int rank)
{
    if (axis >= -rank && axis < rank)
        return (int)(axis < 0 ? axis + rank : axis);
    (void)graph_fail(graph, "axis %" PRId64 " is out of range for a tensor of rank %d", axis, rank);
    return -1;
}

struct inspection {
    struct node *node;
    void *data;
};

static bool read_inspected(struct graph *graph, void *context)
{
    const struct inspection *inspection = context;
    return graph->stager->read(graph, inspection->node, inspection->data, NULL);
}

bool graph_inspect(struct graph *graph, struct node *node, void *data, const char *name)
{
    return node && graph->stager->inspect(graph, node, name, read_inspected,
                                          &(struct inspection){node, data});
}
