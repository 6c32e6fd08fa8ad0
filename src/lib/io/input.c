/* Opens a file or a pipe, keeps its first bytes, and checks that it ends where it should. */
#include "io/input.h"

#include <inttypes.h>
#include <libdeflate.h>

#include "base/sizes.h"
#include "base/spool.h"
#include "io/decompressor.h"

enum { PIECE = 64 * 1024 };

static tnsr_status fail_truncated(const struct input *input, int64_t found, int64_t needed,
                                  tnsr_error *error)
{
    return fail_data(error, "%s: truncated: it has %" PRId64 " bytes, but needs %" PRId64,
                     input->path, found, max64(needed, input->expected));
}

/* These two read up to `count` further bytes; fewer only at the end. */
static tnsr_status pull(struct input *input, void *to, int64_t count, int64_t *got,
                        tnsr_error *error)
{
    if (input->decompressor)
        return decompressor_read(input->decompressor, to, count, got, error);
    *got = fd_read_fully(input->bytes.fd, to, count);
    return *got < 0 ? fail_errno(error, input->path) : TNSR_OK;
}

static tnsr_status take(struct input *input, void *to, int64_t count, int64_t *got,
                        tnsr_error *error)
{
    const int64_t from_head = max64(0, min64(count, input->head_size - input->bytes.position));
    if (from_head)
        copy_bytes(to, input->head + input->bytes.position, from_head);
    TRY(pull(input, (char *)to + from_head, count - from_head, got, error));
    input->bytes.position += *got += from_head;
    /* A few bytes can stand for terabytes. */
    if (input->decompressor && input->on_surplus && input->bytes.position - PIECE > input->expected)
        return fail_data(error,
                         "%s: it decompresses to more than the %" PRId64 " bytes that its "
                         "header states",
                         input->path, input->expected);
    return TNSR_OK;
}

static tnsr_status skip_to(struct input *input, int64_t offset, tnsr_error *error)
{
    char piece[PIECE];
    for (int64_t got = 1; got > 0 && input->bytes.position < offset;)
        TRY(take(input, piece, min64(PIECE, offset - input->bytes.position), &got, error));
    return TNSR_OK;
}

static tnsr_status spool_rest(struct input *input, tnsr_error *error)
{
    struct spool *spool;
    char piece[PIECE];
    int64_t got;
    if (input->decompressor && !input->is_stream && input->bytes.position > input->head_size) {
        decompressor_rewind(input->decompressor);
        TRY(pull(input, input->head, INPUT_HEAD, &got, error));
        input->bytes.position = 0;
    }
    TRY(spool_create(&spool, input->arena, 0, error));
    TRY(spool_append(spool, input->head, min64(input->head_size, input->bytes.position), error));
    TRY(spool_reserve(spool, input->bytes.position, error));
    do {
        TRY(take(input, piece, PIECE, &got, error));
        TRY(spool_append(spool, piece, got, error));
    } while (got == PIECE);
    input->spool = spool;
    spool->bytes.label = input->path;
    input->size = spool->size;
    return input->on_surplus ? input_expect(input, input->expected, error) : TNSR_OK;
}

static tnsr_status read_forward(struct input *input, int64_t offset, void *to, int64_t count,
                                int64_t *got, tnsr_error *error)
{
    if (offset + count <= input->head_size) {
        copy_bytes(to, input->head + offset, *got = count);
        return TNSR_OK;
    }
    if (input->bytes.position <= input->head_size)
        input->bytes.position = min64(offset, input->head_size);
    if (offset < input->bytes.position && input->is_stream && !input->spool)
        return fail_data(error, "%s: a pipe cannot be read twice", input->path);
    if (offset < input->bytes.position && !input->spool)
        TRY(spool_rest(input, error));
    if (input->spool) {
        *got = max64(0, min64(count, input->spool->size - offset));
        return input->spool->bytes.read(&input->spool->bytes, offset, to, *got, error);
    }
    TRY(skip_to(input, offset, error));
    return take(input, to, count, got, error);
}

tnsr_status input_read_some(struct input *input, int64_t offset, void *to, int64_t count,
                            int64_t *got, tnsr_error *error)
{
    if (input->bytes.access != BYTES_FORWARD) {
        *got = max64(0, min64(count, input->size - offset));
        return input->bytes.read(&input->bytes, offset, to, *got, error);
    }
    pthread_mutex_lock(&input->lock);
    const tnsr_status status = read_forward(input, offset, to, count, got, error);
    pthread_mutex_unlock(&input->lock);
    return status;
}

static tnsr_status stream_read(struct bytes *bytes, int64_t offset, void *to, int64_t count,
                               tnsr_error *error)
{
    struct input *input = (struct input *)bytes;
    int64_t got;
    TRY(input_read_some(input, offset, to, count, &got, error));
    return got == count ? TNSR_OK : fail_truncated(input, bytes->position, offset + count, error);
}

/* Its bytes and its status are set. */
static tnsr_status read_head(struct input *input, struct arena *arena,
                             const struct notifier *notifier, tnsr_error *error)
{
    input->arena = arena;
    input->notifier = notifier;
    input->path = input->bytes.label;
    input->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    if (input->status.kind == LOCATION_FOLDER)
        return TNSR_OK;
    if (input->bytes.access != BYTES_FORWARD) {
        input->size = input->status.size;
        input->head_size = min64(INPUT_HEAD, input->size);
        return input->bytes.read(&input->bytes, 0, input->head, input->head_size, error);
    }
    input->is_stream = !input->decompressor || input->decompressor->from->is_stream;
    input->size = -1;
    input->bytes.read = stream_read;
    return pull(input, input->head, INPUT_HEAD, &input->head_size, error);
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

tnsr_status input_open_compressed(struct input **out, struct arena *arena, struct input *from,
                                  const struct stream_codec *codec, int64_t start, int64_t end,
                                  tnsr_error *error)
{
    *out = ARENA_NEW(arena, struct input, 1);
    TRY_ALLOC(*out, error);
    (*out)->bytes = (struct bytes){
        .access = BYTES_FORWARD, .cost = COST_OF_FILE, .label = from->path, .fd = -1};
    (*out)->status = from->status;
    TRY(decompressor_open(&(*out)->decompressor, arena, codec, from, start, end, error));
    return read_head(*out, arena, from->notifier, error);
}

tnsr_status input_make_seekable(struct input *input, tnsr_error *error)
{
    pthread_mutex_lock(&input->lock);
    const tnsr_status status = input->size < 0 ? spool_rest(input, error) : TNSR_OK;
    if (input->spool && input->bytes.access == BYTES_FORWARD)
        input->bytes = input->spool->bytes;
    pthread_mutex_unlock(&input->lock);
    return status;
}

tnsr_status input_expect(struct input *input, int64_t end, tnsr_error *error)
{
    input->expected = end;
    if (input->size < 0 || input->size == end)
        return TNSR_OK;
    if (input->size < end)
        return fail_truncated(input, input->size, end, error);
    char first[INPUT_TAIL] = "";
    struct bytes *bytes = input->spool ? &input->spool->bytes : &input->bytes;
    TRY(bytes->read(bytes, end, first, min64(INPUT_TAIL, input->size - end), error));
    return input->on_surplus(input, first, input->size - end, error);
}

tnsr_status input_finish(struct input *input, tnsr_error *error)
{
    if (input->size >= 0 || !input->on_surplus || !(input->is_stream || input->must_be_drained))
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
    if (input->decompressor)
        return input_has_changed(input->decompressor->from);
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
