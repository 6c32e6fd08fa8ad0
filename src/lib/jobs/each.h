/* One formula for every tensor of a container, with those of others that are paired with it. */
#ifndef TNSR_JOBS_EACH_H
#define TNSR_JOBS_EACH_H

#include "expr/parse.h"
#include "session/session.h"

struct formula {
    /* In the session's present scope. Any thread may call it. */
    tnsr_status (*apply)(struct session *, const struct formula *, struct node *const *operands,
                         struct bindings *outcome);
};

/* With `stacks`, the results become one tensor. */
tnsr_status each_save(struct session *session, struct words operands, const struct formula *formula,
                      bool stacks);

#endif
