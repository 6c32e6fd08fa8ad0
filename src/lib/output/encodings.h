/* Which results go into GGUF as quantised blocks: those of --quantize, and those that have come so.
 * To the writer, such a tensor is the bytes of its rows. */
#ifndef TNSR_OUTPUT_ENCODINGS_H
#define TNSR_OUTPUT_ENCODINGS_H

#include "output/result.h"

/* Fails for a --quantize that names no type that tnsr writes. */
tnsr_status encodings_check(const struct settings *settings, tnsr_error *error);
/* Once the results are described and named. */
tnsr_status encodings_choose(struct session *session, struct results *results);
/* The blocks of a node, for a result whose `quantises_to` is set. */
struct node *encodings_apply(struct session *session, const struct result *result,
                             struct node *node);
/* Whether its blocks can go to the output as they are, even if tnsr cannot decode them. */
bool encodings_can_copy(const struct session *session, struct tensor_ref tensor);
/* Makes it stand for the bytes of its blocks. */
tnsr_status encodings_as_blocks(struct session *session, struct tensor_ref *tensor);

#endif
