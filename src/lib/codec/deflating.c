/* zlib, since libdeflate cannot leave a stream open for the next piece. */
#include "codec/deflating.h"

#include <endian.h>
#include <libdeflate.h>
#include <stdlib.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/pool.h"
#include "base/sizes.h"

enum { LARGEST_PIECE = 4 << 20, RAW_WINDOW_BITS = -15, MEMORY_LEVEL = 8, FLUSH_BYTES = 16 };

static tnsr_status add_piece(struct deflating *d, z_stream *stream, bool is_last,
                             const struct ticket *ticket, tnsr_error *error)
{
    const uInt count = stream->avail_in, room = (uInt)deflateBound(stream, count) + FLUSH_BYTES;
    const uint32_t checksum = d->is_wrapped ? libdeflate_adler32(1, stream->next_in, count)
                                            : libdeflate_crc32(0, stream->next_in, count);
    unsigned char *coded = stream->next_out = malloc(stream->avail_out = room);
    TRY_ALLOC(coded, error);
    const int outcome = deflate(stream, is_last ? Z_FINISH : Z_SYNC_FLUSH);
    tnsr_status status;
    if (outcome != (is_last ? Z_STREAM_END : Z_OK) || stream->avail_out == 0)
        status = fail_data(error, "%s: it cannot be compressed", d->bytes.label);
    else if (ticket)
        status = ticket_wait(ticket, error);
    else
        status = TNSR_OK;
    if (status == TNSR_OK) {
        status = spool_append(d->spool, coded, room - stream->avail_out, error);
        d->stored_size += room - stream->avail_out;
        d->checksum = (uint32_t)(d->is_wrapped ? adler32_combine : crc32_combine)(d->checksum,
                                                                                  checksum, count);
    }
    free(coded);
    TRY(status);
    return is_last && d->is_wrapped
               ? spool_append(d->spool, &(uint32_t){htobe32(d->checksum)}, 4, error)
               : TNSR_OK;
}

static tnsr_status write_in_order(struct bytes *bytes, int64_t offset, const void *from,
                                  int64_t count, const struct ticket *ticket, tnsr_error *error)
{
    struct deflating *d = (struct deflating *)bytes;
    z_stream stream = {0};
    tnsr_status status = TNSR_OK;
    TRY_ALLOC(deflateInit2(&stream, d->level, Z_DEFLATED, RAW_WINDOW_BITS, MEMORY_LEVEL,
                           d->is_wrapped ? Z_FILTERED : Z_DEFAULT_STRATEGY) == Z_OK,
              error);
    for (int64_t done = 0; done < count && status == TNSR_OK; done += LARGEST_PIECE) {
        stream.next_in = (const unsigned char *)from + done;
        stream.avail_in = (uInt)min64(LARGEST_PIECE, count - done);
        status = add_piece(d, &stream, offset + done + stream.avail_in == d->size, ticket, error);
    }
    deflateEnd(&stream);
    return status;
}

struct deflating deflating_begin(struct spool *spool, int level, int64_t size, const char *label)
{
    return (struct deflating){
        .bytes = {.write_in_order = write_in_order, .access = BYTES_FORWARD, .label = label},
        .spool = spool,
        .level = level,
        .size = size};
}

tnsr_status deflating_wrap(struct deflating *deflating, tnsr_error *error)
{
    deflating->is_wrapped = true;
    deflating->checksum = 1;
    return spool_append(deflating->spool, "\x78\x9c", 2, error);
}
