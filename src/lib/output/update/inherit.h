/* What a result keeps of the variable that it is computed from, and stands for. */
#ifndef TNSR_OUTPUT_UPDATE_INHERIT_H
#define TNSR_OUTPUT_UPDATE_INHERIT_H

#include "output/result.h"

/* Gives a described result those of the variable's attributes that it lacks, and that are still
 * true of it. */
tnsr_status inherit_attributes(struct session *session, struct result *result,
                               struct tensor_ref variable);
/* The same for only those that name its companions. */
tnsr_status inherit_companions(struct session *session, struct result *result,
                               struct tensor_ref variable);
/* Its chunks and filters, unless options give others, and its axes' names if it has none. */
tnsr_status inherit_storage(struct session *session, struct result *result,
                            struct tensor_ref variable);

/* Their names alone, for a result of that shape which has none. */
tnsr_status inherit_axes(struct session *session, struct result *result,
                         const struct tensor_entry *old);

#endif
