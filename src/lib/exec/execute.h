/* The tile loop: threads take tasks, read boxes, have the device compute, and write the results. */
#ifndef TNSR_EXEC_EXECUTE_H
#define TNSR_EXEC_EXECUTE_H

#include "exec/failure.h"
#include "plan/plan.h"

struct execution {
    struct device *device, *fallback; /* as in the plan's request */
    int threads;
    int64_t memory;
    /* Optional. `fraction` is of the whole plan, and `bytes` were moved since the last call. */
    tnsr_status (*progress)(void *user, double fraction, int64_t bytes, tnsr_error *);
    void *user;
    bool started; /* set once a store may have been read or written */
    struct check_failure failure;
};

/* Where a check fails, this returns TNSR_ERROR_CHECK and leaves the wording to the caller. */
tnsr_status execute_plan(struct plan *plan, struct execution *execution, tnsr_error *error);

#endif
