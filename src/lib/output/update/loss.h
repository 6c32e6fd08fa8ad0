/* The one account of what an output would lose of the file that it replaces. Each such thing is
 * kept, or else the command is refused unless --force is given. */
#ifndef TNSR_OUTPUT_UPDATE_LOSS_H
#define TNSR_OUTPUT_UPDATE_LOSS_H

#include "output/update/overwrite.h"

/* Once the results have their names: gives them what they can keep of the inputs that they copy
 * or replace. */
tnsr_status loss_prevent(struct write_job *job);
/* Once the writer has its entries: refuses what is still lost. `old` are the entries of a container
 * that is replaced whole. */
tnsr_status loss_refuse(struct write_job *job, struct tensor_entry *const *old, int count);

#endif
