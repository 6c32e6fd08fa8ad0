/* Writes the pages of Parquet's columns. Tensors come one at a time, so all the chunks of a column
 * follow each other, and only the footer puts them into row groups. */
#include <libdeflate.h>

#include "base/sizes.h"
#include "base/text.h"
#include "expr/axes/calendar.h"
#include "formats/parquet/parquet.h"
#include "formats/parquet/thrift.h"
#include "tensor/strided.h"

enum { PAGE_BYTES = 1 << 20, GROUP_BYTES = 64 << 20, TABLE_GROUP_BYTES = 4 << 20 };

/* Of a vector or a list, or of the columns of a table's matrix. Each of its chunks is a page for
 * each of those. */
struct page_store {
    struct store store;
    struct writer *writer;
    struct written_column *columns;
    int count;
    struct pipeline pipeline;
    int64_t chunk[2];
};

/* The elements of one page. */
struct page_source {
    const struct written_column *column;
    const char *first;
    int64_t stride, rows, slots;
    tnsr_dtype dtype;
};

static bool is_null(const struct page_source *p, int64_t slot)
{
    return p->column->factor && *(const int64_t *)(p->first + slot * p->stride) == NOT_A_TIME;
}

static void put_run(struct thrift_writer *t, int64_t count, int level)
{
    if (count == 0)
        return;
    thrift_put_varint(t, (uint64_t)count << 1);
    thrift_put_bytes(t, &(uint8_t){(uint8_t)level}, 1);
}

/* They are runs of one level each, after their size. */
static void put_levels(struct thrift_writer *t, const struct page_source *p, bool of_repetition)
{
    const int64_t start = t->spool->size, width = p->column->width;
    thrift_put_bytes(t, &(uint32_t){0}, 4);
    for (int64_t row = 0; of_repetition && row < p->rows; row++) {
        put_run(t, 1, 0);
        put_run(t, width - 1, 1);
    }
    for (int64_t first = 0, end; !of_repetition && first < p->slots; first = end) {
        for (end = p->column->factor ? first : p->slots;
             end < p->slots && is_null(p, end) == is_null(p, first);)
            end++;
        put_run(t, end - first, (width > 0) + (p->column->factor && !is_null(p, first)));
    }
    if (t->status == TNSR_OK)
        memcpy(t->spool->bytes.memory + start, &(uint32_t){(uint32_t)(t->spool->size - start - 4)},
               4);
}

/* Returns how many were written, or -1 for a date that its column cannot count. */
static int64_t put_plain(const struct page_source *p, char *to)
{
    const int64_t from_size = dtype_size(p->dtype), size = physical_bytes(&p->column->type),
                  factor = p->column->factor;
    const int unused = dtype_table[p->dtype].kind == TNSR_KIND_INT ? 64 - dtype_bits(p->dtype) : 0;
    int64_t count = 0;
    if (!factor && from_size == size && p->dtype != TNSR_BOOL) {
        plane_copy(to, p->first,
                   &(struct plane){1, p->slots, .to_column = 1, .from_column = p->stride / size},
                   (int)size);
        return p->slots;
    }
    for (int64_t slot = 0; slot < p->slots; slot++) {
        uint64_t bits = 0;
        copy_bytes(&bits, p->first + slot * p->stride, from_size);
        int64_t value = (int64_t)(bits << unused) >> unused;
        if (is_null(p, slot))
            continue;
        if (factor && (__builtin_mul_overflow(value, factor, &value) ||
                       (size == 4 && value != (int32_t)value)))
            return -1;
        if (p->dtype == TNSR_BOOL)
            to[count / 8] = (char)((count % 8 ? to[count / 8] : 0) | (value != 0) << count % 8);
        else
            copy_bytes(to + count * size, &value, size);
        count++;
    }
    return count;
}

static void put_header(struct thrift_writer *t, int64_t slots, int64_t bytes,
                       const struct coder *coder)
{
    thrift_begin(t, 0);
    thrift_put_integer(t, 1, THRIFT_I32, PAGE_DATA);
    thrift_put_integer(t, 2, THRIFT_I32, bytes);
    thrift_put_integer(t, 3, THRIFT_I32, coder->size);
    thrift_put_integer(t, 4, THRIFT_I32,
                       (int32_t)libdeflate_crc32(0, coder->data, (size_t)coder->size));
    thrift_begin(t, 5);
    thrift_put_integer(t, 1, THRIFT_I32, slots);
    thrift_put_integer(t, 2, THRIFT_I32, ENCODING_PLAIN);
    thrift_put_integer(t, 3, THRIFT_I32, ENCODING_RLE);
    thrift_put_integer(t, 4, THRIFT_I32, ENCODING_RLE);
    thrift_end(t);
    thrift_end(t);
}

/* Adds the page to `t`, and says what it adds to its chunk. */
static tnsr_status encode_page(const struct page_store *s, const struct page_source *p,
                               struct coder *coder, struct thrift_writer *t,
                               struct written_chunk *added)
{
    struct spool *spool = t->spool;
    const int64_t start = spool->size, size = physical_bytes(&p->column->type);
    if (p->column->width)
        put_levels(t, p, true);
    if (p->column->width || p->column->factor)
        put_levels(t, p, false);
    TRY(t->status);
    const int64_t levels = spool->size - start;
    TRY_ALLOC(coder_reserve(coder, levels + p->slots * size), t->error);
    copy_bytes(coder->data, spool->bytes.memory + start, levels);
    spool->size = start;
    const int64_t count = put_plain(p, coder->data + levels),
                  bytes = levels + (p->dtype == TNSR_BOOL ? ceil_div(count, 8) : count * size);
    if (count < 0)
        return fail_data(t->error, "%s:%s: a date lies too far from 1970", s->store.label,
                         p->column->name);
    coder->size = bytes;
    TRY_ALLOC(!pipeline_encode(&s->pipeline, &(uint32_t){0}, coder), t->error);
    put_header(t, p->slots, bytes, coder);
    *added = (struct written_chunk){start, .bytes = spool->size - start + bytes, .slots = p->slots,
                                    .nulls = p->slots - count};
    thrift_put_bytes(t, coder->data, coder->size);
    added->stored_bytes = spool->size - start;
    return t->status;
}

static tnsr_status write_pages(const struct page_store *s, const struct box *box, const char *from,
                               const struct ticket *ticket, struct coder *coder,
                               struct arena *scratch, tnsr_error *error)
{
    struct parquet_writer *w = s->writer->state;
    const int64_t size = dtype_size(s->store.dtype),
                  pages = ceil_div(box->count[0], s->chunk[0]) * s->count;
    struct written_chunk *added = ARENA_NEW(scratch, struct written_chunk, pages);
    struct thrift_writer t = {.error = error};
    TRY_ALLOC(added, error);
    TRY(spool_create(&t.spool, scratch, INT64_MAX, error));
    for (int64_t i = 0; i < pages; i++) {
        const int64_t row = i / s->count * s->chunk[0],
                      rows = min64(s->chunk[0], box->count[0] - row);
        const struct page_source source = {&s->columns[i % s->count],
                                           from + (row * s->chunk[1] + i % s->count) * size,
                                           s->count * size,
                                           rows,
                                           rows * s->chunk[1] / s->count,
                                           s->store.dtype};
        TRY(encode_page(s, &source, coder, &t, &added[i]));
    }
    TRY(ticket_wait(ticket, error));
    for (int64_t i = 0; i < pages; i++) {
        const int64_t row = box->start[0] + i / s->count * s->chunk[0];
        struct written_chunk *chunk = &s->columns[i % s->count].chunks[row / w->group_rows];
        *chunk = (struct written_chunk){
            chunk->start ? chunk->start : w->position + added[i].start,
            chunk->stored_bytes + added[i].stored_bytes, chunk->bytes + added[i].bytes,
            chunk->slots + added[i].slots, chunk->nulls + added[i].nulls};
    }
    w->position += t.spool->size;
    return s->writer->bytes->write(s->writer->bytes, w->position - t.spool->size,
                                   t.spool->bytes.memory, t.spool->size, error);
}

static tnsr_status page_write(struct store *store, const struct box *box, const void *from,
                              const struct ticket *ticket, tnsr_error *error)
{
    struct arena scratch = {0};
    struct coder coder = {0};
    const tnsr_status status =
        write_pages((const struct page_store *)store, box, from, ticket, &coder, &scratch, error);
    coder_free(&coder);
    arena_free(&scratch);
    return status;
}

/* A matrix that has a table's header is written as that table. */
static bool is_table(const struct writer *writer)
{
    const struct tensor_entry *first = writer->entries[0];
    return writer->count == 1 && first->fields && first->shape.rank == 2 &&
           first->shape.dims[1] == first->fields->count;
}

static int64_t row_bytes(const struct tensor_entry *entry)
{
    return (entry->shape.rank == 2 ? entry->shape.dims[1] : 1) * dtype_size(entry->dtype);
}

/* A power of two, so that a row group is a whole number of any column's pages. */
static int64_t rows_within(int64_t bytes, int64_t each)
{
    return INT64_C(1) << (63 - __builtin_clzll((uint64_t)max64(bytes / each, 1)));
}

static tnsr_status check_entry(const struct writer *writer, const struct tensor_entry *entry,
                               tnsr_error *error)
{
    const char *path = writer->file->path;
    if (dtype_is_complex(entry->dtype))
        return with_hint(fail_usage(error, "%s: Parquet has no complex numbers", path), error,
                         "write x.real and x.imag");
    if (entry->shape.rank < 1 || entry->shape.rank > 2 || row_bytes(entry) == 0 ||
        row_bytes(entry) > PARQUET_PAGE_BYTES / 8 ||
        entry->shape.dims[0] != writer->entries[0]->shape.dims[0])
        return fail_usage(error,
                          "%s: a Parquet file holds vectors and matrices of one length, with "
                          "rows of up to 128 MiB, and '%s' has shape %s",
                          path, entry->name, SHAPE_TEXT(&entry->shape));
    return entry->alias_count ? fail_usage(error, "%s: a column has one name, but '%s' has more",
                                           path, entry->name)
                              : TNSR_OK;
}

static tnsr_status add_columns(struct writer *writer, struct parquet_writer *w, tnsr_error *error)
{
    const char **names = ARENA_NEW(writer->arena, const char *, w->count);
    w->columns = ARENA_NEW(writer->arena, struct written_column, w->count);
    TRY_ALLOC(names && w->columns, error);
    for (int i = 0; i < w->count; i++) {
        const struct tensor_entry *entry = writer->entries[is_table(writer) ? 0 : i];
        names[i] = is_table(writer) ? entry->fields->items[i] : entry->name;
        if (!text_is_utf8(names[i]))
            return fail_usage(error, "%s: Parquet cannot hold the name '%s'", writer->file->path,
                              names[i]);
        w->columns[i] = (struct written_column){
            names[i],
            .width = entry->shape.rank == 2 && !is_table(writer) ? entry->shape.dims[1] : 0,
            .chunks =
                ARENA_NEW(writer->arena, struct written_chunk, ceil_div(w->rows, w->group_rows))};
        TRY_ALLOC(w->columns[i].chunks, error);
        parquet_choose_type(entry, &w->columns[i]);
    }
    const char *repeat = names_find_repeat(names, w->count);
    return repeat ? fail_usage(error, "%s: two columns would be named '%s'", writer->file->path,
                               repeat)
                  : TNSR_OK;
}

tnsr_status parquet_begin(struct writer *writer, tnsr_error *error)
{
    struct parquet_writer *w = writer->state = ARENA_NEW(writer->arena, struct parquet_writer, 1);
    int64_t bytes = 0;
    TRY_ALLOC(w, error);
    for (int i = 0; i < writer->count; i++) {
        const struct entry_storage *storage = &writer->entries[i]->storage;
        TRY(check_entry(writer, writer->entries[i], error));
        bytes += row_bytes(writer->entries[i]);
        if (storage->filter_count)
            w->filter = storage->filters[storage->filter_count - 1];
    }
    w->codec = w->filter.id == FILTER_ZSTD ? CODEC_ZSTD : CODEC_NONE;
    if (w->filter.id == FILTER_GZIP) {
        w->filter = codec_filter(codec_find(FILTER_GZIP_FILE), filter_level(&w->filter));
        w->codec = CODEC_GZIP;
    }
    w->count = is_table(writer) ? writer->entries[0]->fields->count : writer->count;
    w->rows = writer->entries[0]->shape.dims[0];
    w->group_rows =
        rows_within(is_table(writer) ? TABLE_GROUP_BYTES : GROUP_BYTES, max64(bytes, 1));
    w->position = 4;
    TRY(add_columns(writer, w, error));
    return writer->bytes->write(writer->bytes, 0, PARQUET_MAGIC, 4, error);
}

tnsr_status parquet_create_store(struct writer *writer, int index, struct arena *arena,
                                 struct store **store, tnsr_error *error)
{
    const struct parquet_writer *w = writer->state;
    const struct tensor_entry *entry = writer->entries[index];
    const int64_t rows =
        is_table(writer) ? w->group_rows : rows_within(PAGE_BYTES, row_bytes(entry));
    struct page_store *s = ARENA_NEW(arena, struct page_store, 1);
    TRY_ALLOC(s, error);
    *s = (struct page_store){{.write = page_write,
                              .dtype = entry->dtype,
                              .shape = *SHAPE_OF(&entry->shape),
                              .access = STORE_CHUNKED,
                              .cost = COST_OF_FILE,
                              .chunk = s->chunk,
                              .label = writer->file->path},
                             writer,
                             w->columns + index,
                             is_table(writer) ? w->count : 1,
                             {&w->filter, w->codec != CODEC_NONE, 1},
                             {max64(min64(min64(rows, w->group_rows), w->rows), 1),
                              entry->shape.rank == 2 ? entry->shape.dims[1] : 1}};
    *store = &s->store;
    return TNSR_OK;
}
