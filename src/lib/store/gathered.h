/* A store that shows elements of a table, at positions that rules or a list give. */
#ifndef TNSR_STORE_GATHERED_H
#define TNSR_STORE_GATHERED_H

#include "store/store.h"
#include "tensor/axis_map.h"

/* Neither store may be a forward one. A flat one may have another shape than it is seen in. */
struct gathered_recipe {
    const struct gathering *gathering;
    struct store *table, *list; /* the list is of i64, and NULL unless an axis is listed */
    struct shape table_shape, shape;
    int64_t batch; /* of a chunked table: how many of a list's positions are best read at once */
};

enum { GATHERED_LONGEST_BATCH = 1 << 15 };

tnsr_status gathered_store_open(struct store **out, struct arena *arena,
                                const struct gathered_recipe *recipe, tnsr_error *error);
/* NULL for any other kind of store. */
const struct gathered_recipe *gathered_store_recipe(const struct store *store);

#endif
