/* The functions of tnsr.h that list a REF and read from it. Its session stays open meanwhile. */
#include <math.h>
#include <stdlib.h>

#include "api/call.h"
#include "input/walk.h"
#include "output/description.h"
#include "tensor/scalar.h"

struct listed {
    tnsr_entry shown;
    const tnsr_container *owner;
    struct tensor_ref tensor; /* a group has no entry */
};

struct list {
    struct listed **items;
    int count;
};

struct tnsr_container {
    struct call call;
    const char *ref;
    struct list entries, groups;
    struct table by_name; /* without leading slashes */
};

static tnsr_status add_name(tnsr_container *container, const char *name, struct listed *item)
{
    struct session *session = &container->call.session;
    name = name_without_slash(name ? name : "");
    void **place = table_place(&container->by_name, &session->arena, name, strlen(name));
    TRY_ALLOC(place, session->error);
    *place = *place ? *place : item;
    return TNSR_OK;
}

static tnsr_status add_item(tnsr_container *container, struct list *list, const char *name,
                            const struct attributes *attributes, struct listed **out)
{
    struct session *session = &container->call.session;
    struct arena *arena = &session->arena;
    struct listed *item = *out = ARENA_NEW(arena, struct listed, 1);
    tnsr_attribute *shown = ARENA_NEW(arena, tnsr_attribute, attributes->count);
    TRY_ALLOC(item && shown && ARENA_GROW(arena, list->items, list->count), session->error);
    if (name) {
        name = arena_printf(arena, "%s", name);
        TRY_ALLOC(name, session->error);
    }
    for (int i = 0; i < attributes->count; i++) {
        const struct attribute *own = &attributes->items[i];
        shown[i] = (tnsr_attribute){own->name,       own->shape.rank,
                                    own->shape.dims, ELEMENT_COUNT(&own->shape),
                                    own->texts,      own->texts ? NULL : own->numbers,
                                    own->dtype};
    }
    item->shown = (tnsr_entry){.name = name,
                               .layout = layout_nd->name,
                               .attributes = shown,
                               .attribute_count = attributes->count};
    item->owner = container;
    list->items[list->count++] = item;
    return add_name(container, name, item);
}

static tnsr_status add_entry(struct session *session, const struct row *row, void *context)
{
    tnsr_container *container = context;
    const struct tensor_entry *stored = row->tensors[0].entry;
    struct tensor_entry seen;
    struct listed *item;
    TRY(source_outline(session, row->tensors[0], &seen, NULL));
    TRY(add_item(container, &container->entries, row->name, &seen.attributes, &item));
    const char **axes = ARENA_NEW(&session->arena, const char *, seen.shape.rank);
    TRY_ALLOC(axes, session->error);
    for (int i = 0; seen.axes && i < seen.shape.rank; i++)
        axes[i] = seen.axes[i].name;
    tnsr_entry *shown = &item->shown;
    item->tensor = row->tensors[0];
    shown->unsupported = stored->unsupported.reason;
    shown->dtype = seen.dtype;
    shown->rank = seen.shape.rank;
    shown->shape = seen.shape.dims;
    shown->axes = axes;
    shown->layout = seen.layout->name;
    shown->chunks = seen.storage.chunk;
    shown->aliases = stored->aliases;
    shown->alias_count = stored->alias_count;
    shown->fields = stored->fields ? stored->fields->items : NULL;
    shown->field_count = stored->fields ? stored->fields->count : 0;
    return TNSR_OK;
}

static tnsr_status list_all(struct session *session, void *context)
{
    tnsr_container *container = context;
    struct selection *selection;
    container->ref = arena_printf(&session->arena, "%s", container->ref);
    TRY_ALLOC(container->ref, session->error);
    TRY(inputs_register(session, &container->ref));
    inputs_prefetch(session);
    TRY(selection_open(session, container->ref, &session->arena, &selection));

    TRY(walk_entries(session, &(struct walk){.sides = &selection,
                                             .side_count = 1,
                                             .is_last = true,
                                             .only_describes = true,
                                             .visit = add_entry,
                                             .context = container}));

    for (int i = 0; i < container->entries.count; i++) {
        struct listed *item = container->entries.items[i];
        for (int alias = 0; alias < item->shown.alias_count; alias++)
            TRY(add_name(container, item->shown.aliases[alias], item));
    }
    for (int i = 0; selection->is_whole && i < selection->group_count; i++) {
        const struct group *group = &selection->groups[i];
        struct listed *item;
        if (group->attributes.count == 0)
            continue;
        TRY(add_item(container, &container->groups, group->name, &group->attributes, &item));
        item->shown.unsupported = "a group";
    }
    return inputs_check(session);
}

tnsr_status tnsr_container_open(tnsr_container **out, const char *ref, const char *const *options,
                                tnsr_error *error)
{
    if (out)
        *out = NULL;
    if (!out || !ref)
        return fail_null(error);
    tnsr_container *container = calloc(1, sizeof *container);
    TRY_ALLOC(container, error);
    container->ref = ref;
    tnsr_status status =
        call_begin(&container->call, &(struct call_form){options, {choosing_options}}, error);
    if (status == TNSR_OK)
        status = call_do(&container->call, list_all, container, error);
    if (status == TNSR_OK)
        *out = container;
    else
        tnsr_container_free(container);
    return status;
}

void tnsr_container_free(tnsr_container *container)
{
    if (container)
        call_end(&container->call);
    free(container);
}

int tnsr_container_count(const tnsr_container *container)
{
    return container->entries.count;
}

static const tnsr_entry *item_at(const struct list *list, int index)
{
    return index >= 0 && index < list->count ? &list->items[index]->shown : NULL;
}

const tnsr_entry *tnsr_container_entry(const tnsr_container *container, int index)
{
    return item_at(&container->entries, index);
}

const tnsr_entry *tnsr_container_group(const tnsr_container *container, int index)
{
    return item_at(&container->groups, index);
}

const tnsr_entry *tnsr_container_find(const tnsr_container *container, const char *name)
{
    name = name_without_slash(name ? name : "");
    return table_find(&container->by_name, name, strlen(name));
}

const tnsr_attribute *tnsr_entry_attribute(const tnsr_entry *entry, const char *name)
{
    for (int i = 0; entry && name && i < entry->attribute_count; i++)
        if (strcmp(entry->attributes[i].name, name) == 0)
            return &entry->attributes[i];
    return NULL;
}

double tnsr_attribute_number(const tnsr_attribute *attribute, int64_t index)
{
    return attribute && attribute->numbers && !dtype_is_complex(attribute->dtype) && index >= 0 &&
                   index < attribute->count
               ? (double)scalar_get(attribute->dtype, attribute->numbers, index)
               : NAN;
}

struct loading {
    const struct listed *item;
    tnsr_tensor **out;
};

static tnsr_status load(struct session *session, void *context)
{
    const struct loading *loading = context;
    const struct tensor_ref tensor = loading->item->tensor;
    if (!tensor.entry)
        return fail_usage(session->error, "%s: it is a group, and no tensor",
                          loading->item->shown.name);
    if (!entry_is_tensor(tensor.entry))
        return tensor_ref_refuse(tensor, session->error);
    struct node *node = source_node(session, tensor);
    TRY_NODE(session, node);
    return call_load(session, tensor, node, loading->item->shown.name, loading->out);
}

static tnsr_status load_in_scope(struct session *session, void *context)
{
    return session_scope(session, load, context);
}

tnsr_status tnsr_container_load(tnsr_tensor **out, tnsr_container *container,
                                const tnsr_entry *entry, tnsr_error *error)
{
    if (out)
        *out = NULL;
    if (!out || !container || !entry)
        return fail_null(error);
    const struct listed *item = (const struct listed *)entry;
    if (item->owner != container)
        return fail_usage(error, "the entry is another container's");
    return call_do(&container->call, load_in_scope, &(struct loading){item, out}, error);
}
