/* Reads a table's rows. Threads take turns to fetch a batch of lines, turn them into numbers side
 * by side, and take turns again to add those to the spool. */
#include <strings.h>

#include "base/sizes.h"
#include "store/text/table.h"

enum { BATCH_BYTES = 256 * 1024 };

struct scan {
    struct text_table *table;
    const struct text_table model; /* as it was at the start, for batches to read */
    struct cells *cells;
    const tnsr_dtype lane;
    int64_t previous_line; /* that had a row */
    bool has_failed;       /* to fetch */
    atomic_bool starts_over;
    int64_t fetching, adding; /* gates */
};

struct batch {
    const struct text_table *table;
    struct spool *rows; /* each one's line number, and then its text */
    struct cells cells;
    struct decimal_marks marks;
    int64_t line, columns;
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
        return with_hint(FAIL_AT(b->table, b->line, error, "'%s' is not a number", cell), error,
                         "save the file without thousands separators");
    int64_t *seen = comma ? &b->marks.comma_line : &b->marks.point_line;
    *seen = *seen ? *seen : b->line;
    if (comma) {
        const char *digits = cell + strspn(cell, "+-");
        b->marks.comma_is_certain |=
            b->table->separator == ';' || strlen(mark) != 4 || mark - digits > 3 || *digits == '0';
        *mark = '.';
    }
    return check_marks(b->table, &b->marks, error);
}

static tnsr_status read_cell(struct batch *b, char *cell, int64_t column, tnsr_error *error)
{
    bool valid;
    b->cells.column = column + 1;
    /* Most cells are numbers as they stand, and then a point is their only mark. */
    TRY(cells_add(&b->cells, cell, &valid, error));
    if (valid && (b->marks.point_line || b->cells.lane != TNSR_F64))
        return TNSR_OK;
    TRY(settle_decimal_mark(b, cell, error));
    if (!valid)
        TRY(cells_add(&b->cells, cell, &valid, error));
    return valid ? TNSR_OK
                 : FAIL_AT(b->table, b->line, error, "column %" PRId64 ": '%s' is not a number",
                           column + 1, cell);
}

/* A decimal comma in any column puts the points of the chosen ones in doubt. */
static void look_for_decimal_comma(struct batch *b, const char *cell)
{
    const char *digits = cell + strspn(cell, "+-"), *comma = digits + strspn(digits, "0123456789");
    const size_t places = *comma == ',' && comma > digits ? strspn(comma + 1, "0123456789") : 0;
    if (places == 0 || comma[1 + places] || (places == 3 && b->table->separator != ';'))
        return;
    b->marks.comma_line = b->marks.comma_line ? b->marks.comma_line : b->line;
    b->marks.comma_is_certain = true;
}

static tnsr_status read_chosen(struct batch *b, tnsr_error *error)
{
    const struct text_table *table = b->table;
    for (int i = 0; table->separator != ',' && !b->marks.comma_line && i < table->columns; i++)
        look_for_decimal_comma(b, b->row[i]);
    for (const int *column = table->chosen; column < table->chosen + table->chosen_count;
         column++) {
        /* Its decimal mark has been settled if it is chosen twice. */
        bool is_repeat = false;
        for (const int *earlier = table->chosen; b->marks.comma_line && earlier < column; earlier++)
            is_repeat |= *earlier == *column;
        TRY(is_repeat ? cells_add(&b->cells, b->row[*column], &(bool){0}, error)
                      : read_cell(b, b->row[*column], *column, error));
    }
    return check_marks(table, &b->marks, error);
}

static tnsr_status read_row(struct batch *b, char *line, tnsr_error *error)
{
    const struct text_table *table = b->table;
    char *at = line;
    /* Until a point has been seen, each cell is looked at for one. */
    int64_t count = !table->chosen && b->marks.point_line && table->separator != ' '
                        ? cells_add_plain(&b->cells, &at, table->separator, b->columns)
                        : 0;
    int64_t used = count;
    for (; at; count++) {
        /* Text may have a #, so only one after the last cell begins a comment. */
        if (table->chosen && count == table->first_cells - 1 && at[strspn(at, " ")] != '"')
            strip_comment(at + (*at != '\0'));
        char *cell = next_cell(&at, table->separator);
        used = *cell ? count + 1 : used;
        if (count >= b->columns)
            continue;
        if (table->first_cells == 1 && !b->marks.bare_comma_line && strchr(cell, ',') &&
            !memchr(line, '"', (size_t)(cell - line)))
            b->marks.bare_comma_line = b->line;
        if (table->chosen)
            b->row[count] = cell;
        else
            TRY(read_cell(b, cell, count, error));
    }
    /* With text, a cell too many may have pushed the others along, even where it is empty. */
    if (count < b->columns || (table->chosen ? count : used) > table->first_cells)
        return FAIL_AT(table, b->line, error,
                       "ragged: it has %" PRId64 " columns, but line %" PRId64 " has %" PRId64,
                       count, table->first_line, b->columns);
    if (table->chosen)
        return read_chosen(b, error);
    b->cells.start_over |= used > b->columns;
    b->columns = max64(b->columns, used);
    return TNSR_OK;
}

static bool is_empty_row(const struct text_table *table, const char *line)
{
    /* A lone "" is how one column's missing value is written. */
    const char blanks[] = {' ', '\t', table->separator, table->first_cells > 1 ? '"' : '\0', '\0'};
    return line[strspn(line, blanks)] == '\0';
}

static bool has_all_cells(const struct text_table *table, char *line)
{
    int64_t count = 0;
    for (char *at = line; at; count++)
        next_cell(&at, table->separator);
    return count == table->first_cells && table->separator != ' ';
}

static bool is_of_totals(const char *row, char separator)
{
    static const char *const words[] = {"total", "totals", "grand total", "sum"};
    row += *row == '"';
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
        if (!is_comment(*row))
            table->blank_line = *line;
        else if (table->begins_with_text && *line >= table->first_line &&
                 has_all_cells(table, *row))
            note_skipped(table, *line,
                         "it could be a row, but is skipped as a comment; put its first cell in "
                         "quotes to keep it");
    }
}

static tnsr_status fetch_batch(struct scan *scan, struct spool *rows, tnsr_error *error)
{
    struct text_table *table = scan->table;
    for (int64_t bytes = 0, line; bytes < BATCH_BYTES && !scan->starts_over;) {
        char *row;
        TRY(next_row(table, &row, &line, error));
        if (!row)
            break;
        if (line < table->first_line)
            continue;
        /* A spreadsheet saves the empty cell of a lone column as a blank line. */
        if (scan->previous_line && table->blank_line > scan->previous_line &&
            table->first_cells == 1 && table->container->format->is_table)
            note_skipped(table, table->blank_line,
                         "a blank line is skipped; write nan to keep it as a row");
        scan->previous_line = line;
        if (is_empty_row(table, row)) {
            if (table->separator != ' ')
                note_skipped(table, line, EMPTY_ROW);
            continue;
        }
        if (table->chosen && is_of_totals(row, table->separator))
            note_skipped(table, line,
                         "it looks like a row of totals, but is read as data; a slice such as "
                         "[:-1] leaves it out");
        const int64_t size = (int64_t)strlen(row) + 1;
        const int64_t at = rows->size;
        /* All of a row or none, as the rows before a failure are still read. */
        TRY(spool_reserve(rows, at + (int64_t)sizeof line + size, error));
        copy_bytes(rows->bytes.memory + at, &line, sizeof line);
        copy_bytes(rows->bytes.memory + at + sizeof line, row, size);
        bytes += size;
    }
    return TNSR_OK;
}

static tnsr_status read_batch(struct batch *b, tnsr_error *error)
{
    for (int64_t at = 0; at < b->rows->size && !b->cells.start_over;) {
        char *row = b->rows->bytes.memory + at + sizeof b->line;
        copy_bytes(&b->line, row - sizeof b->line, sizeof b->line);
        at += (int64_t)(sizeof b->line + strlen(row) + 1);
        TRY(read_row(b, row, error));
    }
    return TNSR_OK;
}

static tnsr_status add_batch(struct scan *scan, struct batch *b, tnsr_error *error)
{
    struct decimal_marks *marks = &scan->table->marks;
    marks->point_line = marks->point_line ? marks->point_line : b->marks.point_line;
    marks->comma_line = marks->comma_line ? marks->comma_line : b->marks.comma_line;
    marks->bare_comma_line =
        marks->bare_comma_line ? marks->bare_comma_line : b->marks.bare_comma_line;
    marks->comma_is_certain |= b->marks.comma_is_certain;
    scan->table->columns = b->columns;
    scan->starts_over = b->cells.start_over;
    TRY(check_marks(b->table, marks, error));
    return cells_merge(scan->cells, &b->cells, error);
}

/* A failure waits for its turn, as an earlier batch may yet start the scan over. */
static tnsr_status run_batch(struct scan *scan, struct batch *b, struct pool *pool, int64_t task,
                             tnsr_error *error)
{
    const struct turn fetching = {pool, &scan->fetching, task, task},
                      adding = {pool, &scan->adding, task, task};
    tnsr_error failure = {0};
    cells_start(&b->cells, scan->lane);
    b->marks = (struct decimal_marks){0};
    b->columns = scan->model.columns;
    b->rows->size = 0;
    TRY(turn_wait(&fetching, error));
    tnsr_status status = scan->has_failed ? TNSR_OK : fetch_batch(scan, b->rows, &failure);
    scan->has_failed |= status != TNSR_OK;
    turn_pass(&fetching);
    status = read_batch(b, &failure) == TNSR_OK ? status : failure.status;
    TRY(turn_wait(&adding, error));
    if (!scan->starts_over && !b->cells.start_over && status != TNSR_OK)
        return (*error = failure).status;
    if (!scan->starts_over)
        TRY(add_batch(scan, b, error));
    turn_pass(&adding);
    return TNSR_OK;
}

static tnsr_status open_batch(const struct scan *scan, struct arena *arena, struct batch **out,
                              tnsr_error *error)
{
    struct batch *b = *out = ARENA_NEW(arena, struct batch, 1);
    TRY_ALLOC(b &&
                  (b->row = ARENA_NEW(arena, char *, scan->model.chosen ? scan->model.columns : 0)),
              error);
    b->table = &scan->model;
    b->cells.line = &b->line;
    TRY(spool_create(&b->rows, arena, INT64_MAX, error));
    return spool_create(&b->cells.spool, arena, 8 * (int64_t)BATCH_BYTES, error);
}

static void run_batches(struct pool *pool, void *context)
{
    struct arena arena = {0};
    struct batch *batch;
    tnsr_error error = {0};
    const tnsr_status opened = open_batch(context, &arena, &batch, &error);
    for (int64_t task; pool_next(pool, &task);)
        if (opened != TNSR_OK || run_batch(context, batch, pool, task, &error) != TNSR_OK)
            pool_fail(pool, task, &error);
    arena_free(&arena);
}

tnsr_status scan_rows(struct text_source *source, struct cells *cells, void *state,
                      struct shape *shape, tnsr_error *error)
{
    struct text_table *table = state;
    const struct read_options *options = table->container->options;
    table->skipped_count = table->skipped_above;
    table->blank_line = 0;
    struct scan scan = {table, *table, cells, cells->lane, table->header_line};
    TRY(pool_run((int)max64(min64(options->threads, options->spool_memory / MIB), 1),
                 source->size / BATCH_BYTES + 1, run_batches, &scan, error));
    const int64_t width = table->chosen ? table->chosen_count : table->columns;
    *shape =
        (struct shape){table->chosen_count == 1 ? 1 : 2, {cells->count / max64(width, 1), width}};
    return TNSR_OK;
}
