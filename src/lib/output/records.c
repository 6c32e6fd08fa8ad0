/* Packs the records of one format into a spool, from which another writes them. */
#include "output/records.h"

#include <string.h>

#include "base/sizes.h"
#include "output/target.h"

struct packing {
    struct tensor_ref tensor;
    struct decomposition d;
    struct records *records;
};

static bool has_place(const struct session *session, const struct field *field)
{
    return *field->name &&
           (field->kind ? strcmp(field->kind, KIND_TEXT) == 0 : dtype_is_in_numpy(field->dtype)) &&
           (!output_format(session)->holds_field || output_format(session)->holds_field(field)) &&
           shape_count(&field->shape) > 0;
}

static tnsr_status read_span(const struct decomposition *d, const struct field *field,
                             int64_t index, struct heap_span *span, tnsr_error *error)
{
    return d->items->bytes.read(&d->items->bytes, field->region + index * (int64_t)sizeof *span,
                                span, sizeof *span, error);
}

/* A text gets the room of its longest value. */
static tnsr_status lay_out(struct session *session, const struct decomposition *d,
                           struct records *records)
{
    records->fields.count = d->fields.count;
    records->fields.items = ARENA_NEW(&session->arena, struct field, d->fields.count);
    TRY_ALLOC(records->fields.items, session->error);
    for (int i = 0; i < d->fields.count; i++) {
        const struct field *from = &d->fields.items[i];
        struct field *to = &records->fields.items[i];
        struct heap_span span;
        *to = (struct field){arena_printf(&session->arena, "%s", from->name),
                             from->kind ? KIND_TEXT : NULL,
                             from->dtype,
                             .shape = from->shape,
                             .offset = records->record_bytes,
                             .size = from->kind ? 1 : from->size};
        TRY_ALLOC(to->name, session->error);
        for (int64_t k = 0; from->kind && k < shape_count(&d->shape) * shape_count(&from->shape);
             k++) {
            TRY(read_span(d, from, k, &span, session->error));
            to->size = max64(to->size, span.size);
        }
        records->record_bytes += to->size * shape_count(&to->shape);
    }
    return TNSR_OK;
}

/* Puts one field of `count` records into their rows. `column` has room for all those rows. */
static tnsr_status pack_field(const struct packing *p, int index, int64_t first, int64_t count,
                              char *column, char *rows, tnsr_error *error)
{
    const struct decomposition *d = &p->d;
    const struct field *from = &d->fields.items[index], *to = &p->records->fields.items[index];
    const int64_t items = shape_count(&to->shape), bytes = items * to->size;
    struct heap_span span;
    if (from->kind)
        memset(column, 0, (size_t)(count * bytes));
    else
        TRY(d->items->bytes.read(&d->items->bytes, from->region + first * bytes, column,
                                 count * bytes, error));
    for (int64_t i = 0; from->kind && i < count * items; i++) {
        TRY(read_span(d, from, first * items + i, &span, error));
        if (span.size)
            TRY(d->heap->bytes.read(&d->heap->bytes, span.offset, column + i * to->size, span.size,
                                    error));
    }
    for (int64_t i = 0; i < count; i++)
        copy_bytes(rows + i * p->records->record_bytes + to->offset, column + i * bytes, bytes);
    return TNSR_OK;
}

static tnsr_status pack(struct session *session, const struct packing *p)
{
    const int64_t size = p->records->record_bytes, total = shape_count(&p->d.shape),
                  together = ceil_div(MIB, size);
    char *rows = arena_alloc(session->graph.arena, together, (size_t)size),
         *column = arena_alloc(session->graph.arena, together, (size_t)size);
    TRY_ALLOC(rows && column, session->error);
    if (!session->output->records)
        TRY(spool_create(&session->output->records, &session->arena, session_memory(session) / 16,
                         session->error));
    p->records->spool = session->output->records;
    p->records->offset = session->output->records->size;
    for (int64_t first = 0; first < total; first += together) {
        const int64_t count = min64(together, total - first);
        for (int i = 0; i < p->d.fields.count; i++)
            TRY(pack_field(p, i, first, count, column, rows, session->error));
        TRY(spool_append(session->output->records, rows, count * size, session->error));
    }
    return TNSR_OK;
}

static tnsr_status read_in_scope(struct session *session, void *context)
{
    struct packing *p = context;
    TRY(tensor_ref_decompose(session, p->tensor, &p->d));
    bool fits = !p->d.is_stored_only && p->d.fields.count > 0 &&
                shape_equal(&p->d.shape, SHAPE_OF(&p->tensor.entry->shape));
    for (int i = 0; i < p->d.fields.count; i++)
        fits &= has_place(session, &p->d.fields.items[i]);
    if (!fits)
        return TNSR_OK;
    p->records = ARENA_NEW(&session->arena, struct records, 1);
    TRY_ALLOC(p->records, session->error);
    TRY(lay_out(session, &p->d, p->records));
    return pack(session, p);
}

tnsr_status records_read(struct session *session, struct tensor_ref tensor,
                         const struct records **records)
{
    struct packing packing = {tensor};
    TRY(session_scope(session, read_in_scope, &packing));
    *records = packing.records;
    return TNSR_OK;
}
