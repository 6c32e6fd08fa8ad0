/* Opens libtiff on demand, gives it handles on tnsr's bytes, and describes a page. */
#include <stdio.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/tiff/tiff.h"

struct tiff_functions libtiff;
static struct dynlib library = {{"libtiff.so.6"},
                                "libtiff6",
                                (const char *const[]){TIFF_FUNCTIONS(DYNLIB_NAME) NULL},
                                &libtiff};

static tmsize_t on_read(thandle_t own, void *to, tmsize_t wanted)
{
    struct tiff_handle *h = own;
    const int64_t count = h->position < 0 ? 0 : max64(0, min64(wanted, h->size - h->position));
    h->has_run_out |= count < wanted;
    if (h->bytes->read(h->bytes, h->position, to, count, &h->failure) != TNSR_OK)
        return -1;
    h->position += count;
    return count;
}

static tmsize_t on_write(thandle_t own, void *from, tmsize_t count)
{
    (void)own;
    (void)from;
    (void)count;
    return -1;
}

static toff_t on_seek(thandle_t own, toff_t offset, int whence)
{
    struct tiff_handle *h = own;
    if (whence != SEEK_SET)
        offset += (toff_t)(whence == SEEK_CUR ? h->position : h->size);
    h->position = (int64_t)offset;
    return offset;
}

static toff_t on_size(thandle_t own)
{
    return (toff_t)((const struct tiff_handle *)own)->size;
}

static int on_close(thandle_t own)
{
    (void)own;
    return 0;
}

static int on_error(TIFF *tiff, void *own, const char *module, const char *format, va_list args)
{
    (void)tiff;
    (void)module;
    struct tiff_handle *h = own;
    char message[256];
    vsnprintf(message, sizeof message, format, args);
    if (h->failure.status == TNSR_OK)
        error_set(&h->failure, TNSR_ERROR_DATA, "%s: a damaged or truncated TIFF: %s",
                  h->bytes->label, message);
    return 1;
}

/* These codecs only warn of damaged data, and make pixels up. */
static int on_warning(TIFF *tiff, void *own, const char *module, const char *format, va_list args)
{
    const bool is_damage =
        module && (strcmp(module, "JPEGLib") == 0 || text_starts_with(module, "Fax") ||
                   strcmp(module, "PackBitsDecode") == 0);
    return is_damage ? on_error(tiff, own, module, format, args) : 1;
}

tnsr_status tiff_check(struct tiff_handle *handle, bool went_well, tnsr_error *error)
{
    if (handle->failure.status != TNSR_OK && !went_well)
        return fail_data(error, "%s", handle->failure.message);
    handle->failure.status = TNSR_OK;
    return went_well ? TNSR_OK
                     : fail_data(error, "%s: a damaged or truncated TIFF", handle->bytes->label);
}

tnsr_status tiff_handle_open(struct tiff_handle *handle, struct bytes *bytes, int64_t size,
                             tnsr_error *error)
{
    *handle = (struct tiff_handle){.bytes = bytes, .size = size};
    TRY(dynlib_need(&library, bytes->label, error));
    TIFFOpenOptions *options = libtiff.TIFFOpenOptionsAlloc();
    TRY_ALLOC(options, error);
    libtiff.TIFFOpenOptionsSetErrorHandlerExtR(options, on_error, handle);
    libtiff.TIFFOpenOptionsSetWarningHandlerExtR(options, on_warning, handle);
    handle->tiff = libtiff.TIFFClientOpenExt("TIFF", "rmO", handle, on_read, on_write, on_seek,
                                             on_close, on_size, NULL, NULL, options);
    libtiff.TIFFOpenOptionsFree(options);
    return tiff_check(handle, handle->tiff != NULL, error);
}

void tiff_handle_close(void *object)
{
    struct tiff_handle *handle = object;
    if (handle->tiff)
        libtiff.TIFFCleanup(handle->tiff);
    handle->tiff = NULL;
}

static int short_field(TIFF *tiff, uint32_t tag)
{
    uint16_t values[2] = {0};
    libtiff.TIFFGetFieldDefaulted(tiff, tag, &values[0], &values[1]);
    return values[0];
}

static int64_t long_field(TIFF *tiff, uint32_t tag)
{
    uint32_t value = 0;
    libtiff.TIFFGetFieldDefaulted(tiff, tag, &value);
    return value;
}

/* Unsigned samples of an odd width get the next dtype that holds them. */
static bool find_dtype(struct tiff_page *page)
{
    const int bits = page->bits;
    page->dtype = TNSR_BOOL;
    switch (page->kind) {
    case SAMPLEFORMAT_VOID:
    case SAMPLEFORMAT_UINT:
        return bits == 1 ||
               dtype_of_kind(TNSR_KIND_UINT, bits < 16 ? round_up(bits, 8) : bits, &page->dtype);
    case SAMPLEFORMAT_INT: return bits >= 8 && dtype_of_kind(TNSR_KIND_INT, bits, &page->dtype);
    case SAMPLEFORMAT_IEEEFP:
        return bits >= 16 && dtype_of_kind(TNSR_KIND_FLOAT, bits, &page->dtype);
    case SAMPLEFORMAT_COMPLEXIEEEFP: return dtype_of_kind(TNSR_KIND_COMPLEX, bits, &page->dtype);
    default: return false;
    }
}

#define REFUSE(page, ...) snprintf((page)->unsupported, sizeof(page)->unsupported, __VA_ARGS__)

static void check_colours(TIFF *tiff, struct tiff_page *page)
{
    const int colours = short_field(tiff, TIFFTAG_PHOTOMETRIC);
    uint16_t across = 1, down = 1;
    if (colours == PHOTOMETRIC_YCBCR && page->compression == COMPRESSION_JPEG && !page->has_planes)
        libtiff.TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    else if (colours == PHOTOMETRIC_YCBCR)
        libtiff.TIFFGetFieldDefaulted(tiff, TIFFTAG_YCBCRSUBSAMPLING, &across, &down);
    if (across * down != 1)
        REFUSE(page, "subsampled YCbCr");
    if (colours == PHOTOMETRIC_LOGL || colours == PHOTOMETRIC_LOGLUV)
        REFUSE(page, "LogLuv colours");
}

void tiff_page_describe(struct tiff_handle *handle, struct tiff_page *page)
{
    TIFF *tiff = handle->tiff;
    *page = (struct tiff_page){.height = long_field(tiff, TIFFTAG_IMAGELENGTH),
                               .width = long_field(tiff, TIFFTAG_IMAGEWIDTH),
                               .samples = short_field(tiff, TIFFTAG_SAMPLESPERPIXEL),
                               .bits = short_field(tiff, TIFFTAG_BITSPERSAMPLE),
                               .kind = short_field(tiff, TIFFTAG_SAMPLEFORMAT),
                               .compression = short_field(tiff, TIFFTAG_COMPRESSION),
                               .has_reversed_bits =
                                   short_field(tiff, TIFFTAG_FILLORDER) != FILLORDER_MSB2LSB,
                               .is_tiled = libtiff.TIFFIsTiled(tiff)};
    page->has_planes =
        page->samples > 1 && short_field(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    page->piece_height = page->is_tiled
                             ? long_field(tiff, TIFFTAG_TILELENGTH)
                             : min64(long_field(tiff, TIFFTAG_ROWSPERSTRIP), page->height);
    page->piece_width = page->is_tiled ? long_field(tiff, TIFFTAG_TILEWIDTH) : page->width;
    check_colours(tiff, page);
    if (!find_dtype(page))
        REFUSE(page, "TIFF samples of %d bits in format %d", page->bits, page->kind);
    if (page->compression == COMPRESSION_OJPEG ||
        !libtiff.TIFFIsCODECConfigured((uint16_t)page->compression))
        REFUSE(page, "TIFF compression %d%s, which libtiff does not decode", page->compression,
               page->compression == COMPRESSION_OJPEG ? " (old JPEG)" : "");
    if (long_field(tiff, TIFFTAG_IMAGEDEPTH) > 1)
        REFUSE(page, "a TIFF volume (ImageDepth)");
    const double piece_bytes = (double)page->piece_height * (double)page->piece_width *
                               (double)page->samples * dtype_size(page->dtype);
    if (piece_bytes == 0 || piece_bytes > UINT32_MAX || page->height == 0 || page->width == 0)
        REFUSE(page, "its strips or tiles are empty, or past the limit of 4 GiB");
}
