/* Reads and writes memory, files and pipes through one interface. */
#include "base/bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/sizes.h"

static tnsr_status memory_read(struct bytes *bytes, int64_t offset, void *to, int64_t count,
                               tnsr_error *error)
{
    (void)error;
    copy_bytes(to, bytes->memory + offset, count);
    return TNSR_OK;
}

static tnsr_status memory_write(struct bytes *bytes, int64_t offset, const void *from,
                                int64_t count, tnsr_error *error)
{
    (void)error;
    copy_bytes(bytes->memory + offset, from, count);
    return TNSR_OK;
}

static tnsr_status file_read(struct bytes *bytes, int64_t offset, void *to, int64_t count,
                             tnsr_error *error)
{
    for (int64_t done = 0; done < count;) {
        const ssize_t got =
            pread(bytes->fd, (char *)to + done, (size_t)(count - done), offset + done);
        if (got == 0)
            return fail_data(error, "%s: truncated: nothing to read at byte %" PRId64, bytes->label,
                             offset + done);
        if (got < 0 && errno != EINTR)
            return fail_errno(error, bytes->label);
        done += max64(got, 0);
    }
    return TNSR_OK;
}

static tnsr_status fd_write(struct bytes *bytes, int64_t offset, const void *from, int64_t count,
                            tnsr_error *error)
{
    for (int64_t done = 0; done < count;) {
        const char *next = (const char *)from + done;
        const size_t left = (size_t)(count - done);
        const ssize_t put = bytes->access == BYTES_FORWARD
                                ? write(bytes->fd, next, left)
                                : pwrite(bytes->fd, next, left, offset + done);
        if (put < 0 && errno != EINTR)
            return fail_errno(error, bytes->label);
        done += max64(put, 0);
    }
    return TNSR_OK;
}

struct bytes bytes_of_memory(void *memory)
{
    return (struct bytes){.read = memory_read,
                          .write = memory_write,
                          .access = BYTES_MEMORY,
                          .cost = COST_OF_MEMORY,
                          .label = "memory",
                          .memory = memory,
                          .fd = -1};
}

struct bytes bytes_of_file(int fd, const char *label)
{
    return (struct bytes){.read = file_read,
                          .write = fd_write,
                          .access = BYTES_FILE,
                          .cost = COST_OF_FILE,
                          .label = label,
                          .fd = fd};
}

struct bytes bytes_of_pipe(int fd, const char *label)
{
    /* A larger pipe means fewer switches between the stages of a pipeline. */
    fcntl(fd, F_SETPIPE_SZ, (int)MIB);
    return (struct bytes){
        .write = fd_write, .access = BYTES_FORWARD, .cost = COST_OF_FILE, .label = label, .fd = fd};
}

tnsr_status bytes_copy(struct bytes *to, int64_t to_offset, struct bytes *from, int64_t from_offset,
                       int64_t count, tnsr_error *error)
{
    /* Between files the kernel copies, or shares the blocks where the file system can. */
    while (count > 0 && to->access == BYTES_FILE && from->access == BYTES_FILE) {
        const ssize_t moved =
            copy_file_range(from->fd, &from_offset, to->fd, &to_offset, (size_t)count, 0);
        if (moved <= 0)
            break;
        count -= moved;
    }
    char *buffer = malloc(MIB);
    TRY_ALLOC(buffer, error);
    tnsr_status status = TNSR_OK;
    for (int64_t done = 0; done < count && status == TNSR_OK; done += MIB) {
        const int64_t piece = min64(MIB, count - done);
        status = from->read(from, from_offset + done, buffer, piece, error);
        if (status == TNSR_OK)
            status = to->write(to, to_offset + done, buffer, piece, error);
    }
    free(buffer);
    return status;
}

int64_t fd_read_fully(int fd, void *to, int64_t count)
{
    int64_t done = 0;
    while (done < count) {
        const ssize_t got = read(fd, (char *)to + done, (size_t)(count - done));
        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            return -1;
        done += max64(got, 0);
    }
    return done;
}

static void close_fd(void *fd)
{
    close((int)(intptr_t)fd);
}

tnsr_status fd_close_with(struct arena *arena, int fd, tnsr_error *error)
{
    return arena_defer(arena, close_fd, (void *)(intptr_t)fd, error);
}
