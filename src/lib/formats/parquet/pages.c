/* Reads a page: its header, its bytes and its levels. */
#include <libdeflate.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "formats/parquet/parquet.h"
#include "formats/parquet/thrift.h"

enum { SLACK_BYTES = 64 };

bool buffer_reserve(struct buffer *buffer, int64_t count)
{
    if (count > buffer->capacity || !buffer->bytes) {
        free(buffer->bytes);
        buffer->capacity = count + count / 16;
        buffer->bytes = malloc((size_t)buffer->capacity + SLACK_BYTES);
    }
    return buffer->bytes != NULL;
}

void page_free(struct page *page)
{
    free(page->stored.bytes);
    free(page->plain.bytes);
    free(page->repetitions.bytes);
    free(page->definitions.bytes);
    free(page->physical.bytes);
    free(page->values.bytes);
    *page = (struct page){0};
}

int64_t page_bytes(const struct page *page)
{
    return page->stored.capacity + page->plain.capacity + page->repetitions.capacity +
           page->definitions.capacity + page->physical.capacity + page->values.capacity;
}

tnsr_status page_fail(const struct bytes *bytes, const struct column *column, const char *why,
                      tnsr_error *error)
{
    return fail_data(error, "%s:%s: %s", bytes->label, column->name, why);
}

static void read_details(struct cursor *c, int64_t kind, struct page_header *header)
{
    enum { OF_DATA = 5, OF_DATA_V2 = 8 };
    for (struct thrift_field f = {0}; thrift_next(c, &f);) {
        const int number = (int)(f.value & 0xff);
        header->slots = f.id == 1 ? f.value : header->slots;
        header->encoding = f.id == (kind == OF_DATA_V2 ? 4 : 2) ? number : header->encoding;
        if (kind == OF_DATA && (f.id == 3 || f.id == 4))
            *(f.id == 3 ? &header->definition_encoding : &header->repetition_encoding) = number;
        if (kind == OF_DATA_V2 && (f.id == 5 || f.id == 6))
            *(f.id == 5 ? &header->definition_bytes : &header->repetition_bytes) = f.value;
        if (kind == OF_DATA_V2 && f.id == 7)
            header->is_compressed = f.value;
    }
}

static tnsr_status read_one_header(struct cursor *c, struct page_header *header)
{
    *header = (struct page_header){-1, .is_compressed = true, .stored_bytes = -1};
    for (struct thrift_field f = {0}; thrift_next(c, &f);) {
        switch (f.id) {
        case 1: header->type = (int)(f.value & 0xff); break;
        case 2: header->bytes = f.value; break;
        case 3: header->stored_bytes = f.value; break;
        case 4:
            header->crc = (uint32_t)f.value;
            header->has_crc = true;
            break;
        default:
            if (thrift_enter(&f, 5) || thrift_enter(&f, 7) || thrift_enter(&f, 8))
                read_details(c, f.id, header);
        }
    }
    header->start = c->position;
    TRY(cursor_skip(c, header->stored_bytes));
    TRY(cursor_limit(c, max64(header->bytes, header->stored_bytes), PARQUET_PAGE_BYTES, "bytes"));
    TRY(cursor_limit(c, header->slots, PARQUET_PAGE_SLOTS, "values"));
    const int64_t least = min64(header->bytes, header->stored_bytes);
    if (header->type < 0 || header->definition_bytes < 0 || header->repetition_bytes < 0 ||
        header->definition_bytes > least ||
        header->repetition_bytes > least - header->definition_bytes)
        return cursor_fail(c, "its sizes do not fit");
    return TNSR_OK;
}

tnsr_status page_read_header(struct bytes *bytes, const struct column *column,
                             const struct column_chunk *chunk, int64_t *offset,
                             struct page_header *header, tnsr_error *error)
{
    struct cursor c = {bytes, *offset, chunk->end, "a Parquet page", error};
    if (parquet_unread_codec(chunk->codec))
        return page_fail(bytes, column, "its codec is not read", error);
    do
        TRY(read_one_header(&c, header));
    while (header->type == PAGE_INDEX || header->type > PAGE_DATA_V2);
    *offset = c.position;
    return header->type != PAGE_DICTIONARY && header->slots > chunk->slots
               ? cursor_fail(&c, "it has more values than its column")
               : TNSR_OK;
}

/* In version 1 the levels state their own size. */
static bool read_levels(struct slice *from, const struct page_header *header, int encoding,
                        int64_t size, int most, uint8_t *levels)
{
    uint32_t stated;
    if (header->type == PAGE_DATA && most == 0)
        return true;
    if (header->type == PAGE_DATA && encoding == ENCODING_BIT_PACKED)
        return decode_old_levels(from, most, levels, header->slots);
    if (header->type == PAGE_DATA) {
        if (from->end - from->at < (int64_t)sizeof stated || encoding != ENCODING_RLE)
            return false;
        memcpy(&stated, from->at, sizeof stated);
        from->at += sizeof stated;
        size = stated;
    }
    if (size > from->end - from->at)
        return false;
    from->at += size;
    return most == 0 ||
           decode_levels((struct slice){from->at - size, from->at}, most, levels, header->slots);
}

ALSO_FOR_AVX2 static int64_t count_equal(const uint8_t *levels, int64_t count, uint8_t level)
{
    int32_t found = 0;
    for (int64_t i = 0; i < count; i++)
        found += levels[i] == level;
    return found;
}

static tnsr_status read_bytes(struct page *page, struct bytes *bytes, const struct column *column,
                              int codec, const struct page_header *header, tnsr_error *error)
{
    const int64_t levels = header->definition_bytes + header->repetition_bytes;
    bool is_sound = header->stored_bytes == header->bytes;
    TRY_ALLOC(buffer_reserve(&page->stored, header->stored_bytes), error);
    const uint8_t *stored = page->stored.bytes;
    TRY(bytes->read(bytes, header->start, page->stored.bytes, header->stored_bytes, error));
    if (header->has_crc && libdeflate_crc32(0, stored, (size_t)header->stored_bytes) != header->crc)
        return page_fail(bytes, column, "damaged: a page's checksum does not match", error);
    const bool is_compressed = codec != CODEC_NONE && header->is_compressed;
    if (is_compressed)
        TRY(parquet_decompress(codec, stored + levels, header->stored_bytes - levels, &page->plain,
                               levels, header->bytes - levels, bytes->label, &is_sound, error));
    if (!is_sound)
        return page_fail(bytes, column, "damaged: a page does not decompress to its size", error);
    if (is_compressed)
        copy_bytes(page->plain.bytes, stored, levels);
    page->encoded.at = is_compressed ? page->plain.bytes : stored;
    page->encoded.end = page->encoded.at + header->bytes;
    return TNSR_OK;
}

tnsr_status page_load(struct page *page, struct bytes *bytes, const struct column *column,
                      int codec, const struct page_header *header, tnsr_error *error)
{
    TRY(read_bytes(page, bytes, column, codec, header, error));
    page->present = header->slots;
    if (header->type == PAGE_DICTIONARY)
        return TNSR_OK;
    TRY_ALLOC(buffer_reserve(&page->repetitions, column->lists ? header->slots : 0) &&
                  buffer_reserve(&page->definitions, column->max_definition ? header->slots : 0),
              error);
    if (!read_levels(&page->encoded, header, header->repetition_encoding, header->repetition_bytes,
                     column->lists, page->repetitions.bytes) ||
        !read_levels(&page->encoded, header, header->definition_encoding, header->definition_bytes,
                     column->max_definition, page->definitions.bytes))
        return page_fail(bytes, column, "damaged: a page's levels cannot be read", error);
    if (column->max_definition)
        page->present =
            count_equal(page->definitions.bytes, header->slots, (uint8_t)column->max_definition);
    return TNSR_OK;
}
