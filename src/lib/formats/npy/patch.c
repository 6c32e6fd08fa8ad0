/* Changing a part of an .npy file. Appended rows go past its end, where no reader looks, and count
 * from the one small write that changes the header. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/sizes.h"
#include "formats/npy/npy.h"

/* A write within one page is whole or absent, however the process ends. */
enum { PAGE = 4096 };

struct appending {
    const struct outfile *file;
    bool is_done;
};

/* Makes the header say `rows`. Returns where it has changed, or -1 where it has no room. */
static int64_t edit_header(struct container *container, const struct tensor_entry *entry,
                           int64_t rows, char header[PAGE + 1])
{
    enum { PREFIX = 12 };
    struct bytes *bytes = &container->input->bytes;
    const int64_t length = entry->location;
    char digits[24], *number = NULL;
    if (length > PAGE || bytes->read(bytes, 0, header, length, NULL) != TNSR_OK)
        return -1;
    uint32_t claimed = 0;
    copy_bytes(&claimed, header + 8, header[6] == 1 ? 2 : 4);
    if (claimed != length - (header[6] == 1 ? PREFIX - 2 : PREFIX))
        return -1;
    header[length] = '\0';
    for (char *key = header + PREFIX - 2;
         (key = memmem(key, (size_t)(header + length - key), "shape", 5)); key++)
        number = strchr(key, '(');
    char *end = number ? strchr(number, '}') : NULL;
    if (!end)
        return -1;
    number += 1 + strspn(number + 1, " ");
    const char *rest = number + strspn(number, "0123456789");
    const int count = snprintf(digits, sizeof digits, "%" PRId64, rows);
    if (count < rest - number || count - (rest - number) > (int64_t)strspn(end + 1, " "))
        return -1;
    memmove(number + count, rest, (size_t)(end + 1 - rest));
    copy_bytes(number, digits, count);
    /* What looked like the shape may have been a field's name, or lain past the dictionary. */
    struct tensor_entry edited = {0};
    struct bytes in_memory = bytes_of_memory(header);
    int64_t start, data_bytes;
    return npy_read_header(&in_memory, container->arena, &edited, &start, &data_bytes, NULL) ==
                       TNSR_OK &&
                   edited.shape.rank > 0 && edited.shape.dims[0] == rows
               ? number - header
               : -1;
}

enum patching npy_patching(struct container *container, const struct tensor_entry *entry,
                           const struct shape *shape)
{
    char header[PAGE + 1];
    if (entry->storage.fortran)
        return PATCH_BY_REWRITING;
    if (shape_equal(shape, SHAPE_OF(&entry->shape)))
        return PATCH_IN_COPY;
    return edit_header(container, entry, shape->dims[0], header) < 0 ? PATCH_BY_REWRITING
                                                                     : PATCH_IN_PLACE;
}

/* With its old time, the file is as it was, even to a reader that watches for changes. */
static void take_back(void *object)
{
    const struct appending *a = object;
    if (!a->is_done && ftruncate(a->file->old_fd, a->file->old.st_size) == 0)
        futimens(a->file->old_fd,
                 (struct timespec[]){{.tv_nsec = UTIME_OMIT}, a->file->old.st_mtim});
}

static tnsr_status begin_append(struct writer *writer, const struct tensor_entry *entry,
                                tnsr_error *error)
{
    struct input *old = writer->old->input;
    const int64_t end = entry->location + npy_data_bytes(entry->request->basis);
    char next[6] = "";
    /* Anything else that follows the array is what a killed append has left. */
    TRY(old->bytes.read(&old->bytes, end, next, min64(sizeof next, old->size - end), error));
    if (memcmp(next, "\x93NUMPY", sizeof next) == 0)
        return fail_data(error, "%s: a second array follows the first, and would be lost",
                         old->path);
    writer->state =
        arena_copy(writer->arena, &(struct appending){writer->file}, 1, sizeof(struct appending));
    TRY_ALLOC(writer->state, error);
    return arena_defer(writer->arena, take_back, writer->state, error);
}

tnsr_status npy_open_patch(struct writer *writer, struct arena *arena, struct store **store,
                           tnsr_error *error)
{
    const struct tensor_entry *entry = writer->entries[0];
    struct input *old = writer->old->input;
    if (!shape_equal(SHAPE_OF(&entry->shape), SHAPE_OF(&entry->request->basis->shape)))
        TRY(begin_append(writer, entry, error));
    if (!writer->in_place)
        TRY(bytes_copy(writer->bytes, 0, &old->bytes, 0, old->size, error));
    TRY(flat_store_open(
        store, arena,
        (struct flat_layout){writer->in_place ? &old->bytes : writer->bytes, entry->location},
        entry->dtype, SHAPE_OF(&entry->shape), error));
    (*store)->takes_big_endian = entry->storage.big_endian;
    return TNSR_OK;
}

tnsr_status npy_end_patch(struct writer *writer, tnsr_error *error)
{
    struct appending *a = writer->state;
    char header[PAGE + 1];
    if (!a)
        return TNSR_OK;
    const struct tensor_entry *entry = writer->entries[0];
    struct input *old = writer->old->input;
    const int64_t end = entry->location + npy_data_bytes(entry),
                  changed =
                      edit_header(writer->old, entry->request->basis, entry->shape.dims[0], header);
    if (changed < 0)
        return fail_data(error, "%s: another program changed it meanwhile", old->path);
    /* After a loss of power, a header that is ahead of its rows would cost all of them. */
    if ((old->size > end && ftruncate(old->bytes.fd, end) != 0) || fsync(old->bytes.fd) != 0)
        return fail_errno(error, old->path);
    TRY(old->bytes.write(&old->bytes, changed, header + changed, entry->location - changed, error));
    a->is_done = true;
    return TNSR_OK;
}
