#include "engine/session.h"

#include "cpu/cpu.h"
#include "engine/selection.h"

static tnsr_status run_work(struct session *session, session_work *work, void *context)
{
    const struct settings *settings = &session->settings;
    TRY(cpu_open(&session->cpu, &session->arena, session->error));
    session->reading = (struct read_options){.notifier = &session->notifier,
                                             .follow_external = settings->follow_external,
                                             .spool_memory = settings->memory / 16};
    session->graph = (struct graph){.arena = &session->arena,
                                    .error = session->error,
                                    .overflow = (enum overflow)settings->overflow.value,
                                    .all_f64 = settings->dtype.is_given &&
                                               dtype_part(settings->dtype.value) == TNSR_F64,
                                    .evaluator = engine_evaluator(session->cpu)};
    TRY(work(session, context));
    return session_finish_inputs(session);
}

tnsr_status session_run(const struct settings *settings, const struct reporter *reporter,
                        session_work *work, void *context, tnsr_error *error)
{
    tnsr_error unseen;
    struct session session = {.settings = *settings,
                              .reporter = *reporter,
                              .notifier = {.print = reporter->notify, .verbose = settings->verbose},
                              .error = error ? error : &unseen,
                              .progress_share = 1};
    session.error->status = TNSR_OK;
    const tnsr_status status = run_work(&session, work, context);
    arena_free(&session.arena);
    return status;
}

tnsr_status session_scope(struct session *session, session_work *work, void *context)
{
    struct arena own = {0}, *outer = session->graph.arena;
    const int64_t kept_open_bytes = session->kept_open_bytes;
    session->graph.arena = &own;
    const tnsr_status status = work(session, context);
    arena_free(&own);
    session->graph.arena = outer;
    session->kept_open_bytes = kept_open_bytes;
    return status;
}
