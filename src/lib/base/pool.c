/* Runs numbered tasks on threads, and lets them pass a gate in the order of their tickets. */
#include "base/pool.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/sizes.h"

/* Small stacks keep many threads possible under a limit on address space. */
enum { STACK_BYTES = 2 << 20 };

struct launch {
    struct pool pool;
    void (*work)(struct pool *, void *);
    void *context;
};

int pool_default_threads(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return CPU_COUNT(&allowed);
    return (int)max64(1, sysconf(_SC_NPROCESSORS_ONLN));
}

static void *thread_main(void *argument)
{
    struct launch *launch = argument;
    launch->work(&launch->pool, launch->context);
    return NULL;
}

tnsr_status pool_run(int threads, int64_t task_count, void (*work)(struct pool *, void *),
                     void *context, tnsr_error *error)
{
    struct launch launch = {{.lock = PTHREAD_MUTEX_INITIALIZER,
                             .moved = PTHREAD_COND_INITIALIZER,
                             .task_count = task_count,
                             .failed_task = task_count},
                            work,
                            context};
    const int64_t helpers = min64(threads, task_count) - 1;
    pthread_t *ids = helpers > 0 ? calloc((size_t)helpers, sizeof *ids) : NULL;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    /* Where the system grants fewer threads, fewer do the same work. */
    int started = 0;
    while (ids && started < helpers &&
           pthread_create(&ids[started], &attributes, thread_main, &launch) == 0)
        started++;
    thread_main(&launch);
    for (int i = 0; i < started; i++)
        pthread_join(ids[i], NULL);
    pthread_attr_destroy(&attributes);
    free(ids);
    if (launch.pool.error.status != TNSR_OK && error)
        *error = launch.pool.error;
    return launch.pool.error.status;
}

bool pool_next(struct pool *pool, int64_t *task)
{
    *task = atomic_fetch_add(&pool->next_task, 1);
    return *task < pool->failed_task;
}

void pool_fail(struct pool *pool, int64_t task, const tnsr_error *error)
{
    pthread_mutex_lock(&pool->lock);
    if (task < pool->failed_task) {
        pool->failed_task = task;
        pool->error = *error;
    }
    pthread_cond_broadcast(&pool->moved);
    pthread_mutex_unlock(&pool->lock);
}

tnsr_status ticket_wait(const struct ticket *ticket, tnsr_error *error)
{
    struct pool *pool = ticket->pool;
    pthread_mutex_lock(&pool->lock);
    while (*ticket->gate != ticket->number && pool->failed_task > ticket->task)
        pthread_cond_wait(&pool->moved, &pool->lock);
    const bool open = *ticket->gate == ticket->number;
    pthread_mutex_unlock(&pool->lock);
    return open ? TNSR_OK : fail_data(error, "an earlier tile failed");
}

void ticket_pass(const struct ticket *ticket)
{
    pthread_mutex_lock(&ticket->pool->lock);
    ++*ticket->gate;
    pthread_cond_broadcast(&ticket->pool->moved);
    pthread_mutex_unlock(&ticket->pool->lock);
}
