/* Opening HDF5 files and their datasets, and the format's row in the table. */
#include <sys/file.h>

#include "base/sizes.h"
#include "base/spool.h"
#include "formats/formats.h"
#include "formats/hdf5/h5.h"

static tnsr_status h5_open(struct container *container, tnsr_error *error)
{
    struct input *input = container->input;
    struct h5_file *file;
    TRY(input_make_seekable(input, error));
    TRY(h5_lock_file(input->bytes.fd, LOCK_SH, input->path, &container->options->timeout, error));
    /* A writer that we waited for may have made the file longer. */
    TRY(input_refresh(input, error));
    const unsigned marks = h5_read_marks(&input->bytes);
    container->is_being_written = marks & (H5_MARK_WRITER | H5_MARK_APPENDER);
    container->is_growing = marks & H5_MARK_APPENDER;
    TRY(H5_LOCKED(input->path,
                  h5_file_open(&file, input->arena, input->bytes.fd, input->path,
                               container->is_growing ? H5_READ_GROWING : H5_READ, error)));
    file->container = container;
    container->state = file;
    return TNSR_OK;
}

/* Sub-byte elements are a flat store over the dataset's bytes. */
static tnsr_status open_packed(const struct h5_scope *scope, const struct container *container,
                               const struct tensor_entry *entry, struct store **store)
{
    struct flat_layout layout;
    if ((*store)->flat) {
        layout = flat_store_layout(*store);
    } else {
        struct spool *spool;
        TRY(spool_create(&spool, scope->arena, container->options->spool_memory, scope->error));
        TRY(spool_reserve(spool, (*store)->shape.dims[0], scope->error));
        TRY(h5_transfer_bytes(*store, &spool->bytes, false, scope->error));
        layout = (struct flat_layout){&spool->bytes};
    }
    layout.packed = true;
    return flat_store_open(store, scope->arena, layout, entry->dtype, SHAPE_OF(&entry->shape),
                           scope->error);
}

/* External storage is sought beside the file. While a dataset is open with that prefix, libhdf5
 * cannot open it without, as a scale is opened, so only those that need it get it. */
tnsr_status h5_open_for_values(const struct h5_scope *scope, hid_t file,
                               const struct tensor_entry *entry, hid_t *id)
{
    hid_t access = H5P_DEFAULT;
    if (entry->storage.lies_elsewhere) {
        TRY(h5_own(scope, access = H5Pcreate(H5P_DATASET_ACCESS)));
        TRY(h5_check(scope, H5Pset_efile_prefix(access, "${ORIGIN}")));
    }
    return h5_own(scope, *id = H5Dopen2(file, h5_stored_name(entry), access));
}

static tnsr_status open_dataset(const struct h5_scope *scope, struct container *container,
                                const struct tensor_entry *entry, struct store **store)
{
    struct h5_dataset dataset = {.file = container->state};
    hid_t id;
    TRY(h5_open_for_values(scope, dataset.file->id, entry, &id));
    TRY(h5_check_sources(scope, id, container));
    TRY(h5_describe(scope, id, scope->arena, &dataset,
                    &(struct tensor_entry){.layout = layout_nd, .field = entry->field}));
    const bool packed = dtype_is_packed(entry->dtype) && dataset.type.dtype == TNSR_U8;
    if (ELEMENT_COUNT(&entry->shape) == 0)
        return memory_store_open(store, scope->arena, "", entry->dtype, SHAPE_OF(&entry->shape),
                                 scope->error);
    dataset.type.dtype = packed ? TNSR_U8 : entry->dtype;
    /* What was appended since it was listed is left out. */
    for (int i = 0; !packed && i < entry->shape.rank; i++)
        dataset.shape.dims[i] = min64(dataset.shape.dims[i], entry->shape.dims[i]);
    /* open_packed reads under libhdf5's lock, and a join takes its own locks before that one. */
    TRY((packed || entry->field ? h5_dataset_store : h5_readable_store)(scope, &dataset, store));
    if (entry->storage.is_padded)
        return h5_pad_store(scope, entry, store);
    return packed ? open_packed(scope, container, entry, store) : TNSR_OK;
}

static tnsr_status h5_open_store(struct container *container, const struct tensor_entry *entry,
                                 struct arena *arena, struct store **store, tnsr_error *error)
{
    const struct h5_scope scope = {
        arena, arena_printf(arena, "%s:%s", container->input->path, entry->name), error};
    TRY_ALLOC(scope.label, error);
    return H5_LOCKED(scope.label, open_dataset(&scope, container, entry, store));
}

static tnsr_status h5_check_overwrite(const struct container *container, bool updates, bool force,
                                      tnsr_error *error)
{
    if (!container->is_being_written || (force && !updates))
        return TNSR_OK;
    return with_hint(
        fail_data(error,
                  "%s: it is open for writing in another program, whose later data would be lost",
                  container->input->path),
        error,
        "write to another file; or, if that program has died, clear its mark with h5clear -s "
        "--increment");
}

static tnsr_status h5_name_member(const struct tensor_entry *entry, const char *path,
                                  const char **name, tnsr_error *error)
{
    /* libhdf5 would convert these numbers to the bytes that tnsr declares for their dtype. */
    if (dtype_is_float(entry->dtype) && dtype_bits(entry->dtype) == 8 &&
        !attributes_find(&entry->attributes, ATTRIBUTE_DTYPE))
        return fail_usage(error, "%s: --virtual cannot join HDF5's own 8-bit floats", path);
    if (entry->storage.is_padded)
        return fail_usage(
            error, "%s:%s: --virtual cannot join a variable that is shorter than its dimension",
            path, entry->name);
    *name = h5_stored_name(entry);
    return TNSR_OK;
}

static tnsr_status h5_probe(struct input *input, enum signature_match *signature, tnsr_error *error)
{
    (void)error;
    /* Each look far into a remote file is a request, which only its name can justify. */
    const bool is_costly = input->bytes.cost.ahead > 0 &&
                           format_of_extension(input->path, strlen(input->path)) != &format_hdf5;
    const bool matches =
        input_starts_with(input, H5_SIGNATURE, 8) ||
        h5_find_superblock(&input->bytes, min64(input->size, is_costly ? 16 * KIB : INT64_MAX)) >=
            0;
    *signature = matches ? SIGNATURE_LONG : SIGNATURE_NONE;
    return TNSR_OK;
}

const struct format format_hdf5 = {.name = "h5",
                                   .title = "an HDF5 file",
                                   .extensions = ".h5 .hdf5",
                                   .alias = "hdf5",
                                   .can = {.codecs = {FILTER_GZIP, FILTER_ZSTD, FILTER_LZF,
                                                      FILTER_BITSHUFFLE, FILTER_LZ4, FILTER_BLOSC},
                                           .chunking = CHUNKING_CHUNKS,
                                           .axes = AXES_LABELLED,
                                           .metadata = METADATA_TYPED,
                                           .keeps_decoding = true,
                                           .holds_texts = true,
                                           .takes_over = true,
                                           .holds_more = true},
                                   .probe = h5_probe,
                                   .seeks = true,
                                   .check_overwrite = h5_check_overwrite,
                                   .name_member = h5_name_member,
                                   .is_container = true,
                                   .open = h5_open,
                                   .scan = h5_scan,
                                   .read_root = h5_read_root,
                                   .find_field = h5_find_field,
                                   .open_store = h5_open_store,
                                   .decompose = h5_decompose,
                                   .begin = h5_begin,
                                   .create_store = h5_create_store,
                                   .finish_store = h5_finish_store,
                                   .end = h5_end,
                                   .patching = h5_patching};
