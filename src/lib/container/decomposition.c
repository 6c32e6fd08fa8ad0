/* Gathers each field of an array of records into a spool, where it can be compared or copied. */
#include "container/decomposition.h"

#include <stdlib.h>

#include "base/sizes.h"
#include "tensor/dtype.h"
#include "tensor/packing.h"

tnsr_status decomposition_open(struct decomposition *d, struct arena *arena, const char *label,
                               int64_t memory, tnsr_error *error)
{
    *d = (struct decomposition){.arena = arena, .label = label};
    TRY(spool_create(&d->items, arena, memory, error));
    TRY(spool_create(&d->heap, arena, memory, error));
    return spool_create(&d->pending, arena, INT64_MAX, error);
}

const char *field_name(struct arena *arena, const char *parent, const char *member)
{
    return arena_printf(arena, "%s%s%s", parent, *parent ? "." : "", member);
}

tnsr_status fields_add(struct fields *fields, const struct decomposition *d,
                       const struct field *field, tnsr_error *error)
{
    if (fields->count == DECOMPOSITION_MAX_FIELDS)
        return with_hint(fail_data(error, "%s: its records have more fields than the limit of %d",
                                   d->label, DECOMPOSITION_MAX_FIELDS),
                         error, "leave it out with --exclude");
    TRY_ALLOC(field->name && ARENA_GROW(d->arena, fields->items, fields->count), error);
    fields->items[fields->count++] = *field;
    return TNSR_OK;
}

static int64_t kept_bytes(const struct field *field)
{
    return shape_count(&field->shape) *
           (field->kind ? (int64_t)sizeof(struct heap_span) : field->size);
}

tnsr_status decomposition_start(struct decomposition *d, tnsr_error *error)
{
    int64_t end = 0, bytes;
    for (struct field *field = d->fields.items; field < d->fields.items + d->fields.count;
         field++) {
        field->region = end;
        if (d->shape.rank + field->shape.rank > TNSR_MAX_RANK ||
            __builtin_mul_overflow(kept_bytes(field), shape_count(&d->shape), &bytes) ||
            __builtin_add_overflow(end, bytes, &end) || end > SHAPE_MAX_COUNT)
            return fail_data(error, "%s: its size or rank is past the limit", d->label);
        end = round_up(end, CACHE_LINE);
    }
    return spool_reserve(d->items, end, error);
}

static tnsr_status flush(struct decomposition *d, tnsr_error *error)
{
    TRY(spool_append(d->heap, d->pending->bytes.memory, d->pending->size, error));
    d->pending->size = 0;
    return TNSR_OK;
}

tnsr_status decomposition_emit(struct decomposition *d, const void *bytes, int64_t count,
                               tnsr_error *error)
{
    TRY(spool_append(d->pending, bytes, count, error));
    return d->pending->size < MIB ? TNSR_OK : flush(d, error);
}

static tnsr_status gather(struct decomposition *d, const struct field *field, const char *records,
                          int64_t count, int64_t record_bytes, char *to, tnsr_error *error)
{
    const int64_t per_record = shape_count(&field->shape);
    for (int64_t i = 0; i < count && !field->kind; i++)
        copy_bytes(to + i * kept_bytes(field), records + i * record_bytes + field->offset,
                   kept_bytes(field));
    if (!field->kind && field->big_endian)
        packing_swap_bytes(field->dtype, to, count * per_record);
    for (int64_t i = 0; i < count * per_record && field->kind; i++) {
        const int64_t start = d->heap->size + d->pending->size;
        TRY(field->encode(d, field,
                          records + i / per_record * record_bytes + field->offset +
                              i % per_record * field->size,
                          error));
        ((struct heap_span *)to)[i] =
            (struct heap_span){start, d->heap->size + d->pending->size - start};
    }
    return TNSR_OK;
}

static int64_t place_of_fortran(const struct shape *shape, int64_t index)
{
    int64_t place = 0;
    for (int i = 0; i < shape->rank; index /= shape->dims[i++])
        place = place * shape->dims[i] + index % shape->dims[i];
    return place;
}

static tnsr_status take_field(struct decomposition *d, const struct field *field, int64_t first,
                              int64_t count, const char *gathered, tnsr_error *error)
{
    struct bytes *items = &d->items->bytes;
    const int64_t bytes = kept_bytes(field);
    for (int64_t i = 0; d->fortran && i < count; i++)
        TRY(items->write(items, field->region + place_of_fortran(&d->shape, first + i) * bytes,
                         gathered + i * bytes, bytes, error));
    return d->fortran
               ? TNSR_OK
               : items->write(items, field->region + first * bytes, gathered, count * bytes, error);
}

tnsr_status decomposition_take(struct decomposition *d, int64_t first, int64_t count,
                               const char *records, int64_t record_bytes, tnsr_error *error)
{
    for (const struct field *field = d->fields.items; field < d->fields.items + d->fields.count;
         field++) {
        if (count * kept_bytes(field) == 0)
            continue;
        char *gathered = malloc((size_t)(count * kept_bytes(field)));
        TRY_ALLOC(gathered, error);
        tnsr_status status = gather(d, field, records, count, record_bytes, gathered, error);
        if (status == TNSR_OK)
            status = take_field(d, field, first, count, gathered, error);
        free(gathered);
        TRY(status);
    }
    return flush(d, error);
}

tnsr_status decomposition_emit_range(struct decomposition *d, struct bytes *from, int64_t offset,
                                     int64_t count, tnsr_error *error)
{
    char piece[64 * 1024];
    for (int64_t done = 0, size; done < count; done += size) {
        TRY(from->read(from, offset + done, piece, size = min64(count - done, sizeof piece),
                       error));
        TRY(decomposition_emit(d, piece, size, error));
    }
    return TNSR_OK;
}

tnsr_status decomposition_end_stored(struct decomposition *d, tnsr_error *error)
{
    TRY(flush(d, error));
    d->is_stored_only = true;
    d->fortran = false;
    d->shape.rank = d->fields.count = 0;
    TRY(fields_add(&d->fields, d, &(struct field){.name = "", .kind = "stored bytes"}, error));
    return spool_append(d->items, &(struct heap_span){0, d->heap->size}, sizeof(struct heap_span),
                        error);
}

tnsr_status encode_bytes(struct decomposition *d, const struct field *field, const char *item,
                         tnsr_error *error)
{
    return decomposition_emit(d, item, field->size, error);
}

tnsr_status encode_padded_text(struct decomposition *d, const struct field *field, const char *item,
                               tnsr_error *error)
{
    int64_t length = field->size;
    while (length > 0 && item[length - 1] == '\0')
        length--;
    return decomposition_emit(d, item, length, error);
}
