/* Feeds a codec from an input. Streams that follow each other count as one, as they do for zcat. */
#include "io/decompressor.h"

#include "base/sizes.h"

/* A gzip header is best seen whole, and its extra field may have 64 KiB. */
enum { BUFFER_BYTES = 128 * 1024, HEADER_BYTES = 72 * 1024, LARGEST_STEP = 1 << 30 };

static void end_stream(void *object)
{
    struct decompressor *d = object;
    if (d->is_in_stream && d->codec->end)
        d->codec->end(d->state);
    d->is_in_stream = false;
}

void decompressor_rewind(struct decompressor *d)
{
    end_stream(d);
    d->offset = d->start;
    d->buffers = (struct stream_buffers){d->buffer};
    d->has_all = d->has_ended_one = false;
}

tnsr_status decompressor_open(struct decompressor **out, struct arena *arena,
                              const struct stream_codec *codec, struct input *from, int64_t start,
                              int64_t end, tnsr_error *error)
{
    if (codec->library)
        TRY(dynlib_need(codec->library, from->path, error));
    struct decompressor *d = *out = ARENA_NEW(arena, struct decompressor, 1);
    TRY_ALLOC(d, error);
    *d = (struct decompressor){codec,
                               from,
                               start,
                               end,
                               .buffer = arena_bulk(arena, BUFFER_BYTES),
                               .state = arena_bulk(arena, (int64_t)codec->state_size)};
    TRY_ALLOC(d->buffer && d->state, error);
    decompressor_rewind(d);
    return arena_defer(arena, end_stream, d, error);
}

static tnsr_status refill(struct decompressor *d, tnsr_error *error)
{
    struct stream_buffers *b = &d->buffers;
    const int64_t room = BUFFER_BYTES - (int64_t)b->in_left;
    int64_t got;
    b->in = memmove(d->buffer, b->in, b->in_left);
    TRY(input_read_some(d->from, d->offset, b->in + b->in_left, min64(room, d->end - d->offset),
                        &got, error));
    d->offset += got;
    b->in_left += (size_t)got;
    d->has_all = got < room;
    return TNSR_OK;
}

static tnsr_status fail_step(const struct decompressor *d, enum stream_step step, tnsr_error *error)
{
    const char *path = d->from->path, *name = d->codec->name;
    if (step == STREAM_NEEDS_MEMORY)
        return with_hint(fail_data(error,
                                   "%s: its %s window is past the limit of 128 MiB, or of "
                                   "the memory that is free",
                                   path, name),
                         error, "decompress it with %s first", name);
    if (step == STREAM_IS_DAMAGED)
        return fail_data(error, "%s: its %s data is damaged", path, name);
    return fail_data(error, "%s: truncated: its %s data ends too soon", path, name);
}

/* Begins the next stream, if there is one. Zeros may pad the one before. */
static tnsr_status begin_stream(struct decompressor *d, tnsr_error *error)
{
    struct stream_buffers *b = &d->buffers;
    if (d->has_ended_one && !d->codec->begins)
        return TNSR_OK;
    for (;; b->in++, b->in_left--) {
        if (b->in_left < HEADER_BYTES && !d->has_all)
            TRY(refill(d, error));
        if (!d->has_ended_one || b->in_left == 0 || *b->in)
            break;
    }
    if (d->has_ended_one && b->in_left == 0)
        return TNSR_OK;
    if (d->has_ended_one && !d->codec->begins(b->in, (int64_t)b->in_left))
        return fail_data(error, "%s: other bytes follow its %s data", d->from->path,
                         d->codec->name);
    d->is_in_stream = d->codec->start(d->state);
    return d->is_in_stream ? TNSR_OK : fail_memory(error);
}

tnsr_status decompressor_read(struct decompressor *d, void *to, int64_t count, int64_t *got,
                              tnsr_error *error)
{
    struct stream_buffers *b = &d->buffers;
    for (*got = 0; *got < count; *got = b->out - (unsigned char *)to) {
        if (!d->is_in_stream)
            TRY(begin_stream(d, error));
        if (!d->is_in_stream)
            break;
        if (b->in_left == 0 && !d->has_all)
            TRY(refill(d, error));
        b->out = (unsigned char *)to + *got;
        b->out_left = (size_t)min64(count - *got, LARGEST_STEP);
        const size_t before = b->in_left + b->out_left;
        const enum stream_step step = d->codec->step(d->state, b);
        if (step == STREAM_HAS_ENDED) {
            end_stream(d);
            d->has_ended_one = true;
        } else if (step != STREAM_GOES_ON || b->in_left + b->out_left == before) {
            return fail_step(d, step, error);
        }
    }
    return TNSR_OK;
}
