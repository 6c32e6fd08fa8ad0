/* `FILE:a,b`, for a format whose columns are entries of their own: they make one matrix. */
#ifndef TNSR_CONTAINER_COLUMNS_H
#define TNSR_CONTAINER_COLUMNS_H

#include "container/format.h"

/* A `find_field`. In `group/a,b` all are of that group. */
tnsr_status columns_find(struct container *container, const char *name, struct tensor_entry **entry,
                         tnsr_error *error);
/* For an entry that it made, which is one that has fields. */
tnsr_status columns_open_store(struct container *container, const struct tensor_entry *entry,
                               struct arena *arena, struct store **store, tnsr_error *error);

#endif
