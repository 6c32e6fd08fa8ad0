/* Reads what a range of an input decompresses to, from its start to its end. */
#ifndef TNSR_IO_DECOMPRESSOR_H
#define TNSR_IO_DECOMPRESSOR_H

#include "io/input.h"
#include "io/stream_codecs.h"

struct decompressor {
    const struct stream_codec *codec;
    struct input *from;
    int64_t start, end; /* the end may lie past the input's */
    int64_t offset;     /* of the next byte to be fetched */
    unsigned char *buffer;
    struct stream_buffers buffers;
    void *state;
    bool has_all, is_in_stream, has_ended_one;
};

tnsr_status decompressor_open(struct decompressor **out, struct arena *arena,
                              const struct stream_codec *codec, struct input *from, int64_t start,
                              int64_t end, tnsr_error *error);
/* Gives fewer than `count` bytes only at the end, by when every checksum has been checked. */
tnsr_status decompressor_read(struct decompressor *d, void *to, int64_t count, int64_t *got,
                              tnsr_error *error);
/* Not for a pipe. */
void decompressor_rewind(struct decompressor *d);

#endif
