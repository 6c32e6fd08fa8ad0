/* What a result keeps of the variable that it is computed from, and stands for. */
#ifndef TNSR_OUTPUT_UPDATE_INHERIT_H
#define TNSR_OUTPUT_UPDATE_INHERIT_H

#include "output/result.h"

/* Gives a described result those of the variable's attributes that it lacks, and that are still
 * true of it. */
tnsr_status successor_take_attributes(struct session *session, struct result *result,
                                      struct pick variable);
/* The same for only those that name its companions. */
tnsr_status successor_take_companions(struct session *session, struct result *result,
                                      struct pick variable);
/* Its chunks and filters, unless options give others, and its axes' names if it has none. */
tnsr_status successor_take_storage(struct session *session, struct result *result,
                                   struct pick variable);

/* Their names alone, for a result of that shape which has none. */
tnsr_status successor_take_axes(struct session *session, struct result *result,
                                const struct tensor_entry *old);

#endif
