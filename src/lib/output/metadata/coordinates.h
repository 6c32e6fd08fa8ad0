/* The coordinates of a result's axes. */
#ifndef TNSR_OUTPUT_METADATA_COORDINATES_H
#define TNSR_OUTPUT_METADATA_COORDINATES_H

#include "input/coordinates.h"

/* Gives an entry the names of a node's axes. With `keeps`, it gets their coordinates too, which
 * are computed now and last as long as the session. */
tnsr_status coordinates_describe(struct session *session, const struct node *node, bool keeps,
                                 struct tensor_entry *entry);

/* What is kept with the coordinate of a result's axis, where no slice of a stored one gives it. */
struct coordinate_extras {
    const struct tensor_entry *bounds; /* kept as a coordinate is; NULL for none */
    const char *bounds_axis;
    struct store *positions;  /* of its values in the stored coordinate; NULL where it has none */
    const char *const *texts; /* of a coordinate of strings, under --coords */
    uint64_t origin;          /* the source_digest of that */
};

const struct coordinate_extras *coordinates_extras(const struct tensor_entry *kept);
/* Of the coordinate of a result's axis. */
struct values_of coordinates_of_result(struct session *session, const struct tensor_entry *kept);

#endif
