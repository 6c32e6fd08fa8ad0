/* Prints one tensor or group for tnsr info, as text or as JSON. */
#include "describe.h"

#include <inttypes.h>

#include "base/json.h"
#include "base/text.h"
#include "input/decoding.h"
#include "tensor/scalar.h"

enum { MOST_ATTRIBUTE_VALUES = 8, ELEMENT_TEXT = 2 * SCALAR_TEXT + 2 };

/* The strides in bytes are set only where an element has whole bytes, which the result says. */
static bool find_strides(const struct tensor_entry *entry, int64_t *strides, int64_t *byte_strides)
{
    shape_strides(SHAPE_OF(&entry->shape), strides);
    for (int i = 0; i < entry->shape.rank; i++)
        byte_strides[i] = strides[i] * (dtype_bits(entry->dtype) / 8);
    return !dtype_is_packed(entry->dtype);
}

static const char *format_element(char text[ELEMENT_TEXT], const struct attribute *attribute,
                                  int64_t index)
{
    char real[SCALAR_TEXT], imag[SCALAR_TEXT];
    const tnsr_dtype part = dtype_part(attribute->dtype);
    if (attribute->texts)
        return attribute->texts[index];
    if (part == attribute->dtype)
        return scalar_format(text, part, scalar_get(part, attribute->numbers, index));
    scalar_format(real, part, scalar_get(part, attribute->numbers, 2 * index));
    scalar_format(imag, part, scalar_get(part, attribute->numbers, 2 * index + 1));
    snprintf(text, ELEMENT_TEXT, "%s%s%sj", real, imag[0] == '-' ? "" : "+", imag);
    return text;
}

static cJSON *json_attribute(const struct attribute *attribute, int axis, int64_t *next)
{
    char text[ELEMENT_TEXT];
    /* Python writes NaN into what it calls JSON, and that is shown as text. */
    if (attribute->is_json && json_is_valid(attribute->texts[0]))
        return cJSON_CreateRaw(attribute->texts[0]);
    if (axis == attribute->shape.rank)
        return attribute->texts || dtype_is_complex(attribute->dtype)
                   ? json_text(format_element(text, attribute, (*next)++))
                   : json_number(attribute->dtype,
                                 scalar_get(attribute->dtype, attribute->numbers, (*next)++));
    cJSON *array = cJSON_CreateArray();
    for (int64_t i = 0; i < attribute->shape.dims[axis]; i++)
        json_add(array, NULL, json_attribute(attribute, axis + 1, next));
    return array;
}

static cJSON *json_attributes(const struct attributes *attributes)
{
    cJSON *object = cJSON_CreateObject();
    for (int i = 0; i < attributes->count; i++)
        json_add(object, attributes->items[i].name,
                 json_attribute(&attributes->items[i], 0, &(int64_t){0}));
    return object;
}

static cJSON *json_names(struct names names)
{
    cJSON *array = cJSON_CreateArray();
    for (int i = 0; i < names.count; i++)
        json_add(array, NULL, json_text(*names.items[i] ? names.items[i] : NULL));
    return array;
}

static cJSON *json_stats(const struct stats *stats)
{
    cJSON *object = cJSON_CreateObject();
    json_add(object, "min", json_number(stats->printed_as, stats->min));
    json_add(object, "max", json_number(stats->printed_as, stats->max));
    json_add(object, "mean", json_number(TNSR_F64, stats->mean));
    json_add(object, "std", json_number(TNSR_F64, stats->std));
    json_add(object, "nan", json_number(TNSR_I64, stats->nans));
    json_add(object, "inf", json_number(TNSR_I64, stats->infinities));
    json_add(object, "zeros", json_number(TNSR_I64, stats->zeros));
    return object;
}

static void add_ranges(cJSON *object, const struct description *description)
{
    cJSON *all = NULL;
    for (int i = 0;
         description->ranges && description->seen.axes && i < description->seen.shape.rank; i++) {
        const struct axis_range *range = &description->ranges[i];
        if (!range->is_known)
            continue;
        all = all ? all : json_add(object, "ranges", cJSON_CreateObject());
        cJSON *ends = json_add(all, description->seen.axes[i].name, cJSON_CreateArray());
        for (int end = 0; end < 2; end++)
            json_add(ends, NULL,
                     range->calendar ? json_text(range->texts[end].text)
                                     : json_number(range->dtype, range->ends[end]));
    }
}

/* Adds the members that tnsr-info(1) lists. `stored` is the entry as its file has it, and `seen`
 * is that after the REF's slice and --cf. */
void describe_in_json(cJSON *object, const struct description *description)
{
    const struct tensor_entry *stored = description->stored, *seen = &description->seen;
    const struct format *format = description_format(description);
    const int rank = seen->shape.rank;
    int64_t strides[TNSR_MAX_RANK], byte_strides[TNSR_MAX_RANK];
    json_add(object, "file", json_text(description->selection->ref.file));
    json_add(object, "name", json_text(description->name));
    json_add(object, "format", json_text(format->name));
    json_add(object, "dtype", json_text(!entry_is_tensor(stored) ? NULL : dtype_name(seen->dtype)));
    json_add(object, "shape", json_extents(rank, seen->shape.dims));
    if (!entry_is_tensor(stored)) {
        json_add(object, "unsupported", json_text(stored->unsupported.reason));
    } else {
        const bool has_bytes = find_strides(seen, strides, byte_strides);
        json_add(object, "size", json_number(TNSR_I64, ELEMENT_COUNT(&seen->shape)));
        json_add(object, "nbytes", json_number(TNSR_I64, description_bytes(description)));
        json_add(object, "layout", json_text(seen->layout->name));
        json_add(object, "strides", json_extents(rank, strides));
        json_add(object, "byte_strides",
                 has_bytes ? json_extents(rank, byte_strides) : cJSON_CreateNull());
    }
    cJSON *aliases = json_add(object, "aliases", cJSON_CreateArray());
    for (int i = 0; i < stored->alias_count; i++)
        json_add(aliases, NULL, json_text(stored->aliases[i]));
    if (seen->layout->blocked && seen->channels >= 0)
        json_add(object, "channels", json_number(TNSR_I64, seen->channels));
    if (format->is_container || format->can.has_attributes) {
        json_add(object, "chunks",
                 seen->storage.chunk ? json_extents(rank, seen->storage.chunk)
                                     : cJSON_CreateNull());
        cJSON *filters = json_add(object, "filters", cJSON_CreateArray());
        for (int i = 0; i < stored->storage.filter_count; i++)
            json_add(filters, NULL, json_text(stored->storage.filters[i].name));
        json_add(object, "attrs", json_attributes(&stored->attributes));
    }
    if (seen->storage.zarr_shard)
        json_add(object, "shards", json_extents(rank, seen->storage.zarr_shard));
    if (stored->decoding.encoding) {
        json_add(object, "encoding", json_text(stored->decoding.encoding));
        json_add(object, "stored_bytes", json_number(TNSR_I64, stored->storage.bytes));
    }
    if (*decoding_describe(stored).text)
        json_add(object, "decoding", json_text(decoding_describe(stored).text));
    if (stored->fields)
        json_add(object, format->has_columns ? "columns" : "fields", json_names(*stored->fields));
    cJSON *axes = seen->axes ? json_add(object, "axes", cJSON_CreateArray()) : NULL;
    for (int i = 0; seen->axes && i < rank; i++)
        json_add(axes, NULL, json_text(seen->axes[i].name));
    add_ranges(object, description);
    if (stored->note)
        json_add(object, "note", json_text(stored->note));
    if (description->hash)
        json_add(object, "hash", json_text(description->hash));
    if (description->stats)
        json_add(object, "stats", json_stats(description->stats));
}

void describe_group_in_json(cJSON *object, const char *file, const struct group *group)
{
    json_add(object, "file", json_text(file));
    json_add(object, "name", json_text(group->name));
    json_add(object, "attrs", json_attributes(&group->attributes));
}

static void print_heading(const char *file, const char *name)
{
    print_safely(stdout, file);
    fputs(name ? ":" : "", stdout);
    print_safely(stdout, name ? name : "");
}

static void print_bracketed(const char *before, int rank, const int64_t *extents, const char *after)
{
    printf("%s[", before);
    print_extents(rank, extents);
    printf("]%s", after);
}

/* One of a line of items that follow a label. */
static void print_item(const char *label, const char *item, int64_t index, int64_t count)
{
    fputs(index ? ", " : label, stdout);
    print_safely(stdout, item);
    fputs(index == count - 1 ? "\n" : "", stdout);
}

static void print_attributes(const struct attributes *attributes)
{
    for (int i = 0; i < attributes->count; i++) {
        const struct attribute *attribute = &attributes->items[i];
        const int64_t count = min64(ELEMENT_COUNT(&attribute->shape), MOST_ATTRIBUTE_VALUES + 1);
        char text[ELEMENT_TEXT];
        fputs("  attr     ", stdout);
        print_safely(stdout, attribute->name);
        fputs(count ? "" : " = []\n", stdout);
        for (int64_t at = 0; at < count; at++)
            print_item(" = ",
                       at < MOST_ATTRIBUTE_VALUES ? format_element(text, attribute, at) : "...", at,
                       count);
    }
}

static void print_stats(const struct stats *stats)
{
    char min[SCALAR_TEXT], max[SCALAR_TEXT];
    printf("  stats    min %s, max %s, mean %.9g, std %.9g\n           nan %" PRId64
           ", inf %" PRId64 ", zeros %" PRId64 "\n",
           scalar_format(min, stats->printed_as, stats->min),
           scalar_format(max, stats->printed_as, stats->max), stats->mean, stats->std, stats->nans,
           stats->infinities, stats->zeros);
}

static void print_parts(const struct description *description)
{
    const struct names *parts = description->stored->fields;
    for (int i = 0; parts && i < parts->count; i++)
        print_item(description_format(description)->has_columns ? "  columns  " : "  fields   ",
                   parts->items[i], i, parts->count);
}

static void print_ranges(const struct description *description)
{
    for (int i = 0; description->ranges && i < description->seen.shape.rank; i++) {
        const struct axis_range *range = &description->ranges[i];
        if (!range->is_known)
            continue;
        fputs("  range    ", stdout);
        print_safely(stdout, description->seen.axes[i].name);
        printf(" from %s to %s", range->texts[0].text, range->texts[1].text);
        if (range->calendar)
            printf(", %s calendar", range->calendar);
        putchar('\n');
    }
}

/* A heading with the dtype, shape and size, and then a line for each thing that the tensor has. */
void describe_in_text(const struct description *description)
{
    const struct tensor_entry *stored = description->stored, *seen = &description->seen;
    const int rank = seen->shape.rank;
    int64_t strides[TNSR_MAX_RANK], byte_strides[TNSR_MAX_RANK];
    print_heading(description->selection->ref.file, description->name);
    if (!entry_is_tensor(stored)) {
        print_item("  unsupported: ", stored->unsupported.reason, 0, 1);
        print_parts(description);
        return;
    }
    const bool has_bytes = find_strides(seen, strides, byte_strides);
    printf("  %s", dtype_name(seen->dtype));
    print_bracketed(" ", rank, seen->shape.dims, "");
    printf("  %" PRId64 " bytes  %s\n  layout   %s", description_bytes(description),
           description_format(description)->name, seen->layout->name);
    if (seen->layout->blocked && seen->channels >= 0)
        printf(" of %" PRId64 " channels", seen->channels);
    print_bracketed(", strides ", rank, strides, has_bytes ? "" : "\n");
    if (has_bytes)
        print_bracketed(", byte strides ", rank, byte_strides, "\n");
    if (seen->storage.chunk)
        print_bracketed("  chunks   ", rank, seen->storage.chunk, "\n");
    if (seen->storage.zarr_shard)
        print_bracketed("  shards   ", rank, seen->storage.zarr_shard, "\n");
    if (stored->decoding.encoding)
        printf("  encoding %s, in %" PRId64 " bytes\n", stored->decoding.encoding,
               stored->storage.bytes);
    if (*decoding_describe(stored).text)
        print_item("  decoding ", decoding_describe(stored).text, 0, 1);
    for (int i = 0; seen->axes && i < rank; i++)
        print_item("  axes     ", seen->axes[i].name ? seen->axes[i].name : "-", i, rank);
    print_ranges(description);
    print_parts(description);
    for (int i = 0; i < stored->storage.filter_count; i++)
        print_item("  filters  ", stored->storage.filters[i].name, i, stored->storage.filter_count);
    for (int i = 0; i < stored->alias_count; i++)
        print_item("  aliases  ", stored->aliases[i], i, stored->alias_count);
    if (stored->note)
        print_item("  note     ", stored->note, 0, 1);
    if (description->hash)
        print_item("  hash     ", description->hash, 0, 1);
    print_attributes(&stored->attributes);
    if (description->stats)
        print_stats(description->stats);
}

void describe_group_in_text(const char *file, const struct group *group)
{
    print_heading(file, group->name);
    puts("  group");
    print_attributes(&group->attributes);
}
