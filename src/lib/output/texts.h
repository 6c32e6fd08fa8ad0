/* Carrying an array of strings from one format to another. */
#ifndef TNSR_OUTPUT_TEXTS_H
#define TNSR_OUTPUT_TEXTS_H

#include "output/result.h"

/* Makes the result the entry's strings at those flat positions, and reads them into memory. */
tnsr_status texts_describe(struct session *session, struct tensor_ref tensor,
                           struct node *positions, struct result *result);

#endif
