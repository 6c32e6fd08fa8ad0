/* Finding positions on an axis by the values of its coordinate. */
#ifndef TNSR_EXPR_AXES_LOOKUP_H
#define TNSR_EXPR_AXES_LOOKUP_H

#include "expr/axes/axes.h"
#include "expr/views.h"

/* The values from `low` to `high`, both included; or the one that is nearest to `low`. */
struct lookup {
    long double low, high;
    bool is_nearest;
    bool has_fraction; /* a bound is written with a point, so it is no year */
};

bool lookup_positions(struct graph *graph, const struct axis *axis, struct lookup lookup,
                      struct slice_item *item);

#endif
