/* Compares, byte for byte, the files of two folders that are in no tensor format. */
#include "analysis/diff_folders.h"

#include "base/sizes.h"
#include "input/folder.h"
#include "session/name_filter.h"

struct file_pair {
    const char *paths[2];
    bool is_equal;
};

static tnsr_status compare_bytes(struct session *session, void *context)
{
    enum { PIECE = 1 << 20 };
    struct file_pair *pair = context;
    struct arena *arena = session->graph.arena;
    struct input *inputs[2];
    for (int i = 0; i < 2; i++)
        TRY(input_open(&inputs[i], arena, pair->paths[i], &session->notifier, session->error));
    const int64_t size = inputs[0]->size, most = min64(size, PIECE);
    char *pieces = arena_alloc(arena, most, 2);
    TRY_ALLOC(pieces, session->error);
    pair->is_equal = size == inputs[1]->size;
    for (int64_t done = 0, count; pair->is_equal && done < size; done += count) {
        count = min64(size - done, most);
        for (int i = 0; i < 2; i++)
            TRY(inputs[i]->bytes.read(&inputs[i]->bytes, done, pieces + i * most, count,
                                      session->error));
        pair->is_equal = memcmp(pieces, pieces + most, (size_t)count) == 0;
    }
    return TNSR_OK;
}

static tnsr_status list_side(struct session *session, const struct folder *folder, int side,
                             struct table *by_name, struct names *names)
{
    static const struct tensor_entry other = {.unsupported.reason = "a file"};
    for (const char **name = folder->left_out.items;
         name < folder->left_out.items + folder->left_out.count; name++) {
        const char *path = location_child(&session->arena, folder->path, *name);
        struct location_status status;
        struct name_match match = {0};
        TRY_ALLOC(path, session->error);
        name_filter_match(session->name_filter, *name, &other, &match);
        if (!name_match_takes(match) || name_filter_drops(session->name_filter, *name, &other) ||
            (location_look(path, &status) && status.kind != LOCATION_FILE))
            continue;
        void **place = table_place(by_name, &session->arena, *name, strlen(*name));
        TRY_ALLOC(place, session->error);
        if (!*place) {
            *place = ARENA_NEW(&session->arena, struct file_pair, 1);
            TRY_ALLOC(*place && names_add(names, &session->arena, *name), session->error);
        }
        ((struct file_pair *)*place)->paths[side] = path;
    }
    return TNSR_OK;
}

tnsr_status diff_other_files(struct session *session, struct selection *const sides[2],
                             const struct diff_listener *listener, int *count)
{
    /* A new checkpoint gets none of the old one's other files, and is the same model. */
    const bool are_plain =
        !sides[0]->folder->checkpoint.folder && !sides[1]->folder->checkpoint.folder;
    struct table by_name = {0};
    struct names names = {0};
    for (int side = 0; side < 2; side++)
        TRY(list_side(session, sides[side]->folder, side, &by_name, &names));
    for (int i = 0; i < names.count; i++) {
        struct file_pair *pair = table_find(&by_name, names.items[i], strlen(names.items[i]));
        struct diff_result result = {
            names.items[i],
            .comparison = {.is_exact = true,
                           .reason = pair->paths[0] ? "missing from WANT" : "missing from GOT"}};
        if (pair->paths[0] && pair->paths[1]) {
            TRY(session_scope(session, compare_bytes, pair));
            result.comparison.equal = pair->is_equal;
            result.comparison.reason =
                pair->is_equal ? NULL : "it is in no tensor format, and its bytes differ";
        } else if (!are_plain) {
            continue;
        }
        ++*count;
        TRY(listener->record(listener->user, &result, session->error));
    }
    return TNSR_OK;
}
