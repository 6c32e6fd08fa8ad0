/* netCDF-3: a big-endian header, the fixed variables, and then records that each have one row of
 * every variable along the unlimited dimension. Version 2 has wider offsets, and 5 wider counts
 * too. What tnsr writes is netCDF-4, which is HDF5. */
#include "formats/netcdf.h"

#include <inttypes.h>

#include "base/sizes.h"
#include "formats/hdf5/h5.h"
#include "io/cursor.h"
#include "tensor/packing.h"

enum { MAX_HEADER = 64 << 20, MAX_ATTRIBUTES = 16384 };
enum { TAG_DIMENSIONS = 10, TAG_VARIABLES, TAG_ATTRIBUTES };
enum { TYPE_CHAR = 2, LAST_TYPE = 11 };

static const char characters[] = "characters (netCDF's char)";

struct header {
    struct cursor c;
    struct container *container;
    int count_bytes, offset_bytes;
    struct dimension {
        const char *name;
        int64_t length; /* 0 for the unlimited one */
    } *dimensions;
    int64_t dimension_count;
    struct tensor_entry **in_records;
    int in_record_count;
};

const void *netcdf_default_fill(tnsr_dtype dtype)
{
    static const union {
        int64_t integer; /* whose first bytes are those of a narrower one */
        float f32;
        double f64;
    } fills[DTYPE_COUNT] = {[TNSR_I8] = {-127},
                            [TNSR_I16] = {-32767},
                            [TNSR_I32] = {-2147483647},
                            [TNSR_I64] = {-9223372036854775806},
                            [TNSR_U8] = {-1},
                            [TNSR_U16] = {-1},
                            [TNSR_U32] = {-1},
                            [TNSR_U64] = {-2},
                            [TNSR_F32] = {.f32 = 0x1.ep122F},
                            [TNSR_F64] = {.f64 = 0x1.ep122}};
    return fills[dtype].integer ? &fills[dtype] : NULL;
}

/* Reads that many bytes, and the padding that follows. There is a NUL after them. */
static const char *read_padded(struct header *h, int64_t count, int size)
{
    if (cursor_need(&h->c, count, size) != TNSR_OK ||
        cursor_limit(&h->c, h->c.position + count * size, MAX_HEADER, "bytes") != TNSR_OK)
        return "";
    const char *bytes = cursor_text(&h->c, h->container->arena, count * size);
    cursor_skip(&h->c, -(count * size) & 3);
    return bytes;
}

static int64_t read_count(struct header *h)
{
    return cursor_integer(&h->c, h->count_bytes);
}

static tnsr_status start_list(struct header *h, int64_t tag, int64_t limit, const char *things,
                              int64_t *count)
{
    const int64_t found = cursor_integer(&h->c, 4);
    *count = read_count(h);
    if (found != tag && (found != 0 || *count != 0))
        return cursor_fail(&h->c, "the list of %s is not there", things);
    TRY(cursor_limit(&h->c, *count, limit, things));
    return cursor_need(&h->c, *count, 8);
}

static tnsr_status read_type(struct header *h, tnsr_dtype *dtype, bool *is_text)
{
    static const tnsr_dtype dtypes[LAST_TYPE] = {TNSR_I8,  TNSR_U8,  TNSR_I16, TNSR_I32,
                                                 TNSR_F32, TNSR_F64, TNSR_U8,  TNSR_U16,
                                                 TNSR_U32, TNSR_I64, TNSR_U64};
    const int64_t type = cursor_integer(&h->c, 4);
    const bool is_known = type >= 1 && type <= LAST_TYPE;
    *dtype = dtypes[is_known ? type - 1 : 0];
    *is_text = type == TYPE_CHAR;
    return is_known ? TNSR_OK : cursor_fail(&h->c, "there is no type %" PRId64, type);
}

static tnsr_status read_attributes(struct header *h, struct attributes *attributes)
{
    struct arena *arena = h->container->arena;
    int64_t count;
    TRY(start_list(h, TAG_ATTRIBUTES, MAX_ATTRIBUTES, "attributes", &count));
    for (int64_t i = 0; i < count; i++) {
        struct attribute own = {.name = read_padded(h, read_count(h), 1)};
        TRY(read_type(h, &own.dtype, &own.fixed_length));
        const int64_t length = read_count(h);
        const char *values = read_padded(h, length, dtype_size(own.dtype));
        TRY(h->c.status);
        if (own.fixed_length) {
            own.texts = arena_copy(arena, (const void *)&values, 1, sizeof values);
            TRY_ALLOC(own.texts, h->c.error);
        } else {
            packing_swap_bytes(own.dtype, (void *)(own.numbers = values), length);
            TRY(extents_keep(&own.shape, arena, &(struct shape){length != 1, {length}},
                             h->c.error));
        }
        TRY_ALLOC(attributes_add(attributes, arena, &own), h->c.error);
    }
    return TNSR_OK;
}

/* The first extent of a variable in the records is set later. */
static tnsr_status read_variable(struct header *h)
{
    struct container *container = h->container;
    const char *name = read_padded(h, read_count(h), 1);
    const int64_t rank = read_count(h);
    struct attributes attributes = {0};
    struct tensor_entry *entry;
    tnsr_dtype dtype;
    bool is_text, is_in_records = false;
    TRY(cursor_limit(&h->c, rank, TNSR_MAX_RANK, "axes"));
    struct shape shape = {(int)rank};
    struct entry_axis *axes = ARENA_NEW(container->arena, struct entry_axis, rank);
    TRY_ALLOC(axes, h->c.error);
    for (int i = 0; i < rank; i++) {
        const int64_t id = read_count(h);
        if (id < 0 || id >= h->dimension_count || (i > 0 && h->dimensions[id].length == 0))
            return cursor_fail(&h->c, "'%s' has a wrong dimension", name);
        is_in_records |= h->dimensions[id].length == 0;
        shape.dims[i] = h->dimensions[id].length ? h->dimensions[id].length : 1;
        axes[i].name = *h->dimensions[id].name ? h->dimensions[id].name : NULL;
    }
    TRY(read_attributes(h, &attributes));
    TRY(read_type(h, &dtype, &is_text));
    read_count(h); /* its size, which a large variable's does not fit */
    TRY(container_add_tensor(container, name, dtype, &shape, &entry, h->c.error));
    entry->location = cursor_integer(&h->c, h->offset_bytes);
    if (entry->location < h->c.position || entry->location > SHAPE_MAX_COUNT)
        return cursor_fail(&h->c, "'%s' has a wrong offset", name);
    entry->attributes = attributes;
    entry->axes = axes;
    entry->unlimited = is_in_records;
    entry->shares_dimensions = true;
    entry->storage.big_endian = true;
    entry->decoding.default_fill = netcdf_default_fill(dtype);
    entry->decoding.is_prefilled = !is_text;
    entry->unsupported.reason = is_text ? characters : NULL;
    entry->text_bytes = entry->is_text = is_text;
    entry->storage.bytes = shape_count(&shape) * dtype_size(dtype);
    if (!is_in_records)
        return container_check_end(container, entry, entry->location + entry->storage.bytes,
                                   h->c.error);
    TRY_ALLOC(ARENA_GROW(container->arena, h->in_records, h->in_record_count), h->c.error);
    h->in_records[h->in_record_count++] = entry;
    return TNSR_OK;
}

/* A file that was written as a stream does not give the count of its records. */
static tnsr_status lay_out_records(struct header *h, int64_t count, bool is_counted)
{
    int64_t record_bytes = 0, start = INT64_MAX;
    for (int i = 0; i < h->in_record_count; i++) {
        record_bytes += round_up(h->in_records[i]->storage.bytes, h->in_record_count > 1 ? 4 : 1);
        start = min64(start, h->in_records[i]->location);
        TRY(cursor_limit(&h->c, record_bytes, SHAPE_MAX_COUNT, "bytes in a record"));
    }
    if (record_bytes == 0)
        return TNSR_OK;
    count = is_counted ? count : max64(h->c.end - start, 0) / record_bytes;
    TRY(cursor_limit(&h->c, count, SHAPE_MAX_COUNT / record_bytes, "records"));
    for (int i = 0; i < h->in_record_count; i++) {
        struct tensor_entry *entry = h->in_records[i];
        int64_t strides[TNSR_MAX_RANK], span;
        dims_strides(entry->shape.rank, entry->shape.dims, strides);
        for (int k = 0; k < entry->shape.rank; k++)
            strides[k] = k ? strides[k] * dtype_size(entry->dtype) : record_bytes;
        *(int64_t *)entry->shape.dims = count;
        TRY(entry_set_strides(entry, h->container->arena, strides, &span, h->c.error));
        if (span > 0)
            TRY(container_check_end(h->container, entry, entry->location + span, h->c.error));
    }
    return TNSR_OK;
}

static tnsr_status netcdf_open(struct container *container, tnsr_error *error)
{
    struct input *input = container->input;
    struct group root = {.name = "/"};
    int64_t count;
    TRY(input_make_seekable(input, error));
    struct header h = {{&input->bytes, 4, input->size, "the netCDF header", error, true},
                       container,
                       input->head[3] == 5 ? 8 : 4,
                       input->head[3] == 1 ? 4 : 8};
    const int64_t records = read_count(&h);
    TRY(start_list(&h, TAG_DIMENSIONS, CONTAINER_MAX_ENTRIES, "dimensions", &h.dimension_count));
    h.dimensions = ARENA_NEW(input->arena, struct dimension, h.dimension_count);
    TRY_ALLOC(h.dimensions, error);
    for (int64_t i = 0; i < h.dimension_count; i++) {
        h.dimensions[i].name = read_padded(&h, read_count(&h), 1);
        h.dimensions[i].length = read_count(&h);
    }
    TRY(read_attributes(&h, &root.attributes));
    TRY(container_add_group(container, root, error));
    TRY(start_list(&h, TAG_VARIABLES, CONTAINER_MAX_ENTRIES, "variables", &count));
    for (int64_t i = 0; i < count; i++)
        TRY(read_variable(&h));
    TRY(lay_out_records(&h, records, records != (h.count_bytes == 4 ? (int64_t)UINT32_MAX : -1)));
    return container_check_names(container, error);
}

static tnsr_status netcdf_open_store(struct container *container, const struct tensor_entry *entry,
                                     struct arena *arena, struct store **store, tnsr_error *error)
{
    return entry_open_flat(entry, &container->input->bytes, entry->location, arena, store, error);
}

/* Each character is a text, as it is in netCDF-4. */
static tnsr_status netcdf_decompose(struct container *container, const struct tensor_entry *entry,
                                    struct decomposition *d, tnsr_error *error)
{
    struct bytes *bytes = &container->input->bytes;
    const int64_t count = ELEMENT_COUNT(&entry->shape),
                  run = entry->storage.strides ? entry->storage.bytes : count;
    char piece[16 * KIB];
    d->shape = *SHAPE_OF(&entry->shape);
    TRY(fields_add(
        &d->fields, d,
        &(struct field){.name = "", .kind = KIND_TEXT, .size = 1, .encode = encode_padded_text},
        error));
    TRY(decomposition_start(d, error));
    for (int64_t done = 0, size; done < count; done += size) {
        size = min64(run - done % run, sizeof piece);
        TRY(bytes->read(bytes,
                        entry->location +
                            (entry->storage.strides ? done / run * entry->storage.strides[0] : 0) +
                            done % run,
                        piece, size, error));
        TRY(decomposition_take(d, done, size, piece, 1, error));
    }
    return TNSR_OK;
}

static tnsr_status netcdf_probe(struct input *input, enum signature_match *signature,
                                tnsr_error *error)
{
    (void)error;
    const bool matches = input_starts_with(input, "CDF\1", 4) ||
                         input_starts_with(input, "CDF\2", 4) ||
                         input_starts_with(input, "CDF\5", 4);
    *signature = matches ? SIGNATURE_SHORT : SIGNATURE_NONE;
    return TNSR_OK;
}

static tnsr_dtype netcdf_stored_dtype(tnsr_dtype dtype)
{
    return dtype == TNSR_BOOL ? TNSR_I8 : dtype;
}

/* Few of netCDF's readers have plugins. */
static bool netcdf_inherits_filter(int id)
{
    return id == FILTER_GZIP || id == FILTER_SHUFFLE || id == FILTER_FLETCHER32;
}

/* netCDF makes its dimensions anew, and cannot open a file that has a broken link. */
static bool netcdf_copies_entry(const struct tensor_entry *entry, bool is_rest)
{
    return !entry->unsupported.holds_nothing &&
           (is_rest || !entry->unsupported.is_native || entry->shares_dimensions);
}

/* Only netCDF-3 is read as this format. */
static tnsr_status netcdf_check_overwrite(const struct container *container, bool updates,
                                          bool force, tnsr_error *error)
{
    (void)force;
    if (!updates)
        return TNSR_OK;
    return with_hint(fail_data(error, "%s: it is netCDF-3, which tnsr can read but not change",
                               container->input->path),
                     error, "tnsr convert makes a netCDF-4 copy of it");
}

const struct format format_netcdf = {.name = "nc",
                                     .title = "a netCDF file",
                                     .extensions = ".nc",
                                     .is_container = true,
                                     .seeks = true,
                                     .can = {.codecs = {FILTER_GZIP, FILTER_ZSTD},
                                             .chunking = CHUNKING_CHUNKS,
                                             .axes = AXES_MANDATORY,
                                             .metadata = METADATA_TYPED,
                                             .keeps_decoding = true,
                                             .holds_texts = true,
                                             .takes_over = true,
                                             .holds_more = true},
                                     .written_as = &format_hdf5,
                                     .probe = netcdf_probe,
                                     .open = netcdf_open,
                                     .open_store = netcdf_open_store,
                                     .decompose = netcdf_decompose,
                                     .begin = h5_begin,
                                     .create_store = h5_create_store,
                                     .finish_store = h5_finish_store,
                                     .end = h5_end,
                                     .stored_dtype = netcdf_stored_dtype,
                                     .reserves_attribute = h5_netcdf_reserves,
                                     .inherits_filter = netcdf_inherits_filter,
                                     .copies_entry = netcdf_copies_entry,
                                     .check_overwrite = netcdf_check_overwrite,
                                     .patching = h5_patching};
