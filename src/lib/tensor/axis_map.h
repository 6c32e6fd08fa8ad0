/* How the axes of a gathered tensor lead to the elements of its table. */
#ifndef TNSR_TENSOR_AXIS_MAP_H
#define TNSR_TENSOR_AXIS_MAP_H

#include <stdbool.h>
#include <stdint.h>

/* What a position beyond the table's edge gives. The first five are NumPy's modes of padding. */
enum edge { EDGE_FILL, EDGE_NEAREST, EDGE_REFLECT, EDGE_SYMMETRIC, EDGE_WRAP, EDGE_NEVER };

/* Element i of an axis has the position (start + step * i) // divisor, or item i of a list.
 * Positions add up where several axes feed one of the table's, as a window's do. */
struct axis_map {
    uint32_t feeds; /* a bit for each axis of the table */
    int64_t start, step, divisor;
    enum edge edge; /* with an edge, the step and the divisor are 1 */
    enum { MAP_COMPUTED, MAP_LISTED, MAP_LISTED_RISING } kind : 8;
    bool is_window; /* it runs within a window, which another axis moves */
};

struct gathering {
    struct axis_map *maps; /* at most one is listed */
    uint64_t fill[2];
};

static inline struct axis_map axis_map_plain(int axis)
{
    return (struct axis_map){.feeds = 1U << axis, .step = 1, .divisor = 1, .edge = EDGE_NEVER};
}

#endif
