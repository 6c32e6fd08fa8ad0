/* --coords: a table with a row for each element, which begins with the element's coordinates. */
#ifndef TNSR_OUTPUT_METADATA_LABELS_H
#define TNSR_OUTPUT_METADATA_LABELS_H

#include "output/result.h"

/* Of a whole file, only the data get columns of their own. */
void labels_leave_out_coordinates(struct results *results);
/* For results that are described. They must all lie on one grid. */
tnsr_status labels_request(struct session *session, struct results *results);

#endif
