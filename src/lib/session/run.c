/* Picks the device for a graph, plans it and runs it. */
#include "session/run.h"

#include <assert.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/spool.h"
#include "exec/execute.h"
#include "session/cards.h"
#include "vulkan/vulkan.h"

/* One graph on its way through a device. */
struct run {
    struct session *session;
    struct run_options options;
    struct plan_request request; /* for the CPU */
    struct arena arena;          /* for its plans */
    struct execution execution;
};

static tnsr_status report_progress(void *user, double fraction, int64_t bytes, tnsr_error *error)
{
    struct session *session = user;
    return session_report_progress(
        session, session->progress.before + fraction * session->progress.share, bytes, error);
}

static tnsr_status run_plan(struct run *run, struct plan *plan, struct device *device)
{
    struct session *session = run->session;
    const struct reporter *reporter = &session->reporter;
    const struct run_options *options = &run->options;
    const bool is_dry_run = session->scope.phase == PHASE_DRY_RUN;
    struct execution *execution = &run->execution;

    *execution = (struct execution){.device = device,
                                    .fallback = session->devices.cpu,
                                    .threads = options->threads,
                                    .memory = options->memory,
                                    .progress = reporter->progress ? report_progress : NULL,
                                    .user = session};
    if (is_dry_run || (session->settings->verbose && !options->is_quiet))
        plan_explain(
            plan, device, options->threads, options->memory,
            &(struct notifier){is_dry_run ? reporter->explain : reporter->notify, reporter->user});
    if (is_dry_run)
        return TNSR_OK;
    const tnsr_status status = execute_plan(plan, execution, session->error);
    if (status != TNSR_ERROR_CHECK || !execution->failure.site)
        return status;
    failure_find_first(session, &execution->failure);
    return failure_describe(&execution->failure, session->scope.destination, session->error);
}

/* Where the card has no room for the intermediates, the work is planned again without them. */
static tnsr_status run_on_vulkan(struct run *run, struct plan *plan)
{
    struct session *session = run->session;
    struct device *device = session->devices.vulkan;
    tnsr_status status = run_plan(run, plan, device);

    if (status == TNSR_ERROR_DEVICE && !run->execution.started &&
        vulkan_give_up_residence(device)) {
        notify_verbose(&session->notifier, "%s; keeping only tiles on the device",
                       session->error->message);
        session->error->status = TNSR_OK;
        TRY(cards_plan(session, device, &run->request, run->options.device.kind == DEVICE_AUTO,
                       &run->arena, &plan));
        status = run_plan(run, plan, device);
    }
    if (status == TNSR_OK && session->scope.phase != PHASE_DRY_RUN)
        vulkan_notify_times(device, &session->notifier);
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

/* A card that fails hands the work back to the CPU, unless a pipe has been read or written. */
static tnsr_status run_on_auto(struct run *run, struct plan *on_cpu)
{
    struct session *session = run->session;
    struct plan *on_vulkan;
    tnsr_status status =
        cards_plan_if_quicker(session, &run->request, on_cpu, &run->arena, &on_vulkan);

    if (status == TNSR_ERROR_USAGE)
        return status;
    if (status == TNSR_OK) {
        status = run_on_vulkan(run, on_vulkan);
        if (status != TNSR_ERROR_DEVICE ||
            (run->execution.started && !can_run_again(on_cpu, run->request.roots[0].sink)))
            return status;
        cards_give_up(session);
        notify(&session->notifier, "warning: %s; starting again on the CPU",
               session->error->message);
    } else {
        notify_verbose(&session->notifier, "auto: cpu, as %s", session->error->message);
    }
    session->error->status = TNSR_OK;
    return run_plan(run, on_cpu, session->devices.cpu);
}

static tnsr_status choose_and_run(struct run *run)
{
    struct session *session = run->session;
    const struct device_choice device = run->options.device;
    struct plan *plan;

    if (device.kind == DEVICE_VULKAN) {
        TRY(cards_open_named(session, device.index));
        TRY(cards_plan(session, session->devices.vulkan, &run->request, false, &run->arena, &plan));
        return run_on_vulkan(run, plan);
    }
    TRY(plan_create(&plan, &run->arena, &run->request, session->error));
    return device.kind == DEVICE_AUTO ? run_on_auto(run, plan)
                                      : run_plan(run, plan, session->devices.cpu);
}

tnsr_status engine_run_all(struct session *session, struct run_options options,
                           struct node *const *nodes, struct store *const *sinks, int count)
{
    struct plan_root *roots = ARENA_NEW(session->graph.arena, struct plan_root, count);
    TRY_ALLOC(roots, session->error);
    for (int i = 0; i < count; i++) {
        roots[i] = (struct plan_root){nodes[i], sinks[i]};
        if (shape_count(&sinks[i]->shape) != node_count(nodes[i]) ||
            sinks[i]->dtype != nodes[i]->stored_type)
            return fail_data(session->error, "a fault in tnsr: %s does not fit a result of %s %s",
                             sinks[i]->label, dtype_name(nodes[i]->stored_type),
                             SHAPE_TEXT(nodes[i]));
    }
    assert(session->scope.phase != PHASE_DESCRIBE);
    options.memory -= session->scope.reserved_bytes;
    struct run run = {session,
                      options,
                      {.roots = roots,
                       .root_count = count,
                       .device = session->devices.cpu,
                       .memory = options.memory,
                       .evaluator = &session->graph.evaluator}};
    const tnsr_status status = choose_and_run(&run);
    arena_free(&run.arena);
    return status;
}

tnsr_status engine_run(struct session *session, struct node *node, struct store *sink)
{
    return engine_run_all(session, session->scope.options, &node, &sink, 1);
}

tnsr_status engine_to_memory(struct session *session, struct node *node, void *data)
{
    struct store *sink;
    TRY_NODE(session, node);
    const struct shape shape = node_shape(node);
    TRY(memory_store_open(&sink, session->graph.arena, data, node->stored_type, &shape,
                          session->error));
    return engine_run(session, node, sink);
}

tnsr_status engine_reserve(struct session *session, int64_t size, int64_t memory_limit,
                           struct bytes **bytes)
{
    struct arena *arena = session->graph.arena;
    if (size > 0 && (size > memory_limit ||
                     session->scope.reserved_bytes + size > session_memory(session) - size)) {
        struct spool *spool;
        TRY(spool_create(&spool, arena, 0, session->error));
        *bytes = &spool->bytes;
        return spool_reserve(spool, size, session->error);
    }
    *bytes = ARENA_NEW(arena, struct bytes, 1);
    TRY_ALLOC(*bytes, session->error);
    **bytes = bytes_of_memory(bulk_alloc(max64(size, 1)));
    TRY_ALLOC((*bytes)->memory, session->error);
    session->scope.reserved_bytes += size;
    return arena_defer(arena, free, (*bytes)->memory, session->error);
}

tnsr_status engine_open_spool(struct session *session, const struct node *node,
                              int64_t memory_limit, struct store **store)
{
    struct bytes *bytes;
    TRY(engine_reserve(session, node_count(node) * dtype_size(node->stored_type), memory_limit,
                       &bytes));
    return flat_store_open(store, session->graph.arena, (struct flat_layout){bytes},
                           node->stored_type, SHAPE_OF(node), session->error);
}

struct node *engine_spool(struct session *session, struct node *node)
{
    struct store *store;
    if (!node || engine_open_spool(session, node, session_memory(session) / 8, &store) != TNSR_OK ||
        engine_run(session, node, store) != TNSR_OK)
        return NULL;
    return graph_retype(&session->graph,
                        graph_source(&session->graph, store, node->stored_type, &store->shape),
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
    TRY(memory_store_open(&root.sink, arena, data, node->stored_type, SHAPE_OF(node), error));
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
