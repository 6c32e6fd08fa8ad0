/* tnsr info */
#include <inttypes.h>
#include <string.h>

#include "cli.h"

static const char *const fields[] = {"shape", "dtype", "size", "nbytes", "layout", "name", NULL};

enum { MOST_ATTRIBUTE_VALUES = 8 };

struct listing {
    const struct invocation *invocation;
    cJSON *document, *tensors, *groups;
    int count;
    tnsr_error unexpected; /* the first tensor that did not fit --expect */
};

static bool byte_strides(const struct tool_tensor *tensor, int64_t *strides)
{
    for (int i = 0; i < tensor->rank; i++)
        strides[i] = tensor->strides[i] * (tnsr_dtype_bits(tensor->dtype) / 8);
    return tnsr_dtype_bits(tensor->dtype) >= 8;
}

static cJSON *json_list(struct tool_list list)
{
    cJSON *array = cJSON_CreateArray();
    for (int i = 0; i < list.count; i++)
        json_add(array, NULL, json_text(list.items[i]));
    return array;
}

static cJSON *json_attribute(const struct tool_attribute *attribute, int axis, const char ***next)
{
    if (axis == attribute->rank)
        return (attribute->is_text ? json_text : json_formatted_number)(*(*next)++);
    cJSON *array = cJSON_CreateArray();
    for (int64_t i = 0; i < attribute->shape[axis]; i++)
        json_add(array, NULL, json_attribute(attribute, axis + 1, next));
    return array;
}

static cJSON *json_attributes(struct tool_attributes attributes)
{
    cJSON *object = cJSON_CreateObject();
    for (int i = 0; i < attributes.count; i++)
        json_add(
            object, attributes.items[i].name,
            json_attribute(&attributes.items[i], 0, &(const char **){attributes.items[i].values}));
    return object;
}

static cJSON *json_stats(const struct tool_stats *stats)
{
    cJSON *object = cJSON_CreateObject();
    json_add(object, "min", json_formatted_number(stats->min));
    json_add(object, "max", json_formatted_number(stats->max));
    json_add(object, "mean", json_real(stats->mean));
    json_add(object, "std", json_real(stats->std));
    json_add(object, "nan", json_integer(stats->nans));
    json_add(object, "inf", json_integer(stats->infinities));
    json_add(object, "zeros", json_integer(stats->zeros));
    return object;
}

static void add_to_json(cJSON *object, const struct tool_tensor *tensor)
{
    int64_t strides[TNSR_MAX_RANK];
    json_add(object, "file", json_text(tensor->file));
    json_add(object, "name", json_text(tensor->name));
    json_add(object, "format", json_text(tensor->format));
    json_add(object, "dtype",
             json_text(tensor->unsupported ? NULL : tnsr_dtype_name(tensor->dtype)));
    json_add(object, "shape", json_extents(tensor->rank, tensor->shape));
    if (tensor->unsupported) {
        json_add(object, "unsupported", json_text(tensor->unsupported));
    } else {
        json_add(object, "size", json_integer(tensor->size));
        json_add(object, "nbytes", json_integer(tensor->nbytes));
        json_add(object, "layout", json_text(tensor->layout));
        json_add(object, "strides", json_extents(tensor->rank, tensor->strides));
        json_add(object, "byte_strides",
                 byte_strides(tensor, strides) ? json_extents(tensor->rank, strides)
                                               : cJSON_CreateNull());
    }
    json_add(object, "aliases", json_list(tensor->aliases));
    if (tensor->channels >= 0)
        json_add(object, "channels", json_integer(tensor->channels));
    if (tensor->in_container) {
        json_add(object, "chunks",
                 tensor->chunks ? json_extents(tensor->rank, tensor->chunks) : cJSON_CreateNull());
        json_add(object, "filters", json_list(tensor->filters));
        json_add(object, "attrs", json_attributes(tensor->attributes));
    }
    if (tensor->note)
        json_add(object, "note", json_text(tensor->note));
    if (tensor->stats)
        json_add(object, "stats", json_stats(tensor->stats));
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

static void print_items(const char *label, const char *const *items, int64_t count, int64_t most)
{
    for (int64_t i = 0; i < count && i < most; i++) {
        fputs(i ? ", " : label, stdout);
        print_safely(stdout, items[i]);
    }
    fputs(count > most ? ", ...\n" : count ? "\n" : "", stdout);
}

static void print_attributes(struct tool_attributes attributes)
{
    for (const struct tool_attribute *attribute = attributes.items;
         attribute < attributes.items + attributes.count; attribute++) {
        int64_t count = 1;
        for (int i = 0; i < attribute->rank; i++)
            count *= attribute->shape[i];
        fputs("  attr     ", stdout);
        print_safely(stdout, attribute->name);
        print_items(" = ", count ? attribute->values : (const char *[]){"[]"}, count ? count : 1,
                    MOST_ATTRIBUTE_VALUES);
    }
}

static void print_description(const struct tool_tensor *tensor)
{
    int64_t strides[TNSR_MAX_RANK];
    printf("  %s", tnsr_dtype_name(tensor->dtype));
    print_bracketed(" ", tensor->rank, tensor->shape, "");
    printf("  %" PRId64 " bytes  %s\n  layout   %s", tensor->nbytes, tensor->format,
           tensor->layout);
    if (tensor->channels >= 0)
        printf(" of %" PRId64 " channels", tensor->channels);
    print_bracketed(", strides ", tensor->rank, tensor->strides, "");
    if (byte_strides(tensor, strides))
        print_bracketed(", byte strides ", tensor->rank, strides, "");
    putchar('\n');
    if (tensor->chunks)
        print_bracketed("  chunks   ", tensor->rank, tensor->chunks, "\n");
    print_items("  filters  ", tensor->filters.items, tensor->filters.count, INT64_MAX);
    print_items("  aliases  ", tensor->aliases.items, tensor->aliases.count, INT64_MAX);
    print_items("  note     ", &tensor->note, tensor->note != NULL, 1);
    print_attributes(tensor->attributes);
    const struct tool_stats *stats = tensor->stats;
    if (stats)
        printf("  stats    min %s, max %s, mean %.9g, std %.9g\n           nan %" PRId64
               ", inf %" PRId64 ", zeros %" PRId64 "\n",
               stats->min, stats->max, stats->mean, stats->has_finite ? stats->std : stats->mean,
               stats->nans, stats->infinities, stats->zeros);
}

static tnsr_status print_field(const struct tool_tensor *tensor, const char *field,
                               tnsr_error *error)
{
    if (tensor->unsupported && tensor->is_one_of_many)
        return TNSR_OK;
    if (tensor->unsupported)
        return tool_fail(error, TNSR_ERROR_DATA, "%s: not a tensor: %s", tensor->file,
                         tensor->unsupported);
    if (strcmp(field, "shape") == 0)
        print_extents(tensor->rank, tensor->shape);
    else if (strcmp(field, "size") == 0 || strcmp(field, "nbytes") == 0)
        printf("%" PRId64, field[0] == 's' ? tensor->size : tensor->nbytes);
    else
        print_safely(stdout, field[0] == 'd'   ? tnsr_dtype_name(tensor->dtype)
                             : field[0] == 'l' ? tensor->layout
                             : tensor->name    ? tensor->name
                                               : "");
    putchar('\n');
    return TNSR_OK;
}

static tnsr_status list_tensor(void *user, const struct tool_tensor *tensor, tnsr_error *error)
{
    struct listing *listing = user;
    const struct invocation *invocation = listing->invocation;
    progress_clear();
    if (invocation->expect && !(tensor->unsupported && tensor->is_one_of_many)) {
        listing->count++;
        if (listing->unexpected.status == TNSR_OK)
            tool_expect(invocation->expect, tensor, &listing->unexpected);
    }
    if (invocation->field)
        return print_field(tensor, invocation->field, error);
    if (invocation->json) {
        add_to_json(json_add(listing->tensors, NULL, cJSON_CreateObject()), tensor);
    } else if (!invocation->expect || tensor->stats) {
        print_heading(tensor->file, tensor->name);
        if (tensor->unsupported)
            print_items("  unsupported: ", &tensor->unsupported, 1, 1);
        else
            print_description(tensor);
    }
    return TNSR_OK;
}

static tnsr_status list_group(void *user, const char *file, const char *name,
                              struct tool_attributes attributes, tnsr_error *error)
{
    (void)error;
    struct listing *listing = user;
    if (listing->invocation->json) {
        if (!listing->groups)
            listing->groups = json_add(listing->document, "groups", cJSON_CreateArray());
        cJSON *object = json_add(listing->groups, NULL, cJSON_CreateObject());
        json_add(object, "file", json_text(file));
        json_add(object, "name", json_text(name));
        json_add(object, "attrs", json_attributes(attributes));
    } else if (!listing->invocation->field && !listing->invocation->expect) {
        print_heading(file, name);
        puts("  group");
        print_attributes(attributes);
    }
    return TNSR_OK;
}

static tnsr_status check_options(const struct invocation *invocation, tnsr_error *error)
{
    bool known = !invocation->field;
    for (const char *const *field = fields; *field && !known; field++)
        known = strcmp(*field, invocation->field) == 0;
    if (!known) {
        tool_fail(error, TNSR_ERROR_USAGE,
                  "--field: '%s' is not one of shape, dtype, size, nbytes, layout, name",
                  invocation->field);
        tool_suggest(invocation->field, fields, error);
        return TNSR_ERROR_USAGE;
    }
    if (invocation->field && invocation->json)
        return tool_fail(error, TNSR_ERROR_USAGE, "info: give --field or --json, not both");
    return invocation->expect ? tool_expect(invocation->expect, NULL, error) : TNSR_OK;
}

static tnsr_status run(struct invocation *invocation, tnsr_error *error)
{
    struct listing listing = {.invocation = invocation};
    tnsr_status status = check_options(invocation, error);
    if (invocation->json)
        listing.tensors =
            json_add(listing.document = json_document(), "tensors", cJSON_CreateArray());
    if (status == TNSR_OK)
        status = tool_info(&invocation->tool, invocation->arguments,
                           &(struct tool_info_sink){list_tensor, list_group, &listing}, error);
    if (status == TNSR_OK && invocation->expect && listing.count == 0)
        tool_fail(&listing.unexpected, TNSR_ERROR_CHECK, "expected %s, but there is no tensor",
                  invocation->expect);
    if (status == TNSR_OK && listing.unexpected.status != TNSR_OK)
        status = (*error = listing.unexpected).status;
    return invocation->json ? json_print(listing.document, status, error) : status;
}

static const struct option options[] = {
    FLAG("--stats", tool.stats, "read the values: min, max, mean, std and counts"),
    FLAG("--json", json, "print one JSON object"),
    TEXT("--field", field, "F", "print only shape, dtype, size, nbytes, layout or name"),
    TEXT("--expect", expect, "SPEC", "exit 1 unless it fits, as in '*x64xf32'"),
    {0},
};

const struct command command_info = {
    "info",
    "describe tensors",
    "info REF... [--stats] [--json]",
    "tnsr info model.h5\ntnsr info x.npy --stats --json\ntnsr info x.npy --expect '*x256xf32'",
    1,
    -1,
    {options, reading_options},
    run};
