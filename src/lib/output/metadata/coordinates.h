/* The coordinates of a result's axes. */
#ifndef TNSR_OUTPUT_METADATA_COORDINATES_H
#define TNSR_OUTPUT_METADATA_COORDINATES_H

#include "input/coordinates.h"

/* Gives an entry the names of a node's axes. With `keeps`, it gets their coordinates too, which
 * are computed now and last as long as the session. */
tnsr_status coordinates_describe(struct session *session, const struct node *node, bool keeps,
                                 struct tensor_entry *entry);
/* Of the coordinate of a result's axis. */
struct values_of coordinates_of_result(struct session *session, const struct tensor_entry *kept);

#endif
