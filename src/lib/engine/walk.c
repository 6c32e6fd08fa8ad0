#include "engine/walk.h"

#include <stdlib.h>

#include "base/text.h"

struct listed {
    const char *key, *name;
    const struct tensor_entry *entry;
    int side;
};

struct listing {
    struct listed *items;
    int count;
};

struct visit {
    const struct walk *walk;
    struct row row;
};

static const char *relative_name(const struct selection *selection, const char *name)
{
    const char *group = selection->ref.name ? name_without_slash(selection->ref.name) : "";
    name = name_without_slash(name);
    return name_without_slash(
        text_starts_with(name, group) && name[strlen(group)] ? name + strlen(group) : name);
}

tnsr_status walk_rename(struct session *session, const struct selection *selection,
                        const char *prefix, const char **name)
{
    const bool is_top = selection->ref.name && strcmp(name_without_slash(*name),
                                                      name_without_slash(selection->ref.name)) == 0;
    *name = is_top ? "" : relative_name(selection, *name);
    if (prefix)
        TRY_ALLOC(*name = arena_printf(&session->arena, "%s/%s", prefix, *name), session->error);
    return TNSR_OK;
}

static tnsr_status list_side(struct session *session, const struct walk *walk, int side,
                             struct arena *arena, struct listing *listing)
{
    struct selection *selection = walk->sides[side];
    TRY(input_file_hold_with(selection->file, arena, session->error));
    for (int i = 0; i < selection->count; i++) {
        const struct tensor_entry *entry = selection->entries[i];
        if (entry->unsupported && !walk->visits_unsupported) {
            TRY(selection_skip(session, (struct pick){selection, entry}));
            continue;
        }
        for (int name = 0; name <= (walk->side_count > 1 ? entry->alias_count : 0); name++) {
            TRY_ALLOC(ARENA_GROW(arena, listing->items, listing->count), session->error);
            listing->items[listing->count++] = (struct listed){
                .key =
                    walk->side_count > 1 ? relative_name(selection, entry_name(entry, name)) : NULL,
                .name = entry_name(entry, name),
                .entry = entry,
                .side = side};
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

static tnsr_status visit_row(struct session *session, void *context)
{
    const struct visit *visit = context;
    return visit->walk->visit(session, &visit->row, visit->walk->context);
}

static tnsr_status walk_in(struct session *session, const struct walk *walk, struct arena *arena,
                           int *visited)
{
    struct listing listing = {0};
    struct pick *picks = ARENA_NEW(arena, struct pick, walk->side_count);
    TRY_ALLOC(picks, session->error);
    for (int side = 0; side < walk->side_count; side++)
        TRY(list_side(session, walk, side, arena, &listing));
    if (walk->side_count > 1 && listing.count > 0)
        qsort(listing.items, (size_t)listing.count, sizeof *listing.items, by_key);
    for (int first = 0, end = 0; first < listing.count; first = end, ++*visited) {
        const struct listed *items = listing.items;
        for (int side = 0; side < walk->side_count; side++) {
            const bool has_it = end < listing.count && items[end].side == side &&
                                (end == first || strcmp(items[end].key, items[first].key) == 0);
            picks[side] = (struct pick){walk->sides[side], has_it ? items[end++].entry : NULL};
        }
        session->progress_before = (double)first / listing.count;
        session->progress_share = (double)(end - first) / listing.count;
        TRY(session_scope(session, visit_row, &(struct visit){walk, {items[first].name, picks}}));
    }
    return TNSR_OK;
}

tnsr_status walk_entries(struct session *session, const struct walk *walk, int *visited)
{
    struct arena arena = {0};
    *visited = 0;
    const tnsr_status status = walk_in(session, walk, &arena, visited);
    arena_free(&arena);
    return status;
}
