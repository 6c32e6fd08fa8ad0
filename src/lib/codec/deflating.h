/* One deflate stream, made of pieces that threads compress side by side. */
#ifndef TNSR_CODEC_DEFLATING_H
#define TNSR_CODEC_DEFLATING_H

#include "base/spool.h"

struct deflating {
    struct bytes bytes;  /* it takes all `size` bytes, in order; the turn may be NULL */
    struct spool *spool; /* which the stream is added to */
    int level;
    int64_t size, stored_size;
    bool is_wrapped;
    uint32_t checksum; /* CRC-32, or Adler-32 if it is wrapped */
};

struct deflating deflating_begin(struct spool *spool, int level, int64_t size, const char *label);

/* Before any bytes, for a stream of filtered pixels with zlib's header and checksum. */
tnsr_status deflating_wrap(struct deflating *deflating, tnsr_error *error);

#endif
