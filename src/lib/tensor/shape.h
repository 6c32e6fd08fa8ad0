/* Shapes, and the text that spells them. */
#ifndef TNSR_TENSOR_SHAPE_H
#define TNSR_TENSOR_SHAPE_H

#include "base/arena.h"
#include "tensor/dtype.h"

/* Small enough that any count times any element size fits an int64_t. */
#define SHAPE_MAX_COUNT (INT64_C(1) << 58)

struct shape {
    int rank;
    int64_t dims[TNSR_MAX_RANK];
};

/* A shape whose extents lie elsewhere, for what there may be a million of. */
struct extents {
    int rank;
    const int64_t *dims;
};

/* For anything that has a rank and dims. The result lasts until the end of the block. */
#define SHAPE_OF(holder) ((const struct shape[]){shape_make((holder)->rank, (holder)->dims)})
#define ELEMENT_COUNT(holder) dims_count((holder)->rank, (holder)->dims)

struct shape_text {
    char text[TNSR_MAX_RANK * 21 + 4];
};

struct shape shape_make(int rank, const int64_t *dims);
/* Copies the extents into the arena. */
tnsr_status extents_keep(struct extents *extents, struct arena *arena, const struct shape *shape,
                         tnsr_error *error);
int64_t dims_count(int rank, const int64_t *dims);
/* C-order strides in elements. */
void dims_strides(int rank, const int64_t *dims, int64_t *strides);

static inline int64_t shape_count(const struct shape *shape)
{
    return dims_count(shape->rank, shape->dims);
}

/* The strides that users see: those of C order, but all 0 where the last extent is. */
void shape_strides(const struct shape *shape, int64_t *strides);
bool shape_equal(const struct shape *a, const struct shape *b);
struct shape shape_reversed(const struct shape *shape);
/* Fails with `status` on a negative extent or a count that overflows. */
tnsr_status shape_check(const struct shape *shape, tnsr_status status, tnsr_error *error);
/* Fills in one extent of -1, and checks that the shape has `count` elements. */
tnsr_status shape_fit(struct shape *shape, int64_t count, tnsr_error *error);

/* "[2,3]" */
struct shape_text dims_format(int rank, const int64_t *dims);
#define SHAPE_TEXT(shape) (dims_format((shape)->rank, (shape)->dims).text)

/* Reads "2,3", "2x3" or "". An extent may be negative; `*` reads as -1. */
tnsr_status shape_parse(const char *what, const char *text, struct shape *shape, tnsr_error *error);

/* "1x1000xf16", "f16" or "2x3": what follows the @ of a REF. */
struct spec {
    bool has_shape, has_dtype;
    bool big_endian; /* its dtype ends in "be" */
    bool follows_name;
    struct shape shape;
    tnsr_dtype dtype;
};

tnsr_status spec_parse(const char *text, struct spec *spec, tnsr_error *error);

#endif
