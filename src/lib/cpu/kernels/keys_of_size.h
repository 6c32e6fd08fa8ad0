/* The kernels for keys of one size. order.c includes it for each, with KEY and SIZED defined. */

static void SIZED(encode)(struct keying keying, void *to, const void *values, int64_t count,
                          int64_t place, int64_t place_step)
{
    KEY *restrict keys = to;
    const int half = keying.has_places ? 4 * (int)sizeof(KEY) : 0;
    const KEY of_place = keying.has_places ? ~(KEY)0 : 0;
    const bool is_narrow = dtype_size(keying.compute_type) == 4;
    for (int64_t i = 0; is_narrow && i < count; i++)
        keys[i] = (KEY)ordinal_32(keying, ((const bits_32 *)values)[i]) << half |
                  ((KEY)(place + i * place_step) & of_place);
    for (int64_t i = 0; !is_narrow && sizeof(KEY) > 4 && i < count; i++)
        keys[i] = (KEY)ordinal_64(keying, ((const bits_64 *)values)[i]) << half |
                  ((KEY)(place + i * place_step) & of_place);
}

static void SIZED(decode)(struct keying keying, void *values, const void *from, int64_t count)
{
    const KEY *keys = from;
    for (int64_t i = 0; i < count; i++) {
        if (sizeof(KEY) == 4)
            ((bits_32 *)values)[i] = value_32(keying, (uint32_t)keys[i]);
        else if (keying.has_places)
            ((bits_64 *)values)[i] = (uint64_t)(keys[i] & (~(KEY)0 >> 4 * sizeof(KEY)));
        else
            ((bits_64 *)values)[i] = value_64(keying, (uint64_t)keys[i]);
    }
}

static struct histogram SIZED(survey)(const KEY *keys, int64_t count)
{
    KEY least = ~(KEY)0, greatest = 0;
    uint32_t tops = 0;
    for (int64_t i = 0; i < count; i++) {
        least = keys[i] < least ? keys[i] : least;
        greatest = keys[i] > greatest ? keys[i] : greatest;
        tops += keys[i] == ~(KEY)0;
    }
    return (struct histogram){least, greatest, tops, NULL};
}

/* A stable pass on the digit of `bits` bits. It is kept apart so that its table leaves the stack.
 */
static __attribute__((noinline)) void SIZED(sort_by_digit)(KEY *restrict to,
                                                           const KEY *restrict from, int64_t count,
                                                           struct digits digits, int bits)
{
    const KEY low = (KEY)digits.low;
    const uint32_t mask = (1U << bits) - 1;
    uint32_t next[1 << DIGIT_BITS];
    zero_bytes(next, (int64_t)sizeof *next << bits);
    for (int64_t i = 0; i < count; i++)
        next[(uint32_t)((from[i] - low) >> digits.shift) & mask]++;
    for (uint32_t digit = 0, start = 0; digit <= mask; digit++) {
        const uint32_t size = next[digit];
        next[digit] = start;
        start += size;
    }
    for (int64_t i = 0; i < count; i++)
        to[next[(uint32_t)((from[i] - low) >> digits.shift) & mask]++] = from[i];
}

static void SIZED(insert)(KEY *keys, int64_t count)
{
    for (int64_t i = 1, at; i < count; i++) {
        const KEY key = keys[i];
        for (at = i; at > 0 && keys[at - 1] > key; at--)
            keys[at] = keys[at - 1];
        keys[at] = key;
    }
}

/* A radix sort of just enough of the highest bits that differ to tell most keys apart. Those that
 * they do not tell apart are then sorted among themselves. */
static void SIZED(sort)(void *memory, void *spare, int64_t count)
{
    KEY *keys = memory, *from = keys, *to = spare;
    if (count <= FEW_KEYS) {
        SIZED(insert)(keys, count);
        return;
    }
    const struct histogram histogram = SIZED(survey)(keys, count);
    const int span = key_bits(histogram.greatest - histogram.least),
              widest = (int)min64(key_bits((any_key)count), DIGIT_BITS);
    const int passes = (int)ceil_div(min64(span, key_bits((any_key)count) + 2), widest);
    const int bits = passes ? (int)min64(ceil_div(span, passes), widest) : 0,
              unsorted = (int)max64(span - passes * bits, 0);
    for (int pass = 0; pass < passes; pass++) {
        SIZED(sort_by_digit)(to, from, count,
                             (struct digits){histogram.least, unsorted + pass * bits}, bits);
        to = from;
        from = from == keys ? spare : keys;
    }
    if (from != keys)
        COPY_ITEMS(keys, from, count);
    const KEY low = (KEY)histogram.least;
    for (int64_t first = 0, end; unsorted > 0 && first < count; first = end) {
        for (end = first + 1;
             end < count && ((keys[end] - low) ^ (keys[first] - low)) >> unsorted == 0;)
            end++;
        if (end - first > 1)
            SIZED(sort)(keys + first, spare, end - first);
    }
}

/* Counts the keys by their highest digit, and goes on with only the digits that hold a rank. */
static void SIZED(select)(void *memory, void *spare, int64_t count, int64_t first,
                          struct ranks ranks)
{
    KEY *keys = memory, *kept = spare;
    const struct histogram histogram = SIZED(survey)(keys, count);
    if (count <= FEW_KEYS * ranks.count || histogram.least == histogram.greatest) {
        SIZED(sort)(keys, spare, count);
        for (int64_t i = 0; i < ranks.count; i++)
            ranks.keys[i] = (uint64_t)keys[ranks.items[i] - first];
        return;
    }
    const int bits = (int)min64(key_bits((any_key)count) - 1, DIGIT_BITS),
              shift = (int)max64(key_bits(histogram.greatest - histogram.least) - bits, 0);
    const KEY low = (KEY)histogram.least;
    int32_t counts[1 << DIGIT_BITS], next[1 << DIGIT_BITS];
    zero_bytes(counts, (int64_t)sizeof *counts << bits);
    for (int64_t i = 0; i < count; i++)
        counts[(keys[i] - low) >> shift]++;
    for (int64_t digit = 0, start = 0, k = 0; digit < 1 << bits; start += counts[digit++]) {
        next[digit] = -1;
        for (; k < ranks.count && ranks.items[k] - first < start + counts[digit]; k++)
            next[digit] = (int32_t)start;
    }
    for (int64_t i = 0; i < count; i++)
        if (next[(keys[i] - low) >> shift] >= 0)
            kept[next[(keys[i] - low) >> shift]++] = keys[i];
    for (int64_t digit = 0, k = 0, end = 0; k < ranks.count; digit++, k = end) {
        while (end < ranks.count && ranks.items[end] - first < next[digit])
            end++;
        const int64_t start = next[digit] - counts[digit];
        if (end > k)
            SIZED(select)(kept + start, keys + start, counts[digit], first + start,
                          ranks_part(ranks, k, end));
    }
}

static void SIZED(count)(struct histogram *histogram, struct digits digits, const void *from,
                         int64_t count)
{
    const KEY *keys = from, low = (KEY)digits.low;
    const struct histogram own = SIZED(survey)(keys, count);
    int64_t *restrict counts = histogram->counts;
    histogram->least = own.least < histogram->least ? own.least : histogram->least;
    histogram->greatest = own.greatest > histogram->greatest ? own.greatest : histogram->greatest;
    histogram->tops += own.tops;
    for (int64_t i = 0; i < count; i++)
        counts[(uint16_t)((keys[i] - low) >> digits.shift)]++;
}

static int64_t SIZED(deal)(const struct buckets *given, struct digits digits, const void *from,
                           int64_t count, int *full)
{
    const struct buckets buckets = *given;
    const KEY *keys = from, low = (KEY)digits.low;
    *full = NO_BUCKET;
    for (int64_t i = 0; i < count; i++) {
        const KEY key = keys[i];
        const int bucket = buckets.of_digit[(uint16_t)((key - low) >> digits.shift)];
        if (bucket == NO_BUCKET)
            continue;
        const int32_t fill = buckets.fills[bucket]++;
        ((KEY *)buckets.keys)[bucket * buckets.stride + fill] = key;
        if (fill + 1 == buckets.capacity) {
            *full = bucket;
            return i + 1;
        }
    }
    return count;
}

static inline void SIZED(exchange)(KEY *restrict lower, KEY *restrict upper)
{
    for (size_t i = 0; i < ORDER_ABREAST_BYTES / sizeof(KEY); i++) {
        const KEY a = lower[i], b = upper[i];
        lower[i] = a < b ? a : b;
        upper[i] = a < b ? b : a;
    }
}

/* Batcher's merge exchange, on all the columns of [length][ORDER_ABREAST_BYTES] at once. */
static void SIZED(sort_abreast)(void *memory, int64_t length)
{
    KEY(*rows)[ORDER_ABREAST_BYTES / sizeof(KEY)] = memory;
    const int64_t half = length > 1 ? INT64_C(1) << (key_bits((any_key)length - 1) - 1) : 0;
    for (int64_t run = half; run > 0; run /= 2)
        for (int64_t reach = half, start = 0, gap = run; gap > 0;
             gap = reach - run, reach /= 2, start = run)
            for (int64_t first = start; first < length - gap; first += 2 * run)
                for (int64_t i = first; i < min64(first + run, length - gap); i++)
                    SIZED(exchange)(rows[i], rows[i + gap]);
}

#undef KEY
#undef SIZED
