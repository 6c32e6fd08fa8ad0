#include "engine/session.h"

#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "cpu/cpu.h"
#include "engine/choice.h"
#include "engine/input_file.h"
#include "engine/target.h"
#include "store/remote/remote.h"

static double lock_seconds(const struct settings *settings)
{
    const char *text = getenv("TNSR_LOCK_TIMEOUT");
    return settings->lock_timeout.is_given ? settings->lock_timeout.value
           : text && *text                 ? text_to_double(text, NULL)
                                           : -1;
}

tnsr_status session_begin(struct session *session, const struct settings *settings,
                          const struct reporter *reporter, tnsr_error *error)
{
    *session = (struct session){.settings = *settings,
                                .reporter = *reporter,
                                .notifier = {reporter->notify, reporter->user, settings->verbose},
                                .error = error,
                                .progress_share = 1};
    settings = &session->settings;
    error->status = TNSR_OK;
    TRY_ALLOC(session->recent = ARENA_NEW(&session->arena, struct recent_files, 1), error);
    *session->recent = (struct recent_files){.lock = PTHREAD_MUTEX_INITIALIZER};
    TRY(cpu_open(&session->cpu, &session->arena, session->error));
    session->reading =
        (struct read_options){.notifier = &session->notifier,
                              .patience = {&session->notifier, lock_seconds(settings)},
                              .follow_external = settings->follow_external,
                              .compares_attributes = settings->compares_attributes,
                              .zero_fill_is_missing = settings_decode_cf(settings),
                              .spool_memory = settings->memory / 16,
                              .threads = (int)settings->threads.value};
    session->graph = (struct graph){.arena = &session->arena,
                                    .error = session->error,
                                    .notifier = &session->notifier,
                                    .overflow = (enum overflow)settings->overflow.value,
                                    .all_f64 = settings->dtype.is_given &&
                                               dtype_part(settings->dtype.value) == TNSR_F64,
                                    .evaluator = engine_evaluator(session->cpu),
                                    .stager = &engine_stager};
    TRY(chooser_open(&session->chooser, &session->arena, settings, session->error));
    if (settings->shard.misses_array)
        notify(&session->notifier,
               "warning: --shard auto: every task of this job array does the same work; to share "
               "it among N, give --shard $SLURM_ARRAY_TASK_ID/N");
    target_settle_shard(&session->settings);
    return TNSR_OK;
}

tnsr_status session_conclude(struct session *session, tnsr_status status)
{
    if (status == TNSR_OK || status == TNSR_CANCELLED)
        return status;
    if (session->remote)
        TRY(remote_check(session->remote, session->error));
    if (session->lacks_values) {
        session->reporter.explain(session->reporter.user, session->error->message);
        return session->error->status = TNSR_OK;
    }
    /* What looks like damage may be another program's writing. */
    return status == TNSR_ERROR_USAGE || session_check_inputs(session) == TNSR_OK ? status
                                                                                  : TNSR_ERROR_DATA;
}

tnsr_status session_run(const struct settings *settings, const struct reporter *reporter,
                        session_work *work, void *context, tnsr_error *error)
{
    tnsr_error unseen;
    struct session session;
    tnsr_status status = session_begin(&session, settings, reporter, error ? error : &unseen);
    if (status == TNSR_OK) {
        status = work(&session, context);
        status = status == TNSR_OK ? session_finish_inputs(&session)
                                   : session_conclude(&session, status);
    }
    arena_free(&session.arena);
    return status;
}

tnsr_status session_report_progress(struct session *session, double fraction, int64_t bytes,
                                    tnsr_error *error)
{
    const struct reporter *reporter = &session->reporter;
    return !reporter->progress ||
                   reporter->progress(reporter->user, fraction, session->bytes_moved += bytes)
               ? TNSR_OK
               : fail(error, TNSR_CANCELLED, "cancelled");
}

tnsr_status session_admit(struct session *session, const char **text)
{
    struct settings *settings = &session->settings;
    const char *equals = strchr(*text, '='),
               *ref = url_scheme_length(*text) || !equals ? *text : equals + 1;
    const int before = (int)(ref - *text);
    if (!ref_is_url(ref) || (before && ref_file_length(*text) > (size_t)before))
        return TNSR_OK;
    if (!session->remote) {
        const int64_t cache = min64(settings->memory / 4, 512 * MIB);
        TRY(remote_open(&session->remote, &session->arena,
                        (struct names){settings->headers.items, settings->headers.count}, cache,
                        &session->notifier, session->error));
        settings->memory -= cache;
    }
    TRY(remote_admit(session->remote, &ref, session->error));
    TRY_ALLOC(*text = arena_printf(&session->arena, "%.*s%s", before, *text, ref), session->error);
    return TNSR_OK;
}

void session_foresee(struct session *session)
{
    if (session->remote)
        remote_foresee(session->remote);
}

void session_branch(struct session *branch, const struct session *parent, int64_t memory,
                    tnsr_error *error)
{
    *branch = *parent;
    branch->arena = (struct arena){0};
    branch->decoding_warnings = branch->coordinate_matches = (struct table){0};
    branch->error = branch->graph.error = error;
    branch->graph.arena = &branch->arena;
    branch->graph.notifier = &branch->notifier;
    branch->reporter.progress = NULL;
    branch->settings.threads.value = 1;
    branch->settings.memory = memory;
    branch->reserved_bytes = 0;
    branch->settings.device.kind = DEVICE_CPU;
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

tnsr_status session_consult(struct session *session, session_work *work, void *context)
{
    struct settings *settings = &session->settings;
    const struct settings given = *settings;
    const struct reporter reporter = session->reporter;
    const bool only_describes = session->only_describes;
    session->only_describes = settings->explain = settings->verbose = false;
    session->reporter.progress = NULL;
    settings->device.kind = DEVICE_CPU;
    const tnsr_status status = session_scope(session, work, context);
    *settings = given;
    session->reporter = reporter;
    session->only_describes = only_describes;
    return status;
}
