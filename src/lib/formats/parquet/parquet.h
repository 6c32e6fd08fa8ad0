/* Parquet. A file is row groups, each with a chunk of every column, and a chunk is a run of pages.
 * A page has a repetition and a definition level for each of its slots: the first says at which
 * depth of lists the slot begins an item, and the second how deep it gets before a null or an empty
 * list. Only the slots that get all the way have a value. */
#ifndef TNSR_FORMATS_PARQUET_PARQUET_H
#define TNSR_FORMATS_PARQUET_PARQUET_H

#include "container/format.h"

#define PARQUET_MAGIC "PAR1"
enum {
    PARQUET_MOST_LISTS = 8,
    PARQUET_FOOTER_BYTES = 256 << 20,
    PARQUET_PAGE_BYTES = 1 << 30,
    PARQUET_PAGE_SLOTS = 1 << 28
};

/* These are the format's own numbers. */
enum physical_type {
    TYPE_BOOLEAN,
    TYPE_INT32,
    TYPE_INT64,
    TYPE_INT96,
    TYPE_FLOAT,
    TYPE_DOUBLE,
    TYPE_BYTE_ARRAY,
    TYPE_FIXED_BYTES,
};
enum { REQUIRED, OPTIONAL, REPEATED };
enum { PAGE_DATA, PAGE_INDEX, PAGE_DICTIONARY, PAGE_DATA_V2 };
enum {
    ENCODING_PLAIN,
    ENCODING_NEVER_USED,
    ENCODING_OLD_DICTIONARY,
    ENCODING_RLE,
    ENCODING_BIT_PACKED,
    ENCODING_DELTA,
    ENCODING_DELTA_LENGTHS,
    ENCODING_DELTA_PREFIXES,
    ENCODING_DICTIONARY,
    ENCODING_SPLIT,
};
enum {
    CODEC_NONE,
    CODEC_SNAPPY,
    CODEC_GZIP,
    CODEC_LZO,
    CODEC_BROTLI,
    CODEC_HADOOP_LZ4,
    CODEC_ZSTD,
    CODEC_LZ4,
};
enum logical_type {
    LOGICAL_NONE = 0,
    LOGICAL_MAP = 2,
    LOGICAL_LIST = 3,
    LOGICAL_DECIMAL = 5,
    LOGICAL_DATE = 6,
    LOGICAL_TIME = 7,
    LOGICAL_TIMESTAMP = 8,
    LOGICAL_INTEGER = 10,
    LOGICAL_FLOAT16 = 15,
};
enum { UNIT_MILLISECONDS = 1, UNIT_MICROSECONDS, UNIT_NANOSECONDS };

/* A decimal of any width is widened to this. */
enum { DECIMAL_BYTES = 32 };

struct column_type {
    enum physical_type physical;
    enum logical_type logical;
    int64_t length;      /* of fixed bytes */
    int64_t scale, unit; /* of a decimal; of a time */
    int64_t bits;        /* of an integer */
    bool is_unsigned;
};

struct column_chunk {
    int64_t first_row, rows;
    int64_t start, end;
    int64_t slots;
    int64_t nulls; /* -1 where it is not stated */
    int codec;
};

struct column {
    const char *name;
    struct column_type type;
    int lists, max_definition;
    int has_item_at[PARQUET_MOST_LISTS]; /* the definition level from which each list has an item */
    struct column_chunk *chunks;         /* of the row groups that have rows */
    int chunk_count;
    struct tensor_entry *entry; /* once it has been listed */
};

/* What a listing finds out. It is the format_data of an entry. */
struct column_layout {
    const struct column *column;
    tnsr_dtype value_dtype; /* the entry's, unless nulls make that f64 */
    bool has_null_lists;    /* each of which has one slot for many elements */
    /* Of a row, and of an item at each depth of lists. */
    int64_t elements[PARQUET_MOST_LISTS + 1];
};

struct parquet_file {
    struct column *columns;
    int count;
    int64_t rows;
    struct table by_name;
};

/* footer.c */
tnsr_status parquet_read_footer(struct container *container, tnsr_error *error);

/* pages.c */
struct page_header {
    int type, encoding, definition_encoding, repetition_encoding;
    int64_t start, stored_bytes, bytes; /* of what follows the header */
    int64_t slots;
    int64_t definition_bytes, repetition_bytes; /* in version 2, where they are not compressed */
    bool is_compressed, has_crc;
    uint32_t crc;
};

/* Memory that is used again. A zeroed one is ready for use. */
struct buffer {
    uint8_t *bytes;
    int64_t capacity;
};

struct slice {
    const uint8_t *at, *end;
};

/* Some bytes past the count can be read too. */
bool buffer_reserve(struct buffer *buffer, int64_t count);

struct page {
    struct buffer stored, plain, repetitions, definitions, physical, values;
    struct slice encoded; /* its values */
    int64_t present;      /* how many of those there are */
};

void page_free(struct page *page);
int64_t page_bytes(const struct page *page);
/* The header of the next dictionary or data page, from `*offset` on. */
tnsr_status page_read_header(struct bytes *bytes, const struct column *column,
                             const struct column_chunk *chunk, int64_t *offset,
                             struct page_header *header, tnsr_error *error);
/* Decompresses it, and decodes its levels. */
tnsr_status page_load(struct page *page, struct bytes *bytes, const struct column *column,
                      int codec, const struct page_header *header, tnsr_error *error);
tnsr_status page_fail(const struct bytes *bytes, const struct column *column, const char *why,
                      tnsr_error *error);

/* compression.c. NULL for a codec that is read. */
const char *parquet_unread_codec(int codec);
tnsr_status parquet_decompress(int codec, const uint8_t *from, int64_t size, struct buffer *to,
                               int64_t at, int64_t bytes, const char *label, bool *is_sound,
                               tnsr_error *error);

/* encodings.c. Each returns false for what is damaged. */
bool decode_levels(struct slice from, int most, uint8_t *levels, int64_t count);
bool decode_old_levels(struct slice *from, int most, uint8_t *levels, int64_t count);
/* Takes values of `size` bytes from a dictionary. */
bool decode_indices(struct slice from, const uint8_t *dictionary, int64_t dictionary_count,
                    int size, uint8_t *to, int64_t count);
/* The bytes of each value, once it is decoded. */
int physical_bytes(const struct column_type *type);
/* `*values` gets the page's own bytes, or the buffer's. `*has_room` is cleared when out of memory.
 */
bool decode_values(struct slice from, int encoding, const struct column_type *type, int64_t count,
                   struct buffer *buffer, const uint8_t **values, bool *has_room);

/* values.c */
/* False for a column that has no numbers. */
bool column_dtype(const struct column_type *type, tnsr_dtype *dtype);
/* NumPy's code for its dates, or NULL. */
const char *column_datetime64(const struct column_type *type);
/* A page's values, in that dtype, and without its nulls. They may lie at any address. */
tnsr_status page_decode(struct page *page, const struct bytes *bytes, const struct column *column,
                        int encoding, struct slice dictionary, const uint8_t **values,
                        tnsr_error *error);
/* Makes them one for each slot, in the entry's dtype. */
tnsr_status page_add_nulls(struct page *page, const struct bytes *bytes,
                           const struct tensor_entry *entry, int64_t slots, const uint8_t **values,
                           tnsr_error *error);

/* shapes.c: sets the entry's shape, dtype and layout; or why it is no tensor. */
tnsr_status parquet_survey(struct container *container, const struct column *column,
                           struct tensor_entry *entry, tnsr_error *error);
/* Whether a page's lists have the column's lengths, if its first slot is that element. */
bool page_is_regular(const struct page *page, int64_t slots, const struct column_layout *layout,
                     int64_t first);
/* The elements that a slot stands for. */
int64_t slot_elements(const struct column_layout *layout, int definition);

/* store.c */
tnsr_status parquet_open_store(struct container *container, const struct tensor_entry *entry,
                               struct arena *arena, struct store **store, tnsr_error *error);

/* write.c and schema.c */
struct written_chunk {
    int64_t start, stored_bytes, bytes, slots, nulls;
};

struct written_column {
    const char *name;
    struct column_type type;
    int64_t width;  /* of a list; else 0 */
    int64_t factor; /* of dates, to the unit in which they are written; else 0 */
    struct written_chunk *chunks;
};

struct parquet_writer {
    struct written_column *columns;
    int count, codec;
    struct filter filter;
    int64_t rows, group_rows, position;
};

tnsr_dtype parquet_stored_dtype(tnsr_dtype dtype);
/* Its type, and its factor. */
void parquet_choose_type(const struct tensor_entry *entry, struct written_column *column);
tnsr_status parquet_begin(struct writer *writer, tnsr_error *error);
tnsr_status parquet_create_store(struct writer *writer, int index, struct arena *arena,
                                 struct store **store, tnsr_error *error);
tnsr_status parquet_end(struct writer *writer, tnsr_error *error);

#endif
