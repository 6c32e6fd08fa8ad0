/* Zarr's JSON, and attributes to and from it. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "store/zarr/zarr.h"
#include "tensor/scalar.h"

enum { MAX_BYTES = 64 << 20, MAX_VALUES = 2000000, MAX_NESTING = 100, MOST_ATTRIBUTES = 16384 };

/* No UTF-8 has it, so no escape can make it. */
#define NUMBER_MARK '\xff'

/* Makes each number a string that begins with a mark. Python's NaN and Infinity are numbers here.
 * Returns the limit that it passes, or NULL. */
static const char *quote_numbers(const char *at, char *to)
{
    for (int64_t values = 0, depth = 0; *at;) {
        const bool is_number = strchr("-0123456789NI", *at);
        size_t length = is_number ? strspn(at, "+-.0123456789eENaInfity") : 1;
        while (*at == '"' && at[length] && at[length++] != '"')
            length += at[length - 1] == '\\' && at[length];
        values += is_number || *at == '"' || *at == '[' || *at == '{' || *at == 't' || *at == 'f' ||
                  *at == 'n';
        depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
        if (values > MAX_VALUES || depth > MAX_NESTING)
            return values > MAX_VALUES ? "2000000 keys and values" : "100 levels of nesting";
        to = is_number ? stpcpy(to, (char[]){'"', NUMBER_MARK, '\0'}) : to;
        to = mempcpy(to, at, length);
        to = is_number ? stpcpy(to, "\"") : to;
        at += length;
    }
    return NULL;
}

/* False for a word that only began as a number. */
static bool unquote_numbers(cJSON *item)
{
    for (const char *end; item; item = item->next) {
        if (cJSON_IsString(item) && item->valuestring[0] == NUMBER_MARK) {
            memmove(item->valuestring, item->valuestring + 1, strlen(item->valuestring));
            item->type = cJSON_Raw;
            text_to_double(item->valuestring, &end);
            if (*end || end == item->valuestring)
                return false;
        }
        if (!unquote_numbers(item->child))
            return false;
    }
    return true;
}

tnsr_status zarr_parse_json(struct bytes *bytes, int64_t size, struct arena *arena, cJSON **json,
                            tnsr_error *error)
{
    if (size > MAX_BYTES)
        return fail_data(error, "%s: it is past the limit of %d bytes", bytes->label, MAX_BYTES);
    char *text = arena_alloc(arena, size + 1, 1);
    TRY_ALLOC(text, error);
    TRY(bytes->read(bytes, 0, text, size, error));
    char *quoted = arena_alloc(arena, size + 3 * min64(size, MAX_VALUES) + 1, 1);
    TRY_ALLOC(quoted, error);
    const char *limit = quote_numbers(text, quoted);
    if (limit)
        return fail_data(error, "%s: it is past the limit of %s", bytes->label, limit);
    *json = (int64_t)strlen(text) == size ? cJSON_ParseWithOpts(quoted, NULL, true) : NULL;
    if (cJSON_IsObject(*json) && unquote_numbers(*json))
        return TNSR_OK;
    cJSON_Delete(*json);
    *json = NULL;
    return fail_data(error, "%s: damaged or truncated: it is not a JSON object", bytes->label);
}

/* zarr-python 2 reads only ASCII. Bytes that are not UTF-8 are taken for Latin-1. */
static const char *escape_unicode(const char *at, struct arena *arena)
{
    int64_t room = 1;
    for (const char *byte = at; *byte; byte++)
        room += *byte & 0x80 ? 6 : 1;
    char *text = arena_alloc(arena, room, 1);
    for (char *to = text; to && *at;) {
        const int length = (int)max64(text_character_length(at), 1);
        uint32_t code = (uint8_t)*at++ & (length > 1 ? 0x7fU >> length : 0xff);
        for (int i = 1; i < length; i++)
            code = code << 6 | (*at++ & 0x3f);
        if (code > 0xffff)
            to += sprintf(to, "\\u%04x", 0xd7c0 + (code >> 10));
        if (code > 0x7f)
            to += sprintf(to, "\\u%04x", code > 0xffff ? 0xdc00 + (code & 0x3ff) : code);
        else
            *to++ = (char)code;
    }
    return text;
}

tnsr_status zarr_print_json(const cJSON *json, const char *label, struct arena *arena,
                            const char **text, tnsr_error *error)
{
    char *printed = cJSON_Print(json);
    *text = printed ? escape_unicode(printed, arena) : NULL;
    cJSON_free(printed);
    TRY_ALLOC(*text, error);
    const int64_t size = (int64_t)strlen(*text);
    char *quoted =
        size > MAX_BYTES ? NULL : arena_alloc(arena, size + 3 * min64(size, MAX_VALUES) + 1, 1);
    TRY_ALLOC(quoted || size > MAX_BYTES, error);
    const char *limit = quoted ? quote_numbers(*text, quoted) : "64 MiB";
    return limit ? fail_data(error, "%s: its metadata would pass the limit of %s", label, limit)
                 : TNSR_OK;
}

static void delete_json(void *json)
{
    cJSON_Delete(json);
}

tnsr_status zarr_own_json(struct arena *arena, cJSON *json, tnsr_error *error)
{
    TRY_ALLOC(json, error);
    return arena_defer(arena, delete_json, json, error);
}

cJSON *zarr_member(const cJSON *object, const char *name)
{
    return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, name) : NULL;
}

const char *zarr_text(const cJSON *object, const char *name)
{
    const char *text = cJSON_GetStringValue(zarr_member(object, name));
    return text ? text : "";
}

static bool is_integer(const cJSON *item)
{
    return cJSON_IsRaw(item) && !item->valuestring[strspn(item->valuestring, "-0123456789")];
}

bool zarr_number(const cJSON *item, long double *value)
{
    const char *text = cJSON_IsRaw(item) || cJSON_IsString(item) ? item->valuestring : "", *end;
    *value = cJSON_IsTrue(item);
    if (*text)
        *value = is_integer(item) ? strtold(text, NULL) : text_to_double(text, &end);
    return cJSON_IsBool(item) || cJSON_IsRaw(item) || !isfinite(*value);
}

/* What a value's innermost items are. Integers are reals too. */
enum leaves { TEXTS = 1, BOOLS = 2, REALS = 4, SIGNED = 8, UNSIGNED = 16 };

/* Nothing, unless its lists have that shape. */
static unsigned survey(const cJSON *item, const struct shape *shape, int axis)
{
    long double value;
    if (axis == shape->rank && is_integer(item) && zarr_number(item, &value))
        return REALS | (value >= INT64_MIN && value <= INT64_MAX ? SIGNED : 0) |
               (value >= 0 && value <= UINT64_MAX ? UNSIGNED : 0);
    if (axis == shape->rank)
        return cJSON_IsString(item) ? TEXTS
               : cJSON_IsBool(item) ? BOOLS
               : cJSON_IsRaw(item)  ? REALS
                                    : 0;
    unsigned leaves =
        cJSON_IsArray(item) && cJSON_GetArraySize(item) == shape->dims[axis] ? ~0U : 0;
    for (const cJSON *child = item->child; child && leaves; child = child->next)
        leaves &= survey(child, shape, axis + 1);
    return leaves;
}

static bool take_leaves(const cJSON *item, struct attribute *attribute, struct arena *arena,
                        int64_t *count)
{
    long double value;
    for (const cJSON *child = item->child; child; child = child->next)
        if (!take_leaves(child, attribute, arena, count))
            return false;
    if (cJSON_IsString(item))
        return (attribute->texts[(*count)++] = arena_printf(arena, "%s", item->valuestring)) !=
               NULL;
    if (zarr_number(item, &value))
        scalar_set(attribute->dtype, (void *)attribute->numbers, (*count)++, value);
    return true;
}

static tnsr_status read_attribute(const cJSON *item, struct arena *arena,
                                  struct attribute *attribute, tnsr_error *error)
{
    struct shape shape = {0};
    for (const cJSON *list = item; cJSON_IsArray(list) && shape.rank < TNSR_MAX_RANK;
         list = list->child)
        shape.dims[shape.rank++] = cJSON_GetArraySize(list);
    const unsigned leaves = survey(item, &shape, 0);
    shape.rank = leaves ? shape.rank : 0;
    void *values = arena_alloc(arena, shape_count(&shape), 8);
    *attribute = (struct attribute){.name = arena_printf(arena, "%s", item->string),
                                    .texts = !leaves || leaves & TEXTS ? values : NULL,
                                    .is_json = !leaves,
                                    .is_list = shape.rank > 0,
                                    .dtype = leaves & BOOLS      ? TNSR_BOOL
                                             : leaves & SIGNED   ? TNSR_I64
                                             : leaves & UNSIGNED ? TNSR_U64
                                                                 : TNSR_F64,
                                    .numbers = values};
    TRY_ALLOC(values && attribute->name, error);
    TRY(extents_keep(&attribute->shape, arena, &shape, error));
    if (leaves)
        return take_leaves(item, attribute, arena, &(int64_t){0}) ? TNSR_OK : fail_memory(error);
    char *text = cJSON_PrintUnformatted(item);
    *attribute->texts = text ? arena_printf(arena, "%s", text) : NULL;
    cJSON_free(text);
    TRY_ALLOC(*attribute->texts, error);
    return TNSR_OK;
}

tnsr_status zarr_read_attributes(const cJSON *object, struct arena *arena,
                                 struct attributes *attributes, tnsr_error *error)
{
    for (const cJSON *item = cJSON_IsObject(object) ? object->child : NULL; item;
         item = item->next) {
        struct attribute attribute;
        if ((attributes->may_hide_packing = attributes->is_partial =
                 attributes->count == MOST_ATTRIBUTES))
            break;
        TRY(read_attribute(item, arena, &attribute, error));
        TRY_ALLOC(attributes_add(attributes, arena, &attribute), error);
    }
    return TNSR_OK;
}

bool zarr_set(cJSON *object, const char *name, cJSON *item)
{
    if (object && name)
        cJSON_DeleteItemFromObjectCaseSensitive(object, name);
    if (object && item &&
        (name ? cJSON_AddItemToObject(object, name, item) : cJSON_AddItemToArray(object, item)))
        return true;
    cJSON_Delete(item);
    return false;
}

/* A float has all the digits of its value, as it is read back as f64. */
cJSON *zarr_make_number(tnsr_dtype dtype, long double value)
{
    char text[SCALAR_TEXT];
    if (dtype == TNSR_BOOL)
        return cJSON_CreateBool(value != 0);
    if (!isfinite(value))
        return cJSON_CreateString(isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
    return cJSON_CreateRaw(scalar_format(text, dtype_is_float(dtype) ? TNSR_F64 : dtype, value));
}

static cJSON *make_value(const struct attribute *attribute, int axis, int64_t *next)
{
    /* netCDF stores one number as a list of one, of which xarray would make an array of objects. */
    axis += attribute->shape.rank == 1 && attribute->shape.dims[0] == 1 && !attribute->is_list &&
            !attribute->texts;
    if (axis == attribute->shape.rank && attribute->texts)
        return (attribute->is_json ? cJSON_CreateRaw
                                   : cJSON_CreateString)(attribute->texts[(*next)++]);
    if (axis == attribute->shape.rank) {
        cJSON *number = zarr_make_number(
            attribute->dtype, scalar_get(attribute->dtype, attribute->numbers, (*next)++));
        /* In an attribute NaN is a bare word, as Python writes it; in quotes it would be text. */
        if (cJSON_IsString(number))
            number->type = cJSON_Raw;
        return number;
    }
    cJSON *list = cJSON_CreateArray();
    for (int64_t i = 0; list && i < attribute->shape.dims[axis]; i++) {
        if (!zarr_set(list, NULL, make_value(attribute, axis + 1, next))) {
            cJSON_Delete(list);
            return NULL;
        }
    }
    return list;
}

bool zarr_add_attributes(cJSON *object, const struct attributes *attributes)
{
    for (const struct attribute *own = attributes->items;
         own < attributes->items + attributes->count; own++) {
        bool fits = attribute_carries_over(attributes, own) && text_is_utf8(own->name) &&
                    !zarr_member(object, own->name) &&
                    (own->texts || !dtype_is_complex(own->dtype));
        for (int64_t i = 0; fits && own->texts && i < ELEMENT_COUNT(&own->shape); i++)
            fits = text_is_utf8(own->texts[i]);
        if (fits && !zarr_set(object, own->name, make_value(own, 0, &(int64_t){0})))
            return false;
    }
    return true;
}
