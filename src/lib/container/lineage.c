/* Questions about the axes that a result has from its source. */
#include "container/lineage.h"

int lineage_find_axis(const struct lineage *lineage, int axis)
{
    for (int i = 0; axis >= 0 && i < lineage->shape.rank; i++)
        if (lineage->axes[i].axis == axis && lineage->axes[i].step != 0)
            return i;
    return -1;
}

bool lineage_keeps_axis(const struct lineage *lineage, int axis)
{
    const int own = lineage_find_axis(lineage, axis);
    return own >= 0 && lineage->axes[own].start == 0 && lineage->axes[own].step == 1 &&
           lineage->shape.dims[own] == lineage->source->shape.dims[axis];
}
