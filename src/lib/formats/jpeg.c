/* JPEG images as hw or hwc tensors of u8, by libjpeg-turbo. */
#include <setjmp.h>
#include <stdio.h>

/* These need stdio.h, and the second needs the first. */
#include <jpeglib.h>

#include <jerror.h>

#include "base/dynlib.h"
#include "base/sizes.h"
#include "base/spool.h"
#include "formats/exif.h"

/* A progressive image's coefficients are all held until its last scan. */
enum { MOST_HELD_MIB = 1024 };

/* clang-format off */
#define JPEG_FUNCTIONS(X) \
    X(jpeg_std_error) X(jpeg_CreateDecompress) X(jpeg_destroy_decompress) X(jpeg_save_markers) \
    X(jpeg_read_header) X(jpeg_start_decompress) X(jpeg_read_scanlines) X(jpeg_finish_decompress) \
    X(jpeg_resync_to_restart)
/* clang-format on */

static struct {
    JPEG_FUNCTIONS(DYNLIB_POINTER)
} libjpeg;

/* Its structures differ between the two, so only the one that tnsr was built for will do. */
static struct dynlib library = {{JPEG_LIB_VERSION >= 80 ? "libjpeg.so.8" : "libjpeg.so.62"},
                                "libjpeg62-turbo",
                                (const char *const[]){JPEG_FUNCTIONS(DYNLIB_NAME) NULL},
                                &libjpeg};

/* libjpeg reports failure by a long jump, so each function that calls it begins with setjmp. */
struct decoder {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_source_mgr source;
    struct input *input;
    int64_t position;
    jmp_buf escape;
    tnsr_error *error;
    JOCTET buffer[16 * KIB];
};

static void on_error(j_common_ptr jpeg)
{
    struct decoder *d = (struct decoder *)jpeg;
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    if (jpeg->err->msg_code == JERR_NO_BACKING_STORE)
        error_set(d->error, TNSR_ERROR_DATA,
                  "%s: decoding this progressive JPEG needs more than the limit of %d MiB",
                  d->input->path, MOST_HELD_MIB);
    else
        error_set(d->error, TNSR_ERROR_DATA, "%s: JPEG: %s", d->input->path, message);
    longjmp(d->escape, 1);
}

/* libjpeg only warns of damaged data, and makes pixels up. A header's oddities do no harm. */
static void on_message(j_common_ptr jpeg, int level)
{
    if (level < 0 && ((struct decoder *)jpeg)->jpeg.input_scan_number > 0 &&
        jpeg->err->msg_code != JWRN_NOT_SEQUENTIAL)
        on_error(jpeg);
}

static boolean refill(j_decompress_ptr jpeg)
{
    struct decoder *d = (struct decoder *)jpeg;
    const int64_t count = max64(1, min64(sizeof d->buffer, d->input->size - d->position));
    if (d->input->bytes.read(&d->input->bytes, d->position, d->buffer, count, d->error) != TNSR_OK)
        longjmp(d->escape, 1);
    d->position += count;
    d->source.next_input_byte = d->buffer;
    d->source.bytes_in_buffer = (size_t)count;
    return TRUE;
}

static void skip(j_decompress_ptr jpeg, long count)
{
    struct decoder *d = (struct decoder *)jpeg;
    d->position += max64(count, 0) - (int64_t)d->source.bytes_in_buffer;
    d->source.bytes_in_buffer = 0;
}

static void do_nothing(j_decompress_ptr jpeg)
{
    (void)jpeg;
}

static void destroy(void *jpeg)
{
    libjpeg.jpeg_destroy_decompress(jpeg);
}

static tnsr_status read_header(struct decoder *d)
{
    if (setjmp(d->escape))
        return TNSR_ERROR_DATA;
    libjpeg.jpeg_CreateDecompress(&d->jpeg, JPEG_LIB_VERSION, sizeof d->jpeg);
    d->jpeg.src = &d->source;
    d->jpeg.mem->max_memory_to_use = MOST_HELD_MIB * MIB;
    libjpeg.jpeg_save_markers(&d->jpeg, JPEG_APP0 + 1, 4 * KIB);
    libjpeg.jpeg_read_header(&d->jpeg, TRUE);
    return TNSR_OK;
}

static tnsr_status decoder_open(struct decoder **out, struct input *input, struct arena *arena,
                                tnsr_error *error)
{
    TRY(dynlib_need(&library, input->path, error));
    struct decoder *d = *out = ARENA_NEW(arena, struct decoder, 1);
    TRY_ALLOC(d, error);
    d->input = input;
    d->error = error;
    d->jpeg.err = libjpeg.jpeg_std_error(&d->errors);
    d->errors.error_exit = on_error;
    d->errors.emit_message = on_message;
    d->source = (struct jpeg_source_mgr){.init_source = do_nothing,
                                         .fill_input_buffer = refill,
                                         .skip_input_data = skip,
                                         .resync_to_restart = libjpeg.jpeg_resync_to_restart,
                                         .term_source = do_nothing};
    TRY(arena_defer(arena, destroy, &d->jpeg, error));
    return read_header(d);
}

/* The marker's data begins with "Exif" and two NULs. */
static int find_orientation(const struct jpeg_marker_struct *marker)
{
    enum { PREFIX = 6 };
    while (marker && (marker->data_length < PREFIX || memcmp(marker->data, "Exif", 5) != 0))
        marker = marker->next;
    return marker ? exif_orientation(marker->data + PREFIX, marker->data_length - PREFIX) : 1;
}

static tnsr_status list_image(struct container *container, struct arena *scratch, tnsr_error *error)
{
    struct decoder *d;
    struct tensor_entry *entry;
    TRY(decoder_open(&d, container->input, scratch, error));
    const int channels = d->jpeg.num_components,
              orientation = find_orientation(d->jpeg.marker_list);
    TRY(container_add_tensor(container, NULL, TNSR_U8,
                             &(struct shape){channels == 1 ? 2 : 3,
                                             {d->jpeg.image_height, d->jpeg.image_width, channels}},
                             &entry, error));
    TRY(exif_describe(entry, (struct appearance){orientation, .is_cmyk = channels == 4},
                      container->arena, error));
    return layout_parse(channels == 1 ? "hw" : "hwc", &entry->layout, error);
}

static tnsr_status jpeg_open(struct container *container, tnsr_error *error)
{
    struct arena scratch = {0};
    TRY(input_make_seekable(container->input, error));
    const tnsr_status status = list_image(container, &scratch, error);
    arena_free(&scratch);
    return status;
}

static tnsr_status read_rows(struct decoder *d, JSAMPROW row, int64_t row_bytes,
                             struct spool *spool)
{
    if (setjmp(d->escape))
        return TNSR_ERROR_DATA;
    libjpeg.jpeg_start_decompress(&d->jpeg);
    while (d->jpeg.output_scanline < d->jpeg.output_height) {
        libjpeg.jpeg_read_scanlines(&d->jpeg, &(JSAMPROW){row}, 1);
        /* Adobe's CMYK files, which nearly all are, have 0 for full ink. */
        for (int64_t i = 0; d->jpeg.output_components == 4 && i < row_bytes; i++)
            row[i] = (JSAMPLE)~row[i];
        TRY(spool_append(spool, row, row_bytes, d->error));
    }
    libjpeg.jpeg_finish_decompress(&d->jpeg);
    return TNSR_OK;
}

static tnsr_status decode(struct input *input, const struct tensor_entry *entry,
                          struct spool *spool, struct arena *scratch, tnsr_error *error)
{
    const int64_t row_bytes = dims_count(entry->shape.rank - 1, entry->shape.dims + 1);
    struct decoder *d;
    JSAMPROW row = arena_alloc(scratch, row_bytes, 1);
    TRY_ALLOC(row, error);
    TRY(decoder_open(&d, input, scratch, error));
    if (d->jpeg.image_height != entry->shape.dims[0] ||
        (int64_t)d->jpeg.image_width * d->jpeg.num_components != row_bytes)
        return fail_data(error, "%s: it changed while it was being read", input->path);
    return read_rows(d, row, row_bytes, spool);
}

static tnsr_status jpeg_open_store(struct container *container, const struct tensor_entry *entry,
                                   struct arena *arena, struct store **store, tnsr_error *error)
{
    struct arena scratch = {0};
    struct spool *spool;
    TRY(spool_create(&spool, arena, container->options->spool_memory, error));
    const tnsr_status status = decode(container->input, entry, spool, &scratch, error);
    arena_free(&scratch);
    TRY(status);
    return entry_open_flat(entry, &spool->bytes, 0, arena, store, error);
}

static tnsr_status jpeg_probe(struct input *input, enum signature_match *signature,
                              tnsr_error *error)
{
    (void)error;
    *signature = input_starts_with(input, "\xff\xd8\xff", 3) ? SIGNATURE_SHORT : SIGNATURE_NONE;
    return TNSR_OK;
}

const struct format format_jpeg = {.name = "jpeg",
                                   .alias = "jpg",
                                   .title = "a JPEG image",
                                   .extensions = ".jpg .jpeg",
                                   .is_image = true,
                                   .is_picture = true,
                                   .probe = jpeg_probe,
                                   .open = jpeg_open,
                                   .open_store = jpeg_open_store};
