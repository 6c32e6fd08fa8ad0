/* The table of layouts, and the permutations between them. */
#include "tensor/layout.h"

#include "base/sizes.h"
#include "base/text.h"

static const struct layout layouts[] = {
    {"nd", NULL, false},       {"nc", "nc", false},       {"ncw", "ncw", false},
    {"nwc", "nwc", false},     {"nchw", "nchw", false},   {"nhwc", "nhwc", false},
    {"ncdhw", "ncdhw", false}, {"ndhwc", "ndhwc", false}, {"chw", "chw", false},
    {"hwc", "hwc", false},     {"hw", "hw", false},       {"nc4", "nc", true},
    {"nc4w4", "ncw", true},    {"nc4hw4", "nchw", true},  {"nc4dhw4", "ncdhw", true},
};

const struct layout *const layout_nd = &layouts[0];

tnsr_status layout_parse(const char *name, const struct layout **layout, tnsr_error *error)
{
    const char *names[COUNT_OF(layouts) + 1] = {0};
    int index;
    if (!name)
        return fail_usage(error, "layout: the name is null");
    for (int i = 0; i < COUNT_OF(layouts); i++)
        names[i] = layouts[i].name;
    for (int i = 0; i < COUNT_OF(layouts); i++)
        if (strcasecmp(name, names[i]) == 0)
            name = names[i];
    TRY(text_choose("layout", name, names, &index, error));
    *layout = &layouts[index];
    return TNSR_OK;
}

tnsr_status layout_check_rank(const struct layout *layout, int rank, tnsr_error *error)
{
    if (layout->axes && (int)strlen(layout->axes) != rank)
        return fail_usage(error, "layout %s needs rank %zu, but the tensor has rank %d",
                          layout->name, strlen(layout->axes), rank);
    return TNSR_OK;
}

tnsr_status layout_check_stored(const struct layout *layout, const struct shape *shape,
                                tnsr_error *error)
{
    if (!layout->blocked)
        return layout_check_rank(layout, shape->rank, error);
    const int rank = (int)strlen(layout->axes) + 1;
    if (shape->rank != rank || shape->dims[rank - 1] != LAYOUT_BLOCK)
        return fail_usage(
            error, "layout %s is stored with rank %d and a last extent of 4, but the shape is %s",
            layout->name, rank, SHAPE_TEXT(shape));
    return TNSR_OK;
}

struct shape layout_stored_shape(const struct layout *layout, const struct shape *logical)
{
    struct shape stored = *logical;
    if (layout->blocked) {
        stored.dims[0] = ceil_div(logical->dims[1], LAYOUT_BLOCK);
        stored.dims[1] = logical->dims[0];
        stored.dims[stored.rank++] = LAYOUT_BLOCK;
    }
    return stored;
}

tnsr_status layout_match(const struct layout *from, const struct shape *shape,
                         const struct layout *to, int *sources, tnsr_error *error)
{
    if (!from->axes || !to->axes)
        return fail_usage(error, "layout nd does not say what the axes are");
    for (int i = 0; to->axes[i]; i++) {
        const char *found = strchr(from->axes, to->axes[i]);
        if (!found && to->axes[i] != 'n')
            return fail_usage(error, "cannot turn layout %s into %s: it has no axis '%c'",
                              from->name, to->name, to->axes[i]);
        sources[i] = found ? (int)(found - from->axes) : -1;
    }
    for (int i = 0; from->axes[i]; i++)
        if (!strchr(to->axes, from->axes[i]) && (from->axes[i] != 'n' || shape->dims[i] != 1))
            return fail_usage(error,
                              "cannot turn layout %s into %s: axis '%c' of shape %s would be lost",
                              from->name, to->name, from->axes[i], SHAPE_TEXT(shape));
    return TNSR_OK;
}

bool layout_channels_fit(int64_t channels, const struct shape *stored)
{
    return channels < 0 ||
           (stored->rank > 0 && ceil_div(channels, LAYOUT_BLOCK) == stored->dims[0]);
}
