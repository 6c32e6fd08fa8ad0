/* What the reader and the writer of PNG images share. */
#ifndef TNSR_FORMATS_PNG_STATE_H
#define TNSR_FORMATS_PNG_STATE_H

#include <png.h>

#include "container/format.h"

/* libpng reports failure by a long jump, so each function that calls it begins with setjmp. */
struct png_state {
    struct bytes *file;
    bool writes;
    png_structp png;
    png_infop info;
    int passes;
    bool keeps_indices; /* of a palette */
    bool has_palette;
    int64_t position;
    png_bytep row;
    int64_t row_bytes;
    tnsr_error failure;
};

tnsr_status png_state_create(struct png_state **out, struct arena *arena, struct bytes *file,
                             bool writes, tnsr_error *error);
tnsr_status png_state_fail(const struct png_state *state, tnsr_error *error);

/* png_write.c */
tnsr_status png_begin(struct writer *writer, tnsr_error *error);
tnsr_status png_create_store(struct writer *writer, int index, struct arena *arena,
                             struct store **store, tnsr_error *error);
tnsr_status png_end(struct writer *writer, tnsr_error *error);

#endif
