/* Begins and ends a job. */
#include "jobs/job.h"

#include "input/inputs.h"
#include "io/remote/remote.h"
#include "output/target.h"

tnsr_status job_begin(struct session *session, const struct settings *settings,
                      const struct reporter *reporter, tnsr_error *error)
{
    TRY(session_begin(session, settings, reporter, error));
    if (settings->shard.misses_array || settings->joint.misses_array)
        notify(&session->notifier,
               "warning: --shard auto: every task of this job array does the same work; to share "
               "it among N, give --shard $SLURM_ARRAY_TASK_ID/N");
    TRY(inputs_begin(session));
    return target_resolve(session);
}

tnsr_status job_conclude(struct session *session, tnsr_status status)
{
    if (status == TNSR_OK || status == TNSR_CANCELLED)
        return status;
    if (session->inputs->remote)
        TRY(remote_check(session->inputs->remote, session->error));
    /* A dry run has then explained all that it can. */
    if (status == STATUS_NEEDS_DATA && session->settings->explain) {
        session->reporter.explain(session->reporter.user, session->error->message);
        return session->error->status = TNSR_OK;
    }
    if (status == STATUS_NEEDS_DATA)
        return session->error->status = TNSR_ERROR_USAGE;
    /* What looks like damage may be another program's writing. */
    return status == TNSR_ERROR_USAGE || inputs_check(session) == TNSR_OK ? status
                                                                          : TNSR_ERROR_DATA;
}

/* `status` is job_begin's. */
static tnsr_status work_and_end(struct session *session, tnsr_status status, session_work *work,
                                void *context)
{
    if (status == TNSR_OK) {
        status = work(session, context);
        status = status == TNSR_OK ? inputs_finish(session) : job_conclude(session, status);
    }
    arena_free(&session->arena);
    return status;
}

tnsr_status job_run(const struct settings *settings, const struct reporter *reporter,
                    session_work *work, void *context, tnsr_error *error)
{
    tnsr_error unseen;
    struct session session;
    const tnsr_status status = job_begin(&session, settings, reporter, error ? error : &unseen);
    return work_and_end(&session, status, work, context);
}

tnsr_status job_run_within(const struct session *parent, session_work *work, void *context)
{
    struct session session;
    const tnsr_status status =
        job_begin(&session, parent->settings, &parent->reporter, parent->error);
    session.scope.options = parent->scope.options;
    session.name_filter = parent->name_filter;
    return work_and_end(&session, status, work, context);
}
