/* Top-k. A row's state is its first candidates as they came and, once there are k, a heap with the
 * worst at its root. They are sorted only at the end, and by radix, as a large heap would miss the
 * cache at every level. */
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

static void sift_down(struct candidate *heap, int64_t size, int64_t at, struct candidate next)
{
    for (int64_t child = 2 * at + 1; child < size; at = child, child = 2 * at + 1) {
        child += child + 1 < size && ranks_above(heap[child], heap[child + 1]);
        if (!ranks_above(next, heap[child]))
            break;
        heap[at] = heap[child];
    }
    heap[at] = next;
}

static int64_t count_filled(const struct candidate *state, int64_t k)
{
    int64_t low = state[k - 1].place ? k : 0;
    for (int64_t high = k; low < high;) {
        const int64_t middle = low + (high - low) / 2;
        if (state[middle].place)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static inline void offer(struct candidate *state, int64_t k, int64_t *filled, struct candidate next)
{
    if (*filled == k) {
        if (!(next.value < state->value) && ranks_above(next, *state))
            sift_down(state, k, 0, next);
        return;
    }
    state[(*filled)++] = next;
    for (int64_t at = k / 2 - 1; *filled == k && at >= 0; at--)
        sift_down(state, k, at, state[at]);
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
        struct candidate *state = (struct candidate *)call->state + row * k;
        const int64_t first = call->extents.first + 1;
        int64_t filled = count_filled(state, k);
        for (int64_t start = 0; start < length; start += STRETCH) {
            const int64_t end = min64(start + STRETCH, length);
            if (end - start < STRETCH || filled < k || IS_NAN(state->value)) {
                for (int64_t at = start; at < end; at++)
                    offer(state, k, &filled, (struct candidate){x[at], first + at});
            } else if (any_above(x + start, state->value)) {
                for (int64_t base = start; base < end; base += MASK_BITS) {
                    for (uint32_t m = those_above(x + base, state->value); m; m &= m - 1) {
                        const int64_t at = base + __builtin_ctz(m);
                        offer(state, k, &filled, (struct candidate){x[at], first + at});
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
        struct candidate *state = (struct candidate *)call->state + row * k;
        const struct candidate *other = (const struct candidate *)earlier + row * k;
        for (int64_t i = 0, filled = count_filled(state, k); i < k && other[i].place; i++)
            offer(state, k, &filled, other[i]);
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
    struct candidate *state = call->state;
    for (int64_t row = 0; row < call->results; row++)
        sort_from_digit(state + row * k, k, 0);
    for (int64_t i = 0; i < call->results * k; i++) {
        if (call->fold->op == FOLD_TOPK)
            ((element *)call->out)[i] = state[i].value;
        else
            ((int64_t *)call->out)[i] = state[i].place - 1;
    }
}
