/* Searching, sorting and showing lists of names. */
#include "base/names.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

int names_find(struct names names, const char *name)
{
    for (int i = 0; i < names.count; i++)
        if (strcmp(names.items[i], name) == 0)
            return i;
    return -1;
}

bool names_add(struct names *names, struct arena *arena, const char *name)
{
    return ARENA_GROW(arena, names->items, names->count) &&
           (names->items[names->count++] = arena_text(arena, name, (int64_t)strlen(name)));
}

const char *names_find_repeat(const char **names, int count)
{
    if (count > 1)
        qsort(names, (size_t)count, sizeof *names, compare_names);
    for (int i = 1; i < count; i++)
        if (strcmp(names[i - 1], names[i]) == 0)
            return names[i];
    return NULL;
}

void names_hint(struct names names, const char *before, tnsr_error *error)
{
    char list[900] = "";
    for (int i = 0; i < names.count && i < NAMES_SHOWN; i++)
        text_append(list, sizeof list, "%s%s", i ? ", " : "", names.items[i]);
    if (names.count > 0)
        error_hint(error, "%s%s%s", before, list,
                   names.count > NAMES_SHOWN ? ", ... (tnsr info lists them all)" : "");
}

static int by_natural_order(const void *a, const void *b)
{
    return text_compare_naturally(*(const char *const *)a, *(const char *const *)b);
}

void names_sort_naturally(struct names names)
{
    if (names.count > 1)
        qsort((void *)names.items, (size_t)names.count, sizeof *names.items, by_natural_order);
}

bool names_contain(struct names sorted, const char *name)
{
    return sorted.count > 0 && bsearch((const void *)&name, (const void *)sorted.items,
                                       (size_t)sorted.count, sizeof name, compare_names) != NULL;
}

bool names_contain_naturally(struct names sorted, const char *name)
{
    return sorted.count > 0 && bsearch((const void *)&name, (const void *)sorted.items,
                                       (size_t)sorted.count, sizeof name, by_natural_order) != NULL;
}
