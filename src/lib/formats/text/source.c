/* Reads a text file a line or a batch of lines at a time, converting UTF-16 first. */
#include <errno.h>
#include <iconv.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "formats/text/text.h"

enum { FIRST_CAPACITY = 64 * 1024 };

static void close_converter(void *converter)
{
    iconv_close(converter);
}

/* Windows tools save text as UTF-16, and say so in a byte-order mark. */
static tnsr_status convert_utf16(struct text_source *source, struct container *container,
                                 tnsr_error *error)
{
    struct spool *spool;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return fail_errno(error, source->path);
    TRY(arena_defer(container->input->arena, close_converter, converter, error));
    TRY(spool_create(&spool, container->input->arena, container->options->spool_memory, error));
    for (int64_t offset = 0; offset < source->size;) {
        char wide[16 * 1024], narrow[2 * sizeof wide], *in = wide, *out = narrow;
        size_t left = (size_t)min64(sizeof wide, source->size - offset), room = sizeof narrow;
        TRY(source->bytes->read(source->bytes, offset, wide, (int64_t)left, error));
        iconv(converter, &in, &left, &out, &room);
        if (in == wide)
            return fail_data(error, "%s: the UTF-16 text is damaged at byte %" PRId64, source->path,
                             offset);
        offset += in - wide;
        TRY(spool_append(spool, narrow, out - narrow, error));
    }
    source->bytes = &spool->bytes;
    source->size = spool->size;
    return TNSR_OK;
}

static void free_buffer(void *source)
{
    free(((struct text_source *)source)->buffer);
}

tnsr_status text_source_open(struct text_source **out, struct container *container,
                             tnsr_error *error)
{
    struct input *input = container->input;
    struct text_source *source = *out = ARENA_NEW(container->input->arena, struct text_source, 1);
    TRY_ALLOC(source, error);
    TRY(input_make_seekable(input, error));
    *source = (struct text_source){&input->bytes, input->path,
                                   input_starts_with(input, "\xef\xbb\xbf", 3) ? 3 : 0, input->size,
                                   .capacity = FIRST_CAPACITY};
    source->buffer = malloc(FIRST_CAPACITY + 1);
    TRY_ALLOC(source->buffer, error);
    TRY(arena_defer(container->input->arena, free_buffer, source, error));
    TRY(spool_create(&source->joined, input->arena, INT64_MAX, error));
    if (input_starts_with(input, "\xff\xfe", 2) || input_starts_with(input, "\xfe\xff", 2))
        return convert_utf16(source, container, error);
    return TNSR_OK;
}

void text_source_seek(struct text_source *source, int64_t offset, int64_t line)
{
    source->offset = offset;
    source->at = source->end = source->buffer;
    source->buffer[0] = '\0';
    source->line = line;
}

void text_source_rewind(struct text_source *source)
{
    text_source_seek(source, source->start, source->lines_before);
}

tnsr_status text_source_refuse_line(const struct text_source *source, tnsr_error *error)
{
    return fail_data(error, "%s: line %" PRId64 " is longer than the limit of 1 GiB", source->path,
                     source->line + 1);
}

/* Reads more after what is unread. `*more` is false at the end of the text. */
static tnsr_status refill(struct text_source *source, bool *more, tnsr_error *error)
{
    *more = source->offset < source->size;
    if (!*more)
        return TNSR_OK;
    const int64_t kept = source->end - source->at;
    memmove(source->buffer, source->at, (size_t)kept);
    if (kept == source->capacity) {
        if (kept >= TEXT_MAX_LINE)
            return text_source_refuse_line(source, error);
        char *grown = realloc(source->buffer, (size_t)(2 * kept + 1));
        TRY_ALLOC(grown, error);
        source->buffer = grown;
        source->capacity *= 2;
    }
    const int64_t count = min64(source->capacity - kept, source->size - source->offset);
    source->at = source->buffer;
    source->end = source->at + kept + count;
    *source->end = '\0';
    TRY(source->bytes->read(source->bytes, source->offset, source->at + kept, count, error));
    source->offset += count;
    if (memchr(source->at + kept, '\0', (size_t)count))
        return fail_data(error, "%s: not UTF-8 text: it holds NUL bytes", source->path);
    return TNSR_OK;
}

tnsr_status text_source_need(struct text_source *source, int64_t count, tnsr_error *error)
{
    for (bool more = true; more && source->end - source->at < count;)
        TRY(refill(source, &more, error));
    return TNSR_OK;
}

tnsr_status text_source_line(struct text_source *source, char **line, tnsr_error *error)
{
    /* One byte past the ending must be in view, to tell CRLF from a lone CR. */
    char *ending = source->at + strcspn(source->at, "\r\n");
    for (bool more = true; more && source->end - ending < 2;
         ending = source->at + strcspn(source->at, "\r\n"))
        TRY(refill(source, &more, error));
    *line = source->at < source->end ? source->at : NULL;
    source->at = ending + (*ending != '\0') + (ending[0] == '\r' && ending[1] == '\n');
    *ending = '\0';
    source->line++;
    return TNSR_OK;
}

/* Short stretches are counted in bytes, so that the loop takes many at a time. */
static int64_t count_lines(const char *at, const char *end)
{
    enum { STRETCH = 128 };
    int64_t count = 0;
    for (; end - at >= STRETCH; at += STRETCH) {
        uint8_t own = 0;
        for (int i = 0; i < STRETCH; i++)
            own += text_ends_line(at + i);
        count += own;
    }
    while (at < end)
        count += text_ends_line(at++);
    return count;
}

static tnsr_status take(struct text_source *source, struct spool *text, const char *endings,
                        int64_t longest, bool *is_too_long, tnsr_error *error)
{
    for (bool more = true, is_done = false; !is_done;) {
        /* The last byte stays until the next is in view, to tell CRLF from a lone CR. */
        const char *last = source->end - (more && source->at < source->end),
                   *cut = source->at +
                          min64(max64(TEXT_BATCH_BYTES - text->size, 0), last - source->at);
        cut += strcspn(cut, endings);
        is_done = cut < last || !more;
        cut = cut < last ? cut + 1 + (cut[0] == '\r' && cut[1] == '\n') : last;
        TRY(spool_append(text, source->at, cut - source->at, error));
        source->line += count_lines(source->at, cut);
        source->at += cut - source->at;
        *is_too_long = !is_done && text->size > TEXT_BATCH_BYTES + longest;
        if (*is_too_long)
            return TNSR_OK;
        if (!is_done)
            TRY(refill(source, &more, error));
    }
    return TNSR_OK;
}

tnsr_status text_source_take(struct text_source *source, struct spool *text, const char *endings,
                             int64_t longest, bool *is_too_long, tnsr_error *error)
{
    const tnsr_status status = take(source, text, endings, longest, is_too_long, error);
    text->size = status == TNSR_OK ? text->size : 0;
    return status;
}
