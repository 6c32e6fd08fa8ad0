/* libtnsr: tensors in memory, in files and on Vulkan devices. libtnsr(3) is the overview.
 *
 * These hold for every call, unless its comment says otherwise.
 *
 * Ownership. What comes back through `out` is the caller's, and is NULL after a failure. Arguments
 * are only borrowed, for as long as the call lasts. A pointer that is returned is the object's.
 * The functions that free accept NULL; all others need a real handle.
 *
 * Failure. A function that returns no tnsr_status cannot fail. One that does can fail with
 * TNSR_ERROR_USAGE for a null argument, and with TNSR_ERROR_DATA for lack of memory; its comment
 * names the other causes. The library never prints, exits or aborts.
 *
 * Threads. Any calls may run at once if they share no object, or only ones that they take as const.
 * A tensor shares its elements with its regions, and with what it was wrapped from or lent to.
 */
#ifndef TNSR_H
#define TNSR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TNSR_VERSION "0.3.0"
#define TNSR_MAX_RANK 32
#define TNSR_API __attribute__((visibility("default")))

/* The values are the exit codes of tnsr(1). */
typedef enum {
    TNSR_OK = 0,
    TNSR_ERROR_CHECK = 1,  /* a result fails "check=finite" */
    TNSR_ERROR_USAGE = 2,  /* an argument, option or expression is wrong */
    TNSR_ERROR_DATA = 3,   /* bad data, failed I/O, a value out of range, or no memory */
    TNSR_ERROR_DEVICE = 4, /* Vulkan is absent, has failed, or cannot do the work */
    TNSR_CANCELLED = 130   /* by the progress callback */
} tnsr_status;

/* Filled when a call fails. Every function accepts NULL in its place. */
typedef struct {
    tnsr_status status;
    char message[1024];
    char hint[1024];
} tnsr_error;

/* Those under 8 bits are packed: their elements share bytes, as tnsr-formats(7) describes. */
typedef enum {
    TNSR_BOOL,
    TNSR_I4,
    TNSR_I8,
    TNSR_I16,
    TNSR_I32,
    TNSR_I64,
    TNSR_U1,
    TNSR_U2,
    TNSR_U3,
    TNSR_U4,
    TNSR_U6,
    TNSR_U8,
    TNSR_U16,
    TNSR_U32,
    TNSR_U64,
    TNSR_F16,
    TNSR_BF16,
    TNSR_F32,
    TNSR_F64,
    TNSR_F8E4M3,
    TNSR_F8E5M2,
    TNSR_F8E8M0,
    TNSR_F4E2M1,
    TNSR_NF4,
    TNSR_C64,
    TNSR_C128
} tnsr_dtype;

typedef enum {
    TNSR_KIND_BOOL,
    TNSR_KIND_INT,
    TNSR_KIND_UINT,
    TNSR_KIND_FLOAT,
    TNSR_KIND_COMPLEX,
    TNSR_KIND_UNKNOWN
} tnsr_kind;

typedef struct tnsr_tensor tnsr_tensor;
typedef struct tnsr_container tnsr_container;
typedef struct tnsr_context tnsr_context;
typedef struct tnsr_sequence tnsr_sequence;
struct DLManagedTensor;

/* That of the library at run time, which may be later than TNSR_VERSION. The text is static. */
TNSR_API const char *tnsr_version(void);

/* ---- Dtypes ---- */

/* Takes tnsr's names and NumPy's, and fails for any other. */
TNSR_API tnsr_status tnsr_dtype_parse(const char *name, tnsr_dtype *dtype, tnsr_error *error);
/* A static text, or NULL for a value outside the enum. */
TNSR_API const char *tnsr_dtype_name(tnsr_dtype dtype);
/* TNSR_KIND_UNKNOWN for a value outside the enum. */
TNSR_API tnsr_kind tnsr_dtype_kind(tnsr_dtype dtype);
/* Of one element; 0 for a value outside the enum. */
TNSR_API int tnsr_dtype_bits(tnsr_dtype dtype);
/* The bytes of one element; 0 also for a packed dtype, whose elements have none of their own. */
TNSR_API int tnsr_dtype_size(tnsr_dtype dtype);

/* ---- Making tensors ----
 * Each is freed by tnsr_tensor_free. These calls fail for an unknown dtype or layout, a rank above
 * TNSR_MAX_RANK, a negative extent, a size that overflows, and a layout that does not fit the rank.
 * A layout may be NULL, for none. With a blocked one, the shape has its channels first, unpadded.
 */

/* An unset tensor: f32, with no shape and no data. */
TNSR_API tnsr_status tnsr_tensor_new(tnsr_tensor **out, tnsr_error *error);
/* With zeroed memory of its own. */
TNSR_API tnsr_status tnsr_tensor_create(tnsr_tensor **out, tnsr_dtype dtype, int rank,
                                        const int64_t *shape, tnsr_error *error);
/* Uses the caller's memory, in C order, without a copy. For a packed dtype it takes packed bytes,
 * and not a byte for each element. Fails if `length`, in bytes, is too short, or `device` is not
 * "cpu". With a `release`, the memory becomes the tensor's on success, and `release` is called
 * once, on the thread that frees its last user. With NULL, the memory must outlast them all. */
TNSR_API tnsr_status tnsr_tensor_wrap(tnsr_tensor **out, tnsr_dtype dtype, int rank,
                                      const int64_t *shape, void *data, size_t length,
                                      const char *device, void (*release)(void *data, void *user),
                                      void *user, tnsr_error *error);
/* The same, for memory in that layout. A blocked one's `length` includes its padding. */
TNSR_API tnsr_status tnsr_tensor_wrap_layout(tnsr_tensor **out, tnsr_dtype dtype, int rank,
                                             const int64_t *shape, const char *layout, void *data,
                                             size_t length, const char *device,
                                             void (*release)(void *data, void *user), void *user,
                                             tnsr_error *error);
/* A descriptor: extents of 0 and no memory, until tnsr_tensor_allocate. */
TNSR_API tnsr_status tnsr_tensor_describe(tnsr_tensor **out, tnsr_dtype dtype, int rank,
                                          const char *layout, tnsr_error *error);
/* A descriptor that has its extents. */
TNSR_API tnsr_status tnsr_tensor_describe_shape(tnsr_tensor **out, tnsr_dtype dtype, int rank,
                                                const int64_t *shape, const char *layout,
                                                tnsr_error *error);
/* Fails for an axis that it lacks, or once it has memory. */
TNSR_API tnsr_status tnsr_tensor_set_extent(tnsr_tensor *tensor, int axis, int64_t extent,
                                            tnsr_error *error);
/* Gives it zeroed host memory, unless it has some. Fails for an unset tensor. */
TNSR_API tnsr_status tnsr_tensor_allocate(tnsr_tensor *tensor, tnsr_error *error);
/* A zeroed tensor with the dtype and extents of a tensor or a descriptor, in the order of `layout`,
 * or with NULL, in the model's. Fails if the two layouts do not have the same axes. */
TNSR_API tnsr_status tnsr_tensor_create_like(tnsr_tensor **out, const tnsr_tensor *model,
                                             const char *layout, tnsr_error *error);
/* A contiguous copy of the host data, with the layout and names. Fails if there is no such data. */
TNSR_API tnsr_status tnsr_tensor_clone(tnsr_tensor **out, const tnsr_tensor *tensor,
                                       tnsr_error *error);
/* A view of [begin, end) on each axis, which keeps its parent's memory alive. Fails for corners
 * outside the parent, and for one that is packed, blocked or has no host data. */
TNSR_API tnsr_status tnsr_tensor_region(tnsr_tensor **out, tnsr_tensor *parent,
                                        const int64_t *begin, const int64_t *end,
                                        tnsr_error *error);
/* Another handle to the same tensor, to be freed on its own. Any thread may call it at any time. */
TNSR_API tnsr_tensor *tnsr_tensor_retain(tnsr_tensor *tensor);
/* Drops a handle, on any thread. The last ends the tensor, which uses its context if it is
 * resident. */
TNSR_API void tnsr_tensor_free(tnsr_tensor *tensor);
/* Frees a list from tnsr_eval_all, and drops a handle to each tensor in it. */
TNSR_API void tnsr_tensor_free_all(tnsr_tensor **tensors);

/* ---- Reading a tensor's properties ----
 * The pointers hold until the tensor is changed or ends. */

TNSR_API tnsr_dtype tnsr_tensor_dtype(const tnsr_tensor *tensor);
TNSR_API int tnsr_tensor_rank(const tnsr_tensor *tensor);
/* An extent for each axis; NULL for an unset tensor. */
TNSR_API const int64_t *tnsr_tensor_shape(const tnsr_tensor *tensor);
/* Of elements, without a blocked layout's padding. */
TNSR_API int64_t tnsr_tensor_count(const tnsr_tensor *tensor);
/* What they take when they are contiguous: packed, and with that padding. */
TNSR_API int64_t tnsr_tensor_nbytes(const tnsr_tensor *tensor);
/* In elements. A descriptor's are 0. Those from DLPack may be 0 or negative. A blocked layout has
 * MNN's nominal strides, which do not address its memory. */
TNSR_API const int64_t *tnsr_tensor_strides(const tnsr_tensor *tensor);
/* Fills the caller's array, one for each axis. Fails for a packed dtype. */
TNSR_API tnsr_status tnsr_tensor_byte_strides(const tnsr_tensor *tensor, int64_t *strides,
                                              tnsr_error *error);
/* Whether the elements follow each other in C order. */
TNSR_API bool tnsr_tensor_is_contiguous(const tnsr_tensor *tensor);
/* A static text: "nd" for none. */
TNSR_API const char *tnsr_tensor_layout(const tnsr_tensor *tensor);
/* "cpu", or "vulkan:N" while it is resident. */
TNSR_API const char *tnsr_tensor_device(const tnsr_tensor *tensor);
/* The first element, which may be written; NULL without host memory. */
TNSR_API void *tnsr_tensor_data(const tnsr_tensor *tensor);
/* NULL past the last name. */
TNSR_API const char *tnsr_tensor_name(const tnsr_tensor *tensor, int index);
/* Name 0, under which it is saved; the others become its aliases. NULL if it has none. */
TNSR_API const char *tnsr_tensor_main_name(const tnsr_tensor *tensor);

/* ---- Changing a tensor in place ----
 * Every handle sees the change, so no other thread may be using one. A failure changes nothing. */

/* Moves nothing. Fails if the layout does not fit the rank, or would store other elements. */
TNSR_API tnsr_status tnsr_tensor_relabel(tnsr_tensor *tensor, const char *layout,
                                         tnsr_error *error);
/* One extent may be -1. Fails unless the count stays, and it is contiguous and not blocked. */
TNSR_API tnsr_status tnsr_tensor_reshape(tnsr_tensor *tensor, int rank, const int64_t *shape,
                                         tnsr_error *error);
/* May change the count: the flat prefix stays, the data may move, and the device copy is released.
 * Fails as that does, if wrapped memory would grow, or for another count of a region or of a
 * tensor with no host memory that is resident. */
TNSR_API tnsr_status tnsr_tensor_set_shape(tnsr_tensor *tensor, int rank, const int64_t *shape,
                                           tnsr_error *error);
/* Adds a copy, unless it has that name. Fails for an empty one. */
TNSR_API tnsr_status tnsr_tensor_add_name(tnsr_tensor *tensor, const char *name, tnsr_error *error);
/* Replaces its names by copies of these, which may be none. Fails for an empty one. */
TNSR_API tnsr_status tnsr_tensor_set_names(tnsr_tensor *tensor, const char *const *names, int count,
                                           tnsr_error *error);

/* ---- DLPack ----
 * Both share the memory and keep its strides. DLPack has every dtype but u1, u3, u6 and nf4. */

/* What it gives keeps the memory alive until its deleter runs, which must be once, on any thread.
 * The caller still frees its own handle, before or after. A blocked tensor goes as its stored
 * array. Fails without host data, or for a dtype that DLPack lacks. */
TNSR_API tnsr_status tnsr_tensor_to_dlpack(struct DLManagedTensor **out, tnsr_tensor *tensor,
                                           tnsr_error *error);
/* Takes ownership on success, and calls the deleter as tnsr_tensor_wrap calls `release`. Fails for
 * memory that the CPU cannot read, a type that tnsr lacks, and packed elements with gaps. */
TNSR_API tnsr_status tnsr_tensor_from_dlpack(tnsr_tensor **out, struct DLManagedTensor *managed,
                                             tnsr_error *error);

/* ---- Work, by the engine of tnsr(1) ----
 * `options` is NULL or a NULL-ended list of flags without their dashes: "dtype=f16", "force".
 * These calls fail where the command would, with its status and message, and an output then stays
 * as it was. They start threads of their own, which have ended when they return. */

/* A tensor or, where that is NULL, a REF. A tensor needs host data, which is read where it lies. */
typedef struct {
    const char *name;
    const tnsr_tensor *tensor;
    const char *ref;
} tnsr_operand;

/* Either function may be NULL. They are called from any of the work's threads, one at a time, and
 * must not themselves start work. */
typedef struct {
    /* What the command would say on standard error. The text lasts only for the call. */
    void (*warning)(void *user, const char *message);
    /* After each tile: a fraction that never falls, and the bytes that have been moved.
     * Return true to go on, or false to end the work with TNSR_CANCELLED. */
    bool (*progress)(void *user, double fraction, int64_t bytes);
    void *user;
} tnsr_callbacks;

/* Copies them, for all the work that this thread starts from now on. NULL sets none. */
TNSR_API void tnsr_set_callbacks(const tnsr_callbacks *callbacks);

/* Reads the one tensor that the REF names, with its layout and names. */
TNSR_API tnsr_status tnsr_load(tnsr_tensor **out, const char *ref, const char *const *options,
                               tnsr_error *error);
/* FILE:NAME updates a container, and FILE alone replaces it. */
TNSR_API tnsr_status tnsr_save(const tnsr_tensor *tensor, const char *ref,
                               const char *const *options, tnsr_error *error);
/* Writes all into one output, which appears whole or not at all, as `tnsr convert` does. A REF is
 * streamed, and may be a container. With a NULL name an operand keeps its own, which a tensor must
 * then have. Among several tensors, a float "dtype=" changes only the floats. */
TNSR_API tnsr_status tnsr_save_all(const tnsr_operand *operands, int count, const char *ref,
                                   const char *const *options, tnsr_error *error);
/* Evaluates an expression of tnsr-expr(7) into memory. Fails for a dictionary or a tuple. */
TNSR_API tnsr_status tnsr_eval(tnsr_tensor **out, const char *expression,
                               const tnsr_operand *operands, int count, const char *const *options,
                               tnsr_error *error);
/* Gives a NULL-ended list for tnsr_tensor_free_all: the results of a dictionary or a tuple, in its
 * order and with its names, or else the one result. What they have in common is computed once. */
TNSR_API tnsr_status tnsr_eval_all(tnsr_tensor ***out, const char *expression,
                                   const tnsr_operand *operands, int count,
                                   const char *const *options, tnsr_error *error);
/* Streams the result, or all those of a dictionary, into one output. */
TNSR_API tnsr_status tnsr_eval_save(const char *ref, const char *expression,
                                    const tnsr_operand *operands, int count,
                                    const char *const *options, tnsr_error *error);

/* ---- Containers ----
 * Any REF can be opened: a file of one tensor or many, a group, a folder, a pattern or a URL.
 * Entries, and all that they point to, are the container's and end with it. */

typedef struct {
    const char *name;
    int rank;
    const int64_t *shape;
    int64_t count;
    const char *const *texts; /* NULL where it holds numbers; a nested value is one text of JSON */
    const void *numbers;      /* NULL where it holds texts */
    tnsr_dtype dtype;         /* of the numbers */
} tnsr_attribute;

/* As `tnsr info` lists it, with the REF's slice applied. Later versions may add to its end. */
typedef struct {
    const char *name;        /* NULL in a file of one tensor */
    const char *unsupported; /* NULL for a tensor; else why it is none, and `dtype` means nothing */
    tnsr_dtype dtype;
    int rank;
    const int64_t *shape;    /* of the stored array, where the layout is blocked */
    const char *const *axes; /* for each axis, its name or NULL */
    const char *layout;
    const int64_t *chunks; /* NULL if it has none */
    const tnsr_attribute *attributes;
    const char *const *aliases;
    const char *const *fields; /* of a record, or a table's columns, which a REF can name */
    int attribute_count, alias_count, field_count;
} tnsr_entry;

/* Lists it, and reads no elements but those of a text file. Fails as `tnsr info` does. It holds
 * files open, and for a URL a thread, until it is freed. */
TNSR_API tnsr_status tnsr_container_open(tnsr_container **out, const char *ref,
                                         const char *const *options, tnsr_error *error);
/* Of its entries. */
TNSR_API int tnsr_container_count(const tnsr_container *container);
/* NULL past the last. */
TNSR_API const tnsr_entry *tnsr_container_entry(const tnsr_container *container, int index);
/* A group that has attributes, as an entry with only those and a name. The group "/" holds a
 * file's metadata. NULL past the last. */
TNSR_API const tnsr_entry *tnsr_container_group(const tnsr_container *container, int index);
/* The entry or the group with this name or alias, or NULL. A leading slash is optional. */
TNSR_API const tnsr_entry *tnsr_container_find(const tnsr_container *container, const char *name);
/* NULL if it has none of that name, or the entry is NULL. */
TNSR_API const tnsr_attribute *tnsr_entry_attribute(const tnsr_entry *entry, const char *name);
/* NaN if it has no such real number, or the attribute is NULL. */
TNSR_API double tnsr_attribute_number(const tnsr_attribute *attribute, int64_t index);
/* As tnsr_load, with the options that the container was opened with. The tensor may outlast it.
 * Fails for an entry that is unsupported, or if the file has changed; the container stays usable.
 * One thread at a time may load from it, while any read its entries. */
TNSR_API tnsr_status tnsr_container_load(tnsr_tensor **out, tnsr_container *container,
                                         const tnsr_entry *entry, tnsr_error *error);
/* Closes its files. */
TNSR_API void tnsr_container_free(tnsr_container *container);

/* ---- Comparing ----
 * The figures are those of tnsr-diff(1). Later versions may add to the end of the last two structs.
 */

typedef struct {
    const int64_t *index; /* a position for each axis; NULL if nothing differs */
    double got, want;     /* magnitudes of complex numbers; NaN for what is no number */
} tnsr_mismatch;

typedef struct {
    const char *name; /* NULL where neither has one */
    bool equal;
    bool is_group;      /* only its attributes were compared */
    const char *reason; /* NULL, or why there are no figures: it is missing, or the shapes differ */
    const char *field;  /* NULL, or the field of a record that `first` is in */
    int rank;
    int64_t count, mismatches; /* the second is -1 where there is a reason */
    tnsr_mismatch first, worst;
    double max_abs, max_rel, rmse, cosine; /* NaN where no numbers were compared */
    const char *const *attributes;         /* with the option "attrs", those that differ */
    int attribute_count;
} tnsr_difference;

typedef struct {
    bool equal;
    int count;
    const tnsr_difference *const *pairs;
} tnsr_report;

/* Compares two tensors, or two containers by their entries' names. The operands' own names are not
 * used. It succeeds also when they differ, and otherwise fails as the calls under Work do. */
TNSR_API tnsr_status tnsr_diff(tnsr_report **out, const tnsr_operand *got, const tnsr_operand *want,
                               const char *const *options, tnsr_error *error);
/* With all that it points to. */
TNSR_API void tnsr_report_free(tnsr_report *report);

/* ---- Devices ----
 * A context, its sequences and its resident tensors count as one object, for one thread at a time.
 * They may be freed in any order. Any of these calls that can fail may do so because the device
 * has, or is out of memory, and for a tensor that is resident on another context. */

/* `device` is "vulkan" or "vulkan:N". Fails if there is no such device. */
TNSR_API tnsr_status tnsr_context_create(tnsr_context **out, const char *device, tnsr_error *error);
/* Its tensors keep their host data, and are no longer resident. */
TNSR_API void tnsr_context_free(tnsr_context *context);
/* Copies their host data, and makes them resident. Fails for one that is zero-sized or has none. */
TNSR_API tnsr_status tnsr_context_upload(tnsr_context *context, tnsr_tensor *const *tensors,
                                         int count, tnsr_error *error);
/* Fills their host memory, which it allocates if need be. Fails for one that is not resident. */
TNSR_API tnsr_status tnsr_context_download(tnsr_context *context, tnsr_tensor *const *tensors,
                                           int count, tnsr_error *error);
/* A zeroed tensor with no host memory, until it is downloaded. Fails as creating and uploading do.
 */
TNSR_API tnsr_status tnsr_tensor_create_on_device(tnsr_tensor **out, tnsr_context *context,
                                                  tnsr_dtype dtype, int rank, const int64_t *shape,
                                                  tnsr_error *error);
/* Whether it has a copy on a device. */
TNSR_API bool tnsr_tensor_is_resident(const tnsr_tensor *tensor);
/* Drops that copy, if there is one, and keeps the host data. */
TNSR_API void tnsr_tensor_release_device(tnsr_tensor *tensor);

/* ---- Sequences: transfers and dispatches, recorded once and run many times ----
 * A sequence keeps a handle to each tensor that it has recorded. Recording and starting fail while
 * it runs, and once its context has been freed. */

typedef struct {
    uint32_t id;
    uint32_t size; /* 4 or 8 bytes */
    uint64_t bits;
} tnsr_constant;

typedef struct {
    const void *spirv;
    size_t spirv_bytes;
    uint32_t groups[3]; /* all 0: the last tensor's count over the local size */
    const void *push;
    size_t push_bytes;
    const tnsr_constant *constants;
    int constant_count;
} tnsr_shader;

/* An empty one, for tnsr_sequence_free. */
TNSR_API tnsr_status tnsr_sequence_create(tnsr_sequence **out, tnsr_context *context,
                                          tnsr_error *error);
/* Makes them resident now, and copies their host data at each start. Fails as an upload does. */
TNSR_API tnsr_status tnsr_sequence_upload(tnsr_sequence *sequence, tnsr_tensor *const *tensors,
                                          int count, tnsr_error *error);
/* Binds resident tensors as storage buffers 0, 1, ... and copies what it needs of `shader`. Fails
 * for a shader that does not fit them or the device, as tnsr-run-op(1) describes. */
TNSR_API tnsr_status tnsr_sequence_dispatch(tnsr_sequence *sequence, const tnsr_shader *shader,
                                            tnsr_tensor *const *tensors, int count,
                                            tnsr_error *error);
/* Their host memory is filled at each wait. Fails as a download does. */
TNSR_API tnsr_status tnsr_sequence_download(tnsr_sequence *sequence, tnsr_tensor *const *tensors,
                                            int count, tnsr_error *error);
/* Returns once the host data has been read. Fails if a recorded tensor is no longer resident. */
TNSR_API tnsr_status tnsr_sequence_start(tnsr_sequence *sequence, tnsr_error *error);
/* Returns at once unless it was started. Fails as that does. */
TNSR_API tnsr_status tnsr_sequence_wait(tnsr_sequence *sequence, tnsr_error *error);
/* Start, then wait. */
TNSR_API tnsr_status tnsr_sequence_run(tnsr_sequence *sequence, tnsr_error *error);
/* The device's time for recorded call `index` in the last run; negative where there is none. */
TNSR_API double tnsr_sequence_seconds(const tnsr_sequence *sequence, int index);
/* Waits for it first, if it is running. */
TNSR_API void tnsr_sequence_free(tnsr_sequence *sequence);

#ifdef __cplusplus
}
#endif

#endif
