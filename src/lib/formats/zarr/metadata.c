/* From an array's metadata, of either version, to how its chunks are read. What is not understood
 * is refused by name. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "expr/axes/calendar.h"
#include "formats/npy/npy.h"
#include "formats/zarr/zarr.h"
#include "tensor/scalar.h"

const char zarr_base64[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
const char *const zarr_blosc_shuffles[] = {"noshuffle", "shuffle", "bitshuffle", NULL};

/* The first reason is kept. */
#define REFUSE(array, ...)   \
    ((array)->unsupported[0] \
         ? 0                 \
         : snprintf((array)->unsupported, sizeof(array)->unsupported, __VA_ARGS__))

static int64_t integer_of(const cJSON *item, int64_t otherwise)
{
    int64_t value;
    return cJSON_IsRaw(item) && text_to_int(item->valuestring, &value) ? value : otherwise;
}

static bool read_extents(const cJSON *list, int64_t least, struct shape *shape)
{
    shape->rank = 0;
    for (const cJSON *item = cJSON_IsArray(list) ? list->child : NULL; item; item = item->next) {
        const int64_t extent = integer_of(item, -1);
        if (shape->rank == TNSR_MAX_RANK || extent < least)
            return false;
        shape->dims[shape->rank++] = extent;
    }
    return cJSON_IsArray(list) && shape_check(shape, TNSR_ERROR_DATA, NULL) == TNSR_OK;
}

static unsigned place_in(const char *const *names, const char *name, unsigned otherwise)
{
    for (unsigned i = 0; names[i]; i++)
        if (strcmp(names[i], name) == 0)
            return i;
    return otherwise;
}

/* In version 3 a codec, a grid and the like are a name with a configuration, or just the name. */
static const char *name_of(const cJSON *item)
{
    return item && cJSON_IsString(item) ? item->valuestring : json_member_text(item, "name");
}

static const cJSON *setting(const cJSON *item, const char *name)
{
    return json_member(json_member(item, "configuration"), name);
}

static bool setting_is(const cJSON *item, const char *name, const char *text)
{
    return cJSON_IsString(setting(item, name)) &&
           strcmp(setting(item, name)->valuestring, text) == 0;
}

/* Strings and records. `code` is NumPy's, without its byte order, or else a name. */
static void read_other_dtype(const cJSON *item, const char *code, struct zarr_array *array)
{
    const int64_t stated = integer_of(setting(item, "length_bytes"), 0);
    int64_t length = 0;
    if (cJSON_IsArray(item) || strcmp(code, "struct") == 0 || strcmp(code, "structured") == 0) {
        array->other = ZARR_RECORDS;
    } else if ((*code == 'S' || *code == 'U') && text_to_int(code + 1, &length) && length > 0 &&
               length < INT32_MAX / 4) {
        array->other = *code == 'S' ? ZARR_BYTES : ZARR_UTF32;
        array->item_bytes = *code == 'S' ? length : 4 * length;
    } else if (stated > 0 && stated < INT32_MAX) {
        array->item_bytes = stated;
        if (strcmp(code, "null_terminated_bytes") == 0)
            array->other = ZARR_BYTES;
        if (strcmp(code, "fixed_length_utf32") == 0)
            array->other = ZARR_UTF32;
    }
}

static bool read_datetime64(const cJSON *item, const char *code, struct zarr_array *array)
{
    if (strcmp(code, "numpy.datetime64") == 0)
        text_append(array->datetime64, sizeof array->datetime64, "M8[%" PRId64 "%s]",
                    integer_of(setting(item, "scale_factor"), 1),
                    json_member_text(json_member(item, "configuration"), "unit"));
    else
        text_append(array->datetime64, sizeof array->datetime64, "%s", code);
    if (npy_is_datetime64(array->datetime64))
        array->dtype = TNSR_I64;
    else
        *array->datetime64 = '\0';
    return *array->datetime64 != '\0';
}

/* NumPy's code, such as "<f4", or a name, such as "float32". */
static void read_dtype(const cJSON *item, struct zarr_array *array)
{
    const char *text = name_of(item), *code = text + (*text && strchr("<>|", *text)),
               *letter = code > text && *code ? strchr(npy_kind_letters, *code) : NULL;
    int64_t size;
    array->big_endian = *text == '>';
    if (letter ? text_to_int(code + 1, &size) && size > 0 && size <= 16 &&
                     dtype_of_kind((tnsr_kind)(letter - npy_kind_letters), 8 * size, &array->dtype)
               : dtype_find(text, &array->dtype) &&
                     (array->dtype == TNSR_BOOL ||
                      strcmp(text, dtype_table[array->dtype].long_name) == 0) &&
                     !dtype_is_packed(array->dtype))
        return;
    if (read_datetime64(item, code, array))
        return;
    array->dtype = TNSR_U8;
    array->holds_no_numbers = !letter && !strstr(text, "int") && !strstr(text, "float");
    read_other_dtype(item, code, array);
    snprintf(array->other_dtype, sizeof array->other_dtype, "the dtype %.100s",
             cJSON_IsArray(item) ? "of records" : text);
}

static bool is_numeric(int id)
{
    return id == FILTER_DELTA || id == FILTER_FIXED_SCALE || id == FILTER_QUANTIZE;
}

static bool read_filter_dtype(const cJSON *item, tnsr_dtype *dtype)
{
    struct zarr_array scratch = {.dtype = *dtype};
    if (item && !cJSON_IsNull(item))
        read_dtype(item, &scratch);
    *dtype = scratch.dtype;
    return !scratch.big_endian && !*scratch.other_dtype && !dtype_is_complex(*dtype) &&
           *dtype != TNSR_BOOL;
}

/* Each takes the dtype that the one before gives, and may store a narrower one. */
static void read_numeric_settings(struct zarr_array *array, struct filter *filter,
                                  const cJSON *settings)
{
    const bool is_first = filter == array->filters;
    tnsr_dtype dtype = is_first || !is_numeric(filter[-1].id)
                           ? array->dtype
                           : (tnsr_dtype)filter[-1].values[NUMERIC_AT_STORED];
    long double scale = 1, offset = 0;
    bool fits = read_filter_dtype(json_member(settings, "dtype"), &dtype) && !array->big_endian;
    tnsr_dtype stored = dtype;
    fits &= read_filter_dtype(json_member(settings, "astype"), &stored) &&
            dtype_size(stored) <= dtype_size(dtype);
    if (filter->id == FILTER_FIXED_SCALE)
        fits &= json_read_number(json_member(settings, "scale"), &scale) &&
                json_read_number(json_member(settings, "offset"), &offset);
    else
        fits &= dtype_is_float(dtype) ? filter->id == FILTER_DELTA || dtype_is_float(stored)
                                      : filter->id == FILTER_DELTA && dtype_is_integer(stored);
    if (!fits)
        REFUSE(array, "the codec '%s' with those dtypes", filter->name);
    *filter = (struct filter){filter->id, filter->name, .values = {dtype, stored}};
    memcpy(filter->values + NUMERIC_AT_SCALE, (double[]){(double)scale, (double)offset},
           2 * sizeof(double));
}

static void add_codec(struct zarr_array *array, const char *name, const cJSON *settings)
{
    static const struct {
        const char *name;
        int id;
    } known[] = {{"gzip", FILTER_GZIP_FILE},
                 {"zlib", FILTER_GZIP},
                 {"zstd", FILTER_ZSTD},
                 {"blosc", FILTER_BLOSC},
                 {"lz4", FILTER_LZ4_BLOCK},
                 {"shuffle", FILTER_SHUFFLE},
                 {"crc32c", FILTER_CRC32C},
                 {"fletcher32", FILTER_FLETCHER32},
                 {"bz2", FILTER_BZ2},
                 {"delta", FILTER_DELTA},
                 {"fixedscaleoffset", FILTER_FIXED_SCALE},
                 {"quantize", FILTER_QUANTIZE}};
    const char *own = text_starts_with(name, "numcodecs.") ? name + strlen("numcodecs.") : name;
    int i = 0;
    while (i < COUNT_OF(known) && strcmp(own, known[i].name) != 0)
        i++;
    if (strcmp(own, "vlen-utf8") == 0 && array->filter_count == 0 && array->holds_no_numbers) {
        array->other = ZARR_VARYING;
        return;
    }
    /* It only rounds what is written. */
    if (strcmp(own, "bitround") == 0)
        return;
    if (i == COUNT_OF(known) || array->filter_count == ZARR_MAX_CODECS || array->is_sharded ||
        strcmp(json_member_text(settings, "location"), "start") == 0) {
        REFUSE(array, "the codec '%.100s'%s", name, i < COUNT_OF(known) ? " in that place" : "");
        return;
    }
    const struct codec *codec = codec_find(known[i].id);
    struct filter *filter = &array->filters[array->filter_count++];
    const char *level;
    if (codec->id == FILTER_SHUFFLE)
        level = "elementsize";
    else if (codec->id == FILTER_BLOSC)
        level = "clevel";
    else
        level = "level";
    *filter =
        codec_filter(codec, (int)integer_of(json_member(settings, level),
                                            codec->id == FILTER_SHUFFLE ? 4 : codec->usual_level));
    filter->name = known[i].name;
    if (is_numeric(codec->id))
        read_numeric_settings(array, filter, settings);
    if (codec->id != FILTER_BLOSC)
        return;
    filter->values[BLOSC_AT_CODEC] =
        place_in(blosc_codec_names, json_member_text(settings, "cname"), 1);
    filter->values[BLOSC_AT_SHUFFLE] =
        place_in(zarr_blosc_shuffles, json_member_text(settings, "shuffle"),
                 (unsigned)llabs(integer_of(json_member(settings, "shuffle"), 1) % 3));
}

static bool read_version_2(const cJSON *metadata, struct zarr_array *array)
{
    const cJSON *filters = json_member(metadata, "filters"),
                *compressor = json_member(metadata, "compressor");
    const char *order = json_member_text(metadata, "order"),
               *separator = json_member_text(metadata, "dimension_separator");
    read_dtype(json_member(metadata, "dtype"), array);
    for (const cJSON *filter = cJSON_IsArray(filters) ? filters->child : NULL; filter;
         filter = filter->next)
        add_codec(array, json_member_text(filter, "id"), filter);
    if (!cJSON_IsNull(compressor))
        add_codec(array, json_member_text(compressor, "id"), compressor);
    for (int i = 0; i < array->shape.rank && *order == 'F'; i++)
        array->order[i] = array->shape.rank - 1 - i;
    array->separator = *(*separator ? separator : ".");
    const bool has_chunks = read_extents(json_member(metadata, "chunks"), 1, &array->file);
    array->chunk = array->file;
    return has_chunks && compressor && (strcmp(order, "C") == 0 || strcmp(order, "F") == 0) &&
           (!filters || cJSON_IsNull(filters) || cJSON_IsArray(filters));
}

static bool transpose(struct zarr_array *array, const cJSON *codec)
{
    struct shape order;
    int before[TNSR_MAX_RANK];
    uint64_t seen = 0;
    if (!read_extents(setting(codec, "order"), 0, &order) || order.rank != array->shape.rank)
        return false;
    COPY_ITEMS(before, array->order, order.rank);
    for (int i = 0; i < order.rank; i++) {
        if (order.dims[i] >= order.rank || seen >> order.dims[i] & 1)
            return false;
        seen |= UINT64_C(1) << order.dims[i];
        array->order[i] = before[order.dims[i]];
    }
    return true;
}

static bool read_codecs(struct zarr_array *array, const cJSON *codecs, bool is_inner);

static bool read_sharding(struct zarr_array *array, const cJSON *codec)
{
    const cJSON *index = cJSON_GetArrayItem(setting(codec, "index_codecs"), 0),
                *checksum = index ? index->next : NULL;
    struct shape inner;
    if (!read_extents(setting(codec, "chunk_shape"), 1, &inner) || inner.rank != array->shape.rank)
        return false;
    /* Its axes are those of the shard after any transposition so far. */
    for (int i = 0; i < inner.rank; i++) {
        const int axis = array->order[i];
        array->index_order[i] = axis;
        array->chunk.dims[axis] = inner.dims[i];
        if (array->file.dims[axis] % inner.dims[i])
            return false;
    }
    if (strcmp(name_of(index), "bytes") != 0 ||
        (checksum && (strcmp(name_of(checksum), "crc32c") != 0 || checksum->next)))
        REFUSE(array, "a shard's index with codecs other than bytes and crc32c");
    if (shape_count(&array->file) / shape_count(&inner) > ZARR_MOST_CHUNKS_IN_SHARD)
        REFUSE(array, "more chunks in a shard than the limit of %d", ZARR_MOST_CHUNKS_IN_SHARD);
    array->index_is_big_endian = setting_is(index, "endian", "big");
    array->index_has_checksum = checksum != NULL;
    array->index_leads = setting_is(codec, "index_location", "start");
    const bool is_sound = read_codecs(array, setting(codec, "codecs"), true);
    array->is_sharded = true;
    return is_sound;
}

static bool codes_numbers(const char *name)
{
    return text_ends_with(name, "bitround") ||
           text_find_word("numcodecs.delta numcodecs.fixedscaleoffset numcodecs.quantize", ' ',
                          name) >= 0;
}

/* Transpositions come first, then the codecs of numbers, one from elements to bytes, and those of
 * bytes. */
static bool read_codecs(struct zarr_array *array, const cJSON *codecs, bool is_inner)
{
    bool has_bytes = false;
    for (const cJSON *codec = cJSON_IsArray(codecs) ? codecs->child : NULL;
         codec && !array->unsupported[0]; codec = codec->next) {
        const char *name = name_of(codec);
        const bool comes_first = !has_bytes && array->filter_count == 0;
        if (comes_first && strcmp(name, "transpose") == 0) {
            if (!transpose(array, codec))
                return false;
        } else if (comes_first && !is_inner && strcmp(name, "sharding_indexed") == 0) {
            has_bytes = read_sharding(array, codec);
            if (!has_bytes)
                return false;
        } else if (!has_bytes && strcmp(name, "bytes") == 0) {
            array->big_endian = setting_is(codec, "endian", "big");
            has_bytes = true;
            if (array->big_endian && array->filter_count)
                REFUSE(array, "the codec '%s' with big-endian bytes", array->filters->name);
        } else if (has_bytes || codes_numbers(name) || strcmp(name, "vlen-utf8") == 0) {
            has_bytes |= *name == 'v';
            add_codec(array, name, json_member(codec, "configuration"));
        } else {
            REFUSE(array, "the codec '%.100s'%s", name, is_inner ? " within a shard" : "");
        }
    }
    return has_bytes || array->unsupported[0];
}

static bool read_version_3(const cJSON *metadata, struct zarr_array *array)
{
    static const char *const known[] = {
        "zarr_format",          "node_type",  "shape",  "data_type",  "chunk_grid",
        "chunk_key_encoding",   "fill_value", "codecs", "attributes", "dimension_names",
        "storage_transformers", NULL};
    const cJSON *grid = json_member(metadata, "chunk_grid"),
                *keys = json_member(metadata, "chunk_key_encoding");
    const char *separator = cJSON_GetStringValue(setting(keys, "separator"));
    for (const cJSON *item = metadata->child; item; item = item->next)
        if (place_in(known, item->string, UINT32_MAX) == UINT32_MAX &&
            !cJSON_IsFalse(json_member(item, "must_understand")))
            REFUSE(array, "the extension '%.100s'", item->string);
    if (cJSON_GetArraySize(json_member(metadata, "storage_transformers")) > 0)
        REFUSE(array, "a storage transformer");
    array->keys_begin_with_c = strcmp(name_of(keys), "default") == 0;
    const char *usual = array->keys_begin_with_c ? "/" : ".";
    array->separator = *(separator ? separator : usual);
    if (!array->keys_begin_with_c && strcmp(name_of(keys), "v2") != 0)
        REFUSE(array, "the chunk key encoding '%.100s'", name_of(keys));
    if (strcmp(name_of(grid), "regular") != 0)
        REFUSE(array, "the chunk grid '%.100s'", name_of(grid));
    array->hides_chunks = array->unsupported[0];
    if (array->hides_chunks)
        return true;
    read_dtype(json_member(metadata, "data_type"), array);
    if (!read_extents(setting(grid, "chunk_shape"), 1, &array->file) ||
        array->file.rank != array->shape.rank)
        return false;
    array->chunk = array->file;
    return read_codecs(array, json_member(metadata, "codecs"), false);
}

/* A float may be given by its bits, as "0x7fc00000". */
static bool read_element(const cJSON *item, tnsr_dtype dtype, char *to)
{
    const char *text = cJSON_GetStringValue(item);
    char *end;
    long double value;
    if (text && text_starts_with(text, "0x") && dtype_is_float(dtype)) {
        copy_bytes(to, &(uint64_t){strtoull(text, &end, 16)}, dtype_size(dtype));
        return !*end;
    }
    if (!json_read_number(item, &value) ||
        (dtype_is_integer(dtype) && !(value == truncl(value) && value >= dtype_table[dtype].min &&
                                      value <= dtype_table[dtype].max)))
        return false;
    scalar_set(dtype, to, 0, value);
    return true;
}

static bool read_fill(const cJSON *item, struct zarr_array *array)
{
    const tnsr_dtype part = dtype_part(array->dtype);
    array->has_fill = item && !cJSON_IsNull(item);
    if (!array->has_fill)
        return true;
    if (part != array->dtype && cJSON_IsArray(item))
        return cJSON_GetArraySize(item) == 2 && read_element(item->child, part, array->fill) &&
               read_element(item->child->next, part, array->fill + dtype_size(part));
    return read_element(item, part, array->fill);
}

/* Reads an array's metadata. Damage is an error, but a dtype or codec that tnsr lacks only sets
 * `unsupported`, so that the store's other arrays can be read. */
tnsr_status zarr_describe(const struct zarr_node *node, struct zarr_array *array, tnsr_error *error)
{
    *array = (struct zarr_array){0};
    for (int i = 0; i < TNSR_MAX_RANK; i++)
        array->order[i] = array->index_order[i] = i;
    if (!read_extents(json_member(node->metadata, "shape"), 0, &array->shape))
        return fail_data(error,
                         "%s: its shape is damaged, or past the limits of size or of rank %d",
                         node->label, TNSR_MAX_RANK);
    const bool is_sound =
        (node->version == 2 ? read_version_2 : read_version_3)(node->metadata, array);
    if (array->other_dtype[0]) {
        const bool is_readable =
            is_sound && !array->unsupported[0] && array->file.rank == array->shape.rank &&
            (array->separator == '.' || array->separator == '/') && !array->is_sharded &&
            (double)shape_count(&array->chunk) * (double)max64(array->item_bytes, 8) <= INT32_MAX;
        array->other = is_readable ? array->other : ZARR_OTHER_NONE;
        memcpy(array->unsupported, array->other_dtype, sizeof array->other_dtype);
        return TNSR_OK;
    }
    if (is_sound && array->unsupported[0])
        return TNSR_OK;
    if (!is_sound || array->file.rank != array->shape.rank ||
        (array->separator != '.' && array->separator != '/'))
        return fail_data(error, "%s: damaged: its chunks, order or codecs do not fit its shape",
                         node->label);
    const cJSON *fill = json_member(node->metadata, "fill_value");
    if (*array->datetime64 && cJSON_IsString(fill) && strcmp(fill->valuestring, "NaT") == 0) {
        scalar_set(TNSR_I64, array->fill, 0, NOT_A_TIME);
        array->has_fill = true;
    } else if (!read_fill(fill, array)) {
        return fail_data(error, "%s: damaged: its fill value is no %s", node->label,
                         dtype_name(array->dtype));
    }
    if ((array->filter_count || array->is_sharded) &&
        shape_count(&array->chunk) * dtype_size(array->dtype) > UINT32_MAX)
        REFUSE(array, "its chunks are past the limit of 4 GiB");
    return TNSR_OK;
}

tnsr_status zarr_read_axis_names(const cJSON *list, struct arena *arena, struct tensor_entry *entry,
                                 tnsr_error *error)
{
    if (!cJSON_IsArray(list) || cJSON_GetArraySize(list) != entry->shape.rank)
        return TNSR_OK;
    struct entry_axis *axes = ARENA_NEW(arena, struct entry_axis, entry->shape.rank), *axis = axes;
    TRY_ALLOC(axes, error);
    for (const cJSON *item = list->child; item; item = item->next, axis++) {
        if (!*name_of(item))
            continue;
        axis->name = arena_printf(arena, "%s", name_of(item));
        TRY_ALLOC(axis->name, error);
        entry->axes = axes;
    }
    return TNSR_OK;
}

/* Eight bytes are eleven digits and a "=". */
static bool read_base64_double(const char *text, double *value)
{
    unsigned __int128 bits = 0;
    if (strspn(text, zarr_base64) != 11 || strcmp(text + 11, "=") != 0)
        return false;
    for (int i = 0; i < 11; i++)
        bits = bits << 6 | (unsigned)(strchr(zarr_base64, text[i]) - zarr_base64);
    copy_bytes(value, &(uint64_t){__builtin_bswap64((uint64_t)(bits >> 2))}, sizeof *value);
    return true;
}

tnsr_status zarr_apply_conventions(const struct zarr_node *node, const struct zarr_array *array,
                                   bool zero_is_missing, struct arena *arena,
                                   struct tensor_entry *entry, tnsr_error *error)
{
    const cJSON *axes = node->version == 2 ? json_member(node->attributes, ZARR_V2_AXES)
                                           : json_member(node->metadata, "dimension_names");
    struct attributes *attributes = &entry->attributes;
    struct attribute fill = {ZARR_FILL, .dtype = array->dtype,
                             .numbers = arena_copy(arena, array->fill, 1, sizeof array->fill)};
    double value;
    TRY_ALLOC(fill.numbers, error);
    TRY(zarr_read_attributes(node->attributes, arena, attributes, error));
    TRY(zarr_read_axis_names(axes, arena, entry, error));
    /* xarray gives a scalar no names in version 3, but needs an empty list of them in version 2. */
    if (entry->shape.rank == 0 && (axes || node->version == 3)) {
        entry->axes = ARENA_NEW(arena, struct entry_axis, 0);
        TRY_ALLOC(entry->axes, error);
    }
    if (node->version == 2 && axes)
        attributes_remove(attributes, attributes_find(attributes, ZARR_V2_AXES));
    const struct attribute *given = attributes_find(attributes, ZARR_FILL);
    const bool is_coded = node->version == 3 && dtype_is_float(array->dtype) &&
                          read_base64_double(json_member_text(node->attributes, ZARR_FILL), &value);
    if (is_coded)
        scalar_set(array->dtype, (void *)fill.numbers, 0, value);
    const bool is_zero =
        memcmp(array->fill, (const char[sizeof array->fill]){0}, sizeof array->fill) == 0;
    if (*array->datetime64)
        return npy_describe_datetime64(array->datetime64, arena, entry, error);
    if (array->unsupported[0] || !(is_coded || (node->version == 2 && axes && array->has_fill &&
                                                (!is_zero || zero_is_missing))))
        return TNSR_OK;
    attributes_remove(attributes, given);
    TRY_ALLOC(attributes_add(attributes, arena, &fill), error);
    return TNSR_OK;
}

const char *zarr_chunk_key(const struct zarr_array *array, const char *node, const int64_t *element,
                           struct arena *arena)
{
    char key[sizeof(struct shape_text)] = "";
    if (array->keys_begin_with_c)
        text_append(key, sizeof key, "c");
    else if (array->shape.rank == 0)
        text_append(key, sizeof key, "0");
    for (int i = 0; i < array->shape.rank; i++)
        text_append(key, sizeof key, "%.*s%" PRId64, *key != '\0', &array->separator,
                    element[i] / array->file.dims[i]);
    return arena_printf(arena, "%s%s%s", node, *node ? "/" : "", key);
}
