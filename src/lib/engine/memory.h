/* Between tensors in memory and the engine. */
#ifndef TNSR_ENGINE_MEMORY_H
#define TNSR_ENGINE_MEMORY_H

#include "engine/save.h"
#include "tensor/handle.h"

/* The tensor's stored array, with its label and names. */
tnsr_status result_of_tensor(struct session *session, const tnsr_tensor *tensor,
                             struct result *result);
/* The result must be finished. */
tnsr_status result_to_tensor(struct session *session, const struct result *result,
                             tnsr_tensor **out);

#endif
