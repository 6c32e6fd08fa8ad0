/* An entry that is no tensor, taken apart so that it can be compared: strings, records and the
 * like. It is an array of records, and each of their fields is gathered for all of them. */
#ifndef TNSR_CONTAINER_DECOMPOSITION_H
#define TNSR_CONTAINER_DECOMPOSITION_H

#include "base/spool.h"
#include "tensor/shape.h"

enum { DECOMPOSITION_MAX_FIELDS = 4096, DECOMPOSITION_MAX_DEPTH = 32 };

struct decomposition;
struct field;

/* Adds an item's bytes, in a form that is the same in every format, by decomposition_emit. */
typedef tnsr_status item_encoder(struct decomposition *, const struct field *, const char *item,
                                 tnsr_error *);

struct field {
    const char *name; /* empty where it is the whole record */
    const char *kind; /* NULL for numbers. Other items compare exactly, with those of their kind */
    tnsr_dtype dtype;
    bool big_endian;
    struct shape shape;   /* of its items in one record */
    int64_t offset, size; /* of its first item in a record, and of each */
    item_encoder *encode;
    void *context; /* the encoder's */
    int64_t
        region; /* where in `items` its numbers lie, or for each of its other items a heap_span */
};

struct fields {
    struct field *items;
    int count;
};

/* Records on their way to another format: packed, little-endian and in C order. Each field is of
 * numbers that NumPy has, or of text that NULs pad. */
struct records {
    struct fields fields;
    int64_t record_bytes;
    struct spool *spool;
    int64_t offset; /* of the first, in the spool */
};

struct heap_span {
    int64_t offset, size;
};

struct decomposition {
    struct arena *arena;
    const char *label;
    struct shape shape;
    bool fortran; /* the records come in that order */
    struct fields fields;
    bool is_stored_only; /* its bytes are not understood, so unlike ones may mean the same */
    struct spool *items, *heap;
    struct spool *pending; /* bound for the heap */
};

tnsr_status decomposition_open(struct decomposition *d, struct arena *arena, const char *label,
                               int64_t memory, tnsr_error *error);
/* `parent` is empty at the top. */
const char *field_name(struct arena *arena, const char *parent, const char *member);
tnsr_status fields_add(struct fields *fields, const struct decomposition *d,
                       const struct field *field, tnsr_error *error);
/* Makes room for the fields, once they and the shape are set. */
tnsr_status decomposition_start(struct decomposition *d, tnsr_error *error);
tnsr_status decomposition_take(struct decomposition *d, int64_t first, int64_t count,
                               const char *records, int64_t record_bytes, tnsr_error *error);
tnsr_status decomposition_emit(struct decomposition *d, const void *bytes, int64_t count,
                               tnsr_error *error);

/* For an entry that is compared as it is stored: all that is emitted, from the start until
 * decomposition_end_stored, is its one item. */
tnsr_status decomposition_emit_range(struct decomposition *d, struct bytes *from, int64_t offset,
                                     int64_t count, tnsr_error *error);
tnsr_status decomposition_end_stored(struct decomposition *d, tnsr_error *error);

#define KIND_TEXT "text"
#define KIND_OPAQUE "opaque bytes"
/* The item as it is, and less the NULs that pad it. */
item_encoder encode_bytes, encode_padded_text;

#endif
