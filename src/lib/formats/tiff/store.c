/* The store of a TIFF file's pages. Each thread that reads borrows a handle of its own. */
#include "base/sizes.h"
#include "formats/tiff/tiff.h"
#include "store/handles.h"
#include "store/reshaped.h"
#include "tensor/packing.h"
#include "tensor/strided.h"

struct reader {
    struct tiff_handle handle;
    uint64_t directory; /* that `page` is of */
    struct tiff_page page;
    int predictor;
    struct coder buffers, inflating;
};

/* Its axes are those that number the pages, and then the rows, columns and samples of one. */
struct page_store {
    struct store store;
    struct input *input;
    const struct tiff_file *file;
    const void *absent_value; /* of a sparse file's missing pieces; NULL for 0 */
    const uint64_t *directories;
    int page_axes, row_axis, sample_axis; /* the last is -1 for one sample */
    int64_t chunk[TNSR_MAX_RANK];
    struct handles *readers;
};

static void close_reader(void *object)
{
    struct reader *reader = object;
    tiff_handle_close(&reader->handle);
    coder_free(&reader->buffers);
    coder_free(&reader->inflating);
}

static tnsr_status turn_to(struct reader *r, struct input *input, uint64_t directory,
                           tnsr_error *error)
{
    if (!r->handle.tiff)
        TRY(tiff_handle_open(&r->handle, &input->bytes, input->size, error));
    if (r->directory == directory)
        return TNSR_OK;
    r->directory = 0;
    if (libtiff.TIFFCurrentDirOffset(r->handle.tiff) != directory)
        TRY(tiff_check(&r->handle, libtiff.TIFFSetSubDirectory(r->handle.tiff, directory), error));
    tiff_page_describe(&r->handle, &r->page);
    struct arena scratch = {0};
    struct tiff_tags tags;
    const tnsr_status status = tiff_tags_read(input, directory, &scratch, &tags, error);
    if (status == TNSR_OK)
        r->predictor =
            (int)(tiff_tag_number(input, &tags, TIFFTAG_PREDICTOR, PREDICTOR_NONE) & 0xffff);
    arena_free(&scratch);
    TRY(status);
    r->directory = directory;
    return tiff_check(&r->handle, !r->page.unsupported[0], error);
}

/* The first sample is in the highest bits, and each row begins a new byte. */
static void unpack_rows(char *to, const uint8_t *from, int64_t rows, int64_t count, int bits)
{
    for (int64_t row = 0; row < rows; row++) {
        uint32_t window = 0;
        for (int64_t i = 0, held = 0; i < count; i++, to += ceil_div(bits, 8)) {
            for (; held < bits; held += 8)
                window = window << 8 | *from++;
            copy_bytes(to, &(uint32_t){window >> (held -= bits) & ((1U << bits) - 1)},
                       ceil_div(bits, 8));
        }
    }
}

/* libtiff stops once it has enough bytes, and so may never reach the checksum. A last strip may
 * have been filled up to the size of the others. */
static tnsr_status inflate_piece(const struct page_store *s, struct reader *r, uint32_t number,
                                 char *to, int64_t bytes, int64_t most, tnsr_error *error)
{
    const uint64_t offset = libtiff.TIFFGetStrileOffset(r->handle.tiff, number),
                   size = libtiff.TIFFGetStrileByteCount(r->handle.tiff, number);
    struct coder *coder = &r->inflating;
    if (size > (uint64_t)s->input->size || offset > (uint64_t)s->input->size - size)
        return fail_data(error,
                         "%s: a damaged or truncated TIFF: a strip or a tile lies past its end",
                         s->input->path);
    TRY_ALLOC(coder_reserve(coder, max64((int64_t)size, bytes < most ? most : 0)), error);
    TRY(s->input->bytes.read(&s->input->bytes, (int64_t)offset, coder->data,
                             coder->size = (int64_t)size, error));
    const struct pipeline pipeline = {&(struct filter){FILTER_GZIP}, 1, 1, most};
    const char *failure = pipeline_decode(&pipeline, 0, coder, bytes == most ? to : NULL);
    if (failure && (bytes == most || coder->size < bytes))
        return fail_data(error, "%s: a damaged or truncated TIFF: in a strip or a tile, %s",
                         s->input->path, failure);
    if (bytes < most)
        copy_bytes(to, coder->data, bytes);
    return TNSR_OK;
}

#define ACCUMULATE(type)                   \
    for (int64_t i = step; i < count; i++) \
    ((type *)row)[i] = (type)(((type *)row)[i] + ((type *)row)[i - step])

static void add_up_row(void *row, int64_t count, int64_t step, int size)
{
    switch (size) {
    case 1: ACCUMULATE(uint8_t); break;
    case 2: ACCUMULATE(uint16_t); break;
    case 4: ACCUMULATE(uint32_t); break;
    default: ACCUMULATE(uint64_t);
    }
}

/* The floating-point one has differences of bytes, in planes from the highest byte down. */
static tnsr_status undo_predictor(struct reader *r, char *piece, int64_t rows, int64_t across,
                                  tnsr_error *error)
{
    const int size = dtype_size(r->page.dtype);
    const int64_t step = r->page.has_planes ? 1 : r->page.samples;
    const bool of_floats = r->predictor == PREDICTOR_FLOATINGPOINT;
    if (r->page.bits % 8 || size > 8 || (!of_floats && r->predictor != PREDICTOR_HORIZONTAL))
        return fail_data(error, "%s: the TIFF predictor %d does not suit its samples",
                         r->handle.bytes->label, r->predictor);
    TRY_ALLOC(coder_reserve(&r->inflating, across * size), error);
    for (char *row = piece; row < piece + rows * across * size; row += across * size) {
        add_up_row(row, of_floats ? across * size : across, step, of_floats ? 1 : size);
        if (!of_floats)
            continue;
        shuffle_bytes(r->inflating.data, row, across, size, false);
        packing_swap_bytes(r->page.dtype, memcpy(row, r->inflating.data, (size_t)(across * size)),
                           across);
    }
    return TNSR_OK;
}

static tnsr_status decode_piece(const struct page_store *s, struct reader *r, uint32_t number,
                                char *to, int64_t rows, int64_t across, tnsr_error *error)
{
    const struct tiff_page *page = &r->page;
    const int64_t row_bytes = ceil_div(across * page->bits, 8), bytes = rows * row_bytes;
    const int how = page->compression;
    const bool inflates = (how == COMPRESSION_ADOBE_DEFLATE || how == COMPRESSION_DEFLATE) &&
                          !page->has_reversed_bits;
    /* libtiff knows the predictor only under some codecs. */
    const bool predicts =
        r->predictor != PREDICTOR_NONE && (inflates || how == COMPRESSION_NONE ||
                                           how == COMPRESSION_PACKBITS || how == COMPRESSION_LERC);
    if (inflates) {
        TRY(inflate_piece(s, r, number, to, bytes, page->piece_height * row_bytes, error));
    } else {
        const tmsize_t made =
            (page->is_tiled ? libtiff.TIFFReadEncodedTile
                            : libtiff.TIFFReadEncodedStrip)(r->handle.tiff, number, to, bytes);
        TRY(tiff_check(&r->handle, made == bytes && r->handle.failure.status == TNSR_OK, error));
    }
    /* libtiff has swapped the bytes, which in planes have no order to swap. */
    const bool is_in_planes = predicts && r->predictor == PREDICTOR_FLOATINGPOINT;
    if (s->file->big_endian && page->bits % 8 == 0 && inflates != is_in_planes)
        packing_swap_bytes(page->dtype, to, rows * across);
    return predicts ? undo_predictor(r, to, rows, across, error) : TNSR_OK;
}

/* A sparse file gives such a piece neither an offset nor a size. */
static bool fill_if_absent(const struct page_store *s, struct reader *r, uint32_t number, char *to,
                           int64_t count)
{
    const int size = dtype_size(s->store.dtype);
    if (libtiff.TIFFGetStrileOffset(r->handle.tiff, number) ||
        libtiff.TIFFGetStrileByteCount(r->handle.tiff, number) ||
        r->handle.failure.status != TNSR_OK || r->handle.has_run_out)
        return false;
    zero_bytes(to, count * size);
    for (int64_t i = 0; s->absent_value && i < count; i++)
        copy_bytes(to + i * size, s->absent_value, size);
    return true;
}

/* Cuts a page's last strip short, as the file does. */
static tnsr_status read_piece(const struct page_store *s, struct reader *r, struct box *piece,
                              const struct box *box, char *to, tnsr_error *error)
{
    const struct tiff_page *page = &r->page;
    const int64_t row = piece->start[s->row_axis], column = piece->start[s->row_axis + 1];
    const int64_t plane = page->has_planes ? piece->start[s->sample_axis] : 0;
    const int64_t number =
        (plane * ceil_div(page->height, page->piece_height) + row / page->piece_height) *
            ceil_div(page->width, page->piece_width) +
        column / page->piece_width;
    const int64_t rows = piece->count[s->row_axis] =
        page->is_tiled ? page->piece_height : min64(page->piece_height, page->height - row);
    const int64_t across = box_count(piece) / rows;
    bool is_packed = page->bits % 8;
    const bool is_direct = !is_packed && box_equal(piece, box);
    if (!is_direct)
        TRY_ALLOC(coder_reserve(&r->buffers, box_count(piece) * dtype_size(page->dtype)), error);
    char *decoded = is_direct ? to : r->buffers.data;
    if (fill_if_absent(s, r, (uint32_t)number, decoded, rows * across))
        is_packed = false;
    else
        TRY(decode_piece(s, r, (uint32_t)number, decoded, rows, across, error));
    if (is_packed)
        unpack_rows(r->buffers.spare, (const uint8_t *)r->buffers.data, rows, across, page->bits);
    if (!is_direct)
        box_copy_common(box, to, piece, is_packed ? r->buffers.spare : r->buffers.data,
                        dtype_size(page->dtype));
    return TNSR_OK;
}

/* Pages that are alike may still be cut differently. */
static void find_grid(const struct page_store *s, const struct tiff_page *page, int64_t *grid)
{
    for (int i = 0; i < s->store.shape.rank; i++) {
        if (i == s->row_axis)
            grid[i] = page->piece_height;
        else if (i == s->row_axis + 1)
            grid[i] = page->piece_width;
        else if (i == s->sample_axis && !page->has_planes)
            grid[i] = page->samples;
        else
            grid[i] = 1;
    }
}

static tnsr_status read_pages(const struct page_store *s, struct reader *r, const struct box *box,
                              char *to, tnsr_error *error)
{
    const int64_t *dims = s->store.shape.dims;
    int64_t index[TNSR_MAX_RANK] = {0}, grid[TNSR_MAX_RANK];
    struct box part = *box;
    do {
        int64_t page = 0;
        for (int i = 0; i < s->page_axes; i++) {
            part.count[i] = 1;
            page = page * dims[i] + (part.start[i] = box->start[i] + index[i] * box->step[i]);
        }
        TRY(turn_to(r, s->input, s->directories[page], error));
        if (r->page.dtype != s->store.dtype ||
            r->page.samples != (s->sample_axis < 0 ? 1 : dims[s->sample_axis]))
            return fail_data(error, "%s: it changed while it was being read", s->input->path);
        find_grid(s, &r->page, grid);
        struct box cell = box_first_cell(&part, grid), piece;
        do
            TRY(read_piece(s, r, (piece = cell, &piece), box, to, error));
        while (box_next_cell(&part, &cell));
    } while (index_advance(s->page_axes, index, box->count));
    return TNSR_OK;
}

static tnsr_status page_store_read(struct store *store, const struct box *box, void *to,
                                   tnsr_error *error)
{
    struct page_store *s = (struct page_store *)store;
    struct reader *reader = handles_take(s->readers);
    TRY_ALLOC(reader, error);
    return handles_give_back(s->readers, reader, read_pages(s, reader, box, to, error));
}

/* The axes that number the pages are the entry's own, where it has such. */
static void lay_out(struct page_store *s, const struct tensor_entry *entry,
                    const struct tiff_page *page, bool planes_lead)
{
    struct shape *shape = &s->store.shape;
    const int64_t pages =
        ELEMENT_COUNT(&entry->shape) / (page->height * page->width * page->samples);
    const int own_rank = page->samples > 1 ? 3 : 2,
              leading = (int)max64(entry->shape.rank - own_rank, 0);
    *shape = dims_count(leading, entry->shape.dims) == pages
                 ? shape_make(leading, entry->shape.dims)
                 : (struct shape){1, {pages}};
    s->page_axes = shape->rank;
    s->row_axis = shape->rank + planes_lead;
    if (page->samples == 1)
        s->sample_axis = -1;
    else if (planes_lead)
        s->sample_axis = shape->rank;
    else
        s->sample_axis = shape->rank + 2;
    shape->rank += own_rank;
    for (int i = s->page_axes; i < shape->rank; i++) {
        if (i == s->sample_axis)
            shape->dims[i] = page->samples;
        else if (i == s->row_axis)
            shape->dims[i] = page->height;
        else
            shape->dims[i] = page->width;
    }
    find_grid(s, page, s->chunk);
}

static tnsr_status open_plain(struct page_store *s, const struct tiff_file *file,
                              struct arena *arena, struct store **store, tnsr_error *error)
{
    const struct shape *shape = &s->store.shape;
    const int size = dtype_size(s->store.dtype);
    const int64_t page_bytes =
        dims_count(shape->rank - s->page_axes, shape->dims + s->page_axes) * size;
    int64_t *strides = ARENA_NEW(arena, int64_t, shape->rank);
    TRY_ALLOC(strides, error);
    dims_strides(shape->rank, shape->dims, strides);
    for (int i = 0; i < shape->rank; i++)
        strides[i] =
            i < s->page_axes ? strides[i] * size / page_bytes * file->stride : strides[i] * size;
    const struct flat_layout layout = {&s->input->bytes, file->offset, file->big_endian,
                                       .strides = file->stride == page_bytes ? NULL : strides};
    return flat_store_open(store, arena, layout, s->store.dtype, shape, error);
}

tnsr_status tiff_open_store(struct container *container, const struct tensor_entry *entry,
                            struct arena *arena, struct store **store, tnsr_error *error)
{
    const struct tiff_file *file = container->state;
    struct page_store *s = ARENA_NEW(arena, struct page_store, 1);
    TRY_ALLOC(s, error);
    *s = (struct page_store){{.read = page_store_read,
                              .dtype = entry->dtype,
                              .access = STORE_CHUNKED,
                              .cost = container->input->bytes.cost,
                              .chunk = s->chunk,
                              .label = container->input->path},
                             container->input,
                             file,
                             entry->storage.absent_value,
                             file->directories + entry->location};
    TRY(handles_create(&s->readers, arena, sizeof(struct reader), close_reader, error));
    struct reader *first = handles_take(s->readers);
    TRY_ALLOC(first, error);
    const tnsr_status status = turn_to(first, s->input, s->directories[0], error);
    if (status == TNSR_OK)
        lay_out(s, entry, &first->page, file->planes_lead);
    TRY(handles_give_back(s->readers, first, status));
    *store = &s->store;
    if (file->stride)
        TRY(open_plain(s, file, arena, store, error));
    if (shape_equal(&s->store.shape, SHAPE_OF(&entry->shape)))
        return TNSR_OK;
    const struct reshaping reshaping = {s->store.shape.dims, s->store.shape,
                                        *SHAPE_OF(&entry->shape)};
    return reshaped_store_open(store, arena, *store, &reshaping, error);
}
