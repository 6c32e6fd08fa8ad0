/* A buffered reader of integers and text, which keeps its first failure. */
#include "io/cursor.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/sizes.h"

tnsr_status cursor_fail(struct cursor *cursor, const char *format, ...)
{
    char why[256];
    va_list args;
    if (cursor->status != TNSR_OK)
        return cursor->status;
    va_start(args, format);
    vsnprintf(why, sizeof why, format, args);
    va_end(args);
    return cursor->status = fail_data(cursor->error, "%s: %s is damaged near byte %" PRId64 ": %s",
                                      cursor->bytes->label, cursor->what, cursor->position, why);
}

tnsr_status cursor_limit(struct cursor *cursor, int64_t count, int64_t limit, const char *things)
{
    if (cursor->status == TNSR_OK && (count < 0 || count > limit))
        cursor->status = fail_data(cursor->error, "%s: %s has more %s than the limit of %" PRId64,
                                   cursor->bytes->label, cursor->what, things, limit);
    return cursor->status;
}

tnsr_status cursor_check_memory(struct cursor *cursor, const void *pointer)
{
    return pointer || cursor->status != TNSR_OK ? cursor->status
                                                : (cursor->status = fail_memory(cursor->error));
}

tnsr_status cursor_need(struct cursor *cursor, int64_t count, int64_t size)
{
    int64_t bytes;
    if (cursor->status == TNSR_OK && (count < 0 || __builtin_mul_overflow(count, size, &bytes) ||
                                      bytes > cursor->end - cursor->position))
        cursor->status =
            fail_data(cursor->error, "%s: %s is truncated or damaged: it runs past byte %" PRId64,
                      cursor->bytes->label, cursor->what, cursor->end);
    return cursor->status;
}

tnsr_status cursor_skip(struct cursor *cursor, int64_t count)
{
    TRY(cursor_need(cursor, count, 1));
    cursor->position += count;
    return TNSR_OK;
}

tnsr_status cursor_read(struct cursor *c, void *to, int64_t count)
{
    TRY(cursor_need(c, count, 1));
    for (int64_t done = 0, taken; done < count; done += taken, c->position += taken) {
        if (c->position < c->buffer_start || c->position >= c->buffer_end) {
            c->buffer_start = c->position;
            c->buffer_end = min64(c->end, c->position + (int64_t)sizeof c->buffer);
            TRY(c->status = c->bytes->read(c->bytes, c->position, c->buffer,
                                           c->buffer_end - c->position, c->error));
        }
        taken = min64(count - done, c->buffer_end - c->position);
        copy_bytes((char *)to + done, c->buffer + (c->position - c->buffer_start), taken);
    }
    return TNSR_OK;
}

int64_t cursor_integer(struct cursor *cursor, int size)
{
    uint64_t value = 0;
    if (cursor_read(cursor, &value, size) != TNSR_OK)
        return 0;
    return (int64_t)(cursor->big_endian && size > 0 ? __builtin_bswap64(value) >> (64 - 8 * size)
                                                    : value);
}

const char *cursor_text(struct cursor *cursor, struct arena *arena, int64_t count)
{
    char *text = cursor_need(cursor, count, 1) == TNSR_OK ? arena_alloc(arena, count + 1, 1) : NULL;
    return cursor_check_memory(cursor, text) == TNSR_OK &&
                   cursor_read(cursor, text, count) == TNSR_OK && text
               ? text
               : "";
}
