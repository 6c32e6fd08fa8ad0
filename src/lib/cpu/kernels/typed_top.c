/* Top-k. A row gathers candidates until its room is full, and then keeps the best k, the worst of
 * which is the threshold for the next ones. That takes linear time for any k and any order. They
 * are sorted only at the end. */
#include "cpu/kernels/rows.h"

enum {
    STRETCH = 128,
    MASK_BITS = 32,
    FEW = 48,
    RADIX = 256,
    KEY_DIGITS = sizeof(element) + sizeof(int64_t)
};

/* Larger first, then NaN, and ties go to the first. */
static inline bool ranks_above(struct candidate a, struct candidate b)
{
    if (__builtin_expect(a.value > b.value || a.value < b.value, true))
        return a.value > b.value;
    return IS_NAN(a.value) != IS_NAN(b.value) ? IS_NAN(b.value) : a.place < b.place;
}

struct top {
    int64_t filled;
    bool has_threshold; /* which is candidate k - 1 */
    struct candidate items[];
};

static struct top *top_of_row(const struct fold_call *call, const void *states, int64_t row)
{
    return (struct top *)((const char *)states + row * fold_state_bytes(call->fold));
}

/* Each moves in one piece, since a load cannot be forwarded from two stores. */
static inline void exchange(struct candidate *a, struct candidate *b)
{
    typedef int64_t whole __attribute__((vector_size(sizeof *a), aligned(8), may_alias));
    const whole first = *(whole *)a;
    *(whole *)a = *(whole *)b;
    *(whole *)b = first;
}

/* Quickselect, with no branch on the data. Each pivot is the middle one of three from anywhere. */
static void keep_best(struct top *top, int64_t k)
{
    struct candidate *items = top->items;
    uint64_t random = (uint64_t)top->filled;
    for (int64_t low = 0, high = top->filled - 1; low < high;) {
        struct candidate *three[3];
        for (int i = 0; i < 3; i++) {
            random = random * UINT64_C(6364136223846793005) + 1;
            three[i] = items + low +
                       (int64_t)((unsigned __int128)random * (uint64_t)(high - low + 1) >> 64);
        }
        const bool falls = ranks_above(*three[0], *three[1]);
        int middle = 1;
        if (ranks_above(*three[1], *three[2]) != falls)
            middle = ranks_above(*three[0], *three[2]) == falls ? 2 : 0;
        exchange(three[middle], items + high);
        const struct candidate pivot = items[high];
        int64_t better = low;
        for (int64_t i = low; i < high; i++) {
            const bool is_better = ranks_above(items[i], pivot);
            exchange(items + i, items + better);
            better += is_better;
        }
        exchange(items + better, items + high);
        low = better <= k - 1 ? better + 1 : low;
        high = better >= k - 1 ? better - 1 : high;
    }
    top->filled = k;
    top->has_threshold = true;
}

static inline void offer(struct top *top, int64_t k, struct candidate next)
{
    if (top->has_threshold && !ranks_above(next, top->items[k - 1]))
        return;
    top->items[top->filled++] = next;
    if (top->filled == fold_top_room(k))
        keep_best(top, k);
}

static inline bool any_above(const element *x, element threshold)
{
    int found = 0;
    for (int i = 0; i < STRETCH; i++)
        found |= x[i] > threshold;
    return found;
}

static inline uint32_t those_above(const element *x, element threshold)
{
    uint32_t found = 0;
    for (int i = 0; i < MASK_BITS; i++)
        found |= (uint32_t)(x[i] > threshold) << i;
    return found;
}

void FOR_TYPE(top_add)(const struct fold_call *call)
{
    const int64_t k = call->fold->width, length = call->extents.length;
    FOR_EACH_ROW(call)
    {
        struct top *top = top_of_row(call, call->state, row);
        const struct candidate *threshold = top->items + k - 1;
        const int64_t first = call->extents.first + 1;
        for (int64_t start = 0; start < length; start += STRETCH) {
            const int64_t end = min64(start + STRETCH, length);
            if (end - start < STRETCH || !top->has_threshold || IS_NAN(threshold->value)) {
                for (int64_t at = start; at < end; at++)
                    offer(top, k, (struct candidate){x[at], first + at});
            } else if (any_above(x + start, threshold->value)) {
                for (int64_t base = start; base < end; base += MASK_BITS) {
                    for (uint32_t m = those_above(x + base, threshold->value); m; m &= m - 1) {
                        const int64_t at = base + __builtin_ctz(m);
                        offer(top, k, (struct candidate){x[at], first + at});
                    }
                }
            }
        }
    }
}

void FOR_TYPE(top_merge)(const struct fold_call *call, const void *earlier)
{
    const int64_t k = call->fold->width;
    for (int64_t row = 0; row < call->results; row++) {
        struct top *top = top_of_row(call, call->state, row);
        const struct top *other = top_of_row(call, earlier, row);
        for (int64_t i = 0; i < other->filled; i++)
            offer(top, k, other->items[i]);
    }
}

/* A byte of a key that rises as ranks_above falls: the value's bytes, and then the place's. */
static inline int digit_of(const struct candidate *candidate, int digit)
{
    if (digit >= (int)sizeof(element))
        return (int)(candidate->place >> 8 * (KEY_DIGITS - 1 - digit) & 255);
    const uint64_t sign = UINT64_C(1) << (8 * sizeof(element) - 1);
    const element value = candidate->value + 0; /* -0 ties with 0 */
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    uint64_t rising;
    if (TYPE_IS_FLOAT && bits & sign)
        rising = ~bits;
    else if (TYPE_LOWEST == 0)
        rising = bits;
    else
        rising = bits ^ sign;
    return IS_NAN(value) ? 255 : (int)(~rising >> 8 * ((int)sizeof(element) - 1 - digit) & 255);
}

static void sort_few(struct candidate *items, int64_t count)
{
    for (int64_t i = 1; i < count; i++) {
        const struct candidate next = items[i];
        int64_t at = i;
        for (; at > 0 && ranks_above(next, items[at - 1]); at--)
            items[at] = items[at - 1];
        items[at] = next;
    }
}

/* In place, leading digit first. The items agree in the digits before this one. */
static void sort_from_digit(struct candidate *items, int64_t count, int digit)
{
    if (count <= FEW || digit == KEY_DIGITS) {
        sort_few(items, count);
        return;
    }
    int64_t next[RADIX], end[RADIX] = {0};
    for (int64_t i = 0; i < count; i++)
        end[digit_of(&items[i], digit)]++;
    for (int64_t bucket = 0, start = 0; bucket < RADIX; bucket++) {
        next[bucket] = start;
        start = end[bucket] += start;
    }
    /* Each swap puts one item in its bucket. They do not wait for each other, as following a cycle
     * would. */
    for (int64_t left = count; left > 0;) {
        for (int bucket = 0; bucket < RADIX; bucket++) {
            for (int64_t i = next[bucket]; i < end[bucket]; i++, left--) {
                const struct candidate item = items[i];
                const int64_t to = next[digit_of(&item, digit)]++;
                items[i] = items[to];
                items[to] = item;
            }
        }
    }
    for (int64_t bucket = 0, start = 0; bucket < RADIX; start = end[bucket++])
        if (end[bucket] - start > 1)
            sort_from_digit(items + start, end[bucket] - start, digit + 1);
}

void FOR_TYPE(top_finish)(const struct fold_call *call)
{
    const int64_t k = call->fold->width;
    for (int64_t row = 0; row < call->results; row++) {
        struct top *top = top_of_row(call, call->state, row);
        keep_best(top, k);
        sort_from_digit(top->items, k, 0);
        for (int64_t i = 0; i < k; i++) {
            if (call->fold->op == FOLD_TOPK)
                ((element *)call->out)[row * k + i] = top->items[i].value;
            else
                ((int64_t *)call->out)[row * k + i] = top->items[i].place - 1;
        }
    }
}
