/* File formats. Every input is opened as a container, even one that holds a single tensor. */
#ifndef TNSR_STORE_FORMAT_H
#define TNSR_STORE_FORMAT_H

#include <stdatomic.h>

#include "base/table.h"
#include "expr/axes.h"
#include "store/codec.h"
#include "store/dissection.h"
#include "store/input.h"
#include "store/store.h"
#include "tensor/layout.h"

enum { CONTAINER_MAX_ENTRIES = 1000000 };

struct attribute {
    const char *name;
    struct extents shape;
    const char **texts; /* NULL where it holds numbers */
    bool is_list;       /* even where it holds one value */
    bool fixed_length;  /* HDF5 has two kinds of string, and some readers take only one */
    bool is_json;       /* its one text is a value that is neither text nor numbers */
    tnsr_dtype dtype;
    const void *numbers;
};

struct attributes {
    struct attribute *items;
    int count;
    bool may_hide_packing;  /* some could not be read, and scale_factor may be among them */
    bool is_partial;        /* some are neither text nor numbers, and are left out */
    uint64_t others_digest; /* of those, or 0 where they could not be read */
};

/* One part of a virtual dataset, or of a Zarr array that takes its chunks over. */
struct member {
    const char *path, *name;
    struct extents shape;
};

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

/* A tensor, or something that is not one, as a file lists it or is to hold it. There may be a
 * million, so its small fields stand together at the end. */
struct tensor_entry {
    const char *name;        /* NULL in a single-tensor file */
    const char *stored_name; /* where the file knows it by another */
    const char **aliases;
    int alias_count;
    tnsr_dtype dtype;
    struct extents shape;
    struct attributes attributes;
    const char *note;
    const void *default_fill;  /* marks a missing value, unless attributes name one */
    struct entry_axis *axes;   /* NULL where none has a name */
    const struct names *parts; /* a record's fields or a table's columns, or NULL */
    const char *part;          /* which of those it is, of the entry at `stored_name` */
    int64_t stored_rows;       /* of one that is padded */
    int64_t part_offset;       /* in a record, or in a storage that tensors share; Zarr's own */
    const char *encoding;      /* how its values are quantised */
    int64_t stored_bytes;      /* of one that is encoded, or of the records that it is a part of */

    int64_t location;                    /* the format's own: an offset or an index */
    const struct appearance *appearance; /* NULL where a picture's values are its pixels */
    const struct layout *layout;
    int64_t channels;         /* of a blocked layout; -1 if unknown */
    const int64_t *strides;   /* as in a flat_layout */
    const void *absent_value; /* the fill value, which a chunk that is not there has */
    const int64_t *chunk;
    const int64_t *shard; /* the chunks that share a file */
    const struct filter *filters;

    const char *const *texts;          /* to be written in the place of numbers */
    const struct records *records;     /* likewise */
    const char *time_units;            /* of dates, which are unsupported but can be read as i64 */
    const struct tensor_entry *origin; /* what it is made from, in the writer's origin */
    /* What it is now, where it is appended to or patched. It keeps all that is not its values. */
    const struct tensor_entry *basis;
    const struct member *members; /* to be written as those */

    const char *unsupported; /* why it cannot be read */
    const char *way_out;     /* a hint, for when it is refused */
    const char *type_text;   /* the type as its file spells it */

    uint32_t unlimited; /* a bit for each axis that is meant to grow */
    int member_count;
    int text_bytes;   /* of each string; 0 where they vary */
    int opaque_bytes; /* it can be read once @dtype names a type of this size */
    int filter_count;
    char key_separator; /* of a Zarr array's chunks; 0 for the usual one */
    uint8_t member_axis;

    bool is_netcdf : 1, is_coordinate : 1;
    bool is_of_zarr_2 : 1;         /* where xarray takes the absent value for a missing one */
    bool has_commented_header : 1; /* a table's, as NumPy writes it */
    bool is_auxiliary : 1;         /* another names it as its coordinates, bounds or grid mapping */
    bool is_prefilled : 1;         /* what was never written has the default fill value */
    bool is_text : 1;              /* it is unsupported, but its strings can be copied */
    bool has_false_channels : 1;   /* the file gives a count that does not fit its shape */
    bool lies_elsewhere : 1;       /* its bytes are in other files */
    bool is_linked : 1;            /* all of it is in another file */
    bool is_padded : 1;            /* its store is shorter, and the rest is its fill value */
    bool fortran : 1;              /* its store has the axes reversed */
    bool big_endian : 1;
    bool is_record : 1; /* it is unsupported, but may be copied field by field */
    bool is_enum : 1;   /* its integers have names, which only a copy by its format keeps */
    bool is_link : 1;   /* it leads nowhere, so it is unsupported */
    /* Of one that is to be written. */
    bool has_new_values : 1; /* beside those of its origin */
    bool is_patch : 1;       /* only the part of its basis that changes is written */
    bool is_copied : 1;      /* from `origin`, by the format itself */
    /* Of one that is unsupported. */
    bool holds_nothing : 1; /* skipping it loses no data */
    bool is_fault : 1;      /* it is a tensor, so it may not be skipped */
    bool is_damaged : 1;    /* it is a fault, and not even its bytes can be had */
    bool is_native : 1;     /* no other format has such things */
};

/* The attributes of a group, or of the whole file where the name is "/". */
struct group {
    const char *name;
    struct attributes attributes;
    const char *origin;      /* its name in the writer's origin, or NULL */
    bool has_types_or_links; /* named types or soft links, in it or below it */
};

struct read_options {
    const struct notifier *notifier;
    struct patience patience;
    bool follow_external;
    bool compares_attributes;  /* so others_digest is worth its cost */
    bool zero_fill_is_missing; /* in Zarr 2, where 0 is mostly just the writer's default */
    int64_t spool_memory;
    int threads;
};

struct container {
    const struct format *format;
    struct arena
        *arena; /* for the listing, which outlives the input; `state` goes into the input's */
    struct input *input;
    const struct read_options *options;
    struct spec spec;
    struct tensor_entry **entries;
    int count;
    struct group *groups;
    int group_count;
    struct table by_name;         /* filled by container_find */
    const char *unlisted;         /* something that it holds, and no copy keeps: "its user block" */
    bool is_being_written;        /* it is marked as open in another program */
    bool is_growing;              /* that program only appends, so what was listed can be read */
    struct growth growth;         /* of a file that tnsr can append to in place */
    atomic_bool link_has_changed; /* so has another file that it was read through */
    atomic_uint_fast64_t links_digest; /* the sum of location_digest over such files so far */
    void *state;
};

struct name_set {
    const char **sorted;
    int count;
};

struct writer {
    const struct format *format;
    struct arena *arena;
    struct outfile *file;
    struct bytes *bytes;   /* the file's, or a spool's where the format must seek and cannot */
    struct container *old; /* what is being updated, or NULL */
    bool in_place, force;
    struct tensor_entry **entries;
    int count;
    struct name_set names; /* of the entries and their aliases, without leading slashes */
    const struct group *groups;
    int group_count;
    bool prefers_array; /* to a group that holds just that, even if its axes have names */
    bool is_anonymous;  /* its one entry had no name, and is called "data" if it needs one */
    bool sync;
    bool is_collection;       /* the entries go by their names, even in a format of one tensor */
    struct container *origin; /* a file of this format, whose other contents are taken over */
    const struct folder_output *folder;
    const struct notifier *notifier;
    void *state;
};

/* What a format's files can hold, beyond the tensors themselves. */
struct format_abilities {
    int codecs[8];                 /* those that --compress may choose */
    bool is_compressed_by_default; /* with the first of those */
    bool has_chunks, has_shards;
    bool has_labels;     /* names for a tensor's axes */
    bool has_dimensions; /* those stand for one length and one coordinate in all of a group */
    bool needs_dimensions, lacks_bool;
    bool keeps_decoding;    /* the attributes that say what stored numbers mean */
    bool has_attributes;    /* even where it holds one tensor */
    bool takes_collections; /* it is no container, but can write several tensors down by name */
    bool takes_over;        /* from another file of its own, whatever that holds */
    bool copies_others;     /* from such a file: the entries that are no tensors */
    bool keeps_tags;  /* a picture's, from a file of its own that has the same pixels in place */
    bool holds_texts; /* and records, from any file */
    bool lacks_array_fields; /* in a record */
    bool holds_more;         /* than tensors: strings, records and opaque bytes */
    bool keeps_order;        /* that in which its tensors were written */
    bool has_virtual;        /* tensors that refer to those of other files in the format */
    bool is_picture;         /* so bools and float matrices are drawn as pixels */
};

enum patching {
    PATCH_BY_REWRITING,
    PATCH_IN_COPY,  /* of the file, unless --in-place is given */
    PATCH_IN_PLACE, /* which the format makes safe */
};

struct format {
    const char *name, *alias;
    const char *title;      /* for messages: "an HDF5 file" */
    const char *extensions; /* separated by spaces */
    bool is_container;
    bool takes_dtype, takes_shape; /* it has none of its own, so a SPEC may give one */
    bool shares_signature;         /* with files of other kinds */
    bool is_image;                 /* its files are pictures, or may be */
    bool is_model;                 /* its files hold a model's weights */
    bool is_table;                 /* of rows and columns, even where it has one column */
    bool has_columns;              /* its parts are those, and not fields */
    bool is_read_at_listing;       /* all of it, so that a later change does no harm */
    /* Its signature and extensions give way to a SPEC or to a raw, .npy or HDF5 file's name: those
     * commands had their meaning before it was read. */
    bool gives_way;
    bool is_known_by_name; /* it has no signature, and its extension counts even in a folder */
    bool is_folder;        /* as it is written, at least */
    bool stacks;           /* a series of its files gets a new first axis */
    bool seeks;            /* as it writes, as containers do too */
    struct format_abilities can;
    const struct format *written_as; /* where what it writes is read as another format */

    /* Looks for its signature; NULL where it has none. Of a stream it may see only the head. */
    tnsr_status (*probe)(struct input *, bool *matches, tnsr_error *);
    /* Lists the entries, unless the format has `scan` to list only those that are asked for. It may
     * set the container's format to a variant, such as one for a file of a single tensor. */
    tnsr_status (*open)(struct container *, tnsr_error *);
    /* Replaces the list by what is at or below `name`; by everything where that is NULL. */
    tnsr_status (*scan)(struct container *, const char *name, tnsr_error *);
    /* Makes the entry, if there is one, that is not listed but has this name: a field, or columns.
     */
    tnsr_status (*find_part)(struct container *, const char *name, struct tensor_entry **,
                             tnsr_error *);
    /* The entry may be from an earlier opening of the same file. Any thread may call it. */
    tnsr_status (*open_store)(struct container *, const struct tensor_entry *, struct arena *,
                              struct store **, tnsr_error *);

    /* For an unsupported entry. Where this is NULL, such an entry cannot be compared. */
    tnsr_status (*dissect)(struct container *, const struct tensor_entry *, struct dissection *,
                           tnsr_error *);

    /* Names the first thing in the file that would be lost if `written` took the place of it, and
     * that no entry stands for: "its comments". Optional. */
    tnsr_status (*find_loss)(struct container *, const struct tensor_entry *read,
                             const struct tensor_entry *written, const char **what, tnsr_error *);

    /* Each entry in turn gets a store, which lives in its own arena, and is then finished.
     * A format that is only read has none of these; any other needs only create_store. */
    tnsr_status (*begin)(struct writer *, tnsr_error *);
    tnsr_status (*create_store)(struct writer *, int index, struct arena *, struct store **,
                                tnsr_error *);
    tnsr_status (*finish_store)(struct writer *, int index, tnsr_error *);
    tnsr_status (*end)(struct writer *, tnsr_error *);
    /* How an entry would get other values, and that shape. NULL where the format cannot. */
    enum patching (*patching)(struct container *, const struct tensor_entry *,
                              const struct shape *);
    /* Of a format that takes over the files of `members`, which must be cut at their edges: gives
     * an entry the `chunk` that it would be written in. */
    tnsr_status (*settle_chunk)(struct tensor_entry *, const char *path, struct arena *,
                                tnsr_error *);
    /* Of a format that is a folder: makes what was written appear. */
    tnsr_status (*publish)(struct writer *, tnsr_error *);
};

extern const struct format *const format_of_pipes, *const format_of_checkpoints,
                                                       *const format_of_members;

/* "a, b or c": an extension for each format that is written, or for each such container. */
struct format_list {
    char text[256];
};

struct format_list formats_written(bool only_containers);
tnsr_status format_parse(const char *what, const char *name, const struct format **format,
                         tnsr_error *error);
/* By the extension that the first `length` bytes of a path end in; NULL if it is unknown. */
const struct format *format_of_extension(const char *path, size_t length);
/* With `may_be_raw`, the formats that give way are passed over. */
tnsr_status format_of_signature(struct input *input, bool may_be_raw, const struct format **format,
                                tnsr_error *error);
/* True for the variants of one format too. */
bool format_is_same(const struct format *a, const struct format *b);
static inline const struct format *format_as_read(const struct format *format)
{
    return format->written_as ? format->written_as : format;
}

/* The format of a folder that is one container, and no set of files; or NULL. */
const struct format *format_of_folder(const char *path);
tnsr_status format_detect(struct input *input, const struct format *from, const struct spec *spec,
                          const struct format **format, tnsr_error *error);

/* `arena` may be the input's. */
tnsr_status container_open(struct container **out, struct arena *arena, struct input *input,
                           const struct format *format, const struct spec *spec,
                           const struct read_options *options, tnsr_error *error);
/* For a format that can tell its count before it spends memory on the entries. */
tnsr_status container_check_count(const struct container *container, int64_t count,
                                  tnsr_error *error);
/* `name` must outlive the container. */
tnsr_status container_add(struct container *container, const char *name,
                          struct tensor_entry **entry, tnsr_error *error);
/* An entry that is not in the list. */
tnsr_status container_make_entry(const struct container *container, const char *name,
                                 struct tensor_entry **entry, tnsr_error *error);
/* container_add, with a shape that is checked. */
tnsr_status container_add_tensor(struct container *container, const char *name, tnsr_dtype dtype,
                                 const struct shape *shape, struct tensor_entry **entry,
                                 tnsr_error *error);
/* Fails if two entries have one name. */
tnsr_status container_check_names(const struct container *container, tnsr_error *error);
/* Fails unless the file reaches to where the entry ends. */
tnsr_status container_check_end(const struct container *container, const struct tensor_entry *entry,
                                int64_t end, tnsr_error *error);
/* FILE or FILE:NAME. NULL when out of memory. */
const char *container_label(const struct container *container, const struct tensor_entry *entry,
                            struct arena *arena);
tnsr_status container_add_group(struct container *container, struct group group, tnsr_error *error);
/* The entry of that name, or those of the group of that name, or all where it is NULL. */
tnsr_status container_select(struct container *container, const char *name,
                             struct tensor_entry ***entries, int *count, tnsr_error *error);
/* The entry that has this name, or NULL. It is quick for any number of calls. */
tnsr_status container_find(struct container *container, const char *name,
                           const struct tensor_entry **entry, tnsr_error *error);
/* Fails, naming the nearest tensor or listing some. */
tnsr_status container_fail_missing(struct container *container, const char *name,
                                   tnsr_error *error);
void entries_hint(struct tensor_entry *const *entries, int count, tnsr_error *error);
void names_hint(struct names names, const char *before, tnsr_error *error);

/* Whether it says where other entries' values lie, and is no data itself. */
static inline bool entry_is_descriptive(const struct tensor_entry *entry)
{
    return entry->is_coordinate || entry->is_auxiliary;
}

/* The first axis that has the name, or -1. */
int entry_find_axis(const struct tensor_entry *entry, const char *name);
/* Name 0 is the entry's own, and its aliases follow. */
const char *entry_name(const struct tensor_entry *entry, int index);
bool entry_has_name(const struct tensor_entry *entry, const char *name);
/* What follows the entry's own name in a name below it; NULL for any other. */
const char *entry_part_name(const struct tensor_entry *entry, const char *name);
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
const char *name_without_slash(const char *name);
/* The place of the first such name, or -1. */
int names_find(struct names names, const char *name);
/* Adds a copy. */
bool names_add(struct names *names, struct arena *arena, const char *name);
/* Sorts the names, and returns one that stands twice, or NULL. */
const char *names_find_repeat(const char **names, int count);
const struct attribute *attributes_find(const struct attributes *attributes, const char *name);
/* The text of a scalar string attribute, or NULL. */
const char *attributes_text(const struct attributes *attributes, const char *name);
bool attributes_add(struct attributes *attributes, struct arena *arena,
                    const struct attribute *attribute);
/* It does nothing for NULL. */
void attributes_remove(struct attributes *attributes, const struct attribute *item);
/* Into a list of its own, so that some can be removed. */
bool attributes_copy(struct attributes *attributes, struct arena *arena);
/* Removes those that the others lack, or have with another value. */
void attributes_keep_common(struct attributes *attributes, const struct attributes *others);
/* Makes one group of those that have one name. Where their attributes conflict, the first wins with
 * a warning. */
tnsr_status groups_merge(struct group *groups, int *count, struct arena *arena,
                         const struct notifier *notifier, tnsr_error *error);
/* False for what describes HDF5's storage, or belongs to dimension scales that are not copied. */
bool attribute_carries_over(const struct attributes *all, const struct attribute *attribute);
/* Numbers are compared by value, and NaN equals NaN. */
bool attribute_equal(const struct attribute *a, const struct attribute *b);

bool writer_replaces(const struct writer *writer, const char *name);
/* Fails if the file would hold more entries than can be read. */
tnsr_status writer_check_count(const struct writer *writer, int64_t count, tnsr_error *error);

/* For a signal handler: the file that this thread has libhdf5 working on, or NULL. */
const char *h5_present_file(void);

#endif
