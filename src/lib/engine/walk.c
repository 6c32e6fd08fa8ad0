#include "engine/walk.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"

struct listed {
    const char *key, *name;
    const struct tensor_entry *entry;
    int side;
    int place; /* in its side; and then that of its row in the last side, which may lack it */
    bool is_chosen;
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
    if (prefix)
        TRY_ALLOC(*name = arena_printf(&session->arena, "%s/%s", prefix, *name), session->error);
    return TNSR_OK;
}

tnsr_status walk_rename(struct session *session, const struct selection *selection,
                        const char *prefix, const char **name)
{
    *name = walk_relative_name(selection, *name);
    TRY(chooser_rename(session->chooser, &session->arena, name, session->error));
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
        TRY(chooser_rename(session->chooser, &session->arena, &start, session->error));
    if (**name && (!*start || text_ends_with(start, "/")))
        TRY_ALLOC(*name = arena_text(&session->arena, start, max64((int64_t)strlen(start) - 1, 0)),
                  session->error);
    return put_below(session, prefix, name);
}

void walk_weigh(struct session *session, struct pick pick, const char *name, struct choice *choice)
{
    chooser_weigh(session->chooser, name, pick.entry, choice);
    if (pick.selection->ref.name)
        chooser_weigh(session->chooser, walk_relative_name(pick.selection, name), pick.entry,
                      choice);
}

static tnsr_status list_name(struct session *session, const struct walk *walk, struct arena *arena,
                             struct listed *item)
{
    const struct selection *selection = walk->sides[item->side];
    if (!item->name || !selection->is_whole)
        return TNSR_OK;
    const char *own = item->key = walk_relative_name(selection, item->name);
    if (item->side == 0)
        TRY(chooser_rename(session->chooser, arena, &item->key, session->error));
    if (item->key != own)
        TRY_ALLOC(item->name =
                      arena_printf(arena, "%.*s%s", (int)(own - item->name), item->name, item->key),
                  session->error);
    return TNSR_OK;
}

static tnsr_status list_side(struct session *session, const struct walk *walk, int side,
                             struct arena *arena, struct listing *listing)
{
    struct selection *selection = walk->sides[side];
    TRY(input_file_hold_with(selection->file, arena, session->error));
    for (int i = 0; i < selection->count; i++) {
        const struct tensor_entry *entry = selection->entries[i];
        for (int name = 0; name <= (walk->side_count > 1 ? entry->alias_count : 0) &&
                           !(entry->holds_nothing && walk->side_count > 1);
             name++) {
            listing->items[listing->count] = (struct listed){
                .name = entry_name(entry, name), .entry = entry, .side = side, .place = i};
            TRY(list_name(session, walk, arena, &listing->items[listing->count++]));
        }
    }
    return TNSR_OK;
}

static int by_key(const void *left, const void *right)
{
    const struct listed *a = left, *b = right;
    const int order = strcmp(a->key, b->key);
    return order ? order : a->side - b->side;
}

static int by_reading_order(const void *left, const void *right)
{
    const struct listed *a = left, *b = right;
    const int order = a->place != b->place ? (a->place > b->place) - (a->place < b->place)
                                           : text_compare_naturally(a->key, b->key);
    return order ? order : a->side - b->side;
}

static int end_of_row(const struct walk *walk, const struct listing *listing, int first)
{
    const struct listed *items = listing->items;
    int end = first + 1;
    while (walk->side_count > 1 && end < listing->count && items[end].side > items[end - 1].side &&
           strcmp(items[end].key, items[first].key) == 0)
        end++;
    return end;
}

static tnsr_status refuse_repeats(struct session *session, const struct walk *walk,
                                  const struct listing *listing, struct arena *arena)
{
    const char **names = ARENA_NEW(arena, const char *, listing->count);
    int count = 0;
    TRY_ALLOC(names, session->error);
    for (const struct listed *item = listing->items; item < listing->items + listing->count; item++)
        if (item->side == 0 && item->key && item->is_chosen)
            names[count++] = item->key;
    const char *repeat = names_find_repeat(names, count);
    return repeat ? fail_usage(session->error, "%s: --rename gives two tensors the name '%s'",
                               walk->sides[0]->file->label, repeat)
                  : TNSR_OK;
}

/* One side is chosen by its own names, and pairs by those that pair them. */
static void choose_rows(struct session *session, const struct walk *walk, struct listing *listing)
{
    const int last = walk->side_count - 1;
    for (int first = 0, end; first < listing->count; first = end) {
        struct choice choice = {.is_included = !walk->sides[0]->is_whole};
        end = end_of_row(walk, listing, first);
        for (const struct listed *item = listing->items + first;
             item < listing->items + end && walk->sides[0]->is_whole; item++)
            for (int name = 0; name <= (last ? 0 : item->entry->alias_count); name++)
                walk_weigh(session, (struct pick){walk->sides[item->side], item->entry},
                           last ? item->name : entry_name(item->entry, name), &choice);
        const struct listed final = listing->items[end - 1];
        for (int i = first; i < end; i++) {
            listing->items[i].is_chosen = choice_takes(choice);
            listing->items[i].place = !walk->sides[last]->file->format->can.keeps_order ? 0
                                      : final.side == last ? final.place
                                                           : INT_MAX;
        }
    }
}

static tnsr_status visit_row(struct session *session, void *context)
{
    const struct visit *visit = context;
    return visit->walk->visit(session, &visit->row, visit->walk->context);
}

static int64_t count_names(const struct walk *walk)
{
    int64_t count = 0;
    for (int side = 0; side < walk->side_count; side++)
        for (int i = 0; i < walk->sides[side]->count; i++)
            count += 1 + walk->sides[side]->entries[i]->alias_count;
    return count;
}

static tnsr_status walk_in(struct session *session, const struct walk *walk, struct arena *arena)
{
    struct listing listing = {ARENA_NEW(arena, struct listed, count_names(walk))};
    struct pick *picks = ARENA_NEW(arena, struct pick, walk->side_count);
    TRY_ALLOC(listing.items && picks, session->error);
    for (int side = 0; side < walk->side_count; side++)
        TRY(list_side(session, walk, side, arena, &listing));
    if (walk->side_count > 1 && listing.count > 0)
        qsort(listing.items, (size_t)listing.count, sizeof *listing.items, by_key);
    choose_rows(session, walk, &listing);
    if (session->settings.renames.count)
        TRY(refuse_repeats(session, walk, &listing, arena));
    if (walk->is_last)
        TRY(chooser_finish(session->chooser, &session->notifier, session->error));
    if (walk->in_reading_order && listing.count > 0)
        qsort(listing.items, (size_t)listing.count, sizeof *listing.items, by_reading_order);
    for (int first = 0, end; first < listing.count; first = end) {
        const struct listed *items = listing.items;
        end = end_of_row(walk, &listing, first);
        for (int side = 0; side < walk->side_count; side++)
            picks[side] = (struct pick){walk->sides[side]};
        for (int i = first; i < end; i++)
            picks[items[i].side].entry = items[i].entry;
        session->progress_before = (double)first / listing.count;
        session->progress_share = (double)(end - first) / listing.count;
        if (items[first].is_chosen || walk->visits_unchosen)
            TRY(session_scope(
                session, visit_row,
                &(struct visit){walk, {items[first].name, picks, items[first].is_chosen}}));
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
