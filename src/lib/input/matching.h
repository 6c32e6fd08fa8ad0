/* Matches the tensors of several containers by their names, for diff and for --each. */
#ifndef TNSR_INPUT_MATCHING_H
#define TNSR_INPUT_MATCHING_H

#include "input/selection.h"

/* One name of one entry. */
struct match_item {
    const struct tensor_entry *entry;
    const char *name;      /* in full, after --rename if that applies */
    int place;             /* of the entry in its selection */
    struct match_row *row; /* NULL where the name does not fit its side's pattern */
};

/* The items that go together. */
struct match_row {
    const char *key;
    const struct match_item *items[]; /* one for each side; NULL on a side that has none */
};

/* A name's key is what lies below the selected group or, with a pattern, what {} stands for. */
struct match_side {
    const struct selection *selection; /* NULL for a side that takes no part */
    const char *pattern;
    bool renames; /* --rename applies to its keys */
    /* Whether an entry can be a partner. Any other is in no row. */
    bool (*takes)(const struct tensor_entry *);

    struct match_item *items; /* for each name of each entry, in order */
    int count;
};

struct matching {
    struct match_row **rows; /* in the order in which their keys were first met */
    int count;
    struct table by_key; /* the first row of each */
};

/* Fills the items of the sides. Where a side has one key twice, the later gets a row to itself. */
tnsr_status match_sides(struct session *session, struct match_side *sides, int count,
                        struct arena *arena, struct matching *matching);

struct match_key {
    const char *text; /* NULL where the name does not fit the pattern; it need not end in a NUL */
    size_t length;
};

/* Applies --rename to a key that is the end of the name, and to the name with it. */
tnsr_status match_rename(struct session *session, struct arena *arena, const char **name,
                         const char **key);
/* Before any renaming. */
struct match_key match_key_of(const struct match_side *side, const char *name);
/* The pattern with the text for each {}. NULL when out of memory. */
const char *pattern_fill(struct arena *arena, const char *pattern, const char *text);

#endif
