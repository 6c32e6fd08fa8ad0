/* The fields of a fixed header, in either byte order. */
#include "formats/fixed_header.h"

#include <inttypes.h>

#include "base/sizes.h"
#include "tensor/packing.h"
#include "tensor/scalar.h"

double fixed_get(const struct fixed_header *header, int offset, tnsr_dtype dtype, int index)
{
    uint64_t value;
    copy_bytes(&value, header->bytes + offset + (ptrdiff_t)index * dtype_size(dtype),
               dtype_size(dtype));
    if (header->big_endian)
        packing_swap_bytes(dtype, &value, 1);
    return (double)scalar_get(dtype, &value, 0);
}

void fixed_set(struct fixed_header *header, int offset, tnsr_dtype dtype, int index, double value)
{
    scalar_set(dtype, header->bytes + offset, index, value);
}

const char *fixed_get_text(const struct fixed_header *header, int offset, int size,
                           struct arena *arena)
{
    const char *text = (const char *)header->bytes + offset;
    size_t length = strnlen(text, (size_t)size);
    while (length > 0 && text[length - 1] == ' ')
        length--;
    return arena_text(arena, text, (int64_t)length);
}

bool fixed_set_text(struct fixed_header *header, int offset, int size, const char *text)
{
    const int64_t length = (int64_t)strlen(text);
    copy_bytes(header->bytes + offset, text, min64(length, size));
    return length <= size;
}

/* They may be frames that the header never came to count, or a second file. */
static tnsr_status refuse_surplus(struct input *input, const char *first_bytes, int64_t count,
                                  tnsr_error *error)
{
    (void)first_bytes;
    return with_hint(
        fail_data(error, "%s: %" PRId64 " bytes follow the image that its header describes",
                  input->path, count),
        error, "mend the header's shape or, if they are only padding, cut them off with head -c");
}

tnsr_status fixed_expect(struct input *input, int64_t end, tnsr_error *error)
{
    input->on_surplus = refuse_surplus;
    return input_expect(input, end, error);
}

tnsr_status fixed_name_axes(struct tensor_entry *entry, const char *const *names,
                            struct arena *arena, tnsr_error *error)
{
    entry->axes = ARENA_NEW(arena, struct entry_axis, entry->shape.rank);
    TRY_ALLOC(entry->axes, error);
    for (int i = 0; i < entry->shape.rank; i++)
        entry->axes[i].name = names[i];
    return TNSR_OK;
}

tnsr_status fixed_refuse_attribute(const struct writer *writer, const char *name, tnsr_error *error)
{
    return with_hint(fail_usage(error, "%s: the header of %s has no place for such a '%s'",
                                writer->file->path, writer->format->title, name),
                     error, "tnsr-formats(7) lists its attributes");
}
