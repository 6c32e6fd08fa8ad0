/* Reads and writes Thrift's compact protocol. */
#include "formats/parquet/thrift.h"

enum { DEEPEST = 32, LONGEST_TEXT = 4096, LONG_LIST = 15 };

static uint64_t read_varint(struct cursor *c)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        const uint64_t byte = (uint64_t)cursor_integer(c, 1);
        value |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    cursor_fail(c, "a number is too long");
    return 0;
}

static int64_t read_signed(struct cursor *c)
{
    const uint64_t value = read_varint(c);
    return (int64_t)(value >> 1 ^ -(value & 1));
}

/* Each item takes a byte at least. */
static int64_t read_list(struct cursor *c, int *type)
{
    const int64_t first = cursor_integer(c, 1),
                  count = first >> 4 == LONG_LIST ? (int64_t)read_varint(c) : first >> 4;
    *type = (int)(first & 15);
    return cursor_need(c, count, 1) == TNSR_OK ? count : 0;
}

static bool read_field(struct cursor *c, struct thrift_field *field)
{
    const int64_t first = cursor_integer(c, 1);
    if (first == 0)
        return false;
    *field = (struct thrift_field){first >> 4 ? field->id + (first >> 4) : (int16_t)read_signed(c),
                                   (int)(first & 15)};
    field->is_read = field->type >= THRIFT_TRUE && field->type <= THRIFT_I64;
    if (field->type == THRIFT_BYTE)
        field->value = (int64_t)(cursor_integer(c, 1) ^ 0x80) - 0x80;
    else if (field->is_read)
        field->value = field->type < THRIFT_BYTE ? field->type == THRIFT_TRUE : read_signed(c);
    return c->status == TNSR_OK;
}

static void skip(struct cursor *c, int type, int depth)
{
    int of = 0;
    if (cursor_limit(c, depth, DEEPEST, "levels of structs") != TNSR_OK)
        return;
    if (type == THRIFT_STRUCT) {
        for (struct thrift_field field = {0}; read_field(c, &field);)
            if (!field.is_read)
                skip(c, field.type, depth + 1);
    } else if (type == THRIFT_LIST || type == THRIFT_SET) {
        for (int64_t left = read_list(c, &of); left > 0 && c->status == TNSR_OK; left--)
            skip(c, of, depth + 1);
    } else if (type == THRIFT_MAP) {
        uint64_t left = read_varint(c);
        for (of = left ? (int)cursor_integer(c, 1) : 0; left > 0 && c->status == TNSR_OK; left--) {
            skip(c, of >> 4, depth + 1);
            skip(c, of & 15, depth + 1);
        }
    } else if (type == THRIFT_BINARY) {
        cursor_skip(c, (int64_t)read_varint(c));
    } else if (type == THRIFT_DOUBLE || type == THRIFT_UUID) {
        cursor_skip(c, type == THRIFT_DOUBLE ? 8 : 16);
    } else if (type >= THRIFT_TRUE && type <= THRIFT_BYTE) {
        cursor_skip(c, 1);
    } else if (type >= THRIFT_I16 && type <= THRIFT_I64) {
        read_varint(c);
    } else {
        cursor_fail(c, "a field has an unknown type");
    }
}

bool thrift_next(struct cursor *c, struct thrift_field *field)
{
    if (field->type && !field->is_read)
        skip(c, field->type, 0);
    return read_field(c, field);
}

bool thrift_enter(struct thrift_field *field, int id)
{
    const bool enters = field->id == id && field->type == THRIFT_STRUCT;
    field->is_read |= enters;
    return enters;
}

int64_t thrift_enter_list(struct cursor *c, struct thrift_field *field, int id)
{
    int of;
    if (field->id != id || field->type != THRIFT_LIST)
        return 0;
    field->is_read = true;
    const int64_t count = read_list(c, &of);
    if (count == 0 || of == THRIFT_STRUCT)
        return count;
    cursor_fail(c, "a list has the wrong type");
    return 0;
}

const char *thrift_text(struct cursor *c, struct thrift_field *field, struct arena *arena)
{
    if (field->type != THRIFT_BINARY)
        return "";
    field->is_read = true;
    const int64_t length = (int64_t)read_varint(c);
    cursor_limit(c, length, LONGEST_TEXT, "bytes in a name");
    return cursor_text(c, arena, length);
}

void thrift_put_bytes(struct thrift_writer *w, const void *bytes, int64_t count)
{
    if (w->status == TNSR_OK)
        w->status = spool_append(w->spool, bytes, count, w->error);
}

void thrift_put_varint(struct thrift_writer *w, uint64_t value)
{
    uint8_t bytes[10];
    int count = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[count++] = (uint8_t)(value | 0x80);
    bytes[count++] = (uint8_t)value;
    thrift_put_bytes(w, bytes, count);
}

static void put_byte(struct thrift_writer *w, int64_t byte)
{
    thrift_put_bytes(w, &(uint8_t){(uint8_t)byte}, 1);
}

/* Ids rise, and by less than 16. */
static void put_field(struct thrift_writer *w, int id, int type)
{
    if (id == 0)
        return;
    put_byte(w, (id - w->last_id[w->depth]) << 4 | type);
    w->last_id[w->depth] = id;
}

void thrift_put_integer(struct thrift_writer *w, int id, enum thrift_type type, int64_t value)
{
    put_field(w, id, type == THRIFT_TRUE && !value ? THRIFT_FALSE : (int)type);
    if (type == THRIFT_BYTE)
        put_byte(w, value);
    else if (type != THRIFT_TRUE)
        thrift_put_varint(w, (uint64_t)value << 1 ^ (uint64_t)(value >> 63));
}

void thrift_put_text(struct thrift_writer *w, int id, const char *text)
{
    put_field(w, id, THRIFT_BINARY);
    thrift_put_varint(w, strlen(text));
    thrift_put_bytes(w, text, (int64_t)strlen(text));
}

void thrift_put_list(struct thrift_writer *w, int id, enum thrift_type of, int64_t count)
{
    put_field(w, id, THRIFT_LIST);
    put_byte(w, (count < LONG_LIST ? count : LONG_LIST) << 4 | of);
    if (count >= LONG_LIST)
        thrift_put_varint(w, (uint64_t)count);
}

void thrift_begin(struct thrift_writer *w, int id)
{
    put_field(w, id, THRIFT_STRUCT);
    w->last_id[++w->depth] = 0;
}

void thrift_end(struct thrift_writer *w)
{
    put_byte(w, 0);
    w->depth--;
}
