/* Scratch that grows in memory up to a limit, and then moves to a nameless file. */
#include "base/spool.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/sizes.h"

static void spool_free(void *object)
{
    struct spool *spool = object;
    free(spool->bytes.memory);
    if (spool->bytes.fd >= 0)
        close(spool->bytes.fd);
}

tnsr_status spool_create(struct spool **out, struct arena *arena, int64_t memory_limit,
                         tnsr_error *error)
{
    *out = ARENA_NEW(arena, struct spool, 1);
    TRY_ALLOC(*out, error);
    **out = (struct spool){.bytes = bytes_of_memory(NULL), .memory_limit = memory_limit};
    return arena_defer(arena, spool_free, *out, error);
}

static tnsr_status open_nameless(int *fd, tnsr_error *error)
{
    const char *folder = getenv("TMPDIR");
    if (!folder || !*folder)
        folder = "/tmp";
    *fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (*fd >= 0)
        return TNSR_OK;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/.tnsr-XXXXXX", folder);
    *fd = mkostemp(path, O_CLOEXEC);
    if (*fd < 0)
        return with_hint(fail_data(error, "cannot make a temporary file in %s: %m", folder), error,
                         "set TMPDIR to a folder with room");
    unlink(path);
    return TNSR_OK;
}

static tnsr_status move_to_file(struct spool *spool, tnsr_error *error)
{
    int fd;
    TRY(open_nameless(&fd, error));
    char *memory = spool->bytes.memory;
    spool->bytes = bytes_of_file(fd, "temporary file (see TMPDIR)");
    const tnsr_status status = spool->bytes.write(&spool->bytes, 0, memory, spool->size, error);
    free(memory);
    return status;
}

tnsr_status spool_reserve(struct spool *spool, int64_t size, tnsr_error *error)
{
    if (spool->bytes.access == BYTES_MEMORY && size >= spool->memory_limit) {
        TRY(move_to_file(spool, error));
    } else if (spool->bytes.access == BYTES_MEMORY && size > spool->capacity) {
        const int64_t capacity = max64(size, min64(2 * spool->capacity, spool->memory_limit));
        char *memory = realloc(spool->bytes.memory, (size_t)capacity);
        TRY_ALLOC(memory, error);
        spool->bytes.memory = memory;
        spool->capacity = capacity;
    }
    spool->size = max64(spool->size, size);
    return TNSR_OK;
}

tnsr_status spool_append(struct spool *spool, const void *from, int64_t count, tnsr_error *error)
{
    const int64_t offset = spool->size;
    TRY(spool_reserve(spool, offset + count, error));
    return count ? spool->bytes.write(&spool->bytes, offset, from, count, error) : TNSR_OK;
}
