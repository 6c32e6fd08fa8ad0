/* Work that is done while a graph is built, so that every plan has fixed shapes. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/spool.h"
#include "base/table.h"
#include "expr/cast.h"
#include "expr/views.h"
#include "session/ordering.h"
#include "session/run.h"
#include "tensor/scalar.h"

struct session *session_of_graph(struct graph *graph)
{
    return CONTAINER_OF(graph, struct session, graph);
}

static int64_t stage_memory(struct graph *graph)
{
    return session_memory(session_of_graph(graph));
}

/* How long a stage takes is not known beforehand, so it has no share of the progress. */
static tnsr_status run_stage(struct session *session, struct node *node, struct store *sink,
                             struct bytes *ordered)
{
    const double share = session->progress.share;
    session->progress.share = 0;
    const tnsr_status status =
        sink ? engine_run(session, node, sink) : ordering_run(session, node, ordered);
    session->progress.share = share;
    return status;
}

/* A source that stands for the node. With no store, it can only be described. */
static struct node *stand_in(struct graph *graph, const struct node *node, struct store *store)
{
    struct node *source = graph_source(graph, store, node->stored_type, SHAPE_OF(node));
    if (source) {
        node_type_like(source, node);
        source->axes = node->axes;
        source->is_unwritten = session_of_graph(graph)->scope.phase == PHASE_DRY_RUN;
    }
    return source;
}

static tnsr_status store_values(struct session *session, struct node *node, struct store **store)
{
    TRY_NODE(session, node);
    TRY(engine_open_spool(session, node, session_memory(session) / 8, store));
    return run_stage(session, node, *store, NULL);
}

static void forget_copy(void *store)
{
    ((struct store *)store)->copy = NULL;
}

static bool is_costly_step(const struct node *node)
{
    return node->kind == NODE_FOLD || node->kind == NODE_MATMUL || node->kind == NODE_GUFUNC;
}

/* What computing a node would take. */
struct effort {
    bool is_costly;
    bool is_beyond_dry_run; /* it reads a pipe, much data, or what was never computed */
};

static tnsr_status visit(struct session *session, struct node *root, struct arena *arena,
                         struct effort *effort)
{
    enum { MOST_FOR_DRY_RUN = 1 << 24 };
    struct table seen = {0};
    struct node **queue = NULL;
    int count = 0;
    TRY_ALLOC(ARENA_GROW(arena, queue, count), session->error);
    queue[count++] = root;
    for (int next = 0; next < count; next++) {
        const struct node *node = queue[next];
        struct store *store = node->kind == NODE_SOURCE ? node->store : NULL, *copy;
        effort->is_costly |= is_costly_step(node);
        effort->is_beyond_dry_run |= node->is_unwritten || node_count(node) > MOST_FOR_DRY_RUN ||
                                     (store && store->access == STORE_FORWARD);
        if (store && store->access == STORE_FORWARD && !store->copy) {
            TRY(store_values(
                session, graph_source(&session->graph, store, node->stored_type, SHAPE_OF(node)),
                &copy));
            store->copy = copy;
            TRY(arena_defer(session->graph.arena, forget_copy, store, session->error));
        }
        for (int i = 0; i < node->arg_count; i++) {
            void **place =
                table_place(&seen, arena, (const void *)&node->args[i], sizeof(struct node *));
            TRY_ALLOC(place && ARENA_GROW(arena, queue, count), session->error);
            if (!*place)
                queue[count++] = *place = node->args[i];
        }
    }
    return TNSR_OK;
}

/* Later stages may need a pipe again, so each that the node reads gets a copy. */
static tnsr_status copy_streams(struct session *session, struct node *node, struct effort *effort)
{
    struct arena arena = {0};
    const tnsr_status status = visit(session, node, &arena, effort);
    arena_free(&arena);
    return status;
}

static struct node *stage_keep(struct graph *graph, struct node *node, bool stores)
{
    struct session *session = session_of_graph(graph);
    struct store *store;
    if (!node || node->kind == NODE_CONSTANT || session->scope.phase == PHASE_DESCRIBE)
        return node;
    struct effort effort = {.is_costly = stores};
    if (copy_streams(session, node, &effort) != TNSR_OK)
        return NULL;
    if (!effort.is_costly ||
        (node->kind == NODE_SOURCE && node->store->access != STORE_CHUNKED &&
         node_count(node) * dtype_size(node->stored_type) > stage_memory(graph) / 8))
        return node;
    return store_values(session, node, &store) == TNSR_OK ? stand_in(graph, node, store) : NULL;
}

/* The node becomes its own stand-in, as other nodes already point to it. */
static tnsr_status replace_by_values(struct session *session, struct node *node)
{
    struct store *store;
    TRY(copy_streams(session, node, &(struct effort){0}));
    TRY(store_values(session, node, &store));
    const struct node *source = stand_in(&session->graph, node, store);
    TRY_NODE(session, source);
    const struct quantity *quantity = node->quantity;
    *node = *source;
    node->quantity = quantity;
    return TNSR_OK;
}

static bool stage_keep_reductions(struct graph *graph, struct node *root, int64_t most)
{
    enum { MOST_NODES = 256 };
    struct session *session = session_of_graph(graph);
    struct node *queue[MOST_NODES] = {root};
    for (int next = 0, count = 1; next < count && session->scope.phase != PHASE_DESCRIBE; next++) {
        struct node *node = queue[next];
        if (is_costly_step(node) && node_count(node) <= most &&
            replace_by_values(session, node) != TNSR_OK)
            return false;
        for (int i = 0; i < node->arg_count && count < MOST_NODES; i++)
            queue[count++] = node->args[i];
    }
    return true;
}

static tnsr_status fail_needing_data(struct session *session, const char *name)
{
    return fail(session->error, STATUS_NEEDS_DATA,
                "the plan stops here, as the shape that %s gives depends on the data", name);
}

/* Where a shape depends on the result, a description or a dry run cannot go on. */
static tnsr_status compute(struct session *session, struct node *node, struct store *sink,
                           const char *name)
{
    const enum phase phase = session->scope.phase;
    if (phase != PHASE_DESCRIBE) {
        TRY(copy_streams(session, node, &(struct effort){0}));
        TRY(run_stage(session, node, sink, NULL));
    }
    if (!name || phase == PHASE_RUN || phase == PHASE_EVALUATE)
        return TNSR_OK;
    return fail_needing_data(session, name);
}

static bool stage_read(struct graph *graph, struct node *node, void *data, const char *name)
{
    struct store *sink;
    if (!node)
        return false;
    if (node->depth <= 1 && (node->arg_count ? node->args[0] : node)->kind == NODE_CONSTANT &&
        node->arg_count <= 1)
        return graph->evaluator.run(&graph->evaluator, node, data, graph->error) == TNSR_OK;
    return memory_store_open(&sink, graph->arena, data, node->stored_type, SHAPE_OF(node),
                             graph->error) == TNSR_OK &&
           compute(session_of_graph(graph), node, sink, name) == TNSR_OK;
}

static const void *stage_hold(struct graph *graph, struct node *node)
{
    if (!node)
        return NULL;
    if (node->kind == NODE_CONSTANT)
        return node->data;
    if (node->kind == NODE_SOURCE && node->store && flat_store_memory(node->store))
        return flat_store_memory(node->store);
    const int64_t bytes = node_count(node) * dtype_size(node->stored_type);
    void *data = arena_bulk(graph->arena, bytes);
    session_of_graph(graph)->scope.reserved_bytes += bytes;
    if (!data)
        (void)fail_memory(graph->error);
    return data && stage_read(graph, node, data, NULL) ? data : NULL;
}

/* Positions are spooled in whole batches, as a file takes those much faster than odd lengths. */
enum { FINDER_BLOCK = 4096, FINDER_BATCH = 32768 };

struct finder {
    struct store store;
    struct spool *found;
    int64_t position, *batch, count;
};

static tnsr_status spool_found(struct finder *finder, int64_t count, tnsr_error *error)
{
    TRY(spool_append(finder->found, finder->batch, count * (int64_t)sizeof *finder->batch, error));
    finder->count -= count;
    COPY_ITEMS(finder->batch, finder->batch + count, finder->count);
    return TNSR_OK;
}

static tnsr_status finder_write(struct store *store, const struct box *box, const void *from,
                                const struct ticket *ticket, tnsr_error *error)
{
    struct finder *finder = (struct finder *)store;
    TRY(ticket_wait(ticket, error));
    const int64_t first = finder->position, total = box_count(box);
    finder->position += total;
    for (int64_t done = 0; done < total; done += FINDER_BLOCK) {
        int64_t *found = finder->batch, count = finder->count;
        const int64_t end = min64(done + FINDER_BLOCK, total);
        if (!memchr((const char *)from + done, true, (size_t)(end - done)))
            continue;
        for (int64_t i = done; i < end; i++) {
            found[count] = first + i;
            count += ((const uint8_t *)from)[i] != 0;
        }
        finder->count = count;
        if (count >= FINDER_BATCH)
            TRY(spool_found(finder, FINDER_BATCH, error));
    }
    return TNSR_OK;
}

static tnsr_status run_finder(struct graph *graph, struct node *mask, struct finder *finder,
                              const char *name)
{
    TRY(spool_create(&finder->found, graph->arena, stage_memory(graph) / 16, graph->error));
    finder->batch = malloc((FINDER_BATCH + FINDER_BLOCK) * sizeof *finder->batch);
    TRY_ALLOC(finder->batch, graph->error);
    tnsr_status status = compute(session_of_graph(graph), mask, &finder->store, name);
    if (status == TNSR_OK)
        status = spool_found(finder, finder->count, graph->error);
    free(finder->batch);
    return status;
}

static struct node *stage_find(struct graph *graph, struct node *mask, const char *name)
{
    struct finder finder = {.store = {.write = finder_write,
                                      .dtype = TNSR_BOOL,
                                      .shape = node_shape(mask),
                                      .access = STORE_FORWARD,
                                      .flat = true,
                                      .label = "a search"}};
    struct store *store;
    if (run_finder(graph, mask, &finder, name) != TNSR_OK ||
        flat_store_open(&store, graph->arena, (struct flat_layout){&finder.found->bytes}, TNSR_I64,
                        &(struct shape){1, {finder.found->size / (int64_t)sizeof(int64_t)}},
                        graph->error) != TNSR_OK)
        return NULL;
    struct node *found = graph_source(graph, store, TNSR_I64, &store->shape);
    if (found) {
        found->low = 0;
        found->high = (long double)max64(node_count(mask) - 1, 0);
    }
    return found;
}

static struct node *stage_order(struct graph *graph, struct node *call)
{
    struct session *session = session_of_graph(graph);
    const bool is_dry_run = session->scope.phase == PHASE_DRY_RUN;
    struct store *store;
    char line[160];
    if (session->scope.phase == PHASE_DESCRIBE)
        return stand_in(graph, call, NULL);
    if (session->scope.options.device.kind == DEVICE_VULKAN) {
        (void)fail_device(graph->error, "vulkan: %s runs only on the CPU",
                          gufunc_table[call->gufunc->op].name);
        return NULL;
    }
    snprintf(line, sizeof line,
             "%s: each row of %" PRId64 " elements is counted, dealt into buckets and ordered",
             gufunc_table[call->gufunc->op].name, call->gufunc->length);
    if (is_dry_run)
        session->reporter.explain(session->reporter.user, line);
    else
        notify_verbose(&session->notifier, "%s", line);
    if (engine_open_spool(session, call, session_memory(session) / 2, &store) != TNSR_OK ||
        (!is_dry_run && run_stage(session, call, NULL, flat_store_layout(store).bytes) != TNSR_OK))
        return NULL;
    return stand_in(graph, call, store);
}

struct evaluation {
    bool (*work)(struct graph *, void *);
    void *context;
};

static tnsr_status run_evaluation(struct session *session, void *context)
{
    const struct evaluation *c = context;
    return c->work(&session->graph, c->context) ? TNSR_OK : session_failure(session);
}

static bool stage_evaluate_now(struct graph *graph, bool (*work)(struct graph *, void *),
                               void *context)
{
    return session_evaluate_now(session_of_graph(graph), run_evaluation,
                                &(struct evaluation){work, context}) == TNSR_OK;
}

/* Whether the node can be computed in this phase. If so, it can be read any number of times. */
static tnsr_status make_ready(struct session *session, struct node *node, bool *is_ready)
{
    const enum phase phase = session->scope.phase;
    struct effort effort = {0};
    if (phase != PHASE_DESCRIBE)
        TRY(copy_streams(session, node, &effort));
    *is_ready = phase == PHASE_DRY_RUN ? !effort.is_beyond_dry_run : phase != PHASE_DESCRIBE;
    return TNSR_OK;
}

static bool stage_inspect(struct graph *graph, struct node *node, const char *name,
                          bool (*work)(struct graph *, void *), void *context)
{
    struct session *session = session_of_graph(graph);
    bool is_ready;
    if (make_ready(session, node, &is_ready) != TNSR_OK)
        return false;
    if (!is_ready)
        (void)fail_needing_data(session, name);
    return is_ready && stage_evaluate_now(graph, work, context);
}

/* A sink that converts each box, and hands it on to a spool. */
struct conversion {
    struct store store, *spool;
    struct node *node;
    element_converter *convert;
    const void *context;
};

static tnsr_status write_converted(struct store *store, const struct box *box, const void *from,
                                   const struct ticket *ticket, tnsr_error *error)
{
    const struct conversion *c = (const struct conversion *)store;
    const int64_t count = box_count(box);
    void *to = malloc((size_t)(count * dtype_size(c->spool->dtype)));
    tnsr_status status = to ? TNSR_OK : fail_memory(error);
    for (int64_t i = 0; i < count && status == TNSR_OK; i++) {
        long double value = scalar_get(store->dtype, from, i);
        status = c->convert(c->context, &value, error);
        if (status == TNSR_OK)
            scalar_set(c->spool->dtype, to, i, value);
    }
    if (status == TNSR_OK)
        status = c->spool->write(c->spool, box, to, ticket, error);
    free(to);
    return status;
}

static tnsr_status run_conversion(struct session *session, void *context)
{
    struct conversion *c = context;
    return engine_run(session, c->node, &c->store);
}

static struct node *stage_convert(struct graph *graph, struct node *node, tnsr_dtype dtype,
                                  element_converter *convert, const void *context)
{
    struct session *session = session_of_graph(graph);
    struct conversion c = {
        .node = cast_decode(graph, node), .convert = convert, .context = context};
    struct node *result = c.node ? graph_source(graph, NULL, dtype, SHAPE_OF(node)) : NULL;
    bool is_ready;
    if (!result || make_ready(session, c.node, &is_ready) != TNSR_OK)
        return NULL;
    if (dtype_is_complex(node->dtype))
        return graph_fail(graph, "complex numbers are no times");
    result->axes = node->axes;
    result->is_unwritten = !is_ready;
    if (session->scope.phase == PHASE_DESCRIBE)
        return result;
    if (engine_open_spool(session, result, session_memory(session) / 8, &c.spool) != TNSR_OK)
        return NULL;
    c.store = (struct store){.write = write_converted,
                             .dtype = c.node->stored_type,
                             .shape = node_shape(node),
                             .access = c.spool->access,
                             .flat = true,
                             .label = c.spool->label};
    result->store = c.spool;
    return !is_ready || session_evaluate_now(session, run_conversion, &c) == TNSR_OK ? result
                                                                                     : NULL;
}

static struct node *stage_draw(struct graph *graph, struct draw draw, const struct shape *shape)
{
    const struct generator generator = {draw.is_integer ? GENERATE_INTEGER : GENERATE_UNIT,
                                        draw.seed, draw.stream, draw.span};
    struct store *store;
    if (shape_check(shape, TNSR_ERROR_USAGE, graph->error) != TNSR_OK ||
        generator_store_open(&store, graph->arena, generator, shape, graph->error) != TNSR_OK)
        return NULL;
    return graph_source(graph, store, store->dtype, shape);
}

const struct stager engine_stager = {
    stage_memory,       stage_keep,    stage_keep_reductions, stage_read, stage_find, stage_order,
    stage_evaluate_now, stage_inspect, stage_convert,         stage_draw, stage_hold};
