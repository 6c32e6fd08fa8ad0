/* Checks, compares, parses and prints shapes and SPECs. */
#include "tensor/shape.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"

struct shape shape_make(int rank, const int64_t *dims)
{
    struct shape shape = {.rank = rank};
    COPY_ITEMS(shape.dims, dims, rank);
    return shape;
}

tnsr_status extents_keep(struct extents *extents, struct arena *arena, const struct shape *shape,
                         tnsr_error *error)
{
    extents->rank = shape->rank;
    extents->dims = arena_copy(arena, shape->dims, shape->rank, sizeof *shape->dims);
    TRY_ALLOC(extents->dims, error);
    return TNSR_OK;
}

int64_t dims_count(int rank, const int64_t *dims)
{
    int64_t count = 1;
    for (int i = 0; i < rank; i++)
        count *= dims[i];
    return count;
}

void dims_strides(int rank, const int64_t *dims, int64_t *strides)
{
    int64_t stride = 1;
    for (int i = rank - 1; i >= 0; i--) {
        strides[i] = stride;
        stride *= dims[i];
    }
}

void shape_strides(const struct shape *shape, int64_t *strides)
{
    dims_strides(shape->rank, shape->dims, strides);
    if (shape->rank > 0 && shape->dims[shape->rank - 1] == 0)
        strides[shape->rank - 1] = 0;
}

bool shape_equal(const struct shape *a, const struct shape *b)
{
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

struct shape shape_reversed(const struct shape *shape)
{
    struct shape reversed = {.rank = shape->rank};
    for (int i = 0; i < shape->rank; i++)
        reversed.dims[i] = shape->dims[shape->rank - 1 - i];
    return reversed;
}

tnsr_status shape_check(const struct shape *shape, tnsr_status status, tnsr_error *error)
{
    int64_t count = 1;
    for (int i = 0; i < shape->rank; i++) {
        if (shape->dims[i] < 0)
            return fail(error, status, "shape %s has a negative extent", SHAPE_TEXT(shape));
        if (__builtin_mul_overflow(count, max64(shape->dims[i], 1), &count) ||
            count > SHAPE_MAX_COUNT)
            return fail(error, status, "shape %s is too large: its size overflows",
                        SHAPE_TEXT(shape));
    }
    return TNSR_OK;
}

tnsr_status shape_fit(struct shape *shape, int64_t count, tnsr_error *error)
{
    struct shape fitted = *shape;
    int open = -1;
    for (int i = 0; i < shape->rank; i++) {
        if (shape->dims[i] != -1)
            continue;
        if (open >= 0)
            return fail_usage(error, "shape %s: only one extent can be -1", SHAPE_TEXT(shape));
        open = i;
        fitted.dims[i] = 1;
    }
    TRY(shape_check(&fitted, TNSR_ERROR_USAGE, error));
    const int64_t known = shape_count(&fitted);
    if (open >= 0 ? known == 0 || count % known != 0 : known != count)
        return fail_usage(error, "%" PRId64 " elements do not fit shape %s", count,
                          SHAPE_TEXT(shape));
    if (open >= 0)
        fitted.dims[open] = count / known;
    *shape = fitted;
    return TNSR_OK;
}

struct shape_text dims_format(int rank, const int64_t *dims)
{
    struct shape_text out;
    size_t used = 1;
    out.text[0] = '[';
    for (int i = 0; i < rank; i++)
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%" PRId64 ",", dims[i]);
    memcpy(out.text + used - (rank > 0), "]", 2);
    return out;
}

/* Reads extents for as long as there are any, and leaves `*text` at what follows. */
static tnsr_status parse_extents(const char *what, const char **text, struct shape *shape,
                                 tnsr_error *error)
{
    for (shape->rank = 0;; ++*text) {
        const char *at = *text += strspn(*text, " ");
        if (*at != '*' && !isdigit((unsigned char)at[*at == '-']))
            return TNSR_OK;
        if (shape->rank == TNSR_MAX_RANK)
            return fail_usage(error, "%s: the rank is above the limit of %d", what, TNSR_MAX_RANK);
        char *end = (char *)at + 1;
        errno = 0;
        shape->dims[shape->rank++] = *at == '*' ? -1 : strtoll(at, &end, 10);
        if (errno)
            return fail_usage(error, "%s: %.*s is too large: it overflows", what, (int)(end - at),
                              at);
        *text = end + strspn(end, " ");
        if (**text != ',' && **text != 'x')
            return TNSR_OK;
    }
}

tnsr_status shape_parse(const char *what, const char *text, struct shape *shape, tnsr_error *error)
{
    /* Brackets are welcome, so that a shape can be pasted from Python or from `info`. */
    const char *closer;
    if (*text == '(')
        closer = ")";
    else if (*text == '[')
        closer = "]";
    else
        closer = "";
    const char *at = text + strlen(closer);
    TRY(parse_extents(what, &at, shape, error));
    if (strcmp(at, closer) != 0 || (at > text && at[-1] == 'x'))
        return fail_usage(error, "%s: '%s' is not a list of whole numbers such as 2,3", what, text);
    return TNSR_OK;
}

static tnsr_status parse_dtype(const char *text, struct spec *spec, tnsr_error *error)
{
    char name[32] = "";
    text_append(name, sizeof name, "%.*s", (int)strlen(text) - 2, text);
    spec->big_endian =
        text_ends_with(text, "be") && dtype_find(name, &spec->dtype) && dtype_bits(spec->dtype) > 8;
    if (spec->big_endian)
        return TNSR_OK;
    if (tnsr_dtype_parse(text, &spec->dtype, error) == TNSR_OK)
        return TNSR_OK;
    const char *kind = *text == '>' && text[1] ? strchr("iufc", text[1]) : NULL;
    int64_t bytes;
    if (error && kind && text_to_int(text + 2, &bytes) && bytes > 1 && bytes <= 16) {
        error->hint[0] = '\0';
        error_hint(error, "NumPy's %s is big-endian, and here it is %c%dbe", text, *kind,
                   (int)bytes * 8);
    }
    return TNSR_ERROR_USAGE;
}

tnsr_status spec_parse(const char *text, struct spec *spec, tnsr_error *error)
{
    *spec = (struct spec){0};
    const char *rest = text;
    TRY(parse_extents(text, &rest, &spec->shape, error));
    /* A scalar's shape is empty, which leaves "xf32". */
    spec->has_shape = spec->shape.rank > 0 || *rest == 'x';
    rest += spec->shape.rank == 0 && *rest == 'x';
    spec->has_dtype = *rest != '\0';
    return spec->has_dtype ? parse_dtype(rest, spec, error) : TNSR_OK;
}
