/* Lists the tensors of one or two containers, filters and sorts them, and visits each in a scope.
 * */
#include "input/walk.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "input/matching.h"

/* A row, with what decides its place in the walk. */
struct listed {
    struct row row;
    const char *key; /* NULL for a tensor that is not of a whole container */
    int place;       /* in the last side's own order */
};

struct listing {
    struct listed *items;
    int count;
};

struct visit {
    const struct walk *walk;
    struct row row;
};

const char *walk_relative_name(const struct selection *selection, const char *name)
{
    const char *group = selection->ref.name ? name_without_slash(selection->ref.name) : "";
    name = name_without_slash(name);
    return name_without_slash(
        text_starts_with(name, group) && name[strlen(group)] ? name + strlen(group) : name);
}

const char *walk_group_name(const struct selection *selection, const char *name)
{
    const char *top = selection->ref.name ? name_without_slash(selection->ref.name) : "";
    return strlen(name_without_slash(name)) <= strlen(top) ? ""
                                                           : walk_relative_name(selection, name);
}

static tnsr_status put_below(struct session *session, const char *prefix, const char **name)
{
    if (prefix) {
        *name = arena_printf(&session->arena, "%s/%s", prefix, *name);
        TRY_ALLOC(*name, session->error);
    }
    return TNSR_OK;
}

tnsr_status walk_rename(struct session *session, const struct selection *selection,
                        const char *prefix, const char **name)
{
    *name = walk_relative_name(selection, *name);
    TRY(name_filter_rename(session->name_filter, &session->arena, name, session->error));
    return put_below(session, prefix, name);
}

/* It is renamed as the start of its members' names would be. */
tnsr_status walk_rename_group(struct session *session, const struct selection *selection,
                              const char *prefix, const char **name)
{
    const char *start =
        arena_printf(&session->arena, "%s/", *name = walk_group_name(selection, *name));
    TRY_ALLOC(start, session->error);
    if (**name)
        TRY(name_filter_rename(session->name_filter, &session->arena, &start, session->error));
    if (**name && (!*start || text_ends_with(start, "/"))) {
        *name = arena_text(&session->arena, start, max64((int64_t)strlen(start) - 1, 0));
        TRY_ALLOC(*name, session->error);
    }
    return put_below(session, prefix, name);
}

void walk_match_name(struct session *session, struct tensor_ref tensor, const char *name,
                     struct name_match *match)
{
    name_filter_match(session->name_filter, name, tensor.entry, match);
    if (tensor.selection->ref.name)
        name_filter_match(session->name_filter, walk_relative_name(tensor.selection, name),
                          tensor.entry, match);
}

/* An entry is one row, and is chosen by any of its own names. */
static tnsr_status list_one_side(struct session *session, struct selection *selection,
                                 struct arena *arena, struct listing *listing)
{
    struct tensor_ref *tensors = ARENA_NEW(arena, struct tensor_ref, selection->count);
    listing->items = ARENA_NEW(arena, struct listed, selection->count);
    TRY_ALLOC(tensors && listing->items, session->error);

    for (int i = 0; i < selection->count; i++) {
        const struct tensor_entry *entry = selection->entries[i];
        struct listed *item = &listing->items[listing->count++];
        struct name_match match = {0};
        tensors[i] = (struct tensor_ref){selection, entry};
        *item = (struct listed){{entry->name, &tensors[i], true}, .place = i};
        if (!selection->is_whole)
            continue;
        for (int k = 0; k <= entry->alias_count; k++)
            walk_match_name(session, tensors[i], entry_name(entry, k), &match);
        item->row.is_chosen = name_match_takes(match);
        item->key = walk_relative_name(selection, entry->name);
        TRY(match_rename(session, arena, &item->row.name, &item->key));
    }
    return TNSR_OK;
}

static bool holds_something(const struct tensor_entry *entry)
{
    return !entry->unsupported.holds_nothing;
}

/* Each name is a row, and is chosen by how the sides spell it. */
static tnsr_status list_matches(struct session *session, const struct walk *walk,
                                struct arena *arena, struct listing *listing)
{
    const int count = walk->side_count;
    struct match_side *sides = ARENA_NEW(arena, struct match_side, count);
    struct matching matching;

    TRY_ALLOC(sides, session->error);
    for (int i = 0; i < count; i++)
        sides[i] = (struct match_side){walk->sides[i], .renames = i == 0, .takes = holds_something};
    TRY(match_sides(session, sides, count, arena, &matching));
    struct tensor_ref *tensors =
        ARENA_NEW(arena, struct tensor_ref, (int64_t)matching.count * count);
    listing->items = ARENA_NEW(arena, struct listed, matching.count);
    TRY_ALLOC(tensors && listing->items, session->error);

    for (; listing->count < matching.count; listing->count++, tensors += count) {
        const struct match_row *row = matching.rows[listing->count];
        const struct match_item *last = row->items[count - 1];
        struct name_match match = {0};
        const char *name = NULL;
        for (int i = 0; i < count; i++) {
            const struct match_item *item = row->items[i];
            tensors[i] = (struct tensor_ref){walk->sides[i], item ? item->entry : NULL};
            if (!item)
                continue;
            walk_match_name(session, tensors[i], item->name, &match);
            name = name ? name : item->name;
        }
        listing->items[listing->count] = (struct listed){
            {name, tensors, name_match_takes(match)}, row->key, last ? last->place : INT_MAX};
    }
    return TNSR_OK;
}

static int by_key(const void *left, const void *right)
{
    return strcmp(((const struct listed *)left)->key, ((const struct listed *)right)->key);
}

static int by_natural_key(const void *left, const void *right)
{
    return text_compare_naturally(((const struct listed *)left)->key,
                                  ((const struct listed *)right)->key);
}

static int by_place(const void *left, const void *right)
{
    const struct listed *a = left, *b = right;
    return a->place == b->place ? by_natural_key(a, b)
                                : (a->place > b->place) - (a->place < b->place);
}

static void sort_rows(const struct walk *walk, struct listing *listing)
{
    const bool has_own_order = walk->sides[walk->side_count - 1]->file->format->can.keeps_order;
    int (*compare)(const void *, const void *) = by_key;

    if (walk->in_reading_order)
        compare = has_own_order ? by_place : by_natural_key;
    if (listing->count > 1 && (walk->side_count > 1 || walk->in_reading_order))
        qsort(listing->items, (size_t)listing->count, sizeof *listing->items, compare);
}

static tnsr_status refuse_repeats(struct session *session, const struct walk *walk,
                                  const struct listing *listing, struct arena *arena)
{
    const char **names = ARENA_NEW(arena, const char *, listing->count);
    int count = 0;

    TRY_ALLOC(names, session->error);
    for (const struct listed *item = listing->items; item < listing->items + listing->count; item++)
        if (item->row.tensors[0].entry && item->key && item->row.is_chosen)
            names[count++] = item->key;
    const char *repeat = names_find_repeat(names, count);
    if (!repeat)
        return TNSR_OK;
    return fail_usage(session->error, "%s: --rename gives two tensors the name '%s'",
                      walk->sides[0]->file->label, repeat);
}

static tnsr_status visit_row(struct session *session, void *context)
{
    const struct visit *visit = context;
    return visit->walk->visit(session, &visit->row, visit->walk->context);
}

static tnsr_status walk_in(struct session *session, const struct walk *walk, struct arena *arena)
{
    struct listing listing = {0};

    for (int side = 0; side < walk->side_count; side++)
        TRY(input_file_hold_with(walk->sides[side]->file, arena, session->error));
    TRY(walk->side_count == 1 ? list_one_side(session, walk->sides[0], arena, &listing)
                              : list_matches(session, walk, arena, &listing));
    if (session->settings->renames.count)
        TRY(refuse_repeats(session, walk, &listing, arena));
    if (walk->is_last)
        TRY(name_filter_finish(session->name_filter, &session->notifier, session->error));
    sort_rows(walk, &listing);

    for (int i = 0; i < listing.count; i++) {
        struct visit visit = {walk, listing.items[i].row};
        session->progress.before = (double)i / listing.count;
        session->progress.share = 1.0 / listing.count;
        if (visit.row.is_chosen || walk->visits_unchosen)
            TRY((walk->only_describes ? session_describe : session_scope)(session, visit_row,
                                                                          &visit));
    }
    return TNSR_OK;
}

tnsr_status walk_entries(struct session *session, const struct walk *walk)
{
    struct arena arena = {0};
    const tnsr_status status = walk_in(session, walk, &arena);
    arena_free(&arena);
    return status;
}
