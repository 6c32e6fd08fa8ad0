/* A box is cut into pieces whose positions lie close together. The part of the table that a piece
 * spans is read at once, and its elements are picked from there. */
#include "store/gathered.h"

#include <stdlib.h>

#include "base/sizes.h"
#include "tensor/strided.h"

enum { SPAN_BYTES = 1 << 20, CACHED_BYTES = 128 << 10, SHORTEST_PERIOD = 64, MOST_STRETCHES = 8 };

struct gathered {
    struct store store;
    struct gathered_recipe recipe;
};

/* The positions along one axis of a piece: evenly spaced, or else listed. */
struct line {
    int64_t count, first, stride;
    struct position {
        int64_t position, place; /* the place is in the box */
    } *picks;
    bool is_shuffled;
    bool is_reordered; /* so its places do not follow each other */
};

struct reading {
    const enum prefetch_step *prefetch; /* NULL unless the table is only told what is coming */
    const struct gathered_recipe *recipe;
    const struct box *box;
    int size;
    int64_t to_strides[TNSR_MAX_RANK];
    struct line lines[TNSR_MAX_RANK];
    const char *table; /* where it lies in memory */
    char *span;
    int64_t span_bytes;
    tnsr_error *error;
};

/* How a piece's elements lie in what was read. The axes from `tail` on are all evenly spaced. */
struct copying {
    const struct reading *reading;
    int64_t strides[TNSR_MAX_RANK];
    int tail;
    struct strided walk;
    int64_t run_bytes; /* of the tail; 0 unless it is one run on both sides */
    int stretch_count; /* 0, unless the last axis's picks are a few stretches of neighbours */
    int64_t stretches[MOST_STRETCHES + 1]; /* the pick with which each begins */
};

static inline __attribute__((always_inline)) void copy_picks(char *to, int64_t to_stride,
                                                             const char *from, int64_t from_stride,
                                                             const struct line *line, int64_t bytes)
{
    enum { AHEAD = 8 };
    const struct position *picks = line->picks, *end = picks + line->count;
    /* Stores whose addresses need no load are much quicker, and rising positions need no prefetch.
     */
    if (!line->is_shuffled && !line->is_reordered) {
        for (to += picks->place * to_stride; picks < end; picks++, to += to_stride)
            memcpy(to, from + picks->position * from_stride, (size_t)bytes);
        return;
    }
    for (int64_t i = 0; i < line->count; i++) {
        __builtin_prefetch(from +
                           line->picks[min64(i + AHEAD, line->count - 1)].position * from_stride);
        memcpy(to + line->picks[i].place * to_stride, from + line->picks[i].position * from_stride,
               (size_t)bytes);
    }
}

static void copy_axes(const struct copying *c, int axis, char *to, const char *from)
{
    const struct reading *r = c->reading;
    if (axis == c->tail) {
        strided_copy(to, from, &c->walk, r->size, plane_copy);
        return;
    }
    const struct line *line = &r->lines[axis];
    const int64_t to_stride = r->to_strides[axis] * r->size,
                  from_stride = c->strides[axis] * r->size;
    if (axis == r->box->rank - 1 && c->stretch_count > 0) {
        for (int i = 0; i < c->stretch_count; i++) {
            const struct position *first = &line->picks[c->stretches[i]];
            copy_bytes(to + first->place * r->size, from + first->position * r->size,
                       (c->stretches[i + 1] - c->stretches[i]) * r->size);
        }
        return;
    }
    switch (axis == c->tail - 1 ? c->run_bytes : 0) {
    case 0: break;
    case 1: copy_picks(to, to_stride, from, from_stride, line, 1); return;
    case 2: copy_picks(to, to_stride, from, from_stride, line, 2); return;
    case 4: copy_picks(to, to_stride, from, from_stride, line, 4); return;
    case 8: copy_picks(to, to_stride, from, from_stride, line, 8); return;
    /* A pixel's colours */
    case 3: copy_picks(to, to_stride, from, from_stride, line, 3); return;
    case 12: copy_picks(to, to_stride, from, from_stride, line, 12); return;
    default: copy_picks(to, to_stride, from, from_stride, line, c->run_bytes); return;
    }
    for (int64_t i = 0; i < line->count; i++)
        copy_axes(c, axis + 1, to + (line->picks ? line->picks[i].place : i) * to_stride,
                  from + (line->picks ? line->picks[i].position : i) * from_stride);
}

static void find_stretches(struct copying *c, const struct line *line)
{
    const int64_t most = min64(MOST_STRETCHES, line->count / 8);
    int count = 0;
    for (int64_t i = 0; i < line->count; i++) {
        const struct position *pick = &line->picks[i];
        if (i > 0 && pick->position == pick[-1].position + 1 && pick->place == pick[-1].place + 1)
            continue;
        if (count == most)
            return;
        c->stretches[count++] = i;
    }
    c->stretches[count] = line->count;
    c->stretch_count = count;
}

/* Returns where position 0 of the listed axes, and the first of the others, would be in the span.
 */
static int64_t plan_copy(struct copying *c, const struct reading *r, const struct box *span)
{
    int64_t strides[TNSR_MAX_RANK], origin = 0;
    dims_strides(span->rank, span->count, strides);
    c->reading = r;
    c->tail = c->walk.rank = 0;
    for (int i = 0; i < r->box->rank; i++) {
        c->strides[i] = 0;
        c->tail = r->lines[i].picks ? i + 1 : c->tail;
    }
    for (int axis = 0; axis < span->rank; axis++) {
        int64_t first = -span->start[axis];
        for (int i = 0; i < r->box->rank; i++) {
            const struct line *line = &r->lines[i];
            if (r->recipe->gathering->maps[i].feeds >> axis & 1) {
                first += line->picks ? 0 : line->first;
                c->strides[i] +=
                    (line->picks ? 1 : line->stride / span->step[axis]) * strides[axis];
            }
        }
        origin += first / span->step[axis] * strides[axis];
    }
    for (int i = c->tail; i < r->box->rank; i++)
        strided_add(&c->walk, r->lines[i].count, r->to_strides[i], c->strides[i]);
    if (c->walk.rank == 0)
        c->run_bytes = r->size;
    else if (c->walk.rank == 1 && c->walk.to[0] == 1 && c->walk.from[0] == 1)
        c->run_bytes = c->walk.count[0] * r->size;
    else
        c->run_bytes = 0;
    c->stretch_count = 0;
    if (c->tail > 0 && c->tail == r->box->rank && c->strides[c->tail - 1] == 1)
        find_stretches(c, &r->lines[c->tail - 1]);
    return origin;
}

/* The smallest box of the table that holds the piece. `*sparsest` is the axis that wastes most of
 * it. */
static struct box find_span(const struct reading *r, int *sparsest)
{
    struct box span = {.rank = r->recipe->table_shape.rank, .dims = r->recipe->table_shape.dims};
    double most_waste = 0;
    for (int i = 0; i < r->box->rank; i++) {
        const struct line *line = &r->lines[i];
        const uint32_t feeds = r->recipe->gathering->maps[i].feeds;
        int64_t low = line->picks ? line->picks->position : line->first, high = low;
        for (int64_t k = line->picks ? 1 : line->count - 1; k < line->count; k++) {
            const int64_t position =
                line->picks ? line->picks[k].position : line->first + k * line->stride;
            low = min64(low, position);
            high = max64(high, position);
        }
        int64_t step;
        if (line->picks)
            step = 1;
        else if (line->count > 1)
            step = llabs(line->stride);
        else
            step = 0;
        double waste = 1 / (double)line->count;
        for (int axis = 0; axis < span.rank; axis++) {
            if (feeds >> axis & 1) {
                span.start[axis] += low;
                span.count[axis] += high - low;
                span.step[axis] = gcd64(span.step[axis], step);
                waste *= (double)(high - low) / (double)max64(step, 1) + 1;
            }
        }
        if (line->count > 1 && waste > most_waste) {
            most_waste = waste;
            *sparsest = i;
        }
    }
    for (int axis = 0; axis < span.rank; axis++) {
        span.step[axis] = max64(span.step[axis], 1);
        span.count[axis] = span.count[axis] / span.step[axis] + 1;
    }
    return span;
}

static bool lies_in_one_chunk(const struct store *table, const struct box *span, int axis)
{
    return table->access == STORE_CHUNKED &&
           span->start[axis] / table->chunk[axis] == box_last(span, axis) / table->chunk[axis];
}

/* The axis along which halving the piece saves reading or memory, or -1. */
static int axis_to_halve(const struct reading *r, const struct box *span, int sparsest)
{
    const struct store *table = r->recipe->table;
    const int64_t bytes = box_count(span) * r->size, chunk = store_chunk_bytes(table);
    int64_t needed = r->size;
    /* Plain rows of a local file are cheap to cut, and are then copied from the cache. */
    bool is_plain = table->access == STORE_FILE && !store_prefetches(table);
    for (int i = 0; i < r->box->rank; i++) {
        needed *= r->lines[i].count;
        is_plain &= !r->lines[i].picks;
    }
    const int64_t most = is_plain && bytes == needed ? CACHED_BYTES : SPAN_BYTES;
    if (sparsest < 0 || bytes <= chunk || (chunk && bytes <= 2 * needed))
        return -1;
    /* Both halves of a chunk would decode all of it. */
    const int fed = __builtin_ctz(r->recipe->gathering->maps[sparsest].feeds);
    const bool cuts_chunks = lies_in_one_chunk(table, span, fed);
    if (!cuts_chunks &&
        (bytes > 2 * needed + r->lines[sparsest].count * max64(table->cost.gap, chunk / 4) ||
         (bytes > 2 * needed && bytes > SPAN_BYTES)))
        return sparsest;
    for (int axis = 0; bytes > most && axis < span->rank; axis++) {
        int longest = -1;
        for (int i = 0; !lies_in_one_chunk(table, span, axis) && i < r->box->rank; i++)
            if (r->recipe->gathering->maps[i].feeds >> axis & 1 &&
                r->lines[i].count > (longest < 0 ? 1 : r->lines[longest].count))
                longest = i;
        if (longest >= 0)
            return longest;
    }
    return -1;
}

static tnsr_status read_span(struct reading *r, const struct box *span, char *to)
{
    struct store *table = r->recipe->table;
    struct copying copying;
    if (r->prefetch) {
        store_prefetch(table, span, *r->prefetch);
        return TNSR_OK;
    }
    const int64_t origin = plan_copy(&copying, r, span), bytes = box_count(span) * r->size;
    if (!r->table && copying.tail == 0 && copying.run_bytes == bytes)
        return table->read(table, span, to, r->error);
    if (!r->table && bytes > r->span_bytes) {
        free(r->span);
        r->span = malloc((size_t)(r->span_bytes = bytes));
        TRY_ALLOC(r->span, r->error);
    }
    if (!r->table)
        TRY(table->read(table, span, r->span, r->error));
    /* The origin may lie outside the span, which a pointer may not. */
    copy_axes(
        &copying, 0, to,
        (const char *)((uintptr_t)(r->table ? r->table : r->span) + (uintptr_t)(origin * r->size)));
    return TNSR_OK;
}

static int by_position(const void *left, const void *right)
{
    const struct position *a = left, *b = right;
    return (a->position > b->position) - (a->position < b->position);
}

static int64_t position_at(const struct line *line, int64_t index)
{
    return line->picks ? line->picks[index].position : line->first + index * line->stride;
}

/* Near the middle of the line and, where it can be, between two chunks, which are then decoded
 * once.
 */
static int64_t find_cut(const struct reading *r, int axis)
{
    const struct store *table = r->recipe->table;
    const struct line *line = &r->lines[axis];
    const int64_t middle = line->count / 2;
    if (table->access != STORE_CHUNKED)
        return middle;
    const int64_t chunk = table->chunk[__builtin_ctz(r->recipe->gathering->maps[axis].feeds)];
    for (int64_t away = 0; away < line->count - middle; away++)
        for (int64_t cut = middle + away, turn = 0; turn < 2 && cut > 0;
             cut = middle - away, turn++)
            if (position_at(line, cut - 1) / chunk != position_at(line, cut) / chunk)
                return cut;
    return middle;
}

static tnsr_status read_piece(struct reading *r, char *to)
{
    int axis = -1;
    const struct shape *shape = &r->recipe->table_shape;
    const struct box span = r->table ? box_of_whole(shape->rank, shape->dims) : find_span(r, &axis);
    axis = axis_to_halve(r, &span, axis);
    if (axis < 0)
        return read_span(r, &span, to);
    struct line *line = &r->lines[axis];
    if (line->picks && line->is_shuffled)
        qsort(line->picks, (size_t)line->count, sizeof *line->picks, by_position);
    line->is_reordered |= line->is_shuffled;
    line->is_shuffled = false;
    const struct line whole = *line;
    const int64_t half = line->count = find_cut(r, axis);
    TRY(read_piece(r, to));
    *line =
        (struct line){whole.count - half, whole.first + half * whole.stride, whole.stride,
                      whole.picks ? whole.picks + half : NULL, .is_reordered = whole.is_reordered};
    TRY(read_piece(r, whole.picks ? to : to + half * r->to_strides[axis] * r->size));
    *line = whole;
    return TNSR_OK;
}

static int64_t floored_rest(int64_t value, int64_t period)
{
    const int64_t rest = value % period;
    return rest < 0 ? rest + period : rest;
}

/* The positions repeat, or turn round, after this many. */
static int64_t period_of(enum edge edge, int64_t extent)
{
    return edge == EDGE_REFLECT ? max64(extent - 1, 1) : extent;
}

static int64_t position_of(const struct axis_map *map, int64_t extent, int64_t index)
{
    const int64_t at = map->start + map->step * index;
    if (map->edge == EDGE_NEVER || map->edge == EDGE_FILL)
        return map->divisor == 1 ? at : at / map->divisor;
    if (map->edge == EDGE_NEAREST || extent == 1)
        return min64(max64(at, 0), extent - 1);
    if (map->edge == EDGE_WRAP)
        return floored_rest(at, extent);
    const int64_t both_ways = 2 * period_of(map->edge, extent), rest = floored_rest(at, both_ways);
    return rest < extent ? rest : both_ways - rest - (map->edge == EDGE_SYMMETRIC);
}

/* How many of the `left` positions from this index on are evenly spaced, or 0 if they are best
 * listed. */
static int64_t even_run(const struct axis_map *map, int64_t extent, int64_t index, int64_t step,
                        int64_t left)
{
    const int64_t at = map->start + index, period = period_of(map->edge, extent);
    if (map->kind != MAP_COMPUTED || map->edge == EDGE_NEVER)
        return map->kind == MAP_COMPUTED && map->step * step % map->divisor == 0 ? left : 0;
    if (map->edge == EDGE_FILL || map->edge == EDGE_NEAREST)
        return at >= extent ? left : min64(left, ceil_div(at < 0 ? -at : extent - at, step));
    const int64_t run = ceil_div(period - floored_rest(at, period), step);
    if (run >= left)
        return left;
    return period / step >= SHORTEST_PERIOD ? run : 0;
}

/* Positions are read into the upper half of the picks' memory, and spread out from there. */
static tnsr_status read_list(struct reading *r, int axis, int64_t index, int64_t extent)
{
    struct line *line = &r->lines[axis];
    struct store *list = r->recipe->list;
    const int64_t *positions = (int64_t *)line->picks + line->count;
    TRY(list->read(
        list, &(struct box){1, &r->box->dims[axis], {index}, {r->box->step[axis]}, {line->count}},
        (void *)positions, r->error));
    for (int64_t i = 0; i < line->count; i++) {
        line->picks[i] = (struct position){positions[i], i};
        line->is_shuffled |= i > 0 && line->picks[i].position < line->picks[i - 1].position;
        if ((uint64_t)line->picks[i].position >= (uint64_t)extent)
            return fail_data(r->error, "%s: an index changed while it was being read", list->label);
    }
    return TNSR_OK;
}

static void fill_rest(const struct reading *r, int axis, char *to)
{
    struct strided walk;
    walk.rank = 0;
    for (int i = 0; i < r->box->rank; i++)
        strided_add(&walk, i <= axis ? r->lines[i].count : r->box->count[i], r->to_strides[i], 0);
    strided_copy(to, r->recipe->gathering->fill, &walk, r->size, plane_copy);
}

/* Without edges, each `divisor` picks are the ones before, moved on. That spares the divisions. */
static void compute_picks(const struct line *line, const struct axis_map *map, int64_t extent,
                          int64_t index, int64_t step)
{
    const int64_t period = map->edge == EDGE_NEVER ? min64(map->divisor, line->count) : line->count,
                  count = line->count, advance = map->step * step;
    struct position *picks = line->picks;
    for (int64_t first = 0; first < period; first++) {
        int64_t position = position_of(map, extent, index + first * step);
        for (int64_t i = first; i < count; i += period, position += advance)
            picks[i] = (struct position){position, i};
    }
}

static tnsr_status read_along(struct reading *r, int axis, char *to);

static tnsr_status read_listed(struct reading *r, int axis, int64_t index, int64_t extent, char *to)
{
    const struct axis_map *map = &r->recipe->gathering->maps[axis];
    struct line *line = &r->lines[axis];
    struct position *picks = line->picks = malloc((size_t)line->count * sizeof *picks);
    TRY_ALLOC(picks, r->error);
    if (map->kind == MAP_COMPUTED)
        compute_picks(line, map, extent, index, r->box->step[axis]);
    tnsr_status status = map->kind == MAP_COMPUTED ? TNSR_OK : read_list(r, axis, index, extent);
    if (status == TNSR_OK)
        status = read_along(r, axis + 1, to);
    free(picks);
    return status;
}

/* The places of the box's last axis that lie inside the table. It is false unless there are narrow
 * margins too, which only repeat those. */
static bool find_interior(const struct reading *r, int64_t extent, int64_t *first, int64_t *end)
{
    enum { WIDEST_MARGINS = 256 };
    const int axis = r->box->rank - 1;
    const struct axis_map *map = &r->recipe->gathering->maps[axis];
    const int64_t origin = map->start + r->box->start[axis], count = r->box->count[axis];
    *first = max64(-origin, 0);
    *end = min64(extent - origin, count);
    bool repeats = map->edge != EDGE_NEVER && map->edge != EDGE_FILL && r->box->step[axis] == 1 &&
                   *first < *end && *end - *first < count &&
                   count - (*end - *first) <= WIDEST_MARGINS;
    for (int i = 0; i < axis; i++)
        repeats &= !r->lines[i].picks;
    for (int64_t place = *first ? 0 : *end; repeats && place < count;
         place = place + 1 == *first ? *end : place + 1) {
        const int64_t source = position_of(map, extent, r->box->start[axis] + place) - origin;
        repeats = source >= *first && source < *end;
    }
    return repeats;
}

/* Such margins are copied from what was read, which spares each row two more reads. */
static tnsr_status read_with_margins(struct reading *r, int64_t extent, int64_t first, int64_t end,
                                     char *to)
{
    const int axis = r->box->rank - 1;
    const struct axis_map *map = &r->recipe->gathering->maps[axis];
    const int64_t origin = map->start + r->box->start[axis];
    struct strided walk;
    r->lines[axis] = (struct line){end - first, origin + first, 1};
    TRY(read_piece(r, to + first * r->size));
    walk.rank = 0;
    for (int i = 0; i < axis; i++)
        strided_add(&walk, r->lines[i].count, r->to_strides[i], r->to_strides[i]);
    for (int64_t place = first ? 0 : end; !r->prefetch && place < r->box->count[axis];
         place = place + 1 == first ? end : place + 1)
        strided_copy(to + place * r->size,
                     to +
                         (position_of(map, extent, r->box->start[axis] + place) - origin) * r->size,
                     &walk, r->size, plane_copy);
    return TNSR_OK;
}

/* Cuts this axis, and those after it, into lines. */
static tnsr_status read_along(struct reading *r, int axis, char *to)
{
    if (axis == r->box->rank)
        return read_piece(r, to);
    const struct axis_map *map = &r->recipe->gathering->maps[axis];
    const int64_t extent = r->recipe->table_shape.dims[__builtin_ctz(map->feeds)],
                  step = r->box->step[axis];
    int64_t inside, outside;
    if (axis == r->box->rank - 1 && find_interior(r, extent, &inside, &outside))
        return read_with_margins(r, extent, inside, outside, to);
    for (int64_t done = 0, count; done < r->box->count[axis]; done += count) {
        const int64_t index = r->box->start[axis] + done * step, left = r->box->count[axis] - done;
        const int64_t run = even_run(map, extent, index, step, left),
                      first = position_of(map, extent, index);
        char *part = to + done * r->to_strides[axis] * r->size;
        count = run ? run : min64(left, GATHERED_LONGEST_BATCH);
        r->lines[axis] = (struct line){
            count, first, run > 1 ? position_of(map, extent, index + step) - first : 0};
        if (map->edge == EDGE_FILL && (first < 0 || first >= extent))
            fill_rest(r, axis, part);
        else
            TRY(run ? read_along(r, axis + 1, part) : read_listed(r, axis, index, extent, part));
    }
    return TNSR_OK;
}

static tnsr_status gathered_read(struct store *store, const struct box *box, void *to,
                                 tnsr_error *error)
{
    const struct gathered_recipe *recipe = &((struct gathered *)store)->recipe;
    struct reading r = {.recipe = recipe,
                        .box = box,
                        .size = dtype_size(store->dtype),
                        .table = flat_store_memory(recipe->table),
                        .error = error};
    dims_strides(box->rank, box->count, r.to_strides);
    /* The pieces of a slow table are all asked for before the first is waited for. */
    for (enum prefetch_step what = 0; store_prefetches(recipe->table) && what <= PREFETCH_ELEMENTS;
         what++) {
        struct reading announcing = r;
        announcing.prefetch = &what;
        TRY(read_along(&announcing, 0, to));
    }
    const tnsr_status status = read_along(&r, 0, to);
    free(r.span);
    return status;
}

static tnsr_status gathered_acquire(struct store *store, tnsr_error *error)
{
    const struct gathered_recipe *recipe = &((struct gathered *)store)->recipe;
    TRY(store_acquire(recipe->table, error));
    const tnsr_status status = recipe->list ? store_acquire(recipe->list, error) : TNSR_OK;
    if (status != TNSR_OK)
        store_release(recipe->table);
    return status;
}

static void gathered_release(struct store *store)
{
    const struct gathered_recipe *recipe = &((struct gathered *)store)->recipe;
    store_release(recipe->table);
    if (recipe->list)
        store_release(recipe->list);
}

tnsr_status gathered_store_open(struct store **out, struct arena *arena,
                                const struct gathered_recipe *recipe, tnsr_error *error)
{
    const struct store *table = recipe->table;
    struct gathered *gathered = ARENA_NEW(arena, struct gathered, 1);
    int64_t *chunk = ARENA_NEW(arena, int64_t, recipe->shape.rank);
    const char *label = arena_printf(arena, "a gather from %s", table->label);
    TRY_ALLOC(gathered && chunk && label, error);
    const bool is_chunked = table->access == STORE_CHUNKED;
    bool off_grid = table->off_grid;
    for (int i = 0; is_chunked && i < recipe->shape.rank; i++) {
        const struct axis_map *map = &recipe->gathering->maps[i];
        const int axis = __builtin_ctz(map->feeds);
        const bool is_whole = table->chunk[axis] >= table->shape.dims[axis] &&
                              table->shape.dims[axis] > 1 &&
                              recipe->shape.dims[i] / 2 <= table->shape.dims[axis];
        chunk[i] =
            is_whole ? recipe->shape.dims[i] : min64(table->chunk[axis], recipe->shape.dims[i]);
        if (map->kind == MAP_LISTED)
            chunk[i] = max64(chunk[i], recipe->batch);
        else if (chunk[i] < recipe->shape.dims[i] && table->chunk[axis] > 1)
            off_grid |= map->kind != MAP_COMPUTED || map->start % table->chunk[axis] ||
                        recipe->shape.rank > table->shape.rank;
    }
    *gathered = (struct gathered){{.read = gathered_read,
                                   .acquire = gathered_acquire,
                                   .release = gathered_release,
                                   .dtype = table->dtype,
                                   .shape = recipe->shape,
                                   .access = table->access,
                                   .cost = table->cost,
                                   .chunk = is_chunked ? chunk : NULL,
                                   .off_grid = off_grid,
                                   .open_bytes = table->open_bytes,
                                   .label = label},
                                  *recipe};
    *out = &gathered->store;
    return TNSR_OK;
}

const struct gathered_recipe *gathered_store_recipe(const struct store *store)
{
    return store->read == gathered_read ? &((const struct gathered *)store)->recipe : NULL;
}
