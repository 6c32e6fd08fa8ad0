/* Lists of names: of files, tensors, fields or columns. */
#ifndef TNSR_BASE_NAMES_H
#define TNSR_BASE_NAMES_H

#include "base/arena.h"

struct names {
    const char **items;
    int count;
};

/* The place of the first such name, or -1. */
int names_find(struct names names, const char *name);
/* Adds a copy. */
bool names_add(struct names *names, struct arena *arena, const char *name);
/* Sorts the names, and returns one that stands twice, or NULL. */
const char *names_find_repeat(const char **names, int count);
/* For names that names_find_repeat has sorted. */
bool names_contain(struct names sorted, const char *name);
/* As text_compare_naturally does: layer2 comes before layer10. */
void names_sort_naturally(struct names names);
bool names_contain_naturally(struct names sorted, const char *name);

enum { NAMES_SHOWN = 12 };
/* Adds a hint that lists the first NAMES_SHOWN of them. */
void names_hint(struct names names, const char *before, tnsr_error *error);

#endif
