/* A list of idle handles, under a lock. */
#include "store/handles.h"

#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>

#include "base/sizes.h"

struct link {
    struct link *next;
    max_align_t handle[];
};

struct handles {
    size_t size;
    void (*close)(void *handle);
    pthread_mutex_t lock;
    struct link *idle;
};

static void close_idle(void *object)
{
    const struct handles *handles = object;
    for (struct link *link = handles->idle, *next; link; link = next) {
        next = link->next;
        handles->close(link->handle);
        free(link);
    }
}

tnsr_status handles_create(struct handles **handles, struct arena *arena, size_t size,
                           void (*close)(void *handle), tnsr_error *error)
{
    *handles = ARENA_NEW(arena, struct handles, 1);
    TRY_ALLOC(*handles, error);
    **handles = (struct handles){size, close, PTHREAD_MUTEX_INITIALIZER};
    return arena_defer(arena, close_idle, *handles, error);
}

void *handles_take(struct handles *handles)
{
    pthread_mutex_lock(&handles->lock);
    struct link *link = handles->idle;
    handles->idle = link ? link->next : NULL;
    pthread_mutex_unlock(&handles->lock);
    link = link ? link : calloc(1, sizeof *link + handles->size);
    return link ? link->handle : NULL;
}

tnsr_status handles_give_back(struct handles *handles, void *handle, tnsr_status status)
{
    struct link *link = CONTAINER_OF(handle, struct link, handle);
    if (status != TNSR_OK) {
        handles->close(handle);
        free(link);
        return status;
    }
    pthread_mutex_lock(&handles->lock);
    link->next = handles->idle;
    handles->idle = link;
    pthread_mutex_unlock(&handles->lock);
    return TNSR_OK;
}
