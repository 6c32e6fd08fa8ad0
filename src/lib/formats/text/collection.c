/* Several tensors as text: a JSON object, rows of a name and a value, or columns under a header. */
#include <cjson/cJSON.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/formats.h"
#include "formats/text/text.h"
#include "tensor/scalar.h"

enum { BLOCK_VALUES = 64 * 1024 };

struct columns {
    struct spool *spool;
    int64_t *offsets;
};

static tnsr_status put(struct bytes *out, const char *text, int64_t length, tnsr_error *error)
{
    TRY_ALLOC(text, error);
    length = length < 0 ? (int64_t)strlen(text) : length;
    out->position += length;
    return out->write(out, out->position - length, text, length, error);
}

static char separator_of(const struct writer *writer)
{
    if (!writer->format->is_table)
        return ' ';
    return writer->format == &format_csv ? ',' : '\t';
}

/* A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first. */
const char *text_as_cell(struct arena *arena, const char *name, char ending)
{
    const bool needs_quotes = strpbrk(name, ",;\t\"\r\n") != NULL || *name == '#' ||
                              (ending == ' ' && (!*name || strchr(name, ' ')));
    char *cell = arena_alloc(arena, 2 * (int64_t)strlen(name) + 5, 1), *end = cell;
    if (!cell)
        return NULL;
    end = stpcpy(stpcpy(end, needs_quotes ? "\"" : ""),
                 *name && strchr("=+-@\t\r", name[strspn(name, " ")]) ? "'" : "");
    for (; *name; name++) {
        *end++ = *name;
        if (*name == '"')
            *end++ = '"';
    }
    *stpcpy(end, needs_quotes ? "\"" : "") = ending;
    return cell;
}

tnsr_status collection_write_name(struct writer *writer, int index, struct arena *arena,
                                  tnsr_error *error)
{
    const char *name = writer->entries[index]->name;
    if (writer->format != &format_json)
        return put(writer->bytes, text_as_cell(arena, name, separator_of(writer)), -1, error);
    if (!text_is_utf8(name))
        return fail_usage(error, "%s: JSON cannot hold the name '%s'", writer->file->path, name);
    cJSON *string = cJSON_CreateStringReference(name);
    char *quoted = cJSON_PrintUnformatted(string);
    const char *key = quoted ? arena_printf(arena, "%s%s: ", index ? " " : "{", quoted) : NULL;
    cJSON_free(quoted);
    cJSON_Delete(string);
    return put(writer->bytes, key, -1, error);
}

tnsr_status collection_write_header(struct writer *writer, const struct tensor_entry *entry,
                                    struct arena *arena, tnsr_error *error)
{
    const bool is_plain = !writer->format->is_table;
    /* numpy.loadtxt takes a header only as a comment. */
    if (is_plain || entry->storage.has_commented_header)
        TRY(put(writer->bytes, "# ", -1, error));
    for (int i = 0; i < entry->fields->count; i++) {
        const char *name = entry->fields->items[i],
                   ending = (char)(i < entry->fields->count - 1 ? separator_of(writer) : '\n');
        TRY(put(writer->bytes, text_as_cell(arena, name, ending), -1, error));
    }
    return TNSR_OK;
}

tnsr_status columns_begin(struct writer *writer, tnsr_error *error)
{
    const struct tensor_entry *first = writer->entries[0];
    for (int i = 0; i < writer->count; i++) {
        const struct tensor_entry *entry = writer->entries[i];
        if (first->request->labels)
            continue;
        if (entry->shape.rank > 1 || !shape_equal(SHAPE_OF(&entry->shape), SHAPE_OF(&first->shape)))
            return with_hint(fail_usage(error,
                                        "%s: %s holds several tensors only as scalars, or vectors "
                                        "of one length, and '%s' has shape %s",
                                        writer->file->path, writer->format->title, entry->name,
                                        SHAPE_TEXT(&entry->shape)),
                             error, "write .json, or %s", formats_written(true).text);
    }
    if (first->shape.rank == 0 && !first->request->labels)
        return TNSR_OK;
    struct columns *columns = writer->state = ARENA_NEW(writer->arena, struct columns, 1);
    TRY_ALLOC(columns, error);
    columns->offsets = ARENA_NEW(writer->arena, int64_t, writer->count);
    TRY_ALLOC(columns->offsets, error);
    return spool_create(&columns->spool, writer->arena, MIB, error);
}

tnsr_status columns_create_store(struct writer *writer, int index, struct arena *arena,
                                 struct store **store, tnsr_error *error)
{
    const struct columns *columns = writer->state;
    const struct tensor_entry *entry = writer->entries[index];
    const int64_t offset = columns->offsets[index] = columns->spool->size;
    TRY(spool_reserve(columns->spool,
                      offset + ELEMENT_COUNT(&entry->shape) * dtype_size(entry->dtype), error));
    return flat_store_open(store, arena, (struct flat_layout){&columns->spool->bytes, offset},
                           entry->dtype, SHAPE_OF(&entry->shape), error);
}

static tnsr_status write_names(struct writer *writer, tnsr_error *error)
{
    const struct tensor_entry *first = writer->entries[0];
    for (int i = 0; first->request->labels && i < first->shape.rank; i++)
        TRY(put(writer->bytes,
                text_as_cell(writer->arena, first->request->labels[i].name, separator_of(writer)),
                -1, error));
    for (int i = 0; i < writer->count; i++)
        TRY(put(writer->bytes,
                text_as_cell(writer->arena, writer->entries[i]->name,
                             (char)(i < writer->count - 1 ? separator_of(writer) : '\n')),
                -1, error));
    return TNSR_OK;
}

/* Adds a row to the text, from the values of `together` rows of each column. */
static tnsr_status add_row(const struct writer *writer, const uint64_t *values, int64_t together,
                           int64_t row, struct spool *text, tnsr_error *error)
{
    for (int i = 0; i < writer->count; i++) {
        const tnsr_dtype dtype = writer->entries[i]->dtype;
        char cell[SCALAR_TEXT + 1];
        const size_t length =
            strlen(scalar_format(cell, dtype, scalar_get(dtype, values + i * together, row)));
        cell[length] = (char)(i < writer->count - 1 ? separator_of(writer) : '\n');
        TRY(spool_append(text, cell, (int64_t)length + 1, error));
    }
    return TNSR_OK;
}

tnsr_status columns_end(struct writer *writer, tnsr_error *error)
{
    const struct columns *columns = writer->state;
    if (!columns)
        return TNSR_OK;
    const int64_t rows = ELEMENT_COUNT(&writer->entries[0]->shape),
                  together = min64(rows, ceil_div(BLOCK_VALUES, writer->count));
    uint64_t *values = ARENA_NEW(writer->arena, uint64_t, together * writer->count);
    struct row_labels *labels;
    struct spool *text;
    TRY_ALLOC(values, error);
    TRY(spool_create(&text, writer->arena, INT64_MAX, error));
    TRY(row_labels_open(&labels, writer, separator_of(writer), error));
    TRY(write_names(writer, error));
    for (int64_t done = 0, count; done < rows; done += count) {
        count = min64(together, rows - done);
        for (int i = 0; i < writer->count; i++) {
            const int size = dtype_size(writer->entries[i]->dtype);
            TRY(columns->spool->bytes.read(&columns->spool->bytes,
                                           columns->offsets[i] + done * size, values + i * together,
                                           count * size, error));
        }
        for (int64_t row = 0; row < count; row++) {
            TRY(row_labels_add_next(labels, text, error));
            TRY(add_row(writer, values, together, row, text, error));
            if (text->size < MIB && row < count - 1)
                continue;
            TRY(put(writer->bytes, text->bytes.memory, text->size, error));
            text->size = 0;
        }
    }
    return TNSR_OK;
}
