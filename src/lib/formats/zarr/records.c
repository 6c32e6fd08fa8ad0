/* The types of arrays of records. Version 2 has NumPy's notation in JSON. Version 3 has "struct",
 * and the older "structured", which is written as more readers know it. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/npy/npy.h"
#include "formats/zarr/zarr.h"
#include "tensor/scalar.h"

static const cJSON *fields_of(const cJSON *type)
{
    return cJSON_IsArray(type) ? type : json_member(json_member(type, "configuration"), "fields");
}

/* What is not understood gets a code that NumPy lacks. */
static void print_type(FILE *to, const cJSON *type, char order)
{
    const char *name = cJSON_IsString(type) ? type->valuestring : json_member_text(type, "name");
    long double length = 0;
    tnsr_dtype dtype;
    if (cJSON_IsArray(fields_of(type))) {
        fputc('[', to);
        for (const cJSON *field = fields_of(type)->child; field; field = field->next) {
            const bool is_list = cJSON_IsArray(field);
            const char *own =
                cJSON_GetStringValue(is_list ? field->child : json_member(field, "name"));
            const cJSON *shape = is_list ? cJSON_GetArrayItem(field, 2) : NULL;
            fprintf(to, own && !strpbrk(own, "\"\\") ? "(\"%s\"," : "?", own);
            print_type(to, is_list ? cJSON_GetArrayItem(field, 1) : json_member(field, "data_type"),
                       order);
            for (const cJSON *extent = shape ? shape->child : NULL; extent; extent = extent->next)
                fprintf(to, "%s%s,%s", extent == shape->child ? ",(" : "",
                        cJSON_IsRaw(extent) ? extent->valuestring : "?", extent->next ? "" : ")");
            fputs("),", to);
        }
        fputc(']', to);
    } else if (*name && strchr("<>|", *name)) {
        fprintf(to, "'%s'", name);
    } else if (dtype_find(name, &dtype) && dtype_is_in_numpy(dtype)) {
        fprintf(to, "'%c%c%d'", order, npy_kind_letters[dtype_table[dtype].kind],
                dtype_size(dtype));
    } else {
        const bool is_unicode = strcmp(name, "fixed_length_utf32") == 0;
        json_read_number(json_member(json_member(type, "configuration"), "length_bytes"), &length);
        const char bytes_letter = strcmp(name, "null_terminated_bytes") == 0 ? 'S' : '?';
        fprintf(to, "'%c%c%.0Lf'", order, is_unicode ? 'U' : bytes_letter,
                is_unicode ? length / 4 : length);
    }
}

tnsr_status zarr_record_type(const struct zarr_node *node, bool big_endian, struct arena *arena,
                             const char **type, tnsr_error *error)
{
    char *text = NULL;
    size_t length;
    FILE *to = open_memstream(&text, &length);
    TRY_ALLOC(to, error);
    print_type(to, json_member(node->metadata, node->version == 2 ? "dtype" : "data_type"),
               big_endian ? '>' : '<');
    *type = fclose(to) == 0 ? arena_text(arena, text, (int64_t)length) : NULL;
    free(text);
    TRY_ALLOC(*type, error);
    return TNSR_OK;
}

static void decode_base64(const char *text, char *to, int64_t size)
{
    const int64_t bits = min64(size, 6 * (int64_t)strspn(text, zarr_base64) / 8) * 8;
    for (int64_t bit = 0; bit < bits; bit++) {
        const int digit = (int)(strchr(zarr_base64, text[bit / 6]) - zarr_base64);
        to[bit / 8] = (char)(to[bit / 8] | (digit >> (5 - bit % 6) & 1) << (7 - bit % 8));
    }
}

bool zarr_record_fill(const cJSON *fill, const struct fields *fields, char *record, int64_t size)
{
    if (cJSON_IsString(fill))
        decode_base64(fill->valuestring, record, size);
    for (int i = 0; cJSON_IsObject(fill) && i < fields->count; i++) {
        const struct field *field = &fields->items[i];
        const cJSON *own = json_member(fill, field->name);
        _Alignas(16) char number[16];
        long double value;
        if (field->shape.rank || field->big_endian)
            return false;
        if (field->kind && cJSON_IsString(own) &&
            (field->encode == encode_padded_text || !*own->valuestring)) {
            decode_base64(own->valuestring, record + field->offset, field->size);
        } else if (!field->kind && !dtype_is_complex(field->dtype) &&
                   json_read_number(own, &value) &&
                   (dtype_is_float(field->dtype) || (value >= dtype_table[field->dtype].min &&
                                                     value <= dtype_table[field->dtype].max))) {
            scalar_set(field->dtype, number, 0, value);
            copy_bytes(record + field->offset, number, field->size);
        } else {
            return false;
        }
    }
    return true;
}

static cJSON *make_type(int version, const struct field *field)
{
    char text[128];
    if (version == 2)
        snprintf(text, sizeof text, "\"%c%c%" PRId64 "\"",
                 field->kind || field->size == 1 ? '|' : '<',
                 field->kind ? 'S' : npy_kind_letters[dtype_table[field->dtype].kind], field->size);
    else if (field->kind)
        snprintf(
            text, sizeof text,
            "{\"name\": \"null_terminated_bytes\", \"configuration\": {\"length_bytes\": %" PRId64
            "}}",
            field->size);
    else
        snprintf(text, sizeof text, "\"%s\"",
                 field->dtype == TNSR_BOOL ? "bool" : dtype_table[field->dtype].long_name);
    return cJSON_CreateRaw(text);
}

/* A record of zeros, in base64. */
static cJSON *make_fill(int64_t bytes)
{
    const size_t length = (size_t)(bytes + 2) / 3 * 4, padding = (size_t)(3 - bytes % 3) % 3;
    char *text = calloc(length + 1, 1);
    if (!text)
        return NULL;
    memset(text, 'A', length - padding);
    memset(text + length - padding, '=', padding);
    cJSON *fill = cJSON_CreateString(text);
    free(text);
    return fill;
}

bool zarr_compose_records(int version, const struct records *records, cJSON *metadata)
{
    cJSON *type = cJSON_Parse(
        version == 2 ? "[]" : "{\"name\": \"structured\", \"configuration\": {\"fields\": []}}");
    if (!json_set(metadata, version == 2 ? "dtype" : "data_type", type))
        return false;
    for (const struct field *field = records->fields.items;
         field < records->fields.items + records->fields.count; field++) {
        cJSON *item = cJSON_CreateArray();
        if (!json_set((cJSON *)fields_of(type), NULL, item) ||
            !json_set(item, NULL, cJSON_CreateString(field->name)) ||
            !json_set(item, NULL, make_type(version, field)) ||
            (field->shape.rank &&
             !json_set(item, NULL, cJSON_CreateRaw(SHAPE_TEXT(&field->shape)))))
            return false;
    }
    return version == 2 || json_set(metadata, "fill_value", make_fill(records->record_bytes));
}
