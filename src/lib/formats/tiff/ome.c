/* OME-TIFF: XML that says which page is which plane of which image. */
#include "base/sizes.h"
#include "base/text.h"
#include "formats/tiff/tiff.h"
#include "io/xml.h"

struct ome {
    struct arena *arena;
    const struct tiff_page *page;
    int page_count;
    struct tiff_series *series;
    int count;
    int *pages;    /* for each plane of all the images, its page + 1 */
    int64_t first; /* the present image's first plane among those */
    char order[4]; /* of its Z, C and T, the fastest first */
    int64_t sizes[3];
    bool fits;
};

static const char *value_of(const char **attributes, const char *name)
{
    for (; *attributes; attributes += 2)
        if (strcmp(attributes[0], name) == 0)
            return attributes[1];
    return NULL;
}

static int64_t number_of(const char **attributes, const char *name, int64_t usual)
{
    const char *text = value_of(attributes, name);
    int64_t number = usual;
    return !text || (text_to_int(text, &number) && number <= INT32_MAX) ? number : -1;
}

static void add_axis(struct tiff_series *series, char letter, int64_t extent)
{
    series->axes[series->shape.rank] = letter;
    series->shape.dims[series->shape.rank++] = extent;
}

static bool begin_image(struct ome *o, const char **attributes)
{
    const struct tiff_page *page = o->page;
    const char *order = value_of(attributes, "DimensionOrder");
    o->first += o->count ? o->series[o->count - 1].pages : 0;
    if (!order || strlen(order) != 5 || !text_starts_with(order, "XY") || !strchr(order, 'Z') ||
        !strchr(order, 'C') || !strchr(order, 'T') ||
        number_of(attributes, "SizeX", -1) != page->width ||
        number_of(attributes, "SizeY", -1) != page->height ||
        !ARENA_GROW(o->arena, o->series, o->count))
        return false;
    struct tiff_series *series = &o->series[o->count++];
    *series = (struct tiff_series){.planes_lead = page->has_planes, .pages = 1};
    for (int i = 2; i >= 0; i--) {
        const char letter = o->order[i] = order[2 + i];
        /* The count of channels includes their samples. */
        o->sizes[i] = number_of(attributes, (char[]){'S', 'i', 'z', 'e', letter, '\0'}, 1) /
                      (letter == 'C' ? page->samples : 1);
        series->pages *= max64(o->sizes[i], 1);
        if (o->sizes[i] < 1 || series->pages > o->page_count - o->first)
            return false;
        if (o->sizes[i] > 1)
            add_axis(series, letter, o->sizes[i]);
    }
    if (page->has_planes)
        add_axis(series, 'S', page->samples);
    add_axis(series, 'Y', page->height);
    add_axis(series, 'X', page->width);
    if (page->samples > 1 && !page->has_planes)
        add_axis(series, 'S', page->samples);
    return true;
}

static bool place_planes(struct ome *o, const char **attributes)
{
    const int64_t all = o->series[o->count - 1].pages, page = number_of(attributes, "IFD", 0);
    const int64_t count =
        number_of(attributes, "PlaneCount", value_of(attributes, "IFD") ? 1 : all);
    int64_t plane = 0;
    for (int i = 2; i >= 0; i--) {
        const int64_t index =
            number_of(attributes, (char[]){'F', 'i', 'r', 's', 't', o->order[i], '\0'}, 0);
        if (index < 0 || index >= o->sizes[i])
            return false;
        plane = plane * o->sizes[i] + index;
    }
    if (page < 0 || count < 0 || plane + count > all || page + count > o->page_count)
        return false;
    for (int64_t i = 0; i < count; i++) {
        if (o->pages[o->first + plane + i])
            return false;
        o->pages[o->first + plane + i] = (int)(page + i + 1);
    }
    return true;
}

static void on_element(void *context, const char *name, const char **attributes)
{
    struct ome *o = context;
    name = strchr(name, ':') ? strchr(name, ':') + 1 : name;
    if (o->fits && strcmp(name, "Pixels") == 0)
        o->fits = begin_image(o, attributes);
    else if (o->fits && o->count && strcmp(name, "TiffData") == 0)
        o->fits = place_planes(o, attributes);
}

/* Every page must be one plane. Where an image has planes in other files, some page would be two.
 */
static tnsr_status reorder(const struct ome *o, struct container *container, bool *fits,
                           tnsr_error *error)
{
    struct tiff_file *file = container->state;
    uint64_t *directories = ARENA_NEW(container->input->arena, uint64_t, file->count);
    bool *is_taken = ARENA_NEW(container->input->arena, bool, file->count), is_in_order = true;
    TRY_ALLOC(directories && is_taken, error);
    for (int i = 0; i < file->count; i++) {
        const int page = o->pages[i] ? o->pages[i] - 1 : i;
        *fits = !is_taken[page];
        if (!*fits)
            return TNSR_OK;
        is_taken[page] = true;
        is_in_order &= page == i;
        directories[i] = file->directories[page];
    }
    file->directories = directories;
    file->is_described = is_in_order && o->count == 1;
    file->stride = file->is_described ? file->stride : 0;
    return TNSR_OK;
}

tnsr_status tiff_describe_ome(const char *description, const struct tiff_page *page,
                              struct container *container, struct tiff_series **series, int *count,
                              tnsr_error *error)
{
    const struct tiff_file *file = container->state;
    struct ome o = {container->input->arena, page, file->count, .fits = true};
    *count = 0;
    if (*description != '<' || !strstr(description, "OME>"))
        return TNSR_OK;
    TRY(dynlib_need(&expat_library, container->input->path, error));
    o.pages = ARENA_NEW(o.arena, int, file->count);
    TRY_ALLOC(o.pages, error);
    XML_Parser parser = expat.XML_ParserCreate(NULL);
    TRY_ALLOC(parser, error);
    expat.XML_SetUserData(parser, &o);
    expat.XML_SetElementHandler(parser, on_element, NULL);
    const bool is_xml =
        expat.XML_Parse(parser, description, (int)min64((int64_t)strlen(description), INT32_MAX),
                        true) == XML_STATUS_OK;
    expat.XML_ParserFree(parser);
    if (!is_xml || !o.fits || o.count == 0 || o.first + o.series[o.count - 1].pages != file->count)
        return TNSR_OK;
    TRY(reorder(&o, container, &o.fits, error));
    *series = o.series;
    *count = o.fits ? o.count : 0;
    return TNSR_OK;
}
