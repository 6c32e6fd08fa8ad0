/* Keeps an MRC file's voxel size and origin true of a result. One that is transposed is resliced:
 * its last axes become x, y and z, in the order that the source had them. */
#include <math.h>

#include "formats/mrc/mrc.h"

/* Of x, y and z in the result: which of them each was, and how it has moved. */
struct moves {
    int from[3];
    double start[3], step[3]; /* the step is 0 where not even the spacing is known */
    bool is_placed;           /* each element still has a place in the source's space */
    bool is_cut;              /* and has it on the same grid */
};

static int letter_of(const struct lineage *lineage, int axis)
{
    const char *name = axis < 0 ? NULL : lineage->source->axes[axis].name;
    return name && *name >= 'x' && *name <= 'z' && !name[1] ? *name - 'x' : -1;
}

static struct moves find_moves(const struct lineage *lineage, const double *order)
{
    struct moves m = {{-1, -1, -1}, .is_placed = true, .is_cut = true};
    bool is_taken[3] = {0};
    for (int i = 0; i < 3 && i < lineage->shape.rank; i++) {
        const int axis = lineage->shape.rank - 1 - i, to = (int)order[i] - 1;
        const struct lineage_axis own = lineage->axes[axis];
        const int from = letter_of(lineage, own.axis);
        if (from < 0 || is_taken[from])
            continue;
        /* A filter or a join leaves the spacing as it was. */
        const bool is_as_long =
            lineage->shape.dims[axis] >= lineage->source->shape.dims[own.axis] &&
            (lineage->keeps_values ||
             lineage->shape.dims[axis] == lineage->source->shape.dims[own.axis]);
        is_taken[from] = true;
        m.from[to] = from;
        m.start[to] = own.start;
        m.step[to] = own.step != 0 ? fabs(own.step) : is_as_long;
        m.is_placed &= own.step > 0;
        m.is_cut &= own.step == 1 && from == to;
    }
    for (int to = 0, from = 0; to < 3; to++) {
        if (m.from[to] >= 0)
            continue;
        while (from < 2 && is_taken[from])
            from++;
        const bool is_lost = entry_find_axis(lineage->source, (char[]){(char)('x' + from), 0}) >= 0;
        const int place = order[0] == to + 1 ? 0 : 1 + (order[1] != to + 1);
        /* Sections that are not the source's may still be images of its pixels. */
        m.step[to] = place == 2;
        m.is_placed &= !is_lost;
        m.from[to] = from++;
    }
    m.is_cut &= m.is_placed;
    return m;
}

static bool set_triple(struct attributes *attributes, struct arena *arena, const char *name,
                       tnsr_dtype dtype, const double *values)
{
    if (values[0] != 0 || values[1] != 0 || values[2] != 0)
        return attributes_set_numbers(attributes, arena, name, dtype, &(struct shape){1, {3}},
                                      values);
    attributes_remove_named(attributes, name);
    return true;
}

/* Viewers go by the origin unless that is 0, and then by the start. */
static bool move_place(const struct moves *m, const double *order, const double *voxel,
                       struct attributes *attributes, struct arena *arena)
{
    double origin[3] = {0}, start[3] = {0}, moved[3] = {0};
    const bool has_origin = attributes_numbers(attributes, "origin", 3, origin);
    attributes_numbers(attributes, "start", 3, start);
    for (int i = 0; i < 3; i++) {
        const int axis = (int)order[i] - 1;
        origin[axis] = has_origin ? origin[axis] : start[i] * voxel[axis];
        start[i] = m->is_cut && (!has_origin || start[i] != 0) ? start[i] + m->start[axis] : 0;
    }
    for (int i = 0; i < 3 && m->is_placed && (has_origin || !m->is_cut); i++)
        moved[i] = origin[m->from[i]] + m->start[i] * voxel[m->from[i]];
    return set_triple(attributes, arena, "origin", TNSR_F32, moved) &&
           set_triple(attributes, arena, "start", TNSR_I32, start);
}

tnsr_status mrc_follow(const struct lineage *lineage, struct attributes *attributes,
                       struct arena *arena, tnsr_error *error)
{
    double order[3] = {1, 2, 3}, voxel[3] = {0}, sizes[3];
    const double group = attributes_number(attributes, "space_group", MRC_VOLUME);
    attributes_numbers(attributes, "axis_order", 3, order);
    attributes_numbers(attributes, "voxel_size", 3, voxel);
    const struct moves m = find_moves(lineage, order);
    for (int i = 0; i < 3; i++)
        sizes[i] = m.step[0] != 0 || m.step[1] != 0 ? voxel[m.from[i]] * m.step[i] : 0;
    TRY_ALLOC(move_place(&m, order, voxel, attributes, arena) &&
                  set_triple(attributes, arena, "voxel_size", TNSR_F32, sizes),
              error);
    /* Only a crystal's map has a cell that is not its box, and a symmetry. */
    const bool is_crystal = group > MRC_VOLUME && group < MRC_VOLUMES;
    if (!m.is_cut ||
        (!is_crystal && !shape_equal(&lineage->shape, SHAPE_OF(&lineage->source->shape))))
        attributes_remove_named(attributes, "sampling");
    if (!m.is_cut && is_crystal)
        attributes_remove_named(attributes, "space_group");
    if (m.from[0] != 0 || m.from[1] != 1)
        attributes_remove_named(attributes, "cell_angles");
    return TNSR_OK;
}
