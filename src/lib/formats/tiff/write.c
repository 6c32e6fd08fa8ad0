/* Writes a tensor as pages of strips, with its full shape in tifffile's form of description. */
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/tiff/tiff.h"
#include "store/chunked.h"
#include "tensor/packing.h"

enum { STRIP_BYTES = 256 * 1024 };

struct page_writer {
    struct bytes elements; /* they come in order */
    struct tiff_output out;
    struct tiff_page page; /* as its elements come: where it has planes, one of those */
    struct filter filter;
    struct pipeline pipeline;
    int64_t chunk[TNSR_MAX_RANK]; /* a strip */
    int64_t strips_done;
    char *strip; /* one that comes in several writes */
};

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
        if (w->out.big_endian)
            packing_swap_bytes(w->page.dtype, coder.data, bytes / dtype_size(w->page.dtype));
        coder.size = w->page.bits == 1 ? pack_bools(coder.data, bytes / row, row) : bytes;
        status = coded_chunk_make(out, &w->pipeline, &coder, w->elements.label, error);
    }
    coder_free(&coder);
    return status;
}

static tnsr_status commit_strip(struct page_writer *w, const struct coded_chunk *coded,
                                tnsr_error *error)
{
    struct bytes *file = w->out.writer->bytes;
    w->out.end += w->out.strip_sizes[w->strips_done++] = coded->size;
    return file->write(file, w->out.end - coded->size, coded->data, coded->size, error);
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
                                  int64_t count, const struct ticket *ticket, tnsr_error *error)
{
    struct page_writer *w = (struct page_writer *)elements;
    struct strip strip = strip_at(&w->page, offset);
    int64_t head;
    if (!w->pipeline.count)
        head = count;
    else if (strip.start == offset)
        head = 0;
    else
        head = min64(count, strip.start + strip.bytes - offset);
    struct coded_chunk *list = NULL, **last = &list;
    tnsr_status status = TNSR_OK;
    int64_t done = head;
    for (; status == TNSR_OK && (strip = strip_at(&w->page, offset + done)).bytes <= count - done;
         done += strip.bytes) {
        status = encode_strip(w, (const char *)from + done, strip.bytes, last, error);
        if (status == TNSR_OK)
            last = &(*last)->next;
    }
    if (status == TNSR_OK)
        status = ticket_wait(ticket, error);
    if (status == TNSR_OK)
        status = add_to_strips(w, offset, from, head, error);
    for (struct coded_chunk *next; list; list = next) {
        status = status == TNSR_OK ? commit_strip(w, list, error) : status;
        next = list->next;
        free(list);
    }
    TRY(status);
    return add_to_strips(w, offset + done, (const char *)from + done, count - done, error);
}

/* A copy has the pages of its origin, whose tags speak of those. */
static tnsr_status follow_origin(const struct writer *writer, const struct tensor_entry *entry,
                                 struct tiff_page *page, tnsr_error *error)
{
    const struct tiff_file *file = writer->origin->state;
    struct input *input = writer->origin->input;
    struct tiff_tags tags;
    TRY(tiff_tags_read(input, file->directories[entry->request->origin->location], writer->arena,
                       &tags, error));
    page->height = tiff_tag_number(input, &tags, TIFFTAG_IMAGELENGTH, 0);
    page->width = tiff_tag_number(input, &tags, TIFFTAG_IMAGEWIDTH, 0);
    page->samples = tiff_tag_number(input, &tags, TIFFTAG_SAMPLESPERPIXEL, 1);
    page->has_planes = file->planes_lead;
    const double count = (double)page->height * (double)page->width * (double)page->samples;
    if (page->height < 1 || page->width < 1 || count < 1 ||
        count > (double)ELEMENT_COUNT(&entry->shape) ||
        ELEMENT_COUNT(&entry->shape) % (int64_t)count)
        return fail_data(error, "%s: a damaged TIFF: its tags do not fit its pages", input->path);
    return TNSR_OK;
}

/* The last axis is the samples if its label says so or, without a label, if it is 3 or 4 long. */
static tnsr_status plan_page(const struct writer *writer, const struct tensor_entry *entry,
                             struct tiff_page *page, tnsr_error *error)
{
    const char *path = writer->file->path;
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
    if (entry->request->origin)
        TRY(follow_origin(writer, entry, page, error));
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
    const struct tensor_entry *entry = writer->entries[index];
    struct page_writer *w = writer->state = ARENA_NEW(arena, struct page_writer, 1);
    TRY_ALLOC(w, error);
    struct tiff_output *out = &w->out;
    w->elements = (struct bytes){
        .write_in_order = write_elements, .access = BYTES_FORWARD, .label = writer->file->path};
    /* Tags are copied as bytes, and so keep their origin's order of those. */
    *out = (struct tiff_output){writer, entry, .end = TIFF_HEADER_BYTES,
                                .big_endian =
                                    entry->request->origin &&
                                    ((const struct tiff_file *)writer->origin->state)->big_endian};
    TRY(plan_page(writer, entry, &out->page, error));
    if (entry->storage.filter_count) {
        const struct filter *own = &entry->storage.filters[entry->storage.filter_count - 1];
        out->page.compression =
            own->id == FILTER_ZSTD ? COMPRESSION_ZSTD : COMPRESSION_ADOBE_DEFLATE;
        w->filter = codec_filter(codec_find(own->id == FILTER_ZSTD ? FILTER_ZSTD : FILTER_GZIP),
                                 filter_level(own));
        w->pipeline = (struct pipeline){&w->filter, 1, 1};
    }
    w->page = out->page;
    w->page.samples = out->page.has_planes ? 1 : out->page.samples;
    const int64_t planes =
        ELEMENT_COUNT(&entry->shape) / (w->page.height * w->page.width * w->page.samples);
    out->pages = planes * w->page.samples / out->page.samples;
    out->strip_count = planes * ceil_div(w->page.height, w->page.piece_height);
    out->strip_sizes = ARENA_NEW(arena, int64_t, out->strip_count);
    w->strip = arena_alloc(arena, w->page.piece_height, (size_t)row_bytes(&w->page));
    TRY_ALLOC(out->strip_sizes && w->strip, error);

    TRY(flat_store_open(store, arena, (struct flat_layout){&w->elements}, entry->dtype,
                        SHAPE_OF(&entry->shape), error));
    for (int64_t i = entry->shape.rank - 1,
                 left = w->page.piece_height * w->page.width * w->page.samples;
         i >= 0; i--)
        left /= w->chunk[i] = min64(left, entry->shape.dims[i]);
    (*store)->grain = w->chunk;
    return TNSR_OK;
}

tnsr_status tiff_finish_store(struct writer *writer, int index, tnsr_error *error)
{
    (void)index;
    return tiff_write_directories(&((const struct page_writer *)writer->state)->out, error);
}
