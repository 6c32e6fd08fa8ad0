/* An output while a format writes it, and what is asked of each of its entries. */
#ifndef TNSR_CONTAINER_WRITER_H
#define TNSR_CONTAINER_WRITER_H

#include "container/container.h"
#include "container/decomposition.h"

/* One part of a virtual dataset, or of a Zarr array that takes its chunks over. */
struct member {
    const char *path, *name;
    struct extents shape;
};

/* What a table shows for the positions along an axis: texts, numbers or, without both, themselves.
 */
struct axis_labels {
    const char *name;
    const char *const *texts;
    struct store *numbers;
    const char *units, *calendar; /* of those */
};

/* Whether the user has asked for another type; and if so, whether for all of the model. */
enum retyping { TYPE_KEPT, TYPE_CHANGED, TYPE_OF_MODEL };

/* How an entry is to be written. All of it is zero for a plain tensor, whose values the engine
 * puts into the store that the format creates. */
struct write_request {
    const struct tensor_entry *origin; /* what it is made from, in the writer's origin */
    /* What it is now, where it is appended to or patched. It keeps all that is not its values. */
    const struct tensor_entry *basis;
    const char *const *texts;         /* to be written in the place of numbers */
    const struct records *records;    /* likewise */
    const struct member *members;     /* it is to be made of these */
    const char *encoding;             /* of the blocks whose bytes the entry's rows are */
    const struct axis_labels *labels; /* for each axis, where a table is to have a column of them */
    int member_count;
    enum retyping retyping : 8;
    uint8_t member_axis;
    bool is_copied : 1; /* the format writes it itself: texts, records, or a copy of `origin` */
    bool has_new_values : 1; /* beside those of its origin */
    bool is_patch : 1;       /* only the part of its basis that changes is written */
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
    struct names names;    /* of the entries and their aliases: sorted, without leading slashes */
    struct names absorbed; /* sorted too: the old scales of the weights that plain ones replace */
    const struct group *groups;
    int group_count;
    /* Attributes of the file that the user has set or unset, so its old or origin's must not stay.
     */
    struct names withdrawn;
    struct names unset; /* those of them that go from the tensors too */
    bool prefers_array; /* to a group that holds just that, even if its axes have names */
    bool is_anonymous;  /* its one entry had no name, and is called "data" if it needs one */
    bool sync;
    bool is_collection;       /* the entries go by their names, even in a format of one tensor */
    struct container *origin; /* a file of this format, whose other contents are taken over */
    const struct folder_output *folder;
    int64_t max_file_size; /* 0 unless it is given */
    bool is_split;         /* the format has made several files, in place of `file` */
    bool (*is_input)(const struct writer *, const struct location_status *);
    const struct lock_timeout *timeout;
    const struct notifier *notifier;
    void *state;
};

bool writer_replaces(const struct writer *writer, const char *name);
/* Fails if the file would hold more entries than can be read. */
tnsr_status writer_check_count(const struct writer *writer, int64_t count, tnsr_error *error);

#endif
