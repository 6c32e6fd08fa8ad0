/* Rows of numbers: CSV, TSV and whitespace columns, as people save them. This finds where they
 * begin, and says what was doubtful once they have been read. */
#include "formats/text/table.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"

struct survey {
    int64_t cells, used, values, numeric_starts;
    char first_text[48], first_mark[48];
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
        if (!is_value && !survey->first_mark[0] && cell_mark(cell))
            text_append(survey->first_mark, sizeof survey->first_mark, "%s", cell);
    }
    free(copy);
    return TNSR_OK;
}

/* Finds a separator under which the line is all values. */
static tnsr_status try_as_data(struct text_table *table, const char *line, bool *is_data,
                               tnsr_error *error)
{
    *is_data = false;
    for (const char *separator = SEPARATORS; *separator && !*is_data; separator++) {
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

static tnsr_status refuse_mark(const struct text_table *table, const struct survey *survey,
                               tnsr_error *error)
{
    (void)FAIL_AT(table, table->source->line, error, "'%s' is not a number", survey->first_mark);
    cell_hint(survey->first_mark, error);
    return TNSR_ERROR_DATA;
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
        if (header_line && survey.first_mark[0])
            return refuse_mark(table, &survey, error);
        table->has_lone_name = survey.cells == 1 && source->line == table->first_line - 1;
        if (fits && survey.numeric_starts > 0)
            return with_hint(
                FAIL_AT(table, source->line, error,
                        "'%s' is not a number, so this could be a header or a damaged row",
                        survey.first_text),
                error, "if it is a header, put # before it");
        if (survey.used == 0 && header_line)
            note_skipped(table, source->line, EMPTY_ROW);
        else if (header_line)
            note_skipped(table, source->line, BELOW_HEADER);
        else if (!fits && has_number(line))
            note_skipped(table, source->line, ABOVE_TABLE);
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
        const char *separator;
        if (strpbrk(line, "\t;"))
            separator = strpbrk(line, "\t;");
        else if (strchr(line, ','))
            separator = ",";
        else
            separator = " ";
        TRY(survey_line(line, *separator, &survey, error));
        if (survey.first_mark[0])
            return refuse_mark(table, &survey, error);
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

static tnsr_status find_data(struct text_table *table, int64_t last_line, tnsr_error *error)
{
    char *line;
    text_source_rewind(table->source);
    for (bool is_data = false; !is_data;) {
        TRY(next_line(table, &line, error));
        if (!line || table->source->line > last_line)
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
    return check_preamble(table, error);
}

static void warn_of_skipped(const struct text_table *table)
{
    const struct notifier *notifier = table->container->options->notifier;
    const char *path = table->source->path;
    for (int i = 0; i < min64(table->skipped_count, MOST_TEXT_WARNINGS); i++)
        notify(notifier, "warning: %s: line %" PRId64 ": %s", path, table->skipped[i].line,
               table->skipped[i].why);
    if (table->skipped_count > MOST_TEXT_WARNINGS)
        notify(notifier, "warning: %s: %" PRId64 " more lines are skipped or in doubt", path,
               table->skipped_count - MOST_TEXT_WARNINGS);
}

/* One column of sums shows what the row is, so all the numeric ones are asked, whichever are read.
 * Another may have a mean there. */
static tnsr_status settle_totals(struct text_table *table, struct text_reading *reading,
                                 tnsr_error *error)
{
    struct container *container = table->container;
    struct arena *arena = container->input->arena;
    struct text_table all = *table;
    struct text_reading other = {&(struct tensor_entry){0}};
    int *chosen = ARENA_NEW(arena, int, table->columns);
    bool has_sum = false;
    all.chosen = chosen;
    TRY_ALLOC(all.chosen, error);
    all.chosen_count = 0;
    for (int i = 0; i < table->columns; i++)
        if (table->is_numeric[i])
            chosen[all.chosen_count++] = i;
    if (table->totals_line == table->last_line)
        TRY(margins_find_sum(reading, arena, &has_sum, error));
    if (table->totals_line == table->last_line && !has_sum && all.chosen_count &&
        text_scan(container, scan_rows, &all, &other, &(tnsr_error){0}) == TNSR_OK)
        TRY(margins_find_sum(&other, arena, &has_sum, error));
    if (!has_sum) {
        note_skipped(table, table->totals_line, ROW_OF_TOTALS);
        return TNSR_OK;
    }
    struct shape shape = *SHAPE_OF(&reading->entry->shape);
    shape.dims[0]--;
    reading->omitted = "its row of totals";
    return extents_keep(&reading->entry->shape, container->arena, &shape, error);
}

static tnsr_status read_rows(struct text_table *table, struct text_reading *reading,
                             tnsr_error *error)
{
    const struct container *container = table->container;
    const struct decimal_marks *marks = &table->marks;
    TRY(text_scan(table->container, scan_rows, table, reading, error));
    if (marks->comma_line && !marks->comma_is_certain)
        return with_hint(
            FAIL_AT(table, marks->comma_line, error, "%s",
                    "the comma in a number could be a decimal mark or separate thousands"),
            error, "save the file with decimal points and no thousands separators");
    if (marks->bare_comma_line && container->format == &format_csv && !table->names_other_separator)
        return with_hint(FAIL_AT(table, marks->bare_comma_line, error,
                                 "ragged, or ambiguous: its comma could be a decimal mark, or "
                                 "separate two columns where line %" PRId64 " has one",
                                 table->first_line),
                         error, "give --from tsv if it is a decimal mark");
    if (marks->bare_comma_line && container->format == &format_txt)
        notify(container->options->notifier,
               "warning: %s: line %" PRId64
               ": its comma is read as a decimal mark, as line %" PRId64 " has one column",
               container->input->path, marks->bare_comma_line, table->first_line);
    reading->first_line = table->first_line;
    reading->header_line = table->header_line;
    if (table->totals_line)
        TRY(settle_totals(table, reading, error));
    warn_of_skipped(table);
    return TNSR_OK;
}

static tnsr_status refuse_text(const struct header *header, struct arena *arena,
                               struct tensor_entry *entry, tnsr_error *error)
{
    tnsr_error hint = {0};
    names_hint(header->numeric, "name numeric columns, as in FILE:A or FILE:A,B: ", &hint);
    TRY(entry_refuse(entry, arena, error, "%s", header->text_column));
    entry->unsupported.hint = arena_printf(arena, "%s", hint.hint);
    TRY_ALLOC(entry->unsupported.hint, error);
    return TNSR_OK;
}

static tnsr_status keep_names(const struct header *header, const struct text_table *table,
                              int first, struct tensor_entry *entry, tnsr_error *error)
{
    struct arena *arena = table->container->arena;
    struct names names = {header->names.items + first, header->names.count - first};
    if (table->chosen) {
        names.items = ARENA_NEW(arena, const char *, names.count = table->chosen_count);
        TRY_ALLOC(names.items, error);
    }
    for (int i = 0; table->chosen && i < names.count; i++)
        names.items[i] = header->names.items[table->chosen[i]];
    entry->storage.has_commented_header = header->is_comment;
    entry->fields = arena_copy(arena, &names, 1, sizeof names);
    TRY_ALLOC(entry->fields, error);
    return TNSR_OK;
}

/* pandas heads unnamed columns 0, 1, 2, and its index with an empty cell. */
static tnsr_status read_numbered(struct text_table *table, struct text_reading *reading,
                                 tnsr_error *error)
{
    const bool may_be_header =
        table->counts_columns && table->first_line == 1 && !table->container->spec.has_dtype;
    table->header_line =
        may_be_header && table->has_corner ? table->first_line++ : table->header_line;
    TRY(read_rows(table, reading, error));
    if (may_be_header && table->has_corner)
        TRY(margins_drop_index(table->container, reading, error));
    if (!may_be_header || reading->skips_index ||
        !(table->has_corner || table->marks.point_line || table->marks.comma_line))
        return TNSR_OK;
    return with_hint(
        FAIL_AT(table, (int64_t)1, error, "%s", "it could be data, or only number the columns"),
        error, "if it is a header, put # before it; FILE@f64 reads it as data");
}

static tnsr_status check_lone_name(const struct text_table *table, tnsr_error *error)
{
    if (!table->has_lone_name || table->header_line || table->separator != ',' ||
        table->columns != 2 || table->marks.point_line)
        return TNSR_OK;
    return with_hint(FAIL_AT(table, table->first_line, error, "%s",
                             "its comma could be a decimal mark, as the line above has one name, "
                             "or separate two columns"),
                     error,
                     "for a decimal mark, name the column and give --from tsv; for two columns, "
                     "put # before the title");
}

/* The rows' own names are no data. */
static tnsr_status read_beside_names(const struct header *header, struct text_reading *reading,
                                     tnsr_error *error)
{
    struct text_table table = header->table;
    int *chosen =
        ARENA_NEW(table.container->input->arena, int, table.chosen_count = header->names.count - 1);
    table.chosen = chosen;
    TRY_ALLOC(table.chosen, error);
    for (int i = 0; i < table.chosen_count; i++)
        chosen[i] = i + 1;
    TRY(read_rows(&table, reading, error));
    reading->omitted = "the names of its rows";
    return keep_names(header, &table, 0, reading->entry, error);
}

static tnsr_status read_whole(const struct header *header, struct text_reading *reading,
                              tnsr_error *error)
{
    enum { LONGEST_PREAMBLE = 10000 };
    struct container *container = header->table.container;
    struct text_table table = {container, header->table.source};
    struct tensor_entry *entry = reading->entry;
    const bool has_names = header->names.count && !header->has_numbers;
    if (header->lacks_first && !header->table.is_numeric[0] &&
        header->numeric.count == header->names.count - 1)
        return read_beside_names(header, reading, error);
    tnsr_status status =
        find_data(&table, header->text_column ? LONGEST_PREAMBLE : INT64_MAX, error);
    if (status == TNSR_OK)
        status = read_numbered(&table, reading, error);
    if (status == TNSR_OK)
        status = check_lone_name(&table, error);
    const bool fits_header = has_names && status == TNSR_OK && table.columns == header->names.count;
    if (fits_header && !*header->names.items[0] && !reading->skips_index)
        TRY(margins_drop_index(container, reading, error));
    reading->header_line = fits_header ? header->table.header_line : reading->header_line;
    if (fits_header || (has_names && status != TNSR_OK))
        TRY(keep_names(header, &table, reading->skips_index, entry, error));
    if (status != TNSR_OK && has_names && header->text_column) {
        error->status = TNSR_OK;
        return refuse_text(header, container->arena, entry, error);
    }
    if (status != TNSR_OK && has_names && strstr(error->message, "is not a number"))
        names_hint(header->numeric,
                   "its columns can be read by name, as in FILE:A or FILE:A,B: ", error);
    TRY(status);
    /* Whitespace columns drop extents of 1, as numpy.loadtxt does. */
    struct extents *shape = &entry->shape;
    if (container->format == &format_txt && (shape->dims[0] == 1 || shape->dims[1] == 1))
        *shape = (struct extents){ELEMENT_COUNT(shape) != 1, shape->dims + (shape->dims[0] == 1)};
    return TNSR_OK;
}

tnsr_status table_read(struct container *container, struct text_reading *reading, tnsr_error *error)
{
    struct text_file *file = container->state;
    const char *name = reading->entry->name;
    struct header *header = file->header;
    if (!header) {
        header = ARENA_NEW(container->input->arena, struct header, 1);
        TRY_ALLOC(header, error);
        TRY(header_find(container, file->source, header, error));
    }
    file->header = header;
    if (!name)
        return read_whole(header, reading, error);
    struct text_table table = header->table;
    TRY(header_choose(header, name, &table, error));
    reading->entry = table.chosen ? reading->entry : NULL;
    if (table.chosen && header->has_numbers)
        notify(container->options->notifier,
               "warning: %s: line %" PRId64 " is taken for the header, though it has numbers",
               container->input->path, table.header_line);
    if (!table.chosen)
        return TNSR_OK;
    TRY(read_rows(&table, reading, error));
    if (table_reads_dates(&table))
        TRY_ALLOC(attributes_set_text(&reading->entry->attributes, container->arena, "units",
                                      CELL_TIME_UNITS) &&
                      attributes_set_text(&reading->entry->attributes, container->arena, "calendar",
                                          "proleptic_gregorian"),
                  error);
    reading->omitted = table.chosen_count < table.columns ? "its other columns" : reading->omitted;
    return table.chosen_count > 1 ? keep_names(header, &table, 0, reading->entry, error) : TNSR_OK;
}
