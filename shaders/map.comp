// The skeleton of every element-wise kernel. The host writes the body of fused() into the
// compiled module, as a straight line of calls.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require
#if WITH_I64
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#endif

layout(local_size_x = 128) in;
layout(constant_id = 0) const uint RESULT_BYTES = 4u;
// The element size of each of the first inputs, in four bits. Those are read four elements at a time,
// unless this is 0.
layout(constant_id = 1) const uint INPUT_BYTES = 0u;
const uint EARLY_INPUTS = 8u;
// `arguments` has the extents, and then each input's base, origin and strides.
layout(push_constant) uniform Call { uint count, rank, arguments, literals, result, failure; };

#include "bits.glsl"
#include "memory.glsl"
#include "quotient.glsl"
#include "pair.glsl"
#include "math.glsl"

uint element, next_input;
// From `literals` on, the parameters are what each constant and check takes in turn.
uint cursor;

void note_check(const bool fails, const uvec2 value)
{
    if (fails && words[failure] == 0u && atomicCompSwap(words[failure], 0u, parameters[cursor]) == 0u) {
        words[failure + 1u] = parameters[cursor + 1u];
        write_pair(failure + 2u, value);
        words[failure + 4u] = element;
    }
    cursor += 2u;
}

#include "ops.glsl"

uint parameters_of(const uint input_number) { return arguments + rank + input_number * (2u + rank); }

// The index in an input of one of the result's elements. Negative strides work by wrapping.
uint locate(const uint at, uint rest)
{
    uint index = parameters[at + 1u];
    for (uint axis = rank - 1u; axis > 0u; axis--) {
        index += rest % parameters[arguments + axis] * parameters[at + 2u + axis];
        rest /= parameters[arguments + axis];
    }
    return index + rest * parameters[at + 2u];
}

uvec2 read_element(const uint base, const uint index, const uint bytes)
{
    return bytes == 8u ? pairs[base / 2u + index] : uvec2(bytes == 4u ? words[base + index] : read_narrow(base, index, bytes), 0u);
}

// The low and high words of four elements. They are taken and added in turn, so no index is variable.
struct Four { uvec4 low, high; };
Four pushed(const Four four, const uvec2 value) { return Four(uvec4(four.low.yzw, value.x), uvec4(four.high.yzw, value.y)); }

// Buffers are padded, so the last vector may overhang.
Four read_vector(const uint base, const uint quad, const uint bytes)
{
    if (bytes == 8u) {
        const uvec4 first = quads[base / 4u + 2u * quad], second = quads[base / 4u + 2u * quad + 1u];
        return Four(uvec4(first.xz, second.xz), uvec4(first.yw, second.yw));
    }
    return Four(bytes == 4u ? quads[base / 4u + quad]
              : bytes == 2u ? pairs[base / 2u + quad].xxyy >> uvec4(0, 16, 0, 16) & 0xffffu
                            : uvec4(words[base + quad]) >> uvec4(0, 8, 16, 24) & 0xffu, uvec4(0u));
}

Four read_four(const uint at, const uint first, const bool is_in_one_row, const uint bytes)
{
    const uint base = parameters[at], stride = parameters[at + 1u + rank], index = locate(at, first);
    if (is_in_one_row && stride == 1u && index % 4u == 0u)
        return read_vector(base, index / 4u, bytes);
    const uvec2 value = read_element(base, index, bytes);
    Four four = Four(value.xxxx, value.yyyy);
    [[dont_unroll]] for (uint i = 1u; i < 4u && !(is_in_one_row && stride == 0u); i++) {
        const uint step = min(i, count - 1u - first);
        four = pushed(four, read_element(base, is_in_one_row ? index + step * stride : locate(at, first + step), bytes));
    }
    return four;
}

Four early[EARLY_INPUTS];

uvec2 take_input(const uint bytes)
{
    const uint n = next_input++;
    if (n >= EARLY_INPUTS || INPUT_BYTES == 0u)
        return read_element(parameters[parameters_of(n)], locate(parameters_of(n), element), bytes);
    return uvec2(early[n].low.x, early[n].high.x);
}

FUNCTION(input_1) { return take_input(1u); }
FUNCTION(input_2) { return take_input(2u); }
FUNCTION(input_4) { return take_input(4u); }
FUNCTION(input_8) { return take_input(8u); }

// Literals are data, because a driver would fold NaN * 0 to 0.
FUNCTION(constant)
{
    cursor += 2u;
    return uvec2(parameters[cursor - 2u], parameters[cursor - 1u]);
}

uvec2 fused(const uvec2 unused) { return unused; }

void write_four(const uint quad, const Four four)
{
    const uvec4 low = four.low, high = four.high;
    if (RESULT_BYTES == 8u) {
        quads[result / 4u + 2u * quad] = uvec4(low.x, high.x, low.y, high.y);
        quads[result / 4u + 2u * quad + 1u] = uvec4(low.z, high.z, low.w, high.w);
    } else if (RESULT_BYTES == 4u) {
        quads[result / 4u + quad] = low;
    } else if (RESULT_BYTES == 2u) {
        pairs[result / 2u + quad] = low.xz | low.yw << 16;
    } else {
        words[result + quad] = low.x | low.y << 8 | low.z << 16 | low.w << 24;
    }
}

// Each invocation makes four elements, so narrow results need no 8- or 16-bit storage.
void main()
{
    const uint quad = group_index() * gl_WorkGroupSize.x + gl_LocalInvocationIndex, first = 4u * quad;
    if (first >= count)
        return;
    const uint row = parameters[arguments + rank - 1u];
    const bool is_in_one_row = rank == 1u || first % row + 4u <= row;
    [[unroll]] for (uint n = 0u; n < EARLY_INPUTS; n++)
        if (INPUT_BYTES >> 4u * n != 0u)
            early[n] = read_four(parameters_of(n), first, is_in_one_row, INPUT_BYTES >> 4u * n & 15u);
    Four results = Four(uvec4(0u), uvec4(0u));
    [[dont_unroll]] for (uint i = 0u; i < 4u; i++) {
        element = first + i;
        cursor = literals;
        next_input = 0u;
        results = pushed(results, element < count ? fused(uvec2(0u)) : uvec2(0u));
        [[unroll]] for (uint n = 0u; n < EARLY_INPUTS; n++)
            if (INPUT_BYTES >> 4u * n != 0u)
                early[n] = pushed(early[n], uvec2(0u));
    }
    write_four(quad, results);
}
