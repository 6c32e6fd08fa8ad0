/* How a result comes from a stored tensor, for a format whose header must be kept true. */
#ifndef TNSR_CONTAINER_LINEAGE_H
#define TNSR_CONTAINER_LINEAGE_H

#include "container/entry.h"

struct lineage {
    const struct tensor_entry *source;
    struct shape shape; /* the result's */
    struct lineage_axis {
        int axis; /* the source's; -1 for a new one */
        double start,
            step; /* where its elements are centred along that; the step is 0 if unknown */
    } axes[TNSR_MAX_RANK];
    bool keeps_values, keeps_units;
    bool keeps_format; /* it goes to a file of the source's format */
};

/* The result's axis that is a slice of this one of the source, or has its blocks; or -1. */
int lineage_find_axis(const struct lineage *lineage, int axis);
/* Whether that axis is there, whole and in its order. */
bool lineage_keeps_axis(const struct lineage *lineage, int axis);

#endif
