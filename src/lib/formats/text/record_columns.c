/* The columns of JSON records as entries. One becomes a dense tensor only when it is read. */
#include <math.h>

#include "base/sizes.h"
#include "formats/text/records.h"

enum { BUFFERED = 4096 };

/* A column that lacks no value is of integers, if all that it has are. */
static tnsr_status describe(struct container *container, struct text_reading *reading,
                            tnsr_error *error)
{
    const struct record_column *column = reading->column;
    struct tensor_entry *entry = reading->entry;
    struct shape shape = {1, {reading->table->rows}};
    for (int i = 0; i < column->rank && !column->fault; i++)
        shape.dims[shape.rank++] = column->dims[i];
    if (column->has_text && !column->count) {
        entry->unsupported =
            (struct entry_unsupported){"text, or a list of objects", .is_native = true};
        shape.rank = 1;
    } else if (column->fault || shape_check(&shape, TNSR_ERROR_DATA, NULL) != TNSR_OK) {
        TRY(entry_refuse(entry, container->arena, error, "%s",
                         column->fault ? column->fault : "its lists are not nested to one depth"));
        shape.rank = 1;
    }
    const bool is_whole =
        !column->has_reals && column->count == shape_count(&shape) && column->count;
    const struct spec *spec = &container->spec;
    reading->compute_type = is_whole ? TNSR_I64 : TNSR_F64;
    entry->dtype = is_whole && !column->has_integers ? TNSR_BOOL : reading->compute_type;
    entry->dtype = spec->has_dtype ? spec->dtype : entry->dtype;
    if (entry_is_tensor(entry) && !is_whole && column->has_large &&
        !(spec->has_dtype && dtype_is_float(spec->dtype))) {
        entry->unsupported.hint = "FILE:NAME@f64 rounds it";
        TRY(entry_refuse(entry, container->arena, error, "an integer would be rounded to f64"));
    }
    return extents_keep(&entry->shape, container->arena, &shape, error);
}

tnsr_status records_list(struct container *container, const char *group, bool is_list,
                         tnsr_error *error)
{
    struct text_file *file = container->state;
    struct arena *arena = container->input->arena;
    struct record_table *table;
    TRY(records_scan(container, is_list, &table, error));
    if (input_has_changed(container->input))
        return fail_data(error, "%s: it changed while it was being read", container->input->path);
    for (int i = 0; i < table->count; i++) {
        const char *name = arena_printf(container->arena, "%s%s%s", group, *group ? "/" : "",
                                        table->columns[i]->name);
        struct text_reading *reading = ARENA_NEW(arena, struct text_reading, 1);
        void **place = name ? table_place(&file->readings, arena, name, strlen(name) + 1) : NULL;
        TRY_ALLOC(reading && place, error);
        *place = reading;
        reading->table = table;
        reading->column = table->columns[i];
        TRY(container_add(container, name, &reading->entry, error));
        reading->entry->field = name;
        TRY(describe(container, reading, error));
    }
    return TNSR_OK;
}

struct filling {
    struct spool *spool;
    int64_t per_row, count;
    bool is_whole;
    uint64_t buffer[BUFFERED];
};

static tnsr_status put(struct filling *f, const void *value, tnsr_error *error)
{
    memcpy(&f->buffer[f->count++ % BUFFERED], value, sizeof *f->buffer);
    return f->count % BUFFERED ? TNSR_OK
                               : spool_append(f->spool, f->buffer, sizeof f->buffer, error);
}

static tnsr_status fill_to(struct filling *f, int64_t position, tnsr_error *error)
{
    while (f->count < position)
        TRY(put(f, &(double){NAN}, error));
    return TNSR_OK;
}

static tnsr_status put_items(struct filling *f, const struct record_item *items, int64_t count,
                             tnsr_error *error)
{
    for (const struct record_item *item = items; item < items + count; item++) {
        const int64_t row = (int64_t)(item->place >> (RECORDS_INDEX_BITS + 1)),
                      index = (int64_t)(item->place >> 1 & ((1U << RECORDS_INDEX_BITS) - 1));
        TRY(fill_to(f, row * f->per_row + index, error));
        TRY(put(f, item->place & 1 && !f->is_whole ? &(double){(double)item->integer} : &item->real,
                error));
    }
    return TNSR_OK;
}

tnsr_status records_open_store(const struct container *container,
                               const struct text_reading *reading, struct arena *arena,
                               struct store **store, tnsr_error *error)
{
    const struct record_column *column = reading->column;
    const struct extents *shape = &reading->entry->shape;
    const int64_t memory = container->options->spool_memory;
    struct bytes *blocks = &reading->table->spool->bytes;
    struct filling f = {.per_row = dims_count(shape->rank - 1, shape->dims + 1),
                        .is_whole = reading->compute_type == TNSR_I64};
    struct record_item items[RECORDS_BLOCK_ITEMS];
    TRY(spool_create(&f.spool, arena, memory, error));
    for (int i = 0; i < column->block_count; i++) {
        TRY(blocks->read(blocks, column->blocks[i], items, sizeof items, error));
        TRY(put_items(&f, items, RECORDS_BLOCK_ITEMS, error));
    }
    TRY(put_items(&f, column->items, column->buffered, error));
    TRY(fill_to(&f, ELEMENT_COUNT(shape), error));
    TRY(spool_append(f.spool, f.buffer, f.count % BUFFERED * (int64_t)sizeof *f.buffer, error));
    TRY(flat_store_open(store, arena, (struct flat_layout){&f.spool->bytes}, reading->compute_type,
                        SHAPE_OF(shape), error));
    (*store)->label = container->input->path;
    (*store)->open_bytes = min64(f.spool->size, memory);
    return TNSR_OK;
}

tnsr_status records_emit(const struct text_reading *reading, struct decomposition *d,
                         tnsr_error *error)
{
    const struct record_column *column = reading->column;
    const int64_t size = sizeof *column->items;
    for (int i = 0; i < column->block_count; i++)
        TRY(decomposition_emit_range(d, &reading->table->spool->bytes, column->blocks[i],
                                     RECORDS_BLOCK_ITEMS * size, error));
    TRY(decomposition_emit(d, column->items, column->buffered * size, error));
    return decomposition_emit(d, &column->digest, sizeof column->digest, error);
}
