/* The types of the columns that are written, and the footer that states them. */
#include "base/sizes.h"
#include "formats/npy/npy.h"
#include "formats/parquet/parquet.h"
#include "formats/parquet/thrift.h"

tnsr_dtype parquet_stored_dtype(tnsr_dtype dtype)
{
    return dtype_widened(dtype, true);
}

void parquet_choose_type(const struct tensor_entry *entry, struct written_column *column)
{
    static const struct {
        const char *code;
        int unit;
        int64_t factor;
    } times[] = {{"h", UNIT_MILLISECONDS, 3600000}, {"m", UNIT_MILLISECONDS, 60000},
                 {"s", UNIT_MILLISECONDS, 1000},    {"ms", UNIT_MILLISECONDS, 1},
                 {"us", UNIT_MICROSECONDS, 1},      {"ns", UNIT_NANOSECONDS, 1}};
    const char *code = npy_datetime64_unit(entry);
    const tnsr_dtype dtype = entry->dtype;
    struct column_type *type = &column->type;
    if (code) {
        *type = (struct column_type){TYPE_INT32, LOGICAL_DATE};
        column->factor = 1;
        for (int i = 0; i < COUNT_OF(times); i++) {
            if (strcmp(code, times[i].code) != 0)
                continue;
            *type = (struct column_type){TYPE_INT64, LOGICAL_TIMESTAMP, .unit = times[i].unit};
            column->factor = times[i].factor;
        }
    } else if (dtype == TNSR_F16) {
        *type = (struct column_type){TYPE_FIXED_BYTES, LOGICAL_FLOAT16, 2};
    } else if (dtype_is_float(dtype)) {
        type->physical = dtype == TNSR_F32 ? TYPE_FLOAT : TYPE_DOUBLE;
    } else if (dtype != TNSR_BOOL) {
        *type = (struct column_type){dtype_bits(dtype) == 64 ? TYPE_INT64 : TYPE_INT32,
                                     LOGICAL_INTEGER, .bits = dtype_bits(dtype),
                                     .is_unsigned = dtype_table[dtype].kind == TNSR_KIND_UINT};
    }
}

static void put_logical(struct thrift_writer *t, const struct column_type *type)
{
    enum { CONVERTED_LIST = 3, CONVERTED_DATE = 6, CONVERTED_UNSIGNED = 11, CONVERTED_SIGNED = 15 };
    if (type->logical == LOGICAL_INTEGER)
        thrift_put_integer(t, 6, THRIFT_I32,
                           (type->is_unsigned ? CONVERTED_UNSIGNED : CONVERTED_SIGNED) +
                               __builtin_ctzll((uint64_t)type->bits / 8));
    if (type->logical == LOGICAL_LIST || type->logical == LOGICAL_DATE)
        thrift_put_integer(t, 6, THRIFT_I32,
                           type->logical == LOGICAL_LIST ? CONVERTED_LIST : CONVERTED_DATE);
    thrift_begin(t, 10);
    thrift_begin(t, (int)type->logical);
    if (type->logical == LOGICAL_INTEGER) {
        thrift_put_integer(t, 1, THRIFT_BYTE, type->bits);
        thrift_put_integer(t, 2, THRIFT_TRUE, !type->is_unsigned);
    } else if (type->logical == LOGICAL_TIMESTAMP) {
        /* NumPy's dates have no time zone. */
        thrift_put_integer(t, 1, THRIFT_TRUE, false);
        thrift_begin(t, 2);
        thrift_begin(t, (int)type->unit);
        thrift_end(t);
        thrift_end(t);
    }
    thrift_end(t);
    thrift_end(t);
}

/* The repetition is -1 for the root. A leaf has no children. */
static void put_element(struct thrift_writer *t, const char *name, int repetition, int children,
                        const struct column_type *type)
{
    thrift_begin(t, 0);
    if (!children)
        thrift_put_integer(t, 1, THRIFT_I32, type->physical);
    if (type->length)
        thrift_put_integer(t, 2, THRIFT_I32, type->length);
    if (repetition >= 0)
        thrift_put_integer(t, 3, THRIFT_I32, repetition);
    thrift_put_text(t, 4, name);
    if (children)
        thrift_put_integer(t, 5, THRIFT_I32, children);
    if (type->logical != LOGICAL_NONE)
        put_logical(t, type);
    thrift_end(t);
}

static void put_schema(struct thrift_writer *t, const struct parquet_writer *w)
{
    int64_t count = 1;
    for (int i = 0; i < w->count; i++)
        count += w->columns[i].width ? 3 : 1;
    thrift_put_list(t, 2, THRIFT_STRUCT, count);
    put_element(t, "schema", -1, w->count, &(struct column_type){0});
    for (const struct written_column *c = w->columns; c < w->columns + w->count; c++) {
        if (c->width) {
            put_element(t, c->name, REQUIRED, 1, &(struct column_type){.logical = LOGICAL_LIST});
            put_element(t, "list", REPEATED, 1, &(struct column_type){0});
        }
        put_element(t, c->width ? "element" : c->name, c->factor ? OPTIONAL : REQUIRED, 0,
                    &c->type);
    }
}

static void put_chunk(struct thrift_writer *t, const struct written_column *column,
                      const struct written_chunk *chunk, int codec)
{
    thrift_begin(t, 0);
    thrift_put_integer(t, 2, THRIFT_I64, 0);
    thrift_begin(t, 3);
    thrift_put_integer(t, 1, THRIFT_I32, column->type.physical);
    thrift_put_list(t, 2, THRIFT_I32, 2);
    thrift_put_integer(t, 0, THRIFT_I32, ENCODING_PLAIN);
    thrift_put_integer(t, 0, THRIFT_I32, ENCODING_RLE);
    thrift_put_list(t, 3, THRIFT_BINARY, column->width ? 3 : 1);
    thrift_put_text(t, 0, column->name);
    if (column->width) {
        thrift_put_text(t, 0, "list");
        thrift_put_text(t, 0, "element");
    }
    thrift_put_integer(t, 4, THRIFT_I32, codec);
    thrift_put_integer(t, 5, THRIFT_I64, chunk->slots);
    thrift_put_integer(t, 6, THRIFT_I64, chunk->bytes);
    thrift_put_integer(t, 7, THRIFT_I64, chunk->stored_bytes);
    thrift_put_integer(t, 9, THRIFT_I64, chunk->start);
    thrift_begin(t, 12);
    thrift_put_integer(t, 3, THRIFT_I64, chunk->nulls);
    thrift_end(t);
    thrift_end(t);
    thrift_end(t);
}

tnsr_status parquet_end(struct writer *writer, tnsr_error *error)
{
    const struct parquet_writer *w = writer->state;
    const int64_t groups = ceil_div(w->rows, w->group_rows);
    struct thrift_writer t = {.error = error};
    TRY(spool_create(&t.spool, writer->arena, INT64_MAX, error));
    thrift_begin(&t, 0);
    thrift_put_integer(&t, 1, THRIFT_I32, 2);
    put_schema(&t, w);
    thrift_put_integer(&t, 3, THRIFT_I64, w->rows);
    thrift_put_list(&t, 4, THRIFT_STRUCT, groups);
    for (int64_t group = 0; group < groups; group++) {
        int64_t bytes = 0;
        thrift_begin(&t, 0);
        thrift_put_list(&t, 1, THRIFT_STRUCT, w->count);
        for (const struct written_column *c = w->columns; c < w->columns + w->count; c++) {
            put_chunk(&t, c, &c->chunks[group], w->codec);
            bytes += c->chunks[group].bytes;
        }
        thrift_put_integer(&t, 2, THRIFT_I64, bytes);
        thrift_put_integer(&t, 3, THRIFT_I64,
                           min64(w->group_rows, w->rows - group * w->group_rows));
        thrift_end(&t);
    }
    thrift_put_text(&t, 6, "tnsr version " TNSR_VERSION);
    thrift_end(&t);
    if (t.spool->size > PARQUET_FOOTER_BYTES)
        return fail_data(error, "%s: its footer would pass the limit of %d bytes",
                         writer->file->path, PARQUET_FOOTER_BYTES);
    thrift_put_bytes(&t, &(uint32_t){(uint32_t)t.spool->size}, 4);
    thrift_put_bytes(&t, PARQUET_MAGIC, 4);
    TRY(t.status);
    return writer->bytes->write(writer->bytes, w->position, t.spool->bytes.memory, t.spool->size,
                                error);
}
