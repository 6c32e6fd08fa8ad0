/* Threads that share numbered tasks, and gates that let them through in order. */
#ifndef TNSR_BASE_POOL_H
#define TNSR_BASE_POOL_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"

struct pool {
    pthread_mutex_t lock;
    pthread_cond_t moved;
    atomic_int_fast64_t next_task;
    int64_t task_count;
    atomic_int_fast64_t failed_task; /* task_count while none has failed */
    tnsr_error error;
};

/* The CPUs that this process may run on. */
int pool_default_threads(void);

/* Runs `work` on up to `threads` threads, the caller's among them. The failure reported is that
 * of the lowest task, so it does not depend on the thread count. */
tnsr_status pool_run(int threads, int64_t task_count, void (*work)(struct pool *, void *),
                     void *context, tnsr_error *error);
/* Tasks are handed out in order. False when none is left or one has failed. */
bool pool_next(struct pool *pool, int64_t *task);
void pool_fail(struct pool *pool, int64_t task, const tnsr_error *error);

/* A place in the queue for a gate, which is a counter that starts at 0. */
struct ticket {
    struct pool *pool;
    int64_t *gate;
    int64_t number;
    int64_t task;
};

/* Waits until every lower number has passed. Fails if an earlier task did. */
tnsr_status ticket_wait(const struct ticket *ticket, tnsr_error *error);
void ticket_pass(const struct ticket *ticket);

#endif
