/* Writing a PNG. libpng would filter and compress on one thread, so it writes only the chunks. */
#include <stdlib.h>

#include "base/sizes.h"
#include "codec/deflating.h"
#include "formats/png_state.h"
#include "tensor/packing.h"

enum { BAND_BYTES = 256 * 1024, CHUNK_BYTES = 64 * 1024 };
/* Filtered pixels have many short matches, and higher levels follow them all for little gain. */
enum { LEVEL = 4 };

struct png_writer {
    struct store store;
    struct png_state *state;
    struct deflating deflating;
    int64_t band[3];
};

static void on_write(png_structp png, png_bytep data, size_t length)
{
    struct png_state *state = png_get_io_ptr(png);
    if (state->file->write(state->file, state->position, data, (int64_t)length, &state->failure) !=
        TNSR_OK)
        png_error(png, "");
    state->position += (int64_t)length;
}

static void on_flush(png_structp png)
{
    (void)png;
}

static int64_t channels_of(const struct shape *shape)
{
    if (shape->rank == 2)
        return 1;
    return shape->rank == 3 ? shape->dims[2] : 0;
}

static int colour_type(int64_t channels)
{
    return (channels > 2 ? PNG_COLOR_MASK_COLOR : 0) | (channels % 2 ? 0 : PNG_COLOR_MASK_ALPHA);
}

static tnsr_status write_header(struct png_state *state, const struct tensor_entry *entry,
                                tnsr_error *error)
{
    if (setjmp(png_jmpbuf(state->png)))
        return png_state_fail(state, error);
    png_set_write_fn(state->png, state, on_write, on_flush);
    png_set_IHDR(state->png, state->info, (png_uint_32)entry->shape.dims[1],
                 (png_uint_32)entry->shape.dims[0], dtype_bits(entry->dtype),
                 colour_type(channels_of(SHAPE_OF(&entry->shape))), PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_write_info(state->png, state->info);
    return TNSR_OK;
}

tnsr_status png_begin(struct writer *writer, tnsr_error *error)
{
    const struct tensor_entry *entry = writer->entries[0];
    const int64_t channels = channels_of(SHAPE_OF(&entry->shape));
    const char *path = writer->file->path;
    if (channels < 1 || channels > 4 || ELEMENT_COUNT(&entry->shape) == 0 ||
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

static inline int predict(int filter, int left, int above, int corner)
{
    const int from_left = abs(above - corner), from_above = abs(left - corner),
              from_corner = abs(left + above - 2 * corner);
    const int nearest = from_above <= from_corner ? above : corner;
    if (filter == PNG_FILTER_VALUE_NONE)
        return 0;
    if (filter == PNG_FILTER_VALUE_SUB)
        return left;
    if (filter == PNG_FILTER_VALUE_UP)
        return above;
    if (filter == PNG_FILTER_VALUE_AVG)
        return (left + above) / 2;
    if ((from_left <= from_above) & (from_left <= from_corner))
        return left;
    return nearest;
}

/* Returns the sum of the sizes of what it leaves, the usual guess at how that will compress. */
static inline __attribute__((always_inline)) int filter_row(int filter, int8_t *restrict to,
                                                            const uint8_t *row,
                                                            const uint8_t *above, int64_t bytes,
                                                            int64_t pixel)
{
    int sum = 0;
    for (int64_t i = 0; i < pixel; i++)
        to[i] = (int8_t)(row[i] - predict(filter, 0, above[i], 0));
    for (int64_t i = pixel; i < bytes; i++)
        sum += abs(
            to[i] = (int8_t)(row[i] - predict(filter, row[i - pixel], above[i], above[i - pixel])));
    return sum;
}

/* `above` is NULL for the first row of a band, as another thread has the row before. */
static void filter_best(int8_t *to, int8_t *trial, const uint8_t *row, const uint8_t *above,
                        int64_t bytes, int64_t pixel)
{
    int least = INT32_MAX;
#pragma GCC unroll 5
    for (int filter = 0; filter < PNG_FILTER_VALUE_LAST; filter++) {
        const int sum = above || filter < PNG_FILTER_VALUE_UP
                            ? filter_row(filter, trial, row, above ? above : row, bytes, pixel)
                            : INT32_MAX;
        if (sum >= least)
            continue;
        least = sum;
        *to = (int8_t)filter;
        copy_bytes(to + 1, trial, bytes);
    }
}

static tnsr_status write_bands(struct store *store, const struct box *box, const void *from,
                               const struct ticket *ticket, tnsr_error *error)
{
    struct png_writer *w = (struct png_writer *)store;
    const int64_t bytes = w->state->row_bytes, rows = box->count[0],
                  size = dtype_size(store->dtype);
    int8_t *filtered = malloc((size_t)((rows + 1) * (bytes + 1)));
    TRY_ALLOC(filtered, error);
    for (int64_t i = 0; i < rows; i++) {
        const uint8_t *row = (const uint8_t *)from + i * bytes;
        int8_t *to = filtered + i * (bytes + 1);
        filter_best(to, filtered + rows * (bytes + 1), row, i ? row - bytes : NULL, bytes,
                    bytes / store->shape.dims[1]);
        packing_swap_bytes(store->dtype, to + 1, bytes / size);
    }
    const tnsr_status status =
        w->deflating.bytes.write_in_order(&w->deflating.bytes, box->start[0] * (bytes + 1),
                                          filtered, rows * (bytes + 1), ticket, error);
    free(filtered);
    return status;
}

tnsr_status png_create_store(struct writer *writer, int index, struct arena *arena,
                             struct store **store, tnsr_error *error)
{
    (void)arena;
    const struct tensor_entry *entry = writer->entries[index];
    const int64_t height = entry->shape.dims[0], width = entry->shape.dims[1],
                  channels = channels_of(SHAPE_OF(&entry->shape)),
                  row_bytes = width * channels * dtype_size(entry->dtype);
    struct png_writer *w = writer->state = ARENA_NEW(writer->arena, struct png_writer, 1);
    struct spool *spool;
    TRY_ALLOC(w, error);
    TRY(spool_create(&spool, writer->arena, 4 * MIB, error));
    *w = (struct png_writer){
        {.write = write_bands,
         .dtype = entry->dtype,
         .shape = *SHAPE_OF(&entry->shape),
         .access = STORE_CHUNKED,
         .cost = COST_OF_FILE,
         .chunk = w->band,
         .label = writer->file->path},
        .deflating = deflating_begin(spool, LEVEL, height * (row_bytes + 1), writer->file->path),
        {min64(height, ceil_div(BAND_BYTES, row_bytes + 1)), width, channels}};
    TRY(deflating_wrap(&w->deflating, error));
    TRY(png_state_create(&w->state, writer->arena, writer->bytes, true, error));
    w->state->row_bytes = row_bytes;
    *store = &w->store;
    return write_header(w->state, entry, error);
}

tnsr_status png_end(struct writer *writer, tnsr_error *error)
{
    const struct png_writer *w = writer->state;
    struct spool *spool = w->deflating.spool;
    png_byte piece[CHUNK_BYTES];
    if (setjmp(png_jmpbuf(w->state->png)))
        return png_state_fail(w->state, error);
    for (int64_t done = 0; done < spool->size; done += CHUNK_BYTES) {
        const int64_t count = min64(CHUNK_BYTES, spool->size - done);
        TRY(spool->bytes.read(&spool->bytes, done, piece, count, error));
        png_write_chunk(w->state->png, (png_const_bytep) "IDAT", piece, (size_t)count);
    }
    png_write_chunk(w->state->png, (png_const_bytep) "IEND", NULL, 0);
    return TNSR_OK;
}
