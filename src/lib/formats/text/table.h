/* What the parts of the table reader share. */
#ifndef TNSR_FORMATS_TEXT_TABLE_H
#define TNSR_FORMATS_TEXT_TABLE_H

#include <inttypes.h>

#include "formats/text/text.h"

#define FAIL_AT(table, line, error, format, ...) \
    fail_data(error, "%s: line %" PRId64 ": " format, (table)->source->path, line, __VA_ARGS__)

#define SEPARATORS "\t;,| "
#define ROW_OF_TOTALS \
    "it is labelled as totals, but is not the last row with the sums of all, and is read as data"
#define EMPTY_ROW "a row of empty cells is skipped; write nan to keep it"
#define BELOW_HEADER                                                                              \
    "it follows the header, but is not a row of numbers, and is skipped; a # before it silences " \
    "this"
#define ABOVE_TABLE \
    "it has a number, but is not a row of the table, and is skipped; a # before it silences this"

/* The evidence on whether a comma in a number is a decimal mark. */
struct decimal_marks {
    int64_t point_line, comma_line; /* where each was first seen */
    bool comma_is_certain;
    int64_t bare_comma_line; /* in a table of one column, where it might have been a separator */
};

struct text_table {
    struct container *container;
    struct text_source *source;
    char separator;      /* a space stands for any run of blanks */
    int64_t first_line;  /* of data */
    int64_t header_line; /* 0 for none */
    int64_t first_cells; /* how many cells that line has */
    int64_t columns;     /* how many of them are in use; the rest are empty in every row */
    const int *chosen; /* the columns that are read, where they were named; the rest may be text */
    int chosen_count;
    const bool *is_numeric; /* each column, by the first rows; where columns are chosen */
    const bool *has_dates;  /* likewise */
    struct decimal_marks marks;
    int64_t blank_line; /* the last that next_line passed over */
    struct skipped {
        int64_t line;
        const char *why;
    } skipped[MOST_TEXT_WARNINGS];
    int64_t skipped_count, skipped_above; /* in all, and before the data */
    int64_t last_line,
        totals_line;            /* of the last row, and of the last that is labelled as totals */
    bool names_other_separator; /* than the comma, in a first line for Excel */
    bool has_lone_name;         /* the line above the first row has one cell */
    bool counts_columns;        /* the first row is 0, 1, 2..., as pandas heads unnamed columns */
    bool has_corner;            /* after an empty cell, as above its index */
};

/* Dates are times only where their column is read by itself, as a tensor has one unit. */
static inline bool table_reads_dates(const struct text_table *table)
{
    return table->chosen && table->chosen_count == 1 && table->has_dates[*table->chosen];
}

/* lines.c: cuts the next cell out of the line. `*at` becomes NULL after the last. */
char *next_cell(char **at, char separator);
bool is_comment(const char *line);
void strip_comment(char *line);
/* The next line that is not blank or a comment. */
tnsr_status next_line(struct text_table *table, char **line, tnsr_error *error);
/* The next line, with those that its quoted cells run on into; or NULL. `*number` is the first's.
 */
tnsr_status next_record(struct text_source *source, char separator, char **record, int64_t *number,
                        tnsr_error *error);
void note_skipped(struct text_table *table, int64_t line, const char *why);

/* header.c: a table's columns, by its first rows. */
struct header {
    struct text_table table;     /* for reading columns */
    struct names names, numeric; /* both empty where there is no header */
    const char *text_column;     /* what shows that one is not numeric, or NULL */
    struct names other_names; /* of a lone column: the lines between its header and its numbers */
    bool is_comment;
    bool lacks_first; /* as R's has no name for the rows' own names */
    bool has_numbers; /* so it may be no header, but the first row */
};

tnsr_status header_find(struct container *container, struct text_source *source,
                        struct header *header, tnsr_error *error);
/* Sets the chosen columns, unless the name is neither a column's nor a list of such. */
tnsr_status header_choose(const struct header *header, const char *name, struct text_table *table,
                          tnsr_error *error);

/* rows.c: its state is a table whose layout has been found. */
text_scanner scan_rows;

/* margins.c: what writers put beside a table's numbers. Each is given a reading that is made. */
/* Leaves the first column out, if it only counts the rows. */
tnsr_status margins_drop_index(struct container *container, struct text_reading *reading,
                               tnsr_error *error);
/* Whether the last row of some column is the sum of those above. */
tnsr_status margins_find_sum(const struct text_reading *reading, struct arena *scratch,
                             bool *has_sum, tnsr_error *error);

#endif
