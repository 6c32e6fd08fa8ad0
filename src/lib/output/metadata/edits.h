/* --attr, --meta and --unset. */
#ifndef TNSR_OUTPUT_METADATA_EDITS_H
#define TNSR_OUTPUT_METADATA_EDITS_H

#include "output/update/overwrite.h"

/* Changes the attributes of the results and of their file. */
tnsr_status edits_apply(struct write_job *job);
/* A patch changes no attribute, so each edit must be true of the old file already. */
tnsr_status edits_check_patch(struct write_job *job);

#endif
