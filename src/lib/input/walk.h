/* The one way in which commands go through the tensors of whole containers. */
#ifndef TNSR_INPUT_WALK_H
#define TNSR_INPUT_WALK_H

#include "input/selection.h"
#include "session/name_filter.h"

/* The entries that go together, one from each side. */
struct row {
    const char *name;                 /* as the first side that has it spells it, after --rename */
    const struct tensor_ref *tensors; /* `entry` is NULL on a side that lacks it */
    bool is_chosen;                   /* by --include and --exclude */
};

struct walk {
    struct selection *const *sides;
    int side_count;
    bool visits_unchosen;
    bool only_describes; /* the visits read no values */
    bool
        in_reading_order; /* the last side's own, if its format keeps one, and else natural order */
    bool is_last;         /* so a pattern that has matched nothing never will */
    /* Each call is a scope of its own, and a share of the progress. */
    tnsr_status (*visit)(struct session *, const struct row *, void *context);
    void *context;
};

/* One side is taken in its own order, an entry at a time. Several are paired by their names below
 * the groups that were selected, aliases included, and taken in the order of those. */
tnsr_status walk_entries(struct session *session, const struct walk *walk);

/* A name below the group that was selected. */
const char *walk_relative_name(const struct selection *selection, const char *name);
/* The same for a group, which may be that one itself. */
const char *walk_group_name(const struct selection *selection, const char *name);
/* The name that a tensor gets in an output: that one after --rename, below the prefix if there is
 * one. */
tnsr_status walk_rename(struct session *session, const struct selection *selection,
                        const char *prefix, const char **name);
tnsr_status walk_rename_group(struct session *session, const struct selection *selection,
                              const char *prefix, const char **name);
/* Adds what the patterns say of an entry by one of its names, in full or below the group. */
void walk_match_name(struct session *session, struct tensor_ref tensor, const char *name,
                     struct name_match *match);

#endif
