/* One deflate stream, made of pieces that threads compress side by side. */
#ifndef TNSR_STORE_DEFLATING_H
#define TNSR_STORE_DEFLATING_H

#include "base/spool.h"

struct deflating {
    struct bytes bytes;  /* it takes all `size` bytes, in order; the turn may be NULL */
    struct spool *spool; /* which the stream is added to */
    int level;
    int64_t size, stored_size;
    uint32_t crc;
};

struct deflating deflating_begin(struct spool *spool, int level, int64_t size, const char *label);

#endif
