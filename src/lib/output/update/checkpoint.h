/* -o DIR/:NAME, which adds tensors to a checkpoint or replaces some. */
#ifndef TNSR_OUTPUT_UPDATE_CHECKPOINT_H
#define TNSR_OUTPUT_UPDATE_CHECKPOINT_H

#include "output/save.h"

tnsr_status checkpoint_update(struct session *session, const struct target *target,
                              struct results *results);

#endif
