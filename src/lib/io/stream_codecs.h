/* The compressions that may lie around a whole file, behind one interface. */
#ifndef TNSR_IO_STREAM_CODECS_H
#define TNSR_IO_STREAM_CODECS_H

#include "base/dynlib.h"

/* Each step takes from the one and adds to the other. Neither count passes 1 GiB. */
struct stream_buffers {
    unsigned char *in, *out;
    size_t in_left, out_left;
};

enum stream_step { STREAM_GOES_ON, STREAM_HAS_ENDED, STREAM_IS_DAMAGED, STREAM_NEEDS_MEMORY };

struct stream_codec {
    const char *name, *extension;
    struct dynlib *library; /* NULL where it is linked */
    /* Whether a stream begins there. NULL where one is never followed by another. */
    bool (*begins)(const unsigned char *bytes, int64_t count);
    bool has_long_signature; /* so raw data will not have it by chance */
    size_t state_size;
    bool (*start)(void *state);
    enum stream_step (*step)(void *state, struct stream_buffers *);
    void (*end)(void *state); /* optional */
};

extern const struct stream_codec stream_gzip, stream_zlib, stream_zstd, stream_bzip2, stream_xz;
extern struct dynlib bzip2_library;

/* These two give NULL where there is none. */
const struct stream_codec *stream_codec_of_signature(const unsigned char *bytes, int64_t count);
const struct stream_codec *stream_codec_of_extension(const char *path, size_t length);
/* The length of a path, or of its first `length` bytes, without such an extension. */
size_t stream_codec_strip(const char *path, size_t length);

#endif
