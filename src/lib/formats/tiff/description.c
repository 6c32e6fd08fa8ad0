/* The shape that tifffile's or ImageJ's description gives a file's pages. */
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/tiff/tiff.h"

/* tifffile's is {"shape": [2, 3]} or, from long ago, shape=(2, 3). */
static bool read_listed_shape(const char *at, struct shape *shape)
{
    const char *key = *at == '{' ? strstr(at, "\"shape\"") : NULL;
    key = text_starts_with(at, "shape=") ? at : key;
    if (key)
        at = strpbrk(key, "[(");
    if (!key || !at)
        return false;
    for (at++, shape->rank = 0; !text_accept(&at, "]") && !text_accept(&at, ")");
         text_accept(&at, ",")) {
        if (*at < '0' || *at > '9' || shape->rank == TNSR_MAX_RANK)
            return false;
        shape->dims[shape->rank++] = strtoll(at, (char **)&at, 10);
    }
    return true;
}

static int64_t imagej_count(const char *description, const char *key)
{
    const char *line = strstr(description, key);
    return line ? max64(min64(strtoll(line + strlen(key), NULL, 10), INT32_MAX), 1) : 1;
}

static void add_axis(struct tiff_series *series, char letter, int64_t extent)
{
    if (extent == 1 && letter != 'Y' && letter != 'X')
        return;
    series->axes[series->shape.rank] = letter;
    series->shape.dims[series->shape.rank++] = extent;
}

/* It has lines such as slices=10, and order=czt for which changes fastest. Its channels may be the
 * samples of a page. */
static void read_imagej_shape(const char *description, const struct tiff_page *page,
                              int64_t page_count, struct tiff_series *series)
{
    const int64_t images = imagej_count(description, "\nimages="),
                  frames = imagej_count(description, "\nframes="),
                  slices = imagej_count(description, "\nslices="),
                  channels = imagej_count(description, "\nchannels=");
    const int64_t others = max64(images / channels / frames / slices, 1);
    const bool in_samples = channels == page->samples && channels > 1 &&
                            (page->has_planes || (page_count / frames / slices == others));
    const char *given = strstr(description, "\norder="),
               *order = given ? given + strlen("\norder=") : "";
    if (strspn(order, "czt") != 3 || order[0] == order[1] || order[1] == order[2] ||
        order[0] == order[2])
        order = "czt";
    add_axis(series, 'I', others);
    for (int i = 2; i >= 0; i--) {
        if (order[i] == 'c')
            add_axis(series, 'C', in_samples ? 1 : channels);
        else
            add_axis(series, order[i] == 'z' ? 'Z' : 'T', order[i] == 'z' ? slices : frames);
    }
    add_axis(series, 'C', in_samples && page->has_planes ? channels : 1);
    add_axis(series, 'Y', page->height);
    add_axis(series, 'X', page->width);
    add_axis(series, 'S', in_samples && page->has_planes ? 1 : page->samples);
}

/* Extents of 1 do not count. */
static bool ends_with(const struct shape *shape, struct shape page)
{
    for (int at = shape->rank; page.rank > 0; page.rank--) {
        while (at > 0 && shape->dims[at - 1] == 1)
            at--;
        if (page.dims[page.rank - 1] > 1 &&
            (at == 0 || shape->dims[--at] != page.dims[page.rank - 1]))
            return false;
    }
    return true;
}

bool tiff_description_gives_shape(const char *description)
{
    return read_listed_shape(description, &(struct shape){0}) ||
           text_starts_with(description, "ImageJ=") || strstr(description, "OME>");
}

bool tiff_describe_stack(const char *description, const struct tiff_page *page, int64_t page_count,
                         struct tiff_series *series)
{
    *series = (struct tiff_series){0};
    if (text_starts_with(description, "ImageJ="))
        read_imagej_shape(description, page, page_count, series);
    else if (!read_listed_shape(description, &series->shape))
        return false;
    if (shape_check(&series->shape, TNSR_ERROR_DATA, NULL) != TNSR_OK)
        return false;
    series->planes_lead =
        page->has_planes &&
        ends_with(&series->shape, (struct shape){3, {page->samples, page->height, page->width}});
    series->pages = shape_count(&series->shape) / (page->samples * page->height * page->width);
    return series->planes_lead ||
           ends_with(&series->shape, (struct shape){3, {page->height, page->width, page->samples}});
}
