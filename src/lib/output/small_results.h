/* A large result takes all the threads. Small ones are computed side by side instead, as the chunks
 * of a store: the tile loop hands them out, and each is computed as it is read, in a branch of the
 * session. So none waits in memory for long. */
#ifndef TNSR_OUTPUT_SMALL_RESULTS_H
#define TNSR_OUTPUT_SMALL_RESULTS_H

#include "session/session.h"

struct small_results {
    /* Computes one into memory. Any thread may call it. */
    tnsr_status (*compute)(struct session *branch, const void *context, int64_t index,
                           void *memory);
    const void *context;
    int64_t count;
    tnsr_dtype dtype;
    struct shape shape; /* of each, with a first axis of 1 */
    double nanoseconds; /* that each takes, roughly */
};

/* The most memory that computing one of them takes. */
enum { SMALL_RESULT_MEMORY = 16 << 20 };
/* What building and planning one takes, however small it is. */
enum { SMALL_PLAN_NANOSECONDS = 20000 };

/* False where a pipe is read, plans are to be explained, or a Vulkan device was asked for. */
bool small_results_are_possible(const struct session *session);
/* All of them, one after another along the first axis. */
struct node *small_results_node(struct session *session, const struct small_results *results);

#endif
