/* Joins: tensors whose parts lie in several places. */
#ifndef TNSR_STORE_JOIN_H
#define TNSR_STORE_JOIN_H

#include "store/store.h"

/* Where a box of a join meets one of its parts. */
struct join_overlap {
    int index;
    struct box place;  /* of the part, in the join */
    struct box wanted; /* the elements that are in both */
};

/* How the parts of any join lie, and how one is read: those of the store below, the files of a
 * series, or what shards have written. The parts are numbered by where they begin along `axis`. */
struct join_layout {
    int count;
    int axis; /* -1 where there is just one part */
    /* The last position along the axis that this part, or one before it, covers. */
    int64_t (*reach)(const struct join_layout *, int index);
    void (*place)(const struct join_layout *, int index, struct box *place);
    /* Reads the wanted elements, and nothing else. Any thread may call it. */
    tnsr_status (*read)(struct join_layout *, const struct join_overlap *, void *to, tnsr_error *);
};

/* The first part that may reach as far as this position. */
int join_first_reaching(const struct join_layout *layout, int64_t position);
/* Finds the next part that the box meets. The index is -1 before the first call. */
bool join_next_overlap(const struct join_layout *layout, const struct box *box,
                       struct join_overlap *overlap);
/* Elements that no part covers are left as they are. */
tnsr_status join_read(struct join_layout *layout, const struct box *box, int size, void *to,
                      tnsr_error *error);

/* What a join of stores is made from. Zero it, set the first three fields, and add the parts. */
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
