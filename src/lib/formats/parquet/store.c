/* The store of a column. Its pages are found as they are first needed, and a few stay decoded,
 * since their edges are not those of the tiles. */
#include <stdlib.h>

#include "base/sizes.h"
#include "container/columns.h"
#include "formats/parquet/parquet.h"
#include "store/spans.h"

enum { CHUNK_BYTES = 1 << 20, PAGE_WITH_LEVELS = 3 << 20 };

/* Its elements count from the start of the column. */
struct found_page {
    struct page_header header;
    int64_t first, end;
};

/* The pages of a chunk that have been found so far. */
struct page_table {
    struct found_page *pages, dictionary;
    int64_t count, offset, slots;
};

struct decoded {
    struct decoded *next;
    int64_t key; /* where the page begins; 0 for none */
    int users;
    bool is_ready;
    int64_t bytes, last_use;
    struct page page;
    struct slice values;
};

struct column_store {
    struct store store;
    const struct tensor_entry *entry;
    const struct column_layout *layout;
    struct bytes *bytes;
    int64_t chunk[PARQUET_MOST_LISTS + 1];
    pthread_mutex_t tables_lock, lock;
    pthread_cond_t is_done;
    struct arena arena; /* of the tables */
    struct page_table *tables;
    struct page scratch;
    struct decoded *decoded;
    int64_t uses, most_bytes;
    int most_pages;
};

static tnsr_status count_elements(struct column_store *s, const struct column_chunk *chunk,
                                  struct found_page *page, tnsr_error *error)
{
    page->end = page->first + page->header.slots;
    if (!s->layout->has_null_lists)
        return TNSR_OK;
    TRY(page_load(&s->scratch, s->bytes, s->layout->column, chunk->codec, &page->header, error));
    page->end = page->first;
    for (int64_t i = 0; i < page->header.slots && page->end <= SHAPE_MAX_COUNT; i++)
        page->end += slot_elements(s->layout, s->scratch.definitions.bytes[i]);
    return TNSR_OK;
}

static tnsr_status add_page(struct column_store *s, const struct column_chunk *chunk,
                            struct page_table *table, tnsr_error *error)
{
    const int64_t row = s->layout->elements[0];
    struct found_page page = {.first = table->count ? table->pages[table->count - 1].end
                                                    : chunk->first_row * row};
    int64_t offset = max64(table->offset, chunk->start);
    TRY(page_read_header(s->bytes, s->layout->column, chunk, &offset, &page.header, error));
    if (page.header.type == PAGE_DICTIONARY) {
        table->dictionary = page;
        table->offset = offset;
        return TNSR_OK;
    }
    TRY(count_elements(s, chunk, &page, error));
    if (page.end > (chunk->first_row + chunk->rows) * row)
        return page_fail(s->bytes, s->layout->column, "damaged: it has more values than rows",
                         error);
    TRY_ALLOC(ARENA_GROW(&s->arena, table->pages, table->count), error);
    table->pages[table->count++] = page;
    table->offset = offset;
    return TNSR_OK;
}

static const struct column_chunk *chunk_of_row(const struct column *column, int64_t row)
{
    int low = 0;
    for (int high = column->chunk_count - 1; low < high;) {
        const int middle = (low + high + 1) / 2;
        if (column->chunks[middle].first_row <= row)
            low = middle;
        else
            high = middle - 1;
    }
    return &column->chunks[low];
}

static tnsr_status find_page(struct column_store *s, const struct column_chunk *chunk,
                             int64_t element, struct found_page *page,
                             struct found_page *dictionary, tnsr_error *error)
{
    struct page_table *table = &s->tables[chunk - s->layout->column->chunks];
    tnsr_status status = TNSR_OK;
    int64_t low = 0;
    pthread_mutex_lock(&s->tables_lock);
    while (status == TNSR_OK &&
           (table->count == 0 || table->pages[table->count - 1].end <= element))
        status = add_page(s, chunk, table, error);
    for (int64_t high = table->count - 1; low < high;) {
        const int64_t middle = (low + high) / 2;
        if (table->pages[middle].end <= element)
            low = middle + 1;
        else
            high = middle;
    }
    if (status == TNSR_OK)
        *page = table->pages[low];
    *dictionary = table->dictionary;
    pthread_mutex_unlock(&s->tables_lock);
    return status;
}

/* The one that has this key, or else one to be filled: the least lately used, if there are enough.
 */
static struct decoded *choose_locked(struct column_store *s, int64_t key)
{
    struct decoded *oldest = NULL;
    int64_t count = 0, bytes = 0;
    for (struct decoded *d = s->decoded; d; d = d->next, count++) {
        if (d->key == key)
            return d;
        bytes += d->bytes;
        oldest = d->users == 0 && (!oldest || d->last_use < oldest->last_use) ? d : oldest;
    }
    if (oldest && (count >= s->most_pages || bytes >= s->most_bytes))
        return oldest;
    struct decoded *fresh = calloc(1, sizeof *fresh);
    if (fresh) {
        fresh->next = s->decoded;
        s->decoded = fresh;
    }
    return fresh;
}

static void release(struct column_store *s, struct decoded *d)
{
    pthread_mutex_lock(&s->lock);
    d->users--;
    pthread_mutex_unlock(&s->lock);
}

static tnsr_status acquire(struct column_store *s, int codec, const struct found_page *page,
                           const struct found_page *dictionary, struct decoded **out,
                           tnsr_error *error);

static tnsr_status decode(struct column_store *s, int codec, const struct found_page *found,
                          const struct found_page *dictionary, struct decoded *d, tnsr_error *error)
{
    const struct column *column = s->layout->column;
    const struct page_header *header = &found->header;
    const bool is_dictionary = header->type == PAGE_DICTIONARY,
               is_indexed = !is_dictionary && dictionary->header.start &&
                            (header->encoding == ENCODING_DICTIONARY ||
                             header->encoding == ENCODING_OLD_DICTIONARY);
    struct decoded *words = NULL;
    TRY(page_load(&d->page, s->bytes, column, codec, header, error));
    if (!is_dictionary && !s->layout->has_null_lists &&
        !page_is_regular(&d->page, header->slots, s->layout, found->first))
        return page_fail(s->bytes, column, "its lists differ in length", error);
    if (is_indexed)
        TRY(acquire(s, codec, dictionary, dictionary, &words, error));
    const tnsr_status status =
        page_decode(&d->page, s->bytes, column, is_dictionary ? ENCODING_PLAIN : header->encoding,
                    words ? words->values : (struct slice){0}, &d->values.at, error);
    if (words)
        release(s, words);
    TRY(status);
    d->values.end = d->values.at + d->page.present * dtype_size(s->layout->value_dtype);
    return is_dictionary
               ? TNSR_OK
               : page_add_nulls(&d->page, s->bytes, s->entry, header->slots, &d->values.at, error);
}

/* A thread waits for a page that another is decoding. If that one fails, it tries itself. */
static tnsr_status acquire(struct column_store *s, int codec, const struct found_page *page,
                           const struct found_page *dictionary, struct decoded **out,
                           tnsr_error *error)
{
    const int64_t key = page->header.start;
    pthread_mutex_lock(&s->lock);
    struct decoded *d = choose_locked(s, key);
    for (; d && d->key == key && !d->is_ready; d = choose_locked(s, key))
        pthread_cond_wait(&s->is_done, &s->lock);
    const bool is_there = d && d->key == key;
    if (d) {
        d->key = key;
        d->is_ready = is_there;
        d->users++;
        d->last_use = ++s->uses;
    }
    pthread_mutex_unlock(&s->lock);
    *out = d;
    TRY_ALLOC(d, error);
    if (is_there)
        return TNSR_OK;
    const tnsr_status status = decode(s, codec, page, dictionary, d, error);
    pthread_mutex_lock(&s->lock);
    d->is_ready = status == TNSR_OK;
    d->key = d->is_ready ? key : 0;
    d->users -= !d->is_ready;
    d->bytes = page_bytes(&d->page);
    pthread_cond_broadcast(&s->is_done);
    pthread_mutex_unlock(&s->lock);
    return status;
}

/* A list that is null has one slot, whose value stands for all its elements. */
static void copy_slots(const struct column_store *s, const struct found_page *page,
                       const struct decoded *d, int64_t first, int64_t end, char *to)
{
    const int size = dtype_size(s->store.dtype);
    if (!s->layout->has_null_lists) {
        copy_bytes(to, d->values.at + (first - page->first) * size, (end - first) * size);
        return;
    }
    for (int64_t i = 0, at = page->first; at < end && i < page->header.slots; i++) {
        const int64_t next = at + slot_elements(s->layout, d->page.definitions.bytes[i]);
        for (at = max64(at, first); at < min64(next, end); at++)
            copy_bytes(to + (at - first) * size, d->values.at + i * size, size);
        at = next;
    }
}

static tnsr_status read_rows(void *context, const struct box *span, void *to, tnsr_error *error)
{
    struct column_store *s = context;
    const int64_t row = s->layout->elements[0], first = span->start[0] * row,
                  end = first + span->count[0] * row;
    for (int64_t at = first; at < end;) {
        const struct column_chunk *chunk = chunk_of_row(s->layout->column, at / row);
        struct found_page page, dictionary;
        struct decoded *d;
        TRY(find_page(s, chunk, at, &page, &dictionary, error));
        TRY(acquire(s, chunk->codec, &page, &dictionary, &d, error));
        copy_slots(s, &page, d, at, min64(end, page.end),
                   (char *)to + (at - first) * dtype_size(s->store.dtype));
        release(s, d);
        at = page.end;
    }
    return TNSR_OK;
}

/* Without the pages' places, the rows are taken to be spread evenly over their chunk. */
static void column_prefetch(struct store *store, const struct box *box, enum prefetch_step what)
{
    const struct column_store *s = (const struct column_store *)store;
    const int64_t end = box_last(box, 0) + 1;
    for (int64_t row = box->start[0]; what == PREFETCH_ELEMENTS && row < end;) {
        const struct column_chunk *chunk = chunk_of_row(s->layout->column, row);
        const double per_row = (double)(chunk->end - chunk->start) / (double)chunk->rows;
        const int64_t from = (int64_t)(per_row * (double)(row - chunk->first_row)),
                      to = (int64_t)(per_row * (double)min64(end - chunk->first_row, chunk->rows));
        bytes_prefetch(s->bytes, chunk->start + from,
                       min64(to + 1, chunk->end - chunk->start) - from);
        row += round_up(chunk->first_row + chunk->rows - row, box->step[0]);
    }
}

static tnsr_status column_read(struct store *store, const struct box *box, void *to,
                               tnsr_error *error)
{
    store_prefetch(store, box, PREFETCH_ELEMENTS);
    return spans_read(store, box, to, true, read_rows, store, error);
}

static void close_store(void *store)
{
    struct column_store *s = store;
    for (struct decoded *d = s->decoded, *next; d; d = next) {
        next = d->next;
        page_free(&d->page);
        free(d);
    }
    page_free(&s->scratch);
    arena_free(&s->arena);
}

tnsr_status parquet_open_store(struct container *container, const struct tensor_entry *entry,
                               struct arena *arena, struct store **store, tnsr_error *error)
{
    if (entry->fields)
        return columns_open_store(container, entry, arena, store, error);
    const struct column_layout *layout = entry->format_data;
    const int threads = container->options->threads;
    const int64_t bytes = ELEMENT_COUNT(&entry->shape) * dtype_size(entry->dtype);
    struct column_store *s = ARENA_NEW(arena, struct column_store, 1);
    TRY_ALLOC(s, error);
    *s = (struct column_store){
        {.read = column_read,
         .prefetch = column_prefetch,
         .dtype = entry->dtype,
         .shape = *SHAPE_OF(&entry->shape),
         .access = STORE_CHUNKED,
         .cost = container->input->bytes.cost,
         .chunk = s->chunk,
         .open_bytes = min64(
             bytes, min64((int64_t)threads * PAGE_WITH_LEVELS, container->options->spool_memory)),
         .label = container->input->path},
        entry,
        layout,
        &container->input->bytes,
        .tables_lock = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .is_done = PTHREAD_COND_INITIALIZER,
        .tables = ARENA_NEW(arena, struct page_table, layout->column->chunk_count),
        .most_bytes = container->options->spool_memory,
        .most_pages = 2 * threads + 1};
    TRY_ALLOC(s->tables, error);
    for (int i = 1; i < entry->shape.rank; i++)
        s->chunk[i] = max64(entry->shape.dims[i], 1);
    s->chunk[0] =
        max64(min64(CHUNK_BYTES / dtype_size(entry->dtype) / max64(layout->elements[0], 1),
                    entry->shape.dims[0]),
              1);
    *store = &s->store;
    return arena_defer(arena, close_store, s, error);
}
