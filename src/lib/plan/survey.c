/* Turns a graph into shared nodes, and learns what each costs. A graph may be far deeper than the
 * stack, so nothing here recurses. */
#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "plan/planner.h"

/* A read shorter than this spends much of its time on being started. */
enum { FILE_RUN_BYTES = 32 * 1024, MEMORY_RUN_BYTES = 1024 };
/* With fewer rows or columns than this, a product spends much of its time on packing. */
enum { PRODUCT_GRAIN = 64 };

struct survey {
    struct planner *planner;
    struct table by_node, by_meaning;
};

/* All that decides a node's values. */
struct meaning {
    int count;
    int64_t words[4 * TNSR_MAX_RANK + 16];
};

static struct shared_node *shared_of(const struct survey *survey, const struct node *node)
{
    return table_find(&survey->by_node, (const void *)&node, sizeof(const struct node *));
}

static void add_word(struct meaning *meaning, int64_t word)
{
    meaning->words[meaning->count++] = word;
}

static void add_bytes(struct meaning *meaning, const void *bytes, int64_t count)
{
    int64_t words[2] = {0};
    copy_bytes(words, bytes, count);
    for (int i = 0; i < ceil_div(count, 8); i++)
        add_word(meaning, words[i]);
}

static struct store *store_of_source(const struct node *node)
{
    return node->store->copy ? node->store->copy : node->store;
}

static void add_particulars(struct meaning *meaning, const struct node *node)
{
    if (node->kind == NODE_SOURCE) {
        add_word(meaning, (intptr_t)store_of_source(node));
    } else if (node->kind == NODE_CONSTANT && node_count(node) == 1) {
        add_bytes(meaning, node->data, dtype_size(node->stored_type));
    } else if (node->kind == NODE_MAP) {
        add_word(meaning, node->op);
        add_word(meaning, (int64_t)node->reason.kind * DTYPE_COUNT + node->reason.dtype);
        add_word(meaning, (intptr_t)node->reason.complaint);
    } else if (node->kind == NODE_VIEW) {
        for (int i = 0; i < node->args[0]->rank; i++) {
            add_word(meaning, node->view[i].axis);
            add_word(meaning, node->view[i].start);
            add_word(meaning, node->view[i].step);
        }
    } else if (node->kind == NODE_FOLD && !fold_table[node->fold->op].is_report &&
               !node->fold->is_keyed) {
        add_word(meaning, node->fold->op);
        add_word(meaning, node->folded);
        add_bytes(meaning, &node->fold->ddof, sizeof node->fold->ddof);
    } else if (node->kind == NODE_GUFUNC) {
        const struct gufunc *gufunc = node->gufunc;
        add_word(meaning, (int)gufunc->op + GUFUNC_COUNT * gufunc->encoding);
        add_word(meaning, (intptr_t)gufunc->numbers);
        add_word(meaning, (intptr_t)gufunc->table);
        add_bytes(meaning, &gufunc->scale, sizeof gufunc->scale);
        add_word(meaning, gufunc->is_inverse + 2 * gufunc->skips_nan + 4 * gufunc->is_right +
                              8 * (int)gufunc->method);
    } else if (node->kind == NODE_MATMUL) {
        add_bytes(meaning, &node->ranks, sizeof node->ranks);
    } else if (node->kind != NODE_RESHAPE && node->kind != NODE_INDEX) {
        add_word(meaning, -1);
        add_word(meaning, (intptr_t)node); /* it is like no other */
    }
}

static bool changes_nothing(const struct node *node)
{
    bool same = node->kind == NODE_VIEW && node->rank == node->args[0]->rank;
    for (int i = 0; same && i < node->rank; i++)
        same = node->dims[i] == node->args[0]->dims[i] &&
               (node->dims[i] == 1 || (node->view[i].axis == i && node->view[i].step == 1));
    return same;
}

static tnsr_status add_shared(const struct survey *survey, const struct node *node,
                              struct shared_node **out)
{
    struct planner *planner = survey->planner;
    struct shared_node *shared = *out = ARENA_NEW(planner->arena, struct shared_node, 1);
    TRY_ALLOC(shared && ARENA_GROW(planner->arena, planner->nodes, planner->count), planner->error);
    *shared = (struct shared_node){
        .node = node,
        .args = ARENA_NEW(planner->arena, struct shared_node *, node->arg_count),
        .store = node->kind == NODE_SOURCE ? store_of_source(node) : NULL,
        .grain = ARENA_NEW(planner->arena, int64_t, node->rank)};
    TRY_ALLOC(shared->args && shared->grain, planner->error);
    planner->nodes[planner->count++] = shared;
    for (int i = 0; i < node->arg_count; i++) {
        shared->args[i] = shared_of(survey, node->args[i]);
        /* x * x computes x once. */
        shared->args[i]->users +=
            node->kind != NODE_MAP || i == 0 || shared->args[i] != shared->args[i - 1];
    }
    if (node->kind == NODE_INDEX)
        return generator_store_open(&shared->store, planner->arena,
                                    (struct generator){GENERATE_INDEX}, SHAPE_OF(node),
                                    planner->error);
    if (node->kind != NODE_CONSTANT || node_count(node) == 1)
        return TNSR_OK;
    const struct shape shape = node_shape(node);
    return memory_store_open(&shared->store, planner->arena, node->data, node->stored_type, &shape,
                             planner->error);
}

/* Its operands have their shared nodes. In `z = sigmoid(h @ w); z * tanh(h @ w)` the two products
 * have the same operand shared nodes, and so become one shared node, whose two users then share it.
 */
static tnsr_status identify(struct survey *survey, const struct node *node)
{
    struct planner *planner = survey->planner;
    void **own = table_place(&survey->by_node, planner->arena, (const void *)&node,
                             sizeof(const struct node *));
    TRY_ALLOC(own, planner->error);
    if (changes_nothing(node)) {
        *own = shared_of(survey, node->args[0]);
        return TNSR_OK;
    }
    struct meaning meaning;
    meaning.count = 0;
    add_word(&meaning,
             ((int64_t)node->kind * DTYPE_COUNT + node->stored_type) * MAX_AXES + node->rank);
    for (int i = 0; i < node->rank; i++)
        add_word(&meaning, node->dims[i]);
    for (int i = 0; node->kind != NODE_CONCAT && i < node->arg_count; i++)
        add_word(&meaning, (intptr_t)shared_of(survey, node->args[i]));
    add_particulars(&meaning, node);
    void **known = table_place(&survey->by_meaning, planner->arena, meaning.words,
                               (size_t)meaning.count * sizeof *meaning.words);
    TRY_ALLOC(known, planner->error);
    struct shared_node *shared = *known;
    if (!shared)
        TRY(add_shared(survey, node, &shared));
    *own = *known = shared;
    return TNSR_OK;
}

static int deepest_operand(const struct node *node)
{
    int deepest = 0;
    for (int i = 1; i < node->arg_count; i++)
        deepest = node->args[i]->depth > node->args[deepest]->depth ? i : deepest;
    return deepest;
}

/* The deepest operand goes first, so that few results wait while a long chain is computed. */
static tnsr_status identify_all(struct survey *survey, const struct node *root)
{
    struct visit {
        const struct node *node;
        int next; /* -1 for the deepest operand */
    } *path = ARENA_NEW(survey->planner->arena, struct visit, root->depth + 1);
    TRY_ALLOC(path, survey->planner->error);
    path[0] = (struct visit){root, -1};
    for (int top = 0; top >= 0;) {
        const struct node *node = path[top].node;
        const int next = path[top].next++;
        if (node->arg_count == 0 || next == node->arg_count) {
            TRY(identify(survey, path[top--].node));
            continue;
        }
        const struct node *operand = node->args[next < 0 ? deepest_operand(node) : next];
        if (!shared_of(survey, operand))
            path[++top] = (struct visit){operand, -1};
    }
    return TNSR_OK;
}

static void grain_of_run(int64_t elements, int rank, const int64_t *dims, int64_t *grain)
{
    for (int i = rank - 1; i >= 0; i--) {
        grain[i] = max64(1, min64(elements, dims[i]));
        elements = ceil_div(elements, grain[i]);
    }
}

void grain_of_store(const struct store *store, const struct shape *shape, int64_t *grain)
{
    if (store->access == STORE_CHUNKED)
        COPY_ITEMS(grain, store->chunk, shape->rank);
    else
        grain_of_run((store->access == STORE_MEMORY ? MEMORY_RUN_BYTES : FILE_RUN_BYTES) /
                         dtype_size(store->dtype),
                     shape->rank, shape->dims, grain);
}

static void inherit_grain(struct shared_node *shared, const struct shared_node *operand)
{
    const struct node *node = shared->node;
    if (node->kind == NODE_GUFUNC) {
        for (int i = 0; i < node->rank; i++)
            shared->grain[i] =
                i < node->rank - node->gufunc->result_rank
                    ? min64(max64(shared->grain[i], operand->grain[i]), node->dims[i])
                    : node->dims[i];
        return;
    }
    for (int i = 0; i < operand->node->rank; i++) {
        const struct coordinate at =
            node->kind == NODE_VIEW
                ? node->view[i]
                : (struct coordinate){i + node->rank - operand->node->rank, 0, 1};
        if (at.axis >= 0)
            shared->grain[at.axis] =
                max64(shared->grain[at.axis],
                      min64(ceil_div(operand->grain[i], llabs(at.step)), node->dims[at.axis]));
    }
}

static void find_grain(struct shared_node *shared)
{
    const struct node *node = shared->node;
    const struct shape shape = node_shape(node);
    const bool regroups =
        node->kind == NODE_RESHAPE || node->kind == NODE_CONCAT || node->kind == NODE_GATHER;
    grain_of_run(regroups ? FILE_RUN_BYTES / dtype_size(node->stored_type) : 1, node->rank,
                 node->dims, shared->grain);
    if (shared->store) {
        grain_of_store(shared->store, &shape, shared->grain);
        shared->reads_chunks = shared->store->access == STORE_CHUNKED;
    }
    for (int i = 0; i < node->arg_count; i++) {
        shared->reads_chunks |= shared->args[i]->reads_chunks;
        if (!regroups && node->kind != NODE_MATMUL)
            inherit_grain(shared, shared->args[i]);
    }
    if (node->kind != NODE_MATMUL)
        return;
    const int first_column = node->rank - node->ranks.columns,
              first_row = first_column - node->ranks.rows;
    grain_of_run(PRODUCT_GRAIN, node->ranks.rows, node->dims + first_row,
                 shared->grain + first_row);
    grain_of_run(PRODUCT_GRAIN, node->ranks.columns, node->dims + first_column,
                 shared->grain + first_column);
}

static double own_cost(const struct planner *planner, const struct shared_node *shared)
{
    const struct node *node = shared->node, *first = node->arg_count ? node->args[0] : node;
    const double words = fmax(dtype_size(first->stored_type) / 4.0, 1);
    if (shared->store)
        return (cost_of_reading_byte(shared->store->access) + shared->store->cost.byte) *
               dtype_size(node->stored_type);
    switch (node->kind) {
    case NODE_MAP: return op_nanoseconds(node->op) * words;
    case NODE_GATHER: return cost_of_reading_byte(STORE_FILE) * dtype_size(node->stored_type);
    case NODE_FOLD:
        return FOLD_EFFORT * op_nanoseconds(OP_ADD) * words * (double)node->fold->length /
               (double)(node->fold->is_keyed ? node->fold->width : 1);
    case NODE_GUFUNC: return node->gufunc->nanoseconds / (double)node->gufunc->width;
    case NODE_MATMUL:
        return 2 * planner->request.device->flop_nanoseconds /
               planner->request.device->work_factor * words *
               (double)dims_count(node->ranks.inner, first->dims + first->rank - node->ranks.inner);
    default: return 0;
    }
}

/* An operand that others use too counts as a load, since the sweep weighs it when it gets there. A
 * fold of such an operand mostly shares that load, as in x / sum(x, 1), and pays for it only alone.
 */
static void find_costs(const struct planner *planner, struct shared_node *shared)
{
    const struct node *node = shared->node;
    shared->private_cost = shared->own_cost = own_cost(planner, shared);
    for (int i = 0; i < node->arg_count; i++) {
        const struct shared_node *operand = shared->args[i];
        const double share = (double)node_count(operand->node) / (double)max64(node_count(node), 1);
        const double cost =
            operand->users == 1 || operand->node->arg_count == 0
                ? operand->private_cost
                : cost_of_reading_byte(STORE_MEMORY) * dtype_size(operand->node->stored_type);
        if ((node->kind == NODE_FOLD || node->kind == NODE_GUFUNC) && operand->users > 1)
            shared->alone_cost += cost * share;
        else if (i == 0 || operand != shared->args[i - 1])
            shared->private_cost += cost * (node->kind == NODE_VIEW ? fmin(share, 1) : share);
    }
}

tnsr_status survey_graph(struct planner *planner)
{
    struct survey survey = {.planner = planner};
    planner->root_nodes = ARENA_NEW(planner->arena, struct shared_node *, planner->root_count);
    TRY_ALLOC(planner->root_nodes, planner->error);
    for (int i = 0; i < planner->root_count; i++) {
        TRY(identify_all(&survey, planner->roots[i].node));
        (planner->root_nodes[i] = shared_of(&survey, planner->roots[i].node))->users++;
    }
    for (int i = 0; i < planner->count; i++) {
        find_grain(planner->nodes[i]);
        find_costs(planner, planner->nodes[i]);
    }
    return TNSR_OK;
}
