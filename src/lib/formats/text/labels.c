/* The columns of coordinates that come before a table's values. */
#include <inttypes.h>
#include <stdio.h>

#include "base/sizes.h"
#include "expr/axes/calendar.h"
#include "formats/text/text.h"
#include "tensor/scalar.h"

enum { BLOCK = 2048 };

struct column {
    const struct axis_labels *labels;
    int64_t extent, position;
    const char **cells; /* of texts */
    bool is_time;
    struct time_units units;
    int digits; /* all dates have one form, as pandas needs */
    /* The cells of one block of numbers, which the next rows will come back to. */
    int64_t first;
    char (*block)[SCALAR_TEXT + 1];
};

struct row_labels {
    int count;
    char separator;
    struct column *columns;
};

static tnsr_status read_block(const struct column *column, int64_t first, uint64_t values[BLOCK],
                              int64_t *count, tnsr_error *error)
{
    struct store *store = column->labels->numbers;
    *count = min64(BLOCK, column->extent - first);
    if (!store)
        return TNSR_OK;
    return store->read(store, &(struct box){1, store->shape.dims, {first}, {1}, {*count}}, values,
                       error);
}

static tnsr_status find_digits(struct column *column, tnsr_error *error)
{
    uint64_t values[BLOCK];
    instant when;
    column->digits = -1;
    for (int64_t first = 0, count; first < column->extent; first += count) {
        TRY(read_block(column, first, values, &count, error));
        for (int64_t i = 0; i < count; i++)
            if (time_to_instant(&column->units,
                                scalar_get(column->labels->numbers->dtype, values, i), &when))
                column->digits = (int)max64(column->digits, instant_digits(when));
    }
    return TNSR_OK;
}

static tnsr_status format_block(struct column *column, char separator, tnsr_error *error)
{
    const struct store *numbers = column->labels->numbers;
    uint64_t values[BLOCK];
    int64_t count;
    instant when;
    column->first = column->position - column->position % BLOCK;
    TRY(read_block(column, column->first, values, &count, error));
    for (int64_t i = 0; i < count; i++) {
        const long double value =
            numbers ? scalar_get(numbers->dtype, values, i) : column->first + i;
        char *cell = column->block[i];
        if (column->is_time && time_to_instant(&column->units, value, &when))
            snprintf(cell, SCALAR_TEXT, "%s",
                     instant_format(column->units.calendar, when, column->digits).text);
        else
            scalar_format(cell, numbers ? numbers->dtype : TNSR_I64, value);
        stpcpy(cell + strlen(cell), (char[]){separator, '\0'});
    }
    return TNSR_OK;
}

static tnsr_status open_column(struct column *column, char separator, struct arena *arena,
                               tnsr_error *error)
{
    const struct axis_labels *labels = column->labels;
    if (labels->texts) {
        column->cells = ARENA_NEW(arena, const char *, column->extent);
        TRY_ALLOC(column->cells, error);
        for (int64_t i = 0; i < column->extent; i++) {
            column->cells[i] = text_as_cell(arena, labels->texts[i], separator);
            TRY_ALLOC(column->cells[i], error);
        }
        return TNSR_OK;
    }
    column->first = -BLOCK;
    column->block = arena_alloc(arena, min64(BLOCK, column->extent), sizeof *column->block);
    TRY_ALLOC(column->block, error);
    column->is_time =
        labels->numbers && time_units_parse(labels->units, labels->calendar, &column->units);
    return column->is_time ? find_digits(column, error) : TNSR_OK;
}

tnsr_status row_labels_open(struct row_labels **out, const struct writer *writer, char separator,
                            tnsr_error *error)
{
    const struct tensor_entry *entry = writer->entries[0];
    const int count = entry->request->labels ? entry->shape.rank : 0;
    struct column *columns = ARENA_NEW(writer->arena, struct column, count);
    *out = ARENA_COPY(writer->arena, (struct row_labels){count, separator, columns});
    TRY_ALLOC(*out && columns, error);
    for (int i = 0; i < count; i++) {
        columns[i] = (struct column){&entry->request->labels[i], entry->shape.dims[i]};
        TRY(open_column(&columns[i], separator, writer->arena, error));
    }
    return TNSR_OK;
}

tnsr_status row_labels_add_next(struct row_labels *labels, struct spool *text, tnsr_error *error)
{
    for (struct column *column = labels->columns; column < labels->columns + labels->count;
         column++) {
        const int64_t at = column->position;
        if (!column->cells && (at < column->first || at >= column->first + BLOCK))
            TRY(format_block(column, labels->separator, error));
        const char *cell = column->cells ? column->cells[at] : column->block[at - column->first];
        TRY(spool_append(text, cell, (int64_t)strlen(cell), error));
    }
    for (int i = labels->count - 1; i >= 0; i--) {
        if (++labels->columns[i].position < labels->columns[i].extent)
            break;
        labels->columns[i].position = 0;
    }
    return TNSR_OK;
}
