/* Records that are copied from one format to another. */
#ifndef TNSR_OUTPUT_RECORDS_H
#define TNSR_OUTPUT_RECORDS_H

#include "output/result.h"

/* Reads them into the session's spool. `*records` is NULL where the output has no place for a
 * field. */
tnsr_status records_read(struct session *session, struct tensor_ref tensor,
                         const struct records **records);

#endif
