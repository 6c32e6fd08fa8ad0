/* Tensors in memory, as stores and nodes. */
#ifndef TNSR_INPUT_MEMORY_H
#define TNSR_INPUT_MEMORY_H

#include "session/session.h"

/* Its stored array, in the scope's arena. */
tnsr_status tensor_store(struct session *session, const tnsr_tensor *tensor, bool writes,
                         struct store **store);
tnsr_status source_of_tensor(struct session *session, const tnsr_tensor *tensor,
                             struct node **node);

#endif
