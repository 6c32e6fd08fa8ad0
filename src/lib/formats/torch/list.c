/* Walks a pickle's dictionaries, lists and modules. Tensors and other objects become entries, and
 * plain values the attributes of the groups that they are in. */
#include <inttypes.h>
#include <stdio.h>

#include "base/sizes.h"
#include "formats/torch/torch.h"
#include "tensor/scalar.h"

enum { MAX_NAME = 4096, MAX_ALL_BYTES = 128 << 20, MOST_ATTRIBUTES = 4096 };

/* Shared values can make a small pickle list without end, so a first walk only counts. */
struct walk {
    struct container *container;
    tnsr_error *error;
    bool only_counts;
    int64_t visits, entries, bytes;
    char path[MAX_NAME];
};

static tnsr_status check_limit(const struct walk *walk, int64_t count, int64_t limit,
                               const char *things)
{
    return count <= limit
               ? TNSR_OK
               : fail_data(walk->error, "%s: its pickle has more %s than the limit of %" PRId64,
                           walk->container->input->path, things, limit);
}

/* For what is kept: names and plain values. */
static tnsr_status spend(struct walk *walk, int64_t bytes)
{
    return check_limit(walk, walk->bytes += bytes, MAX_ALL_BYTES, "bytes of names and attributes");
}

static tnsr_status add_entry(struct walk *walk, const struct pickled *value, bool is_root)
{
    struct container *container = walk->container;
    struct torch_file *file = container->state;
    struct tensor_entry *entry;
    TRY(spend(walk, (int64_t)strlen(walk->path)));
    TRY(container_check_count(container, ++walk->entries, walk->error));
    if (walk->only_counts)
        return TNSR_OK;
    const char *name = arena_printf(container->arena, "%s", walk->path),
               *callee = pickled_callee(value);
    TRY_ALLOC(name && ARENA_GROW(container->input->arena, file->listed, container->count),
              walk->error);
    file->listed[container->count] = value;
    TRY(torch_is_tensor(value)
            ? torch_list_tensor(container, is_root ? NULL : name, value, &entry, walk->error)
            : container_add(container, is_root ? NULL : name, &entry, walk->error));
    entry->location = container->count - 1;
    if (torch_is_tensor(value))
        return TNSR_OK;
    entry->unsupported.is_native = true;
    entry->unsupported.hint = "tnsr runs no code from a pickle; save a state_dict(), or tensors in "
                              "dictionaries and lists";
    entry->unsupported.reason =
        arena_printf(container->arena, "a Python object%s%s", *callee ? ": " : "", callee);
    TRY_ALLOC(entry->unsupported.reason, walk->error);
    return TNSR_OK;
}

static bool is_plain(const struct pickled *value)
{
    return value->kind >= PICKLE_BOOL && value->kind <= PICKLE_GLOBAL;
}

/* The kind that all of a list's items have, with integers among reals; else PICKLE_NONE. */
static enum pickle_kind common_kind(struct pickled *const *items, int count)
{
    enum pickle_kind kind = count && is_plain(items[0]) ? items[0]->kind : PICKLE_NONE;
    for (int i = 1; i < count && kind != PICKLE_NONE; i++)
        if (items[i]->kind != kind)
            kind = (kind == PICKLE_INTEGER || kind == PICKLE_REAL) &&
                           (items[i]->kind == PICKLE_INTEGER || items[i]->kind == PICKLE_REAL)
                       ? PICKLE_REAL
                       : PICKLE_NONE;
    return kind;
}

static tnsr_status add_attribute(struct walk *walk, struct attributes *attributes, const char *key,
                                 struct pickled *const *items, struct shape shape,
                                 enum pickle_kind kind)
{
    struct arena *arena = walk->container->arena;
    const int64_t count = shape_count(&shape);
    const bool is_text = kind >= PICKLE_TEXT;
    TRY(spend(walk, (int64_t)(sizeof(struct attribute) + strlen(key)) + 8 * count));
    for (int i = 0; is_text && i < count; i++)
        TRY(spend(walk, (int64_t)strlen(items[i]->text) + 16));
    attributes->is_partial |= attributes->count == MOST_ATTRIBUTES;
    if (walk->only_counts || attributes->is_partial)
        return TNSR_OK;
    void *values = arena_alloc(arena, count, 8);
    const tnsr_dtype dtype = kind == PICKLE_INTEGER ? TNSR_I64 : TNSR_F64;
    struct attribute own = {.name = arena_printf(arena, "%s", key),
                            .texts = is_text ? values : NULL,
                            .numbers = values,
                            .dtype = kind == PICKLE_BOOL ? TNSR_BOOL : dtype};
    TRY_ALLOC(values && own.name, walk->error);
    for (int i = 0; i < count; i++) {
        if (is_text) {
            own.texts[i] = arena_printf(arena, "%s", items[i]->text);
            TRY_ALLOC(own.texts[i], walk->error);
        } else {
            scalar_set(own.dtype, values, i,
                       items[i]->kind == PICKLE_REAL ? (long double)items[i]->real
                                                     : (long double)items[i]->integer);
        }
    }
    TRY(extents_keep(&own.shape, arena, &shape, walk->error));
    TRY_ALLOC(attributes_add(attributes, arena, &own), walk->error);
    return TNSR_OK;
}

/* A list's items, and those under keys that are neither texts nor integers, go by their places. */
static tnsr_status append_key(struct walk *walk, size_t length, const struct pickled *key,
                              int place)
{
    char *end = walk->path + length;
    const size_t room = sizeof walk->path - length;
    int added;
    if (key && key->kind == PICKLE_TEXT)
        added = snprintf(end, room, "%.*s", MAX_NAME, key->text);
    else if (key && key->kind != PICKLE_INTEGER)
        added = snprintf(end, room, "#%d", place);
    else
        added = snprintf(end, room, "%" PRId64, key ? key->integer : place);
    return check_limit(walk, (int64_t)length + added, MAX_NAME - 2, "bytes in a name");
}

/* Whether it has a storage within a few levels, as a layer's packed weights do. */
static bool has_storage(struct walk *walk, const struct pickled *value, int levels)
{
    bool has = value->kind == PICKLE_STORED;
    for (int i = 0; value->kind >= PICKLE_LIST && levels > 0 && !has && i < value->count &&
                    walk->visits++ < TORCH_MAX_VISITS;
         i++)
        has = has_storage(walk, value->items[i], levels - 1);
    return has;
}

static tnsr_status visit_module(struct walk *walk, const struct torch_module *module, size_t length,
                                int depth);

static tnsr_status visit_member(struct walk *walk, const struct pickled *key,
                                const struct pickled *value, size_t length, int depth)
{
    struct torch_module inner;
    TRY(append_key(walk, length, key, 0));
    if (!torch_read_module(walk->container->state, value, &inner))
        return add_entry(walk, value, false);
    length = strlen(walk->path);
    walk->path[length] = '.';
    return visit_module(walk, &inner, length + 1, depth + 1);
}

/* Its tensors get the names that state_dict() gives them, after that much of the path. */
static tnsr_status visit_module(struct walk *walk, const struct torch_module *module, size_t length,
                                int depth)
{
    enum { OBJECT_LEVELS = 10 };
    TRY(check_limit(walk, depth, TORCH_MAX_DEPTH, "levels of nesting"));
    for (int k = 0; k < COUNT_OF(module->dictionaries) && module->dictionaries[k]; k++) {
        const struct pickled *own = module->dictionaries[k];
        walk->visits +=
            (int64_t)own->count * (module->transient ? 1 + module->transient->count / 64 : 1);
        TRY(check_limit(walk, walk->visits, TORCH_MAX_VISITS, "items"));
        for (int i = 1; i < own->count; i += 2)
            if (pickled_item(own, i - 1, PICKLE_TEXT) &&
                torch_module_has(module, own->items[i - 1]->text, own->items[i]))
                TRY(visit_member(walk, own->items[i - 1], own->items[i], length, depth));
    }
    /* A class may put such an object into its state by code of its own, so it is not passed over in
     * silence. */
    for (int i = 1; module->attributes && i < module->attributes->count; i += 2) {
        const struct pickled *value = module->attributes->items[i];
        if (value->kind == PICKLE_CALL && !torch_is_tensor(value) &&
            has_storage(walk, value, OBJECT_LEVELS)) {
            TRY(append_key(walk, length, module->attributes->items[i - 1], i / 2));
            TRY(add_entry(walk, value, false));
        }
        TRY(check_limit(walk, ++walk->visits, TORCH_MAX_VISITS, "items"));
    }
    return TNSR_OK;
}

static tnsr_status visit(struct walk *walk, const struct pickled *value, int depth)
{
    const bool is_dict = value->kind == PICKLE_DICT;
    const size_t own_length = strlen(walk->path), length = own_length + (depth > 0);
    struct group group = {.name = "/"};
    struct torch_module module;
    if (torch_read_module(walk->container->state, value, &module)) {
        walk->path[own_length] = '/';
        return visit_module(walk, &module, length, depth);
    }
    if (value->kind != PICKLE_LIST && !is_dict)
        return add_entry(walk, value, depth == 0);
    TRY(check_limit(walk, depth, TORCH_MAX_DEPTH, "levels of nesting"));
    walk->path[own_length] = '/';
    for (int i = is_dict; i < value->count; i += 1 + is_dict) {
        const struct pickled *item = value->items[i];
        const bool is_list = item->kind == PICKLE_LIST;
        struct pickled *const *items = is_list ? item->items : &value->items[i];
        TRY(check_limit(walk, walk->visits += 1 + (is_list ? item->count / 8 : 0), TORCH_MAX_VISITS,
                        "items"));
        TRY(append_key(walk, length, is_dict ? value->items[i - 1] : NULL, i / (1 + is_dict)));
        const enum pickle_kind kind = common_kind(items, is_list ? item->count : 1);
        if (kind != PICKLE_NONE)
            TRY(add_attribute(walk, &group.attributes, walk->path + length, items,
                              (struct shape){is_list, {item->count}}, kind));
        else if (item->kind != PICKLE_NONE)
            TRY(visit(walk, item, depth + 1));
    }
    walk->path[own_length] = '\0';
    TRY(spend(walk, (int64_t)own_length));
    if (group.attributes.count == 0)
        return TNSR_OK;
    if (depth > 0) {
        group.name = arena_printf(walk->container->arena, "%s", walk->path);
        TRY_ALLOC(group.name, walk->error);
    }
    return container_add_group(walk->container, group, walk->error);
}

tnsr_status torch_list(struct container *container, tnsr_error *error)
{
    const struct pickled *root = ((const struct torch_file *)container->state)->pickle.root;
    TRY(visit(&(struct walk){container, error, .only_counts = true}, root, 0));
    return visit(&(struct walk){container, error}, root, 0);
}
