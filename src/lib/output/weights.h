/* What a model's tensors mean beyond their numbers: codes that need their scales, and integers that
 * are no weights. */
#ifndef TNSR_OUTPUT_WEIGHTS_H
#define TNSR_OUTPUT_WEIGHTS_H

#include "input/selection.h"

/* For a tensor of a whole container, whose values are to be cast or computed with. It fails for
 * the codes and the scales of a quantised weight. */
tnsr_status weights_refuse_quantised(struct session *session, struct tensor_ref tensor);

/* Whether the one's files and the output's are a model's. */
bool weights_go_to_model(const struct session *session, struct tensor_ref tensor);

#endif
