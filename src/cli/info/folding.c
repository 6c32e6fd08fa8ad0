/* Folds the rows of repeated layers. The numbers in the names are folded one at a time, from the
 * last to the first, so a folded name stands for every combination of its numbers and no other. */
#include <ctype.h>
#include <stdlib.h>

#include "overview.h"

#define DIGITS "0123456789"

/* fc1 and fc2 are two names, but layer1 to layer12 are a series. */
enum { MOST_NUMBERS = 6, LONGEST_NUMBER = 15, SERIES_AFTER_LETTERS = 4 };

struct numbered {
    int row;
    const char *digits;
    int length;
    long long value;
};

struct family {
    struct numbered *members;
    int count;
};

static const char *find_number(const char *name, int index)
{
    for (name += strcspn(name, DIGITS); *name && index > 0; index--) {
        name += strspn(name, DIGITS);
        name += strcspn(name, DIGITS);
    }
    return *name && strspn(name, DIGITS) <= LONGEST_NUMBER ? name : NULL;
}

static int by_value(const void *left, const void *right)
{
    const struct numbered *a = left, *b = right;
    return (a->value > b->value) - (a->value < b->value);
}

/* The family's first row takes the others in, and they lose their names. */
static bool fold_family(struct overview_rows *rows, struct family *family, struct arena *arena)
{
    const struct numbered first = family->members[0], *end = family->members + family->count;
    struct overview_row row = rows->items[first.row];
    const int before = (int)(first.digits - row.name);
    if (family->count <
        (before && isalpha((unsigned char)first.digits[-1]) ? SERIES_AFTER_LETTERS : 2))
        return true;
    char *list = ARENA_NEW(arena, char, (int64_t)family->count *(LONGEST_NUMBER + 1) + 1),
         *at = list;
    if (!list)
        return false;
    qsort(family->members, (size_t)family->count, sizeof first, by_value);
    row.bytes = 0;
    for (const struct numbered *m = family->members; m < end; m++) {
        const bool follows = m > family->members && m[-1].value + 1 == m->value;
        if (!follows || m + 1 == end || m[1].value != m->value + 1)
            at += sprintf(at, "%c%.*s", follows ? '-' : ',', m->length, m->digits);
        row.bytes += rows->items[m->row].bytes;
        rows->items[m->row].name = NULL;
    }
    row.name =
        arena_printf(arena, "%.*s[%s]%s", before, row.name, list + 1, first.digits + first.length);
    rows->items[first.row] = row;
    return row.name != NULL;
}

static bool fold_number(struct overview_rows *rows, int index, struct arena *arena,
                        struct arena *scratch)
{
    struct table known = {0};
    struct family **families = NULL;
    int count = 0;
    for (int i = 0; i < rows->count; i++) {
        const struct overview_row *row = &rows->items[i];
        const char *digits = row->name ? find_number(row->name, index) : NULL;
        if (!digits)
            continue;
        const int length = (int)strspn(digits, DIGITS);
        const char *key = arena_printf(scratch, "%.*s\n%s\n%s\n%s", (int)(digits - row->name),
                                       row->name, digits + length, row->cells, row->remark);
        void **place = key ? table_place(&known, scratch, key, strlen(key)) : NULL;
        if (place && !*place && ARENA_GROW(scratch, families, count))
            *place = families[count++] = ARENA_NEW(scratch, struct family, 1);
        struct family *family = place ? *place : NULL;
        if (!family || !ARENA_GROW(scratch, family->members, family->count))
            return false;
        family->members[family->count++] =
            (struct numbered){i, digits, length, strtoll(digits, NULL, 10)};
    }
    for (int i = 0; i < count; i++)
        if (!fold_family(rows, families[i], arena))
            return false;
    return true;
}

bool overview_fold(struct overview_rows *rows, struct arena *arena)
{
    int kept = 0;
    for (int index = MOST_NUMBERS - 1; index >= 0; index--) {
        struct arena scratch = {0};
        const bool went_well = fold_number(rows, index, arena, &scratch);
        arena_free(&scratch);
        if (!went_well)
            return false;
    }
    for (int i = 0; i < rows->count; i++)
        if (rows->items[i].name)
            rows->items[kept++] = rows->items[i];
    rows->count = kept;
    return true;
}
