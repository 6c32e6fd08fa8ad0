/* Reads a table's rows, in batches of whole records. */
#include <stdlib.h>
#include <strings.h>

#include "base/sizes.h"
#include "formats/text/table.h"

struct scan {
    struct text_table *table;
    const struct text_table model; /* as it was at the start, for batches to read */
    int64_t previous_line;         /* that had a row */
    bool has_quotes;
};

struct batch {
    struct text_batch base;
    struct text_table table; /* with the marks, notes and columns of this batch alone */
    int64_t previous_line, leading_blank_line;
    char **row; /* the cells of one */
};

static tnsr_status check_marks(const struct text_table *table, const struct decimal_marks *marks,
                               tnsr_error *error)
{
    if (!marks->comma_line || !marks->point_line)
        return TNSR_OK;
    return FAIL_AT(table, marks->point_line, error,
                   "a number has a point, but one on line %" PRId64
                   " has a comma, so either could separate thousands",
                   marks->comma_line);
}

/* Turns a decimal comma into a point, and keeps the evidence on whether it was one. */
static tnsr_status settle_decimal_mark(struct batch *b, char *cell, tnsr_error *error)
{
    char *comma = strchr(cell, ','), *point = strchr(cell, '.'), *mark = comma ? comma : point;
    if (!mark)
        return TNSR_OK;
    if ((comma && point) || strchr(mark + 1, *mark))
        return with_hint(FAIL_AT(&b->table, b->base.line, error, "'%s' is not a number", cell),
                         error, "save the file without thousands separators");
    int64_t *seen = comma ? &b->table.marks.comma_line : &b->table.marks.point_line;
    *seen = *seen ? *seen : b->base.line;
    if (comma) {
        const char *digits = cell + strspn(cell, "+-");
        b->table.marks.comma_is_certain |=
            b->table.separator == ';' || strlen(mark) != 4 || mark - digits > 3 || *digits == '0';
        *mark = '.';
    }
    return check_marks(&b->table, &b->table.marks, error);
}

static tnsr_status read_cell(struct batch *b, char *cell, int64_t column, tnsr_error *error)
{
    bool valid;
    b->base.cells.column = column + 1;
    /* Most cells are numbers as they stand, and then a point is their only mark. */
    TRY(cells_add(&b->base.cells, cell, &valid, error));
    if (valid && (b->table.marks.point_line || b->base.cells.compute_type != TNSR_F64))
        return TNSR_OK;
    if (!valid && cell_is_local_date(cell))
        return with_hint(FAIL_AT(&b->table, b->base.line, error,
                                 "column %" PRId64 ": '%s' is not a number", column + 1, cell),
                         error, "only ISO dates, such as 2020-02-27, are read as times");
    if (valid || !cell_mark(cell))
        TRY(settle_decimal_mark(b, cell, error));
    if (!valid)
        TRY(cells_add(&b->base.cells, cell, &valid, error));
    if (valid)
        return TNSR_OK;
    (void)FAIL_AT(&b->table, b->base.line, error, "column %" PRId64 ": '%s' is not a number",
                  column + 1, cell);
    cell_hint(cell, error);
    if (b->table.chosen && cell_is_date(cell))
        error_hint(error, "a column of dates is read as times when it is named alone");
    return TNSR_ERROR_DATA;
}

/* A decimal comma in any column puts the points of the chosen ones in doubt. */
static void look_for_decimal_comma(struct batch *b, const char *cell)
{
    const char *digits = cell + strspn(cell, "+-"), *comma = digits + strspn(digits, "0123456789");
    const size_t places = *comma == ',' && comma > digits ? strspn(comma + 1, "0123456789") : 0;
    if (places == 0 || comma[1 + places] || (places == 3 && b->table.separator != ';'))
        return;
    b->table.marks.comma_line =
        b->table.marks.comma_line ? b->table.marks.comma_line : b->base.line;
    b->table.marks.comma_is_certain = true;
}

static tnsr_status read_date(struct batch *b, const char *cell, tnsr_error *error)
{
    bool valid;
    TRY(cells_add_date(&b->base.cells, cell, &valid, error));
    if (valid)
        return TNSR_OK;
    return FAIL_AT(&b->table, b->base.line, error, "column %d: '%s' is %s", *b->table.chosen + 1,
                   cell,
                   cell_is_date(cell) ? "no day of the Gregorian calendar" : "not an ISO date");
}

static tnsr_status read_chosen(struct batch *b, tnsr_error *error)
{
    const struct text_table *table = &b->table;
    if (table_reads_dates(table))
        return read_date(b, b->row[*table->chosen], error);
    for (int i = 0; table->separator != ',' && !b->table.marks.comma_line && i < table->columns;
         i++)
        look_for_decimal_comma(b, b->row[i]);
    for (const int *column = table->chosen; column < table->chosen + table->chosen_count;
         column++) {
        /* Its decimal mark has been settled if it is chosen twice. */
        bool is_repeat = false;
        for (const int *earlier = table->chosen; b->table.marks.comma_line && earlier < column;
             earlier++)
            is_repeat |= *earlier == *column;
        TRY(is_repeat ? cells_add(&b->base.cells, b->row[*column], &(bool){0}, error)
                      : read_cell(b, b->row[*column], *column, error));
    }
    return check_marks(table, &b->table.marks, error);
}

static tnsr_status read_row(struct batch *b, char *line, tnsr_error *error)
{
    const struct text_table *table = &b->table;
    char *at = line;
    /* Until a point has been seen, each cell is looked at for one. */
    int64_t count = !table->chosen && b->table.marks.point_line && table->separator != ' '
                        ? cells_add_plain(&b->base.cells, &at, table->separator, b->table.columns)
                        : 0;
    int64_t used = count;
    for (; at; count++) {
        /* Text may have a #, so only one after the last cell begins a comment. */
        if (table->chosen && count == table->first_cells - 1 && at[strspn(at, " ")] != '"')
            strip_comment(at + (*at != '\0'));
        char *cell = next_cell(&at, table->separator);
        used = *cell ? count + 1 : used;
        if (count >= b->table.columns)
            continue;
        if (table->first_cells == 1 && !b->table.marks.bare_comma_line && strchr(cell, ',') &&
            !memchr(line, '"', (size_t)(cell - line)))
            b->table.marks.bare_comma_line = b->base.line;
        if (table->chosen)
            b->row[count] = cell;
        else
            TRY(read_cell(b, cell, count, error));
    }
    /* With text, a cell too many may have pushed the others along, even where it is empty. */
    if (count < b->table.columns || (table->chosen ? count : used) > table->first_cells)
        return FAIL_AT(table, b->base.line, error,
                       "ragged: it has %" PRId64 " columns, but line %" PRId64 " has %" PRId64,
                       count, table->first_line, b->table.columns);
    if (table->chosen)
        return read_chosen(b, error);
    b->base.cells.start_over |= used > b->table.columns;
    b->table.columns = max64(b->table.columns, used);
    return TNSR_OK;
}

static bool is_empty_row(const struct text_table *table, const char *line)
{
    /* A lone "" is how one column's missing value is written. */
    const char blanks[] = {' ', '\t', table->separator, table->first_cells > 1 ? '"' : '\0', '\0'};
    return line[strspn(line, blanks)] == '\0';
}

/* Whether a line that begins with # has a row's cells, and numbers where the other rows do. */
static tnsr_status fits_as_row(const struct text_table *table, const char *line, bool *fits,
                               tnsr_error *error)
{
    char *copy = strdup(line);
    int64_t count = 0;
    TRY_ALLOC(copy, error);
    *fits = table->separator != ' ';
    for (char *at = copy; at; count++) {
        char *cell = next_cell(&at, table->separator), *comma = strchr(cell, ',');
        if (comma)
            *comma = '.';
        *fits &= count >= table->columns || !table->is_numeric[count] || cell_is_value(cell) ||
                 cell_mark(cell);
    }
    *fits &= count == table->first_cells;
    free(copy);
    return TNSR_OK;
}

static bool is_of_totals(const char *row, char separator)
{
    static const char *const words[] = {"total", "totals", "grand total", "sum"};
    row += strspn(row, (char[]){separator, '"', ' ', '\0'});
    for (int i = 0; i < COUNT_OF(words); i++)
        if (strncasecmp(row, words[i], strlen(words[i])) == 0 &&
            strchr((char[]){separator, '"', ':', '\0'}, row[strlen(words[i])]))
            return true;
    return false;
}

static tnsr_status next_row(struct text_table *table, char **row, int64_t *line, tnsr_error *error)
{
    if (!table->chosen) {
        TRY(next_line(table, row, error));
        *line = table->source->line;
        return TNSR_OK;
    }
    for (;;) {
        TRY(next_record(table->source, table->separator, row, line, error));
        if (!*row || ((*row)[strspn(*row, " \f\x1a")] && !is_comment(*row)))
            return TNSR_OK;
        bool fits = false;
        if (!is_comment(*row))
            table->blank_line = *line;
        else if (!table->is_numeric[0] && *line >= table->first_line)
            TRY(fits_as_row(table, *row, &fits, error));
        if (fits)
            return TNSR_OK;
    }
}

/* A quoted cell may run on into further lines, so only a reading in order finds the records. */
static tnsr_status fetch_records(const struct text_table *table, struct spool *text,
                                 tnsr_error *error)
{
    while (text->size < TEXT_BATCH_BYTES) {
        char *record;
        TRY(next_record(table->source, table->separator, &record, &(int64_t){0}, error));
        if (!record)
            break;
        const int64_t length = (int64_t)strlen(record);
        TRY(spool_append(text, record, length + 1, error));
        text->bytes.memory[text->size - 1] = '\n';
    }
    return TNSR_OK;
}

static tnsr_status fetch_rows(void *context, struct spool *text, tnsr_error *error)
{
    struct scan *scan = context;
    struct text_source *source = scan->table->source;
    const int64_t offset = source->offset - (source->end - source->at), line = source->line;
    bool is_too_long;
    if (scan->has_quotes)
        return fetch_records(scan->table, text, error);
    TRY(text_source_take(source, text, "\r\n", TEXT_MAX_LINE, &is_too_long, error));
    scan->has_quotes =
        scan->table->chosen && text->size && memchr(text->bytes.memory, '"', (size_t)text->size);
    if (!is_too_long && !scan->has_quotes)
        return TNSR_OK;
    text->size = 0;
    if (is_too_long)
        return text_source_refuse_line(source, error);
    text_source_seek(source, offset, line);
    return fetch_records(scan->table, text, error);
}

/* A spreadsheet saves the empty cell of a lone column as a blank line. */
static void note_blank_line(struct text_table *table, int64_t previous_line)
{
    if (previous_line && table->blank_line > previous_line && table->first_cells == 1 &&
        table->container->format->is_table)
        note_skipped(table, table->blank_line,
                     "a blank line is skipped; write nan to keep it as a row");
}

/* Only the last can be held to the sums, once all rows are read. */
static void note_totals(struct text_table *table, int64_t line)
{
    if (table->totals_line)
        note_skipped(table, table->totals_line, ROW_OF_TOTALS);
    table->totals_line = line;
}

static tnsr_status read_rows(void *scan, struct text_batch *batch, tnsr_error *error)
{
    struct batch *b = (struct batch *)batch;
    struct text_table *table = &b->table;
    *table = ((const struct scan *)scan)->model;
    table->source = &batch->source;
    table->marks = (struct decimal_marks){0};
    table->skipped_count = table->totals_line = table->last_line = b->previous_line = 0;
    if (!b->row) {
        b->row = ARENA_NEW(batch->arena, char *, table->chosen ? table->columns : 0);
        TRY_ALLOC(b->row, error);
    }
    while (!batch->cells.start_over) {
        char *row;
        TRY(next_row(table, &row, &batch->line, error));
        if (!row)
            break;
        if (batch->line < table->first_line)
            continue;
        b->leading_blank_line = b->previous_line ? b->leading_blank_line : table->blank_line;
        note_blank_line(table, b->previous_line);
        b->previous_line = batch->line;
        if (is_empty_row(table, row)) {
            if (table->separator != ' ')
                note_skipped(table, batch->line, EMPTY_ROW);
            continue;
        }
        if (table->chosen && is_of_totals(row, table->separator))
            note_totals(table, batch->line);
        table->last_line = batch->line;
        TRY(read_row(b, row, error));
    }
    return TNSR_OK;
}

static tnsr_status add_rows(void *context, struct text_batch *batch, tnsr_error *error)
{
    struct scan *scan = context;
    const struct batch *b = (const struct batch *)batch;
    struct text_table *table = scan->table;
    if (b->previous_line) {
        table->blank_line = max64(table->blank_line, b->leading_blank_line);
        note_blank_line(table, scan->previous_line);
        scan->previous_line = b->previous_line;
    }
    table->blank_line = max64(table->blank_line, b->table.blank_line);
    const int64_t kept = min64(b->table.skipped_count, MOST_TEXT_WARNINGS);
    for (const struct skipped *note = b->table.skipped; note < b->table.skipped + kept; note++)
        note_skipped(table, note->line, note->why);
    table->skipped_count += b->table.skipped_count - kept;
    if (b->table.totals_line)
        note_totals(table, b->table.totals_line);
    table->last_line = max64(table->last_line, b->table.last_line);
    struct decimal_marks *marks = &table->marks;
    const struct decimal_marks *own = &b->table.marks;
    marks->point_line = marks->point_line ? marks->point_line : own->point_line;
    marks->comma_line = marks->comma_line ? marks->comma_line : own->comma_line;
    marks->bare_comma_line = marks->bare_comma_line ? marks->bare_comma_line : own->bare_comma_line;
    marks->comma_is_certain |= own->comma_is_certain;
    table->columns = b->table.columns;
    return check_marks(table, marks, error);
}

tnsr_status scan_rows(struct text_source *source, struct cells *cells, void *state,
                      struct shape *shape, tnsr_error *error)
{
    static const struct batch_reader reader = {sizeof(struct batch), fetch_rows, read_rows,
                                               add_rows};
    struct text_table *table = state;
    table->skipped_count = table->skipped_above;
    table->blank_line = table->totals_line = table->last_line = 0;
    TRY(text_read_batches(&reader, &(struct scan){table, *table, table->header_line},
                          table->container->options, source, cells, error));
    const int64_t width = table->chosen ? table->chosen_count : table->columns;
    *shape =
        (struct shape){table->chosen_count == 1 ? 1 : 2, {cells->count / max64(width, 1), width}};
    return TNSR_OK;
}
