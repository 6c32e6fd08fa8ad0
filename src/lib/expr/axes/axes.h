/* What is known of a node's axes beyond their extents. It follows them while the graph is built,
 * and the planner never looks at it. What may no longer be true is dropped. */
#ifndef TNSR_EXPR_AXES_AXES_H
#define TNSR_EXPR_AXES_AXES_H

#include "expr/graph.h"

/* Elements start + i * step of a scale. */
struct stretch {
    struct scale *scale; /* NULL for none */
    int64_t start, step, count;
};

/* How a coordinate is computed: formulas over `c`, the values of the one that it is made from, and
 * `n`, a constant. */
struct scale_rule {
    const char *values;
    const char *bounds;   /* in which `c` is that one's bounds; NULL where it gets none */
    bool has_own_bounds;  /* their formula needs no `c` */
    bool keeps_positions; /* each value still stands for the same element */
};

/* How a coordinate's values are had. Few commands need them, so none is read until one does. */
struct scale {
    enum scale_kind {
        SCALE_READ,     /* from a file */
        SCALE_JOINED,   /* the parts, one after another */
        SCALE_SHARED,   /* the first part, if all are equal */
        SCALE_PICKED,   /* the one part's values at the positions that `operand` has */
        SCALE_COMPUTED, /* by `rule`, from `operand` and one part or none */
    } kind;
    int depth, count;
    uint64_t source; /* the same for all that is taken from one stored coordinate */
    bool is_text, is_longitude;
    bool is_shifted;              /* it has longitudes that were moved by whole turns */
    const char *units, *calendar; /* NULL where it states none */
    const struct stretch *parts;
    struct node *operand;
    const struct scale_rule *rule;
    /* The rest is the coordinate reader's. `stored` is the same pointer for one stored coordinate,
     * and becomes the first part's once there is a verdict. */
    const void *stored;
    void *owner;
    enum { SCALE_UNTRIED, SCALE_FALSE, SCALE_UNLIKE_PARTS, SCALE_ALIKE_PARTS } verdict;
};

/* How the coordinate of one axis compares with that of an earlier one. */
struct coordinate_match {
    enum {
        MATCH_UNKNOWN, /* one of them is no longer true */
        MATCH_EQUAL,
        MATCH_PERMUTED,
        MATCH_OTHER_TIMES, /* that have no value in common */
        MATCH_NONE,
    } kind;
    const int64_t *positions; /* of a permuted one: where it has each of the earlier's values */
};

/* Where an axis lies along that of the stored tensor. The step is 0 where no slice gives it. */
struct axis_origin {
    uint64_t source; /* a digest of the file and the tensor's name */
    int64_t start, step;
    double centre, spacing;     /* the same, of one that was coarsened or padded; else both 0 */
    int axis;                   /* which of that tensor's it is */
    bool only_for_source;       /* another operand was reordered to fit */
    const char *const *columns; /* a table's header */
    const struct quantity *variable; /* that tensor; it lasts only as long as the node */
};

static inline void origin_lose_place(struct axis_origin *origin)
{
    origin->step = 0;
    origin->centre = origin->spacing = 0;
}

static inline double origin_centre(const struct axis_origin *origin)
{
    return origin->step ? (double)origin->start : origin->centre;
}

static inline double origin_spacing(const struct axis_origin *origin)
{
    return origin->step ? (double)origin->step : origin->spacing;
}

struct axis {
    const char *name; /* NULL for none */
    struct stretch coordinate;
    struct axis_origin origin;
    bool is_unlimited; /* as netCDF's record dimension is */
    /* No later operand can give these back: x[:-2] + x[1:-1] + x[2:] has no coordinate. */
    bool has_lost_name, has_lost_coordinate;

    char letter;                /* in its source's layout */
    int64_t chunk;              /* the extent of its source's chunks; 0 for none */
    const char *lone_column_of; /* a text file, whose writer may think of it as a vector */
};

static inline const char *axis_name(const struct node *node, int axis)
{
    return node->axes ? node->axes[axis].name : NULL;
}

/* Whether the name is one of those that writers give to axes that have none, such as dim_0. */
bool axis_name_is_placeholder(const char *name);
/* The name that a table's header gives a position; NULL if there is none. */
const char *axis_column(const struct axis *axis, int64_t position);
/* Gives a new node what its operands' axes say of its own. */
bool axes_inherit(struct graph *graph, struct node *node);
/* These change a new node, and return it. The first is for one that has the same axes as `from`. */
struct node *axes_copy(struct node *node, const struct node *from);
/* For one that ends in the axes of `from`, less those that are `reduced` unless it `keeps` them. */
struct node *axes_after_reduction(struct graph *graph, struct node *node, const struct node *from,
                                  uint32_t reduced, bool keeps);
/* For a reshaping, which leaves the axes at either end alone for as far as their extents agree. */
struct node *axes_after_reshape(struct graph *graph, struct node *node, const struct node *from);
/* The same node with other names; with none, where `names` is NULL. An axis that changes its name
 * loses its coordinate. */
struct node *axes_rename(struct graph *graph, struct node *node, const char *const *names);

/* A view of the node, whose list of axes the caller may change. */
struct node *axes_editable(struct graph *graph, struct node *node, struct axis **axes);
/* Gives an axis of that extent a computed coordinate, from the one that it has, if any. */
bool axis_compute_coordinate(struct graph *graph, struct axis *axis, const struct scale_rule *rule,
                             struct node *operand, int64_t extent);
/* What an axis's coordinate measures. */
struct quantity axis_quantity(const struct axis *axis);
/* x.values: a view of which nothing is known but its numbers. */
struct node *axes_strip(struct graph *graph, struct node *node);
/* The decoded coordinate of an axis, shaped to broadcast against the node. */
struct node *axes_coordinate(struct graph *graph, const struct node *node, const char *name);

/* names.c */
bool axes_have(const struct node *node, const char *name);
/* The one axis of that name; or it fails, and returns -1. */
int axes_find(struct graph *graph, const struct node *node, const char *name);
/* Puts numbers in place of the names in an axis or a list of axes. Anything else stays as it is. */
struct node *axes_resolve(struct graph *graph, const struct node *node, struct node *axes);
/* "time,lat" or "0,lat", as such a list; one of them, as itself. */
struct node *axes_parse(struct graph *graph, const char *text);

#endif
