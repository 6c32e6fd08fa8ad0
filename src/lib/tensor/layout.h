/* Layouts: labels on the axes, and how one order of axes becomes another. */
#ifndef TNSR_TENSOR_LAYOUT_H
#define TNSR_TENSOR_LAYOUT_H

#include "tensor/shape.h"

enum { LAYOUT_BLOCK = 4 };

struct layout {
    const char *name;
    const char *axes; /* a letter for each logical axis; NULL for "nd" */
    bool blocked;     /* stored as [ceil(C/4)][N][spatial...][4] */
};

extern const struct layout *const layout_nd;

tnsr_status layout_parse(const char *name, const struct layout **layout, tnsr_error *error);
/* Whether the label fits a logical rank. */
tnsr_status layout_check_rank(const struct layout *layout, int rank, tnsr_error *error);
/* Whether it fits the array that a file holds, which is one axis longer when blocked. */
tnsr_status layout_check_stored(const struct layout *layout, const struct shape *shape,
                                tnsr_error *error);
struct shape layout_stored_shape(const struct layout *layout, const struct shape *logical);
/* Whether that many channels, or -1 for an unknown count, fill the blocks of a stored array. */
bool layout_channels_fit(int64_t channels, const struct shape *stored);

/* For each logical axis of `to`, the axis of `from` that it is, or -1 for a new batch of 1. */
tnsr_status layout_match(const struct layout *from, const struct shape *shape,
                         const struct layout *to, int *sources, tnsr_error *error);

#endif
