/* Turns lists into tensors and back, and reads the names of dtypes. */
#include "expr/values.h"

#include "base/sizes.h"
#include "base/text.h"
#include "expr/calls/apply.h"
#include "expr/cast.h"
#include "expr/views.h"

struct node *value_items(struct graph *graph, struct node *node)
{
    if (!node || node->kind == NODE_LIST || node->item_count > 0)
        return node;
    if (!node_is_tensor(node) || node->rank == 0)
        return graph_blame(graph, node, "expected a list of tensors, such as [a, b]");
    if (node->dims[0] > MOST_ITEMS)
        return graph_blame(graph, node, "shape %s has more rows than a list's limit of %d",
                           SHAPE_TEXT(node), MOST_ITEMS);
    struct node **rows = graph_alloc(graph, node->dims[0], sizeof(struct node *));
    for (int i = 0; rows && i < node->dims[0]; i++) {
        rows[i] = view_slice(graph, node, &(struct slice_item){SLICE_INDEX, .start = i}, 1);
        if (!rows[i])
            return NULL;
    }
    return rows ? graph_items(graph, (int)node->dims[0], rows) : NULL;
}

struct node *value_as_tensor(struct graph *graph, struct node *node)
{
    if (!node || node->kind != NODE_LIST)
        return graph_require_tensor(graph, node);
    if (node->item_count == 0)
        return graph_list(graph, 0, NULL);
    struct node *list = graph_items(graph, node->item_count, node->items);
    for (int i = 0; list && i < list->item_count; i++) {
        list->items[i] = value_as_tensor(graph, list->items[i]);
        if (!list->items[i])
            return NULL;
        if (!shape_equal(SHAPE_OF(list->items[i]), SHAPE_OF(list->items[0])))
            return graph_blame(graph, node, "the list is ragged: its items have shapes %s and %s",
                               SHAPE_TEXT(list->items[0]), SHAPE_TEXT(list->items[i]));
    }
    return apply_function(graph, "stack", &(struct argument){NULL, list}, 1);
}

struct node *value_as_tuple(struct node *list)
{
    if (list)
        list->is_tuple = true;
    return list;
}

struct node *value_results(struct graph *graph, int count, struct node *const *items,
                           const char *const *names)
{
    struct node *tuple = value_as_tuple(graph_items(graph, count, items));
    if (tuple)
        tuple->item_names = names;
    return tuple;
}

struct node *value_of_shape(struct graph *graph, const struct shape *shape)
{
    struct node *extents[TNSR_MAX_RANK];
    for (int i = 0; i < shape->rank; i++)
        extents[i] = graph_integer(graph, shape->dims[i]);
    struct node *tuple = value_as_tuple(graph_list(graph, shape->rank, extents));
    if (tuple)
        tuple->dtype = tuple->stored_type = TNSR_I64;
    return tuple;
}

struct node *value_typed(struct graph *graph, struct node *node)
{
    return node && node->literal ? cast_for(graph, CAST_IN_EXPRESSION, node, node_dtype_alone(node))
                                 : node;
}

bool value_find_dtype(const char *name, tnsr_dtype *dtype)
{
    static const struct {
        const char *names;
        tnsr_dtype dtype;
    } others[] = {{"float double float_", TNSR_F64},
                  {"single", TNSR_F32},
                  {"half", TNSR_F16},
                  {"int int_ intp long longlong", TNSR_I64},
                  {"intc", TNSR_I32},
                  {"short", TNSR_I16},
                  {"byte", TNSR_I8},
                  {"uint uintp ulong ulonglong", TNSR_U64},
                  {"uintc", TNSR_U32},
                  {"ushort", TNSR_U16},
                  {"ubyte", TNSR_U8},
                  {"complex cdouble", TNSR_C128},
                  {"csingle", TNSR_C64}};
    for (int i = 0; i < COUNT_OF(others); i++) {
        if (text_find_word(others[i].names, ' ', name) >= 0) {
            *dtype = others[i].dtype;
            return true;
        }
    }
    return dtype_find(name, dtype);
}

struct node *value_as_dtype(struct graph *graph, struct node *node)
{
    tnsr_dtype named, coded;
    if (node->kind == NODE_DTYPE)
        return node;
    if (node->kind != NODE_TEXT)
        return graph_blame(graph, node, "expected a dtype, such as np.float32");
    const bool is_name = value_find_dtype(node->text, &named),
               is_code = *node->text != '>' && dtype_find_numpy_code(node->text, &coded);
    graph->culprit = node;
    if (is_name && is_code) {
        (void)graph_fail(graph,
                         "'%s' could be either of two dtypes: tnsr counts bits, and NumPy bytes",
                         node->text);
        error_hint(graph->error, "write %s or %s", dtype_table[named].long_name,
                   dtype_table[coded].long_name);
        return NULL;
    }
    if (!is_name && !is_code && tnsr_dtype_parse(node->text, &named, graph->error) != TNSR_OK)
        return NULL;
    return graph_dtype(graph, is_code ? coded : named);
}
