/* Writing the text formats, and their rows in the table of formats. */
#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "container/columns.h"
#include "formats/text/text.h"
#include "tensor/scalar.h"
#include "tensor/strided.h"

struct text_store {
    struct store store;
    struct bytes *out;
    const struct format *format;
    int64_t line_start;
    const char *ending; /* of JSON */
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

static char *put_json(char *out, const struct shape *shape, int64_t index, const char *value,
                      const char *ending)
{
    const int closing = lists_opening(shape, index + 1);
    out = repeat(stpcpy(repeat(out, '[', lists_opening(shape, index)), value), ']', closing);
    if (closing == shape->rank)
        return stpcpy(out, ending);
    return stpcpy(out, closing ? ",\n " : ", ");
}

static char *put_element(char *out, const struct text_store *text, int64_t index, long double value)
{
    const struct shape *shape = &text->store.shape;
    char number[SCALAR_TEXT];
    scalar_format(number, text->store.dtype, value);
    if (text->format != &format_json) {
        const bool ends_row = shape->rank < 2 || (index + 1) % shape->dims[1] == 0;
        const char *separator = " ";
        if (ends_row)
            separator = "\n";
        else if (text->format == &format_csv)
            separator = ",";
        else if (text->format == &format_tsv)
            separator = "\t";
        return stpcpy(stpcpy(out, number), separator);
    }
    if (text->store.dtype == TNSR_BOOL)
        return put_json(out, shape, index, value != 0 ? "true" : "false", text->ending);
    return put_json(out, shape, index,
                    isfinite(value) ? number
                    : isnan(value)  ? "\"nan\""
                    : value < 0     ? "\"-inf\""
                                    : "\"inf\"",
                    text->ending);
}

static tnsr_status put_text(struct text_store *text, const char *from, int64_t count,
                            tnsr_error *error)
{
    struct bytes *out = text->out;
    const char *first = memchr(from, '\n', (size_t)count),
               *last = memrchr(from, '\n', (size_t)count);
    if (text->format != &format_json &&
        out->position + (first ? first - from : count) - text->line_start >= TEXT_MAX_LINE - 2)
        return with_hint(fail_data(error, "%s: a row would be longer than the limit of 1 GiB",
                                   text->store.label),
                         error, "transpose it, or write .npy");
    text->line_start = last ? out->position + (last + 1 - from) : text->line_start;
    out->position += count;
    return out->write(out, out->position - count, from, count, error);
}

static tnsr_status text_write(struct store *store, const struct box *box, const void *from,
                              const struct ticket *ticket, tnsr_error *error)
{
    enum { LONGEST_ELEMENT = SCALAR_TEXT + 2 * TNSR_MAX_RANK + 8, BUFFER = 4 << 20 };
    struct text_store *text = (struct text_store *)store;
    int64_t strides[TNSR_MAX_RANK];
    dims_strides(box->rank, box->dims, strides);
    const int64_t first = index_offset(box->rank, box->start, strides),
                  count = dims_count(box->rank, box->count);
    char *buffer = malloc((size_t)min64(BUFFER, (count + 1) * LONGEST_ELEMENT)), *end = buffer;
    TRY_ALLOC(buffer, error);
    tnsr_status status = TNSR_OK;
    for (int64_t i = 0; i < count && status == TNSR_OK; i++) {
        end = put_element(end, text, first + i, scalar_get(store->dtype, from, i));
        if (i + 1 < count && end - buffer + LONGEST_ELEMENT < BUFFER)
            continue;
        status = ticket_wait(ticket, error);
        if (status != TNSR_OK)
            continue;
        status = put_text(text, buffer, end - buffer, error);
        end = buffer;
    }
    free(buffer);
    return status;
}

static tnsr_status text_begin(struct writer *writer, tnsr_error *error)
{
    const struct tensor_entry *entry = writer->entries[0];
    for (int i = 0; i < writer->count; i++)
        if (dtype_is_complex(writer->entries[i]->dtype))
            return with_hint(fail_usage(error, "%s: text cannot hold %s", writer->file->path,
                                        dtype_name(writer->entries[i]->dtype)),
                             error, "take real(x), imag(x) or abs(x) first");
    if ((writer->is_collection || entry->request->labels) && writer->format->is_table)
        return columns_begin(writer, error);
    if (entry->shape.rank > 2 && writer->format != &format_json)
        return with_hint(fail_usage(error, "%s: %s holds rows and columns, not shape %s",
                                    writer->file->path, writer->format->title,
                                    SHAPE_TEXT(&entry->shape)),
                         error, "reshape it first, or write .json");
    return TNSR_OK;
}

/* No element is written, but the lists around the first extent of 0 are. */
static tnsr_status write_empty_lists(struct bytes *out, const struct shape *shape,
                                     const char *ending, tnsr_error *error)
{
    struct shape outer = *shape;
    for (outer.rank = 0; outer.dims[outer.rank] > 0;)
        outer.rank++;
    for (int64_t i = 0; i < shape_count(&outer); i++) {
        char text[2 * TNSR_MAX_RANK + 8];
        const int64_t length = put_json(text, &outer, i, "[]", ending) - text;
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
    if (!writer->is_collection)
        text->ending = "\n";
    else if (index < writer->count - 1)
        text->ending = ",\n";
    else
        text->ending = "}\n";
    if (writer->state)
        return columns_create_store(writer, index, arena, store, error);
    if (writer->is_collection)
        TRY(collection_write_name(writer, index, arena, error));
    else if (entry->fields && writer->format->has_columns)
        TRY(collection_write_header(writer, entry, arena, error));
    text->line_start = writer->bytes->position;
    if (writer->format == &format_json && ELEMENT_COUNT(&entry->shape) == 0)
        return write_empty_lists(writer->bytes, SHAPE_OF(&entry->shape), text->ending, error);
    return TNSR_OK;
}

#define TEXT_FORMAT                                                                             \
    .spec = SPEC_GIVES_DTYPE, .is_read_at_listing = true, .open = text_open, .scan = text_list, \
    .open_store = text_open_store, .begin = text_begin, .create_store = text_create_store,      \
    .end = columns_end

const struct format format_csv = {.name = "csv",
                                  .title = "a CSV file",
                                  .extensions = ".csv",
                                  .is_table = true,
                                  .is_known_by_name = true,
                                  .can.takes_collections = true,
                                  .has_columns = true,
                                  .find_field = text_find_columns,
                                  .find_loss = text_find_loss,
                                  TEXT_FORMAT};
const struct format format_tsv = {.name = "tsv",
                                  .title = "a TSV file",
                                  .extensions = ".tsv",
                                  .is_table = true,
                                  .is_known_by_name = true,
                                  .can.takes_collections = true,
                                  .has_columns = true,
                                  .find_field = text_find_columns,
                                  .find_loss = text_find_loss,
                                  TEXT_FORMAT};
const struct format format_txt = {.name = "txt",
                                  .title = "a text file",
                                  .extensions = ".txt",
                                  .has_columns = true,
                                  .find_field = text_find_columns,
                                  .find_loss = text_find_loss,
                                  TEXT_FORMAT};
const struct format format_json = {.name = "json",
                                   .title = "a JSON file",
                                   .extensions = ".json",
                                   .can.takes_collections = true,
                                   TEXT_FORMAT};

#define JSON_CONTAINER                                                                        \
    .is_container = true, .spec = SPEC_GIVES_DTYPE, .is_read_at_listing = true,               \
    .has_columns = true, .can = {.holds_more = true, .keeps_order = true}, .open = text_open, \
    .find_field = columns_find, .open_store = text_open_store, .decompose = json_decompose

const struct format format_json_object = {.name = "json", .title = "a JSON object", JSON_CONTAINER};
const struct format format_jsonl = {.name = "jsonl",
                                    .alias = "ndjson",
                                    .title = "a JSON Lines file",
                                    .extensions = ".jsonl .ndjson",
                                    .is_known_by_name = true,
                                    JSON_CONTAINER};
