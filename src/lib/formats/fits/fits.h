/* FITS. cfitsio reads and makes headers, and codes tiles; plain pixels and columns are flat stores.
 */
#ifndef TNSR_FORMATS_FITS_FITS_H
#define TNSR_FORMATS_FITS_FITS_H

#include <fitsio.h>

#include "base/dynlib.h"
#include "base/spool.h"
#include "container/format.h"

enum { FITS_BLOCK = 2880, FITS_CARD = 80, FITS_MOST_CARDS = 20000, FITS_MOST_TILED_AXES = 6 };

/* Declared in a header of cfitsio's that is not fit to be included. */
int fits_register_driver(char *prefix, int (*init)(void), int (*shutdown)(void),
                         int (*set_options)(int), int (*get_options)(int *), int (*version)(int *),
                         int (*check)(char *, char *, char *), int (*open)(char *, int, int *),
                         int (*create)(char *, int *), int (*truncate)(int, LONGLONG),
                         int (*close)(int), int (*remove)(char *), int (*size)(int, LONGLONG *),
                         int (*flush)(int), int (*seek)(int, LONGLONG),
                         int (*read)(int, void *, long), int (*write)(int, void *, long));

/* clang-format off */
#define CFITSIO_FUNCTIONS(X) \
    X(fits_init_cfitsio) X(fits_register_driver) X(ffopen) X(ffinit) X(ffclos) X(ffgerr) \
    X(ffcmsg) X(ffmahd) X(ffghadll) X(ffgiprll) X(ffghsp) X(ffgrec) X(ffgknm) X(ffpsvc) \
    X(ffgkcl) X(ffdtyp) X(ffgkls) X(fffree) X(ffgky) X(ffgtdmll) X(fits_is_compressed_image) \
    X(ffpscl) X(ffgsv) X(ffcrimll) X(ffpkls) X(ffpkyd) X(ffpkyj) X(ffpkyuj) X(ffpkyl) X(ffpcom) \
    X(ffphis) X(ffesum) X(ffpcks) X(ffcopy) X(fits_img_compress) X(fits_set_compression_type) \
    X(fits_set_quantize_level)
/* clang-format on */

extern struct cfitsio_functions {
    CFITSIO_FUNCTIONS(DYNLIB_POINTER)
} cfitsio;

/* library.c: cfitsio's view of some bytes. Set the first two fields. It must not move. */
struct fits_handle {
    struct bytes *bytes; /* NULL for a scratch file in memory */
    int64_t size, position;
    fitsfile *file;
    int status; /* cfitsio's calls do nothing once it is set */
    int slot;
    tnsr_error failure; /* of the bytes */
};

tnsr_status fits_handle_open(struct fits_handle *h, bool creates, const char *label,
                             tnsr_error *error);
void fits_handle_close(void *handle);
tnsr_status fits_handle_check(struct fits_handle *h, const char *label, tnsr_error *error);
/* Of the present HDU. */
double fits_handle_number(struct fits_handle *h, const char *key, double otherwise);
/* Empty where there is none. */
const char *fits_handle_text(struct fits_handle *h, const char *key, char text[FLEN_VALUE]);

/* A header and its data. It is the format_data of every entry. */
struct hdu {
    int number;
    const char *name; /* its EXTNAME where no other has that, and else its number */
    const char *extname;
    double extver;
    int64_t start, data_start, end;
    bool is_tiled, has_checksum, has_datasum;
    uint32_t datasum;
    struct tensor_entry *entry; /* NULL for an empty primary one */
    /* Of the entry that has this as its format_data. */
    tnsr_dtype stored; /* it differs from the entry's by the convention for unsigned integers */
    struct fits_column *columns;
    int64_t row_bytes;
};

struct fits_file {
    struct hdu **hdus;
    int count;
    pthread_mutex_t lock;
    bool *is_verified;
};

/* list.c. The name is a number, an EXTNAME, or EXTNAME,EXTVER. NULL where there is none. */
const struct hdu *fits_find_hdu(const struct fits_file *file, const char *name, size_t length);
/* Gives an entry the dtype and the decoding that these stand for. `blank` may be NULL. */
bool fits_set_decoding(struct tensor_entry *entry, double scale, double zero, const int64_t *blank,
                       struct arena *arena);
/* What is added to a stored integer to give one of this dtype. */
double fits_zero_of(tnsr_dtype dtype);

/* cards.c: all but those that say how the data is laid out. */
tnsr_status fits_read_cards(struct fits_handle *h, bool is_tiled, struct attributes *attributes,
                            struct arena *arena, tnsr_error *error);
bool fits_reserves(const char *name);
bool fits_can_hold(const struct attribute *attribute);
/* Into a scratch file. */
void fits_write_card(struct fits_handle *h, const struct attribute *attribute);

/* table.c */
tnsr_status fits_describe_table(struct fits_handle *h, struct hdu *hdu, struct arena *arena,
                                tnsr_error *error);
tnsr_status fits_find_column(struct container *container, const struct hdu *table, const char *name,
                             struct tensor_entry **entry, tnsr_error *error);

/* store.c */
tnsr_status fits_open_store(struct container *container, const struct tensor_entry *entry,
                            struct arena *arena, struct store **store, tnsr_error *error);
/* Between signed and unsigned integers, either way. */
void fits_flip_signs(tnsr_dtype dtype, void *elements, int64_t count);
/* Adds a range of whole words to a ones'-complement sum. Those past `size` count as zeros. */
tnsr_status fits_add_to_sum(struct bytes *bytes, int64_t size, int64_t start, int64_t end,
                            uint32_t *sum, tnsr_error *error);

/* follow.c */
tnsr_status fits_follow(const struct lineage *lineage, struct attributes *attributes,
                        struct arena *arena, tnsr_error *error);
bool fits_has_wcs(const struct attributes *attributes);

/* header.c: the header of a new HDU, in whole blocks. Without an entry it has no data. The file's
 * own attributes go into the primary one. `*sums` is where CHECKSUM and DATASUM lie, or 0. */
struct fits_header {
    struct spool *cards;
    int64_t sums;
};

tnsr_status fits_make_header(const struct writer *writer, const struct tensor_entry *entry,
                             bool is_primary, struct fits_header *header, tnsr_error *error);
tnsr_status fits_set_sums(const struct fits_header *header, uint32_t datasum, tnsr_error *error);

/* write.c */
tnsr_dtype fits_stored_dtype(tnsr_dtype dtype);
tnsr_status fits_begin(struct writer *writer, tnsr_error *error);
tnsr_status fits_create_store(struct writer *writer, int index, struct arena *arena,
                              struct store **store, tnsr_error *error);
tnsr_status fits_end(struct writer *writer, tnsr_error *error);

#endif
