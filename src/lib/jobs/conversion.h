/* Tensors of files and of memory, written as they are into one output. */
#ifndef TNSR_JOBS_CONVERSION_H
#define TNSR_JOBS_CONVERSION_H

#include "session/session.h"

/* An input's name may be NULL. That of a container of several tensors is put before theirs. */
tnsr_status conversion_save(struct session *session, const tnsr_operand *inputs, int count);

#endif
