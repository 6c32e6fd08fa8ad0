/* Bare packed bytes, whose shape and dtype come from the REF. */
#include <inttypes.h>

#include "container/format.h"

static tnsr_status fail_size(const struct input *input, int64_t size, int64_t needed,
                             tnsr_error *error)
{
    return fail_data(error, "%s: it has %" PRId64 " bytes, but that shape and dtype need %" PRId64,
                     input->path, size, needed);
}

static tnsr_status refuse_surplus(struct input *input, const char *first_bytes, int64_t count,
                                  tnsr_error *error)
{
    (void)first_bytes;
    return fail_size(input, input->expected + count, input->expected, error);
}

/* Sets the one open extent to the most that the bytes hold. */
static tnsr_status fill_open_extent(const struct tensor_entry *entry, struct shape *shape, int open,
                                    struct input *input, tnsr_error *error)
{
    const int64_t known = shape_count(shape);
    if (known == 0)
        return fail_usage(error, "%s: an extent of -1 cannot be told beside one of 0", input->path);
    const int64_t held =
        input->size / dtype_group_bytes(entry->dtype) * dtype_group_count(entry->dtype);
    shape->dims[open] = held / known;
    if (dtype_packed_bytes(entry->dtype, shape_count(shape)) != input->size)
        return fail_data(error,
                         "%s: it has %" PRId64 " bytes, which is no multiple of the %" PRId64
                         " that each step of the open extent needs",
                         input->path, input->size, dtype_packed_bytes(entry->dtype, known));
    return TNSR_OK;
}

static tnsr_status raw_open(struct container *container, tnsr_error *error)
{
    struct input *input = container->input;
    const struct spec *spec = &container->spec;
    if (!spec->has_dtype)
        return with_hint(fail_usage(error, "%s: raw bytes need a dtype", input->path), error,
                         "write it as FILE@f32, or with a shape as FILE@2x3xf32");
    struct tensor_entry *entry;
    TRY(container_add(container, NULL, &entry, error));
    entry->dtype = spec->dtype;
    entry->storage.big_endian = spec->big_endian;
    struct shape shape = spec->has_shape ? spec->shape : (struct shape){1, {-1}};
    int open = 0;
    while (open < shape.rank && shape.dims[open] != -1)
        open++;
    if (open < shape.rank)
        shape.dims[open] = 1;
    TRY(shape_check(&shape, TNSR_ERROR_USAGE, error));
    /* Tiles of packed elements overlap in their bytes, which a pipe cannot give twice. */
    if (open < shape.rank || dtype_is_packed(entry->dtype))
        TRY(input_make_seekable(input, error));
    if (open < shape.rank)
        TRY(fill_open_extent(entry, &shape, open, input, error));
    TRY(extents_keep(&entry->shape, container->arena, &shape, error));
    const int64_t needed = dtype_packed_bytes(entry->dtype, shape_count(&shape));
    if (input->size >= 0 && input->size != needed)
        return fail_size(input, input->size, needed, error);
    input->on_surplus = refuse_surplus;
    return input_expect(input, needed, error);
}

static tnsr_status raw_open_store(struct container *container, const struct tensor_entry *entry,
                                  struct arena *arena, struct store **store, tnsr_error *error)
{
    const struct flat_layout layout = {&container->input->bytes,
                                       .big_endian = entry->storage.big_endian, .packed = true};
    return flat_store_open(store, arena, layout, entry->dtype, SHAPE_OF(&entry->shape), error);
}

static tnsr_status raw_create_store(struct writer *writer, int index, struct arena *arena,
                                    struct store **store, tnsr_error *error)
{
    const struct tensor_entry *entry = writer->entries[index];
    const struct flat_layout layout = {writer->bytes, .packed = true, .writes = true};
    TRY(outfile_reserve(writer->file,
                        dtype_packed_bytes(entry->dtype, ELEMENT_COUNT(&entry->shape)), error));
    return flat_store_open(store, arena, layout, entry->dtype, SHAPE_OF(&entry->shape), error);
}

const struct format format_raw = {.name = "raw",
                                  .title = "a raw file",
                                  .extensions = ".bin .raw",
                                  .spec = SPEC_GIVES_ALL,
                                  .open = raw_open,
                                  .open_store = raw_open_store,
                                  .create_store = raw_create_store};
