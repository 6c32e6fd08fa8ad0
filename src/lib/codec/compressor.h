/* Compresses a whole output as it is written, on several threads. */
#ifndef TNSR_CODEC_COMPRESSOR_H
#define TNSR_CODEC_COMPRESSOR_H

#include "base/bytes.h"
#include "codec/codec.h"

/* Puts a forward run in the place of `*bytes`. The filter is gzip or zstd, and what comes out does
 * not depend on the threads. */
tnsr_status compressor_begin(struct bytes *bytes, const struct filter *filter, int threads,
                             struct arena *arena, tnsr_error *error);
/* Writes the rest, and puts the old run back. */
tnsr_status compressor_end(struct bytes *bytes, tnsr_error *error);

#endif
