/* A library's handles on one file, for threads that may not share one. */
#ifndef TNSR_STORE_HANDLES_H
#define TNSR_STORE_HANDLES_H

#include "base/arena.h"

struct handles;

/* Each has `size` bytes. Those that are left are closed with the arena. */
tnsr_status handles_create(struct handles **handles, struct arena *arena, size_t size,
                           void (*close)(void *handle), tnsr_error *error);
/* An idle one; else zeros, for the caller to open. NULL when out of memory. */
void *handles_take(struct handles *handles);
/* Returns the status of its use. After a failure its state is unknown, so it is closed. */
tnsr_status handles_give_back(struct handles *handles, void *handle, tnsr_status status);

#endif
