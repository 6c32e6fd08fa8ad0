/* A TIFF file's pages as tensors: one, where they are all alike, and else one for each. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/tiff/tiff.h"

extern const struct format format_tiff_pages;

struct survey {
    struct container *container;
    struct tiff_file *file;
    struct tiff_handle handle;
    struct tiff_page first;
    struct tiff_tags tags; /* of the first page */
    const char *description;
    bool are_alike;
};

static int64_t page_bytes(const struct tiff_page *page)
{
    return page->height * page->width * page->samples * dtype_size(page->dtype);
}

static struct shape page_shape(const struct tiff_page *page)
{
    return (struct shape){page->samples > 1 ? 3 : 2, {page->height, page->width, page->samples}};
}

/* Where the page's elements lie as they are, one after another; or -1. */
static int64_t plain_offset(TIFF *tiff, const struct tiff_page *page)
{
    const uint64_t start = libtiff.TIFFGetStrileOffset(tiff, 0);
    uint64_t end = start;
    if (page->unsupported[0] || page->compression != COMPRESSION_NONE || page->is_tiled ||
        page->has_planes || page->bits % 8 || page->has_reversed_bits || start == 0 ||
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
        (offset - file->offset) / file->stride != file->count || !s->are_alike ||
        file->predictor != PREDICTOR_NONE)
        file->stride = 0;
}

/* An overview has its own colours, but the no-data value and the scale of the first page. */
static tnsr_status apply_own_tags(struct survey *s, const struct tiff_page *page,
                                  struct tensor_entry *entry, tnsr_error *error)
{
    struct arena scratch = {0};
    struct tiff_tags tags;
    if (entry->location == 0)
        return tiff_apply_tags(s->container, &s->tags, page, entry, error);
    tnsr_status status = tiff_tags_read(s->container->input, s->file->directories[entry->location],
                                        &scratch, &tags, error);
    if (status == TNSR_OK)
        status = tiff_apply_tags(s->container, &tags, page, entry, error);
    if (status == TNSR_OK && page->dtype == s->first.dtype &&
        tiff_tag_number(s->container->input, &tags, TIFFTAG_SUBFILETYPE, 0) &
            FILETYPE_REDUCEDIMAGE) {
        entry->attributes = s->container->entries[0]->attributes;
        entry->storage.absent_value = s->container->entries[0]->storage.absent_value;
    }
    arena_free(&scratch);
    return status;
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
    const struct shape shape = page_shape(&page);
    const char *name = arena_printf(container->arena, "%d", file->count);
    TRY_ALLOC(name && ARENA_GROW(container->input->arena, file->directories, file->count), error);
    TRY(container_add_tensor(container, name, page.dtype, &shape, &entry, error));
    note_spacing(s, &page);
    entry->location = file->count;
    file->directories[file->count++] = libtiff.TIFFCurrentDirOffset(s->handle.tiff);
    TRY(layout_parse(shape.rank == 2 ? "hw" : "hwc", &entry->layout, error));
    if (page.unsupported[0])
        return entry_refuse(entry, container->arena, error, "%s", page.unsupported);
    return file->count == 1 || !s->are_alike ? apply_own_tags(s, &page, entry, error) : TNSR_OK;
}

/* A very large stack has a directory for just its first page, which the rest follow. Any other
 * page that lacks its fellows was saved from the stack by a program that copied the description. */
static bool has_pages_after_first(const struct survey *s)
{
    enum { PADDING = 16 };
    const struct tiff_file *file = s->file;
    const int64_t end = file->offset + page_bytes(&s->first),
                  directory = (int64_t)file->directories[0];
    return file->count == 1 && file->stride &&
           (directory < end ? s->container->input->size - end >= min64(PADDING, file->stride)
                            : directory - end >= file->stride);
}

static tnsr_status take_series(struct survey *s, const struct tiff_series *series,
                               struct tensor_entry *entry, tnsr_error *error)
{
    struct arena *arena = s->container->arena;
    const bool is_one_page =
        shape_equal(&series->shape, SHAPE_OF(&entry->shape)) && !series->planes_lead;
    s->file->planes_lead = series->planes_lead;
    entry->layout = is_one_page ? entry->layout : layout_nd;
    TRY(shape_check(&series->shape, TNSR_ERROR_DATA, error));
    if (series->axes[0] && !is_one_page) {
        entry->axes = ARENA_NEW(arena, struct entry_axis, series->shape.rank);
        TRY_ALLOC(entry->axes, error);
    }
    for (int i = 0; entry->axes && i < series->shape.rank; i++) {
        entry->axes[i].name = arena_text(arena, series->axes + i, 1);
        TRY_ALLOC(entry->axes[i].name, error);
    }
    return extents_keep(&entry->shape, arena, &series->shape, error);
}

/* Each image of an OME-TIFF that has several is a tensor. */
static tnsr_status list_images(struct survey *s, const struct tiff_series *series, int count,
                               tnsr_error *error)
{
    struct container *container = s->container;
    const struct tensor_entry first = *container->entries[0];
    container->format = &format_tiff_pages;
    container->count = count;
    for (int64_t i = 0, page = 0; i < count; page += series[i++].pages) {
        struct tensor_entry *entry = container->entries[i];
        const char *name = entry->name;
        *entry = first;
        entry->name = name;
        entry->location = page;
        TRY(take_series(s, &series[i], entry, error));
    }
    return TNSR_OK;
}

/* A description counts only if it fits all the pages, as programs that change a file copy it too.
 */
static tnsr_status join_pages(struct survey *s, tnsr_error *error)
{
    struct container *container = s->container;
    struct tensor_entry *entry = container->entries[0];
    struct tiff_file *file = s->file;
    const struct shape page = page_shape(&s->first);
    const struct tiff_tag *planes = tiff_tag_find(&s->tags, TAG_STK_PLANES);
    struct tiff_series stack, *series = &stack;
    int count = 0;
    int64_t end;
    if (entry_is_tensor(entry))
        TRY(tiff_describe_ome(s->description, &s->first, container, &series, &count, error));
    if (count > 1)
        return list_images(s, series, count, error);
    container->count = 1;
    entry->name = NULL;
    if (planes && planes->count > file->count) {
        entry->unsupported.hint = "save it as a plain TIFF stack, with ImageJ or tifffile";
        TRY(entry_refuse(entry, container->arena, error, "a MetaMorph STK of %" PRId64 " planes",
                         planes->count));
    }
    if (!entry_is_tensor(entry))
        return TNSR_OK;
    if (count == 0) {
        series = &stack;
        file->is_described = tiff_describe_stack(s->description, &s->first, file->count, series) &&
                             (series->pages == file->count ||
                              (series->pages > file->count && has_pages_after_first(s)));
    }
    if (count == 0 && !file->is_described) {
        stack = (struct tiff_series){{file->count > 1, {file->count}}, .pages = file->count};
        COPY_ITEMS(stack.shape.dims + stack.shape.rank, page.dims, page.rank);
        stack.shape.rank += page.rank;
    }
    TRY(take_series(s, series, entry, error));
    if (__builtin_mul_overflow(series->pages - 1, file->stride, &end) ||
        __builtin_add_overflow(end, file->offset + page_bytes(&s->first), &end))
        end = INT64_MAX;
    return file->stride ? container_check_end(container, entry, end, error) : TNSR_OK;
}

static tnsr_status list_pages(struct survey *s, tnsr_error *error)
{
    struct container *container = s->container;
    struct input *input = container->input;
    const char *description = "";
    TRY(tiff_handle_open(&s->handle, &input->bytes, input->size, error));
    TIFF *tiff = s->handle.tiff;
    libtiff.TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &description);
    s->description = arena_printf(input->arena, "%s", description);
    TRY_ALLOC(s->description, error);
    s->file->big_endian = libtiff.TIFFIsByteSwapped(tiff);
    TRY(tiff_tags_read(input, libtiff.TIFFCurrentDirOffset(tiff), input->arena, &s->tags, error));
    s->file->predictor =
        (int)(tiff_tag_number(input, &s->tags, TIFFTAG_PREDICTOR, PREDICTOR_NONE) & 0xffff);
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
    container->state = survey.file;
    TRY_ALLOC(container->state, error);
    TRY(input_make_seekable(container->input, error));
    const tnsr_status status = list_pages(&survey, error);
    tiff_handle_close(&survey.handle);
    return status;
}

static tnsr_status tiff_probe(struct input *input, enum signature_match *signature,
                              tnsr_error *error)
{
    (void)error;
    const bool matches =
        input_starts_with(input, "II*\0", 4) || input_starts_with(input, "MM\0*", 4) ||
        input_starts_with(input, "II+\0", 4) || input_starts_with(input, "MM\0+", 4);
    *signature = matches ? SIGNATURE_SHORT : SIGNATURE_NONE;
    return TNSR_OK;
}

/* Samples with an odd number of bits are widened, and the tags count on their old number. */
static bool tiff_keeps_tags(const struct tensor_entry *picture)
{
    return !(picture->decoding.appearance && picture->decoding.appearance->is_widened);
}

const struct format format_tiff = {
    .name = "tiff",
    .alias = "tif",
    .title = "a TIFF image",
    .extensions = ".tif .tiff",
    .seeks = true,
    .is_image = true,
    .can = {.codecs = {FILTER_GZIP, FILTER_ZSTD}, .has_attributes = true},
    .keeps_tags = tiff_keeps_tags,
    .find_loss = tiff_find_loss,
    .probe = tiff_probe,
    .open = tiff_open,
    .open_store = tiff_open_store,
    .create_store = tiff_create_store,
    .finish_store = tiff_finish_store};
const struct format format_tiff_pages = {.name = "tiff",
                                         .title = "a TIFF file",
                                         .is_container = true,
                                         .is_image = true,

                                         .open = tiff_open,
                                         .open_store = tiff_open_store};
