/* What all containers share: their lists of entries, and finding names in them. */
#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "store/format.h"
#include "tensor/scalar.h"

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

tnsr_status container_add(struct container *container, const char *name,
                          struct tensor_entry **entry, tnsr_error *error)
{
    TRY(container_check_count(container, container->count + 1, error));
    TRY_ALLOC(*entry = ARENA_NEW(container->arena, struct tensor_entry, 1), error);
    TRY_ALLOC(ARENA_GROW(container->arena, container->entries, container->count), error);
    **entry = (struct tensor_entry){.name = name, .layout = layout_nd, .channels = -1};
    container->entries[container->count++] = *entry;
    return TNSR_OK;
}

tnsr_status container_add_group(struct container *container, struct group group, tnsr_error *error)
{
    TRY_ALLOC(ARENA_GROW(container->arena, container->groups, container->group_count), error);
    container->groups[container->group_count++] = group;
    return TNSR_OK;
}

const char *name_without_slash(const char *name)
{
    return name + strspn(name, "/");
}

const char *entry_name(const struct tensor_entry *entry, int index)
{
    return index == 0 ? entry->name : entry->aliases[index - 1];
}

bool entry_has_name(const struct tensor_entry *entry, const char *name)
{
    for (int i = 0; entry->name && i <= entry->alias_count; i++)
        if (strcmp(name_without_slash(entry_name(entry, i)), name_without_slash(name)) == 0)
            return true;
    return false;
}

struct shape entry_stored_shape(const struct tensor_entry *entry)
{
    return entry->fortran ? shape_reversed(SHAPE_OF(&entry->shape)) : *SHAPE_OF(&entry->shape);
}

static bool is_in_group(const struct tensor_entry *entry, const char *group)
{
    const char *name = name_without_slash(entry->name);
    const size_t length = strlen(group = name_without_slash(group));
    return length == 0 ||
           (strncmp(name, group, length) == 0 && (group[length - 1] == '/' || name[length] == '/'));
}

tnsr_status container_select(struct container *container, const char *name,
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
    enum { SHOWN = 12 };
    char list[900] = "";
    for (int i = 0; i < count && i < SHOWN; i++)
        text_append(list, sizeof list, "%s%s", i ? ", " : "", entries[i]->name);
    if (count > 0)
        error_hint(error, "it holds %s%s", list,
                   count > SHOWN ? ", ... (tnsr info lists them all)" : "");
}

tnsr_status container_fail_missing(struct container *container, const char *name, tnsr_error *error)
{
    struct tensor_entry **entries;
    int count;
    TRY(container_select(container, NULL, &entries, &count, error));
    struct nearest nearest = {.word = name_without_slash(name)};
    for (int i = 0; i < count; i++)
        nearest_offer(&nearest, name_without_slash(entries[i]->name));
    error_set(error, TNSR_ERROR_DATA, "%s: no tensor named '%s'", container->input->path, name);
    if (!nearest_hint(&nearest, error))
        entries_hint(entries, count, error);
    return TNSR_ERROR_DATA;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

const char *names_find_repeat(const char **names, int count)
{
    if (count > 1)
        qsort(names, (size_t)count, sizeof *names, compare_names);
    for (int i = 1; i < count; i++)
        if (strcmp(names[i - 1], names[i]) == 0)
            return names[i];
    return NULL;
}

const struct attribute *attributes_find(const struct attributes *attributes, const char *name)
{
    for (int i = 0; i < attributes->count; i++)
        if (strcmp(attributes->items[i].name, name) == 0)
            return &attributes->items[i];
    return NULL;
}

const char *attributes_text(const struct attributes *attributes, const char *name)
{
    const struct attribute *found = attributes_find(attributes, name);
    return found && found->texts && ELEMENT_COUNT(&found->shape) == 1 ? found->texts[0] : NULL;
}

bool attributes_add(struct attributes *attributes, struct arena *arena,
                    const struct attribute *attribute)
{
    if (!ARENA_GROW(arena, attributes->items, attributes->count))
        return false;
    attributes->items[attributes->count++] = *attribute;
    return true;
}

void attributes_remove(struct attributes *attributes, const struct attribute *item)
{
    for (int64_t i = item - attributes->items + 1; i < attributes->count; i++)
        attributes->items[i - 1] = attributes->items[i];
    attributes->count--;
}

bool attribute_equal(const struct attribute *a, const struct attribute *b)
{
    const int parts = !a->texts && dtype_is_complex(a->dtype) ? 2 : 1;
    const int64_t count = ELEMENT_COUNT(&a->shape);
    /* Some writers give one value the shape [1], and others none. */
    bool same = !a->texts == !b->texts &&
                (a->texts || dtype_is_complex(a->dtype) == dtype_is_complex(b->dtype)) &&
                (count == 1 ? ELEMENT_COUNT(&b->shape) == 1
                            : shape_equal(SHAPE_OF(&a->shape), SHAPE_OF(&b->shape)));
    for (int64_t i = 0; same && i < parts * count; i++) {
        if (a->texts) {
            same = strcmp(a->texts[i], b->texts[i]) == 0;
            continue;
        }
        const long double x = scalar_get(dtype_part(a->dtype), a->numbers, i),
                          y = scalar_get(dtype_part(b->dtype), b->numbers, i);
        same = x == y || (isnan(x) && isnan(y));
    }
    return same;
}

static tnsr_status merge_attributes(struct group *into, const struct attributes *later,
                                    struct arena *arena, struct table *warned,
                                    const struct notifier *notifier, tnsr_error *error)
{
    struct attributes merged = {0};
    bool adds = false;
    for (const struct attribute *own = later->items; own < later->items + later->count; own++) {
        const struct attribute *first = attributes_find(&into->attributes, own->name);
        adds |= !first;
        if (!first || attribute_equal(first, own) ||
            table_find(warned, own->name, strlen(own->name)))
            continue;
        void **place = table_place(warned, arena, own->name, strlen(own->name));
        TRY_ALLOC(place, error);
        *place = into;
        notify(notifier, "warning: the inputs differ in their metadata '%s'; the first is kept",
               own->name);
    }
    /* Into a new list, as the old is an input's. */
    for (int i = 0; adds && i < into->attributes.count + later->count; i++) {
        const struct attribute *own = i < into->attributes.count
                                          ? &into->attributes.items[i]
                                          : &later->items[i - into->attributes.count];
        if (!attributes_find(&merged, own->name))
            TRY_ALLOC(attributes_add(&merged, arena, own), error);
    }
    into->attributes = adds ? merged : into->attributes;
    return TNSR_OK;
}

tnsr_status groups_merge(struct group *groups, int *count, struct arena *arena,
                         const struct notifier *notifier, tnsr_error *error)
{
    struct table by_name = {0}, warned = {0};
    int kept = 0;
    for (int i = 0; i < *count; i++) {
        const char *name = name_without_slash(groups[i].name);
        void **first =
            table_place(&by_name, arena, name, strlen(name) - (*name && text_ends_with(name, "/")));
        TRY_ALLOC(first, error);
        if (*first)
            TRY(merge_attributes(*first, &groups[i].attributes, arena, &warned, notifier, error));
        else
            *(struct group *)(*first = &groups[kept++]) = groups[i];
    }
    *count = kept;
    return TNSR_OK;
}

tnsr_status writer_check_count(const struct writer *writer, int64_t count, tnsr_error *error)
{
    if (count <= CONTAINER_MAX_ENTRIES)
        return TNSR_OK;
    return fail_data(error, "%s: it would hold more tensors than the limit of %d",
                     writer->file->path, CONTAINER_MAX_ENTRIES);
}

bool writer_replaces(const struct writer *writer, const char *name)
{
    name = name_without_slash(name);
    return bsearch(&name, writer->names.sorted, (size_t)writer->names.count, sizeof name,
                   compare_names) != NULL;
}
