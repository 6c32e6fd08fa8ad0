/* The store of elements that lie in a run of bytes: one after another, or at strides. */
#include <stdlib.h>

#include "base/sizes.h"
#include "store/store.h"
#include "tensor/packing.h"
#include "tensor/strided.h"

enum { SPAN_BYTES = 256 * 1024, PACKED_PIECE = 48 * 1024 };

struct flat_store {
    struct store store;
    struct flat_layout layout;
    int unit; /* the bytes that walks count in: an element, or a part that divides the strides */
    uint8_t unfinished_group[8]; /* codes that wait for the rest of their packed group */
};

/* A box as runs: `from` strides address the store and `to` strides the dense buffer. */
static struct strided walk_box(const struct box *box, int64_t *first)
{
    int64_t stored[TNSR_MAX_RANK], dense[TNSR_MAX_RANK];
    dims_strides(box->rank, box->dims, stored);
    dims_strides(box->rank, box->count, dense);
    struct strided walk = {0};
    for (int i = 0; i < box->rank; i++)
        strided_add(&walk, box->count[i], dense[i], stored[i] * box->step[i]);
    *first = index_offset(box->rank, box->start, stored);
    return walk;
}

/* The axes are taken from the longest stride to the shortest, so that reads move forward. */
static struct strided walk_strides(const struct flat_store *flat, const struct box *box,
                                   int64_t *first)
{
    const int64_t parts = dtype_size(flat->store.dtype) / flat->unit,
                  *strides = flat->layout.strides;
    int64_t dense[TNSR_MAX_RANK];
    int order[TNSR_MAX_RANK];
    struct strided walk = {0};
    dims_strides(box->rank, box->count, dense);
    for (int i = 0, at; i < box->rank; order[at] = i++)
        for (at = i; at > 0 && strides[order[at - 1]] < strides[i]; at--)
            order[at] = order[at - 1];
    for (const int *i = order; i < order + box->rank; i++)
        strided_add(&walk, box->count[*i], dense[*i] * parts,
                    strides[*i] / flat->unit * box->step[*i]);
    strided_add(&walk, parts, 1, 1);
    *first = index_offset(box->rank, box->start, strides) / flat->unit;
    return walk;
}

static tnsr_status read_packed(const struct flat_store *flat, int64_t first, int64_t count,
                               uint8_t *to, tnsr_error *error)
{
    const tnsr_dtype dtype = flat->store.dtype;
    const int64_t per_group = dtype_group_count(dtype), group_bytes = dtype_group_bytes(dtype);
    uint8_t packed[PACKED_PIECE], codes[PACKED_PIECE];
    while (count > 0) {
        const int64_t skipped = first % per_group, taken = min64(count, PACKED_PIECE - skipped);
        const int64_t groups = ceil_div(skipped + taken, per_group);
        TRY(flat->layout.bytes->read(flat->layout.bytes,
                                     flat->layout.offset + first / per_group * group_bytes, packed,
                                     groups * group_bytes, error));
        packing_unpack(dtype, codes, packed, groups);
        copy_bytes(to, codes + skipped, taken);
        to += taken;
        first += taken;
        count -= taken;
    }
    return TNSR_OK;
}

static tnsr_status read_run(const struct flat_store *flat, int64_t first, int64_t count, void *to,
                            tnsr_error *error)
{
    if (flat->layout.packed)
        return read_packed(flat, first, count, to, error);
    const int size = flat->unit;
    return flat->layout.bytes->read(flat->layout.bytes, flat->layout.offset + first * size, to,
                                    count * size, error);
}

struct reading {
    const struct flat_store *flat;
    struct strided walk;
    int64_t span[MAX_AXES + 1]; /* from the first element to the last, of the axes from here in */
    bool close[MAX_AXES + 1];   /* whether all their gaps are small */
    char *scratch;
};

/* Reads across the gaps of several indices of `axis` at once, and picks the elements out. */
static tnsr_status read_with_gaps(struct reading *r, int axis, int64_t first, char *to,
                                  tnsr_error *error)
{
    const struct strided *walk = &r->walk;
    const int size = r->flat->unit;
    const int64_t together =
        (SPAN_BYTES / size - r->span[axis + 1]) / max64(walk->from[axis], 1) + 1;
    if (!r->scratch) {
        r->scratch = malloc(SPAN_BYTES);
        TRY_ALLOC(r->scratch, error);
    }
    for (int64_t done = 0; done < walk->count[axis]; done += together) {
        const int64_t count = min64(together, walk->count[axis] - done);
        TRY(read_run(r->flat, first + done * walk->from[axis],
                     (count - 1) * walk->from[axis] + r->span[axis + 1], r->scratch, error));
        struct strided part;
        part.rank = 0;
        for (int i = axis; i < walk->rank; i++)
            strided_add(&part, i == axis ? count : walk->count[i], walk->to[i], walk->from[i]);
        strided_copy(to + done * walk->to[axis] * size, r->scratch, &part, size, plane_copy);
    }
    return TNSR_OK;
}

static tnsr_status read_axes(struct reading *r, int axis, int64_t first, char *to,
                             tnsr_error *error)
{
    const struct strided *walk = &r->walk;
    const int size = r->flat->unit;
    if (axis == walk->rank ||
        (axis == walk->rank - 1 && walk->from[axis] == 1 && walk->to[axis] == 1))
        return read_run(r->flat, first, r->span[axis], to, error);
    if (r->close[axis] && r->span[axis + 1] * size <= SPAN_BYTES)
        return read_with_gaps(r, axis, first, to, error);
    for (int64_t i = 0; i < walk->count[axis]; i++)
        TRY(read_axes(r, axis + 1, first + i * walk->from[axis], to + i * walk->to[axis] * size,
                      error));
    return TNSR_OK;
}

/* Returns the place of the box's first element. */
static int64_t begin_reading(struct reading *r, const struct flat_store *flat,
                             const struct box *box)
{
    int64_t first;
    *r = (struct reading){.flat = flat,
                          .walk = flat->layout.strides ? walk_strides(flat, box, &first)
                                                       : walk_box(box, &first)};
    r->span[r->walk.rank] = 1;
    r->close[r->walk.rank] = true;
    for (int i = r->walk.rank - 1; i >= 0; i--) {
        r->span[i] = r->span[i + 1] + (r->walk.count[i] - 1) * r->walk.from[i];
        r->close[i] = r->close[i + 1] &&
                      (r->walk.from[i] - r->span[i + 1]) * flat->unit <= flat->store.cost.gap;
    }
    return first;
}

static void prefetch_axes(const struct reading *r, int axis, int64_t first)
{
    const struct flat_layout *layout = &r->flat->layout;
    const tnsr_dtype dtype = r->flat->store.dtype;
    for (int64_t i = 0; !r->close[axis] && i < r->walk.count[axis]; i++)
        prefetch_axes(r, axis + 1, first + i * r->walk.from[axis]);
    const int64_t per_group = layout->packed ? dtype_group_count(dtype) : 1,
                  bytes = layout->packed ? dtype_group_bytes(dtype) : r->flat->unit;
    if (r->close[axis])
        bytes_prefetch(layout->bytes, layout->offset + first / per_group * bytes,
                       ceil_div(first % per_group + r->span[axis], per_group) * bytes);
}

static void flat_prefetch(struct store *store, const struct box *box, enum prefetch_step what)
{
    struct reading r;
    if (what == PREFETCH_ELEMENTS)
        prefetch_axes(&r, 0, begin_reading(&r, (struct flat_store *)store, box));
}

static tnsr_status flat_read(struct store *store, const struct box *box, void *to,
                             tnsr_error *error)
{
    const struct flat_store *flat = (struct flat_store *)store;
    const int size = flat->unit;
    struct reading r;
    const int64_t first = begin_reading(&r, flat, box);
    tnsr_status status = TNSR_OK;
    if (!r.close[0])
        store_prefetch(store, box, PREFETCH_ELEMENTS);
    if (flat->layout.bytes->memory && !flat->layout.packed)
        strided_copy(to, flat->layout.bytes->memory + flat->layout.offset + first * size, &r.walk,
                     size, plane_copy);
    else
        status = read_axes(&r, 0, first, to, error);
    free(r.scratch);
    if (flat->layout.big_endian)
        packing_swap_bytes(store->dtype, to, dims_count(box->rank, box->count));
    return status;
}

static tnsr_status write_packed(struct flat_store *flat, int64_t first, int64_t count,
                                const uint8_t *from, tnsr_error *error)
{
    const tnsr_dtype dtype = flat->store.dtype;
    const int64_t per_group = dtype_group_count(dtype), group_bytes = dtype_group_bytes(dtype);
    uint8_t packed[PACKED_PIECE], codes[PACKED_PIECE + 8];
    while (count > 0) {
        const int64_t waiting = first % per_group, taken = min64(count, PACKED_PIECE - waiting);
        const bool last = first + taken == shape_count(&flat->store.shape);
        const int64_t groups =
            last ? ceil_div(waiting + taken, per_group) : (waiting + taken) / per_group;
        copy_bytes(codes, flat->unfinished_group, waiting);
        copy_bytes(codes + waiting, from, taken);
        zero_bytes(codes + waiting + taken, 8);
        copy_bytes(flat->unfinished_group, codes + groups * per_group,
                   waiting + taken - groups * per_group);
        packing_pack(dtype, packed, codes, groups);
        TRY(flat->layout.bytes->write(flat->layout.bytes,
                                      flat->layout.offset + first / per_group * group_bytes, packed,
                                      groups * group_bytes, error));
        from += taken;
        first += taken;
        count -= taken;
    }
    return TNSR_OK;
}

static tnsr_status flat_write(struct store *store, const struct box *box, const void *from,
                              const struct ticket *ticket, tnsr_error *error)
{
    struct flat_store *flat = (struct flat_store *)store;
    struct bytes *bytes = flat->layout.bytes;
    const int size = dtype_size(store->dtype);
    int64_t first, index[MAX_AXES] = {0};
    const struct strided walk = walk_box(box, &first);
    const int outer = walk.rank - (walk.rank > 0 && walk.from[walk.rank - 1] == 1);
    const int64_t run = outer < walk.rank ? walk.count[outer] : 1;
    if (bytes->write_in_order)
        return bytes->write_in_order(bytes, flat->layout.offset + first * size, from, run * size,
                                     ticket, error);
    if (store_is_ordered(store))
        TRY(ticket_wait(ticket, error));
    if (flat->layout.packed)
        return write_packed(flat, first, run, from, error);
    if (store->access == STORE_MEMORY && bytes->memory) {
        struct strided back = walk;
        COPY_ITEMS(back.to, walk.from, walk.rank);
        COPY_ITEMS(back.from, walk.to, walk.rank);
        strided_copy(bytes->memory + flat->layout.offset + first * size, from, &back, size,
                     plane_copy);
        return TNSR_OK;
    }
    do
        TRY(bytes->write(
            bytes, flat->layout.offset + (first + index_offset(outer, index, walk.from)) * size,
            (const char *)from + index_offset(outer, index, walk.to) * size, run * size, error));
    while (index_advance(outer, index, walk.count));
    return TNSR_OK;
}

void flat_store_move(struct store *store, struct flat_layout layout)
{
    layout.packed &= dtype_is_packed(store->dtype);
    /* Packed boxes share bytes with their neighbours, so they are written in order. */
    const bool forward = layout.bytes->access == BYTES_FORWARD || (layout.packed && layout.writes);
    ((struct flat_store *)store)->layout = layout;
    if (forward)
        store->access = STORE_FORWARD;
    else if (layout.bytes->access == BYTES_FILE)
        store->access = STORE_FILE;
    else
        store->access = STORE_MEMORY;
    store->cost = layout.bytes->cost;
    store->label = layout.bytes->label;
}

tnsr_status flat_store_open(struct store **out, struct arena *arena, struct flat_layout layout,
                            tnsr_dtype dtype, const struct shape *shape, tnsr_error *error)
{
    struct flat_store *flat = ARENA_NEW(arena, struct flat_store, 1);
    TRY_ALLOC(flat, error);
    flat->store = (struct store){.read = flat_read,
                                 .prefetch = flat_prefetch,
                                 .write = flat_write,
                                 .dtype = dtype,
                                 .shape = *shape,
                                 .flat = !layout.strides};
    flat->unit = dtype_size(dtype);
    for (int i = 0; layout.strides && i < shape->rank; i++)
        flat->unit = (int)gcd64(flat->unit, llabs(layout.strides[i]));
    flat_store_move(*out = &flat->store, layout);
    return TNSR_OK;
}

struct flat_layout flat_store_layout(const struct store *store)
{
    return ((const struct flat_store *)store)->layout;
}

static const struct flat_layout *plain_layout(const struct store *store)
{
    const struct flat_layout *layout = &((const struct flat_store *)store)->layout;
    return store->read == flat_read && !layout->packed && !layout->big_endian && !layout->strides
               ? layout
               : NULL;
}

const char *flat_store_memory(const struct store *store)
{
    const struct flat_layout *layout = plain_layout(store);
    return layout && layout->bytes->memory ? layout->bytes->memory + layout->offset : NULL;
}

int64_t flat_store_offset(const struct store *store, const struct bytes *file)
{
    const struct flat_layout *layout = plain_layout(store);
    return layout && layout->bytes == file && file->access == BYTES_FILE ? layout->offset : -1;
}

tnsr_status memory_store_open(struct store **out, struct arena *arena, const void *memory,
                              tnsr_dtype dtype, const struct shape *shape, tnsr_error *error)
{
    struct bytes *bytes = ARENA_NEW(arena, struct bytes, 1);
    TRY_ALLOC(bytes, error);
    *bytes = bytes_of_memory((void *)memory);
    return flat_store_open(out, arena, (struct flat_layout){bytes}, dtype, shape, error);
}
