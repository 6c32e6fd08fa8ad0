/* Picks the device for a graph, plans it and runs it. */
#include "base/sizes.h"
#include "base/spool.h"
#include "engine/execute.h"
#include "engine/session.h"
#include "vulkan/vulkan.h"
#include <stdlib.h>

/* For a driver to start, and to compile a kernel. */
static const double DRIVER_SECONDS = 0.5, KERNEL_SECONDS = 0.03;
/* The estimates are rough, so a card must promise to need at most this share of the CPU's time. */
static const double WORTHY_SHARE = 0.8;

struct roots {
    const struct plan_root *items;
    int count;
};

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

static tnsr_status plan_for(struct session *session, struct device *device, struct roots roots,
                            struct arena *arena, struct plan **plan)
{
    const struct plan_request request = {
        .roots = roots.items,
        .root_count = roots.count,
        .device = device,
        .memory = session->settings.memory,
        .evaluator = device == session->cpu ? &session->graph.evaluator : NULL};
    return plan_create(plan, arena, &request, session->error);
}

static int usable_threads(const struct session *session)
{
    return (int)min64(session->settings.threads.value, pool_default_threads());
}

static tnsr_status plan_for_vulkan(struct session *session, struct device *device,
                                   struct roots roots, struct arena *arena, struct plan **plan)
{
    TRY(plan_for(session, device, roots, arena, plan));
    for (int i = 0; i < (*plan)->pass_count; i++)
        TRY(vulkan_check(device, (*plan)->passes[i], session->error));
    return TNSR_OK;
}

static tnsr_status open_vulkan(struct session *session)
{
    const struct device_choice *choice = &session->settings.device;
    if (session->vulkan)
        return TNSR_OK;
    struct arena *own;
    TRY(arena_child(&own, &session->arena, session->error));
    const tnsr_status status =
        vulkan_open(&session->vulkan, own,
                    choice->kind == DEVICE_AUTO ? VULKAN_UNASKED : choice->index, session->error);
    if (status != TNSR_OK)
        arena_free(own); /* and the drivers with it, before the CPU begins */
    TRY(status);
    if (choice->index == VULKAN_BEST)
        vulkan_note_software(session->vulkan,
                             &(struct notifier){session->reporter.advise, session->reporter.user});
    return TNSR_OK;
}

static tnsr_status run_on_vulkan(struct session *session, struct roots roots, struct arena *arena,
                                 struct plan *plan, struct execution *execution)
{
    execution->device = session->vulkan;
    tnsr_status status = run_plan(session, plan, execution);
    if (status == TNSR_ERROR_DEVICE && !execution->started &&
        vulkan_give_up_residence(session->vulkan)) {
        notify_verbose(&session->notifier, "%s; keeping only tiles on the device",
                       session->error->message);
        session->error->status = TNSR_OK;
        TRY(plan_for_vulkan(session, session->vulkan, roots, arena, &plan));
        status = run_plan(session, plan, execution);
    }
    if (status == TNSR_OK)
        vulkan_notify_times(session->vulkan, &session->notifier);
    return status;
}

/* Fails with TNSR_ERROR_DEVICE unless the plan there, with its transfers, is the quicker. */
static tnsr_status plan_if_quicker(struct session *session, struct device *device,
                                   struct roots roots, double cpu_seconds, double start_seconds,
                                   struct arena *arena, struct plan **plan)
{
    TRY(plan_for_vulkan(session, device, roots, arena, plan));
    double seconds = start_seconds + plan_seconds(*plan, usable_threads(session));
    for (int i = 0; i < (*plan)->pass_count; i++)
        for (int s = 0; s < (*plan)->passes[i]->step_count; s++)
            seconds += (*plan)->passes[i]->steps[s]->kind == STEP_LOAD ? 0 : KERNEL_SECONDS;
    if (seconds > WORTHY_SHARE * cpu_seconds)
        return fail_device(session->error, "it needs about %.2g s, and %s %.2g s", cpu_seconds,
                           device->name, seconds);
    notify_verbose(&session->notifier, "auto: the CPU needs about %.2g s, and %s %.2g s",
                   cpu_seconds, device->name, seconds);
    return TNSR_OK;
}

/* No driver is started unless a typical card would be worth it. */
static tnsr_status plan_for_card(struct session *session, struct roots roots,
                                 const struct plan *on_cpu, struct arena *arena, struct plan **plan)
{
    const double cpu_seconds = plan_seconds(on_cpu, usable_threads(session)),
                 start_seconds = session->vulkan ? 0 : DRIVER_SECONDS;
    struct device *typical;
    if (cpu_seconds <= start_seconds + KERNEL_SECONDS)
        return fail_device(session->error,
                           "it needs about %.2g s, which is less than a GPU takes to start",
                           cpu_seconds);
    if (!session->vulkan) {
        TRY(vulkan_imagine_card(&typical, arena, session->error));
        TRY(plan_if_quicker(session, typical, roots, cpu_seconds, start_seconds, arena, plan));
        TRY(open_vulkan(session));
    }
    return plan_if_quicker(session, session->vulkan, roots, cpu_seconds, start_seconds, arena,
                           plan);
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

static tnsr_status choose_and_run(struct session *session, struct roots roots, struct arena *arena)
{
    struct execution execution = {0};
    struct plan *on_cpu, *on_vulkan;
    if (session->settings.device.kind == DEVICE_VULKAN) {
        TRY(open_vulkan(session));
        TRY(plan_for_vulkan(session, session->vulkan, roots, arena, &on_vulkan));
        return run_on_vulkan(session, roots, arena, on_vulkan, &execution);
    }
    TRY(plan_for(session, session->cpu, roots, arena, &on_cpu));
    if (session->settings.device.kind == DEVICE_AUTO) {
        if (plan_for_card(session, roots, on_cpu, arena, &on_vulkan) == TNSR_OK) {
            const tnsr_status status = run_on_vulkan(session, roots, arena, on_vulkan, &execution);
            if (status != TNSR_ERROR_DEVICE ||
                (execution.started && !can_run_again(on_cpu, roots.items[0].sink)))
                return status;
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
    const tnsr_status status = choose_and_run(session, (struct roots){roots, count}, &arena);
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
