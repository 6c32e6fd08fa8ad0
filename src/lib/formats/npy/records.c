/* The fields of an .npy array that is no tensor: to compare it, or to read one of them. */
#include <ctype.h>
#include <iconv.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/npy/npy.h"

enum { LONGEST_RECORD = 1 << 30, LONGEST_NAME = 4096 };

struct reading {
    struct decomposition *d;
    const char *at;
    int64_t offset; /* in the record */
    bool is_understood;
    tnsr_error *error;
    char joiner; /* between the names of nested fields */
};

static void close_converter(void *converter)
{
    iconv_close(converter);
}

/* What is not Unicode, such as a lone surrogate, stays as it is. */
static tnsr_status encode_unicode(struct decomposition *d, const struct field *field,
                                  const char *item, tnsr_error *error)
{
    size_t left = (size_t)field->size;
    while (left >= 4 && memcmp(item + left - 4, "\0\0\0", 4) == 0)
        left -= 4;
    for (char *in = (char *)item; left > 0;) {
        char text[1024], *out = text;
        size_t room = sizeof text;
        iconv(field->context, &in, &left, &out, &room);
        if (out == text)
            return decomposition_emit(d, in, (int64_t)left, error);
        TRY(decomposition_emit(d, text, out - text, error));
    }
    return TNSR_OK;
}

/* Leaves `*text` NULL where no string comes next. */
static tnsr_status read_string(struct reading *r, const char **text)
{
    *text = NULL;
    if (!text_accept(&r->at, "'") && !text_accept(&r->at, "\"") && !text_accept(&r->at, "u'"))
        return TNSR_OK;
    const char *start = r->at;
    for (; *r->at && *r->at != start[-1]; r->at++)
        r->at += r->at[0] == '\\' && r->at[1];
    *text = arena_text(r->d->arena, start, r->at - start);
    TRY_ALLOC(*text, r->error);
    r->at += *r->at != '\0';
    return TNSR_OK;
}

/* Adds a field of one NumPy type code, such as "<f4" or "|S8", at the present offset in the
 * record. */
static tnsr_status add_atom(struct reading *r, const char *name, const char *type,
                            const struct shape *shape)
{
    const char *code = type + strspn(type, "<>|="),
               *letter = *code ? strchr(npy_kind_letters, *code) : NULL;
    struct field field = {.name = name,
                          .big_endian = *type == '>',
                          .shape = *shape,
                          .offset = r->offset,
                          .size = *code ? strtoll(code + 1, NULL, 10) : 0,
                          .encode = encode_bytes};
    r->is_understood = *code && strchr("biufcSaUVMm", *code) && field.size >= 0 &&
                       (double)max64(field.size, 1) * 4 * (double)max64(shape_count(shape), 1) <
                           LONGEST_RECORD - (double)r->offset;
    if (!r->is_understood)
        return TNSR_OK;
    if (*code == 'U') {
        field = (struct field){.name = name,
                               .kind = KIND_TEXT,
                               .shape = *shape,
                               .offset = r->offset,
                               .size = 4 * field.size,
                               .encode = encode_unicode,
                               .context =
                                   iconv_open("UTF-8", field.big_endian ? "UCS-4BE" : "UCS-4LE")};
        if ((intptr_t)field.context == -1)
            return fail_errno(r->error, r->d->label);
        TRY(arena_defer(r->d->arena, close_converter, field.context, r->error));
    } else if (*code == 'S' || *code == 'a') {
        field.kind = KIND_TEXT;
        field.encode = encode_padded_text;
    } else if (!letter || !dtype_of_kind((tnsr_kind)(letter - npy_kind_letters), 8 * field.size,
                                         &field.dtype)) {
        field.kind = *code == 'V' ? KIND_OPAQUE : type;
        r->d->is_stored_only |= letter != NULL;
    }
    r->offset += field.size * shape_count(shape);
    return fields_add(&r->d->fields, r->d, &field, r->error);
}

static bool read_shape(struct reading *r, struct shape *shape)
{
    if (!text_accept(&r->at, ",") || !text_accept(&r->at, "("))
        return true;
    for (; !text_accept(&r->at, ")"); text_accept(&r->at, ",")) {
        if (!isdigit((unsigned char)*r->at) || shape->rank == TNSR_MAX_RANK)
            return false;
        shape->dims[shape->rank++] = strtoll(r->at, (char **)&r->at, 10);
    }
    return shape_check(shape, TNSR_ERROR_DATA, NULL) == TNSR_OK;
}

/* An array of records becomes the fields of each in turn. Those of the first have been added. */
static tnsr_status repeat_fields(struct reading *r, const char *name, int first, int64_t start,
                                 int64_t count)
{
    struct fields *fields = &r->d->fields;
    const int end = fields->count;
    const int64_t size = r->offset - start;
    r->is_understood = count > 0 && (double)size * (double)count < LONGEST_RECORD - (double)start;
    if (!r->is_understood)
        return TNSR_OK;
    for (int64_t i = 1; i < count && end > first; i++) {
        for (int k = first; k < end; k++) {
            struct field field = fields->items[k];
            field.name =
                arena_printf(r->d->arena, "%s[%" PRId64 "]%s", name, i, field.name + strlen(name));
            field.offset += i * size;
            TRY(fields_add(fields, r->d, &field, r->error));
        }
    }
    r->offset = start + count * size;
    return TNSR_OK;
}

static tnsr_status read_record(struct reading *r, const char *parent, int depth);

/* (name, type) or (name, type, shape), where a name may be (title, name). */
static tnsr_status read_member(struct reading *r, const char *parent, int depth)
{
    const char *own, *name, *type;
    const bool has_title = text_accept(&r->at, "(");
    const int first = r->d->fields.count;
    const int64_t start = r->offset;
    struct shape shape = {0};
    TRY(read_string(r, &own));
    if (has_title && text_accept(&r->at, ","))
        TRY(read_string(r, &own));
    r->is_understood = own && strlen(parent) + strlen(own) < LONGEST_NAME &&
                       (!has_title || text_accept(&r->at, ")")) && text_accept(&r->at, ",");
    if (!r->is_understood)
        return TNSR_OK;
    name = *parent ? arena_printf(r->d->arena, "%s%c%s", parent, r->joiner, own) : own;
    TRY_ALLOC(name, r->error);
    TRY(read_string(r, &type));
    if (!type)
        TRY(read_record(r, name, depth + 1));
    r->is_understood = r->is_understood && read_shape(r, &shape) && text_accept(&r->at, ")");
    if (!r->is_understood)
        return TNSR_OK;
    TRY(type ? add_atom(r, name, type, &shape)
             : repeat_fields(r, name, first, start, shape_count(&shape)));
    /* Padding has no name, and may hold anything. */
    r->d->fields.count = *own ? r->d->fields.count : first;
    return TNSR_OK;
}

static tnsr_status read_record(struct reading *r, const char *parent, int depth)
{
    r->is_understood = depth < DECOMPOSITION_MAX_DEPTH && text_accept(&r->at, "[");
    for (; r->is_understood && !text_accept(&r->at, "]"); text_accept(&r->at, ",")) {
        r->is_understood = text_accept(&r->at, "(");
        if (r->is_understood)
            TRY(read_member(r, parent, depth));
    }
    return TNSR_OK;
}

tnsr_status npy_decompose(struct bytes *bytes, int64_t start, int64_t end,
                          const struct tensor_entry *entry, struct decomposition *d,
                          tnsr_error *error)
{
    struct reading r = {d, npy_type_text(entry), .error = error, .joiner = '.'};
    const char *type;
    TRY(read_string(&r, &type));
    TRY(type ? add_atom(&r, "", type, &(struct shape){0}) : read_record(&r, "", 0));
    if (!r.is_understood || r.offset == 0) {
        const char *head = arena_printf(d->arena, "%s %s %d", npy_type_text(entry),
                                        SHAPE_TEXT(&entry->shape), entry->storage.fortran);
        TRY_ALLOC(head, error);
        TRY(decomposition_emit(d, head, (int64_t)strlen(head), error));
        TRY(decomposition_emit_range(d, bytes, start, end - start, error));
        return decomposition_end_stored(d, error);
    }
    const int64_t count = ELEMENT_COUNT(&entry->shape),
                  together = min64(ceil_div(MIB, r.offset), count);
    if (count > (end - start) / r.offset)
        return fail_data(
            error, "%s: truncated: it has %" PRId64 " bytes for %" PRId64 " elements of %" PRId64,
            d->label, end - start, count, r.offset);
    char *records = arena_alloc(d->arena, together, (size_t)r.offset);
    TRY_ALLOC(records, error);
    d->shape = *SHAPE_OF(&entry->shape);
    d->fortran = entry->storage.fortran;
    TRY(decomposition_start(d, error));
    for (int64_t done = 0; done < count; done += together) {
        TRY(bytes->read(bytes, start + done * r.offset, records,
                        min64(together, count - done) * r.offset, error));
        TRY(decomposition_take(d, done, min64(together, count - done), records, r.offset, error));
    }
    return TNSR_OK;
}

/* `*record_bytes` is 0 unless it is a record whose fields are all understood. */
static tnsr_status read_fields(const char *type, char joiner, struct decomposition *d,
                               int64_t *record_bytes, tnsr_error *error)
{
    struct reading r = {d, type, .error = error, .joiner = joiner};
    TRY(read_record(&r, "", 0));
    *record_bytes = r.is_understood ? r.offset : 0;
    return TNSR_OK;
}

tnsr_status npy_add_fields(const char *type, struct decomposition *d, int64_t *record_bytes,
                           tnsr_error *error)
{
    return read_fields(type, '.', d, record_bytes, error);
}

tnsr_status npy_list_fields(struct tensor_entry *entry, struct arena *arena, tnsr_error *error)
{
    struct arena scratch = {0};
    struct decomposition d = {&scratch, ""};
    struct names names = {0};
    int64_t record_bytes = 0;
    /* One with too many fields is still listed. */
    bool has_room = read_fields(npy_type_text(entry), '/', &d, &record_bytes, error) == TNSR_OK ||
                    d.fields.count == DECOMPOSITION_MAX_FIELDS;
    if (!record_bytes && d.fields.count == DECOMPOSITION_MAX_FIELDS)
        has_room = (entry->unsupported.reason =
                        arena_printf(arena, "records with more fields than the limit of %d",
                                     DECOMPOSITION_MAX_FIELDS)) != NULL;
    for (int i = 0; has_room && record_bytes && i < d.fields.count; i++)
        has_room = names_add(&names, arena, d.fields.items[i].name);
    arena_free(&scratch);
    TRY_ALLOC(has_room, error);
    if (names.count > 0) {
        entry->fields = ARENA_COPY(arena, names);
        TRY_ALLOC(entry->fields, error);
    }
    return TNSR_OK;
}

static tnsr_status describe_field(const struct tensor_entry *record, const struct field *field,
                                  int64_t record_bytes, struct arena *arena,
                                  struct tensor_entry *entry, tnsr_error *error)
{
    struct shape shape = *SHAPE_OF(&record->shape);
    int64_t strides[TNSR_MAX_RANK], stride = record_bytes, span;
    if (shape.rank + field->shape.rank > TNSR_MAX_RANK ||
        (double)shape_count(&shape) * (double)record_bytes > SHAPE_MAX_COUNT)
        return entry_refuse(entry, arena, error, "its size or rank is past the limit");
    for (int k = 0; k < shape.rank; k++) {
        const int i = record->storage.fortran ? k : shape.rank - 1 - k;
        strides[i] = stride;
        stride *= shape_count(&shape) ? shape.dims[i] : 0;
    }
    dims_strides(field->shape.rank, field->shape.dims, strides + shape.rank);
    for (int i = 0; i < field->shape.rank; i++) {
        strides[shape.rank] *= field->size;
        shape.dims[shape.rank++] = field->shape.dims[i];
    }
    TRY(extents_keep(&entry->shape, arena, &shape, error));
    const char *code = field->kind ? field->kind + strspn(field->kind, "<>|=") : NULL;
    if (code && !npy_is_datetime64(code))
        return entry_refuse(entry, arena, error, "the field holds no numbers, but %s", field->kind);
    entry->dtype = field->dtype;
    if (code)
        TRY(npy_describe_datetime64(code, arena, entry, error));
    entry->storage.big_endian = field->big_endian;
    entry->format_data = ARENA_COPY(arena, (struct npy_entry){.field_offset = field->offset});
    TRY_ALLOC(entry->format_data, error);
    entry->storage.bytes = stride;
    return entry_set_strides(entry, arena, strides, &span, error);
}

tnsr_status npy_find_field(struct container *container, const char *name,
                           struct tensor_entry **entry, tnsr_error *error)
{
    for (int i = 0; i < container->count; i++) {
        const struct tensor_entry *record = container->entries[i];
        const char *part = record->fields ? entry_field_name(record, name) : NULL;
        const int index = part ? names_find(*record->fields, part) : -1;
        struct decomposition d = {container->arena, container->input->path};
        int64_t record_bytes;
        if (index < 0)
            continue;
        TRY(read_fields(npy_type_text(record), '/', &d, &record_bytes, error));
        TRY(container_make_entry(container, name, entry, error));
        (*entry)->field = part;
        (*entry)->location = record->location;
        return describe_field(record, &d.fields.items[index], record_bytes, container->arena,
                              *entry, error);
    }
    return TNSR_OK;
}

tnsr_status npy_open_store(const struct tensor_entry *entry, struct bytes *bytes, int64_t start,
                           int64_t end, struct arena *arena, struct store **store,
                           tnsr_error *error)
{
    if (entry->field && entry->storage.bytes > end - start)
        return fail_data(error, "%s: truncated: it has %" PRId64 " bytes, but needs %" PRId64,
                         bytes->label, end, start + entry->storage.bytes);
    const struct npy_entry *own = entry->format_data;
    return entry_open_flat(entry, bytes, start + (own ? own->field_offset : 0), arena, store,
                           error);
}
