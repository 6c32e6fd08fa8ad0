/* Fitting the names of the results' axes to their output. */
#ifndef TNSR_OUTPUT_METADATA_DIMENSIONS_H
#define TNSR_OUTPUT_METADATA_DIMENSIONS_H

#include "output/save.h"

/* In netCDF and Zarr a name stands for one length and one coordinate. This checks that, names the
 * axes that have no name, and adds the coordinates to the results. In HDF5 it drops a label that
 * would be read with another's coordinate. `old` is the file being added to, or NULL. */
tnsr_status dimensions_settle(struct session *session, const struct target *target,
                              struct results *results, struct container *old);
/* What a name selects in that file, with its coordinates. */
tnsr_status dimensions_select_old(struct session *session, struct container *old, const char *name,
                                  struct selection **selection);

#endif
