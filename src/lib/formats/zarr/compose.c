/* The metadata of new arrays and groups, in the forms that zarr-python and xarray write. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/npy/npy.h"
#include "formats/zarr/zarr.h"
#include "tensor/scalar.h"

#define LITTLE_BYTES "{\"name\": \"bytes\", \"configuration\": {\"endian\": \"little\"}}"

enum { MOST_TEXT = 2048 };

static bool set_raw(cJSON *object, const char *name, const char *format, ...) PRINTF_LIKE(3);

static bool set_raw(cJSON *object, const char *name, const char *format, ...)
{
    char text[MOST_TEXT];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    return json_set(object, name, cJSON_CreateRaw(text));
}

/* The members that say how the array's one codec is set. */
static void append_settings(char text[MOST_TEXT], int version, const struct zarr_array *array)
{
    const struct filter *filter = array->filters;
    const unsigned shuffle = filter->values[BLOSC_AT_SHUFFLE];
    if (filter->id != FILTER_BLOSC)
        text_append(text, MOST_TEXT, "\"level\": %d%s", filter_level(filter),
                    filter->id == FILTER_ZSTD && version == 3 ? ", \"checksum\": true" : "");
    else
        text_append(text, MOST_TEXT, "\"cname\": \"%s\", \"clevel\": %d, \"blocksize\": 0, ",
                    blosc_codec_names[filter->values[BLOSC_AT_CODEC]], filter_level(filter));
    if (filter->id == FILTER_BLOSC && version == 2)
        text_append(text, MOST_TEXT, "\"shuffle\": %u", shuffle);
    else if (filter->id == FILTER_BLOSC)
        text_append(text, MOST_TEXT, "\"shuffle\": \"%s\", \"typesize\": %d",
                    zarr_blosc_shuffles[shuffle], dtype_size(array->dtype));
}

static cJSON *make_axis_names(const struct tensor_entry *entry)
{
    cJSON *list = cJSON_CreateArray();
    for (int i = 0; list && i < entry->shape.rank; i++) {
        if (!json_set(list, NULL, cJSON_CreateString(entry->axes[i].name))) {
            cJSON_Delete(list);
            return NULL;
        }
    }
    return list;
}

static bool compose_version_2(const struct tensor_entry *entry, const struct zarr_array *array,
                              struct zarr_node *node)
{
    const int size = dtype_size(array->dtype);
    char compressor[MOST_TEXT] = "";
    long double fill = 0;
    const bool marks_missing = entry_find_fill(entry, &fill),
               has_fill = marks_missing || (entry->storage.absent_value &&
                                            (entry->decoding.absent_is_missing || !entry->axes));
    if (has_fill && !marks_missing)
        fill = scalar_get(entry->dtype, entry->storage.absent_value, 0);
    /* A fill value of 0 alone is taken for the writer's default. */
    if (entry->axes && marks_missing && fill != 0)
        cJSON_DeleteItemFromObjectCaseSensitive(node->attributes, ZARR_FILL);
    if (array->filter_count)
        append_settings(compressor, 2, array);
    return set_raw(node->metadata, "chunks", "%s", SHAPE_TEXT(&array->chunk)) &&
           set_raw(node->metadata, "dtype", "\"%c%c%d\"", size == 1 ? '|' : '<',
                   npy_kind_letters[dtype_table[array->dtype].kind], size) &&
           (array->filter_count ? set_raw(node->metadata, "compressor", "{\"id\": \"%s\", %s}",
                                          array->filters->name, compressor)
                                : set_raw(node->metadata, "compressor", "null")) &&
           json_set(node->metadata, "fill_value",
                    has_fill ? zarr_make_number(array->dtype, fill) : cJSON_CreateNull()) &&
           set_raw(node->metadata, "order", "\"C\"") &&
           set_raw(node->metadata, "filters", "null") &&
           (array->separator == '.' || set_raw(node->metadata, "dimension_separator", "\"/\"")) &&
           (!entry->axes || json_set(node->attributes, ZARR_V2_AXES, make_axis_names(entry)));
}

static cJSON *make_base64(double value)
{
    char text[] = "...........=";
    uint64_t bytes;
    copy_bytes(&bytes, &value, sizeof bytes);
    for (int i = 0; i < 11; i++)
        text[i] =
            zarr_base64[((unsigned __int128)__builtin_bswap64(bytes) << 2 >> (60 - 6 * i)) & 63];
    return cJSON_CreateString(text);
}

/* Sets the members of an array's zarr.json. False when out of memory. */
static bool compose_version_3(const struct tensor_entry *entry, const struct zarr_array *array,
                              struct zarr_node *node)
{
    const tnsr_dtype dtype = array->dtype;
    char codecs[MOST_TEXT] = LITTLE_BYTES;
    long double fill;
    if (array->filter_count) {
        text_append(codecs, sizeof codecs, ", {\"name\": \"%s\", \"configuration\": {",
                    array->filters->name);
        append_settings(codecs, 3, array);
        text_append(codecs, sizeof codecs, "}}");
    }
    return set_raw(node->metadata, "data_type", "\"%s\"",
                   dtype == TNSR_BOOL ? "bool" : dtype_table[dtype].long_name) &&
           set_raw(node->metadata, "chunk_grid",
                   "{\"name\": \"regular\", \"configuration\": {\"chunk_shape\": %s}}",
                   SHAPE_TEXT(&array->file)) &&
           set_raw(node->metadata, "chunk_key_encoding",
                   "{\"name\": \"default\", \"configuration\": {\"separator\": \"%c\"}}",
                   array->separator) &&
           (dtype_is_complex(dtype)
                ? set_raw(node->metadata, "fill_value", "[0.0, 0.0]")
                : json_set(node->metadata, "fill_value",
                           zarr_make_number(dtype,
                                            entry->storage.absent_value
                                                ? scalar_get(dtype, entry->storage.absent_value, 0)
                                                : 0))) &&
           (array->is_sharded ? set_raw(node->metadata, "codecs",
                                        "[{\"name\": \"sharding_indexed\", \"configuration\": "
                                        "{\"chunk_shape\": %s, \"codecs\": [%s], "
                                        "\"index_codecs\": [" LITTLE_BYTES
                                        ", {\"name\": \"crc32c\"}], \"index_location\": \"end\"}}]",
                                        SHAPE_TEXT(&array->chunk), codecs)
                              : set_raw(node->metadata, "codecs", "[%s]", codecs)) &&
           (!entry->axes || json_set(node->metadata, "dimension_names", make_axis_names(entry))) &&
           (!entry_find_fill(entry, &fill) ||
            json_set(node->attributes, ZARR_FILL,
                     dtype_is_float(dtype) ? make_base64((double)fill)
                                           : zarr_make_number(dtype, fill)));
}

/* Over what was composed for an array of bytes. */
static bool compose_texts(int version, const struct zarr_array *array, cJSON *metadata)
{
    const bool varies = array->other == ZARR_VARYING;
    if (version == 2)
        return varies ? set_raw(metadata, "dtype", "\"|O\"") &&
                            set_raw(metadata, "filters", "[{\"id\": \"vlen-utf8\"}]")
                      : set_raw(metadata, "dtype", "\"|S%" PRId64 "\"", array->item_bytes);
    if (!set_raw(metadata, "fill_value", "\"\""))
        return false;
    if (varies)
        return set_raw(metadata, "data_type", "\"string\"") &&
               set_raw(metadata, "codecs", "[{\"name\": \"vlen-utf8\", \"configuration\": {}}]");
    return set_raw(
        metadata, "data_type",
        "{\"name\": \"null_terminated_bytes\", \"configuration\": {\"length_bytes\": %" PRId64 "}}",
        array->item_bytes);
}

tnsr_status zarr_compose(int version, const struct tensor_entry *entry,
                         const struct zarr_array *array, const struct attributes *attributes,
                         struct arena *arena, struct zarr_node *node, tnsr_error *error)
{
    const char *v2_key = array ? ZARR_V2_ARRAY : ZARR_V2_GROUP;
    *node = (struct zarr_node){array ? ZARR_ARRAY : ZARR_GROUP, version,
                               .key = version == 3 ? ZARR_V3 : v2_key};
    TRY(json_own(arena, node->metadata = cJSON_CreateObject(), error));
    TRY(json_own(arena, node->attributes = cJSON_CreateObject(), error));
    TRY_ALLOC(zarr_add_attributes(node->attributes, attributes) &&
                  set_raw(node->metadata, "zarr_format", "%d", version) &&
                  (version == 2 ||
                   set_raw(node->metadata, "node_type", array ? "\"array\"" : "\"group\"")) &&
                  (!array ||
                   (set_raw(node->metadata, "shape", "%s", SHAPE_TEXT(&array->shape)) &&
                    (version == 2 ? compose_version_2 : compose_version_3)(entry, array, node) &&
                    (!entry->request->texts || compose_texts(version, array, node->metadata)) &&
                    (!entry->request->records ||
                     zarr_compose_records(version, entry->request->records, node->metadata)))) &&
                  (version == 2 ||
                   json_set(node->metadata, "attributes", cJSON_Duplicate(node->attributes, true))),
              error);
    return TNSR_OK;
}
