/* A text file as a container. Each reading of it is made once, and kept while it is open. */
#include "base/sizes.h"
#include "container/columns.h"
#include "formats/text/records.h"
#include "formats/text/table.h"

tnsr_status text_open(struct container *container, tnsr_error *error)
{
    struct text_file *file = container->state =
        ARENA_NEW(container->input->arena, struct text_file, 1);
    TRY_ALLOC(file, error);
    *file = (struct text_file){.lock = PTHREAD_MUTEX_INITIALIZER};
    TRY(text_source_open(&file->source, container, error));
    if (container->format == &format_jsonl)
        return records_list(container, "", false, error);
    return format_is_same(container->format, &format_json) ? json_list_object(container, error)
                                                           : TNSR_OK;
}

static tnsr_status find_locked(struct container *container, const char *name,
                               struct text_reading **out, tnsr_error *error)
{
    struct input *input = container->input;
    void **place = table_place(&((struct text_file *)container->state)->readings, input->arena,
                               name ? name : "", name ? strlen(name) + 1 : 0);
    TRY_ALLOC(place, error);
    *out = *place;
    if (*out)
        return TNSR_OK;
    *out = ARENA_NEW(input->arena, struct text_reading, 1);
    TRY_ALLOC(*out, error);
    TRY(container_make_entry(container, name, &(*out)->entry, error));
    (*out)->entry->field = name;
    const tnsr_status status =
        (format_is_same(container->format, &format_json) ? json_read : table_read)(container, *out,
                                                                                   error);
    if (input_has_changed(input))
        return fail_data(error, "%s: it changed while it was being read", input->path);
    *place = status == TNSR_OK ? *out : NULL;
    return status;
}

tnsr_status text_find_reading(struct container *container, const char *name,
                              struct text_reading **reading, tnsr_error *error)
{
    struct text_file *file = container->state;
    pthread_mutex_lock(&file->lock);
    const tnsr_status status = find_locked(container, name, reading, error);
    pthread_mutex_unlock(&file->lock);
    return status;
}

tnsr_status text_list(struct container *container, const char *name, tnsr_error *error)
{
    struct text_reading *reading;
    TRY(text_find_reading(container, name, &reading, error));
    container->entries = ARENA_NEW(container->arena, struct tensor_entry *, 1);
    TRY_ALLOC(container->entries, error);
    container->entries[0] = reading->entry;
    container->count = 1;
    return TNSR_OK;
}

tnsr_status text_find_columns(struct container *container, const char *name,
                              struct tensor_entry **entry, tnsr_error *error)
{
    struct text_reading *reading;
    TRY(text_find_reading(container, name, &reading, error));
    *entry = reading->entry;
    return TNSR_OK;
}

/* The store keeps the scanned compute type; its reader narrows that to the entry's dtype. */
tnsr_status text_open_store(struct container *container, const struct tensor_entry *entry,
                            struct arena *arena, struct store **store, tnsr_error *error)
{
    struct text_reading *reading;
    if (container->format->is_container && entry->fields)
        return columns_open_store(container, entry, arena, store, error);
    TRY(text_find_reading(container, entry->field, &reading, error));
    if (reading->column && entry_is_tensor(reading->entry))
        return records_open_store(container, reading, arena, store, error);
    if (!reading->spool)
        return fail_data(error, "%s: it changed while it was being read", container->input->path);
    struct flat_layout layout = {&reading->spool->bytes};
    if (reading->skips_index) {
        const int64_t cell = layout.offset = dtype_size(reading->compute_type);
        const int64_t strides[] = {reading->spool->size / max64(reading->rows, 1), cell};
        layout.strides = arena_copy(arena, strides + (entry->shape.rank == 1 && reading->rows == 1),
                                    max64(entry->shape.rank, 1), sizeof *strides);
        TRY_ALLOC(layout.strides, error);
    }
    TRY(flat_store_open(store, arena, layout, reading->compute_type, SHAPE_OF(&entry->shape),
                        error));
    (*store)->label = container->input->path;
    return TNSR_OK;
}

tnsr_status text_find_loss(struct container *container, const struct tensor_entry *read,
                           const struct tensor_entry *written, const char **what, tnsr_error *error)
{
    struct text_source *source = ((struct text_file *)container->state)->source;
    struct text_reading *reading;
    char *line;
    TRY(text_find_reading(container, read->field, &reading, error));
    *what = reading->header_line && !written->fields ? "its header" : reading->omitted;
    if (!*what && attributes_find(&reading->entry->attributes, "units"))
        *what = "the spelling of its dates";
    for (text_source_rewind(source); !*what;) {
        TRY(text_source_line(source, &line, error));
        if (!line)
            break;
        const size_t length = strlen(line);
        if (source->line == reading->header_line || !line[strspn(line, " \t,;")])
            continue;
        strip_comment(line);
        if (strlen(line) < length)
            *what = "its comments";
        else if (source->line < reading->first_line)
            *what = "the lines above its numbers";
    }
    return TNSR_OK;
}
