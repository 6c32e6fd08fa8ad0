/* What a file format supplies: facts about its files, and hooks that read and write them. */
#ifndef TNSR_CONTAINER_FORMAT_H
#define TNSR_CONTAINER_FORMAT_H

#include "container/container.h"
#include "container/lineage.h"
#include "container/writer.h"

/* How much a file's first bytes say for a format. */
enum signature_match {
    SIGNATURE_NONE,
    SIGNATURE_BESIDE, /* it has none, but its header lies in a file beside it */
    SIGNATURE_SHARED, /* files of other kinds begin so too, as any zip archive does */
    SIGNATURE_SHORT,  /* under six bytes, which raw data may have by chance */
    SIGNATURE_LONG,
};

/* What a REF's SPEC must or may say, because the file does not. */
enum spec_use { SPEC_NEEDLESS, SPEC_GIVES_DTYPE, SPEC_GIVES_ALL };

/* In these two, each value includes those before it. */
enum chunking { CHUNKING_NONE, CHUNKING_CHUNKS, CHUNKING_SHARDS };

enum axis_naming {
    AXES_UNNAMED,
    AXES_LABELLED,  /* a tensor's axes can have names */
    AXES_SHARED,    /* a name is a dimension: one length and one coordinate in all of a group */
    AXES_MANDATORY, /* every axis needs a dimension, which may be unlimited */
};

/* What the attributes of a whole file can be. The readers of the last insist on 32-bit numbers. */
enum metadata_kind { METADATA_NONE, METADATA_OF_TEXT, METADATA_TYPED, METADATA_NARROW };

/* What a format's files can hold, beyond the tensors themselves. */
struct format_abilities {
    int codecs[8];     /* those that --compress may choose */
    int default_codec; /* 0 where it is not compressed unasked */
    enum chunking chunking;
    enum axis_naming axes;
    enum metadata_kind metadata;
    bool keeps_decoding;    /* the attributes that say what stored numbers mean */
    bool has_attributes;    /* even where it holds one tensor */
    bool takes_collections; /* it is no container, but can write several tensors down by name */
    bool takes_over;        /* from another file of its own, whatever that holds */
    bool copies_others;     /* from such a file: the entries that are no tensors */
    bool holds_texts;       /* and records, from any file */
    bool holds_more;        /* than tensors: strings, records and opaque bytes */
    bool holds_datetime64;  /* NumPy's dates, though it has no attributes */
    bool holds_blocks;      /* of quantised weights; it can also be split into several files */
    bool keeps_order;       /* that in which its tensors were written */
};

enum patching {
    PATCH_BY_REWRITING,
    PATCH_IN_COPY,  /* of the file, unless --in-place is given */
    PATCH_IN_PLACE, /* which the format makes safe */
};

/* A format needs a name, a title, extensions, `open` and `open_store`. All else is optional. */
struct format {
    const char *name, *alias;
    const char *title;      /* for messages: "an HDF5 file" */
    const char *extensions; /* separated by spaces */
    enum spec_use spec;
    bool is_container;
    bool is_image;   /* its files are pictures, or may be; a series of them gets a new first axis */
    bool is_picture; /* they are nothing else, so bools and float matrices are drawn as pixels */
    bool is_model;   /* its files hold a model's weights */
    bool is_table;   /* of rows and columns, even where it has one column */
    bool is_column_major;    /* its tensors' first axis is the one that changes quickest */
    bool has_columns;        /* an entry's parts are those, and not fields */
    bool is_read_at_listing; /* all of it, so that a later change does no harm */
    bool is_known_by_name;   /* it has no signature, and its extension counts even in a folder */
    bool seeks;              /* as it writes, so a pipe gets it by way of a temporary file */
    struct format_abilities can;
    const struct format *written_as; /* where what it writes is read as another format */

    /* Finding it. Of a stream, `probe` may see only the head. */
    tnsr_status (*probe)(struct input *, enum signature_match *, tnsr_error *);
    /* For a format that is a folder: whether this path is one of its own. */
    bool (*probe_folder)(const char *path);

    /* Reading. `open` lists the entries, unless `scan` lists only those that are asked for. It may
     * set the container's format to a variant, such as one for a file of a single tensor. */
    tnsr_status (*open)(struct container *, tnsr_error *);
    /* Replaces the list by what is at or below `name`; by everything where that is NULL. */
    tnsr_status (*scan)(struct container *, const char *name, tnsr_error *);
    /* The file's own attributes, where a `scan` for one name does not read them. */
    tnsr_status (*read_root)(struct container *, struct attributes *, tnsr_error *);
    /* Makes the entry, if there is one, that is not listed but has this name: a field, or columns.
     */
    tnsr_status (*find_field)(struct container *, const char *name, struct tensor_entry **,
                              tnsr_error *);
    /* The entry may be from an earlier opening of the same file. Any thread may call it. */
    tnsr_status (*open_store)(struct container *, const struct tensor_entry *, struct arena *,
                              struct store **, tnsr_error *);
    /* For an unsupported entry. Where this is NULL, such an entry cannot be compared. */
    tnsr_status (*decompose)(struct container *, const struct tensor_entry *,
                             struct decomposition *, tnsr_error *);

    /* Writing. Each entry in turn gets a store, which lives in its own arena, and is then finished.
     * Only create_store is needed. */
    tnsr_status (*begin)(struct writer *, tnsr_error *);
    tnsr_status (*create_store)(struct writer *, int index, struct arena *, struct store **,
                                tnsr_error *);
    tnsr_status (*finish_store)(struct writer *, int index, tnsr_error *);
    tnsr_status (*end)(struct writer *, tnsr_error *);
    /* For a format that is a folder, and for a file that is split: makes what was written appear.
     */
    tnsr_status (*publish)(struct writer *, tnsr_error *);

    /* What it can be given to write. Without the hook, the answer is the dtype itself, or yes. */
    tnsr_dtype (*stored_dtype)(tnsr_dtype);
    bool (*holds_field)(const struct field *);
    /* Whether it keeps an attribute of that name for itself. Without the hook, it keeps none. */
    bool (*reserves_attribute)(const char *name);
    /* Whether an input's filter may stay without being asked for. */
    bool (*inherits_filter)(int id);
    /* Whether it can copy this entry of its origin as it is. `is_rest` is --keep-rest's asking. */
    bool (*copies_entry)(const struct tensor_entry *, bool is_rest);

    /* Writing over an old file. This fails if it must not be replaced or, with `updates`, added to.
     */
    tnsr_status (*check_overwrite)(const struct container *, bool updates, bool force,
                                   tnsr_error *);
    /* Names the first thing in the file that would be lost if `written` took the place of it, and
     * that no entry stands for: "its comments". */
    tnsr_status (*find_loss)(struct container *, const struct tensor_entry *read,
                             const struct tensor_entry *written, const char **what, tnsr_error *);
    /* How an entry would get other values, and that shape. */
    enum patching (*patching)(struct container *, const struct tensor_entry *,
                              const struct shape *);
    /* Whether a new file gets the tags of this picture of its own, if the pixels stay in place. */
    bool (*keeps_tags)(const struct tensor_entry *);

    /* For a format whose attributes are its header, and say where the elements lie. It is given a
     * copy of the source's, and makes them true of the result, or removes them. */
    tnsr_status (*follow_header)(const struct lineage *, struct attributes *, struct arena *,
                                 tnsr_error *);

    /* Entries that are made of `members`. For virtual tensors, which only refer to them: gives the
     * name by which to refer to this entry of the file at `path`, or fails. */
    tnsr_status (*name_member)(const struct tensor_entry *, const char *path, const char **name,
                               tnsr_error *);
    /* For a format that takes over their files, which must be cut at their edges: gives an entry
     * the chunk that it would be written in. */
    tnsr_status (*settle_chunk)(struct tensor_entry *, const char *path, struct arena *,
                                tnsr_error *);
};

/* True for the variants of one format too. */
static inline bool format_is_same(const struct format *a, const struct format *b)
{
    return a && b && strcmp(a->name, b->name) == 0;
}

static inline const struct format *format_as_read(const struct format *format)
{
    return format->written_as ? format->written_as : format;
}

static inline bool format_is_folder(const struct format *format)
{
    return format->probe_folder != NULL;
}

/* Whether a column has integers or floats by the values that it happens to hold. */
static inline bool format_infers_dtypes(const struct format *format)
{
    return format->has_columns || (format->is_read_at_listing && !format->is_image);
}

static inline bool format_has_chunks(const struct format *format)
{
    return format->can.chunking >= CHUNKING_CHUNKS;
}

static inline bool format_has_labels(const struct format *format)
{
    return format->can.axes >= AXES_LABELLED;
}

static inline bool format_has_dimensions(const struct format *format)
{
    return format->can.axes >= AXES_SHARED;
}

static inline bool format_needs_dimensions(const struct format *format)
{
    return format->can.axes == AXES_MANDATORY;
}

static inline tnsr_dtype format_stored_dtype(const struct format *format, tnsr_dtype dtype)
{
    return format->stored_dtype ? format->stored_dtype(dtype) : dtype;
}

#endif
