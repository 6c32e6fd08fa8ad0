/* A TIFF file's pages as tensors: one, where they are all alike, and else one for each. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "store/tiff/tiff.h"

extern const struct format format_tiff_pages;

struct survey {
    struct container *container;
    struct tiff_file *file;
    struct tiff_handle handle;
    struct tiff_page first;
    const char *description;
    bool are_alike;
};

static int64_t page_bytes(const struct tiff_page *page)
{
    return page->height * page->width * page->samples * dtype_size(page->dtype);
}

static struct shape page_shape(const struct tiff_page *page, bool planes_lead)
{
    return planes_lead ? (struct shape){3, {page->samples, page->height, page->width}}
                       : (struct shape){page->samples > 1 ? 3 : 2,
                                        {page->height, page->width, page->samples}};
}

/* Where the page's elements lie as they are, one after another; or -1. */
static int64_t plain_offset(TIFF *tiff, const struct tiff_page *page)
{
    uint16_t bit_order = 0;
    const uint64_t start = libtiff.TIFFGetStrileOffset(tiff, 0);
    uint64_t end = start;
    libtiff.TIFFGetFieldDefaulted(tiff, TIFFTAG_FILLORDER, &bit_order);
    if (page->unsupported[0] || page->compression != COMPRESSION_NONE || page->is_tiled ||
        page->has_planes || page->bits % 8 || bit_order != FILLORDER_MSB2LSB || start == 0 ||
        start > SHAPE_MAX_COUNT)
        return -1;
    for (int64_t row = 0, strip = 0; row < page->height; row += page->piece_height, strip++) {
        const uint64_t bytes = (uint64_t)(page_bytes(page) / page->height *
                                          min64(page->piece_height, page->height - row));
        if (libtiff.TIFFGetStrileOffset(tiff, (uint32_t)strip) != end ||
            libtiff.TIFFGetStrileByteCount(tiff, (uint32_t)strip) < bytes)
            return -1;
        end += bytes;
    }
    return (int64_t)start;
}

static void note_spacing(struct survey *s, const struct tiff_page *page)
{
    struct tiff_file *file = s->file;
    const int64_t offset =
        file->count == 0 || file->stride ? plain_offset(s->handle.tiff, page) : -1;
    if (file->count == 0)
        file->offset = offset;
    if (file->count <= 1)
        file->stride = file->count ? offset - file->offset : page_bytes(page);
    if (offset < 0 || file->stride <= 0 || (offset - file->offset) % file->stride ||
        (offset - file->offset) / file->stride != file->count || !s->are_alike)
        file->stride = 0;
}

static tnsr_status add_page(struct survey *s, tnsr_error *error)
{
    struct container *container = s->container;
    struct tiff_file *file = s->file;
    struct tiff_page page;
    struct tensor_entry *entry;
    tiff_page_describe(&s->handle, &page);
    if (file->count == 0)
        s->first = page;
    s->are_alike &= page.height == s->first.height && page.width == s->first.width &&
                    page.samples == s->first.samples && page.dtype == s->first.dtype &&
                    strcmp(page.unsupported, s->first.unsupported) == 0;
    const struct shape shape = page_shape(&page, false);
    const char *name = arena_printf(container->arena, "%d", file->count);
    TRY_ALLOC(name && ARENA_GROW(container->input->arena, file->directories, file->count), error);
    TRY(container_add_tensor(container, name, page.dtype, &shape, &entry, error));
    note_spacing(s, &page);
    entry->location = file->count;
    file->directories[file->count++] = libtiff.TIFFCurrentDirOffset(s->handle.tiff);
    TRY(layout_parse(shape.rank == 2 ? "hw" : "hwc", &entry->layout, error));
    return page.unsupported[0]
               ? entry_refuse(entry, container->arena, error, "%s", page.unsupported)
               : TNSR_OK;
}

/* tifffile's is {"shape": [2, 3]} or, from long ago, shape=(2, 3). */
static bool read_listed_shape(const char *at, struct shape *shape)
{
    const char *key = *at == '{'                       ? strstr(at, "\"shape\"")
                      : text_starts_with(at, "shape=") ? at
                                                       : NULL;
    if (!key || !(at = strpbrk(key, "[(")))
        return false;
    for (at++, shape->rank = 0; !text_accept(&at, "]") && !text_accept(&at, ")");
         text_accept(&at, ",")) {
        if (*at < '0' || *at > '9' || shape->rank == TNSR_MAX_RANK)
            return false;
        shape->dims[shape->rank++] = strtoll(at, (char **)&at, 10);
    }
    return true;
}

static int64_t imagej_count(const char *description, const char *key)
{
    const char *line = strstr(description, key);
    return line ? max64(min64(strtoll(line + strlen(key), NULL, 10), INT32_MAX), 1) : 1;
}

/* ImageJ's has lines such as slices=10. Its channels may be the samples of a page. */
static bool read_imagej_shape(const char *description, const struct tiff_page *page,
                              struct shape *shape)
{
    if (!text_starts_with(description, "ImageJ="))
        return false;
    const int64_t images = imagej_count(description, "\nimages="),
                  channels = imagej_count(description, "\nchannels=");
    const bool in_planes = page->has_planes && channels == page->samples;
    int64_t counts[] = {1, imagej_count(description, "\nframes="),
                        imagej_count(description, "\nslices="), in_planes ? 1 : channels};
    const struct shape own = page_shape(page, in_planes);
    counts[0] = images / channels / counts[1] / counts[2];
    shape->rank = 0;
    for (int i = 0; i < COUNT_OF(counts); i++)
        if (counts[i] > 1)
            shape->dims[shape->rank++] = counts[i];
    COPY_ITEMS(shape->dims + shape->rank, own.dims, own.rank);
    shape->rank += own.rank;
    return true;
}

/* Extents of 1 do not count. */
static bool ends_with(const struct shape *shape, struct shape page)
{
    for (int at = shape->rank; page.rank > 0; page.rank--) {
        while (at > 0 && shape->dims[at - 1] == 1)
            at--;
        if (page.dims[page.rank - 1] > 1 &&
            (at == 0 || shape->dims[--at] != page.dims[page.rank - 1]))
            return false;
    }
    return true;
}

/* A description counts only if it fits all the pages, as programs that change a file copy it too. A
 * very large stack has a directory for just its first, which the rest follow. */
static tnsr_status find_shape(struct survey *s, struct shape *shape, tnsr_error *error)
{
    struct tiff_file *file = s->file;
    const struct shape page = page_shape(&s->first, false);
    const bool is_listed = read_listed_shape(s->description, shape);
    const bool has_shape = (is_listed || read_imagej_shape(s->description, &s->first, shape)) &&
                           shape_check(shape, TNSR_ERROR_DATA, NULL) == TNSR_OK;
    const bool planes_lead =
        has_shape && s->first.has_planes && ends_with(shape, page_shape(&s->first, true));
    const bool is_described = planes_lead || (has_shape && ends_with(shape, page));
    const int64_t pages = is_described ? shape_count(shape) / shape_count(&page) : 0;
    if (pages > file->count && !(file->count == 1 && file->stride))
        return fail_data(error,
                         "%s: truncated: its description has %" PRId64 " pages, but it has %d",
                         s->container->input->path, pages, file->count);
    if (is_described && pages >= file->count) {
        file->planes_lead = planes_lead;
        return TNSR_OK;
    }
    *shape = (struct shape){file->count > 1, {file->count}};
    COPY_ITEMS(shape->dims + shape->rank, page.dims, page.rank);
    shape->rank += page.rank;
    return TNSR_OK;
}

static tnsr_status join_pages(struct survey *s, tnsr_error *error)
{
    struct container *container = s->container;
    struct tensor_entry *entry = container->entries[0];
    const struct tiff_file *file = s->file;
    struct shape shape;
    int64_t end;
    container->count = 1;
    entry->name = NULL;
    if (!entry->unsupported)
        TRY(find_shape(s, &shape, error));
    if (entry->unsupported)
        return TNSR_OK;
    const int64_t pages = shape_count(&shape) / ELEMENT_COUNT(&entry->shape);
    if (!shape_equal(&shape, SHAPE_OF(&entry->shape)) || file->planes_lead)
        entry->layout = layout_nd;
    TRY(shape_check(&shape, TNSR_ERROR_DATA, error));
    TRY(extents_keep(&entry->shape, container->arena, &shape, error));
    if (__builtin_mul_overflow(pages - 1, file->stride, &end) ||
        __builtin_add_overflow(end, file->offset + page_bytes(&s->first), &end))
        end = INT64_MAX;
    return file->stride ? container_check_end(container, entry, end, error) : TNSR_OK;
}

static tnsr_status list_pages(struct survey *s, tnsr_error *error)
{
    struct container *container = s->container;
    struct input *input = container->input;
    const char *description = "";
    TRY(tiff_handle_open(&s->handle, &input->bytes, input->size, "rmO", error));
    TIFF *tiff = s->handle.tiff;
    libtiff.TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &description);
    TRY_ALLOC(s->description = arena_printf(input->arena, "%s", description), error);
    s->file->big_endian = libtiff.TIFFIsByteSwapped(tiff);
    TRY(add_page(s, error));
    while (!libtiff.TIFFLastDirectory(tiff)) {
        TRY(tiff_check(&s->handle, libtiff.TIFFReadDirectory(tiff), error));
        TRY(add_page(s, error));
    }
    /* libtiff takes a directory that is cut short for the last. */
    TRY(tiff_check(&s->handle, !s->handle.has_run_out, error));
    if (s->are_alike)
        return join_pages(s, error);
    container->format = &format_tiff_pages;
    return TNSR_OK;
}

static tnsr_status tiff_open(struct container *container, tnsr_error *error)
{
    struct survey survey = {container, ARENA_NEW(container->input->arena, struct tiff_file, 1),
                            .are_alike = true};
    TRY_ALLOC(container->state = survey.file, error);
    TRY(input_make_seekable(container->input, error));
    const tnsr_status status = list_pages(&survey, error);
    tiff_handle_close(&survey.handle);
    return status;
}

static tnsr_status tiff_probe(struct input *input, bool *matches, tnsr_error *error)
{
    (void)error;
    *matches = input_starts_with(input, "II*\0", 4) || input_starts_with(input, "MM\0*", 4) ||
               input_starts_with(input, "II+\0", 4) || input_starts_with(input, "MM\0+", 4);
    return TNSR_OK;
}

const struct format format_tiff = {.name = "tiff",
                                   .alias = "tif",
                                   .stacks = true,
                                   .title = "a TIFF image",
                                   .extensions = ".tif .tiff",
                                   .gives_way = true,
                                   .seeks = true,
                                   .can.codecs = {FILTER_GZIP, FILTER_ZSTD},
                                   .probe = tiff_probe,
                                   .open = tiff_open,
                                   .open_store = tiff_open_store,
                                   .create_store = tiff_create_store};
const struct format format_tiff_pages = {.name = "tiff",
                                         .title = "a TIFF file",
                                         .stacks = true,
                                         .is_container = true,
                                         .open = tiff_open,
                                         .open_store = tiff_open_store};
