/* A row is read twice: to count its keys by their highest digit, and to deal them into buckets of
 * neighbouring digits, whose sizes and places are then known. A bucket that fits in memory is
 * sorted there, and a larger one is treated as the row was. For quantiles, only the digits that
 * hold a wanted rank are dealt, and few distinct values need only be counted. The keys' order is
 * total, so it does not matter which thread deals first.
 */
#include "session/ordering.h"

#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "cpu/kernels.h"
#include "expr/views.h"
#include "session/run.h"
#include "tensor/scalar.h"
#include "tensor/strided.h"

enum { MOST_DIGITS = 1 << 16, ENOUGH_BUCKETS = 500, MOST_BUCKETS = 2 * ENOUGH_BUCKETS + 2 };
enum { BLOCK = 2048, CACHED_KEYS = 1 << 17, THREAD_BYTES = 2 << 20 };

struct ordering {
    struct session *session;
    const struct gufunc *gufunc;
    const struct key_kernels *kernels;
    struct keying keying;
    struct node *row;
    struct bytes *result;
    int result_size;
    int64_t most_keys; /* that a thread orders in memory */
    int64_t population;
    struct ranks ranks;
};

/* The row, or a bucket of its keys. */
struct key_range {
    struct ordering *ordering;
    struct bytes *bytes; /* NULL for the row */
    int64_t start, count;
    int64_t first; /* where its results begin */
    any_key low, high;
    struct ranks ranks; /* counted from its least key */
};

/* What one thread counts or deals into. */
struct thread_state {
    struct thread_state *next;
    struct histogram histogram;
    struct buckets buckets;
};

/* A reading of a part. It is the sink of a plan. */
struct scan {
    struct store store;
    const struct key_range *range;
    struct digits digits;
    int64_t digit_count;
    pthread_mutex_t lock;
    struct thread_state *thread_states; /* those that no thread is using */
    struct key_range *buckets;          /* NULL while it counts */
    int bucket_count;
    uint16_t *bucket_of_digit;
    atomic_int_fast64_t *dealt;
};

static struct thread_state *make_thread_state(const struct scan *scan)
{
    const struct session *session = scan->range->ordering->session;
    struct arena *arena = session->graph.arena;
    struct thread_state *thread_state = ARENA_NEW(arena, struct thread_state, 1);
    if (!thread_state)
        return NULL;
    /* The digits of an input that is being changed may be any at all. */
    if (!scan->buckets) {
        thread_state->histogram = (struct histogram){
            .least = ~(any_key)0, .counts = ARENA_NEW(arena, int64_t, MOST_DIGITS)};
        return thread_state->histogram.counts ? thread_state : NULL;
    }
    const int size = scan->range->ordering->gufunc->key_bytes;
    const int64_t share =
        session_memory(session) / 4 / session->scope.options.threads / scan->bucket_count;
    const int64_t bytes = round_up(
        max64(min64(share, scan->buckets->bytes->memory ? 2 * KIB : 32 * KIB), 256), CACHE_LINE);
    /* The extra line keeps buckets from falling into the same cache sets. */
    thread_state->buckets = (struct buckets){
        scan->bucket_of_digit, arena_alloc(arena, scan->bucket_count, (size_t)bytes + CACHE_LINE),
        ARENA_NEW(arena, int32_t, scan->bucket_count), (int32_t)(bytes + CACHE_LINE) / size,
        (int32_t)bytes / size};
    return thread_state->buckets.keys && thread_state->buckets.fills ? thread_state : NULL;
}

static tnsr_status fail_changed(tnsr_error *error)
{
    return fail_data(error, "the input changed while it was being ordered");
}

static tnsr_status flush_bucket(const struct scan *scan, struct thread_state *thread_state,
                                int index, tnsr_error *error)
{
    const struct key_range *bucket = &scan->buckets[index];
    const int64_t size = bucket->ordering->gufunc->key_bytes,
                  count = thread_state->buckets.fills[index],
                  at = atomic_fetch_add(&scan->dealt[index], count);
    thread_state->buckets.fills[index] = 0;
    return at + count > bucket->count
               ? fail_changed(error)
               : bucket->bytes->write(bucket->bytes, (bucket->start + at) * size,
                                      (char *)thread_state->buckets.keys +
                                          size * index * thread_state->buckets.stride,
                                      count * size, error);
}

static tnsr_status take_keys(const struct scan *scan, struct thread_state *thread_state,
                             const char *keys, int64_t count, tnsr_error *error)
{
    const struct ordering *o = scan->range->ordering;
    int full;
    if (!scan->buckets)
        o->kernels->count(&thread_state->histogram, scan->digits, keys, count);
    for (int64_t done = 0; scan->buckets && done < count;) {
        done += o->kernels->deal(&thread_state->buckets, scan->digits,
                                 keys + done * o->gufunc->key_bytes, count - done, &full);
        TRY(full == NO_BUCKET ? TNSR_OK : flush_bucket(scan, thread_state, full, error));
    }
    return TNSR_OK;
}

static tnsr_status scan_write(struct store *store, const struct box *box, const void *from,
                              const struct ticket *ticket, tnsr_error *error)
{
    (void)ticket;
    struct scan *scan = (struct scan *)store;
    const struct ordering *o = scan->range->ordering;
    pthread_mutex_lock(&scan->lock);
    struct thread_state *thread_state =
        scan->thread_states ? scan->thread_states : make_thread_state(scan);
    scan->thread_states = thread_state ? thread_state->next : NULL;
    pthread_mutex_unlock(&scan->lock);
    TRY_ALLOC(thread_state, error);
    tnsr_status status = TNSR_OK;
    for (int64_t done = 0, total = box_count(box); status == TNSR_OK && done < total;
         done += BLOCK) {
        any_key keys[BLOCK];
        const char *block = (const char *)from + done * dtype_size(store->dtype);
        const int64_t count = min64(BLOCK, total - done);
        if (!scan->range->bytes)
            o->kernels->encode(o->keying, keys, block, count, box->start[0] + done, 1);
        status = take_keys(scan, thread_state, scan->range->bytes ? block : (const char *)keys,
                           count, error);
    }
    pthread_mutex_lock(&scan->lock);
    thread_state->next = scan->thread_states;
    scan->thread_states = thread_state;
    pthread_mutex_unlock(&scan->lock);
    return status;
}

static tnsr_status run_scan(struct session *session, struct scan *scan)
{
    const struct key_range *range = scan->range;
    const int size = range->ordering->gufunc->key_bytes;
    /* The keys are only moved, so any dtype of their size serves. */
    static const tnsr_dtype dtypes_by_size[] = {[4] = TNSR_I32, [8] = TNSR_I64, [16] = TNSR_C128};
    struct node *node = range->ordering->row;
    struct store *keys;
    if (range->bytes) {
        TRY(flat_store_open(
            &keys, session->graph.arena, (struct flat_layout){range->bytes, range->start * size},
            dtypes_by_size[size], &(struct shape){1, {range->count}}, session->error));
        node = graph_source(&session->graph, keys, keys->dtype, &keys->shape);
        TRY_NODE(session, node);
    }
    scan->thread_states = NULL;
    scan->store = (struct store){.write = scan_write,
                                 .dtype = node->stored_type,
                                 .shape = node_shape(node),
                                 .access = STORE_MEMORY,
                                 .label = "an ordering"};
    return engine_run(session, node, &scan->store);
}

/* Counts again, by finer digits, where the keys turn out to be crowded into a narrow range. */
static tnsr_status take_histogram(struct session *session, struct scan *scan, any_key low,
                                  any_key high, struct histogram *total)
{
    const int span = key_bits(high - low),
              bits = (int)min64(max64(key_bits((any_key)scan->range->count) - 2, 8), 16);
    scan->digits = (struct digits){low, (int)max64(span - bits, 0)};
    scan->digit_count = (int64_t)((high - low) >> scan->digits.shift) + 1;
    TRY(run_scan(session, scan));
    *total = scan->thread_states->histogram;
    for (const struct thread_state *thread_state = scan->thread_states->next; thread_state;
         thread_state = thread_state->next) {
        total->least = thread_state->histogram.least < total->least ? thread_state->histogram.least
                                                                    : total->least;
        total->greatest = thread_state->histogram.greatest > total->greatest
                              ? thread_state->histogram.greatest
                              : total->greatest;
        total->tops += thread_state->histogram.tops;
        for (int64_t digit = 0; digit < scan->digit_count; digit++)
            total->counts[digit] += thread_state->histogram.counts[digit];
    }
    if (total->least < low || total->greatest > high)
        return fail_changed(session->error);
    int64_t largest = 0;
    for (int64_t digit = 0; digit < scan->digit_count; digit++)
        largest = max64(largest, total->counts[digit]);
    return scan->digits.shift > 0 && largest > scan->range->count / 16 &&
                   total->least < total->greatest &&
                   key_bits(total->greatest - total->least) + 4 <= span
               ? take_histogram(session, scan, total->least, total->greatest, total)
               : TNSR_OK;
}

/* Gives each digit that is needed a bucket, and counts each wanted rank from the start of its
 * bucket.
 */
static tnsr_status lay_out_buckets(struct session *session, struct scan *scan,
                                   const struct histogram *histogram)
{
    const struct key_range *range = scan->range;
    const bool selects = range->ranks.count > 0;
    const int64_t target = max64(ceil_div(range->count, ENOUGH_BUCKETS),
                                 min64(range->ordering->most_keys, CACHED_KEYS));
    struct key_range *bucket = NULL;
    scan->buckets = ARENA_NEW(session->graph.arena, struct key_range, MOST_BUCKETS);
    scan->dealt = ARENA_NEW(session->graph.arena, atomic_int_fast64_t, MOST_BUCKETS);
    scan->bucket_of_digit = ARENA_NEW(session->graph.arena, uint16_t, MOST_DIGITS);
    TRY_ALLOC(scan->buckets && scan->dealt && scan->bucket_of_digit, session->error);
    memset(scan->bucket_of_digit, 0xff, MOST_DIGITS * sizeof *scan->bucket_of_digit);
    for (int64_t digit = 0, below = 0, k = 0; digit < scan->digit_count;
         below += histogram->counts[digit++]) {
        const int64_t count = histogram->counts[digit];
        const any_key low = scan->digits.low + ((any_key)digit << scan->digits.shift),
                      rest = ((any_key)1 << scan->digits.shift) - 1;
        if (count == 0 ||
            (selects && (k == range->ranks.count || range->ranks.items[k] >= below + count)))
            continue;
        if (!bucket || bucket->count + count > target) {
            const int64_t start = bucket ? bucket->start + bucket->count : 0;
            bucket = &scan->buckets[scan->bucket_count++];
            *bucket = (struct key_range){.ordering = range->ordering,
                                         .start = start,
                                         .first = range->first + start,
                                         .low = low,
                                         .ranks = ranks_part(range->ranks, k, k)};
        }
        for (; k < range->ranks.count && range->ranks.items[k] < below + count;
             bucket->ranks.count++)
            range->ranks.items[k++] += bucket->count - below;
        bucket->count += count;
        bucket->high = histogram->greatest - low < rest ? histogram->greatest : low + rest;
        scan->bucket_of_digit[digit] = (uint16_t)(scan->bucket_count - 1);
    }
    return TNSR_OK;
}

/* Where it can, the row is dealt straight to where its results will lie; but not to a file, if it
 * fits in memory. */
static tnsr_status deal(struct session *session, struct scan *scan)
{
    const struct ordering *o = scan->range->ordering;
    const struct key_range *last = &scan->buckets[scan->bucket_count - 1];
    const int64_t size = (last->start + last->count) * o->gufunc->key_bytes,
                  room = session_memory(session) / 3;
    const bool in_place = !scan->range->bytes && o->gufunc->op != GUFUNC_QUANTILE &&
                          o->result_size == o->gufunc->key_bytes &&
                          (o->result->memory || size > room);
    struct bytes *bytes = o->result;
    if (!in_place)
        TRY(engine_reserve(session, size, room, &bytes));
    for (int i = 0; i < scan->bucket_count; i++) {
        scan->buckets[i].bytes = bytes;
        scan->buckets[i].start += in_place ? scan->range->first : 0;
    }
    TRY(run_scan(session, scan));
    for (int i = 0; i < scan->bucket_count; i++) {
        for (struct thread_state *thread_state = scan->thread_states; thread_state;
             thread_state = thread_state->next)
            TRY(flush_bucket(scan, thread_state, i, session->error));
        if (scan->dealt[i] != scan->buckets[i].count)
            return fail_changed(session->error);
    }
    return TNSR_OK;
}

static tnsr_status order_in_memory(const struct key_range *bucket, char *memory, tnsr_error *error)
{
    const struct ordering *o = bucket->ordering;
    const int64_t size = o->gufunc->key_bytes;
    char *keys = bucket->bytes->memory ? bucket->bytes->memory + bucket->start * size
                                       : memory + bucket->count * size;
    if (!bucket->bytes->memory)
        TRY(bucket->bytes->read(bucket->bytes, bucket->start * size, keys, bucket->count * size,
                                error));
    if (bucket->ranks.count > 0) {
        o->kernels->select(keys, memory, bucket->count, 0, bucket->ranks);
        return TNSR_OK;
    }
    char *values = o->result->memory ? o->result->memory + bucket->first * o->result_size : memory;
    o->kernels->sort(keys, memory, bucket->count);
    o->kernels->decode(o->keying, values, keys, bucket->count);
    return o->result->memory ? TNSR_OK
                             : o->result->write(o->result, bucket->first * o->result_size, values,
                                                bucket->count * o->result_size, error);
}

/* The buckets. Those of at most `largest` keys fit in memory. */
struct leaves {
    const struct key_range *buckets;
    int64_t largest;
    struct session *session;
    pthread_mutex_t progress_lock;
};

static tnsr_status order_leaf(struct leaves *leaves, const struct key_range *leaf, char *memory,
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
    char *memory = bulk_alloc(2 * leaves->largest * leaves->buckets->ordering->gufunc->key_bytes);
    tnsr_error error = {0};
    for (int64_t task; pool_next(pool, &task);) {
        const struct key_range *leaf = &leaves->buckets[task];
        if (leaf->count <= leaves->largest && order_leaf(leaves, leaf, memory, &error) != TNSR_OK)
            pool_fail(pool, task, &error);
    }
    free(memory);
}

static tnsr_status finish_leaves(struct session *session, const struct key_range *buckets,
                                 int count)
{
    const struct ordering *o = buckets->ordering;
    struct leaves leaves = {buckets, 1, session, PTHREAD_MUTEX_INITIALIZER};
    for (int i = 0; i < count; i++)
        leaves.largest =
            max64(leaves.largest, buckets[i].count <= o->most_keys ? buckets[i].count : 0);
    const int64_t affordable =
        session_memory(session) / 4 / (2 * leaves.largest * o->gufunc->key_bytes);
    return pool_run((int)min64(session->scope.options.threads, max64(affordable, 1)), count,
                    order_leaves, &leaves, session->error);
}

/* Where the counts tell all: each digit is one key, or all the keys are alike. */
static uint64_t key_of_digit(const struct scan *scan, const struct histogram *histogram,
                             int64_t digit)
{
    return (uint64_t)(histogram->least == histogram->greatest ? histogram->least
                                                              : scan->digits.low + (uint64_t)digit);
}

static tnsr_status sort_counted(struct session *session, const struct scan *scan,
                                const struct histogram *histogram)
{
    const struct key_range *range = scan->range;
    const struct ordering *o = range->ordering;
    const int64_t size = o->result_size, batch = min64(o->most_keys, CACHED_KEYS);
    char *values = arena_bulk(session->graph.arena, batch * size);
    TRY_ALLOC(values, session->error);
    for (int64_t done = 0, digit = -1, left = 0; done < range->count; done += batch) {
        const int64_t count = min64(batch, range->count - done);
        for (int64_t filled = 0, run; filled < count; filled += run, left -= run) {
            while (left == 0)
                left = histogram->counts[++digit];
            uint64_t key = key_of_digit(scan, histogram, digit), value;
            o->kernels->decode(o->keying, &value, &key, 1);
            run = min64(left, count - filled);
            plane_copy(values + filled * size, (const char *)&value,
                       &(struct plane){1, run, 0, 1, 0, 0}, (int)size);
        }
        TRY(o->result->write(o->result, (range->first + done) * size, values, count * size,
                             session->error));
        TRY(session_report_progress(session, session->progress.before, count * size,
                                    session->error));
    }
    return TNSR_OK;
}

static void select_counted(const struct scan *scan, const struct histogram *histogram)
{
    const struct ranks ranks = scan->range->ranks;
    for (int64_t k = 0, digit = 0, below = 0; k < ranks.count; k++) {
        while (ranks.items[k] >= below + histogram->counts[digit])
            below += histogram->counts[digit++];
        ranks.keys[k] = key_of_digit(scan, histogram, digit);
    }
}

static tnsr_status order_range(struct session *session, void *context)
{
    struct key_range *range = context;
    struct ordering *o = range->ordering;
    struct scan scan = {.range = range, .lock = PTHREAD_MUTEX_INITIALIZER};
    struct histogram histogram;
    TRY(take_histogram(session, &scan, range->low, range->high, &histogram));
    if (o->gufunc->op == GUFUNC_QUANTILE && !range->bytes)
        quantile_ranks(o->gufunc,
                       o->population =
                           quantile_population(o->gufunc, o->keying.compute_type, histogram.tops),
                       &range->ranks);
    const bool is_counted = scan.digits.shift == 0 || histogram.least == histogram.greatest;
    if (o->gufunc->op == GUFUNC_QUANTILE && (is_counted || o->population == 0)) {
        select_counted(&scan, &histogram);
        return TNSR_OK;
    }
    if (o->gufunc->op == GUFUNC_SORT && is_counted)
        return sort_counted(session, &scan, &histogram);
    TRY(lay_out_buckets(session, &scan, &histogram));
    TRY(deal(session, &scan));
    TRY(finish_leaves(session, scan.buckets, scan.bucket_count));
    for (int i = 0; i < scan.bucket_count; i++)
        if (scan.buckets[i].count > o->most_keys)
            TRY(session_scope(session, order_range, &scan.buckets[i]));
    return TNSR_OK;
}

/* What is known of an integer's bounds makes the first digits finer. */
static any_key key_of_bound(const struct ordering *o, long double bound, int64_t place)
{
    uint64_t value;
    any_key key = 0;
    if (dtype_is_float(o->keying.compute_type))
        bound = place ? NAN : -INFINITY;
    scalar_set(o->keying.compute_type, &value, 0, bound);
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
    const struct gufunc *gufunc = o->gufunc;
    struct slice_item items[TNSR_MAX_RANK];
    int64_t rest = row->index;
    for (int i = row->kept_rank - 1; i >= 0; rest /= row->operand->dims[i--])
        items[i] = (struct slice_item){SLICE_INDEX, .start = rest % row->operand->dims[i]};
    o->row = view_slice(&session->graph, row->operand, items, row->kept_rank);
    TRY_NODE(session, o->row);
    struct key_range range = {.ordering = o,
                              .count = gufunc->length,
                              .first = row->index * gufunc->width,
                              .low = key_of_bound(o, row->operand->low, 0),
                              .high = key_of_bound(o, row->operand->high, gufunc->length - 1),
                              .ranks = o->ranks};
    TRY(order_range(session, &range));
    if (gufunc->op != GUFUNC_QUANTILE)
        return TNSR_OK;
    double *values = ARENA_NEW(session->graph.arena, double, gufunc->width);
    TRY_ALLOC(values, session->error);
    quantile_ranks(gufunc, o->population, &range.ranks);
    quantile_values(gufunc, o->keying.compute_type, o->population, range.ranks, values);
    return o->result->write(o->result, range.first * o->result_size, values,
                            gufunc->width * o->result_size, session->error);
}

tnsr_status ordering_run(struct session *session, const struct node *node, struct bytes *result)
{
    const struct gufunc *gufunc = node->gufunc;
    const int64_t memory = session_memory(session);
    struct run_options options = session->scope.options;
    const int64_t rank_room = gufunc->op == GUFUNC_QUANTILE ? 2 * gufunc->width : 0;
    const struct kernels *kernels;
    TRY(kernels_select(&kernels, session->error));
    struct ordering o = {.session = session,
                         .gufunc = gufunc,
                         .kernels = &kernels->keys[gufunc->key_bytes / 8],
                         .keying = {node->args[0]->stored_type, gufunc->op == GUFUNC_ARGSORT},
                         .result = result,
                         .result_size = dtype_size(node->stored_type),
                         .most_keys =
                             min64(max64(memory / 16 / gufunc->key_bytes, BLOCK), INT32_MAX),
                         .ranks = {0, ARENA_NEW(session->graph.arena, int64_t, rank_room),
                                   ARENA_NEW(session->graph.arena, uint64_t, rank_room)}};
    TRY_ALLOC(o.ranks.items && o.ranks.keys, session->error);
    struct row row = {&o, node->args[0], node->rank - 1, 0};
    tnsr_status status = TNSR_OK;
    options.is_quiet = true;
    options.threads = (int)min64(options.threads, max64(memory / 4 / THREAD_BYTES, 2));
    for (; status == TNSR_OK && row.index < dims_count(row.kept_rank, node->dims); row.index++)
        status = session_scope_with(session, options, order_row, &row);
    return status;
}
