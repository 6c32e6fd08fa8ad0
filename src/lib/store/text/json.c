/* JSON nested lists, scanned without building a tree. */
#include <inttypes.h>

#include "base/sizes.h"
#include "store/text/text.h"

enum { MAX_TOKEN = 512 };

struct nest {
    struct text_source *source;
    struct cells *cells;
    struct shape *shape; /* extents are -1 until a list at that depth has closed */
    bool rank_known;
};

static tnsr_status fail_here(const struct nest *nest, const char *why, const char *token,
                             tnsr_error *error)
{
    return fail_data(error, "%s: line %" PRId64 ": %s%s", nest->source->path, nest->source->line,
                     why, token);
}

/* Skips blanks, and leaves a whole token in view. */
static tnsr_status advance(struct text_source *source, tnsr_error *error)
{
    for (bool more = true; more;) {
        for (; *source->at && strchr(" \t\r\n", *source->at); source->at++)
            source->line += *source->at == '\n';
        if (source->end - source->at >= MAX_TOKEN)
            break;
        TRY(text_source_refill(source, &more, error));
    }
    return TNSR_OK;
}

static tnsr_status scan_number(struct nest *nest, tnsr_error *error)
{
    struct text_source *source = nest->source;
    if (*source->at == '{')
        return fail_here(nest, "an object is not a tensor; only nested lists of numbers are", "",
                         error);
    const int64_t length = (int64_t)strcspn(source->at, ",[] \t\r\n");
    if (length == 0 || length >= MAX_TOKEN)
        return fail_here(
            nest, *source->at ? "expected a number or a list" : "truncated: a value is missing", "",
            error);
    const int quotes = length > 2 && source->at[0] == '"' && source->at[length - 1] == '"';
    char token[MAX_TOKEN];
    bool valid;
    copy_bytes(token, source->at + quotes, length - quotes - quotes);
    token[length - quotes - quotes] = '\0';
    source->at += length;
    TRY(cells_add(nest->cells, token, &valid, error));
    return valid ? TNSR_OK : fail_here(nest, "not a number: ", token, error);
}

static tnsr_status note_rank(struct nest *nest, int rank, tnsr_error *error)
{
    if (nest->rank_known && nest->shape->rank != rank)
        return fail_here(nest, "ragged: the lists are not nested to one depth", "", error);
    nest->rank_known = true;
    nest->shape->rank = rank;
    return TNSR_OK;
}

static tnsr_status scan_value(struct nest *nest, int depth, tnsr_error *error)
{
    struct text_source *source = nest->source;
    TRY(advance(source, error));
    if (*source->at != '[') {
        TRY(scan_number(nest, error));
        return note_rank(nest, depth, error);
    }
    if (depth == TNSR_MAX_RANK)
        return fail_here(nest, "the lists are nested past the rank limit of 32", "", error);
    source->at++;
    TRY(advance(source, error));
    int64_t count = 0, *extent = &nest->shape->dims[depth];
    for (bool more = *source->at != ']'; more; count++) {
        TRY(scan_value(nest, depth + 1, error));
        if (nest->cells->start_over)
            return TNSR_OK;
        TRY(advance(source, error));
        source->at += more = *source->at == ',';
    }
    if (*source->at != ']')
        return fail_here(nest,
                         *source->at ? "expected ',' or ']'" : "truncated: a list is not closed",
                         "", error);
    source->at++;
    if (*extent >= 0 && *extent != count)
        return fail_data(error,
                         "%s: line %" PRId64 ": ragged: a list has %" PRId64
                         " items, but an earlier one has %" PRId64,
                         source->path, source->line, count, *extent);
    *extent = count;
    return count ? TNSR_OK : note_rank(nest, depth + 1, error);
}

static tnsr_status scan_json(struct text_source *source, struct cells *cells, void *state,
                             struct shape *shape, tnsr_error *error)
{
    (void)state;
    struct nest nest = {source, cells, shape, false};
    for (int i = 0; i < TNSR_MAX_RANK; i++)
        shape->dims[i] = -1;
    source->line = 1;
    TRY(scan_value(&nest, 0, error));
    TRY(advance(source, error));
    if (cells->start_over)
        return TNSR_OK;
    if (*source->at)
        return fail_here(&nest, "more text follows the list", "", error);
    return shape_count(shape) == cells->count
               ? TNSR_OK
               : fail_here(&nest, "ragged: the lists are not nested to one depth", "", error);
}

tnsr_status json_read(struct container *container, struct text_reading *reading, tnsr_error *error)
{
    return text_scan(container, scan_json, NULL, reading, error);
}
