/* Writing the text formats, and their rows in the table of formats. */
#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "store/text/text.h"
#include "tensor/scalar.h"
#include "tensor/strided.h"

struct text_store {
    struct store store;
    struct bytes *out;
    const struct format *format;
};

/* How many of the innermost lists begin at this flat index. */
static int lists_opening(const struct shape *shape, int64_t index)
{
    int count = 0;
    for (; count < shape->rank && index % shape->dims[shape->rank - 1 - count] == 0; count++)
        index /= shape->dims[shape->rank - 1 - count];
    return count;
}

static char *repeat(char *out, char character, int count)
{
    return (char *)memset(out, character, (size_t)count) + count;
}

static char *put_json(char *out, const struct shape *shape, int64_t index, const char *value)
{
    const int closing = lists_opening(shape, index + 1);
    out = repeat(stpcpy(repeat(out, '[', lists_opening(shape, index)), value), ']', closing);
    return stpcpy(out, closing == shape->rank ? "\n" : closing ? ",\n " : ", ");
}

static char *put_element(char *out, const struct text_store *text, int64_t index, long double value)
{
    const struct shape *shape = &text->store.shape;
    char number[SCALAR_TEXT];
    scalar_format(number, text->store.dtype, value);
    if (text->format != &format_json) {
        const bool ends_row = shape->rank < 2 || (index + 1) % shape->dims[1] == 0;
        return stpcpy(stpcpy(out, number), ends_row                      ? "\n"
                                           : text->format == &format_csv ? ","
                                           : text->format == &format_tsv ? "\t"
                                                                         : " ");
    }
    if (text->store.dtype == TNSR_BOOL)
        return put_json(out, shape, index, value != 0 ? "true" : "false");
    return put_json(out, shape, index,
                    isfinite(value) ? number
                    : isnan(value)  ? "\"nan\""
                    : value < 0     ? "\"-inf\""
                                    : "\"inf\"");
}

static tnsr_status text_write(struct store *store, const struct box *box, const void *from,
                              const struct turn *turn, tnsr_error *error)
{
    enum { LONGEST_ELEMENT = SCALAR_TEXT + 2 * TNSR_MAX_RANK + 4, BUFFER = 4 << 20 };
    const struct text_store *text = (struct text_store *)store;
    int64_t strides[TNSR_MAX_RANK];
    dims_strides(box->rank, box->dims, strides);
    const int64_t first = index_offset(box->rank, box->start, strides),
                  count = dims_count(box->rank, box->count);
    char *buffer = malloc(BUFFER), *end = buffer;
    TRY_ALLOC(buffer, error);
    tnsr_status status = TNSR_OK;
    for (int64_t i = 0; i < count && status == TNSR_OK; i++) {
        end = put_element(end, text, first + i, scalar_get(store->dtype, from, i));
        if ((i + 1 < count && end + LONGEST_ELEMENT < buffer + BUFFER) ||
            (status = turn_wait(turn, error)) != TNSR_OK)
            continue;
        status = text->out->write(text->out, text->out->position, buffer, end - buffer, error);
        text->out->position += end - buffer;
        end = buffer;
    }
    free(buffer);
    return status;
}

static tnsr_status text_begin(struct writer *writer, tnsr_error *error)
{
    const struct tensor_entry *entry = writer->entries[0];
    if (dtype_is_complex(entry->dtype))
        return with_hint(fail_usage(error, "%s: text cannot hold %s", writer->file->path,
                                    dtype_name(entry->dtype)),
                         error, "take real(x), imag(x) or abs(x) first");
    if (entry->shape.rank > 2 && writer->format != &format_json)
        return with_hint(fail_usage(error, "%s: %s holds rows and columns, not shape %s",
                                    writer->file->path, writer->format->title,
                                    SHAPE_TEXT(&entry->shape)),
                         error, "reshape it first, or write .json");
    return TNSR_OK;
}

/* No element is written, but the lists around the first extent of 0 are. */
static tnsr_status write_empty_lists(struct bytes *out, const struct shape *shape,
                                     tnsr_error *error)
{
    struct shape outer = *shape;
    for (outer.rank = 0; outer.dims[outer.rank] > 0;)
        outer.rank++;
    for (int64_t i = 0; i < shape_count(&outer); i++) {
        char text[2 * TNSR_MAX_RANK + 8];
        const int64_t length = put_json(text, &outer, i, "[]") - text;
        TRY(out->write(out, out->position, text, length, error));
        out->position += length;
    }
    return TNSR_OK;
}

static tnsr_status text_create_store(struct writer *writer, int index, struct arena *arena,
                                     struct store **store, tnsr_error *error)
{
    const struct tensor_entry *entry = writer->entries[index];
    struct text_store *text = ARENA_NEW(arena, struct text_store, 1);
    TRY_ALLOC(text, error);
    *text = (struct text_store){{.write = text_write,
                                 .dtype = entry->dtype,
                                 .shape = *SHAPE_OF(&entry->shape),
                                 .access = STORE_FORWARD,
                                 .flat = true,
                                 .label = writer->file->path},
                                writer->bytes,
                                writer->format};
    *store = &text->store;
    if (writer->format == &format_json && ELEMENT_COUNT(&entry->shape) == 0)
        return write_empty_lists(writer->bytes, SHAPE_OF(&entry->shape), error);
    return TNSR_OK;
}

#define TEXT_FORMAT(reader)                                                                    \
    .takes_dtype = true, .open = (reader), .open_store = text_open_store, .begin = text_begin, \
    .create_store = text_create_store

const struct format format_csv = {
    .name = "csv", .title = "a CSV file", .extensions = ".csv", TEXT_FORMAT(table_open)};
const struct format format_tsv = {
    .name = "tsv", .title = "a TSV file", .extensions = ".tsv", TEXT_FORMAT(table_open)};
const struct format format_txt = {
    .name = "txt", .title = "a text file", .extensions = ".txt", TEXT_FORMAT(table_open)};
const struct format format_json = {
    .name = "json", .title = "a JSON file", .extensions = ".json", TEXT_FORMAT(json_open)};
