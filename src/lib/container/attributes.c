/* The attributes of tensors and groups, in any format. */
#include "container/attributes.h"

#include <math.h>

#include "base/table.h"
#include "base/text.h"
#include "container/entry.h"
#include "tensor/scalar.h"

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
    if (!item)
        return;
    for (int64_t i = item - attributes->items + 1; i < attributes->count; i++)
        attributes->items[i - 1] = attributes->items[i];
    attributes->count--;
}

bool attributes_set(struct attributes *attributes, struct arena *arena,
                    const struct attribute *attribute)
{
    const struct attribute *old = attributes_find(attributes, attribute->name);
    if (old)
        attributes->items[old - attributes->items] = *attribute;
    return old || attributes_add(attributes, arena, attribute);
}

bool attributes_set_text(struct attributes *attributes, struct arena *arena, const char *name,
                         const char *text)
{
    const struct attribute *old = attributes_find(attributes, name);
    const char **texts = text ? arena_copy(arena, (const void *)&text, 1, sizeof text) : NULL;
    return texts && attributes_set(attributes, arena,
                                   &(struct attribute){name, .texts = texts,
                                                       .fixed_length = old && old->fixed_length,
                                                       .comment = old ? old->comment : NULL});
}

bool attributes_set_numbers(struct attributes *attributes, struct arena *arena, const char *name,
                            tnsr_dtype dtype, const struct shape *shape, const double *values)
{
    const struct attribute *old = attributes_find(attributes, name);
    void *numbers = arena_alloc(arena, shape_count(shape), (size_t)dtype_size(dtype));
    struct attribute attribute = {name, .is_list = shape->rank > 0, .dtype = dtype,
                                  .numbers = numbers, .comment = old ? old->comment : NULL};
    for (int64_t i = 0; numbers && i < shape_count(shape); i++)
        scalar_set(dtype, numbers, i, values[i]);
    return numbers && extents_keep(&attribute.shape, arena, shape, NULL) == TNSR_OK &&
           attributes_set(attributes, arena, &attribute);
}

bool attributes_set_number(struct attributes *attributes, struct arena *arena, const char *name,
                           tnsr_dtype dtype, double value)
{
    return attributes_set_numbers(attributes, arena, name, dtype, &(struct shape){0}, &value);
}

bool attributes_numbers(const struct attributes *attributes, const char *name, int64_t count,
                        double *values)
{
    const struct attribute *own = attributes_find(attributes, name);
    if (!own || own->texts || dtype_is_complex(own->dtype) || ELEMENT_COUNT(&own->shape) != count)
        return false;
    for (int64_t i = 0; i < count; i++)
        values[i] = (double)scalar_get(own->dtype, own->numbers, i);
    return true;
}

double attributes_number(const struct attributes *attributes, const char *name, double otherwise)
{
    attributes_numbers(attributes, name, 1, &otherwise);
    return otherwise;
}

void attributes_remove_named(struct attributes *attributes, const char *names)
{
    for (int i = attributes->count - 1; i >= 0; i--)
        if (text_find_word(names, ' ', attributes->items[i].name) >= 0)
            attributes_remove(attributes, &attributes->items[i]);
}

bool attribute_is_range(const char *name)
{
    return text_starts_with(name, "valid_") || strcmp(name, "actual_range") == 0;
}

void attributes_remove_ranges(struct attributes *attributes)
{
    for (int i = attributes->count - 1; i >= 0; i--)
        if (attribute_is_range(attributes->items[i].name))
            attributes_remove(attributes, &attributes->items[i]);
}

bool attributes_copy(struct attributes *attributes, struct arena *arena)
{
    const struct attributes given = *attributes;
    bool has_room = true;
    attributes->items = NULL;
    attributes->count = 0;
    for (int i = 0; i < given.count && has_room; i++)
        has_room = attributes_add(attributes, arena, &given.items[i]);
    return has_room;
}

void attributes_keep_common(struct attributes *attributes, const struct attributes *others)
{
    for (int i = attributes->count - 1; i >= 0; i--) {
        const struct attribute *other = attributes_find(others, attributes->items[i].name);
        if (!other || !attribute_equal(&attributes->items[i], other))
            attributes_remove(attributes, &attributes->items[i]);
    }
}

bool attribute_equal(const struct attribute *a, const struct attribute *b)
{
    if (a->as_stored && b->as_stored)
        return a->as_stored->size == b->as_stored->size &&
               memcmp(a->as_stored->bytes, b->as_stored->bytes, (size_t)a->as_stored->size) == 0;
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

const struct group *groups_find_root(const struct group *groups, int count)
{
    for (int i = 0; i < count; i++)
        if (!*name_without_slash(groups[i].name))
            return &groups[i];
    return NULL;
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
