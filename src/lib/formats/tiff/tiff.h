/* What the parts of the TIFF format share. libtiff, opened on demand, decodes pages. Tags are read
 * and written as bytes, since libtiff drops or reinterprets those that it does not know. */
#ifndef TNSR_FORMATS_TIFF_TIFF_H
#define TNSR_FORMATS_TIFF_TIFF_H

#include <tiffio.h>

#include "container/format.h"

/* clang-format off */
#define TIFF_FUNCTIONS(X) \
    X(TIFFOpenOptionsAlloc) X(TIFFOpenOptionsFree) X(TIFFOpenOptionsSetErrorHandlerExtR) \
    X(TIFFOpenOptionsSetWarningHandlerExtR) X(TIFFClientOpenExt) X(TIFFCleanup) X(TIFFGetField) \
    X(TIFFGetFieldDefaulted) X(TIFFSetField) X(TIFFReadDirectory) X(TIFFLastDirectory) \
    X(TIFFCurrentDirOffset) X(TIFFSetSubDirectory) X(TIFFIsTiled) X(TIFFIsByteSwapped) \
    X(TIFFGetStrileOffset) X(TIFFGetStrileByteCount) X(TIFFIsCODECConfigured) \
    X(TIFFReadEncodedStrip) X(TIFFReadEncodedTile)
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

/* The handle must be closed, even after a failure. */
tnsr_status tiff_handle_open(struct tiff_handle *handle, struct bytes *bytes, int64_t size,
                             tnsr_error *error);
void tiff_handle_close(void *handle);
/* Fails, with libtiff's reason, unless the call went well. */
tnsr_status tiff_check(struct tiff_handle *handle, bool went_well, tnsr_error *error);

/* What the present directory says of its page. A piece is a strip or a tile. */
struct tiff_page {
    int64_t height, width, samples, piece_height, piece_width;
    int bits, kind, compression;
    bool has_reversed_bits;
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
    bool is_described; /* its description gives the shape of its one tensor, page for page */
    int predictor;     /* of its first page */
};

/* tags.c: a directory's tags, whose values are in the file's byte order. */
enum { TAG_GDAL_METADATA = 42112, TAG_GDAL_NODATA = 42113, TAG_STK_PLANES = 33629 };

struct tiff_tag {
    int id, type;
    int64_t count, size;
    int64_t offset;   /* of its values in the file */
    const void *data; /* once they are in memory, with a NUL after them */
};

struct tiff_tags {
    struct tiff_tag *items;
    int count;
};

tnsr_status tiff_tags_read(struct input *input, uint64_t directory, struct arena *arena,
                           struct tiff_tags *tags, tnsr_error *error);
struct tiff_tag *tiff_tag_find(const struct tiff_tags *tags, int id);
tnsr_status tiff_tag_load(struct input *input, struct tiff_tag *tag, struct arena *arena,
                          tnsr_error *error);
/* The first number of a tag, or `usual` where there is none. */
int64_t tiff_tag_number(struct input *input, const struct tiff_tags *tags, int id, int64_t usual);
/* Those that say how the pixels are stored, which a writer makes anew; and those whose values are
 * places in the file, which cannot be copied. */
bool tiff_tag_is_structural(int id);
bool tiff_tag_points(const struct tiff_tag *tag);
/* Gives an entry GDAL's no-data value, scale and offset as attributes, and its appearance. */
tnsr_status tiff_apply_tags(struct container *container, const struct tiff_tags *tags,
                            const struct tiff_page *page, struct tensor_entry *entry,
                            tnsr_error *error);
tnsr_status tiff_find_loss(struct container *container, const struct tensor_entry *read,
                           const struct tensor_entry *written, const char **what,
                           tnsr_error *error);

/* description.c: what tifffile, ImageJ and OME say of the pages. */
struct tiff_series {
    struct shape shape;
    char axes[TNSR_MAX_RANK + 1]; /* a letter for each, or empty */
    bool planes_lead;
    int64_t pages;
};

bool tiff_description_gives_shape(const char *description);
/* tifffile's or ImageJ's. False where it gives no shape that ends in the page's. */
bool tiff_describe_stack(const char *description, const struct tiff_page *page, int64_t page_count,
                         struct tiff_series *series);

/* ome.c: a series for each image, and the directories in the order of their planes. `*count` is 0
 * where the description does not fit the pages. */
tnsr_status tiff_describe_ome(const char *description, const struct tiff_page *page,
                              struct container *container, struct tiff_series **series, int *count,
                              tnsr_error *error);

/* directory.c: the directories of a new file, which follow its pixels. */
struct tiff_output {
    struct writer *writer;
    const struct tensor_entry *entry;
    struct tiff_page page;
    int64_t pages, end; /* of the pixels so far */
    int64_t *strip_sizes, strip_count;
    bool big_endian;
};

enum { TIFF_HEADER_BYTES = 16 };
tnsr_status tiff_write_directories(const struct tiff_output *out, tnsr_error *error);
/* Whether a new file can have its origin's description. */
bool tiff_keeps_description(const struct tiff_file *file, const char *description,
                            const struct tensor_entry *written);
tnsr_status tiff_finish_store(struct writer *writer, int index, tnsr_error *error);

/* store.c and write.c */
tnsr_status tiff_open_store(struct container *container, const struct tensor_entry *entry,
                            struct arena *arena, struct store **store, tnsr_error *error);
tnsr_status tiff_create_store(struct writer *writer, int index, struct arena *arena,
                              struct store **store, tnsr_error *error);

#endif
