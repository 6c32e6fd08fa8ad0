/* The calls by which a pickle has PyTorch make a tensor, read as a view of a storage. */
#include "base/sizes.h"
#include "base/text.h"
#include "formats/torch/torch.h"

/* A stored value is ("storage", type, key, device, count), and long ago a part of that storage too:
 * (key, start, count). */
enum { STORED_TYPE = 1, STORED_KEY = 2, STORED_PART = 5 };
/* A tensor's arguments. Version 3 has its dtype last, before the flags that either may have. */
enum { TENSOR_DATA = 0, TENSOR_OFFSET = 1, TENSOR_SHAPE = 2, TENSOR_STRIDES = 3, TENSOR_DTYPE = 6 };

static bool storage_dtype(const char *type, tnsr_dtype *dtype)
{
    static const char *const names[DTYPE_COUNT] = {
        [TNSR_BOOL] = "Bool",  [TNSR_I8] = "Char",          [TNSR_I16] = "Short",
        [TNSR_I32] = "Int",    [TNSR_I64] = "Long",         [TNSR_U8] = "Byte",
        [TNSR_F16] = "Half",   [TNSR_BF16] = "BFloat16",    [TNSR_F32] = "Float",
        [TNSR_F64] = "Double", [TNSR_C64] = "ComplexFloat", [TNSR_C128] = "ComplexDouble"};
    type = strrchr(type, '.') + 1;
    for (*dtype = 0; (int)*dtype < DTYPE_COUNT; ++*dtype)
        if (names[*dtype] && text_starts_with(type, names[*dtype]) &&
            strcmp(type + strlen(names[*dtype]), "Storage") == 0)
            return true;
    /* Quantised storages are known only for their size. */
    *dtype = strcmp(type, "QInt32Storage") == 0 ? TNSR_I32 : TNSR_U8;
    return text_ends_with(type, "UntypedStorage");
}

bool torch_read_stored(const struct pickled *stored, struct torch_stored *out)
{
    const struct pickled *id = pickled_item(stored, 0, PICKLE_LIST),
                         *word = pickled_item(id, 0, PICKLE_TEXT),
                         *type = pickled_item(id, STORED_TYPE, PICKLE_GLOBAL),
                         *key = pickled_item(id, STORED_KEY, PICKLE_TEXT),
                         *start = pickled_item(pickled_item(id, STORED_PART, PICKLE_LIST), 1,
                                               PICKLE_INTEGER);
    if (!word || !type || !key || stored->kind != PICKLE_STORED ||
        strcmp(word->text, "storage") != 0)
        return false;
    *out = (struct torch_stored){
        .key = key->text, .type = type->text, .start = start ? start->integer : 0};
    out->is_known = storage_dtype(type->text, &out->dtype);
    return true;
}

struct torch_storage *torch_find_storage(const struct torch_file *file, const char *key)
{
    return table_find(&file->storages, key, strlen(key));
}

bool torch_is_tensor(const struct pickled *value)
{
    return text_starts_with(pickled_callee(value), "torch._utils._rebuild_") ||
           text_starts_with(pickled_callee(value), "torch._tensor._rebuild_from_type");
}

/* Looks through a Parameter, and through a plain Tensor that was given attributes. */
static const struct pickled *find_arguments(const struct pickled *value, const char **callee)
{
    const struct pickled *arguments = pickled_item(value, 1, PICKLE_LIST),
                         *inner = pickled_item(arguments, 0, PICKLE_CALL);
    *callee = pickled_callee(value);
    if (text_starts_with(*callee, "torch._utils._rebuild_parameter") && inner) {
        arguments = pickled_item(inner, 1, PICKLE_LIST);
        *callee = pickled_callee(inner);
    }
    const struct pickled *maker = pickled_item(arguments, 0, PICKLE_GLOBAL),
                         *type = pickled_item(arguments, 1, PICKLE_GLOBAL);
    if (!text_starts_with(*callee, "torch._tensor._rebuild_from_type") || !maker || !type)
        return arguments;
    *callee = strcmp(type->text, "torch.Tensor") == 0 ? maker->text : type->text;
    return pickled_item(arguments, 2, PICKLE_LIST);
}

static bool read_extents(const struct pickled *list, struct shape *shape)
{
    if (!list || list->count > TNSR_MAX_RANK)
        return false;
    for (shape->rank = 0; shape->rank < list->count; shape->rank++) {
        const struct pickled *item = pickled_item(list, shape->rank, PICKLE_INTEGER);
        shape->dims[shape->rank] = item ? item->integer : -1;
        if (shape->dims[shape->rank] < 0 || shape->dims[shape->rank] > SHAPE_MAX_COUNT)
            return false;
    }
    return true;
}

static bool has_flag_set(const struct pickled *arguments)
{
    for (int at = TENSOR_DTYPE; at <= TENSOR_DTYPE + 1; at++) {
        const struct pickled *flags = pickled_item(arguments, at, PICKLE_DICT);
        for (int i = 1; flags && i < flags->count && i < 16; i += 2)
            if (flags->items[i]->kind == PICKLE_BOOL && flags->items[i]->integer)
                return true;
    }
    return false;
}

/* The storage's own type counts, unless the arguments name a dtype. */
static bool find_dtype(const struct pickled *arguments, struct torch_stored *stored)
{
    const struct pickled *named = pickled_item(arguments, TENSOR_DTYPE, PICKLE_GLOBAL);
    if (!named)
        return stored->is_known;
    stored->type = named->text;
    return dtype_find(strrchr(named->text, '.') + 1, &stored->dtype) &&
           !dtype_is_packed(stored->dtype);
}

tnsr_status torch_list_tensor(struct container *container, const char *name,
                              const struct pickled *value, struct tensor_entry **out,
                              tnsr_error *error)
{
    const struct torch_file *file = container->state;
    const char *callee;
    const struct pickled *arguments = find_arguments(value, &callee),
                         *offset = pickled_item(arguments, TENSOR_OFFSET, PICKLE_INTEGER);
    struct shape shape = {0}, strides = {0};
    struct torch_stored stored;
    int64_t span;
    const bool is_sound =
        torch_read_stored(pickled_item(arguments, TENSOR_DATA, PICKLE_STORED), &stored) && offset &&
        read_extents(pickled_item(arguments, TENSOR_SHAPE, PICKLE_LIST), &shape) &&
        read_extents(pickled_item(arguments, TENSOR_STRIDES, PICKLE_LIST), &strides) &&
        shape.rank == strides.rank;
    TRY(container_add_tensor(container, name, TNSR_U8, &shape, out, error));
    struct tensor_entry *entry = *out;
    if (!text_starts_with(callee, "torch._utils._rebuild_tensor"))
        return entry_refuse(entry, container->arena, error, "a tensor that %s makes", callee);
    const struct torch_storage *storage = is_sound ? torch_find_storage(file, stored.key) : NULL;
    if (!storage || storage->place < 0 || (uint64_t)offset->integer > SHAPE_MAX_COUNT / 2 ||
        (uint64_t)stored.start > SHAPE_MAX_COUNT / 2)
        return fail_data(
            error, "%s: damaged: '%s' has a bad shape or strides, a rank above %d, or no storage",
            container->input->path, name ? name : "its tensor", TNSR_MAX_RANK);
    if (!find_dtype(arguments, &stored))
        return entry_refuse(entry, container->arena, error, "the dtype %s", stored.type);
    if (has_flag_set(arguments))
        return entry_refuse(
            entry, container->arena, error,
            "a conjugated or negated view; resolve_conj() and resolve_neg() make it plain");
    const int size = dtype_size(entry->dtype = stored.dtype);
    for (int i = 0; i < strides.rank; i++)
        strides.dims[i] *= size;
    entry->storage.big_endian = file->big_endian;
    struct torch_entry *own = ARENA_COPY(
        container->arena, (struct torch_entry){arena_printf(container->arena, "%s", stored.key)});
    TRY_ALLOC(own && own->key, error);
    entry->format_data = own;
    TRY(entry_set_strides(entry, container->arena, strides.dims, &span, error));
    own->offset = span ? (stored.start + offset->integer) * size : 0;
    if (span > storage->bytes - own->offset)
        return fail_data(error, "%s: damaged or truncated: '%s' reaches past its storage",
                         container->input->path, name ? name : "its tensor");
    return TNSR_OK;
}
