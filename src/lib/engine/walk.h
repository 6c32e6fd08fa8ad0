/* The one way in which commands go through the tensors of whole containers. */
#ifndef TNSR_ENGINE_WALK_H
#define TNSR_ENGINE_WALK_H

#include "engine/selection.h"

/* The tensors that go together, one from each side. */
struct row {
    const char *name;         /* as the first side that has it spells it */
    const struct pick *picks; /* `entry` is NULL on a side that lacks it */
};

struct walk {
    struct selection *const *sides;
    int side_count;
    bool visits_unsupported; /* otherwise they are skipped with a warning, or are an error */
    /* Each call is a scope of its own, and a share of the progress. */
    tnsr_status (*visit)(struct session *, const struct row *, void *context);
    void *context;
};

/* One side is taken in its own order, an entry at a time. Several are paired by their names below
 * the groups that were selected, aliases included, and taken in the order of those. */
tnsr_status walk_entries(struct session *session, const struct walk *walk, int *visited);
/* The name that something in a selection gets in an output: its own below the group that was
 * selected, after the prefix if there is one. */
tnsr_status walk_rename(struct session *session, const struct selection *selection,
                        const char *prefix, const char **name);

#endif
