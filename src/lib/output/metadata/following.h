/* The attributes that follow the data from an input to a result, as far as they stay true. */
#ifndef TNSR_OUTPUT_METADATA_FOLLOWING_H
#define TNSR_OUTPUT_METADATA_FOLLOWING_H

#include "output/result.h"

/* Gives a computed result the units and names of the variable that it still measures, and the
 * companions of the one whose grid it lies on. */
tnsr_status follow_data(struct session *session, struct result *result, const struct node *built);
/* Gives a new file the global attributes of the first input, if it has no groups yet. */
tnsr_status follow_globals(struct session *session, struct results *results);

#endif
