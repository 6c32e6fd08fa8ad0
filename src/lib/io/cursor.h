/* Reads a header's small fields one after another. After a failure every read gives zeros, so a
 * parser need check only before it loops or trusts what it has read. */
#ifndef TNSR_IO_CURSOR_H
#define TNSR_IO_CURSOR_H

#include "base/bytes.h"

/* Set the first five fields. */
struct cursor {
    struct bytes *bytes;
    int64_t position, end;
    const char *what; /* "the GGUF header" */
    tnsr_error *error;
    bool big_endian;
    tnsr_status status;
    int64_t buffer_start, buffer_end;
    unsigned char buffer[16 * 1024];
};

/* Each of these keeps the first failure, and returns the status. The first says that what is read
 * is damaged, and the second that it has more things than the limit. */
tnsr_status cursor_fail(struct cursor *cursor, const char *format, ...) PRINTF_LIKE(2);
tnsr_status cursor_limit(struct cursor *cursor, int64_t count, int64_t limit, const char *things);
tnsr_status cursor_check_memory(struct cursor *cursor, const void *pointer);
/* Fails unless that many items of that size are left. */
tnsr_status cursor_need(struct cursor *cursor, int64_t count, int64_t size);
tnsr_status cursor_skip(struct cursor *cursor, int64_t count);
tnsr_status cursor_read(struct cursor *cursor, void *to, int64_t count);

/* An unsigned number of up to 8 bytes. One of 2^63 or more comes out negative. */
int64_t cursor_integer(struct cursor *cursor, int size);
/* A copy of the next bytes with a NUL after it; empty after a failure. */
const char *cursor_text(struct cursor *cursor, struct arena *arena, int64_t count);

#endif
