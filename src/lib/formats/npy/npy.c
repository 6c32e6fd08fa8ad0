/* The .npy format: a header, and then the elements one after another. */
#include "formats/npy/npy.h"

#include <inttypes.h>
#include <string.h>

static bool begins_array(const char *bytes)
{
    return memcmp(bytes, "\x93NUMPY", 6) == 0;
}

/* Other bytes are what a killed append has left, and were never part of the array. */
static tnsr_status check_surplus(struct input *input, const char *first_bytes, int64_t count,
                                 tnsr_error *error)
{
    if (begins_array(first_bytes))
        return with_hint(fail_data(error, "%s: a second array follows the first", input->path),
                         error,
                         "give each array a file of its own, or put them in an .npz; tnsr concat "
                         "joins such files");
    notify(input->notifier, "warning: %s: %" PRId64 " bytes follow the array, and are ignored",
           input->path, count);
    return TNSR_OK;
}

/* An append writes its rows and then the header, with the file locked. */
static tnsr_status expect_rows(struct container *container, int64_t start, int64_t data_bytes,
                               tnsr_error *error)
{
    struct input *input = container->input;
    int64_t later_start, later_bytes;
    TRY(input_refresh(input, error));
    container->growth = input_note_growth(input, start, start + data_bytes);
    char next[6] = "";
    if (input->size - start - data_bytes >= (int64_t)sizeof next)
        TRY(input->bytes.read(&input->bytes, start + data_bytes, next, sizeof next, error));
    if (input->size > start + data_bytes && !begins_array(next) &&
        (lock_is_held(input->bytes.fd) ||
         (npy_read_header(&input->bytes, container->arena, &(struct tensor_entry){0}, &later_start,
                          &later_bytes, NULL) == TNSR_OK &&
          later_bytes != data_bytes)))
        return TNSR_OK;
    return input_expect(input, start + data_bytes, error);
}

static tnsr_status npy_open(struct container *container, tnsr_error *error)
{
    struct input *input = container->input;
    struct tensor_entry *entry;
    int64_t data_bytes;
    TRY(container_add(container, NULL, &entry, error));
    TRY(npy_read_header(&input->bytes, container->arena, entry, &entry->location, &data_bytes,
                        error));
    /* Several fields may be read. */
    if (entry->fields && input->size < 0)
        return input_make_seekable(input, error);
    input->on_surplus = data_bytes < 0 ? NULL : check_surplus;
    if (data_bytes < 0)
        return TNSR_OK;
    return input->is_stream || input->decompressor || entry->storage.fortran
               ? input_expect(input, entry->location + data_bytes, error)
               : expect_rows(container, entry->location, data_bytes, error);
}

static tnsr_status open_store(struct container *container, const struct tensor_entry *entry,
                              struct arena *arena, struct store **store, tnsr_error *error)
{
    struct input *input = container->input;
    char next[6] = "";
    if (entry->field &&
        input->size - entry->location - entry->storage.bytes >= (int64_t)sizeof next) {
        TRY(input->bytes.read(&input->bytes, entry->location + entry->storage.bytes, next,
                              sizeof next, error));
        TRY(check_surplus(input, next, input->size - entry->location - entry->storage.bytes,
                          error));
    }
    return npy_open_store(entry, &input->bytes, entry->location, input->size, arena, store, error);
}

static tnsr_status decompose(struct container *container, const struct tensor_entry *entry,
                             struct decomposition *d, tnsr_error *error)
{
    struct input *input = container->input;
    TRY(input_make_seekable(input, error));
    return npy_decompose(&input->bytes, entry->location, input->size, entry, d, error);
}

static tnsr_status npy_create_store(struct writer *writer, int index, struct arena *arena,
                                    struct store **store, tnsr_error *error)
{
    const struct tensor_entry *entry = writer->entries[index];
    char header[NPY_WRITTEN_HEADER];
    if (entry->request->is_patch)
        return npy_open_patch(writer, arena, store, error);
    const int64_t length = npy_format_header(header, entry);
    TRY(outfile_reserve(writer->file, length + npy_data_bytes(entry), error));
    TRY(writer->bytes->write(writer->bytes, 0, header, length, error));
    return flat_store_open(store, arena, (struct flat_layout){writer->bytes, length}, entry->dtype,
                           SHAPE_OF(&entry->shape), error);
}

static tnsr_status npy_probe(struct input *input, enum signature_match *signature,
                             tnsr_error *error)
{
    (void)error;
    *signature = input_starts_with(input, "\x93NUMPY", 6) ? SIGNATURE_LONG : SIGNATURE_NONE;
    return TNSR_OK;
}

const struct format format_npy = {.name = "npy",
                                  .title = "an .npy file",
                                  .extensions = ".npy",
                                  .can.holds_datetime64 = true,
                                  .probe = npy_probe,
                                  .open = npy_open,
                                  .find_field = npy_find_field,
                                  .open_store = open_store,
                                  .decompose = decompose,
                                  .create_store = npy_create_store,
                                  .end = npy_end_patch,
                                  .patching = npy_patching};
