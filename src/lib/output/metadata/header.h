/* The header of a NIfTI, FITS, MRC or audio file follows the data, as far as it stays true. */
#ifndef TNSR_OUTPUT_METADATA_HEADER_H
#define TNSR_OUTPUT_METADATA_HEADER_H

#include "output/result.h"

/* Whether the output's format has the same kind of header as the tensor's. */
bool header_suits_output(const struct session *session, struct tensor_ref tensor);
/* For the description of a node that has the tensor's values. */
tnsr_status header_follow_copy(struct session *session, struct tensor_ref tensor,
                               const struct node *node, struct tensor_entry *description);
/* For any result. It may be done again. */
tnsr_status header_follow(struct session *session, struct result *result, const struct node *built);

#endif
