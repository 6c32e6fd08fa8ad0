/* What the parts of the Zarr format share. A store maps keys, which are paths, to values: the JSON
 * metadata of each array and group, and an array's chunks. */
#ifndef TNSR_FORMATS_ZARR_ZARR_H
#define TNSR_FORMATS_ZARR_ZARR_H

#include "base/json.h"
#include "container/format.h"
#include "store/chunked.h"

#define ZARR_V3 "zarr.json"
#define ZARR_CONSOLIDATED "consolidated_metadata"
#define ZARR_V2_ARRAY ".zarray"
#define ZARR_V2_GROUP ".zgroup"
#define ZARR_V2_ATTRIBUTES ".zattrs"
#define ZARR_V2_CONSOLIDATED ".zmetadata"
#define ZARR_V2_AXES "_ARRAY_DIMENSIONS"
#define ZARR_FILL "_FillValue"
#define ZARR_STALE ".tnsr-stale" /* the group's consolidated metadata is to be made anew */
#define ZARR_SPARE ".tnsr-spare" /* a new file has this name until it takes an old one's */

enum {
    ZARR_MAX_DEPTH = 64,
    ZARR_MAX_CODECS = 8,
    ZARR_INDEX_ENTRY = 16,
    ZARR_MOST_CHUNKS_IN_SHARD = 1 << 22
};

extern const struct format format_zarr, format_zarr2;

/* keys.c: a store in a folder, or in a zip archive. */
struct zarr_store {
    const char *path;
    struct zip_archive *archive;
    struct table members, folders; /* an index + 1 for each key, and the names in each folder */
    struct table promised;         /* the keys that a remote one's consolidated metadata has */
    struct read_cost cost;
    int version; /* of a remote one, once its root has been read */
};

struct zarr_node;

struct zarr_value {
    struct bytes *bytes; /* NULL where the key is absent */
    int64_t size;
    int64_t stamp; /* it changes when the value does */
};

bool zarr_is_folder(const char *path);
/* Whether a key's last part is one that marks an array or a group. */
bool zarr_marks_node(const char *key);
tnsr_status zarr_store_open(struct zarr_store *store, struct input *input, tnsr_error *error);
/* NODE/NAME, or NAME where the node is the root, which is empty. NULL when out of memory. */
const char *zarr_key(struct arena *arena, const char *node, const char *name);
/* Any thread may call these two. The second gives only the stamp, which is 0 for an absent key. */
tnsr_status zarr_get(const struct zarr_store *store, const char *key, struct arena *arena,
                     struct zarr_value *value, tnsr_error *error);
int64_t zarr_stamp(const struct zarr_store *store, const char *key, struct arena *arena);
/* For a remote store, which may list nothing: takes the names in its consolidated metadata. */
tnsr_status zarr_take_names(struct zarr_store *store, const struct zarr_node *root,
                            struct arena *arena, tnsr_error *error);
/* Starts to fetch the metadata of a remote node. */
void zarr_prefetch_node(const struct zarr_store *store, const char *path);
/* For a remote node that gave no metadata: fails if its store says that it has some. */
tnsr_status zarr_check_absent(const struct zarr_store *store, const char *node, struct arena *arena,
                              tnsr_error *error);
/* The folders in one, in natural order. */
tnsr_status zarr_children(const struct zarr_store *store, const char *node, struct arena *arena,
                          struct names *names, tnsr_error *error);

/* An entry's format_data. */
struct zarr_entry {
    int64_t folder_number; /* see zarr_folder_number */
};

struct zarr_node {
    enum { ZARR_NONE, ZARR_GROUP, ZARR_ARRAY } kind;
    int version;
    const char *key, *label; /* of its metadata */
    int64_t stamp;
    cJSON *metadata, *attributes; /* the second may be NULL; both end with the arena */
};

/* `*json` is NULL where the key is absent. */
tnsr_status zarr_read_json(const struct zarr_store *store, const char *key, struct arena *arena,
                           cJSON **json, struct zarr_value *value, tnsr_error *error);
tnsr_status zarr_read_node(const struct zarr_store *store, const char *path, struct arena *arena,
                           struct zarr_node *node, tnsr_error *error);

/* json.c: numbers are kept as raw text, as cJSON's doubles would lose digits. The caller frees
 * `*json`; the arena is for scratch. */
tnsr_status zarr_parse_json(struct bytes *bytes, int64_t size, struct arena *arena, cJSON **json,
                            tnsr_error *error);
/* Fails for what would be too large to read. */
tnsr_status zarr_print_json(const cJSON *json, const char *label, struct arena *arena,
                            const char **text, tnsr_error *error);
tnsr_status zarr_read_attributes(const cJSON *object, struct arena *arena,
                                 struct attributes *attributes, tnsr_error *error);
cJSON *zarr_make_number(tnsr_dtype dtype, long double value);
/* Adds those that the object lacks. */
bool zarr_add_attributes(cJSON *object, const struct attributes *attributes);

/* metadata.c */
struct zarr_array {
    tnsr_dtype dtype;
    struct shape shape;
    struct shape file, chunk; /* the same, unless it is sharded */
    /* The axes in the order of a shard's index, and of a chunk's elements. */
    int index_order[TNSR_MAX_RANK], order[TNSR_MAX_RANK];
    bool big_endian, is_sharded, index_leads, index_is_big_endian, index_has_checksum;
    struct filter filters[ZARR_MAX_CODECS];
    int filter_count;
    char separator;
    bool keys_begin_with_c, has_fill;
    _Alignas(16) char fill[16];
    char unsupported[160];
    char other_dtype[120]; /* the reason, where its dtype is none of tnsr's */
    /* What is no number, but can be read all the same. */
    enum { ZARR_OTHER_NONE, ZARR_BYTES, ZARR_UTF32, ZARR_VARYING, ZARR_RECORDS } other;
    int64_t item_bytes;
    char datetime64[24]; /* NumPy's code, where it holds such dates; else empty */
    bool holds_no_numbers;
    bool hides_chunks; /* their keys cannot be worked out */
};

tnsr_status zarr_describe(const struct zarr_node *node, struct zarr_array *array,
                          tnsr_error *error);
/* Gives the entry its attributes and the names of its axes, as xarray means them. */
tnsr_status zarr_apply_conventions(const struct zarr_node *node, const struct zarr_array *array,
                                   bool zero_is_missing, struct arena *arena,
                                   struct tensor_entry *entry, tnsr_error *error);
/* From a list of names, or of objects that have one; unless it has the wrong length. */
tnsr_status zarr_read_axis_names(const cJSON *list, struct arena *arena, struct tensor_entry *entry,
                                 tnsr_error *error);
/* The key of the file that holds an element. */
const char *zarr_chunk_key(const struct zarr_array *array, const char *node, const int64_t *element,
                           struct arena *arena);
extern const char zarr_base64[], *const zarr_blosc_shuffles[];

/* store.c */
/* The place of a chunk among those of its file, and their count. */
int64_t zarr_place_in_file(const struct zarr_array *array, const struct box *chunk, int64_t *count);
/* All but its functions. */
struct chunked_store zarr_chunked_store(struct zarr_array *array, const char *label);
/* It tells an array's folder from one that has taken its place. */
int64_t zarr_folder_number(const struct zarr_store *store, const char *path, struct arena *arena);
tnsr_status zarr_open_store(struct container *container, const struct tensor_entry *entry,
                            struct arena *arena, struct store **store, tnsr_error *error);
tnsr_status zarr_decompose(struct container *container, const struct tensor_entry *entry,
                           struct decomposition *d, tnsr_error *error);

/* texts.c: arrays of strings. */
tnsr_status zarr_decompose_texts(const struct zarr_store *store, const char *path,
                                 const struct zarr_node *node, const struct zarr_array *array,
                                 struct decomposition *d, tnsr_error *error);
/* It sets the array's item_bytes, and reads nothing unless it understands all fields. */
tnsr_status zarr_decompose_records(const struct zarr_store *store, const char *path,
                                   const struct zarr_node *node, struct zarr_array *array,
                                   struct decomposition *d, bool *is_understood, tnsr_error *error);
/* The one chunk of an entry that has `texts`, which settles how the array holds them. */
tnsr_status zarr_encode_texts(const struct tensor_entry *entry, struct zarr_array *array,
                              struct arena *arena, const char **chunk, int64_t *size,
                              tnsr_error *error);

/* records.c: an array's record type, in NumPy's notation; and the reverse, for new metadata. */
tnsr_status zarr_record_type(const struct zarr_node *node, bool big_endian, struct arena *arena,
                             const char **type, tnsr_error *error);
/* Puts the fill value into a record of zeros. False if it is not understood. */
bool zarr_record_fill(const cJSON *fill, const struct fields *fields, char *record, int64_t size);
bool zarr_compose_records(int version, const struct records *records, cJSON *metadata);

/* compose.c: the metadata of a new array or group. Version 2 has the attributes apart. */
tnsr_status zarr_compose(int version, const struct tensor_entry *entry,
                         const struct zarr_array *array, const struct attributes *attributes,
                         struct arena *arena, struct zarr_node *node, tnsr_error *error);

/* write.c builds the new nodes in a hidden folder, and publish.c moves them in. */
struct zarr_writer {
    struct outfolder *folder;
    struct zarr_store old; /* what is at the path now */
    int version;
    bool is_array;
    struct names group_paths; /* parents first */
    struct table groups;      /* their attributes, by those */
    struct array_writer *present;
    struct array_patch **patches; /* for each entry, where they are patches */
};

tnsr_status zarr_begin(struct writer *writer, tnsr_error *error);
tnsr_status zarr_settle_chunk(struct tensor_entry *entry, const char *path, struct arena *arena,
                              tnsr_error *error);
tnsr_status zarr_create_store(struct writer *writer, int index, struct arena *arena,
                              struct store **store, tnsr_error *error);
tnsr_status zarr_finish_store(struct writer *writer, int index, tnsr_error *error);
/* Fails if publishing would delete what is no part of a store, or put an array in a group's place.
 */
tnsr_status zarr_check_old(const struct writer *writer, tnsr_error *error);
tnsr_status zarr_publish(struct writer *writer, tnsr_error *error);
/* copy.c: an array of the writer's origin, file by file. */
tnsr_status zarr_copy_array(const struct writer *writer, const struct tensor_entry *entry,
                            tnsr_error *error);

tnsr_status zarr_replace_json(const struct zarr_store *store, const char *key, const cJSON *json,
                              bool sync, struct arena *arena, tnsr_error *error);
/* consolidated.c: both are for the groups above that folder, and for itself. The first takes their
 * consolidated metadata away, so that readers go by the arrays' own while those are replaced. */
tnsr_status zarr_withdraw_consolidated(const struct writer *writer, const char *folder,
                                       tnsr_error *error);
/* Makes it true again. The new data has landed, so a failure only leaves it withdrawn. */
tnsr_status zarr_renew_consolidated(const struct writer *writer, const char *folder,
                                    tnsr_error *error);

/* patch.c changes an array that exists, a file at a time. */
tnsr_status zarr_open_patch(struct writer *writer, int index, struct store **store,
                            tnsr_error *error);
tnsr_status zarr_end_patches(struct writer *writer, tnsr_error *error);

#endif
