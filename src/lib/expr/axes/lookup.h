/* Finding positions on an axis by the values of its coordinate. */
#ifndef TNSR_EXPR_AXES_LOOKUP_H
#define TNSR_EXPR_AXES_LOOKUP_H

#include "expr/axes/axes.h"
#include "expr/axes/calendar.h"
#include "expr/views.h"

/* A number, or a date, which stands for all of its period. */
struct lookup_value {
    long double number;
    const char *text; /* of a date; else NULL */
    struct date date;
};

/* The values from `low` to `high`, both included; or the one that is nearest to `low`. */
struct lookup {
    struct lookup_value low, high;
    bool is_nearest;
    bool has_fraction; /* a bound is written with a point, so it is no year */
};

/* Neighbouring longitudes, which a box sees that many degrees further east. */
struct longitude_run {
    int64_t start, count, shift;
};

enum { MOST_LONGITUDE_RUNS = 4 };

/* What a lookup found: an item of a slice or, for a box that no slice gives, some runs. */
struct found_positions {
    struct slice_item item;
    int run_count;
    struct longitude_run runs[MOST_LONGITUDE_RUNS];
};

bool lookup_positions(struct graph *graph, const struct axis *axis, struct lookup lookup,
                      struct found_positions *found);

/* longitudes.c. `*is_cyclic` is left false where the plain lookup gives the answer. */
bool longitudes_look_up(struct graph *graph, struct node *values, const struct lookup *lookup,
                        struct found_positions *found, bool *is_cyclic);
/* The runs side by side, with their shifted longitudes. */
struct node *longitudes_take(struct graph *graph, struct node *x, int axis,
                             const struct found_positions *found);
/* Their positions, as a constant. */
struct node *longitudes_positions(struct graph *graph, const struct found_positions *found);

#endif
