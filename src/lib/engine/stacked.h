/* Many small results as one tensor, each computed when it is read. Threads so work on different
 * ones side by side, and none waits in memory. */
#ifndef TNSR_ENGINE_STACKED_H
#define TNSR_ENGINE_STACKED_H

#include "engine/session.h"

/* Builds one of them, with or without a first axis of 1. Any thread may call it, with a session of
 * its own. */
typedef struct node *part_builder(struct session *, const void *context, int64_t index);

/* Whether results of that size, from inputs of that size, are small enough. */
bool stacked_suits(const struct session *session, int64_t input_bytes, int64_t result_bytes);
/* Each has the dtypes and the shape of `part`, whose first axis is the one that they are stacked
 * on. */
struct node *stacked_node(struct session *session, const struct node *part, int64_t count,
                          part_builder *build, const void *context);

#endif
