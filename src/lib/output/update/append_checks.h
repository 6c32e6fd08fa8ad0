/* What an append must not break: the order of a coordinate, and the variables that share the axis.
 */
#ifndef TNSR_OUTPUT_UPDATE_APPEND_CHECKS_H
#define TNSR_OUTPUT_UPDATE_APPEND_CHECKS_H

#include "input/coordinates.h"

/* The added values go after the first `start` of the old ones. */
tnsr_status append_check_order(struct session *session, const char *label, const char *axis,
                               struct values_of old, int64_t start, struct node *added);
/* For `count` rows that go after the first `start` of a tensor of the container. With `has_bounds`,
 * those of its coordinate grow too. */
tnsr_status append_check_neighbours(struct session *session, const char *label,
                                    struct container *container, const struct tensor_entry *old,
                                    int64_t start, int64_t count, bool has_bounds);

#endif
