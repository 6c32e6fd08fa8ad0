/* What the parts of the NIfTI format share. */
#ifndef TNSR_FORMATS_NIFTI_NIFTI_H
#define TNSR_FORMATS_NIFTI_NIFTI_H

#include "formats/fixed_header.h"

/* header.c. The fields from NIFTI_PLAIN on are attributes as they stand, unless they are 0. */
enum nifti_field {
    NIFTI_DIM,
    NIFTI_DATATYPE,
    NIFTI_BITPIX,
    NIFTI_PIXDIM,
    NIFTI_VOX_OFFSET,
    NIFTI_SLOPE,
    NIFTI_INTERCEPT,
    NIFTI_QUATERNION, /* b, c and d, and then the offsets */
    NIFTI_SROW,
    NIFTI_QFORM_CODE,
    NIFTI_SFORM_CODE,
};
enum { NIFTI_PLAIN = NIFTI_QFORM_CODE };

struct nifti_header {
    struct fixed_header fixed;
    int version;
    bool is_pair; /* its image is in another file */
};

/* With the four bytes that say whether extensions follow. */
static inline int nifti_header_bytes(int version)
{
    return version == 1 ? 352 : 544;
}

double nifti_get(const struct nifti_header *header, enum nifti_field field, int index);
void nifti_set(struct nifti_header *header, enum nifti_field field, int index, double value);
bool nifti_read_plain(const struct nifti_header *header, struct attributes *attributes,
                      struct arena *arena);
/* False if the header has no such field, or that cannot hold the value. */
bool nifti_write_plain(struct nifti_header *header, const struct attribute *attribute);

struct nifti_type {
    int code;
    tnsr_dtype dtype;
    int channels;
};

/* Ended by an empty row. */
extern const struct nifti_type nifti_types[];

/* affine.c: the attributes `affine`, `qform` and `pixdim`. */
bool nifti_read_geometry(const struct nifti_header *header, int rank, struct attributes *attributes,
                         struct arena *arena);
/* Returns the name of one that has the wrong shape, or NULL. */
const char *nifti_write_geometry(struct nifti_header *header, const struct tensor_entry *entry);
tnsr_status nifti_follow(const struct lineage *lineage, struct attributes *attributes,
                         struct arena *arena, tnsr_error *error);

/* The format_data of an entry that was read. */
struct nifti_entry {
    int64_t extensions_start, extensions_end;
    bool can_copy_extensions;
};

/* write.c */
tnsr_dtype nifti_stored_dtype(tnsr_dtype dtype);
tnsr_status nifti_create_store(struct writer *writer, int index, struct arena *arena,
                               struct store **store, tnsr_error *error);

#endif
