// Reductions. Each invocation folds a few dozen items into one state, and the host repeats that
// on the states until one is left for each result. So no loop is long, and the order is fixed.
// In a team, the invocations of a workgroup also join their states, by subgroup operations.
#version 450
#extension GL_GOOGLE_include_directive : require
#if IN_TEAMS
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_shuffle : require
#endif

layout(local_size_x = 128) in;

// These follow the folds and the compute types of fold.c.
const uint SUM = 0u, MEAN = 1u, NORM = 2u, PROD = 3u, VAR = 4u, STD = 5u;
const uint MIN = 6u, MAX = 7u, ARGMIN = 8u, ARGMAX = 9u;
const uint I32 = 0u, I64 = 1u, U64 = 2u, F32 = 3u, F64 = 4u;
const uint FROM_ELEMENTS = 0u, FROM_STATES = 1u, FINISH = 2u;

layout(constant_id = 0) const uint OP = SUM;
layout(constant_id = 1) const uint COMPUTE_TYPE = F32;
layout(constant_id = 2) const uint STATE_WORDS = 2u;
layout(push_constant) uniform Call {
    uint mode, source, target, outer, items, inner, parts, joins_target, arguments, rank;
    uvec2 divisor; // as a `wide`
};

#include "bits.glsl"
#include "keys.glsl"
#include "memory.glsl"
#include "quotient.glsl"

// Float totals are f64, or pairs of f32 on a device without it.
#if WITH_F64
#define wide double
wide to_wide(const uvec2 v) { return packDouble2x32(v); }
uvec2 of_wide(const wide x) { return unpackDouble2x32(x); }
wide widen(const float x) { return double(x); }
float narrow(const wide x) { return float(x); }
wide plus(const wide a, const wide b) { precise wide result = a + b; return result; }
wide times(const wide a, const wide b) { precise wide result = a * b; return result; }
wide over(const wide a, const wide b) { return nearest_quotient(a, b); }
wide root(const wide x) { return nearest_root(x); }
#else
#include "pair.glsl"
#define wide vec2
#define plus pair_add
#define times pair_multiply
#define over pair_divide
wide to_wide(const uvec2 v) { return FLOAT(v); }
uvec2 of_wide(const wide x) { return BITS(x); }
wide widen(const float x) { return vec2(x, 0.0); }
float narrow(const wide x) { return x.x; }
wide root(const wide x) { return widen(nearest_root(x.x)); }
#endif

uvec2 add64(const uvec2 a, const uvec2 b)
{
    uint carry;
    const uint low = uaddCarry(a.x, b.x, carry);
    return uvec2(low, a.y + b.y + carry);
}

uvec2 multiply64(const uvec2 a, const uvec2 b)
{
    uint high, low;
    umulExtended(a.x, b.x, high, low);
    return uvec2(low, high + a.x * b.y + a.y * b.x);
}

// A total, an extreme or a mean; then a position or a count; then squared deviations; then what
// rounding took from the mean.
struct State { uvec2 value, tally, squares, rest; };

// Unsigned keys that put the wanted extreme highest, and NaN above that.
uvec2 key_of(const uvec2 value)
{
    return value_is_nan(value) ? uvec2(~0u) : OP == MIN || OP == ARGMIN ? ~rising_key(value) : rising_key(value);
}

State join_moments(const State a, const State b)
{
    const wide count = plus(to_wide(a.tally), to_wide(b.tally)), share = over(to_wide(b.tally), count);
    const wide gap = plus(plus(to_wide(b.value), -to_wide(a.value)), plus(to_wide(b.rest), -to_wide(a.rest)));
    const wide between = times(times(gap, gap), times(to_wide(a.tally), share));
    const wide step = plus(to_wide(a.rest), times(gap, share)), mean = plus(to_wide(a.value), step);
    return State(of_wide(mean), of_wide(count), of_wide(plus(plus(to_wide(a.squares), to_wide(b.squares)), between)),
                 of_wide(plus(step, -plus(mean, -to_wide(a.value)))));
}

State join(const State a, const State b)
{
    if (OP == VAR || OP == STD)
        return join_moments(a, b);
    if (OP >= MIN) {
        const uvec2 first = key_of(a.value), second = key_of(b.value);
        return below64(first, second) || (first == second && below64(b.tally, a.tally)) ? b : a;
    }
    State joined = a;
    if (COMPUTE_TYPE < F32)
        joined.value = OP == PROD ? multiply64(a.value, b.value) : add64(a.value, b.value);
    else
        joined.value = of_wide(OP == PROD ? times(to_wide(a.value), to_wide(b.value)) : plus(to_wide(a.value), to_wide(b.value)));
    return joined;
}

State read_element(const uint index, const uint item)
{
    uvec2 value = COMPUTE_TYPE == I32 || COMPUTE_TYPE == F32 ? uvec2(words[source + index], 0u) : read_pair(source + 2u * index);
    if (COMPUTE_TYPE == I32)
        value.y = uint(int(value.x) >> 31);
    if (OP >= MIN || COMPUTE_TYPE < F32)
        return State(value, uvec2(item, 0u), uvec2(0u), uvec2(0u));
    const wide x = COMPUTE_TYPE == F32 ? widen(FLOAT(value.x)) : to_wide(value);
    // An infinity has no variance. These bits are NaN as either kind of `wide`.
    const bool finite = COMPUTE_TYPE == F32 ? is_finite(FLOAT(value.x)) : (value.y & ~SIGN) < 0x7ff00000u;
    const uvec2 squares = finite ? uvec2(0u) : uvec2(NAN_BITS, 0x7ff80000u);
    return State(of_wide(OP == NORM ? times(x, x) : x), of_wide(widen(1.0)), squares, uvec2(0u));
}

State read_state(const uint base, const uint index)
{
    const uint at = base + index * STATE_WORDS;
    if (STATE_WORDS == 1u)
        return State(uvec2(words[at], 0u), uvec2(0u), uvec2(0u), uvec2(0u));
    return State(read_pair(at), STATE_WORDS > 2u ? read_pair(at + 2u) : uvec2(0u), STATE_WORDS > 4u ? read_pair(at + 4u) : uvec2(0u), STATE_WORDS > 4u ? read_pair(at + 6u) : uvec2(0u));
}

void write_state(const uint index, const State state)
{
    const uint at = target + index * STATE_WORDS;
    if (STATE_WORDS == 1u)
        words[at] = state.value.x;
    else
        write_pair(at, state.value);
    if (STATE_WORDS > 2u)
        write_pair(at + 2u, state.tally);
    if (STATE_WORDS > 4u) {
        write_pair(at + 4u, state.squares);
        write_pair(at + 6u, state.rest);
    }
}

// From a position in the tile to one in the whole fold. The parameters are the first position,
// and then an extent and a 64-bit stride for each axis, innermost first.
uvec2 whole_position(uint local)
{
    uvec2 position = uvec2(parameters[arguments], parameters[arguments + 1u]);
    for (uint at = arguments + 2u; at < arguments + 2u + 3u * rank; at += 3u) {
        position = add64(position, multiply64(uvec2(local % parameters[at], 0u), uvec2(parameters[at + 1u], parameters[at + 2u])));
        local /= parameters[at];
    }
    return position;
}

void finish(const uint index)
{
    const State state = read_state(source, index);
    uvec2 result = OP >= ARGMIN ? state.tally : state.value;
    if (OP < MIN && COMPUTE_TYPE >= F32) {
        wide x = to_wide(OP == VAR || OP == STD ? state.squares : state.value);
        x = OP == MEAN || OP == VAR || OP == STD ? over(x, to_wide(divisor)) : x;
        x = OP == NORM || OP == STD ? root(x) : x;
        result = COMPUTE_TYPE == F32 ? uvec2(BITS(narrow(x)), 0u) : of_wide(x);
    }
    if (OP < ARGMIN && (COMPUTE_TYPE == F32 || (COMPUTE_TYPE == I32 && (OP >= MIN || STATE_WORDS == 1u))))
        words[target + index] = result.x;
    else
        write_pair(target + 2u * index, result);
}

State fold_items(const uint first, const uint start, const uint stride)
{
    State state;
    for (uint item = start; item < items; item += stride) {
        const uint at = first + item * inner;
        const State next = mode == FROM_STATES ? read_state(source, at) : read_element(at, item);
        state = item == start ? next : join(state, next);
    }
    return state;
}

void deliver(const uint index, State state)
{
    if (OP >= ARGMIN && mode == FROM_ELEMENTS)
        state.tally = whole_position(state.tally.x);
    write_state(index, joins_target != 0u ? join(read_state(target, index), state) : state);
}

#if IN_TEAMS
shared State of_subgroups[32];

// The source is [outer][items], with an item for every invocation, and the target [outer][parts].
void main()
{
    const uint index = group_index(), lane = gl_SubgroupInvocationID;
    if (index >= outer * parts)
        return;
    State state = fold_items(index / parts * items, index % parts * 128u + gl_LocalInvocationIndex, parts * 128u);
    // Not gl_SubgroupSize, which some drivers give as more than they use.
    const uint lanes = subgroupBallotBitCount(subgroupBallot(true));
    for (uint gap = 1u; gap < lanes; gap *= 2u)
        state = join(state, State(subgroupShuffleXor(state.value, gap), subgroupShuffleXor(state.tally, gap),
                                  subgroupShuffleXor(state.squares, gap), subgroupShuffleXor(state.rest, gap)));
    if (lane == 0u)
        of_subgroups[gl_SubgroupID] = state;
    barrier();
    if (lane != 0u || gl_SubgroupID != 0u)
        return;
    for (uint i = 1u; i < 128u / lanes; i++)
        state = join(state, of_subgroups[i]);
    deliver(index, state);
}
#else
// The source is [outer][items][inner], and the target [outer][parts][inner].
void main()
{
    const uint index = group_index() * gl_WorkGroupSize.x + gl_LocalInvocationIndex;
    if (index >= outer * parts * inner)
        return;
    if (mode == FINISH)
        finish(index);
    else
        deliver(index, fold_items(index / inner / parts * items * inner + index % inner, index / inner % parts, parts));
}
#endif
