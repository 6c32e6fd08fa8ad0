/* Strided copies on the device: of a tile's box between a worker and the intermediates that stay
 * there, and of windows out of their span. */
#include <stdlib.h>

#include "base/sizes.h"
#include "vulkan/steps.h"

enum { MOST_AXES = 8, WIDEST_UNIT = 16, LARGEST_PAGE = 1 << 30 };

/* As move.comp takes it: in units, with the axes innermost first. */
struct call {
    uint32_t unit, to_page, count, rank, in_worker, in_page;
    struct {
        uint32_t count, worker_stride, page_stride;
    } axes[MOST_AXES];
};

tnsr_status vulkan_resident_create(struct resident_memory *resident, struct vulkan_device *device,
                                   int64_t bytes, struct arena *arena, tnsr_error *error)
{
    if (bytes == 0)
        return TNSR_OK;
    resident->page_bytes =
        min64(LARGEST_PAGE, device->gpu->can.properties.limits.maxStorageBufferRange) / ALIGNMENT *
        ALIGNMENT;
    resident->page_count = ceil_div(bytes, resident->page_bytes);
    resident->pages = ARENA_NEW(arena, struct buffer *, resident->page_count);
    TRY_ALLOC(resident->pages, error);
    for (int64_t i = 0; i < resident->page_count; i++)
        TRY(buffer_create(&resident->pages[i], device->gpu, arena,
                          min64(resident->page_bytes, bytes - i * resident->page_bytes), false,
                          error));
    return step_pipeline(device, module_for_move(), NULL, 0, &resident->mover, error);
}

/* All in bytes. The walk's `to` is the worker's side, and its last axis is a run of bytes. */
struct move {
    struct vulkan_worker *worker;
    VkPipeline pipeline;
    const VkDescriptorSet *page_sets;
    int64_t page_bytes;
    struct strided walk;
    int64_t unit;
    bool to_resident;
};

static void dispatch(const struct move *m, int first_axis, int64_t in_worker, int64_t in_resident)
{
    const struct strided *walk = &m->walk;
    struct call call = {(uint32_t)m->unit,
                        m->to_resident,
                        1,
                        0,
                        (uint32_t)(in_worker / m->unit),
                        (uint32_t)(in_resident % m->page_bytes / m->unit)};
    for (int i = walk->rank - 1; i >= first_axis; i--, call.rank++) {
        const int64_t per_step = i == walk->rank - 1 ? m->unit : 1;
        call.count *= call.axes[call.rank].count = (uint32_t)(walk->count[i] / per_step);
        call.axes[call.rank].worker_stride = (uint32_t)(walk->to[i] * per_step / m->unit);
        call.axes[call.rank].page_stride = (uint32_t)(walk->from[i] * per_step / m->unit);
    }
    step_dispatch(m->worker, m->pipeline, m->page_sets[in_resident / m->page_bytes], &call,
                  sizeof call, ceil_div(call.count, GROUP_SIZE));
}

/* Takes as many slices along the axis at once as lie in one page. One that straddles two is cut
 * further. */
static void move_by_pages(struct move *m, int axis, int64_t in_worker, int64_t in_resident)
{
    struct strided *walk = &m->walk;
    const int64_t page = m->page_bytes, count = walk->count[axis];
    int64_t slice_span = 1;
    for (int i = axis + 1; i < walk->rank; i++)
        slice_span += (walk->count[i] - 1) * walk->from[i];
    for (int64_t left = count, taken; left > 0; left -= taken) {
        const int64_t room = page - in_resident % page - slice_span;
        const bool fits = room >= 0 && walk->rank - axis <= MOST_AXES;
        walk->count[axis] = taken = fits ? min64(left, room / walk->from[axis] + 1) : 1;
        if (fits)
            dispatch(m, axis, in_worker, in_resident);
        else
            move_by_pages(m, axis + 1, in_worker, in_resident);
        in_worker += taken * walk->to[axis];
        in_resident += taken * walk->from[axis];
    }
    walk->count[axis] = count;
}

/* The walk has the elements' axes so far. */
static void move_elements(struct move *m, int size, int64_t in_worker, int64_t in_resident)
{
    struct strided *walk = &m->walk;
    strided_add(walk, size, 1, 1);
    if (walk->rank == 0 || walk->to[walk->rank - 1] != 1 || walk->from[walk->rank - 1] != 1) {
        walk->count[walk->rank] = walk->to[walk->rank] = walk->from[walk->rank] = 1;
        walk->rank++;
    }
    int64_t bits = WIDEST_UNIT | in_worker | in_resident | walk->count[walk->rank - 1];
    for (int i = 0; i < walk->rank - 1; i++)
        bits |= walk->to[i] | walk->from[i];
    m->unit = (bits & -bits) == 8 ? 4 : bits & -bits;
    move_by_pages(m, 0, in_worker, in_resident);
}

/* Returns the offset of element 0. Windows lie in their table, and overlap there. */
static int64_t strides_in_store(const struct access *access, const struct box *box,
                                int64_t *strides)
{
    const struct windows *windows = access->windows;
    int64_t in_table[TNSR_MAX_RANK], origin = 0;
    if (!windows) {
        dims_strides(box->rank, box->dims, strides);
        return 0;
    }
    dims_strides(windows->table_shape->rank, windows->table_shape->dims, in_table);
    for (int i = 0; i < box->rank; i++) {
        const int64_t stride = in_table[__builtin_ctz(windows->maps[i].feeds)];
        origin += windows->maps[i].start * stride;
        strides[i] = windows->maps[i].step * stride;
    }
    return origin;
}

void vulkan_resident_move(struct vulkan_worker *worker, const struct step *step,
                          const struct access *access, const struct tile *tile, bool to_resident)
{
    const struct box box = access_box(access, tile);
    const int size = dtype_size(step->dtype);
    int64_t in_store[TNSR_MAX_RANK], in_buffer[MAX_AXES], in_worker = step->offset,
                                                          in_resident = access->resident_offset;
    for (int64_t i = step->order.rank - 1, stride = size; i >= 0; i--) {
        const int axis = step->order.axes[i];
        in_buffer[axis] = stride;
        stride *= tile->count[axis] + access_halo(access, axis);
    }
    in_resident += size * strides_in_store(access, &box, in_store);
    struct move m = {worker, worker->resident->mover, worker->page_sets,
                     worker->resident->page_bytes, .to_resident = to_resident};
    for (int i = 0; i < box.rank; i++) {
        const struct coordinate at = access->coordinates[i];
        const int64_t stride = at.axis < 0 ? 0 : in_buffer[at.axis];
        const bool reverses = step->turned && at.step < 0;
        in_resident += box.start[i] * in_store[i] * size;
        in_worker += reverses ? (box.count[i] - 1) * stride : 0;
        strided_add(&m.walk, box.count[i], reverses ? -stride : stride,
                    box.step[i] * in_store[i] * size);
    }
    move_elements(&m, size, in_worker, in_resident);
}

tnsr_status vulkan_windows_prepare(struct vulkan_device *device, struct prepared_step *prepared,
                                   tnsr_error *error)
{
    return step_pipeline(device, module_for_move(), NULL, 0, prepared->pipelines, error);
}

/* The worker's own memory stands for the one page. */
void vulkan_windows_run(struct vulkan_worker *worker, const struct step *step,
                        const struct tile *tile)
{
    const struct box box = access_box(&step->access, tile);
    const int size = dtype_size(step->dtype);
    int64_t in_buffer[TNSR_MAX_RANK], in_span[TNSR_MAX_RANK];
    struct move m = {worker, worker->prepared->steps[step->index].pipelines[0], &worker->set,
                     worker->memory->bytes};
    dims_strides(box.rank, box.count, in_buffer);
    windows_strides(step->access.windows, &box, in_span);
    for (int i = 0; i < box.rank; i++)
        strided_add(&m.walk, box.count[i], in_buffer[i] * size, in_span[i] * size);
    move_elements(&m, size, step->offset, step->state_offset);
}
