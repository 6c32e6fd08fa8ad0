/* The files of two folders that are no tensors, compared by their bytes. */
#ifndef TNSR_ANALYSIS_DIFF_FOLDERS_H
#define TNSR_ANALYSIS_DIFF_FOLDERS_H

#include "analysis/diff.h"
#include "input/selection.h"

/* Records a result for each, and adds them to the count. */
tnsr_status diff_other_files(struct session *session, struct selection *const sides[2],
                             const struct diff_listener *listener, int *count);

#endif
