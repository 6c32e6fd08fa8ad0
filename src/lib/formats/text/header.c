/* Finds a table's header where its columns may hold anything. The first rows are cut by each
 * separator in turn. The one counts that gives the most rows with a number, and a header as wide.
 */
#include <ctype.h>
#include <strings.h>

#include "base/sizes.h"
#include "base/table.h"
#include "base/text.h"
#include "formats/text/table.h"

enum { SAMPLE_ROWS = 256, SAMPLE_BYTES = 1 << 20, MOST_COLUMNS = 1 << 20 };

struct row {
    int64_t line;
    struct names cells;
    int used,
        values; /* up to the last cell that is not empty; those that are numbers or the like */
    bool is_comment;
};

struct sample {
    char separator;
    bool dates_are_values;
    struct row rows[SAMPLE_ROWS];
    int count;
    int width, used, agreeing; /* of the rows of data */
    const struct row *header;
    bool header_has_numbers, header_lacks_first;
};

static bool is_number(const char *cell)
{
    char own[64] = "";
    text_append(own, sizeof own, "%s", cell);
    if (strchr(own, ','))
        *strchr(own, ',') = '.';
    return *own && cell_is_value(own);
}

static tnsr_status cut_row(struct sample *s, const char *record, int64_t line, struct arena *arena,
                           tnsr_error *error)
{
    struct row *row = &s->rows[s->count++];
    *row = (struct row){line, .is_comment = is_comment(record)};
    int marked = 0;
    /* "# a,b" is how NumPy writes a header, and "#,a,b" has a column named so. */
    const char *hash = record + strspn(record, " ");
    char *at = arena_printf(
        arena, "%s",
        row->is_comment && (hash[1] != s->separator || s->separator == ' ') ? hash + 1 : record);
    TRY_ALLOC(at, error);
    if (s->separator == ' ')
        strip_comment(at);
    while (at && row->cells.count <= MOST_COLUMNS) {
        TRY_ALLOC(ARENA_GROW(arena, row->cells.items, row->cells.count), error);
        const char *cell = row->cells.items[row->cells.count++] = next_cell(&at, s->separator);
        row->used = *cell ? row->cells.count : row->used;
        row->values += is_number(cell);
        marked += cell_mark(cell) || (s->dates_are_values && cell_is_date(cell));
    }
    /* In a header, 50% and 2007-03 are names. */
    for (const struct row *above = s->rows; above < row && marked; above++) {
        if (above->cells.count == row->cells.count && !above->is_comment) {
            row->values += marked;
            break;
        }
    }
    return TNSR_OK;
}

/* Excel is told the separator in a first line. NULL for any other. */
static const char *named_separator(const char *line)
{
    line += *line == '"';
    return strncasecmp(line, "sep=", 4) == 0 ? line + 4 : NULL;
}

/* What cannot be read ends the sample, and is reported when the rows are. */
static tnsr_status take_sample(struct text_source *source, struct sample *s, struct arena *arena,
                               tnsr_error *error)
{
    char *record;
    text_source_rewind(source);
    for (int64_t bytes = 0, line;
         s->count < SAMPLE_ROWS && (bytes < SAMPLE_BYTES || s->count < 2) &&
         next_record(source, s->separator, &record, &line, NULL) == TNSR_OK && record;) {
        if (strlen(record) > 16 * (size_t)SAMPLE_BYTES)
            break;
        /* Of comments that follow each other, only the last could be a header. */
        s->count -= s->count > 0 && s->rows[s->count - 1].is_comment && is_comment(record);
        if (record[strspn(record, " ")] && !(line == 1 && named_separator(record)))
            TRY(cut_row(s, record, line, arena, error));
        bytes += is_comment(record) ? 0 : (int64_t)strlen(record);
        if (line > 64 * (int64_t)SAMPLE_ROWS)
            break;
    }
    return TNSR_OK;
}

static bool is_data(const struct row *row, int width)
{
    return !row->is_comment && row->values > 0 && row->cells.count == width;
}

static void find_width(struct sample *s)
{
    for (const struct row *row = s->rows; row < s->rows + s->count; row++) {
        int agreeing = 0, used = 0;
        for (const struct row *other = row; other < s->rows + s->count; other++) {
            agreeing += is_data(other, row->cells.count);
            used = is_data(other, row->cells.count) ? (int)max64(used, other->used) : used;
        }
        if (row->cells.count <= MOST_COLUMNS &&
            (int64_t)agreeing * row->cells.count > (int64_t)s->agreeing * s->width) {
            s->width = row->cells.count;
            s->used = used;
            s->agreeing = agreeing;
        }
    }
}

/* R names no column for the names of its rows, which are text or count from 1. */
static bool is_short_header(const struct sample *s, const struct row *row)
{
    bool are_texts = true, count_rows = s->width > 2;
    int64_t number, expected = 1;
    if (row->is_comment || row->values || row->cells.count != s->width - 1 ||
        row->used != row->cells.count || row + 1 == s->rows + s->count ||
        !is_data(row + 1, s->width))
        return false;
    for (row++; row < s->rows + s->count; row++) {
        if (!is_data(row, s->width))
            continue;
        are_texts &= !is_number(row->cells.items[0]);
        count_rows &= text_to_int(row->cells.items[0], &number) && number == expected++;
    }
    return are_texts || count_rows;
}

/* A spreadsheet pads a title with empty cells, so the first of the fullest rows is the header. */
static void find_header(struct sample *s)
{
    const struct row *row = s->rows, *comment = NULL;
    for (; row < s->rows + s->count &&
           !(is_data(row, s->width) && (s->header || row->used == s->used));
         row++) {
        const bool fits =
            row->values == 0 && row->used <= s->width &&
            (row->used >= s->used || (row->cells.count == s->width && 2 * row->used > s->used));
        if (!s->header && is_short_header(s, row)) {
            s->header = row;
            s->header_lacks_first = true;
            return;
        }
        if (fits && row->is_comment)
            comment = row;
        else if (fits && (!s->header || row->used > s->header->used))
            s->header = row;
    }
    s->header = s->header ? s->header : comment;
    /* Such as "country,2019,2020" */
    for (int i = 0; !s->header && row < s->rows + s->count && i < row->cells.count; i++) {
        s->header_has_numbers = *row->cells.items[i] && !is_number(row->cells.items[i]);
        if (s->header_has_numbers)
            s->header = row;
    }
}

static int64_t merit(const struct sample *s)
{
    return !s->header
               ? 0
               : (2 * (s->width > 1) + !s->header_has_numbers) * (int64_t)SAMPLE_ROWS + s->agreeing;
}

static bool is_numeric(const struct sample *s, int column)
{
    int balance = 0;
    for (const struct row *row = s->header + 1; row < s->rows + s->count; row++)
        if (is_data(row, s->width) && *row->cells.items[column])
            balance +=
                is_number(row->cells.items[column]) || cell_mark(row->cells.items[column]) ? 1 : -1;
    return balance >= 0;
}

static bool is_full(const struct row *row, int width)
{
    return !row->is_comment && row->cells.count == width;
}

/* Whether its first cell that is not a missing one is a date. */
static bool has_dates(const struct sample *s, int column)
{
    for (const struct row *row = s->header + 1; row < s->rows + s->count; row++) {
        const char *cell = is_full(row, s->width) ? row->cells.items[column] : "";
        if (isdigit((unsigned char)*cell))
            return cell_is_date(cell);
    }
    return false;
}

static const char *show_text(const struct sample *s, int column, const char *name,
                             struct arena *arena)
{
    const struct row *row = s->header + 1;
    while (!(is_data(row, s->width) ||
             (is_full(row, s->width) && cell_is_date(row->cells.items[column]))) ||
           !*row->cells.items[column] || is_number(row->cells.items[column]))
        row++;
    return arena_printf(arena,
                        "line %" PRId64 ": '%.40s' is not a number, so its column '%s' is text",
                        row->line, row->cells.items[column], name);
}

/* As one that gives units has. One with a date is data, whatever else it has. */
static bool has_text_for_number(const struct row *row, const bool *numeric, int width)
{
    for (int i = 0; i < row->cells.count; i++)
        if (cell_is_date(row->cells.items[i]))
            return false;
    for (int i = 0; row->values == 0 && i < min64(row->cells.count, width); i++)
        if (numeric[i] && *row->cells.items[i])
            return true;
    return false;
}

/* Names the columns from the header that was found, notes which hold numbers, and finds the first
 * line of data. Lines between, such as one of units, are noted as skipped. */
static tnsr_status take_header(const struct sample *s, struct header *header, tnsr_error *error)
{
    struct text_table *table = &header->table;
    struct arena *arena = table->container->arena;
    bool *numeric = ARENA_NEW(table->container->input->arena, bool, s->width),
         *dates = ARENA_NEW(table->container->input->arena, bool, s->width);
    TRY_ALLOC(numeric && dates, error);
    header->has_numbers = s->header_has_numbers;
    header->is_comment = s->header->is_comment;
    header->lacks_first = s->header_lacks_first;
    table->separator = s->separator;
    table->header_line = s->header->line;
    table->first_cells = s->width;
    table->columns = max64(s->used, s->header->used);
    for (int i = 0; i < table->columns; i++) {
        const int own = i - s->header_lacks_first;
        const char *name = own >= 0 && own < s->header->used ? s->header->cells.items[own] : "";
        dates[i] = has_dates(s, i);
        numeric[i] = !dates[i] && is_numeric(s, i);
        TRY_ALLOC(names_add(&header->names, arena, name) &&
                      (!numeric[i] || !*name || names_add(&header->numeric, arena, name)),
                  error);
        if (!numeric[i] && !header->text_column) {
            header->text_column = show_text(s, i, name, arena);
            TRY_ALLOC(header->text_column, error);
        }
    }
    table->is_numeric = numeric;
    table->has_dates = dates;
    const struct row *row = s->rows;
    for (; row < s->rows + s->count && (row <= s->header || (row->is_comment && numeric[0]) ||
                                        has_text_for_number(row, numeric, s->width));
         row++)
        if (!row->is_comment && row != s->header && (row > s->header || is_data(row, s->width)))
            note_skipped(table, row->line, row > s->header ? BELOW_HEADER : ABOVE_TABLE);
    for (const struct row *between = s->header + 1; s->width == 1 && between < row; between++)
        TRY_ALLOC(names_add(&header->other_names, arena, between->cells.items[0]), error);
    table->first_line = row < s->rows + s->count ? row->line : row[-1].line + 1;
    table->skipped_above = table->skipped_count;
    return TNSR_OK;
}

/* Dates may head columns, so they show the rows of data only where no numbers do. */
static tnsr_status find_in(struct text_source *source, struct arena *scratch, struct header *header,
                           tnsr_error *error)
{
    struct sample *best = NULL;
    for (int round = 0; round < 2; round++) {
        if (best && best->separator != ' ')
            break;
        for (const char *separator = SEPARATORS; *separator; separator++) {
            struct sample *s = ARENA_NEW(scratch, struct sample, 1);
            TRY_ALLOC(s, error);
            s->separator = *separator;
            s->dates_are_values = round > 0;
            if (s->dates_are_values && best && *separator == ' ')
                continue;
            TRY(take_sample(source, s, scratch, error));
            find_width(s);
            if (s->agreeing)
                find_header(s);
            best = merit(s) > (best ? merit(best) : 0) ? s : best;
        }
    }
    return best ? take_header(best, header, error) : TNSR_OK;
}

tnsr_status header_find(struct container *container, struct text_source *source,
                        struct header *header, tnsr_error *error)
{
    struct arena scratch = {0};
    *header = (struct header){.table = {container, source}};
    const tnsr_status status = find_in(source, &scratch, header, error);
    arena_free(&scratch);
    char *first;
    int64_t line;
    text_source_rewind(source);
    if (next_record(source, ',', &first, &line, NULL) == TNSR_OK && first && named_separator(first))
        header->table.names_other_separator = *named_separator(first) != ',';
    return status;
}

struct named_column {
    int column, namesake; /* the second is 0 unless a later column has the name too */
};

struct column_index {
    struct table by_name;
    size_t longest;
};

/* A space will do for a line break in a name. */
static char *on_one_line(struct arena *arena, const char *name)
{
    char *line = arena_printf(arena, "%s", name);
    for (char *at = line ? strchr(line, '\n') : NULL; at; at = strchr(at, '\n'))
        *at = ' ';
    return line;
}

static bool index_columns(const struct header *header, struct arena *arena,
                          struct column_index *index)
{
    for (int i = 0; i < header->names.count; i++) {
        const char *name = on_one_line(arena, header->names.items[i]);
        void **place = name ? table_place(&index->by_name, arena, name, strlen(name)) : NULL;
        struct named_column *named =
            place && *place ? *place : ARENA_NEW(arena, struct named_column, 1);
        if (!place || !named)
            return false;
        if (!*place)
            named->column = i;
        else if (!named->namesake)
            named->namesake = i;
        *place = named;
        index->longest = strlen(name) > index->longest ? strlen(name) : index->longest;
    }
    return true;
}

/* A name may have commas of its own, so the longest that fits is taken. It moves `*name` past that.
 */
static const struct named_column *find_column(const struct column_index *index, const char **name)
{
    for (size_t length = strnlen(*name, index->longest); length > 0; length--) {
        const struct named_column *named =
            strchr(",", (*name)[length]) ? table_find(&index->by_name, *name, length) : NULL;
        if (named) {
            *name += length;
            return named;
        }
    }
    return NULL;
}

tnsr_status header_choose(const struct header *header, const char *name, struct text_table *table,
                          tnsr_error *error)
{
    int *chosen = ARENA_NEW(table->container->input->arena, int, (int64_t)strlen(name) + 1),
        count = 0;
    TRY_ALLOC(chosen, error);
    /* Above a lone column, only the name that is asked for tells a title from a header. */
    if (names_find(header->other_names, name) >= 0) {
        table->skipped_count = table->skipped_above = 0;
        table->chosen = chosen;
        table->chosen_count = 1;
        return TNSR_OK;
    }
    struct arena *arena = table->container->input->arena;
    struct column_index index = {0};
    name = on_one_line(arena, name);
    TRY_ALLOC(name && index_columns(header, arena, &index), error);
    for (;; name += 1 + strspn(name + 1, " ")) {
        const struct named_column *named = find_column(&index, &name);
        if (!named)
            return TNSR_OK;
        if (named->namesake)
            return FAIL_AT(&header->table, header->table.header_line, error,
                           "columns %d and %d are both named '%s'", named->column + 1,
                           named->namesake + 1, header->names.items[named->column]);
        chosen[count++] = named->column;
        if (!*name)
            break;
    }
    table->chosen = chosen;
    table->chosen_count = count;
    return TNSR_OK;
}
