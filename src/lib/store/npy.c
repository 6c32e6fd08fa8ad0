#include "store/npy.h"

#include <inttypes.h>
#include <string.h>

static tnsr_status warn_of_surplus(struct input *input, const char *first_bytes, int64_t count,
                                   tnsr_error *error)
{
    (void)error;
    if (memcmp(first_bytes, "\x93NUMPY", 6) == 0)
        notify(input->notifier, "warning: %s: a second array follows the first, and is ignored",
               input->path);
    else
        notify(input->notifier, "warning: %s: %" PRId64 " bytes follow the array, and are ignored",
               input->path, count);
    return TNSR_OK;
}

static tnsr_status npy_open(struct container *container, tnsr_error *error)
{
    struct input *input = container->input;
    struct tensor_entry *entry;
    int64_t data_bytes;
    TRY(container_add(container, NULL, &entry, error));
    TRY(npy_read_header(&input->bytes, container->arena, entry, &entry->location, &data_bytes,
                        error));
    /* Several fields may be read. The copy of a pipe begins after its header. */
    if (entry->parts && input->size < 0) {
        entry->location = 0;
        return input_make_seekable(input, error);
    }
    if (data_bytes < 0)
        return TNSR_OK;
    input->on_surplus = warn_of_surplus;
    return input_expect(input, entry->location + data_bytes, error);
}

static tnsr_status open_store(struct container *container, const struct tensor_entry *entry,
                              struct arena *arena, struct store **store, tnsr_error *error)
{
    struct input *input = container->input;
    return npy_open_store(entry, &input->bytes, entry->location, input->size, arena, store, error);
}

static tnsr_status dissect(struct container *container, const struct tensor_entry *entry,
                           struct dissection *d, tnsr_error *error)
{
    struct input *input = container->input;
    if (input->size < 0)
        return fail_data(error, "%s: it is no tensor, and cannot be compared from a pipe: %s",
                         input->path, entry->unsupported);
    return npy_dissect(&input->bytes, entry->location, input->size, entry, d, error);
}

static tnsr_status npy_create_store(struct writer *writer, int index, struct arena *arena,
                                    struct store **store, tnsr_error *error)
{
    const struct tensor_entry *entry = writer->entries[index];
    char header[NPY_WRITTEN_HEADER];
    const int64_t length = npy_format_header(header, entry);
    TRY(outfile_reserve(writer->file, length + npy_data_bytes(entry), error));
    TRY(writer->bytes->write(writer->bytes, 0, header, length, error));
    return flat_store_open(store, arena, (struct flat_layout){writer->bytes, length}, entry->dtype,
                           SHAPE_OF(&entry->shape), error);
}

static tnsr_status npy_probe(struct input *input, bool *matches, tnsr_error *error)
{
    (void)error;
    *matches = input_starts_with(input, "\x93NUMPY", 6);
    return TNSR_OK;
}

const struct format format_npy = {.name = "npy",
                                  .title = "an .npy file",
                                  .extensions = ".npy",
                                  .probe = npy_probe,
                                  .open = npy_open,
                                  .find_part = npy_find_field,
                                  .open_store = open_store,
                                  .dissect = dissect,
                                  .create_store = npy_create_store};
