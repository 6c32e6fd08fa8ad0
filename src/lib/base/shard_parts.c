/* Keeps the folder in which the shards of one output leave their parts, and elects the shard that
 * joins them. */
#include "base/shard_parts.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/outfolder.h"
#include "base/text.h"

enum { PLACE_LENGTH = 17, MOST_TRIES = 100 };

#define DISCARDED "-discarded"

tnsr_status shard_parts_locate(struct shard_parts *parts, struct arena *arena, tnsr_error *error)
{
    struct outfile found;
    TRY(outfile_find_folder(&found, arena, parts->output, error));
    const char *slash = strrchr(found.target, '/');
    parts->top =
        arena_printf(arena, "%s/.%.200s.parts", found.folder, slash ? slash + 1 : found.target);
    TRY_ALLOC(parts->top, error);
    parts->folder =
        arena_printf(arena, "%s/%016" PRIx64 "-%016" PRIx64, parts->top, parts->place, parts->work);
    TRY_ALLOC(parts->folder, error);
    return TNSR_OK;
}

/* It loses its name first, so that nobody finds some of its parts and takes them for all. */
static void discard(const char *folder, struct arena *arena)
{
    const char *aside = arena_printf(arena, "%s" DISCARDED, folder);
    if (!aside)
        return;
    folder_remove(aside);
    folder_remove(rename(folder, aside) == 0 ? aside : folder);
}

static void note_lost(const char *path, int64_t index, int64_t count, struct lost_parts *lost)
{
    DIR *folder = opendir(path);
    int64_t number;
    for (const struct dirent *item; folder && (item = readdir(folder));) {
        if (!text_to_int(item->d_name, &number) || number == index || number >= count)
            continue;
        text_append(lost->shards, sizeof lost->shards, "%s%" PRId64, lost->has_any ? ", " : "",
                    number);
        lost->has_any = true;
    }
    if (folder)
        closedir(folder);
}

static void remove_others(const struct shard_parts *parts, int64_t index, struct arena *arena,
                          struct lost_parts *lost)
{
    const char *own = strrchr(parts->folder, '/') + 1;
    DIR *top = opendir(parts->top);
    for (const struct dirent *item; top && (item = readdir(top));) {
        const char *path = arena_printf(arena, "%s/%s", parts->top, item->d_name);
        if (!path || strncmp(item->d_name, own, PLACE_LENGTH) != 0 ||
            strcmp(item->d_name, own) == 0)
            continue;
        if (text_ends_with(path, DISCARDED)) {
            folder_remove(path);
            continue;
        }
        note_lost(path, index, parts->count, lost);
        discard(path, arena);
    }
    if (top)
        closedir(top);
}

tnsr_status shard_parts_prepare(struct shard_parts *parts, int64_t index, struct arena *arena,
                                struct lost_parts *lost, tnsr_error *error)
{
    struct stat status;
    /* One that has joined its parts removes the folders that are then empty. */
    for (int tries = 0; stat(parts->folder, &status) != 0; tries++) {
        if (tries == MOST_TRIES || (mkdir(parts->top, 0777) != 0 && errno != EEXIST))
            return fail_errno(error, parts->output);
        if (mkdir(parts->folder, 0777) != 0 && errno != EEXIST && errno != ENOENT)
            return fail_errno(error, parts->top);
    }
    parts->folder_number = status.st_ino;
    remove_others(parts, index, arena, lost);
    return TNSR_OK;
}

bool shard_parts_are_gone(const struct shard_parts *parts)
{
    struct stat status;
    return stat(parts->folder, &status) != 0 ? errno == ENOENT
                                             : status.st_ino != parts->folder_number;
}

const char *shard_parts_path(const struct shard_parts *parts, int64_t index, const char *ending,
                             struct arena *arena)
{
    return arena_printf(arena, "%s/%" PRId64 "%s", parts->folder, index, ending);
}

static tnsr_status count_parts(const struct shard_parts *parts, int64_t *count, tnsr_error *error)
{
    DIR *folder = opendir(parts->folder);
    *count = 0;
    if (!folder)
        return errno == ENOENT ? TNSR_OK : fail_errno(error, parts->folder);
    for (const struct dirent *item; (item = readdir(folder));)
        *count += !item->d_name[strspn(item->d_name, "0123456789")];
    closedir(folder);
    return TNSR_OK;
}

/* Without locks the first to make a name joins, and after a failure only that shard can again. */
static tnsr_status claim_by_name(const char *path, int64_t index, bool *is_claimed,
                                 tnsr_error *error)
{
    char own[24] = "", found[24] = "";
    text_append(own, sizeof own, "%" PRId64, index);
    if (symlink(own, path) != 0 && errno != EEXIST && errno != ENOENT)
        return fail_errno(error, path);
    *is_claimed = readlink(path, found, sizeof found - 1) > 0 && strcmp(own, found) == 0;
    return TNSR_OK;
}

tnsr_status shard_parts_claim(const struct shard_parts *parts, int64_t index, struct arena *arena,
                              int64_t *present, bool *is_claimed, tnsr_error *error)
{
    const char *lock = arena_printf(arena, "%s/lock", parts->folder),
               *name = arena_printf(arena, "%s/joiner", parts->folder);
    TRY_ALLOC(lock && name, error);
    *is_claimed = false;
    TRY(count_parts(parts, present, error));
    if (*present < parts->count)
        return TNSR_OK;
    const int fd = open(lock, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (fd < 0)
        return errno == ENOENT ? TNSR_OK : fail_errno(error, lock);
    TRY(fd_close_with(arena, fd, error));
    *is_claimed = lock_try(fd);
    if (!*is_claimed && errno != EAGAIN && errno != EACCES)
        TRY(claim_by_name(name, index, is_claimed, error));
    /* The lock's last holder may have joined them since they were counted. */
    TRY(count_parts(parts, present, error));
    *is_claimed &= *present == parts->count;
    return TNSR_OK;
}

void shard_parts_remove(const struct shard_parts *parts, struct arena *arena)
{
    discard(parts->folder, arena);
    rmdir(parts->top);
}

bool shard_parts_have_rival(const struct shard_parts *parts)
{
    const char *own = strrchr(parts->folder, '/') + 1;
    DIR *top = opendir(parts->top);
    bool has = false;
    for (const struct dirent *item; top && (item = readdir(top));)
        has |=
            strncmp(item->d_name, own, PLACE_LENGTH) == 0 && !text_starts_with(item->d_name, own);
    if (top)
        closedir(top);
    return has;
}
