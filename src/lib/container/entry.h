/* An entry is a tensor, or something that is none, as a file lists it or is to hold it. */
#ifndef TNSR_CONTAINER_ENTRY_H
#define TNSR_CONTAINER_ENTRY_H

#include "base/names.h"
#include "codec/codec.h"
#include "container/attributes.h"
#include "expr/axes/axes.h"
#include "store/store.h"
#include "tensor/layout.h"

/* What a viewer does to a picture's values. */
struct appearance {
    int orientation; /* as in EXIF, where 1 is upright */
    bool is_cmyk;
    bool is_widened;        /* its samples have an odd number of bits, which its tags count on */
    int64_t black;          /* the largest value, where 0 is white; else 0 */
    const uint8_t *palette; /* red, green and blue for each value */
    int64_t palette_size;
};

struct entry_axis {
    const char *name;      /* NULL for none */
    const char *dimension; /* the path of its netCDF dimension or HDF5 scale, or NULL */
    const struct tensor_entry *coordinate; /* NULL for none; the engine finds it */
    const struct tensor_entry *labels;     /* likewise, where that is of strings */
    bool has_lost_coordinate;              /* of a result: one that it had is no longer true */
    struct axis_origin origin;             /* of a result */
};

/* Of numbers or of strings. */
static inline const struct tensor_entry *axis_coordinate(const struct entry_axis *axis)
{
    return axis->coordinate ? axis->coordinate : axis->labels;
}

/* What the stored numbers mean, as far as attributes do not say it. */
struct entry_decoding {
    const void *default_fill;            /* marks a missing value, unless attributes name one */
    const struct appearance *appearance; /* NULL where a picture's values are its pixels */
    const char *encoding;                /* how its values are quantised */
    const struct derivation *derivation; /* of one that no file holds; see input/models/model.h */
    int32_t tick; /* of datetime64: how many of its units a stored 1 is, or of months */
    bool counts_months;
    bool is_datetime64;     /* NumPy's dates, which its attributes describe as CF's times */
    bool is_prefilled;      /* what was never written has the default fill value */
    bool absent_is_missing; /* readers take the storage's absent value for a missing one */
};

/* How the elements lie in the file. */
struct entry_storage {
    const int64_t *chunk;
    const int64_t *zarr_shard; /* a Zarr shard: the shape of the chunks that share a file */
    const struct filter *filters;
    const void *absent_value; /* the fill value, which a chunk that is not there has */
    const int64_t *strides;   /* as in a flat_layout */
    int64_t bytes;            /* of one that is encoded, or of the records that it is a field of */
    int64_t rows;             /* of one that is padded */
    int filter_count;
    char key_separator; /* in the names of its chunks; 0 for the usual one */
    bool fortran : 1;   /* its store has the axes reversed */
    bool big_endian : 1;
    bool is_padded : 1;            /* its store is shorter, and the rest is its fill value */
    bool lies_elsewhere : 1;       /* its bytes are in other files */
    bool is_linked : 1;            /* all of it is in another file */
    bool has_commented_header : 1; /* a table's, as NumPy writes it */
};

/* Why an entry cannot be read as a tensor. */
struct entry_unsupported {
    const char *reason; /* NULL for one that can be */
    const char *hint;   /* for when it is refused */
    bool holds_nothing; /* skipping it loses no data */
    bool is_fault;      /* it is a tensor, so it may not be skipped */
    bool is_damaged;    /* it is a fault, and not even its bytes can be had */
    bool is_native;     /* no other format has such things */
};

/* There may be a million, so the small fields stand together. */
struct tensor_entry {
    const char *name; /* NULL in a single-tensor file */
    const char **aliases;
    struct extents shape;
    struct entry_axis *axes; /* NULL where none has a name */
    struct attributes attributes;
    const struct layout *layout;
    int64_t channels;           /* of a blocked layout; -1 if unknown */
    const struct names *fields; /* a record's fields or a table's columns, or NULL */
    const char *field;          /* which of another entry's fields or columns it is, or NULL */
    const char *note;           /* for `info` */
    tnsr_dtype dtype;
    int alias_count;
    uint32_t unlimited; /* a bit for each axis that is meant to grow */
    int text_bytes;     /* of each string; 0 where they vary */
    int opaque_bytes;   /* it can be read once @dtype names a type of this size */
    bool is_text : 1;   /* it is unsupported, but its strings can be copied */
    bool is_record : 1; /* it is unsupported, but may be copied field by field */
    bool is_enum : 1;   /* its integers have names, which only a copy by its format keeps */
    bool is_coordinate : 1;
    bool is_auxiliary : 1; /* another names it as its coordinates, bounds or grid mapping */
    /* Its axes are dimensions that the file's tensors share, and files join along an unlimited one.
     */
    bool shares_dimensions : 1;
    bool has_false_channels : 1; /* the file gives a count that does not fit its shape */

    struct entry_decoding decoding;
    struct entry_storage storage;
    struct entry_unsupported unsupported;
    const struct write_request *request; /* NULL until the entry is handed to a writer */

    /* Only its format knows what these mean. */
    int64_t location; /* an offset or an index */
    const void *format_data;
};

static inline bool entry_is_tensor(const struct tensor_entry *entry)
{
    return !entry->unsupported.reason;
}

static inline bool entry_is_datetime64(const struct tensor_entry *entry)
{
    return entry->decoding.is_datetime64 && entry->dtype == TNSR_I64;
}

/* Whether its stored numbers are first turned into the units that it states. */
static inline bool entry_has_ticks(const struct tensor_entry *entry)
{
    return entry->decoding.tick > 1 || entry->decoding.counts_months;
}

/* The boxes that are written whole: its shards, else its chunks. NULL where it has neither. */
static inline const int64_t *entry_file_grid(const struct tensor_entry *entry)
{
    return entry->storage.zarr_shard ? entry->storage.zarr_shard : entry->storage.chunk;
}

/* Whether it says where other entries' values lie, and is no data itself. */
static inline bool entry_is_descriptive(const struct tensor_entry *entry)
{
    return entry->is_coordinate || entry->is_auxiliary;
}

/* The first axis that has the name, or -1. */
int entry_find_axis(const struct tensor_entry *entry, const char *name);
/* The value that marks a missing element, if its _FillValue is one that its dtype holds. */
bool entry_find_fill(const struct tensor_entry *entry, long double *value);
/* Name 0 is the entry's own, and its aliases follow. */
const char *entry_name(const struct tensor_entry *entry, int index);
bool entry_has_name(const struct tensor_entry *entry, const char *name);
/* What follows the entry's own name in a name below it; NULL for any other. */
const char *entry_field_name(const struct tensor_entry *entry, const char *name);
const char *name_without_slash(const char *name);
/* The length of the part of a name that is its group's, with the slash. */
int name_group_length(const char *name);
/* Whether it is a vector that is named after its axis. */
bool entry_names_its_axis(const struct tensor_entry *entry);
struct shape entry_stored_shape(const struct tensor_entry *entry);
/* Sets `strides` and `fortran` from the bytes between neighbours on each axis. `*span` gets the
 * bytes from the start of the first element to the end of the last, or INT64_MAX. */
tnsr_status entry_set_strides(struct tensor_entry *entry, struct arena *arena,
                              const int64_t *strides, int64_t *span, tnsr_error *error);
/* For an entry whose elements begin at that offset. */
tnsr_status entry_open_flat(const struct tensor_entry *entry, struct bytes *bytes, int64_t offset,
                            struct arena *arena, struct store **store, tnsr_error *error);
/* Makes it a tensor that cannot be read, for that reason. */
tnsr_status entry_refuse(struct tensor_entry *entry, struct arena *arena, tnsr_error *error,
                         const char *format, ...) PRINTF_LIKE(4);

#endif
