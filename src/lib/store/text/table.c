/* Rows of numbers: CSV, TSV and whitespace columns, as people save them. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "store/text/text.h"

#define FAIL_AT(table, line, error, format, ...) \
    fail_data(error, "%s: line %" PRId64 ": " format, (table)->source->path, line, __VA_ARGS__)

#define NO_BREAK_SPACE "\xc2\xa0"
#define MINUS_SIGN "\xe2\x88\x92"

#define EMPTY_ROW "a row of empty cells is skipped; write nan to keep it"

struct text_table {
    struct container *container;
    struct text_source *source;
    char separator;      /* a space stands for any run of blanks */
    int64_t first_line;  /* of data */
    int64_t header_line; /* 0 for none */
    int64_t first_cells; /* how many cells that line has */
    int64_t columns;     /* how many of them are in use; the rest are empty in every row */
    int64_t point_line, comma_line; /* where each decimal mark was first seen */
    bool comma_is_certain;
    int64_t bare_comma_line; /* in a table of one column, where it might have been a separator */
    int64_t blank_line;      /* the last that next_line passed over */
    struct skipped {
        int64_t line;
        const char *why;
    } skipped[MOST_TEXT_WARNINGS];
    int64_t skipped_count, skipped_above; /* in all, and before the data */
    bool counts_columns; /* the first row is 0, 1, 2..., as pandas heads unnamed columns */
    bool has_corner;     /* after an empty cell, as above its index */
};

static bool is_blank(char character, char separator)
{
    return character == ' ' || (character == '\t' && separator != '\t') || character == '\f' ||
           character == '\x1a';
}

static char *trim(char *start, char *end)
{
    while (start < end &&
           (is_blank(*start, 0) || (end - start > 1 && memcmp(start, NO_BREAK_SPACE, 2) == 0)))
        start += is_blank(*start, 0) ? 1 : 2;
    while (end > start &&
           (is_blank(end[-1], 0) || (end - start > 1 && memcmp(end - 2, NO_BREAK_SPACE, 2) == 0)))
        end -= is_blank(end[-1], 0) ? 1 : 2;
    *end = '\0';
    return start;
}

/* Cuts the next cell out of the line. `*at` becomes NULL after the last. */
static char *next_cell(char **at, char separator)
{
    char *start = *at;
    while (is_blank(*start, separator))
        start++;
    char *closing = *start == '"' ? strchr(start + 1, '"') : NULL, *end = closing ? closing : start;
    end = separator == ' ' ? end + strcspn(end, " \t") : strchrnul(end, separator);
    *at = *end && (separator != ' ' || end[strspn(end, " \t")]) ? end + 1 : NULL;
    const bool quoted = closing && closing + 1 + strspn(closing + 1, " ") >= end;
    char *cell = quoted ? trim(start + 1, closing) : trim(start, end);
    if (*cell == MINUS_SIGN[0] && text_starts_with(cell, MINUS_SIGN))
        *(cell += 2) = '-';
    return cell;
}

/* A spreadsheet's #N/A or #DIV/0! is a cell, and no comment. */
static void strip_comment(char *line)
{
    static const char *const errors[] = {"#N/A",  "#DIV/0!", "#VALUE!", "#REF!",
                                         "#NUM!", "#NAME?",  "#NULL!"};
    for (char *hash = strchr(line, '#'); hash; hash = strchr(hash + 1, '#')) {
        bool is_cell = hash > line && !is_blank(hash[-1], 0);
        for (int i = 0; i < COUNT_OF(errors); i++)
            is_cell |= text_starts_with(hash, errors[i]);
        if (!is_cell) {
            *hash = '\0';
            return;
        }
    }
}

/* The next line that is not blank or a comment. */
static tnsr_status next_line(struct text_table *table, char **line, tnsr_error *error)
{
    do {
        TRY(text_source_line(table->source, line, error));
        if (*line && (*line)[strspn(*line, " ")] == '\0')
            table->blank_line = table->source->line;
        if (*line)
            strip_comment(*line);
    } while (*line && (*line)[strspn(*line, " \t\f\x1a")] == '\0' && !strchr(*line, '\t'));
    return TNSR_OK;
}

static void note_skipped(struct text_table *table, int64_t line, const char *why)
{
    if (table->skipped_count++ < MOST_TEXT_WARNINGS)
        table->skipped[table->skipped_count - 1] = (struct skipped){line, why};
}

struct survey {
    int64_t cells, used, values, numeric_starts;
    char first_text[48];
};

static tnsr_status survey_line(const char *line, char separator, struct survey *survey,
                               tnsr_error *error)
{
    char *copy = strdup(line);
    TRY_ALLOC(copy, error);
    *survey = (struct survey){0};
    for (char *at = copy; at;) {
        char *cell = next_cell(&at, separator), *comma = strchr(cell, ',');
        survey->cells++;
        if (!*cell)
            continue;
        survey->used = survey->cells;
        survey->numeric_starts += isdigit((unsigned char)cell[strspn(cell, "+-.")]) != 0;
        if (comma)
            *comma = '.';
        const bool is_value = cell_is_value(cell);
        if (comma)
            *comma = ',';
        if (is_value)
            survey->values++;
        else if (!survey->first_text[0])
            text_append(survey->first_text, sizeof survey->first_text, "%s", cell);
    }
    free(copy);
    return TNSR_OK;
}

/* Finds a separator under which the line is all values. */
static tnsr_status try_as_data(struct text_table *table, const char *line, bool *is_data,
                               tnsr_error *error)
{
    *is_data = false;
    for (const char *separator = "\t;,| "; *separator && !*is_data; separator++) {
        struct survey survey;
        TRY(survey_line(line, *separator, &survey, error));
        *is_data =
            survey.values > 0 && !survey.first_text[0] && (survey.cells > 1 || *separator == ' ');
        /* In a .txt, tabs may only line the columns up. */
        if (*separator == '\t' && table->container->format == &format_txt &&
            survey.values < survey.cells)
            *is_data = false;
        table->separator = *separator;
        table->first_cells = survey.cells;
        table->columns = survey.used;
    }
    return TNSR_OK;
}

static bool has_number(const char *line)
{
    static const char between[] = " \t;,|\":=";
    for (; *line; line += strcspn(line, between)) {
        line += strspn(line, between);
        if (isdigit((unsigned char)line[strspn(line, "+-.")]))
            return true;
    }
    return false;
}

/* A line above the data is a title or a header, unless it could be a row with a typing mistake. */
static tnsr_status check_preamble(struct text_table *table, tnsr_error *error)
{
    struct text_source *source = table->source;
    int64_t header_line = 0, empty_line = 0;
    char *line;
    text_source_rewind(source);
    for (;;) {
        struct survey survey;
        TRY(next_line(table, &line, error));
        if (!line || source->line >= table->first_line)
            break;
        TRY(survey_line(line, table->separator, &survey, error));
        const bool fits = survey.used >= table->columns && survey.used <= table->first_cells;
        if (fits && survey.numeric_starts > 0)
            return with_hint(
                FAIL_AT(table, source->line, error,
                        "'%s' is not a number, so this could be a header or a damaged row",
                        survey.first_text),
                error, "if it is a header, put # before it");
        if (survey.used == 0 && header_line)
            note_skipped(table, source->line, EMPTY_ROW);
        else if (header_line)
            note_skipped(table, source->line,
                         "it follows the header, but is not a row of numbers, and is skipped; a # "
                         "before it silences this");
        else if (!fits && has_number(line))
            note_skipped(table, source->line,
                         "it has a number, but is not a row of the table, and is skipped; a # "
                         "before it silences this");
        empty_line = empty_line || survey.used > 0 ? empty_line : source->line;
        header_line = header_line || !fits ? header_line : source->line;
        table->columns = fits ? survey.used : table->columns;
    }
    /* Above a header, an empty row only sets off the title. */
    if (empty_line && !header_line)
        note_skipped(table, empty_line, EMPTY_ROW);
    table->skipped_above = table->skipped_count;
    table->header_line = header_line;
    return TNSR_OK;
}

static tnsr_status fail_without_data(struct text_table *table, tnsr_error *error)
{
    char *line;
    text_source_rewind(table->source);
    for (;;) {
        TRY(next_line(table, &line, error));
        if (!line)
            return fail_data(error, "%s: it has no row of numbers", table->source->path);
        struct survey survey;
        const char *separator = strpbrk(line, "\t;") ? strpbrk(line, "\t;")
                                : strchr(line, ',')  ? ","
                                                     : " ";
        TRY(survey_line(line, *separator, &survey, error));
        if (survey.numeric_starts > 0)
            return FAIL_AT(table, table->source->line, error,
                           "'%s' is not a number, and no row holds only numbers",
                           survey.first_text);
    }
}

static void look_for_column_numbers(struct text_table *table, char *line)
{
    int64_t expected = 0, number;
    table->has_corner = *line == table->separator && *line != ' ';
    for (char *at = line + table->has_corner; at; expected++)
        if (!text_to_int(next_cell(&at, table->separator), &number) || number != expected)
            return;
    table->counts_columns = expected + table->has_corner > 1;
}

static tnsr_status find_data(struct text_table *table, tnsr_error *error)
{
    char *line;
    for (bool is_data = false; !is_data;) {
        TRY(next_line(table, &line, error));
        if (!line)
            return fail_without_data(table, error);
        TRY(try_as_data(table, line, &is_data, error));
    }
    table->first_line = table->source->line;
    if (table->container->format == &format_tsv && table->separator == ',' &&
        table->first_cells == 2 && !strchr(line, '.'))
        return with_hint(FAIL_AT(table, table->first_line, error,
                                 "'%s' could be two columns or a decimal comma", line),
                         error, "give --from csv for columns, or write a decimal point");
    look_for_column_numbers(table, line);
    TRY(check_preamble(table, error));
    text_source_rewind(table->source);
    return TNSR_OK;
}

/* Turns a decimal comma into a point, and keeps the evidence on whether it was one. */
static tnsr_status settle_decimal_mark(struct text_table *table, char *cell, tnsr_error *error)
{
    char *comma = strchr(cell, ','), *point = strchr(cell, '.'), *mark = comma ? comma : point;
    if (!mark)
        return TNSR_OK;
    if ((comma && point) || strchr(mark + 1, *mark))
        return with_hint(FAIL_AT(table, table->source->line, error, "'%s' is not a number", cell),
                         error, "save the file without thousands separators");
    int64_t *seen = *mark == ',' ? &table->comma_line : &table->point_line;
    if (!*seen)
        *seen = table->source->line;
    if (*mark == ',') {
        const char *digits = cell + strspn(cell, "+-");
        table->comma_is_certain |=
            table->separator == ';' || strlen(mark) != 4 || mark - digits > 3 || *digits == '0';
        *mark = '.';
    }
    if (table->comma_line && table->point_line)
        return FAIL_AT(table, table->point_line, error,
                       "a number has a point, but one on line %" PRId64
                       " has a comma, so either could separate thousands",
                       table->comma_line);
    return TNSR_OK;
}

static tnsr_status read_row(struct text_table *table, struct cells *cells, char *line,
                            tnsr_error *error)
{
    const int64_t number = table->source->line;
    int64_t count = 0, used = 0;
    for (char *at = line; at; count++) {
        char *cell = next_cell(&at, table->separator);
        bool valid;
        used = *cell ? count + 1 : used;
        if (count >= table->columns)
            continue;
        if (table->first_cells == 1 && !table->bare_comma_line && strchr(cell, ',') &&
            !memchr(line, '"', (size_t)(cell - line)))
            table->bare_comma_line = number;
        TRY(settle_decimal_mark(table, cell, error));
        cells->column = count + 1;
        TRY(cells_add(cells, cell, &valid, error));
        if (!valid)
            return FAIL_AT(table, number, error, "column %" PRId64 ": '%s' is not a number",
                           count + 1, cell);
    }
    if (count < table->columns || used > table->first_cells)
        return FAIL_AT(table, number, error,
                       "ragged: it has %" PRId64 " columns, but line %" PRId64 " has %" PRId64,
                       count, table->first_line, table->columns);
    cells->start_over |= used > table->columns;
    table->columns = max64(table->columns, used);
    return TNSR_OK;
}

static bool is_empty_row(const struct text_table *table, const char *line)
{
    /* A lone "" is how one column's missing value is written. */
    const char blanks[] = {' ', '\t', table->separator, table->first_cells > 1 ? '"' : '\0', '\0'};
    return line[strspn(line, blanks)] == '\0';
}

static tnsr_status scan_table(struct text_source *source, struct cells *cells, void *state,
                              struct shape *shape, tnsr_error *error)
{
    struct text_table *table = state;
    table->source = source;
    if (!table->first_line)
        TRY(find_data(table, error));
    table->skipped_count = table->skipped_above;
    table->blank_line = 0;
    for (int64_t previous = table->header_line; !cells->start_over;) {
        char *line;
        TRY(next_line(table, &line, error));
        if (!line)
            break;
        if (source->line < table->first_line)
            continue;
        /* A spreadsheet saves the empty cell of a lone column as a blank line. */
        if (previous && table->blank_line > previous && table->first_cells == 1 &&
            table->container->format->is_table)
            note_skipped(table, table->blank_line,
                         "a blank line is skipped; write nan to keep it as a row");
        previous = source->line;
        if (!is_empty_row(table, line))
            TRY(read_row(table, cells, line, error));
        else if (table->separator != ' ')
            note_skipped(table, source->line, EMPTY_ROW);
    }
    *shape = (struct shape){2, {cells->count / max64(table->columns, 1), table->columns}};
    return TNSR_OK;
}

static void warn_of_skipped(const struct text_table *table)
{
    const struct notifier *notifier = table->container->options->notifier;
    const char *path = table->source->path;
    for (int i = 0; i < min64(table->skipped_count, MOST_TEXT_WARNINGS); i++)
        notify(notifier, "warning: %s: line %" PRId64 ": %s", path, table->skipped[i].line,
               table->skipped[i].why);
    if (table->skipped_count > MOST_TEXT_WARNINGS)
        notify(notifier, "warning: %s: %" PRId64 " more lines are skipped", path,
               table->skipped_count - MOST_TEXT_WARNINGS);
}

tnsr_status table_open(struct container *container, tnsr_error *error)
{
    struct text_table table = {.container = container};
    TRY(text_scan(container, scan_table, &table, error));
    if (table.comma_line && !table.comma_is_certain)
        return with_hint(
            FAIL_AT(&table, table.comma_line, error, "%s",
                    "the comma in a number could be a decimal mark or separate thousands"),
            error, "save the file with decimal points and no thousands separators");
    if (table.bare_comma_line && container->format == &format_csv)
        return with_hint(FAIL_AT(&table, table.bare_comma_line, error,
                                 "ragged, or ambiguous: its comma could be a decimal mark, or "
                                 "separate two columns where line %" PRId64 " has one",
                                 table.first_line),
                         error, "give --from tsv if it is a decimal mark");
    if (table.bare_comma_line && container->format == &format_txt)
        notify(container->options->notifier,
               "warning: %s: line %" PRId64
               ": its comma is read as a decimal mark, as line %" PRId64 " has one column",
               container->input->path, table.bare_comma_line, table.first_line);
    warn_of_skipped(&table);
    if (table.counts_columns && table.first_line == 1 &&
        (table.has_corner || table.point_line || table.comma_line))
        notify(
            container->options->notifier,
            "warning: %s: line 1 is read as data; if it only numbers the columns, put # before it",
            container->input->path);
    /* Whitespace columns drop extents of 1, as numpy.loadtxt does. */
    struct extents *shape = &container->entries[0]->shape;
    if (container->format == &format_txt && (shape->dims[0] == 1 || shape->dims[1] == 1))
        *shape = (struct extents){ELEMENT_COUNT(shape) > 1, shape->dims + (shape->dims[0] == 1)};
    return TNSR_OK;
}
