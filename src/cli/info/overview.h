/* What tnsr info shows of a container on a terminal: its axes and tensors, in one screen. */
#ifndef TNSR_CLI_OVERVIEW_H
#define TNSR_CLI_OVERVIEW_H

#include "describe.h"

struct overview_row {
    const char *name, *cells, *remark;
    long double bytes;
};

struct overview_rows {
    struct overview_row *items;
    int count;
};

/* It is ready for use once it has its arena. */
struct overview {
    struct arena *arena;
    struct overview_rows axes, tensors;
    struct table axis_rows; /* from a name and an extent to 1 + the row's index */
    int64_t tensor_count, attribute_count;
    long double size, bytes;
};

bool overview_add(struct overview *overview, const struct description *description);
bool overview_print(struct overview *overview, const struct selection *selection);

/* folding.c: makes one row of those that differ only in a number within their names, as
 * layers.[0-31].mlp.up. */
bool overview_fold(struct overview_rows *rows, struct arena *arena);

#endif
