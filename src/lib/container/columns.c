/* Finds the columns that a list names, and reads them side by side. */
#include "container/columns.h"

#include "store/converted.h"

static tnsr_status add_column(struct container *container, struct tensor_entry *whole,
                              const struct tensor_entry *column, tnsr_error *error)
{
    const char *path = container->input->path;
    const struct tensor_entry *const *earlier = whole->format_data;
    if (!entry_is_tensor(column))
        return fail_data(error, "%s:%s: cannot be read as a tensor: %s", path, column->name,
                         column->unsupported.reason);
    if (column->shape.rank != 1 || entry_is_datetime64(column) ||
        (earlier && column->shape.dims[0] != earlier[0]->shape.dims[0]))
        return with_hint(fail_usage(error,
                                    "%s:%s: only numbers, in columns of one length, can be listed",
                                    path, column->name),
                         error, "name it alone");
    whole->dtype = !earlier || whole->dtype == column->dtype ? column->dtype : TNSR_F64;
    return TNSR_OK;
}

tnsr_status columns_find(struct container *container, const char *name, struct tensor_entry **entry,
                         tnsr_error *error)
{
    struct arena *arena = container->arena;
    const struct tensor_entry **columns = NULL, *column;
    struct names names = {0};
    if (!strchr(name, ','))
        return TNSR_OK;
    char *rest = arena_printf(arena, "%s", name);
    TRY_ALLOC(rest, error);
    TRY(container_make_entry(container, name, entry, error));
    for (const char *first = rest; rest;) {
        const char *own = strsep(&rest, ","),
                   *in_group = arena_printf(arena, "%.*s%s", name_group_length(first), first, own);
        TRY_ALLOC(in_group && ARENA_GROW(arena, columns, names.count), error);
        TRY(container_find(container, own, &column, error));
        if (!column)
            TRY(container_find(container, in_group, &column, error));
        if (!column) {
            *entry = NULL;
            return TNSR_OK;
        }
        TRY(add_column(container, *entry, column, error));
        columns[names.count] = column;
        (*entry)->format_data = (const void *)columns;
        TRY_ALLOC(names_add(&names, arena, own + name_group_length(own)), error);
    }
    (*entry)->fields = ARENA_COPY(arena, names);
    TRY_ALLOC((*entry)->fields, error);
    return extents_keep(&(*entry)->shape, arena,
                        &(struct shape){2, {columns[0]->shape.dims[0], names.count}}, error);
}

tnsr_status columns_open_store(struct container *container, const struct tensor_entry *entry,
                               struct arena *arena, struct store **store, tnsr_error *error)
{
    const struct tensor_entry *const *columns = entry->format_data;
    const int count = entry->fields->count;
    struct store **parts = ARENA_NEW(arena, struct store *, count);
    TRY_ALLOC(parts, error);
    for (int i = 0; i < count; i++)
        TRY(container->format->open_store(container, columns[i], arena, &parts[i], error));
    /* A text's stores are wider than a SPEC makes its entries. */
    tnsr_dtype dtype = parts[0]->dtype;
    for (int i = 1; i < count; i++)
        dtype = parts[i]->dtype == dtype ? dtype : TNSR_F64;
    return merged_store_open(store, arena, parts, count, dtype, error);
}
