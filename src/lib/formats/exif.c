/* Reads a picture's orientation from its EXIF data. */
#include "formats/exif.h"

#include "io/cursor.h"

/* EXIF is a TIFF directory: entries of a tag, a type, a count and a value. */
int exif_orientation(const uint8_t *data, int64_t size)
{
    enum { HEADER = 8, TAG_ORIENTATION = 274 };
    if (size < HEADER)
        return 1;
    struct bytes bytes = bytes_of_memory((void *)data);
    struct cursor c = {&bytes, 4, size, "", NULL, *data == 'M'};
    c.position = cursor_integer(&c, 4);
    for (int64_t left = cursor_integer(&c, 2); left > 0 && c.status == TNSR_OK;
         left--, cursor_skip(&c, 10)) {
        if (cursor_integer(&c, 2) != TAG_ORIENTATION || cursor_skip(&c, 6) != TNSR_OK)
            continue;
        const int64_t orientation = cursor_integer(&c, 2);
        return orientation >= 1 && orientation <= 8 ? (int)orientation : 1;
    }
    return 1;
}

tnsr_status exif_describe(struct tensor_entry *entry, struct appearance appearance,
                          struct arena *arena, tnsr_error *error)
{
    if (appearance.orientation > 1) {
        entry->note = arena_printf(
            arena,
            "its EXIF orientation %d, a rotation or a flip, is applied only in another picture",
            appearance.orientation);
        TRY_ALLOC(entry->note, error);
    }
    if (appearance.orientation > 1 || appearance.is_cmyk) {
        entry->decoding.appearance = arena_copy(arena, &appearance, 1, sizeof appearance);
        TRY_ALLOC(entry->decoding.appearance, error);
    }
    return TNSR_OK;
}
