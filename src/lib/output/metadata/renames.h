/* --rename of a coordinate renames its axis. */
#ifndef TNSR_OUTPUT_METADATA_RENAMES_H
#define TNSR_OUTPUT_METADATA_RENAMES_H

#include "output/result.h"

/* The results after the first `given_count` are companions, which came along under their old names.
 */
tnsr_status renames_apply_to_axes(struct session *session, struct results *results,
                                  int given_count);

#endif
