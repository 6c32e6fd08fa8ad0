/* Writes a tensor as pages of strips, with its full shape in tifffile's form of description. */
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "store/chunked.h"
#include "store/tiff/tiff.h"

enum { STRIP_BYTES = 256 * 1024 };

struct page_writer {
    struct bytes elements; /* they come in order */
    struct tiff_handle handle;
    const struct tensor_entry *entry;
    struct tiff_page page;
    struct filter filter;
    struct pipeline pipeline;
    int64_t chunk[TNSR_MAX_RANK]; /* a strip */
    int64_t rows_done;            /* in all pages */
    char *strip;                  /* one that comes in several writes */
};

static bool start_page(struct page_writer *w)
{
    static const uint16_t alpha[] = {EXTRASAMPLE_UNASSALPHA};
    const struct tiff_page *page = &w->page;
    TIFF *tiff = w->handle.tiff;
    char description[sizeof(struct shape_text) + 16];
    snprintf(description, sizeof description, "{\"shape\": %s}", SHAPE_TEXT(&w->entry->shape));
    const struct {
        uint32_t tag;
        int64_t value;
    } fields[] = {
        {TIFFTAG_IMAGELENGTH, page->height},
        {TIFFTAG_IMAGEWIDTH, page->width},
        {TIFFTAG_SAMPLESPERPIXEL, page->samples},
        {TIFFTAG_BITSPERSAMPLE, page->bits},
        {TIFFTAG_SAMPLEFORMAT, page->kind},
        {TIFFTAG_ROWSPERSTRIP, page->piece_height},
        {TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG},
        {TIFFTAG_PHOTOMETRIC, page->samples > 2 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK},
        {TIFFTAG_COMPRESSION, page->compression}};
    bool is_set = true;
    for (int i = 0; i < COUNT_OF(fields); i++)
        is_set &= libtiff.TIFFSetField(tiff, fields[i].tag, (uint32_t)fields[i].value) != 0;
    return is_set &&
           (page->samples % 2 || libtiff.TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, 1, alpha)) &&
           (w->rows_done > 0 || libtiff.TIFFSetField(tiff, TIFFTAG_IMAGEDESCRIPTION, description));
}

/* In place. Returns the bytes that they take. */
static int64_t pack_bools(char *strip, int64_t rows, int64_t count)
{
    char *to = strip;
    for (const char *row = strip; row < strip + rows * count; row += count) {
        for (int64_t first = 0; first < count; first += 8) {
            unsigned byte = 0;
            for (int64_t i = first; i < first + 8; i++)
                byte = byte << 1 | (i < count && row[i]);
            *to++ = (char)byte;
        }
    }
    return to - strip;
}

static int64_t row_bytes(const struct tiff_page *page)
{
    return page->width * page->samples * dtype_size(page->dtype);
}

/* The strip that holds a byte of the elements. */
struct strip {
    int64_t start, bytes;
};

static struct strip strip_at(const struct tiff_page *page, int64_t offset)
{
    const int64_t row = offset / row_bytes(page), in_page = row % page->height,
                  first = in_page - in_page % page->piece_height;
    return (struct strip){(row - in_page + first) * row_bytes(page),
                          min64(page->piece_height, page->height - first) * row_bytes(page)};
}

static tnsr_status encode_strip(const struct page_writer *w, const char *from, int64_t bytes,
                                struct coded_chunk **out, tnsr_error *error)
{
    const int64_t row = row_bytes(&w->page);
    struct coder coder = {0};
    tnsr_status status = coder_reserve(&coder, bytes) ? TNSR_OK : fail_memory(error);
    if (status == TNSR_OK) {
        copy_bytes(coder.data, from, bytes);
        coder.size = w->page.bits == 1 ? pack_bools(coder.data, bytes / row, row) : bytes;
        status = coded_chunk_make(out, &w->pipeline, &coder, w->elements.label, error);
    }
    coder_free(&coder);
    return status;
}

static tnsr_status commit_strip(struct page_writer *w, struct coded_chunk *coded, tnsr_error *error)
{
    const struct tiff_page *page = &w->page;
    const int64_t row = w->rows_done % page->height,
                  rows = min64(page->piece_height, page->height - row);
    const bool is_written =
        (row > 0 || start_page(w)) &&
        libtiff.TIFFWriteRawStrip(w->handle.tiff, (uint32_t)(row / page->piece_height), coded->data,
                                  coded->size) == coded->size &&
        (row + rows < page->height || libtiff.TIFFWriteDirectory(w->handle.tiff));
    w->rows_done += rows;
    return tiff_check(&w->handle, is_written && w->handle.failure.status == TNSR_OK, error);
}

/* Takes any bytes, in their turn. */
static tnsr_status add_to_strips(struct page_writer *w, int64_t offset, const char *from,
                                 int64_t count, tnsr_error *error)
{
    for (int64_t taken; count > 0; count -= taken, offset += taken, from += taken) {
        const struct strip strip = strip_at(&w->page, offset);
        struct coded_chunk *coded = NULL;
        copy_bytes(w->strip + (offset - strip.start), from,
                   taken = min64(count, strip.start + strip.bytes - offset));
        if (offset + taken < strip.start + strip.bytes)
            break;
        TRY(encode_strip(w, w->strip, strip.bytes, &coded, error));
        const tnsr_status status = commit_strip(w, coded, error);
        free(coded);
        TRY(status);
    }
    return TNSR_OK;
}

/* The whole strips are compressed before the wait. */
static tnsr_status write_elements(struct bytes *elements, int64_t offset, const void *from,
                                  int64_t count, const struct turn *turn, tnsr_error *error)
{
    struct page_writer *w = (struct page_writer *)elements;
    struct strip strip = strip_at(&w->page, offset);
    const int64_t head = !w->pipeline.count      ? count
                         : strip.start == offset ? 0
                                                 : min64(count, strip.start + strip.bytes - offset);
    struct coded_chunk *list = NULL, **last = &list;
    tnsr_status status = TNSR_OK;
    int64_t done = head;
    for (; status == TNSR_OK && (strip = strip_at(&w->page, offset + done)).bytes <= count - done;
         done += strip.bytes)
        if ((status = encode_strip(w, (const char *)from + done, strip.bytes, last, error)) ==
            TNSR_OK)
            last = &(*last)->next;
    if (status == TNSR_OK && (status = turn_wait(turn, error)) == TNSR_OK)
        status = add_to_strips(w, offset, from, head, error);
    for (struct coded_chunk *next; list; list = next) {
        status = status == TNSR_OK ? commit_strip(w, list, error) : status;
        next = list->next;
        free(list);
    }
    TRY(status);
    return add_to_strips(w, offset + done, (const char *)from + done, count - done, error);
}

/* The last axis is the samples if its label says so or, without a label, if it is 3 or 4 long. */
static tnsr_status plan_page(const struct tensor_entry *entry, const char *path,
                             struct tiff_page *page, tnsr_error *error)
{
    static const int kinds[] = {[TNSR_KIND_BOOL] = SAMPLEFORMAT_UINT,
                                [TNSR_KIND_INT] = SAMPLEFORMAT_INT,
                                [TNSR_KIND_UINT] = SAMPLEFORMAT_UINT,
                                [TNSR_KIND_FLOAT] = SAMPLEFORMAT_IEEEFP,
                                [TNSR_KIND_COMPLEX] = SAMPLEFORMAT_COMPLEXIEEEFP};
    const int64_t *dims = entry->shape.dims,
                  last = entry->shape.rank >= 3 ? dims[entry->shape.rank - 1] : 0;
    const bool has_samples =
        entry->dtype != TNSR_BOOL && last <= 4 &&
        (entry->layout == layout_nd ? last >= 3
                                    : last >= 2 && text_ends_with(entry->layout->name, "hwc"));
    const int rank = entry->shape.rank - has_samples;
    if (!dtype_is_in_numpy(entry->dtype))
        return with_hint(
            fail_usage(error, "%s: TIFF cannot hold %s", path, dtype_name(entry->dtype)), error,
            "give another --dtype");
    *page = (struct tiff_page){.height = rank > 1 ? dims[rank - 2] : 1,
                               .width = rank > 0 ? dims[rank - 1] : 1,
                               .samples = has_samples ? last : 1,
                               .bits = entry->dtype == TNSR_BOOL ? 1 : dtype_bits(entry->dtype),
                               .kind = kinds[dtype_table[entry->dtype].kind],
                               .compression = COMPRESSION_NONE,
                               .dtype = entry->dtype};
    if (ELEMENT_COUNT(&entry->shape) == 0 || page->height > INT32_MAX ||
        row_bytes(page) > INT32_MAX ||
        ELEMENT_COUNT(&entry->shape) / (page->height * page->width * page->samples) >
            CONTAINER_MAX_ENTRIES)
        return fail_usage(error,
                          "%s: TIFF cannot hold the shape %s: it is empty, or past the limit of %d "
                          "pages or of rows under 2 GiB",
                          path, SHAPE_TEXT(&entry->shape), CONTAINER_MAX_ENTRIES);
    page->piece_height = min64(page->height, max64(STRIP_BYTES / row_bytes(page), 1));
    return TNSR_OK;
}

tnsr_status tiff_create_store(struct writer *writer, int index, struct arena *arena,
                              struct store **store, tnsr_error *error)
{
    enum { DIRECTORY_BYTES = 1024 };
    const struct tensor_entry *entry = writer->entries[index];
    struct page_writer *w = ARENA_NEW(arena, struct page_writer, 1);
    TRY_ALLOC(w, error);
    w->elements = (struct bytes){
        .write_in_turn = write_elements, .access = BYTES_FORWARD, .label = writer->file->path};
    TRY(plan_page(w->entry = entry, writer->file->path, &w->page, error));
    const int64_t bytes = ELEMENT_COUNT(&entry->shape) * dtype_size(entry->dtype),
                  pages = bytes / row_bytes(&w->page) / w->page.height;
    /* tifffile takes plain pages that would all fit before the second directory to lie side by
     * side. */
    if (entry->filter_count || (pages > 1 && bytes < 2 * (int64_t)DIRECTORY_BYTES)) {
        const struct filter *own =
            entry->filter_count ? &entry->filters[entry->filter_count - 1] : NULL;
        const bool is_zstd = own && own->id == FILTER_ZSTD;
        w->page.compression = is_zstd ? COMPRESSION_ZSTD : COMPRESSION_ADOBE_DEFLATE;
        w->filter = codec_filter(codec_find(is_zstd ? FILTER_ZSTD : FILTER_GZIP),
                                 own ? filter_level(own) : 0);
        w->pipeline = (struct pipeline){&w->filter, 1, 1};
    }
    TRY_ALLOC(w->strip = arena_alloc(arena, w->page.piece_height, (size_t)row_bytes(&w->page)),
              error);
    TRY(arena_defer(arena, tiff_handle_close, &w->handle, error));
    /* Only BigTIFF passes 4 GiB. Data that does not compress grows a little. */
    TRY(tiff_handle_open(
        &w->handle, writer->bytes, 0,
        bytes + bytes / 128 + pages * DIRECTORY_BYTES < UINT32_MAX - MIB ? "w" : "w8", error));
    TRY(flat_store_open(store, arena, (struct flat_layout){&w->elements}, entry->dtype,
                        SHAPE_OF(&entry->shape), error));
    for (int64_t i = entry->shape.rank - 1,
                 left = w->page.piece_height * w->page.width * w->page.samples;
         i >= 0; i--)
        left /= w->chunk[i] = min64(left, entry->shape.dims[i]);
    (*store)->grain = w->chunk;
    return TNSR_OK;
}
