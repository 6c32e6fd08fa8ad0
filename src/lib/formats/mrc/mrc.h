/* What the parts of the MRC format share. Its attributes go by x, y and z, as its header's do; but
 * `start` and `axis_order` go by columns, rows and sections. */
#ifndef TNSR_FORMATS_MRC_MRC_H
#define TNSR_FORMATS_MRC_MRC_H

#include "formats/fixed_header.h"

enum {
    MRC_EXTENTS = 0,
    MRC_MODE = 12,
    MRC_START = 16,
    MRC_SAMPLING = 28,
    MRC_CELL = 40,
    MRC_ANGLES = 52,
    MRC_AXIS_ORDER = 64,
    MRC_STATISTICS = 76, /* the least, the greatest and the mean */
    MRC_SPACE_GROUP = 88,
    MRC_EXTENDED_BYTES = 92,
    MRC_EXTRA = 96,
    MRC_VERSION = 108,
    MRC_IMOD_STAMP = 152,
    MRC_IMOD_FLAGS = 156,
    MRC_ORIGIN = 196,
    MRC_MAGIC = 208,
    MRC_MACHINE = 212,
    MRC_RMS = 216,
    MRC_LABEL_COUNT = 220,
    MRC_LABELS = 224,
    MRC_HEADER_BYTES = 1024,
};

enum { MRC_MOST_LABELS = 10, MRC_LABEL_BYTES = 80, MRC_IMOD = 1146047817 };
enum { MRC_IMAGES = 0, MRC_VOLUME = 1, MRC_VOLUMES = 401, MRC_LAST_OF_VOLUMES = 630 };

struct mrc_mode {
    int number;
    tnsr_dtype dtype;
    int bits; /* in the file */
};

/* Ended by an empty row. */
extern const struct mrc_mode mrc_modes[];

/* The format_data of an entry that was read. */
struct mrc_entry {
    const struct mrc_mode *mode;
    unsigned char extra[MRC_ORIGIN - MRC_EXTRA]; /* it says what the extended header is */
};

/* follow.c */
tnsr_status mrc_follow(const struct lineage *lineage, struct attributes *attributes,
                       struct arena *arena, tnsr_error *error);

/* write.c */
tnsr_dtype mrc_stored_dtype(tnsr_dtype dtype);
tnsr_status mrc_create_store(struct writer *writer, int index, struct arena *arena,
                             struct store **store, tnsr_error *error);
tnsr_status mrc_finish_store(struct writer *writer, int index, tnsr_error *error);

#endif
