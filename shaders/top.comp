// Top-k. A workgroup keeps the best K of a part of a row, sorted, in shared memory. Few items beat
// the last of them, so most are only read and compared. The order is total, so the result does not
// depend on which invocation was quicker.
#version 450
#extension GL_GOOGLE_include_directive : require

layout(local_size_x = 128) in;

// These follow top.c.
const uint I32 = 0u, I64 = 1u, U64 = 2u, F32 = 3u, F64 = 4u;
const uint FROM_ELEMENTS = 0u, FROM_CANDIDATES = 1u, FINISH_VALUES = 2u, FINISH_POSITIONS = 3u;
const uint GROUP = 128u, PART = 8192u;

layout(constant_id = 0) const uint COMPUTE_TYPE = F32;
layout(push_constant) uniform Call {
    uint mode, source, target, state, rows, items, parts, K, has_state;
    uint first_low, first_high; // the position of the tile's first element
};

#include "bits.glsl"
#include "keys.glsl"
#include "memory.glsl"

// A candidate is a value and its position plus 1, of two words each. An empty one is all zeros.
#define Candidate uvec4
const Candidate NONE = Candidate(0u);
shared Candidate best[GROUP], offers[GROUP];
shared uint offer_count;

bool is_empty(const Candidate c) { return c.zw == uvec2(0u); }

// NaN is lowest. An i32 is not widened, and orders as the high word of an i64 does.
uvec2 key_of(const uvec2 value)
{
    return value_is_nan(value) ? uvec2(0u) : rising_key(COMPUTE_TYPE == I32 ? value.yx : value);
}

// Ties go to the first.
bool beats(const Candidate a, const Candidate b)
{
    const uvec2 first = key_of(a.xy), second = key_of(b.xy);
    return !is_empty(a) && (is_empty(b) || below64(second, first) || (first == second && below64(a.zw, b.zw)));
}

Candidate read_item(const uint row, const uint item)
{
    const uint index = row * items + item;
    if (mode == FROM_CANDIDATES)
        return quads[source / 4u + index];
    uint carry;
    const uint low = uaddCarry(first_low, item + 1u, carry);
    return Candidate(COMPUTE_TYPE == F32 || COMPUTE_TYPE == I32 ? uvec2(words[source + index], 0u) : pairs[source / 2u + index], low, first_high + carry);
}

// Each of the best, and each offer, counts those that beat it, and takes that place.
void merge_offers(const uint count)
{
    const uint id = gl_LocalInvocationIndex;
    const Candidate kept = best[id], offered = id < count ? offers[id] : NONE;
    uint kept_place = id, offered_place = 0u;
    for (uint step = GROUP / 2u; step > 0u; step /= 2u)
        offered_place += beats(best[offered_place + step - 1u], offered) ? step : 0u;
    offered_place += uint(beats(best[offered_place], offered));
    for (uint i = 0u; i < count; i++) {
        kept_place += uint(beats(offers[i], kept));
        offered_place += uint(beats(offers[i], offered));
    }
    barrier();
    if (!is_empty(kept) && kept_place < K)
        best[kept_place] = kept;
    if (id < count && offered_place < K)
        best[offered_place] = offered;
    if (id == 0u)
        offer_count = 0u;
    barrier();
}

void finish(const uint index)
{
    const Candidate c = quads[state / 4u + index];
    if (mode == FINISH_POSITIONS)
        pairs[target / 2u + index] = uvec2(c.z - 1u, c.w - uint(c.z == 0u));
    else if (COMPUTE_TYPE == F32 || COMPUTE_TYPE == I32)
        words[target + index] = c.x;
    else
        pairs[target / 2u + index] = c.xy;
}

// The source is [rows][items], and the target [rows][parts][K]. With one part, the target is the state.
void main()
{
    const uint id = gl_LocalInvocationIndex, group = group_index(), row = group / parts;
    if (mode >= FINISH_VALUES) {
        if (group * GROUP + id < rows * K)
            finish(group * GROUP + id);
        return;
    }
    if (row >= rows)
        return;
    const Candidate earlier_last = has_state != 0u ? quads[state / 4u + row * K + K - 1u] : NONE;
    best[id] = has_state != 0u && parts == 1u && id < K ? quads[state / 4u + row * K + id] : NONE;
    if (id == 0u)
        offer_count = 0u;
    barrier();
    const uint start = group % parts * PART, end = min(start + PART, items);
    uint item = start + id;
    for (uint turn = 0u; turn < PART / GROUP; turn++) {
        const Candidate bar = beats(earlier_last, best[K - 1u]) ? earlier_last : best[K - 1u];
        while (item < end && !beats(read_item(row, item), bar))
            item += GROUP;
        if (item < end)
            offers[atomicAdd(offer_count, 1u)] = read_item(row, item);
        item += GROUP;
        barrier();
        const uint count = offer_count;
        if (count == 0u)
            break;
        merge_offers(count);
    }
    if (id < K)
        quads[target / 4u + group * K + id] = best[id];
}
