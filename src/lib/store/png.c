/* PNG images as hw or hwc tensors of u8 or u16. */
#include <png.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/spool.h"
#include "store/format.h"

/* libpng reports failure by a long jump, so each function that calls it begins with setjmp. */
struct codec {
    struct bytes rows; /* of an image being written */
    struct bytes *file;
    png_structp png;
    png_infop info;
    int passes;
    int64_t position;
    png_bytep row;
    int64_t row_bytes, row_filled;
    tnsr_error failure;
};

static void on_error(png_structp png, png_const_charp message)
{
    struct codec *codec = png_get_error_ptr(png);
    if (codec->failure.status == TNSR_OK)
        error_set(&codec->failure, TNSR_ERROR_DATA, "%s: PNG: %s", codec->file->label, message);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, png_const_charp message)
{
    (void)png;
    (void)message;
}

static tnsr_status report(const struct codec *codec, tnsr_error *error)
{
    return fail_data(error, "%s", codec->failure.message);
}

static void on_read(png_structp png, png_bytep data, size_t length)
{
    struct codec *codec = png_get_io_ptr(png);
    if (codec->file->read(codec->file, codec->position, data, (int64_t)length, &codec->failure) !=
        TNSR_OK)
        png_error(png, "");
    codec->position += (int64_t)length;
}

static void on_write(png_structp png, png_bytep data, size_t length)
{
    struct codec *codec = png_get_io_ptr(png);
    if (codec->file->write(codec->file, codec->position, data, (int64_t)length, &codec->failure) !=
        TNSR_OK)
        png_error(png, "");
    codec->position += (int64_t)length;
}

static void on_flush(png_structp png)
{
    (void)png;
}

static void codec_free(void *object)
{
    struct codec *codec = object;
    if (codec->rows.write)
        png_destroy_write_struct(&codec->png, &codec->info);
    else
        png_destroy_read_struct(&codec->png, &codec->info, NULL);
    free(codec->row);
}

static tnsr_status codec_create(struct codec **out, struct arena *arena, struct bytes *file,
                                struct bytes rows, tnsr_error *error)
{
    struct codec *codec = *out = ARENA_NEW(arena, struct codec, 1);
    TRY_ALLOC(codec, error);
    *codec = (struct codec){rows, file};
    TRY(arena_defer(arena, codec_free, codec, error));
    codec->png = (rows.write ? png_create_write_struct : png_create_read_struct)(
        PNG_LIBPNG_VER_STRING, codec, on_error, on_warning);
    TRY_ALLOC(codec->png && (codec->info = png_create_info_struct(codec->png)), error);
    return TNSR_OK;
}

static tnsr_status read_header(struct codec *codec, tnsr_error *error)
{
    if (setjmp(png_jmpbuf(codec->png)))
        return report(codec, error);
    png_set_read_fn(codec->png, codec, on_read);
    png_read_info(codec->png, codec->info);
    if (png_get_color_type(codec->png, codec->info) == PNG_COLOR_TYPE_PALETTE)
        png_set_palette_to_rgb(codec->png);
    else if (png_get_bit_depth(codec->png, codec->info) < 8)
        png_set_expand_gray_1_2_4_to_8(codec->png);
    png_set_swap(codec->png);
    codec->passes = png_set_interlace_handling(codec->png);
    png_read_update_info(codec->png, codec->info);
    codec->row_bytes = (int64_t)png_get_rowbytes(codec->png, codec->info);
    return TNSR_OK;
}

static tnsr_status png_open(struct container *container, tnsr_error *error)
{
    struct codec *codec;
    struct tensor_entry *entry;
    TRY(input_make_seekable(container->input, error));
    TRY(codec_create(&codec, container->arena, &container->input->bytes, (struct bytes){0}, error));
    TRY(read_header(codec, error));
    TRY(container_add(container, NULL, &entry, error));
    const int channels = png_get_channels(codec->png, codec->info);
    entry->dtype = png_get_bit_depth(codec->png, codec->info) == 16 ? TNSR_U16 : TNSR_U8;
    entry->shape = (struct shape){channels == 1 ? 2 : 3,
                                  {png_get_image_height(codec->png, codec->info),
                                   png_get_image_width(codec->png, codec->info), channels}};
    return layout_parse(channels == 1 ? "hw" : "hwc", &entry->layout, error);
}

/* Each pass of an interlaced image adds to the rows that the spool already holds. */
static tnsr_status read_rows(struct codec *codec, int64_t height, struct spool *spool,
                             tnsr_error *error)
{
    if (setjmp(png_jmpbuf(codec->png)))
        return report(codec, error);
    for (int64_t line = 0; line < codec->passes * height; line++) {
        const int64_t offset = line % height * codec->row_bytes;
        if (line >= height)
            TRY(spool->bytes.read(&spool->bytes, offset, codec->row, codec->row_bytes, error));
        png_read_row(codec->png, codec->row, NULL);
        TRY(spool_reserve(spool, offset + codec->row_bytes, error));
        TRY(spool->bytes.write(&spool->bytes, offset, codec->row, codec->row_bytes, error));
    }
    png_read_end(codec->png, NULL);
    return TNSR_OK;
}

static tnsr_status png_open_store(struct container *container, const struct tensor_entry *entry,
                                  struct arena *arena, struct store **store, tnsr_error *error)
{
    struct codec *codec;
    struct spool *spool;
    TRY(codec_create(&codec, arena, &container->input->bytes, (struct bytes){0}, error));
    TRY(read_header(codec, error));
    TRY_ALLOC(codec->row = calloc((size_t)codec->row_bytes, 1), error);
    TRY(spool_create(&spool, arena, container->options->spool_memory, error));
    TRY(read_rows(codec, entry->shape.dims[0], spool, error));
    return flat_store_open(store, arena, (struct flat_layout){&spool->bytes}, entry->dtype,
                           &entry->shape, error);
}

static tnsr_status write_row(struct codec *codec, tnsr_error *error)
{
    if (setjmp(png_jmpbuf(codec->png)))
        return report(codec, error);
    png_write_row(codec->png, codec->row);
    codec->row_filled = 0;
    return TNSR_OK;
}

static tnsr_status write_rows(struct bytes *rows, int64_t offset, const void *from, int64_t count,
                              tnsr_error *error)
{
    (void)offset;
    struct codec *codec = (struct codec *)rows;
    for (int64_t done = 0, taken; done < count; done += taken) {
        taken = min64(count - done, codec->row_bytes - codec->row_filled);
        copy_bytes(codec->row + codec->row_filled, (const char *)from + done, taken);
        if ((codec->row_filled += taken) == codec->row_bytes)
            TRY(write_row(codec, error));
    }
    return TNSR_OK;
}

static int64_t channels_of(const struct shape *shape)
{
    return shape->rank == 2 ? 1 : shape->rank == 3 ? shape->dims[2] : 0;
}

static int colour_type(int64_t channels)
{
    return (channels > 2 ? PNG_COLOR_MASK_COLOR : 0) | (channels % 2 ? 0 : PNG_COLOR_MASK_ALPHA);
}

static tnsr_status write_header(struct codec *codec, const struct tensor_entry *entry,
                                tnsr_error *error)
{
    if (setjmp(png_jmpbuf(codec->png)))
        return report(codec, error);
    png_set_write_fn(codec->png, codec, on_write, on_flush);
    png_set_IHDR(codec->png, codec->info, (png_uint_32)entry->shape.dims[1],
                 (png_uint_32)entry->shape.dims[0], dtype_bits(entry->dtype),
                 colour_type(channels_of(&entry->shape)), PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_write_info(codec->png, codec->info);
    png_set_swap(codec->png);
    return TNSR_OK;
}

static tnsr_status png_begin(struct writer *writer, tnsr_error *error)
{
    const struct tensor_entry *entry = writer->entries[0];
    const int64_t channels = channels_of(&entry->shape);
    const char *path = writer->file->path;
    if (channels < 1 || channels > 4 || shape_count(&entry->shape) == 0 ||
        max64(entry->shape.dims[0], entry->shape.dims[1]) > PNG_USER_WIDTH_MAX ||
        (entry->layout != layout_nd && entry->shape.rank == 3 &&
         strcmp(entry->layout->name, "hwc") != 0))
        return fail_usage(error,
                          "%s: a PNG holds an hw or hwc tensor of 1 to 4 channels and 1 to %d "
                          "pixels a side, not %s %s",
                          path, PNG_USER_WIDTH_MAX, entry->layout->name, SHAPE_TEXT(&entry->shape));
    if (entry->dtype != TNSR_U8 && entry->dtype != TNSR_U16)
        return with_hint(
            fail_usage(error, "%s: a PNG holds u8 or u16, not %s", path, dtype_name(entry->dtype)),
            error, "give --dtype u8; a float matrix is drawn as a heat map");
    return TNSR_OK;
}

static tnsr_status png_create_store(struct writer *writer, int index, struct arena *arena,
                                    struct store **store, tnsr_error *error)
{
    const struct tensor_entry *entry = writer->entries[index];
    const struct bytes rows = {
        .write = write_rows, .access = BYTES_FORWARD, .label = writer->file->path};
    struct codec *codec;
    TRY(codec_create(&codec, writer->arena, writer->bytes, rows, error));
    writer->state = codec;
    codec->row_bytes = entry->shape.dims[1] * channels_of(&entry->shape) * dtype_size(entry->dtype);
    TRY_ALLOC(codec->row = bulk_alloc(codec->row_bytes), error);
    TRY(write_header(codec, entry, error));
    return flat_store_open(store, arena, (struct flat_layout){&codec->rows}, entry->dtype,
                           &entry->shape, error);
}

static tnsr_status png_end(struct writer *writer, tnsr_error *error)
{
    struct codec *codec = writer->state;
    if (setjmp(png_jmpbuf(codec->png)))
        return report(codec, error);
    png_write_end(codec->png, NULL);
    return TNSR_OK;
}

const struct format format_png = {"png",
                                  "a PNG image",
                                  ".png",
                                  .has_signature = true,
                                  .open = png_open,
                                  .open_store = png_open_store,
                                  .begin = png_begin,
                                  .create_store = png_create_store,
                                  .end = png_end};
