/* A job is a session with its inputs and its output: one command, or one call of the library. */
#ifndef TNSR_JOBS_JOB_H
#define TNSR_JOBS_JOB_H

#include "session/session.h"

/* `error` may be NULL. */
tnsr_status job_run(const struct settings *settings, const struct reporter *reporter,
                    session_work *work, void *context, tnsr_error *error);
/* A job whose inputs are closed when it ends, but which has the parent's settings, budget and name
 * filter. */
tnsr_status job_run_within(const struct session *parent, session_work *work, void *context);

/* job_run in steps, for a session that outlasts one piece of work. The caller frees its arena, even
 * after a failure. */
tnsr_status job_begin(struct session *session, const struct settings *settings,
                      const struct reporter *reporter, tnsr_error *error);
/* Takes the status of some work, and gives it back, or else the cause that lies behind it. */
tnsr_status job_conclude(struct session *session, tnsr_status status);

#endif
