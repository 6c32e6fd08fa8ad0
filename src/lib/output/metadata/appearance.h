/* From a picture to a picture, it looks the same. */
#ifndef TNSR_OUTPUT_METADATA_APPEARANCE_H
#define TNSR_OUTPUT_METADATA_APPEARANCE_H

#include "output/result.h"
#include "output/target.h"

/* Whether the output gets that picture's tags, which stay true only while its pixels are in place.
 */
bool appearance_keeps_tags(const struct target *target, const struct result *result,
                           struct tensor_ref picture);
/* For a result that has a node, and goes to a picture: where it is made from one whose tags it does
 * not get, does to it what a viewer would. */
tnsr_status appearance_apply(struct session *session, const struct target *target,
                             struct result *result);

#endif
