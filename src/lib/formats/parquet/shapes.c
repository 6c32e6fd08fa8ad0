/* A footer does not say how long a column's lists are, and need not say whether it has nulls. Where
 * its counts leave no doubt the first page confirms them, and else all the levels are read. */
#include "base/sizes.h"
#include "formats/npy/npy.h"
#include "formats/parquet/parquet.h"

struct survey {
    const struct column *column;
    int64_t lengths[PARQUET_MOST_LISTS]; /* -1 until a list at that depth has ended */
    int64_t counts[PARQUET_MOST_LISTS];  /* of the items so far, in each open list */
    int open;
    int64_t rows;
    bool has_nulls, has_null_lists, is_ragged, is_damaged;
};

static void end_list(struct survey *s, int depth, int64_t count)
{
    s->is_ragged |= s->lengths[depth] >= 0 && s->lengths[depth] != count;
    s->lengths[depth] = count;
}

static void end_lists(struct survey *s, int kept)
{
    for (; s->open > kept; s->open--)
        end_list(s, s->open - 1, s->counts[s->open - 1]);
}

static void follow_slot(struct survey *s, int repetition, int definition)
{
    const struct column *column = s->column;
    if (repetition > s->open || (repetition && definition < column->has_item_at[repetition - 1])) {
        s->is_damaged = true;
        return;
    }
    end_lists(s, repetition);
    if (repetition)
        s->counts[repetition - 1]++;
    s->rows += repetition == 0;
    while (s->open < column->lists && definition >= column->has_item_at[s->open])
        s->counts[s->open++] = 1;
    const bool stops_short = s->open < column->lists,
               is_empty = stops_short && definition == column->has_item_at[s->open] - 1;
    if (is_empty)
        end_list(s, s->open, 0);
    s->has_nulls |= definition < column->max_definition && !is_empty;
    s->has_null_lists |= stops_short && !is_empty;
}

int64_t slot_elements(const struct column_layout *layout, int definition)
{
    int depth = 0;
    while (depth < layout->column->lists && definition >= layout->column->has_item_at[depth])
        depth++;
    return layout->elements[depth];
}

ALSO_FOR_AVX2 static int64_t count_up_to(const uint8_t *levels, int64_t count, uint8_t level)
{
    int32_t found = 0;
    for (int64_t i = 0; i < count; i++)
        found += levels[i] <= level;
    return found;
}

/* An item at each depth must begin just where the lengths put one. */
bool page_is_regular(const struct page *page, int64_t slots, const struct column_layout *layout,
                     int64_t first)
{
    const uint8_t *repetitions = page->repetitions.bytes;
    for (int depth = 0; depth < layout->column->lists; depth++) {
        const int64_t step = max64(layout->elements[depth], 1);
        int64_t count = 0;
        for (int64_t i = (step - first % step) % step; i < slots; i += step, count++)
            if (repetitions[i] > depth)
                return false;
        if (count_up_to(repetitions, slots, (uint8_t)depth) != count)
            return false;
    }
    for (int64_t i = 0; layout->column->lists && page->present < slots && i < slots; i++)
        if (page->definitions.bytes[i] < layout->column->has_item_at[layout->column->lists - 1])
            return false;
    return true;
}

/* Loads the chunk's next data page. */
static tnsr_status load_next(struct page *page, struct bytes *bytes, const struct column *column,
                             const struct column_chunk *chunk, int64_t *offset, int64_t *slots,
                             tnsr_error *error)
{
    struct page_header header;
    do
        TRY(page_read_header(bytes, column, chunk, offset, &header, error));
    while (header.type == PAGE_DICTIONARY);
    *slots = header.slots;
    return page_load(page, bytes, column, chunk->codec, &header, error);
}

static tnsr_status read_all_levels(struct survey *s, struct page *page, struct bytes *bytes,
                                   tnsr_error *error)
{
    const struct column *column = s->column;
    for (const struct column_chunk *chunk = column->chunks;
         chunk < column->chunks + column->chunk_count; chunk++) {
        for (int64_t offset = chunk->start, done = 0, slots; done < chunk->slots; done += slots) {
            if (s->is_ragged || (s->has_nulls && !column->lists))
                return TNSR_OK;
            TRY(load_next(page, bytes, column, chunk, &offset, &slots, error));
            s->has_nulls |= !column->lists && page->present < slots;
            for (int64_t i = 0; column->lists && i < slots; i++)
                follow_slot(s, page->repetitions.bytes[i], page->definitions.bytes[i]);
        }
        end_lists(s, 0);
        if (column->lists && (s->is_damaged || s->rows != chunk->first_row + chunk->rows))
            return page_fail(bytes, column, "damaged: its lists do not make up its rows", error);
    }
    return TNSR_OK;
}

/* Sets `*is_known` where the footer's counts give the answer. */
static tnsr_status try_counts(struct survey *s, struct page *page, struct bytes *bytes,
                              bool holds_missing, bool *is_known, tnsr_error *error)
{
    const struct column *column = s->column;
    const struct column_chunk *first = column->chunks;
    const int64_t length = first->slots / first->rows;
    bool has_nulls = false, all_state = true, all_fit = column->lists == 1;
    int64_t offset = first->start, slots;
    for (const struct column_chunk *chunk = first; chunk < first + column->chunk_count; chunk++) {
        has_nulls |= chunk->nulls > 0;
        all_state &= chunk->nulls >= 0;
        all_fit &= chunk->slots % chunk->rows == 0 && chunk->slots / chunk->rows == length;
    }
    s->has_nulls = has_nulls && !column->lists && column->max_definition;
    *is_known =
        !column->lists && (has_nulls || all_state || holds_missing || !column->max_definition);
    if (!all_fit || has_nulls || !(all_state || holds_missing || column->max_definition == 1))
        return TNSR_OK;
    TRY(load_next(page, bytes, column, first, &offset, &slots, error));
    *is_known =
        (all_state || length > 1) && page->present == slots &&
        page_is_regular(page, slots, &(struct column_layout){column, .elements = {length, 1}}, 0);
    s->lengths[0] = *is_known ? length : -1;
    return TNSR_OK;
}

static tnsr_status describe(const struct survey *s, int64_t rows, struct tensor_entry *entry,
                            struct arena *arena, tnsr_error *error)
{
    const struct column *column = s->column;
    struct shape shape = {1 + column->lists, {rows}};
    struct column_layout layout = {column, entry->dtype, s->has_null_lists};
    for (int i = 0; i < column->lists; i++)
        shape.dims[i + 1] = max64(s->lengths[i], 0);
    if (s->is_ragged) {
        entry->unsupported.hint = "pad them to one length, or leave it out with --exclude";
        return entry_refuse(entry, arena, error, "its lists differ in length");
    }
    if (shape_check(&shape, TNSR_ERROR_DATA, NULL) != TNSR_OK)
        return entry_refuse(entry, arena, error, "its size is past the limit");
    dims_strides(shape.rank, shape.dims, layout.elements);
    entry->format_data = ARENA_COPY(arena, layout);
    TRY_ALLOC(entry->format_data, error);
    if (column_datetime64(&column->type))
        TRY(npy_describe_datetime64(column_datetime64(&column->type), arena, entry, error));
    else if (s->has_nulls && !dtype_is_float(entry->dtype))
        entry->dtype = TNSR_F64;
    return extents_keep(&entry->shape, arena, &shape, error);
}

tnsr_status parquet_survey(struct container *container, const struct column *column,
                           struct tensor_entry *entry, tnsr_error *error)
{
    struct bytes *bytes = &container->input->bytes;
    struct survey s = {column};
    struct page page = {0};
    bool is_known = column->chunk_count == 0;
    for (int i = 0; i < PARQUET_MOST_LISTS; i++)
        s.lengths[i] = -1;
    tnsr_status status =
        is_known ? TNSR_OK
                 : try_counts(&s, &page, bytes,
                              dtype_is_float(entry->dtype) || column_datetime64(&column->type),
                              &is_known, error);
    if (status == TNSR_OK && !is_known)
        status = read_all_levels(&s, &page, bytes, error);
    page_free(&page);
    TRY(status);
    return describe(&s, ((const struct parquet_file *)container->state)->rows, entry,
                    container->arena, error);
}
