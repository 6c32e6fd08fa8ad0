/* What all containers share: their lists of entries, and finding names in them. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "container/decomposition.h"
#include "container/format.h"

tnsr_status container_open(struct container **out, struct arena *arena, struct input *input,
                           const struct format *format, const struct spec *spec,
                           const struct read_options *options, tnsr_error *error)
{
    struct container *container = *out = ARENA_NEW(arena, struct container, 1);
    TRY_ALLOC(container, error);
    *container = (struct container){
        .format = format, .arena = arena, .input = input, .options = options, .spec = *spec};
    return format->open(container, error);
}

tnsr_status container_check_count(const struct container *container, int64_t count,
                                  tnsr_error *error)
{
    if (count <= CONTAINER_MAX_ENTRIES)
        return TNSR_OK;
    return fail_data(error, "%s: more tensors than the limit of %d", container->input->path,
                     CONTAINER_MAX_ENTRIES);
}

tnsr_status container_make_entry(const struct container *container, const char *name,
                                 struct tensor_entry **entry, tnsr_error *error)
{
    *entry = ARENA_NEW(container->arena, struct tensor_entry, 1);
    TRY_ALLOC(*entry, error);
    **entry = (struct tensor_entry){.name = name, .layout = layout_nd, .channels = -1};
    return TNSR_OK;
}

tnsr_status container_add(struct container *container, const char *name,
                          struct tensor_entry **entry, tnsr_error *error)
{
    TRY(container_check_count(container, container->count + 1, error));
    TRY(container_make_entry(container, name, entry, error));
    TRY_ALLOC(ARENA_GROW(container->arena, container->entries, container->count), error);
    container->entries[container->count++] = *entry;
    return TNSR_OK;
}

tnsr_status container_add_tensor(struct container *container, const char *name, tnsr_dtype dtype,
                                 const struct shape *shape, struct tensor_entry **entry,
                                 tnsr_error *error)
{
    TRY(container_add(container, name, entry, error));
    (*entry)->dtype = dtype;
    if (shape_check(shape, TNSR_ERROR_DATA, error) == TNSR_OK)
        return extents_keep(&(*entry)->shape, container->arena, shape, error);
    if (name)
        error_prefix(error, name);
    error_prefix(error, container->input->path);
    return TNSR_ERROR_DATA;
}

tnsr_status container_check_names(const struct container *container, tnsr_error *error)
{
    const char **names = ARENA_NEW(container->input->arena, const char *, container->count);
    TRY_ALLOC(names, error);
    for (int i = 0; i < container->count; i++)
        names[i] = container->entries[i]->name;
    const char *repeat = names_find_repeat(names, container->count);
    return repeat
               ? fail_data(error, "%s: two tensors are named '%s'", container->input->path, repeat)
               : TNSR_OK;
}

tnsr_status container_check_end(const struct container *container, const struct tensor_entry *entry,
                                int64_t end, tnsr_error *error)
{
    if (end <= container->input->size)
        return TNSR_OK;
    return fail_data(error, "%s: truncated: it has %" PRId64 " bytes, but '%s' needs %" PRId64,
                     container->input->path, container->input->size,
                     entry->name ? entry->name : "its tensor", end);
}

const char *container_label(const struct container *container, const struct tensor_entry *entry,
                            struct arena *arena)
{
    const char *path = container->input->path;
    return entry->name ? arena_printf(arena, "%s:%s", path, entry->name) : path;
}

tnsr_status container_add_group(struct container *container, struct group group, tnsr_error *error)
{
    TRY_ALLOC(ARENA_GROW(container->arena, container->groups, container->group_count), error);
    container->groups[container->group_count++] = group;
    return TNSR_OK;
}

tnsr_status container_read_root(struct container *container, struct attributes *attributes,
                                tnsr_error *error)
{
    *attributes = (struct attributes){0};
    if (container->format->read_root)
        return container->format->read_root(container, attributes, error);
    const struct group *root = groups_find_root(container->groups, container->group_count);
    if (root)
        *attributes = root->attributes;
    return TNSR_OK;
}

static bool is_in_group(const struct tensor_entry *entry, const char *group)
{
    const char *name = name_without_slash(entry->name);
    const size_t length = strlen(group = name_without_slash(group));
    return length == 0 ||
           (strncmp(name, group, length) == 0 && (group[length - 1] == '/' || name[length] == '/'));
}

static tnsr_status select_listed(struct container *container, const char *name,
                                 struct tensor_entry ***entries, int *count, tnsr_error *error)
{
    if (container->format->scan)
        TRY(container->format->scan(container, name, error));
    *entries = container->entries;
    *count = container->count;
    if (!name || container->format->scan)
        return TNSR_OK;
    *count = 0;
    for (int i = 0; i < container->count; i++) {
        const struct tensor_entry *entry = container->entries[i];
        if (entry_has_name(entry, name) && (*count == 0 || strcmp(entry->name, name) == 0)) {
            *entries = container->entries + i;
            *count = 1;
        }
    }
    for (int i = 0, exact = *count; i < container->count && !exact; i++) {
        if (!container->entries[i]->name || !is_in_group(container->entries[i], name))
            continue;
        TRY_ALLOC(ARENA_GROW(container->arena, *entries, *count), error);
        (*entries)[(*count)++] = container->entries[i];
    }
    return TNSR_OK;
}

tnsr_status container_select(struct container *container, const char *name,
                             struct tensor_entry ***entries, int *count, tnsr_error *error)
{
    struct tensor_entry *part = NULL;
    *count = 0;
    if (!name || container->format->is_container)
        TRY(select_listed(container, name, entries, count, error));
    if (name && *count == 0 && container->format->find_field)
        TRY(container->format->find_field(container, name, &part, error));
    if (!part)
        return TNSR_OK;
    *entries = ARENA_NEW(container->arena, struct tensor_entry *, 1);
    TRY_ALLOC(*entries, error);
    (*entries)[(*count)++] = part;
    return TNSR_OK;
}

static tnsr_status index_names(struct container *container, tnsr_error *error)
{
    for (int i = 0; i < container->count; i++) {
        for (int k = 0; container->entries[i]->name && k <= container->entries[i]->alias_count;
             k++) {
            const char *name = name_without_slash(entry_name(container->entries[i], k));
            void **place = table_place(&container->by_name, container->arena, name, strlen(name));
            TRY_ALLOC(place, error);
            *place = container->entries[i];
        }
    }
    return TNSR_OK;
}

tnsr_status container_find(struct container *container, const char *name,
                           const struct tensor_entry **entry, tnsr_error *error)
{
    name = name_without_slash(name);
    if (container->format->scan) {
        TRY(container->format->scan(container, name, error));
        *entry = container->count == 1 && entry_has_name(container->entries[0], name)
                     ? container->entries[0]
                     : NULL;
        return TNSR_OK;
    }
    if (container->by_name.count == 0)
        TRY(index_names(container, error));
    *entry = table_find(&container->by_name, name, strlen(name));
    return TNSR_OK;
}

void entries_hint(struct tensor_entry *const *entries, int count, tnsr_error *error)
{
    const char *names[NAMES_SHOWN];
    for (int i = 0; i < count && i < NAMES_SHOWN; i++)
        names[i] = entries[i]->name;
    names_hint((struct names){names, count}, "it holds ", error);
}

/* The name may be a list of columns, of which one is wrong. */
static tnsr_status fail_missing_field(const struct container *container,
                                      const struct tensor_entry *whole, const char *name,
                                      tnsr_error *error)
{
    const struct names parts = *whole->fields;
    char *rest = arena_printf(container->arena, "%s", name);
    struct nearest nearest = {0};
    TRY_ALLOC(rest, error);
    while (rest && (!nearest.word || names_find(parts, nearest.word) >= 0))
        nearest.word = strsep(&rest, container->format->has_columns ? "," : "");
    for (int i = 0; i < parts.count; i++)
        nearest_offer(&nearest, parts.items[i]);
    error_set(error, TNSR_ERROR_DATA, "%s%s%s: no %s named '%s'", container->input->path,
              whole->name ? ":" : "", whole->name ? whole->name : "",
              container->format->has_columns ? "column" : "field", nearest.word);
    for (int i = 0; i < parts.count; i++) {
        if (text_is_utf8(parts.items[i]))
            continue;
        error_hint(error,
                   "the name '%s' is not UTF-8; save the file as that, or convert it with iconv",
                   parts.items[i]);
        return TNSR_ERROR_DATA;
    }
    if (parts.count == DECOMPOSITION_MAX_FIELDS && !container->format->has_columns)
        error_hint(error, "fields past the limit of %d cannot be read", DECOMPOSITION_MAX_FIELDS);
    else if (!nearest_hint(&nearest, error))
        names_hint(parts, "it has ", error);
    return TNSR_ERROR_DATA;
}

tnsr_status container_fail_missing(struct container *container, const char *name, tnsr_error *error)
{
    struct tensor_entry **entries = NULL;
    int count;
    const tnsr_status status = container_select(container, NULL, &entries, &count, error);
    /* A server may give what it will not list. */
    if (status != TNSR_OK && !location_is_remote(container->input->path))
        return status;
    count = status == TNSR_OK ? count : 0;
    for (int i = 0; i < count; i++) {
        const char *part = entry_field_name(entries[i], name);
        if (part && entries[i]->fields)
            return fail_missing_field(container, entries[i], part, error);
        if (part && !entry_is_tensor(entries[i]) && !container->format->has_columns)
            return fail_data(error, "%s: '%s' cannot be read: %s", container->input->path, name,
                             entries[i]->unsupported.reason);
    }
    if (!container->format->is_container)
        return fail_usage(
            error, "%s: it is %s, whose one tensor has no name%s", container->input->path,
            container->format->title,
            container->format->has_columns ? ", and it has no header that names its columns" : "");
    struct nearest nearest = {.word = name_without_slash(name)};
    for (int i = 0; i < count; i++)
        nearest_offer(&nearest, name_without_slash(entries[i]->name));
    error_set(error, TNSR_ERROR_DATA, "%s: no tensor named '%s'", container->input->path, name);
    if (!nearest_hint(&nearest, error))
        entries_hint(entries, count, error);
    return TNSR_ERROR_DATA;
}
