/* What the parts of the HDF5 format share. */
#ifndef TNSR_FORMATS_HDF5_H5_H
#define TNSR_FORMATS_HDF5_H5_H

#define H5_USE_110_API
#include <hdf5.h>

#include "container/format.h"

#define H5_SIGNATURE "\x89HDF\r\n\x1a\n"
#define ATTRIBUTE_DTYPE "tnsr_dtype"
#define ATTRIBUTE_SHAPE "tnsr_shape"
#define ATTRIBUTE_PACKING "tnsr_packing"
#define ATTRIBUTE_CHANNELS "tnsr_channels"
#define ATTRIBUTE_LAYOUT "layout"
#define ATTRIBUTE_LABELS "DIMENSION_LABELS"
#define ATTRIBUTE_SCALES "DIMENSION_LIST"
#define ATTRIBUTE_USERS "REFERENCE_LIST"
#define H5_SCALE_CLASS "DIMENSION_SCALE"
#define NETCDF_MARK "_NCProperties"
#define NETCDF_DIMENSION_ID "_Netcdf4Dimid"
#define NETCDF_NOT_COORDINATE "_nc4_non_coord_"
#define NETCDF_NO_VARIABLE "This is a netCDF dimension but not a netCDF variable"

#define NEEDS_NEWER_HDF5 "needs a newer libhdf5 than this tnsr's " H5_PACKAGE_VERSION
#define FOLLOW_EXTERNAL "give --follow-external if you trust the file"
#define GET_NEWER_HDF5 "tnsr's portable tarball (make portable) has the newest"

extern const struct format format_hdf5;

/* An entry's format_data, which most lack. */
struct h5_entry {
    const char *stored_name; /* where the file knows it, or its record, by another */
    bool is_broken_link;
};

static inline const char *h5_stored_name(const struct tensor_entry *entry)
{
    const struct h5_entry *own = entry->format_data;
    return own && own->stored_name ? own->stored_name : entry->name;
}

static inline bool h5_is_broken_link(const struct tensor_entry *entry)
{
    const struct h5_entry *own = entry->format_data;
    return own && own->is_broken_link;
}

/* library.c: every call into libhdf5 is made between these two, which nest. `label` names the file,
 * in case libhdf5 crashes. */
void h5_enter(const char *label);
void h5_leave(void);
#define H5_LOCKED(label, call)              \
    __extension__({                         \
        h5_enter(label);                    \
        const tnsr_status locked_ = (call); \
        h5_leave();                         \
        locked_;                            \
    })

/* Where a piece of work keeps its identifiers, and how it reports failure. */
struct h5_scope {
    struct arena *arena;
    const char *label;
    tnsr_error *error;
};

/* Turns a negative result into an error that carries libhdf5's reason. */
tnsr_status h5_check(const struct h5_scope *scope, int64_t result);
/* Whether the failure was a part of the file that this libhdf5 is too old for. */
bool h5_is_too_new(const tnsr_error *error);
/* h5_check for a new identifier, which is then closed with the scope's arena. */
tnsr_status h5_own(const struct h5_scope *scope, hid_t id);
void h5_dims(int rank, const int64_t *dims, hsize_t *out);
tnsr_status h5_create_space(const struct h5_scope *scope, const struct shape *shape, hid_t *space);
/* With a bit for each axis that has no limit. An empty axis has none either, if any has none. */
tnsr_status h5_create_growing_space(const struct h5_scope *scope, const struct shape *shape,
                                    uint32_t unlimited, hid_t *space);
/* False for a null dataspace, or one too large. */
bool h5_space_shape(hid_t space, struct shape *shape);
/* Takes a flock as HDF5 programs do, waiting for one that another holds. */
tnsr_status h5_lock_file(int fd, int operation, const char *path,
                         const struct lock_timeout *timeout, tnsr_error *error);
/* What a writer has marked in the superblock, and clears when it closes the file. */
enum { H5_MARK_WRITER = 1, H5_MARK_APPENDER = 4 };
unsigned h5_read_marks(struct bytes *bytes);
/* Where the superblock begins, if that is below `end`; or -1. */
int64_t h5_find_superblock(struct bytes *bytes, int64_t end);

/* driver.c: libhdf5 on a descriptor that tnsr has opened, or on a URL. */
struct h5_file {
    hid_t id;
    int fd;
    const char *path;
    const char *name; /* by which libhdf5 knows it: a URL has a slash first, to pass for absolute */
    int failure;      /* the errno of the first failed system call */
    struct arena *arena;
    bool is_growing, is_dry_run;
    const struct stat *replaces; /* a link to that file leads to this one */
    const char *
        refused_link; /* the last that led outside the file's folder, unless one has opened since */
    struct table linked;         /* the status of each file that it links to, when first opened */
    struct container *container; /* that is told of those; may be NULL */
    struct table dimensions;     /* the lengths of netCDF's unlimited ones */
    struct table paths;          /* of scales and their neighbours, by their addresses */
};

enum h5_mode { H5_READ, H5_READ_GROWING, H5_CREATE, H5_CREATE_NETCDF, H5_UPDATE };

tnsr_status h5_file_open(struct h5_file **out, struct arena *arena, int fd, const char *path,
                         enum h5_mode mode, tnsr_error *error);
tnsr_status h5_file_check(const struct h5_file *file, tnsr_error *error);
tnsr_status h5_file_close(struct h5_file *file, tnsr_error *error);
/* The bytes of the file that holds an object, which a link may have put elsewhere. */
struct bytes h5_object_bytes(hid_t object);

/* A read that the driver leaves to the caller, who makes it outside libhdf5's lock. */
struct h5_postponed_read {
    void *to;
    struct bytes from; /* it has no `read` if the driver has read for itself */
    int64_t offset, size;
};

/* Until it is called with NULL, under the same hold of the lock. */
void h5_postpone_read(struct h5_postponed_read *read);

/* types.c */
struct h5_type {
    const char *unsupported;
    tnsr_dtype dtype;
    int opaque_bytes;
    bool is_enum;
    bool plain; /* the stored bytes are the dtype's, in either order */
    bool big_endian;
    hid_t memory;       /* reading as this gives the dtype's bytes in that order */
    struct shape array; /* the extents of an array type, which follow the dataset's */
    /* Of a field that is plain within records that lie in the file as they do in memory; else 0. */
    int64_t record_bytes, field_offset;
};

tnsr_status h5_type_read(const struct h5_scope *scope, hid_t stored, struct h5_type *type);
/* HDF5 has a type for it; other dtypes are stored as bytes, with attributes. */
bool h5_type_exists(tnsr_dtype dtype);
tnsr_status h5_type_create(const struct h5_scope *scope, tnsr_dtype dtype, hid_t *type);

/* attributes.c: strings and numbers only, so never a reference. Those that are too new for this
 * libhdf5 are left out, with a warning about `name`. */
tnsr_status h5_attributes_read(const struct container *container, hid_t object, const char *name,
                               struct attributes *attributes, tnsr_error *error);
tnsr_status h5_attribute_write(const struct h5_scope *scope, hid_t object,
                               const struct attribute *attribute);

/* An attribute's texts, as a type and the data to write in it. */
tnsr_status h5_prepare_texts(const struct h5_scope *scope, const struct attribute *attribute,
                             hid_t *type, const void **data);

/* filters.c */
void h5_filters_register(void);

/* dataset.c: a dataset as a store. */
struct h5_dataset {
    struct h5_file *file;
    hid_t id;
    struct h5_type type;
    struct shape shape;
    const int64_t *chunk; /* NULL unless it is chunked */
    const struct filter *filters;
    int filter_count;
    bool writes;
};

tnsr_status h5_dataset_store(const struct h5_scope *scope, const struct h5_dataset *dataset,
                             struct store **store);
/* The spaces for a transfer of the first `rank` axes of a box. */
tnsr_status h5_select_box(const struct h5_scope *scope, hid_t dataset, int rank,
                          const struct box *box, hid_t *in_file, hid_t *in_memory);
/* Copies all of a one-axis store of bytes to or from a spool. */
tnsr_status h5_transfer_bytes(struct store *store, struct bytes *spool, bool to_store,
                              tnsr_error *error);

/* describe.c: a dataset as it is stored, and then as the entry's attributes say that it is meant.
 */
tnsr_status h5_describe(const struct h5_scope *scope, hid_t id, struct arena *kept,
                        struct h5_dataset *dataset, struct tensor_entry *entry);
tnsr_status h5_apply_conventions(const struct h5_scope *scope, hid_t id, struct arena *kept,
                                 struct tensor_entry *entry);

/* scales.c: a dataset lists the scales of its axes, and each scale lists its users. */
struct h5_ties {
    struct h5_tie {
        hobj_ref_t object;
        int axis; /* of the user */
    } *items;
    int count;
};

tnsr_status h5_read_users(const struct h5_scope *scope, hid_t scale, struct h5_ties *users);
/* The scales must be in the order of their axes. */
tnsr_status h5_write_scales(const struct h5_scope *scope, hid_t user, struct h5_ties scales);
tnsr_status h5_write_users(const struct h5_scope *scope, hid_t scale, struct h5_ties users);
tnsr_status h5_refer(const struct h5_scope *scope, hid_t object, hobj_ref_t *reference);
/* The scales of a dataset forget it, or take the heir in its place if that is not negative. */
tnsr_status h5_leave_scales(const struct h5_scope *scope, hid_t user, hid_t heir);
/* The users of a scale take the heir in its place. */
tnsr_status h5_bequeath_users(const struct h5_scope *scope, hid_t scale, hid_t heir);
/* Names the entry's axes by their labels or their scales. `scales` gets the first of each axis, or
 * H5I_INVALID_HID; a scale is its own. */
tnsr_status h5_name_axes(const struct h5_scope *scope, const struct container *container, hid_t id,
                         struct tensor_entry *entry, hid_t *scales);
tnsr_status h5_write_labels(const struct h5_scope *scope, hid_t id,
                            const struct tensor_entry *entry);

/* netcdf.c */
tnsr_status h5_apply_netcdf(const struct h5_scope *scope, const struct container *container,
                            hid_t id, const hid_t *scales, struct tensor_entry *entry);
/* Turns the store of a padded entry's dataset into the entry's. */
tnsr_status h5_pad_store(const struct h5_scope *scope, const struct tensor_entry *entry,
                         struct store **store);
/* A variable that has a dimension's name but is not its coordinate is stored under another. The
 * first gives that path, or NULL; the second says whether a path is such a one. */
const char *h5_netcdf_variable_of(hid_t file, struct arena *arena, const char *dimension);
bool h5_netcdf_lists_elsewhere(hid_t file, struct arena *arena, const char *path);

/* read.c */
tnsr_status h5_open_for_values(const struct h5_scope *scope, hid_t file,
                               const struct tensor_entry *entry, hid_t *id);

/* sources.c: fails where a dataset's data lies in another file that is missing or forbidden.
 * `container` is NULL for a dataset that is being written. */

tnsr_status h5_check_sources(const struct h5_scope *scope, hid_t dataset,
                             struct container *container);

/* What one mapping of a virtual dataset reads. */
struct h5_source {
    const char *file, *name;
    bool is_pattern; /* it stands for any number of datasets */
};

tnsr_status h5_name_source(const struct h5_scope *scope, hid_t creation, size_t index,
                           struct h5_source *source);
tnsr_status h5_open_source(const struct h5_scope *scope, hid_t dataset,
                           const struct h5_source *source, hid_t *id);

/* virtual.c: h5_dataset_store for reading, by which a virtual dataset is a join of its sources
 * wherever it can be. Its sources must have been checked. */
tnsr_status h5_readable_store(const struct h5_scope *scope, const struct h5_dataset *dataset,
                              struct store **store);

/* slabs.c: a stretch of a dataset's C order, in the dataset's own type. */
struct h5_slab {
    hid_t type, in_file, in_memory;
    int64_t first, count;
    char *data;
};
typedef tnsr_status h5_slab_taker(const struct h5_scope *, const struct h5_slab *, void *context);
tnsr_status h5_read_slabs(const struct h5_scope *scope, hid_t id, h5_slab_taker *take,
                          void *context);

/* fields.c: the members of a compound type, where "a/b" is one within another. */
tnsr_status h5_list_fields(const struct h5_scope *scope, hid_t stored, struct arena *kept,
                           struct tensor_entry *entry);
/* h5_type_read, such that a read gives just that field. */
tnsr_status h5_field_read(const struct h5_scope *scope, hid_t stored, const char *field,
                          struct h5_type *type);
tnsr_status h5_find_field(struct container *container, const char *name,
                          struct tensor_entry **entry, tnsr_error *error);

/* records.c */
tnsr_status h5_decompose(struct container *container, const struct tensor_entry *entry,
                         struct decomposition *d, tnsr_error *error);

/* keep.c: for a writer that has an origin. The first copies an entry, whose names are free; the
 * second comes once all entries are there. */
tnsr_status h5_keep_entry(const struct h5_scope *scope, const struct writer *writer, hid_t to,
                          const struct tensor_entry *entry);
tnsr_status h5_keep_soft_links(const struct writer *writer, hid_t to, tnsr_error *error);
tnsr_status h5_keep_attributes(const struct writer *writer, hid_t to, tnsr_error *error);

/* Within one file: those that the target lacks. */
tnsr_status h5_copy_attributes(const struct h5_scope *scope, hid_t source, hid_t target);

struct h5_writer;

/* named_types.c: netCDF sees a variable of a record, an enum or a list only if its type is named.
 */
tnsr_status h5_keep_named_types(const struct h5_scope *scope, const struct writer *writer);
/* Names it, and its members' types, after the variable; unless the file has an equal one. */
tnsr_status h5_name_type(const struct h5_scope *scope, struct h5_writer *w, hid_t type,
                         const char *variable);

/* Makes the dataset, as yet without a name, of an entry that has `records`. */
tnsr_status h5_write_records(const struct h5_scope *scope, struct h5_writer *w,
                             const struct tensor_entry *entry, hid_t *id);

/* texts.c: makes the dataset, as yet without a name, of an entry that has `texts`. */
tnsr_status h5_write_texts(const struct h5_scope *scope, hid_t file,
                           const struct tensor_entry *entry, bool is_netcdf, hid_t *id);

/* limits.c */
enum { H5_MAX_GROUP_DEPTH = 256 };
tnsr_status h5_check_writable(const struct writer *writer, tnsr_error *error);

struct h5_writer {
    struct h5_file *file;
    hid_t groups;          /* creation properties */
    struct h5_scope scope; /* of the dataset being written */
    struct h5_dataset dataset;
    struct store *bytes_store; /* where spooled, packed bytes must still go */
    struct spool *spool;
    bool is_netcdf;
    int next_dimension;           /* the first number that the file does not use */
    struct arena *arena;          /* for those below, which ends before the file is closed */
    struct table replaced_scales; /* they stay open until their heirs have their users */
    hid_t *named_types;
    int named_type_count;
};

/* netcdf_write.c: what makes a file netCDF-4. */
tnsr_status h5_netcdf_check(const struct writer *writer, tnsr_error *error);
/* netCDF changes no file that does not keep the order in which things were made. */
tnsr_status h5_netcdf_track_order(const struct h5_scope *scope, hid_t creation, bool is_group);
tnsr_status h5_netcdf_set_fill(const struct h5_scope *scope, hid_t creation, hid_t type,
                               const struct tensor_entry *entry);
/* In the nearest form that netCDF has, if there is one. `entry` is NULL for a group. */
tnsr_status h5_netcdf_write_attribute(const struct h5_scope *scope, hid_t object,
                                      const struct tensor_entry *entry, struct attribute attribute);
/* Whether it is one of those that tie a file together, which are made anew. */
bool h5_netcdf_reserves(const char *attribute);
/* Makes the dimensions, and ties the entries to them. */
tnsr_status h5_netcdf_finish(const struct h5_scope *scope, const struct writer *writer);

/* patch.c: the dataset of an entry that has a basis. */
enum patching h5_patching(struct container *container, const struct tensor_entry *entry,
                          const struct shape *shape);
tnsr_status h5_open_patch(struct h5_writer *w, const struct tensor_entry *entry,
                          struct store **store);

/* list.c and write.c */
tnsr_status h5_scan(struct container *container, const char *name, tnsr_error *error);
tnsr_status h5_read_root(struct container *container, struct attributes *attributes,
                         tnsr_error *error);
tnsr_status h5_begin(struct writer *writer, tnsr_error *error);
tnsr_status h5_create_store(struct writer *writer, int index, struct arena *arena,
                            struct store **store, tnsr_error *error);
tnsr_status h5_finish_store(struct writer *writer, int index, tnsr_error *error);
tnsr_status h5_write_shape(const struct h5_scope *scope, hid_t id,
                           const struct tensor_entry *entry);
tnsr_status h5_end(struct writer *writer, tnsr_error *error);

#endif
