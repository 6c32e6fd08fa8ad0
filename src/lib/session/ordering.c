/* A row is read twice: to count its keys by their highest digit, and to deal them into piles of
 * neighbouring digits, whose sizes and places are then known. A pile that fits in memory is sorted
 * there, and a larger one is treated as the row was. For quantiles, only the digits that hold a
 * wanted rank are dealt. The keys' order is total, so it does not matter which thread deals first.
 */
#include "session/ordering.h"

#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "cpu/kernels.h"
#include "expr/views.h"
#include "session/run.h"
#include "tensor/scalar.h"

enum { MOST_DIGITS = 1 << 16, ENOUGH_PILES = 500, MOST_PILES = 2 * ENOUGH_PILES + 2 };
enum { BLOCK = 2048, CACHED_KEYS = 1 << 17, DESK_BYTES = 2 << 20 };

struct ordering {
    struct session *session;
    const struct fold *fold;
    const struct key_kernels *kernels;
    struct keying keying;
    struct node *row;
    struct bytes *result;
    int result_size;
    int64_t most_keys; /* that a thread orders in memory */
    int64_t population;
    struct ranks ranks;
};

/* The row, or a pile of its keys. */
struct part {
    struct ordering *ordering;
    struct bytes *bytes; /* NULL for the row */
    int64_t start, count;
    int64_t first; /* where its results begin */
    any_key low, high;
    struct ranks ranks; /* counted from its least key */
};

/* What one thread counts or deals into. */
struct desk {
    struct desk *next;
    struct census census;
    struct piles piles;
};

/* A reading of a part. It is the sink of a plan. */
struct scan {
    struct store store;
    const struct part *part;
    struct digits digits;
    int64_t digit_count;
    pthread_mutex_t lock;
    struct desk *desks; /* those that no thread is using */
    struct part *piles; /* NULL while it counts */
    int pile_count;
    uint16_t *pile_of_digit;
    atomic_int_fast64_t *dealt;
};

static struct desk *make_desk(const struct scan *scan)
{
    const struct session *session = scan->part->ordering->session;
    struct arena *arena = session->graph.arena;
    struct desk *desk = ARENA_NEW(arena, struct desk, 1);
    if (!desk)
        return NULL;
    /* The digits of an input that is being changed may be any at all. */
    if (!scan->piles) {
        desk->census =
            (struct census){.least = ~(any_key)0, .counts = ARENA_NEW(arena, int64_t, MOST_DIGITS)};
        return desk->census.counts ? desk : NULL;
    }
    const int size = scan->part->ordering->fold->key_bytes;
    const int64_t share =
        session_memory(session) / 4 / session->scope.options.threads / scan->pile_count;
    const int64_t bytes = round_up(
        max64(min64(share, scan->piles->bytes->memory ? 2 * KIB : 32 * KIB), 256), CACHE_LINE);
    /* The extra line keeps piles from falling into the same cache sets. */
    desk->piles = (struct piles){scan->pile_of_digit,
                                 arena_alloc(arena, scan->pile_count, (size_t)bytes + CACHE_LINE),
                                 ARENA_NEW(arena, int32_t, scan->pile_count),
                                 (int32_t)(bytes + CACHE_LINE) / size, (int32_t)bytes / size};
    return desk->piles.keys && desk->piles.fills ? desk : NULL;
}

static tnsr_status fail_changed(tnsr_error *error)
{
    return fail_data(error, "the input changed while it was being ordered");
}

static tnsr_status flush_pile(const struct scan *scan, struct desk *desk, int index,
                              tnsr_error *error)
{
    const struct part *pile = &scan->piles[index];
    const int64_t size = pile->ordering->fold->key_bytes, count = desk->piles.fills[index],
                  at = atomic_fetch_add(&scan->dealt[index], count);
    desk->piles.fills[index] = 0;
    return at + count > pile->count
               ? fail_changed(error)
               : pile->bytes->write(pile->bytes, (pile->start + at) * size,
                                    (char *)desk->piles.keys + size * index * desk->piles.stride,
                                    count * size, error);
}

static tnsr_status take_keys(const struct scan *scan, struct desk *desk, const char *keys,
                             int64_t count, tnsr_error *error)
{
    const struct ordering *o = scan->part->ordering;
    int full;
    if (!scan->piles)
        o->kernels->count(&desk->census, scan->digits, keys, count);
    for (int64_t done = 0; scan->piles && done < count;) {
        done += o->kernels->deal(&desk->piles, scan->digits, keys + done * o->fold->key_bytes,
                                 count - done, &full);
        TRY(full == NO_PILE ? TNSR_OK : flush_pile(scan, desk, full, error));
    }
    return TNSR_OK;
}

static tnsr_status scan_write(struct store *store, const struct box *box, const void *from,
                              const struct turn *turn, tnsr_error *error)
{
    (void)turn;
    struct scan *scan = (struct scan *)store;
    const struct ordering *o = scan->part->ordering;
    pthread_mutex_lock(&scan->lock);
    struct desk *desk = scan->desks ? scan->desks : make_desk(scan);
    scan->desks = desk ? desk->next : NULL;
    pthread_mutex_unlock(&scan->lock);
    TRY_ALLOC(desk, error);
    tnsr_status status = TNSR_OK;
    for (int64_t done = 0, total = box_count(box); status == TNSR_OK && done < total;
         done += BLOCK) {
        any_key keys[BLOCK];
        const char *block = (const char *)from + done * dtype_size(store->dtype);
        const int64_t count = min64(BLOCK, total - done);
        if (!scan->part->bytes)
            o->kernels->encode(o->keying, keys, block, count, box->start[0] + done, 1);
        status =
            take_keys(scan, desk, scan->part->bytes ? block : (const char *)keys, count, error);
    }
    pthread_mutex_lock(&scan->lock);
    desk->next = scan->desks;
    scan->desks = desk;
    pthread_mutex_unlock(&scan->lock);
    return status;
}

static tnsr_status run_scan(struct session *session, struct scan *scan)
{
    const struct part *part = scan->part;
    const int size = part->ordering->fold->key_bytes;
    /* The keys are only moved, so any dtype of their size serves. */
    static const tnsr_dtype dtypes_by_size[] = {[4] = TNSR_I32, [8] = TNSR_I64, [16] = TNSR_C128};
    struct node *node = part->ordering->row;
    struct store *keys;
    if (part->bytes) {
        TRY(flat_store_open(
            &keys, session->graph.arena, (struct flat_layout){part->bytes, part->start * size},
            dtypes_by_size[size], &(struct shape){1, {part->count}}, session->error));
        TRY_NODE(session, node = graph_source(&session->graph, keys, keys->dtype, &keys->shape));
    }
    scan->desks = NULL;
    scan->store = (struct store){.write = scan_write,
                                 .dtype = node->held,
                                 .shape = node_shape(node),
                                 .access = STORE_MEMORY,
                                 .label = "an ordering"};
    return engine_run(session, node, &scan->store);
}

/* Counts again, by finer digits, where the keys turn out to be crowded into a narrow range. */
static tnsr_status take_census(struct session *session, struct scan *scan, any_key low,
                               any_key high, struct census *total)
{
    const int span = key_bits(high - low),
              bits = (int)min64(max64(key_bits((any_key)scan->part->count) - 2, 8), 16);
    scan->digits = (struct digits){low, (int)max64(span - bits, 0)};
    scan->digit_count = (int64_t)((high - low) >> scan->digits.shift) + 1;
    TRY(run_scan(session, scan));
    *total = scan->desks->census;
    for (const struct desk *desk = scan->desks->next; desk; desk = desk->next) {
        total->least = desk->census.least < total->least ? desk->census.least : total->least;
        total->greatest =
            desk->census.greatest > total->greatest ? desk->census.greatest : total->greatest;
        total->tops += desk->census.tops;
        for (int64_t digit = 0; digit < scan->digit_count; digit++)
            total->counts[digit] += desk->census.counts[digit];
    }
    if (total->least < low || total->greatest > high)
        return fail_changed(session->error);
    int64_t largest = 0;
    for (int64_t digit = 0; digit < scan->digit_count; digit++)
        largest = max64(largest, total->counts[digit]);
    return scan->digits.shift > 0 && largest > scan->part->count / 16 &&
                   total->least < total->greatest &&
                   key_bits(total->greatest - total->least) + 4 <= span
               ? take_census(session, scan, total->least, total->greatest, total)
               : TNSR_OK;
}

/* Gives each digit that is needed a pile, and counts each wanted rank from the start of its pile.
 */
static tnsr_status lay_out_piles(struct session *session, struct scan *scan,
                                 const struct census *census)
{
    const struct part *part = scan->part;
    const bool selects = part->ranks.count > 0;
    const int64_t target =
        max64(ceil_div(part->count, ENOUGH_PILES), min64(part->ordering->most_keys, CACHED_KEYS));
    struct part *pile = NULL;
    TRY_ALLOC(
        (scan->piles = ARENA_NEW(session->graph.arena, struct part, MOST_PILES)) &&
            (scan->dealt = ARENA_NEW(session->graph.arena, atomic_int_fast64_t, MOST_PILES)) &&
            (scan->pile_of_digit = ARENA_NEW(session->graph.arena, uint16_t, MOST_DIGITS)),
        session->error);
    memset(scan->pile_of_digit, 0xff, MOST_DIGITS * sizeof *scan->pile_of_digit);
    for (int64_t digit = 0, below = 0, k = 0; digit < scan->digit_count;
         below += census->counts[digit++]) {
        const int64_t count = census->counts[digit];
        const any_key low = scan->digits.low + ((any_key)digit << scan->digits.shift),
                      rest = ((any_key)1 << scan->digits.shift) - 1;
        if (count == 0 ||
            (selects && (k == part->ranks.count || part->ranks.items[k] >= below + count)))
            continue;
        if (!pile || pile->count + count > target) {
            const int64_t start = pile ? pile->start + pile->count : 0;
            pile = &scan->piles[scan->pile_count++];
            *pile = (struct part){.ordering = part->ordering,
                                  .start = start,
                                  .first = part->first + start,
                                  .low = low,
                                  .ranks = ranks_part(part->ranks, k, k)};
        }
        for (; k < part->ranks.count && part->ranks.items[k] < below + count; pile->ranks.count++)
            part->ranks.items[k++] += pile->count - below;
        pile->count += count;
        pile->high = census->greatest - low < rest ? census->greatest : low + rest;
        scan->pile_of_digit[digit] = (uint16_t)(scan->pile_count - 1);
    }
    return TNSR_OK;
}

/* Where it can, the row is dealt straight to where its results will lie. */
static tnsr_status deal(struct session *session, struct scan *scan)
{
    const struct ordering *o = scan->part->ordering;
    const struct part *last = &scan->piles[scan->pile_count - 1];
    const bool in_place =
        !scan->part->bytes && o->fold->op != FOLD_QUANTILE && o->result_size == o->fold->key_bytes;
    struct bytes *bytes = o->result;
    if (!in_place)
        TRY(engine_reserve(session, (last->start + last->count) * o->fold->key_bytes,
                           session_memory(session) / 4, &bytes));
    for (int i = 0; i < scan->pile_count; i++) {
        scan->piles[i].bytes = bytes;
        scan->piles[i].start += in_place ? scan->part->first : 0;
    }
    TRY(run_scan(session, scan));
    for (int i = 0; i < scan->pile_count; i++) {
        for (struct desk *desk = scan->desks; desk; desk = desk->next)
            TRY(flush_pile(scan, desk, i, session->error));
        if (scan->dealt[i] != scan->piles[i].count)
            return fail_changed(session->error);
    }
    return TNSR_OK;
}

static tnsr_status order_in_memory(const struct part *pile, char *memory, tnsr_error *error)
{
    const struct ordering *o = pile->ordering;
    const int64_t size = o->fold->key_bytes;
    char *keys = pile->bytes->memory ? pile->bytes->memory + pile->start * size
                                     : memory + pile->count * size;
    if (!pile->bytes->memory)
        TRY(pile->bytes->read(pile->bytes, pile->start * size, keys, pile->count * size, error));
    if (pile->ranks.count > 0) {
        o->kernels->select(keys, memory, pile->count, 0, pile->ranks);
        return TNSR_OK;
    }
    char *values = o->result->memory ? o->result->memory + pile->first * o->result_size : memory;
    o->kernels->sort(keys, memory, pile->count);
    o->kernels->decode(o->keying, values, keys, pile->count);
    return o->result->memory ? TNSR_OK
                             : o->result->write(o->result, pile->first * o->result_size, values,
                                                pile->count * o->result_size, error);
}

/* The piles that fit in memory, or with no count, the pieces of one whose keys are all alike. */
struct leaves {
    const struct part *piles;
    int count;
    int64_t largest;
    struct session *session;
    pthread_mutex_t progress_lock;
};

static tnsr_status order_leaf(struct leaves *leaves, const struct part *leaf, char *memory,
                              tnsr_error *error)
{
    TRY_ALLOC(memory, error);
    TRY(order_in_memory(leaf, memory, error));
    pthread_mutex_lock(&leaves->progress_lock);
    const tnsr_status status =
        session_report_progress(leaves->session, leaves->session->progress.before,
                                leaf->count * leaf->ordering->result_size, error);
    pthread_mutex_unlock(&leaves->progress_lock);
    return status;
}

static void order_leaves(struct pool *pool, void *context)
{
    struct leaves *leaves = context;
    char *memory = bulk_alloc(2 * leaves->largest * leaves->piles->ordering->fold->key_bytes);
    tnsr_error error = {0};
    for (int64_t task; pool_next(pool, &task);) {
        struct part leaf = leaves->piles[leaves->count ? task : 0];
        if (!leaves->count) {
            leaf.start += task * leaves->largest;
            leaf.first += task * leaves->largest;
            leaf.count = min64(leaves->largest, leaf.count - task * leaves->largest);
        }
        if (leaf.count <= leaves->largest && order_leaf(leaves, &leaf, memory, &error) != TNSR_OK)
            pool_fail(pool, task, &error);
    }
    free(memory);
}

static tnsr_status finish_leaves(struct session *session, const struct part *piles, int count)
{
    const struct ordering *o = piles->ordering;
    struct leaves leaves = {piles, count, count ? 1 : min64(o->most_keys, CACHED_KEYS), session,
                            PTHREAD_MUTEX_INITIALIZER};
    for (int i = 0; i < count; i++)
        leaves.largest = max64(leaves.largest, piles[i].count <= o->most_keys ? piles[i].count : 0);
    const int64_t affordable =
        session_memory(session) / 4 / (2 * leaves.largest * o->fold->key_bytes);
    return pool_run((int)min64(session->scope.options.threads, max64(affordable, 1)),
                    count ? count : ceil_div(piles->count, leaves.largest), order_leaves, &leaves,
                    session->error);
}

static void pick_counted(const struct scan *scan, const struct census *census)
{
    const struct ranks ranks = scan->part->ranks;
    for (int64_t k = 0, digit = 0, below = 0; k < ranks.count; k++) {
        while (ranks.items[k] >= below + census->counts[digit])
            below += census->counts[digit++];
        ranks.keys[k] =
            (uint64_t)(census->least == census->greatest ? census->least
                                                         : scan->digits.low + (uint64_t)digit);
    }
}

static tnsr_status order_part(struct session *session, void *context)
{
    struct part *part = context;
    struct ordering *o = part->ordering;
    struct scan scan = {.part = part, .lock = PTHREAD_MUTEX_INITIALIZER};
    struct census census;
    TRY(take_census(session, &scan, part->low, part->high, &census));
    if (o->fold->op == FOLD_QUANTILE && !part->bytes)
        quantile_ranks(o->fold,
                       o->population = quantile_population(o->fold, o->keying.lane, census.tops),
                       &part->ranks);
    if (o->fold->op == FOLD_QUANTILE &&
        (scan.digits.shift == 0 || census.least == census.greatest || o->population == 0)) {
        pick_counted(&scan, &census);
        return TNSR_OK;
    }
    if (part->bytes && census.least == census.greatest)
        return finish_leaves(session, part, 0);
    TRY(lay_out_piles(session, &scan, &census));
    TRY(deal(session, &scan));
    TRY(finish_leaves(session, scan.piles, scan.pile_count));
    for (int i = 0; i < scan.pile_count; i++)
        if (scan.piles[i].count > o->most_keys)
            TRY(session_scope(session, order_part, &scan.piles[i]));
    return TNSR_OK;
}

/* What is known of an integer's bounds makes the first digits finer. */
static any_key key_of_bound(const struct ordering *o, long double bound, int64_t place)
{
    uint64_t value;
    any_key key = 0;
    scalar_set(o->keying.lane, &value, 0,
               dtype_is_float(o->keying.lane) ? (place ? NAN : -INFINITY) : bound);
    o->kernels->encode(o->keying, &key, &value, 1, place, 0);
    return key;
}

struct row {
    struct ordering *ordering;
    struct node *operand;
    int kept_rank;
    int64_t index;
};

static tnsr_status order_row(struct session *session, void *context)
{
    const struct row *row = context;
    struct ordering *o = row->ordering;
    const struct fold *fold = o->fold;
    struct slice_item items[TNSR_MAX_RANK];
    int64_t rest = row->index;
    for (int i = row->kept_rank - 1; i >= 0; rest /= row->operand->dims[i--])
        items[i] = (struct slice_item){SLICE_INDEX, .start = rest % row->operand->dims[i]};
    TRY_NODE(session, o->row = view_slice(&session->graph, row->operand, items, row->kept_rank));
    struct part part = {.ordering = o,
                        .count = fold->length,
                        .first = row->index * fold->width,
                        .low = key_of_bound(o, row->operand->low, 0),
                        .high = key_of_bound(o, row->operand->high, fold->length - 1),
                        .ranks = o->ranks};
    TRY(order_part(session, &part));
    if (fold->op != FOLD_QUANTILE)
        return TNSR_OK;
    double *values = ARENA_NEW(session->graph.arena, double, fold->width);
    TRY_ALLOC(values, session->error);
    quantile_ranks(fold, o->population, &part.ranks);
    quantile_values(fold, o->keying.lane, o->population, part.ranks, values);
    return o->result->write(o->result, part.first * o->result_size, values,
                            fold->width * o->result_size, session->error);
}

tnsr_status ordering_run(struct session *session, const struct node *node, struct bytes *result)
{
    const struct fold *fold = node->fold;
    const int64_t memory = session_memory(session);
    struct run_options options = session->scope.options;
    const int64_t rank_room = fold->op == FOLD_QUANTILE ? 2 * fold->width : 0;
    const struct kernels *kernels;
    TRY(kernels_select(&kernels, session->error));
    struct ordering o = {.session = session,
                         .fold = fold,
                         .kernels = &kernels->keys[fold->key_bytes / 8],
                         .keying = {node->args[0]->held, fold->op == FOLD_ARGSORT},
                         .result = result,
                         .result_size = dtype_size(node->held),
                         .most_keys = min64(max64(memory / 16 / fold->key_bytes, BLOCK), INT32_MAX),
                         .ranks = {0, ARENA_NEW(session->graph.arena, int64_t, rank_room),
                                   ARENA_NEW(session->graph.arena, uint64_t, rank_room)}};
    TRY_ALLOC(o.ranks.items && o.ranks.keys, session->error);
    struct row row = {&o, node->args[0], __builtin_ctz(node->folded), 0};
    tnsr_status status = TNSR_OK;
    options.is_quiet = true;
    options.threads = (int)min64(options.threads, max64(memory / 4 / DESK_BYTES, 2));
    for (; status == TNSR_OK && row.index < dims_count(row.kept_rank, node->dims); row.index++)
        status = session_scope_with(session, options, order_row, &row);
    return status;
}
