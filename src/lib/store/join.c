/* A store made of boxes of other stores. It acquires a part when that is first read, and keeps
 * only a few. */
#include "store/join.h"

#include <assert.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "tensor/strided.h"

enum { MOST_OPEN = 32, OPEN_BYTES = 16 << 20 };

/* One axis of a box. There may be 100,000 parts, so they keep no more axes than they have. */
struct span {
    int64_t start, step, count;
};

struct join_part {
    struct store *store;
    const struct span *place, *taken;
    int64_t first, last; /* along the axis that the parts are sorted by */
    int64_t reach;       /* the greatest `last` of this part and those before it */
};

struct join {
    struct store store;
    struct join_layout layout;
    struct join_part *parts;
    bool has_gaps;
    char fill[16];
    pthread_mutex_t lock;
    struct store *open[MOST_OPEN]; /* a ring of the parts that were acquired last */
    int most_open, oldest;
};

static const struct span *spans_of(struct arena *arena, const struct box *box)
{
    struct span *spans = ARENA_NEW(arena, struct span, box->rank);
    for (int i = 0; spans && i < box->rank; i++)
        spans[i] = (struct span){box->start[i], box->step[i], box->count[i]};
    return spans;
}

static void box_of_spans(struct box *box, const struct store *store, const struct span *spans)
{
    box->rank = store->shape.rank;
    box->dims = store->shape.dims;
    for (int i = 0; i < box->rank; i++) {
        box->start[i] = spans[i].start;
        box->step[i] = spans[i].step;
        box->count[i] = spans[i].count;
    }
}

/* The next axis after `axis` that has more than one element, or the rank. */
static int next_long_axis(const struct box *box, int axis)
{
    while (++axis < box->rank && box->count[axis] == 1)
        continue;
    return axis;
}

bool join_boxes_match(const struct box *place, const struct box *taken)
{
    int i = -1, k = -1;
    do {
        i = next_long_axis(place, i);
        k = next_long_axis(taken, k);
    } while (i < place->rank && k < taken->rank && place->count[i] == taken->count[k]);
    return i == place->rank && k == taken->rank;
}

tnsr_status join_add(struct join_recipe *recipe, struct arena *arena, const struct box *place,
                     struct store *store, const struct box *taken, tnsr_error *error)
{
    assert(join_boxes_match(place, taken) && box_count(place) > 0 && store->dtype == recipe->dtype);
    const struct join_part part = {
        .store = store, .place = spans_of(arena, place), .taken = spans_of(arena, taken)};
    TRY_ALLOC(part.place && part.taken && ARENA_GROW(arena, recipe->parts, recipe->count), error);
    recipe->parts[recipe->count++] = part;
    return TNSR_OK;
}

static int64_t reach_of_part(const struct join_layout *layout, int index)
{
    return CONTAINER_OF(layout, const struct join, layout)->parts[index].reach;
}

static void place_of_part(const struct join_layout *layout, int index, struct box *place)
{
    const struct join *join = CONTAINER_OF(layout, const struct join, layout);
    box_of_spans(place, &join->store, join->parts[index].place);
}

/* Keeps a part that has been acquired, and releases the one that has been kept longest. */
static void keep_open(struct join *join, struct store *part)
{
    bool is_kept = false;
    pthread_mutex_lock(&join->lock);
    for (int i = 0; i < join->most_open; i++)
        is_kept |= join->open[i] == part;
    struct store *dropped = is_kept ? part : join->open[join->oldest];
    if (!is_kept) {
        join->open[join->oldest] = part;
        join->oldest = (join->oldest + 1) % join->most_open;
    }
    pthread_mutex_unlock(&join->lock);
    if (dropped)
        store_release(dropped);
}

static void join_release(struct store *store)
{
    struct join *join = (struct join *)store;
    for (int i = 0; i < join->most_open; i++) {
        if (join->open[i])
            store_release(join->open[i]);
        join->open[i] = NULL;
    }
}

/* The box of a part's store that gives `wanted`, which lies within its place. */
static struct box box_of_part(const struct join_part *part, const struct box *place,
                              const struct box *wanted)
{
    struct box whole, taken;
    box_of_spans(&whole, part->store, part->taken);
    taken = whole;
    for (int i = -1, k = -1; (i = next_long_axis(place, i)) < place->rank;) {
        k = next_long_axis(&whole, k);
        taken.start[k] += (wanted->start[i] - place->start[i]) / place->step[i] * whole.step[k];
        taken.step[k] *= max64(wanted->step[i] / place->step[i], 1);
        taken.count[k] = wanted->count[i];
    }
    return taken;
}

static tnsr_status read_part(struct join_layout *layout, const struct join_overlap *overlap,
                             void *to, tnsr_error *error)
{
    struct join *join = CONTAINER_OF(layout, struct join, layout);
    const struct join_part *part = &join->parts[overlap->index];
    const struct box taken = box_of_part(part, &overlap->place, &overlap->wanted);

    TRY(store_acquire(part->store, error));
    const tnsr_status status = part->store->read(part->store, &taken, to, error);
    keep_open(join, part->store);
    return status;
}

static tnsr_status read_join(struct store *store, const struct box *box, void *to,
                             tnsr_error *error)
{
    struct join *join = (struct join *)store;
    if (join->has_gaps)
        plane_copy(to, join->fill,
                   &(struct plane){.rows = 1, .columns = box_count(box), .to_column = 1},
                   dtype_size(store->dtype));
    return join_read(&join->layout, box, dtype_size(store->dtype), to, error);
}

static void join_prefetch(struct store *store, const struct box *box, enum prefetch_step what)
{
    struct join *join = (struct join *)store;
    struct join_overlap overlap;

    for (overlap.index = -1; join_next_overlap(&join->layout, box, &overlap);) {
        const struct join_part *part = &join->parts[overlap.index];
        if (!store_prefetches(part->store) ||
            store_acquire(part->store, &(tnsr_error){0}) != TNSR_OK)
            continue;
        const struct box taken = box_of_part(part, &overlap.place, &overlap.wanted);
        store_prefetch(part->store, &taken, what);
        keep_open(join, part->store);
    }
}

static int by_first(const void *left, const void *right)
{
    const struct join_part *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

/* Along the axis of which the parts cover least, so that a search finds few. */
static void sort_parts(struct join *join)
{
    double least = (double)join->layout.count + 1;
    for (int axis = 0; axis < join->store.shape.rank; axis++) {
        double covered = 0;
        for (int i = 0; i < join->layout.count; i++) {
            const struct span *span = &join->parts[i].place[axis];
            covered +=
                (double)((span->count - 1) * span->step + 1) / (double)join->store.shape.dims[axis];
        }
        join->layout.axis = covered < least ? axis : join->layout.axis;
        least = covered < least ? covered : least;
    }
    for (struct join_part *part = join->parts; part < join->parts + join->layout.count; part++) {
        const struct span *span = &part->place[join->layout.axis];
        part->first = span->start;
        part->last = span->start + (span->count - 1) * span->step;
    }
    qsort(join->parts, (size_t)join->layout.count, sizeof *join->parts, by_first);
    for (int i = 0; i < join->layout.count; i++)
        join->parts[i].reach = max64(join->parts[i].last, i ? join->parts[i - 1].reach : 0);
}

static bool parts_overlap(const struct join *join)
{
    struct box place, other, common;
    for (const struct join_part *part = join->parts; part < join->parts + join->layout.count;
         part++) {
        box_of_spans(&place, &join->store, part->place);
        for (const struct join_part *earlier =
                 join->parts + join_first_reaching(&join->layout, part->first);
             earlier < part; earlier++) {
            box_of_spans(&other, &join->store, earlier->place);
            if (box_intersect(&place, &other, &common))
                return true;
        }
    }
    return false;
}

/* Widens the join's chunk to hold one of the part's. Returns whether those lie on its grid. */
static bool take_chunk(const struct join *join, const struct join_part *part, int64_t *chunk)
{
    struct box place, taken;
    bool on_grid = true;
    box_of_spans(&place, &join->store, part->place);
    box_of_spans(&taken, part->store, part->taken);
    for (int i = -1, k = -1; (i = next_long_axis(&place, i)) < place.rank;) {
        k = next_long_axis(&taken, k);
        const int64_t own = part->store->chunk[k],
                      count = min64(ceil_div(own, taken.step[k]), place.count[i]);
        chunk[i] = max64(chunk[i], min64(count * place.step[i], join->store.shape.dims[i]));
        on_grid &= place.start[i] % chunk[i] < place.step[i] &&
                   (taken.start[k] % own == 0 || count == place.count[i]);
    }
    return on_grid && !part->store->off_grid;
}

/* The join is read as its most demanding part must be. False where none of its boxes would suit. */
static bool take_access(struct join *join, int64_t *chunk)
{
    struct store *store = &join->store;
    int64_t elements = 0, largest_chunk = 0, most_open_bytes = 1;
    bool is_forward = false;
    for (int i = 0; i < store->shape.rank; i++)
        chunk[i] = 1;
    for (const struct join_part *part = join->parts; part < join->parts + join->layout.count;
         part++) {
        struct box place;
        box_of_spans(&place, store, part->place);
        elements += box_count(&place);
        is_forward |= part->store->access == STORE_FORWARD;
        largest_chunk = max64(largest_chunk, store_chunk_bytes(part->store));
        most_open_bytes = max64(most_open_bytes, part->store->open_bytes);
        if (part->store->cost.latency > store->cost.latency)
            store->cost = part->store->cost;
        if (part->store->access == STORE_CHUNKED)
            store->off_grid |= !take_chunk(join, part, chunk);
    }
    join->has_gaps = elements < shape_count(&store->shape);
    join->most_open = (int)max64(2, min64(MOST_OPEN, OPEN_BYTES / most_open_bytes));
    store->open_bytes = min64(join->most_open, join->layout.count) * most_open_bytes;
    if (largest_chunk)
        store->access = STORE_CHUNKED;
    else if (is_forward)
        store->access = STORE_FORWARD;
    else
        store->access = STORE_FILE;
    store->chunk = largest_chunk ? chunk : NULL;
    return !(largest_chunk && is_forward) &&
           store_chunk_bytes(store) <= max64(4 * largest_chunk, OPEN_BYTES);
}

tnsr_status join_store_open(struct store **out, struct arena *arena,
                            const struct join_recipe *recipe, const char *label, tnsr_error *error)
{
    assert(recipe->count > 0 && recipe->shape.rank > 0);
    struct join *join = ARENA_NEW(arena, struct join, 1);
    int64_t *chunk = ARENA_NEW(arena, int64_t, recipe->shape.rank);
    TRY_ALLOC(join && chunk, error);
    *join = (struct join){.store = {.read = read_join,
                                    .prefetch = join_prefetch,
                                    .release = join_release,
                                    .dtype = recipe->dtype,
                                    .shape = recipe->shape,
                                    .cost = COST_OF_FILE,
                                    .label = label},
                          .layout = {recipe->count, 0, reach_of_part, place_of_part, read_part},
                          .parts = recipe->parts,
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    if (recipe->fill)
        copy_bytes(join->fill, recipe->fill, dtype_size(recipe->dtype));
    sort_parts(join);
    *out = !parts_overlap(join) && take_access(join, chunk) ? &join->store : NULL;
    return arena_defer(arena, store_release, join, error);
}

bool join_store_reopens(const struct store *store)
{
    const struct join *join = (const struct join *)store;
    return join->layout.count > join->most_open &&
           dims_count(join->layout.axis, store->shape.dims) > 1;
}
