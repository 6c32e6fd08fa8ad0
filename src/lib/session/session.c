/* Begins a session, and nests its scopes. */
#include "session/session.h"

#include "cpu/cpu.h"
#include "session/name_filter.h"
#include "session/run.h"

tnsr_status session_begin(struct session *session, const struct settings *settings,
                          const struct reporter *reporter, tnsr_error *error)
{
    *session = (struct session){
        .settings = settings,
        .reporter = *reporter,
        .notifier = {reporter->notify, reporter->user, settings->verbose},
        .error = error,
        .scope = {settings->explain ? PHASE_DRY_RUN : PHASE_RUN,
                  {settings->device, (int)settings->threads.value, settings->memory}},
        .progress.share = 1};
    error->status = TNSR_OK;
    TRY(cpu_open(&session->devices.cpu, &session->arena, error));
    session->graph = (struct graph){.arena = &session->arena,
                                    .error = error,
                                    .notifier = &session->notifier,
                                    .overflow = (enum overflow)settings->overflow.value,
                                    .all_f64 = settings->dtype.is_given &&
                                               dtype_part(settings->dtype.value) == TNSR_F64,
                                    .is_for_vulkan = settings->device.kind == DEVICE_VULKAN,
                                    .evaluator = engine_evaluator(session->devices.cpu),
                                    .stager = &engine_stager,
                                    .random.seed = settings->seed};
    return name_filter_open(&session->name_filter, &session->arena, settings, error);
}

void session_branch(struct session *branch, const struct session *parent, int64_t memory,
                    tnsr_error *error)
{
    *branch = (struct session){.settings = parent->settings,
                               .reporter = parent->reporter,
                               .notifier = parent->notifier,
                               .error = error,
                               .graph = parent->graph,
                               .scope.options = {.device.kind = DEVICE_CPU,
                                                 .threads = 1,
                                                 .memory = memory,
                                                 .is_quiet = true},
                               .devices.cpu = parent->devices.cpu,
                               .name_filter = parent->name_filter,
                               .output = parent->output};
    branch->reporter.progress = NULL;
    branch->graph.error = error;
    branch->graph.arena = &branch->arena;
    branch->graph.notifier = &branch->notifier;
}

static tnsr_status run_scope(struct session *session, enum phase phase, struct run_options options,
                             session_work *work, void *context)
{
    const struct scope outer = session->scope;
    struct arena own = {0}, *outer_arena = session->graph.arena;

    session->scope.phase = phase;
    session->scope.options = options;
    session->graph.arena = &own;
    const tnsr_status status = work(session, context);
    arena_free(&own);
    session->graph.arena = outer_arena;
    session->scope = outer;
    return status;
}

tnsr_status session_scope(struct session *session, session_work *work, void *context)
{
    return run_scope(session, session->scope.phase, session->scope.options, work, context);
}

tnsr_status session_scope_with(struct session *session, struct run_options options,
                               session_work *work, void *context)
{
    return run_scope(session, session->scope.phase, options, work, context);
}

tnsr_status session_describe(struct session *session, session_work *work, void *context)
{
    return run_scope(session, PHASE_DESCRIBE, session->scope.options, work, context);
}

tnsr_status session_evaluate_now(struct session *session, session_work *work, void *context)
{
    struct run_options options = session_on_cpu(session);
    options.is_quiet = true;
    return run_scope(session, PHASE_EVALUATE, options, work, context);
}

struct run_options session_on_cpu(const struct session *session)
{
    struct run_options options = session->scope.options;
    options.device.kind = DEVICE_CPU;
    return options;
}

tnsr_status session_report_progress(struct session *session, double fraction, int64_t bytes,
                                    tnsr_error *error)
{
    const struct reporter *reporter = &session->reporter;
    if (!reporter->progress || session->scope.phase == PHASE_EVALUATE)
        return TNSR_OK;
    session->progress.bytes_moved += bytes;
    if (reporter->progress(reporter->user, fraction, session->progress.bytes_moved))
        return TNSR_OK;
    return fail(error, TNSR_CANCELLED, "cancelled");
}
