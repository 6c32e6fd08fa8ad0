/* A value that failed a check: where it stands, and what to say of it. */
#ifndef TNSR_ENGINE_FAILURE_H
#define TNSR_ENGINE_FAILURE_H

#include "device/device.h"
#include "engine/session.h"
#include "expr/views.h"

struct check_failure {
    const struct check_site *site; /* NULL while there is none */
    int64_t index[TNSR_MAX_RANK];  /* in the site's dims */
    uint64_t bits;
    bool is_first;                            /* in C order */
    struct slice_item covered[TNSR_MAX_RANK]; /* the elements that the pass checks */
};

struct check_failure failure_locate(const struct worker *worker, const struct tile *tile,
                                    const struct device *device);
/* Looks for an earlier one, if there may be one and the inputs can be read again. */
void failure_find_first(struct session *session, struct check_failure *failure);
tnsr_status failure_describe(const struct check_failure *failure,
                             struct destination_name destination, tnsr_error *error);

#endif
