/* Between tensors in memory and the engine. */
#ifndef TNSR_OUTPUT_MEMORY_H
#define TNSR_OUTPUT_MEMORY_H

#include "output/result.h"
#include "tensor/handle.h"

/* The tensor's stored array, with its label and names. */
tnsr_status result_of_tensor(struct session *session, const tnsr_tensor *tensor,
                             struct result *result);
/* Computes finished results in one plan. The tensors start as NULL, and are that after a failure.
 */
tnsr_status results_to_tensors(struct session *session, const struct result *results, int count,
                               tnsr_tensor **tensors);

#endif
