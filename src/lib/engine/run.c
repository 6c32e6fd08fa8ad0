/* Picks the device for a graph, plans it and runs it. */
#include "base/sizes.h"
#include "base/spool.h"
#include "engine/cards.h"
#include "engine/execute.h"
#include "engine/session.h"
#include "vulkan/vulkan.h"
#include <stdlib.h>

static tnsr_status report_progress(void *user, double fraction, int64_t bytes, tnsr_error *error)
{
    struct session *session = user;
    return session_report_progress(
        session, session->progress_before + fraction * session->progress_share, bytes, error);
}

static tnsr_status run_plan(struct session *session, struct plan *plan, struct execution *execution)
{
    const struct settings *settings = &session->settings;
    *execution = (struct execution){.device = execution->device,
                                    .fallback = session->cpu,
                                    .threads = (int)settings->threads.value,
                                    .memory = settings->memory,
                                    .progress = session->reporter.progress ? report_progress : NULL,
                                    .user = session};
    const struct notifier out = {settings->explain ? session->reporter.explain
                                                   : session->reporter.notify,
                                 session->reporter.user};
    if (settings->explain || settings->verbose)
        plan_explain(plan, execution->device, execution->threads, settings->memory, &out);
    const tnsr_status status =
        settings->explain ? TNSR_OK : execute_plan(plan, execution, session->error);
    if (status != TNSR_ERROR_CHECK || !execution->failure.site)
        return status;
    failure_find_first(session, &execution->failure);
    return failure_describe(&execution->failure, session->destination, session->error);
}

static tnsr_status run_on_vulkan(struct session *session, const struct plan_request *work,
                                 struct arena *arena, struct plan *plan,
                                 struct execution *execution)
{
    execution->device = session->vulkan;
    tnsr_status status = run_plan(session, plan, execution);
    if (status == TNSR_ERROR_DEVICE && !execution->started &&
        vulkan_give_up_residence(session->vulkan)) {
        notify_verbose(&session->notifier, "%s; keeping only tiles on the device",
                       session->error->message);
        session->error->status = TNSR_OK;
        TRY(cards_plan(session, session->vulkan, work, arena, &plan));
        status = run_plan(session, plan, execution);
    }
    if (status == TNSR_OK && !session->settings.explain)
        vulkan_notify_times(session->vulkan, &session->notifier);
    return status;
}

static bool can_run_again(const struct plan *plan, const struct store *sink)
{
    for (int p = 0; p < plan->pass_count; p++)
        for (int s = 0; s < plan->passes[p]->step_count; s++)
            if (plan->passes[p]->steps[s]->kind == STEP_LOAD &&
                plan->passes[p]->steps[s]->access.store->access == STORE_FORWARD)
                return false;
    return sink->access != STORE_FORWARD;
}

static tnsr_status choose_and_run(struct session *session, const struct plan_request *work,
                                  struct arena *arena)
{
    struct execution execution = {0};
    struct plan *on_cpu, *on_vulkan;
    if (session->settings.device.kind == DEVICE_VULKAN) {
        TRY(cards_open_named(session));
        TRY(cards_plan(session, session->vulkan, work, arena, &on_vulkan));
        return run_on_vulkan(session, work, arena, on_vulkan, &execution);
    }
    TRY(plan_create(&on_cpu, arena, work, session->error));
    if (session->settings.device.kind == DEVICE_AUTO) {
        tnsr_status status = cards_plan_if_quicker(session, work, on_cpu, arena, &on_vulkan);
        if (status == TNSR_ERROR_USAGE)
            return status;
        if (status == TNSR_OK) {
            status = run_on_vulkan(session, work, arena, on_vulkan, &execution);
            if (status != TNSR_ERROR_DEVICE ||
                (execution.started && !can_run_again(on_cpu, work->roots[0].sink)))
                return status;
            cards_give_up(session);
            notify(&session->notifier, "warning: %s; starting again on the CPU",
                   session->error->message);
        } else {
            notify_verbose(&session->notifier, "auto: cpu, as %s", session->error->message);
        }
        session->error->status = TNSR_OK;
    }
    execution.device = session->cpu;
    return run_plan(session, on_cpu, &execution);
}

tnsr_status engine_run_all(struct session *session, struct node *const *nodes,
                           struct store *const *sinks, int count)
{
    struct plan_root *roots = ARENA_NEW(session->graph.arena, struct plan_root, count);
    TRY_ALLOC(roots, session->error);
    for (int i = 0; i < count; i++) {
        roots[i] = (struct plan_root){nodes[i], sinks[i]};
        if (shape_count(&sinks[i]->shape) != node_count(nodes[i]) ||
            sinks[i]->dtype != nodes[i]->held)
            return fail_data(session->error, "a fault in tnsr: %s does not fit a result of %s %s",
                             sinks[i]->label, dtype_name(nodes[i]->held), SHAPE_TEXT(nodes[i]));
    }
    struct arena arena = {0};
    const struct plan_request work = {.roots = roots,
                                      .root_count = count,
                                      .device = session->cpu,
                                      .memory = session->settings.memory,
                                      .evaluator = &session->graph.evaluator};
    const tnsr_status status = choose_and_run(session, &work, &arena);
    arena_free(&arena);
    return status;
}

tnsr_status engine_run(struct session *session, struct node *node, struct store *sink)
{
    return engine_run_all(session, &node, &sink, 1);
}

tnsr_status engine_to_memory(struct session *session, struct node *node, void *data)
{
    struct store *sink;
    TRY_NODE(session, node);
    const struct shape shape = node_shape(node);
    TRY(memory_store_open(&sink, session->graph.arena, data, node->held, &shape, session->error));
    return engine_run(session, node, sink);
}

struct reservation {
    struct bytes bytes;
    struct session *session;
    int64_t size;
};

static void release(void *object)
{
    const struct reservation *reservation = object;
    reservation->session->reserved_bytes -= reservation->size;
    reservation->session->settings.memory += reservation->size;
    free(reservation->bytes.memory);
}

tnsr_status engine_reserve(struct session *session, int64_t size, int64_t memory_limit,
                           struct bytes **bytes)
{
    struct arena *arena = session->graph.arena;
    if (size > 0 &&
        (size > memory_limit || session->reserved_bytes + size > session->settings.memory - size)) {
        struct spool *spool;
        TRY(spool_create(&spool, arena, 0, session->error));
        *bytes = &spool->bytes;
        return spool_reserve(spool, size, session->error);
    }
    struct reservation *reservation = ARENA_NEW(arena, struct reservation, 1);
    TRY_ALLOC(reservation, session->error);
    *reservation = (struct reservation){bytes_of_memory(bulk_alloc(max64(size, 1))), session, size};
    TRY_ALLOC(reservation->bytes.memory, session->error);
    session->reserved_bytes += size;
    session->settings.memory -= size;
    *bytes = &reservation->bytes;
    return arena_defer(arena, release, reservation, session->error);
}

tnsr_status engine_open_spool(struct session *session, const struct node *node,
                              int64_t memory_limit, struct store **store)
{
    struct bytes *bytes;
    TRY(engine_reserve(session, node_count(node) * dtype_size(node->held), memory_limit, &bytes));
    return flat_store_open(store, session->graph.arena, (struct flat_layout){bytes}, node->held,
                           SHAPE_OF(node), session->error);
}

struct node *engine_spool(struct session *session, struct node *node)
{
    struct store *store;
    if (!node ||
        engine_open_spool(session, node, session->settings.memory / 8, &store) != TNSR_OK ||
        engine_run(session, node, store) != TNSR_OK)
        return NULL;
    return graph_retype(&session->graph,
                        graph_source(&session->graph, store, node->held, &store->shape),
                        node->dtype);
}

static tnsr_status evaluate_in(struct device *cpu, const struct node *node, void *data,
                               struct arena *arena, tnsr_error *error)
{
    struct execution execution = {.device = cpu, .threads = 1, .memory = 64 * MIB};
    struct plan_root root = {node};
    const struct plan_request request = {
        .roots = &root, .root_count = 1, .device = cpu, .memory = execution.memory};
    struct plan *plan;
    TRY(memory_store_open(&root.sink, arena, data, node->held, SHAPE_OF(node), error));
    TRY(plan_create(&plan, arena, &request, error));
    const tnsr_status status = execute_plan(plan, &execution, error);
    return status == TNSR_ERROR_CHECK && execution.failure.site
               ? failure_describe(&execution.failure, (struct destination_name){0}, error)
               : status;
}

static tnsr_status evaluate(const struct evaluator *evaluator, const struct node *node, void *data,
                            tnsr_error *error)
{
    struct arena arena = {0};
    const tnsr_status status = evaluate_in(evaluator->device, node, data, &arena, error);
    arena_free(&arena);
    return status;
}

struct evaluator engine_evaluator(struct device *cpu)
{
    return (struct evaluator){evaluate, cpu};
}
