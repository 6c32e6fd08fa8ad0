/* The files of two folders that are no tensors, compared by their bytes. */
#ifndef TNSR_ENGINE_FOLDER_COMPARE_H
#define TNSR_ENGINE_FOLDER_COMPARE_H

#include "engine/judge.h"
#include "engine/selection.h"

/* Records a finding for each, and adds them to the count. */
tnsr_status folder_compare_others(struct session *session, struct selection *const sides[2],
                                  const struct judge *judge, int *count);

#endif
