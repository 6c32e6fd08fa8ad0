/* A store made of boxes of other stores. It wakes a part when it is first read, and keeps only a
 * few awake. */
#ifndef TNSR_STORE_JOIN_H
#define TNSR_STORE_JOIN_H

#include "store/store.h"

/* What a join is made from. Zero it, set the first three fields, and add the parts. */
struct join_recipe {
    tnsr_dtype dtype;
    struct shape shape;
    const void *fill; /* one element, for where there is no part; NULL for zeros */
    struct join_part *parts;
    int count;
};

/* Whether the two boxes differ only by axes of one element, as a part's must. */
bool join_boxes_match(const struct box *place, const struct box *taken);
/* `place` in the join will hold `taken` of the store, which has the join's dtype. */
tnsr_status join_add(struct join_recipe *recipe, struct arena *arena, const struct box *place,
                     struct store *store, const struct box *taken, tnsr_error *error);
/* Leaves `*out` NULL where no one store can stand for the parts: they overlap, or are so unlike
 * that no box suits the reading of all. */
tnsr_status join_store_open(struct store **out, struct arena *arena,
                            const struct join_recipe *recipe, const char *label, tnsr_error *error);
/* Whether reading it from start to end would open its parts again and again. */
bool join_store_reopens(const struct store *store);

#endif
