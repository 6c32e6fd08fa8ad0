/* --append and --region: changing a part of a tensor that the output already has. */
#ifndef TNSR_OUTPUT_UPDATE_PATCH_H
#define TNSR_OUTPUT_UPDATE_PATCH_H

#include "output/save.h"

/* Checks the one result, and readies it for the case that it is the first to be appended. */
tnsr_status patch_check_result(struct session *session, const struct target *target,
                               struct results *results);
/* Makes the result a patch of the tensor that `old` has under its name, and adds one for the first
 * axis's coordinate. `old` may be NULL; without such a tensor, the result gets no `basis`. */
tnsr_status patch_prepare(struct session *session, const struct target *target,
                          struct results *results, struct container *old, bool *in_place);

#endif
