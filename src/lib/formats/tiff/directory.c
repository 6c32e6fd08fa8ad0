/* Writes a new file's header and directories: what says how its pixels are stored, and the other
 * tags of its origin. They follow the pixels, as ImageJ needs those in one run. */
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/tiff/tiff.h"
#include "tensor/scalar.h"

struct directory {
    const struct tiff_output *out;
    struct arena *arena;
    struct tiff_tags tags;
    int word; /* the bytes of an offset */
    bool has_room;
};

static char *put(char *to, int64_t value, int size, bool big_endian)
{
    for (int i = 0; i < size; i++)
        *to++ = (char)(value >> 8 * (big_endian ? size - 1 - i : i));
    return to;
}

/* The first of an id stays. */
static void add_tag(struct directory *d, struct tiff_tag tag)
{
    const bool is_new = !tiff_tag_find(&d->tags, tag.id);
    if (is_new)
        d->has_room &= tag.data && ARENA_GROW(d->arena, d->tags.items, d->tags.count);
    if (is_new && d->has_room)
        d->tags.items[d->tags.count++] = tag;
}

/* With a `step` of 0, one value stands for all. */
static void add_numbers(struct directory *d, int id, int size, const int64_t *values, int64_t count,
                        int step)
{
    char *data = arena_alloc(d->arena, count, (size_t)size);
    for (int64_t i = 0; data && i < count; i++)
        put(data + i * size, values[i * step], size, d->out->big_endian);
    const int wide = size == 4 ? TIFF_LONG : TIFF_LONG8;
    add_tag(
        d, (struct tiff_tag){id, size == 2 ? TIFF_SHORT : wide, count, count * size, .data = data});
}

static void add_number(struct directory *d, int id, int size, int64_t value)
{
    add_numbers(d, id, size, &value, 1, 0);
}

static void add_text(struct directory *d, int id, const char *text)
{
    const int64_t size = text ? (int64_t)strlen(text) + 1 : 0;
    add_tag(d, (struct tiff_tag){id, TIFF_ASCII, size, size, .data = text});
}

static const char *number_text(struct directory *d, const char *name)
{
    const struct attribute *found = attributes_find(&d->out->entry->attributes, name);
    char text[SCALAR_TEXT];
    if (!found || found->texts || dtype_is_complex(found->dtype) ||
        ELEMENT_COUNT(&found->shape) != 1)
        return NULL;
    const char *own = arena_printf(
        d->arena, "%s", scalar_format(text, TNSR_F64, scalar_get(found->dtype, found->numbers, 0)));
    d->has_room &= own != NULL;
    return own;
}

/* GDAL's tags, from the attributes that say what the stored numbers mean. */
static void add_decoding(struct directory *d)
{
    const char *no_data = number_text(d, "_FillValue"), *scale = number_text(d, "scale_factor"),
               *offset = number_text(d, "add_offset");
    if (no_data)
        add_text(d, TAG_GDAL_NODATA, no_data);
    if (!scale && !offset)
        return;
    const size_t room = (size_t)d->out->page.samples * 300 + 100;
    char *text = arena_alloc(d->arena, 1, room),
         *end = text ? stpcpy(text, "<GDALMetadata>\n") : NULL;
    for (int64_t band = 0; text && band < d->out->page.samples; band++)
        end += snprintf(end, 300,
                        "  <Item name=\"OFFSET\" sample=\"%" PRId64
                        "\" role=\"offset\">%s</Item>\n  <Item name=\"SCALE\" sample=\"%" PRId64
                        "\" role=\"scale\">%s</Item>\n",
                        band, offset ? offset : "0", band, scale ? scale : "1");
    if (text)
        stpcpy(end, "</GDALMetadata>");
    add_text(d, TAG_GDAL_METADATA, text);
}

/* Cuts out the items that were true of the old values. */
static void remove_stale_items(char *metadata, bool is_still_packed)
{
    static const char *const marks[] = {"\"STATISTICS_", "role=\"unittype\"", "role=\"scale\"",
                                        "role=\"offset\""};
    char *to = metadata;
    const char *at = metadata;
    for (const char *item, *end; (item = strstr(at, "<Item ")) && (end = strstr(item, "</Item>"));
         at = end) {
        bool is_stale = false;
        end += strlen("</Item>");
        for (int i = 0; i < (is_still_packed ? 2 : COUNT_OF(marks)); i++)
            is_stale |= memmem(item, (size_t)(end - item), marks[i], strlen(marks[i])) != NULL;
        const size_t kept = (size_t)((is_stale ? item : end) - at);
        to = (char *)memmove(to, at, kept) + kept;
    }
    memmove(to, at, strlen(at) + 1);
}

bool tiff_keeps_description(const struct tiff_file *file, const char *description,
                            const struct tensor_entry *written)
{
    const tnsr_dtype dtype = written->dtype;
    if (!tiff_description_gives_shape(description))
        return true;
    /* OME names the dtype, and ImageJ has few. */
    if (dtype != written->request->origin->dtype &&
        (*description == '<' ||
         (*description == 'I' && dtype != TNSR_U8 && dtype != TNSR_U16 && dtype != TNSR_F32)))
        return false;
    return file->is_described;
}

/* Whether a tag of the old picture would be untrue of the new values, dtype or colours. */
static bool is_stale(const struct directory *d, const struct tiff_tag *tag, int64_t colours,
                     bool is_decoded_to_rgb)
{
    const struct tensor_entry *entry = d->out->entry;
    switch (tag->id) {
    case TIFFTAG_MINSAMPLEVALUE:
    case TIFFTAG_MAXSAMPLEVALUE:
    case TIFFTAG_SMINSAMPLEVALUE:
    case TIFFTAG_SMAXSAMPLEVALUE:
    case TAG_GDAL_NODATA: return entry->request->has_new_values;
    case TIFFTAG_COLORMAP: return entry->dtype != entry->request->origin->dtype;
    case TIFFTAG_PHOTOMETRIC:
        return is_decoded_to_rgb ||
               (colours == PHOTOMETRIC_PALETTE && entry->dtype != entry->request->origin->dtype);
    case TIFFTAG_YCBCRCOEFFICIENTS:
    case TIFFTAG_YCBCRSUBSAMPLING:
    case TIFFTAG_YCBCRPOSITIONING:
    case TIFFTAG_REFERENCEBLACKWHITE: return is_decoded_to_rgb;
    default: return false;
    }
}

/* Carries over the old page's tags, but for those that describe how it was stored or are stale. A
 * page that the old file lacks gets only the first one's colours. */
static tnsr_status add_origin_tags(struct directory *d, int64_t page, tnsr_error *error)
{
    const struct tensor_entry *entry = d->out->entry;
    struct input *input = d->out->writer->origin->input;
    const struct tiff_file *file = d->out->writer->origin->state;
    const bool has_own = entry->request->origin->location + page < file->count;
    struct tiff_tags tags;
    TRY(tiff_tags_read(input,
                       file->directories[entry->request->origin->location + (has_own ? page : 0)],
                       d->arena, &tags, error));
    const int64_t colours = tiff_tag_number(input, &tags, TIFFTAG_PHOTOMETRIC, 0);
    const bool is_decoded_to_rgb =
        colours == PHOTOMETRIC_YCBCR && !d->out->page.has_planes &&
        tiff_tag_number(input, &tags, TIFFTAG_COMPRESSION, 0) == COMPRESSION_JPEG;
    for (struct tiff_tag *tag = tags.items; tag < tags.items + tags.count; tag++) {
        if (tiff_tag_is_structural(tag->id) || tiff_tag_points(tag) ||
            tag->id == TIFFTAG_SUBFILETYPE || is_stale(d, tag, colours, is_decoded_to_rgb) ||
            (!has_own && tag->id != TIFFTAG_PHOTOMETRIC && tag->id != TIFFTAG_COLORMAP))
            continue;
        TRY(tiff_tag_load(input, tag, d->arena, error));
        if (tag->id == TAG_GDAL_METADATA && entry->request->has_new_values) {
            remove_stale_items((char *)tag->data,
                               attributes_find(&entry->attributes, "scale_factor") ||
                                   attributes_find(&entry->attributes, "add_offset"));
            add_text(d, tag->id, tag->data);
        } else if (tag->id != TIFFTAG_IMAGEDESCRIPTION ||
                   tiff_keeps_description(file, tag->data, entry)) {
            add_tag(d, *tag);
        }
    }
    return TNSR_OK;
}

/* `*offset` is that of the page's pixels, and then of the next page's. */
static void add_own_tags(struct directory *d, int64_t number, int64_t *offset)
{
    const struct tiff_output *out = d->out;
    const struct tiff_page *page = &out->page;
    const int64_t strips = out->strip_count / out->pages,
                  *sizes = out->strip_sizes + number * strips;
    const int64_t colours = page->samples > 2 && page->samples < 5 ? 3 : 1;
    int64_t *offsets = ARENA_NEW(d->arena, int64_t, strips);
    d->has_room &= offsets != NULL;
    if (!d->has_room)
        return;
    for (int64_t i = 0; i < strips; *offset += sizes[i++])
        offsets[i] = *offset;
    add_numbers(d, TIFFTAG_STRIPOFFSETS, d->word, offsets, strips, 1);
    add_numbers(d, TIFFTAG_STRIPBYTECOUNTS, d->word, sizes, strips, 1);
    add_number(d, TIFFTAG_IMAGEWIDTH, 4, page->width);
    add_number(d, TIFFTAG_IMAGELENGTH, 4, page->height);
    add_number(d, TIFFTAG_ROWSPERSTRIP, 4, page->piece_height);
    add_number(d, TIFFTAG_SAMPLESPERPIXEL, 2, page->samples);
    add_number(d, TIFFTAG_COMPRESSION, 2, page->compression);
    add_number(d, TIFFTAG_PLANARCONFIG, 2,
               page->has_planes ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG);
    add_numbers(d, TIFFTAG_BITSPERSAMPLE, 2, &(int64_t){page->bits}, page->samples, 0);
    add_numbers(d, TIFFTAG_SAMPLEFORMAT, 2, &(int64_t){page->kind}, page->samples, 0);
    if (page->samples > colours && !tiff_tag_find(&d->tags, TIFFTAG_PHOTOMETRIC))
        add_numbers(
            d, TIFFTAG_EXTRASAMPLES, 2,
            &(int64_t){page->samples < 5 ? EXTRASAMPLE_UNASSALPHA : EXTRASAMPLE_UNSPECIFIED},
            page->samples - colours, 0);
    add_number(d, TIFFTAG_PHOTOMETRIC, 2, colours == 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK);
    if (number > 0)
        return;
    add_text(d, TIFFTAG_IMAGEDESCRIPTION,
             arena_printf(d->arena, "{\"shape\": %s}", SHAPE_TEXT(&out->entry->shape)));
    add_decoding(d);
}

static int by_id(const void *left, const void *right)
{
    return ((const struct tiff_tag *)left)->id - ((const struct tiff_tag *)right)->id;
}

/* The values that are too long for their entries follow those, and then the next directory. */
static tnsr_status write_tags(struct directory *d, bool is_last, int64_t *position,
                              tnsr_error *error)
{
    const bool big_endian = d->out->big_endian;
    const int word = d->word, count_bytes = word == 8 ? 8 : 2;
    const int64_t table = count_bytes + (int64_t)d->tags.count * (4 + 2 * word) + word;
    int64_t size = table;
    TRY_ALLOC(d->has_room, error);
    qsort(d->tags.items, (size_t)d->tags.count, sizeof *d->tags.items, by_id);
    for (int i = 0; i < d->tags.count; i++)
        size += d->tags.items[i].size > word ? round_up(d->tags.items[i].size, 2) : 0;
    if (word == 4 && *position + size > UINT32_MAX)
        return fail_data(error, "%s: its tags take it past TIFF's limit of 4 GiB",
                         d->out->writer->file->path);
    char *start = arena_alloc(d->arena, size, 1);
    TRY_ALLOC(start, error);
    char *to = put(start, d->tags.count, count_bytes, big_endian), *values = start + table;
    for (const struct tiff_tag *tag = d->tags.items; tag < d->tags.items + d->tags.count;
         tag++, to += word) {
        to = put(put(put(to, tag->id, 2, big_endian), tag->type, 2, big_endian), tag->count, word,
                 big_endian);
        copy_bytes(tag->size > word ? values : to, tag->data, tag->size);
        if (tag->size <= word)
            continue;
        put(to, *position + (values - start), word, big_endian);
        values += round_up(tag->size, 2);
    }
    put(to, is_last ? 0 : *position + size, word, big_endian);
    *position += size;
    return d->out->writer->bytes->write(d->out->writer->bytes, *position - size, start, size,
                                        error);
}

/* Writes the header, and after the pixels a directory for each page. It is BigTIFF where 32-bit
 * offsets might not do, or the old file was one. */
tnsr_status tiff_write_directories(const struct tiff_output *out, tnsr_error *error)
{
    enum { USUAL_DIRECTORY_BYTES = 1024 };
    const struct input *origin = out->entry->request->origin ? out->writer->origin->input : NULL;
    const bool is_big = out->end + out->pages * USUAL_DIRECTORY_BYTES + out->strip_count * 8 >
                            UINT32_MAX - 512 * MIB ||
                        (origin && (origin->head[2] == '+' || origin->head[3] == '+'));
    int64_t position = round_up(out->end, 2), pixels = TIFF_HEADER_BYTES;
    char header[TIFF_HEADER_BYTES] = "",
         *to = put(mempcpy(header, out->big_endian ? "MM" : "II", 2),
                   is_big ? TIFF_VERSION_BIG : TIFF_VERSION_CLASSIC, 2, out->big_endian);
    put(is_big ? put(to, 8, 2, out->big_endian) + 2 : to, position, is_big ? 8 : 4,
        out->big_endian);
    TRY(out->writer->bytes->write(out->writer->bytes, 0, header, sizeof header, error));
    tnsr_status status = TNSR_OK;
    for (int64_t page = 0; page < out->pages && status == TNSR_OK; page++) {
        struct arena scratch = {0};
        struct directory d = {out, &scratch, .word = is_big ? 8 : 4, .has_room = true};
        status = origin ? add_origin_tags(&d, page, error) : TNSR_OK;
        add_own_tags(&d, page, &pixels);
        if (status == TNSR_OK)
            status = write_tags(&d, page == out->pages - 1, &position, error);
        arena_free(&scratch);
    }
    return status;
}
