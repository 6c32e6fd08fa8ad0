/* A value that failed a check: where it stands, and what to say of it. */
#ifndef TNSR_EXEC_FAILURE_H
#define TNSR_EXEC_FAILURE_H

#include "device/device.h"
#include "expr/views.h"

/* Of the tensor being written, for messages. Either may be NULL. */
struct destination_name {
    const char *path, *name;
};

struct check_failure {
    const struct check_site *site; /* NULL while there is none */
    int64_t index[TNSR_MAX_RANK];  /* in the site's dims */
    uint64_t bits;
    bool is_first;                            /* in C order */
    struct slice_item covered[TNSR_MAX_RANK]; /* the elements that the pass checks */
};

struct check_failure failure_locate(const struct worker *worker, const struct tile *tile,
                                    const struct device *device);
tnsr_status failure_describe(const struct check_failure *failure,
                             struct destination_name destination, tnsr_error *error);

#endif
