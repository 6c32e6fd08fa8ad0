/* Reading a dataset of any type, as it is, a little at a time. */
#include "base/sizes.h"
#include "formats/hdf5/h5.h"

static tnsr_status read_slab(const struct h5_scope *scope, hid_t id, const struct box *box,
                             struct h5_slab slab, h5_slab_taker *take, void *context)
{
    slab.data = arena_alloc(scope->arena, slab.count, H5Tget_size(slab.type));
    TRY_ALLOC(slab.data, scope->error);
    TRY(h5_select_box(scope, id, box->rank, box, &slab.in_file, &slab.in_memory));
    TRY(h5_check(scope,
                 H5Dread(id, slab.type, slab.in_memory, slab.in_file, H5P_DEFAULT, slab.data)));
    const tnsr_status status = take(scope, &slab, context);
    H5Dvlen_reclaim(slab.type, slab.in_memory, H5P_DEFAULT, slab.data);
    return status;
}

tnsr_status h5_read_slabs(const struct h5_scope *scope, hid_t id, h5_slab_taker *take,
                          void *context)
{
    /* A variable-length item may be of any size. */
    enum { MOST_VARIABLE_ITEMS = 1024 };
    struct h5_slab slab = {0};
    struct shape shape;
    hid_t stored, space;
    TRY(h5_own(scope, stored = H5Dget_type(id)));
    TRY(h5_own(scope, slab.type = H5Tcopy(stored)));
    TRY(h5_own(scope, space = H5Dget_space(id)));
    if (!h5_space_shape(space, &shape) || shape_count(&shape) == 0)
        return TNSR_OK;
    const bool is_variable =
        H5Tdetect_class(slab.type, H5T_VLEN) > 0 || H5Tis_variable_str(slab.type) > 0;
    int64_t grid[TNSR_MAX_RANK], room = is_variable
                                            ? MOST_VARIABLE_ITEMS
                                            : 4 * MIB / max64((int64_t)H5Tget_size(slab.type), 1);
    for (int i = shape.rank - 1; i >= 0; room /= shape.dims[i--])
        grid[i] = max64(1, min64(room, shape.dims[i]));
    const struct box whole = box_of_whole(shape.rank, shape.dims);
    struct box cell = box_first_cell(&whole, grid), box;
    do {
        struct arena scratch = {0};
        box_intersect(&whole, &cell, &box);
        slab.first += slab.count;
        slab.count = box_count(&box);
        const tnsr_status status =
            read_slab(&(struct h5_scope){&scratch, scope->label, scope->error}, id, &box, slab,
                      take, context);
        arena_free(&scratch);
        TRY(status);
    } while (box_next_cell(&whole, &cell));
    return TNSR_OK;
}
