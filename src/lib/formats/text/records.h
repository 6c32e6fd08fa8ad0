/* JSON records, as the lines of a log or a list of objects: each key is a column. */
#ifndef TNSR_FORMATS_TEXT_RECORDS_H
#define TNSR_FORMATS_TEXT_RECORDS_H

#include "formats/text/text.h"

enum { RECORDS_MOST_KEYS = 65536, RECORDS_INDEX_BITS = 23, RECORDS_BLOCK_ITEMS = 256 };

/* Records may lack a key, so each number is kept with its place. */
struct record_item {
    uint64_t place; /* its row, its index within that, and whether it is an integer */
    union {
        int64_t integer;
        double real;
    };
};

struct record_column {
    const char *name;
    struct record_column *next;      /* the key that followed it last, which is tried first */
    int rank;                        /* of one record's value; -1 while only nulls have been seen */
    int64_t dims[TNSR_MAX_RANK - 1]; /* each is -1 until a list at that depth has ended */
    int64_t last_row, count;
    bool has_integers, has_reals, has_truths, has_text, has_large;
    const char *fault; /* why it is no tensor */
    uint64_t digest;   /* of its values that are no numbers */
    struct record_item *items;
    int buffered, capacity;
    int64_t *blocks; /* where its earlier items lie, in the table's spool */
    int block_count;
};

struct record_table {
    struct record_column **columns;
    int count;
    int64_t rows;
    struct spool *spool;
};

/* records.c. Reads from where the source is: a list of objects, or else values to its end. */
tnsr_status records_scan(struct container *container, bool is_list, struct record_table **table,
                         tnsr_error *error);

/* record_columns.c. Does that, and adds the columns to the container, in that group. */
tnsr_status records_list(struct container *container, const char *group, bool is_list,
                         tnsr_error *error);
tnsr_status records_open_store(const struct container *container,
                               const struct text_reading *reading, struct arena *arena,
                               struct store **store, tnsr_error *error);
/* For one that is no tensor: its numbers, and a digest of the rest. */
tnsr_status records_emit(const struct text_reading *reading, struct decomposition *d,
                         tnsr_error *error);

#endif
