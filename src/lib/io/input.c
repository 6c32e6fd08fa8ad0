/* Opens a file or a pipe, keeps its first bytes, and checks that it ends where it should. */
#include "io/input.h"

#include <inttypes.h>
#include <libdeflate.h>

#include "base/sizes.h"
#include "base/spool.h"

enum { PIECE = 64 * 1024 };

static tnsr_status fail_truncated(const struct input *input, int64_t found, int64_t needed,
                                  tnsr_error *error)
{
    return fail_data(error, "%s: truncated: it has %" PRId64 " bytes, but needs %" PRId64,
                     input->path, found, max64(needed, input->expected));
}

/* Reads up to `count` further bytes; fewer only at the end. */
static tnsr_status take(struct input *input, void *to, int64_t count, int64_t *got,
                        tnsr_error *error)
{
    const int64_t from_head = max64(0, min64(count, input->head_size - input->bytes.position));
    if (from_head)
        copy_bytes(to, input->head + input->bytes.position, from_head);
    const int64_t rest = fd_read_fully(input->bytes.fd, (char *)to + from_head, count - from_head);
    if (rest < 0)
        return fail_errno(error, input->path);
    input->bytes.position += *got = from_head + rest;
    return TNSR_OK;
}

static tnsr_status skip_to(struct input *input, int64_t offset, tnsr_error *error)
{
    char piece[PIECE];
    for (int64_t got = 1; got > 0 && input->bytes.position < offset;)
        TRY(take(input, piece, min64(PIECE, offset - input->bytes.position), &got, error));
    return TNSR_OK;
}

static tnsr_status stream_read(struct bytes *bytes, int64_t offset, void *to, int64_t count,
                               tnsr_error *error)
{
    struct input *input = (struct input *)bytes;
    int64_t got;
    if (offset < bytes->position)
        return fail_data(error, "%s: a pipe cannot be read twice", input->path);
    TRY(skip_to(input, offset, error));
    TRY(take(input, to, count, &got, error));
    return got == count ? TNSR_OK : fail_truncated(input, bytes->position, offset + count, error);
}

/* Its bytes and its status are set. */
static tnsr_status read_head(struct input *input, struct arena *arena,
                             const struct notifier *notifier, tnsr_error *error)
{
    input->arena = arena;
    input->notifier = notifier;
    input->path = input->bytes.label;
    if (input->status.kind == LOCATION_FOLDER)
        return TNSR_OK;
    input->is_stream = input->bytes.access == BYTES_FORWARD;
    input->size = input->is_stream ? -1 : input->status.size;
    if (!input->is_stream) {
        input->head_size = min64(INPUT_HEAD, input->size);
        return input->bytes.read(&input->bytes, 0, input->head, input->head_size, error);
    }
    input->bytes.read = stream_read;
    input->head_size = fd_read_fully(input->bytes.fd, input->head, INPUT_HEAD);
    return input->head_size < 0 ? fail_errno(error, input->path) : TNSR_OK;
}

tnsr_status input_adopt(struct input **out, struct arena *arena, int fd, const char *path,
                        const struct notifier *notifier, tnsr_error *error)
{
    *out = ARENA_NEW(arena, struct input, 1);
    TRY_ALLOC(*out, error);
    TRY(location_adopt(fd, path, &(*out)->bytes, &(*out)->status, error));
    return read_head(*out, arena, notifier, error);
}

tnsr_status input_open(struct input **out, struct arena *arena, const char *path,
                       const struct notifier *notifier, tnsr_error *error)
{
    *out = ARENA_NEW(arena, struct input, 1);
    TRY_ALLOC(*out, error);
    TRY(location_of(path)->open(path, arena, &(*out)->bytes, &(*out)->status, error));
    return read_head(*out, arena, notifier, error);
}

tnsr_status input_make_seekable(struct input *input, tnsr_error *error)
{
    if (input->size >= 0)
        return TNSR_OK;
    struct spool *spool;
    char piece[PIECE];
    TRY(spool_create(&spool, input->arena, 0, error));
    for (int64_t got = PIECE; got == PIECE;) {
        TRY(take(input, piece, PIECE, &got, error));
        TRY(spool_append(spool, piece, got, error));
    }
    input->bytes = bytes_of_file(spool->bytes.fd, input->path);
    input->size = spool->size;
    return TNSR_OK;
}

tnsr_status input_expect(struct input *input, int64_t end, tnsr_error *error)
{
    input->expected = end;
    if (input->size < 0 || input->size == end)
        return TNSR_OK;
    if (input->size < end)
        return fail_truncated(input, input->size, end, error);
    char first[INPUT_TAIL] = "";
    TRY(input->bytes.read(&input->bytes, end, first, min64(INPUT_TAIL, input->size - end), error));
    return input->on_surplus(input, first, input->size - end, error);
}

tnsr_status input_finish(struct input *input, tnsr_error *error)
{
    if (input->size >= 0 || !input->on_surplus)
        return TNSR_OK;
    char first[INPUT_TAIL] = "";
    int64_t got;
    TRY(skip_to(input, input->expected, error));
    if (input->bytes.position < input->expected)
        return fail_truncated(input, input->bytes.position, input->expected, error);
    TRY(take(input, first, INPUT_TAIL, &got, error));
    /* A device such as /dev/zero never ends. */
    if (input->status.kind != LOCATION_DEVICE)
        TRY(skip_to(input, INT64_MAX, error));
    input->size = input->bytes.position;
    return got ? input->on_surplus(input, first, input->size - input->expected, error) : TNSR_OK;
}

bool input_has_changed(const struct input *input)
{
    struct location_status now;
    return !input->is_stream &&
           location_adopt(input->bytes.fd, input->path, &(struct bytes){0}, &now, NULL) ==
               TNSR_OK &&
           !location_status_equal(&now, &input->status);
}

tnsr_status input_refresh(struct input *input, tnsr_error *error)
{
    struct location_status status;
    if (input->bytes.source)
        return TNSR_OK;
    TRY(location_adopt(input->bytes.fd, input->path, &(struct bytes){0}, &status, error));
    input->size = status.size;
    input->status = input->is_stream ? input->status : status;
    return TNSR_OK;
}

struct growth input_note_growth(const struct input *input, int64_t start, int64_t end)
{
    char ends[2][INPUT_HEAD] = {""};
    struct bytes bytes = input->bytes;
    const int64_t count = min64(INPUT_HEAD, end - start);
    if (bytes.source || bytes.read(&bytes, start, ends[0], count, NULL) != TNSR_OK ||
        bytes.read(&bytes, end - count, ends[1], count, NULL) != TNSR_OK)
        return (struct growth){0};
    return (struct growth){start, end, input->size, libdeflate_crc32(0, ends, sizeof ends)};
}

bool input_has_only_grown(const struct input *input, const struct growth *growth)
{
    struct location_status now;
    if (growth->end == 0 ||
        location_adopt(input->bytes.fd, input->path, &(struct bytes){0}, &now, NULL) != TNSR_OK ||
        max64(now.size, growth->size) == growth->end)
        return false;
    const struct growth present = input_note_growth(input, growth->start, growth->end);
    return present.end == growth->end && present.digest == growth->digest;
}

bool input_starts_with(const struct input *input, const char *signature, int64_t length)
{
    return input->head_size >= length && memcmp(input->head, signature, (size_t)length) == 0;
}
