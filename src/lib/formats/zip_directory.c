/* Finds where a stored member's bytes begin, which libzip does not tell: the central directory has
 * the offset of each local header, and that has its own length. See PKWARE's APPNOTE.TXT, 4.3. */
#include <stdlib.h>

#include "base/sizes.h"
#include "formats/zip.h"
#include "io/cursor.h"

enum {
    LOCAL_SIGNATURE = 0x04034b50,
    CENTRAL_SIGNATURE = 0x02014b50,
    END_SIGNATURE = 0x06054b50,
    ZIP64_LOCATOR_SIGNATURE = 0x07064b50,
    ZIP64_EXTRA = 1,
};
enum { LOCAL_BYTES = 30, END_BYTES = 22, ZIP64_LOCATOR_BYTES = 20, LONGEST_COMMENT = 65535 };

static int64_t integer_at(struct cursor *c, int64_t position, int size)
{
    c->position = position;
    return cursor_integer(c, size);
}

/* The end record is the last thing in the archive, but for a comment. Returns -1 without one. */
static int64_t find_directory(struct cursor *c)
{
    const int64_t last = c->end - END_BYTES;
    int64_t end = last >= 0 && integer_at(c, last, 4) == END_SIGNATURE ? last : -1;
    if (end < 0)
        for (int64_t at = max64(last - LONGEST_COMMENT, 0); at < last; at++)
            if (integer_at(c, at, 4) == END_SIGNATURE)
                end = at;
    if (end < 0)
        return -1;
    const int64_t locator = end - ZIP64_LOCATOR_BYTES;
    if (locator < 0 || integer_at(c, locator, 4) != ZIP64_LOCATOR_SIGNATURE)
        return integer_at(c, end + 16, 4);
    const int64_t zip64_end = integer_at(c, locator + 8, 8);
    return zip64_end >= 0 && zip64_end < locator ? integer_at(c, zip64_end + 48, 8) : -1;
}

/* Reads the record at the cursor, and leaves that at the next. A size or offset that does not fit
 * 32 bits is all ones, and stands in the Zip64 extra field, in this order. */
static int64_t read_header_offset(struct cursor *c)
{
    const int64_t start = c->position;
    const int wide_sizes =
        (integer_at(c, start + 20, 4) == UINT32_MAX) + (integer_at(c, start + 24, 4) == UINT32_MAX);
    const int64_t extra = start + 46 + integer_at(c, start + 28, 2);
    const int64_t comment = extra + integer_at(c, start + 30, 2);
    const int64_t next = comment + integer_at(c, start + 32, 2);
    int64_t offset = integer_at(c, start + 42, 4);
    for (int64_t at = extra; offset == UINT32_MAX && at + 4 <= comment;
         at += 4 + integer_at(c, at + 2, 2))
        if (integer_at(c, at, 2) == ZIP64_EXTRA)
            offset = integer_at(c, at + 4 + INT64_C(8) * wide_sizes, 8);
    c->position = next;
    return offset;
}

/* What is not understood here stays at -1, and is read through libzip. */
static tnsr_status read_directory(struct zip_archive *archive, tnsr_error *error)
{
    struct cursor c = {archive->window.from, 0, archive->window.size, "the zip archive's directory",
                       &(tnsr_error){0}};
    archive->header_offsets = malloc((size_t)archive->count * sizeof *archive->header_offsets);
    TRY_ALLOC(archive->header_offsets, error);
    int64_t record = find_directory(&c);
    for (int64_t i = 0; i < archive->count; i++) {
        archive->header_offsets[i] = -1;
        if (record < 0 || record >= c.end || integer_at(&c, record, 4) != CENTRAL_SIGNATURE)
            continue;
        c.position = record;
        archive->header_offsets[i] = read_header_offset(&c);
        record = c.position;
    }
    return TNSR_OK;
}

/* The name must be the member's, in case libzip went by another directory than the last. */
static tnsr_status read_local_header(const struct zip_member *member, int64_t start,
                                     int64_t *offset, tnsr_error *error)
{
    const struct zip_window *window = &member->archive->window;
    const int64_t length = (int64_t)strlen(member->stat.name);
    unsigned char header[LOCAL_BYTES + 4096];
    uint32_t signature;
    if (start < 0 || length > (int64_t)sizeof header - LOCAL_BYTES ||
        start > window->size - LOCAL_BYTES - length)
        return TNSR_OK;
    TRY(window->from->read(window->from, start, header, LOCAL_BYTES + length, error));
    copy_bytes(&signature, header, sizeof signature);
    if (signature == LOCAL_SIGNATURE && (header[26] | header[27] << 8) == length &&
        memcmp(header + LOCAL_BYTES, member->stat.name, (size_t)length) == 0)
        *offset = start + LOCAL_BYTES + length + (header[28] | header[29] << 8);
    return TNSR_OK;
}

tnsr_status zip_member_locate(struct zip_member *member, int64_t *offset, tnsr_error *error)
{
    struct zip_archive *archive = member->archive;
    const zip_stat_t *stat = &member->stat;
    *offset = -1;
    if (stat->comp_method != ZIP_CM_STORE || stat->encryption_method != ZIP_EM_NONE ||
        stat->size == 0 || stat->size != stat->comp_size)
        return TNSR_OK;
    pthread_mutex_lock(&archive->lock);
    const tnsr_status status = archive->header_offsets ? TNSR_OK : read_directory(archive, error);
    pthread_mutex_unlock(&archive->lock);
    TRY(status);
    TRY(read_local_header(member, archive->header_offsets[stat->index], offset, error));
    if (*offset < 0 || (int64_t)stat->size <= archive->window.size - *offset)
        return TNSR_OK;
    return zip_window_fail(&archive->window, member->bytes.label, "the member ends early", error);
}
