/* Zarr's JSON, and attributes to and from it. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "container/attribute_json.h"
#include "formats/formats.h"
#include "formats/zarr/zarr.h"
#include "tensor/scalar.h"

enum { MOST_ATTRIBUTES = 16384 };

tnsr_status zarr_parse_json(struct bytes *bytes, int64_t size, struct arena *arena, cJSON **json,
                            tnsr_error *error)
{
    const int64_t wanted = size > JSON_MAX_BYTES ? 0 : size;
    char *text = arena_alloc(arena, wanted + 1, 1);

    TRY_ALLOC(text, error);
    TRY(bytes->read(bytes, 0, text, wanted, error));
    TRY(json_parse(text, size, bytes->label, arena, json, error));
    if (cJSON_IsObject(*json))
        return TNSR_OK;
    cJSON_Delete(*json);
    *json = NULL;
    return fail_data(error, "%s: damaged or truncated: it is not a JSON object", bytes->label);
}

/* zarr-python 2 reads only ASCII. */
tnsr_status zarr_print_json(const cJSON *json, const char *label, struct arena *arena,
                            const char **text, tnsr_error *error)
{
    *text = json_format(json, JSON_INDENTED_ASCII, arena);
    TRY_ALLOC(*text, error);
    return json_check_limits(*text, label, error);
}

tnsr_status zarr_read_attributes(const cJSON *object, struct arena *arena,
                                 struct attributes *attributes, tnsr_error *error)
{
    for (const cJSON *item = cJSON_IsObject(object) ? object->child : NULL; item;
         item = item->next) {
        struct attribute attribute;
        attributes->may_hide_packing = attributes->is_partial =
            attributes->count == MOST_ATTRIBUTES;
        if (attributes->may_hide_packing)
            break;
        TRY(attribute_from_json(item->string, item, arena, &attribute, error));
        TRY_ALLOC(attributes_add(attributes, arena, &attribute), error);
    }
    return TNSR_OK;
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
        if (!json_set(list, NULL, make_value(attribute, axis + 1, next))) {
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
                    !json_member(object, own->name) &&
                    (own->texts || !dtype_is_complex(own->dtype));
        for (int64_t i = 0; fits && own->texts && i < ELEMENT_COUNT(&own->shape); i++)
            fits = text_is_utf8(own->texts[i]);
        if (fits && !json_set(object, own->name, make_value(own, 0, &(int64_t){0})))
            return false;
    }
    return true;
}
