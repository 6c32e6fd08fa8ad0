/* GGUF's keys and typed values, as attributes and back. */
#include <inttypes.h>

#include "base/json.h"
#include "base/sizes.h"
#include "formats/gguf/gguf.h"
#include "tensor/scalar.h"

enum { MAX_DEPTH = 8, USUAL_ALIGNMENT = 32 };
enum { VALUE_STRING = 8, VALUE_ARRAY = 9, VALUE_TYPES = 13 };

static const tnsr_dtype value_dtypes[VALUE_TYPES] = {
    TNSR_U8,  TNSR_I8,   TNSR_U16,        TNSR_I16, TNSR_U32, TNSR_I32,
    TNSR_F32, TNSR_BOOL, [10] = TNSR_U64, TNSR_I64, TNSR_F64};

/* Fails unless the file has that many more items, within the header's limit. */
static tnsr_status need(struct cursor *c, int64_t count, int64_t size)
{
    TRY(cursor_need(c, count, size));
    return cursor_limit(c, c->position + count * size, GGUF_MAX_HEADER, "bytes");
}

const char *gguf_read_string(struct cursor *c, struct arena *arena)
{
    const int64_t length = cursor_integer(c, 8);
    return need(c, length, 1) == TNSR_OK ? cursor_text(c, arena, length) : "";
}

struct reading {
    struct cursor *c;
    struct arena *arena;
    int64_t nested_values;
    bool is_inexact; /* the attribute does not say all: lists are nested, or a string has a NUL */
};

static tnsr_status read_value(struct reading *r, int64_t type, int depth, struct attribute *value,
                              cJSON *parent);

static tnsr_status add_items(struct reading *r, const struct attribute *value, cJSON *list)
{
    const int64_t count = ELEMENT_COUNT(&value->shape);
    TRY(cursor_limit(r->c, r->nested_values += count, JSON_MAX_VALUES, "values in nested lists"));
    for (int64_t i = 0; i < count; i++) {
        char text[SCALAR_TEXT];
        if (!value->texts)
            scalar_format(text, value->dtype, scalar_get(value->dtype, value->numbers, i));
        TRY_ALLOC(
            json_set(list, NULL,
                     value->texts ? cJSON_CreateString(value->texts[i]) : cJSON_CreateRaw(text)),
            r->c->error);
    }
    return TNSR_OK;
}

/* A list of lists reads as its JSON. */
static tnsr_status read_lists(struct reading *r, int64_t count, int depth, struct attribute *value,
                              cJSON *own)
{
    struct arena scratch = {0};
    cJSON *list = own ? own : cJSON_CreateArray();
    tnsr_status status = own ? TNSR_OK : json_own(&scratch, list, r->c->error);
    r->is_inexact = true;
    cursor_limit(r->c, r->nested_values += count, JSON_MAX_VALUES, "values in nested lists");
    for (int64_t i = 0; i < count && status == TNSR_OK && r->c->status == TNSR_OK; i++)
        status = read_value(r, VALUE_ARRAY, depth + 1, &(struct attribute){0}, list);
    const char *text = status == TNSR_OK && !own ? json_format(list, JSON_COMPACT, r->arena) : "";
    arena_free(&scratch);
    TRY(status);
    *value = (struct attribute){value->name, .is_json = true,
                                .texts = arena_copy(r->arena, (const void *)&text, 1, sizeof text)};
    TRY_ALLOC(text && value->texts, r->c->error);
    return r->c->status;
}

/* One within a list of lists is added to `parent`. */
static tnsr_status read_value(struct reading *r, int64_t type, int depth, struct attribute *value,
                              cJSON *parent)
{
    struct cursor *c = r->c;
    cJSON *own = parent ? cJSON_CreateArray() : NULL;
    int64_t count = 1;
    TRY_ALLOC(!parent || json_set(parent, NULL, own), c->error);
    TRY(cursor_limit(c, depth, MAX_DEPTH, "levels of lists"));
    if (type == VALUE_ARRAY) {
        type = cursor_integer(c, 4);
        count = cursor_integer(c, 8);
        TRY(cursor_check_memory(c,
                                value->shape.dims = arena_copy(r->arena, &count, 1, sizeof count)));
        value->shape.rank = 1;
    }
    if (type >= VALUE_TYPES)
        return cursor_fail(c, "a value has the unknown type %" PRId64, type);
    const int size = type == VALUE_STRING || type == VALUE_ARRAY
                         ? 8
                         : dtype_size(value->dtype = value_dtypes[type]);
    TRY(need(c, count, size));
    if (type == VALUE_ARRAY)
        return read_lists(r, count, depth, value, own);
    void *items = arena_alloc(r->arena, count, (size_t)size);
    TRY_ALLOC(items, c->error);
    if (type == VALUE_STRING)
        value->texts = items;
    else
        cursor_read(c, (void *)(value->numbers = items), count * size);
    for (int64_t i = 0; value->texts && i < count && c->status == TNSR_OK; i++) {
        const int64_t start = c->position + 8;
        value->texts[i] = gguf_read_string(c, r->arena);
        r->is_inexact |= start + (int64_t)strlen(value->texts[i]) < c->position;
    }
    TRY(c->status);
    return own ? add_items(r, value, own) : TNSR_OK;
}

tnsr_status gguf_read_attribute(struct cursor *c, struct arena *arena, struct attribute *attribute)
{
    struct reading r = {c, arena};
    *attribute = (struct attribute){.name = gguf_read_string(c, arena)};
    const int64_t start = c->position;
    TRY(read_value(&r, cursor_integer(c, 4), 0, attribute, NULL));
    if (!r.is_inexact)
        return TNSR_OK;
    struct stored_value *stored =
        arena_alloc(arena, 1, sizeof *stored + (size_t)(c->position - start));
    TRY_ALLOC(stored, c->error);
    stored->size = c->position - start;
    attribute->as_stored = stored;
    c->position = start;
    return cursor_read(c, stored->bytes, stored->size);
}

int64_t gguf_alignment(const struct attributes *metadata)
{
    const struct attribute *given = attributes_find(metadata, "general.alignment");
    if (!given)
        return USUAL_ALIGNMENT;
    return !given->texts && given->dtype == TNSR_U32 && given->shape.rank == 0
               ? (int64_t)scalar_get(TNSR_U32, given->numbers, 0)
               : 0;
}

tnsr_status gguf_put_integer(struct spool *to, int64_t value, int size, tnsr_error *error)
{
    return spool_append(to, &value, size, error);
}

tnsr_status gguf_put_string(struct spool *to, const char *text, tnsr_error *error)
{
    TRY(gguf_put_integer(to, (int64_t)strlen(text), 8, error));
    return spool_append(to, text, (int64_t)strlen(text), error);
}

/* Numbers of a dtype that GGUF lacks go as the last type, f64. */
static int type_of(const struct attribute *attribute, int axis)
{
    int type = 0;
    if (axis < attribute->shape.rank)
        return VALUE_ARRAY;
    if (attribute->texts)
        return VALUE_STRING;
    while (type < VALUE_TYPES - 1 &&
           (type == VALUE_STRING || type == VALUE_ARRAY || value_dtypes[type] != attribute->dtype))
        type++;
    return type;
}

static tnsr_status put_value(struct spool *to, const struct attribute *attribute, int axis,
                             int64_t *index, tnsr_error *error)
{
    const int type = type_of(attribute, axis);
    uint64_t number;
    if (type == VALUE_STRING)
        return gguf_put_string(to, attribute->texts[(*index)++], error);
    if (type != VALUE_ARRAY) {
        const int size = dtype_size(attribute->dtype);
        const bool is_same = value_dtypes[type] == attribute->dtype;
        if (is_same)
            copy_bytes(&number, (const char *)attribute->numbers + *index * size, size);
        else
            scalar_set(TNSR_F64, &number, 0,
                       scalar_get(attribute->dtype, attribute->numbers, *index));
        ++*index;
        return spool_append(to, &number, dtype_size(value_dtypes[type]), error);
    }
    TRY(gguf_put_integer(to, type_of(attribute, axis + 1), 4, error));
    TRY(gguf_put_integer(to, attribute->shape.dims[axis], 8, error));
    for (int64_t i = 0; i < attribute->shape.dims[axis]; i++)
        TRY(put_value(to, attribute, axis + 1, index, error));
    return TNSR_OK;
}

tnsr_status gguf_put_attribute(struct spool *to, const struct attribute *attribute,
                               tnsr_error *error)
{
    if ((!attribute->texts && dtype_is_complex(attribute->dtype)) ||
        attribute->shape.rank > MAX_DEPTH)
        return with_hint(fail_usage(error, "GGUF cannot hold the attribute '%s'", attribute->name),
                         error, "leave it out with --unset");
    TRY(gguf_put_string(to, attribute->name, error));
    if (attribute->as_stored)
        return spool_append(to, attribute->as_stored->bytes, attribute->as_stored->size, error);
    TRY(gguf_put_integer(to, type_of(attribute, 0), 4, error));
    return put_value(to, attribute, 0, &(int64_t){0}, error);
}
