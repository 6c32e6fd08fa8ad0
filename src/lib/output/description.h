/* How an input's entry is described where its values go: in an output, a tensor or a listing. */
#ifndef TNSR_OUTPUT_DESCRIPTION_H
#define TNSR_OUTPUT_DESCRIPTION_H

#include "input/selection.h"

/* Whether the output can hold the entry's stored values with what they mean. */
bool source_fits_output(const struct session *session, struct tensor_ref tensor);
/* Whether it can, and --dtype leaves them as they are. */
bool source_can_be_copied(const struct session *session, struct tensor_ref tensor);
/* The name, label, chunks and attributes of an entry, as far as they hold for a node made from it.
 * They last as long as the session. */
tnsr_status source_describe(struct session *session, struct tensor_ref tensor,
                            const struct node *node, struct tensor_entry *description);
/* The entry with the REF's slice and --cf applied, unless it is no tensor. Where `node` is not
 * NULL, a tensor's node is built in any case, and put there. */
tnsr_status source_outline(struct session *session, struct tensor_ref tensor,
                           struct tensor_entry *seen, struct node **node);

#endif
