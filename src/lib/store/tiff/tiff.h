/* What reading and writing TIFF share: libtiff, opened on demand and working on tnsr's own bytes.
 */
#ifndef TNSR_STORE_TIFF_TIFF_H
#define TNSR_STORE_TIFF_TIFF_H

#include <tiffio.h>

#include "store/format.h"

/* clang-format off */
#define TIFF_FUNCTIONS(X) \
    X(TIFFOpenOptionsAlloc) X(TIFFOpenOptionsFree) X(TIFFOpenOptionsSetErrorHandlerExtR) \
    X(TIFFOpenOptionsSetWarningHandlerExtR) X(TIFFClientOpenExt) X(TIFFCleanup) X(TIFFGetField) \
    X(TIFFGetFieldDefaulted) X(TIFFSetField) X(TIFFReadDirectory) X(TIFFLastDirectory) \
    X(TIFFCurrentDirOffset) X(TIFFSetSubDirectory) X(TIFFIsTiled) X(TIFFIsByteSwapped) \
    X(TIFFGetStrileOffset) X(TIFFGetStrileByteCount) X(TIFFIsCODECConfigured) \
    X(TIFFReadEncodedStrip) X(TIFFReadEncodedTile) X(TIFFWriteRawStrip) X(TIFFWriteDirectory)
/* clang-format on */

extern struct tiff_functions {
    TIFF_FUNCTIONS(DYNLIB_POINTER)
} libtiff;

/* One thread uses it at a time. */
struct tiff_handle {
    TIFF *tiff;
    struct bytes *bytes;
    int64_t position, size;
    tnsr_error failure; /* the first since it was cleared */
    bool has_run_out;   /* a read went past the end */
};

/* `mode` is libtiff's. The handle must be closed, even after a failure. */
tnsr_status tiff_handle_open(struct tiff_handle *handle, struct bytes *bytes, int64_t size,
                             const char *mode, tnsr_error *error);
void tiff_handle_close(void *handle);
/* Fails, with libtiff's reason, unless the call went well. */
tnsr_status tiff_check(struct tiff_handle *handle, bool went_well, tnsr_error *error);

/* What the present directory says of its page. A piece is a strip or a tile. */
struct tiff_page {
    int64_t height, width, samples, piece_height, piece_width;
    int bits, kind, compression;
    bool is_tiled, has_planes; /* each sample has pieces of its own */
    tnsr_dtype dtype;
    char unsupported[80];
};

/* Also readies the handle to decode the page. */
void tiff_page_describe(struct tiff_handle *handle, struct tiff_page *page);

/* The directories that make up an entry, whose `location` is the index of the first. */
struct tiff_file {
    uint64_t *directories;
    int count;
    bool planes_lead;       /* the samples come before the rows, as a description has them */
    int64_t offset, stride; /* of pages that lie as they are, evenly spaced; else the stride is 0 */
    bool big_endian;
};

/* store.c and write.c */
tnsr_status tiff_open_store(struct container *container, const struct tensor_entry *entry,
                            struct arena *arena, struct store **store, tnsr_error *error);
tnsr_status tiff_create_store(struct writer *writer, int index, struct arena *arena,
                              struct store **store, tnsr_error *error);

#endif
