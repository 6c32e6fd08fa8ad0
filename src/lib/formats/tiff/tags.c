/* A directory's tags, and what they say that its numbers mean. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/tiff/tiff.h"
#include "io/cursor.h"
#include "tensor/scalar.h"

enum { MOST_TAGS = 65535, LARGEST_TAG = 256 << 20 };

static bool is_big_endian(const struct input *input)
{
    return input->head[0] == 'M';
}

tnsr_status tiff_tags_read(struct input *input, uint64_t directory, struct arena *arena,
                           struct tiff_tags *tags, tnsr_error *error)
{
    static const int sizes[] = {0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 0, 0, 8, 8, 8};
    const int word = input->head[2] == '+' || input->head[3] == '+' ? 8 : 4;
    struct cursor c = {&input->bytes, (int64_t)directory,  input->size, "a TIFF directory",
                       error,         is_big_endian(input)};
    const int64_t count = cursor_integer(&c, word == 8 ? 8 : 2);
    TRY(cursor_limit(&c, count, MOST_TAGS, "tags"));
    tags->items = ARENA_NEW(arena, struct tiff_tag, count);
    TRY_ALLOC(tags->items, error);
    tags->count = 0;
    for (int64_t i = 0; i < count && c.status == TNSR_OK; i++) {
        struct tiff_tag tag = {.id = (int)cursor_integer(&c, 2)};
        tag.type = (int)cursor_integer(&c, 2);
        tag.count = cursor_integer(&c, word);
        const int64_t here = c.position, there = cursor_integer(&c, word);
        /* As libtiff does, it passes over a tag that has no known type, or lies outside the file.
         */
        if (tag.type >= COUNT_OF(sizes) || !sizes[tag.type] || tag.count < 0 ||
            tag.count > input->size)
            continue;
        tag.size = tag.count * sizes[tag.type];
        tag.offset = tag.size <= word ? here : there;
        if (tag.offset >= 0 && tag.offset <= input->size - tag.size)
            tags->items[tags->count++] = tag;
    }
    return c.status;
}

struct tiff_tag *tiff_tag_find(const struct tiff_tags *tags, int id)
{
    for (int i = 0; i < tags->count; i++)
        if (tags->items[i].id == id)
            return &tags->items[i];
    return NULL;
}

tnsr_status tiff_tag_load(struct input *input, struct tiff_tag *tag, struct arena *arena,
                          tnsr_error *error)
{
    if (tag->size > LARGEST_TAG)
        return fail_data(error, "%s: its tag %d is past the limit of 256 MiB", input->path,
                         tag->id);
    char *data = arena_alloc(arena, tag->size + 1, 1);
    tag->data = data;
    TRY_ALLOC(tag->data, error);
    return input->bytes.read(&input->bytes, tag->offset, data, tag->size, error);
}

int64_t tiff_tag_number(struct input *input, const struct tiff_tags *tags, int id, int64_t usual)
{
    const struct tiff_tag *tag = tiff_tag_find(tags, id);
    if (!tag || tag->count == 0)
        return usual;
    struct cursor c = {&input->bytes, tag->offset,         tag->offset + tag->size / tag->count, "",
                       NULL,          is_big_endian(input)};
    return cursor_integer(&c, tag->type == TIFF_RATIONAL ? 4 : (int)(tag->size / tag->count));
}

static bool is_among(int id, const int *ids, int count)
{
    for (int i = 0; i < count; i++)
        if (ids[i] == id)
            return true;
    return false;
}

bool tiff_tag_is_structural(int id)
{
    enum { LERC_PARAMETERS = 50674 };
    static const int ids[] = {
        TIFFTAG_IMAGEWIDTH,      TIFFTAG_IMAGELENGTH,    TIFFTAG_BITSPERSAMPLE,
        TIFFTAG_COMPRESSION,     TIFFTAG_FILLORDER,      TIFFTAG_STRIPOFFSETS,
        TIFFTAG_SAMPLESPERPIXEL, TIFFTAG_ROWSPERSTRIP,   TIFFTAG_STRIPBYTECOUNTS,
        TIFFTAG_PLANARCONFIG,    TIFFTAG_GROUP3OPTIONS,  TIFFTAG_GROUP4OPTIONS,
        TIFFTAG_PREDICTOR,       TIFFTAG_TILEWIDTH,      TIFFTAG_TILELENGTH,
        TIFFTAG_TILEOFFSETS,     TIFFTAG_TILEBYTECOUNTS, TIFFTAG_SAMPLEFORMAT,
        TIFFTAG_JPEGTABLES,      TIFFTAG_FREEOFFSETS,    TIFFTAG_FREEBYTECOUNTS,
        LERC_PARAMETERS};
    return is_among(id, ids, COUNT_OF(ids));
}

bool tiff_tag_points(const struct tiff_tag *tag)
{
    enum { STK_FIRST = 33628, STK_LAST = 33631, ZEISS_LSM = 34412 };
    static const int ids[] = {
        TIFFTAG_SUBIFD, TIFFTAG_EXIFIFD, TIFFTAG_GPSIFD, TIFFTAG_INTEROPERABILITYIFD,
        STK_FIRST,      STK_LAST,        ZEISS_LSM};
    return tag->type == TIFF_IFD || tag->type == TIFF_IFD8 || is_among(tag->id, ids, COUNT_OF(ids));
}

static tnsr_status add_numbers(struct arena *arena, const char *name, const double *values,
                               int64_t count, struct tensor_entry *entry, tnsr_error *error)
{
    struct attribute attribute = {name, .dtype = TNSR_F64,
                                  .numbers = arena_copy(arena, values, count, sizeof *values)};
    TRY(extents_keep(&attribute.shape, arena, &(struct shape){count > 1, {count}}, error));
    TRY_ALLOC(attribute.numbers && attributes_add(&entry->attributes, arena, &attribute), error);
    return TNSR_OK;
}

static tnsr_status apply_no_data(struct arena *arena, const char *text, struct tensor_entry *entry,
                                 tnsr_error *error)
{
    const struct dtype_traits *traits = &dtype_table[entry->dtype];
    const char *end;
    double value = text_to_double(text, &end);
    if (end == text || dtype_is_complex(entry->dtype))
        return TNSR_OK;
    /* Some writers give the largest f32 too few digits. */
    if (entry->dtype == TNSR_F32 && fabs(fabs(value) / FLT_MAX - 1) < 1e-5)
        value = copysign(FLT_MAX, value);
    if (dtype_is_float(entry->dtype) || (value >= traits->min && value <= traits->max)) {
        void *absent = arena_alloc(arena, 2, sizeof(double));
        entry->storage.absent_value = absent;
        TRY_ALLOC(entry->storage.absent_value, error);
        scalar_set(entry->dtype, absent, 0, value);
    }
    return add_numbers(arena, "_FillValue", &value, 1, entry, error);
}

/* GDAL has an <Item sample="0" role="scale"> for each band. Unlike ones become a list. */
static tnsr_status apply_factor(struct arena *arena, const char *metadata, bool is_scale,
                                int64_t bands, struct tensor_entry *entry, tnsr_error *error)
{
    const char *role = is_scale ? "role=\"scale\"" : "role=\"offset\"";
    double *values = ARENA_NEW(arena, double, bands);
    bool is_given = false, differ = false;
    TRY_ALLOC(values, error);
    for (int64_t i = 0; i < bands; i++)
        values[i] = is_scale;
    for (const char *item = metadata, *end;
         (item = strstr(item, "<Item ")) && (end = strchr(item, '>')); item = end) {
        const char *sample = memmem(item, (size_t)(end - item), "sample=\"", strlen("sample=\""));
        const int64_t band = sample ? strtoll(sample + strlen("sample=\""), NULL, 10) : -1;
        if (band >= 0 && band < bands && memmem(item, (size_t)(end - item), role, strlen(role)))
            values[band] = text_to_double(end + 1, NULL);
    }
    for (int64_t i = 0; i < bands; i++) {
        is_given |= values[i] != is_scale;
        differ |= values[i] != values[0];
    }
    return is_given ? add_numbers(arena, is_scale ? "scale_factor" : "add_offset", values,
                                  differ ? bands : 1, entry, error)
                    : TNSR_OK;
}

/* A map has all the reds, then the greens and the blues, in 16 bits; some writers use only 8. */
static tnsr_status read_palette(struct container *container, struct tiff_tag *map,
                                struct appearance *appearance, tnsr_error *error)
{
    const int64_t size = appearance->palette_size = map->count / 3;
    const int high = !is_big_endian(container->input);
    uint8_t *palette = arena_alloc(container->arena, size, 3);
    bool is_wide = false;
    appearance->palette = palette;
    TRY_ALLOC(appearance->palette, error);
    TRY(tiff_tag_load(container->input, map, container->arena, error));
    const uint8_t *bytes = map->data;
    for (int64_t i = 0; i < 3 * size; i++)
        is_wide |= bytes[2 * i + high] != 0;
    for (int64_t i = 0; i < 3 * size; i++)
        palette[i % size * 3 + i / size] = bytes[2 * i + (is_wide ? high : !high)];
    return TNSR_OK;
}

/* Notes what a viewer would do to the values: turn them, invert them, or look them up in a
 * palette. */
static tnsr_status apply_appearance(struct container *container, const struct tiff_tags *tags,
                                    const struct tiff_page *page, struct tensor_entry *entry,
                                    tnsr_error *error)
{
    const int64_t colours =
        tiff_tag_number(container->input, tags, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
    const bool has_levels =
        page->dtype == TNSR_BOOL || page->dtype == TNSR_U8 || page->dtype == TNSR_U16;
    struct tiff_tag *map = tiff_tag_find(tags, TIFFTAG_COLORMAP);
    struct appearance own = {
        (int)(tiff_tag_number(container->input, tags, TIFFTAG_ORIENTATION, 1) & 0xffff),
        .is_widened = page->bits > 1 && page->bits % 8};
    own.is_cmyk = has_levels && colours == PHOTOMETRIC_SEPARATED && page->samples == 4;
    own.black = has_levels && colours == PHOTOMETRIC_MINISWHITE && page->samples == 1
                    ? (1 << page->bits) - 1
                    : 0;
    if (has_levels && colours == PHOTOMETRIC_PALETTE && page->samples == 1 && map &&
        map->type == TIFF_SHORT && map->count == 3 << page->bits)
        TRY(read_palette(container, map, &own, error));
    if (own.orientation > 1 || own.is_cmyk || own.black || own.palette) {
        entry->decoding.appearance = arena_copy(container->arena, &own, 1, sizeof own);
        TRY_ALLOC(entry->decoding.appearance, error);
    }
    return TNSR_OK;
}

tnsr_status tiff_apply_tags(struct container *container, const struct tiff_tags *tags,
                            const struct tiff_page *page, struct tensor_entry *entry,
                            tnsr_error *error)
{
    struct tiff_tag *no_data = tiff_tag_find(tags, TAG_GDAL_NODATA),
                    *metadata = tiff_tag_find(tags, TAG_GDAL_METADATA);
    struct arena *arena = container->arena;
    if (!entry_is_tensor(entry))
        return TNSR_OK;
    if (no_data && !no_data->data)
        TRY(tiff_tag_load(container->input, no_data, arena, error));
    if (no_data)
        TRY(apply_no_data(arena, no_data->data, entry, error));
    if (metadata && !metadata->data)
        TRY(tiff_tag_load(container->input, metadata, arena, error));
    for (int is_scale = 1; metadata && is_scale >= 0; is_scale--)
        TRY(apply_factor(arena, metadata->data, is_scale, page->samples, entry, error));
    return apply_appearance(container, tags, page, entry, error);
}

/* What any writer puts there, and says nothing of this picture. */
static bool is_usual(struct input *input, const struct tiff_tags *tags, const struct tiff_tag *tag)
{
    const int64_t value = tiff_tag_number(input, tags, tag->id, 0);
    switch (tag->id) {
    case TIFFTAG_XRESOLUTION:
    case TIFFTAG_YRESOLUTION:
    case TIFFTAG_ORIENTATION: return value == 1;
    case TIFFTAG_PHOTOMETRIC: return value == PHOTOMETRIC_MINISBLACK || value == PHOTOMETRIC_RGB;
    case TIFFTAG_SUBFILETYPE:
    case TIFFTAG_RESOLUTIONUNIT:
    case TIFFTAG_SOFTWARE:
    case TIFFTAG_EXTRASAMPLES:
    case TIFFTAG_PAGENUMBER:
    case TAG_GDAL_NODATA: return true;
    default: return false;
    }
}

static tnsr_status find_lost_tag(struct container *container, int page,
                                 const struct tensor_entry *written, struct arena *scratch,
                                 const char **what, tnsr_error *error)
{
    const struct tiff_file *file = container->state;
    struct tiff_tags tags;
    TRY(tiff_tags_read(container->input, file->directories[page], scratch, &tags, error));
    for (struct tiff_tag *tag = tags.items; tag < tags.items + tags.count && !*what; tag++) {
        if (tag->id == TIFFTAG_IMAGEDESCRIPTION) {
            TRY(tiff_tag_load(container->input, tag, scratch, error));
            const bool is_only_shape =
                text_starts_with(tag->data, "{\"shape\":") && !strstr(tag->data, ", \"");
            if (!is_only_shape &&
                !(written->request->origin && tiff_keeps_description(file, tag->data, written)))
                *what = "its description";
        } else if (tiff_tag_points(tag)) {
            *what = "its sub-images, or its camera's or microscope's own tags";
        } else if (!written->request->origin && !tiff_tag_is_structural(tag->id) &&
                   !is_usual(container->input, &tags, tag)) {
            *what = arena_printf(container->arena, "its tags, such as %d", tag->id);
            TRY_ALLOC(*what, error);
        }
    }
    return TNSR_OK;
}

tnsr_status tiff_find_loss(struct container *container, const struct tensor_entry *read,
                           const struct tensor_entry *written, const char **what, tnsr_error *error)
{
    tnsr_status status = TNSR_OK;
    (void)read;
    for (int page = 0;
         page < ((const struct tiff_file *)container->state)->count && !*what && status == TNSR_OK;
         page++) {
        struct arena scratch = {0};
        status = find_lost_tag(container, page, written, &scratch, what, error);
        arena_free(&scratch);
    }
    return status;
}
