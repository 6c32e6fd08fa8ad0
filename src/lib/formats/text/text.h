/* What the text formats share. A text is scanned into a spool of numbers when it is listed, or when
 * columns are asked for. */
#ifndef TNSR_FORMATS_TEXT_TEXT_H
#define TNSR_FORMATS_TEXT_TEXT_H

#include "base/spool.h"
#include "container/format.h"

extern const struct format format_csv, format_tsv, format_txt, format_json, format_json_object,
    format_jsonl;

enum { TEXT_MAX_LINE = 1 << 30, TEXT_BATCH_BYTES = 256 * 1024 };

/* Whether a line's ending ends with this character. */
static inline bool text_ends_line(const char *at)
{
    return (at[0] == '\n') | ((at[0] == '\r') & (at[1] != '\n'));
}

/* A window that moves over the text. `at` to `end` is unread, and a NUL follows it. */
struct text_source {
    struct bytes *bytes;
    const char *path;
    int64_t start, size, offset;
    int64_t lines_before; /* the start */
    char *buffer, *at, *end;
    int64_t capacity;
    int64_t line;
    struct spool *joined; /* for a record of several lines */
};

tnsr_status text_source_open(struct text_source **out, struct container *container,
                             tnsr_error *error);
void text_source_rewind(struct text_source *source);
/* Goes to that byte, which that many lines come before. */
void text_source_seek(struct text_source *source, int64_t offset, int64_t line);
/* Moves a batch of the text into an empty spool, and goes on past the next of the `endings`, unless
 * that is more than `longest` away. A failure leaves the spool empty. */
tnsr_status text_source_take(struct text_source *source, struct spool *text, const char *endings,
                             int64_t longest, bool *is_too_long, tnsr_error *error);
/* For the line after those that have been read. */
tnsr_status text_source_refuse_line(const struct text_source *source, tnsr_error *error);
/* Has that many unread bytes in view, or all that are left. */
tnsr_status text_source_need(struct text_source *source, int64_t count, tnsr_error *error);
/* The next line, without its ending, or NULL. It may be written on. */
tnsr_status text_source_line(struct text_source *source, char **line, tnsr_error *error);

enum { CELLS_BUFFERED = 4096, MOST_TEXT_WARNINGS = 8 };

struct cells {
    struct spool *spool;
    const int64_t *line;     /* of the next cell */
    tnsr_dtype compute_type; /* i64 or u64 until a cell is not an integer, and then f64 */
    bool start_over;         /* the compute type has changed, so the scan must be made again */
    bool all_bool;
    int64_t oversized_line; /* of the first integer that the compute type cannot hold */
    int64_t count;
    int64_t column; /* of the next cell, from 1; 0 where there are no columns */
    int64_t rounded_line, rounded_column; /* of the first integer that f64 does not hold */
    int buffered;
    union {
        uint64_t integer;
        double real;
    } buffer[CELLS_BUFFERED];
};

/* Whether the text is a number, a truth value, or a mark for a missing value. */
bool cell_is_value(const char *text);
/* Whether it is an ISO date, with or without a time of day. Such a column counts seconds. */
#define CELL_TIME_UNITS "seconds since 1970-01-01"
bool cell_is_date(const char *text);
/* Such as 1/2/2020, which could be either of two days. */
bool cell_is_local_date(const char *text);
/* `*valid` is false where the text is neither a day that exists nor a mark for a missing one. */
tnsr_status cells_add_date(struct cells *cells, const char *text, bool *valid, tnsr_error *error);
/* For a cell that is none, but stands where a measurement would, as <0.5, 12% or ND do: what it
 * is, such as "a percentage". NULL for any other text. */
const char *cell_mark(const char *text);
/* Adds a hint if it is such a one. */
void cell_hint(const char *text, tnsr_error *error);
/* `*valid` is false where the text is not a value. An empty one is NaN. */
tnsr_status cells_add(struct cells *cells, const char *text, bool *valid, tnsr_error *error);

struct cell_number {
    enum { NUMBER_MISSING, NUMBER_TRUTH, NUMBER_INTEGER, NUMBER_REAL } kind;
    int64_t integer; /* of a truth value too */
    double real;
    bool is_rounded; /* it is an integer that f64 does not hold */
};

/* Reads a number, true, false or null, or Python's NaN or Infinity. Returns its end, or NULL. */
const char *cell_read_json(const char *text, struct cell_number *number);

/* Where cells are f64, adds up to `most` that are bare numbers, which is quicker. It moves on as
 * next_cell does, and returns how many. */
int64_t cells_add_plain(struct cells *cells, char **at, char separator, int64_t most);
void cells_start(struct cells *cells, tnsr_dtype compute_type);
/* Adds the cells that were read apart, and come next. */
tnsr_status cells_merge(struct cells *cells, struct cells *next, tnsr_error *error);

/* batches.c: a stretch of the text, which one thread reads. */
struct text_batch {
    struct arena *arena;
    struct text_source source; /* it holds just that stretch */
    struct cells cells;
    int64_t line; /* of the cell in hand */
};

/* `fetch` takes at least TEXT_BATCH_BYTES of the text, or the rest. It and `add` are called in
 * order. */
struct batch_reader {
    size_t batch_size; /* of a structure that begins with a text_batch, and at first has zeros */
    tnsr_status (*fetch)(void *scan, struct spool *text, tnsr_error *);
    tnsr_status (*read)(void *scan, struct text_batch *, tnsr_error *);
    tnsr_status (*add)(void *scan, struct text_batch *, tnsr_error *);
};

tnsr_status text_read_batches(const struct batch_reader *reader, void *scan,
                              const struct read_options *options, struct text_source *source,
                              struct cells *cells, tnsr_error *error);

/* All of a text, or some columns, as numbers. */
struct text_reading {
    struct tensor_entry *entry; /* NULL where there are no such columns */
    struct spool *spool;
    tnsr_dtype compute_type;
    int64_t rows;                     /* where it `skips_index` */
    bool skips_index;                 /* the spool has a first column that the entry lacks */
    int64_t header_line, first_line;  /* of a table; the first is 0 for none */
    const char *omitted;              /* what the entry lacks of the table, or NULL */
    const struct record_table *table; /* these two stand for the spool, in a column of records */
    const struct record_column *column;
};

/* Runs `scan` over the text, again whenever it sets start_over, and describes the result. */
typedef tnsr_status text_scanner(struct text_source *, struct cells *, void *state, struct shape *,
                                 tnsr_error *);
tnsr_status text_scan(struct container *container, text_scanner *scan, void *state,
                      struct text_reading *reading, tnsr_error *error);
/* Each is given an entry that has only its name. */
tnsr_status table_read(struct container *container, struct text_reading *reading,
                       tnsr_error *error);
tnsr_status json_read(struct container *container, struct text_reading *reading, tnsr_error *error);

/* object.c: a JSON object as a container, if the text is one. */
tnsr_status json_list_object(struct container *container, tnsr_error *error);
tnsr_status json_decompose(struct container *container, const struct tensor_entry *entry,
                           struct decomposition *d, tnsr_error *error);

/* read.c */
struct text_file {
    struct text_source *source;
    struct header *header; /* a table's, once it has been looked for */
    struct table readings; /* by their names */
    pthread_mutex_t lock;
};

tnsr_status text_open(struct container *container, tnsr_error *error);
/* Scans it, unless it has been. */
tnsr_status text_find_reading(struct container *container, const char *name,
                              struct text_reading **reading, tnsr_error *error);
tnsr_status text_find_loss(struct container *container, const struct tensor_entry *read,
                           const struct tensor_entry *written, const char **what,
                           tnsr_error *error);
tnsr_status text_list(struct container *container, const char *name, tnsr_error *error);
tnsr_status text_find_columns(struct container *container, const char *name,
                              struct tensor_entry **entry, tnsr_error *error);
tnsr_status text_open_store(struct container *container, const struct tensor_entry *entry,
                            struct arena *arena, struct store **store, tnsr_error *error);

/* collection.c: several tensors by name. A table of vectors has a state, in which they wait to be
 * written side by side. */
tnsr_status collection_write_name(struct writer *writer, int index, struct arena *arena,
                                  tnsr_error *error);
/* Text as a cell, with the character that ends it. */
const char *text_as_cell(struct arena *arena, const char *name, char ending);
/* The names of one tensor's columns. */
tnsr_status collection_write_header(struct writer *writer, const struct tensor_entry *entry,
                                    struct arena *arena, tnsr_error *error);
tnsr_status columns_begin(struct writer *writer, tnsr_error *error);
tnsr_status columns_create_store(struct writer *writer, int index, struct arena *arena,
                                 struct store **store, tnsr_error *error);
tnsr_status columns_end(struct writer *writer, tnsr_error *error);

/* labels.c: the columns that say where each row lies, if the writer's entries ask for any. */
struct row_labels;
tnsr_status row_labels_open(struct row_labels **out, const struct writer *writer, char separator,
                            tnsr_error *error);
/* Adds those of the next element, in C order. */
tnsr_status row_labels_add_next(struct row_labels *labels, struct spool *text, tnsr_error *error);

#endif
