/* PNG images as hw or hwc tensors of u8 or u16. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/spool.h"
#include "formats/exif.h"
#include "formats/png_state.h"
#include "io/cursor.h"

static void on_error(png_structp png, png_const_charp message)
{
    struct png_state *state = png_get_error_ptr(png);
    if (state->failure.status == TNSR_OK)
        error_set(&state->failure, TNSR_ERROR_DATA, "%s: PNG: %s", state->file->label, message);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, png_const_charp message)
{
    (void)png;
    (void)message;
}

tnsr_status png_state_fail(const struct png_state *state, tnsr_error *error)
{
    return fail_data(error, "%s", state->failure.message);
}

static void on_read(png_structp png, png_bytep data, size_t length)
{
    struct png_state *state = png_get_io_ptr(png);
    if (state->file->read(state->file, state->position, data, (int64_t)length, &state->failure) !=
        TNSR_OK)
        png_error(png, "");
    state->position += (int64_t)length;
}

static void state_free(void *object)
{
    struct png_state *state = object;
    if (state->writes)
        png_destroy_write_struct(&state->png, &state->info);
    else
        png_destroy_read_struct(&state->png, &state->info, NULL);
    free(state->row);
}

tnsr_status png_state_create(struct png_state **out, struct arena *arena, struct bytes *file,
                             bool writes, tnsr_error *error)
{
    struct png_state *state = *out = ARENA_NEW(arena, struct png_state, 1);
    TRY_ALLOC(state, error);
    *state = (struct png_state){file, writes};
    TRY(arena_defer(arena, state_free, state, error));
    state->png = (writes ? png_create_write_struct : png_create_read_struct)(
        PNG_LIBPNG_VER_STRING, state, on_error, on_warning);
    TRY_ALLOC(state->png, error);
    state->info = png_create_info_struct(state->png);
    TRY_ALLOC(state->info, error);
    return TNSR_OK;
}

static tnsr_status read_header(struct png_state *state, tnsr_error *error)
{
    if (setjmp(png_jmpbuf(state->png)))
        return png_state_fail(state, error);
    png_set_read_fn(state->png, state, on_read);
    png_read_info(state->png, state->info);
    state->has_palette = png_get_color_type(state->png, state->info) == PNG_COLOR_TYPE_PALETTE;
    if (state->keeps_indices)
        png_set_packing(state->png);
    else if (state->has_palette)
        png_set_palette_to_rgb(state->png);
    else if (png_get_bit_depth(state->png, state->info) < 8)
        png_set_expand_gray_1_2_4_to_8(state->png);
    png_set_swap(state->png);
    state->passes = png_set_interlace_handling(state->png);
    png_read_update_info(state->png, state->info);
    state->row_bytes = (int64_t)png_get_rowbytes(state->png, state->info);
    return TNSR_OK;
}

/* libpng passes over the chunk that counts an animation's frames, which comes before the image. */
static tnsr_status warn_of_frames(const struct container *container, int64_t image_start,
                                  tnsr_error *error)
{
    struct cursor chunks = {&container->input->bytes, 8,     image_start,
                            "the PNG header",         error, true};
    while (chunks.position + 12 <= image_start && chunks.status == TNSR_OK) {
        const int64_t length = cursor_integer(&chunks, 4), end = chunks.position + length + 8;
        const int64_t frames =
            cursor_integer(&chunks, 4) == 0x6163544c /* acTL */ ? cursor_integer(&chunks, 4) : 0;
        if (frames > 1)
            notify(container->options->notifier,
                   "warning: %s: it is an animation of %" PRId64
                   " frames, and only its first image is read",
                   container->input->path, frames);
        chunks.position = end;
    }
    return chunks.status;
}

/* The chunks that pass are those that tnsr writes anew, or that say nothing of this picture. */
static tnsr_status png_find_loss(struct container *container, const struct tensor_entry *read,
                                 const struct tensor_entry *written, const char **what,
                                 tnsr_error *error)
{
    struct cursor chunks = {
        &container->input->bytes, 8, container->input->size, "a PNG chunk", error, true};
    char name[5] = "";
    (void)read;
    (void)written;
    while (!*what && strcmp(name, "IEND") != 0 && chunks.position + 12 <= chunks.end &&
           chunks.status == TNSR_OK) {
        const int64_t length = cursor_integer(&chunks, 4);
        cursor_read(&chunks, name, 4);
        chunks.position += length + 4;
        if (strcmp(name, "acTL") == 0) {
            *what = "its other frames";
        } else if (!strstr("IHDR IDAT IEND tIME sRGB", name)) {
            *what = arena_printf(container->arena, "its chunk %s", name);
            TRY_ALLOC(*what, error);
        }
    }
    return chunks.status;
}

static tnsr_status png_open(struct container *container, tnsr_error *error)
{
    struct png_state *state;
    struct tensor_entry *entry;
    TRY(input_make_seekable(container->input, error));
    TRY(png_state_create(&state, container->input->arena, &container->input->bytes, false, error));
    TRY(read_header(state, error));
    TRY(warn_of_frames(container, state->position, error));
    TRY(container_add(container, NULL, &entry, error));
    container->state = state;
    const int channels = png_get_channels(state->png, state->info);
    entry->dtype = png_get_bit_depth(state->png, state->info) == 16 ? TNSR_U16 : TNSR_U8;
    const struct shape shape = {channels == 1 ? 2 : 3,
                                {png_get_image_height(state->png, state->info),
                                 png_get_image_width(state->png, state->info), channels}};
    TRY(extents_keep(&entry->shape, container->arena, &shape, error));
    png_bytep exif;
    png_uint_32 exif_bytes;
    if (png_get_eXIf_1(state->png, state->info, &exif_bytes, &exif))
        TRY(exif_describe(entry, (struct appearance){exif_orientation(exif, exif_bytes)},
                          container->arena, error));
    return layout_parse(channels == 1 ? "hw" : "hwc", &entry->layout, error);
}

static tnsr_status png_find_indices(struct container *container, const char *name,
                                    struct tensor_entry **entry, tnsr_error *error)
{
    if (strcmp(name, "index") != 0)
        return TNSR_OK;
    if (!((const struct png_state *)container->state)->has_palette)
        return fail_data(error, "%s: it has no palette, and so no index", container->input->path);
    TRY(container_make_entry(container, name, entry, error));
    (*entry)->field = name;
    (*entry)->dtype = TNSR_U8;
    (*entry)->shape = (struct extents){2, container->entries[0]->shape.dims};
    return layout_parse("hw", &(*entry)->layout, error);
}

/* Each pass of an interlaced image adds to the rows that the spool already holds. */
static tnsr_status read_rows(struct png_state *state, int64_t height, struct spool *spool,
                             tnsr_error *error)
{
    if (setjmp(png_jmpbuf(state->png)))
        return png_state_fail(state, error);
    for (int64_t line = 0; line < state->passes * height; line++) {
        const int64_t offset = line % height * state->row_bytes;
        if (line >= height)
            TRY(spool->bytes.read(&spool->bytes, offset, state->row, state->row_bytes, error));
        png_read_row(state->png, state->row, NULL);
        TRY(spool_reserve(spool, offset + state->row_bytes, error));
        TRY(spool->bytes.write(&spool->bytes, offset, state->row, state->row_bytes, error));
    }
    png_read_end(state->png, NULL);
    return TNSR_OK;
}

static tnsr_status png_open_store(struct container *container, const struct tensor_entry *entry,
                                  struct arena *arena, struct store **store, tnsr_error *error)
{
    struct png_state *state;
    struct spool *spool;
    TRY(png_state_create(&state, arena, &container->input->bytes, false, error));
    state->keeps_indices = entry->field != NULL;
    TRY(read_header(state, error));
    state->row = calloc((size_t)state->row_bytes, 1);
    TRY_ALLOC(state->row, error);
    TRY(spool_create(&spool, arena, container->options->spool_memory, error));
    TRY(read_rows(state, entry->shape.dims[0], spool, error));
    return flat_store_open(store, arena, (struct flat_layout){&spool->bytes}, entry->dtype,
                           SHAPE_OF(&entry->shape), error);
}

static tnsr_status png_probe(struct input *input, enum signature_match *signature,
                             tnsr_error *error)
{
    (void)error;
    *signature = input_starts_with(input, "\x89PNG\r\n\x1a\n", 8) ? SIGNATURE_LONG : SIGNATURE_NONE;
    return TNSR_OK;
}

const struct format format_png = {.name = "png",
                                  .title = "a PNG image",
                                  .extensions = ".png",
                                  .is_image = true,
                                  .is_picture = true,
                                  .find_loss = png_find_loss,
                                  .probe = png_probe,
                                  .open = png_open,
                                  .find_field = png_find_indices,
                                  .open_store = png_open_store,
                                  .begin = png_begin,
                                  .create_store = png_create_store,
                                  .end = png_end};
