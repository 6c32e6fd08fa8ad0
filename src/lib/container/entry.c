/* An entry's names, and where its elements lie. */
#include "container/entry.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/sizes.h"
#include "base/text.h"
#include "tensor/scalar.h"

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

const char *entry_field_name(const struct tensor_entry *entry, const char *name)
{
    if (!entry->name)
        return name;
    const char *own = name_without_slash(entry->name);
    name = name_without_slash(name);
    return text_starts_with(name, own) && name[strlen(own)] == '/' ? name + strlen(own) + 1 : NULL;
}

bool entry_find_fill(const struct tensor_entry *entry, long double *value)
{
    const struct attribute *fill = attributes_find(&entry->attributes, "_FillValue");
    const struct dtype_traits *traits = &dtype_table[entry->dtype];
    if (!fill || fill->texts || ELEMENT_COUNT(&fill->shape) != 1 || dtype_is_complex(fill->dtype) ||
        dtype_is_complex(entry->dtype))
        return false;
    *value = scalar_get(fill->dtype, fill->numbers, 0);
    if (dtype_is_float(entry->dtype))
        return !__builtin_isfinite(*value) || __builtin_fabsl(*value) < traits->overflow;
    return *value >= traits->min && *value <= traits->max && *value == __builtin_truncl(*value);
}

int name_group_length(const char *name)
{
    const char *slash = strrchr(name, '/');
    return slash ? (int)(slash + 1 - name) : 0;
}

bool entry_names_its_axis(const struct tensor_entry *entry)
{
    return entry->name && entry->shape.rank == 1 && entry->axes && entry->axes->name &&
           strcmp(entry->name + name_group_length(entry->name), entry->axes->name) == 0;
}

int entry_find_axis(const struct tensor_entry *entry, const char *name)
{
    for (int i = 0; name && entry->axes && i < entry->shape.rank; i++)
        if (entry->axes[i].name && strcmp(entry->axes[i].name, name) == 0)
            return i;
    return -1;
}

struct shape entry_stored_shape(const struct tensor_entry *entry)
{
    return entry->storage.fortran ? shape_reversed(SHAPE_OF(&entry->shape))
                                  : *SHAPE_OF(&entry->shape);
}

static bool is_dense(const struct shape *shape, const int64_t *strides, int64_t size)
{
    for (int i = shape->rank - 1; i >= 0; size *= shape->dims[i--])
        if (shape->dims[i] > 1 && strides[i] != size)
            return false;
    return true;
}

tnsr_status entry_set_strides(struct tensor_entry *entry, struct arena *arena,
                              const int64_t *strides, int64_t *span, tnsr_error *error)
{
    const int64_t *dims = entry->shape.dims;
    struct shape own = {entry->shape.rank};
    int64_t first = 0, last = 0, reach;
    *span = ELEMENT_COUNT(&entry->shape) ? dtype_size(entry->dtype) : 0;
    if (*span == 0)
        return TNSR_OK;
    for (int i = 0; i < own.rank; i++) {
        own.dims[i] = dims[i] > 1 ? strides[i] : 0;
        if (own.dims[i] < 0 || __builtin_mul_overflow(own.dims[i], dims[i] - 1, &reach) ||
            __builtin_add_overflow(*span, reach, span))
            *span = INT64_MAX;
        first = first ? first : own.dims[i];
        last = own.dims[i] ? own.dims[i] : last;
    }
    /* The planner takes a store's last axis for the one that is quick to read along. */
    entry->storage.fortran = first < last;
    if (entry->storage.fortran)
        own = shape_reversed(&own);
    const struct shape stored = entry_stored_shape(entry);
    if (!is_dense(&stored, own.dims, dtype_size(entry->dtype))) {
        entry->storage.strides = arena_copy(arena, own.dims, own.rank, sizeof *own.dims);
        TRY_ALLOC(entry->storage.strides, error);
    }
    return TNSR_OK;
}

tnsr_status entry_open_flat(const struct tensor_entry *entry, struct bytes *bytes, int64_t offset,
                            struct arena *arena, struct store **store, tnsr_error *error)
{
    const struct shape shape = entry_stored_shape(entry);
    const struct flat_layout layout = {bytes, offset, entry->storage.big_endian,
                                       .strides = entry->storage.strides};
    return flat_store_open(store, arena, layout, entry->dtype, &shape, error);
}

tnsr_status entry_refuse(struct tensor_entry *entry, struct arena *arena, tnsr_error *error,
                         const char *format, ...)
{
    char why[sizeof error->message];
    va_list args;
    va_start(args, format);
    vsnprintf(why, sizeof why, format, args);
    va_end(args);
    entry->unsupported.is_fault = true;
    entry->unsupported.reason = arena_printf(arena, "%s", why);
    TRY_ALLOC(entry->unsupported.reason, error);
    return TNSR_OK;
}
