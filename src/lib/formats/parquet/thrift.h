/* Thrift's compact protocol, in which Parquet's footer and page headers are written. */
#ifndef TNSR_FORMATS_PARQUET_THRIFT_H
#define TNSR_FORMATS_PARQUET_THRIFT_H

#include "base/spool.h"
#include "io/cursor.h"

enum thrift_type {
    THRIFT_TRUE = 1,
    THRIFT_FALSE,
    THRIFT_BYTE,
    THRIFT_I16,
    THRIFT_I32,
    THRIFT_I64,
    THRIFT_DOUBLE,
    THRIFT_BINARY,
    THRIFT_LIST,
    THRIFT_SET,
    THRIFT_MAP,
    THRIFT_STRUCT,
    THRIFT_UUID,
};

/* A field of a struct. It starts zeroed. */
struct thrift_field {
    int64_t id;
    int type;
    int64_t value; /* of an integer or a bool, which is read with the field; else 0 */
    bool is_read;
};

/* Moves on to a struct's next field, past what is unread of the last. False at its end, and after a
 * failure. */
bool thrift_next(struct cursor *c, struct thrift_field *field);
/* Whether the field is that struct, whose fields the caller must then read. */
bool thrift_enter(struct thrift_field *field, int id);
/* The count of the structs in the field, if it is that list of them; else 0. */
int64_t thrift_enter_list(struct cursor *c, struct thrift_field *field, int id);
const char *thrift_text(struct cursor *c, struct thrift_field *field, struct arena *arena);

/* After a failure nothing is written. */
struct thrift_writer {
    struct spool *spool;
    tnsr_error *error;
    tnsr_status status;
    int depth, last_id[8];
};

void thrift_put_bytes(struct thrift_writer *w, const void *bytes, int64_t count);
void thrift_put_varint(struct thrift_writer *w, uint64_t value);
/* In these, an id of 0 is for an item of a list. */
void thrift_put_integer(struct thrift_writer *w, int id, enum thrift_type type, int64_t value);
void thrift_put_text(struct thrift_writer *w, int id, const char *text);
void thrift_put_list(struct thrift_writer *w, int id, enum thrift_type of, int64_t count);
void thrift_begin(struct thrift_writer *w, int id);
void thrift_end(struct thrift_writer *w);

#endif
