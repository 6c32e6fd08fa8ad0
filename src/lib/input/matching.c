/* Puts the names of all sides into one table of rows, by their keys. */
#include "input/matching.h"

#include "base/text.h"
#include "input/walk.h"
#include "session/name_filter.h"

/* Every {} stands for the same text, so the lengths say which. */
struct match_key match_key_of(const struct match_side *side, const char *name)
{
    const char *pattern = side->pattern;
    name = walk_relative_name(side->selection, name);
    if (!pattern)
        return (struct match_key){name, strlen(name)};

    size_t marks = 0;
    for (const char *at = strstr(pattern, "{}"); at; at = strstr(at + 2, "{}"))
        marks++;
    const size_t fixed = strlen(pattern) - 2 * marks, length = strlen(name);
    if (length < fixed || marks == 0 || (length - fixed) % marks)
        return (struct match_key){0};
    const struct match_key key = {name + (strstr(pattern, "{}") - pattern),
                                  (length - fixed) / marks};
    while (*pattern) {
        const bool is_mark = text_starts_with(pattern, "{}");
        if (is_mark ? memcmp(name, key.text, key.length) != 0 : *name != *pattern)
            return (struct match_key){0};
        name += is_mark ? key.length : 1;
        pattern += is_mark ? 2 : 1;
    }
    return key;
}

struct matcher {
    struct session *session;
    struct arena *arena;
    struct matching *matching;
    int side_count;
};

tnsr_status match_rename(struct session *session, struct arena *arena, const char **name,
                         const char **key)
{
    const char *old = *key;
    TRY(name_filter_rename(session->name_filter, arena, key, session->error));
    if (*key != old)
        *name = arena_printf(arena, "%.*s%s", (int)(old - *name), *name, *key);
    TRY_ALLOC(*name, session->error);
    return TNSR_OK;
}

static tnsr_status put_in_row(const struct matcher *m, int side, struct match_item *item,
                              struct match_key key)
{
    struct matching *matching = m->matching;
    void **known = table_place(&matching->by_key, m->arena, key.text, key.length);
    TRY_ALLOC(known, m->session->error);

    struct match_row *row = *known;
    if (!row || row->items[side]) {
        row = arena_alloc(m->arena, 1,
                          sizeof *row + (size_t)m->side_count * sizeof(struct match_item *));
        TRY_ALLOC(row && ARENA_GROW(m->arena, matching->rows, matching->count), m->session->error);
        row->key =
            key.text[key.length] ? arena_text(m->arena, key.text, (int64_t)key.length) : key.text;
        TRY_ALLOC(row->key, m->session->error);
        matching->rows[matching->count++] = row;
        if (!*known)
            *known = row;
    }
    row->items[side] = item;
    item->row = row;
    return TNSR_OK;
}

static tnsr_status add_side(const struct matcher *m, struct match_side *side, int index)
{
    const struct selection *selection = side->selection;
    int64_t names = 0;

    for (int i = 0; i < selection->count; i++)
        names += 1 + selection->entries[i]->alias_count;
    side->items = ARENA_NEW(m->arena, struct match_item, names);
    TRY_ALLOC(side->items, m->session->error);
    for (int i = 0; i < selection->count; i++) {
        const struct tensor_entry *entry = selection->entries[i];
        for (int k = 0; k <= entry->alias_count; k++) {
            struct match_item *item = &side->items[side->count++];
            *item = (struct match_item){entry, entry_name(entry, k), i};
            struct match_key key = match_key_of(side, item->name);
            if (!key.text || !side->takes(entry))
                continue;
            if (side->renames) {
                TRY(match_rename(m->session, m->arena, &item->name, &key.text));
                key.length = strlen(key.text);
            }
            TRY(put_in_row(m, index, item, key));
        }
    }
    return TNSR_OK;
}

tnsr_status match_sides(struct session *session, struct match_side *sides, int count,
                        struct arena *arena, struct matching *matching)
{
    const struct matcher m = {session, arena, matching, count};
    *matching = (struct matching){0};
    for (int i = 0; i < count; i++)
        if (sides[i].selection)
            TRY(add_side(&m, &sides[i], i));
    return TNSR_OK;
}

const char *pattern_fill(struct arena *arena, const char *pattern, const char *text)
{
    for (size_t done = 0; pattern && strstr(pattern + done, "{}"); done += strlen(text)) {
        done = (size_t)(strstr(pattern + done, "{}") - pattern);
        pattern = arena_printf(arena, "%.*s%s%s", (int)done, pattern, text, pattern + done + 2);
    }
    return pattern;
}
